"""Any nesting of spaces works, and any common mistake in an environment is named."""

import importlib.util
import sys
import types

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.spaces import Box, Discrete
from hypothesis import given, settings
from hypothesis import strategies as st

import zero
from tests.envs import Corridor, OneStep, Sabotaged, Steady
from tests.helpers import play, scramble, small
from zero.config import ObservationConfig
from zero.env.actions import ActionCodec
from zero.env.observations import ObservationCodec
from zero.errors import ConfigError, EnvError

shapes = st.lists(st.integers(1, 3), max_size=2).map(tuple)
bounds = st.sampled_from([(-1, 1), (0.1, 0.3), (2, np.inf), (-np.inf, -5), (-np.inf, np.inf), (3, 3), (-1e6, 7)])
integers = st.sampled_from([(0, 1, np.bool_), (0, 255, np.uint8), (-3, 2, np.int8), (-5, 9000, np.int64)])
leaves = st.one_of(
    st.builds(Discrete, st.integers(1, 5), start=st.integers(-9, 9)),
    st.builds(spaces.MultiDiscrete, st.lists(st.integers(1, 4), min_size=1, max_size=3)),
    st.builds(spaces.MultiBinary, st.sampled_from([1, 3, (2, 2)])),
    st.builds(lambda b, shape, dtype: Box(*b, shape, dtype), bounds, shapes, st.sampled_from([np.float32, np.float64])),
    st.builds(lambda b, shape: Box(b[0], b[1], shape, b[2]), integers, shapes),
)
images = st.sampled_from([Box(0, 255, (9, 14, 3), np.uint8), Box(0, 1, (1, 8, 8)), Box(0, 255, (2, 9, 9, 3), np.uint8)])


def nestings(leaf):
    def wrap(part):
        keyed = st.dictionaries(st.sampled_from(["b", "a", "x y"]), part, min_size=1, max_size=2)
        return keyed.map(spaces.Dict) | st.lists(part, min_size=1, max_size=2).map(spaces.Tuple)

    return st.recursive(leaf, wrap, max_leaves=4)


@settings(max_examples=200)
@given(nestings(leaves), st.sampled_from([0.1, 3, 1e4]))
def test_any_draw_decodes_into_the_space(space, spread):
    codec, rng = ActionCodec(space), np.random.default_rng(0)
    vectors = spread * rng.standard_normal((5, codec.layout.size), np.float32)
    vectors[:, : len(codec.layout.choices)] = rng.integers(
        codec.layout.choices or 1, size=(5, len(codec.layout.choices))
    )
    assert all(map(space.contains, codec.decode(vectors)))


@settings(max_examples=8)
@given(nestings(leaves | images), nestings(leaves))
def test_generated_spaces_train_and_act_alike_after_loading(algo, observations, actions):
    def env():
        return OneStep(observations, actions, lambda o, a: 1.0)  # its step checks each action

    agent = small(env, algo).train(40, progress=False)
    scramble(agent.model)
    agent.save("model.zero")
    actors = agent.actor(), zero.Agent.load("model.zero").actor()
    for seed in range(3):
        np.testing.assert_equal(*(play(actor, env(), seed) for actor in actors))


@pytest.mark.parametrize(
    ("shape", "last"),
    [
        ((84, 84, 3), True),
        ((3, 64, 48), False),
        ((10, 10, 6), True),
        ((7, 7, 3), True),
        ((4, 84, 84), False),
        ((210, 160, 1), True),
    ],
)
def test_the_layout_of_an_image_is_recognised(shape, last):
    assert ObservationCodec(Box(0, 1, shape), ObservationConfig()).leaves[0].channels_last == last


def showing(space):
    return lambda: OneStep(space, Discrete(2), lambda o, a: 0.0)


def test_an_ambiguous_image_is_refused_with_the_setting_that_resolves_it():
    env = showing(Box(0, 1, (3, 9, 3)))
    with pytest.raises(EnvError, match="'channels': 'first'"):
        zero.Agent(env)
    for channels, grid in ("first", (9, 3, 3)), ("last", (3, 9, 3)):
        agent = zero.Agent(env, config={"observation": {"channels": channels}})
        assert agent.model.dynamics.encoder.parts[0].grid == grid


def test_minigrids_mission_is_refused_by_name_and_can_be_dropped():
    with pytest.raises(EnvError, match=r"'drop': \['mission'\]"):
        zero.Agent("MiniGrid-Empty-5x5-v0")
    with pytest.raises(ConfigError, match=r"'misson'.*'mission'"):
        zero.Agent("MiniGrid-Empty-5x5-v0", config={"observation": {"drop": "misson"}})
    assert small("MiniGrid-Empty-5x5-v0", "unizero_ppo", {"observation": {"drop": "mission"}}).train(20).steps >= 20


def test_a_mask_may_be_a_key_of_the_observation(algo):
    space = spaces.Dict(x=Discrete(2), action_mask=spaces.MultiBinary(4))

    def reward(observation, action):
        assert observation["action_mask"][action]
        return 0.0

    def env():
        return OneStep(space, Discrete(4), reward, lambda rng: {"x": 0, "action_mask": np.eye(4)[rng.integers(4)]})

    actor = small(env, algo).train(100).actor()
    assert [actor.act({"x": 0, "action_mask": mask}) for mask in np.eye(4)] == [0, 1, 2, 3]


def old_gym():
    return type("Env", (), {"__module__": "gym.core"})()


def with_reset(reset):
    return type("Old", (Steady,), {"reset": reset})


def spoiled(spoil):
    return lambda: Sabotaged(Corridor(), spoil)


SHARED = Steady()
MISTAKES = {
    "old `gym` package.*shimmy": old_gym,
    "old `gym` signature": with_reset(lambda self: (np.zeros(1), {})),
    r"reset must return \(observation, info\)": with_reset(lambda self, seed=None: np.zeros(1)),
    "step must return": spoiled(lambda o, r, terminated, truncated, info: (o, r, terminated, info)),
    "vector environment.*num_envs": lambda: gym.make_vec("CartPole-v1", 2),
    "pass the class": SHARED,
    "same environment each time": lambda: SHARED,
    "does not fit env_kwargs.*size": lambda size: Steady(),
    "not a gymnasium.Env": lambda: 3,
    "Did you mean.*CartPole": "CartPol-v1",
    "no_such_package.*Install": "no_such_package:Env-v0",
    "observation_space": type("Bare", (gym.Env,), {}),
    r"shape \(3,\), but its space": spoiled(lambda o, *rest: (np.zeros(3), *rest)),
    "reward must be a single number": spoiled(lambda o, r, *rest: (o, None, *rest)),
    "mask has 2 entries": spoiled(lambda o, r, *_: (o, r, False, False, {"action_mask": [1, 1]})),
    "mask must hold 1 for a legal": spoiled(lambda o, r, *_: (o, r, False, False, {"action_mask": [0, 1, 2]})),
    "mask allows no action": spoiled(lambda o, r, *_: (o, r, False, False, {"action_mask": [0, 0, 0]})),
    r"is 5, outside Discrete\(2\)": lambda: OneStep(Discrete(2), Discrete(2), lambda o, a: 0, lambda rng: 5),
    "do not fit its space's uint8": lambda: OneStep(Box(0, 255, (1,), np.uint8), Discrete(2), None, lambda rng: [0.5]),
    "Sequence, which is not numbers": showing(spaces.Sequence(Discrete(2))),
    "action is a Text": lambda: OneStep(Discrete(2), spaces.Text(3), None),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_named_before_training(message):
    with pytest.raises(EnvError, match=message):
        zero.Agent(MISTAKES[message])


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(EnvError, match=r"zero\[robotics\]"):
        zero.Agent("FetchReach-v4")


@pytest.mark.parametrize("env_id", ["MinAtar/Breakout-v1", "popgym-RepeatPreviousEasy-v0", "ALE/Pong-v5"])
def test_the_ids_of_extras_need_no_import(env_id):
    assert small(env_id, "unizero_ppo", {"num_envs": 1}).train(4).steps == 4


def test_a_stored_id_never_imports_a_module(monkeypatch):
    monkeypatch.setitem(sys.modules, "users_envs", types.ModuleType("users_envs"))
    zero.Agent("users_envs:CartPole-v1").save("model.zero")
    with pytest.raises(EnvError, match="imports a module"):
        zero.Agent.load("model.zero").evaluate(1)
    assert zero.Agent.load("model.zero", "users_envs:CartPole-v1").evaluate(1).mean > 0
