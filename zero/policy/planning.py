"""Search mode: learn the search's policies and bootstrapped values from replay."""

import math

import numpy as np
from torch import Tensor

from zero.config import Config
from zero.model.world_model import WorldModel
from zero.policy.base import View
from zero.policy.learner import Learner, Minibatch
from zero.policy.search import SearchPolicy
from zero.replay.buffer import ReplayBuffer
from zero.replay.segment import GameSegment

# Trees are searched in groups of about this many bytes, which bounds memory and keeps them in cache.
SEARCH_BYTES = 4_000_000
# With every action in the tree, an old target does little harm. Sampled ones come from the policy, so it must keep up.
REANALYSED = 0.25


def compute_loss_search(batch: Minibatch, config: Config, sampled: bool) -> tuple[Tensor, dict[str, Tensor]]:
    """The policy, value and world-model losses, summed; and the metrics."""
    distribution = batch.model.distribution
    log_prob = distribution.log_prob(batch.params, batch["candidates"])
    policy_loss = -batch.mean((batch["policy"] * log_prob).sum(-1))
    value_loss = batch.mean(batch.value_loss())
    entropy = batch.mean(distribution.entropy(batch.params))
    model_losses = batch.model_losses()
    loss = policy_loss + value_loss + config.learn.model_coef * sum(model_losses.values())
    if sampled:
        loss = loss - config.replay.entropy_coef * entropy
    return loss, {"loss/policy": policy_loss, "loss/value": value_loss, **model_losses, "entropy": entropy}


class PlanningLearner(Learner):
    def __init__(self, model: WorldModel, config: Config, rng: np.random.Generator, policy: SearchPolicy):
        super().__init__(model, config, rng)
        self.policy = policy

    @property
    def ticks_kept(self) -> int:
        return max(math.ceil(self.config.replay.capacity / self.config.num_envs), self.config.learn.rollout)

    def reanalyse(self, segment: GameSegment) -> None:
        """Give `segment` its targets, from today's weights."""
        replay = self.config.replay
        views = [view for _, view in self.policy.retrace(segment, self.rng)]
        view = View(*(np.stack(field, 1) for field in zip(*views, strict=True)))
        mask = segment.percept(slice(segment.burn_in, None)).mask
        policy, candidates = segment["policy"].copy(), segment["candidates"].copy()
        share = (1.0 if self.policy.sampled else REANALYSED) if replay.reanalyse is None else replay.reanalyse
        chosen = segment["acted"].copy()
        chosen[round(share * len(chosen)) :] = False
        sequence, step = np.nonzero(chosen)
        group = max(SEARCH_BYTES // (4 * self.model.memory_size * (self.config.search.simulations + 1)), 16)
        for start in range(0, len(step), group):
            at = sequence[start : start + group], step[start : start + group]
            roots = View(*(field[at] for field in view))
            result = self.policy.search(roots, mask[at], self.rng, explore=False)
            policy[at], candidates[at] = result.policy, roots.actions
        segment.targets |= {"policy": policy, "candidates": candidates}
        self._bootstrap(segment, view.value, replay.td_lambda)

    def _learn(self, buffer: ReplayBuffer, fresh: GameSegment) -> None:
        replay = self.config.replay
        self._fit_statistics(fresh)
        segment = buffer.sample(math.ceil(replay.ratio * fresh["acted"].size / replay.span), replay.span, self.rng)
        if not segment["acted"].any():
            return
        self.reanalyse(segment)
        for batch in self._minibatches(segment):
            self._descend(*compute_loss_search(batch, self.config, self.policy.sampled))
