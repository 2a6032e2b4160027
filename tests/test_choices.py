"""What an agent takes, what it expects of that, and what more training does to it."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from click.testing import CliRunner
from gymnasium import spaces

import zero
from tests.envs import Corridor, OneStep, Slide, Steady
from tests.helpers import same_weights, scramble, small
from zero import cli
from zero.errors import ConfigError
from zero.policy import planning
from zero.policy.base import Context

ONE = spaces.Discrete(1)


@pytest.mark.parametrize("algo", ["unizero", "muzero", "dqn"])
def test_the_value_is_that_of_the_action_taken(algo):
    config = {"learn.rollout": 4, "search.simulations": 10} if algo != "dqn" else {"learn.rollout": 4}
    agent = small(lambda: OneStep(ONE, spaces.Discrete(10), lambda seen, action: float(action == 7)), algo, config)
    actor = agent.train(1200, progress=False).actor()
    assert actor.act(0) == 7 and actor.value == pytest.approx(1, abs=0.1)


def test_many_samples_give_the_target_of_the_full_search():
    def target(space, config):
        agent = small(lambda: OneStep(ONE, space, lambda seen, action: 0), "muzero", config)
        agent.model.policy.bias.data[:] = torch.tensor([0.0, 1.0, 3.0, *[-30.0] * (len(agent.model.policy.bias) - 3)])
        policy, percept = agent._policies.search, agent.model.interface.empty(100)
        _, columns = policy.act(Context.start(agent.model, 100), percept, np.random.default_rng(0))
        return [(columns["policy"] * (columns["candidates"][..., 0] == action)).sum(1).mean() for action in range(3)]

    config = {"search.prior_weight": 0.5, "search.simulations": 4}
    sampled = target(spaces.MultiDiscrete([3, 1]), config | {"search.candidates": 256})
    assert sampled == pytest.approx(target(spaces.Discrete(3), config), abs=0.02)


class Blocked(gym.Env):
    """At each cell one of four moves goes on and pays. The others change nothing."""

    observation_space, action_space = spaces.Box(0.0, 1.0, (4,)), spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self._move(), {}

    def step(self, action):
        self.steps, moved = self.steps + 1, action == self.open
        return self._move() if moved else self.seen, float(moved), False, self.steps == 40, {}

    def _move(self):
        self.seen, self.open = self.np_random.random(4, np.float32), self.np_random.integers(4)
        return self.seen


@pytest.mark.parametrize("algo", ["unizero", "unizero_ppo", "dqn"])
def test_a_deployed_agent_does_not_repeat_a_move_that_changes_nothing(algo):
    agent = small(Blocked, algo).train(600, progress=False)
    agent.save("model.zero")
    assert (
        agent.evaluate(10).mean == zero.Agent.load("model.zero", Blocked).evaluate(10).mean > 7
    )  # a repeater gets 0.3


def test_an_agent_may_wait_for_as_long_as_it_can_count():
    agent = small(lambda: gym.wrappers.TimeLimit(Steady(), 12), "unizero_ppo", {"model.context": 5})
    agent.model.interface.stuck_above = -1.0
    assert agent.collect_data(1)["action"][:6].tolist() == [0, 0, 0, 0, 0, 1]


def test_a_move_that_can_slip_is_tried_again():
    assert small("FrozenLake-v1", "dqn").train(1000, progress=False).model.interface.stuck_above is None


def test_a_run_over_its_cost_limit_says_so():
    with pytest.warns(UserWarning, match="ended over its cost limit"):
        agent = small(Corridor, "dqn", {"constraint.cost_limit": 0.1}).train(200)
    with pytest.warns(UserWarning, match="over its cost limit"):
        assert "over the limit of 0.1" in repr(agent.evaluate(2))
    gym.register("CostlyCorridor-v0", Corridor)
    with pytest.warns(UserWarning, match="over its cost limit"):
        line = "train CostlyCorridor-v0 --algo dqn --steps 600 --episodes 2 --set constraint.cost_limit=0.1"
        assert "over the limit" in CliRunner().invoke(cli.main, line.split()).output


@pytest.mark.parametrize(("algo", "setting"), [("unizero_ppo", "learn.latent_coef"), ("muzero", "replay.entropy_coef")])
def test_a_setting_that_is_accepted_has_an_effect(algo, setting):
    usual, changed = small(Corridor, algo), small(Corridor, algo, {setting: 5.0})
    assert not same_weights(usual.train(150), changed.train(150))


@pytest.mark.parametrize("setting", ["search.candidates", "model.channels", "replay.augment", "actor.temperature"])
def test_a_setting_that_the_spaces_leave_idle_is_refused(setting):
    with pytest.raises(ConfigError, match=f"{setting} has no effect"):
        small(Corridor, "unizero", {setting: True if "augment" in setting else 3})


@pytest.mark.parametrize(("steps", "same"), [(20_000, False), (1, True)])
def test_a_searched_policy_has_an_entropy_bonus_only_at_first(steps, same, monkeypatch):
    monkeypatch.setattr(planning, "EARLY_STEPS", steps)
    usual, without = (small(Corridor, "muzero", {"replay.entropy_coef": coef}).train(200) for coef in (None, 0))
    assert same_weights(usual, without) == same


def test_a_setting_does_not_change_the_algorithm():
    small(Slide, "efficientzero", {"model.value_prefix": 0}).save("model.zero")
    agent = zero.Agent.load("model.zero")
    assert agent.algo == "efficientzero" and agent.config.replay.priority > 0


@pytest.mark.parametrize("algo", ["unizero", "unizero_ppo", "dqn"])
def test_a_little_more_training_moves_a_trained_model_little(algo):
    def moved(steps_before):
        agent = small(Corridor, algo)
        scramble(agent.model)
        agent._record.steps = steps_before
        agent.save("model.zero")
        more = zero.Agent.load("model.zero", Corridor).train(512)
        pairs = zip(agent.model.parameters(), more.model.parameters(), strict=True)
        return torch.cat([(a - b).abs().flatten() for a, b in pairs]).median()  # output layers are also rescaled

    assert 0 < moved(50_000) < moved(0) / 50


@pytest.mark.parametrize(("budgets", "share"), [((1600, 400), 0.224), ((400,) * 4, 0.5), ((400, 1200), 0.866)])
def test_a_further_budget_starts_at_its_share_of_the_rate(budgets, share):
    agent, rates = small(Corridor, "unizero_ppo"), []
    for budget in budgets[:-1]:
        agent.train(budget)
    agent.train(budgets[-1], lambda report: rates.append(report.metrics["learning_rate"]))
    assert rates[0] == pytest.approx(share * agent.config.learn.learning_rate, rel=0.02)


def test_a_little_more_training_leaves_the_searchs_floor_where_it_was():
    agent = small(Corridor, "unizero", {"model.critics": 0})
    agent.model.value_error.fill_(100)
    agent._record.steps = 50_000
    agent.save("model.zero")
    assert zero.Agent.load("model.zero", Corridor).train(512).model.q_noise() == pytest.approx(100, rel=0.01)
