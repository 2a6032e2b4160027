"""A model together with an environment that fits it."""

import sys
import warnings
from contextlib import closing
from dataclasses import replace

import numpy as np

from zero.env.games.opponents import OpponentLike, choose_opponent
from zero.env.goals import Goals
from zero.env.probe import Probe
from zero.env.source import EnvSource
from zero.env.workers import Envs, open_envs, useful_workers
from zero.env.wrappers import GlobalsSeeded, WrapperStatistics, with_quick_resets
from zero.ops.schedule import at
from zero.policy.compose import Policies
from zero.worker.evaluator import Evaluation, Watcher, evaluate
from zero.worker.process import global_randomness_kept, usable_cores

MAX_EVALUATION_ENVS = 64


class Task:
    def __init__(self, source: EnvSource, probe: Probe, policies: Policies, statistics: WrapperStatistics):
        self.source, self.probe, self.policies, self.statistics = source, probe, policies, statistics
        self.config, self.interface = policies.config, policies.model.interface
        self.interface.refuse_other_spaces(probe.interface)
        # Built now, so that a wrong opponent is refused before training.
        self._evaluated = self._against(self.config.eval_opponent) if self.interface.two_players else source
        self.goals = Goals(source.make(), self.interface, probe.notes, self.config.hindsight) if probe.notes else None

    @property
    def episode_limit(self) -> int:
        """The steps after which an episode counts as over, if the environment has no time limit of its own."""
        return sys.maxsize if self.probe.has_time_limit else self.config.eval_max_steps

    def for_evaluation(self, opponent: OpponentLike | None) -> EnvSource:
        source = self._evaluated if opponent is None else self._against(opponent)
        return replace(source, adapters=(self.statistics.frozen_in,))

    def seeded(self, source: EnvSource) -> EnvSource:
        return replace(source, adapters=(*source.adapters, GlobalsSeeded)) if self.probe.draws_globally else source

    def _against(self, opponent: OpponentLike) -> EnvSource:
        with closing(self.source.game()) as game:
            return replace(self.source, opponent=choose_opponent(opponent, game))

    def open(self, count: int, seed: int, evaluated: EnvSource | None = None) -> Envs:
        """For training, unless the source of an evaluation is given."""
        source = evaluated or replace(self.source, adapters=(self.statistics.shared_by, with_quick_resets))
        source = replace(source, seed=seed)
        workers = 0 if self.probe.has_statistics and not evaluated else self.config.env_workers
        if workers is None:
            workers = useful_workers(self.probe.step_seconds, count, self.config.threads or usable_cores())
        return open_envs(self.seeded(source), self.interface, None if evaluated else self.probe.notes, count, workers)

    def evaluate(
        self,
        pure: bool | None,
        episodes: int,
        seed: int,
        watch: Watcher | None = None,
        envs: Envs | None = None,
        opponent: OpponentLike | None = None,
        max_steps: int | None = None,
    ) -> Evaluation:
        """On environments of its own, or on the single one in `envs`. A cut that was not asked for is warned of."""
        # How many copies the user allows for training says how heavy one is.
        slots = 1 if envs else min(episodes, 5 * self.config.num_envs, MAX_EVALUATION_ENVS)
        limit = max_steps or self.episode_limit
        with global_randomness_kept(), closing(envs or self.open(slots, seed, self.for_evaluation(opponent))) as opened:
            result = evaluate(self.policies.for_evaluation(pure), opened, slots, episodes, seed, limit, watch)
        if result.cut.any() and not max_steps:
            warnings.warn(f"Evaluation cut episodes short at eval_max_steps={limit:,}.", stacklevel=3)
        if (schedule := self.config.constraint.cost_limit) is not None:
            result = replace(result, cost_limit=at(schedule, 1.0))
        return replace(result, seats=(seed + np.arange(episodes)) % 2) if self.interface.two_players else result
