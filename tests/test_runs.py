"""No work is lost or mixed up, whatever a script, an environment or a file system does."""

import copy
import errno
import os
import pickle
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import zero
from tests.envs import Corridor, Sabotaged, Slide
from tests.helpers import play, python, same_weights, scramble, small
from zero import storage
from zero.errors import ConfigError, FileError


def test_a_staged_script_that_runs_again_keeps_its_snapshots():
    def script(stages):
        agent = small(Corridor, "dqn", run_dir="run", resume=True)
        agent.save("0.zero")
        for stage in range(1, stages + 1):
            agent.train(64, progress=False).save(f"{stage}.zero")
            agent.save("last.zero"), agent.collect_data(1, f"{stage}.npz")
        return {file.name: file.read_bytes() for file in Path().glob("[0-9].*")}

    first = script(2)
    assert {name: script(3)[name] for name in ("0.zero", "1.zero", "1.npz")}.items() <= first.items()
    steps = [zero.Agent.load(f"{name}.zero").steps for name in (0, 1, 2, 3, "last")]
    assert steps[0] == 0 < steps[1] < steps[2] < steps[3] == steps[4]
    zero.Agent.resume("run", Corridor).train(64)
    script(3)
    assert zero.Agent.load("3.zero").steps == steps[3]
    Path("1.zero").unlink()
    with pytest.warns(UserWarning, match="past the stage of 1.zero"):
        script(3)
    small(Corridor, "dqn", run_dir="run", resume=True).save("2.zero")  # another script, which means it
    assert zero.Agent.load("2.zero").steps > steps[3]


def test_two_callables_are_told_apart():
    for name, scale, seed in ("a", 1, 0), ("b", 1, 1), ("c", 2, 0):
        small(lambda scale=scale: Corridor(scale), "dqn", seed=seed, run_dir=f"runs/{name}").train(64)
    with pytest.raises(ConfigError, match=r"env\.scale is 1 there and 2 here"):
        small(lambda: Corridor(2), "dqn", run_dir="runs/a", resume=True)
    assert small(lambda: Corridor(1), "dqn", run_dir="runs/a", resume=True).steps >= 64
    labels = [text.get_text() for text in zero.plot_runs("runs").legends[0].get_texts()]
    assert labels == ["dqn, env.scale=1 (2 runs)", "dqn, env.scale=2"]


@dataclass
class Options:
    gain: int


class Holder(Corridor):
    def __init__(self, held=None):
        super().__init__()
        self.held, self.log, self.map = held, os.environ.get("JOB"), [[[0.5] * 64] * 64] * 6


@pytest.mark.parametrize(
    "pair", [(Options(1), Options(2)), (None, 3), (Path("a"), Path("b")), ([1], [1, 2]), (np.ones(2), np.zeros(2))]
)
def test_any_other_parameter_is_another_environment(pair, monkeypatch):
    def agent(held):
        return small(lambda: Holder(held), "dqn", run_dir="run", resume=True)

    monkeypatch.setenv("JOB", "1")
    agent(pair[0]).train(40)
    monkeypatch.setenv("JOB", "2")
    assert agent(pair[0]).steps >= 40
    with pytest.raises(ConfigError, match=r"env\.held is"):
        agent(pair[1])


def test_environments_that_are_given_the_seed_share_a_band():
    for seed in (0, 1):
        small(lambda seed=seed: Holder(seed), "dqn", seed=seed, run_dir=f"runs/{seed}").train(64)
    assert [text.get_text() for text in zero.plot_runs("runs").legends[0].get_texts()] == ["dqn (2 runs)"]


def test_the_work_is_saved_before_an_environments_error_is_raised(algo):
    def fail(*step):
        raise ConnectionError("the simulator has gone")

    agent = small(lambda: Sabotaged(Corridor(), fail, healthy=70), algo, {"eval_every": 0}, run_dir="run")
    with pytest.raises(ConnectionError):
        agent.train(1000)
    resumed = zero.Agent.resume("run", Corridor)
    assert resumed.steps == agent.steps > 250 and same_weights(resumed, agent) and resumed.train().steps >= 1000


HANGING = """
import signal, sys, time
from tests.envs import Corridor, Sabotaged
from tests.helpers import small
from zero.worker import signals

def hang(*step):
    print("hanging", flush=True)
    while True:
        try:
            time.sleep(100)
        except BaseException:
            if sys.argv[1] == "yields":
                raise

signals.GRACE_SECONDS = 0.3
config = {"eval_every": 0, "checkpoint_every": 100}
small(lambda: Sabotaged(Corridor(), hang, healthy=70), "dqn", config, run_dir=sys.argv[1]).train(1000)
"""


def test_sigterm_ends_a_run_whose_environment_hangs():
    processes = {kind: python("-c", HANGING, kind) for kind in ("yields", "stubborn")}
    try:
        for kind, process in processes.items():
            assert process.stdout.readline() == "hanging\n"
            process.terminate()
            assert process.wait(30) == 128 + signal.SIGTERM
            assert zero.Agent.resume(kind, Corridor).steps >= (250 if kind == "yields" else 200)
    finally:
        for process in processes.values():
            process.kill(), process.communicate()


def test_two_writers_of_one_path_leave_one_whole_file():
    with storage.replacing("file") as first:
        first.write_text("first")
        with storage.replacing("file") as second:
            second.write_text("second")
    assert [file.read_text() for file in Path().iterdir()] == ["first"]


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK])
@pytest.mark.filterwarnings("ignore:flock not supported")
def test_a_run_works_without_flock(code, monkeypatch):
    def refuse(*args):
        raise OSError(code, "no locks here")

    def intrude(report):
        with pytest.raises(FileError, match="Another process"):
            zero.Agent.resume("run", Corridor).train()

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", refuse)
    small(Corridor, "dqn", run_dir="run").train(60, intrude)
    assert zero.Agent.resume("run", Corridor).train(20).steps >= 80


def test_a_run_outlives_a_reader_that_holds_its_model_open(monkeypatch):
    def like_windows(source, target, replace=Path.replace):
        if Path(target).name == "latest.zero" and Path(target).exists():
            raise PermissionError(errno.EACCES, "in use", str(source), None, str(target))
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", like_windows)
    monkeypatch.setattr(storage, "REPLACE_PAUSES", (0,), raising=False)
    with pytest.warns(UserWarning, match="latest.zero is in use"):
        agent = small(Corridor, "dqn", run_dir="run").train(100)
    assert same_weights(zero.Agent.resume("run", Corridor), agent)


def test_actors_in_several_threads_act_as_one_alone_does():
    agent, together = small(Slide, "unizero"), threading.Barrier(4)
    scramble(agent.model)

    def episode(seed):
        actor = agent.actor()
        together.wait()
        return play(actor, Slide(), seed)

    with ThreadPoolExecutor(4) as pool:
        for seed, (actions, _) in enumerate([*pool.map(episode, range(4))]):
            assert np.array_equal(actions, play(agent.actor(), Slide(), seed)[0])


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda thing: pickle.loads(pickle.dumps(thing))])
@pytest.mark.parametrize("algo", ["unizero", "unizero_ppo", "sac"])
def test_a_copy_of_an_agent_or_an_actor_goes_on_alone(algo, duplicate):
    agent = small(lambda: Slide(), algo).train(100)
    actor, twin = agent.actor(), duplicate(agent)
    assert play(actor, Slide(), 0)[1] == play(duplicate(actor), Slide(), 0)[1] == twin.evaluate(1).mean
    assert not same_weights(twin.train(100), agent) and same_weights(twin, agent.train(100))


def runs_with(*curves):
    for seed, curve in enumerate(curves):
        small(Corridor, "dqn", seed=seed, run_dir=f"runs/{seed}").train(4)
        Path(f"runs/{seed}/metrics.csv").write_text("steps,score,eval_score\n" + curve)


def test_every_point_of_a_plot_is_the_mean_of_all_seeds():
    runs_with("1000,10,\n2000,500,\n", "1001,10,\n2001,414,\n", "1002,10,\n2002,178,\n")
    steps, mean = zero.plot_runs("runs", metric="score").axes[0].lines[0].get_data()
    assert steps[-1] == 2000 and mean[-1] == pytest.approx(364, abs=0.5)


def test_the_default_plot_shows_how_good_the_agent_is():
    runs_with("500,20,\n1000,30,200\n2000,55,500\n")
    assert [line.get_ydata()[-1] for line in zero.plot_runs("runs").axes[0].lines] == [500, 55]
