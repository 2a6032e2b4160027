"""bfloat16 for a model's large layers while it learns. Weights, heads, losses and acting stay in float32."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, cast

import torch
from torch import Tensor, nn

# On a CPU a narrower layer loses more time to the conversions than it saves.
LEAST_CPU_WIDTH = 128
# The type of the device, and the least width of a layer that uses bfloat16 there.
_active: ContextVar[tuple[str, int] | None] = ContextVar("bfloat16", default=None)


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
