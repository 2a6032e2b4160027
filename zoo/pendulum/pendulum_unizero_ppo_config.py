"""Pendulum, by PPO."""

from easydict import EasyDict

from zero.cli import run_script

main_config = EasyDict(env="Pendulum-v1", algo="unizero_ppo", max_env_step=100_000)

if __name__ == "__main__":
    run_script(main_config)
