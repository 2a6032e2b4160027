"""Planning agents of the MuZero and UniZero family, with a PPO mode."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from zero.agent import Agent
    from zero.errors import ZeroError
    from zero.plots import plot_runs, plot_search
    from zero.worker.dataset import load_dataset

# ONNX Runtime reads this when it starts. Without it, it stores a device identifier and reports usage to Microsoft.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

__all__ = ["Agent", "ZeroError", "load_dataset", "plot_runs", "plot_search"]
_MODULES = {
    "Agent": "agent",
    "ZeroError": "errors",
    "load_dataset": "worker.dataset",
    "plot_runs": "plots",
    "plot_search": "plots",
}


def __getattr__(name: str) -> Any:
    # Importing on first use keeps torch out of `zero --help` and `zero.mcts`.
    if name not in _MODULES:
        raise AttributeError(f"module 'zero' has no attribute {name!r}")
    return getattr(import_module(f"zero.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
