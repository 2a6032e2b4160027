"""The UniZero world model: a transformer over two tokens a step, the observation and then the action."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from zero.config import ModelConfig
from zero.model.dynamics import VectorDynamics, build_dynamics
from zero.model.encoders import ActionEncoder, ObservationEncoder
from zero.model.predictor import Prediction
from zero.model.transformer import Transformer
from zero.model.world_model import Transitions, WorldModel


class TransformerModel(WorldModel):
    """A memory holds its step in the episode, its state and latent, each layer's recent keys and values and, for any
    critics, its features.
    """

    def _add_body(self, encoder: ObservationEncoder, config: ModelConfig) -> None:
        self.dynamics = build_dynamics(encoder, self.distribution, config)
        self.anchored = isinstance(self.dynamics, VectorDynamics)
        self.direct_features = self.dynamics.size if self.anchored and config.critics else 0
        self.action_encoder = ActionEncoder(self.distribution, config.width)
        self.transformer = Transformer(config)
        self.burn_in = config.layers * (config.context - 1)
        self._cache_size = math.prod(self.transformer.cache_shape)
        self._layout = [1, self.dynamics.size, config.width, *[self._cache_size] * config.layers]
        self._layout += [self.direct_features + config.width] if config.critics else []
        self.memory_size = sum(self._layout)

    def observe(
        self, memory: Tensor, action: Tensor, step: Tensor, observation: Sequence[Tensor]
    ) -> tuple[Tensor, Prediction]:
        _, _, last_latent, caches = self._unpack(memory)
        state = self.dynamics.state(observation)
        latent, step = self.dynamics.latent(state), step[:, None]
        tokens = torch.cat([self._action_token(last_latent, action), latent], 1).view(-1, self.width)
        position = torch.cat([2 * step - 1, 2 * step], 1).relu()
        output, caches = self.transformer(tokens, position, caches, tokens=2, outputs=1)
        return self._arrive(step, state, latent, caches, output)

    def imagine(self, memory: Tensor, action: Tensor) -> tuple[Tensor, Prediction, Tensor, Tensor]:
        step, state, latent, caches = self._unpack(memory)
        output, caches = self.transformer(self._action_token(latent, action), 2 * step + 1, caches, 1, 1)
        outcome, change = self.dynamics.effect(state, action, self.outcome_hidden(output))
        state = self.dynamics.predict(state, change)
        latent = self.dynamics.latent(state)
        output, caches = self.transformer(latent, 2 * step + 2, caches, 1, 1)
        reward, continues = self._net(self.reward.mean(self.reward(outcome)), outcome), self._continues(outcome)
        return *self._arrive(step + 1, state, latent, caches, output), reward, continues

    def features_of(self, memory: Tensor) -> Tensor:
        return memory[:, -self._layout[-1] :]

    def unroll(self, observation: Sequence[Tensor], action: Tensor, step: Tensor) -> Transitions:
        state = self._states(observation)
        features, acted = self._attend(state[:, :-1], action[:, :-1], step[:, :-1])
        now, taken = (column[:, self.burn_in : -1].flatten(0, 1) for column in (state, action))
        outcome, change = self.dynamics.effect(now, taken, self.outcome_hidden(acted))
        # An imagined state stands in for an observed one, so what is read from it needs no training of its own.
        return Transitions(
            self.predict(features), None, outcome, now, state[:, self.burn_in + 1 :].flatten(0, 1), change
        )

    def summarise(self, observation: Sequence[Tensor], action: Tensor, step: Tensor) -> Tensor:
        return self._attend(self._states(observation), action, step)[0]

    def _states(self, observation: Sequence[Tensor]) -> Tensor:
        return self.dynamics.state([leaf.flatten(0, 1) for leaf in observation]).unflatten(0, observation[0].shape[:2])

    def _attend(self, state: Tensor, action: Tensor, step: Tensor) -> tuple[Tensor, Tensor]:
        """Of each step after the burn-in: its features, and the transformer's output at its action."""
        count, rows = step.shape
        latent = self.dynamics.latent(state.flatten(0, 1))
        tokens = torch.cat([latent, self._action_token(latent, action.flatten(0, 1))], 1).view(-1, self.width)
        position = torch.stack([2 * step, 2 * step + 1], 2).view(count, -1)
        output, _ = self.transformer(tokens, position, None, 2 * rows, 2 * (rows - self.burn_in))
        seen, acted = output.view(-1, 2, self.width).unbind(1)
        return self._features(state[:, self.burn_in :].flatten(0, 1), seen), acted

    def _features(self, state: Tensor, output: Tensor) -> Tensor:
        if self.direct_features and isinstance(self.dynamics, VectorDynamics):
            return torch.cat([self.dynamics.normaliser(state), output], 1)
        return output

    def _action_token(self, latent: Tensor, action: Tensor) -> Tensor:
        # With the latent added, a step's outcome needs no attention to be predicted.
        return latent + self.action_encoder(action)

    def _unpack(self, memory: Tensor) -> tuple[Tensor, Tensor, Tensor, list[Tensor]]:
        step, state, latent, *rest = memory.split(self._layout, 1)
        caches = rest[: len(self.transformer.blocks)]
        return step, state, latent, [cache.reshape(-1, *self.transformer.cache_shape) for cache in caches]

    def _arrive(
        self, step: Tensor, state: Tensor, latent: Tensor, caches: list[Tensor], output: Tensor
    ) -> tuple[Tensor, Prediction]:
        features = self._features(state, output)
        parts = [step, state, latent, *(cache.reshape(-1, self._cache_size) for cache in caches)]
        return torch.cat([*parts, features] if self.critics else parts, 1), self.predict(features)
