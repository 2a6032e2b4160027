"""The compiled search equals the rules written plainly: dense arrays, one root, a descent per simulation."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from zero import mcts

STATES = 40


@dataclass
class Table:
    """A random tabular model with masks, terminal edges and changes of turn."""

    after: np.ndarray
    reward: np.ndarray
    discount: np.ndarray
    logits: np.ndarray
    value: np.ndarray
    legal: np.ndarray

    @classmethod
    def draw(cls, seed, actions, legal_share=0.7):
        rng, shape = np.random.default_rng(seed), (STATES, actions)
        legal = rng.random(shape) < legal_share
        legal[np.arange(STATES), rng.integers(actions, size=STATES)] = True
        discount = rng.choice(np.float32([0.97, -1, 0]), shape, p=[0.6, 0.3, 0.1])
        reward, logits = rng.standard_normal((2, *shape), np.float32)
        value = rng.standard_normal(STATES, np.float32)
        return cls(rng.integers(STATES, size=shape), reward, discount, 1.5 * logits, value, legal)

    def root(self, states):
        return mcts.Root(self.logits[states], self.value[states], np.array(states), self.legal[states])

    def step(self, state, action):
        assert self.legal[state, action].all()
        edge, after = (state, action), self.after[state, action]
        return mcts.Step(
            self.reward[edge],
            self.discount[edge],
            self.logits[after],
            self.value[after],
            after,
            self.legal[after],
        )


def softmax(x):
    weights = np.exp(x - x.max())
    return weights / weights.sum()


class Node:
    def __init__(self, table, state, min_q_range):
        self.table, self.state, self.min_q_range = table, state, min_q_range
        self.logits = np.where(table.legal[state], table.logits[state].astype(float), -np.inf)
        self.returns = [float(table.value[state])]
        self.visits = np.zeros(len(self.logits), int)
        self.q = np.zeros(len(self.logits))
        self.children = {}

    @property
    def mean(self):
        return sum(self.returns) / len(self.returns)

    def simulate(self, action, choose):
        edge = self.state, action
        reward, discount = float(self.table.reward[edge]), float(self.table.discount[edge])
        if action in self.children:
            child = self.children[action]
            below = child.simulate(choose(child), choose) if discount else 0
        else:
            child = self.children[action] = Node(self.table, self.table.after[edge], self.min_q_range)
            below = child.mean
        self.visits[action] += 1
        self.q[action] = reward + discount * child.mean
        self.returns.append(reward + discount * below)
        return self.returns[-1]

    def completed_q(self):
        seen, count = self.visits > 0, self.visits.sum()
        average = softmax(self.logits[seen]) @ self.q[seen] if count else 0
        return np.where(seen, self.q, (self.returns[0] + count * average) / (count + 1))

    def improved_logits(self):
        q = self.completed_q()
        return self.logits + (50 + self.visits.max()) * 0.1 * (q - q.min()) / max(np.ptp(q), self.min_q_range)

    def gumbel_choice(self):
        score = softmax(self.improved_logits()) - self.visits / (1 + self.visits.sum())
        return np.where(self.logits > -np.inf, score, -np.inf).argmax()

    def puct_choice(self):
        seen, n = self.visits > 0, len(self.returns)
        known = np.append(self.q[seen], self.mean)
        q = np.where(seen, (self.q - known.min()) / max(np.ptp(known), self.min_q_range), 0)
        bonus = softmax(self.logits) * math.sqrt(n) * (1.25 + math.log((n + 19653) / 19652)) / (1 + self.visits)
        return np.where(self.logits > -np.inf, q + bonus, -np.inf).argmax()

    def best(self, actions, count):
        score = self.improved_logits()
        return sorted(actions, key=lambda action: -score[action])[:count]

    def line(self, action):
        child = self.children[action]
        if not child.children:
            return [action]
        return [action, *child.line(max(child.children, key=lambda a: (child.visits[a], child.q[a])))]


def sequential_halving(root, rule):
    """Returns the action. With one leaf per call, the ranking is redone before every visit."""
    alive = np.flatnonzero(root.logits > -np.inf).tolist()
    width, budget = min(rule.max_considered, len(alive)), rule.simulations
    phases = max(1, math.ceil(math.log2(width)))
    while budget:
        for _ in range(max(1, rule.simulations // (phases * width))):
            visited, count = [], min(width, budget)
            while len(visited) < count:
                waiting = [action for action in alive if action not in visited]
                for action in root.best(waiting, count if rule.leaves_per_call > 1 else 1):
                    root.simulate(action, Node.gumbel_choice)
                    visited.append(action)
            alive, budget = visited or alive, budget - count
        width = max(min(width, 2), width // 2)
    return root.best(alive, 1)[0]


def assert_equals_reference(table, rule, states):
    result = mcts.search(table.root(states), table.step, rule)
    for row, state in enumerate(states):
        root = Node(table, state, rule.min_q_range)
        if isinstance(rule, mcts.Gumbel):
            action, policy = sequential_halving(root, rule), softmax(root.improved_logits())
        else:
            for _ in range(rule.simulations):
                root.simulate(root.puct_choice(), Node.puct_choice)
            action = max(root.children, key=lambda a: (root.visits[a], root.q[a]))
            policy = root.visits / rule.simulations
        assert result.visits[row].tolist() == root.visits.tolist()
        assert result.action[row] == action
        assert result.principal_line(row) == root.line(action)
        np.testing.assert_allclose(result.policy[row], policy, atol=1e-5)
        np.testing.assert_allclose(result.q[row], root.completed_q(), atol=1e-5)
        assert result.value[row] == pytest.approx(root.mean, abs=1e-5)


tables = st.builds(Table.draw, st.integers(0, 2**32), st.integers(1, 20), st.sampled_from([0.3, 0.7, 1]))
simulations, floors = st.integers(1, 48), st.sampled_from([1e-8, 0.5, 20])
examples = settings(max_examples=60, derandomize=True, deadline=None, database=None)


@pytest.mark.parametrize("leaves_per_call", [1, 3, 16])
@examples
@given(tables, simulations, st.integers(1, 20), floors)
def test_gumbel_equals_sequential_halving(leaves_per_call, table, simulations, considered, floor):
    rule = mcts.Gumbel(simulations, considered, noise=0, min_q_range=floor, leaves_per_call=leaves_per_call)
    assert_equals_reference(table, rule, [0, 1, 2])


@examples
@given(tables, simulations, floors)
def test_puct_equals_its_formula(table, simulations, floor):
    assert_equals_reference(table, mcts.PUCT(simulations, noise=0, min_q_range=floor), [0, 1, 2])


@pytest.mark.parametrize("rule", [mcts.Gumbel(400, noise=0), mcts.PUCT(400, noise=0)], ids=["gumbel", "puct"])
def test_a_long_search_of_many_actions(rule):
    assert_equals_reference(Table.draw(0, 82), rule, [0])


noisy_rules = st.one_of(
    st.builds(mcts.Gumbel, simulations, st.integers(1, 20), leaves_per_call=st.sampled_from([1, 2, 16])),
    st.builds(mcts.PUCT, simulations, noise=st.sampled_from([0.25, 1])),
)
FIELDS = "action", "visits", "policy", "value", "q"


@examples
@given(tables, noisy_rules, st.permutations(range(11)), st.integers(1, 11))
def test_a_root_with_its_own_seed_ignores_the_batch(table, rule, order, size):
    seeds, chosen = np.arange(11) * 1001, order[:size]
    whole = mcts.search(table.root(list(range(11))), table.step, rule, seeds)
    part = mcts.search(table.root(chosen), table.step, rule, seeds[chosen])
    for name in FIELDS:
        np.testing.assert_array_equal(getattr(part, name), getattr(whole, name)[chosen])


@examples
@given(tables, noisy_rules, st.integers(-(2**70), 2**70))
def test_noisy_searches_spend_their_budget_on_legal_actions(table, rule, seed):
    result = mcts.search(table.root(list(range(STATES))), table.step, rule, seed)
    assert (result.visits.sum(1) == rule.simulations).all()
    assert not result.visits[~table.legal].any() and not result.policy[~table.legal].any()
    np.testing.assert_allclose(result.policy.sum(1), 1, atol=1e-5)
    np.testing.assert_array_equal(result.visits[np.arange(STATES), result.action], result.visits.max(1))
    total = table.value + (result.visits * result.q).sum(1)
    np.testing.assert_allclose(result.value, total / (rule.simulations + 1), atol=1e-4)


@examples
@given(tables, noisy_rules, st.sampled_from([2.0**-20, 2.0**20]))
def test_reward_scale_changes_no_choice(table, rule, scale):
    scaled = replace(table, reward=table.reward * scale, value=table.value * scale)
    plain = mcts.search(table.root([0, 1]), table.step, rule)
    result = mcts.search(scaled.root([0, 1]), scaled.step, replace(rule, min_q_range=rule.min_q_range * scale))
    np.testing.assert_array_equal(result.policy, plain.policy)
    np.testing.assert_array_equal(result.q, plain.q * scale)


@examples
@given(tables, noisy_rules)
def test_minus_infinity_acts_as_a_mask(table, rule):
    hidden = replace(table, logits=np.where(table.legal, table.logits, -np.inf), legal=np.ones_like(table.legal))
    masked, result = (mcts.search(t.root([0, 1]), t.step, rule) for t in (table, hidden))
    for name in FIELDS:
        np.testing.assert_array_equal(getattr(result, name), getattr(masked, name))
