"""Play whole episodes without exploration."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from zero.env.batch import STEP, WAIT, Outcome
from zero.env.workers import Envs
from zero.policy.base import Context, Policy

# Told of every reset and step: each row's episode, the action vector that led there, and what came of it.
Watcher = Callable[[np.ndarray, np.ndarray, Outcome], None]


@dataclass(frozen=True, repr=False)
class Evaluation:
    """Entry i of each array is the episode that was seeded with `seed + i`."""

    returns: np.ndarray
    lengths: np.ndarray
    costs: np.ndarray  # sums of info["cost"]
    cut: np.ndarray  # whether the episode was still going at `eval_max_steps`
    seats: np.ndarray | None = None  # in a game of two players: 0 where the agent was the first, and else 1
    cost_limit: float | None = None

    @property
    def over_limit(self) -> bool:
        return self.cost_limit is not None and bool(self.costs.mean() > self.cost_limit)

    @property
    def record(self) -> tuple[int, int, int]:
        """The wins, draws and losses: the returns above, at and below 0."""
        return int((self.returns > 0).sum()), int((self.returns == 0).sum()), int((self.returns < 0).sum())

    @property
    def mean(self) -> float:
        return float(self.returns.mean())

    @property
    def std(self) -> float:
        return float(self.returns.std())

    @property
    def interval(self) -> tuple[float, float]:
        """Student's 95% confidence interval of the mean."""
        from scipy.special import stdtrit  # slow to import, and seldom needed

        count = len(self.returns)
        half = float(stdtrit(count - 1, 0.975)) * self.std / math.sqrt(count - 1) if count > 1 else math.inf
        return self.mean - half, self.mean + half

    def __repr__(self) -> str:
        low, high = self.interval
        text = (
            f"mean return {self.mean:.5g} over {len(self.returns)} episodes "
            f"(95% interval {low:.5g} to {high:.5g}, deviation {self.std:.3g})"
        )
        if self.costs.any():
            text += f"; mean cost {self.costs.mean():.5g}"
        if self.over_limit:
            text += f", over the limit of {self.cost_limit:.5g}"
        for seat, name in enumerate(() if self.seats is None else ("first", "second")):
            won, drawn, lost = replace(self, returns=self.returns[self.seats == seat]).record
            text += f"; as the {name} player {won} won, {drawn} drawn, {lost} lost"
        return text


def evaluate(
    policy: Policy,
    envs: Envs,
    slots: int,
    episodes: int,
    seed: int,
    max_steps: int,
    watch: Watcher | None = None,
) -> Evaluation:
    """Play `episodes` on `slots` environments, each taking the next episode when its own has ended."""
    result = Evaluation(np.zeros(episodes), np.zeros(episodes, np.int64), np.zeros(episodes), np.zeros(episodes, bool))
    context, episode = Context.start(policy.model, slots), np.arange(slots)
    orders, begun = seed + episode, slots
    while len(busy := np.flatnonzero(orders != WAIT)):
        outcome, playing = envs.advance(context.action, orders), episode[busy]
        result.returns[playing] += outcome.reward
        result.costs[playing] += outcome.cost
        result.lengths[playing] += orders[busy] == STEP
        result.cut[playing] = (result.lengths[playing] >= max_steps) & ~outcome.ended
        outcome.truncated |= result.cut[playing]
        if watch:
            watch(playing, context.action[busy], outcome)
        live, ended = busy[~outcome.ended], busy[outcome.ended]
        if len(live):
            context.step[live] = result.lengths[episode[live]]
            moved = context[live]
            policy.act(moved, outcome.percept[~outcome.ended], None)
            context[live], orders[live] = moved, STEP
        episode[ended] = begun + np.arange(len(ended))
        orders[ended] = np.where(episode[ended] < episodes, seed + episode[ended], WAIT)
        begun += len(ended)
    return result
