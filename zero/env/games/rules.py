"""What zero needs of a game's rules. The libraries behind it hold the rules themselves."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from gymnasium import Space


@dataclass(slots=True, eq=False)
class Position:
    """A point of a game at which a player is to move, or its end. It never changes."""

    board: Any  # as the player to move sees it
    legal: Any  # a flag for each action
    player: int
    reward: float  # of the move that led here, for the player who made it; the other gets its negative
    terminated: bool
    truncated: bool
    moves: tuple[int, ...]
    state: Any  # the library's own


class Game(ABC):
    players: int
    actions: int
    board_space: Space
    channels: Literal["auto", "first", "last"]  # where a board of planes keeps them
    max_moves: int
    frames_per_second: float | None = None

    @property
    @abstractmethod
    def uncertainty(self) -> str | None:
        """Why the moves so far do not tell a player what the next will do, if they are known not to."""

    @abstractmethod
    def start(self, rng: np.random.Generator) -> Position: ...

    @abstractmethod
    def play(self, position: Position, action: int, rng: np.random.Generator) -> Position:
        """Make a legal move, and any moves of chance that follow it."""

    def replay(self, moves: Sequence[int], rng: np.random.Generator) -> Position:
        """The position after `moves`, in a game without `uncertainty`."""
        position = self.start(rng)
        for action in moves:
            position = self.play(position, action, rng)
        return position

    @abstractmethod
    def describe(self, position: Position) -> str:
        """The board as text, with nothing that the player to move may not see."""

    def name(self, position: Position, action: int) -> str:
        return str(action)

    def render(self, position: Position) -> Any:
        raise NotImplementedError

    def close(self) -> None:  # noqa: B027
        pass
