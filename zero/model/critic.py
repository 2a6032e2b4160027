"""Networks that estimate Q, for the model-free algorithms and beside a world model."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from zero.config import ModelConfig
from zero.model.heads import zeroed
from zero.model.multiplier import Multiplier
from zero.model.normaliser import Normaliser
from zero.model.precision import large_layers
from zero.ops.distribution import Distribution

# A return is many rewards, and outputs are learned soonest when they are near 1.
REWARDS_PER_UNIT = 10.0
INITIAL_TEMPERATURE = 0.1
TEMPERATURE_RANGE = (1e-5, 3.0)  # it would run away while a target is out of reach, and be slow to return
TEMPERATURE_SPEED = 5.0  # its logarithm moves this many times faster than a weight


class Perceptron(nn.Sequential):
    """Hidden layers and, with `outputs`, a last layer that starts at 0.

    The first `normalised` layers have a LayerNorm, which bounds how far an estimate can stray for inputs that replay
    does not hold.
    """

    def __init__(self, inputs: int, hidden: int, layers: int, normalised: int, outputs: int = 0):
        parts: list[nn.Module] = []
        for layer in range(layers):
            parts.append(nn.Linear(hidden if layer else inputs, hidden))
            parts += [nn.LayerNorm(hidden), nn.ReLU(True)] if layer < normalised else [nn.ReLU(True)]
        super().__init__(*parts, *([zeroed(hidden, outputs)] if outputs else []))
        self.width, self._hidden_parts = hidden, len(parts)

    def forward(self, x: Tensor) -> Tensor:
        hidden = self._hidden(x)
        return self[-1](hidden) if len(self) > self._hidden_parts else hidden

    @large_layers
    def _hidden(self, x: Tensor) -> Tensor:
        for _, part in zip(range(self._hidden_parts), self, strict=False):
            x = part(x)
        return x


class Intent(NamedTuple):
    """An action, or a mixture of discrete ones, as a critic takes it."""

    weights: Tensor | None  # [N, outputs] of a critic; for each categorical they sum to 1
    amounts: Tensor | None  # [N, Gaussians], squashed

    def of(self, outputs: Tensor) -> Tensor:
        """Its Q [..., N], from a critic's `outputs` [..., N, outputs]."""
        return outputs[..., 0] if self.weights is None else (outputs * self.weights).sum(-1)


class Critic(nn.Module):
    """Several estimates of one signal's Q, the reward's or the cost's.

    Continuous amounts are inputs, and each discrete choice has an output. An action's Q is the sum of those of its
    choices, so the best action and a policy's mean are exact without enumerating a joint space.

    A model-free learner takes the lowest estimate. Beside a world model their mean is taken, since a search compares
    them with imagined returns; and the choices also share an output, as in a dueling network (Wang et al. 2016).
    """

    unit: Tensor  # of the outputs. It follows the signal's RMS, and Q is exactly 0 until the signal has been seen.

    def __init__(self, inputs: int, outputs: int, count: int, config: ModelConfig):
        super().__init__()
        self.pessimistic, self.dueling = config.model_free, outputs > 1 and not config.model_free
        self.advantage_gain = outputs**-0.5
        layers, normalised = (config.layers, 1) if config.model_free else (2, 2)
        self.members = nn.ModuleList(
            Perceptron(inputs, config.hidden, layers, normalised, outputs + self.dueling) for _ in range(count)
        )
        self.signal = Normaliser(1)
        self.register_buffer("unit", torch.zeros(1))

    def forward(self, features: Tensor, amounts: Tensor | None) -> Tensor:
        """[count, N, outputs], in units."""
        inputs = features if amounts is None else torch.cat([features, amounts], 1)
        outputs = torch.stack([member(inputs) for member in self.members])
        if not self.dueling:
            return outputs
        # What all choices have in common must go to the shared output, or those that are seldom taken fall behind.
        return outputs[..., :1] + self.advantage_gain * outputs[..., 1:]

    def estimate(self, features: Tensor, amounts: Tensor | None) -> Tensor:
        """[N, outputs], in the signal's own units."""
        outputs = self(features, amounts)
        return (outputs.amin(0) if self.pessimistic else outputs.mean(0)) * self.unit

    def fit(self, signal: Tensor) -> None:
        self.signal.update(signal[:, None])
        self.rescale(REWARDS_PER_UNIT * self.signal.rms.item())

    @torch.no_grad()
    def rescale(self, unit: float) -> None:
        """Change the unit, and leave the estimates as they are."""
        if unit:
            for member in self.members:
                for parameter in member[-1].parameters():  # type: ignore[index]
                    parameter *= self.unit.item() / unit
            self.unit.fill_(unit)


class Critics(nn.ModuleList):
    """The critic of the rewards and, under a cost limit, that of the costs."""

    def __init__(self, features: int, distribution: Distribution, constrained: bool, config: ModelConfig):
        sizes = features + len(distribution.squashed), max(distribution.logits, 1)
        super().__init__(Critic(*sizes, count, config) for count in [config.critics, 1][: 1 + constrained])
        self.distribution = distribution

    @property
    def signals(self) -> list[Critic]:
        return list(self)  # type: ignore[arg-type]

    @property
    def reward_rms(self) -> float:
        return self.signals[0].unit.item() / REWARDS_PER_UNIT

    def draws(self, params: Tensor, normal: Tensor | None = None) -> Tensor | None:
        """[N, Gaussians] for the standard `normal` noise, or their means without it."""
        if not self.distribution.squashed:
            return None
        return self.distribution.draws(params, params.new_zeros(1) if normal is None else normal[:, None])[:, 0]

    def intent(self, params: Tensor, draws: Tensor | None) -> Intent:
        weights = self.distribution.probabilities(params) if self.distribution.choices else None
        return Intent(weights, None if draws is None else self.distribution.squash(draws))

    def usual(self, params: Tensor) -> Intent:
        """Each choice at its probability, with the mean amounts."""
        return self.intent(params, self.draws(params))

    def taken(self, action: Tensor) -> Intent:
        factors, weights = len(self.distribution.choices), None
        if factors:
            choices = torch.arange(max(self.distribution.choices), device=action.device)
            weights = (action[:, :factors, None] == choices).flatten(1).float()
        return Intent(weights, self.distribution.squash(action[:, factors:]) if self.distribution.squashed else None)

    def estimates(self, features: Tensor, intent: Intent) -> Tensor:
        """[N, signals]."""
        return torch.stack([intent.of(critic.estimate(features, intent.amounts)) for critic in self.signals], 1)

    def worth(self, features: Tensor, amounts: Tensor | None, multiplier: Multiplier | None) -> Tensor:
        """What the policy maximises, for each output."""
        reward, *cost = (critic.estimate(features, amounts) for critic in self.signals)
        return reward if multiplier is None else multiplier.net(reward, *cost)


def temperature(log_temperature: Tensor) -> Tensor:
    """The weight of the entropy, in units of the rewards' RMS, that a tuned parameter stands for."""
    return INITIAL_TEMPERATURE * (TEMPERATURE_SPEED * log_temperature[0]).exp()


def bound_temperature(log_temperature: Tensor) -> None:
    log_temperature.data.clamp_(*(math.log(end / INITIAL_TEMPERATURE) / TEMPERATURE_SPEED for end in TEMPERATURE_RANGE))
