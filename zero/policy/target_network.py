"""The lagging copy that critics bootstrap from, and the count of their updates."""

import copy

import numpy as np
import torch
from torch import nn

from zero import ranks
from zero.config import Config
from zero.model.base import Model
from zero.model.critic import Critic
from zero.replay.buffer import ReplayBuffer

# Learning from its first few hundred steps, HalfCheetah often took to running on its back.
LEAST_WARMUP, WARMUP_PER_DIMENSION, MOST_WARMUP = 500, 1000, 10_000


class TargetNetwork[Part: nn.Module]:
    """`lagging` follows `present`, which is `model` or a part of it, once a round."""

    def __init__(self, present: Part, model: Model, config: Config):
        self.present, self.rate = present, config.critic.target_rate
        self.lagging = copy.deepcopy(present, {id(model.interface): model.interface}).requires_grad_(False)
        self.updates, self._followed = np.zeros(1, np.int64), 0
        usual = min(max(WARMUP_PER_DIMENSION * (len(model.distribution.squashed) - 1), LEAST_WARMUP), MOST_WARMUP)
        self.warmup = usual if config.critic.warmup is None else config.critic.warmup

    def warm(self, buffer: ReplayBuffer) -> bool:
        return sum(ranks.gather(buffer.tick * buffer.num_envs)) >= self.warmup

    def copy_statistics(self) -> None:
        """Take the present normalisation and units, and keep the estimates."""
        for lagging, present in zip(self.lagging.modules(), self.present.modules(), strict=True):
            if isinstance(lagging, Critic) and isinstance(present, Critic):
                lagging.rescale(present.unit.item())
        for lagging_buffer, present_buffer in zip(self.lagging.buffers(), self.present.buffers(), strict=True):
            lagging_buffer.copy_(present_buffer)

    @torch.no_grad()
    def follow(self) -> None:
        """Move as far as one step after each update since the last call would have."""
        share, self._followed = 1 - (1 - self.rate) ** (self.updates.item() - self._followed), self.updates.item()
        for lagging, present in zip(self.lagging.parameters(), self.present.parameters(), strict=True):
            lagging.lerp_(present, share)

    def state(self) -> dict[str, np.ndarray]:
        weights = {f"target/{name}": tensor.cpu().numpy() for name, tensor in self.lagging.state_dict().items()}
        return weights | {"updates": self.updates}

    def restore(self, arrays: dict[str, np.ndarray]) -> None:
        """Takes its own arrays out of `arrays`."""
        names = self.lagging.state_dict()
        self.lagging.load_state_dict({name: torch.from_numpy(arrays.pop(f"target/{name}")) for name in names})
        self.updates[:] = arrays.pop("updates")
        self._followed = self.updates.item()
