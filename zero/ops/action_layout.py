"""How an action, its mask and its noise are laid out in vectors. It needs no torch, so worker processes start fast."""

from dataclasses import dataclass

import numpy as np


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
        noise = np.zeros((*shape, self.noise_size), np.float32)
        if rng is not None:
            noise[..., : self.logits] = rng.gumbel(size=(*shape, self.logits))
            noise[..., self.logits :] = rng.standard_normal((*shape, len(self.squashed)))
        return noise
