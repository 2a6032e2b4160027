"""The loop that alternates between the tree and the model."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zero.mcts.ctree._tree import Tree
from zero.mcts.records import Result, Root, Step
from zero.mcts.rules import PUCT, Gumbel

StepFunction = Callable[[NDArray[Any], NDArray[np.int64]], Step]


def search(
    root: Root,
    step: StepFunction,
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
        answer = _ask(step, *leaves)
        tree.expand(answer if answer.chance is None else _skip_certain(answer, step))
    return Result(*tree.finish(), tree)


def _ask(step: StepFunction, state: NDArray[Any], action: NDArray[np.int64]) -> Step:
    answer = step(state, action)
    if not isinstance(answer, Step):
        raise TypeError(f"step must return an mcts.Step, not {type(answer).__name__}")
    return answer


def _skip_certain(answer: Step, step: StepFunction) -> Step:
    """Step through the chance nodes that have one outcome, so that they cost no simulation."""
    logits, chance, discount = (np.asarray(field) for field in (answer.logits, answer.chance, answer.discount))
    legal = np.ones(logits.shape, bool) if answer.legal is None else np.asarray(answer.legal, bool)
    if logits.ndim != 2 or legal.shape != logits.shape or not chance.shape == discount.shape == logits.shape[:1]:
        return answer  # for the tree to refuse by name
    possible = legal & (logits > -np.inf)
    rows = np.flatnonzero((chance != 0) & (discount != 0) & (possible.sum(1) == 1))
    if not len(rows):
        return answer
    state = np.asarray(answer.state)
    beyond = _ask(step, state[rows], possible[rows].argmax(1))

    def merged(first: Any, second: Any) -> NDArray[Any]:
        first, second = np.asarray(first), np.asarray(second)
        result = first.astype(np.result_type(first, second))
        result[rows] = second
        return result

    return Step(
        reward=merged(answer.reward, np.asarray(answer.reward)[rows] + discount[rows] * beyond.reward),
        discount=merged(discount, discount[rows] * beyond.discount),
        logits=merged(logits, beyond.logits),
        value=merged(answer.value, beyond.value),
        state=merged(state, beyond.state),
        legal=merged(legal, True if beyond.legal is None else beyond.legal),
        chance=merged(chance, False if beyond.chance is None else beyond.chance),
    )
