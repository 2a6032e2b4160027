"""A run that is interrupted, in any way, ends as one that was not."""

import csv
import errno
import itertools
import signal
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch

import zero
from benchmarks.jobs import kill
from tests.envs import Corridor, Sabotaged
from tests.helpers import python, same_weights, small, small_config
from zero.errors import ConfigError, FileError, NonFiniteError

OFTEN = {"checkpoint_every": 50, "eval_episodes": 2}


def stop_at(steps):
    return lambda report: report.steps >= steps and report.stop()


def crash_at(steps):
    def callback(report):
        if report.steps >= steps:
            raise ZeroDivisionError

    return callback


def rows_of(run):
    with open(Path(run, "metrics.csv")) as file:
        return [{k: v for k, v in row.items() if "second" not in k} for row in csv.DictReader(file)]


def files_of(run):
    return {path: path.read_bytes() for path in Path(run).rglob("*") if path.is_file()}


@pytest.mark.parametrize("env", [Corridor, "Pendulum-v1", "LunarLander-v3"])
def test_resuming_gives_the_same_weights_and_metrics(algo, env):
    # The replay wraps around several times, and checkpoints fall in the middle of rounds and of episodes.
    config = OFTEN | ({"replay.capacity": 150} if algo == "unizero" else {})
    whole = small(env, algo, config, run_dir="whole").train(700)
    with pytest.raises(ZeroDivisionError):
        small(env, algo, config, run_dir="broken").train(700, crash_at(300))
    given = None if isinstance(env, str) else env
    resumed = zero.Agent.resume("broken", given)
    assert 200 < resumed.steps < 350
    resumed.train(callback=stop_at(500))
    resumed = zero.Agent.resume("broken", given).train()
    assert resumed.steps == whole.steps >= 700
    assert same_weights(resumed, whole)
    assert rows_of("broken") == rows_of("whole")
    assert same_weights(zero.Agent.load("broken/best.zero"), zero.Agent.load("whole/best.zero"))


def test_a_restarted_script_finishes_its_budgets(algo):
    def script(run, callback=None):
        return small(Corridor, algo, OFTEN, run_dir=run, resume=True).train(200).train(300, callback)

    with pytest.raises(ZeroDivisionError):
        script("broken", crash_at(380))
    whole = script("whole")
    assert same_weights(script("broken"), whole)
    assert script("broken").steps == whole.steps


def test_a_restarted_script_finishes_a_budget_that_was_added_by_resuming():
    small(Corridor, "unizero_ppo", run_dir="run").train(100)
    zero.Agent.resume("run", Corridor).train(500, stop_at(200))
    assert small(Corridor, "unizero_ppo", run_dir="run", resume=True).train(100).steps >= 600


def test_an_episode_that_cannot_be_played_again_ends_as_truncated(algo):
    class Unseeded(gym.Wrapper):
        def reset(self, **_):
            return super().reset()

    def env():
        return Unseeded(gym.make("MountainCar-v0"))

    small(env, algo, run_dir="run").train(400, stop_at(100))
    agent = zero.Agent.resume("run", env)
    buffer = agent._trainer.collector.buffer
    tick = buffer.tick
    agent.train(callback=stop_at(0))
    seam = buffer.segment(np.arange(4), np.full(4, tick - 1), 3)
    assert seam["truncated"].tolist() == [[True, False, False]] * 4
    assert seam["acted"].tolist() == [[True, False, True]] * 4
    assert not seam["terminated"].any() and not seam["step"][:, 2].any()
    assert agent.train().steps >= 400


@pytest.mark.parametrize("algo", ["unizero", "unizero_ppo"])
def test_sigkill_at_random_moments(algo):
    assert kill.measure({"algo": algo, "kills": 4, "seed": 0}) == {"kills": 4, "identical": 1}


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_checkpoints_and_exits(number, status):
    process = python("-m", "zero", "train", "CartPole-v1", "--algo=unizero_ppo", "--steps=1e7", "--run-dir=run",
                     "--set=checkpoint_every=1e9")  # fmt: skip
    while not (Path("run/metrics.csv").exists() and rows_of("run")):
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.05)
    process.send_signal(number)
    _, err = process.communicate(timeout=60)
    assert process.returncode == status and "Traceback" not in err
    assert zero.Agent.resume("run").steps >= int(rows_of("run")[-1]["steps"]) > 0


@pytest.mark.parametrize("failing", [7, 8, 9, 10])
def test_a_full_disk_leaves_the_last_checkpoint_whole(failing, monkeypatch):
    whole = small(Corridor, "unizero", OFTEN).train(300)
    write, calls = Path.write_bytes, itertools.count()

    def half(path, content):
        if next(calls) < failing:
            return write(path, content)
        write(path, content[: len(content) // 2])
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(Path, "write_bytes", half)
        small(Corridor, "unizero", OFTEN, run_dir="run").train(300)
    assert not list(Path("run").rglob(".partial*"))
    assert zero.Agent.load("run").steps > 0
    assert same_weights(zero.Agent.resume("run", Corridor).train(), whole)


@pytest.mark.parametrize(
    ("spoil", "source"),
    [
        (lambda o, r, *rest: (o * np.nan, r, *rest), "observation"),
        (lambda o, r, *rest: (o, np.inf, *rest), "reward"),
    ],
)
def test_nan_from_the_environment_stops_the_run_and_keeps_the_checkpoint(algo, spoil, source):
    agent = small(lambda: Sabotaged(Corridor(), spoil, 60), algo, OFTEN | {"eval_every": 0}, run_dir="run")
    with pytest.raises(NonFiniteError, match=rf"At step 2\d\d: .*{source}"):
        agent.train(1000)
    resumed = zero.Agent.resume("run", Corridor)
    assert resumed.steps >= 150
    assert resumed.train().steps >= 1000


def test_nan_in_a_loss_stops_the_run_and_keeps_the_checkpoint(algo):
    agent = small(Corridor, algo, OFTEN, run_dir="run")

    def poison(report):
        if report.steps > 100:
            agent.model.dynamics.loss = lambda state, *_: state[:, 0] * np.nan

    with pytest.raises(NonFiniteError, match=r"At step \d+: .*loss/next_state"):
        agent.train(1000, poison)
    assert all(weight.isfinite().all() for weight in agent.model.parameters())
    assert zero.Agent.resume("run", Corridor).steps > 100


def test_a_used_directory_is_refused_and_left_alone():
    small("CartPole-v1", "unizero_ppo", run_dir="run").train(100)
    before = files_of("run")
    with pytest.raises(FileError, match="already holds a run"):
        small("CartPole-v1", "unizero_ppo", run_dir="run")
    with pytest.raises(FileError, match="already holds a run"):
        zero.Agent.load("run", run_dir="run")
    with pytest.raises(ConfigError, match=r"discount is 0\.995 there and 0\.5 here"):
        small("CartPole-v1", "unizero_ppo", {"discount": 0.5}, run_dir="run", resume=True)
    with pytest.raises(ConfigError, match="seed is 0 there and 1 here"):
        small("CartPole-v1", "unizero_ppo", run_dir="run", resume=True, seed=1)
    with pytest.raises(ConfigError, match="Acrobot"):
        small("Acrobot-v1", "unizero_ppo", run_dir="run", resume=True)
    with pytest.raises(ConfigError, match="CartPole-v0"):
        zero.Agent.resume("run", "CartPole-v0")
    assert files_of("run") == before


def test_two_agents_cannot_share_a_directory():
    first, second = (small(Corridor, "unizero_ppo", run_dir="run") for _ in range(2))

    def intrude(report):
        with pytest.raises(FileError, match="Another process"):
            second.train(100)

    first.train(100, intrude)
    with pytest.raises(FileError, match="already holds a run"):
        second.train(100)
    zero.Agent.resume("run", Corridor).train(100)
    with pytest.raises(FileError, match="has changed"):
        first.train(100)


def test_checkpoints_write_only_new_steps_and_disk_use_is_bounded():
    config = {"checkpoint_every": 200, "replay": {"capacity": 1000, "ratio": 0.25}, "eval_every": 0}
    agent, pieces = small(Corridor, "unizero", config, run_dir="run"), []
    agent.train(5000, lambda _: pieces.append([p.stat().st_size for p in Path("run").rglob("replay-*")]))
    replay = agent._trainer.collector.buffer.nbytes
    assert max(map(max, pieces)) < 0.3 * replay
    assert replay < max(map(sum, pieces)) < 1.6 * replay


def test_the_best_evaluated_model_is_kept_beside_the_latest(monkeypatch):
    agent, scores, models = small(Corridor, "unizero_ppo", {"eval_every": 1}, run_dir="run"), [1, 5, 2], []

    def evaluate(*_, **__):
        models.append(agent.model.policy.weight.clone())
        return type("Evaluation", (), {"mean": scores.pop(0) if scores else 0, "over_limit": False})

    monkeypatch.setattr(agent._task, "evaluate", evaluate)
    agent.train(300)
    assert torch.equal(zero.Agent.load("run/best.zero").model.policy.weight, models[1])
    assert same_weights(zero.Agent.load("run/latest.zero"), agent)


def test_resuming_needs_a_run():
    with pytest.raises(FileError, match="no run to resume"):
        zero.Agent.resume("nowhere")
    with pytest.raises(ConfigError, match="needs a run_dir"):
        zero.Agent(Corridor, resume=True)
    with pytest.raises(ConfigError, match="no budget"):
        zero.Agent(Corridor, config=small_config("unizero")).train()
