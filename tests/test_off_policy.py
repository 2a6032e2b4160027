"""DQN and the actor-critics: their targets, their policies, and what they learn."""

import itertools

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

import zero
from tests.envs import Corridor, OneStep, Slide, Steady
from tests.helpers import collect, learn, same_weights, scramble, small
from tests.test_family import NIM
from tests.test_learning import COIN, TASKS
from zero.errors import ConfigError
from zero.ops.distribution import Distribution
from zero.ops.returns import n_step_returns, retrace
from zero.ops.schedule import at
from zero.policy.base import Context


def test_n_step_returns_by_hand():
    # An episode is cut short after two steps, and the next terminates after two.
    reward, value = np.array([1.0, 2, 0, 4, 8]), np.array([0.0, 10, 20, 30, 40, 50])
    ends = np.array([0, 0, 0, 0, 1], bool), np.array([1, 1, 0, 1, 1], bool)
    one, two, three = (returns[ends[1]].tolist() for returns in n_step_returns(reward, value, *ends, 0.5, 3))
    assert one == [6, 12, 24, 8]
    assert two == three == [7, 12, 8, 8]


@given(st.integers(0, 99), st.floats(0.1, 1))
def test_retrace_has_the_exact_q_as_its_fixed_point(seed, td_lambda):
    """Its expected target, over every path of three steps, is iterated from a random Q. Ratios vary by step."""
    rng, discount = np.random.default_rng(seed), 0.7
    (pi, mu), moves = rng.dirichlet(np.ones(2), (2, 2)), rng.dirichlet(np.ones(2), (2, 2))
    reward, q = rng.normal(size=(2, 2, 2))
    exact = np.linalg.solve(np.eye(4) - discount * (moves[..., None] * pi).reshape(4, 4), reward.ravel())
    paths = np.array(list(itertools.product(range(2), repeat=7)))
    states, actions = paths[:, ::2], paths[:, 1::2]
    taken = states[:, :-1], actions
    chance = moves[*taken, states[:, 1:]].prod(1) * mu[taken][:, 1:].prod(1)
    trace, going = td_lambda * np.minimum(1, pi / mu)[taken], np.ones(actions.shape, bool)
    for _ in range(50):
        target = retrace(reward[taken], (pi * q).sum(1)[states], ~going, going, discount, q[taken], trace)
        q = np.bincount(2 * states[:, 0] + actions[:, 0], chance * target[:, 0]).reshape(2, 2)
    assert q.ravel() == pytest.approx(exact, abs=1e-4)


def test_retrace_cuts_by_the_ratio_of_the_next_action():
    # The fixed point is the same for any traces, so their index needs a test of its own.
    going, q, value = np.ones(3, bool), np.array([1.0, 2, 3]), np.array([9.0, 4, 6, 8])
    target = retrace(np.ones(3), value, ~going, going, 0.5, q, np.array([0.1, 0.5, 0.25]))
    assert target.tolist() == [3 + 0.25 * (4.25 - 2), 4 + 0.125 * (5 - 3), 5]


@pytest.mark.parametrize("double", [True, False])
def test_dqns_target_by_hand(double):
    agent = small(Corridor, "dqn", {"critic": {"target": "one_step", "double": double}})
    trainer = collect(agent, 30)
    learner, segment = trainer.learner, trainer.collector.buffer.latest(30)
    following = segment.percept(slice(1, None))
    with torch.no_grad():
        present, lagging = (
            scramble(model, seed).critics[0](torch.tensor(following.observation[0]).flatten(0, 1), None)[0]
            for seed, model in enumerate((agent.model, learner.target.lagging))
        )
    best = torch.where(torch.tensor(following.mask).flatten(0, 1), present if double else lagging, -9e9).argmax(1)
    value = lagging[range(120), best].view(4, 30).numpy()
    learner.set_targets(segment)
    expected = (segment["reward"] + 0.99 * value * ~segment["terminated"]) * segment["acted"]
    assert segment["return"] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(("algo", "env"), [("dqn", Corridor), ("td3", Slide), ("sac", Slide), ("sac", Corridor)])
def test_every_target_with_a_horizon_of_one_is_the_one_step_target(algo, env):
    def targets(kind, **replay):
        quiet = {"actor.target_noise": 0} if algo == "td3" else {}
        agent = small(env, algo, quiet | {"critic.target": kind, "replay": replay})
        trainer = collect(agent, 20)
        scramble(agent.model), scramble(trainer.learner.target.lagging, 1)
        trainer.learner._normal = lambda count: torch.full((count, len(agent.model.distribution.squashed)), 0.3)
        trainer.learner.set_targets(segment := trainer.collector.buffer.latest(20))
        return segment["return"]

    one_step = targets("one_step")
    assert targets("n_step", n_step=1) == pytest.approx(one_step, abs=1e-5)
    assert targets("n_step") != pytest.approx(one_step, abs=1e-3)
    for kind in ("lambda", "retrace"):
        assert targets(kind, td_lambda=0) == pytest.approx(one_step, abs=1e-5)
        assert targets(kind) != pytest.approx(one_step, abs=1e-3)


def test_td3_with_its_extras_off_is_ddpg():
    off = {"model.critics": 1, "actor": {"delay": 1, "target_noise": 0}}
    ddpg, stripped, td3 = (small(Slide, *choice).train(300) for choice in (("ddpg",), ("td3", off), ("td3",)))
    assert same_weights(stripped, ddpg) and not same_weights(td3, ddpg)


def test_epsilon_greedy_draws_legal_actions_and_logs_their_probability():
    agent = small(Corridor, "dqn")
    model, percept = agent.model, agent.model.interface.empty(4000)
    model.exploration.fill_(0.4), model.critics[0].unit.fill_(1)
    model.critics[0].members[0][-1].bias.data[:], percept.mask[:, 2] = torch.tensor([0.0, 1, 2]), False
    _, decision = agent._policies.pure.act(Context.start(model, 4000), percept, np.random.default_rng(0))
    action = decision["action"][:, 0].astype(int)
    assert np.bincount(action) / 4000 == pytest.approx([0.2, 0.8], abs=0.02)
    assert np.exp(decision["log_prob"]) == pytest.approx(np.array([0.2, 0.8])[action], abs=1e-5)
    assert decision["value"] == pytest.approx(1)


def test_a_schedule():
    assert [at((1.0, 0.2, 0.5), progress) for progress in (0, 0.25, 0.5, 1)] == pytest.approx([1, 0.6, 0.2, 0.2])
    assert (at((1.0, 0.0), 0.25), at(0.3, 0.9)) == (0.75, 0.3)
    assert small(Corridor, "dqn", {"critic.epsilon": [1, 0.25, 0.5]}).train(400).model.exploration.item() == 0.25


def test_squashing_agrees_with_torch():
    distribution, draws = Distribution((), (True, False)), torch.tensor([[-9.0, 1], [0.3, 2], [4, 3]])
    slope = torch.distributions.TanhTransform().log_abs_det_jacobian(draws[:, 0], None)
    assert torch.allclose(distribution.log_slope(draws), slope)
    params = distribution.with_deviation(torch.zeros(3, 2), torch.tensor([0.3]))
    assert torch.allclose(distribution.draws(params, draws[:, None])[:, 0], 0.3 * draws, atol=1e-5)


def test_a_new_unit_leaves_the_estimates_alone():
    critic, features = scramble(small(Corridor, "dqn").model).critics[0], torch.ones(1, 2)
    before = critic.estimate(features, None)
    critic.fit(torch.tensor([3.0, -3]))
    assert critic.unit.item() == pytest.approx(30) and torch.allclose(critic.estimate(features, None), before)


@pytest.mark.parametrize(
    ("algo", "task"),
    [
        *itertools.product(["dqn", "sac"], ["multi-discrete", "ten factors of ten", "two keys", "masks"]),
        *itertools.product(["td3", "sac"], ["odd bounds", "integer reward"]),
        ("sac", "hybrid"),
        ("sac", "masks with samples"),
        ("dqn", "channels last"),
    ],
)
def test_a_one_step_task_is_learned(algo, task):
    learn(TASKS[task], algo, 0.9)


@pytest.mark.parametrize("target", ["one_step", "lambda", "retrace"])
@pytest.mark.parametrize(("algo", "env", "scale"), [("dqn", Corridor, 1e6), ("sac", Slide, 1e-3)])
def test_each_target_learns_at_any_scale(algo, env, scale, target):
    learn(lambda: env(scale), algo, 0.9 * scale, {"critic.target": target})


def test_dqn_learns_a_game_by_self_play():
    learn(NIM, "dqn", 0.7)


def test_a_time_limit_bootstraps():
    agent = zero.Agent(lambda: gym.wrappers.TimeLimit(Steady(), 8), "dqn", config={"discount": 0.9, "replay.ratio": 64})
    actor = agent.train(4000, progress=False).actor()
    actor.act(np.zeros(1, np.float32))
    assert actor.value == pytest.approx(10, abs=0.3)


@pytest.mark.parametrize(("algo", "env"), [("dqn", Corridor), ("td3", Slide), ("sac", Slide)])
def test_the_export_acts_as_the_actor_does(algo, env):
    agent = small(env, algo)
    scramble(agent.model)
    agent.export("policy.onnx")
    session, actor, (observation, info) = (
        onnxruntime.InferenceSession("policy.onnx"),
        agent.actor(),
        env().reset(seed=1),
    )
    inputs = {"observation": observation[None], "state": np.zeros((1, 3), np.float32)}
    inputs |= {name: mask[None] == 1 for name, mask in info.items()}
    action, value, _ = session.run(None, {node.name: inputs[node.name] for node in session.get_inputs()})
    assert action[0] == pytest.approx(actor.act(observation, info), abs=1e-5) and value[0] == pytest.approx(
        actor.value, abs=1e-5
    )


def test_what_a_critic_cannot_do_is_refused():
    with pytest.raises(ConfigError, match="dqn needs discrete actions"):
        zero.Agent(lambda: OneStep(COIN, spaces.Box(0, 1), max), "dqn")
    with pytest.raises(ConfigError, match="cannot search"):
        zero.Agent(Corridor, "sac").explain()
    with pytest.raises(ConfigError, match=r"at most 1\.1"):
        zero.Agent(Corridor, "sac", config={"actor.entropy_target": 1.2}).train(1)
    with pytest.warns(UserWarning, match="warmup"):
        zero.Agent(Corridor, "dqn").train(100)
    zero.Agent(Slide, "td3").save("model.zero")
    with pytest.raises(ConfigError, match="model of td3"):
        zero.Agent.load("model.zero", algo="sac")
