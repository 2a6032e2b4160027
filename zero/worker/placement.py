"""Where a model runs, and on how many threads."""

import torch

from zero import ranks
from zero.config import Config
from zero.errors import ConfigError
from zero.model.base import Model
from zero.worker.process import usable_cores

# A smaller network gains at most a third from a second thread, and on a busy machine its threads, which wait for each
# other at every small operation, make it ten times as slow.
THREADED_WEIGHTS = 1_000_000
# A smaller network's step on a CPU takes about as long as a round trip to a GPU.
GPU_WEIGHTS = 1_000_000


def device_for(model: Model, config: Config) -> torch.device:
    """Without an index, a GPU that the user has chosen is used, and else each rank of a machine takes its own."""
    name = config.device
    if name == "auto":
        name = "cuda" if _weights(model) > GPU_WEIGHTS and torch.cuda.is_available() else "cpu"
    if name == "cuda" and ranks.launched() > 1:
        chosen = torch.cuda.is_initialized() and (ranks.grouped() or torch.cuda.current_device())
        name = "cuda" if chosen else f"cuda:{ranks.on_this_machine()[0]}"
    try:
        return torch.zeros(1, dtype=torch.float32, device=name).device
    except (AssertionError, ImportError, RuntimeError) as error:
        raise ConfigError(f"Setting device: torch cannot use {name!r} ({str(error)[:200]}).") from None


def usable_here(model: Model, stored: Config) -> Config:
    """The settings of a run from another machine, without a device that this one lacks."""
    try:
        device_for(model, stored)
    except ConfigError:
        return stored.model_copy(update={"device": "auto"})
    return stored


def place(model: Model, device: torch.device) -> None:
    """Its float64 buffers hold statistics that are worked out on the CPU, and Apple's MPS has no such type."""
    kept = [
        (module, name, buffer)
        for module in model.modules()
        for name, buffer in module.named_buffers(recurse=False)
        if buffer.dtype == torch.float64
    ]
    for module, name, _ in kept:
        setattr(module, name, None)
    model.to(device)
    for module, name, buffer in kept:
        setattr(module, name, buffer)


def threads_for(model: Model, config: Config) -> int:
    return config.threads or (min(usable_cores(), torch.get_num_threads()) if _weights(model) > THREADED_WEIGHTS else 1)


def _weights(model: Model) -> int:
    return sum(weight.numel() for weight in model.parameters())
