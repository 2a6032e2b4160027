"""The directory of a run, and its checkpoints."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from zero import storage
from zero.errors import FileError
from zero.replay.buffer import ReplayBuffer
from zero.storage import Arrays, PathLike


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
        self._pieces: list[list[int]] = []  # the first and last tick of each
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
        lock = FileLock(self.path / ".lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            raise FileError(f"Another process is training in {self.path}.") from None
        try:
            if self._seen is None:
                self.refuse_if_used()
            elif self._seen != self._stamp():
                raise FileError(f"The run in {self.path} has changed since this agent saw it; resume it again.")
            yield
        finally:
            lock.release()

    def save(self, header: dict[str, Any], arrays: Arrays, buffer: ReplayBuffer) -> None:
        # Two rows overlap: the last was waiting for its action, and the one before may since have been cut short.
        first = max(self._pieces[-1][1] - 1 if self._pieces else 0, buffer.oldest)
        rows = np.arange(first, buffer.tick + 1) % buffer.size
        pieces = [piece for piece in self._pieces if piece[1] >= buffer.oldest and piece[0] < first]
        pieces.append([first, buffer.tick])
        storage.write(self._piece(*pieces[-1]), "replay", {}, {name: c[rows] for name, c in buffer.columns.items()})
        storage.write(self.state, "checkpoint", header | {"replay": pieces}, arrays)
        self._pieces, self._seen = pieces, self._stamp()
        for file in set(self.state.parent.glob("*replay-*")) - {self._piece(*piece) for piece in pieces}:
            file.unlink()

    def save_settings(self, settings: dict[str, Any]) -> None:
        with storage.replacing(self.settings) as partial:
            partial.write_text(json.dumps(settings, indent=2) + "\n")

    def read_state(self) -> tuple[dict[str, Any], Arrays]:
        if not self.state.exists():
            raise FileError(f"There is no run to resume in {self.path}.")
        self._seen = self._stamp()
        return storage.read(self.state, "checkpoint")

    def read_replay(self, header: dict[str, Any], buffer: ReplayBuffer) -> None:
        self._pieces = header["replay"]
        for first, last in self._pieces:
            _, columns = storage.read(self._piece(first, last), "replay")
            for name, column in buffer.columns.items():
                column[(first + np.arange(len(columns[name]))) % buffer.size] = columns[name]
            buffer.tick = last

    def _piece(self, first: int, last: int) -> Path:
        return self.state.with_name(f"replay-{first:d}-{last:d}.safetensors")

    def _stamp(self) -> tuple[int, int] | None:
        status = self.state.stat() if self.state.exists() else None
        return status and (status.st_ino, status.st_mtime_ns)
