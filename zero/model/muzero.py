"""The recurrent latent model of MuZero (Schrittwieser et al. 2020), with EfficientZero's value prefix as an option."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from zero.config import ModelConfig
from zero.model.base import Prediction
from zero.model.dynamics import LatentDynamics
from zero.model.encoders import ActionEncoder, ObservationEncoder
from zero.model.tower import Tower
from zero.model.value_prefix import ValuePrefix
from zero.model.world_model import Transitions, WorldModel

# Each step back through the dynamics passes on this share of the gradient, as in the paper.
GRADIENT_KEPT = 0.5


@dataclass
class Chains(Transitions):
    starts: Tensor  # [N, T], where a state came from an observation and not from the step before


class RecurrentModel(WorldModel):
    """A state is read from one observation. In training a sequence is imagined from its first observation alone.

    A memory holds the state, and then what the value prefix carries.
    """

    def _add_body(self, encoder: ObservationEncoder, config: ModelConfig) -> None:
        self.dynamics = LatentDynamics(encoder, config)
        self.action_encoder = ActionEncoder(self.distribution, config.width)
        self.transition, self.tower = Tower(config), Tower(config)
        self.prefix = ValuePrefix(config) if config.value_prefix else None
        self.memory_size = config.width + (self.prefix.size if self.prefix else 0)

    def observe(
        self, memory: Tensor, action: Tensor, step: Tensor, observation: Sequence[Tensor]
    ) -> tuple[Tensor, Prediction]:
        state = self.dynamics.state(observation)
        return nn.functional.pad(state, (0, self.memory_size - self.width)), self._predict(self.tower(state))

    def imagine(self, memory: Tensor, action: Tensor) -> tuple[Tensor, Prediction, Tensor, Tensor]:
        return self._imagine(memory, self.action_encoder(action))[:4]

    def unroll(self, observation: Sequence[Tensor], action: Tensor, step: Tensor) -> Chains:
        count, rows = step.shape
        seen = self.dynamics.state([leaf.flatten(0, 1) for leaf in observation]).view(count, rows, -1)
        tokens = self.action_encoder(action[:, :-1].flatten(0, 1)).view(count, rows - 1, -1)
        starts = step[:, :-1] == 0
        starts[:, 0] = True
        observed, steps = seen.unbind(1), []
        state = observed[0]
        for t, token in enumerate(tokens.unbind(1)):
            state = torch.where(starts[:, t, None], observed[t], state)
            steps.append((state, *self._train_step(state, token, observed[t + 1])))
            if t < rows - 2:
                state = self.dynamics.predict(*steps[-1][1:3])
                state = state.detach().lerp(state, GRADIENT_KEPT)
        imagined, before, outcome, *others = (torch.stack(part, 1).flatten(0, 1) for part in zip(*steps, strict=True))
        both = self._predict(self.tower(torch.cat([seen[:, :-1].flatten(0, 1), imagined])))
        halves = zip(*((None, None) if field is None else field.chunk(2) for field in both), strict=True)
        real, dreamt = (Prediction(*half) for half in halves)
        return self._gather(Chains(real, dreamt, outcome, before, seen[:, 1:].flatten(0, 1), starts), others)

    def cover(self, reward: np.ndarray) -> None:
        super().cover(reward * (self.prefix.horizon if self.prefix else 1))

    def _outcome(self, state: Tensor, token: Tensor) -> Tensor:
        return self.outcome_hidden(self.transition(state + token))

    def _imagine(self, memory: Tensor, token: Tensor) -> tuple[Tensor, Prediction, Tensor, Tensor, Tensor]:
        """What `imagine` returns, and the tower's output."""
        state = memory[:, : self.width]
        outcome = self._outcome(state, token)
        following = state = self.dynamics.predict(state, outcome)
        if self.prefix:
            reward, carried = self.prefix(outcome, memory[:, self.width : self.width + self.prefix.size], self.reward)
            following = torch.cat([state, carried], 1)
        else:
            reward = self.reward.mean(self.reward(outcome))
        output = self.tower(state)
        return following, self._predict(output), reward, self._continues(outcome), output

    def _train_step(self, state: Tensor, token: Tensor, following: Tensor) -> tuple[Tensor, ...]:
        """The state that the next is predicted from, the outcome, and anything more that `_gather` wants."""
        return state, self._outcome(state, token)

    def _gather(self, chains: Chains, others: list[Tensor]) -> Chains:
        return chains

    def _reward_loss(self, unrolled: Transitions, reward: Tensor) -> Tensor:
        if not self.prefix:
            return super()._reward_loss(unrolled, reward)
        assert isinstance(unrolled, Chains)
        hidden, total = self.prefix.unroll(unrolled.outcome, reward, unrolled.starts)
        return self.reward.loss(self.reward(hidden), total)
