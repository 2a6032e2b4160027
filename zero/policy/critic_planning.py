"""Search mode with critics: Q learns from all of replay, the policy learns from Q, and the search improves on both.

A round computes its targets at once. A share of its sequences then trains the whole model. The other steps train only
the critics and the policy, on the features that the targets were read from, which costs far less.
"""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from zero import ranks
from zero.config import Config
from zero.model.critic import Critics, bound_temperature, temperature
from zero.model.precision import mixed_precision
from zero.model.world_model import WorldModel
from zero.ops.distribution import ILLEGAL
from zero.ops.schedule import at
from zero.policy.base import View
from zero.policy.planning import REANALYSED, PlanningLearner
from zero.policy.search import SearchPolicy
from zero.policy.sequences import Batch, Minibatch, critic_losses
from zero.policy.target_network import TargetNetwork
from zero.replay.buffer import ReplayBuffer
from zero.replay.sampler import Sampler
from zero.replay.segment import GameSegment

# The target for each continuous dimension. It falls, so that the policy comes close to the one that is deployed.
DIMENSION_ENTROPY = (0.3, -1.3)
# The temperature of the choices, as a share of the usual gap in Q between the best one and the next.
CHOICE_TEMPERATURE = 0.3
# At full weight the value head's loss crowds the critics out of an image's features.
VALUE_HEAD_WEIGHT = 0.1
TRUST_EVERY, TRUST_STEPS = 256, 128  # steps between two checks of the model, and the most that one looks at


def soft_greedy(q: Tensor, legal: Tensor) -> Tensor:
    """Boltzmann probabilities for `q` and `legal` [N, factors, choices]. The scale of `q` does not matter."""
    if q.shape[-1] < 2:
        return torch.ones_like(q)
    best, second = torch.where(legal, q, -torch.inf).topk(2).values.unbind(-1)
    contested = second.isfinite()
    usual_gap = torch.where(contested, best - second, 0.0).sum(0) / contested.sum(0).clamp(min=1)
    logits = (q - best[..., None]) / (CHOICE_TEMPERATURE * usual_gap[:, None]).clamp(min=1e-30)
    return torch.where(legal, logits, ILLEGAL).softmax(-1)


class Steps(Batch):
    """Single steps, with features that were read earlier in the round."""

    def __init__(self, features: Tensor, columns: dict[str, Tensor]):
        self.features, self._columns = features, columns
        self._weight = columns["weight"] / columns["weight"].sum().clamp(min=1e-9)

    def __getitem__(self, name: str) -> Tensor:
        return self._columns[name]


class CriticPlanningLearner(PlanningLearner):
    model: WorldModel
    target: TargetNetwork[Critics]

    def __init__(
        self, model: WorldModel, config: Config, rng: np.random.Generator, policy: SearchPolicy, sampler: Sampler
    ):
        super().__init__(model, config, rng, policy, sampler)
        assert model.critics
        self.critics = model.critics
        self.target = TargetNetwork(self.critics, model, config)

    def reanalyse(self, segment: GameSegment) -> np.ndarray:
        """Also augments any images, and keeps each step's features for the updates that leave the transformer out."""
        found = self._search_afresh(segment, self.policy.views(segment, self.rng)) if self._reanalysed_share() else None
        segment.columns |= super()._prepare(segment).columns
        with mixed_precision(self.model.device, self.config.learn.bfloat16):
            values, features = self._survey(segment, self._appraise).tensor_split([len(self.critics)], -1)
        self._features = features[:, :-1]
        return self._set_value_targets(segment, values.cpu().numpy(), found)

    def _reanalysed_share(self) -> float:
        replay = self.config.replay
        return REANALYSED * (replay.search_value_after is not None) if replay.reanalyse is None else replay.reanalyse

    def _appraise(self, features: Tensor, mask: Tensor, action: Tensor) -> Tensor:
        """[N, signals + features]: the target critics' values of the present policy, and then the features."""
        values = self.target.lagging.estimates(features, self.critics.usual(self._params(features, mask)))
        return torch.cat([values, features], 1)

    def _params(self, features: Tensor, mask: Tensor) -> Tensor:
        return self.model.distribution.masked(self.model.policy(self.model.policy_hidden(features)), mask)

    def _learn(self, buffer: ReplayBuffer, fresh: GameSegment) -> None:
        if not self.target.warm(buffer):
            self._cover(fresh)
            self._fit_statistics(fresh)
            return
        collected = buffer.tick * buffer.num_envs
        if self.target.updates and collected % TRUST_EVERY < fresh.length * buffer.num_envs:
            self._check_model(fresh)
        super()._learn(buffer, fresh)
        self._history["model_trust"].append(self.model.trust.weight.item())

    def _train_on(self, segment: GameSegment) -> None:
        self._fit_critics(segment)
        self.target.copy_statistics()
        self.sampler.update(segment, self.reanalyse(segment))
        whole = max(round(self.config.learn.model_share * len(segment["acted"])), 1)
        with mixed_precision(self.model.device, self.config.learn.bfloat16):
            for steps in self._single_steps(segment, whole):
                self._update(steps, {})
            for batch in self._minibatches(segment.sequences(slice(whole))):
                self._update(batch, self._losses_of_the_model(batch))
        self.target.follow()

    def _prepare(self, chunks: GameSegment) -> GameSegment:
        return chunks  # the whole segment has been augmented, before its targets were computed

    def _update(self, batch: Batch, others: dict[str, Tensor]) -> None:
        losses, metrics = others | critic_losses(self.model, batch), dict[str, Tensor]()
        if self.target.updates[0] % self.config.actor.delay == 0:
            losses["loss/policy"], metrics = self._policy_loss(batch)
        self._descend(sum(losses.values(), torch.zeros(())), losses | metrics)
        self.target.updates += 1
        if self.model.distribution.squashed:
            bound_temperature(self.model.log_temperature)

    def _losses_of_the_model(self, batch: Minibatch) -> dict[str, Tensor]:
        """The value head is not searched on, but the policy alone reports it, and PPO mode can go on from it."""
        value = self.model.value.loss(batch.unrolled.prediction.value_output, batch["value_target"])
        world = {name: self.config.learn.model_coef * loss for name, loss in batch.model_losses(self.config).items()}
        return {"loss/value": VALUE_HEAD_WEIGHT * batch.mean(value)} | world | batch.cost_losses()

    def _policy_loss(self, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        """Amounts climb the critics' gradient, as in SAC. Choices imitate a softmax of their Q."""
        model, distribution, mask = self.model, self.model.distribution, batch["mask"]
        features = batch.features.detach()
        share = self.config.replay.imitation
        params = self._params(batch.features if share else features, mask)
        entropy, loss, metrics = distribution.entropy(params), features.new_zeros(len(mask)), {}
        normal = self._tensor(self.rng.standard_normal((len(mask), len(distribution.squashed)), np.float32))
        draws = self.critics.draws(params, normal)
        intent = self.critics.intent(params.detach(), draws)
        # Through the target critics, whose weights take no gradient.
        q = self.target.lagging.worth(features, intent.amounts, model.multiplier)
        if distribution.choices:
            shape = len(mask), len(distribution.choices), -1
            wanted = soft_greedy(q.detach().view(shape), mask.view(shape))
            loss = loss - (1 - share) * (wanted * distribution.log_probabilities(params)).sum((1, 2))
        if draws is not None:
            scale = (self.critics.reward_rms or 1.0) * (1 if model.multiplier is None else 1 + model.multiplier.value)
            spread = distribution.gaussian_entropy(params) + distribution.log_slope(draws)
            metrics["temperature"], tuning = self._temperature(spread)
            loss = loss - intent.of(q) / scale - metrics["temperature"] * spread + tuning
        if weight := share or float(self._reanalysed_share() > 0):
            loss = loss - weight * (batch["policy"] * distribution.log_prob(params, batch["candidates"])).sum(-1)
        if self.config.replay.entropy_coef:
            loss = loss - self.config.replay.entropy_coef * entropy
        return batch.mean(loss), metrics | {"entropy": batch.mean(entropy.detach())}

    def _temperature(self, entropy: Tensor) -> tuple[Tensor, Tensor | float]:
        """The weight of the amounts' entropy, and the term whose gradient tunes it."""
        actor, parameter = self.config.actor, self.model.log_temperature
        if actor.temperature is not None:
            return parameter.new_tensor(actor.temperature), 0.0
        usual = len(self.model.distribution.squashed) * at(DIMENSION_ENTROPY, self._progress)
        surplus = entropy.detach() - (usual if actor.entropy_target is None else actor.entropy_target)
        # Until a reward has been seen there is nothing to trade the entropy against.
        return temperature(parameter.detach()), parameter * surplus * bool(self.critics.reward_rms)

    def _single_steps(self, segment: GameSegment, first: int) -> Iterator[Steps]:
        """Minibatches of the steps of the sequences from `first` on."""
        weight = segment["acted"] * segment.targets.get("weight", np.float32(1))
        rows = np.unravel_index(self.rng.permutation(np.flatnonzero(weight[first:])), weight[first:].shape)
        if not ranks.everywhere(len(rows[0]) > 0):
            return
        rows, count = (rows[0] + first, rows[1]), self._updates(len(rows[0]))
        stored = {name: segment[name] for name in ("mask", "action", "policy", "candidates") if name in segment.columns}
        arrays = stored | segment.targets | {"weight": weight}
        columns = [self._features[tuple(map(self._tensor, rows))], *(self._tensor(a[rows]) for a in arrays.values())]
        for features, *parts in zip(*(column.tensor_split(count) for column in columns), strict=True):
            yield Steps(features, dict(zip(arrays, parts, strict=True)))

    @torch.no_grad()
    def _check_model(self, fresh: GameSegment) -> None:
        """Hold the critics and the model against steps that neither has learned from."""
        model, steps = self.model, fresh.chunks(self.rng.permutation(fresh.chunk_starts(1))[:TRUST_STEPS], 1)
        seen: View = self.policy.views(steps, None)
        memory, action, reward, ends = (
            torch.as_tensor(column[:, 0], device=model.device)
            for column in (seen.memory, steps["action"], steps["reward"], steps["terminated"])
        )
        if model.multiplier is not None:
            reward = model.multiplier.net(reward, self._tensor(steps["cost"][:, 0]))
        real = reward + self.config.discount * ~ends * model.net(self._tensor(seen.values[:, 1]))
        _, ahead, paid, continues = model.imagine(memory, action)
        onward = model.net(model.search_values(ahead, model.imagined_params(ahead)))
        model.trust.update(model.q(memory, action), paid + self.config.discount * continues * onward, real)
