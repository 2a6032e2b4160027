"""Episodes as a file that NumPy opens."""

import zipfile
import zlib
from collections import defaultdict

import numpy as np

from zero import storage
from zero.env import nested
from zero.env.batch import Outcome
from zero.env.interface import Interface
from zero.errors import FileError
from zero.storage import Arrays, PathLike

ALWAYS_PRESENT = ("episode", "reward", "cost", "terminated", "truncated")


class DatasetRecorder:
    """Watches an evaluation, and turns it into one row for each step."""

    def __init__(self, interface: Interface):
        self.interface = interface
        self._parts: dict[str, list[np.ndarray]] = defaultdict(list)

    def __call__(self, episode: np.ndarray, action: np.ndarray, outcome: Outcome) -> None:
        percept = outcome.percept
        columns = {name: getattr(outcome, name) for name in ALWAYS_PRESENT[1:]}
        columns |= {"episode": episode, "action": action, "mask": percept.mask}
        for name, column in (columns | {str(i): leaf for i, leaf in enumerate(percept.observation)}).items():
            self._parts[name].append(column)

    def arrays(self) -> Arrays:
        seen = {name: np.concatenate(parts) for name, parts in self._parts.items()}
        order = np.argsort(seen["episode"], kind="stable")
        follows = np.diff(seen["episode"][order]) == 0
        before, after = order[:-1][follows], order[1:][follows]
        arrays = {name: seen[name][after] for name in ALWAYS_PRESENT}
        for index, leaf in enumerate(self.interface.observations.leaves):
            arrays[nested.dotted(("observation", *leaf.path))] = seen[str(index)][before]
            arrays[nested.dotted(("next_observation", *leaf.path))] = seen[str(index)][after]
        for path, column in self.interface.actions.columns(seen["action"][after]).items():
            arrays[nested.dotted(("action", *path))] = column
        mask = seen["mask"][before][:, self.interface.actions.mask_columns]
        if self.interface.masked or not mask.all():
            arrays["action_mask"] = mask
        return arrays


def save_dataset(path: PathLike, arrays: Arrays) -> None:
    stamp = {"format": np.array("zero dataset"), "version": np.array(storage.format_version("dataset"))}
    with storage.replacing(path) as partial, open(partial, "wb") as file:
        np.savez_compressed(file, allow_pickle=False, **arrays | stamp)


def load_dataset(path: PathLike) -> Arrays:
    """The arrays that `Agent.collect_data` wrote, checked. They may have been edited, and saved again by NumPy."""
    path = storage.existing_file(path, "dataset")
    try:
        with open(path, "rb") as handle, np.lib.npyio.NpzFile(handle) as file:
            if "format" in file or set(ALWAYS_PRESENT) - set(file):
                storage.check_format(path, "dataset", str(file.get("format", "")), str(file.get("version", "")))
            arrays = {name: file[name] for name in file if name not in ("format", "version")}
    except FileError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError) as error:
        raise FileError(f"{path} is cut off, damaged or not a zero dataset ({error}).") from None
    if missing := sorted(set(ALWAYS_PRESENT) - set(arrays)):
        raise FileError(f"{path} is damaged: it lacks {', '.join(missing)}.")
    for name, array in arrays.items():
        if array.shape[:1] != arrays["reward"].shape[:1]:
            raise FileError(
                f"{path} is damaged: {name} has the shape {array.shape}, and reward {arrays['reward'].shape}."
            )
    return arrays
