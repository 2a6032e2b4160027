"""Stochastic MuZero's model (Antonoglou et al. 2022): an action leads to an afterstate, and chance to a state."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from zero.config import LearnConfig, ModelConfig
from zero.model.encoders import ObservationEncoder
from zero.model.heads import hidden_layer, zeroed
from zero.model.muzero import Chains, RecurrentModel
from zero.model.predictor import Columns, Prediction, Unrolled

# Each step also pulls the code after its own towards what happened, so that no code stays out of reach.
SPARE_CODE_WEIGHT = 0.05


class StochasticModel(RecurrentModel):
    """Outcomes are learned codes. A step's code is the one that best predicts the latent that followed.

    The last float of a memory is 1 at an afterstate, whose value is that of the action just taken.
    """

    def _add_body(self, encoder: ObservationEncoder, config: ModelConfig) -> None:
        super()._add_body(encoder, config)
        self.outcomes, self.memory_size = config.chance_outcomes, self.memory_size + 1
        self.codebook = nn.Parameter(torch.empty(self.outcomes, config.width).uniform_(-1, 1))
        self.chance = nn.Sequential(hidden_layer(config), zeroed(config.hidden, self.outcomes))
        self.dynamics.head.reset_parameters()  # from zero, every code would predict the same

    def half_step(self, memory: Tensor, action: Tensor, code: Tensor) -> tuple[Tensor, Prediction, Sequence[Tensor]]:
        """From a state by `action`, or from an afterstate by the outcome `code` [N]; a batch can mix the two.

        Besides what `imagine` gives, the sequence says whether chance moves next, and holds its logits.
        """
        memory, flag = memory[:, :-1], memory[:, -1:]
        state, after = memory[:, : self.width], flag > 0
        outcome = self._outcome(state, code)
        resolved, reward = self._advance(memory, outcome)
        afterstate = self.transition(state + self.action_encoder(action))
        acted = torch.cat([afterstate, memory[:, self.width :]], 1) if self.prefix else afterstate
        memory = torch.where(after, resolved, acted)
        output = self.tower(memory[:, : self.width])
        ahead = reward, self._continues(outcome), ~after.view(-1), self.chance(output)
        return torch.cat([memory, 1 - flag], 1), self.predict(output), ahead

    def losses(self, unrolled: Unrolled, column: Columns, config: LearnConfig) -> dict[str, Tensor]:
        assert isinstance(unrolled, Chains) and unrolled.code is not None
        afterstate, code = unrolled.state, unrolled.code
        output, fixed = self.tower(afterstate), afterstate.detach()
        spare = (code + 1) % self.outcomes
        pull = self.dynamics.loss(fixed, self._outcome(fixed, spare), unrolled.next_state)
        chance = functional.cross_entropy(self.chance(output), code, reduction="none")
        return super().losses(unrolled, column, config) | {
            "chance": chance + SPARE_CODE_WEIGHT * self._next_state_weight(config) * pull,
            "afterstate": self.value.loss(self.value(self.value_hidden(output)), column("return")),
        }

    def cost_value_loss(self, unrolled: Unrolled, column: Columns) -> Tensor:
        assert isinstance(unrolled, Chains)
        after = self.cost_value(self.cost_hidden(self.tower(unrolled.state)))
        return super().cost_value_loss(unrolled, column) + self.cost_value.loss(after, column("cost_return"))

    def _outcome(self, afterstate: Tensor, code: Tensor) -> Tensor:
        return self.outcome_hidden(afterstate + functional.embedding(code, self.codebook))

    def _train_step(self, state: Tensor, token: Tensor, following: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        afterstate = self.transition(state + token)
        with torch.no_grad():
            each = afterstate[:, None]
            code = self.dynamics.loss(each, self.outcome_hidden(each + self.codebook), following[:, None]).argmin(1)
        return afterstate, self._outcome(afterstate, code), code
