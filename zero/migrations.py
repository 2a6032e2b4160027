"""Bring what an earlier release stored up to today's format."""

import math
import re
from typing import Any

import numpy as np

from zero.ops.fences import EMPTY, PLACES, REPEATS

Arrays = dict[str, np.ndarray]
Content = tuple[dict[str, Any], Arrays]


def to_version_2(header: dict[str, Any], arrays: Arrays) -> Content:
    """Of a model or a checkpoint."""

    def renamed(name: str) -> str:
        name = re.sub(r"^(weights|optimizer/target)/critic_modules\.", r"\1/critics.", name)
        return re.sub(r"^(weights|optimizer/target)/warmth$", r"\1/log_temperature", name)

    arrays = {renamed(name): array for name, array in arrays.items()}
    for name in [*arrays]:
        if name.endswith("normaliser.moments"):
            arrays |= _input_statistics(name.removesuffix("normaliser.moments"), arrays)
        elif re.fullmatch(r"weights/transformer\.blocks\.\d+\.query\.weight", name):
            arrays[name] = arrays[name] * 8  # attention scales its queries by an eighth
    config, actions = settings_to_version_2(header["config"]), header["action_space"]
    # These two defaults had no effect here, and today they would.
    ppo_default = config.get("collect_with_pure_policy") and config["learn"].get("latent_coef") == 0.3
    if ppo_default and "weights/dynamics.change.scale" in arrays:
        config["learn"]["latent_coef"] = None
    listed = header.get("game") or actions.get("n", math.inf) <= 256
    if config["replay"].get("entropy_coef") == 0.01 and (listed or config["algo"] in ("dqn", "ddpg", "td3", "sac")):
        config["replay"]["entropy_coef"] = None
    for own in [header, *header.get("ranks", [])] if "collector" in header else []:
        own["collector"] |= {"largest": {}, "no_ops": [0, 0, -EMPTY, 0, 0]}
    env_name = header["env_id"] and header["env_id"].rpartition(":")[2]
    added = {"overrides": [], "env_name": env_name, "stuck_above": None}
    return header | added | dict.fromkeys(("predicts_masks", "starts_masked"), header["masked"]), arrays


def settings_to_version_2(config: dict[str, Any]) -> dict[str, Any]:
    """In place."""
    model, config["algo"] = config["model"], algo_in_version_1(config["model"])
    model |= {"centred_maps": False, "spare_bins": 0}
    model |= {} if model.get("kind") in ("q", "actor_critic") else {"critics": 0}
    config["observation"]["read_as"] = "image"
    return config


def algo_in_version_1(model: dict[str, Any]) -> str:
    """It did not store the name, but read it from the model's structure."""
    kind = model.get("kind", "transformer")
    if kind == "recurrent":
        plain = "muzero" if model.get("value_prefix", 0) == 0 else "efficientzero"
        return "stochastic_muzero" if model.get("chance_outcomes") else plain
    if kind == "actor_critic":
        return "sac" if not model["deterministic"] else "td3" if model["critics"] > 1 else "ddpg"
    return {"transformer": "unizero", "simulator": "alphazero", "q": "dqn"}[kind]


def _input_statistics(branch: str, arrays: Arrays) -> Arrays:
    """The extremes are taken to lie three deviations from the mean."""
    mean, variance = arrays[f"{branch}normaliser.moments"]
    place = np.arange(2 * PLACES)[:, None]
    extremes = mean + np.sqrt(variance) * np.where(place < PLACES, -3 + place / 100, 3 + place / 100)
    unused = ((variance == 0) & (place >= REPEATS)) | (arrays[f"{branch}normaliser.count"] == 0)
    added = {
        "normaliser.extremes": np.where(unused, EMPTY, extremes),
        "normaliser.outliers": np.zeros_like(mean),
        "normaliser.ordinary": extremes[[0, -1]].astype(np.float32),
    }
    if f"{branch}convolutions.0.weight" not in arrays:
        added["origin"] = np.zeros(len(mean), np.int64)
    return {branch + name: array for name, array in added.items()}


# For each kind of file, the steps from version 1 on.
MIGRATIONS = {"model": [to_version_2], "checkpoint": [to_version_2], "replay": [], "dataset": []}
