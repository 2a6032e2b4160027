"""Batched tree search on NumPy arrays, with any model. The manual is docs/search.md."""

from zero.mcts.planner import search
from zero.mcts.records import Result, Root, Step
from zero.mcts.rules import PUCT, Gumbel

__all__ = ["PUCT", "Gumbel", "Result", "Root", "Step", "search"]
