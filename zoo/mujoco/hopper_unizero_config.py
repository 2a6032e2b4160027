"""Hopper, by search. Needs the `mujoco` extra."""

from easydict import EasyDict

from zero.cli import run_script

main_config = EasyDict(env="Hopper-v5", algo="unizero", max_env_step=100_000)

if __name__ == "__main__":
    run_script(main_config)
