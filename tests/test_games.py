"""Games of two players: the adapters, self-play's targets, the search on true rules, and opponents."""

from functools import cache

import numpy as np
import pettingzoo
import pyspiel
import pytest
from click.testing import CliRunner
from pettingzoo.classic.tictactoe import tictactoe

import zero
from tests.envs import Corridor
from tests.helpers import collect, learn, play, same_weights, scramble, small
from zero import cli
from zero.env.games.opponents import PerfectPlayer
from zero.env.source import EnvSource
from zero.errors import ConfigError, EnvError
from zero.ops.returns import gae

NOUGHTS, ZOO_NOUGHTS = "openspiel:tic_tac_toe", "pettingzoo:classic/tictactoe-v3"
BOXES = "openspiel:dots_and_boxes(num_rows=1,num_cols=2)"  # closing a box earns another move
NIM = "openspiel:nim(pile_sizes=2;3)"
RULES = ["gumbel", "puct"]


def after(env_id, moves):
    env = EnvSource(env_id).make()
    seen = env.reset(seed=0)
    for move in moves:
        observation, *_, info = env.step(move)
        seen = observation, info
    return env, seen


def targets_of(env_id, moves):
    """The value targets that the learner gives to a game of these moves."""
    agent, script = small(env_id, "alphazero", {"num_envs": 1, "replay.td_lambda": 1.0}), iter([*moves, 0])
    policy, trainer = agent._policies.search, agent._trainer
    decide = policy.decide
    policy.decide = lambda *args: decide(*args) | {"action": np.float32([[next(script)]])}
    segment = collect(agent, len(moves)).collector.buffer.latest(len(moves))
    trainer.learner.reanalyse(segment)
    return segment["return"][0].tolist()


@pytest.mark.parametrize("env_id", [NOUGHTS, ZOO_NOUGHTS])
def test_the_targets_of_a_win_alternate(env_id):
    assert targets_of(env_id, [0, 3, 1, 4, 2]) == [1, -1, 1, -1, 1]
    assert targets_of(env_id, [0, 3, 1, 4, 8, 5]) == [-1, 1, -1, 1, -1, 1]


def test_random_moves_are_legal_and_no_return_reaches_back_past_one():
    agent = small(NOUGHTS, "alphazero", {"search.epsilon": 0.4, "replay.td_lambda": 1.0})
    scramble(agent.model)
    segment = collect(agent, 60).collector.buffer.latest(60)
    agent._trainer.learner.reanalyse(segment)
    value, target = agent._policies.search.views(segment, None).value[:, :-1], segment["value_target"]
    strayed, goes_on = segment["strayed"] & segment["acted"], (segment["acted"] & ~segment["terminated"])[:, :-1]
    assert 0.15 < strayed[segment["acted"]].mean() < 0.4 and target[strayed] == pytest.approx(value[strayed])
    assert segment["return"][:, :-1][goes_on] == pytest.approx(-target[:, 1:][goes_on], abs=1e-5)


def test_a_target_keeps_its_sign_while_a_player_moves_again():
    state, movers = pyspiel.load_game(BOXES.partition(":")[2]).new_initial_state(), []
    for move in (moves := [0, 2, 4, 5, 1, 3, 6]):
        movers.append(state.current_player())
        state.apply_action(move)
    assert movers == [0, 1, 0, 1, 1, 0, 1] and state.returns() == [-1, 1]
    assert targets_of(BOXES, moves) == [state.returns()[mover] for mover in movers]


def test_a_lambda_return_with_changes_of_turn_by_hand():
    # G2 = 1; G1 = -(0.5 * 0.6 + 0.5 * G2) = -0.8; the first player moves twice, so G0 = 0.5 * -0.4 + 0.5 * G1.
    value, ends = np.array([0.2, -0.4, 0.6, 9]), np.array([False, False, True])
    advantage = gae(np.array([0, 0, 1.0]), value, ends, np.ones(3, bool), np.array([1, -1, -1]), 0.5)
    assert value[:3] + advantage == pytest.approx([-0.6, -0.8, 1])


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("env_id", [NOUGHTS, ZOO_NOUGHTS])
def test_an_untrained_search_of_the_rules_takes_wins_and_blocks_losses(env_id, rule):
    actor = small(env_id, "alphazero", {"search": {"rule": rule, "eval_simulations": 400}}).actor()
    assert actor.act(*after(env_id, [0, 3, 1, 4])[1]) == 2
    assert actor.act(*after(env_id, [0, 4, 8, 3])[1]) == 5
    assert len(set(line := actor.explain().line)) == len(line) > 1 and not set(line) & {0, 4, 8, 3}


@cache
def minimax(moves):
    """For the first player, straight from OpenSpiel."""
    state = pyspiel.load_game(BOXES.partition(":")[2]).new_initial_state()
    for move in moves:
        state.apply_action(move)
    if state.is_terminal():
        return state.returns()[0]
    return (max, min)[state.current_player()](minimax((*moves, move)) for move in state.legal_actions())


@pytest.mark.parametrize("rule", RULES)
def test_values_equal_minimax_where_a_player_sometimes_moves_twice(rule):
    agent, rng, seen = small(BOXES, "alphazero", {"search": {"rule": rule, "eval_simulations": 5000}}), None, set()
    for seed in range(6):
        rng = np.random.default_rng(seed)
        env, shown = after(BOXES, moves := tuple(rng.permutation(7)[:3].tolist()))
        sign, actor = 1 - 2 * env.position.player, agent.actor()
        values = PerfectPlayer(env.game).move_values(env.game, env.position, rng)
        assert values == {move: sign * minimax((*moves, move)) for move in values}
        best = sign * minimax(moves)
        assert values[actor.act(*shown)] == best
        found = actor.explain()
        assert found.q[found.choice] == pytest.approx(best, abs=0.05)
        seen.add(best)
    assert len(seen) > 1


@pytest.mark.parametrize("algo", ["muzero", "unizero"])
def test_a_learned_model_masters_a_small_game_by_self_play(algo):
    # The first player can force a win, so 0 is the best mean over both seats.
    agent = learn(NIM, algo, 0, {"eval_opponent": "perfect"}, episodes=20)
    assert agent.evaluate(4, seed=1).returns.tolist() == [-1, 1, -1, 1]


def test_ppo_mode_learns_by_self_play():
    learn(NIM, "unizero_ppo", 0.7)


def test_a_learned_model_knows_when_the_turn_stays():
    agent = small(BOXES, "muzero", {"search.simulations": 2, "replay.ratio": 16, "learn.learning_rate": 5e-3})
    policy = agent.train(3000, progress=False)._policies.search
    played = agent._trainer.collector.buffer.latest(300)
    live = played["acted"] & ~played["terminated"]
    memory, action = policy.views(played, None).memory[:, :-1][live], played["action"][live, 0].astype(np.int64)
    discount, passed = policy._step(None, memory, action).discount, played["passed"][live]
    assert discount[passed].mean() < -0.6 and discount[~passed].mean() > 0.3


def test_the_adapter_gives_the_layout_and_the_player():
    for env_id, shape, last in (NOUGHTS, (3, 3, 3), False), (ZOO_NOUGHTS, (3, 3, 2), True):
        board, player = small(env_id, "muzero").model.interface.observations.leaves
        assert (board.kind, board.space.shape, board.channels_last, player.path) == ("image", shape, last, ("player",))
        assert [after(env_id, moves)[1][0]["player"] for moves in ([], [4], [4, 0])] == [0, 1, 0]


def test_both_seats_are_played_against_any_opponent():
    agent, seats = small(NOUGHTS, "alphazero", {"search.eval_simulations": 600}), []

    def lowest(observation, info):
        seats.append(observation["player"])
        return info["action_mask"].argmax()

    result = agent.evaluate(4, seed=3, opponent=lowest)
    assert result.record == (4, 0, 0) and result.seats.tolist() == [1, 0, 1, 0] and set(seats) == {0, 1}
    assert "as the second player 2 won, 0 drawn, 0 lost" in repr(result)
    for opponent in "perfect", " MCTS:500":
        wins, _, losses = agent.evaluate(20, pure_policy=True, opponent=opponent).record
        assert wins == 0 and losses > 12
    assert [play(agent.actor(), agent.make_env(), seed)[1] for seed in range(4)] == agent.evaluate(4).returns.tolist()


def test_the_perfect_player_varies_among_the_best_moves():
    env, _ = after(NOUGHTS, [4])
    player = PerfectPlayer(env.game)
    assert {player(env) for _ in range(60)} == {0, 2, 6, 8}


@pytest.mark.parametrize(
    "env", ["openspiel:pig(winscore=10)", "openspiel:kuhn_poker", "openspiel:catch", tictactoe.env]
)
def test_games_of_chance_hidden_cards_or_one_player_train_and_repeat(env):
    first, second = (small(env, "stochastic_muzero", {"env_workers": n}).train(150, progress=False) for n in (0, 2))
    assert same_weights(first, second)
    assert first.evaluate(6).returns.tolist() == second.evaluate(6).returns.tolist()


def test_chance_in_an_aec_game_is_noticed():
    class Shuffled(pettingzoo.utils.BaseWrapper):
        def reset(self, seed=None, options=None):
            super().reset(seed=seed)
            super().step(seed % 9)

    with pytest.raises(ConfigError, match="game with chance"):
        zero.Agent(lambda: Shuffled(tictactoe.env()), "alphazero")


@pytest.mark.parametrize(
    ("env", "config", "message"),
    [
        ("openspiel:conect_four", {}, "Did you mean 'connect_four'"),
        ("openspiel:hex(size=3)", {}, "cannot build"),
        ("openspiel:pig", {"env_kwargs": {"players": 3}}, "3 players"),
        ("openspiel:matrix_rps", {}, "not played in turns"),
        ("openspiel:tiny_hanabi", {}, "not zero-sum"),
        ("pettingzoo:classic/nothing-v1", {}, "PettingZoo cannot build"),
        (lambda: pettingzoo.make("parallel", "classic/rps-v2"), {}, "parallel"),
        ("openspiel:crossword", {}, "OpenSpiel"),
        ("openspiel:nfg_game", {}, "cannot build"),
        ("pettingzoo:butterfly/cooperative_pong-v6", {}, "same reward"),
        (NOUGHTS, {"eval_opponent": "best"}, "Unknown opponent"),
        (ZOO_NOUGHTS, {"eval_opponent": "mcts"}, "game of OpenSpiel"),
        ("openspiel:pig", {"eval_opponent": "perfect"}, "with chance"),
        ("openspiel:connect_four", {"eval_opponent": "perfect"}, "larger; try 'mcts'"),
    ],
)
def test_a_mistake_is_named_before_training(env, config, message):
    with pytest.raises((EnvError, ConfigError), match=message):
        zero.Agent(env, "muzero", config=config)


def test_a_wrong_opponent_is_named():
    with pytest.raises(EnvError, match="not among the legal ones"):
        small(NOUGHTS, "muzero").evaluate(2, opponent=lambda *_: 9)
    with pytest.raises(ConfigError, match="needs a game"):
        small(Corridor, "muzero").evaluate(opponent="random")


@pytest.mark.parametrize("env_id", [NOUGHTS, ZOO_NOUGHTS])
def test_a_person_plays_a_stored_agent_in_the_terminal(env_id):
    small(env_id, "alphazero").save("model.zero")
    typed = "nonsense\n" + "".join(f" {move} \n" for move in range(9))
    shown = CliRunner().invoke(cli.main, ["play", "model.zero", "--second"], typed, catch_exceptions=False).output
    assert shown.startswith("The agent plays") and "'nonsense' is not a legal move" in shown
    assert shown.endswith("The agent wins.\n") and "x" in shown


def test_a_hidden_card_is_not_shown_to_the_person():
    small("openspiel:liars_dice", "muzero").save("model.zero")
    typed = "".join(f"{move}\n" for move in range(13))
    shown = CliRunner().invoke(cli.main, ["play", "model.zero"], typed, catch_exceptions=False).output
    assert "The agent has moved." in shown and "The agent plays" not in shown


def test_a_games_own_settings_are_accepted_and_its_strength_can_be_set():
    agent = zero.Agent(NOUGHTS, "alphazero")
    assert zero.Agent(NOUGHTS, "alphazero", config=agent.config.model_dump()).config == agent.config
    agent.save("model.zero")
    assert zero.Agent.load("model.zero", config={"search.simulations": 7}).explain().visits.sum() == 7


def test_one_model_is_scored_against_another():
    small(NOUGHTS, "alphazero").save("strong.zero")
    small(NOUGHTS, "unizero_ppo").save("weak.zero")
    arguments = ["eval", "weak.zero", "--opponent", "strong.zero", "--episodes", "2"]
    assert "mean return -1 " in CliRunner().invoke(cli.main, arguments, catch_exceptions=False).output
