"""How fast LightZero's UniZero acts on CartPole. Keys: `seed`, `seconds`.

Its config has width 64, 2 layers, 8 environments and 25 simulations. The batch is kept full and nothing is
stored, both of which favour it over its own collector.
"""

import time

import gymnasium as gym
from ding.utils import set_pkg_seed

from benchmarks.jobs.lightzero_setup import act, new_policy, scratch_folder
from benchmarks.jobs.protocol import serve

ENVS, WARM_UP_ROUNDS = 8, 5


def measure(job: dict) -> dict:
    set_pkg_seed(job["seed"], use_cuda=False)
    with scratch_folder():
        mode = new_policy(ENVS).collect_mode
    mode.reset()
    envs = [gym.make("CartPole-v1") for _ in range(ENVS)]
    observations = {i: env.reset(seed=ENVS * job["seed"] + i)[0] for i, env in enumerate(envs)}
    ages = [0] * ENVS

    def step_all() -> None:
        for i, action in act(mode, observations, ages, temperature=0.25, epsilon=0.0).items():
            observations[i], _, terminated, truncated, _ = envs[i].step(action)
            ages[i] += 1
            if terminated or truncated:
                observations[i], ages[i] = envs[i].reset()[0], 0
                mode.reset([i])

    for _ in range(WARM_UP_ROUNDS):
        step_all()
    steps, start = 0, time.process_time()
    while (seconds := time.process_time() - start) < job["seconds"]:
        step_all()
        steps += ENVS
    return {"steps_per_second": steps / seconds}


if __name__ == "__main__":
    serve(measure)
