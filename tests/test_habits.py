"""Environments and scripts as people really write them."""

import random

import gymnasium as gym
import numpy as np
import psutil
import pytest
import torch
from gymnasium import spaces

import zero
from tests.envs import Corridor, OneStep, Reach, Sabotaged, Slide, Steady
from tests.helpers import output_of, same_weights, small


class GlobalDice(gym.Env):
    observation_space, action_space = spaces.Box(0.0, 1.0, (2,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        return np.float32([random.random(), np.random.random()]), {}

    def step(self, action):
        return self.reset()[0], random.random(), random.random() < 0.3, False, {}


def test_global_generators_vary_repeat_and_are_left_alone():
    agents = []
    for users_seed in (1, 2):
        random.seed(users_seed), np.random.seed(users_seed)
        agents.append(small(GlobalDice, "dqn", {"eval_every": 50}).train(100).train(100))
        returns = agents[-1].evaluate(6).returns
        assert (random.random(), np.random.random()) == (
            random.Random(users_seed).random(),
            np.random.RandomState(users_seed).random(),
        )
    assert same_weights(*agents) and len({*returns}) == 6
    assert agents[0].evaluate(3, seed=3).returns.tolist() == returns[3:].tolist()
    buffer = agents[0]._trainer.collector.buffer
    seen = buffer.columns["observation0"][: buffer.tick, :, 0]
    assert len(np.unique(seen)) == seen.size


class OwnDice(Steady):
    def __init__(self):
        self.dice = np.random.RandomState(np.random.randint(10**6))

    def step(self, action):
        return np.zeros(1, np.float32), self.dice.rand(), True, False, {}


@pytest.mark.parametrize("env", [OwnDice, lambda: OneStep(*[spaces.Discrete(2)] * 2, lambda *_: torch.rand(1).item())])
def test_other_draws_from_them_vary_with_the_seed(env):
    agent = small(env, "dqn")
    assert agent.evaluate(1).mean == agent.evaluate(1).mean != agent.evaluate(1, seed=99).mean


def test_evaluation_has_the_statistics_that_a_wrapper_learned():
    def env():
        shown = lambda rng: rng.normal(100, 1, 1).astype(np.float32)  # noqa: E731
        task = OneStep(spaces.Box(0, 200, (1,)), spaces.Discrete(2), lambda o, a: float(a == (o[0] > 100)), shown)
        return gym.wrappers.NormalizeObservation(task)

    agent = small(env, "dqn").train(2000, progress=False)
    agent.save("model.zero")
    assert agent.evaluate(50).mean == zero.Agent.load("model.zero", env).evaluate(50).mean > 0.9


@pytest.mark.parametrize("cost", [{"fuel": 1.0}, np.ones(3), "high"])
def test_a_cost_that_is_no_number_is_left_alone_without_a_limit(cost):
    env = lambda: Sabotaged(Slide(), lambda *step: (*step[:4], {"cost": cost}))  # noqa: E731
    assert not small(env, "sac").train(50).evaluate(1).costs.any()


def test_evaluating_an_endless_environment_is_a_small_share_of_the_run():
    steps = []
    env = lambda: Sabotaged(Steady(), lambda *step: steps.append(1) or step)  # noqa: E731
    small(env, "dqn", run_dir="run").train(2000, progress=False)
    assert 2400 < len(steps) < 2700


def test_the_score_of_a_cut_episode_does_not_stay_the_best():
    class Long(gym.Wrapper):
        def reset(self, **options):
            self.left = 200
            return super().reset(**options)

        def step(self, action):
            self.left -= 1
            return super().step(action)[0], -1, not self.left, False, {}

    small(lambda: Long(Steady()), "dqn", {"eval_episodes": 1}, run_dir="run").train(2000, progress=False)
    assert zero.Agent.load("run/best.zero").steps > 800


def test_a_wrappers_time_limit_is_seen():
    agent = small(lambda: gym.wrappers.TimeLimit(Steady(), 30), "dqn", {"eval_max_steps": 10})
    assert agent.evaluate(1).mean == 30


def test_ales_time_limit_is_seen_and_its_rom_is_loaded_once(monkeypatch):
    ale, loads = pytest.importorskip("ale_py"), []
    kwargs = {"obs_type": "ram", "max_num_frames_per_episode": 80}
    agent = small("ALE/Pong-v5", "dqn", {"env_kwargs": kwargs, "eval_max_steps": 10, "num_envs": 1})
    assert agent.evaluate(1).lengths[0] == 20
    load = ale.AtariEnv.load_game
    monkeypatch.setattr(ale.AtariEnv, "load_game", lambda env: loads.append(1) or load(env))
    assert agent.train(200)._trainer.collector.episodes > 8 and len(loads) <= 2


class Sized(Steady):
    def __init__(self, shape=(1,), gain=1):
        assert type(shape) is tuple
        self.shape, self.gain = shape, gain

    def step(self, action):
        return np.zeros(1, np.float32), self.gain * sum(self.shape), True, False, {}


def test_a_tuple_in_env_kwargs_stays_one():
    small(Sized, "dqn", {"env_kwargs": {"shape": (2, 3)}}, run_dir="run").train(40)
    assert zero.Agent.load("run", Sized).evaluate(1).mean == zero.Agent.resume("run", Sized).evaluate(1).mean == 5


def test_env_kwargs_reach_another_callable_that_names_them():
    small(lambda **kwargs: Sized(**kwargs), "dqn", {"env_kwargs": {"gain": 7}}).save("model.zero")
    assert zero.Agent.load("model.zero", Sized).evaluate(1).mean == 7


def test_the_environment_asked_for_is_the_one_built():
    def gravity(env):
        return zero.Agent.load("model.zero", env).make_env().unwrapped.g

    small("Pendulum-v1", "sac", {"env_kwargs": {"g": 3.0}}).save("model.zero")
    assert gravity(None) == gravity("Pendulum-v1") == gravity(type(gym.make("Pendulum-v1").unwrapped)) == 3
    assert gravity(lambda: gym.make("Pendulum-v1", g=5.0)) == gravity(lambda g=5.0: gym.make("Pendulum-v1", g=g)) == 5


@pytest.mark.parametrize("algo", ["unizero", "dqn"])
def test_thousands_of_actions_take_little_memory_and_work(algo):
    def agent(count):
        return zero.Agent(lambda: OneStep(spaces.Discrete(2), spaces.Discrete(count), lambda o, a: a / count), algo)

    before, used = psutil.Process().memory_info().rss, []
    large = agent(5000).train(500, lambda report: used.append(psutil.Process().memory_info().rss), False)
    assert max(used) - before < 300e6 and large.config.replay.ratio <= agent(300).config.replay.ratio / 8


class Parking(gym.Env):
    """As in highway-env: no `compute_terminated`, and a penalty that `compute_reward` leaves out."""

    observation_space, action_space = Reach.observation_space, Reach.action_space
    compute_reward, _show = Reach.compute_reward, Reach._show

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        (self.point, self.goal), self.t = self.np_random.uniform(-1, 1, (2, 2)).astype(np.float32), 0
        return self._show(), {}

    def step(self, action):
        self.point, self.t = self.point + np.float32(0.25) * action, self.t + 1
        crashed, info = bool(abs(self.point).max() > 1.2), {"effort": 0.0}
        reward = self.compute_reward(self.point, self.goal, info)
        return self._show(), reward - 5 * crashed, crashed or reward > 0, self.t == 12, info


def test_hindsight_needs_no_more_of_a_goal_environment_than_its_reward():
    assert small(Parking, "sac", {"hindsight.ratio": 0.8}).train(400, progress=False).steps >= 400


def test_a_default_of_float64_changes_nothing():
    def trained():
        agent = small(Corridor, "unizero").train(100, progress=False)
        agent.save("model.zero"), agent.export("model.onnx")
        assert zero.Agent.load("model.zero", Corridor).evaluate(2).mean == agent.evaluate(2).mean
        return agent

    torch.set_default_dtype(torch.float64)
    try:
        wide = trained()
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)
    assert same_weights(wide, trained())


def test_chance_may_set_up_a_board():
    agent = small("openspiel:chess(chess960=true)", "muzero", {"search.simulations": 2, "num_envs": 2})
    assert agent.train(8).steps >= 8


def test_a_notebook_shows_names_and_not_addresses():
    agent = small("CartPole-v1", "dqn").train(20)
    assert repr(agent) == "<zero.Agent: dqn on CartPole-v1 after 20 steps>"
    assert repr(agent.actor()) == "<zero actor of dqn on CartPole-v1 after 20 steps, without search>"
    assert output_of("-c", "import zero; print('Agent' in dir(zero))") == "True\n"
