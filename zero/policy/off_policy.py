"""Learn Q from replay, as DQN does. An actor-critic adds only its actor.

A round computes all its targets at once, in large batches, and then moves the target network as far as one step
after each update would have.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from zero.config import Config
from zero.env.interface import Percept
from zero.model.model_free import CriticModel
from zero.ops import returns
from zero.ops.schedule import Schedule, at
from zero.policy.bounds import bounded
from zero.policy.learner import SIGNALS, Learner
from zero.policy.target_network import TargetNetwork
from zero.replay.augment import augment
from zero.replay.buffer import ReplayBuffer
from zero.replay.sampler import Sampler
from zero.replay.segment import GameSegment, observation_names

ROWS_AT_ONCE, NUMBERS_AT_ONCE = 1024, 2_000_000  # more would leave a CPU's cache


@dataclass
class Steps:
    """A minibatch."""

    observation: list[Tensor]
    columns: dict[str, Tensor]
    weight: Tensor  # of a mean over the steps


class QLearner(Learner):
    model: CriticModel
    sampler: Sampler
    target: TargetNetwork[CriticModel]

    def __init__(self, model: CriticModel, config: Config, rng: np.random.Generator, sampler: Sampler):
        super().__init__(model, config, rng)
        self.sampler, self.target = sampler, TargetNetwork(model, model, config)
        encoder = [parameter for parameter in model.encoder.parameters() if parameter.requires_grad]
        self._of_critics = [[*encoder, *critic.parameters()] for critic in model.critics.signals]

    @property
    def ticks_kept(self) -> int:
        return self.sampler.ticks_kept

    def set_targets(self, segment: GameSegment) -> None:
        """Add each signal's return. An entropy bonus counts as a reward for arriving at its state."""
        kind, replay, acted = self.config.critic.target, self.config.replay, segment["acted"]
        discount, ends = self._discount(segment), (segment["terminated"], acted)
        # Only Retrace reads a sequence's first value; in the others it cancels.
        values = np.zeros((len(acted), segment.length + 1, len(self.model.critics) + 1), np.float32)
        first = int(kind != "retrace")
        values[:, first:] = self._in_parts(self._appraise, segment.percept(slice(first, None)))
        *signals, bonus = np.moveaxis(values, -1, 0)
        if kind == "retrace":
            *taken, log_prob = np.moveaxis(self._judged(segment, self.target.lagging), -1, 0)
            trace = replay.td_lambda * np.exp(np.minimum(log_prob - segment["log_prob"], 0))
        for index, ((name, target), value) in enumerate(zip(SIGNALS.items(), signals, strict=False)):
            reward = segment[name] + (name == "reward") * discount * ~segment["terminated"] * bonus[:, 1:]
            if kind == "retrace":
                found = returns.retrace(reward, value, *ends, discount, taken[index], trace)
            elif kind == "lambda":
                found = value[:, :-1] + returns.gae(reward, value, *ends, discount, replay.td_lambda)
            else:
                *_, found = returns.n_step_returns(
                    reward, value, *ends, discount, 1 if kind == "one_step" else replay.n_step
                )
            if name == "reward" and replay.lower_bounds:
                found = bounded(found, segment, value + bonus, self.config, self._value_alone)
            self._set_returns(segment, target, found)

    def _learn(self, buffer: ReplayBuffer, fresh: GameSegment) -> None:
        self._fit_statistics(fresh)
        if not self.target.warm(buffer):
            return
        self.model.exploration.fill_(at(self._exploration, self._progress))
        if not (segment := self._replay(buffer, fresh)):
            return
        if self.config.replay.augment:
            segment = augment(segment, self.model.interface.observations.leaves, self.rng)
        self._fit_critics(segment)
        self.target.copy_statistics()
        self.set_targets(segment)
        if self.config.replay.priority:
            self.sampler.update(segment, segment["return"] - self._judged(segment, self.model)[..., 0])
        for batch in self._minibatches(segment):
            self._update(batch)
            self.target.updates += 1
        self.target.follow()

    @property
    def _exploration(self) -> Schedule:
        return self.config.critic.epsilon

    def _update(self, batch: Steps) -> None:
        model, taken = self.model, self.model.critics.taken(batch.columns["action"])
        for (signal, name), critic, parameters in zip(
            SIGNALS.items(), model.critics.signals, self._of_critics, strict=False
        ):
            q = taken.of(critic(model.encoder(batch.observation), taken.amounts))
            loss = (q - batch.columns[name] / (critic.unit.item() or 1.0)).square().sum(0) @ batch.weight
            self._descend(loss, {"loss/value" if signal == "reward" else "loss/cost_value": loss}, parameters)

    def _minibatches(self, segment: GameSegment) -> list[Steps]:
        weight = segment["acted"] * segment.targets.get("weight", np.float32(1))
        chosen = self.rng.permutation(np.flatnonzero(weight))
        rows, names = np.unravel_index(chosen, weight.shape), observation_names(segment.columns)
        count = self._updates(len(chosen))
        wanted = [*names, "mask", "action", *list(SIGNALS.values())[: len(self.model.critics)]]
        parts = [
            self._tensor(column[rows]).tensor_split(count) for column in (weight, *map(segment.__getitem__, wanted))
        ]
        return [
            Steps(list(each[: len(names)]), dict(zip(wanted, each, strict=True)), share / share.sum().clamp(min=1e-9))
            for share, *each in zip(*parts, strict=True)
        ]

    def _appraise(self, mask: Tensor, *observation: Tensor) -> Tensor:
        """[N, signals + 1]: the target network's value of each signal under the policy, and the entropy bonus."""
        features = self.target.lagging.encoder(observation)
        intent = self.model.critics.intent(self._params(mask, observation, features), None)
        return torch.nn.functional.pad(self.target.lagging.critics.estimates(features, intent), (0, 1))

    def _params(self, mask: Tensor, observation: tuple[Tensor, ...], lagging_features: Tensor) -> Tensor:
        """Of the policy that targets follow: the present one, or the target network's."""
        if self._follows_present:
            return self.model.policy(self.model.encoder(observation), mask)
        return self.target.lagging.policy(lagging_features, mask)

    @property
    def _follows_present(self) -> bool:
        return self.config.critic.double

    def _judged(self, segment: GameSegment, judge: CriticModel) -> np.ndarray:
        """[N, T, signals + 1]: the Q of each action taken, and its log-probability under the targets' policy."""

        def assess(mask: Tensor, *others: Tensor) -> Tensor:
            observation, action = others[:-1], others[-1]
            params = self._params(mask, observation, self.target.lagging.encoder(observation))
            q = judge.critics.estimates(judge.encoder(observation), judge.critics.taken(action))
            return torch.cat([q, judge.distribution.log_prob(params, action[:, None])], 1)

        return self._in_parts(assess, segment.percept(slice(-1)), segment["action"])

    def _value_alone(self, percept: Percept) -> np.ndarray:
        values = self._in_parts(self._appraise, percept[:, None])[:, 0]
        return values[:, 0] + values[:, -1]

    @torch.no_grad()
    def _in_parts(self, function: Callable[..., Tensor], percept: Percept, *others: np.ndarray) -> np.ndarray:
        """`function` of the mask, the observation and `others`, which are all [N, T, ...]."""
        arrays = percept.mask, *percept.observation, *others
        size = sum(leaf[0, 0].size for leaf in percept.observation)
        rows = ROWS_AT_ONCE if self.model.resident else min(ROWS_AT_ONCE, math.ceil(NUMBERS_AT_ONCE / size))
        parts = zip(*(self._tensor(array).flatten(0, 1).split(rows) for array in arrays), strict=True)
        return torch.cat([function(*part) for part in parts]).unflatten(0, percept.mask.shape[:2]).cpu().numpy()
