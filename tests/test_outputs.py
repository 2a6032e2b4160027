"""What an agent gives out: videos, datasets, ONNX files, pictures and progress."""

import csv
import io
import sys
from pathlib import Path

import gymnasium as gym
import imageio.v3
import imageio_ffmpeg
import numpy as np
import pytest
from tensorboardX.proto.event_pb2 import Event

import zero
from tests.envs import Corridor, Counter, Steady
from tests.helpers import play, scramble, small
from zero.errors import ConfigError, EnvError, FileError


def scrambled(env, algo="unizero_ppo", config=None):
    agent = small(env, algo, config)
    scramble(agent.model)
    return agent


@pytest.mark.parametrize("name", ["a walk.mp4", "-walk.GIF"])
def test_a_video_shows_each_step(name):
    agent = scrambled(Corridor)
    result, positions = agent.deploy(name, seed=2), agent.collect_data(1, seed=2)["next_observation"][:, 0]
    if name.endswith("mp4"):
        reader = imageio_ffmpeg.read_frames(name)
        width, height = next(reader)["size"]
        frames = [np.frombuffer(frame, np.uint8).reshape(height, width, 3) for frame in reader]
    else:
        frames = imageio.v3.imread(name, index=None)
    assert len(frames) == result.lengths[0] + 1 > 2
    assert [frame[10, 5::10, 0].argmax() for frame in frames[1:]] == positions.tolist()


def test_a_video_that_cannot_be_made_is_refused():
    with pytest.raises(ConfigError, match=r"\.mp4 or \.gif"):
        scrambled(Corridor).deploy("walk.avi")
    with pytest.raises(EnvError, match="render_mode"):
        scrambled(Steady).deploy("walk.mp4")
    assert not list(Path().iterdir())


def test_a_dataset_holds_each_step_with_both_endings():
    scrambled(Counter).collect_data(30, "steps.npz")
    with np.load("steps.npz") as data:
        step, length = data["next_observation"].T
        assert np.array_equal(data["observation"][:, 0] + 1, step) and np.array_equal(data["reward"], step)
        assert np.array_equal(data["terminated"], (step == length) & (length % 2 == 0))
        assert np.array_equal(data["truncated"], (step == length) & (length % 2 == 1))
        assert np.array_equal(data["episode"], np.cumsum(step == 1) - 1) and data["episode"][-1] == 29


def test_curves_are_grouped_over_seeds():
    for name, seed, discount in ("a", 0, 0.9), ("b", 1, 0.9), ("c", 0, 0.5):
        small(
            Corridor, "unizero_ppo", {"discount": discount, "eval_every": 0}, seed=seed, run_dir=f"runs/{name}"
        ).train(300)
    figure = zero.plot_runs("runs", "curves.png")
    labels = [text.get_text() for text in figure.legends[0].get_texts()]
    assert labels == ["unizero_ppo, discount=0.9 (2 runs)", "unizero_ppo, discount=0.5"]
    with open("runs/c/metrics.csv") as file:
        assert figure.axes[0].lines[1].get_ydata().tolist() == [float(row["score"]) for row in csv.DictReader(file)]
    assert imageio.v3.imread("curves.png").std() > 0
    with pytest.raises(ConfigError, match="It has: steps, episodes, score"):
        zero.plot_runs("runs", metric="reward")
    with pytest.raises(FileError, match="no run in"):
        zero.plot_runs("elsewhere")


@pytest.mark.parametrize("env_id", ["Acrobot-v1", "Pendulum-v1"])
def test_a_search_is_explained_and_drawn(env_id):
    agent = scrambled(env_id, "unizero", {"search": {"simulations": 30}})
    why = agent.explain(step=3, seed=1)
    taken = play(agent.actor(), gym.wrappers.TimeLimit(gym.make(env_id), 4), 1)[0][3]
    assert why.actions[why.choice] == why.line[0] and len(why.line) > 1
    if isinstance(taken, int):
        assert taken == why.line[0]
    else:  # the mean is taken before the actions are squashed into [-2, 2]
        assert np.arctanh(taken / 2) == pytest.approx(why.policy @ np.arctanh(np.array(why.actions) / 2), abs=1e-4)
    assert why.visits.sum() == 30 and why.prior.sum() == pytest.approx(1)
    visits = zero.plot_search(why, "search.svg").axes[1].patches
    assert [bar.get_width() for bar in visits] == why.visits.tolist()


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_is_a_bar_in_a_terminal_and_lines_in_a_log(terminal, monkeypatch):
    stream = type("Stream", (io.StringIO,), {"isatty": lambda self: terminal})()
    monkeypatch.setattr(sys, "stderr", stream)
    small(Corridor, "unizero_ppo").train(300)
    shown = stream.getvalue()
    assert ("\r" in shown) == terminal
    assert all(part in shown for part in ("300/300", "score", "step/s", "<00:00"))


def test_tensorboard_gets_the_metrics():
    small(Corridor, "unizero_ppo", run_dir="run").train(100)
    content, tags = next(Path("run/tensorboard").iterdir()).read_bytes(), set()
    while content:  # a record is a length, its checksum, an event and its checksum
        end = 12 + int.from_bytes(content[:8], "little")
        tags |= {value.tag for value in Event.FromString(content[12:end]).summary.value}
        content = content[end + 4 :]
    assert tags >= {"score", "eval_score", "kl", "loss/value", "seconds/act"}
