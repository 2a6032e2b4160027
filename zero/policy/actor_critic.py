"""DDPG (Lillicrap et al. 2016), TD3 (Fujimoto et al. 2018) and SAC (Haarnoja et al. 2018), as one learner."""

import numpy as np
import torch
from torch import Tensor

from zero.config import Config
from zero.errors import ConfigError
from zero.model.critic import Intent, bound_temperature, temperature
from zero.model.model_free import ActorCritic
from zero.ops.schedule import Schedule, at
from zero.policy.off_policy import QLearner, Steps
from zero.replay.sampler import Sampler

NOISE_CLIP = 2.5  # TD3's, in deviations
# SAC's target, for each dimension and as a share of the most that the legal choices allow. It falls, so that the
# policy that is learned comes close to the greedy one that is deployed.
DIMENSION_ENTROPY, CHOICE_ENTROPY_SHARE = (-1.0, -2.2), (0.3, 0.05)
# A deterministic actor that saturates tanh explores no more, and gets no gradient to come back.
SATURATION_WEIGHT = 1e-3


class ActorCriticLearner(QLearner):
    model: ActorCritic

    def __init__(self, model: ActorCritic, config: Config, rng: np.random.Generator, sampler: Sampler):
        super().__init__(model, config, rng, sampler)
        self._tuned = not model.deterministic and config.actor.temperature is None
        self._of_actor = [*model.actor.parameters(), *([model.log_temperature] if self._tuned else [])]
        if (target := config.actor.entropy_target) is not None and target >= (most := model.distribution.most_entropy):
            raise ConfigError(f"actor.entropy_target={target} is out of reach: these actions allow at most {most:.3g}.")

    @property
    def _exploration(self) -> Schedule:
        return self.config.actor.noise

    @property
    def _follows_present(self) -> bool:
        return not self.model.deterministic

    def _update(self, batch: Steps) -> None:
        super()._update(batch)
        if self.target.updates[0] % self.config.actor.delay == 0:
            self._descend(*self._actor_loss(batch), self._of_actor)
            if self._tuned:
                bound_temperature(self.model.log_temperature)

    def _actor_loss(self, batch: Steps) -> tuple[Tensor, dict[str, Tensor]]:
        """In units of the rewards' RMS."""
        model, mask, metrics = self.model, batch.columns["mask"], {}
        with torch.no_grad():
            features = model.encoder(batch.observation)
        params = model.policy(features, mask)
        if model.deterministic:
            intent = model.critics.usual(params)
            loss = SATURATION_WEIGHT * params[:, : model.distribution.size].square().sum(1) @ batch.weight
        else:
            intent, entropy, surplus = self._sample(params, mask)
            metrics = {"entropy": entropy @ batch.weight, "temperature": self._temperature()}
            loss = -self._temperature().detach() * metrics["entropy"]
        worth = intent.of(model.critics.worth(features, intent.amounts, model.multiplier))
        loss = loss - worth @ batch.weight / (self.model.critics.reward_rms or 1.0)
        if model.multiplier is not None:
            loss = loss / (1 + model.multiplier.value.item())
        metrics["loss/policy"] = loss
        if self._tuned and self.model.critics.reward_rms:
            loss = loss + model.log_temperature[0] * (surplus.detach() @ batch.weight)
        return loss, metrics

    def _appraise(self, mask: Tensor, *observation: Tensor) -> Tensor:
        """The bonus is the entropy above its target. It then averages 0, so values stay in the rewards' units and
        SAC has no taste for long or short episodes.
        """
        features = self.target.lagging.encoder(observation)
        params, bonus = self._params(mask, observation, features), features.new_zeros(len(mask))
        if self.model.deterministic:
            draws = self.model.distribution.draws(params, params.new_zeros(1))[:, 0]
            if deviation := self.config.actor.target_noise:
                draws = draws + deviation * self._normal(len(mask)).clamp(-NOISE_CLIP, NOISE_CLIP)
            intent = self.model.critics.intent(params, draws)
        else:
            intent, entropy, surplus = self._sample(params, mask)
            bonus = self._temperature() * self.model.critics.reward_rms * (surplus if self._tuned else entropy)
        return torch.cat([self.target.lagging.critics.estimates(features, intent), bonus[:, None]], 1)

    def _sample(self, params: Tensor, mask: Tensor) -> tuple[Intent, Tensor, Tensor]:
        """Draws of the continuous part, with every choice at its probability; the entropy; and it less its target."""
        distribution, target = self.model.distribution, self.config.actor.entropy_target
        draws, entropy = self.model.critics.draws(params, self._normal(len(mask))), distribution.entropy(params)
        if draws is not None:
            entropy = entropy + distribution.log_slope(draws)
        usual = len(distribution.squashed) * at(DIMENSION_ENTROPY, self._progress)
        surplus = entropy - (usual if target is None else target)
        if target is None and distribution.choices:
            legal = mask.view(len(mask), len(distribution.choices), -1).sum(-1)
            surplus = surplus - at(CHOICE_ENTROPY_SHARE, self._progress) * legal.log().sum(1)
        return self.model.critics.intent(params, draws), entropy, surplus

    def _normal(self, count: int) -> Tensor:
        return self._tensor(self.rng.standard_normal((count, len(self.model.distribution.squashed)), np.float32))

    def _temperature(self) -> Tensor:
        tuned = self.model.log_temperature
        return temperature(tuned) if self._tuned else tuned.new_tensor(self.config.actor.temperature)
