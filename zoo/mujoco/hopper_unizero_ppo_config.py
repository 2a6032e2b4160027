"""Hopper, by PPO. Needs the `mujoco` extra."""

from easydict import EasyDict

from zero.cli import run_script

main_config = EasyDict(env="Hopper-v5", algo="unizero_ppo", max_env_step=1_000_000)

if __name__ == "__main__":
    run_script(main_config)
