"""The one training loop."""

import math
import time
import warnings
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict, dataclass, field
from typing import Any

from zero import ranks, storage
from zero.env.identity import Identity
from zero.env.wrappers import seed_global_generators
from zero.errors import EnvError, NonFiniteError
from zero.model.file import ModelRecord
from zero.model.precision import default_dtype, no_tf32
from zero.policy.learner import Learner
from zero.presets import flatten
from zero.worker.checkpoint import Checkpoints
from zero.worker.collector import Collector
from zero.worker.costs import CostWatch
from zero.worker.process import denormals_flushed, global_randomness_kept
from zero.worker.reporting import MetricFiles, Progress, Report
from zero.worker.run_dir import RunDir
from zero.worker.signals import Signals, deferred_signals
from zero.worker.task import Task

Callback = Callable[[Report], object]
EVALUATIONS_PER_BUDGET = 5
EVALUATION_SEED = 500_000
OF_ONE_RANK = ("threads", "env_workers", "device")  # all other settings must be the same on every rank
LOG_EVERY = 1000  # steps, or a hundredth of a small budget
ENDLESS_EVALUATION_SHARE = 0.05  # of the budget, for one evaluation of an environment that has never ended an episode
LEAST_EVALUATION = 100  # steps; the score of fewer would mislead
LEAST_REPLAY = 16_000  # steps; on fewer, a model that has come without its replay would forget what it knows


@dataclass
class Schedule:
    """Where the loop stands. Counts are environment steps."""

    script_budgets: list[int] = field(default_factory=list)  # of each call to train by the script that owns the run
    budget: int = 0
    start: int = 0  # of the present budget
    longest: int = 0  # of the earlier budgets, as far as each went
    round_start: int = 0
    round_ticks: int = 0
    saved: int = 0
    best_score: float = -math.inf
    best_cut_at: int | None = None  # the steps at which that evaluation cut its episodes
    logged_bytes: int = 0
    identity: Identity = field(default_factory=dict)  # of the environment, if a callable builds it
    extended: bool = False  # whether `Agent.resume` has trained on since the script last did
    early_outputs: list[str] = field(default_factory=list)  # the files that the script wrote before it first trained


class Trainer:
    """Collects and learns in turns. Between any two ticks its whole state can be saved."""

    def __init__(self, record: ModelRecord, task: Task, collector: Collector, learner: Learner, run: RunDir | None):
        self.record, self.task, self.collector, self.learner, self.run = record, task, collector, learner, run
        self.config, self.schedule = record.config, Schedule(identity=task.probe.identity)
        collector.seconds |= {"learn": 0.0, "eval": 0.0, "checkpoint": 0.0}
        multiplier = record.model.multiplier
        self.costs = None if multiplier is None else CostWatch(task, multiplier)
        own = storage.prefixed("costs", self.costs.arrays if self.costs else {})
        own |= storage.prefixed("optimizer", learner.sampler.state() if learner.sampler else {})
        self._checkpoints = Checkpoints(run, collector, learner, own) if run else None
        self._close_envs: Callable[[], object] | None = None

    def __getstate__(self) -> dict[str, Any]:
        """A copy is as after `close`."""
        return vars(self) | {"_close_envs": None}

    @property
    def remaining(self) -> int:
        return self.schedule.start + self.schedule.budget - self.record.steps

    def train(self, steps: int | None, callback: Callback | None, show_progress: bool) -> None:
        """Begin a budget of `steps`, or go on with the last."""
        schedule, leads, device = self.schedule, ranks.own() == 0, self.record.model.device
        with ExitStack() as stack:
            users_randomness = stack.enter_context(global_randomness_kept())
            users_dtype = stack.enter_context(default_dtype())
            stack.enter_context(no_tf32(device))
            stack.enter_context(ranks.together(device))
            if steps is not None:
                schedule.longest = max(schedule.longest, min(schedule.budget, self.record.steps - schedule.start))
                schedule.budget, schedule.start = steps, self.record.steps
            self._join_ranks()
            stack.enter_context(self._envs())
            signals = stack.enter_context(deferred_signals())
            files = self._open_run(self.run, stack) if self.run else None
            done = schedule.budget - self.remaining
            bar = stack.enter_context(closing(Progress(done, schedule.budget, show_progress and leads)))
            stopped = False
            while self.remaining > 0 and not stopped:
                if schedule.round_ticks < self.config.learn.rollout:
                    with self._saved_on_failure(signals):
                        self._collect()
                stopped = bool(signals.caught)
                if schedule.round_ticks == self.config.learn.rollout or self.remaining <= 0:
                    report = self._end_round(files, signals)
                    bar.update(report.steps - schedule.start, report.metrics.get("score"))
                    if callback:
                        with self._saved_on_failure(signals), users_randomness.in_place(), default_dtype(users_dtype):
                            callback(report)
                    stopped = report.stopped or bool(signals.caught)
                stopped = any(ranks.gather(stopped))
                if self.remaining > 0 and self.record.steps - schedule.saved >= self.config.checkpoint_every:
                    self.checkpoint()
            self.checkpoint()
        if self.remaining <= 0 and (unmet := self.learner.idle_because() or (self.costs and self.costs.unmet())):
            warnings.warn(unmet, stacklevel=3)

    def affordable(self, episodes: int) -> tuple[int, int | None]:
        """How many of them to play and where to cut each, so that an environment which never ends one costs little."""
        if self.collector.episodes or self.task.probe.has_time_limit or "eval_max_steps" in self.record.overrides:
            return episodes, None
        steps, longest = math.ceil(ENDLESS_EVALUATION_SHARE * self.schedule.budget), self.config.eval_max_steps
        return min(max(steps // longest, 1), episodes), min(steps, longest)

    def checkpoint(self) -> None:
        self.schedule.saved = self.record.steps
        if self._checkpoints:
            with self._timed("checkpoint"):
                self._checkpoints.save(self.record.dump(), asdict(self.schedule))

    def restore(self, header: dict[str, Any], arrays: storage.Arrays) -> None:
        assert self._checkpoints
        with storage.checking(self._checkpoints.run.state):
            self.schedule = Schedule(**header["schedule"])
            self._checkpoints.restore(header, arrays)

    def close(self) -> None:
        """Close the environments. Further training builds new ones and plays their episodes again."""
        if self._close_envs:
            self._close_envs()
        self._close_envs = None

    def _join_ranks(self) -> None:
        """A user's encoder may have been initialised differently on each."""
        settings = {name: value for name, value in flatten(self.config) if name not in OF_ONE_RANK}
        plan = {"the budget": self.schedule.budget, "the step": self.record.steps, "having a run_dir": bool(self.run)}
        ranks.agree(settings | plan)
        ranks.copy_first(self.learner.shared_tensors(), self.record.model.device)

    def _collect(self) -> None:
        """One tick. Several ranks wait for each other only once they have played all that a round is sure to need."""
        ticks, schedule = 1, self.schedule
        if ranks.count() > 1:
            needed = math.ceil(self.remaining / (self.config.num_envs * ranks.count()))
            ticks = min(needed, self.config.learn.rollout - schedule.round_ticks)
        self.record.steps += sum(ranks.gather(sum(self.collector.tick() for _ in range(ticks))))
        schedule.round_ticks += ticks

    @contextmanager
    def _envs(self) -> Iterator[None]:
        try:
            if not self._close_envs:
                envs = self.task.open(self.config.num_envs, hash((self.record.seed, ranks.own())))
                self._close_envs = weakref.finalize(self, envs.close)
                self.collector.attach(envs)
            self.collector.refresh()
            seed_global_generators(hash((self.record.seed, self.record.steps, ranks.own())))  # for any rare draws
            yield
        except BaseException as error:
            self.close()
            if isinstance(error, NonFiniteError | EnvError):
                error.args = (f"At step {self.record.steps:,}: {error}",)
            raise

    @contextmanager
    def _saved_on_failure(self, signals: Signals) -> Iterator[None]:
        """Around the user's code. The state is whole while that runs, but other ranks could not join in saving it."""
        signals.interruptible = True
        try:
            yield
        except BaseException:
            signals.interruptible = False
            if ranks.count() == 1:
                self.checkpoint()
            raise
        finally:
            signals.interruptible = False

    def _open_run(self, run: RunDir, stack: ExitStack) -> MetricFiles | None:
        """Rank 0 alone holds the directory, and logs."""
        if ranks.own() == 0:
            stack.enter_context(run.claimed())
        ranks.gather(None)  # no rank writes before that
        self.checkpoint()  # first, so that a directory with any file of a run can be resumed
        if ranks.own():
            return None
        settings = {"env": self.record.env_id, "seed": self.record.seed, "config": self.config.model_dump()}
        run.save_settings(settings | {"identity": self.schedule.identity})
        return stack.enter_context(closing(MetricFiles(run, self.schedule.logged_bytes, self.record.steps)))

    def _end_round(self, files: MetricFiles | None, signals: Signals) -> Report:
        collector, schedule = self.collector, self.schedule
        collector.take_stock(schedule.round_ticks, self.config.discount)
        with self._saved_on_failure(signals):
            metrics = self._watch_costs()
        steps = self.record.steps
        began, ticks = max(schedule.round_start - schedule.start, 0), schedule.round_ticks
        schedule.round_start, schedule.round_ticks = steps, 0
        with self._timed("learn"), denormals_flushed():
            metrics |= self.learner.learn(collector.buffer, ticks, began / schedule.budget, self._rate_share())
            collector.refresh()

        def due(every: int) -> bool:
            return self.remaining <= 0 or (steps - schedule.start) // every > began // every

        every = self.config.eval_every
        if every is None:
            every = math.ceil(schedule.budget / EVALUATIONS_PER_BUDGET) if self.run else 0
        if every and due(every):
            with self._saved_on_failure(signals):
                metrics |= self._evaluate()
        metrics |= collector.metrics()
        if "eval_score" in metrics and self.task.interface.two_players:
            metrics["score"] = metrics["eval_score"]
        report = Report(steps, metrics)
        if files and ("eval_score" in metrics or due(min(LOG_EVERY, math.ceil(schedule.budget / 100)))):
            files.write(report)
            schedule.logged_bytes = files.size
        return report

    def _rate_share(self) -> float:
        """Of the learning rate: 1 for a new model. A trained one moves less, the smaller the budget is beside all its
        steps, as in an inverse square root schedule. It moves less still until it has enough to replay, and while most
        of its steps belong to one long budget, over which it has settled.
        """
        schedule, collected = self.schedule, sum(ranks.gather(self.collector.steps))
        replayable = min(collected / min(self.record.steps, LEAST_REPLAY), 1.0)
        total = schedule.start + schedule.budget
        unsettled = min(total / schedule.longest - 1, 1.0) if schedule.longest else 1.0
        return replayable**2 * math.sqrt(unsettled * schedule.budget / total)

    def _watch_costs(self) -> dict[str, float]:
        if not self.costs:
            return {}
        with self._timed("act"):
            fresh = self.collector.buffer.latest(self.schedule.round_ticks)
            taken, metrics = self.costs.watch(fresh, self.record.steps, self.remaining, self.schedule.budget)
        self.record.steps += taken
        self.collector.steps += taken * (ranks.own() == 0)
        return metrics

    def _evaluate(self) -> dict[str, float]:
        """A model that breaks the final cost limit is never the best."""
        episodes, limit = self.affordable(self.config.eval_episodes)
        if limit and limit < LEAST_EVALUATION:
            return {}
        with self._timed("eval"):
            result = self.task.evaluate(None, episodes, EVALUATION_SEED, max_steps=limit)
        if limit != self.schedule.best_cut_at:  # the scores cannot be compared
            self.schedule.best_score, self.schedule.best_cut_at = -math.inf, limit
        if result.mean >= self.schedule.best_score and not result.over_limit and self.run and ranks.own() == 0:
            self.schedule.best_score = result.mean
            with self.run.copy_for_reading():
                self.record.save(self.run.best)
        return {"eval_score": result.mean} | ({"eval_cost": float(result.costs.mean())} if self.costs else {})

    @contextmanager
    def _timed(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.collector.seconds[name] += time.perf_counter() - start
