"""What every model has: an encoder, a policy and a value."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from zero.config import LearnConfig, ModelConfig
from zero.env.interface import Interface
from zero.model.encoders import ObservationEncoder
from zero.model.heads import BinnedHead, MeanHead, hidden_layer, zeroed

# A stored column or a target of the N * T trained steps, by its name.
Columns = Callable[[str], Tensor]


class Prediction(NamedTuple):
    """What a model says of a state."""

    params: Tensor  # of the action distribution, before any mask
    value_output: Tensor
    legal_logits: Tensor | None  # the tree's stand-in for masks, which imagined states do not have


@dataclass
class Unrolled:
    """The N * T trained steps of a batch of sequences."""

    prediction: Prediction  # from each step's own observation
    imagined: Prediction | None  # from the state that the model's dynamics led to, if that must learn too


class Model(nn.Module, ABC):
    """`observe` takes one step from a memory; `unroll` runs sequences without one, to learn.

    The memory of one environment or tree node is a row of `memory_size` floats. A row of zeros starts an episode.
    """

    value_error: Tensor
    memory_size: int
    burn_in = 0  # how many steps before a step can affect its outputs
    # Whether it predicts the observation itself. That fixed, rich target keeps the shared layers from shrinking to
    # whatever the value needs, so the value's losses may then weigh more.
    anchored = False

    def __init__(self, interface: Interface, config: ModelConfig, encoder: nn.Module | None = None):
        super().__init__()
        self.interface, self.width = interface, config.width
        self.has_custom_encoder = encoder is not None
        self.distribution = interface.actions.distribution
        # Checkpoints list the optimiser's state in the order in which layers are added.
        self._add_body(ObservationEncoder(interface.observations, config, encoder), config)
        self._add_hidden_layers(config)
        self._add_outputs(config)
        # The running RMS error of the value: the scale below which differences in q are noise.
        self.register_buffer("value_error", torch.zeros(1))
        self.eval()  # a user's encoder must give the same outputs when acting and when learning

    @property
    def device(self) -> torch.device:
        return self.value_error.device

    @abstractmethod
    def observe(
        self, memory: Tensor, action: Tensor, step: Tensor, observation: Sequence[Tensor]
    ) -> tuple[Tensor, Prediction]:
        """Take in the last `action` and the `observation` it led to, at `step` [N] of the episode.

        At step 0 the memory and the action are ignored.
        """

    @abstractmethod
    def unroll(self, observation: Sequence[Tensor], action: Tensor, step: Tensor) -> Unrolled:
        """Every input is [N, burn_in + T + 1, ...]: the context, T steps to train, and the step after."""

    @abstractmethod
    def fit(self, observation: Sequence[Tensor], following: Sequence[Tensor]) -> None:
        """Take new transitions into the running statistics."""

    def cover(self, reward: np.ndarray) -> None:
        """Make room for these rewards, if rewards are predicted."""

    def losses(self, unrolled: Unrolled, column: Columns, config: LearnConfig) -> dict[str, Tensor]:
        """The losses of the model of the environment, if there is one, for each step."""
        return {}

    def least_noise(self) -> float:
        """While rewards stay away the value's error falls towards 0, but a gap smaller than this stays noise."""
        return 0.0

    def q_noise(self) -> float:
        """The size of the errors in what a search finds, or 0 until one is known. It scales with the rewards."""
        error = self.value_error.item()
        return error and max(error, self.least_noise())

    @abstractmethod
    def _add_body(self, encoder: ObservationEncoder, config: ModelConfig) -> None: ...

    def _add_hidden_layers(self, config: ModelConfig) -> None:
        self.policy_hidden, self.value_hidden = hidden_layer(config), hidden_layer(config)

    def _add_outputs(self, config: ModelConfig) -> None:
        self.policy = zeroed(config.hidden, self.distribution.params)
        guesses_masks = self.interface.masked and config.kind != "simulator"
        self.legal = zeroed(config.hidden, self.distribution.logits) if guesses_masks else None
        binned = config.value == "bins"
        self.value = BinnedHead(config.hidden, ratio=1.2) if binned else MeanHead(config.hidden, self.anchored)

    def _predict(self, output: Tensor) -> Prediction:
        hidden = self.policy_hidden(output)
        legal = None if self.legal is None else self.legal(hidden)
        return Prediction(self.policy(hidden), self.value(self.value_hidden(output)), legal)
