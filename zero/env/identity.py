"""Tell the environments of two callables apart. An id would name one, but a lambda says nothing of what it builds."""

import dis
import functools
import inspect
import os
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from enum import Enum
from itertools import islice
from types import FunctionType, MethodType, ModuleType
from typing import Any

import gymnasium as gym
import numpy as np

from zero.env.wrappers import layers
from zero.errors import ConfigError

MAX_DEPTH, MAX_ATTRIBUTES, MAX_ATOMS, MAX_NUMBERS = 5, 256, 10_000, 10_000
CALLABLE = "callable"
Identity = dict[str, Any]


def identity(build: Callable[..., Any], env: gym.Env, twin: gym.Env) -> Identity:
    """The callable, and the attributes that a new environment and its wrappers have in common with its twin.

    All but numbers appear as checksums, since they can be secret or large.
    """
    first, second = (dict(islice(_describe(each), MAX_ATTRIBUTES)) for each in (env, twin))
    steady = {name: value for name, value in first.items() if name in second and second[name] == value}
    return steady | {CALLABLE: _summary(build)}


def refuse_other_env(run: object, stored: Identity, found: Identity) -> None:
    """Both the callable and what it builds must differ. The name of a log may change by itself, and so may the code."""
    names = [name for name in stored if name != CALLABLE and found.get(name, stored[name]) != stored[name]]
    if names and stored[CALLABLE] != found[CALLABLE]:
        changes = "; ".join(f"{name} is {stored[name]} there and {found[name]} here" for name in names[:5])
        raise ConfigError(
            f"The run in {run} is of another environment: {changes}. Choose another directory or, to go on with this "
            "environment, use Agent.resume(run_dir, env=...)."
        )


def name_of(env: str | Callable[..., Any]) -> str:
    """An id without the module that registers it, or a callable's own name."""
    while isinstance(env, functools.partial):
        env = env.args[0] if env.func is gym.make and env.args else env.func
    return env.rpartition(":")[2] if isinstance(env, str) else getattr(env, "__qualname__", type(env).__qualname__)


def kwargs_for(env: str | Callable[..., Any], trained_on: str | None, kwargs: dict[str, Any]) -> dict[str, Any]:
    """Those of a model's stored `kwargs` that belong to `env`: it is what they were for, or names them. It keeps any
    that it sets itself, as a partial does, or another lambda by its defaults.
    """
    name, entry_point = name_of(env), getattr(gym.registry.get(trained_on or ""), "entry_point", None)
    same = name in (trained_on, (trained_on or "").rpartition("-v")[0], entry_point and name_of(entry_point))
    if isinstance(env, str):
        return kwargs if same else {}
    parameters = inspect.signature(env).parameters
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values()) and (same or trained_on is None)
    own = [*env.keywords] if isinstance(env, functools.partial) else []
    if name.endswith("<lambda>") and not same:
        own += [key for key, each in parameters.items() if each.default is not each.empty]
    return {key: value for key, value in kwargs.items() if (takes_any or key in parameters) and key not in own}


def _describe(env: gym.Env) -> Iterator[tuple[str, Any]]:
    yield "env.class", " in ".join(type(layer).__name__ for layer in reversed([*layers(env)]))
    for key, value in (getattr(env.unwrapped.spec, "kwargs", None) or {}).items():
        yield f"env.kwargs.{key}", _summary(value)
    for layer in reversed([*layers(env)]):
        name = "env" if layer is env.unwrapped else f"env.{type(layer).__name__}"
        for key, value in vars(layer).items():
            if key not in ("env", "spec", "_saved_kwargs", "_cached_spec"):
                yield f"{name}.{key}", _summary(value)


def _summary(value: Any) -> Any:
    if isinstance(value, bool | int | float | np.bool_ | np.integer | np.floating | None):
        return np.asarray(value).item()
    return f"#{zlib.crc32(' '.join(islice(_atoms(value, MAX_DEPTH), MAX_ATOMS)).encode(errors='replace')):08x}"


def _atoms(value: Any, depth: int) -> Iterator[str]:
    """What `value` holds, as text that is the same in every process."""
    parts: Any = ()
    if isinstance(value, bool | int | float | str | bytes | np.generic | Enum | os.PathLike | None):
        yield str(value)
    elif isinstance(value, type | ModuleType):
        yield value.__name__
    elif hasattr(type(value), "__array__"):
        with suppress(TypeError, ValueError, RuntimeError):  # such as a tensor on a GPU
            array = np.asarray(value)
            yield f"{array.shape}"
            sample = array.flat[:: 1 + array.size // MAX_NUMBERS]
            yield str(zlib.crc32(sample.tobytes())) if array.dtype.kind != "O" else ""
            parts = sample if array.dtype.kind == "O" else ()
    elif isinstance(value, set | frozenset):
        yield from sorted(" ".join(_atoms(part, 0)) for part in value)
    elif isinstance(value, Mapping | tuple | list):
        yield str(len(value))
        parts = (each for item in value.items() for each in item) if isinstance(value, Mapping) else value
    elif isinstance(value, FunctionType):
        reached = inspect.getclosurevars(value)
        yield from (each.opname for each in dis.get_instructions(value))
        constants = [each.argval for each in dis.get_instructions(value)]
        parts = (
            *constants,
            value.__defaults__,
            *reached.nonlocals.values(),
            *map(reached.globals.get, sorted(reached.globals)),
        )
    elif isinstance(value, functools.partial):
        parts = value.func, value.args, value.keywords
    elif isinstance(value, MethodType):
        parts = value.__func__, value.__self__
    else:
        yield type(value).__name__
        slots = (getattr(value, name, None) for name in getattr(type(value), "__slots__", ()))
        parts = *getattr(value, "__dict__", {}).values(), *slots
    for part in parts if depth else ():
        yield from _atoms(part, depth - 1)
