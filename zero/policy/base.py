"""What every way of acting shares: following episodes through the model's cache."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

from zero.env.interface import Percept
from zero.model.base import Model
from zero.model.runtime import Eager, Exported
from zero.model.staged import Staged
from zero.policy.no_ops import now_tried, steps_stayed, without_no_ops
from zero.replay.segment import GameSegment

# [N, memory_size]: an array, or a tensor where the model is `resident`.
Memory = Any


@dataclass
class Context:
    """Where N episodes stand before their next observation."""

    memory: Memory  # the model's cache
    action: np.ndarray  # the last one taken
    step: np.ndarray  # of the coming observation; 0 starts an episode
    # Only for a greedy agent that avoids no-ops: the last observation, its steps there, and the actions tried there.
    seen: np.ndarray | None = None
    stayed: np.ndarray | None = None
    tried: np.ndarray | None = None

    @classmethod
    def start(cls, model: Model, count: int) -> Context:
        shapes = (count, model.memory_size), (count, model.distribution.size), count
        memory, action, step = (np.zeros(shape, np.float32) for shape in shapes)
        context = cls(torch.as_tensor(memory, device=model.device) if model.resident else memory, action, step)
        if model.interface.stuck_above is not None:
            context.seen, context.stayed = np.zeros((count, model.traits.numbers)), np.zeros(count)
            context.tried = np.zeros((count, model.distribution.logits), bool)
        return context

    def __getitem__(self, rows: np.ndarray) -> Context:
        return Context(**{name: part[rows] for name, part in vars(self).items() if part is not None})

    def __setitem__(self, rows: np.ndarray, other: Context) -> None:
        for name, part in vars(self).items():
            if part is not None:
                part[rows] = getattr(other, name)


class View(NamedTuple):
    """The model's reading of N observations."""

    memory: Memory
    values: np.ndarray  # [N, signals]: of the rewards and, under a cost limit, of the costs
    actions: np.ndarray  # [N, K, size], drawn from the policy
    logits: np.ndarray  # [N, K], what the policy thinks of each

    @property
    def value(self) -> np.ndarray:
        return self.values[..., 0]


class _Lock(threading.Semaphore):
    """Actors in several threads share a policy's buffers. A copy gets a lock of its own."""

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return _Lock, ()


class Policy(ABC):
    """With an `rng` a policy explores. Without one it is greedy, and a row's result is its own alone."""

    def __init__(self, model: Model):
        self.model, self.lock = model, _Lock()

    @abstractmethod
    def look(self, context: Context, percept: Percept, rng: np.random.Generator | None) -> View: ...

    @abstractmethod
    def decide(self, view: View, mask: np.ndarray, rng: np.random.Generator | None) -> dict[str, np.ndarray]:
        """The `action` and the `value`, and any other column that this policy's learner needs."""

    def columns(self, count: int) -> dict[str, np.ndarray]:
        """Arrays shaped like what `decide` returns."""
        return self.act(Context.start(self.model, count), self.model.interface.empty(count), None)[1]

    def act(
        self, context: Context, percept: Percept, rng: np.random.Generator | None
    ) -> tuple[View, dict[str, np.ndarray]]:
        """Look and decide, and move `context` one step on. The mask of `percept` loses any no-ops."""
        stuck_above = self.model.interface.stuck_above if rng is None and context.tried is not None else None
        if stuck_above is not None:
            seen = np.concatenate([leaf.reshape(len(leaf), -1) for leaf in percept.observation], 1, dtype=np.float64)
            context.stayed = stayed = steps_stayed(context.stayed, seen, context.seen, context.step)
            percept.mask, tried = without_no_ops(percept.mask, context.tried, stayed > self.model.burn_in)
        with self.lock:
            view = self.look(context, percept, rng)
            decision = self.decide(view, percept.mask, rng)
        if stuck_above is not None:
            context.seen, context.tried = seen, now_tried(tried, decision["action"], decision["value"], stuck_above)
        context.memory, context.action, context.step = view.memory, decision["action"], context.step + 1
        return view, decision

    def retrace(self, segment: GameSegment, rng: np.random.Generator | None) -> Iterator[tuple[Context, View]]:
        """Follow stored steps with today's weights: the context and view of each step after the burn-in."""
        context = Context.start(self.model, len(segment.columns["step"]))
        for row in range(segment.burn_in + segment.length + 1):
            context.step = np.minimum(segment.columns["step"][:, row], row).astype(np.float32)
            view = self.look(context, segment.percept(row), rng)
            if row >= segment.burn_in:
                yield context, view
            context = Context(view.memory, segment.columns["action"][:, row], context.step)

    def views(self, segment: GameSegment, rng: np.random.Generator | None) -> View:
        """The views of `retrace`, as arrays [N, T + 1, ...]."""
        views = [view for _, view in self.retrace(segment, rng)]
        memories, *fields = zip(*views, strict=True)
        return View((torch if self.model.resident else np).stack(memories, 1), *(np.stack(each, 1) for each in fields))

    def _runtime(self, module: nn.Module, keeps_memory: bool = True) -> Callable[..., list[Any]]:
        # A trace or a graph would freeze any control flow in a user's encoder.
        fixed = not self.model.has_custom_encoder
        if self.model.resident:
            return Staged(module, keeps_memory, replayable=fixed)
        return Exported(module) if fixed else Eager(module)
