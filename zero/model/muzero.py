"""The recurrent latent model of MuZero (Schrittwieser et al. 2020), with EfficientZero's value prefix as an option."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from zero.config import ModelConfig
from zero.model.dynamics import LatentDynamics
from zero.model.encoders import ActionEncoder, ObservationEncoder
from zero.model.predictor import Prediction
from zero.model.tower import Tower
from zero.model.value_prefix import ValuePrefix
from zero.model.world_model import Transitions, WorldModel

# Each step back through the dynamics passes on this share of the gradient, as in the paper.
GRADIENT_KEPT = 0.5


@dataclass
class Chains(Transitions):
    starts: Tensor  # [N, T], where a state came from an observation and not from the step before
    code: Tensor | None  # of chance's outcome at each step


class RecurrentModel(WorldModel):
    """A state is read from one observation. In training a sequence is imagined from its first observation alone.

    A memory holds the state, and then what the value prefix carries.
    """

    dynamics: LatentDynamics

    def _add_body(self, encoder: ObservationEncoder, config: ModelConfig) -> None:
        self.dynamics = LatentDynamics(encoder, config)
        self.action_encoder = ActionEncoder(self.distribution, config.width)
        self.transition, self.tower = Tower(config), Tower(config)
        wanted = self.interface.observations.has_image if config.value_prefix is None else config.value_prefix
        self.prefix = ValuePrefix(config) if wanted else None
        self.memory_size = config.width + (self.prefix.size if self.prefix else 0)

    def observe(
        self, memory: Tensor, action: Tensor, step: Tensor, observation: Sequence[Tensor]
    ) -> tuple[Tensor, Prediction]:
        state = self.dynamics.state(observation)
        return nn.functional.pad(state, (0, self.memory_size - self.width)), self.predict(self.tower(state))

    def imagine(self, memory: Tensor, action: Tensor) -> tuple[Tensor, Prediction, Tensor, Tensor]:
        outcome = self._acted(memory[:, : self.width], self.action_encoder(action))
        memory, reward = self._advance(memory, outcome)
        return memory, self.predict(self.features_of(memory)), reward, self._continues(outcome)

    def features_of(self, memory: Tensor) -> Tensor:
        return self.tower(memory[:, : self.width])

    def unroll(self, observation: Sequence[Tensor], action: Tensor, step: Tensor) -> Chains:
        count, rows = step.shape
        seen = self.dynamics.state([leaf.flatten(0, 1) for leaf in observation]).view(count, rows, -1)
        tokens = self.action_encoder(action[:, :-1].flatten(0, 1)).view(count, rows - 1, -1)
        starts = step[:, :-1] == 0
        starts[:, 0] = True
        observed, steps, codes = seen.unbind(1), [], []
        state = observed[0]
        for t, token in enumerate(tokens.unbind(1)):
            state = torch.where(starts[:, t, None], observed[t], state)
            before, outcome, code = self._train_step(state, token, observed[t + 1])
            steps.append((state, before, outcome))
            codes += [] if code is None else [code]
            if t < rows - 2:
                state = self.dynamics.predict(before, outcome)
                state = state.detach().lerp(state, GRADIENT_KEPT)
        imagined, before, outcome = (torch.stack(part, 1).flatten(0, 1) for part in zip(*steps, strict=True))
        both = self.predict(self.tower(torch.cat([seen[:, :-1].flatten(0, 1), imagined])))
        halves = zip(*((None, None) if field is None else field.chunk(2) for field in both), strict=True)
        real, dreamt = (Prediction(*half) for half in halves)
        code = torch.stack(codes, 1).view(-1) if codes else None
        return Chains(real, dreamt, outcome, before, seen[:, 1:].flatten(0, 1), outcome, starts, code)

    def summarise(self, observation: Sequence[Tensor], action: Tensor, step: Tensor) -> Tensor:
        return self.tower(self.dynamics.state([leaf.flatten(0, 1) for leaf in observation]))

    def cover(self, reward: np.ndarray, cost: np.ndarray | None = None) -> None:
        super().cover(reward * (self.prefix.horizon if self.prefix else 1), cost)

    def least_noise(self) -> float:
        return super().least_noise() / (self.prefix.horizon if self.prefix else 1)

    def _reward_inputs(self, config: ModelConfig) -> int:
        return config.width if self.prefix else config.hidden

    def _advance(self, memory: Tensor, outcome: Tensor) -> tuple[Tensor, Tensor]:
        """The next memory, and the reward on the way."""
        state = self.dynamics.predict(memory[:, : self.width], outcome)
        if not self.prefix:
            return state, self._net(self.reward.mean(self.reward(outcome)), outcome)
        reward, carried = self.prefix(outcome, memory[:, self.width :], self.reward)
        return torch.cat([state, carried], 1), self._net(reward, outcome)

    def _train_step(self, state: Tensor, token: Tensor, following: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        """The state that the next is predicted from, the outcome, and what chance did, if that is modelled."""
        return state, self._acted(state, token), None

    def _acted(self, state: Tensor, token: Tensor) -> Tensor:
        return self.outcome_hidden(self.transition(state + token))

    def _reward_loss(self, unrolled: Transitions, reward: Tensor) -> Tensor:
        if not self.prefix:
            return super()._reward_loss(unrolled, reward)
        assert isinstance(unrolled, Chains)
        hidden, total = self.prefix.unroll(unrolled.outcome, reward, unrolled.starts)
        return self.reward.loss(self.reward(hidden), total)
