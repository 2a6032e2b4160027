"""A script with `resume=True` runs again from its top, but its agent is the latest of the earlier run."""

import os
import warnings
from dataclasses import dataclass, field
from pathlib import Path

from zero.storage import PathLike


@dataclass
class Script:
    """Each call that a restarted script repeats stands for the call that it made before."""

    budgets_to_come: list[int] = field(default_factory=list)  # of the calls to `train` that it has yet to repeat
    early_outputs: list[str] = field(default_factory=list)  # the files that it wrote before it first trained
    overtaken: bool = False  # whether the run has gone on since the last of those calls
    has_trained: bool = False

    def repeats(self, steps: int | None) -> bool:
        """Take note of a call to `train`. It is the last of those made before if no `budgets_to_come` are left."""
        self.has_trained = True
        if steps is None or not self.budgets_to_come:
            self.budgets_to_come, self.overtaken = [], False
            return False
        if (begun := self.budgets_to_come.pop(0)) != steps:
            warnings.warn(f"The resumed run keeps its budget of {begun:,} steps, not {steps:,}.", stacklevel=3)
        return True

    def has_written(self, path: PathLike) -> bool:
        """Whether `path` holds an earlier stage, which today's model must not replace."""
        name = os.path.abspath(Path(path).expanduser())
        if not (self.budgets_to_come or self.overtaken):
            self.early_outputs += [] if self.has_trained or name in self.early_outputs else [name]
            return False
        if not self.has_trained and name not in self.early_outputs:
            return False
        if not (exists := os.path.exists(name)):
            warnings.warn(f"The run is past the stage of {path}, so that is written from a later model.", stacklevel=3)
        return exists
