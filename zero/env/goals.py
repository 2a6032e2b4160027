"""The goal convention of Gymnasium-Robotics: an environment's own reward and termination for any goal."""

import weakref
from contextlib import suppress

import gymnasium as gym
import numpy as np

from zero.config import HindsightConfig
from zero.env.batch import TRAINING_SEEDS
from zero.env.interface import Interface
from zero.env.notes import Notes
from zero.errors import ConfigError, EnvError

KEYS = ("achieved_goal", "desired_goal")
# An observation is rounded, so once in a long while it lies on the other side of a threshold than the true state.
ROUNDING_SHARE = 1e-4
TRIAL_RESETS = 5


class Goals:
    """`achieved` and `desired` are the indices of those leaves of the observation."""

    def __init__(self, env: gym.Env, interface: Interface, notes: Notes, config: HindsightConfig):
        weakref.finalize(self, env.close)
        leaves = {leaf.path: (index, leaf.space) for index, leaf in enumerate(interface.observations.leaves)}
        if not all((key,) in leaves for key in KEYS):
            raise ConfigError(f"hindsight.ratio needs a Dict observation with the arrays {KEYS[0]!r} and {KEYS[1]!r}.")
        (self.achieved, achieved), (self.desired, desired) = (leaves[key,] for key in KEYS)
        if achieved.shape != desired.shape or not np.can_cast(achieved.dtype, desired.dtype, "same_kind"):
            raise ConfigError(f"An achieved goal, {achieved}, does not fit the space of desired ones, {desired}.")
        if config.noise and desired.dtype.kind != "f":
            raise ConfigError(f"hindsight.noise needs goals of real numbers, not {desired}.")
        # Goals that are missed and goals that are met, with infos that differ.
        starts = [env.reset(seed=TRAINING_SEEDS[0] + seed)[0] for seed in range(TRIAL_RESETS)]
        here, there = (np.array([start[key] for start in starts], desired.dtype) for key in KEYS)
        rows = np.random.default_rng(0).integers(1, 3, (2 * TRIAL_RESETS, notes.size)).astype(np.float64)
        trial = np.concatenate([here, there]).astype(achieved.dtype), np.concatenate([there, there]), rows
        self._reward = _Method(env, "compute_reward", notes, config.reward_index, trial)
        name = "compute_terminated"  # without it, the endings stay as they were
        self._terminated = _Method(env, name, notes, None, trial) if env.has_wrapper_attr(name) else None
        self._checked = self._wrong = 0

    def reward(self, achieved: np.ndarray, desired: np.ndarray, notes: np.ndarray) -> np.ndarray:
        return notes[:, 0] + self._reward(achieved, desired, notes)

    def terminated(self, achieved: np.ndarray, desired: np.ndarray, notes: np.ndarray) -> np.ndarray:
        return self._terminated(achieved, desired, notes) != 0 if self._terminated else np.zeros(len(notes), bool)

    def check(self, achieved: np.ndarray, desired: np.ndarray, notes: np.ndarray, paid: np.ndarray) -> None:
        computed = self.reward(achieved, desired, notes)
        wrong = ~np.isclose(computed, paid, rtol=1e-3, atol=1e-4 * np.abs(paid).max(initial=0))
        self._checked, self._wrong = self._checked + len(paid), self._wrong + int(wrong.sum())
        if wrong.any() and self._wrong > 1 + ROUNDING_SHARE * self._checked:
            raise EnvError(
                f"A step paid {paid[wrong][0]:.6g}, but compute_reward gives {computed[wrong][0]:.6g} for its "
                "observation's goals. Hindsight needs them to agree; a wrapper that changes rewards or goals must "
                "define compute_reward too."
            )


class _Method:
    """The convention promises one step a call. Whole batches are passed only if that gives the same on a `trial`."""

    def __init__(self, env: gym.Env, name: str, notes: Notes, index: int | None, trial: tuple[np.ndarray, ...]):
        if not env.has_wrapper_attr(name):
            raise ConfigError(f"hindsight.ratio needs the environment to define {name}(achieved, desired, info).")
        self.function, self.name, self.notes, self.index = env.get_wrapper_attr(name), name, notes, index
        self._batches, each = False, self._each(*trial)
        with suppress(Exception):  # whatever a method for single steps makes of a batch
            whole = self._whole(*trial)
            self._batches = whole.shape == each.shape and np.allclose(whole, each, 1e-6, 0) and bool(np.ptp(each))

    def __call__(self, achieved: np.ndarray, desired: np.ndarray, notes: np.ndarray) -> np.ndarray:
        return (self._whole if self._batches and len(notes) > 1 else self._each)(achieved, desired, notes)

    def _whole(self, achieved: np.ndarray, desired: np.ndarray, notes: np.ndarray) -> np.ndarray:
        return self._component(self.function(achieved, desired, self.notes.info(notes)))

    def _each(self, achieved: np.ndarray, desired: np.ndarray, notes: np.ndarray) -> np.ndarray:
        info = self.notes.info(notes)
        infos = ({key: column[row] for key, column in info.items()} for row in range(len(notes)))
        try:
            each = self._component(list(map(self.function, achieved, desired, infos, strict=True)))
        except KeyError as error:
            raise EnvError(f"{self.name} reads {error}. Hindsight keeps the numbers that every info has.") from error
        if each.shape != (len(notes),):
            raise EnvError(f"{self.name} must return a single number; for a vector set hindsight.reward_index.")
        return each

    def _component(self, results: object) -> np.ndarray:
        array = np.asarray(results, np.float64)
        if array.ndim <= 1:
            return array
        return array[:, 0] if array.shape[1] == 1 else array if self.index is None else array[:, self.index]
