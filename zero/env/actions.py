"""Actions of any space, as one float vector; and their masks."""

import math
from collections.abc import Mapping
from types import ModuleType
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from zero.env import nested
from zero.errors import EnvError
from zero.ops.action_layout import ActionLayout

MAX_INTEGER_CHOICES = 256  # an integer Box with a wider range is treated as continuous and rounded
MAX_LOGITS = 2**20
# Environments often write the largest float for "no bound".
HUGE = 1e30


class _Choices:
    """A leaf whose elements each take one of a few integers."""

    def __init__(self, space: Any, start: Any, count: Any):
        self.space, self.dtype = space, space.dtype.name
        self.start = np.broadcast_to(start, space.shape).reshape(-1).astype(np.int64)
        self.count = np.broadcast_to(count, space.shape).reshape(-1).astype(np.int64)
        self.size = len(self.count)

    def values(self, index: Any, xp: ModuleType) -> Any:
        return _cast(index, "int64", xp) + xp.asarray(self.start)


class _Amounts:
    """A Box. Real numbers reach it by tanh between two bounds, and by softplus from one."""

    def __init__(self, space: spaces.Box):
        self.space, self.dtype = space, np.dtype(space.dtype).name
        low, high = (bound.reshape(-1).astype(np.float64) for bound in (space.low, space.high))
        self.below, self.above = low > -HUGE, high < HUGE
        self.low, self.high = np.where(self.below, low, 0), np.where(self.above, high, 0)
        self.squashed = self.below & self.above
        self.size = len(low)

    def values(self, draw: Any, xp: ModuleType) -> Any:
        draw = _cast(draw, "float64", xp)
        low, high, below, above = map(xp.asarray, (self.low, self.high, self.below, self.above))
        values = xp.minimum(low + (high - low) * (xp.tanh(draw) + 1) / 2, high)
        if not self.squashed.all():
            knee = xp.log(1 + xp.exp(-abs(draw)))
            rising, falling = low + (knee + (abs(draw) + draw) / 2), high - (knee + (abs(draw) - draw) / 2)
            values = xp.where(below, xp.where(above, values, rising), xp.where(above, falling, draw))
        return values if self.space.dtype.kind == "f" else xp.round(values)


def _cast(array: Any, dtype: str, xp: ModuleType) -> Any:
    return array.astype(dtype) if xp is np else array.to(getattr(xp, dtype))


class ActionCodec:
    """Turns the vectors of its `layout` into actions of `space`."""

    def __init__(self, space: Space):
        self.space = space
        parts = {path: _describe(path, leaf) for path, leaf in nested.leaves(space)}
        self._parts = dict(sorted(parts.items(), key=lambda item: isinstance(item[1], _Amounts)))
        choices = [n for part in parts.values() if isinstance(part, _Choices) for n in part.count.tolist()]
        squashed = [b for part in parts.values() if isinstance(part, _Amounts) for b in part.squashed.tolist()]
        self.layout = ActionLayout(tuple(choices), tuple(squashed))
        if not 0 < self.layout.params <= MAX_LOGITS:
            raise EnvError(f"The action space {space} must need from 1 to {MAX_LOGITS} outputs.")
        self.full_mask = self.layout.full_mask()
        # For each flag of a user's mask, which follows the space's own order, its column among the logits.
        sizes = {path: part.count.sum() for path, part in parts.items() if isinstance(part, _Choices)}
        columns = dict(zip(sizes, np.split(np.flatnonzero(self.full_mask), np.cumsum([*sizes.values()])), strict=False))
        own_order = (columns[path] for path, _ in nested.leaves(space, in_own_order=True) if path in columns)
        self.mask_columns = np.concatenate([np.empty(0, np.int64), *own_order])

    def columns(self, vectors: Any, xp: ModuleType = np) -> dict[nested.Path, Any]:
        """An array [N, ...] for each leaf of the space. With torch as `xp` this can be exported."""
        columns, start = {}, 0
        for path, part in self._parts.items():
            values = part.values(vectors[:, start : start + part.size], xp)
            columns[path] = _cast(values, part.dtype, xp).reshape(-1, *part.space.shape)
            start += part.size
        return columns

    def decode(self, vectors: np.ndarray) -> list[Any]:
        """One action for each row of `vectors`."""
        columns = {
            path: column.tolist()
            if isinstance(self._parts[path].space, spaces.Discrete)
            else [column[row, ...] for row in range(len(column))]
            for path, column in self.columns(vectors).items()
        }
        if () in columns:
            return columns[()]
        rows = zip(*columns.values(), strict=True)
        return [nested.assemble(self.space, dict(zip(columns, row, strict=True))) for row in rows]

    def write_mask(self, row: np.ndarray, mask: Any) -> None:
        """`mask` has a flag for each choice of each discrete part, in one array or nested like the space."""
        flags = _flags(self.space, mask)
        if len(flags) != sum(self.layout.choices):
            raise EnvError(
                f"The action mask has {len(flags)} entries, but {self.space} needs "
                f"{sum(self.layout.choices)}: one for each choice of each discrete part."
            )
        legal = flags == 1
        if not (legal | (flags == 0)).all():
            raise EnvError(f"The action mask must hold 1 for a legal action and 0 for another, not {flags}.")
        row[self.mask_columns] = legal

    def allows(self, mask: np.ndarray, vector: np.ndarray) -> bool:
        factors = len(self.layout.choices)
        return not factors or bool(mask.reshape(factors, -1)[range(factors), vector[:factors].astype(int)].all())

    def leave_a_choice(self, masks: np.ndarray) -> bool:
        return not masks.size or bool(masks.reshape(-1, max(self.layout.choices)).any(-1).all())

    def check_masks(self, masks: np.ndarray) -> None:
        if not self.leave_a_choice(masks):
            raise EnvError(
                "The action mask allows no action, but the episode has not ended. "
                "End the episode there, or allow an action that passes."
            )


def _flags(space: Space | None, mask: Any) -> np.ndarray:
    """In the space's own order. As in Gymnasium's masks, None leaves a part free."""
    listed = isinstance(mask, tuple | list) and not all(map(np.isscalar, mask))
    if isinstance(mask, Mapping):
        if not (isinstance(space, spaces.Dict) and mask.keys() <= space.spaces.keys()):
            raise EnvError(f"The action mask has the keys {list(mask)}, which {space} does not.")
        return np.concatenate([_flags(part, mask.get(key)) for key, part in space.spaces.items()])
    if listed:
        fitting = isinstance(space, spaces.Tuple) and len(space) == len(mask)
        parts = space.spaces if fitting else [None] * len(mask)  # type: ignore[union-attr]
        return np.concatenate([_flags(*each) for each in zip(parts, mask, strict=True)])
    if mask is None:
        described = (_describe(*leaf) for leaf in (() if space is None else nested.leaves(space)))
        return np.ones(sum(part.count.sum() for part in described if isinstance(part, _Choices)))
    flags = np.asarray(mask).reshape(-1)
    if isinstance(space, spaces.MultiBinary) and len(flags) == math.prod(space.shape):
        if flags.dtype == bool or not np.isin(flags, (0, 1, 2)).all():
            raise EnvError(
                f"The action mask of {space} must hold integers, 0 or 1 to force that value and 2 to leave it free, "
                f"or two flags for each bit; not {flags}."
            )
        return np.stack([flags != 1, flags != 0], 1).reshape(-1)
    return flags


def _describe(path: nested.Path, space: Space) -> _Choices | _Amounts:
    if math.prod(space.shape or ()) > MAX_LOGITS:
        raise EnvError(f"An action of shape {space.shape} has more than {MAX_LOGITS} elements.")
    if isinstance(space, spaces.Discrete):
        return _Choices(space, space.start, space.n)
    if isinstance(space, spaces.MultiDiscrete):
        return _Choices(space, space.start, space.nvec)
    if isinstance(space, spaces.MultiBinary):
        return _Choices(space, 0, 2)
    if isinstance(space, spaces.Box):
        count = space.high.astype(np.float64) - space.low + 1 if space.dtype.kind != "f" else np.inf
        return _Choices(space, space.low, count) if np.max(count) <= MAX_INTEGER_CHOICES else _Amounts(space)
    where = f" at {nested.dotted(path)!r}" if path else ""
    raise EnvError(
        f"The action{where} is a {type(space).__name__}. Use Discrete, MultiDiscrete, MultiBinary or Box, "
        "alone or in a Dict or Tuple."
    )
