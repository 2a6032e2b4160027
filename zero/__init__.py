"""Planning agents of the MuZero and UniZero family, with a PPO mode."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from zero.agent import Agent

__all__ = ["Agent"]


def __getattr__(name: str) -> Any:
    # Deferred, so that the command line and the search start without torch.
    if name in __all__:
        return getattr(import_module("zero.agent"), name)
    raise AttributeError(f"module 'zero' has no attribute {name!r}")
