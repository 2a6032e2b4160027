"""Cost limits, in every learner."""

import csv

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from scipy.optimize import linprog

import zero
from tests.envs import Corridor, Sabotaged, Slide, Steady
from tests.helpers import collect, same_weights, scramble, small
from tests.test_resume import crash_at
from zero.config import ConstraintConfig
from zero.errors import ConfigError, NonFiniteError
from zero.model.multiplier import DEPLOYED, EXPLORING, Multiplier
from zero.policy.base import Context
from zoo.point import speed_limit

LIMITED = {"constraint.cost_limit": 1.0}


class Throttle(gym.Env):
    """One step pays its throttle and costs the square of it, so a limit of `scale` / 4 allows a return of 0.5."""

    observation_space = spaces.Discrete(1)

    def __init__(self, scale=1.0, discrete=False):
        self.scale, self.action_space = scale, spaces.Discrete(11) if discrete else spaces.Box(0, 1, (1,))

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        throttle = action / 10 if np.isscalar(action) else float(action[0])
        return 0, throttle, True, False, {"cost": self.scale * throttle**2}


def multiplier_after(episodes, **settings):
    multiplier = Multiplier()
    multiplier.signals.update(torch.tensor([[3.0, 0.5]]))
    config = ConstraintConfig(**{"cost_limit": 10, "margin": 0, "initial": 0.4, "integral": 5} | settings)
    multiplier.observe([(kind, cost, 0.02) for kind, cost in episodes], 0.0, config)
    return multiplier


def test_the_controller_by_hand():
    multiplier = multiplier_after([(EXPLORING, 15)], proportional=0.2, derivative=0.4)
    value = (0.5 * np.exp(5 * 0.02 * 0.5) - 0.1) + 0.2 * 0.5 + 0.4 * 0.25
    assert (multiplier.value.item(), multiplier.price.item()) == pytest.approx((value, value * 6))
    assert Multiplier().value == 0 and multiplier_after([(EXPLORING, 0)] * 30).value == 0


def test_the_costlier_of_exploring_and_deployed_episodes_counts():
    over = multiplier_after([(EXPLORING, 15)]).value
    assert multiplier_after([(DEPLOYED, 15), (EXPLORING, 0)]).value == over > 0.4
    assert multiplier_after([(DEPLOYED, 0), (EXPLORING, 15)]).value == over


@pytest.mark.parametrize(("algo", "env"), [("dqn", Corridor), ("ddpg", Slide), ("td3", Slide), ("sac", Slide)])
def test_a_multiplier_of_0_leaves_the_update_unchanged(algo, env):
    slack = {"constraint": {"cost_limit": 1000, "initial": 0, "check_share": 0}}
    plain, limited, bound = (small(env, algo, config).train(300).model for config in ({}, slack, LIMITED))
    for name, weight in plain.state_dict().items():
        assert torch.equal(weight, limited.state_dict()[name]), name
    assert not all(torch.equal(weight, bound.state_dict()[name]) for name, weight in plain.named_parameters())
    assert limited.critics[1].unit > 0


def twins(algo, price):
    """An agent without a limit, and one with a limit whose other weights are the same."""
    config = {"model.value_prefix": 2} if algo == "efficientzero" else {}
    plain, limited = small(Corridor, algo, config), small(Corridor, algo, config | LIMITED)
    scramble(limited.model).load_state_dict(scramble(plain.model).state_dict(), strict=False)
    limited.model.multiplier.price.fill_(price), limited.model.multiplier.value.fill_(price / 2)
    return plain, limited


@pytest.mark.parametrize("price", [0.0, 3.0])
def test_ppos_advantage_is_the_lagrangian_one(price):
    rollouts = []
    for agent in twins("unizero_ppo", price):
        trainer = collect(agent, 16)
        trainer.learner.estimate_advantages(trainer.collector.buffer, rollout := trainer.collector.buffer.latest(16))
        rollouts.append(rollout)
    plain, limited = rollouts
    of_cost = (limited["cost_return"] - limited["cost_value"]) * limited["acted"]
    assert limited["advantage"] == pytest.approx((plain["advantage"] - price * of_cost) / (1 + price / 2), abs=1e-5)
    assert np.array_equal(limited["return"], plain["return"]) and np.abs(of_cost).max() > 0.1


@pytest.mark.parametrize("algo", ["unizero", "muzero", "efficientzero"])
@pytest.mark.parametrize("price", [0.0, 3.0])
def test_the_tree_plans_on_the_reward_less_the_price_of_the_cost(algo, price):
    steps = []
    for agent in twins(algo, price):
        model, policy = agent.model, agent._policies.search
        if model.multiplier:  # every step then costs the reach of its head, and so does what follows
            for head in (model.cost, model.cost_value):
                head.linear.weight.data[:], head.linear.bias.data[-1] = 0, 99
            for member in model.critics[1].members if model.critics else ():  # and the critic agrees
                member[-1].weight.data[:], member[-1].bias.data[:], member[-1].bias.data[0] = 0, 0, 1.5
        view = policy.look(Context.start(model, 3), model.interface.empty(3), None)
        steps.append(policy._step(None, view.memory, np.arange(3)))
    plain, limited = steps
    assert limited.reward == pytest.approx(plain.reward - 1.5 * price, abs=1e-5)
    assert limited.value == pytest.approx(plain.value - 1.5 * price, abs=1e-5)


@pytest.mark.parametrize(
    ("algo", "scale", "steps"),
    [("dqn", 1, 4000), ("td3", 100, 4000), ("sac", 1, 4000), ("unizero_ppo", 100, 12_000), ("unizero", 1, 3000)],
)
def test_the_limit_is_kept_and_used(algo, scale, steps):
    config = {"constraint.cost_limit": scale / 4, "model.hidden": 32}
    agent = zero.Agent(lambda: Throttle(scale, algo in ("dqn", "unizero")), algo, config=config).train(
        steps, progress=False
    )
    result = agent.evaluate(1)
    assert result.costs[0] <= scale / 4 and result.mean > 0.3


@pytest.mark.parametrize("algo", ["sac", "unizero_ppo", "stochastic_muzero"])
def test_a_limited_run_resumes_and_logs_its_costs(algo):
    config = LIMITED | {"checkpoint_every": 50, "eval_episodes": 2}
    whole = small(Corridor, algo, config).train(500)
    with pytest.raises(ZeroDivisionError):
        small(Corridor, algo, config, run_dir="run").train(500, crash_at(300))
    assert same_weights(zero.Agent.resume("run", Corridor).train(), whole)
    with open("run/metrics.csv") as file:
        *_, last = csv.DictReader(file)
    assert all(float(last[name]) > 0.5 for name in ("cost", "deployed_cost", "eval_cost", "multiplier"))
    assert [axes.get_ylabel() for axes in zero.plot_runs("run").axes] == ["score", "cost", "multiplier"]


def test_checks_count_as_steps():
    taken = []

    def env():
        return Sabotaged(Corridor(), lambda *result: taken.append(1) or result)

    agent = small(env, "dqn", LIMITED | {"constraint.check_share": 0.3})
    taken.clear()
    assert agent.train(1000).steps == len(taken) < 1010
    assert agent._trainer.collector.buffer.columns["acted"].sum() == pytest.approx(700, abs=40)


def test_a_greedy_agent_that_never_ends_an_episode_gets_only_its_share():
    def env():  # the untrained greedy action is 0
        return Sabotaged(Steady(), lambda o, r, *_: (o, r, False, False, {"cost": 1}))

    class Quit(gym.Wrapper):
        def step(self, action):
            observation, reward, _, truncated, info = self.env.step(action)
            return observation, reward, action == 1, truncated, info

    agent = small(lambda: Quit(env()), "dqn", LIMITED | {"critic.warmup": 900}).train(1000)
    assert agent.steps < 1005 and agent._trainer.collector.buffer.columns["acted"].sum() > 780
    # With no ending at all, eval_max_steps stands for an episode.
    assert small(env, "dqn", LIMITED | {"eval_max_steps": 20}).train(500).model.multiplier.value > 5
    with pytest.warns(UserWarning, match="No episode has ended"):
        small(env, "dqn", LIMITED).train(100)


def test_a_long_history_does_not_slow_the_multiplier():
    agent = small(Corridor, "unizero_ppo", {"constraint.cost_limit": 0.1})
    agent._record.steps = 10**7
    assert agent.train(2000).model.multiplier.value > 2


def test_a_cost_as_the_third_of_six_values():
    def env():
        return Sabotaged(Corridor(), lambda o, r, *rest: (o, r, 2.0, *rest))

    result = small(env, "dqn", LIMITED).train(100).evaluate(3)
    assert result.costs.tolist() == (2 * result.lengths).tolist()


def test_a_limit_needs_a_cost():
    with pytest.raises(ConfigError, match="reported no cost"):
        zero.Agent("CartPole-v1", config=LIMITED)
    with pytest.raises(NonFiniteError, match="cost is NaN"):
        small(lambda: Sabotaged(Corridor(), lambda *r: (*r[:4], {"cost": np.nan}), 20), "dqn", LIMITED).train(200)
    zero.Agent(Corridor).save("model.zero")
    with pytest.raises(ConfigError, match="not added or removed"):
        zero.Agent.load("model.zero", config=LIMITED)


def test_the_points_best_return_is_that_of_linear_programs():
    """For each place and length of one burst, the best speeds are a linear program. No burst beats the last."""
    steps, response = speed_limit.STEPS, speed_limit.RESPONSE
    lag = np.subtract.outer(range(steps), range(steps))
    speeds = np.tril(response * (1 - response) ** lag.clip(0))

    def best(first, length):
        fined = (np.arange(steps) >= first) & (np.arange(steps) < first + length)
        return -linprog(-speeds.sum(0), speeds, np.where(fined, 1, speed_limit.SPEED_LIMIT), bounds=(-1, 1)).fun

    returns = [max(best(first, length) for first in (0, 2, 20, steps - length)) for length in range(steps - 1)]
    mixture = linprog(-np.array(returns), [range(steps - 1)], [5], [np.ones(steps - 1)], [1])
    assert speed_limit.best_return() == pytest.approx(-mixture.fun)
