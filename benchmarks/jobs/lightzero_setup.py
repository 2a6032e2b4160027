"""LightZero's UniZero and MuZero as its own CartPole configs build them, on the CPU."""

import copy
import importlib
import sys
import sysconfig
import tempfile
from contextlib import chdir, contextmanager

import numpy as np
import torch
from ding.config import compile_config
from ding.policy import create_policy

# LightZero installs a package called `zoo`, which ours would hide.
sys.path.insert(0, sysconfig.get_path("purelib"))


@contextmanager
def scratch_folder():
    """LightZero writes its logs in the working directory."""
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        yield


def configs(algo: str) -> list:
    module = importlib.import_module(f"zoo.classic_control.cartpole.config.cartpole_{algo}_config")
    main, create = copy.deepcopy(module.main_config), copy.deepcopy(module.create_config)
    main.policy.device = "cpu"
    if algo == "unizero":
        main.policy.model.world_model_cfg.device = "cpu"
    # On one core its worker processes only add overhead, and their time would escape the clock.
    create.env_manager.type = "base"
    return [main, create]


def new_policy(envs: int, algo: str = "unizero"):
    main, create = configs(algo)
    main.policy.evaluator_env_num = envs
    if algo == "unizero":
        world_model = main.policy.model.world_model_cfg
        world_model.env_num = world_model.evaluator_env_num = envs
    config = compile_config(main, auto=True, create_cfg=create, save_cfg=False)
    return create_policy(config.policy, enable_field=["learn", "collect", "eval"])


def act(mode, observations: dict[int, np.ndarray], ages: list[int], **options) -> dict[int, int]:
    """One search for each numbered environment, by a policy's `collect_mode` or `eval_mode`."""
    output = mode.forward(
        torch.from_numpy(np.stack(list(observations.values()))),
        action_mask=[np.ones(2, np.int8) for _ in observations],
        to_play=[-1] * len(observations),
        ready_env_id=list(observations),
        timestep=[np.array(ages[i]) for i in observations],
        **options,
    )
    return {i: int(output[i]["action"]) for i in observations}
