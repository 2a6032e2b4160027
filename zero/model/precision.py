"""Which floats a model uses: bfloat16 in its large layers while it learns, and float32 for all else."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn

# On a CPU a narrower layer loses more time to the conversions than it saves.
LEAST_CPU_WIDTH = 128
# The type of the device, and the least width of a layer that uses bfloat16 there.
_active: ContextVar[tuple[str, int] | None] = ContextVar("bfloat16", default=None)


def widest_float(device: torch.device) -> torch.dtype:
    return torch.float32 if device.type == "mps" else torch.float64


def dtype_on(device: torch.device, dtype: np.dtype) -> np.dtype:
    """The nearest that the device has."""
    return np.dtype(np.float32) if dtype == np.float64 and widest_float(device) == torch.float32 else dtype


def tensor_on(device: torch.device, array: np.ndarray) -> Tensor:
    return torch.as_tensor(array.astype(dtype_on(device, array.dtype), copy=False), device=device)


@contextmanager
def default_dtype(dtype: torch.dtype = torch.float32) -> Iterator[torch.dtype]:
    """Whatever default the user's script has set, which is yielded."""
    before = torch.get_default_dtype()
    torch.set_default_dtype(dtype)
    try:
        yield before
    finally:
        torch.set_default_dtype(before)


@contextmanager
def no_tf32(device: torch.device) -> Iterator[None]:
    """cuDNN would round convolutions to 10 bits, by kernels that differ with the batch size. PPO's ratios compare a
    batch of acting with one of learning, and search mode gains the same speed from bfloat16.
    """
    backends = (torch.backends.cudnn.conv, torch.backends.cuda.matmul) if device.type == "cuda" else ()  # type: ignore[attr-defined]
    before = [backend.fp32_precision for backend in backends]
    try:
        for backend in backends:
            backend.fp32_precision = "ieee"
        yield
    finally:
        for backend, precision in zip(backends, before, strict=True):
            backend.fp32_precision = precision


def has_bfloat16(device: torch.device) -> bool:
    """Whether the device has instructions for it."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


@contextmanager
def mixed_precision(device: torch.device, wanted: bool | None) -> Iterator[None]:
    """By default only where it is faster."""
    least_width = LEAST_CPU_WIDTH if wanted is None and device.type == "cpu" else 0
    token = _active.set((device.type, least_width) if (has_bfloat16(device) if wanted is None else wanted) else None)
    try:
        yield
    finally:
        _active.reset(token)


def large_layers[Forward: Callable[..., Any]](forward: Forward) -> Forward:
    """Marks a method of a module that has a `width`. Its result, or the first of several, is float32 again."""

    @functools.wraps(forward)
    def run(module: nn.Module, *args: Any, **kwargs: Any) -> Any:
        if (active := _active.get()) is None or cast(int, module.width) < active[1]:
            return forward(module, *args, **kwargs)
        with torch.autocast(active[0], torch.bfloat16):
            result = forward(module, *args, **kwargs)
        return result.float() if isinstance(result, Tensor) else (result[0].float(), *result[1:])

    return cast(Forward, run)
