"""MinAtar Breakout, by search. Needs the `minatar` extra."""

from easydict import EasyDict

from zero.cli import run_script

main_config = EasyDict(env="MinAtar/Breakout-v1", algo="unizero", max_env_step=300_000)

if __name__ == "__main__":
    run_script(main_config)
