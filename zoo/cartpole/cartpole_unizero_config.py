"""CartPole, by search."""

from easydict import EasyDict

from zero.cli import run_script

main_config = EasyDict(env="CartPole-v1", algo="unizero", max_env_step=15_000)

if __name__ == "__main__":
    run_script(main_config)
