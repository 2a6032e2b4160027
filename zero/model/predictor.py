"""What every model that can plan has: an encoder, a policy and a value."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from zero.config import LearnConfig, ModelConfig
from zero.env.interface import Interface
from zero.model.base import Model
from zero.model.critic import Critics, Perceptron
from zero.model.encoders import ObservationEncoder
from zero.model.heads import BinnedHead, MeanHead, hidden_layer, zeroed
from zero.model.trust import Trust

VALUE_BIN_RATIO = 1.2
# A stored column or a target of the N * T trained steps, by its name.
Columns = Callable[[str], Tensor]


class Prediction(NamedTuple):
    """What a model says of a state."""

    params: Tensor  # of the action distribution, before any mask
    value_output: Tensor
    legal_logits: Tensor | None  # the tree's stand-in for masks, which imagined states do not have
    cost_output: Tensor | None  # of the costs' value
    features: Tensor  # what all of these, and any critics, are read from


@dataclass
class Unrolled:
    """The N * T trained steps of a batch of sequences."""

    prediction: Prediction  # from each step's own observation
    imagined: Prediction | None  # from the state that the model's dynamics led to, if that must learn too


class Predictor(Model):
    """`observe` takes one step from a memory; `unroll` runs sequences without one, to learn."""

    value_error: Tensor
    # Whether it predicts the observation itself. That fixed, rich target keeps the shared layers from shrinking to
    # whatever the value needs, so the value's losses may then weigh more.
    anchored = False
    # The features are this many numbers of the normalised observation, and then the body's output.
    direct_features = 0

    def __init__(self, interface: Interface, config: ModelConfig, encoder: nn.Module | None = None):
        super().__init__(interface, encoder)
        self.width = config.width
        # Checkpoints list the optimiser's state in the order in which layers are added.
        self._add_body(ObservationEncoder(interface.observations, config, encoder), config)
        self._add_hidden_layers(config)
        self._add_outputs(config)
        if self.multiplier is not None:
            self._add_costs(config)
        self.critics = self._add_critics(config) if config.critics else None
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
        """The first half of `read`: the memory, and what the heads say."""

    @abstractmethod
    def unroll(self, observation: Sequence[Tensor], action: Tensor, step: Tensor) -> Unrolled:
        """Every input is [N, burn_in + T + 1, ...]: the context, T steps to train, and the step after."""

    @abstractmethod
    def summarise(self, observation: Sequence[Tensor], action: Tensor, step: Tensor) -> Tensor:
        """The features [N * T, size] that the heads read. Every input is [N, burn_in + T, ...]."""

    def read(
        self, memory: Tensor, action: Tensor, step: Tensor, mask: Tensor, observation: Sequence[Tensor]
    ) -> tuple[Tensor, Tensor, Tensor]:
        memory, prediction = self.observe(memory, action, step, observation)
        return memory, self.distribution.masked(prediction.params, mask), self.values(prediction)

    def values(self, prediction: Prediction) -> Tensor:
        """[N, signals], from the value heads."""
        values = [self.value.mean(prediction.value_output)]
        if prediction.cost_output is not None:
            values.append(self.cost_value.mean(prediction.cost_output))
        return torch.stack(values, 1)

    def search_values(self, prediction: Prediction, params: Tensor) -> Tensor:
        """[N, signals] for a search: what any critics expect of the policy `params`, and else the value heads'."""
        if self.critics is None:
            return self.values(prediction)
        return self.critics.estimates(prediction.features, self.critics.usual(params))

    def imagined_params(self, prediction: Prediction) -> Tensor:
        """The policy at a state whose mask can only be guessed."""
        distribution, params = self.distribution, prediction.params
        if prediction.legal_logits is not None:
            doubt = (prediction.legal_logits.sigmoid() + 1e-12).log()
            params = params + nn.functional.pad(doubt, (0, distribution.params - distribution.logits))
        return distribution.unmasked(params)

    def net(self, values: Tensor) -> Tensor:
        """What a search maximises [N], of `values` [N, signals]."""
        return values[:, 0] if self.multiplier is None else self.multiplier.net(values[:, 0], values[:, 1])

    def cover(self, reward: np.ndarray, cost: np.ndarray | None = None) -> None:
        """Make room for these rewards and costs, if they are predicted."""

    def cost_value_loss(self, unrolled: Unrolled, column: Columns) -> Tensor:
        outputs = [each.cost_output for each in (unrolled.prediction, unrolled.imagined) if each]
        return torch.stack([self.cost_value.loss(output, column("cost_return")) for output in outputs]).sum(0)  # type: ignore[arg-type]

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
        features = self.direct_features + config.width
        # A policy that climbs the critics' gradient needs as much room as they have.
        self.policy_hidden = Perceptron(features, config.hidden, 2, 1) if config.critics else hidden_layer(config)
        self.value_hidden = hidden_layer(config)

    def _add_outputs(self, config: ModelConfig) -> None:
        self.policy = zeroed(config.hidden, self.distribution.params)
        guesses_masks = self.interface.predicts_masks and config.kind != "simulator"
        self.legal = zeroed(config.hidden, self.distribution.logits) if guesses_masks else None
        self.value = _value_bins(config) if config.value == "bins" else MeanHead(config.hidden, self.anchored)

    def _add_costs(self, config: ModelConfig) -> None:
        self.cost_hidden, self.cost_value = hidden_layer(config), _value_bins(config)

    def _add_critics(self, config: ModelConfig) -> Critics:
        self.trust = Trust()
        if self.distribution.squashed:
            self.log_temperature = nn.Parameter(torch.zeros(1))
        return Critics(self.direct_features + config.width, self.distribution, self.interface.constrained, config)

    def predict(self, features: Tensor) -> Prediction:
        hidden = self.policy_hidden(features)
        output = features[:, self.direct_features :] if self.direct_features else features
        legal = None if self.legal is None else self.legal(hidden)
        cost = None if self.multiplier is None else self.cost_value(self.cost_hidden(output))
        return Prediction(self.policy(hidden), self.value(self.value_hidden(output)), legal, cost, features)


def _value_bins(config: ModelConfig) -> BinnedHead:
    return BinnedHead(config.hidden, VALUE_BIN_RATIO, config.spare_bins)
