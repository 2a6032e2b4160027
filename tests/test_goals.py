"""Hindsight relabelling, and lower bounds on value targets."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import zero
from tests.envs import Corridor, Counter, Reach, Sabotaged
from tests.helpers import collect, learn, same_weights, small
from tests.test_resume import crash_at
from zero.errors import ConfigError, EnvError
from zero.policy.bounds import bounded
from zero.replay.hindsight import in_unit_ball
from zoo.bit_flipping.bit_flipping import BitFlipping
from zoo.chain.chain import CoinFlip, SparseChain

RELABELLED = {"hindsight.ratio": 0.8}
ACHIEVED, DESIRED = "observation0", "observation1"


def replayed(env, algo, config, ticks=60, seed=0):
    """The trainer, a sample, and the same sequences as they are stored."""
    trainer = collect(small(env, algo, {"replay.ratio": 12} | config, seed=seed), ticks)
    buffer = trainer.collector.buffer
    segment = trainer.learner.sampler.sample(buffer, buffer.latest(8), 0.0, np.random.default_rng(seed))
    return trainer, segment, buffer.segment(*segment.origin, segment.length)


def rest_of_episode(buffer, env, tick, name):
    """A column from `tick` to the episode's last stored observation."""
    rows = [tick]
    while rows[-1] < buffer.tick and buffer.columns["acted"][rows[-1] % buffer.size, env]:
        rows.append(rows[-1] + 1)
    return buffer.columns[name][np.array(rows) % buffer.size, env]


def each_step(segment):
    envs, first = segment.origin
    return ((n, t, envs[n], first[n] + t) for n, t in np.argwhere(segment["acted"]))


@settings(max_examples=6)
@given(st.integers(0, 99), st.booleans(), st.sampled_from([40, 1000]))
def test_a_relabelled_step_is_what_the_environment_would_have_given(seed, ends, capacity):
    config = RELABELLED | {"replay": {"span": 6, "capacity": capacity}}
    trainer, segment, stored = replayed(lambda: Reach(ends), "unizero", config, seed=seed)
    buffer, env, burn_in, columns = trainer.collector.buffer, Reach(ends), segment.burn_in, segment.columns
    for n, t, index, tick in each_step(segment):
        row, goal = burn_in + t, segment[DESIRED][n, t]
        assert (columns[DESIRED][n, max(row - segment["step"][n, t], 0) : row + 2] == goal).all()
        if (goal != stored[DESIRED][n, t]).any():
            assert goal.tolist() in rest_of_episode(buffer, index, tick, ACHIEVED)[1:].tolist()
        arguments = columns[ACHIEVED][n, row + 1], goal, {"effort": np.abs(np.tanh(segment["action"][n, t])).sum()}
        assert segment["reward"][n, t] == pytest.approx(env.compute_reward(*arguments), abs=1e-6)
        assert segment["terminated"][n, t] == env.compute_terminated(*arguments)
        if t + 1 < segment.length:
            assert segment["acted"][n, t + 1] == (stored["acted"][n, t + 1] and not segment["terminated"][n, t])
    assert np.array_equal(columns[ACHIEVED], stored.columns[ACHIEVED])


def test_the_share_of_relabelled_steps_and_their_goals():
    config = RELABELLED | {"critic.target": "one_step", "replay.ratio": 400}
    _, segment, stored = replayed(lambda: Reach(False), "sac", config, ticks=130)
    changed = (segment[DESIRED] != stored[DESIRED]).any(-1) & segment["acted"]
    assert changed.sum() / segment["acted"].sum() == pytest.approx(0.8, abs=0.02)
    next_one = (segment[DESIRED] == segment.columns[ACHIEVED][:, 1:]).all(-1)
    assert next_one[changed & (segment["step"] == 8)].mean() == pytest.approx(1 / 4, abs=0.05)


@pytest.mark.parametrize("algo", ["sac", "unizero"])
def test_relabelled_goals_are_told_apart_where_the_real_goal_hardly_varies(algo):
    class Fixed(Reach):
        def _show(self):
            self.goal = self.goal if self.t else 5 + self.goal / 1000
            return super()._show()

    model = small(Fixed, algo, RELABELLED).train(200).model
    normaliser = next(module for name, module in model.named_modules() if name.endswith("normaliser"))
    assert normaliser(torch.zeros(4)).abs().max() < 3


def test_goal_noise_is_uniform_in_a_ball():
    radius = np.linalg.norm(in_unit_ball((20_000,), (3,), np.random.default_rng(0)), axis=1)
    assert radius.max() <= 1 and (radius < 0.5).mean() == pytest.approx(1 / 8, abs=0.01)


def test_an_ending_that_is_not_the_goals_stays():
    def falls():
        return Sabotaged(Reach(), lambda o, r, ended, *rest: (o, r, ended or o["achieved_goal"][0] > 0.9, *rest))

    _, segment, _ = replayed(falls, "sac", {"hindsight": {"ratio": 1, "noise": 3}})
    fell = segment["acted"] & (segment.columns[ACHIEVED][:, 1:, 0] > 0.9)
    assert fell.any() and segment["terminated"][fell].all() and (segment["reward"][fell] < 0).any()


def test_only_the_goals_component_of_a_vector_reward_is_replaced():
    def paid_twice():
        return Sabotaged(Reach(), lambda o, r, *rest: (o, np.array([5.0, r]), *rest))

    _, plain, _ = replayed(Reach, "sac", RELABELLED)
    _, summed, _ = replayed(paid_twice, "sac", RELABELLED | {"hindsight.reward_index": 1})
    assert summed["reward"][plain["acted"]] == pytest.approx(plain["reward"][plain["acted"]] + 5)
    with pytest.raises(EnvError, match="single number"):
        zero.Agent(paid_twice, "sac", config=RELABELLED)


def test_goal_functions_get_batches_only_if_they_can_take_them():
    for env, algo, batches in (Reach, "sac", False), (lambda: BitFlipping(4), "dqn", True):
        goals = small(env, algo, RELABELLED)._task.goals
        assert goals._reward._batches is goals._terminated._batches is batches


def test_an_environment_that_breaks_the_convention_is_refused():
    with pytest.raises(EnvError, match="must define compute_reward too"):
        small(lambda: gym.wrappers.TransformReward(Reach(), lambda r: 2 * r), "sac", RELABELLED).train(200)
    with pytest.raises(ConfigError, match="real numbers"):
        zero.Agent(BitFlipping, "dqn", config=RELABELLED | {"hindsight.noise": 0.1})
    with pytest.raises(ConfigError, match="reanalyse must be 1"):
        zero.Agent(BitFlipping, config=RELABELLED | {"replay.reanalyse": 0.5, "model.critics": 0})
    with pytest.raises(ConfigError, match="imitation must be 0"):
        zero.Agent(BitFlipping, config=RELABELLED | {"replay.imitation": 0.5, "model.critics": 1})


@pytest.mark.parametrize("algo", ["sac", "unizero"])
def test_a_ratio_of_0_leaves_the_update_unchanged(algo, monkeypatch):
    plain, relabelled = small(Reach, algo).train(200), small(Reach, algo, RELABELLED).train(200)
    monkeypatch.setattr("zero.replay.hindsight.at", lambda *_: 0.0)  # as a schedule gives, with the part in place
    assert same_weights(small(Reach, algo, RELABELLED).train(200), plain) and not same_weights(relabelled, plain)


@pytest.mark.parametrize(("algo", "bits", "score"), [("dqn", 10, -4.6), ("unizero", 5, -1.9)])
def test_hindsight_learns_to_flip_bits(algo, bits, score):
    learn(lambda: BitFlipping(bits), algo, score, RELABELLED)


@pytest.mark.parametrize("algo", ["td3", "muzero"])
def test_a_run_with_hindsight_and_bounds_resumes(algo):
    config = RELABELLED | {"checkpoint_every": 50, "eval_every": 0, "env_workers": 2 * (algo == "td3")}
    config["replay"] = {"capacity": 150, "priority": 0.5, "lower_bounds": ["episode", "n_step", "goal"]}
    whole = small(Reach, algo, config).train(500)
    with pytest.raises(ZeroDivisionError):
        small(Reach, algo, config, run_dir="run").train(500, crash_at(300))
    assert same_weights(zero.Agent.resume("run", Reach).train(), whole)


def raised(trainer, segment, value=0.0):
    low, values = np.full(segment["acted"].shape, -9.0), np.full((len(segment["acted"]), segment.length + 1), value)
    return bounded(low, segment, values, trainer.config, lambda percept: np.full(len(percept.mask), value))


@pytest.mark.parametrize("capacity", [64, 1000])
def test_the_episodes_return_bounds_only_steps_that_led_to_a_termination(capacity):
    config = {"discount": 0.5, "replay": {"lower_bounds": "episode", "capacity": capacity}}
    trainer, segment, _ = replayed(Counter, "dqn", config)
    target, kinds = raised(trainer, segment), set()
    for n, t, env, tick in each_step(segment):
        step, length = segment[ACHIEVED][n, t].astype(int)
        kinds.add(known := length % 2 == 0 and tick + length - step < trainer.collector.buffer.tick)
        total = sum((step + 1 + k) * 0.5**k for k in range(length - step))
        assert target[n, t] == pytest.approx(total if known else -9), (env, tick)
    assert kinds == {True, False}


def test_the_n_step_bound_is_the_best_of_its_returns():
    config = {"discount": 0.5, "replay": {"lower_bounds": "n_step", "n_step": 2}}
    trainer, segment, _ = replayed(Counter, "dqn", config)
    target, (step, length) = raised(trainer, segment, 6.0)[:, 0], segment[ACHIEVED][:, 0].T
    far = length - step > 2
    assert target[far] == pytest.approx(np.maximum(step + 1 + 3, step + 1 + (step + 2) / 2 + 1.5)[far])
    assert (step[far] == 0).any() and (step[far] > 1).any()


@pytest.mark.parametrize("ends", [True, False])
def test_the_goal_bound_repeats_the_stored_steps(ends):
    config = RELABELLED | {"discount": 0.5, "replay.lower_bounds": "goal", "critic.target": "one_step"}
    trainer, segment, stored = replayed(lambda: Reach(ends), "sac", config)
    target, env, buffer = raised(trainer, segment, 7.0), Reach(ends), trainer.collector.buffer
    for n, t, index, tick in each_step(segment):
        goal, total, weight = segment[DESIRED][n, t], 0.0, 1.0
        points, notes = (rest_of_episode(buffer, index, tick, name) for name in (ACHIEVED, "notes"))
        for point, (_, effort) in zip(points[1:], notes, strict=False):
            total += weight * env.compute_reward(point, goal, {"effort": effort})
            weight *= 0.5 * (not env.compute_terminated(point, goal, {}))
            if (point == goal).all():
                break
        assert target[n, t] == pytest.approx(-9 if (goal == stored[DESIRED][n, t]).all() else total + 7 * weight)


@pytest.mark.parametrize("algo", ["dqn", "unizero"])
def test_an_absent_bound_leaves_the_update_unchanged(algo):
    def endless():
        return Sabotaged(Corridor(), lambda o, r, ended, cut, info: (o, r - 1, False, ended or cut, info))

    config = {"replay.lower_bounds": "episode"}
    assert same_weights(small(endless, algo, config).train(300), small(endless, algo).train(300))
    assert not same_weights(small(Corridor, algo, config).train(300), small(Corridor, algo).train(300))


def test_a_bound_leaves_the_cost_critic_alone():
    found = []
    for bounds in ([], ["episode", "n_step"]):
        config = {"constraint.cost_limit": 1, "critic.target": "one_step", "replay.lower_bounds": bounds}
        trainer = collect(small(Corridor, "dqn", config), 30)
        segment = trainer.collector.buffer.latest(30)
        trainer.learner.set_targets(segment)
        found.append(segment)
    assert np.array_equal(*(s["cost_return"] for s in found)) and not np.array_equal(*(s["return"] for s in found))


def test_a_bound_learns_the_chain_and_is_misled_by_the_coin():
    config = {"critic.target": "one_step", "replay.lower_bounds": "episode"}
    learn(lambda: SparseChain(20), "dqn", 1, config, episodes=1)
    choices = [zero.Agent(CoinFlip, "dqn", config=c).train(3000).actor().act(0) for c in ({}, config)]
    assert choices == [0, 1]
