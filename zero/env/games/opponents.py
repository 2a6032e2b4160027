"""Who an agent can be evaluated against."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces

from zero.env.games.play import Opponent, SelfPlay
from zero.env.games.rules import Game, Position
from zero.errors import ConfigError

# A name, or a function from an observation and an info to a move.
OpponentLike = str | Callable[[Any, dict], Any]
DEFAULT_SIMULATIONS, MAX_SIMULATIONS = 1000, 1_000_000
MAX_SOLVED_POSITIONS, MAX_SOLVED_DEPTH = 20_000, 200


def choose_opponent(given: OpponentLike, game: Game) -> Opponent:
    if game.players != 2:
        raise ConfigError("An opponent needs a game of two players.")
    if callable(given):
        return lambda env: given(*env.show())
    name, _, count = (part.strip() for part in str(given).lower().partition(":"))
    if name == "random" and not count:
        return lambda env: env.np_random.choice(np.flatnonzero(env.position.legal))
    if name == "perfect" and not count:
        return PerfectPlayer(game)
    if name == "mcts" and (not count or (count.isdecimal() and 1 < int(count) <= MAX_SIMULATIONS)):
        if not hasattr(game, "bot") or game.uncertainty == "hidden information":
            raise ConfigError("The opponent 'mcts' needs a game of OpenSpiel in which nothing is hidden.")
        bot = game.bot(int(count or DEFAULT_SIMULATIONS))
        return lambda env: bot(env.position, env.np_random)
    raise ConfigError(
        f"Unknown opponent {given!r}. Choose 'random', 'perfect', 'mcts' or 'mcts:N' with N from 2 to "
        f"{MAX_SIMULATIONS:,} simulations, or pass an Agent, or a function from an observation and an info to a move."
    )


class PerfectPlayer:
    """Solves a small game by minimax, and draws among the best moves. Equal boards count as one position."""

    def __init__(self, game: Game):
        if game.uncertainty:
            raise ConfigError(f"The opponent 'perfect' cannot solve a game with {game.uncertainty}.")
        self._solved: dict[tuple[int, bytes], dict[int, float]] = {}
        rng = np.random.default_rng(0)
        self.move_values(game, game.start(rng), rng)

    def __call__(self, env: SelfPlay) -> int:
        values = self.move_values(env.game, env.position, env.np_random)
        best = max(values.values())
        return int(env.np_random.choice([move for move, value in values.items() if value == best]))

    def move_values(self, game: Game, position: Position, rng: np.random.Generator) -> dict[int, float]:
        """What each legal move is worth to the player who makes it."""
        key = (position.player, np.asarray(spaces.flatten(game.board_space, position.board)).tobytes())
        if key not in self._solved:
            if len(self._solved) > MAX_SOLVED_POSITIONS or len(position.moves) > MAX_SOLVED_DEPTH:
                raise ConfigError(
                    f"The opponent 'perfect' solves games of up to {MAX_SOLVED_POSITIONS:,} positions and "
                    f"{MAX_SOLVED_DEPTH} moves. This one is larger; try 'mcts'."
                )
            values = {}
            for move in np.flatnonzero(position.legal).tolist():
                after = game.play(position, move, rng)
                rest = 0 if after.terminated or after.truncated else max(self.move_values(game, after, rng).values())
                values[move] = after.reward + (rest if after.player == position.player else -rest)
            self._solved[key] = values
        return self._solved[key]
