"""Which policy and which learner the settings call for."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from zero.config import Config
from zero.env.goals import Goals
from zero.env.source import EnvSource
from zero.errors import ConfigError
from zero.model.base import Model
from zero.model.model_free import ActorCritic, QModel
from zero.model.predictor import Predictor
from zero.model.world_model import WorldModel
from zero.policy.actor_critic import ActorCriticLearner
from zero.policy.base import Policy
from zero.policy.critic_planning import CriticPlanningLearner
from zero.policy.imagined import ModelSearch, ResidentSearch
from zero.policy.learner import Learner
from zero.policy.off_policy import QLearner
from zero.policy.planning import PlanningLearner
from zero.policy.ppo import PPOLearner
from zero.policy.pure import PurePolicy
from zero.policy.search import SearchPolicy
from zero.policy.simulator import SimulatorSearch
from zero.presets import algo_of
from zero.replay.sampler import Sampler


class Policies:
    """The two ways to act with one model. They hold no state, so training and evaluation share them."""

    def __init__(self, model: Model, config: Config, source: Callable[[], EnvSource]):
        self.model, self.config, self.source = model, config, source

    @cached_property
    def pure(self) -> PurePolicy:
        return PurePolicy(self.model)

    @cached_property
    def search(self) -> SearchPolicy:
        if not isinstance(self.model, Predictor):
            raise ConfigError(f"{algo_of(self.config)} has no model of the environment, so it cannot search.")
        if self.config.model.kind == "simulator":
            return SimulatorSearch(self.model, self.config, self.source().game())
        return (ResidentSearch if self.model.resident else ModelSearch)(self.model, self.config)

    def is_pure(self, pure: bool | None) -> bool:
        return (self.config.eval_with_pure_policy or self.config.model.model_free) if pure is None else pure

    def for_evaluation(self, pure: bool | None) -> Policy:
        return self.pure if self.is_pure(pure) else self.search

    def for_training(self, rng: np.random.Generator, goals: Goals | None) -> tuple[Policy, Learner]:
        model, config = self.model, self.config
        if isinstance(model, ActorCritic):
            return self.pure, ActorCriticLearner(model, config, rng, Sampler(config, goals))
        if isinstance(model, QModel):
            return self.pure, QLearner(model, config, rng, Sampler(config, goals))
        assert isinstance(model, Predictor)
        if config.collect_with_pure_policy:
            return self.pure, PPOLearner(model, config, rng, self.pure)
        if isinstance(model, WorldModel) and model.critics:
            return self.search, CriticPlanningLearner(model, config, rng, self.search, Sampler(config, goals))
        return self.search, PlanningLearner(model, config, rng, self.search, Sampler(config, goals))
