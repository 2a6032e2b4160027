"""The model calls of a search, each one module so that it can be exported whole."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from zero.config import Config
from zero.model.predictor import Prediction, Predictor
from zero.model.stochastic import StochasticModel
from zero.model.world_model import WorldModel

# ONNX Runtime's sigmoid and tanh can pass 1 by a rounding error, and the tree refuses such a discount.
MAX_DISCOUNT = 1 - 1e-6
# A choice that the policy has given up would never be sampled again. So in this share of training's samples one of
# the choices is drawn evenly from the legal ones.
EVEN_SHARE = 0.15


class Node(nn.Module):
    """A node's K actions and their priors: every action of one small Discrete, or else samples.

    Samples are already distributed like the policy, so their prior is uniform (Hubert et al. 2021).
    """

    def __init__(self, model: Predictor, config: Config):
        super().__init__()
        self.model, self.prior_weight, self.discount = (
            model,
            config.search.prior_weight,
            min(config.discount, MAX_DISCOUNT),
        )
        self.sampled = not model.interface.listed
        self.count = config.search.candidates if self.sampled else model.distribution.logits

    def expand(self, params: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """The actions [N, K, size] and their logits [N, K]."""
        if self.sampled:
            actions = self.model.distribution.sample(params, noise)
            return actions, torch.zeros_like(actions[:, :, 0])
        every = torch.arange(self.count, dtype=params.dtype, device=params.device)
        return (0 * params + every)[:, :, None], params * self.prior_weight


class RootStep(Node):
    """Returns the fields of a `View`. A sample's logit is the log of its weight in a target of the policy."""

    def forward(
        self, memory: Tensor, action: Tensor, step: Tensor, mask: Tensor, noise: Tensor, *observation: Tensor
    ) -> tuple[Tensor, ...]:
        memory, prediction = self.model.observe(memory, action, step, observation)
        params = self.model.distribution.masked(prediction.params, mask)
        actions, logits = self.expand(params, noise)
        if self.sampled and self.model.distribution.choices:
            logits = self._log_ratio(params, mask, actions)
        return memory, self.model.search_values(prediction, params), actions, logits

    def _log_ratio(self, params: Tensor, mask: Tensor, actions: Tensor) -> Tensor:
        """Of the prior that a search of all actions would have, to the proposal (Hubert et al. 2021, section 5)."""
        distribution = self.model.distribution
        factors, most = len(distribution.choices), max(distribution.choices)
        log_policy = distribution.log_probabilities(params).gather(2, actions[..., :factors].long().transpose(1, 2))
        even = EVEN_SHARE / factors / mask.reshape(-1, factors, most).float().sum(2, keepdim=True)
        proposal = (1 - EVEN_SHARE / factors) * log_policy.exp() + even
        return (self.prior_weight * log_policy - proposal.log()).sum(1)


class LeafStep(Node):
    """Returns the fields of an `mcts.Step`. A node's state is its memory, and then any sampled actions."""

    model: WorldModel

    def forward(self, state: Tensor, choice: Tensor, noise: Tensor) -> tuple[Tensor, ...]:
        memory, prediction, reward, continues = self.model.imagine(*self._pick(state, choice))
        return reward, self.discount * continues, *self._arrive(memory, prediction, noise)

    def _pick(self, state: Tensor, choice: Tensor) -> tuple[Tensor, Tensor]:
        if not self.sampled:
            return state, choice[:, None]
        size = self.model.distribution.size
        memory, actions = state.split([self.model.memory_size, self.count * size], 1)
        return memory, actions.gather(1, choice[:, None].long() * size + torch.arange(size, device=state.device))

    def _arrive(self, memory: Tensor, prediction: Prediction, noise: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        params = self.model.imagined_params(prediction)
        value, (actions, logits) = (
            self.model.net(self.model.search_values(prediction, params)),
            self.expand(params, noise),
        )
        return logits, value, torch.cat([memory, actions.flatten(1)], 1) if self.sampled else memory


class CriticLeafStep(LeafStep):
    """An action's return is a mixture: the critics' Q, and with the model's `trust` the imagined reward and what
    follows it. Along a path that makes a lambda-return, in which deeper steps count for less.

    Below the root a sampled space has the policy's likeliest action alone, so each visit looks one step further.
    """

    def forward(self, state: Tensor, choice: Tensor, noise: Tensor) -> tuple[Tensor, ...]:
        memory, action = self._pick(state, choice)
        q, trust = self.model.q(memory, action), self.model.trust.weight
        memory, prediction, reward, continues = self.model.imagine(memory, action)
        return q + trust * (reward - q), trust * self.discount * continues, *self._arrive(memory, prediction, noise)

    def expand(self, params: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        if not self.sampled:
            return super().expand(params, noise)
        likeliest, logits = super().expand(params, 0 * noise[:, :1])
        return likeliest.repeat(1, self.count, 1), functional.pad(logits, (0, self.count - 1), value=-math.inf)


class ChanceLeafStep(LeafStep):
    """Half a step. Actions and outcomes share the tree's columns, so the fewer are padded. The last result is
    `mcts.Step.chance`.
    """

    model: StochasticModel

    def forward(self, state: Tensor, choice: Tensor, noise: Tensor) -> tuple[Tensor, ...]:
        outcomes = self.model.outcomes
        memory, action = self._pick(state, choice.clamp(max=self.count - 1))
        memory, prediction, ahead = self.model.half_step(memory, action, choice.clamp(max=outcomes - 1))
        reward, continues, chance, outcome_logits = ahead
        logits, value, state = self._arrive(memory, prediction, noise)
        logits = functional.pad(logits, (0, max(outcomes - self.count, 0)), value=-math.inf)
        outcome_logits = functional.pad(outcome_logits, (0, max(self.count - outcomes, 0)), value=-math.inf)
        logits = torch.where(chance[:, None], outcome_logits, logits)
        reward, discount = torch.where(chance, 0.0, reward), torch.where(chance, 1.0, self.discount * continues)
        return reward, discount, logits, value, state, chance
