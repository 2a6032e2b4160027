"""MiniGrid DoorKey, by PPO. Needs the `minigrid` extra."""

from easydict import EasyDict

from zero.cli import run_script

main_config = EasyDict(
    env="MiniGrid-DoorKey-5x5-v0", algo="unizero_ppo", max_env_step=200_000, observation={"drop": ["mission"]}
)

if __name__ == "__main__":
    run_script(main_config)
