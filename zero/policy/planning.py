"""Search mode: learn the search's policies and bootstrapped values from replay."""

import numpy as np
import torch
from torch import Tensor

from zero.config import Config
from zero.env.interface import Percept
from zero.model.precision import mixed_precision
from zero.model.predictor import Predictor
from zero.policy.base import Context, View
from zero.policy.bounds import bounded
from zero.policy.search import SearchPolicy
from zero.policy.sequences import Minibatch, SequenceLearner
from zero.presets import algo_of
from zero.replay.augment import augment
from zero.replay.buffer import ReplayBuffer
from zero.replay.sampler import Sampler
from zero.replay.segment import GameSegment

# Trees are searched in groups of about this many bytes, which bounds memory and keeps them in cache.
SEARCH_BYTES = {False: 4_000_000, True: 500_000_000}  # by `Model.resident`
# With every action in the tree, an old target does little harm. Sampled ones come from the policy, so it must keep up.
REANALYSED = 0.25
SAMPLED_ENTROPY = 0.01  # a policy that imitates its own samples would narrow too soon
# Where the search cannot tell listed actions apart it repeats the policy, which can so lock in a poor early habit. A
# lasting bonus would blunt fine control, so it fades over the first steps.
EARLY_ENTROPY, EARLY_STEPS = 0.1, 20_000


def compute_loss_search(batch: Minibatch, config: Config, usual_entropy: float) -> tuple[Tensor, dict[str, Tensor]]:
    """The policy, value and world-model losses, summed; and the metrics."""
    model, distribution = batch.model, batch.model.distribution
    target = batch["value_target"]

    def imitate(params: Tensor, value_output: Tensor) -> tuple[Tensor, Tensor]:
        log_prob = distribution.log_prob(params, batch["candidates"])
        return -batch.mean((batch["policy"] * log_prob).sum(-1)), batch.mean(model.value.loss(value_output, target))

    policy_loss, value_loss = imitate(batch.params, batch.unrolled.prediction.value_output)
    entropy = batch.mean(distribution.entropy(batch.params))
    model_losses = batch.model_losses(config)
    if imagined := batch.imagined():
        model_losses["loss/imagined"] = torch.add(*imitate(*imagined))
    loss = policy_loss + value_loss + config.learn.model_coef * sum(model_losses.values())
    if entropy_coef := usual_entropy if config.replay.entropy_coef is None else config.replay.entropy_coef:
        loss = loss - entropy_coef * entropy
    cost_losses = batch.cost_losses()
    metrics = {"loss/policy": policy_loss, "loss/value": value_loss, **model_losses, **cost_losses}
    return sum(cost_losses.values(), loss), metrics | {"entropy": entropy}


def shortened(td_lambda: float, span: int, age: np.ndarray, stale_after: int | None) -> float | np.ndarray:
    """EfficientZero's off-policy correction: a return's horizon falls with its age, to one step at `stale_after`."""
    if stale_after is None:
        return td_lambda
    horizon = 1 / max(1 - td_lambda, 1 / span)
    return 1 - 1 / (1 + (horizon - 1) * np.maximum(1 - age / stale_after, 0))


class PlanningLearner(SequenceLearner):
    sampler: Sampler

    def __init__(
        self, model: Predictor, config: Config, rng: np.random.Generator, policy: SearchPolicy, sampler: Sampler
    ):
        super().__init__(model, config, rng)
        self.policy, self.sampler, self._collected = policy, sampler, 0

    @property
    def ticks_kept(self) -> int:
        return self.sampler.ticks_kept

    def reanalyse(self, segment: GameSegment) -> np.ndarray:
        """Give `segment` its targets, from today's weights. Returns the error of today's values."""
        view = self.policy.views(segment, self.rng)
        return self._set_value_targets(segment, view.values, self._search_afresh(segment, view))

    def _search_afresh(self, segment: GameSegment, view: View) -> np.ndarray:
        """Set the policy's targets, for a share of the sequences from a new search. Returns its values, or NaN."""
        mask, shape = segment.percept(slice(segment.burn_in, None)).mask, segment["acted"].shape
        if "policy" in segment.columns:
            policy, candidates = segment["policy"].copy(), segment["candidates"].copy()
        else:
            policy, candidates = np.zeros_like(view.logits[:, :-1]), view.actions[:, :-1]
        sequence, step = np.nonzero(segment["acted"][: round(self._reanalysed_share() * shape[0])])
        found, room = np.full(shape, np.nan, np.float32), SEARCH_BYTES[self.model.resident]
        numbers = self.model.memory_size * (self.config.search.simulations + 1) + self.policy.greedy_noise.size
        group = max(room // (4 * numbers), 16)
        for start in range(0, len(step), group):
            at = sequence[start : start + group], step[start : start + group]
            roots = View(*(field[at] for field in view))
            result = self.policy.search(roots, mask[at], self.rng, explore=False)
            policy[at], candidates[at], found[at] = result.policy, roots.actions, result.value
        segment.targets |= {"policy": policy, "candidates": candidates}
        return found

    def _set_value_targets(self, segment: GameSegment, values: np.ndarray, found: np.ndarray | None) -> np.ndarray:
        """From `values` [N, T + 1, signals], and those that a search `found`. Returns the error of `values`."""
        replay, value = self.config.replay, values[..., 0]
        age = np.reshape(segment.age, (-1, 1))
        td_lambda = shortened(replay.td_lambda, replay.span, age, replay.stale_after)
        if strays := "strayed" in segment.columns:
            # What follows a random action says nothing of the steps before it, so they bootstrap there (Watkins 1989).
            td_lambda = td_lambda * ~segment.columns["strayed"][:, segment.burn_in + 1 :]
        error, target = self._bootstrap(segment, values, td_lambda)[0], segment["return"]
        if replay.lower_bounds:
            segment.targets["return"] = target = bounded(target, segment, value, self.config, self._value_alone)
            self.model.value.cover(float(np.abs(target).max()))
        if strays:
            target = np.where(segment["strayed"], value[:, :-1], target)
        if found is not None and replay.search_value_after is not None:
            target = np.where(~np.isnan(found) & (age >= replay.search_value_after), found, target)
            self.model.value.cover(float(np.abs(target).max()))
        segment.targets["value_target"] = target  # of the state; the return is that of the action taken
        return error

    def _reanalysed_share(self) -> float:
        if self.config.replay.reanalyse is not None:
            return self.config.replay.reanalyse
        if self.policy.sampled or self.config.hindsight.ratio:
            return 1.0
        # MuZero learned MinAtar Breakout no sooner with reanalysis, but it needs some on the lander.
        return 0.0 if algo_of(self.config) == "muzero" and self.model.interface.observations.has_image else REANALYSED

    def _value_alone(self, percept: Percept) -> np.ndarray:
        return self.policy.look(Context.start(self.model, len(percept.mask)), percept, None).value

    def _learn(self, buffer: ReplayBuffer, fresh: GameSegment) -> None:
        self._collected = buffer.tick * buffer.num_envs
        self._cover(fresh)
        self._fit_statistics(fresh)
        if segment := self._replay(buffer, fresh):
            self._cover(segment)
            self._train_on(segment)

    def _train_on(self, segment: GameSegment) -> None:
        self.sampler.update(segment, self.reanalyse(segment))
        with mixed_precision(self.model.device, self.config.learn.bfloat16):
            for batch in self._minibatches(segment):
                self._descend(*compute_loss_search(batch, self.config, self._usual_entropy()))

    def _usual_entropy(self) -> float:
        if self.policy.sampled:
            return SAMPLED_ENTROPY
        # Self-play has its own exploration, and with the bonus chance codes come out with the wrong odds.
        if self.model.interface.two_players or self.config.model.chance_outcomes:
            return 0.0
        return EARLY_ENTROPY * max(1 - self._collected / EARLY_STEPS, 0)

    def _prepare(self, chunks: GameSegment) -> GameSegment:
        leaves = self.model.interface.observations.leaves
        return augment(chunks, leaves, self.rng) if self.config.replay.augment else chunks
