"""Spaces as JSON and arrays. Bounds are stored in full, so a file cannot claim a space larger than itself."""

import math
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from zero.storage import Arrays

MAX_BINARY_ELEMENTS = 2**24


def dump_space(space: Space, arrays: Arrays) -> dict[str, Any]:
    """Describe `space`, adding the arrays it refers to to `arrays`."""

    def keep(array: np.ndarray) -> str:
        arrays[name := str(len(arrays))] = array
        return name

    match space:
        case spaces.Dict():
            return {
                "type": "Dict",
                "parts": [[key, dump_space(part, arrays)] for key, part in space.spaces.items()],
            }
        case spaces.Tuple():
            return {"type": "Tuple", "parts": [dump_space(part, arrays) for part in space.spaces]}
        case spaces.Box():
            return {"type": "Box", "low": keep(space.low), "high": keep(space.high)}
        case spaces.Discrete():
            return {
                "type": "Discrete",
                "n": int(space.n),
                "start": int(space.start),
                "dtype": str(space.dtype),
            }
        case spaces.MultiDiscrete():
            return {"type": "MultiDiscrete", "nvec": keep(space.nvec), "start": keep(space.start)}
        case spaces.MultiBinary():
            return {"type": "MultiBinary", "n": np.asarray(space.n).tolist()}
    raise TypeError(f"cannot store a {type(space).__name__}")


def load_space(entry: dict[str, Any], arrays: Arrays) -> Space:
    """Takes the arrays it uses out of `arrays`, so that none serves twice."""
    match entry["type"]:
        case "Dict":
            return spaces.Dict([(key, load_space(part, arrays)) for key, part in entry["parts"]])
        case "Tuple":
            return spaces.Tuple(load_space(part, arrays) for part in entry["parts"])
        case "Box":
            low, high = arrays.pop(entry["low"]), arrays.pop(entry["high"])
            return spaces.Box(low, high, low.shape, low.dtype.type)
        case "Discrete":
            return spaces.Discrete(entry["n"], start=entry["start"], dtype=entry["dtype"])
        case "MultiDiscrete":
            nvec = arrays.pop(entry["nvec"])
            return spaces.MultiDiscrete(nvec, nvec.dtype.type, start=arrays.pop(entry["start"]))
        case "MultiBinary" if math.prod(np.reshape(entry["n"], -1).tolist()) <= MAX_BINARY_ELEMENTS:
            return spaces.MultiBinary(entry["n"])
    raise ValueError(f"unknown or oversized space {entry['type']!r}")
