"""The one way from a `main_config` to a finished run, for config scripts and the command line."""

import itertools
import re
import runpy
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from zero import presets, ranks
from zero.agent import Agent
from zero.errors import ConfigError
from zero.storage import PathLike

DEFAULT_STEPS = 100_000
# The keys of a `main_config` that are arguments of `Agent` or `train`; all others are settings.
ARGUMENTS = ("env", "algo", "max_env_step", "seed", "run_dir", "encoder")


def train(main_config: Mapping[str, Any], resume: bool = False) -> tuple[Agent, Path]:
    """Train as `main_config` says. Returns the agent and its run directory."""
    if env_of(main_config) is None:
        raise ConfigError("main_config needs an `env`: a Gymnasium id, or a callable that builds an environment.")
    env, seed, algo = env_of(main_config), main_config.get("seed", 0), main_config.get("algo", "unizero")
    settings = {key: value for key, value in main_config.items() if key not in ARGUMENTS}
    if isinstance(main_config.get("env"), Mapping):
        settings["env"] = main_config["env"]
    name = presets.algo_of(presets.resolve(algo, settings, ARGUMENTS))
    run_dir = Path(main_config.get("run_dir") or _default_run_dir(env, name, seed, resume))
    agent = Agent(env, algo, seed, run_dir, settings, resume, main_config.get("encoder"))
    if ranks.own() == 0:
        print(f"Training {name} in {run_dir}", file=sys.stderr)
    return agent.train(main_config.get("max_env_step", DEFAULT_STEPS)), run_dir


def env_of(main_config: Mapping[str, Any]) -> Any:
    """In a config of LightZero's, `env` is a section."""
    env = main_config.get("env")
    return env.get("env_id") if isinstance(env, Mapping) else env


def read_target(target: str) -> dict[str, Any]:
    """The `main_config` that a command's argument stands for: a config script's, or an id's."""
    if not (target.lower().endswith(".py") or Path(target).is_file()):
        if ":" in target:
            sys.path.append(str(Path.cwd()))  # as under `python -m`, the user's package may be here
        return {"env": target.strip()}
    return _read_script(target)


def _read_script(path: PathLike) -> dict[str, Any]:
    path = Path(path).expanduser()
    if not path.is_file():
        raise ConfigError(f"There is no config script at {path}.")
    sys.path.insert(0, str(path.resolve().parent))  # as when Python runs it
    try:
        names = runpy.run_path(str(path), run_name="zero_config")
    except SyntaxError as error:
        raise ConfigError(f"{error.filename or path} is not valid Python in UTF-8: {error}") from None
    if not isinstance(main_config := names.get("main_config"), Mapping):
        raise ConfigError(f"{path} must define `main_config`, a dict or an EasyDict.")
    if "policy" not in main_config:
        return dict(main_config)
    # A script of LightZero's keeps these two beside its `main_config`.
    kind = names.get("create_config", {}).get("policy", {}).get("type")
    beside = {
        "algo": kind and kind.removeprefix("sampled_").removeprefix("gumbel_"),
        "max_env_step": names.get("max_env_step"),
    }
    return {key: value for key, value in beside.items() if value} | dict(main_config)


def _default_run_dir(env: Any, algo: str, seed: int, resume: bool) -> Path:
    """A new directory, numbered if need be; or, to resume, the last of that name."""
    name = env if isinstance(env, str) else getattr(env, "__name__", "env")
    stem = re.sub(r"[^\w.-]+", "_", f"{name}-{algo}-seed{seed}").strip("_")
    paths = (Path("runs", stem + f"-{number}" * (number > 1)) for number in itertools.count(1))
    last = next(paths)
    while last.exists():
        following = next(paths)
        if resume and not following.exists():
            break
        last = following
    return last
