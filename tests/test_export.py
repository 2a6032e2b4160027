"""The exported file acts as the agent does, search and all."""

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st

import zero
from tests.envs import Corridor, OneStep, Slide, Steady
from tests.helpers import scramble, small
from tests.test_cache import mixed
from tests.test_family import NIM
from zero import mcts
from zero.env import nested
from zero.ops.distribution import ILLEGAL
from zero.policy.tensor_tree import TensorTree


def session_of(agent, **options):
    agent.export("agent.onnx", **options)
    session = onnxruntime.InferenceSession("agent.onnx")
    return session, np.zeros((1, session.get_inputs()[0].shape[1]), np.float32)


def parts(name, space, value):
    for path, leaf in nested.leaves(space):
        part = value
        for key in path:
            part = part[key]
        yield nested.dotted((name, *path)), np.asarray(part, leaf.dtype)[None]


def assert_acts_alike(agent, episodes=3, steps=8, **options):
    (session, start), actor, env = session_of(agent, **options), agent.actor(**options), agent.make_env()
    takes, gives = ([node.name for node in nodes] for nodes in (session.get_inputs(), session.get_outputs()))
    for seed in range(episodes):
        (observation, info), state = env.reset(seed=seed), start
        actor.reset()
        for _ in range(steps):
            inputs = dict(parts("observation", env.observation_space, observation), state=state)
            if "action_mask" in takes:
                mask = info["action_mask"] if "action_mask" in info else observation["action_mask"]
                inputs["action_mask"] = np.hstack(mask)[None] == 1
            found = dict(zip(gives, session.run(None, {name: inputs[name] for name in takes}), strict=True))
            action, state = actor.act(observation, info), found["next_state"]
            for name, expected in parts("action", env.action_space, action):
                np.testing.assert_allclose(found[name], expected, atol=2e-3)
            assert found["value"][0] == pytest.approx(actor.value, abs=2e-3)
            observation, _, terminated, truncated, info = env.step(action)
            if terminated or truncated:
                break


@pytest.mark.parametrize(
    ("env", "algo", "config"),
    [
        (Corridor, "unizero", {"model.critics": 0, "model.layers": 2, "constraint.cost_limit": 1}),
        (Corridor, "unizero_ppo", {"model.layers": 2}),
        (Slide, "unizero", {}),
        (mixed, "unizero", {"search.rule": "puct"}),
        (Slide, "efficientzero", {"model.value_prefix": 2}),
        (Slide, "efficientzero", {"model.critics": 1}),
        (Corridor, "stochastic_muzero", {}),
        (NIM, "muzero", {}),
        (Corridor, "dqn", {}),
    ],
)
def test_the_file_acts_as_the_actor_does(env, algo, config):
    agent = small(env, algo, config)
    scramble(agent.model)
    assert_acts_alike(agent)


def test_either_mode_is_exported_with_or_without_its_search():
    agent = small(Corridor, "unizero_ppo")
    scramble(agent.model)
    assert_acts_alike(agent, pure_policy=False)
    agent.save("model.zero")
    assert_acts_alike(zero.Agent.load("model.zero", Corridor, "unizero"), pure_policy=True)


@pytest.mark.parametrize("algo", ["muzero", "unizero_ppo"])
def test_the_file_avoids_no_ops_as_the_actor_does(algo):
    agent = small(lambda: gym.wrappers.TimeLimit(Steady(), 8), algo)
    scramble(agent.model).interface.stuck_above = -1e9
    assert len(set(agent.collect_data(1)["action"])) > 1
    assert_acts_alike(agent)


def test_the_file_of_alphazero_says_that_it_lacks_the_rules():
    with pytest.warns(UserWarning, match="policy alone"):
        session_of(small(NIM, "alphazero"))


@pytest.mark.parametrize("algo", ["unizero_ppo", "muzero"])
def test_the_file_takes_and_gives_nested_spaces_in_batches(algo):
    seen = spaces.Dict(image=spaces.Box(0, 255, (9, 9, 3), np.uint8), kind=spaces.Discrete(4, start=2))
    done = spaces.Tuple([spaces.Box(np.float32([0, 2]), np.float32([5, np.inf])), spaces.Discrete(3, start=-1)])
    agent = small(lambda: OneStep(seen, done, lambda o, a: 0), algo)
    scramble(agent.model)
    session, start = session_of(agent)
    seen.seed(0)
    batch = [seen.sample() for _ in range(4)]
    inputs = {f"observation.{key}": np.stack([one[key] for one in batch]) for key in seen}
    amounts, kinds = session.run(["action.0", "action.1"], inputs | {"state": start.repeat(4, 0)})
    for observation, amount, kind in zip(batch, amounts, kinds, strict=True):
        expected = agent.actor().act(observation)
        assert amount == pytest.approx(expected[0], abs=1e-3) and kind == expected[1]


@settings(max_examples=40)
@given(st.integers(0, 999), st.integers(1, 20), st.integers(1, 40), st.booleans())
def test_the_tree_of_tensors_finds_what_the_real_one_does(seed, actions, simulations, puct):
    rng, states = np.random.default_rng(seed), 50
    following, reward = rng.integers(states, size=(states, actions)), rng.normal(size=(states, actions))
    logits, value = rng.normal(size=(states, actions)), rng.normal(size=states)
    discount, chance = rng.choice([0, -0.9, 0.9, 0.9], states), (rng.random(states) < 0.2) & (actions > 1)
    roots, legal = np.arange(3), (rng.random((3, actions)) < 0.7) | (np.arange(actions) == 0)

    def step(state, action):
        after = following[state, action]
        return reward[state, action], discount[after], logits[after], value[after], after, chance[after]

    def tensor_step(state, action):
        *numbers, after, flags = map(torch.from_numpy, step(state[:, 0].numpy(), action.numpy()))
        return *(each.float() for each in numbers), after[:, None], flags

    rule = mcts.PUCT(simulations, 0, 0.5) if puct else mcts.Gumbel(simulations, 16, 0, 0.5, leaves_per_call=16)
    expected = mcts.search(
        mcts.Root(logits[roots], value[roots], roots, legal),
        lambda *edge: mcts.Step(*step(*edge)[:5], None, step(*edge)[5]),
        rule,
    )
    tree, priors = TensorTree(rule), torch.tensor(np.where(legal, logits[roots], ILLEGAL)).float()
    nodes = tree.plant(torch.tensor(roots)[:, None], priors, torch.tensor(value[roots]).float())
    for _ in range(simulations):
        nodes = tree.simulate(nodes, tensor_step)
    for found, name in zip(tree.conclude(nodes), ("action", "visits", "policy", "q"), strict=True):
        np.testing.assert_allclose(found, getattr(expected, name), atol=1e-4, err_msg=name)
