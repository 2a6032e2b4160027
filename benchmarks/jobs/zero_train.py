"""Train zero. Keys: `env`, `algo`, `steps`, `seed`, those of `protocol.Run`, and these optional ones.

`config`: settings that differ from the defaults.
`ppo_steps`: first train this long in PPO mode. Those steps count in the seconds and not in the steps.
`success_key`: also report the share of episodes whose last info has this key true.
`both_ways`: also score the final agent with and without search.
`glitch`: ["observation" or "reward", a step]. That step of training, counted over all copies, holds 1e6 there.
`exported`: also score the exported file.
`more_steps`: also score the agent after each of these further budgets, in memory and loaded from its file.
`tuning`: [env_kwargs, steps]. Also score the agent once it has been loaded and trained on that environment.
`short_curve`: train on, but evaluate no more, once an evaluation has reached `solved_at`.
"""

import itertools
import tempfile
from functools import partial

import gymnasium as gym
import numpy as np
import torch

import zero
from benchmarks.jobs.afterwards import exported_score, scores_after, tuned_score
from benchmarks.jobs.protocol import FINAL_EPISODES, FINAL_SEED, Run, serve

TRAINING_POINTS = 60


class Glitch(gym.Wrapper):
    def __init__(self, env_id: str, place: str, step: int, steps: itertools.count):
        super().__init__(gym.make(env_id))
        self._glitch = place, step, steps

    def step(self, action):
        (observation, reward, *rest), (place, step, steps) = self.env.step(action), self._glitch
        if next(steps) != step:
            return observation, reward, *rest
        if place == "reward":
            return observation, 1e6, *rest
        return np.where(np.arange(len(observation)) == 2, np.float32(1e6), observation), reward, *rest


def gpu_of(agent: zero.Agent) -> dict[str, str]:
    """What a result adds to the name of its machine."""
    device = agent.model.device
    return {"gpu": f", {torch.cuda.get_device_name(device)}"} if device.type == "cuda" else {}


def success_rate(agent: zero.Agent, key: str) -> float:
    env, actor, successes = agent.make_env(), agent.actor(), 0
    for episode in range(FINAL_EPISODES):
        actor.reset()
        (observation, info), ended = env.reset(seed=FINAL_SEED + episode), False
        while not ended:
            observation, _, terminated, truncated, info = env.step(actor.act(observation, info))
            ended = terminated or truncated
        successes += bool(info[key])
    return successes / FINAL_EPISODES


def measure(job: dict) -> dict:
    run = Run(job)
    config = {"threads": 1} | job.get("config", {})
    env = partial(Glitch, job["env"], *job["glitch"], itertools.count()) if "glitch" in job else job["env"]
    agent = zero.Agent(env, "unizero_ppo" if "ppo_steps" in job else job["algo"], job["seed"], config=config)
    if "ppo_steps" in job:
        with tempfile.TemporaryDirectory() as folder:
            agent.train(job["ppo_steps"], progress=False).save(f"{folder}/ppo.zero")
            agent = zero.Agent.load(f"{folder}/ppo.zero", algo=job["algo"], config=config)
    earlier = agent.steps
    training_curve = []  # costs nothing, since it is the return of the episodes that training plays anyway
    steps, cost, interval = 0, 0.0, (0.0, 0.0)

    def evaluate(episodes: int, seed: int, pure_policy: bool | None = None):
        nonlocal cost, interval
        evaluation = agent.evaluate(episodes, seed, pure_policy=pure_policy)
        cost, interval = float(evaluation.costs.mean()), evaluation.interval
        return evaluation.returns.tolist()

    def observe(report) -> None:
        nonlocal steps
        steps = report.steps - earlier
        last = training_curve[-1][0] if training_curve else 0
        if "score" in report.metrics and steps - last >= job["steps"] / TRAINING_POINTS:
            training_curve.append((steps, run.seconds, float(report.metrics["score"])))
        if not (job.get("short_curve") and run.reached(job.get("solved_at"))):
            run.observe(steps, evaluate)
        if run.solved:
            report.stop()

    agent.train(job["steps"], callback=observe, progress=False)
    result = run.summary(steps) | {"training_curve": training_curve} | gpu_of(agent)
    if "stop_at" not in job:
        result["score"] = run.final_score(evaluate)
        result |= {"cost": cost, "interval": interval}
    episodes = job.get("final_episodes", FINAL_EPISODES)
    if job.get("exported"):
        result["score_exported"] = exported_score(agent, episodes, job.get("final_seed", FINAL_SEED))
    if "more_steps" in job:
        result |= scores_after(agent, job["more_steps"], episodes)
    if "tuning" in job:
        result["score_tuned"] = tuned_score(agent, *job["tuning"], episodes)
    if "success_key" in job:
        result["success"] = success_rate(agent, job["success_key"])
    if agent.model.interface.two_players:
        result["losses"] = run.losses
    if job.get("both_ways"):
        for key, pure in ("score_with_search", False), ("score_without_search", True):
            known = pure == agent.config.eval_with_pure_policy
            result[key] = result["score"] if known else run.final_score(partial(evaluate, pure_policy=pure))
    return result


if __name__ == "__main__":
    serve(measure)
