"""The Atari 100k entry, as far as it goes without a GPU."""

import json

import gymnasium as gym
import pytest

import zero
from benchmarks.rows import ROWS
from benchmarks.rows.scale import GAMES
from benchmarks.runner import jobs_of, write_atomically
from benchmarks.tables import table

ROW = ROWS["gpu_atari100k"]


def test_the_summaries_by_hand(tmp_path):
    """Games are at 0 to 24 humans and at 1,000. Seed 1 lacks a game, so it does not count."""
    levels = dict(zip(GAMES, [*range(25), 1000], strict=True))
    for job in jobs_of(ROW, tmp_path, seeds=(0, 1))[:-1]:
        random, human = GAMES[game := job.side.removeprefix("zero_")]
        write_atomically(job.path, json.dumps({"args": job.args, "score": random + levels[game] * (human - random)}))
    *_, mean, median, middle = table(ROW, tmp_path).splitlines()
    assert "over 1 of the seeds | **50**" in mean and "**12.5**" in median and "**12.5**" in middle


def test_every_game_exists_and_follows_the_protocol():
    args = ROW.sides["zero_Boxing"].args
    env = zero.Agent(args["env"], config=args["config"] | {"device": "cpu"}).make_env()
    ale, _ = env.unwrapped.ale, env.reset(seed=0)
    before = ale.getEpisodeFrameNumber()
    assert env.step(0)[0].shape == (84, 84) and ale.getEpisodeFrameNumber() == before + 4
    assert ale.getFloat("repeat_action_probability") == pytest.approx(0) and env.action_space.n == 18
    assert len(GAMES) == 26 and all(f"ALE/{game}-v5" in gym.registry for game in GAMES)
