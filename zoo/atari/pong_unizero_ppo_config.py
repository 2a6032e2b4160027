"""Atari Pong, by PPO. Needs the `atari` extra."""

from easydict import EasyDict
from preprocessing import make_atari

from zero.cli import run_script

main_config = EasyDict(env=make_atari, algo="unizero_ppo", max_env_step=2_000_000, env_kwargs={"game": "Pong"})

if __name__ == "__main__":
    run_script(main_config)
