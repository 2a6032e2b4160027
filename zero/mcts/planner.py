"""The loop that alternates between the tree and the model."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zero.mcts.ctree._tree import Tree
from zero.mcts.records import Result, Root, Step
from zero.mcts.rules import PUCT, Gumbel


def search(
    root: Root,
    step: Callable[[NDArray[Any], NDArray[np.int64]], Step],
    rule: Gumbel | PUCT,
    seed: int | np.integer | Sequence[int] | NDArray[np.integer] = 0,
) -> Result:
    """Run `rule.simulations` simulations from each root.

    `step(state, action)` is the model. It gets any number of leaves, never a terminal state and never an
    illegal action. `seed` is one integer or one per root; with the latter, a root's result is the same in
    any batch.
    """
    if not isinstance(root, Root):
        raise TypeError(f"root must be an mcts.Root, not {type(root).__name__}")
    if isinstance(rule, Gumbel):
        tree = Tree.gumbel(root, rule, seed)
    elif isinstance(rule, PUCT):
        tree = Tree.puct(root, rule, seed)
    else:
        raise TypeError(f"rule must be an mcts.Gumbel or an mcts.PUCT, not {type(rule).__name__}")
    while leaves := tree.select():
        answer = step(*leaves)
        if not isinstance(answer, Step):
            raise TypeError(f"step must return an mcts.Step, not {type(answer).__name__}")
        tree.expand(answer)
    return Result(*tree.finish(), tree)
