"""The lunar lander, by EfficientZero."""

from easydict import EasyDict

from zero.cli import run_script

main_config = EasyDict(env="LunarLander-v3", algo="efficientzero", max_env_step=150_000)

if __name__ == "__main__":
    run_script(main_config)
