"""The policy's distribution, over any mixture of categorical and continuous parts."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from zero.ops.action_layout import ActionLayout
from zero.ops.constants import constant

# Finite, so that 0 * logit stays 0, yet far enough down that the probability is exactly 0.
ILLEGAL = -1e9
LOG_STD_RANGE = (-4.0, 1.0)
INITIAL_LOG_STD = -0.3
SPREAD_OFFSET = math.log((INITIAL_LOG_STD - LOG_STD_RANGE[0]) / (LOG_STD_RANGE[1] - INITIAL_LOG_STD))
# tanh is flat beyond this, and a mean that strayed there would get no signal to come back.
SQUASHED_MEAN_LIMIT = 3.0


class Distribution(ActionLayout):
    """Independent categoricals and Gaussians, as stateless functions of the policy head's `params` [N, P].

    An action holds the Gaussian draws before they are squashed into their bounds. Squashing is a fixed map that
    belongs to the environment's side, so these log-probabilities, and ratios of them, are exact.
    """

    @property
    def most_entropy(self) -> float:
        """Once the draws are squashed."""
        widest = LOG_STD_RANGE[1] + 0.5 * math.log(math.tau * math.e)
        return sum(map(math.log, self.choices)) + sum(math.log(2) if bounded else widest for bounded in self.squashed)

    def masked(self, params: Tensor, mask: Tensor) -> Tensor:
        if not self.choices:
            return params
        logits = torch.where(mask, params[:, : self.logits], ILLEGAL)
        return torch.cat([logits, params[:, self.logits :]], -1) if self.squashed else logits

    def unmasked(self, params: Tensor) -> Tensor:
        """With nothing ruled out but the padding."""
        if len(set(self.choices)) < 2:
            return params
        return self.masked(params, constant(tuple(self.full_mask().tolist()), torch.bool, params.device))

    def sample(self, params: Tensor, noise: Tensor) -> Tensor:
        """K actions [N, K, size] from `noise` [N, K, ...]."""
        parts = []
        if self.choices:
            scores = params[:, None, : self.logits] + noise[..., : self.logits]
            shape = (-1, noise.shape[1], len(self.choices), max(self.choices))
            parts.append(scores.reshape(shape).argmax(-1).float())
        if self.squashed:
            parts.append(self.draws(params, noise[..., self.logits :]))
        return torch.cat(parts, -1)

    def draws(self, params: Tensor, normal: Tensor) -> Tensor:
        """Of the Gaussians alone, [N, K, ...]. They are differentiable in `params`."""
        mean, log_std = self._gaussian(params)
        return mean[:, None] + log_std.exp()[:, None] * normal

    def squash(self, draws: Tensor) -> Tensor:
        return torch.where(constant(self.squashed, torch.bool, draws.device), draws.tanh(), draws)

    def log_slope(self, draws: Tensor) -> Tensor:
        """Of `squash`, summed: its mean is what squashing adds to the entropy."""
        slope = 2 * (math.log(2) - draws - functional.softplus(-2 * draws))
        return slope @ constant(self.squashed, draws.dtype, draws.device)

    def probabilities(self, params: Tensor) -> Tensor:
        """Of each choice, in the layout of the logits."""
        return self.log_probabilities(params).exp().flatten(1)

    def with_deviation(self, means: Tensor, deviation: Tensor) -> Tensor:
        """The params of Gaussians alone, with a `deviation` that is held within LOG_STD_RANGE."""
        low, high = LOG_STD_RANGE
        share = ((deviation.log() - low) / (high - low)).clamp(1e-6, 1 - 1e-6)
        return torch.cat([means, 0 * means + ((share / (1 - share)).log() - SPREAD_OFFSET)], 1)

    def log_prob(self, params: Tensor, action: Tensor) -> Tensor:
        """[N, K] for `action` [N, K, size]."""
        parts = []
        if self.choices:
            index = action[..., : len(self.choices)].long().transpose(1, 2)
            parts.append(self.log_probabilities(params).gather(2, index).sum(1))
        if self.squashed:
            mean, log_std = self._gaussian(params)
            z = (action[..., len(self.choices) :] - mean[:, None]) / log_std.exp()[:, None]
            parts.append(-(0.5 * z * z + log_std[:, None] + 0.5 * math.log(math.tau)).sum(-1))
        return sum(parts[1:], parts[0])

    def entropy(self, params: Tensor) -> Tensor:
        parts = []
        if self.choices:
            log_p = self.log_probabilities(params)
            parts.append(-(log_p.exp() * log_p).sum((1, 2)))
        if self.squashed:
            parts.append(self.gaussian_entropy(params))
        return sum(parts[1:], parts[0])

    def gaussian_entropy(self, params: Tensor) -> Tensor:
        return (self._gaussian(params)[1] + 0.5 * math.log(math.tau * math.e)).sum(-1)

    def log_probabilities(self, params: Tensor) -> Tensor:
        """[N, categoricals, choices]."""
        return params[:, : self.logits].reshape(-1, len(self.choices), max(self.choices)).log_softmax(-1)

    def _gaussian(self, params: Tensor) -> tuple[Tensor, Tensor]:
        middle = self.logits + len(self.squashed)
        mean, spread = params[:, self.logits : middle], params[:, middle:]
        squashed = constant(self.squashed, torch.bool, params.device)
        mean = torch.where(squashed, SQUASHED_MEAN_LIMIT * torch.tanh(mean / SQUASHED_MEAN_LIMIT), mean)
        low, high = LOG_STD_RANGE
        return mean, low + (high - low) * torch.sigmoid(spread + SPREAD_OFFSET)
