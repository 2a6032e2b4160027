"""Turn an algorithm's name and the user's settings into a checked `Config`."""

import json
import warnings
from collections.abc import Iterable, Iterator, Mapping
from difflib import get_close_matches
from functools import reduce
from typing import Any

from pydantic import BaseModel, ValidationError

from zero.combinations import idle_settings, refuse_contradictions
from zero.config import Config
from zero.errors import ConfigError
from zero.migrations import algo_in_version_1
from zero.other_libraries import SYNONYMS, from_lightzero, translated
from zero.sizes import Traits, critics_for, predicts_vector, replay_share, sizes_for

Layer = dict[str, Any]
OFF_POLICY: Layer = {
    "discount": 0.99,
    "learn": {"rollout": 8, "learning_rate": 2e-3, "max_grad_norm": 10.0},
    "replay": {"capacity": 200_000, "span": 8, "ratio": 32.0},
}
PRESETS: dict[str, Layer] = {
    "unizero": {},
    "unizero_ppo": {"collect_with_pure_policy": True},
    # Without a loss on the next latent, as in the paper, it stalled on some seeds of CartPole and Acrobot.
    "muzero": {"model": {"kind": "recurrent"}, "learn": {"chunk": 4, "latent_coef": 1.0}},
    "efficientzero": {
        "model": {"kind": "recurrent", "value_prefix": None},
        "learn": {"chunk": 4, "latent_coef": 1.0},
        "replay": {
            "reanalyse": None,
            "priority": 0.6,
            "stale_after": 60_000,
            "search_value_after": 15_000,
            "augment": True,
        },
    },
    "stochastic_muzero": {
        "model": {"kind": "recurrent", "chance_outcomes": 8},
        "learn": {"chunk": 4, "latent_coef": 10.0},
        "search": {"simulations": 16},
    },
    # With true rules nothing else has to be learned, so the time goes to convolutions and to more games.
    "alphazero": {
        "model": {"kind": "simulator", "hidden": 128, "channels": 32, "convolutions": 2},
        "search": {"simulations": 16, "eval_simulations": 200, "epsilon": 0.1},
        "replay": {"ratio": 4.0},
    },
    "dqn": OFF_POLICY | {"model": {"kind": "q", "layers": 2, "critics": 1}},
    "ddpg": OFF_POLICY | {"model": {"kind": "actor_critic", "layers": 2, "deterministic": True, "critics": 1}},
    "td3": OFF_POLICY
    | {
        "model": {"kind": "actor_critic", "layers": 2, "deterministic": True, "critics": 2},
        "actor": {"delay": 2, "target_noise": 0.2},
    },
    "sac": OFF_POLICY | {"model": {"kind": "actor_critic", "layers": 2, "critics": 2}},
}
# These go under a preset: the first in a game of two players, and the second with `collect_with_pure_policy`.
SELF_PLAY: Layer = {
    "discount": 1.0,
    "num_envs": 64,
    "checkpoint_every": 50_000,
    "model": {"context": 1, "hidden": 256, "centred_maps": False},
    "learn": {"rollout": 16, "learning_rate": 2e-3},
    "search": {"simulations": 16, "eval_simulations": 32, "prior_weight": 0.7, "q_floor": 1.0, "epsilon": 0.25},
    "replay": {"capacity": 100_000, "reanalyse": 0.0},
}
PPO_MODE: Layer = {
    "eval_with_pure_policy": True,
    "num_envs": 16,
    "checkpoint_every": 25_000,
    "model": {"value": "mean"},
    "learn": {"rollout": 48, "batch_size": 512, "learning_rate": 2e-3, "max_grad_norm": 0.5, "model_coef": 0.8},
}
# For a planner with critics in search mode, under its sizes.
WITH_CRITICS: Layer = {
    "discount": 0.99,
    "learn": {"rollout": 8, "learning_rate": 2e-3, "max_grad_norm": 10.0},
    "replay": {"span": 8, "td_lambda": 0.7, "entropy_coef": 0.0},
    "search": {"prior_weight": 0.3},
}
# What a trained model means depends on these, so they follow it into another mode.
MODEL_SETTINGS = {
    *("discount", "env_kwargs", "eval_opponent", "learn.chunk", "hindsight.reward_index"),
    *("observation", "model", "search", "constraint"),
}
# These suit a machine and not a model, so they do not follow one, and a run may resume with others.
MACHINE_SETTINGS = {"device", "threads", "env_workers", "checkpoint_every", "learn.bfloat16"}


def algo_of(config: Config) -> str:
    """Only UniZero has a name of its own for PPO mode."""
    return config.algo + "_ppo" * (config.algo == "unizero" and config.collect_with_pure_policy)


def known_algo(algo: str) -> str:
    name = str(algo).strip().lower().replace("-", "_")
    if name not in PRESETS:
        raise ConfigError(f"Unknown algo {algo!r}.{_nearest(name, PRESETS)} Choose from {', '.join(PRESETS)}.")
    return name


def defaults(algo: str, asked: Config, traits: Traits | None) -> Layer:
    """Of what the user has `asked` for, only the structure, the mode, hindsight and the simulations bear on them."""
    ppo_mode, algo = asked.collect_with_pure_policy, algo.removesuffix("_ppo")
    layers = [{"algo": algo}, SELF_PLAY if traits and traits.two_players else {}]
    if ppo_mode:
        latent = not (traits and predicts_vector(asked.model, traits))
        layers += [PPO_MODE | {"collect_with_pure_policy": True}, {"learn.latent_coef": 0.3} if latent else {}]
    layers.append(PRESETS[algo])
    if traits and asked.model.kind in ("transformer", "recurrent") and not ppo_mode:
        usual = critics_for(traits) if algo in ("unizero", "efficientzero") else 0
        if asked.model.critics if "critics" in asked.model.model_fields_set else usual:
            layers += [WITH_CRITICS, sizes_for(traits, asked), {"model.critics": usual}]
            if "simulations" in asked.search.model_fields_set:
                layers.append({"search.eval_simulations": None})  # the agent plays with as many as it was given
    layer: Layer = reduce(merge, layers, {})
    if traits and not ppo_mode and (share := replay_share(traits)) < 1:
        layer = merge(layer, {"replay.ratio": share * validate(layer).replay.ratio})
    return layer


def resolve(
    algo: str, settings: Mapping[str, Any] | None = None, other_keys: Iterable[str] = (), traits: Traits | None = None
) -> Config:
    """The defaults of `algo` with `settings` on top. A misspelt key may have been meant as one of `other_keys`.

    Until the environment has been seen there are no `traits`, and only each setting alone is checked.
    """
    algo, (settings, theirs) = known_algo(algo), from_lightzero(settings)
    if theirs:
        return _resolve_lightzeros(algo, theirs, settings, other_keys, traits)
    asked = validate(merge(PRESETS[algo], settings), other_keys)
    if algo == "unizero_ppo" and not asked.collect_with_pure_policy:
        raise ConfigError("collect_with_pure_policy=False contradicts algo 'unizero_ppo'; use 'unizero'.")
    below = defaults(algo, asked, traits)
    config, usual = validate(merge(below, settings)), dict(flatten(validate(below | _mode_of(algo))))
    if config.algo.removesuffix("_ppo") != usual["algo"]:
        raise ConfigError(f"The setting algo={config.algo!r} contradicts the argument algo={algo!r}.")
    if config.model.kind != usual["model.kind"]:
        fitting = [name for name, preset in PRESETS.items() if validate(preset).model.kind == config.model.kind]
        raise ConfigError(f"model.kind={config.model.kind!r} contradicts algo {algo!r}; use {fitting[0]!r}.")
    config = config.model_copy(update={"algo": usual["algo"]})
    if traits:
        idle = idle_settings(config, traits)
        for name, value in flatten(config):
            if name in idle and value != usual[name]:
                raise ConfigError(f"{name} has no effect on {algo_of(config)!r}; {idle[name]}.")
        refuse_contradictions(config, traits)
    return config


def _resolve_lightzeros(
    algo: str, theirs: dict[str, Any], ours: Mapping[str, Any] | None, other_keys: Iterable[str], traits: Traits | None
) -> Config:
    """Such a config sets all there is, so a key of `theirs` that has no effect here is named and not refused."""
    asked = validate(reduce(merge, [PRESETS[algo], translated(theirs)[0], ours], {}), other_keys)
    idle = {}
    if traits:
        idle = idle_settings(
            validate(reduce(merge, [defaults(algo, asked, traits), translated(theirs)[0], ours or {}])), traits
        )
    settings, unused = translated(theirs, idle)
    if traits and (unused := [key for key in unused if key != "env.env_id"]):
        warnings.warn(f"zero has no use for these keys of the LightZero config: {', '.join(unused)}.", stacklevel=4)
    return resolve(algo, merge(merge({}, settings), ours), other_keys, traits)


def _mode_of(algo: str) -> Layer:
    return {"collect_with_pure_policy": algo == "unizero_ppo"}


def carry_over(stored: Config, algo: str | None, settings: Mapping[str, Any] | None, traits: Traits) -> Config:
    """The settings of a stored model, in the mode that `algo` or `settings` name and with `settings` on top."""
    own = stored.algo
    name = known_algo(algo or own)
    if validate(PRESETS[name]).model.kind != stored.model.kind or (stored.model.model_free and name != own):
        raise ConfigError(f"This is a model of {own}, which {name} cannot use.")
    default = name == "unizero_ppo" if algo else stored.collect_with_pure_policy
    asked = merge({"collect_with_pure_policy": default}, settings)
    flag = validate({"collect_with_pure_policy": asked["collect_with_pure_policy"]}).collect_with_pure_policy
    kept = {
        key: value
        for key, value in flatten(stored)
        if flag == stored.collect_with_pure_policy or {key, key.partition(".")[0]} & MODEL_SETTINGS
    }
    if isinstance(search := asked.get("search"), Mapping) and "simulations" in search:
        kept["search.eval_simulations"] = None  # or the new number would not be the one that the model plays with
    # Idle settings hold the defaults of the release that wrote the file, which may not be today's.
    merged = validate(merge(merge({}, kept), asked))
    dropped = MACHINE_SETTINGS.union({"algo"}, *(idle_settings(config, traits) for config in (stored, merged)))
    kept = {key: value for key, value in kept.items() if key not in dropped}
    config = resolve(name, merge(merge({}, kept), asked), traits=traits)
    changed = {key for key, _ in set(_structure(config)) ^ set(_structure(stored))}
    if changed - set(idle_settings(stored, traits)):
        raise ConfigError("The `model` and `observation` settings of a trained model cannot be changed.")
    if (config.constraint.cost_limit is None) != (stored.constraint.cost_limit is None):
        raise ConfigError("A trained model's cost limit can be changed, but not added or removed.")
    return config


def overrides(config: Config, traits: Traits) -> tuple[str, ...]:
    """The settings that differ from today's defaults."""
    mode = validate(PRESETS[config.algo] | {"collect_with_pure_policy": config.collect_with_pure_policy})
    usual = dict(flatten(validate(defaults(config.algo, mode, traits))))
    return tuple(name for name, value in flatten(config) if value != usual[name])


def resumed(stored: Config, chosen: Iterable[str], asked: Config) -> Config:
    """`stored` with the `chosen` settings of `asked`. A default that has changed since is not a choice."""
    taken = {*chosen, *MACHINE_SETTINGS, "collect_with_pure_policy"}
    named_alike = stored.algo in (asked.algo, algo_in_version_1(asked.model.model_dump()))
    if not named_alike or asked.collect_with_pure_policy != stored.collect_with_pure_policy:
        return asked
    return validate(merge({}, dict(flatten(stored)) | {name: value for name, value in flatten(asked) if name in taken}))


def named(settings: Mapping[str, Any] | None) -> list[str]:
    """The dotted names of all that `settings` give."""
    ours, theirs = from_lightzero(settings)
    nested = merge(merge({}, translated(theirs)[0]), ours)
    sections = {name: keys for name, keys in nested.items() if isinstance(keys, Mapping) and name != "env_kwargs"}
    return [*nested, *(f"{name}.{key}" for name, keys in sections.items() for key in keys)]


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


def _structure(config: Config) -> Iterator[tuple[str, Any]]:
    yield from flatten(config.model, "model.")
    yield from flatten(config.observation, "observation.")


def _explain(problem: Any, other_keys: Iterable[str]) -> str:
    key = ".".join(map(str, problem["loc"]))
    if problem["type"] == "extra_forbidden":
        known = [*dict(flatten(Config())), *Config.model_fields, *other_keys]
        # A right name in the wrong section is a commoner slip than a misspelling.
        moved = [name for name in known if name.split(".")[-1] == problem["loc"][-1]]
        meant = moved or ([SYNONYMS[last]] if (last := problem["loc"][-1]) in SYNONYMS else known)
        return f"Unknown setting {key!r}.{_nearest(key, meant, cutoff=0)}"
    message = problem["msg"].removeprefix("Value error, ")
    return f"Setting {key}: {message}" + ("." if problem["type"] == "value_error" else f", not {problem['input']!r}.")


def _nearest(name: str, known: Iterable[str], cutoff: float = 0.6) -> str:
    matches = get_close_matches(name, list(known), n=1, cutoff=cutoff)
    return f" Did you mean {matches[0]!r}?" if matches else ""
