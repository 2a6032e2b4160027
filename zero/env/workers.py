"""Step slow environments in worker processes. The results are those of stepping them here."""

import multiprocessing
import os
import signal
import sys
import threading
import traceback
import warnings
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from multiprocessing.connection import Connection
from pickle import PicklingError
from types import ModuleType
from typing import Any

import cloudpickle
import gymnasium as gym
import numpy as np

from zero.env.batch import EnvBatch, Outcome
from zero.env.interface import Interface, Percept
from zero.env.notes import Notes
from zero.env.source import EnvSource
from zero.env.wrappers import seed_global_generators
from zero.errors import EnvError, ZeroError

# Below this much time in a step, or in a tick, talking to workers costs more than they save.
SLOW_STEP_SECONDS, SLOW_TICK_SECONDS = 3e-4, 2e-3
CLOSE_SECONDS = 2.0
_hiding = threading.Lock()


class WorkerError(RuntimeError):
    """An environment raised in a worker process. The message is its traceback."""


class WorkerBatch:
    """Workers start by the process's own start method, and build their environments from a pickled `recipe`."""

    def __init__(self, recipe: bytes, count: int, workers: int):
        self._shares = np.array_split(np.arange(count), workers)
        self._pipes: list[Connection] = []
        self._processes = []
        for share in self._shares:
            ours, theirs = multiprocessing.Pipe()
            self._pipes.append(ours)
            inherited = self._pipes if multiprocessing.get_start_method() == "fork" else []
            process = multiprocessing.Process(
                target=_serve, args=(theirs, inherited, recipe, share.tolist()), daemon=True
            )
            with _main_hidden():
                process.start()
            self._processes.append(process)
            theirs.close()
        if refusals := [reply for reply in self._exchange([]) if reply]:
            self.close()
            raise PicklingError(refusals[0])

    def advance(self, actions: np.ndarray, orders: np.ndarray) -> Outcome:
        parts = self._exchange([(actions[share], orders[share]) for share in self._shares])
        for part in parts:
            if isinstance(part, Exception):
                raise part
        leaves = [np.concatenate(leaf) for leaf in zip(*(p.percept.observation for p in parts), strict=True)]
        percept = Percept(leaves, np.concatenate([part.percept.mask for part in parts]))
        names = ("reward", "cost", "terminated", "truncated", "passed", "notes")
        return Outcome(percept, *(np.concatenate([getattr(part, name) for part in parts]) for name in names))

    def close(self) -> None:
        for pipe in self._pipes:
            with suppress(OSError):
                pipe.send(None)
            pipe.close()
        for process in self._processes:
            process.join(CLOSE_SECONDS)
            process.kill()
            process.join()

    def _exchange(self, requests: list[Any]) -> list[Any]:
        try:
            for pipe, request in zip(self._pipes, requests, strict=False):
                pipe.send(request)
            return [pipe.recv() for pipe in self._pipes]
        except EOFError, ConnectionError:
            raise EnvError("A process that steps environments died. Set env_workers=0 to see why.") from None


@contextmanager
def _main_hidden() -> Iterator[None]:
    """A new process would run the user's script again, and with no main guard start to train. It has no need to,
    since cloudpickle sends what the script defines by value.
    """
    with _hiding:
        main, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
        try:
            yield
        finally:
            sys.modules["__main__"] = main


def _serve(pipe: Connection, inherited: list[Connection], recipe: bytes, copies: list[int]) -> None:
    # With the parent's ends closed here, its death ends the loop below. Signals are the parent's to handle.
    for end in inherited:
        end.close()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    batch = None
    with suppress(EOFError, ConnectionError), ExitStack() as stack:
        try:
            ingredients = _unpack(recipe)
        except Exception as error:
            return pipe.send(repr(error))
        pipe.send(None)
        while (request := pipe.recv()) is not None:
            reply: Outcome | Exception
            try:
                batch = batch or stack.enter_context(closing(open_here(*ingredients, copies)))
                reply = batch.advance(*request)
            except ZeroError as error:
                reply = error
            except Exception:
                reply = WorkerError(f"The environment raised in a worker process:\n{traceback.format_exc()}")
            pipe.send(reply)


def _recipe(source: EnvSource, interface: Interface, notes: Notes | None) -> bytes:
    """A worker does not run the user's script, so it is also sent the ids and variables that the script has set."""
    specs = []
    for spec in gym.registry.values():
        with suppress(Exception):  # most ids have nothing to do with this environment
            specs.append(cloudpickle.dumps(spec))
    try:
        return cloudpickle.dumps((dict(os.environ), specs, cloudpickle.dumps((source, interface, notes))))
    except Exception as error:  # whatever an object's own __reduce__ raises
        raise PicklingError(repr(error)) from error


def _unpack(recipe: bytes) -> tuple[EnvSource, Interface, Notes | None]:
    variables, specs, ingredients = cloudpickle.loads(recipe)
    os.environ.update(variables)  # first, since unpickling imports modules that may read them
    for pickled in specs:
        with suppress(Exception):
            spec = cloudpickle.loads(pickled)
            gym.registry[spec.id] = spec
    return cloudpickle.loads(ingredients)


type Envs = EnvBatch | WorkerBatch


def open_here(source: EnvSource, interface: Interface, notes: Notes | None, copies: Iterable[int]) -> EnvBatch:
    """Each of the numbered `copies` is built with the same global random state in any process."""
    envs = []
    for copy in copies:
        seed_global_generators(hash((source.seed, copy)))
        envs.append(source.make())
    return EnvBatch(envs, interface, notes)


def open_envs(source: EnvSource, interface: Interface, notes: Notes | None, count: int, workers: int) -> Envs:
    if workers:
        try:
            return WorkerBatch(_recipe(source, interface, notes), count, min(workers, count))
        except PicklingError as error:
            warnings.warn(f"The environment cannot be sent to workers, so it is stepped here: {error}", stacklevel=2)
    return open_here(source, interface, notes, range(count))


def useful_workers(step_seconds: float, count: int, cores: int) -> int:
    """A daemon process may have no children."""
    possible = not multiprocessing.current_process().daemon and min(cores, count) > 1
    slow = step_seconds > max(SLOW_STEP_SECONDS, SLOW_TICK_SECONDS / count)
    return min(cores, count) if possible and slow else 0
