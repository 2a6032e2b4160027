"""The turn-based (AEC) environments of PettingZoo."""

from collections.abc import Mapping
from copy import deepcopy
from functools import cached_property
from typing import Any

import numpy as np
import pettingzoo
from gymnasium import spaces
from gymnasium.utils.env_checker import data_equivalence
from pettingzoo.env_registry.exceptions import PettingZooRegistryError

from zero.env.games.rules import Game, Position
from zero.env.interface import find_mask
from zero.env.observations import MASK_KEY
from zero.errors import EnvError

# PettingZoo does not say how long a game can be, so a longer one is cut short.
MAX_MOVES = 1024
EVERY_SEED = 2**31
TRIAL_GAMES, TRIAL_MOVES = 4, 16


def load(name: str, parameters: dict[str, Any]) -> pettingzoo.AECEnv:
    try:
        return pettingzoo.make("aec", name, **parameters)
    except (PettingZooRegistryError, ImportError, TypeError) as error:
        raise EnvError(f"PettingZoo cannot build {name!r}: {error}") from None


def _facts(position: Position) -> tuple:
    return position.board, position.legal, position.player, position.reward, position.terminated


class AECGame(Game):
    """Many of these environments cannot be copied, so one goes back to a position by playing its moves again.

    A position's `state` is the seed of its game.
    """

    max_moves = MAX_MOVES

    def __init__(self, env: pettingzoo.AECEnv):
        self.env, self.agents = env, list(env.possible_agents)
        self.players = len(self.agents)
        if self.players not in (1, 2):
            raise EnvError(f"This game has {self.players} players, and zero plays games of one or two.")
        first, *others = ((env.observation_space(agent), env.action_space(agent)) for agent in self.agents)
        seen, choice = first
        if any(other != first for other in others) or not isinstance(choice, spaces.Discrete) or choice.start:
            raise EnvError("The players of a game must share one observation space, and one Discrete(n) of actions.")
        self.actions = int(choice.n)
        # PettingZoo's convention for a board with a mask.
        self._wrapped = isinstance(seen, spaces.Dict) and set(seen.spaces) == {"observation", MASK_KEY}
        self.board_space = seen["observation"] if self._wrapped else seen
        self.channels = "last" if self._wrapped else "auto"
        self.frames_per_second = env.metadata.get("render_fps")
        self._at: tuple[int, tuple[int, ...]] | None = None

    @cached_property
    def uncertainty(self) -> str | None:
        """Chance shows when the same moves under another seed give another board. Few hidden moves show."""
        if self.env.metadata.get("is_parallelizable"):  # the players really move at once
            return "hidden information"
        rng = np.random.default_rng(0)
        for _ in range(TRIAL_GAMES):
            ours, theirs = self.start(rng), self.start(rng)
            for _ in range(TRIAL_MOVES):
                if not data_equivalence(_facts(ours), _facts(theirs), exact=True):
                    return "chance"
                if ours.terminated or ours.truncated:
                    break
                move = int(rng.choice(np.flatnonzero(ours.legal)))
                ours, theirs = self.play(ours, move, rng), self.play(theirs, move, rng)
        return None

    def start(self, rng: np.random.Generator) -> Position:
        self._go_to(seed := int(rng.integers(EVERY_SEED)), ())
        return self._position(seed, (), 0.0)

    def play(self, position: Position, action: int, rng: np.random.Generator) -> Position:
        self._go_to(position.state, moves := (*position.moves, action))
        rewards = [float(self.env.rewards[agent]) for agent in self.agents]
        own = rewards[position.player]
        if self.players == 2 and rewards[0] == rewards[1] != 0:
            raise EnvError(
                "This game pays both players the same reward. Self-play needs one's gain to be the other's loss."
            )
        return self._position(position.state, moves, own if self.players == 1 else own - sum(rewards) / 2)

    def describe(self, position: Position) -> str:
        board = position.board
        if isinstance(board, np.ndarray) and board.ndim == 3 and board.shape[2] == 2 and self._wrapped:
            marks = np.select([board[..., position.player] != 0, board[..., 1 - position.player] != 0], ["x", "o"], ".")
            return "\n".join(map(" ".join, marks))
        return str(board)

    def render(self, position: Position) -> Any:
        self._go_to(position.state, position.moves)
        return self.env.render()

    def close(self) -> None:
        self.env.close()

    def _go_to(self, seed: int, moves: tuple[int, ...]) -> None:
        at, self._at = self._at, None  # so that a step which raises leaves no false record
        if at is None or at != (seed, moves[: len(at[1])]):
            self.env.reset(seed=seed)
            at = (seed, ())
        for action in moves[len(at[1]) :]:
            self.env.step(action)
        self._at = (seed, moves)

    def _position(self, seed: int, moves: tuple[int, ...], reward: float) -> Position:
        env, agent = self.env, self.env.agent_selection
        observation = deepcopy(env.observe(agent))
        mask = find_mask(observation, env.infos[agent])
        board = observation["observation"] if self._wrapped and isinstance(observation, Mapping) else observation
        legal = np.ones(self.actions, np.int8) if mask is None else np.array(mask, np.int8)
        ends = any(env.terminations.values()), any(env.truncations.values()) or len(moves) >= MAX_MOVES
        return Position(board, legal, self.agents.index(agent), reward, *ends, moves, seed)
