"""PPO mode (Schulman et al. 2017).

A rollout is a few short trajectories, and a network fitted to it alone forgets the other states. So each epoch mixes
in as many steps from recent rollouts, with new returns. They train the value and the world model, and the policy
learns from the rollout alone. With `ppo.replay_steps=0` this is the textbook algorithm.
"""

import math
from itertools import chain

import numpy as np
import torch
from torch import Tensor

from zero import ranks
from zero.config import Config
from zero.model.predictor import Predictor
from zero.ops.schedule import at
from zero.policy.pure import PurePolicy
from zero.policy.sequences import Minibatch, SequenceLearner, critic_losses
from zero.replay.buffer import ReplayBuffer
from zero.replay.segment import GameSegment

# A young policy changes fast, and the returns of its past would mislead it. So replay is at most this share of a run.
REPLAYED_SHARE = 0.2
MAX_LOG_RATIO = 10.0  # far in the tail of a narrow Gaussian, a small move would overflow the ratio
VALUE_COEFS = {True: 2.0, False: 0.3}  # by `Predictor.anchored`
NOISE_SHARE = 0.5
ENTROPY_COEF = 0.01
# Embeddings of categories are slow to tell states apart, and a policy that does not wait for them settles too soon.
CATEGORIES_ENTROPY_COEF = (0.04, 0.01, 0.8)
# A Gaussian's bonus never fades as it widens, and would keep a controller from coming to rest. So it ends early.
GAUSSIAN_ENTROPY_COEF = (0.02, 0.0, 0.4)


def clipped_surrogate(ratio: Tensor, advantage: Tensor, clip_ratio: float, dual_clip: float | None) -> Tensor:
    """The objective of each step. Dual clipping (Ye et al. 2020) bounds it below for negative advantages."""
    objective = torch.minimum(ratio * advantage, ratio.clamp(1 - clip_ratio, 1 + clip_ratio) * advantage)
    if dual_clip is None:
        return objective
    return torch.where(advantage < 0, torch.maximum(objective, dual_clip * advantage), objective)


def compute_loss_ppo(batch: Minibatch, config: Config, progress: float = 1.0) -> tuple[Tensor, dict[str, Tensor]]:
    """The surrogate, value, entropy and world-model losses, summed; and the metrics."""
    model, ppo, fresh = batch.model, config.ppo, batch["fresh"]
    log_prob = model.distribution.log_prob(batch.params, batch["action"][:, None])[:, 0]
    log_ratio = torch.where(batch["acted"] & fresh, log_prob - batch["log_prob"], 0.0).clamp(max=MAX_LOG_RATIO)
    ratio, on_policy, advantage = log_ratio.exp(), batch.weights(fresh), batch["scaled_advantage"]
    if ppo.replay_steps:
        # A few states, such as those near an episode's end, have advantages so noisy that they would drown the rest.
        # The weight depends on the state and not on the action, so it leaves the best policy as it is.
        advantage = advantage * model.value.precision(batch.unrolled.prediction.value_output)
    policy_loss = -clipped_surrogate(ratio, advantage, ppo.clip_ratio, ppo.dual_clip) @ on_policy
    value_loss = model.value.loss(batch.unrolled.prediction.value_output, batch["return"])
    if ppo.value_clip is not None:
        # As in the squared form of value clipping, a value that has gone far enough gets no gradient.
        value = model.value.mean(batch.unrolled.prediction.value_output).detach()
        limit = ppo.value_clip * batch["return_deviation"]
        clipped = value.clamp(batch["value"] - limit, batch["value"] + limit)
        stopped = (clipped - batch["return"]).abs() > (value - batch["return"]).abs()
        value_loss = torch.where(stopped & fresh, value_loss.detach(), value_loss)
    value_loss = batch.mean(value_loss)
    entropy = model.distribution.entropy(batch.params) @ on_policy
    model_losses = batch.model_losses(config)
    if imagined := batch.imagined():
        # So that the model can plan, its imagined states learn the same values, and to act as the policy did.
        params, value_output = imagined
        imitation = -model.distribution.log_prob(params, batch["action"][:, None])[:, 0]
        model_losses["loss/imagined"] = imitation @ on_policy + batch.mean(
            model.value.loss(value_output, batch["return"])
        )
    value_coef = VALUE_COEFS[model.anchored] if ppo.value_coef is None else ppo.value_coef
    loss = policy_loss + value_coef * value_loss + config.learn.model_coef * sum(model_losses.values())
    other_losses = batch.cost_losses() | critic_losses(model, batch)  # so that the model can still plan
    loss = sum(other_losses.values(), loss)
    usual = _usual_entropy_coef(model, progress)
    if entropy_coef := usual if ppo.entropy_coef is None else ppo.entropy_coef:
        loss = loss - entropy_coef * entropy
    with torch.no_grad():
        kl = (ratio - 1 - log_ratio) @ on_policy
        clip_fraction = ((ratio - 1).abs() > ppo.clip_ratio).float() @ on_policy
    metrics = {"loss/policy": policy_loss, "loss/value": value_loss, **model_losses, **other_losses}
    return loss, metrics | {"entropy": entropy, "kl": kl, "clip_fraction": clip_fraction}


def _usual_entropy_coef(model: Predictor, progress: float) -> float:
    if not model.distribution.choices:
        return at(GAUSSIAN_ENTROPY_COEF, progress)
    return at(CATEGORIES_ENTROPY_COEF, progress) if model.traits.observation == "other" else ENTROPY_COEF


class PPOLearner(SequenceLearner):
    def __init__(self, model: Predictor, config: Config, rng: np.random.Generator, policy: PurePolicy):
        super().__init__(model, config, rng)
        self.policy = policy

    @property
    def ticks_kept(self) -> int:
        return max(math.ceil(self.config.ppo.replay_steps / self.config.num_envs), self.config.learn.rollout)

    def estimate_advantages(self, buffer: ReplayBuffer, rollout: GameSegment) -> None:
        """Add `advantage` and `return` to the latest `rollout`."""
        _, ahead = next(self.policy.retrace(buffer.latest(0), None))
        stored = np.stack([rollout[name] for name in ("value", "cost_value") if name in rollout.columns], -1)
        self._set_targets(rollout, np.concatenate([stored, ahead.values[:, None]], 1), fresh=True)

    def _set_targets(self, segment: GameSegment, values: np.ndarray, fresh: bool) -> None:
        (advantage, *of_cost), acted = self._bootstrap(segment, values, self.config.ppo.gae_lambda), segment["acted"]
        if (multiplier := self.model.multiplier) is not None:
            advantage = (advantage - multiplier.price.item() * of_cost[0]) / (1 + multiplier.value.item())
        mean, deviation = advantage[acted].mean(), advantage[acted].std(dtype=np.float64)
        # A rollout that happens to hold no reward has advantages of mere noise, which must not be scaled up.
        deviation = max(deviation, NOISE_SHARE * self.model.least_noise())
        segment.targets |= {
            "advantage": advantage,
            "scaled_advantage": acted * (advantage - mean) / np.float32(deviation or 1),
            "return_deviation": np.full_like(advantage, segment["return"][acted].std(dtype=np.float64)),
            "fresh": np.full_like(acted, fresh),
        }

    def _epochs(self, buffer: ReplayBuffer, fresh: GameSegment) -> list[GameSegment]:
        """For each epoch, the rollout and as many replayed steps again."""
        epochs, count = self.config.ppo.epochs, buffer.num_envs
        if not self.config.ppo.replay_steps:
            return [fresh] * epochs
        old = buffer.sample(
            epochs * count, fresh.length, self.rng, max(int(REPLAYED_SHARE * buffer.tick), fresh.length)
        )
        if not ranks.everywhere(old["acted"].any()):
            return [fresh] * epochs
        values = self._survey(old, lambda features, *_: self.model.values(self.model.predict(features)))
        self._set_targets(old, values.cpu().numpy(), fresh=False)
        return [fresh.joined(old, slice(epoch, None, epochs)) for epoch in range(epochs)]

    def _learn(self, buffer: ReplayBuffer, fresh: GameSegment) -> None:
        self._cover(fresh)
        self._fit_critics(fresh)
        self.estimate_advantages(buffer, fresh)
        epochs = self._epochs(buffer, fresh)
        # New statistics change the policy, so they wait until its ratios have been used. A new policy is uniform
        # whatever it sees, and there they can come first.
        untrained = not self.model.policy.weight.any()
        if untrained:
            self._fit_statistics(fresh)
        for batch in chain.from_iterable(map(self._minibatches, epochs)):
            loss, metrics = compute_loss_ppo(batch, self.config, self._progress)
            if (limit := self.config.ppo.target_kl) and np.mean(ranks.gather(metrics["kl"].item())) > limit:
                break
            self._descend(loss, metrics)
        if not untrained:
            self._fit_statistics(fresh)
