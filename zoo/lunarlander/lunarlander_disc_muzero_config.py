"""The lunar lander, by MuZero."""

from easydict import EasyDict

from zero.cli import run_script

main_config = EasyDict(env="LunarLander-v3", algo="muzero", max_env_step=150_000)

if __name__ == "__main__":
    run_script(main_config)
