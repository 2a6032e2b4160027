"""The UniZero world model: a transformer over two tokens a step, the observation and then the action."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from zero.config import ModelConfig
from zero.env.interface import Interface
from zero.model.dynamics import build_dynamics
from zero.model.encoders import ActionEncoder, ObservationEncoder
from zero.model.heads import BinnedHead, MeanHead, zeroed
from zero.model.transformer import Transformer


class Prediction(NamedTuple):
    """What an observation's token says."""

    params: Tensor  # of the action distribution, before any mask
    value_output: Tensor
    legal_logits: Tensor | None  # the tree's stand-in for masks, which imagined states do not have


class Unrolled(NamedTuple):
    """The N * T trained steps of a batch of sequences."""

    prediction: Prediction
    outcome: Tensor  # the hidden layer that reward, termination and the next state are read from
    state: Tensor
    next_state: Tensor


class WorldModel(nn.Module):
    """`observe` and `imagine` take one step from a cache; `unroll` runs sequences without one, to learn.

    The cache of one environment or tree node is a row of `memory_size` floats: its step in the episode, its
    state and latent, and each layer's recent keys and values. A row of zeros starts an episode.
    """

    value_error: Tensor

    def __init__(self, interface: Interface, config: ModelConfig, encoder: nn.Module | None = None):
        super().__init__()
        self.interface, self.width = interface, config.width
        self.has_custom_encoder = encoder is not None
        self.distribution = interface.actions.distribution
        self.dynamics = build_dynamics(ObservationEncoder(interface.observations, config, encoder), config)
        self.action_encoder = ActionEncoder(self.distribution, config.width)
        self.transformer = Transformer(config)
        self.policy_hidden, self.value_hidden, self.outcome_hidden = (
            nn.Sequential(nn.Linear(config.width, config.hidden), nn.ReLU()) for _ in range(3)
        )
        self.policy = zeroed(config.hidden, self.distribution.params)
        self.legal = zeroed(config.hidden, self.distribution.logits) if interface.masked else None
        self.value = MeanHead(config.hidden) if config.value == "mean" else BinnedHead(config.hidden, ratio=1.2)
        self.reward = BinnedHead(config.hidden, ratio=1.35)
        self.termination = zeroed(config.hidden, 1)
        # The running RMS error of the value: the scale below which differences in q are noise.
        self.register_buffer("value_error", torch.zeros(1))
        # How many steps before a step can affect its outputs.
        self.burn_in = config.layers * (config.context - 1)
        caches = [math.prod(self.transformer.cache_shape)] * config.layers
        self._layout = [1, self.dynamics.size, config.width, *caches]
        self.memory_size = sum(self._layout)
        self.eval()  # a user's encoder must give the same outputs when acting and when learning

    @property
    def device(self) -> torch.device:
        return self.value_error.device

    def observe(
        self, memory: Tensor, action: Tensor, step: Tensor, observation: Sequence[Tensor]
    ) -> tuple[Tensor, Prediction]:
        """Take in the last `action` and the `observation` it led to, at `step` [N] of the episode.

        At step 0 the memory and the action are ignored.
        """
        _, _, last_latent, caches = self._unpack(memory)
        state = self.dynamics.state(observation)
        latent, step = self.dynamics.latent(state), step[:, None]
        tokens = torch.cat([self._action_token(last_latent, action), latent], 1).view(-1, self.width)
        position = torch.cat([2 * step - 1, 2 * step], 1).relu()
        output, caches = self.transformer(tokens, position, caches, tokens=2, outputs=1)
        return self._pack(step, state, latent, caches), self._predict(output)

    def imagine(self, memory: Tensor, action: Tensor) -> tuple[Tensor, Prediction, Tensor, Tensor]:
        """Predict what `action` leads to. Also returns its reward and the chance that the episode goes on."""
        step, state, latent, caches = self._unpack(memory)
        output, caches = self.transformer(self._action_token(latent, action), 2 * step + 1, caches, 1, 1)
        outcome = self.outcome_hidden(output)
        state = self.dynamics.predict(state, outcome)
        latent = self.dynamics.latent(state)
        output, caches = self.transformer(latent, 2 * step + 2, caches, 1, 1)
        reward, continues = self.reward.mean(self.reward(outcome)), (-self.termination(outcome)).sigmoid()
        return self._pack(step + 1, state, latent, caches), self._predict(output), reward, continues.view(-1)

    def unroll(self, observation: Sequence[Tensor], action: Tensor, step: Tensor) -> Unrolled:
        """Every input is [N, burn_in + T + 1, ...]: the context, T steps to train, and the step after."""
        count, rows = step.shape
        state = self.dynamics.state([leaf.flatten(0, 1) for leaf in observation]).view(count, rows, -1)
        latent = self.dynamics.latent(state[:, :-1].flatten(0, 1))
        tokens = torch.cat([latent, self._action_token(latent, action[:, :-1].flatten(0, 1))], 1)
        position = torch.stack([2 * step[:, :-1], 2 * step[:, :-1] + 1], 2).view(count, -1)
        trained = rows - 1 - self.burn_in
        output, _ = self.transformer(tokens.view(-1, self.width), position, None, 2 * (rows - 1), 2 * trained)
        seen, acted = output.view(-1, 2, self.width).unbind(1)
        now, following = state[:, self.burn_in : -1], state[:, self.burn_in + 1 :]
        return Unrolled(self._predict(seen), self.outcome_hidden(acted), now.flatten(0, 1), following.flatten(0, 1))

    def losses(self, unrolled: Unrolled, reward: Tensor, terminated: Tensor, mask: Tensor) -> dict[str, Tensor]:
        """The losses of the model of the environment, for each step."""
        outcome, legal = unrolled.outcome, unrolled.prediction.legal_logits
        binary = functional.binary_cross_entropy_with_logits
        losses = {
            "reward": self.reward.loss(self.reward(outcome), reward),
            "termination": binary(self.termination(outcome).view(-1), terminated.float(), reduction="none"),
            "next_state": self.dynamics.loss(unrolled.state, outcome, unrolled.next_state),
        }
        if legal is not None:
            losses["legal"] = binary(legal, mask.float(), reduction="none").mean(-1)
        return losses

    def _action_token(self, latent: Tensor, action: Tensor) -> Tensor:
        # With the latent added, a step's outcome needs no attention to be predicted.
        return latent + self.action_encoder(action)

    def _predict(self, output: Tensor) -> Prediction:
        hidden = self.policy_hidden(output)
        legal = None if self.legal is None else self.legal(hidden)
        return Prediction(self.policy(hidden), self.value(self.value_hidden(output)), legal)

    def _unpack(self, memory: Tensor) -> tuple[Tensor, Tensor, Tensor, list[Tensor]]:
        step, state, latent, *caches = memory.split(self._layout, 1)
        return step, state, latent, [cache.reshape(-1, *self.transformer.cache_shape) for cache in caches]

    def _pack(self, step: Tensor, state: Tensor, latent: Tensor, caches: list[Tensor]) -> Tensor:
        return torch.cat([step, state, latent, *(cache.reshape(-1, self._layout[-1]) for cache in caches)], 1)
