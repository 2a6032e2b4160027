"""Running statistics that travel with the weights. Their float64 buffers stay on the CPU."""

import numpy as np
import torch
from torch import Tensor, nn

from zero import ranks
from zero.model.precision import widest_float
from zero.ops.fences import EMPTY, PLACES, fences, merged_extremes

INPUT_LIMIT = 10.0
MOST_OUTLIERS = 0.2  # far values that are commoner than this are ordinary
# A scale that makes room for a rare signal grows at most as this power of the steps, so the network can follow.
WIDENING_POWER = 5


class Normaliser(nn.Module):
    """The mean and the deviation of each column. Only `update` moves them."""

    count: Tensor
    moments: Tensor
    mean: Tensor
    scale: Tensor

    def __init__(self, size: int):
        super().__init__()
        self.register_buffer("count", torch.zeros(1, dtype=torch.float64))
        self.register_buffer("moments", torch.zeros(2, size, dtype=torch.float64))  # mean, variance
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("scale", torch.ones(size))

    @property
    def rms(self) -> Tensor:
        return (self.moments[0].square() + self.moments[1]).sqrt()

    def update(self, x: Tensor) -> None:
        """Merge in every rank's rows of `x` [N, size]."""
        self._merge(x, False)
        self._publish(0.0)

    def _merge(self, x: Tensor, restart: np.ndarray | bool) -> None:
        """As Chan et al. (1979) do. Columns that `restart` forget their past."""
        own = torch.stack(torch.var_mean(x.to(widest_float(x.device)), 0, correction=0)).cpu() if len(x) else None
        total, (mean, variance) = self.count.numpy(), self.moments.numpy()
        for count, theirs in ranks.gather((len(x), own if own is None else own.numpy())):
            if theirs is not None:
                total += count
                share, shift, restart = np.where(restart, 1.0, count / total), theirs[1] - mean, False
                variance[:] = (1 - share) * (variance + share * shift**2) + share * theirs[0]
                mean[:] = (1 - share) * mean + share * theirs[1]

    def _publish(self, least_scale: np.ndarray | float) -> None:
        mean, variance = self.moments.numpy()
        deviation = np.sqrt(variance)
        # A feature that has not varied beyond rounding has no scale yet.
        scale = np.where(deviation > 1e-7 * np.abs(mean) + 1e-30, np.maximum(deviation, least_scale), 1.0)
        self.mean.copy_(torch.from_numpy(mean.astype(np.float32)))
        self.scale.copy_(torch.from_numpy(scale.astype(np.float32)))


class InputNormaliser(Normaliser):
    """Shifts and scales the last axis to mean 0 and deviation 1, and limits the result.

    Outliers count as the nearest ordinary value, so they leave the statistics alone. A rare signal widens the scale
    until it fits within the limit.
    """

    extremes: Tensor
    outliers: Tensor  # the share of each feature's values that lay outside its fences
    ordinary: Tensor  # the lowest and the highest of the others

    def __init__(self, size: int):
        super().__init__(size)
        self.register_buffer("extremes", torch.full((2 * PLACES, size), EMPTY, dtype=torch.float64))
        self.register_buffer("outliers", torch.zeros(size, dtype=torch.float64))
        self.register_buffer("ordinary", torch.zeros(2, size))

    def forward(self, x: Tensor) -> Tensor:
        return ((x - self.mean) / self.scale).clamp(-INPUT_LIMIT, INPUT_LIMIT)

    def of_images(self, pixels: Tensor) -> Tensor:
        """The same for large batches [N, height, width, size] of any dtype, with one allocation."""
        x = pixels.to(torch.float32, copy=True)
        rows, mean, scale = x, self.mean, self.scale
        if x.is_contiguous():  # a few channels at a time would not be vectorised
            rows, mean, scale = x.flatten(2), mean.repeat(int(x.shape[2])), scale.repeat(int(x.shape[2]))
        return rows.sub_(mean).div_(scale).clamp_(-INPUT_LIMIT, INPUT_LIMIT).view_as(x)

    def without_outliers(self, x: Tensor) -> Tensor:
        return x.clamp(*self.ordinary)

    def update(self, x: Tensor) -> None:
        """`x` is [N, size] or, for images, [N, cells, size]. A broken image counts once, and not for each cell."""
        rows = x if x.ndim == 2 else torch.cat([x.amin(1), x.amax(1)])
        seen, added = (np.concatenate(ranks.gather(part)) for part in (rows.cpu().numpy(), [x.shape[:-1].numel()]))
        share = added.sum() / (self.count.item() + added.sum())
        extremes, outliers, (mean, variance) = self.extremes.numpy(), self.outliers.numpy(), self.moments.numpy()
        extremes[:] = merged_extremes(extremes, seen)
        below, above = fences(extremes)
        outliers += share * (((seen < below) | (seen > above)).mean(0) - outliers)
        inside = (extremes < EMPTY) & ((outliers > MOST_OUTLIERS) | ((extremes >= below) & (extremes <= above)))
        low, high = extremes.min(0, where=inside, initial=EMPTY), extremes.max(0, where=inside, initial=-EMPTY)
        self.ordinary.copy_(torch.from_numpy(np.float32([low, high])))
        # The second value that a feature ever takes passes as ordinary. Later ones can show that it was not.
        self._merge(self.without_outliers(x).flatten(0, -2), restart=np.sqrt(variance) > high - low)
        recurring = np.sort(np.abs(extremes - mean) * inside, 0)[-2]
        self._publish(np.minimum(recurring / INPUT_LIMIT, self.scale.cpu().numpy() * (1 + WIDENING_POWER * share)))
