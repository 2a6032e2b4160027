"""Hold the cost of episodes against the limit, as the agent explores and as it would be deployed."""

import math
from collections.abc import Iterator
from itertools import chain

import numpy as np
import torch

from zero import ranks
from zero.model.multiplier import DEPLOYED, EXPLORING, Multiplier
from zero.ops.schedule import at
from zero.replay.segment import GameSegment
from zero.worker.task import Task

CHECK_SEEDS = 2**31  # above those of training
MAX_CHECKS = 200  # in a budget, since each builds its environments anew
LENGTH_RATE = 0.1
LEAST_SPAN = 20_000  # the controller's pace follows the budget, but a loop of tiny ones must not make it race
# Its kind, its cost, and the usual length of such episodes. Its own would give long ones more weight in a mean.
Episode = tuple[int, float, float]


class CostWatch:
    """An agent that explores can cost more or less than one that does not, so some steps go to greedy episodes."""

    def __init__(self, task: Task, multiplier: Multiplier):
        self.task, self.multiplier, self.config = task, multiplier, task.config.constraint
        self.arrays = {
            "open": np.zeros(task.config.num_envs),  # the cost so far of each episode
            "owed": np.zeros(1),  # the steps that are due for checks
            "length": np.zeros(2),  # of the latest episodes of each kind
        }

    def unmet(self) -> str | None:
        """What the user must know once the budget is spent."""
        assert self.config.cost_limit is not None
        weight, limit = self.multiplier.weight, at(self.config.cost_limit, 1.0)
        if not weight.any():
            return "No episode has ended, so the cost limit has had no effect."
        cost = self.multiplier.recent[DEPLOYED if weight[DEPLOYED] else EXPLORING].item()
        over = f"Training ended over its cost limit: the latest episodes cost {cost:.5g}, and the limit is {limit:.5g}."
        return over if cost > limit else None

    def watch(self, fresh: GameSegment, steps: int, remaining: int, budget: int) -> tuple[int, dict[str, float]]:
        """Take in a round that brought the model to `steps`. Returns the steps of all ranks' checks, and metrics."""
        multiplier, config, acted = self.multiplier, self.config, fresh["acted"]
        signals = np.stack([fresh["reward"][acted], fresh["cost"][acted]], 1)
        multiplier.signals.update(torch.as_tensor(signals, device=multiplier.price.device))
        self.arrays["owed"] += acted.sum() * config.check_share / (1 - config.check_share)
        episodes = [*self._explored(fresh), *self._checked(steps, remaining, budget)]
        everyones, progress = [*chain.from_iterable(ranks.gather(episodes))], 1 - max(remaining, 0) / budget
        span = max(budget, min(steps + remaining, LEAST_SPAN))
        spans = {EXPLORING: span, DEPLOYED: span * config.check_share}  # a check stands for the steps between checks
        multiplier.observe([(kind, cost, length / spans[kind]) for kind, cost, length in everyones], progress, config)
        taken = sum(length for kind, _, length in everyones if kind == DEPLOYED)
        assert config.cost_limit is not None
        means = zip(("cost", "deployed_cost"), multiplier.recent.tolist(), multiplier.weight.tolist(), strict=True)
        metrics = {"cost_limit": at(config.cost_limit, progress), "multiplier": multiplier.value.item()}
        return round(taken), metrics | {name: mean for name, mean, weight in means if weight}

    def _explored(self, fresh: GameSegment) -> Iterator[Episode]:
        costs, length, limit = self.arrays["open"], self.arrays["length"], self.task.episode_limit
        steps = fresh["step"].astype(np.int64) % limit
        ends = fresh["terminated"] | fresh["truncated"] | (fresh["acted"] & (steps + 1 == limit))
        for step, cost, ended in zip(steps.T, fresh["cost"].T, ends.T, strict=True):
            costs[:] = costs * (step > 0) + cost
            for env in np.flatnonzero(ended):
                length[EXPLORING] += (step[env] + 1 - length[EXPLORING]) * (LENGTH_RATE if length[EXPLORING] else 1.0)
                yield EXPLORING, costs[env], length[EXPLORING]

    def _checked(self, steps: int, remaining: int, budget: int) -> Iterator[Episode]:
        owed, length = self.arrays["owed"], self.arrays["length"]
        allowance, left = budget * self.config.check_share / ranks.count(), remaining / ranks.count()
        usual = length[DEPLOYED] or length[EXPLORING]
        count = int(min(owed.item(), left / 2) / usual) if usual else 0
        if count > 0 and owed >= allowance / MAX_CHECKS:
            # A greedy agent may never end an episode that an exploring one soon does.
            limit = min(self.task.episode_limit, math.ceil(min(max(allowance, owed.item()), left) / count))
            seed = CHECK_SEEDS + steps * ranks.count() + ranks.own() * count
            result = self.task.evaluate(None, count, seed, max_steps=limit)
            owed -= result.lengths.sum()
            length[DEPLOYED] = result.lengths.mean()
            early = result.cut & (limit < self.task.episode_limit)  # these would have cost more
            costs = np.where(early, np.maximum(result.costs, self.multiplier.recent[DEPLOYED].item()), result.costs)
            yield from ((DEPLOYED, cost, length[DEPLOYED]) for cost in costs)
