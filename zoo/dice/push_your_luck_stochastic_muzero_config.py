"""A small game of chance, by Stochastic MuZero."""

from easydict import EasyDict

from zero.cli import run_script

main_config = EasyDict(env="push_your_luck:PushYourLuck-v0", algo="stochastic_muzero", max_env_step=20_000)

if __name__ == "__main__":
    run_script(main_config)
