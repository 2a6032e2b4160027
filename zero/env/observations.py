"""Observations of any space, as one array for each leaf."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from gymnasium import Space, spaces

from zero.config import ObservationConfig
from zero.env import nested
from zero.errors import ConfigError, EnvError, NonFiniteError

MASK_KEY, MOVES_KEY = "action_mask", "moves"
MIN_IMAGE_SIDE = 8  # a smaller matrix is a table of features
MIN_UNBOUNDED_SIDE = 32
MAX_COLOURS, MAX_PIXEL = 4, 255
MAX_GRID_CELLS = 400


@dataclass(frozen=True)
class Leaf:
    path: nested.Path
    space: Any
    kind: Literal["vector", "category", "image", "moves"]  # no encoder reads the moves of a game
    channels_last: bool = False

    @property
    def name(self) -> str:
        return f"observation {nested.dotted(self.path)!r}" if self.path else "observation"

    @property
    def is_grid(self) -> bool:
        """A small image whose values lie from 0 to 1."""
        if self.kind != "image":
            return False
        height, width = (1, *self.space.shape)[-3:-1] if self.channels_last else self.space.shape[-2:]
        flags = isinstance(self.space, spaces.MultiBinary) or (self.space.low.min() >= 0 and self.space.high.max() <= 1)
        return bool(flags) and height * width <= MAX_GRID_CELLS

    @property
    def categories(self) -> tuple[np.ndarray, np.ndarray]:
        """The first value and the number of values of each element."""
        count = self.space.n if isinstance(self.space, spaces.Discrete) else self.space.nvec
        return np.reshape(self.space.start, -1).astype(np.int64), np.reshape(count, -1).astype(np.int64)


class ObservationCodec:
    """Copies raw observations into batches. Each leaf keeps its own shape and dtype."""

    def __init__(self, space: Space, config: ObservationConfig, game: bool = False):
        self.space = nested.prune(space, lambda path: path == (MASK_KEY,) or nested.dotted(path) in config.drop)
        self.leaves = [
            Leaf(path, leaf, "moves") if game and path == (MOVES_KEY,) else _describe(path, leaf, config)
            for path, leaf in nested.leaves(self.space)
        ]
        if not self.leaves:
            raise EnvError(f"Nothing of the observation space {space} is left to observe.")

    @property
    def has_image(self) -> bool:
        return any(leaf.kind == "image" for leaf in self.leaves)

    def empty(self, count: int) -> list[np.ndarray]:
        batch = [np.zeros((count, *leaf.space.shape), leaf.space.dtype) for leaf in self.leaves]
        for leaf, array in zip(self.leaves, batch, strict=True):
            if leaf.kind == "category":
                array[:] = leaf.space.start
            elif leaf.kind == "moves":
                array[:] = -1
        return batch

    def write(self, batch: list[np.ndarray], row: int, observation: Any) -> None:
        for leaf, array in zip(self.leaves, batch, strict=True):
            value = observation
            try:
                for key in leaf.path:
                    value = value[key]
            except KeyError, IndexError, TypeError:
                raise EnvError(f"The {leaf.name} is in the observation space but missing here.") from None
            try:
                value = np.asarray(value)
            except ValueError:
                value = np.asarray(None)
            if value.dtype != array.dtype:
                _check_cast(leaf, value, observation)
            if value.shape != array.shape[1:]:
                raise EnvError(f"The {leaf.name} has shape {value.shape}, but its space is {leaf.space}.")
            array[row] = value

    def check(self, batch: list[np.ndarray]) -> None:
        for leaf, array in zip(self.leaves, batch, strict=True):
            if array.dtype.kind == "f" and not np.isfinite(array).all():
                raise NonFiniteError(f"The {leaf.name} holds NaN or infinity.")
            if leaf.kind == "category":
                start, count = leaf.categories
                index = array.reshape(-1, len(start)) - start
                if (outside := ((index < 0) | (index >= count)).any(1)).any():
                    raise EnvError(f"The {leaf.name} is {array[outside][0]}, outside {leaf.space}.")


def check_dropped_keys(space: Space, config: ObservationConfig) -> None:
    keys = {nested.dotted(path[: end + 1]) for path, _ in nested.leaves(space) for end in range(len(path))}
    for key in set(config.drop) - keys:
        raise ConfigError(f"observation.drop names {key!r}, but the observation's keys are {sorted(keys)}.")


def _check_cast(leaf: Leaf, value: np.ndarray, observation: Any) -> None:
    if value.dtype.kind not in "biuf":
        hint = " Pass the observation alone, without the info." if isinstance(observation, tuple) else ""
        raise EnvError(f"The {leaf.name} is not numbers of one shape, as {leaf.space} requires.{hint}")
    if leaf.space.dtype.kind != "f":
        if not np.isfinite(value).all():
            raise NonFiniteError(f"The {leaf.name} holds NaN or infinity.")
        if (value.astype(leaf.space.dtype) != value).any():
            raise EnvError(
                f"The {leaf.name} holds {value.dtype} values that do not fit its space's {leaf.space.dtype}. "
                "Give the space the dtype that the environment returns."
            )


def _describe(path: nested.Path, space: Space, config: ObservationConfig) -> Leaf:
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return Leaf(path, space, "category")
    if not isinstance(space, spaces.Box | spaces.MultiBinary):
        where = f" at {nested.dotted(path)!r}" if path else ""
        drop = f"drop it with config={{'observation': {{'drop': [{nested.dotted(path)!r}]}}}}, or " * bool(path)
        raise EnvError(
            f"The observation{where} is a {type(space).__name__}, which is not numbers of a fixed shape: "
            f"{drop}wrap the environment to turn it into numbers."
        )
    shape = space.shape
    if len(shape) in (3, 4):
        return Leaf(path, space, "image", _channels_last(shape[-3:], config))
    if len(shape) != 2 or min(shape) < MIN_IMAGE_SIDE:
        return Leaf(path, space, "vector")
    guess: Literal["image", "vector"] = "image" if _holds_pixels(space) else "vector"
    return Leaf(path, space, guess if config.read_as == "auto" else config.read_as)


def _holds_pixels(matrix: spaces.Box | spaces.MultiBinary) -> bool:
    """As opposed to a table, whose columns hold different things. A large square is a picture whatever its bounds."""
    if isinstance(matrix, spaces.MultiBinary) or matrix.shape[0] == matrix.shape[1] >= MIN_UNBOUNDED_SIDE:
        return True
    low, high = matrix.low, matrix.high
    return bool(-MAX_PIXEL <= low.min() == low.max() and high.min() == high.max() <= MAX_PIXEL)


def _channels_last(shape: tuple[int, ...], config: ObservationConfig) -> bool:
    if config.channels != "auto":
        return config.channels == "last"
    first, middle, last = shape
    if (first <= MAX_COLOURS) != (last <= MAX_COLOURS) and first != middle != last:
        return last <= MAX_COLOURS
    if (first == middle) != (middle == last):  # the two equal sides are a square picture
        return first == middle
    if MAX_COLOURS < min(first, last) < middle and first != last:
        return last < first
    raise EnvError(
        f"An image of shape {shape} could have its channels first or last. "
        "Say which with config={'observation': {'channels': 'first'}} or 'last'."
    )
