"""Catch from pixels, by search."""

from easydict import EasyDict

from zero.cli import run_script

main_config = EasyDict(env="zoo.catch.catch:PixelCatch-v0", algo="unizero", max_env_step=4000)

if __name__ == "__main__":
    run_script(main_config)
