import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.envs import Counter
from tests.helpers import collect, small
from zero.errors import ConfigError
from zero.replay.buffer import ReplayBuffer


def test_stored_steps_are_right_when_the_environment_reuses_its_array(algo):
    segment = collect(small(Counter, algo, {"learn": {"rollout": 80}}), 80).collector.buffer.latest(80)
    seen = segment.columns["observation0"][:, segment.burn_in :]
    (step, length), following, acted = seen[:, :-1].transpose(2, 0, 1), seen[:, 1:], segment["acted"]
    assert 1 in length, "some episode must end at its first step"
    assert (segment["step"] == step).all() and (acted == (step < length)).all()
    assert (following[acted] == np.stack([step + 1, length], -1)[acted]).all()
    assert (following[~acted][:, 0] == 0).all()
    assert (segment["reward"] == (step + 1) * acted).all()
    assert (segment["terminated"] == ((step + 1 == length) & (length % 2 == 0))).all()
    assert (segment["truncated"] == ((step + 1 == length) & (length % 2 == 1))).all()


def numbered(capacity, burn_in, ticks):
    """A buffer whose `step` is the tick it was written at, counting from 1."""
    buffer = ReplayBuffer(capacity, {"step": np.zeros(2, int), "acted": np.zeros(2, bool)}, burn_in)
    for buffer.tick in range(ticks + 1):
        buffer.write(step=buffer.tick + 1, acted=True)
    return buffer


@given(st.integers(1, 20), st.integers(0, 5), st.integers(1, 70), st.integers(1, 25))
def test_samples_are_consecutive_and_cover_all_that_is_kept(capacity, burn_in, ticks, length):
    segment = numbered(capacity, burn_in, ticks).sample(600, length, np.random.default_rng(0))
    assert set(segment["step"].ravel()) == set(range(max(ticks - capacity, 0) + 1, ticks + 1))
    expected = segment["step"][:, :1] + np.arange(-burn_in, segment.length + 1)
    assert (segment.columns["step"] == expected)[expected > 0].all()


@given(st.integers(1, 20), st.integers(1, 9), st.integers(0, 3))
def test_chunks_hold_each_step_once_with_its_target(ticks, length, burn_in):
    segment = numbered(20, burn_in, 30).latest(ticks)
    segment.targets["return"] = 10 * segment["step"]
    chunks = segment.chunks(segment.chunk_starts(length), length)
    assert sorted(chunks["step"][chunks["acted"]]) == sorted(segment["step"].ravel())
    assert (chunks["return"] == 10 * chunks["step"])[chunks["acted"]].all()


def test_memory_is_flat_once_replay_is_full():
    agent, sizes = small(Counter, "unizero", {"replay": {"capacity": 128}}), []
    agent.train(256, progress=False)
    tracemalloc.start()
    agent.train(25 * 128, lambda report: sizes.append(tracemalloc.get_traced_memory()[0]), progress=False)
    tracemalloc.stop()
    assert sizes[-1] - sizes[len(sizes) // 2] < 30 * 12 * 128, "less than the steps of the second half would take"


def test_a_capacity_that_cannot_fit_is_refused_with_its_size(tmp_path):
    with pytest.raises(ConfigError, match=r"needs [\d,.]+ GB.*replay.capacity"):
        small(Counter, "unizero", {"replay": {"capacity": 10**13}}, run_dir="run").train(10)
    assert not list(tmp_path.iterdir())
