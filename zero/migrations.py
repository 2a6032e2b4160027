"""Bring what an earlier release stored up to today's format."""

import re
from typing import Any

import numpy as np

Content = tuple[dict[str, Any], dict[str, np.ndarray]]


def to_version_2(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> Content:
    """Of a model or a checkpoint. A planner of version 1 has no critics, whatever number its settings hold."""
    model = header["config"]["model"]
    model["centred_maps"] = False
    if model.get("kind") not in ("q", "actor_critic"):
        model["critics"] = 0

    def renamed(name: str) -> str:
        name = re.sub(r"^(weights|optimizer/target)/critic_modules\.", r"\1/critics.", name)
        return re.sub(r"^(weights|optimizer/target)/warmth$", r"\1/log_temperature", name)

    return header | {"overrides": []}, {renamed(name): array for name, array in arrays.items()}


# For each kind of file, the steps from version 1 on.
MIGRATIONS = {"model": [to_version_2], "checkpoint": [to_version_2], "replay": [], "dataset": []}
