"""LunarLander with discrete actions, by PPO."""

from easydict import EasyDict

from zero.cli import run_script

main_config = EasyDict(env="LunarLander-v3", algo="unizero_ppo", max_env_step=200_000)

if __name__ == "__main__":
    run_script(main_config)
