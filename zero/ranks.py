"""Several processes that train one model, through `torch.distributed`.

Ranks exchange data only inside `together`, so a script may load, evaluate or save on any one of them. Everywhere else,
and in a single process, each function here sees one rank.
"""

import atexit
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import torch
from torch import Tensor, distributed

from zero.errors import ConfigError, RankError

_training = False


def own() -> int:
    """This process's rank, as `torchrun` or the user's own process group has it."""
    return distributed.get_rank() if grouped() else int(os.environ.get("RANK", 0)) if launched() > 1 else 0


def launched() -> int:
    return distributed.get_world_size() if grouped() else int(os.environ.get("WORLD_SIZE", 1))


def on_this_machine() -> tuple[int, int]:
    """This process's place among the ranks of its machine, and their number."""
    return int(os.environ.get("LOCAL_RANK", 0)), int(os.environ.get("LOCAL_WORLD_SIZE", 1))


def count() -> int:
    """The ranks that are training together now."""
    return distributed.get_world_size() if _training else 1


@contextmanager
def together(device: torch.device) -> Iterator[None]:
    global _training
    if launched() > 1 and device.type == "cuda":
        torch.cuda.set_device(device)  # which NCCL sends objects through
    if launched() > 1 and not grouped():
        try:
            with _patient_threads():
                distributed.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo")
        except (ValueError, RuntimeError) as error:
            raise RankError(f"WORLD_SIZE is {launched()}, but the ranks cannot meet ({error}). Use torchrun.") from None
        atexit.register(_leave)
    before, _training = _training, launched() > 1
    try:
        yield
    except Exception:
        if _training:
            _leave()  # the others then fail at once, even if this process lives on
        raise
    finally:
        _training = before


def gather[T](value: T) -> list[T]:
    """Every rank's `value`, in order of rank."""
    if not _training:
        return [value]
    values: list[Any] = [None] * count()
    with _talking():
        distributed.all_gather_object(values, value)
    return values


def everywhere(condition: object) -> bool:
    return all(gather(bool(condition)))


def agree(facts: dict[str, Any]) -> None:
    first, *others = gather(facts)
    for rank, theirs in enumerate(others, 1):
        for name in (name for name in first if first[name] != theirs[name]):
            raise ConfigError(
                f"Ranks must agree, but {name} is {first[name]!r} on rank 0 and {theirs[name]!r} on rank {rank}."
            )


def copy_first(tensors: Iterable[Tensor], device: torch.device) -> None:
    """Give every rank the values that rank 0 has. A user's own group may reach only the `device`."""
    with _talking():
        for tensor in tensors if _training else ():
            distributed.broadcast(sent := tensor.to(device), 0)
            tensor.copy_(sent)


def average_gradients(parameters: Sequence[Tensor]) -> None:
    """In one exchange."""
    if not _training:
        return
    flat = torch.cat([(torch.zeros_like(p) if p.grad is None else p.grad).reshape(-1) for p in parameters])
    with _talking():
        distributed.all_reduce(flat)
    for parameter, part in zip(parameters, flat.div_(count()).split([p.numel() for p in parameters]), strict=True):
        parameter.grad = part.view_as(parameter)


@contextmanager
def _patient_threads() -> Iterator[None]:
    """Threads started in here do not push a running one aside when they wake.

    Where every core has a rank, gloo's otherwise do that to the thread that they then wait for. An exchange took
    several times as long.
    """
    usual = sys.platform == "linux" and os.sched_getscheduler(0) == os.SCHED_OTHER

    def schedule(policy: int) -> None:
        with suppress(OSError):  # some sandboxes forbid it
            os.sched_setscheduler(0, policy, os.sched_param(0))

    if usual:
        schedule(os.SCHED_BATCH)
    try:
        yield
    finally:
        if usual:
            schedule(os.SCHED_OTHER)


def grouped() -> bool:
    return distributed.is_available() and distributed.is_initialized()


def _leave() -> None:
    if grouped():
        distributed.destroy_process_group()


@contextmanager
def _talking() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise RankError(
            f"Another rank has stopped. Start the job again with --resume or resume=True. ({str(error)[:200]})"
        ) from None
