"""Settings and numbers as users of other libraries type them."""

from pathlib import Path

import pytest
from click.testing import CliRunner

import zero
from zero import cli, presets
from zero.config import Config
from zero.errors import ConfigError
from zero.other_libraries import SYNONYMS

LIGHTZERO = """
from easydict import EasyDict
max_env_step = 40
main_config = EasyDict(
    exp_name="cartpole",
    env=dict(env_id="CartPole-v1", continuous=False, collector_env_num=2, manager=dict(shared_memory=False)),
    policy=dict(
        model=dict(observation_shape=4, latent_state_dim=16, lstm_horizon_len=0, num_channels=8),
        num_simulations=3, discount_factor=0.9, update_per_collect=None, batch_size=32, cuda=True,
    ),
)
create_config = EasyDict(policy=dict(type="muzero"))
"""


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("gamma", "discount"),
        ("n_envs", "num_envs"),
        ("clip_range", "ppo.clip_ratio"),
        ("learn.lr", "learn.learning_rate"),
    ],
)
def test_our_name_for_theirs_is_suggested(theirs, ours):
    with pytest.raises(ConfigError, match=f"Did you mean '{ours}'"):
        zero.Agent("CartPole-v1", config={theirs: 1})


def test_every_suggestion_is_a_setting():
    assert {*SYNONYMS.values()} <= {*dict(presets.flatten(Config())), "max_env_step"}


def test_a_lightzero_script_trains_and_its_other_keys_are_named():
    Path("script.py").write_text(LIGHTZERO)
    for _ in range(2):
        with pytest.warns(UserWarning, match="exp_name, .*num_channels, policy.update_per_collect, .*env.continuous"):
            arguments = [
                "train",
                "script.py",
                "--run-dir",
                "run",
                "--resume",
                "--episodes",
                "0",
                "--set",
                "discount=.8",
            ]
            assert CliRunner().invoke(cli.main, arguments, catch_exceptions=False).exit_code == 0
    agent = zero.Agent.load("run")
    config = agent.config
    assert (agent.algo, config.num_envs, config.search.simulations, config.model.width) == ("muzero", 2, 3, 16)
    assert config.discount == 0.8 and 40 <= agent.steps < 44


def test_the_rate_of_sgd_is_not_given_to_adam():
    policy = {"optim_type": "SGD", "learning_rate": 0.2, "lstm_horizon_len": 5}
    with pytest.warns(UserWarning, match="policy.learning_rate"):
        config = zero.Agent("CartPole-v1", "efficientzero", config={"policy": policy}).config
    assert config.learn.learning_rate < 0.01 and config.model.value_prefix == 5


@pytest.mark.parametrize(
    "arguments", [["--steps", "100.000"], ["--set", "replay.capacity=20.000"], ["--set", "constraint.cost_limit=2,5"]]
)
def test_a_number_with_two_readings_is_refused(arguments):
    result = CliRunner().invoke(cli.main, ["train", "CartPole-v1", "--steps", "8", *arguments])
    assert result.exit_code == 2 and "ambiguous" in result.output and not Path("runs").exists()
