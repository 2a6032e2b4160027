"""The Lagrange multiplier of a cost limit, and its PID controller (Stooke et al. 2020)."""

import math
from collections.abc import Sequence
from itertools import compress

import torch
from torch import Tensor, nn

from zero.config import ConstraintConfig
from zero.model.normaliser import Normaliser
from zero.ops.schedule import at

EXPLORING, DEPLOYED = range(2)
RECENT_SHARE = 0.02  # of the budget: the episodes whose mean cost is held against the limit
# The integral moves in proportion to itself plus the first of these, so a small multiplier is set as finely as a large.
# At the second, rewards hardly count any more, and more would only take longer to come back from.
SMALL, LARGE = 0.1, 20.0
LAST_SHARE = 0.25  # of a budget, over which the integral falls ever more slowly


class Multiplier(nn.Module):
    """`value` weighs costs against rewards, each in units of its RMS, so neither scale matters.

    `price` is the same in the environment's units: the reward that one unit of cost is worth.
    """

    value: Tensor
    price: Tensor
    integral: Tensor
    lagging_error: Tensor
    recent: Tensor  # the mean cost of an episode, while exploring and as deployed
    weight: Tensor  # of the episodes in each of those means

    def __init__(self) -> None:
        super().__init__()
        self.signals = Normaliser(2)  # the reward and the cost of a step
        for name in ("value", "price"):
            self.register_buffer(name, torch.zeros(1))
        for name, size in {"integral": 1, "lagging_error": 1, "recent": 2, "weight": 2}.items():
            self.register_buffer(name, torch.zeros(size, dtype=torch.float64))

    def net(self, reward: Tensor, cost: Tensor) -> Tensor:
        """What a reward or a value is worth once its cost has been paid."""
        return reward - self.price * cost

    def observe(self, episodes: Sequence[tuple[int, float, float]], progress: float, config: ConstraintConfig) -> None:
        """Update once for each finished episode: its kind, its cost, and the share of the budget that it stands for."""
        assert config.cost_limit is not None
        if not episodes:
            return
        limit, (reward_unit, cost_unit) = at(config.cost_limit, progress), self.signals.rms.tolist()
        recent, weight, lagging = self.recent.tolist(), self.weight.tolist(), self.lagging_error.item()
        integral = self.integral.item() if any(weight) else config.initial
        # Late in the budget the policy learns too slowly to take back a step over the limit.
        caution = min((1 - progress) / LAST_SHARE, 1.0)
        for kind, cost, share in episodes:
            rate = min(share / RECENT_SHARE, 1.0)
            weight[kind] += rate * (1 - weight[kind])
            recent[kind] += rate / weight[kind] * (cost - recent[kind])
            excess = max(compress(recent, weight)) - (1 - config.margin) * limit
            error = max(min(excess / (limit or cost_unit or 1.0), 1.0), -1.0)
            if kind == EXPLORING:
                growth = math.exp(min(config.integral * share, 1.0) * error * (1 if error > 0 else caution))
                integral = min(max((integral + SMALL) * growth - SMALL, 0.0), LARGE)
                lagging += rate / 2 * (error - lagging)
        value = max(integral + config.proportional * error + config.derivative * max(error - lagging, 0.0), 0.0)
        state = {"recent": recent, "weight": weight, "lagging_error": [lagging], "integral": [integral]}
        for name, numbers in (
            state | {"value": [value], "price": [cost_unit and value * reward_unit / cost_unit]}
        ).items():
            (buffer := self.get_buffer(name)).copy_(torch.tensor(numbers, dtype=buffer.dtype))
