"""Prioritised replay, off-policy correction and augmentation."""

import numpy as np
import pytest
import torch
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.envs import Corridor
from tests.helpers import collect, scramble, small
from zero.env.observations import Leaf
from zero.policy.planning import compute_loss_search, shortened
from zero.policy.sequences import Minibatch
from zero.replay.augment import augment
from zero.replay.buffer import ReplayBuffer
from zero.replay.priority import Priorities
from zero.replay.segment import GameSegment


def numbered(capacity, ticks):
    """Each step holds its tick. There are two environments."""
    buffer = ReplayBuffer(capacity, {"step": np.zeros(2, int), "acted": np.ones(2, bool)}, burn_in=1)
    for buffer.tick in range(ticks + 1):
        buffer.write(step=buffer.tick, acted=True)
    return buffer


def test_blocks_are_drawn_by_their_error_and_new_ones_as_the_worst():
    buffer, rng = numbered(100, 12), np.random.default_rng(0)
    priorities = Priorities(100, 2, span=4, exponent=0.5, importance_exponent=1)
    segment = priorities.sample(buffer, 200, rng)
    priorities.update(segment, np.array([1.0, -4, 9])[segment["step"] // 4])
    for buffer.tick in range(13, 17):
        buffer.write(step=buffer.tick, acted=True)
    segment = priorities.sample(buffer, 20_000, rng)
    block = segment["step"][:, 0] // 4
    assert np.bincount(block) / 20_000 == pytest.approx(np.array([1, 2, 3, 3]) / 9, abs=0.01)
    assert segment["weight"][:, 0] == pytest.approx(9 / 4 / np.array([1, 2, 3, 3])[block])


def test_a_large_buffer_is_drawn_from_as_a_small_one_is(monkeypatch):
    buffer, rng = numbered(4000, 4000), np.random.default_rng(0)
    priorities = Priorities(4000, 2, span=1, exponent=1, importance_exponent=1)
    priorities.judged[:4000], priorities.error[:4000] = np.arange(1, 4001)[:, None], np.tile([[1], [3]], (2000, 1))
    monkeypatch.setattr("zero.replay.priority.POOL", 1000)
    segments = [priorities.sample(buffer, 50, rng) for _ in range(100)]
    odd, weight = (np.concatenate([s[name] for s in segments]).ravel() for name in ("step", "weight"))
    assert (odd % 2).mean() == pytest.approx(0.75, abs=0.02)
    assert np.average(odd % 2, weights=weight) == pytest.approx(0.5, abs=0.03)


@settings(max_examples=25)
@given(st.integers(3, 30), st.integers(1, 70), st.integers(1, 9))
def test_the_weights_make_every_stored_step_count_alike(capacity, ticks, span):
    buffer, rng = numbered(capacity, ticks), np.random.default_rng(0)
    priorities = Priorities(capacity, 2, span, exponent=1, importance_exponent=1)
    segment = priorities.sample(buffer, 500, rng)
    priorities.update(segment, 1.0 + segment["step"] % 5)
    segment = priorities.sample(buffer, 60_000, rng)
    total = np.bincount(segment["step"].ravel(), segment["weight"].ravel())
    kept = min(capacity, ticks)
    assert len(total) == ticks and not total[:-kept].any()
    assert total[-kept:] == pytest.approx(total[-kept:].mean(), rel=0.16)


@pytest.mark.parametrize("algo", ["unizero", "muzero", "stochastic_muzero"])
def test_a_weight_of_two_is_the_step_twice_in_every_loss(algo):
    agent = small(Corridor, algo, {"model.critics": 0})
    scramble(agent.model)
    trainer = collect(agent, 8)
    segment = trainer.collector.buffer.latest(8)
    trainer.learner.reanalyse(segment)

    def losses(sequences, weight):
        chunks = segment.chunks(np.c_[sequences, np.zeros(len(sequences), int)], 8)
        chunks.targets["weight"] = np.float32(weight)[:, None].repeat(8, 1)
        with torch.no_grad():
            parts = compute_loss_search(Minibatch(agent.model, chunks), agent.config, 0.0)[1]
        return np.array([part.item() for part in parts.values()])

    weighted = losses([0, 1, 2], [2, 1, 0])
    assert weighted == pytest.approx(losses([0, 0, 1], [1, 1, 1]), rel=1e-5)
    assert (np.abs(weighted / losses([0, 1, 2], [1, 1, 1]) - 1) > 3e-5).all()


def test_a_horizon_shrinks_with_age():
    # A lambda of 0.9 looks 10 steps ahead. Halfway to stale that is 5.5, and then 1.
    assert shortened(0.9, 32, np.array([0, 50, 100, 500]), 100) == pytest.approx([0.9, 1 - 1 / 5.5, 0, 0])
    assert shortened(1.0, 5, np.array([50]), 100) == pytest.approx([1 - 1 / 3])


def test_old_steps_take_one_step_returns_and_the_searchs_value():
    replay = {"stale_after": 40, "search_value_after": 40, "reanalyse": 1.0}
    agent = small(Corridor, "efficientzero", {"replay": replay})
    scramble(agent.model)
    trainer, policy = collect(agent, 20), agent._policies.search
    segment = trainer.collector.buffer.segment(np.array([0, 1]), np.array([2, 12]), 8)
    assert segment.age.tolist() == [40, 0]
    view = policy.views(segment, None)
    searched = policy.search(type(view)(*(field[0, :-1] for field in view)), segment["mask"][0], None, False).value
    trainer.learner.reanalyse(segment)
    one_step = segment["reward"] + agent.config.discount * view.value[:, 1:] * ~segment["terminated"]
    (old, new), returns, target = segment["acted"], segment["return"], segment["value_target"]
    assert returns[0, old] == pytest.approx(one_step[0, old], abs=1e-5)
    assert returns[1, new] != pytest.approx(one_step[1, new], abs=1e-3)
    assert target[0, old] == pytest.approx(searched[old], abs=1e-2) and (target[1] == returns[1]).all()


@pytest.mark.parametrize("last", [True, False])
def test_a_sequence_is_shifted_as_one_and_small_grids_are_not(last):
    image = np.zeros((200, 3, 42, 84, 2), np.uint8)
    image[:, :, 20, 40] = 100
    image, grid = image if last else np.moveaxis(image, -1, 2), np.ones((200, 3, 10, 10, 2), np.uint8)
    leaves = [Leaf((), spaces.Box(0, 255, a.shape[2:], np.uint8), "image", on) for a, on in ((image, last), (grid, 1))]
    chunks = GameSegment({"observation0": image, "observation1": grid}, 0, {})
    changed = augment(chunks, leaves, np.random.default_rng(0)).columns
    shown = changed["observation0"] if last else np.moveaxis(changed["observation0"], 2, -1)
    assert changed["observation1"] is grid and (shown == shown[:, :1, :, :, :1]).all()
    _, row, column = np.nonzero(shown[:, 0, :, :, 0])
    assert set(row - 20) == set(range(-2, 3)) and set(column - 40) == set(range(-4, 5))
    brightest = shown.max((1, 2, 3, 4))
    assert 89.9 < brightest.min() < 95 and 105 < brightest.max() < 110.1
