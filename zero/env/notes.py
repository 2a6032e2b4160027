"""What a step says besides its reward and its observation, kept so that its reward can be computed again."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

MAX_ENTRY_SIZE = 256  # a larger entry of the info is a picture, and no part of a reward


@dataclass(frozen=True)
class Notes:
    """A step's row of floats: the part of a vector reward that is not the goal's, and then the info's numbers."""

    entries: tuple[tuple[Any, tuple[int, ...], str], ...]  # the key, shape and dtype of each

    @classmethod
    def like(cls, info: dict) -> Notes:
        arrays = {key: np.asarray(v) for key, v in info.items() if isinstance(v, int | float | np.generic | np.ndarray)}
        numeric = {key: a for key, a in arrays.items() if a.dtype.kind in "biuf" and a.size <= MAX_ENTRY_SIZE}
        return cls(tuple((key, array.shape, array.dtype.name) for key, array in numeric.items()))

    @property
    def size(self) -> int:
        return 1 + sum(math.prod(shape) for _, shape, _ in self.entries)

    def row(self, other_reward: float, info: dict) -> np.ndarray:
        """An entry that this step lacks is 0."""
        values = [(info.get(key), shape) for key, shape, _ in self.entries]
        parts = (np.zeros(shape) if value is None or np.shape(value) != shape else value for value, shape in values)
        return np.concatenate([[other_reward], *map(np.ravel, parts)], dtype=np.float64)

    def info(self, rows: np.ndarray) -> dict[Any, np.ndarray]:
        """An array [N, ...] for each key."""
        info, start = {}, 1
        for key, shape, dtype in self.entries:
            end = start + math.prod(shape)
            info[key], start = rows[:, start:end].reshape(len(rows), *shape).astype(dtype), end
        return info
