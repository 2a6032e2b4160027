import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import torch

import zero
from zero.model.predictor import Predictor
from zero.presets import merge

ROOT = Path(__file__).parent.parent
MODEL_FREE = ("dqn", "ddpg", "td3", "sac")
SMALL = {"num_envs": 4, "model": {"width": 16, "hidden": 32}, "learn": {"rollout": 16, "batch_size": 64}}


def in_ppo_mode(algo, config):
    return algo == "unizero_ppo" or (config or {}).get("collect_with_pure_policy")


def small_config(algo, config=None, env=None):
    """Settings that are quick, for tests of mechanics and not of learning."""
    work = {"ppo": {"epochs": 2}} if in_ppo_mode(algo, config) else {"replay": {"ratio": 2}}
    work |= {"model": {"hidden": 32}, "critic": {"warmup": 30}} if algo in MODEL_FREE else {}
    merged = merge(SMALL | work, config)
    two_players = isinstance(env, str) and ":" in env
    if algo == "unizero" and not (in_ppo_mode(algo, config) or two_players) and merged["model"].get("critics") != 0:
        merged = merge({"critic.warmup": 0, "model.critics": 2}, merged)  # whatever the spaces, so that they are tested
    if algo == "efficientzero" and not (in_ppo_mode(algo, config) or two_players):
        critics = merged["model"].get("critics", 0)
        merged = merge({"model.critics": 0} | ({"critic.warmup": 0} if critics else {}), merged)
    return merged


def small(env, algo, config=None, **options):
    return zero.Agent(env, algo, config=small_config(algo, config, env), **options)


def scramble(model, seed=0):
    """Random weights everywhere, so that no zeroed layer hides a fault."""
    generator = torch.Generator().manual_seed(seed)
    with torch.no_grad():
        for parameter in model.parameters():
            noise = torch.randn(parameter.shape, generator=generator).to(parameter.device)
            parameter += noise * 0.5 * parameter.shape[-1] ** -0.5
    if isinstance(model, Predictor):
        model.value.fit(np.array([-1.0, 1.0]), 1.0)
        model.cover(np.ones(1), np.ones(1) if model.multiplier else None)
        if model.multiplier:
            model.cost_value.cover(1.0)
        if model.critics:
            model.trust.weight.fill_(0.75)
    for critic in model.critics or ():
        critic.unit.fill_(1)
    return model


def same_weights(first, second):
    ours, theirs = first.model.state_dict(), second.model.state_dict()
    return ours.keys() == theirs.keys() and all(torch.equal(ours[name], theirs[name]) for name in ours)


def collect(agent, ticks):
    """Fill the agent's buffer without learning. Returns its trainer."""
    trainer = agent._trainer
    with trainer._envs():
        for _ in range(ticks):
            trainer.collector.tick()
    return trainer


def python(*arguments, **options):
    """Start Python where it can import the tests' environments."""
    env = os.environ | {"PYTHONPATH": str(ROOT)}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, *map(str, arguments)], env=env, **pipes | options)


def output_of(*arguments):
    process = python(*arguments)
    out, err = process.communicate(timeout=240)
    assert process.returncode == 0, err
    return out


def learn(env, algo, score, config=None, episodes=100, **options):
    """Train with the defaults until an evaluation reaches `score`, within the budget of a tiny task."""
    agent, budget = zero.Agent(env, algo, config=config, **options), 40_000 if in_ppo_mode(algo, config) else 12_000
    scores = []

    def check(report):
        if report.steps >= (len(scores) + 1) * budget / 24:
            scores.append(agent.evaluate(episodes).mean)
            if scores[-1] >= score:
                report.stop()

    agent.train(budget, check, progress=False)
    assert scores[-1] >= score, scores
    return agent


def play(actor, env, seed):
    """One episode in the user's own loop. Returns its actions and its return."""
    actor.reset()
    (observation, info), actions, total, ended = env.reset(seed=seed), [], 0.0, False
    while not ended:
        actions.append(actor.act(observation, info))
        observation, reward, terminated, truncated, info = env.step(actions[-1])
        total, ended = total + float(reward), terminated or truncated
    return actions, total
