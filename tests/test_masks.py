"""Action masks in the forms that users write."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from tests.envs import OneStep, Steady
from tests.helpers import scramble, small
from zero.env.wrappers import with_masks_in_info
from zero.errors import EnvError

SEEN = spaces.Discrete(3)


class ByMethod(Steady):
    action_space = spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        self.legal = 0
        return super().reset(seed=seed)

    def step(self, action):
        assert action == self.legal, "illegal action"
        self.legal = int(self.np_random.integers(3))
        return super().step(action)

    def action_masks(self):
        return [action == self.legal for action in range(3)]


class Late(ByMethod):
    """Every action is legal for 40 steps."""

    action_masks = None

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return super().reset(seed=seed)

    def step(self, action):
        self.steps += 1
        *result, _ = super().step(action if self.steps > 41 else self.legal)
        return *result, {"action_mask": np.arange(3) == self.legal} if self.steps > 40 else {}


@pytest.mark.parametrize("algo", ["unizero", "unizero_ppo", "dqn"])
@pytest.mark.parametrize("env", [ByMethod, Late])
def test_no_illegal_action_reaches_the_environment(env, algo):
    agent = small(lambda: gym.wrappers.TimeLimit(env(), 60), algo).train(300, progress=False)
    assert agent.evaluate(2).mean == 60 and "action_mask" in agent.collect_data(1)


def test_the_method_stays_within_reach_and_an_actor_asks_for_it():
    agent, env = small(ByMethod, "dqn"), ByMethod()
    with pytest.raises(EnvError, match="action_masks"):
        agent.actor().act(*env.reset())
    assert (made := agent.make_env()).reset()[1]["action_mask"] == made.action_masks()
    fewer = gym.wrappers.TransformAction(env, lambda _: 0, spaces.Discrete(1))
    assert with_masks_in_info(fewer) is fewer


def only(space, mask):
    agent = small(lambda: OneStep(SEEN, space, lambda seen, action: 0, mask=lambda seen: mask), "unizero_ppo")
    scramble(agent.model)
    return agent.actor().act(0, {"action_mask": mask})


def test_a_flat_mask_follows_the_order_of_a_dict():
    space = spaces.Dict([("z", spaces.Discrete(2)), ("a", spaces.Discrete(3))])
    assert only(space, np.array([0, 1, 1, 0, 0])) == {"z": 1, "a": 0}


def test_a_mask_of_bits_is_read_as_gymnasium_writes_it():
    for mask in np.int8([[0, 1, 2], [1, 0, 2]]):
        assert only(spaces.MultiBinary(3), mask)[:2].tolist() == mask[:2].tolist()
    with pytest.raises(EnvError, match="must hold integers"):
        only(spaces.MultiBinary(3), np.array([True, True, False]))


class OneLegal(gym.Env):
    """Action 1 is never legal, so nothing is ever learned of it."""

    observation_space, action_space = spaces.Box(-1.0, 1.0, (1,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {"action_mask": np.int8([1, 0])}

    def step(self, action):
        observation, info = self.reset()
        return observation, -1.0, False, True, info


@pytest.mark.parametrize("algo", ["dqn", "sac"])
def test_a_time_limit_bootstraps_from_the_legal_actions(algo):
    config = {"discount": 0.9, "critic.target_rate": 0.5, "learn.rollout": 2, "learn.learning_rate": 0.01}
    actor = small(OneLegal, algo, config).train(1000, progress=False).actor()
    actor.act(*OneLegal().reset())
    assert actor.value == pytest.approx(-10, abs=0.5)
