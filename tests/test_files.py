"""Stored formats: they open whole in later releases, and damage gives a clear error."""

import json
import random
import shutil
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import torch

import zero
from tests.envs import Corridor
from tests.helpers import ROOT, same_weights, small
from zero import storage
from zero.errors import ConfigError, EnvError, FileError

STORED = ROOT / "tests" / "data" / "format1"


@pytest.fixture
def saved():
    agent = small("CartPole-v1", "unizero", {"model": {"width": 4, "hidden": 4}})
    agent.save("model.zero")
    return agent


def test_a_model_of_format_1_acts_as_it_did_when_it_wrote_the_dataset():
    agent, dataset = zero.Agent.load(STORED / "run" / "latest.zero"), zero.load_dataset(STORED / "dataset.npz")
    played = agent.collect_data(2)
    assert played.keys() == dataset.keys() and len(set(dataset["action"])) == 2
    for name, column in dataset.items():
        np.testing.assert_allclose(played[name], column, atol=1e-5)


def test_a_run_of_format_1_resumes():
    shutil.copytree(STORED / "run", "run")
    agent = zero.Agent.resume("run")
    buffer = agent._trainer.collector.buffer
    assert same_weights(agent, zero.Agent.load("run"))
    assert buffer.latest(buffer.tick)["reward"].sum() == agent.steps < 1000
    assert agent.train().steps >= 1000
    assert not buffer.latest(buffer.tick)["truncated"].any()


@pytest.mark.parametrize("name", ["unizero_continuous", "unizero_grid", "unizero_ppo", "muzero", "dqn", "sac"])
def test_each_kind_of_run_of_format_1_acts_as_it_did_and_trains_on(name):
    shutil.copytree(STORED / name, "run")
    agent, dataset = zero.Agent.resume("run"), zero.load_dataset("run/dataset.npz")
    played = agent.collect_data(2)
    for key, column in dataset.items():
        np.testing.assert_allclose(played[key], column, atol=1e-4)
    before = zero.Agent.load("run")
    assert same_weights(agent, before) and agent.steps < 300 <= agent.train().steps
    assert same_weights(agent, zero.Agent.load("run")) and not same_weights(agent, before)


def test_a_restarted_script_resumes_a_run_whose_defaults_have_changed_since():
    shutil.copytree(STORED / "unizero_continuous", "run")
    config = {"model": {"width": 8, "hidden": 8}, "env_kwargs": {"max_episode_steps": 12}, "eval_every": 0}
    for _ in range(2):  # the second time, the checkpoint has today's format
        agent = zero.Agent("Pendulum-v1", run_dir="run", config=config, resume=True).train(300)
        assert 300 <= agent.steps < 310 and agent.config.discount == 0.995 and agent.model.critics is None
    with pytest.raises(ConfigError, match=r"discount is 0\.995 there and 0\.99 here"):
        zero.Agent("Pendulum-v1", run_dir="run", config=config | {"discount": 0.99}, resume=True)


def test_each_kind_of_wrong_file_is_told_apart(saved):
    content = Path("model.zero").read_bytes()
    torch.save({"weights": torch.zeros(1)}, "pickled")
    Path("cut").write_bytes(content[:-100])
    Path("empty").touch()
    Path("newer").write_bytes(content.replace(b'"version":"2"', b'"version":"3"'))
    safetensors.numpy.save_file({"a": np.zeros(1)}, "foreign")
    for path, message in [
        ("absent", "no model file at absent"),
        (".", "no model file at .*latest.zero"),
        ("pickled", "not a zero model"),
        ("foreign", "not a zero model"),
        ("cut", "cut off"),
        ("empty", "cut off"),
        ("newer", "version 3.*upgrade zero"),
        (STORED / "run" / "checkpoint" / "state.safetensors", "says it is 'zero checkpoint'"),
    ]:
        with pytest.raises(FileError, match=message):
            zero.Agent.load(path)
    with pytest.raises(EnvError, match="model is for the observation space"):
        zero.Agent.load("model.zero", Corridor)


def test_a_thousand_damaged_files_load_correctly_or_are_refused(saved):
    content, rng = Path("model.zero").read_bytes(), random.Random(0)
    header_end = 8 + int.from_bytes(content[:8], "little")
    tracemalloc.start()
    for _ in range(1000):
        at = rng.randrange(rng.choice([8, header_end, header_end, len(content)]))
        junk = rng.choice([rng.randbytes(1), b"%d" % rng.randrange(10), rng.randbytes(9)])
        ends = [b"", junk + content[at + len(junk) :], junk + content[at:], content[at + 1 :]]
        Path("mutant").write_bytes(content[:at] + rng.choices(ends, [2, 6, 1, 1])[0])
        try:
            agent = zero.Agent.load("mutant")
        except FileError as error:
            assert str(error).startswith("mutant ")
        else:
            assert same_weights(agent, saved) and agent.config == saved.config
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6


def places(node):
    for key, value in node.items() if isinstance(node, dict) else enumerate(node):
        yield node, key
        if isinstance(value, dict | list):
            yield from places(value)


def test_a_header_with_a_right_checksum_and_wrong_content_is_refused_or_works(saved):
    header, arrays = storage.read("model.zero", "model")
    rng, refused = random.Random(0), 0
    for _ in range(300):
        changed = json.loads(json.dumps(header))
        node, key = rng.choice(list(places(changed)))
        node[key] = rng.choice([None, -1, 0, 3, 10**12, 1e308, "x", [], {}, True, float("nan")])
        storage.write("edited", "model", changed, arrays)
        try:
            assert same_weights(zero.Agent.load("edited"), saved)
        except FileError:
            refused += 1
    assert refused > 150


def test_a_huge_claimed_model_is_refused_before_it_is_allocated(saved):
    header, arrays = storage.read("model.zero", "model")
    header["config"]["model"] |= {"width": 4096, "hidden": 16384, "layers": 32}  # 26 GB
    storage.write("huge", "model", header, arrays)
    with torch.profiler.profile(profile_memory=True) as profile, pytest.raises(FileError, match="do not fit"):
        zero.Agent.load("huge")
    assert max(event.cpu_memory_usage for event in profile.events()) < 1e6


def test_a_damaged_run_or_dataset_is_named():
    shutil.copytree(STORED, "copy")
    piece, dataset = next(Path("copy/run").rglob("replay-*")), Path("copy/dataset.npz")
    for file in piece, dataset:
        file.write_bytes(file.read_bytes()[:-30])
    with pytest.raises(FileError, match=f"{piece.name} is cut off"):
        zero.Agent.resume("copy/run")
    with pytest.raises(FileError, match=r"dataset\.npz is cut off"):
        zero.load_dataset(dataset)
    np.savez("newer.npz", format="zero dataset", version=2)
    with pytest.raises(FileError, match="version 2"):
        zero.load_dataset("newer.npz")
