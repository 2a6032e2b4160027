"""State that belongs to the whole process: borrowed for a while, and always given back."""

import os
import random
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from zero import ranks


def usable_cores() -> int:
    """This process's share, where several ranks run on one machine."""
    return max((os.process_cpu_count() or 1) // ranks.on_this_machine()[1], 1)


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def denormals_flushed() -> Iterator[None]:
    """The gradients of unlikely bins underflow, and a CPU multiplies such numbers several times more slowly."""
    before = sys.float_info.min / 2 == 0
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(before)


@contextmanager
def global_randomness_kept() -> Iterator[None]:
    """Many environments draw from the global generators, and so share them with the ones in training."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


@contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Hold Ctrl-C and SIGTERM back in the yielded list until the block ends. A second Ctrl-C does not wait."""
    caught: list[int] = []

    def hold(number: int, frame: object) -> None:
        if caught and number == signal.SIGINT:
            raise KeyboardInterrupt
        caught.append(number)

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {n: signal.signal(n, hold) for n in numbers if signal.getsignal(n) not in (None, signal.SIG_IGN)}
    try:
        yield caught
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    if caught and before[signal.Signals(caught[0])] == signal.SIG_DFL:
        raise SystemExit(128 + caught[0])  # the default action would skip the caller's clean-up
    if caught:
        signal.raise_signal(caught[0])
