"""Game segments: consecutive steps of several environments, as named arrays."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from zero.env.interface import Percept


def percept_columns(percept: Percept) -> dict[str, np.ndarray]:
    return {f"observation{i}": leaf for i, leaf in enumerate(percept.observation)} | {"mask": percept.mask}


def observation_names(columns: dict) -> list[str]:
    return [name for name in columns if name.startswith("observation")]


class Path(NamedTuple):
    """For each step [N, T], a way on that replay knows, to the episode's end or to a goal."""

    known: np.ndarray
    total: np.ndarray  # of the discounted rewards along it
    onward: np.ndarray  # the discount of the value at its end, or 0 if it terminates
    last: Percept | None  # those ends, for each step whose `onward` is above 0


@dataclass
class GameSegment:
    """N sequences of T steps. A sequence may run through several episodes.

    Each of `columns` is [N, burn_in + T + 1, ...]: the steps that give the first its context, the T steps, and
    the one they lead to. They never change once collected. Each of `targets` is [N, T, ...], and is what a
    learner has worked out for those steps, such as `advantage` and `return`.
    """

    columns: dict[str, np.ndarray]
    burn_in: int
    targets: dict[str, np.ndarray]
    age: np.ndarray | int = 0  # [N], the steps of all environments that have been collected since each sequence
    origin: tuple[np.ndarray, np.ndarray] | None = None  # [N], each sequence's environment and first tick
    paths: tuple[Path, ...] = ()
    rewritten: bool = False  # whether it may hold observations unlike any that were collected

    def __getitem__(self, name: str) -> np.ndarray:
        """A column or a target, at the T steps."""
        return self.targets[name] if name in self.targets else self.columns[name][:, self.burn_in : -1]

    @property
    def length(self) -> int:
        return self.columns["step"].shape[1] - self.burn_in - 1

    def percept(self, rows: int | slice) -> Percept:
        """At `rows` of the columns, which count from the start of the burn-in."""
        leaves = [self.columns[name][:, rows] for name in observation_names(self.columns)]
        return Percept(leaves, self.columns["mask"][:, rows])

    def sequences(self, which: slice) -> GameSegment:
        columns, targets = ({name: a[which] for name, a in arrays.items()} for arrays in (self.columns, self.targets))
        return GameSegment(columns, self.burn_in, targets)

    def joined(self, other: GameSegment, sequences: slice) -> GameSegment:
        """These sequences, and then some of `other`."""
        columns, targets = (
            {name: np.concatenate([array, theirs[name][sequences]]) for name, array in ours.items()}
            for ours, theirs in ((self.columns, other.columns), (self.targets, other.targets))
        )
        return GameSegment(columns, self.burn_in, targets)

    def chunk_starts(self, length: int) -> np.ndarray:
        """[M, 2]: the sequence and the first step of each chunk of `length` steps in which something was done."""
        busy = np.logical_or.reduceat(self["acted"], np.arange(0, self.length, length), axis=1)
        return np.argwhere(busy) * (1, length)

    def chunks(self, starts: np.ndarray, length: int) -> GameSegment:
        """Shorter sequences, each with its own burn-in. Steps past this segment's end count as not acted."""
        sequence, first = starts[:, :1], starts[:, 1:]
        rows = first + np.arange(self.burn_in + length + 1)
        last = self.burn_in + self.length
        columns = {name: column[sequence, np.minimum(rows, last)] for name, column in self.columns.items()}
        columns["acted"] &= rows < last
        steps = np.minimum(first + np.arange(length), self.length - 1)
        return GameSegment(columns, self.burn_in, {name: t[sequence, steps] for name, t in self.targets.items()})
