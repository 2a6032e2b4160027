"""How far a search believes the world model, where the critics have an estimate of their own."""

import torch
from torch import Tensor, nn

from zero import ranks

RATE = 0.02
# Where chance is at work the model can be right on average and wrong about one action, so the critics keep a say.
MOST = 0.9


class Trust(nn.Module):
    """An action has two estimates: the critics' Q, and the imagined reward plus the value of the imagined state.

    `weight` is the share of the second in the mixture that best predicts the real reward plus the value of the real
    next state, by least squares on steps that neither has learned from. It is near 1 for a good model, and 0 for one
    that adds nothing.
    """

    weight: Tensor
    moments: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("weight", torch.zeros(1))
        self.register_buffer("moments", torch.zeros(2, dtype=torch.float64))

    def update(self, direct: Tensor, imagined: Tensor, real: Tensor) -> None:
        claimed, found = (imagined - direct).cpu().double(), (real - direct).cpu().double()
        sums = ranks.gather([(claimed @ found).item(), (claimed @ claimed).item()])
        self.moments.lerp_(self.moments.new_tensor(sums).sum(0), RATE)
        product, square = self.moments.tolist()
        self.weight.fill_(square and min(max(product / square, 0.0), MOST))
