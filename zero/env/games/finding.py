"""From an id, or from an object of OpenSpiel or PettingZoo, to a `Game`. Neither is imported until it is needed."""

import importlib
import importlib.util
import sys
from typing import Any

from zero.env.games.play import SelfPlay
from zero.env.games.rules import Game
from zero.errors import EnvError

# The start of an id, which is also the extra of zero: the package that it needs, and its adapter.
LIBRARIES = {"openspiel": ("pyspiel", "openspiel"), "pettingzoo": ("pettingzoo", "aec")}


def is_game_id(env_id: str) -> bool:
    return ":" in env_id and _split(env_id)[0] in LIBRARIES


def load(env_id: str, parameters: dict[str, Any]) -> Any:
    """The library's own object."""
    library, name = _split(env_id)
    package, adapter = LIBRARIES[library]
    if importlib.util.find_spec(package) is None:
        raise EnvError(f"{env_id} needs an extra that is missing: pip install 'zero[{library}]'")
    return importlib.import_module(f"zero.env.games.{adapter}").load(name, parameters)


def as_game(thing: Any) -> Game | None:
    if isinstance(thing, SelfPlay):
        return thing.game
    if (pyspiel := sys.modules.get("pyspiel")) and isinstance(thing, pyspiel.Game):
        from zero.env.games.openspiel import OpenSpielGame

        return OpenSpielGame(thing)
    if pettingzoo := sys.modules.get("pettingzoo"):
        if isinstance(thing, pettingzoo.ParallelEnv):
            raise EnvError("This is a parallel environment of PettingZoo. Self-play needs a turn-based (AEC) one.")
        if isinstance(thing, pettingzoo.AECEnv):
            from zero.env.games.aec import AECGame

            return AECGame(thing)
    return None


def _split(env_id: str) -> tuple[str, str]:
    library, _, name = env_id.partition(":")
    return library.strip().lower(), name.strip()
