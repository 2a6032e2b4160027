"""Stochastic MuZero's model (Antonoglou et al. 2022): an action leads to an afterstate, and chance to a state."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from zero.config import LearnConfig, ModelConfig
from zero.model.base import Columns, Prediction, Unrolled
from zero.model.encoders import ObservationEncoder
from zero.model.heads import hidden_layer, zeroed
from zero.model.muzero import Chains, RecurrentModel

COMMITMENT_WEIGHT = 0.25


@dataclass
class ChanceChains(Chains):
    code_logits: Tensor  # which outcome each step had, as judged from the observation that followed


class StochasticModel(RecurrentModel):
    """Outcomes are learned codes. One transition network takes both half-steps, so a batch of leaves can mix them.

    The last float of a memory is 1 at an afterstate, whose value is that of the action just taken.
    """

    def _add_body(self, encoder: ObservationEncoder, config: ModelConfig) -> None:
        super()._add_body(encoder, config)
        self.outcomes, self.memory_size = config.chance_outcomes, self.memory_size + 1
        self.codebook = nn.Parameter(torch.empty(self.outcomes, config.width).uniform_(-1, 1))
        self.coder = nn.Sequential(
            nn.Linear(2 * config.width, config.hidden), nn.ReLU(), nn.Linear(config.hidden, self.outcomes)
        )
        self.chance = nn.Sequential(hidden_layer(config), zeroed(config.hidden, self.outcomes))

    def half_step(self, memory: Tensor, action: Tensor, code: Tensor) -> tuple[Tensor, Prediction, Sequence[Tensor]]:
        """From a state by `action`, or from an afterstate by the outcome `code` [N].

        Besides what `imagine` gives, the sequence says whether chance moves next, and holds its logits.
        """
        after = memory[:, -1:] > 0
        token = torch.where(after, functional.embedding(code, self.codebook), self.action_encoder(action))
        moved, prediction, reward, continues, output = self._imagine(memory, token)
        # A value prefix sums whole steps, so it stands still on the way to an afterstate.
        carried = torch.where(after, moved[:, self.width :], memory[:, self.width : -1])
        parts = [moved[:, : self.width], *([carried] if self.prefix else []), 1 - memory[:, -1:]]
        return torch.cat(parts, 1), prediction, (reward, continues, ~after.view(-1), self.chance(output))

    def losses(self, unrolled: Unrolled, column: Columns, config: LearnConfig) -> dict[str, Tensor]:
        assert isinstance(unrolled, ChanceChains)
        output, logits = self.tower(unrolled.state), unrolled.code_logits
        code = logits.argmax(-1)
        commitment = (logits.softmax(-1) - functional.one_hot(code, self.outcomes)).square().sum(-1)
        chance = functional.cross_entropy(self.chance(output), code, reduction="none")
        return super().losses(unrolled, column, config) | {
            "chance": chance + COMMITMENT_WEIGHT * commitment,
            "afterstate": self.value.loss(self.value(self.value_hidden(output)), column("return")),
        }

    def _train_step(self, state: Tensor, token: Tensor, following: Tensor) -> tuple[Tensor, ...]:
        afterstate = self.dynamics.predict(state, self._outcome(state, token))
        logits = self.coder(torch.cat([afterstate, following], 1).detach())
        soft = logits.softmax(-1)
        # The likeliest code goes forward, and the gradient goes back through all of them.
        code = functional.one_hot(soft.argmax(-1), self.outcomes) + (soft - soft.detach())
        return afterstate, self._outcome(afterstate, code @ self.codebook), logits

    def _gather(self, chains: Chains, others: list[Tensor]) -> Chains:
        return ChanceChains(**vars(chains), code_logits=others[0])
