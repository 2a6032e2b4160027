"""The greedy search of `zero.mcts` as tensor operations of fixed shapes, which is what an ONNX file can hold.

Each simulation chooses an action at every node at once, and follows those choices down by pointer doubling.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from zero import mcts
from zero.ops.distribution import ILLEGAL

VISIT_OFFSET, VALUE_SCALE = 50, 0.1  # of Gumbel's sigma
PUCT_INITIAL, PUCT_BASE = 1.25, 19652
TINY = 1e-30


class Nodes(NamedTuple):
    """N trees of M nodes with A actions. The root is node 0, and simulation i adds node i."""

    state: Tensor  # [N, M, size]
    logits: Tensor  # [N, M, A]
    child: Tensor  # [N, M, A], 0 where there is none
    reward: Tensor  # [N, M], as are the next five
    discount: Tensor
    estimate: Tensor
    chance: Tensor
    total: Tensor  # of the estimate and of every return backed up through the node
    visits: Tensor
    ranking: Tensor  # [N, A]: the scores of the root's actions when this round of halving began


class Edges(NamedTuple):
    """[N, M, A]. The `q` of an unvisited action is the mixed value."""

    prior: Tensor
    visits: Tensor
    q: Tensor


class TensorTree:
    def __init__(self, rule: mcts.Gumbel | mcts.PUCT):
        self.rule, self.size = rule, rule.simulations + 1
        self._rounds = torch.from_numpy(_halving_rounds(rule)) if isinstance(rule, mcts.Gumbel) else None

    def plant(self, state: Tensor, logits: Tensor, value: Tensor) -> Nodes:
        """The logits of illegal actions are at most `ILLEGAL`."""
        state, logits, value, one = (
            functional.pad(root[:, None], (0, 0) * (root.ndim - 1) + (0, self.size - 1))
            for root in (state, logits.clamp(min=ILLEGAL), value, torch.ones_like(value))
        )
        zero = torch.zeros_like(value)
        return Nodes(state, logits, torch.zeros_like(logits).long(), zero, one, value, zero, value, one, logits[:, 0])

    def simulate(self, nodes: Nodes, step: Callable[[Tensor, Tensor], tuple[Tensor, ...]]) -> Nodes:
        """`step(state, action)` returns the fields of an `mcts.Step`, without `legal`."""
        choice, ranking = self._choices(nodes)
        index, below = torch.arange(self.size), nodes.child.gather(2, choice[..., None])[..., 0]
        # The return at each node is `paid + reach * ` the return at its `end`.
        end = torch.where(below > 0, below, index)
        paid = torch.where(below > 0, nodes.reward.gather(1, end), 0.0)
        reach = torch.where(below > 0, nodes.discount.gather(1, end), 1.0)
        for _ in range(math.ceil(math.log2(self.size))):
            paid, reach, end = paid + reach * paid.gather(1, end), reach * reach.gather(1, end), end.gather(1, end)
        parent, added = end[:, :1], nodes.visits[:, :1].long()
        action, size = choice.gather(1, parent), int(nodes.state.shape[2])
        reward, discount, logits, value, state, *chance = step(
            nodes.state.gather(1, parent[..., None].expand(-1, -1, size))[:, 0], action[:, 0]
        )
        on_path, new = end == parent, index == added
        gain = paid + reach * (reward + discount * value)[:, None]
        taken = (index == parent)[..., None] & (torch.arange(int(nodes.child.shape[2])) == action)[:, None]

        def grown(old: Tensor, leaf: Tensor) -> Tensor:
            return torch.where(new if old.ndim == 2 else new[..., None], leaf[:, None], old)

        return Nodes(
            grown(nodes.state, state),
            grown(nodes.logits, logits.clamp(min=ILLEGAL)),
            torch.where(taken, added[..., None], nodes.child),
            grown(nodes.reward, reward),
            grown(nodes.discount, discount),
            grown(nodes.estimate, value),
            grown(nodes.chance, chance[0].float() if chance else 0 * value),
            grown(nodes.total + torch.where(on_path, gain, 0.0), value),
            nodes.visits + (on_path | new).float(),
            ranking,
        )

    def conclude(self, nodes: Nodes) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The root's `action`, `visits`, `policy` and `q`, as in an `mcts.Result`."""
        edges = _edges(nodes)
        visits, q = edges.visits[:, 0], edges.q[:, 0]
        score, policy = q, visits / self.rule.simulations
        if isinstance(self.rule, mcts.Gumbel):
            score = self._improved(nodes, edges)[:, 0]
            policy = score.softmax(1)
        return torch.where(visits == visits.amax(1, keepdim=True), score, -math.inf).argmax(1), visits, policy, q

    def _choices(self, nodes: Nodes) -> tuple[Tensor, Tensor]:
        """The action [N, M] that a simulation would take at each node, and the root's ranking."""
        edges, legal, visits = _edges(nodes), nodes.logits > ILLEGAL / 2, nodes.visits[..., None]
        share, ranking = edges.prior / (1 + edges.visits), nodes.ranking
        if self._rounds is None:
            mean = nodes.total[..., None] / visits.clamp(min=1)
            q = torch.where(edges.visits > 0, edges.q, mean)
            lowest, highest = q.amin(2, keepdim=True).minimum(mean), q.amax(2, keepdim=True).maximum(mean)
            exploration = visits.sqrt() * (PUCT_INITIAL + ((visits + PUCT_BASE + 1) / PUCT_BASE).log())
            score = share * exploration * (highest - lowest).clamp(min=self.rule.min_q_range)
            score = score + torch.where(edges.visits > 0, q - lowest, 0.0)
        else:
            improved, at_root = self._improved(nodes, edges), edges.visits[:, 0]
            considered = legal[:, 0].long().sum(1).clamp(max=len(self._rounds)) - 1
            round_ = self._rounds[considered].gather(1, nodes.visits[:, :1].long() - 1)
            ranking = torch.where(at_root.amax(1, keepdim=True) == round_, improved[:, 0], ranking)
            interior = improved.softmax(2) - edges.visits / visits.clamp(min=1)
            score = torch.cat([torch.where(at_root == round_, ranking, -math.inf)[:, None], interior[:, 1:]], 1)
        score = torch.where(nodes.chance[..., None] > 0, share, score)
        return torch.where(legal, score, -math.inf).argmax(2), ranking

    def _improved(self, nodes: Nodes, edges: Edges) -> Tensor:
        """The logits of Gumbel's improved policy."""
        lowest, highest = edges.q.amin(2, keepdim=True), edges.q.amax(2, keepdim=True)
        scale = (VISIT_OFFSET + edges.visits.amax(2, keepdim=True)) * VALUE_SCALE
        return nodes.logits + (edges.q - lowest) / (highest - lowest).clamp(min=self.rule.min_q_range) * scale


def _edges(nodes: Nodes) -> Edges:
    def of_child(column: Tensor) -> Tensor:
        return torch.where(nodes.child > 0, column.gather(1, nodes.child.flatten(1)).view_as(nodes.child), 0.0)

    count, prior = nodes.visits.clamp(min=1), nodes.logits.softmax(2)
    visits, q = of_child(nodes.visits), of_child(nodes.reward + nodes.discount * nodes.total / count)
    weight = torch.where(visits > 0, prior + TINY, 0.0)
    mixed = (nodes.estimate + (count - 1) * (weight * q).sum(2) / weight.sum(2).clamp(min=TINY)) / count
    return Edges(prior, visits, torch.where(visits > 0, q, mixed[..., None]))


def _halving_rounds(rule: mcts.Gumbel) -> np.ndarray:
    """[considered actions - 1, simulations]: the round of each simulation, as the real tree has it."""
    count = rule.max_considered

    def level(state: np.ndarray, action: np.ndarray) -> mcts.Step:
        zero = np.zeros(len(action))
        return mcts.Step(zero, zero, np.zeros((len(action), count)), zero, state)

    root = mcts.Root(np.zeros((count, count)), np.zeros(count), np.zeros(count), np.tri(count, dtype=bool))
    visits = mcts.search(root, level, replace(rule, noise=0)).visits
    return np.stack([np.sort(np.concatenate([*map(np.arange, row)])) for row in visits]).astype(np.float32)
