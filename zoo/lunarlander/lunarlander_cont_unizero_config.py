"""LunarLander with continuous actions, by search."""

from easydict import EasyDict

from zero.cli import run_script

main_config = EasyDict(env="LunarLanderContinuous-v3", algo="unizero", max_env_step=50_000)

if __name__ == "__main__":
    run_script(main_config)
