"""Act by searching: what every search shares."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np

from zero import mcts
from zero.config import Config
from zero.env.interface import Percept
from zero.model.predictor import Predictor
from zero.ops.action_layout import ActionLayout
from zero.policy.base import Context, Policy, View
from zero.policy.nodes import EVEN_SHARE, RootStep

PUCT_NOISE = 0.25
# Purely continuous samples lie close together, so smaller gaps in their q are taken seriously.
CONTINUOUS_FLOOR = 0.2
DROWNING = 1e4  # noise this large draws a choice evenly from the legal ones


def consensus(actions: Any, policy: Any, factors: int, xp: ModuleType = np) -> Any:
    """The greedy action [N, size] of a search's `policy` [N, K] over sampled `actions` [N, K, size].

    The best single sample is often the one whose q is most wrong. So the first `factors` elements, the discrete
    ones, are those with the most weight, and the rest are the weighted mean of the samples that share them.
    """
    choices, weight = actions[..., :factors], policy
    if factors:
        agreeing = (xp.where(choices[:, :, None] == choices[:, None], 0, 1).sum(-1) == 0) * policy[:, None]
        best = agreeing.sum(-1).argmax(1)[:, None] == xp.arange(int(policy.shape[1]))
        weight = (agreeing * best[..., None]).sum(1)
    mean = (weight[..., None] * actions).sum(1) / weight.sum(1)[:, None]
    return xp.where(xp.arange(int(actions.shape[2])) < factors, mean.round(), mean)


def finalists(policy: Any, visits: Any, xp: ModuleType = np) -> Any:
    """Samples with fewer visits were judged at another depth, where all of the critics' estimates can be higher."""
    kept = (policy + 1e-30) * (visits == xp.amax(visits, 1)[:, None])
    return kept / kept.sum(1)[:, None]


def _greedy_noise(layout: ActionLayout, count: int) -> np.ndarray:
    """The same samples everywhere: the policy's likeliest action, and pairs around it. Stored models act by these."""
    rng, pairs = np.random.default_rng(0), max(count - 1, 0) // 2
    gumbel, normal = rng.gumbel(size=(count, layout.logits)), rng.standard_normal((count, len(layout.squashed)))
    gumbel[:1], normal[:1], normal[1 + pairs : 1 + 2 * pairs], normal[1 + 2 * pairs :] = 0, 0, -normal[1 : 1 + pairs], 0
    return np.concatenate([gumbel, normal], 1, dtype=np.float32)[None]


class SearchPolicy(Policy):
    model: Predictor

    def __init__(self, model: Predictor, config: Config):
        super().__init__(model)
        self.config, self._imitated = config.search, not model.critics or config.replay.imitation > 0
        self.root_step = root = RootStep(model, config)
        self.sampled, self._root = root.sampled, self._runtime(root)
        self.tree_columns = max(root.count, config.model.chance_outcomes)
        self.greedy_noise = _greedy_noise(model.distribution, root.count * root.sampled)
        self._floor = config.search.q_floor * (1 if model.distribution.choices else CONTINUOUS_FLOOR)

    def look(self, context: Context, percept: Percept, rng: np.random.Generator | None) -> View:
        noise = self._noise(len(context.step), rng)
        return View(
            *self._root(context.memory, context.action, context.step, percept.mask, noise, *percept.observation)
        )

    def decide(self, view: View, mask: np.ndarray, rng: np.random.Generator | None) -> dict[str, np.ndarray]:
        result = self.search(view, mask, rng, explore=rng is not None)
        choice = result.action
        if rng is not None and self.config.rule == "puct":  # it explores by drawing from the visits
            choice = (result.visits.cumsum(1) > rng.integers(self.config.simulations, size=(len(mask), 1))).argmax(1)
        columns: dict[str, np.ndarray] = {"value": self.value_of_choice(result, greedy=rng is None)}
        if self._imitated:
            columns |= {"policy": result.policy, "candidates": view.actions}
        if self.config.epsilon:
            columns["strayed"] = strayed = np.zeros(len(mask), bool)
            if rng is not None:
                drawn = (rng.random(view.logits.shape) * (self.sampled or mask)).argmax(1)
                strayed[:] = (rng.random(len(mask)) < self.config.epsilon) & (drawn != choice)
                choice = np.where(strayed, drawn, choice)
        action = view.actions[np.arange(len(mask)), choice]
        if rng is None and self.sampled:
            action = consensus(view.actions, result.policy, len(self.model.distribution.choices))
        return {"action": action} | columns

    def value_of_choice(self, result: mcts.Result, greedy: bool = True) -> np.ndarray:
        """The root's own value is a mean over all its simulations, those of the rejected actions too."""
        if greedy and self.sampled:
            return (result.policy * result.q).sum(1)
        return result.q[np.arange(len(result.q)), result.action]

    def search(self, view: View, mask: np.ndarray, rng: np.random.Generator | None, explore: bool) -> mcts.Result:
        (state, legal), logits, count = self._roots(view, mask), view.logits, view.logits.shape[1]
        if self.sampled:
            logits = np.zeros_like(logits)
        if self.tree_columns > count:
            allowed = logits if legal is None else np.where(legal, logits, -np.inf)
            logits, legal = np.pad(allowed, ((0, 0), (0, self.tree_columns - count)), constant_values=-np.inf), None
        # The tree plans on rewards less the price of their costs. The result's value is of the rewards again.
        penalty = 0.0 if self.model.multiplier is None else self.model.multiplier.price.item() * view.values[:, 1]
        root = mcts.Root(logits, view.value - penalty, state, legal)
        seed = np.zeros(len(mask), np.int64) if rng is None else int(rng.integers(2**62))
        result = mcts.search(root, partial(self._step, rng), self.rule(explore, greedy=rng is None), seed=seed)
        result.value += penalty
        result.q += np.reshape(penalty, (-1, 1))
        if self.sampled and self.model.critics:
            result.policy = finalists(result.policy, result.visits)
        if self.tree_columns > count:
            result.visits, result.policy, result.q = (
                result.visits[:, :count],
                result.policy[:, :count],
                result.q[:, :count],
            )
        if self.sampled and rng is not None and self.model.distribution.choices:
            weights = (result.policy + 1e-30) * np.exp(view.logits - view.logits.max(1, keepdims=True))
            result.policy = weights / weights.sum(1, keepdims=True)
        return result

    def follow(self, view: View, choices: Sequence[int]) -> np.ndarray:
        """The actions along a path of the greedy search from the single root `view`."""
        return view.actions[0, list(choices)]

    @abstractmethod
    def _roots(self, view: View, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """The tree's states, and which of its columns are legal."""

    @abstractmethod
    def _step(self, rng: np.random.Generator | None, state: np.ndarray, choice: np.ndarray) -> mcts.Step: ...

    def rule(self, explore: bool, greedy: bool) -> mcts.Gumbel | mcts.PUCT:
        config = self.config
        simulations = (greedy and config.eval_simulations) or config.simulations
        floor = max(self._floor * self.model.q_noise(), 1e-30)
        if config.rule == "puct":
            return mcts.PUCT(simulations, noise=PUCT_NOISE * explore, min_q_range=floor)
        return mcts.Gumbel(simulations, noise=float(explore), min_q_range=floor, leaves_per_call=16)

    def _noise(self, count: int, rng: np.random.Generator | None) -> np.ndarray:
        if rng is None or not self.sampled:
            return self.greedy_noise.repeat(count, 0)
        distribution = self.model.distribution
        noise = distribution.noise((count, self.config.candidates), rng)
        if factors := len(distribution.choices):
            even = rng.random((*noise.shape[:2], factors)) < EVEN_SHARE / factors
            noise[..., : distribution.logits].reshape(*even.shape, -1, copy=False)[even] *= DROWNING
        return noise
