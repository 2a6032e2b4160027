"""Several environments, stepped together in this process."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

from zero.env.games.play import PASSED_KEY
from zero.env.interface import Interface, Percept
from zero.errors import EnvError, NonFiniteError

# An order tells one environment what to do: one of these two, or a seed to reset with.
STEP, WAIT = -1, -2
# Far above the seeds that people evaluate on.
TRAINING_SEEDS = (2**30, 2**31)


@dataclass
class Outcome:
    """One row for each environment that was not told to wait. After a reset all but the percept is 0."""

    percept: Percept
    reward: np.ndarray
    cost: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    passed: np.ndarray  # whether the turn went to the other player

    @property
    def ended(self) -> np.ndarray:
        return self.terminated | self.truncated


class EnvBatch:
    def __init__(self, envs: Sequence[gym.Env], interface: Interface):
        self.envs = envs
        self.interface = interface

    def advance(self, actions: np.ndarray, orders: np.ndarray) -> Outcome:
        """Carry out `orders` [N], with the action vectors `actions` [N, size] where they say STEP."""
        count = int(np.count_nonzero(orders != WAIT))
        percept = self.interface.empty(count)
        results: list[tuple[float, float, bool, bool, bool]] = []
        for env, action, order in zip(self.envs, self.interface.actions.decode(actions), orders.tolist(), strict=True):
            if order == WAIT:
                continue
            if order == STEP:
                observation, reward, terminated, truncated, info = _unpack(env.step(action))
                passed = self.interface.two_players and info.get(PASSED_KEY, False)
                result = (reward, _number("cost", info.get("cost", 0.0)), terminated, truncated, passed)
            else:
                observation, info = env.reset(seed=order)
                result = (0.0, 0.0, False, False, False)
            self.interface.write(percept, len(results), observation, info, live=not (result[2] or result[3]))
            results.append(result)
        self.interface.check(percept)
        table = np.array(results, np.float64).reshape(count, 5)
        if not (np.abs(table[:, 0]) <= np.finfo(np.float32).max).all():
            raise NonFiniteError("The environment's reward is NaN or infinite.")
        return Outcome(percept, table[:, 0], table[:, 1], *(table[:, 2:].T != 0))

    def close(self) -> None:
        for env in self.envs:
            env.close()


def _unpack(result: Any) -> tuple[Any, float, bool, bool, dict]:
    try:
        observation, reward, terminated, truncated, info = result
        flags = bool(terminated), bool(truncated)
    except (TypeError, ValueError):
        raise EnvError(
            "step must return (observation, reward, terminated, truncated, info), with two single flags; "
            "old `gym` had one `done` for both."
        ) from None
    if not isinstance(info, dict):
        raise EnvError(f"step must return a dict as its info, not {info!r}.")
    return observation, _number("reward", reward), *flags, info


def _number(name: str, value: Any) -> float:
    try:
        return float(value.item() if isinstance(value, np.ndarray) else value)
    except (TypeError, ValueError):
        raise EnvError(f"The {name} must be a single number, not {value!r}.") from None
