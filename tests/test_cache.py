"""One context rule: the cached, the uncached and the exported forms of the model agree."""

import numpy as np
import pytest
import torch
from gymnasium import spaces

from tests.envs import Corridor, OneStep
from tests.helpers import collect, scramble, small
from zero.model.runtime import Eager
from zero.policy.base import Context
from zero.policy.sequences import Minibatch

SHAPES = [
    {"layers": 1, "context": 4},
    {"layers": 2, "context": 2},
    {"layers": 3, "context": 3},
    {"context": 1},
]


def uncached(model, segment):
    with torch.no_grad():
        batch = Minibatch(model, segment)
        log_prob = model.distribution.log_prob(batch.params, batch["action"][:, None])
        return model.value.mean(batch.unrolled.prediction.value_output).numpy(), log_prob.numpy().ravel()


@pytest.mark.parametrize("shape", SHAPES)
def test_acting_equals_the_uncached_model_across_resets_and_updates(shape):
    agent = small(lambda: Corridor(limit=30), "unizero_ppo", {"model": shape, "learn": {"rollout": 40}})
    for update in range(3):
        scramble(agent.model, update)
        rollout = collect(agent, 40).collector.buffer.latest(40)
        assert not rollout["acted"].all() and rollout["step"].max() > agent.model.burn_in
        value, log_prob = uncached(agent.model, rollout)
        assert rollout["value"].ravel() == pytest.approx(value, abs=1e-5)
        assert rollout["log_prob"].ravel() == pytest.approx(log_prob, abs=1e-5)
        # Short chunks carry just enough burn-in.
        chunks = rollout.chunks(rollout.chunk_starts(4), 4)
        assert chunks["value"].ravel() == pytest.approx(uncached(agent.model, chunks)[0], abs=1e-5)


@pytest.mark.parametrize("shape", SHAPES)
def test_a_path_in_the_tree_equals_the_uncached_model_on_the_imagined_steps(shape):
    agent = small(Corridor, "unizero", {"model": shape | {"critics": 0}})
    model, policy = scramble(agent.model), agent._policies.search
    rng, context, percept = np.random.default_rng(0), Context.start(model, 1), model.interface.empty(1)
    observations, actions, values, rewards = [], rng.integers(3, size=16), [], []
    for action in actions[:4]:
        percept.observation[0][:] = rng.normal(size=2)
        view, _ = policy.act(context, percept, None)
        context.action = np.float32([[action]])
        observations.append(percept.observation[0][0].copy())
    state = policy._state(view.memory, view.actions)
    for action in actions[3:]:
        reward, _, _, value, state = policy._leaf(state, np.array([action]), policy._noise(1, None))
        observations.append(state[0, 1:3])
        values.append(value[0])
        rewards.append(reward[0])

    def padded(rows):  # an earlier episode stands in for the burn-in
        return torch.tensor(np.array([[rows[1]] * model.burn_in + list(rows)]), dtype=torch.float32)

    with torch.no_grad():
        unrolled = model.unroll([padded(observations)], padded([*actions, 0])[..., None], padded(range(17)))
        assert values[:-1] == pytest.approx(model.value.mean(unrolled.prediction.value_output)[4:].tolist(), abs=1e-5)
        assert rewards == pytest.approx(model.reward.mean(model.reward(unrolled.outcome))[3:].tolist(), abs=1e-5)
        predicted = model.dynamics.predict(unrolled.state, unrolled.outcome)
        assert predicted[3:].numpy() == pytest.approx(np.array(observations[4:]), abs=1e-5)


@pytest.mark.parametrize("shape", SHAPES)
def test_an_output_depends_on_the_burn_in_and_on_nothing_earlier(shape):
    agent = small(Corridor, "unizero_ppo", {"model": shape})
    model = scramble(agent.model)

    def value(changed):
        context, percept = Context.start(model, 1), model.interface.empty(1)
        for back in reversed(range(12)):
            percept.observation[0][:] = 5.0 * (back == changed)
            view, _ = agent._policies.pure.act(context, percept, None)
            context.action = np.zeros_like(context.action)
        return view.value[0]

    assert value(model.burn_in) != value(None)
    assert value(model.burn_in + 1) == value(None)


def test_reanalysis_sees_what_acting_saw():
    agent = small(Corridor, "unizero", {"model": {"layers": 2, "context": 2}, "replay.imitation": 1})
    scramble(agent.model)
    policy, buffer = agent._policies.search, collect(agent, 40).collector.buffer
    scramble(agent.model, 1)
    whole, context, expected = buffer.latest(40), Context.start(agent.model, 4), []
    for t in range(40):
        context.step = whole["step"][:, t].astype(np.float32)
        expected.append(policy.act(context, whole.percept(whole.burn_in + t), None)[1])
        context.action = whole["action"][:, t]
    assert {0, 1, 5} <= set(whole["step"][:, 25:].ravel()) and not whole["acted"][:, 25:].all()
    part = buffer.latest(15)
    for t, (_, view) in zip(range(15), policy.retrace(part, None), strict=False):
        decision = policy.decide(view, part["mask"][:, t], None)
        for name in ("value", "policy"):
            assert decision[name] == pytest.approx(expected[25 + t][name], abs=1e-5)


def mixed():
    observation = spaces.Dict(
        image=spaces.Box(0, 255, (30, 20, 3), np.uint8),
        kind=spaces.Discrete(4, start=-1),
        at=spaces.Box(-1, 1, (3,)),
    )
    return OneStep(
        observation,
        spaces.Tuple([spaces.MultiDiscrete([2, 5]), spaces.Box(-1, 1, (2,))]),
        lambda o, a: o["kind"],
    )


@pytest.mark.parametrize("env", [Corridor, mixed])
def test_the_exported_form_equals_the_eager_one_after_an_update(env):
    agent = small(env, "unizero")
    rng, search, pure = np.random.default_rng(0), agent._policies.search, agent._policies.pure
    agent.evaluate(1, pure_policy=True)
    agent.train(100, progress=False)
    scramble(agent.model)
    segment = agent._trainer.collector.buffer.sample(7, 1, rng)
    context, view = next(search.retrace(segment, rng))
    percept, noise = segment.percept(segment.burn_in), search._noise(7, rng)
    start = (context.memory, context.action, context.step, percept.mask)
    for runtime, inputs in (
        (search._root, (*start, noise, *percept.observation)),
        (search._leaf, (search._state(view.memory, view.actions), np.ones(7, np.int64), search._leaf_noise(7, rng))),
        (pure._step, (*start, agent.model.distribution.noise((7, 1), rng), *percept.observation)),
    ):
        for fast, eager in zip(runtime(*inputs), Eager(runtime.module)(*inputs), strict=True):
            np.testing.assert_allclose(fast, eager, atol=2e-5, rtol=1e-5)
