"""MiniGrid DoorKey, by search. Needs the `minigrid` extra."""

from easydict import EasyDict

from zero.cli import run_script

main_config = EasyDict(
    env="MiniGrid-DoorKey-5x5-v0", algo="unizero", max_env_step=100_000, observation={"drop": ["mission"]}
)

if __name__ == "__main__":
    run_script(main_config)
