"""Outliers, wide numbers and tables: what is learned does not depend on a stray value or on units."""

import numpy as np
import pytest
import torch
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

import zero
from tests.envs import OneStep
from tests.helpers import small
from zero.model.normaliser import InputNormaliser

NUMBER, TWO = spaces.Box(-np.inf, np.inf, (1,)), spaces.Discrete(2)


def score(env, algo, steps=1200, config=None):
    return small(env, algo, config).train(steps, progress=False).evaluate(100).mean


def sign_task(space=NUMBER, draw=lambda rng: rng.normal(size=1).astype(np.float32), read=lambda seen: seen[0] > 0):
    return lambda: OneStep(space, TWO, lambda seen, action: float(action == read(seen)), draw)


def once(at, bad, usual):
    """`usual`, but for one call among those of all the copies."""
    calls = iter(range(10**9))
    return lambda *args: bad if next(calls) == at else usual(*args)


@pytest.mark.parametrize(
    ("algo", "at", "bad"), [("unizero", 20, 1e6), ("unizero_ppo", 300, -9999), ("dqn", 300, 1e6), ("sac", 20, -9999)]
)
def test_one_bad_observation_does_not_end_learning(algo, at, bad):
    draw = once(at, np.float32([bad]), lambda rng: rng.normal(size=1).astype(np.float32))
    assert score(sign_task(draw=draw), algo, 2000) > 0.9


@pytest.mark.parametrize(("algo", "at"), [("unizero", 300), ("unizero_ppo", 20), ("dqn", 20), ("sac", 300)])
def test_one_huge_reward_does_not_end_learning(algo, at):
    reward = once(at, 1e6, lambda seen, action: float(action == (seen[0] > 0)))
    draw = sign_task()().draw
    assert score(lambda: OneStep(NUMBER, TWO, reward, draw), algo, 2000) > 0.9


def test_a_rare_prize_that_recurs_counts_in_full():
    calls = iter(range(10**9))
    env = lambda: OneStep(TWO, TWO, lambda seen, action: 1000.0 if next(calls) % 50 == 49 else 1.0)  # noqa: E731
    buffer = small(env, "dqn").train(300, progress=False)._trainer.collector.buffer
    assert buffer.latest(buffer.tick)["reward"].max() == 1000


@given(st.integers(0, 999), st.integers(0, 9), st.sampled_from([1e6, -9999.0, 1e30]), st.sampled_from([1e-3, 1.0, 9.0]))
def test_the_statistics_are_nearly_those_without_the_outlier(seed, when, bad, deviation):
    rows = torch.from_numpy(deviation * np.random.default_rng(seed).normal(size=(10, 40, 1))).float()
    clean, spoilt = InputNormaliser(1), InputNormaliser(1)
    for index, batch in enumerate(rows):
        clean.update(batch)
        spoilt.update(torch.cat([batch, torch.tensor([[bad]])]) if index == when else batch)
    assert spoilt.scale.item() == pytest.approx(clean.scale.item(), rel=0.1)
    assert spoilt.mean.item() == pytest.approx(clean.mean.item(), abs=0.1 * deviation)


def test_a_rare_signal_keeps_its_values_apart():
    rng, normaliser = np.random.default_rng(0), small(sign_task(), "dqn").model.encoder.normaliser
    for _ in range(40):
        normaliser.update(torch.from_numpy(np.r_[np.zeros(999), rng.choice([3, 4, 5])][:, None]).float())
    three, four, five = normaliser(torch.tensor([[3.0], [4.0], [5.0]]))[:, 0].tolist()
    assert three + 1 < four < five - 1 < 10


@pytest.mark.parametrize(("config", "factor"), [({}, 1.2), ({}, 10), ({}, 300), ({"model.spare_bins": 0}, 2)])
def test_wider_bins_predict_what_they_did(config, factor):
    head, inputs = small(sign_task(), "muzero", config).model.value, torch.eye(3, 32)
    assert head.mean(head(inputs)).tolist() == [0, 0, 0]
    targets, optimiser = torch.tensor([-2.0, 0.3, 2.9]), torch.optim.Adam(head.parameters(), 0.1)
    head.cover(2.0)
    for _ in range(200):
        optimiser.zero_grad()
        head.loss(head(inputs), targets).sum().backward()
        optimiser.step()
    before = head.mean(head(inputs)).tolist()
    head.cover(3.0 * factor)
    assert head.reach >= 3.0 * factor and head.mean(head(inputs)).tolist() == pytest.approx(before, abs=0.01)


@pytest.mark.parametrize(("algo", "dtype"), [("unizero", np.float64), ("dqn", np.int64)])
def test_the_last_digits_of_a_timestamp_are_learned_from(algo, dtype):
    start, space = 1_700_000_000, spaces.Box(0, 2**40, (1,), dtype)
    env = sign_task(space, lambda rng: (start + rng.integers(10, size=1)).astype(dtype), lambda t: t[0] - start > 4)
    assert score(env, algo) > 0.9


def test_each_column_of_a_table_has_its_own_scale():
    def draw(rng):
        table = np.ones((30, 10), np.float32) * np.r_[100, 1e6, np.zeros(8)].astype(np.float32)
        table[:, 1] *= rng.uniform(1, 2)
        table[:, 2] = rng.normal() * 1e-3
        return table

    env = sign_task(spaces.Box(-np.inf, np.inf, (30, 10)), draw, lambda table: table[-1, 2] > 0)
    assert score(env, "dqn") > 0.9
    assert zero.Agent(env, "dqn", config={"observation.read_as": "image"}).model.interface.observations.has_image
