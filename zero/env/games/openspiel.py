"""The games of OpenSpiel."""

from collections.abc import Callable, Sequence
from difflib import get_close_matches
from typing import Any

import numpy as np
import pyspiel
from gymnasium import spaces
from open_spiel.python.observation import make_observation

from zero.env.games.rules import Game, Position
from zero.errors import EnvError

Kind, TERMINAL = pyspiel.GameType, int(pyspiel.PlayerId.TERMINAL)
# A board drawn from the mover's side looks the same to both players, which halves what there is to learn.
MOVERS_VIEW = "egocentric_obs_tensor"
BOT_EXPLORATION, BOT_MEGABYTES = 2.0, 1000  # as in OpenSpiel's own example


def load(text: str, parameters: dict[str, Any]) -> pyspiel.Game:
    """`text` is a game's name, with or without parameters, as in "hex(board_size=5)"."""
    if "render_mode" in parameters:
        raise EnvError("OpenSpiel's games draw no pictures, so there is no video to make.")
    kinds = {kind.short_name: kind for kind in pyspiel.registered_games()}
    if (name := text.partition("(")[0].strip()) not in kinds:
        nearest = get_close_matches(name, list(kinds), n=1, cutoff=0)[0]
        raise EnvError(f"OpenSpiel has no game {name!r}. Did you mean {nearest!r}?")
    try:
        given = pyspiel.game_parameters_from_string(text.strip()) | parameters
        given.pop("name")
        view = {MOVERS_VIEW: True} if MOVERS_VIEW in kinds[name].parameter_specification else {}
        return pyspiel.load_game(name, view | given)
    except (pyspiel.SpielError, LookupError, TypeError) as error:
        raise EnvError(f"OpenSpiel cannot build {text!r} with {parameters}: {str(error)[:500]}") from None


class OpenSpielGame(Game):
    def __init__(self, game: pyspiel.Game):
        self.game, kind = game, game.get_type()
        _refuse_unsupported(game)
        try:
            self.players, self.actions = game.num_players(), game.num_distinct_actions()
            self._observer = make_observation(game)
            self._board = self._observer.tensor.reshape(game.observation_tensor_shape())
        except pyspiel.SpielError as error:
            raise EnvError(f"OpenSpiel's {kind.short_name} has no fixed actions or observations: {error}") from None
        self.board_space = spaces.Box(-np.inf, np.inf, self._board.shape, np.float32)
        self.channels = "first" if game.observation_tensor_layout() == pyspiel.TensorLayout.CHW else "last"
        self.max_moves = game.max_game_length()
        # Chess960 says that it is deterministic, but chance sets up its board.
        self._chancy = kind.chance_mode != Kind.ChanceMode.DETERMINISTIC or game.new_initial_state().is_chance_node()
        self._pays_early = kind.reward_model != Kind.RewardModel.TERMINAL
        self._open = kind.information == Kind.Information.PERFECT_INFORMATION

    def __reduce__(self) -> tuple[type, tuple[pyspiel.Game]]:
        return type(self), (self.game,)

    @property
    def uncertainty(self) -> str | None:
        return "hidden information" if not self._open else "chance" if self._chancy else None

    def start(self, rng: np.random.Generator) -> Position:
        return self._arrive(self.game.new_initial_state(), 0, 0.0, (), rng)

    def play(self, position: Position, action: int, rng: np.random.Generator) -> Position:
        state, mover = position.state, position.player
        lead = self._lead(state, mover) if self._pays_early else 0.0
        return self._arrive(state.child(action), mover, lead, (*position.moves, action), rng)

    def replay(self, moves: Sequence[int], rng: np.random.Generator) -> Position:
        state = self.game.new_initial_state()
        for action in moves:
            state.apply_action_with_legality_check(action)
        return self._arrive(state, 0, 0.0, tuple(moves), rng)

    def describe(self, position: Position) -> str:
        state, player = position.state, position.player
        if self._open:
            return str(state)
        observable = self.game.get_type().provides_observation_string
        return state.observation_string(player) if observable else state.information_state_string(player)

    def name(self, position: Position, action: int) -> str:
        return position.state.action_to_string(position.player, action)

    def bot(self, simulations: int) -> Callable[[Position, np.random.Generator], int]:
        """OpenSpiel's MCTS with one random rollout a leaf. It also proves wins and losses."""

        def move(position: Position, rng: np.random.Generator) -> int:
            seed = int(rng.integers(2**31))
            rollouts = pyspiel.RandomRolloutEvaluator(1, seed)
            bot = pyspiel.MCTSBot(self.game, rollouts, BOT_EXPLORATION, simulations, BOT_MEGABYTES, True, seed, False)
            return bot.step(position.state)

        return move

    def _lead(self, state: pyspiel.State, player: int) -> float:
        returns = state.returns()
        return returns[0] if self.players == 1 else (returns[player] - returns[1 - player]) / 2

    def _arrive(
        self, state: pyspiel.State, mover: int, lead: float, moves: tuple[int, ...], rng: np.random.Generator
    ) -> Position:
        while self._chancy and state.is_chance_node():
            outcomes, chances = zip(*state.chance_outcomes(), strict=True)
            state.apply_action(outcomes[np.searchsorted(np.cumsum(chances[:-1]), rng.random(), "right")])
        # This runs for each node of a search, and every call into OpenSpiel counts.
        over = (player := state.current_player()) == TERMINAL
        player = (mover + 1) % self.players if over else player
        self._observer.set_from(state, player)
        legal = [0] * self.actions if over else state.legal_actions_mask()
        reward = self._lead(state, mover) - lead if over or self._pays_early else 0.0
        return Position(self._board.copy(), legal, player, reward, over, False, moves, state)


def _refuse_unsupported(game: pyspiel.Game) -> None:
    kind, players = game.get_type(), game.num_players()
    opposed = players == 1 or kind.utility in (Kind.Utility.ZERO_SUM, Kind.Utility.CONSTANT_SUM)
    for fits, fault in (
        (players <= 2, f"has {players} players, and zero plays games of one or two"),
        (kind.dynamics == Kind.Dynamics.SEQUENTIAL, "is not played in turns"),
        (opposed, "is not zero-sum, which self-play assumes"),
        (kind.provides_observation_tensor, "has no observation tensor"),
        (kind.chance_mode != Kind.ChanceMode.SAMPLED_STOCHASTIC, "draws its own random numbers, which no seed binds"),
    ):
        if not fits:
            raise EnvError(f"OpenSpiel's {kind.short_name} {fault}.")
