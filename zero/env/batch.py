"""Several environments, stepped together in this process."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

from zero.env.games.play import PASSED_KEY
from zero.env.interface import Interface, Percept
from zero.env.notes import Notes
from zero.errors import EnvError, NonFiniteError

# An order tells one environment what to do: one of these two, or a seed to reset with.
STEP, WAIT = -1, -2
# Far above the seeds that people evaluate on.
TRAINING_SEEDS = (2**30, 2**31)
LARGEST = np.finfo(np.float32).max


@dataclass
class Outcome:
    """One row for each environment that was not told to wait. After a reset all but the percept is 0."""

    percept: Percept
    reward: np.ndarray
    cost: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    passed: np.ndarray  # whether the turn went to the other player
    notes: np.ndarray  # [N, size], if they were asked for

    @property
    def ended(self) -> np.ndarray:
        return self.terminated | self.truncated


class EnvBatch:
    def __init__(self, envs: Sequence[gym.Env], interface: Interface, notes: Notes | None = None):
        self.envs, self.interface, self.notes = envs, interface, notes

    def advance(self, actions: np.ndarray, orders: np.ndarray) -> Outcome:
        """Carry out `orders` [N], with the action vectors `actions` [N, size] where they say STEP."""
        count = int(np.count_nonzero(orders != WAIT))
        percept = self.interface.empty(count)
        notes, index = np.zeros((count, self.notes.size if self.notes else 0)), self.interface.reward_index
        results: list[tuple[float, float, bool, bool, bool]] = []
        for env, action, order in zip(self.envs, self.interface.actions.decode(actions), orders.tolist(), strict=True):
            if order == WAIT:
                continue
            if order == STEP:
                observation, reward, terminated, truncated, info = unpack(env.step(action))
                reward, other = (_number("reward", reward), 0.0) if index is None else _split(reward, index)
                if self.notes:
                    notes[len(results)] = self.notes.row(other, info)
                passed = self.interface.two_players and info.get(PASSED_KEY, False)
                result = (reward, self._cost(info.get("cost", 0.0)), terminated, truncated, passed)
            else:
                observation, info = env.reset(seed=order)
                result = (0.0, 0.0, False, False, False)
            self.interface.write(percept, len(results), observation, info, *result[2:4])
            results.append(result)
        self.interface.check(percept)
        table = np.array(results, np.float64).reshape(count, 5)
        # A cost is only reported unless there is a limit.
        for column, name in enumerate(("reward", "cost")[: 1 + self.interface.constrained]):
            if not (np.abs(table[:, column]) <= LARGEST).all():
                raise NonFiniteError(f"The environment's {name} is NaN or infinite.")
        flags = table[:, 2:].T != 0
        return Outcome(percept, table[:, 0], table[:, 1], flags[0], flags[1], flags[2], notes)

    def close(self) -> None:
        for env in self.envs:
            env.close()

    def _cost(self, cost: Any) -> float:
        """Without a limit the key may mean anything."""
        try:
            return _number("cost", cost)
        except EnvError:
            if self.interface.constrained:
                raise
            return 0.0


def unpack(result: Any) -> tuple[Any, Any, bool, bool, dict]:
    """What `step` returned, checked. Safety-Gymnasium's cost, the third of six values, moves into the info."""
    try:
        observation, reward, *cost, terminated, truncated, info = result
        if len(cost) > 1:
            raise ValueError
        flags = bool(terminated), bool(truncated)
    except TypeError, ValueError:
        raise EnvError(
            "step must return (observation, reward, terminated, truncated, info), with two single flags; "
            "old `gym` had one `done` for both."
        ) from None
    if not isinstance(info, dict):
        raise EnvError(f"step must return a dict as its info, not {info!r}.")
    return observation, reward, *flags, info | {"cost": cost[0]} if cost else info


def _split(reward: Any, index: int) -> tuple[float, float]:
    """The sum of a vector reward, and that without the component at `index`."""
    if np.ndim(reward) != 1 or len(reward) <= index:
        raise EnvError(f"hindsight.reward_index={index} needs a vector reward that long, not {reward!r}.")
    total = float(np.sum(reward, dtype=np.float64))
    return total, total - float(reward[index])


def _number(name: str, value: Any) -> float:
    try:
        return float(value.item() if isinstance(value, np.ndarray) else value)
    except TypeError, ValueError:
        raise EnvError(f"The {name} must be a single number, not {value!r}.") from None
