"""Output layers. Each owns its prediction and its loss."""

import math

import torch
from torch import Tensor, nn

from zero.ops.two_hot import expectation, geometric_bins, two_hot

BINS_PER_SIDE = 24
HEADROOM = 1.5
# A bin that has never held a target starts this far below its neighbour, in logits.
NEW_BIN_PENALTY = 3.0


def zeroed(inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


class ScalarHead(nn.Module):
    """A reward or a value, as a distribution over geometric bins.

    The bins take their reach from the targets and widen with them, so the scale of rewards does not matter and
    no target is clipped. Until a target differs from 0 the prediction is exactly 0.
    """

    bins: Tensor
    reach: Tensor

    def __init__(self, inputs: int, ratio: float):
        super().__init__()
        self.ratio = ratio
        self.linear = zeroed(inputs, 2 * BINS_PER_SIDE + 1)
        self.register_buffer("bins", geometric_bins(BINS_PER_SIDE, ratio))
        self.register_buffer("reach", torch.zeros(1))

    def forward(self, hidden: Tensor) -> Tensor:
        return self.linear(hidden)

    def mean(self, logits: Tensor) -> Tensor:
        return expectation(logits, self.bins) * self.reach

    def loss(self, logits: Tensor, target: Tensor) -> Tensor:
        index, weight = two_hot(target / (self.reach.item() or 1.0), self.bins)
        return -(logits.log_softmax(-1).gather(1, index) * weight).sum(-1)

    @torch.no_grad()
    def cover(self, largest: float) -> None:
        """Widen the bins to hold targets of magnitude `largest`."""
        reach = self.reach.item()
        if largest <= reach:
            return
        if not reach:
            self.reach.fill_(largest * HEADROOM)
            return
        # Widening by whole bins lets each surviving bin keep its value and its weights.
        shift = math.ceil(math.log(largest * HEADROOM / reach, self.ratio))
        self.reach *= self.ratio**shift
        offset = torch.arange(-BINS_PER_SIDE, BINS_PER_SIDE + 1, device=self.bins.device)
        wanted = offset + shift * offset.sign()
        kept = wanted.clamp(-BINS_PER_SIDE, BINS_PER_SIDE)
        self.linear.weight.copy_(self.linear.weight[kept + BINS_PER_SIDE])
        self.linear.bias.copy_(self.linear.bias[kept + BINS_PER_SIDE] - NEW_BIN_PENALTY * (wanted != kept))
