"""Worker processes change no result, under any start method."""

import multiprocessing
import sys
import threading
import time
from pathlib import Path
from types import ModuleType

import gymnasium as gym
import pytest

import zero.env.workers
from tests.envs import Corridor, Sabotaged
from tests.helpers import output_of, same_weights, small
from zero.env.workers import WorkerBatch

# It has no main guard, and its environment rests on a closure, a class, an id and a variable of its own.
SCRIPT = """
import multiprocessing, os, sys
import gymnasium as gym
from tests.envs import Corridor
from tests.helpers import same_weights, small

multiprocessing.set_start_method(sys.argv[1])
print("started", flush=True)

class Mine(Corridor):
    def __init__(self, limit):
        super().__init__(float(os.environ["PRIZE"]), limit)

def factory(limit):
    return lambda: gym.make("Mine-v0", limit=limit)

gym.register("Mine-v0", Mine)
for os.environ["PRIZE"] in "23":
    here, there = (small(factory(5), "dqn", {"env_workers": n}).train(100, progress=False) for n in (0, 2))
    print(len(multiprocessing.active_children()), same_weights(here, there), flush=True)
    there.close()
"""


@pytest.mark.parametrize("env", [Corridor, "Blackjack-v1"])
def test_workers_change_nothing(algo, env):
    here, there = (small(env, algo, {"env_workers": count}).train(200) for count in (0, 3))
    assert len(multiprocessing.active_children()) == 3
    assert same_weights(here, there)
    assert here.evaluate(5).returns.tolist() == there.evaluate(5).returns.tolist()
    there.close()
    assert not multiprocessing.active_children()


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_a_plain_script_runs_once_and_its_workers_build_what_it_defines(method):
    Path("script.py").write_text(SCRIPT)
    assert output_of("script.py", method) == "started\n2 True\n2 True\n"


def test_an_environment_that_cannot_be_pickled_is_stepped_here():
    lock = threading.Lock()
    with pytest.warns(UserWarning, match="cannot be sent to workers.*lock"):
        agent = small(lambda: lock and Corridor(), "dqn", {"env_workers": 2}).train(100)
    assert same_weights(agent, small(Corridor, "dqn").train(100))


def test_so_is_one_whose_module_a_worker_cannot_import(monkeypatch):
    monkeypatch.setitem(sys.modules, "loaded_by_path", module := ModuleType("loaded_by_path"))
    module.Mine = type("Mine", (Corridor,), {"__module__": module.__name__})
    with pytest.warns(UserWarning, match="cannot be sent to workers.*loaded_by_path"):
        assert small(module.Mine, "dqn", {"env_workers": 2}).train(100).steps >= 100
    assert not multiprocessing.active_children()


def test_workers_do_not_import_torch():
    assert output_of("-c", "import sys, zero.env.workers; print('torch' in sys.modules)") == "False\n"


def test_only_a_slow_environment_gets_workers(monkeypatch):
    monkeypatch.setattr("zero.worker.task.usable_cores", lambda: 2)
    agent = small(lambda: Sabotaged(Corridor(), lambda *result: time.sleep(0.002) or result), "unizero_ppo").train(8)
    assert isinstance(agent._trainer.collector.envs, WorkerBatch)
    agent.close()
    assert not zero.env.workers.useful_workers(step_seconds=2e-5, count=16, cores=2)


@pytest.mark.parametrize("workers", [0, 2])
def test_an_environments_traceback_is_shown_and_no_child_remains(workers):
    def users_bug(*_):
        raise KeyError("the user's own")

    agent = small(lambda: Sabotaged(gym.make("CartPole-v1"), users_bug, 30), "unizero_ppo", {"env_workers": workers})
    with pytest.raises(Exception, match="the user's own") as caught:
        agent.train(1000)
    assert "users_bug" in str(caught.value) + str(caught.traceback[-1].name)
    assert not multiprocessing.active_children()
