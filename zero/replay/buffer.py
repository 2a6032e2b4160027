"""The ring of steps that the collector fills."""

import numpy as np
import psutil

from zero import ranks
from zero.errors import ConfigError
from zero.replay.segment import GameSegment

SIGNALS = ("reward", "cost")
MOST_SURPRISE = 10.0  # a single reward or cost that is this many times larger than all others is tamed
TAMED_SURPRISE = 3.0  # it may be a true prize, so it still stands out, but too little to be worth a detour


class ReplayBuffer:
    """Preallocated columns of [tick, environment, ...], in which all environments move one row a tick.

    A row holds an observation, its `mask` and its `step` in the episode, and then what was done there: `action`,
    `reward`, `terminated`, `truncated` and the policy's own columns. An episode's final observation has a row
    to itself, with `acted` false, so every observation is stored once and its successor is the next row. The
    row of the current `tick` has its observation and awaits its action.

    A reward or a cost that dwarfs all others may be a glitch, which would set every scale for good. So it is read as
    a smaller one until another like it has come.
    """

    def __init__(self, ticks: int, example: dict[str, np.ndarray], burn_in: int):
        """Keeps `ticks` rows to learn from, shaped like `example`, and their context."""
        self.size, self.burn_in, self.tick = ticks + burn_in + 1, burn_in, 0
        self.num_envs = len(example["step"])
        self.nbytes = self.size * sum(array.nbytes for array in example.values())
        if self.nbytes > (free := psutil.virtual_memory().available / ranks.on_this_machine()[1]):
            raise ConfigError(
                f"Storing {ticks * self.num_envs:,} steps needs {self.nbytes / 1e9:,.1f} GB, and "
                f"{free / 1e9:,.1f} GB is free for it. Lower replay.capacity or, in PPO mode, ppo.replay_steps and "
                "num_envs."
            )
        self.largest = {name: [0.0, 0.0] for name in SIGNALS if name in example}  # the two magnitudes, rising
        self.columns = {name: np.zeros((self.size, *a.shape), a.dtype) for name, a in example.items()}
        # The context of the first steps. Nothing attends to it, but it must be valid input.
        for name, column in self.columns.items():
            column[self.size - burn_in :] = example[name]

    @property
    def oldest(self) -> int:
        """The first tick still stored."""
        return max(self.tick + 1 - self.size, 0)

    @property
    def first_usable(self) -> int:
        """The first tick whose context is still stored too."""
        return max(self.tick + 1 - self.size + self.burn_in, 0)

    def write(self, **values: np.ndarray) -> None:
        row = self.tick % self.size
        for name, value in values.items():
            self.columns[name][row] = value
            if name in self.largest:
                self.note(name, value)

    def note(self, signal: str, values: np.ndarray) -> None:
        self.largest[signal] = sorted([*self.largest[signal], *map(abs, values.tolist())])[-2:]

    def limit(self, signal: str) -> float:
        return min(MOST_SURPRISE * (self.largest[signal][0] or 1.0), float(np.finfo(np.float32).max))

    def tamed(self, signal: str, values: np.ndarray) -> np.ndarray:
        limit = self.limit(signal)
        kept = limit * (TAMED_SURPRISE / MOST_SURPRISE)
        return values.clip(-kept, kept) if self.largest[signal][1] > limit else values

    def read(self, name: str, back: int = 0) -> np.ndarray:
        return self.columns[name][(self.tick - back) % self.size]

    def segment(self, envs: np.ndarray, first: np.ndarray, length: int) -> GameSegment:
        """`length` steps of each of `envs`, from the ticks `first`."""
        rows = (first[:, None] + np.arange(-self.burn_in, length + 1)) % self.size
        columns = {name: column[rows, envs[:, None]] for name, column in self.columns.items()}
        columns |= {name: self.tamed(name, columns[name]) for name in self.largest}
        return GameSegment(columns, self.burn_in, {}, (self.tick - first - length) * self.num_envs, (envs, first))

    def latest(self, length: int) -> GameSegment:
        return self.segment(np.arange(self.num_envs), np.full(self.num_envs, self.tick - length), length)

    def sample(self, count: int, length: int, rng: np.random.Generator, within: int | None = None) -> GameSegment:
        """Random sequences of `length` steps, or of as many as there are; from the last `within` ticks, if given."""
        lowest = max(self.first_usable, self.tick - (within or self.tick))
        length = min(length, self.tick - lowest)
        # Drawing past both ends and clipping lets the newest and oldest steps be seen as often as the rest.
        first = rng.integers(lowest - length + 1, self.tick, count).clip(lowest, self.tick - length)
        return self.segment(rng.integers(self.num_envs, size=count), first, length)
