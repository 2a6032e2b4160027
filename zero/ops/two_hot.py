"""A scalar as a distribution over bins, and back."""

import torch
from torch import Tensor


def geometric_bins(per_side: int, ratio: float, spare: int = 0) -> Tensor:
    """Rising bins: 0, and on each side a geometric series that ends at 1, and then `spare` more at 1."""
    side = [1.0] * spare + [ratio**-power for power in range(per_side)]
    return torch.tensor([*(-value for value in side), 0.0, *reversed(side)])


def two_hot(scalar: Tensor, bins: Tensor) -> tuple[Tensor, Tensor]:
    """The indices and weights, both [N, 2], of the two bins whose weighted mean is `scalar` [N]."""
    scalar = scalar.clamp(-1 + 1e-7, 1)  # so that neither is a spare one
    upper = torch.bucketize(scalar, bins[1:-1]) + 1
    index = torch.stack([upper - 1, upper], -1)
    low, high = bins[index].unbind(-1)
    share = (scalar - low) / (high - low)
    return index, torch.stack([1 - share, share], -1)


def expectation(logits: Tensor, bins: Tensor) -> Tensor:
    """The inverse of `two_hot`: [N, bins] to [N]."""
    return (logits.softmax(-1) * bins).sum(-1)
