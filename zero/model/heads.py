"""Output layers. Each owns its prediction and its loss."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from zero import ranks
from zero.config import ModelConfig
from zero.ops.two_hot import expectation, geometric_bins, two_hot

BINS_PER_SIDE = 24  # that are in use at first
HEADROOM = 1.5
MOST_STRETCH = 3  # spare bins are spread over at most this many times their usual range
SPARE_SHARE = 0.05  # the probability of all spare bins at first, beside that of one other
SPILL = 0.05  # how much of the outermost bin's mean new bins take over; without any they are slow to learn
UNITS_RATE = 0.1
ERROR_FIT_WEIGHT = 0.3
LEAST_LOG_ERROR = -5.0  # where the value is exact, the fit would otherwise fall without end


def hidden_layer(config: ModelConfig) -> nn.Module:
    return nn.Sequential(nn.Linear(config.width, config.hidden), nn.ReLU(True))


def zeroed(inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


class BinnedHead(nn.Module):
    """A reward or a value, as a distribution over geometric bins.

    The bins take their reach from the targets and widen with them, so the scale of rewards does not matter and
    no target is clipped. Until a target differs from 0 the prediction is exactly 0.

    The `spare` bins of each side wait at its end. No target falls in them, so they lose their probability, and can
    then move outwards without changing any prediction.
    """

    bins: Tensor
    reach: Tensor

    def __init__(self, inputs: int, ratio: float, spare: int):
        super().__init__()
        self.ratio, self.side = ratio, BINS_PER_SIDE + spare
        self.linear = zeroed(inputs, 2 * self.side + 1)
        self.register_buffer("bins", geometric_bins(BINS_PER_SIDE, ratio, spare))
        self.register_buffer("reach", torch.zeros(1))
        if spare and not self.bins.is_meta:
            self.linear.bias.data[:spare] = self.linear.bias.data[-spare:] = math.log(SPARE_SHARE / spare)

    def forward(self, hidden: Tensor) -> Tensor:
        return self.linear(hidden)

    def mean(self, logits: Tensor) -> Tensor:
        return expectation(logits, self.bins) * self.reach

    def loss(self, logits: Tensor, target: Tensor) -> Tensor:
        index, weight = two_hot(target / (self.reach.item() or 1.0), self.bins)
        return -(logits.log_softmax(-1).gather(1, index) * weight).sum(-1)

    def precision(self, logits: Tensor) -> Tensor:
        return logits.new_ones(len(logits))

    def fit(self, target: np.ndarray, error: float) -> None:
        self.cover(float(np.abs(target).max()))

    @torch.no_grad()
    def cover(self, largest: float) -> None:
        """Widen the bins to hold targets of magnitude `largest`, on any rank."""
        reach, largest = self.reach.item(), max(ranks.gather(largest))
        if largest <= reach:
            return
        if not reach:
            self.reach.fill_(largest * HEADROOM)
            return
        steps, side = math.ceil(math.log(largest * HEADROOM / reach, self.ratio)), self.side
        values = self.bins[side + 1 :].cpu().numpy().astype(np.float64)
        used = int((values < 1).sum()) + 1
        spare = side - used
        count = spare if spare < steps <= MOST_STRETCH * spare else min(steps, side - 1)
        gain = self.ratio ** (steps * np.arange(1, count + 1) / count)
        # The outermost bin shares its probability with the new ones, and moves in so far that their mean is its own.
        shares = SPILL / (count * (gain - 1))
        values[used - 1] = 1 - SPILL / (1 - shares.sum())
        # Where the spare bins do not suffice, the innermost ones go too. Values that small are then lost.
        kept, waiting = np.arange(max(count - spare, 0), used), np.arange(used + count, side)
        source = np.r_[kept, [used - 1] * count, waiting]
        values = np.r_[values[kept], gain, [gain[-1]] * len(waiting)] / gain[-1]
        shift = np.log(np.r_[np.ones(len(kept) - 1), 1 - shares.sum(), shares, [1 / gain[-1]] * len(waiting)])
        rows = np.r_[side - 1 - source[::-1], side, side + 1 + source].tolist()
        self.linear.weight.copy_(self.linear.weight[rows])
        self.linear.bias.copy_(self.linear.bias[rows] + self.bins.new_tensor(np.r_[shift[::-1], 0, shift].tolist()))
        self.bins.copy_(self.bins.new_tensor(np.r_[-values[::-1], 0, values].tolist()))
        self.reach *= gain[-1]


class MeanHead(nn.Module):
    """A value as one number, in units that follow the targets' mean and spread (van Hasselt et al. 2016).

    With `weighs_states`, a second output is the log of the error to expect at this state, relative to the error over
    all states. A surprise gives its fit a huge gradient, which only well-anchored shared layers withstand.
    """

    centre: Tensor
    spread: Tensor
    error: Tensor

    def __init__(self, inputs: int, weighs_states: bool):
        super().__init__()
        self.linear, self.weighs_states = zeroed(inputs, 2), weighs_states
        for name in ("centre", "spread", "error"):
            self.register_buffer(name, torch.zeros(1))

    def forward(self, hidden: Tensor) -> Tensor:
        return self.linear(hidden)

    def mean(self, output: Tensor) -> Tensor:
        return output[:, 0] * self.spread + self.centre

    def loss(self, output: Tensor, target: Tensor) -> Tensor:
        """The squared error, weighted so that a usual one has a gradient of about 1; and a Laplace fit to it."""
        miss, log_error = (self.mean(output) - target) / self.error, output[:, 1].clamp(min=LEAST_LOG_ERROR)
        squared = miss.square() * (0.5 * self.error / self.spread) * self.precision(output)
        if not self.weighs_states:
            return squared
        return squared + ERROR_FIT_WEIGHT * (miss.detach().abs() * (-log_error).exp() + log_error)

    def precision(self, output: Tensor) -> Tensor:
        """A weight for each state that falls as its returns get noisier."""
        return (
            0.5 * (-output[:, 1].detach()).exp().clamp(0.1, 10) if self.weighs_states else torch.ones_like(output[:, 0])
        )

    def cover(self, largest: float) -> None:
        """One number has room for any target."""

    @torch.no_grad()
    def fit(self, target: np.ndarray, error: float) -> None:
        """Move the units towards these targets. Predictions start at their first mean, and then stay as they are."""
        target, old_centre, old_spread = target.astype(np.float64), self.centre.item(), self.spread.item()
        rate = UNITS_RATE if old_spread else 1.0
        centre = old_centre + rate * (target.mean() - old_centre)
        least = 1e-6 * abs(centre) + 1e-30  # anything less is rounding
        spread = max(math.sqrt((1 - rate) * old_spread**2 + rate * np.mean((target - centre) ** 2)), least)
        if old_spread:
            self.linear.weight[0] *= old_spread / spread
            self.linear.bias[0].mul_(old_spread / spread).add_((old_centre - centre) / spread)
        self.centre.fill_(centre)
        self.spread.fill_(spread)
        self.error.fill_(max(error, least))
