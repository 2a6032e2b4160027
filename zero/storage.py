"""Files that are data: arrays in safetensors with a JSON header, versioned, checksummed and written whole."""

import json
import os
import secrets
import time
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from zero.errors import FileError, ZeroError
from zero.migrations import MIGRATIONS

MAX_HEADER_CHARACTERS = 2**20
PARTIAL = ".partial"
REPLACE_PAUSES = (0.01, 0.03, 0.1, 0.3, 1.0)  # seconds

PathLike = str | os.PathLike[str]
Arrays = dict[str, np.ndarray]


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yields a path to write. It then takes the place of `path` at once; after a failure `path` is as it was."""
    path = Path(path).expanduser().resolve()
    if path.is_dir():
        raise FileError(f"{path} is a directory; give the name of a file.")
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{PARTIAL}{secrets.token_hex(4)}-{path.name}")  # others may be writing this file too
    try:
        yield partial
        with open(partial, "rb+") as file:
            os.fsync(file.fileno())
        _replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def _replace(partial: Path, path: Path) -> None:
    """Windows refuses while another program, such as a virus scanner, has the file open."""
    for pause in REPLACE_PAUSES:
        with suppress(PermissionError):
            partial.replace(path)
            return
        time.sleep(pause)
    partial.replace(path)


def write(path: PathLike, kind: str, header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> None:
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    text = json.dumps(header)
    if len(text) > MAX_HEADER_CHARACTERS:
        raise FileError(f"The settings and spaces take over {MAX_HEADER_CHARACTERS:,} characters to describe.")
    metadata = {"format": f"zero {kind}", "version": str(format_version(kind)), "header": text}
    content = safetensors.numpy.save(arrays, metadata | {"crc32": _checksum(text, arrays)})
    with replacing(path) as partial:
        partial.write_bytes(content)


def read(path: PathLike, kind: str) -> tuple[dict[str, Any], Arrays]:
    path = existing_file(path, kind)
    try:
        with safetensors.safe_open(path, "np") as file:
            metadata = file.metadata() or {}
            version = check_format(path, kind, metadata.get("format"), metadata.get("version", ""))
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (safetensors.SafetensorError, TypeError, AttributeError) as error:
        raise FileError(f"{path} is cut off, damaged or not a zero {kind} file ({error}).") from None
    with checking(path):
        text = metadata["header"]
        if len(text) > MAX_HEADER_CHARACTERS or metadata["crc32"] != _checksum(text, arrays):
            raise ValueError("its checksum or its header's length is wrong")
        content = dict(json.loads(text)), arrays
        for migrate in MIGRATIONS[kind][version - 1 :]:
            content = migrate(*content)
        return content


def format_version(kind: str) -> int:
    return 1 + len(MIGRATIONS[kind])


def existing_file(path: PathLike, kind: str) -> Path:
    path = Path(path).expanduser()
    if not path.is_file():
        raise FileError(f"There is no {kind} file at {path}.")
    return path


def check_format(path: Path, kind: str, found: str | None, version: str) -> int:
    if found != f"zero {kind}":
        raise FileError(f"{path} is not a zero {kind} file" + (f"; it says it is {found!r}." if found else "."))
    if version not in map(str, range(1, format_version(kind) + 1)):
        raise FileError(
            f"{path} has format version {version[:20]}, and this release reads up to version {format_version(kind)}. "
            "If a newer release wrote it, upgrade zero."
        )
    return int(version)


@contextmanager
def checking(path: PathLike) -> Iterator[None]:
    """While a file's content is being interpreted, any failure is the file's fault."""
    try:
        yield
    except FileError:
        raise
    except (
        ZeroError,
        ArithmeticError,
        AssertionError,
        AttributeError,
        LookupError,
        RuntimeError,
        TypeError,
        ValueError,
    ) as error:
        raise FileError(f"{path} is damaged: {type(error).__name__}: {str(error)[:300]}") from error


def prefixed(prefix: str, arrays: Mapping[str, np.ndarray]) -> Arrays:
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def under(prefix: str, arrays: Arrays) -> Arrays:
    """The inverse of `prefixed`."""
    return {name.removeprefix(f"{prefix}/"): a for name, a in arrays.items() if name.startswith(f"{prefix}/")}


def _checksum(text: str, arrays: Mapping[str, np.ndarray]) -> str:
    crc = zlib.crc32(text.encode())
    for name, array in sorted(arrays.items()):
        crc = zlib.crc32(f"{name} {array.dtype.name} {list(array.shape)}".encode(), crc)
        crc = zlib.crc32(array.reshape(-1).data, crc)
    return f"{crc:08x}"
