"""A game as a Gymnasium environment: by self-play, or from one seat against an opponent."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from zero.env.games.rules import Game, Position
from zero.env.observations import MASK_KEY, MOVES_KEY
from zero.errors import EnvError

PASSED_KEY = "turn_passed"


class SelfPlay(gym.Env):
    """Each step is one move, seen by the player who is to make it and paid to that player.

    `info["turn_passed"]` says whether the next move is the other player's.
    """

    position: Position

    def __init__(self, game: Game):
        self.game, self.metadata = game, {"render_modes": [], "render_fps": game.frames_per_second}
        self.action_space = spaces.Discrete(game.actions)
        dtype = np.int16 if game.actions < 2**15 else np.int32
        self._no_moves = np.full(game.max_moves, -1, dtype)
        self.observation_space = spaces.Dict(
            {
                "board": game.board_space,
                "player": spaces.Discrete(game.players),
                MOVES_KEY: spaces.Box(-1, game.actions - 1, (game.max_moves,), dtype),
            }
        )

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[dict, dict]:
        super().reset(seed=seed)
        self.position = self.game.start(self.np_random)
        return self.show()

    def step(self, action: Any) -> tuple[dict, float, bool, bool, dict]:
        mover = self.position.player
        reward = self._move(action)
        observation, info = self.show()
        info[PASSED_KEY] = self.position.player != mover
        return observation, reward, self.position.terminated, self.position.truncated, info

    def show(self) -> tuple[dict, dict]:
        """The observation and the info of the present position."""
        position, moves = self.position, self._no_moves.copy()
        moves[: len(position.moves)] = position.moves[: len(moves)]
        observation = {"board": position.board, "player": position.player, MOVES_KEY: moves}
        return observation, {MASK_KEY: np.array(position.legal, np.int8)}

    def render(self) -> Any:
        return self.game.render(self.position)

    def close(self) -> None:
        self.game.close()

    def _move(self, action: Any) -> float:
        if not (self.action_space.contains(action) and self.position.legal[int(action)]):
            raise EnvError(f"The move {action!r} is not among the legal ones, {np.flatnonzero(self.position.legal)}.")
        self.position = self.game.play(self.position, int(action), self.np_random)
        return self.position.reward


Opponent = Callable[[SelfPlay], Any]


class Versus(SelfPlay):
    """One seat of a game of two: the first if the episode's seed is even, and else the second."""

    def __init__(self, game: Game, opponent: Opponent):
        super().__init__(game)
        self.opponent, self.seat = opponent, 1

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[dict, dict]:
        super().reset(seed=seed)
        self.seat = 1 - self.seat if seed is None else seed % 2
        self._owed = self._let_opponent_move()
        observation, info = self.show()
        if self._over:  # before the agent could move; its one step then only collects the result
            info[MASK_KEY][:] = 1
        return observation, info

    def step(self, action: Any) -> tuple[dict, float, bool, bool, dict]:
        reward, self._owed = self._owed + (0.0 if self._over else self._move(action)), 0.0
        reward += self._let_opponent_move()
        observation, info = self.show()
        return observation, reward, self.position.terminated, self.position.truncated, info

    @property
    def _over(self) -> bool:
        return self.position.terminated or self.position.truncated

    def _let_opponent_move(self) -> float:
        reward = 0.0
        while self.position.player != self.seat and not self._over:
            reward -= self._move(self.opponent(self))
        return reward
