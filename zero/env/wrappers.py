"""Common habits of environments that Gymnasium's interface does not cover."""

import random
import sys
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.wrappers.utils import RunningMeanStd

from zero.env.observations import MASK_KEY
from zero.storage import Arrays

MASK_METHOD = "action_masks"
RUNNING_STATISTICS = ("obs_rms", "return_rms")  # of NormalizeObservation and NormalizeReward


def layers(env: gym.Env) -> Iterator[Any]:
    """Its wrappers from the outermost on, and then the environment itself."""
    while isinstance(env, gym.Wrapper):
        yield env
        env = env.env
    yield env


def has_time_limit(env: gym.Env) -> bool:
    if _is_atari(env) and env.unwrapped.ale.getInt("max_num_frames_per_episode") > 0:  # type: ignore[attr-defined]
        return True
    wrapped = any(isinstance(layer, gym.wrappers.TimeLimit) for layer in layers(env))
    return wrapped or bool(env.spec and env.spec.max_episode_steps)


def seed_global_generators(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed % 2**32)
    if torch := sys.modules.get("torch"):  # a worker may do without it
        torch.default_generator.manual_seed(seed % 2**32)


def with_masks_in_info(env: gym.Env) -> gym.Env:
    """A mask from below a wrapper that changes the actions is not one of these actions."""
    for layer in layers(env):
        if callable(method := getattr(layer, MASK_METHOD, None)):
            return _MasksInInfo(env, method)
        wraps = isinstance(layer, gym.Wrapper) and hasattr(layer.unwrapped, "action_space")
        if isinstance(layer, gym.ActionWrapper) or (wraps and layer.action_space != layer.env.action_space):
            break
    return env


def with_quick_resets(env: gym.Env) -> gym.Env:
    return _SeededOnce(env) if _is_atari(env) else env


def _is_atari(env: gym.Env) -> bool:
    return (ale := sys.modules.get("ale_py")) is not None and isinstance(env.unwrapped, ale.AtariEnv)


class _MasksInInfo(gym.Wrapper):
    """For an environment that has sb3-contrib's `action_masks()`."""

    def __init__(self, env: gym.Env, action_masks: Callable[[], Any]):
        super().__init__(env)
        self.action_masks = action_masks

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> Any:
        return self._with_mask(self.env.reset(seed=seed, **{} if options is None else {"options": options}))

    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        terminated = isinstance(result, tuple) and len(result) >= 5 and np.all(result[-3])
        return result if terminated else self._with_mask(result)

    def _with_mask(self, result: Any) -> Any:
        """A result of the wrong form is passed on, to be refused by name."""
        if not (isinstance(result, tuple) and isinstance(info := result[-1], dict)) or MASK_KEY in info:
            return result
        return *result[:-1], info | {MASK_KEY: self.action_masks()}


class _SeededOnce(gym.Wrapper):
    """ALE loads its ROM again for each seed, which takes as long as hundreds of steps."""

    _seeded = False

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> Any:
        seed, self._seeded = None if self._seeded else seed, True
        return self.env.reset(seed=seed, options=options)


class GlobalsSeeded(gym.Wrapper):
    """For an environment that draws from the global generators. Those are seeded before each call, so an episode
    follows from its own seed, whatever else draws from them. The caller puts the user's state back.
    """

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> Any:
        self._seeds = random.Random(seed)
        seed_global_generators(self._seeds.getrandbits(32))
        return self.env.reset(seed=seed, **{} if options is None else {"options": options})

    def step(self, action: Any) -> Any:
        seed_global_generators(self._seeds.getrandbits(32))
        return self.env.step(action)


class WrapperStatistics(dict[str, RunningMeanStd]):
    """The running statistics of an environment's wrappers. They belong to the model, which has learned in their units.

    The copies in training share them, and all other copies get them frozen.
    """

    def shared_by(self, env: gym.Env) -> gym.Env:
        for key, layer, name in self.held_by(env):
            setattr(layer, name, self.setdefault(key, getattr(layer, name)))
        return env

    def frozen_in(self, env: gym.Env) -> gym.Env:
        for key, layer, name in self.held_by(env):
            if key in self:
                setattr(layer, name, self[key])
                layer.update_running_mean = False
        return env

    @staticmethod
    def held_by(env: gym.Env) -> list[tuple[str, Any, str]]:
        """A key, the wrapper and its attribute, for each of the statistics that still move."""
        found = []
        for name in RUNNING_STATISTICS:
            moving = (
                each for each in layers(env) if name in vars(each) and getattr(each, "update_running_mean", False)
            )
            found += [(f"{name}{index}", layer, name) for index, layer in enumerate(moving)]
        return found

    def dump(self) -> Arrays:
        return {f"{key}/{name}": np.asarray(value) for key, each in self.items() for name, value in vars(each).items()}

    @classmethod
    def parse(cls, arrays: Arrays) -> WrapperStatistics:
        statistics = cls()
        for key in {name.partition("/")[0] for name in arrays}:
            each = statistics[key] = RunningMeanStd()
            each.mean, each.var, each.count = arrays[f"{key}/mean"], arrays[f"{key}/var"], float(arrays[f"{key}/count"])
        return statistics
