"""What the world model predicts of the next step: a vector or a grid itself, or else the observation's latent."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from zero import ranks
from zero.config import ModelConfig
from zero.errors import ConfigError
from zero.model.encoders import ActionEncoder, ImageBranch, ObservationEncoder, VectorBranch
from zero.model.heads import zeroed
from zero.model.normaliser import InputNormaliser, Normaliser
from zero.model.precision import large_layers
from zero.ops.distribution import Distribution
from zero.sizes import MAX_PREDICTED_FEATURES

STEADY_CHANGE_SHARE = 0.25
LARGEST_CHANGE = 1e4  # in deviations; an outlier's could overflow
# With the gain, a grid's logits can reach several units within a few hundred updates.
STILL_LOGIT, GAIN, INITIAL_ACTION_SHIFT = 3.0, 3.0, 0.15
EVENTS = 8  # kinds of event that each cell is searched for
CELL_WEIGHT = 0.003  # of the sum over the cells, beside one rare reward or ending


class Dynamics(nn.Module, ABC):
    """A `state` [N, size] is what is predicted, and a `latent` is the token made from it."""

    size: int
    noise: float  # the least error of an imagined q, as a share of the reward head's reach

    def __init__(self, encoder: ObservationEncoder):
        super().__init__()
        self.encoder = encoder

    @abstractmethod
    def state(self, observation: Sequence[Tensor]) -> Tensor: ...

    @abstractmethod
    def latent(self, state: Tensor) -> Tensor: ...

    def effect(self, state: Tensor, action: Tensor, hidden: Tensor) -> tuple[Tensor, Tensor]:
        """From the body's `hidden` layer at an action: what reward and termination are read from, and the `change`."""
        return hidden, hidden

    @abstractmethod
    def predict(self, state: Tensor, change: Tensor) -> Tensor: ...

    @abstractmethod
    def loss(self, state: Tensor, change: Tensor, following: Tensor) -> Tensor: ...

    def fit(self, observation: Sequence[Tensor], acted: Tensor) -> None:
        self.encoder.fit(observation)


class LatentDynamics(Dynamics):
    """The state is the encoder's output, normalised so that it cannot shrink to make prediction easy."""

    noise = 0.2

    def __init__(self, encoder: ObservationEncoder, config: ModelConfig):
        super().__init__(encoder)
        self.size = config.width
        self.head = zeroed(config.hidden, self.size)

    def state(self, observation: Sequence[Tensor]) -> Tensor:
        return functional.layer_norm(self.encoder(observation), (self.size,))

    def latent(self, state: Tensor) -> Tensor:
        return state

    def predict(self, state: Tensor, change: Tensor) -> Tensor:
        return functional.layer_norm(state + self.head(change), (self.size,))

    def loss(self, state: Tensor, change: Tensor, following: Tensor) -> Tensor:
        return (self.predict(state, change) - following.detach()).square().mean(-1)


class VectorDynamics(Dynamics):
    """The state is the observation. Its change is predicted in units of its usual change."""

    noise = 0.005

    def __init__(self, encoder: ObservationEncoder, vector: VectorBranch, config: ModelConfig):
        super().__init__(encoder)
        self.size = vector.size
        self.features, self.embed = vector.features, vector.embed
        self.head = zeroed(config.hidden, self.size)
        self.change = Normaliser(self.size)

    @property
    def normaliser(self) -> InputNormaliser:
        return cast(VectorBranch, self.encoder.parts[0]).normaliser

    def state(self, observation: Sequence[Tensor]) -> Tensor:
        return self.features(observation)

    def latent(self, state: Tensor) -> Tensor:
        return self.encoder.output(self.embed(state))

    def predict(self, state: Tensor, change: Tensor) -> Tensor:
        return state + self.head(change) * self.change.scale

    def loss(self, state: Tensor, change: Tensor, following: Tensor) -> Tensor:
        target = ((following - state) / self.change.scale).clamp(-LARGEST_CHANGE, LARGEST_CHANGE)
        return functional.smooth_l1_loss(self.head(change), target, reduction="none", beta=0.3).mean(-1)

    def fit(self, observation: Sequence[Tensor], acted: Tensor) -> None:
        super().fit(observation, acted)
        self.change.update(self.normaliser.without_outliers(self.features(observation)).diff(dim=0)[acted[:-1]])
        # A clock's change varies only by rounding, and in such units it would drown every other loss. And no change
        # varies by more than twice as much as its feature, unless an outlier once passed as ordinary.
        self.change.scale.clamp_(STEADY_CHANGE_SHARE * self.change.mean.abs(), 2 * self.normaliser.scale)


class GridDynamics(Dynamics):
    """The state is a small image of flags. Convolutions predict each cell from those around it, so a rule that is
    learned in one place holds in all. Rewards and endings are read from the strongest response anywhere.

    The transformer weighs the channels that cells are read from, for what no neighbourhood shows: the recent past,
    or the state of the whole grid.
    """

    noise = 0.005
    flags_only: Tensor  # 1 while every cell seen has been 0 or 1

    def __init__(
        self, encoder: ObservationEncoder, image: ImageBranch, distribution: Distribution, config: ModelConfig
    ):
        super().__init__(encoder)
        self.pixels, self.embed, self.grid, self.size = image.pixels, image.embed, image.grid, math.prod(image.grid)
        planes, channels = self.grid[2], config.channels * 3 // 2
        self.width = 9 * channels
        self.first = nn.Conv2d(planes, channels, 3, padding=1)
        self.action, self.context = ActionEncoder(distribution, channels), zeroed(config.hidden, channels)
        self.second = nn.Conv2d(channels, channels, 3, padding=1)
        self.cells, self.events = zeroed(channels, planes), nn.Linear(channels, EVENTS)
        self.anywhere = nn.Linear(EVENTS, config.hidden)
        for parameter in self.action.parameters():
            nn.init.uniform_(parameter, -INITIAL_ACTION_SHIFT, INITIAL_ACTION_SHIFT)
        self.register_buffer("flags_only", torch.ones(1))

    def state(self, observation: Sequence[Tensor]) -> Tensor:
        return self.pixels(observation).reshape(-1, self.size).float().clamp(0, 1)

    def latent(self, state: Tensor) -> Tensor:
        return self.encoder.output(self.embed(state.reshape(-1, *self.grid)))

    def effect(self, state: Tensor, action: Tensor, hidden: Tensor) -> tuple[Tensor, Tensor]:
        """The change is a logit for each cell. It starts out as the guess that nothing moves."""
        strongest, logits = self._respond(state, GAIN * self.action(action), 1 + self.context(hidden).tanh())
        return self.anywhere(strongest).relu(), GAIN * logits.float() + STILL_LOGIT * (2 * state - 1)

    def predict(self, state: Tensor, change: Tensor) -> Tensor:
        # A blurred grid is unlike any that the value has learned from.
        return torch.where(self.flags_only > 0, (change > 0).float(), change.sigmoid())

    def loss(self, state: Tensor, change: Tensor, following: Tensor) -> Tensor:
        cells = functional.binary_cross_entropy_with_logits(change, following, reduction="none")
        return CELL_WEIGHT * cells.sum(-1)

    def fit(self, observation: Sequence[Tensor], acted: Tensor) -> None:
        super().fit(observation, acted)
        state = self.state(observation)
        self.flags_only *= ranks.everywhere(not ((state > 0) & (state < 1)).any())

    @large_layers
    def _respond(self, state: Tensor, shift: Tensor, gate: Tensor) -> tuple[Tensor, Tensor]:
        maps = self.first(GAIN * state.reshape(-1, *self.grid).permute(0, 3, 1, 2))
        maps = self.second((maps + shift.to(maps.dtype)[:, :, None, None]).relu_()).relu_()
        maps = maps.permute(0, 2, 3, 1).reshape(-1, self.grid[0] * self.grid[1], self.second.out_channels)
        return self.events(maps).amax(1), self.cells(maps * gate.to(maps.dtype)[:, None]).reshape(-1, self.size)


def build_dynamics(encoder: ObservationEncoder, distribution: Distribution, config: ModelConfig) -> Dynamics:
    first, *others = encoder.parts
    if config.predict == "grid":
        if others or not isinstance(first, ImageBranch):
            raise ConfigError("model.predict='grid' needs an observation that is one image, and the built-in encoder.")
        return GridDynamics(encoder, first, distribution, config)
    if isinstance(first, VectorBranch) and not others:
        if config.predict == "observation" or (config.predict == "auto" and first.size <= MAX_PREDICTED_FEATURES):
            return VectorDynamics(encoder, first, config)
    elif config.predict == "observation":
        raise ConfigError("model.predict='observation' needs vector observations and the built-in encoder.")
    return LatentDynamics(encoder, config)
