"""What every learned model of the environment adds: rewards, endings, turns and next states."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from torch import Tensor
from torch.nn import functional

from zero.config import LearnConfig, ModelConfig
from zero.model.dynamics import Dynamics
from zero.model.heads import BinnedHead, hidden_layer, zeroed
from zero.model.predictor import Columns, Prediction, Predictor, Unrolled

REWARD_BIN_RATIO = 1.35
# Successive images differ little, so their latents' error is small beside the other losses. Elsewhere such a weight
# makes the encoder drop whatever cannot be predicted, such as a card just dealt.
IMAGE_LATENT_WEIGHT = 10.0


@dataclass
class Transitions(Unrolled):
    outcome: Tensor  # the hidden layer that reward and termination are read from
    state: Tensor
    next_state: Tensor
    change: Tensor  # what the dynamics predict the next state from


class WorldModel(Predictor):
    dynamics: Dynamics

    @abstractmethod
    def imagine(self, memory: Tensor, action: Tensor) -> tuple[Tensor, Prediction, Tensor, Tensor]:
        """Predict what `action` leads to. Also returns its reward, net of any cost, and what `_continues` does."""

    @abstractmethod
    def features_of(self, memory: Tensor) -> Tensor:
        """What any critics read at this state."""

    def q(self, memory: Tensor, action: Tensor) -> Tensor:
        """The critics' estimate of `action`, net of any cost."""
        assert self.critics
        return self.net(self.critics.estimates(self.features_of(memory), self.critics.taken(action)))

    def fit(self, observation: Sequence[Tensor], acted: Tensor) -> None:
        self.dynamics.fit(observation, acted)

    def cover(self, reward: np.ndarray, cost: np.ndarray | None = None) -> None:
        self.reward.cover(float(np.abs(reward).max()))
        if cost is not None:
            self.cost.cover(float(np.abs(cost).max()))

    def losses(self, unrolled: Unrolled, column: Columns, config: LearnConfig) -> dict[str, Tensor]:
        assert isinstance(unrolled, Transitions)
        outcome, legal = unrolled.outcome, (unrolled.imagined or unrolled.prediction).legal_logits
        losses = {
            "reward": self._reward_loss(unrolled, column("reward")),
            "termination": _binary_loss(self.termination(outcome).view(-1), column("terminated")),
        }
        if weight := self._next_state_weight(config):
            losses["next_state"] = weight * self.dynamics.loss(unrolled.state, unrolled.change, unrolled.next_state)
        if self.multiplier is not None:
            losses["cost"] = self.cost.loss(self.cost(outcome), column("cost"))
        if self.turn is not None:
            losses["turn"] = _binary_loss(self.turn(outcome).view(-1), column("passed"))
        if legal is not None:
            losses["legal"] = _binary_loss(legal, column("mask")).mean(-1)
        return losses

    def least_noise(self) -> float:
        return self.dynamics.noise * self.reward.reach.item()

    def _add_hidden_layers(self, config: ModelConfig) -> None:
        super()._add_hidden_layers(config)
        self.outcome_hidden = hidden_layer(config)

    def _add_outputs(self, config: ModelConfig) -> None:
        super()._add_outputs(config)
        self.reward = BinnedHead(self._reward_inputs(config), REWARD_BIN_RATIO, config.spare_bins)
        self.termination = zeroed(config.hidden, 1)
        self.turn = zeroed(config.hidden, 1) if self.interface.two_players else None

    def _reward_inputs(self, config: ModelConfig) -> int:
        return config.hidden

    def _add_costs(self, config: ModelConfig) -> None:
        super()._add_costs(config)
        self.cost = BinnedHead(config.hidden, REWARD_BIN_RATIO, config.spare_bins)

    def _net(self, reward: Tensor, outcome: Tensor) -> Tensor:
        return reward if self.multiplier is None else self.multiplier.net(reward, self.cost.mean(self.cost(outcome)))

    def _next_state_weight(self, config: LearnConfig) -> float:
        if config.latent_coef is not None:
            return config.latent_coef
        return IMAGE_LATENT_WEIGHT if self.interface.observations.has_image else 1.0

    def _reward_loss(self, unrolled: Transitions, reward: Tensor) -> Tensor:
        return self.reward.loss(self.reward(unrolled.outcome), reward)

    def _continues(self, outcome: Tensor) -> Tensor:
        """The expected sign [N] of the next value: 0 if the episode ends, -1 if the turn passes, and else 1."""
        continues = (-self.termination(outcome)).sigmoid()
        return (continues if self.turn is None else continues * (self.turn(outcome) / -2).tanh()).view(-1)


def _binary_loss(logits: Tensor, flags: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(logits, flags.float(), reduction="none")
