"""Build environments from what the user gave: an id or a callable."""

import importlib
import importlib.util
import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym

from zero.env.games import finding
from zero.env.games.play import Opponent, SelfPlay, Versus
from zero.env.games.rules import Game
from zero.env.wrappers import with_masks_in_info
from zero.errors import ConfigError, EnvError

# The only modules that an id may import without naming them: (start of the id, module, extra of zero).
EXTRAS = (
    ("ALE/", "ale_py", "atari"),
    ("MiniGrid-", "minigrid", "minigrid"),
    ("BabyAI-", "minigrid", "minigrid"),
    ("MinAtar/", "minatar.gym", "minatar"),
    ("dmc/", "dm_control", "dmc"),
    ("popgym-", "popgym", "popgym"),
    *((start, "gymnasium_robotics", "robotics") for start in ("Fetch", "Hand", "AdroitHand", "PointMaze_", "AntMaze_")),
)

# Box2D builds from source, and SWIG's launcher fails under pip's build isolation.
INSTALL_BOX2D = 'pip install swig setuptools && pip install --no-build-isolation "gymnasium[box2d]"'
# It asks for labmaze, which has no build for Python 3.14 and which its control suite does not use.
INSTALL_DM_CONTROL = "pip install --no-deps dm-control"

EnvLike = str | Callable[..., Any]


@dataclass(frozen=True)
class EnvSource:
    env: EnvLike
    kwargs: dict[str, Any] = field(default_factory=dict)
    opponent: Opponent | None = None  # of a game, which is otherwise played against itself
    seed: int = 0  # of the global generators, for what a copy draws while it is built
    adapters: tuple[Callable[[gym.Env], gym.Env], ...] = ()  # each is applied to a new environment

    def __post_init__(self) -> None:
        if isinstance(self.env, str) or callable(self.env):
            return
        _refuse_vector_env(self.env)
        raise EnvError(
            f"env must be a Gymnasium id or a callable that builds an environment, not {self.env!r}. "
            "Several copies are needed, so pass the class, or `lambda: MyEnv(...)`."
        )

    @classmethod
    def stored(cls, env_id: str | None, kwargs: dict[str, Any]) -> EnvSource:
        """From an id that a file names, which must never cause an import of its own choosing."""
        if env_id is None:
            raise EnvError("This model was trained on a callable, which a file cannot hold. Pass env=... or --env.")
        if ":" in env_id and not finding.is_game_id(env_id):
            raise EnvError(f"The stored id {env_id!r} imports a module. If you trust it, pass it as env=... or --env.")
        return cls(env_id, kwargs)

    @property
    def id(self) -> str | None:
        return self.env if isinstance(self.env, str) else None

    def make(self, render_mode: str | None = None) -> gym.Env:
        kwargs = self.kwargs | ({"render_mode": render_mode} if render_mode and self._can_render() else {})
        env = self._build(kwargs)
        if game := finding.as_game(env):
            return Versus(game, self.opponent) if self.opponent else SelfPlay(game)
        _refuse_vector_env(env)
        if not isinstance(env, gym.Env):
            if any(cls.__module__.split(".")[0] == "gym" for cls in type(env).__mro__):
                raise EnvError(
                    "This is an environment of the old `gym` package. Subclass gymnasium.Env instead, "
                    "or wrap it in shimmy's GymV21CompatibilityV0 or GymV26CompatibilityV0."
                )
            raise EnvError(f"The callable returned {env!r}, which is not a gymnasium.Env; subclass that.")
        for adapt in (with_masks_in_info, *self.adapters):
            env = adapt(env)
        return env

    def game(self) -> Game:
        if not isinstance(env := self.make().unwrapped, SelfPlay):
            env.close()
            raise ConfigError("This needs a game of OpenSpiel or PettingZoo, and not a Gymnasium environment.")
        return env.game

    def _build(self, kwargs: dict[str, Any]) -> Any:
        try:
            if not isinstance(self.env, str):
                return _call(self.env, kwargs)
            return (finding.load if finding.is_game_id(self.env) else _make_registered)(self.env, kwargs)
        except gym.error.DependencyNotInstalled as error:
            name = self.id or "The environment"
            if getattr(error.__cause__, "name", None) == "Box2D":
                raise EnvError(f"{name} needs the extra `box2d`, which is missing: {INSTALL_BOX2D}") from None
            raise EnvError(f"{name} needs a package that is missing: {error}") from None

    def _can_render(self) -> bool:
        if isinstance(self.env, str):
            return True
        parameters = inspect.signature(self.env).parameters.values()
        return any(p.name == "render_mode" or p.kind is p.VAR_KEYWORD for p in parameters)


def _refuse_vector_env(env: Any) -> None:
    if isinstance(env, gym.vector.VectorEnv) or (hasattr(env, "num_envs") and not isinstance(env, gym.Env)):
        raise EnvError(
            "This is a vector environment. Pass the id or a callable that builds a single one, "
            "and set config={'num_envs': ...}."
        )


def _call(build: Callable[..., gym.Env], kwargs: dict[str, Any]) -> gym.Env:
    try:
        inspect.signature(build).bind(**kwargs)
    except TypeError as error:
        raise EnvError(f"The environment's callable does not fit env_kwargs={kwargs}: {error}.") from None
    return build(**kwargs)


def _make_registered(env_id: str, kwargs: dict[str, Any]) -> gym.Env:
    if env_id not in gym.registry:
        _register_extra(env_id)
    try:
        # Gymnasium's checker only warns; `probe` refuses the same mistakes by name.
        return gym.make(env_id, **{"disable_env_checker": True} | kwargs)
    except gym.error.DependencyNotInstalled:
        raise
    except gym.error.Error as error:
        raise EnvError(
            f"Cannot build {env_id!r}: {error} For an id that a package of yours registers, "
            "write 'my_package:MyEnv-v0'."
        ) from None
    except ModuleNotFoundError as error:
        raise EnvError(f"Cannot build {env_id!r}: {error} Install that package or put it on the path.") from error
    except TypeError as error:
        if "unexpected keyword argument" not in str(error):
            raise
        raise EnvError(f"Cannot build {env_id!r}: {error}") from None


def _register_extra(env_id: str) -> None:
    for start, name, extra in EXTRAS:
        if env_id.startswith(start) or (extra == "atari" and "NoFrameskip-" in env_id):
            if importlib.util.find_spec(name.split(".")[0]) is None:
                also = f" && {INSTALL_DM_CONTROL}" * (extra == "dmc")
                raise EnvError(f"{env_id} needs an extra that is missing: pip install 'zero[{extra}]'{also}")
            module = importlib.import_module("zero.env.control" if extra == "dmc" else name)
            if extra in ("minatar", "dmc") and not any(known.startswith(start) for known in gym.registry):
                module.register_envs()
            return
