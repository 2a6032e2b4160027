"""Turn an algorithm's name and the user's settings into a checked `Config`."""

import json
from collections.abc import Iterable, Iterator, Mapping
from difflib import get_close_matches
from typing import Any

from pydantic import BaseModel, ValidationError

from zero.config import Config
from zero.errors import ConfigError

PRESETS: dict[str, dict[str, Any]] = {
    "unizero": {},
    "unizero_ppo": {
        "collect_with_pure_policy": True,
        "eval_with_pure_policy": True,
        "num_envs": 16,
        "checkpoint_every": 25_000,
        "model": {"value": "mean"},
        "learn": {"rollout": 48, "batch_size": 512, "learning_rate": 1e-3, "max_grad_norm": 0.5, "model_coef": 0.8},
    },
}
# What a trained model means depends on these, so they follow it into another mode.
MODEL_SETTINGS = {"discount", "env_kwargs", "observation", "model", "search"}
# These suit a machine and not a model, so they do not follow one, and a run may resume with others.
MACHINE_SETTINGS = {"device", "threads", "env_workers", "checkpoint_every"}


def algo_of(config: Config) -> str:
    return "unizero_ppo" if config.collect_with_pure_policy else "unizero"


def known_algo(algo: str) -> str:
    name = str(algo).strip().lower().replace("-", "_")
    if name not in PRESETS:
        raise ConfigError(f"Unknown algo {algo!r}.{_nearest(name, PRESETS)} Choose from {', '.join(PRESETS)}.")
    return name


def resolve(algo: str, settings: Mapping[str, Any] | None = None, other_keys: Iterable[str] = ()) -> Config:
    """The preset of `algo` with `settings` on top. A misspelt key may have been meant as one of `other_keys`."""
    algo = known_algo(algo)
    config = validate(merge(PRESETS[algo], settings), other_keys)
    if algo_of(config) != algo:
        if algo == "unizero_ppo":
            raise ConfigError("collect_with_pure_policy=False contradicts algo 'unizero_ppo'; use 'unizero'.")
        return resolve("unizero_ppo", settings)
    _refuse_idle_settings(config)
    return config


def carry_over(stored: Config, algo: str | None, settings: Mapping[str, Any] | None) -> Config:
    """The settings of a stored model, in mode `algo` and with `settings` on top."""
    flag = merge({}, settings).get("collect_with_pure_policy", stored.collect_with_pure_policy)
    algo = known_algo(algo or algo_of(validate({"collect_with_pure_policy": flag})))
    # The idle section holds the defaults of the release that wrote the file, which may not be today's.
    dropped = MACHINE_SETTINGS | {_idle_section(stored)}
    kept = stored.model_dump(include=None if algo == algo_of(stored) else MODEL_SETTINGS, exclude=dropped)
    config = resolve(algo, merge(kept, settings))
    if (config.model, config.observation) != (stored.model, stored.observation):
        raise ConfigError("The `model` and `observation` settings of a trained model cannot be changed.")
    return config


def refuse_other_run(path: object, stored: dict[str, Any], asked: dict[str, Any]) -> None:
    """Both are flat settings. Values are compared as a file holds them."""
    changes = [
        f"{name} is {value!r} there and {asked[name]!r} here"
        for name, value in stored.items()
        if name not in MACHINE_SETTINGS and json.dumps(value, sort_keys=True) != json.dumps(asked[name], sort_keys=True)
    ]
    if changes:
        raise ConfigError(f"The run in {path} has other settings: {'; '.join(changes)}.")


def merge(base: Mapping[str, Any], changes: Mapping[str, Any] | None) -> dict[str, Any]:
    """`base` with `changes` on top, section by section. A key "a.b" stands for b in section a."""
    if not isinstance(changes, Mapping | None):
        raise ConfigError(f"config must be a mapping of settings, not {type(changes).__name__}.")
    merged = dict(base)
    for key, value in (changes or {}).items():
        name, _, rest = str(key).partition(".")
        if rest:
            value = {rest: value}
        if isinstance(value, Mapping):
            below = merged.get(name)
            below = below if isinstance(below, Mapping) else {}
            value = {**below, **value} if name == "env_kwargs" else merge(below, value)
        merged[name] = value
    return merged


def validate(settings: Mapping[str, Any], other_keys: Iterable[str] = ()) -> Config:
    try:
        return Config.model_validate(settings)
    except ValidationError as error:
        raise ConfigError("\n".join(_explain(problem, other_keys) for problem in error.errors())) from None


def flatten(section: BaseModel, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each setting's dotted name and value."""
    for name, value in section:
        if isinstance(value, BaseModel):
            yield from flatten(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _idle_section(config: Config) -> str:
    return "replay" if config.collect_with_pure_policy else "ppo"


def _refuse_idle_settings(config: Config) -> None:
    idle, other = _idle_section(config), "unizero" if config.collect_with_pure_policy else "unizero_ppo"
    section = getattr(config, idle)
    for name, value in section:
        if value != type(section).model_fields[name].default:
            raise ConfigError(f"{idle}.{name} has no effect on {algo_of(config)!r}; it belongs to {other!r}.")


def _explain(problem: Any, other_keys: Iterable[str]) -> str:
    key = ".".join(map(str, problem["loc"]))
    if problem["type"] == "extra_forbidden":
        known = [*dict(flatten(Config())), *Config.model_fields, *other_keys]
        # A right name in the wrong section is a commoner slip than a misspelling.
        moved = [name for name in known if name.split(".")[-1] == problem["loc"][-1]]
        return f"Unknown setting {key!r}.{_nearest(key, moved or known, cutoff=0)}"
    message = problem["msg"].removeprefix("Value error, ")
    return f"Setting {key}: {message}" + ("." if problem["type"] == "value_error" else f", not {problem['input']!r}.")


def _nearest(name: str, known: Iterable[str], cutoff: float = 0.6) -> str:
    matches = get_close_matches(name, list(known), n=1, cutoff=cutoff)
    return f" Did you mean {matches[0]!r}?" if matches else ""
