"""2048, by Stochastic MuZero. Needs the `openspiel` extra."""

from easydict import EasyDict

from zero.cli import run_script

main_config = EasyDict(env="openspiel:2048", algo="stochastic_muzero", max_env_step=50_000)

if __name__ == "__main__":
    run_script(main_config)
