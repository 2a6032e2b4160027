"""What passes between a model and the search: B roots, K leaves, A actions."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike, NDArray

from zero.mcts.ctree._tree import Tree


@dataclass(slots=True, eq=False)
class Root:
    """The positions to search from."""

    logits: ArrayLike  # [B, A]; -inf rules an action out
    value: ArrayLike  # [B]
    state: ArrayLike  # [B, ...], of any dtype; only the model reads it
    legal: ArrayLike | None = None  # [B, A]


@dataclass(slots=True, eq=False)
class Step:
    """The model's answer for one action in each of K states."""

    reward: ArrayLike  # [K], for the player who acted
    discount: ArrayLike  # [K]; 0 at a terminal state, negative when the turn passes to an opponent
    logits: ArrayLike  # [K, A]
    value: ArrayLike  # [K], for the player to move in the new state
    state: ArrayLike  # [K, ...], rows shaped like the root's
    legal: ArrayLike | None = None  # [K, A]; may be empty only at a terminal state
    chance: ArrayLike | None = None  # [K]; whether chance moves next, among the outcomes that `logits` weighs


@dataclass(slots=True, eq=False)
class Result:
    """What the search found at each root."""

    action: NDArray[np.int64]  # [B]
    visits: NDArray[np.int64]  # [B, A]
    policy: NDArray[np.float32]  # [B, A]
    value: NDArray[np.float32]  # [B], the mean of the root's estimate and every simulation's return
    q: NDArray[np.float32]  # [B, A] in reward units; unvisited actions take the mixed value
    _tree: Tree = field(repr=False)

    def principal_line(self, root: int) -> list[int]:
        """The actions that the search expects: `action[root]`, then the most visited at each node."""
        root = range(len(self.action))[root]
        return self._tree.principal_line(root, self.action[root])
