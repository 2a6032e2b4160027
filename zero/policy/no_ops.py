"""Keep a greedy agent from repeating an action that changes nothing, such as a blocked move.

Such an action is worth one discount less than the best, a gap that noise can hide. An exploring agent soon tries
another, but a greedy one sees the same observation and is stuck. Repeating can also be right: to wait, to try a
slippery move again, or to stay where it pays. So training first finds out whether repeating ever leads anywhere.
And a model with a memory may be counting, so it is left alone until all that it remembers is that one observation.
"""

from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from zero.ops.fences import EMPTY
from zero.replay.segment import GameSegment, observation_names

LEAST_REPEATS, MOST_CHANGES = 20, 1  # one change may be a glitch


@dataclass
class NoOps:
    """Counts of the steps that repeated an action which had just changed nothing, and of all steps."""

    repeats: int = 0
    changes: int = 0  # those that did change the observation
    best_reward: float = -EMPTY  # of a repeat
    total_reward: float = 0.0
    steps: int = 0

    @property
    def ruled_out(self) -> bool:
        return self.changes > MOST_CHANGES

    def watch(self, fresh: GameSegment) -> None:
        acted, action, reward = fresh["acted"], fresh["action"][..., 0], fresh["reward"]
        same = acted.copy()
        for name in observation_names(fresh.columns):
            same &= (fresh[name] == fresh.columns[name][:, fresh.burn_in + 1 :]).reshape(*acted.shape, -1).all(-1)
        repeated = same[:, :-1] & acted[:, 1:] & (action[:, 1:] == action[:, :-1])
        self.repeats += int(repeated.sum())
        self.changes += int((repeated & ~same[:, 1:]).sum())
        self.best_reward = float(reward[:, 1:].max(initial=self.best_reward, where=repeated))
        self.total_reward += float(reward.sum(where=acted, dtype=np.float64))
        self.steps += int(acted.sum())

    def stuck_above(self, discount: float) -> float | None:
        """The value above which an agent expects more than repeating for ever would give; None if that may be right."""
        if self.ruled_out or self.best_reward > self.total_reward / self.steps:
            return None
        return self.best_reward / max(1 - discount, 1e-9) + abs(self.total_reward / self.steps)


def steps_stayed(stayed: Any, seen: Any, last_seen: Any, step: Any, xp: ModuleType = np) -> Any:
    """For how many steps [N] the observation has not changed. With torch as `xp` these functions can be exported."""
    return (stayed + 1) * ((xp.where(seen == last_seen, 0, 1).sum(1) == 0) & (step > 0))


def without_no_ops(mask: Any, tried: Any, stuck: Any, xp: ModuleType = np) -> tuple[Any, Any]:
    """The `mask` less the actions that were `tried` where the agent is `stuck`, unless that leaves none; and those."""
    tried = tried & (stuck & (xp.where(mask & ~tried, 1, 0).sum(1) > 0))[:, None]
    return mask & ~tried, tried


def now_tried(tried: Any, action: Any, value: Any, stuck_above: float, xp: ModuleType = np) -> Any:
    return (tried | (action == xp.arange(int(tried.shape[1])))) & (value > stuck_above)[:, None]
