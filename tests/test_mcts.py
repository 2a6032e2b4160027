"""The search as its users meet it: games, noise, seeds, states and the calls that a model gets."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pytest

from zero import mcts

RULES = [mcts.Gumbel(24), mcts.Gumbel(24, leaves_per_call=16), mcts.PUCT(24)]
each_rule = pytest.mark.parametrize("rule", RULES, ids=["gumbel", "gumbel-rounds", "puct"])


def flat_search(logits, rule, seed=0, legal=None, state=None, advance=lambda state, action: state):
    """Searches a world without rewards, in which only priors and noise decide."""
    count, actions = np.shape(logits)

    def step(state, action):
        zeros = np.zeros(len(action))
        return mcts.Step(zeros, zeros + 1, np.zeros((len(action), actions)), zeros, advance(state, action))

    state = np.arange(count) if state is None else state
    return mcts.search(mcts.Root(logits, np.zeros(count), state, legal), step, rule, seed)


def test_a_search_worked_by_hand():
    def step(state, action):
        return mcts.Step(np.array([1, 4])[action], [0.5], np.zeros((1, 3)), [2], state)

    root = mcts.Root(np.log([[0.6, 0.3, 0.1]]), [6], [0])
    result = mcts.search(root, step, mcts.Gumbel(2, noise=0))
    # q is 1 + 1 and 4 + 1. Weighted by the priors that is 3, so the mixed value is (6 + 2 x 3) / 3.
    np.testing.assert_allclose(result.q, [[2, 5, 4]], rtol=1e-6)
    assert result.value[0] == pytest.approx((6 + 2 + 5) / 3)
    weights = np.array([0.6, 0.3, 0.1]) * np.exp(5.1 * np.array([0, 1, 2 / 3]))
    np.testing.assert_allclose(result.policy[0], weights / weights.sum(), rtol=1e-5)
    assert result.visits.tolist() == [[1, 1, 0]] and result.action.tolist() == [1]


class TakeAway:
    """Players take 1 to 3 stones, and whoever takes the last wins. With `again`, taking 2 keeps the turn."""

    TAKE = np.array([1, 2, 3])

    def __init__(self, again):
        self.sign = np.array([-1, 1 if again else -1, -1])

    def minimax(self, stones):
        @cache
        def q(stones, action):
            left = stones - self.TAKE[action]
            return self.sign[action] * max(q(left, a) for a in range(min(left, 3))) if left else 1

        return np.array([q(stones, a) if a < stones else -np.inf for a in range(3)])

    def search(self, stones, rule, exact_values=False):
        def value(stones):
            return [self.minimax(n).max() if n and exact_values else 0 for n in stones]

        def step(stones, action):
            assert (self.TAKE[action] <= stones).all(), "an illegal move, or a move after the end"
            left = stones - self.TAKE[action]
            discount, legal = self.sign[action] * (left > 0), left[:, None] >= self.TAKE
            return mcts.Step(left == 0, discount, np.zeros(legal.shape), value(left), left, legal)

        legal = np.array(stones)[:, None] >= self.TAKE
        return mcts.search(mcts.Root(np.zeros(legal.shape), value(stones), stones, legal), step, rule)


@pytest.mark.parametrize("again", [False, True], ids=["alternating", "moving-twice"])
@pytest.mark.parametrize("rule", [mcts.Gumbel(600), mcts.Gumbel(600, leaves_per_call=4), mcts.PUCT(600, noise=0)])
def test_search_without_knowledge_finds_the_minimax_move(rule, again):
    game, piles = TakeAway(again), [1, 2, 3, 4, 5, 6, 7]
    result = game.search(piles, rule)
    for stones, action, q in zip(piles, result.action, result.q, strict=True):
        exact = game.minimax(stones)
        assert exact[action] == exact.max()
        assert q[action] == pytest.approx(exact.max(), abs=0.2)


@pytest.mark.parametrize("again", [False, True], ids=["alternating", "moving-twice"])
def test_exact_values_give_minimax_q(again):
    game, piles = TakeAway(again), list(range(3, 12))
    result = game.search(piles, mcts.Gumbel(3), exact_values=True)
    np.testing.assert_array_equal(result.q, [game.minimax(stones) for stones in piles])


def test_the_principal_line_plays_the_game_out():
    result = TakeAway(again=False).search([3, 6], mcts.Gumbel(200))
    assert result.principal_line(0) == [2]
    first, reply, last = TakeAway.TAKE[result.principal_line(-1)]
    assert first == 2 and reply + last == 4
    with pytest.raises(IndexError):
        result.principal_line(2)


@pytest.mark.parametrize(
    ("leaves_per_call", "sizes"), [(1, [1] * 16), (3, [3, 1, 3, 1, 2, 2, 2, 2]), (16, [4, 4, 2, 2, 2, 2])]
)
def test_a_round_shares_a_model_call(leaves_per_call, sizes):
    seen = []
    rule = mcts.Gumbel(16, leaves_per_call=leaves_per_call)
    flat_search(np.zeros((5, 4)), rule, advance=lambda state, action: seen.append(len(state)) or state)
    assert seen == [5 * size for size in sizes]


def shares(actions, count):
    return np.bincount(actions, minlength=count) / len(actions)


@pytest.mark.parametrize("seed", [7, np.arange(20_000)], ids=["one-seed", "consecutive-seeds"])
@pytest.mark.parametrize("noise", [1, 0.5])
def test_gumbel_noise_samples_the_prior_at_that_temperature(noise, seed):
    prior, legal = np.array([0.5, 0.25, 0.15, 0.1, 3]), np.array([1, 1, 1, 1, 0])
    logits, mask = np.tile(np.log(prior), (20_000, 1)), np.tile(legal, (20_000, 1))
    result = flat_search(logits, mcts.Gumbel(4, noise=noise), seed, mask)
    weights = legal * prior ** (1 / noise)
    np.testing.assert_allclose(shares(result.action, 5), weights / weights.sum(), atol=0.012)


@pytest.mark.parametrize(("noise", "concentration"), [(1, 0.3), (0.25, 0.3), (0.5, 0.02), (0.6, 4)])
def test_puct_noise_is_a_dirichlet_share_over_legal_actions(noise, concentration):
    # The one simulation goes to the largest noisy prior, so NumPy's own sampler predicts how often each wins.
    prior, count = np.array([0.42, 0.33, 0.25]), 20_000
    logits, legal = np.tile(np.log([*prior, 1]), (count, 1)), np.tile([1, 1, 1, 0], (count, 1))
    result = flat_search(logits, mcts.PUCT(1, noise=noise, concentration=concentration), legal=legal)
    sample = np.random.default_rng(0).dirichlet([concentration] * 3, 10 * count)
    expected = shares(((1 - noise) * prior + noise * sample).argmax(1), 4)
    np.testing.assert_allclose(shares(result.action, 4), expected, atol=0.012)


@each_rule
def test_the_seed_alone_decides_the_noise(rule):
    def visits(seed):
        return flat_search(np.zeros((3, 30)), rule, seed).visits.tolist()

    assert visits(1) == visits(np.int32(1)) != visits(2)
    assert visits(1)[0] != visits(1)[1]
    first, second, third = visits([1, 2**64 - 1, 1])
    assert first == third == visits(1)[0] != second
    assert visits(np.array([1, -1, 1], np.int8)) == [first, second, third]


@each_rule
@pytest.mark.parametrize(
    ("state", "advance"),
    [
        (np.array([1, 2]), lambda state, action: state * 2 + action),
        (np.ones((3, 2, 2), np.float32).T, lambda state, action: (state.T * 2 + action).T.astype(np.float32)),
        (np.array([100, 101], np.int8), lambda state, action: state.astype(np.int64) * 2 + action),
        (np.array(["a", "b"]), lambda state, action: np.char.add(state, action.astype("U1"))),
        (np.array([1 << 99, 1 << 98]), lambda state, action: state * 2 + action.astype(object)),
    ],
    ids=["handles", "strided-blocks", "wider-integers", "growing-strings", "objects"],
)
def test_states_come_back_as_the_model_made_them(rule, state, advance):
    made, stepped = state.tolist(), []

    def watched(state, action):
        assert all(row in made for row in state.tolist())
        stepped.extend(map(repr, zip(state.tolist(), action.tolist(), strict=True)))
        after = advance(state, action)
        made.extend(after.tolist())
        return after

    flat_search(np.zeros((2, 2)), rule, state=state, advance=watched)
    assert len(stepped) == 48 and len(set(stepped)) >= 24


@each_rule
def test_a_model_may_reuse_its_buffers_and_overwrite_its_arguments(rule):
    buffer = np.empty((64, 7), np.float32)

    def fresh(state, action):
        return np.sin(np.outer(state + action + 1, np.arange(1, 8))).astype(np.float32)

    def reusing(state, action):
        buffer[: len(action)] = fresh(state, action)
        state[:], action[:] = np.nan, -1
        return buffer[: len(action)]

    def run(model):
        def step(state, action):
            out = model(state, action)
            return mcts.Step(out[:, 0], out[:, 1], out[:, 2:5], out[:, 5], out[:, 6])

        return mcts.search(mcts.Root(np.zeros((2, 3)), np.zeros(2), np.float32([0, 0.5])), step, rule)

    np.testing.assert_array_equal(run(reusing).q, run(fresh).q)


@each_rule
def test_an_empty_batch_never_calls_the_model(rule):
    result = mcts.search(mcts.Root(np.zeros((0, 3)), [], []), pytest.fail, rule)
    assert result.action.shape == (0,) and result.policy.shape == (0, 3)


def test_searches_in_threads_share_nothing():
    def run(seed):
        return flat_search(np.zeros((200, 6)), RULES[seed % 3], seed).visits

    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(list(pool.map(run, range(12))), [run(seed) for seed in range(12)])


def test_the_search_imports_without_torch():
    code = "import sys, zero.mcts; sys.exit(bool({'torch', 'gymnasium', 'pydantic'} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", code], check=True)
