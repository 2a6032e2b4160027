"""Which policy and which learner the settings call for."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from zero.config import Config
from zero.env.games.rules import Game
from zero.model.base import Model
from zero.policy.base import Policy
from zero.policy.learner import Learner
from zero.policy.planning import PlanningLearner
from zero.policy.ppo import PPOLearner
from zero.policy.pure import PurePolicy
from zero.policy.search import ModelSearch, SearchPolicy
from zero.policy.simulator import SimulatorSearch


class Policies:
    """The two ways to act with one model. They hold no state, so training and evaluation share them."""

    def __init__(self, model: Model, config: Config, rules: Callable[[], Game]):
        self.model, self.config, self._rules = model, config, rules

    @cached_property
    def pure(self) -> PurePolicy:
        return PurePolicy(self.model)

    @cached_property
    def search(self) -> SearchPolicy:
        if self.config.model.kind == "simulator":
            return SimulatorSearch(self.model, self.config, self._rules())
        return ModelSearch(self.model, self.config)

    def for_evaluation(self, pure: bool | None) -> Policy:
        return self.pure if (self.config.eval_with_pure_policy if pure is None else pure) else self.search

    def for_training(self, rng: np.random.Generator) -> tuple[Policy, Learner]:
        if self.config.collect_with_pure_policy:
            return self.pure, PPOLearner(self.model, self.config, rng, self.pure)
        return self.search, PlanningLearner(self.model, self.config, rng, self.search)
