"""DeepMind Control's tasks, by their ids."""

import numpy as np
import pytest

from tests.helpers import small
from zero.env.source import EnvSource

suite = pytest.importorskip("dm_control.suite")


def test_a_step_is_two_of_the_suites_own():
    env, theirs = EnvSource("dmc/cartpole-swingup").make(), suite.load("cartpole", "swingup")
    start, _ = env.reset(seed=3)
    theirs.reset()
    with theirs.physics.reset_context():
        theirs.physics.set_state(env.unwrapped._env.physics.get_state())
    observation, reward, *_ = env.step(action := np.float32([0.7]))
    first, second = theirs.step(action), theirs.step(action)
    assert reward == pytest.approx(first.reward + second.reward)
    np.testing.assert_allclose(observation, np.concatenate([*second.observation.values()]), atol=1e-6)
    assert env.reset(seed=3)[0].tolist() == start.tolist() != env.reset(seed=4)[0].tolist()


def test_an_episode_is_truncated_after_500_decisions():
    data = small("dmc/cartpole-swingup", "sac").collect_data(1)
    assert data["truncated"].tolist() == [False] * 499 + [True] and not data["terminated"].any()
