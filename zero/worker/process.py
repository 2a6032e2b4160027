"""State that belongs to the whole process: borrowed for a while, and always given back."""

import os
import random
import sys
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


class GlobalRandomness:
    """The state of `random` and `numpy.random`, which many environments draw from, and of torch's generator."""

    def __init__(self) -> None:
        self._states = random.getstate(), np.random.get_state(), torch.get_rng_state()

    def swap(self) -> None:
        """Put this state in place of the present one, and keep that."""
        (python, numpy, of_torch), self._states = self._states, GlobalRandomness()._states
        random.setstate(python)
        np.random.set_state(numpy)
        torch.set_rng_state(of_torch)

    @contextmanager
    def in_place(self) -> Iterator[None]:
        self.swap()
        try:
            yield
        finally:
            self.swap()


@contextmanager
def global_randomness_kept() -> Iterator[GlobalRandomness]:
    kept = GlobalRandomness()
    try:
        yield kept
    finally:
        kept.swap()
