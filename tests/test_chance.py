"""Chance nodes in the tree, and the model that learns them."""

from dataclasses import replace

import numpy as np
import pytest
from gymnasium import Env, spaces
from hypothesis import given, settings
from hypothesis import strategies as st

import zero
from tests.test_mcts_reference import STATES, Table
from zero import mcts
from zoo.dice.push_your_luck import PushYourLuck, best_return

RULES = [mcts.Gumbel(30), mcts.Gumbel(30, leaves_per_call=8), mcts.PUCT(30)]


@settings(max_examples=30)
@given(st.integers(0, 10_000), st.integers(2, 6), st.sampled_from(RULES))
def test_one_outcome_is_the_deterministic_search(seed, actions, rule):
    table = Table.draw(seed, actions)

    def halved(state, choice):
        """A state is (s, -1) and an afterstate (s, a). Only outcome 1 is possible, and each half pays half."""
        place, taken = state.T
        chance = taken < 0
        action = np.where(chance, choice, taken)
        assert (choice[~chance] == 1).all()
        whole = table.step(place, action)
        return mcts.Step(
            reward=whole.reward / 2,
            discount=np.where(chance, 1, whole.discount),
            logits=whole.logits,
            value=np.where(chance, 99, whole.value),
            state=np.where(chance[:, None], np.c_[place, action], np.c_[whole.state, np.full_like(place, -1)]),
            legal=np.where(chance[:, None], np.arange(actions) == 1, whole.legal),
            chance=chance,
        )

    root = table.root(list(range(0, STATES, 5)))
    plain = mcts.search(root, table.step, rule, seed)
    split = mcts.search(replace(root, state=np.c_[root.state, [-1] * 8]), halved, rule, seed)
    for name in ("action", "visits", "policy", "value", "q"):
        np.testing.assert_array_equal(getattr(split, name), getattr(plain, name))


def bets(state, choice):
    """From the root, 0, each action leads to a bet: 1 pays 10 with chance 0.1, and 2 pays 2 with chance 0.7."""
    chance, bet = state == 0, np.where(state == 0, choice + 1, state)
    win = np.where(bet == 1, 0.1, 0.7)
    reward = np.where(chance, 0, np.where(bet == 1, 10, 2) * choice)
    return mcts.Step(reward, chance, np.log(np.c_[1 - win, win]), np.zeros(len(bet)), bet, chance=chance)


@pytest.mark.parametrize("rule", [mcts.Gumbel(2000), mcts.PUCT(2000, noise=0, min_q_range=50)])
def test_a_chance_node_is_worth_its_mean_and_not_its_best(rule):
    result = mcts.search(mcts.Root(np.zeros((1, 2)), [0], [0]), bets, rule)
    assert result.q[0] == pytest.approx([1.0, 1.4], abs=0.03) and result.action[0] == 1


def test_outcomes_take_turns_by_their_probability():
    # The bet's estimate of 0, then by chance / (1 + visits): win at 0.7 and 0.35, lose at 0.3, win at 0.23.
    root = mcts.Root(np.zeros((1, 2)), [0], [0], legal=[[False, True]])
    q = [mcts.search(root, bets, mcts.Gumbel(count)).q[0, 1] for count in range(1, 6)]
    assert q == pytest.approx([0, 2 / 2, 4 / 3, 4 / 4, 6 / 5])


def test_a_chance_flag_of_the_wrong_shape_is_named():
    with pytest.raises(ValueError, match=r"Step\.chance has shape"):
        mcts.search(mcts.Root([[0, 0]], [0], [0]), lambda *at: replace(bets(*at), chance=[1, 1]), mcts.PUCT(2))


class Coin(Env):
    """A coin shows 2 with chance 0.3, and else 1. Naming it then pays 1."""

    observation_space, action_space = spaces.Discrete(3), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.shown = 0
        return 0, {}

    def step(self, action):
        if self.shown:
            return 0, action + 1 == self.shown, True, False, {}
        self.shown = 1 + int(self.np_random.random() < 0.3)
        return self.shown, 0, False, False, {}


def test_the_model_learns_the_outcomes_and_their_odds():
    agent = zero.Agent(Coin, "stochastic_muzero", config={"discount": 1}).train(3000, progress=False)
    actor, policy = agent.actor(), agent._policies.search
    actor.act(0)
    after = policy._step(None, actor._context.memory, np.array([0]))
    odds = np.exp(after.logits[0]) / np.exp(after.logits[0]).sum()
    states = policy._step(None, after.state.repeat(len(odds), 0), np.arange(len(odds)))
    names_two = states.logits.argmax(1) == 1
    assert after.chance.all() and not states.chance.any()
    assert odds[names_two].sum() == pytest.approx(0.3, abs=0.07)
    assert actor.value == pytest.approx(1, abs=0.1)


def test_the_optimum_of_the_dice_game_is_what_its_best_play_scores():
    assert best_return(2) == pytest.approx(20 / 6)  # roll once, and bank
    env, returns = PushYourLuck(), np.zeros(4000)
    for seed in range(len(returns)):
        (turns, pot), _ = env.reset(seed=seed)
        while turns:
            bank = pot + best_return(int(turns) - 1, 0) >= best_return(int(turns), int(pot)) - 1e-4
            (turns, pot), reward, *_ = env.step(int(bank))
            returns[seed] += reward
    assert returns.mean() == pytest.approx(best_return(), abs=3 * returns.std() / len(returns) ** 0.5)
