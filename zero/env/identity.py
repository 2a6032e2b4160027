"""Tell the environments of two callables apart. An id would name one, but a lambda says nothing of what it builds."""

import functools
import inspect
import zlib
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from types import FunctionType
from typing import Any

import gymnasium as gym
import numpy as np

from zero.env.wrappers import layers
from zero.errors import ConfigError

MAX_DEPTH, MAX_ENTRIES, MAX_NUMBERS = 3, 64, 10_000
Identity = dict[str, Any]


def identity(env: gym.Env, twin: gym.Env) -> Identity:
    """The class of a new environment, and the plain attributes that it and its wrappers have in common with its twin.

    Text and arrays appear as checksums, since they can be secret or large.
    """
    first, second = (dict(_describe(each)) for each in (env, twin))
    return {name: value for name, value in first.items() if name in second and second[name] == value}


def refuse_other_env(run: object, stored: Identity, found: Identity) -> None:
    """An attribute that only one of them has may be an edit of the environment's code, and is let pass."""
    shared = (name for name in stored if name in found and stored[name] != found[name])
    if changes := [f"{name} is {stored[name]!r} there and {found[name]!r} here" for name in islice(shared, 5)]:
        raise ConfigError(
            f"The run in {run} is of another environment: {'; '.join(changes)}. Choose another directory or, to go on "
            "with this environment, use Agent.resume(run_dir, env=...)."
        )


def name_of(env: str | Callable[..., Any]) -> str:
    """An id without the module that registers it, or a callable's own name."""
    while isinstance(env, functools.partial):
        env = env.func
    return env.rpartition(":")[2] if isinstance(env, str) else getattr(env, "__qualname__", type(env).__qualname__)


def kwargs_for(env: str | Callable[..., Any], trained_on: str | None, kwargs: dict[str, Any]) -> dict[str, Any]:
    """Those of a model's stored `kwargs` that belong to `env`: it is what they were for, and does not set them."""
    if isinstance(env, str):
        return kwargs if name_of(env) == trained_on else {}
    registered = getattr(gym.registry.get(trained_on or ""), "entry_point", None)
    if trained_on is not None and name_of(env) not in (trained_on, registered and name_of(registered)):
        return {}
    parameters = inspect.signature(env).parameters
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    bound = env.keywords if isinstance(env, functools.partial) else {}
    return {name: value for name, value in kwargs.items() if (takes_any or name in parameters) and name not in bound}


def _describe(env: gym.Env) -> Iterator[tuple[str, Any]]:
    yield "env.class", type(env.unwrapped).__name__
    yield from _plain("env.kwargs", getattr(env.unwrapped.spec, "kwargs", None) or {}, 1)
    for layer in layers(env):
        name = "env" if layer is env.unwrapped else f"env.{type(layer).__name__}"
        yield from _plain(name, {key: value for key, value in vars(layer).items() if key != "_saved_kwargs"}, 0)


def _plain(name: str, value: Any, depth: int) -> Iterator[tuple[str, Any]]:
    if isinstance(value, FunctionType):
        code, reached = value.__code__, inspect.getclosurevars(value)
        value = {"constants": code.co_consts, "defaults": value.__defaults__, **reached.globals, **reached.nonlocals}
        value = {key: part for key, part in value.items() if not isinstance(part, list | dict)}  # these may be logs
    if isinstance(value, bool | int | float | np.bool_ | np.integer | np.floating):
        yield name, np.asarray(value).item()
    elif isinstance(value, str):
        yield name, f"text {zlib.crc32(value.encode(errors='replace')):08x}"
    elif isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        yield name, f"array {zlib.crc32(value.flat[:: 1 + value.size // MAX_NUMBERS].tobytes()):08x}"
    elif isinstance(value, Mapping | tuple | list) and depth < MAX_DEPTH:
        for key, part in islice(value.items() if isinstance(value, Mapping) else enumerate(value), MAX_ENTRIES):
            if isinstance(key, str | int):
                yield from _plain(f"{name}.{key}", part, depth + 1)
