"""How an action, its mask and its noise are laid out in vectors. It needs no torch, so worker processes start fast."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

MANY_LOGITS = 512


@dataclass(frozen=True)
class ActionLayout:
    """An action is a float vector: the index chosen in each categorical, then a draw of each Gaussian."""

    choices: tuple[int, ...]  # the size of each categorical
    squashed: tuple[bool, ...]  # for each Gaussian, whether tanh will bound it

    @property
    def size(self) -> int:
        return len(self.choices) + len(self.squashed)

    @property
    def logits(self) -> int:
        """Categoricals are padded to one size, and a mask covers them in that layout."""
        return len(self.choices) * max(self.choices, default=0)

    @property
    def params(self) -> int:
        return self.logits + 2 * len(self.squashed)

    @property
    def noise_size(self) -> int:
        return self.logits + len(self.squashed)

    def full_mask(self) -> np.ndarray:
        return (np.arange(max(self.choices, default=0)) < np.array(self.choices)[:, None]).reshape(-1)

    def noise(self, shape: tuple[int, ...], rng: np.random.Generator | None) -> np.ndarray:
        """What a distribution turns into actions. Without `rng` it gives the most likely action."""
        if rng is None:
            return np.zeros((*shape, self.noise_size), np.float32)
        if self.logits <= MANY_LOGITS:
            gumbel: np.ndarray = rng.gumbel(size=(*shape, self.logits))
        else:  # each sample reads its own stretch of one pool, which leaves its distribution exact
            stretches = sliding_window_view(rng.gumbel(size=8 * self.logits).astype(np.float32), self.logits)
            gumbel = stretches[rng.integers(len(stretches), size=shape)]
        if not self.squashed:
            return gumbel.astype(np.float32, copy=False)
        return np.concatenate([gumbel, rng.standard_normal((*shape, len(self.squashed)))], -1, dtype=np.float32)
