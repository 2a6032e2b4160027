"""Walk nested Dict and Tuple spaces, and the values that lie in them."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from gymnasium import Space, spaces

from zero.errors import EnvError

Path = tuple[str | int, ...]
MAX_DEPTH = 32


def leaves(space: Space, path: Path = (), in_own_order: bool = False) -> Iterator[tuple[Path, Space]]:
    """Every space that holds no other. By default keys are sorted, so the order they were written in is irrelevant."""
    if len(path) > MAX_DEPTH:
        raise EnvError(f"The space is nested more than {MAX_DEPTH} deep.")
    if isinstance(space, spaces.Dict):
        for key in space.spaces if in_own_order else sorted(space.spaces, key=str):
            yield from leaves(space[key], (*path, key), in_own_order)
    elif isinstance(space, spaces.Tuple):
        for index, part in enumerate(space.spaces):
            yield from leaves(part, (*path, index), in_own_order)
    else:
        yield path, space


def assemble(space: Space, values: Mapping[Path, Any], path: Path = ()) -> Any:
    """The inverse of `leaves`, for values. A leaf without a value is None."""
    if isinstance(space, spaces.Dict):
        return {key: assemble(part, values, (*path, key)) for key, part in space.spaces.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(assemble(part, values, (*path, index)) for index, part in enumerate(space.spaces))
    return values.get(path)


def prune(space: Space, unwanted: Callable[[Path], bool], path: Path = ()) -> Space:
    """`space` without the unwanted parts. In a Tuple they leave an empty one, so that indices hold."""
    if unwanted(path):
        return spaces.Tuple(())
    if isinstance(space, spaces.Dict):
        kept = [key for key in space.spaces if not unwanted((*path, key))]
        return spaces.Dict([(key, prune(space[key], unwanted, (*path, key))) for key in kept])
    if isinstance(space, spaces.Tuple):
        return spaces.Tuple(prune(part, unwanted, (*path, index)) for index, part in enumerate(space.spaces))
    return space


def dotted(path: Path) -> str:
    return ".".join(map(str, path))
