"""A planner's critics: what the policy learns from them, how far the search trusts the model, and grids."""

import math

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

import zero
from tests.envs import Corridor, OneStep, Slide
from tests.helpers import collect, scramble, small
from zero.errors import ConfigError
from zero.model import trust
from zero.model.dynamics import GridDynamics
from zero.policy import sequences
from zero.policy.critic_planning import CHOICE_TEMPERATURE, soft_greedy


def test_soft_greedy_by_hand():
    # The gaps between the best and the next legal choice are 1 and 3; the last row has no second choice.
    q = torch.tensor([[[2.0, 1, 9]], [[0, 3, -1]], [[5, 6, 7]]])
    legal = torch.tensor([[[1, 1, 0]], [[1, 1, 1]], [[0, 1, 0]]]).bool()
    odds = [math.exp(-gap / (2 * CHOICE_TEMPERATURE)) for gap in (1, 3, 4)]
    rows = [[1, odds[0], 0], [odds[1], 1, odds[2]], [0, 1, 0]]
    np.testing.assert_allclose(soft_greedy(q, legal)[:, 0], [np.divide(row, sum(row)) for row in rows], atol=1e-6)


@given(st.integers(0, 99), st.sampled_from([1e-6, 1.0, 1e6]))
def test_soft_greedy_ignores_the_scale_of_q(seed, scale):
    generator = torch.Generator().manual_seed(seed)
    q, legal = torch.randn(6, 2, 4, generator=generator), torch.rand(6, 2, 4, generator=generator) < 0.6
    legal[..., 0] = True
    torch.testing.assert_close(soft_greedy(scale * q, legal), soft_greedy(q, legal), atol=1e-4, rtol=0)
    torch.testing.assert_close(soft_greedy(0 * q, legal), legal / legal.sum(-1, keepdim=True))


@pytest.mark.parametrize("share", [-0.5, 0.0, 0.4, 2.0])
def test_trust_is_the_least_squares_weight_within_its_range(share):
    direct, imagined, noise = np.random.default_rng(0).standard_normal((3, 50))
    real = direct + share * (imagined - direct) + 0.1 * noise
    (fitted,), *_ = np.linalg.lstsq((imagined - direct)[:, None], real - direct)
    (measured := trust.Trust()).update(*map(torch.from_numpy, (direct, imagined, real)))
    assert measured.weight.item() == pytest.approx(np.clip(fitted, 0, trust.MOST), abs=1e-6)


def root_of(agent):
    scramble(agent.model)
    actor, (observation, info) = agent.actor(), agent.make_env().reset(seed=0)
    actor.act(observation, info)
    return actor, actor._last[0]


def test_a_childs_first_estimate_mixes_q_with_the_imagined_return():
    agent = small("CartPole-v1", "unizero", {"search.simulations": 2})
    (actor, view), model = root_of(agent), agent.model
    memory, actions = torch.from_numpy(view.memory).repeat(2, 1), torch.tensor([[0.0], [1]])
    with torch.no_grad():
        _, ahead, reward, continues = model.imagine(memory, actions)
        onward = (ahead.params.softmax(-1) * model.critics[0].estimate(ahead.features, None)).sum(-1)
        expected = 0.25 * model.q(memory, actions) + 0.75 * (reward + agent.config.discount * continues * onward)
    np.testing.assert_allclose(actor.explain().q, expected, atol=1e-5)


def test_a_model_that_is_not_trusted_leaves_the_critics_estimates_as_they_are():
    agent = small("CartPole-v1", "unizero")
    actor, view = root_of(agent)
    agent.model.trust.weight.zero_()
    q = agent.model.q(torch.from_numpy(view.memory).repeat(2, 1), torch.tensor([[0.0], [1]]))
    np.testing.assert_allclose(actor.explain().q, q.detach(), atol=1e-5)


def test_the_search_over_continuous_actions_looks_several_steps_ahead():
    actor, _ = root_of(small("Pendulum-v1", "unizero"))
    assert len(actor.explain().line) >= 3


@pytest.mark.parametrize("env", [Corridor, Slide])
def test_a_survey_in_pieces_reads_what_acting_reads(env, monkeypatch):
    monkeypatch.setattr(sequences, "SURVEY_LENGTH", 5)
    monkeypatch.setattr(sequences, "SURVEY_STEPS", 12)
    agent = small(env, "unizero", {"model.layers": 2})
    scramble(agent.model)
    trainer = collect(agent, 30)
    segment = trainer.collector.buffer.latest(21)
    features = trainer.learner._survey(segment, lambda features, mask, action: features)
    memory = agent._policies.search.views(segment, None).memory
    np.testing.assert_allclose(features, memory[..., -features.shape[-1] :], atol=1e-4)


class Rain(gym.Env):
    """Drops fall a row a step, and new ones appear in the top row of the channel that the action names."""

    observation_space, action_space = spaces.Box(0, 1, (8, 8, 2), np.float32), spaces.Discrete(2)

    def __init__(self, brightness=1.0):
        self.brightness = brightness

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.grid, self.left = np.float32(self.brightness * (self.np_random.random((8, 8, 2)) < 0.2)), 4
        return self.grid, {}

    def step(self, action):
        self.grid, self.left = np.roll(self.grid, 1, 0), self.left - 1
        self.grid[0] = self.brightness * (np.arange(2) == action)
        return self.grid, float(action), False, not self.left, {}


def test_a_grid_that_was_never_seen_is_predicted_cell_for_cell():
    agent, env = zero.Agent(Rain, config={"search.epsilon": 0.5}).train(4000, progress=False), Rain()
    assert isinstance(agent.model.dynamics, GridDynamics)
    wrong = 0
    for seed in range(6):
        (actor := agent.actor()).act(env.reset(seed=seed)[0])
        memory = agent.model.imagine(torch.from_numpy(actor._last[0].memory), torch.tensor([[seed % 2.0]]))[0]
        wrong += (agent.model._unpack(memory)[1].view(8, 8, 2).detach().numpy() != env.step(seed % 2)[0]).sum()
    assert wrong <= 2  # of 768 cells, about 260 of which change


def test_a_grid_with_shades_is_not_rounded():
    dynamics = small(lambda: Rain(0.5), "unizero").train(64).model.dynamics
    assert dynamics.predict(None, torch.zeros(1, 1)).item() == 0.5


def test_defaults_follow_the_spaces_and_are_settled_in_the_config():
    def config(observation, action, **settings):
        return zero.Agent(lambda: OneStep(observation, action, lambda o, a: 0), config=settings).config

    vector, coin, lever = spaces.Box(-1, 1, (3,)), spaces.Discrete(2), spaces.Box(-1, 1, (2,))
    assert config(vector, lever).model.hidden > config(vector, coin).model.hidden
    assert config(spaces.MultiBinary((10, 10, 3)), coin).model.predict == "grid"
    assert config(spaces.MultiBinary((10, 10, 3)), coin, search={"simulations": 50}).search.eval_simulations is None
    assert config(spaces.Box(0, 255, (10, 10, 3), np.uint8), coin).model.predict == "auto"
    assert config(spaces.Box(0, 255, (96, 96, 3), np.uint8), coin).replay.capacity * 96 * 96 * 3 <= 10**9
    assert config(vector, lever, model={"critics": 0}).replay == zero.config.Config().replay
    assert [config(vector, spaces.Discrete(count)).model.critics for count in (2, 16)] == [0, 1]
    with pytest.raises(ConfigError, match="needs an observation that is one image"):
        config(vector, coin, model={"predict": "grid"})


def test_ppo_mode_keeps_the_critics_of_a_model_that_has_them_learning():
    small(Slide, "unizero").train(200).save("planner.zero")
    before, after = (zero.Agent.load("planner.zero", Slide, "unizero_ppo") for _ in range(2))
    reports = []
    after.train(800, reports.append)
    assert "loss/q" in reports[-1].metrics
    assert not torch.equal(before.model.critics[0].members[0][0].weight, after.model.critics[0].members[0][0].weight)
