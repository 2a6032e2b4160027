"""What acting, training and storing need of any model."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from zero.env.interface import Interface
from zero.model.critic import Critics
from zero.model.multiplier import Multiplier
from zero.ops.distribution import Distribution
from zero.sizes import Traits


class Model(nn.Module, ABC):
    """The memory of one environment or tree node is a row of `memory_size` floats. A row of zeros starts an episode."""

    memory_size: int
    critics: Critics | None
    burn_in = 0  # how many steps before a step can affect its outputs

    def __init__(self, interface: Interface, encoder: nn.Module | None):
        super().__init__()
        layout = interface.actions.layout
        self.interface, self.distribution = interface, Distribution(layout.choices, layout.squashed)
        self.has_custom_encoder = encoder is not None
        self.multiplier = Multiplier() if interface.constrained else None

    @property
    @abstractmethod
    def device(self) -> torch.device: ...

    @property
    def traits(self) -> Traits:
        return self.interface.traits(self.has_custom_encoder)

    @property
    def resident(self) -> bool:
        """Whether memories stay on the device between calls, as tensors. On the CPU they are NumPy arrays."""
        return self.device.type != "cpu"

    @abstractmethod
    def read(
        self, memory: Tensor, action: Tensor, step: Tensor, mask: Tensor, observation: Sequence[Tensor]
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Take in the last `action` and the `observation` it led to, at `step` [N] of the episode.

        Returns the memory, the params of the distribution to act by, and the values [N, signals]: that of the
        rewards and, under a cost limit, that of the costs. At step 0 the memory and the action are ignored.
        """

    @abstractmethod
    def fit(self, observation: Sequence[Tensor], acted: Tensor) -> None:
        """Take new observations [N, ...] into the running statistics. Each that was `acted` on led to the next."""
