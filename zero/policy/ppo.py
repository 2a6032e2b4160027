"""PPO mode: learn from the latest rollout alone (Schulman et al. 2017)."""

import numpy as np
import torch
from torch import Tensor

from zero.config import Config
from zero.model.world_model import WorldModel
from zero.ops.returns import gae
from zero.policy.learner import Learner, Minibatch
from zero.policy.pure import PurePolicy
from zero.replay.buffer import ReplayBuffer
from zero.replay.segment import GameSegment


def clipped_surrogate(ratio: Tensor, advantage: Tensor, clip_ratio: float, dual_clip: float | None) -> Tensor:
    """The objective of each step. Dual clipping (Ye et al. 2020) bounds it below for negative advantages."""
    objective = torch.minimum(ratio * advantage, ratio.clamp(1 - clip_ratio, 1 + clip_ratio) * advantage)
    if dual_clip is None:
        return objective
    return torch.where(advantage < 0, torch.maximum(objective, dual_clip * advantage), objective)


def compute_loss_ppo(batch: Minibatch, config: Config) -> tuple[Tensor, dict[str, Tensor]]:
    """The surrogate, value, entropy and world-model losses, summed; and the metrics."""
    model, ppo = batch.model, config.ppo
    log_ratio = model.distribution.log_prob(batch.params, batch["action"][:, None])[:, 0] - batch["log_prob"]
    ratio = log_ratio.exp()
    # A few states, such as those near an episode's end, have advantages so noisy that they would drown the rest.
    # The weight depends on the state and not on the action, so it leaves the best policy as it is.
    advantage = batch["scaled_advantage"] * model.value.precision(batch.unrolled.prediction.value_output)
    policy_loss = -batch.mean(clipped_surrogate(ratio, advantage, ppo.clip_ratio, ppo.dual_clip))
    value_loss = batch.value_loss()
    if ppo.value_clip is not None:
        # As in the squared form of value clipping, a value that has gone far enough gets no gradient.
        value = model.value.mean(batch.unrolled.prediction.value_output).detach()
        limit = ppo.value_clip * batch["return_deviation"]
        clipped = value.clamp(batch["value"] - limit, batch["value"] + limit)
        stopped = (clipped - batch["return"]).abs() > (value - batch["return"]).abs()
        value_loss = torch.where(stopped, value_loss.detach(), value_loss)
    value_loss = batch.mean(value_loss)
    entropy = batch.mean(model.distribution.entropy(batch.params))
    model_losses = batch.model_losses()
    loss = policy_loss + ppo.value_coef * value_loss + config.learn.model_coef * sum(model_losses.values())
    if ppo.entropy_coef:
        loss = loss - ppo.entropy_coef * entropy
    with torch.no_grad():
        kl = batch.mean(ratio - 1 - log_ratio)
        clip_fraction = batch.mean(((ratio - 1).abs() > ppo.clip_ratio).float())
    metrics = {"loss/policy": policy_loss, "loss/value": value_loss, **model_losses}
    return loss, metrics | {"entropy": entropy, "kl": kl, "clip_fraction": clip_fraction}


class PPOLearner(Learner):
    def __init__(self, model: WorldModel, config: Config, rng: np.random.Generator, policy: PurePolicy):
        super().__init__(model, config, rng)
        self.policy = policy

    @property
    def ticks_kept(self) -> int:
        return self.config.learn.rollout

    def estimate_advantages(self, buffer: ReplayBuffer, rollout: GameSegment) -> None:
        """Add `advantage` and `return` to the latest `rollout`."""
        _, ahead = next(self.policy.retrace(buffer.latest(0), None))
        value, acted = np.concatenate([rollout["value"], ahead.value[:, None]], 1), rollout["acted"]
        advantage = gae(
            rollout["reward"],
            value,
            rollout["terminated"],
            acted,
            self.config.discount,
            self.config.ppo.gae_lambda,
        )
        self._set_returns(rollout, rollout["value"] + advantage, rollout["value"])
        mean, deviation = advantage[acted].mean(), advantage[acted].std(dtype=np.float64)
        rollout.targets["advantage"] = advantage
        rollout.targets["scaled_advantage"] = acted * (advantage - mean) / np.float32(deviation or 1)
        rollout.targets["return_deviation"] = np.full_like(advantage, rollout["return"][acted].std(dtype=np.float64))

    def _learn(self, buffer: ReplayBuffer, fresh: GameSegment) -> None:
        self.estimate_advantages(buffer, fresh)
        # New statistics change the policy, so they wait until its ratios have been used. A new policy is uniform
        # whatever it sees, and there they can come first.
        untrained = not self.model.policy.weight.any()
        if untrained:
            self._fit_statistics(fresh)
        for batch in self._minibatches(fresh, self.config.ppo.epochs):
            loss, metrics = compute_loss_ppo(batch, self.config)
            if self.config.ppo.target_kl is not None and metrics["kl"] > self.config.ppo.target_kl:
                break
            self._descend(loss, metrics)
        if not untrained:
            self._fit_statistics(fresh)
