"""The directory of a run, and its checkpoints."""

import errno
import json
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from filelock import BaseFileLock, FileLock, SoftFileLock, Timeout

from zero import storage
from zero.errors import FileError
from zero.storage import Arrays, PathLike

if TYPE_CHECKING:  # plots read runs, and need no torch
    from zero.replay.buffer import ReplayBuffer

Pieces = list[list[int]]  # the first and last tick of each
STALE_LOCK_SECONDS = 0.2  # enough to find that a marker's process has died


class RunDir:
    """A checkpoint is one state file, replaced whole, and the pieces of replay that it lists.

    Each piece holds the ticks since the checkpoint before, so a checkpoint costs only its new data. A piece is
    written before the state that names it, and deleted after the last state that needs it.
    """

    def __init__(self, path: PathLike):
        self.path = Path(path).expanduser().absolute()
        if self.path.is_file():
            raise FileError(f"run_dir {self.path} is a file, not a directory.")
        self.state = self.path / "checkpoint" / "state.safetensors"
        self.latest, self.best = self.path / "latest.zero", self.path / "best.zero"
        self.metrics, self.settings = self.path / "metrics.csv", self.path / "settings.json"
        self._seen: tuple[int, int] | None = None  # the state file as this object last knew it

    def refuse_if_used(self) -> None:
        if self.state.exists():
            raise FileError(
                f"{self.path} already holds a run. Continue it with resume=True or --resume, "
                "or choose another directory."
            )
        for file in (self.latest, self.best, self.metrics, self.settings):
            if file.exists():
                raise FileError(f"{file} would be overwritten; choose another directory for the run.")

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Be the only writer."""
        self.state.parent.mkdir(parents=True, exist_ok=True)
        try:
            lock = self._lock()
        except Timeout:
            raise FileError(f"Another process is training in {self.path}.") from None
        try:
            if self._seen is None:
                self.refuse_if_used()
            elif self._seen != self._stamp():
                raise FileError(f"The run in {self.path} has changed since this agent saw it; resume it again.")
            for name in (self.state, self.latest, self.best):  # what a kill has left
                _delete(name.parent.glob(f"{storage.PARTIAL}*{name.suffix}"))
            yield
        finally:
            lock.release()

    @contextmanager
    def copy_for_reading(self) -> Iterator[None]:
        """For the files that resuming does not need. On Windows a program that has one open must not end the run."""
        try:
            yield
        except PermissionError as error:
            warnings.warn(f"{error.filename2 or error.filename} is in use, and so is out of date.", stacklevel=3)

    def save_replay(self, buffer: ReplayBuffer, rank: int, stored: Pieces) -> Pieces:
        """Write what is new since the pieces `stored`. Returns those that now hold the buffer."""
        # Two rows overlap: the last was waiting for its action, and the one before may since have been cut short.
        first = max(stored[-1][1] - 1 if stored else 0, buffer.oldest)
        rows = np.arange(first, buffer.tick + 1) % buffer.size
        storage.write(
            self._piece(rank, first, buffer.tick), "replay", {}, {n: c[rows] for n, c in buffer.columns.items()}
        )
        return [*(piece for piece in stored if piece[1] >= buffer.oldest and piece[0] < first), [first, buffer.tick]]

    def commit(self, header: dict[str, Any], arrays: Arrays, pieces: list[Pieces]) -> None:
        """Replace the state, which names these `pieces` of each rank, and delete all others."""
        needed = {self._piece(rank, *piece) for rank, each in enumerate(pieces) for piece in each}
        if len(pieces) > 1 and not all(self._piece(rank, *each[-1]).exists() for rank, each in enumerate(pieces)):
            raise FileError(f"Not every rank's replay is in {self.path}. All machines must share that directory.")
        storage.write(self.state, "checkpoint", header, arrays)
        self._seen = self._stamp()
        _delete(set(self.state.parent.glob("*replay-*")) - needed)

    def save_settings(self, settings: dict[str, Any]) -> None:
        with self.copy_for_reading(), storage.replacing(self.settings) as partial:
            partial.write_text(json.dumps(settings, indent=2) + "\n")

    def read_state(self) -> tuple[dict[str, Any], Arrays]:
        if not self.state.exists():
            raise FileError(f"There is no run to resume in {self.path}.")
        self._seen = self._stamp()
        return storage.read(self.state, "checkpoint")

    def read_replay(self, buffer: ReplayBuffer, rank: int, pieces: Pieces) -> None:
        for first, last in pieces:
            _, columns = storage.read(self._piece(rank, first, last), "replay")
            for name, column in buffer.columns.items():
                column[(first + np.arange(len(columns[name]))) % buffer.size] = columns[name]
            buffer.tick = last

    def _lock(self) -> BaseFileLock:
        try:
            (lock := FileLock(self.path / ".lock")).acquire(blocking=False)
            return lock
        except OSError as error:
            if error.errno not in (errno.ENOLCK, errno.ENOTSUP, errno.EINVAL):  # network file systems without flock
                raise
        (marker := SoftFileLock(self.path / ".lock-marker")).acquire(timeout=STALE_LOCK_SECONDS)
        return marker

    def _piece(self, rank: int, first: int, last: int) -> Path:
        return self.state.with_name(f"rank{rank}-" * bool(rank) + f"replay-{first:d}-{last:d}.safetensors")

    def _stamp(self) -> tuple[int, int] | None:
        status = self.state.stat() if self.state.exists() else None
        return status and (status.st_ino, status.st_mtime_ns)


def _delete(files: Iterable[Path]) -> None:
    for file in files:
        with suppress(PermissionError):  # it is open on Windows, and will go another time
            file.unlink(missing_ok=True)
