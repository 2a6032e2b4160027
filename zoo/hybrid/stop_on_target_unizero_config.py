"""A task with hybrid actions, by search."""

from easydict import EasyDict

from zero.cli import run_script

main_config = EasyDict(env="env:StopOnTarget-v0", algo="unizero", max_env_step=30_000)

if __name__ == "__main__":
    run_script(main_config)
