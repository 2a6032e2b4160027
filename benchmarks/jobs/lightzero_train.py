"""Train LightZero on CartPole. Keys: `algo` (optional), `env`, `seed`, `max_seconds`, and those of `protocol.Run`.

Its own entry point runs the training; only the evaluator is replaced, by the one that every side gets.
"""

import importlib
from contextlib import suppress

import gymnasium as gym
import numpy as np
from ding.worker import BaseLearner

from benchmarks.jobs.lightzero_setup import act, configs, new_policy, scratch_folder
from benchmarks.jobs.protocol import Run, serve


class Finished(Exception):
    pass


def greedy_returns(algo: str, weights: dict, env_id: str, episodes: int, seed: int, enough: float) -> np.ndarray:
    # A policy of its own, since LightZero's acting and evaluating share their caches.
    policy = new_policy(episodes, algo)
    policy._model.load_state_dict(weights)
    if algo == "unizero":
        policy.recompute_pos_emb_diff_and_clear_cache()
    policy.eval_mode.reset()
    envs = [gym.make(env_id) for _ in range(episodes)]
    playing = {i: env.reset(seed=seed + i)[0] for i, env in enumerate(envs)}
    returns, age = np.zeros(episodes), 0
    # A whole evaluation takes minutes. CartPole's returns only grow, so a mean of `enough` is already a pass.
    while playing and returns.mean() < enough:
        actions = act(policy.eval_mode, playing, [age] * episodes)
        age += 1
        for i, action in actions.items():
            playing[i], reward, terminated, truncated, _ = envs[i].step(action)
            returns[i] += reward
            if algo == "unizero":
                policy.eval_mode.reset(env_id=i, current_steps=age, reset_init_data=False)
            if terminated or truncated:
                policy.eval_mode.reset([i])
                del playing[i]
    return returns


def measure(job: dict) -> dict:
    run = Run(job)
    steps, weights, algo = 0, {}, job.get("algo", "unizero")

    def evaluate(episodes: int, seed: int) -> np.ndarray:
        return greedy_returns(algo, weights, job["env"], episodes, seed, job["stop_at"])

    class Learner(BaseLearner):
        def train(self, data, envstep):
            nonlocal steps
            metrics = super().train(data, envstep)
            steps = envstep
            # One round of its learning can take minutes, so the cap is checked at each update.
            if run.seconds >= job["max_seconds"]:
                run.record(steps, evaluate)
                raise Finished
            return metrics

    class Evaluator:
        """Asked once after each round of learning."""

        def __init__(self, policy, **_):
            nonlocal weights
            weights = policy.get_attribute("model").state_dict()  # views, which follow the updates

        def should_eval(self, _) -> bool:
            run.observe(steps, evaluate)
            if run.solved:
                raise Finished
            return False

        def eval(self, *_):
            return False, None

    entry = importlib.import_module(f"lzero.entry.train_{algo}")
    entry.BaseLearner, entry.Evaluator = Learner, Evaluator
    with scratch_folder(), suppress(Finished):
        getattr(entry, f"train_{algo}")(configs(algo), seed=job["seed"])
    return run.summary(steps)


if __name__ == "__main__":
    serve(measure)
