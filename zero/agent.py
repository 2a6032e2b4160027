"""The public object."""

import copy
import numbers
import warnings
from collections.abc import Mapping
from contextlib import closing
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

import cloudpickle
import gymnasium as gym
import numpy as np
import torch
from torch import nn

from zero import presets, ranks, storage
from zero.config import Config
from zero.env.batch import EnvBatch, unpack
from zero.env.games.opponents import OpponentLike
from zero.env.identity import kwargs_for, name_of, refuse_other_env
from zero.env.probe import Probe, probe
from zero.env.source import EnvLike, EnvSource
from zero.errors import ConfigError
from zero.model.base import Model
from zero.model.build import build_model
from zero.model.file import ModelRecord
from zero.model.precision import default_dtype
from zero.policy.actor import Actor, Explanation
from zero.policy.compose import Policies
from zero.policy.export import export_policy
from zero.storage import Arrays, PathLike
from zero.worker.collector import Collector
from zero.worker.dataset import DatasetRecorder, save_dataset
from zero.worker.evaluator import Evaluation
from zero.worker.placement import device_for, place, threads_for, usable_here
from zero.worker.process import global_randomness_kept, torch_threads
from zero.worker.run_dir import RunDir
from zero.worker.script import Script
from zero.worker.task import Task
from zero.worker.trainer import Callback, Trainer
from zero.worker.video import filming

Settings = Mapping[str, Any]
type Rival = OpponentLike | Agent | None


class Agent:
    """A model, and the means to train it and act with it.

    Args:
        env: a Gymnasium id, a game such as "openspiel:connect_four", or a callable that returns a new environment.
        algo: "unizero", "unizero_ppo", "muzero", "efficientzero", "stochastic_muzero", "alphazero", "dqn", "ddpg",
            "td3" or "sac".
        seed: the source of all randomness in training.
        run_dir: where checkpoints, models and metrics go. Without it no file is written.
        config: settings that differ from the defaults, nested as in `zero.config.Config`.
        resume: continue the run in `run_dir` if there is one. `train` then finishes that run's budget.
        encoder: a module from a batch of observations to [batch, features], in place of the built-in one.
    """

    def __init__(
        self,
        env: EnvLike,
        algo: str = "unizero",
        seed: int = 0,
        run_dir: PathLike | None = None,
        config: Settings | None = None,
        resume: bool = False,
        encoder: nn.Module | None = None,
    ):
        settings, seed = presets.resolve(algo, config), _whole("seed", seed, 0)
        source, run = EnvSource(env, settings.env_kwargs), None if run_dir is None else RunDir(run_dir)
        if resume and not run:
            raise ConfigError("resume=True needs a run_dir.")
        if run and resume and run.state.exists():
            self._reopen(run, env, encoder, (algo, config, source.id, seed))
            return
        if run:
            run.refuse_if_used()
        with global_randomness_kept(), default_dtype():
            checked = probe(source, settings)
            settings = presets.resolve(algo, config, traits=checked.interface.traits(encoder is not None))
            torch.default_generator.manual_seed(seed)
            model = build_model(checked.interface, settings.model, _own(encoder))
        overrides = presets.overrides(settings, model.traits)
        self._adopt(ModelRecord(model, settings, source.id, seed, 0, overrides, name_of(env)), env, run, checked)

    def __repr__(self) -> str:
        return f"<zero.Agent: {self._origin}>"

    def __getstate__(self) -> bytes:
        """Plain pickle cannot hold a lambda, or a class from a notebook."""
        return cloudpickle.dumps(vars(self))

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(cloudpickle.loads(state))

    @classmethod
    def load(
        cls,
        path: PathLike,
        env: EnvLike | None = None,
        algo: str | None = None,
        *,
        seed: int | None = None,
        run_dir: PathLike | None = None,
        config: Settings | None = None,
        encoder: nn.Module | None = None,
    ) -> Self:
        """Open a model file, or the latest model of a run directory.

        `env` is what to evaluate or train on, by default the stored id. `algo` may name the model's other mode.
        """
        path = RunDir(path).latest if Path(path).expanduser().is_dir() else path
        record = ModelRecord.parse(path, *storage.read(path, "model"), _own(encoder))
        if env is not None:
            record.env_id, kwargs = EnvSource(env).id, kwargs_for(env, record.env_name, record.config.env_kwargs)
            record.env_name, record.config = name_of(env), record.config.model_copy(update={"env_kwargs": kwargs})
        record.config = presets.carry_over(record.config, algo, config, record.model.traits)
        record.overrides = presets.overrides(record.config, record.model.traits)
        record.model.interface.reward_index = record.config.hindsight.reward_index
        record.seed = record.seed if seed is None else _whole("seed", seed, 0)
        run = None if run_dir is None else RunDir(run_dir)
        if run:
            run.refuse_if_used()
        agent = cls.__new__(cls)
        agent._adopt(record, env, run)
        return agent

    @classmethod
    def resume(cls, run_dir: PathLike, env: EnvLike | None = None, *, encoder: nn.Module | None = None) -> Self:
        """Open a run at its last checkpoint. `train()` then finishes its budget."""
        agent = cls.__new__(cls)
        agent._reopen(RunDir(run_dir), env, encoder, None)
        return agent

    @property
    def config(self) -> Config:
        return self._record.config

    @property
    def algo(self) -> str:
        return presets.algo_of(self.config)

    @property
    def model(self) -> Model:
        return self._record.model

    @property
    def steps(self) -> int:
        """The environment steps that the model has been trained on."""
        return self._record.steps

    def train(self, steps: int | None = None, callback: Callback | None = None, progress: bool = True) -> Self:
        """Train for `steps` more environment steps or, without it, finish an interrupted budget.

        The learning rate falls over the budget. `callback` is given a `Report` after each round of learning.
        """
        steps = None if steps is None else _whole("steps", steps, 1)
        if steps is None and not self._trainer.schedule.budget:
            raise ConfigError("There is no budget to finish; say how long to train, as in train(100_000).")
        if self._script.repeats(steps):
            if self._script.budgets_to_come:
                return self
            steps = None
        if steps is not None:
            schedule = self._trainer.schedule
            schedule.extended = self._extending
            if not self._extending:
                schedule.script_budgets.append(steps)
                schedule.early_outputs = self._script.early_outputs
        with torch_threads(threads_for(self.model, self.config)), torch.enable_grad():
            self._trainer.train(steps, callback, progress)
        return self

    def evaluate(
        self, episodes: int = 10, seed: int = 0, pure_policy: bool | None = None, opponent: Rival = None
    ) -> Evaluation:
        """Play without exploration, episode i being seeded with `seed + i`.

        `pure_policy` overrides `eval_with_pure_policy`: True skips the search and False uses it. In a game of two
        players the agent moves first where that seed is even, and `opponent` overrides `eval_opponent`.
        """
        result = self._task.evaluate(pure_policy, *_episodes(episodes, seed), opponent=self._opponent(opponent))
        if result.over_limit:
            cost, limit = result.costs.mean(), result.cost_limit
            warnings.warn(f"The agent is over its cost limit: {cost:.5g} against {limit:.5g}.", stacklevel=2)
        return result

    def deploy(
        self, video: PathLike | None = None, episodes: int = 1, seed: int = 0, pure_policy: bool | None = None
    ) -> Evaluation:
        """Play like `evaluate`, and record it to `video`, an .mp4 or a .gif."""
        if video is None or self._script.has_written(video):
            return self.evaluate(episodes, seed, pure_policy)
        with (
            global_randomness_kept(),
            closing(self._task.seeded(self._task.for_evaluation(None)).make("rgb_array")) as env,
            filming(env, video) as watch,
        ):
            envs = EnvBatch([env], self.model.interface)
            return self._task.evaluate(pure_policy, *_episodes(episodes, seed), watch, envs)

    def make_env(self, opponent: Rival = None) -> gym.Env:
        """A new environment like those of `evaluate`, for a loop of your own."""
        return self._task.for_evaluation(self._opponent(opponent)).make()

    def collect_data(
        self, episodes: int, path: PathLike | None = None, seed: int = 0, pure_policy: bool | None = None
    ) -> Arrays:
        """Play like `evaluate`, and return every step as arrays. With `path` they are also saved as .npz."""
        recorder = DatasetRecorder(self.model.interface)
        self._task.evaluate(pure_policy, *_episodes(episodes, seed), recorder)
        arrays = recorder.arrays()
        if path is not None and not self._script.has_written(path):
            save_dataset(path, arrays)
        return arrays

    def actor(self, pure_policy: bool | None = None) -> Actor:
        """For acting in a loop of your own, with this agent's weights. It needs no environment."""
        return Actor(self._policies.for_evaluation(pure_policy), self._origin)

    def explain(self, step: int = 0, seed: int = 0) -> Explanation:
        """The search behind the decision at `step` of the episode seeded with `seed`."""
        actor, step = self.actor(pure_policy=False), _whole("step", step, 0)
        with global_randomness_kept(), closing(self._task.seeded(self._task.for_evaluation(None)).make()) as env:
            observation, info = env.reset(seed=_whole("seed", seed, 0))
            for taken in range(step):
                observation, _, terminated, truncated, info = unpack(env.step(actor.act(observation, info)))
                if terminated or truncated:
                    raise ConfigError(f"That episode has no step {step}; its last is {taken}.")
            actor.act(observation, info)
        return actor.explain()

    def save(self, path: PathLike) -> None:
        """Write one file with the weights, spaces, settings and normalisation."""
        if not self._script.has_written(path):
            self._record.save(path)

    def export(self, path: PathLike, pure_policy: bool | None = None) -> None:
        """Write an ONNX file that acts as `actor(pure_policy)` does, with the search inside it."""
        if not self._script.has_written(path):
            export_policy(self._policies, pure_policy, path)

    def close(self) -> None:
        """Close the training environments, which otherwise last as long as the agent."""
        if "_trainer" in vars(self):
            self._trainer.close()

    @property
    def _origin(self) -> str:
        return f"{self.algo} on {self._record.env_name or 'an environment'} after {self.steps:,} steps"

    def _opponent(self, given: Rival) -> OpponentLike | None:
        if not isinstance(given, Agent):
            return given
        given.model.interface.refuse_other_spaces(self.model.interface)
        return given.actor().act

    def _adopt(self, record: ModelRecord, env: EnvLike | None, run: RunDir | None, seen: Probe | None = None) -> None:
        self._record, self._run = record, run
        self._script, self._extending = Script(), False
        place(record.model, device_for(record.model, record.config))
        kwargs = record.config.env_kwargs
        source = partial(EnvSource.stored, record.env_id, kwargs) if env is None else partial(EnvSource, env, kwargs)
        self._source, self._policies = source, Policies(record.model, record.config, source)
        if env is not None:
            self._task = self._connect(seen)

    def _reopen(
        self,
        run: RunDir,
        env: EnvLike | None,
        encoder: nn.Module | None,
        asked: tuple[str, Settings | None, str | None, int] | None,
    ) -> None:
        header, arrays = run.read_state()
        record = ModelRecord.parse(run.state, header, arrays, _own(encoder))
        if asked:
            algo, settings, env_id, seed = asked
            config = presets.resolve(algo, settings, traits=record.model.traits)
            config = presets.resumed(record.config, [*record.overrides, *presets.named(settings)], config)
            sides = (record.config, record.env_id, record.seed), (config, env_id, seed)
            presets.refuse_other_run(run.path, *(dict(presets.flatten(c), env=name, seed=s) for c, name, s in sides))
            record.config = config
        else:
            record.config = usable_here(record.model, record.config)
            if isinstance(env, str) and record.env_id:
                presets.refuse_other_run(run.path, *({"env": name_of(name)} for name in (record.env_id, env)))
        self._adopt(record, env, run)
        self._trainer.restore(header, arrays)
        schedule, self._extending = self._trainer.schedule, not asked  # what `resume` adds is no call of the script
        if asked:
            if ranks.own() == 0:  # the others may have environments of their own
                refuse_other_env(run.path, schedule.identity, self._task.probe.identity)
            self._script = Script([*schedule.script_budgets], schedule.early_outputs, schedule.extended)
        else:
            schedule.identity = self._task.probe.identity

    def _connect(self, seen: Probe | None = None) -> Task:
        with global_randomness_kept(), default_dtype():
            source = self._source()
            return Task(source, seen or probe(source, self.config), self._policies, self._record.statistics)

    @cached_property
    def _task(self) -> Task:
        return self._connect()

    @cached_property
    def _trainer(self) -> Trainer:
        rng = np.random.default_rng([self._record.seed, self.steps, ranks.own()])
        with default_dtype():
            policy, learner = self._policies.for_training(rng, self._task.goals)
            collector = Collector(policy, self.config.num_envs, learner.ticks_kept, rng, self._task.probe.notes)
            return Trainer(self._record, self._task, collector, learner, self._run)


def _whole(name: str, value: Any, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or value % 1 or not least <= float(value) < 2**62:
        raise ConfigError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)  # type: ignore[call-overload]


def _episodes(episodes: int, seed: int) -> tuple[int, int]:
    return _whole("episodes", episodes, 1), _whole("seed", seed, 0)


def _own(encoder: nn.Module | None) -> nn.Module | None:
    if not isinstance(encoder, nn.Module | None):
        raise ConfigError(f"encoder must be an instance of torch.nn.Module, not {encoder!r}.")
    # A copy, or two agents given one module would train each other.
    return None if encoder is None else copy.deepcopy(encoder).float()
