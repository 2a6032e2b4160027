"""bfloat16 for a model's large layers while it learns. Weights, heads, losses and acting stay in float32."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, cast

import torch
from torch import Tensor

_halved_on: ContextVar[str | None] = ContextVar("halved_on", default=None)


@contextmanager
def halved(device: torch.device, wanted: bool | None) -> Iterator[None]:
    """By default only on a GPU that has such arithmetic of its own."""
    if wanted is None:
        wanted = device.type == "cuda" and torch.cuda.get_device_capability(device)[0] >= 8
    token = _halved_on.set(device.type if wanted else None)
    try:
        yield
    finally:
        _halved_on.reset(token)


def heavy[Forward: Callable[..., Any]](forward: Forward) -> Forward:
    """Marks such layers. Their result, or the first of several, is float32 again."""

    @functools.wraps(forward)
    def run(*args: Any, **kwargs: Any) -> Any:
        if (device := _halved_on.get()) is None:
            return forward(*args, **kwargs)
        with torch.autocast(device, torch.bfloat16):
            result = forward(*args, **kwargs)
        return result.float() if isinstance(result, Tensor) else (result[0].float(), *result[1:])

    return cast(Forward, run)
