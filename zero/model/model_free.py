"""The networks of DQN, DDPG, TD3 and SAC. They see one observation, and predict nothing but returns."""

import math
from abc import abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from zero.config import ModelConfig
from zero.env.interface import Interface
from zero.errors import ConfigError
from zero.model.base import Model
from zero.model.critic import Critics, Perceptron
from zero.model.encoders import ObservationEncoder, VectorFeatures
from zero.ops.distribution import ILLEGAL

MAX_EPSILON = 0.999  # so that the greedy action stays the likeliest


class CriticModel(Model):
    """The critics alone train the encoder."""

    memory_size = 1  # nothing is remembered, but an exported graph cannot pass on an empty array
    critics: Critics
    exploration: Tensor  # epsilon, or the deviation of the noise

    def __init__(self, interface: Interface, config: ModelConfig, encoder: nn.Module | None):
        super().__init__(interface, encoder)
        codec = interface.observations
        self.encoder: VectorFeatures | ObservationEncoder
        if encoder is None and all(leaf.kind == "vector" for leaf in codec.leaves):
            if config.width != ModelConfig().width:
                raise ConfigError("model.width has no effect here, since critics read vectors whole; set model.hidden.")
            self.encoder = VectorFeatures(dict(enumerate(codec.leaves)))
            features = self.encoder.size
        else:
            self.encoder, features = ObservationEncoder(codec, config, encoder), config.width
        self._add_actor(features, config)
        self.critics = Critics(features, self.distribution, interface.constrained, config)
        self.register_buffer("exploration", torch.ones(1))
        self.eval()

    @property
    def device(self) -> torch.device:
        return self.exploration.device

    def read(
        self, memory: Tensor, action: Tensor, step: Tensor, mask: Tensor, observation: Sequence[Tensor]
    ) -> tuple[Tensor, Tensor, Tensor]:
        features = self.encoder(observation)
        params = self.policy(features, mask)
        greedy = self.distribution.sample(params, params.new_zeros(1, 1, self.distribution.noise_size))[:, 0]
        values = self.critics.estimates(features, self.critics.taken(greedy))
        return step[:, None] + 1, self._exploring(params, mask), values

    def fit(self, observation: Sequence[Tensor], acted: Tensor) -> None:
        self.encoder.fit(observation)

    @abstractmethod
    def policy(self, features: Tensor, mask: Tensor) -> Tensor:
        """The masked params of the policy that is being learned."""

    @abstractmethod
    def _add_actor(self, features: int, config: ModelConfig) -> None: ...

    def _exploring(self, params: Tensor, mask: Tensor) -> Tensor:
        return params


class QModel(CriticModel):
    """The policy is greedy, and explores by a random legal choice with chance epsilon (Mnih et al. 2015)."""

    def policy(self, features: Tensor, mask: Tensor) -> Tensor:
        shape = -1, len(self.distribution.choices), max(self.distribution.choices)
        q = torch.where(mask, self.critics.worth(features, None, self.multiplier), -math.inf).reshape(shape)
        return torch.where(q < q.amax(-1, keepdim=True), ILLEGAL, 0.0).reshape(-1, self.distribution.logits)

    def _add_actor(self, features: int, config: ModelConfig) -> None:
        if self.distribution.squashed:
            raise ConfigError(f"dqn needs discrete actions, not {self.interface.actions.space}; use sac.")

    def _exploring(self, params: Tensor, mask: Tensor) -> Tensor:
        distribution, epsilon = self.distribution, self.exploration.clamp(1e-30, MAX_EPSILON)
        greedy, even = (distribution.probabilities(each) for each in (params, distribution.masked(0 * params, mask)))
        return distribution.masked(((1 - epsilon) * greedy + epsilon * even + 1e-35).log(), mask)


class ActorCritic(CriticModel):
    """A deterministic actor gives only means, and `exploration` is their deviation."""

    def policy(self, features: Tensor, mask: Tensor) -> Tensor:
        output = self.actor(features)
        if self.deterministic:
            return self.distribution.with_deviation(output, self.exploration)
        return self.distribution.masked(output, mask)

    def _add_actor(self, features: int, config: ModelConfig) -> None:
        self.deterministic, distribution = config.deterministic, self.distribution
        if self.deterministic and distribution.choices:
            raise ConfigError(f"ddpg and td3 need continuous actions, not {self.interface.actions.space}; use sac.")
        outputs = distribution.size if self.deterministic else distribution.params
        self.actor = Perceptron(features, config.hidden, config.layers, 1, outputs)
        if not self.deterministic:
            self.log_temperature = nn.Parameter(torch.zeros(1))
