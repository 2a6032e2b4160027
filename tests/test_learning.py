"""With default settings, both modes learn small tasks on every kind of space."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.spaces import Box, Discrete

import zero
from tests.envs import Corridor, OneStep, Recall, Steady
from tests.helpers import learn, play
from zero.errors import FileError

COIN = Discrete(2)


def picture(shape, dtype, rows):
    """A bright patch in the upper or the lower half, over a little noise. `rows` is the axis of the height."""
    top = 255 if dtype == np.uint8 else 1
    space = spaces.MultiBinary(shape) if dtype is None else Box(0, top, shape, dtype)

    def draw(rng):
        image = top * (rng.random(shape) < 0.03)
        start = rng.integers(2) * (shape[rows] - 3)
        np.moveaxis(image, rows, 0)[start : start + 3] = top
        return image.astype(space.dtype)

    return OneStep(space, COIN, lambda o, a: a == np.moveaxis(o, rows, 0)[0].all(), draw)


def two_keys():
    space = spaces.Dict(
        z=spaces.Dict(kind=COIN, image=Box(0, 255, (8, 8, 3), np.uint8)), a=spaces.Tuple([Box(-1, 1, (2,))])
    )

    def draw(rng):
        inner = {"image": np.full((8, 8, 3), rng.integers(256), np.uint8), "kind": rng.integers(2)}
        vector = (rng.choice([-1, 1], 2) * rng.uniform(0.2, 1, 2)).astype(np.float32)
        return dict(rng.permutation(np.array([("a", (vector,)), ("z", inner)], object)))

    return OneStep(space, COIN, lambda o, a: a == (o["z"]["kind"] ^ (o["a"][0][0] > 0)), draw)


def codes():
    space = spaces.Dict(image=Box(0, 255, (7, 7, 3), np.uint8), mission=spaces.Text(9))

    def draw(rng):
        image = np.ones((7, 7, 3), np.uint8)
        image[3, 5, 0] = rng.integers(4, 7)
        return {"image": image, "mission": "go"}

    return OneStep(space, Discrete(3), lambda o, a: a == o["image"][3, 5, 0] - 4, draw)


def uneven_features():
    def draw(rng):
        return np.array([1000 + rng.choice([-1, 1]), 1e5 * rng.normal(), 1e-4 * rng.choice([-1, 1])])

    return OneStep(
        Box(-np.inf, np.inf, (3,), np.float64), Discrete(4), lambda o, a: a == 2 * (o[0] > 1000) + (o[2] > 0), draw
    )


def odd_bounds():
    action = Box(np.array([-1, 2, -np.inf, -np.inf]), np.array([7, np.inf, -3, np.inf]), dtype=np.float64)
    return OneStep(COIN, action, lambda o, a: 1 - np.abs(a - [4 + o, 3.5, -3.3, -0.8]).mean())


def hybrid():
    action = spaces.Dict(kind=Discrete(3, start=1), amount=Box(0, 2, ()))
    return OneStep(COIN, action, lambda o, a: (a["kind"] == 2 + o) - abs(a["amount"] - 0.5 - o) / 2)


def masked(action, pick):
    """The observation is the mask, and often allows one action alone. The highest legal action is the best."""

    def draw(rng):
        return np.maximum(rng.random(5) < 0.3, np.arange(5) == rng.integers(5)).astype(np.int8)

    def reward(mask, action):
        assert mask[pick(action)], "illegal action"
        return pick(action) == np.flatnonzero(mask)[-1]

    return OneStep(spaces.MultiBinary(5), action, reward, draw, lambda mask: mask)


# The best return of each is 1.
TASKS = {
    "discrete with a start": lambda: OneStep(Discrete(4, start=-2), Discrete(4, start=7), lambda o, a: a == 8 - o),
    "multi-discrete": lambda: OneStep(
        spaces.MultiDiscrete([2, 3]),
        spaces.MultiDiscrete([[2], [3]], start=[[1], [0]]),
        lambda o, a: (a[:, 0] == np.add(o, [1, 0])).all(),
    ),
    "multi-binary": lambda: OneStep(
        spaces.MultiBinary((2, 2)), spaces.MultiBinary((2, 2)), lambda o, a: (a == o).mean()
    ),
    "ten factors of ten": lambda: OneStep(
        COIN, spaces.MultiDiscrete([10] * 10), lambda o, a: (a == np.arange(10)).mean()
    ),
    "odd bounds": odd_bounds,
    "integer reward": lambda: OneStep(COIN, Box(0, 10, (1,)), lambda o, a: int(abs(a[0] - 7.5) < 1)),
    "hybrid": hybrid,
    "two keys": two_keys,
    "channels last": lambda: picture((21, 30, 3), np.uint8, 0),
    "channels first": lambda: picture((2, 17, 9), np.float32, 1),
    "no channels": lambda: picture((12, 12), np.bool_, 0),
    "masks": lambda: masked(Discrete(5), lambda a: a),
    "masks with samples": lambda: masked(spaces.Tuple([Discrete(5), Box(0, 1)]), lambda a: a[0]),
}


@pytest.mark.parametrize("task", TASKS)
def test_a_one_step_task_is_learned(algo, task):
    learn(TASKS[task], algo, 0.9, {"model.hidden": 64})


def test_small_codes_in_an_image_are_learned_from(algo):
    learn(codes, algo, 0.95, {"observation": {"drop": ["mission"]}})


@pytest.mark.parametrize("scale", [0.001, 1_000_000])
def test_the_scale_of_rewards_does_not_matter(algo, scale):
    learn(lambda: Corridor(scale), algo, 0.9 * scale)


def test_puct_learns_with_masks():
    learn(TASKS["masks"], "unizero", 0.9, {"search": {"rule": "puct"}})


def test_a_time_limit_bootstraps(algo):
    agent = zero.Agent(lambda: gym.wrappers.TimeLimit(Steady(), 8), algo, config={"discount": 0.95, "num_envs": 2})
    actor = agent.train(3500 if algo == "unizero" else 8000, progress=False).actor()
    for _ in range(8):
        actor.act(np.zeros(1, np.float32))
        assert actor.value == pytest.approx(20, abs=0.4)


def test_a_value_far_from_0_is_learned(algo):
    actor = zero.Agent(lambda: OneStep(COIN, COIN, lambda o, a: 1000 + a), algo).train(2000).actor()
    actor.act(0)
    assert actor.value == pytest.approx(1000.5, abs=2)


def test_the_context_is_used_as_memory(algo):
    learn(Recall, algo, 0.95, {"model.heads": 4, "model.hidden": 64}, episodes=20)


def test_an_observation_that_cannot_be_predicted_is_still_read(algo):
    # Always guessing the same way scores 0, and the best play about 0.49.
    learn("popgym-HigherLowerEasy-v0", algo, 0.4, episodes=20)


def test_blackjack_trains_as_it_is(algo):
    # Playing at random scores -0.39, always sticking -0.18, and the best play -0.04.
    learn("Blackjack-v1", algo, -0.1, episodes=1500)


def test_taxi_trains_within_its_mask(algo):
    def last_leg():
        """Whole trips take too long for a test, so the passenger starts aboard and always goes to one place."""
        env = gym.make(max(name for name in gym.registry if name.startswith("Taxi-")), max_episode_steps=30)
        taxi = env.unwrapped
        starts = [taxi.encode(row, column, 4, 0) for row in range(5) for column in range(5)]
        taxi.initial_state_distrib = np.bincount(starts, minlength=500) / 25
        return env

    # A delivery pays 20 less its steps, and a failure costs 30. An illegal pick-up or drop-off would cost 10.
    assert learn(last_leg, algo, 10, episodes=30).collect_data(20)["reward"].min() == -1


class Sign(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(1, 8)

    def forward(self, observation):
        return self.linear(observation["x"].prod(1, keepdim=True).sign())


def test_an_encoder_of_ones_own_is_trained_and_loaded(algo):
    def parity():
        return OneStep(spaces.Dict(x=Box(-1, 1, (12,))), COIN, lambda o, a: a == (o["x"].prod() > 0))

    encoder = Sign()
    agent = learn(parity, algo, 0.95, encoder=encoder)
    assert not torch.equal(agent.model.dynamics.encoder.parts[0].module.linear.weight, encoder.linear.weight)
    agent.save("own.zero")
    with pytest.raises(FileError, match="encoder="):
        zero.Agent.load("own.zero")
    assert zero.Agent.load("own.zero", parity, encoder=Sign()).evaluate(100).mean >= 0.95


def test_normalisation_travels_in_the_file_and_stays_still(algo):
    learn(uneven_features, algo, 0.95).save("model.zero")
    loaded = zero.Agent.load("model.zero", uneven_features)
    before = {name: tensor.clone() for name, tensor in loaded.model.state_dict().items()}
    assert np.mean([play(loaded.actor(), uneven_features(), seed)[1] for seed in range(50)]) >= 0.9
    loaded.evaluate(20)
    assert all(torch.equal(tensor, before[name]) for name, tensor in loaded.model.state_dict().items())


def test_a_model_goes_on_in_its_other_mode(algo):
    learn(Corridor, algo, 0.9).save("model.zero")
    other = "unizero_ppo" if algo == "unizero" else "unizero"
    agent = zero.Agent.load("model.zero", Corridor, other)
    before = agent.model.policy.weight.clone()
    assert agent.algo == other and agent.evaluate(30).mean > 0.8
    assert agent.train(1000, progress=False).evaluate(30).mean > 0.8
    assert not torch.equal(before, agent.model.policy.weight)
