"""Generalised advantage estimation: the formula, and what the collector's rollouts are given."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.envs import Counter
from tests.helpers import collect, scramble, small
from zero.ops.returns import gae


def run(reward, value, discount, lam, terminated=(), final=()):
    """`terminated` and `final` list the steps that terminate and those that hold a final observation."""
    steps = np.arange(len(reward))
    return gae(np.array(reward), np.array(value), np.isin(steps, terminated), ~np.isin(steps, final), discount, lam)


def naive(reward, value, terminated, acted, discount, lam):
    """The definition: a discounted sum of TD errors, up to the episode's end."""
    advantages = []
    for start in range(len(reward)):
        total = 0.0
        for t in range(start, len(reward)):
            if not acted[t]:
                break
            error = reward[t] + (0 if terminated[t] else discount * value[t + 1]) - value[t]
            total += (discount * lam) ** (t - start) * error
            if terminated[t]:
                break
        advantages.append(total)
    return advantages


def test_hand_computed():
    # TD errors: 1 + 0.9 * 1 - 0.5 = 1.4, 2 + 0.9 * 1.5 - 1 = 2.35, 3 + 0.9 * 2 - 1.5 = 3.3. Decay: 0.72.
    assert run([1, 2, 3], [0.5, 1, 1.5, 2], 0.9, 0.8) == pytest.approx([4.80272, 4.726, 3.3])


def test_lambda_0_is_the_td_error():
    assert run([1, 2, 3], [0.5, 1, 1.5, 2], 0.9, 0) == pytest.approx([1.4, 2.35, 3.3])


def test_lambda_1_is_the_return_less_the_value():
    returns = np.array([1 + 0.5 * 2 + 0.25 * 3 + 0.125 * 8, 2 + 0.5 * 3 + 0.25 * 8, 3 + 0.5 * 8])
    assert run([1, 2, 3], [7, -4, 5, 8], 0.5, 1) == pytest.approx(returns - [7, -4, 5])


def test_termination_ignores_the_final_value_and_the_next_episode():
    result = run([1, 2, 0, 100], [1, 1, 50, 10, 20], 0.5, 1, terminated=[1], final=[2])
    assert result == pytest.approx([1, 1, 0, 100])


def test_truncation_bootstraps_from_the_final_observation_alone():
    assert run([1, 2, 0, 100], [1, 1, 50, 10, 20], 0.5, 1, final=[2]) == pytest.approx([13.5, 26, 0, 100])


def test_an_episode_split_over_segments_lacks_only_the_later_advantage():
    reward, value = [1, -2, 3, 4, 5], [3, 1, 4, 1, 5, 9]
    whole, first, second = (run(reward[a:b], value[a : b + 1], 0.9, 0.8) for a, b in ((0, 5), (0, 2), (2, 5)))
    assert second == pytest.approx(whole[2:])
    assert first + second[0] * np.array([0.72**2, 0.72]) == pytest.approx(whole[:2])


numbers = st.floats(-100, 100)


@given(st.lists(st.tuples(numbers, numbers, st.booleans(), st.booleans()), min_size=1, max_size=30), numbers,
       st.floats(0, 1), st.floats(0, 1))  # fmt: skip
def test_equals_the_naive_sum(steps, last, discount, lam):
    reward, value, terminated, acted = map(np.array, zip(*steps, strict=True))
    arguments = reward, np.append(value, last), terminated, acted
    expected = naive(*arguments, discount, lam)
    assert gae(*arguments, discount, lam) == pytest.approx(expected, abs=1e-3)
    batch = [np.stack([array[::-1], array]) for array in arguments]
    assert gae(*batch, discount, lam)[1] == pytest.approx(expected, abs=1e-3)


def test_wrong_shapes_are_refused():
    with pytest.raises(ValueError, match=r"T \+ 1"):
        run([1, 2], [1, 2], 0.9, 0.9)


def test_the_collectors_rollouts_get_these_advantages():
    agent = small(Counter, "unizero_ppo", {"discount": 0.9, "ppo": {"gae_lambda": 0.7}})
    scramble(agent.model).value.spread.fill_(50.0)
    actors, ends = [agent.actor() for _ in range(4)], set()
    for _ in range(3):
        trainer = collect(agent, 16)
        rollout = trainer.collector.buffer.latest(16)
        trainer.learner.estimate_advantages(trainer.collector.buffer, rollout)
        for env, actor in enumerate(actors):
            # All but the actions is worked out afresh from the observations, which say where an episode stands.
            seen, value = rollout.columns["observation0"][env, rollout.burn_in :], []
            for t, observation in enumerate(seen):
                if observation[0] == 0:
                    actor.reset()
                before = actor._context[np.arange(1)]
                actor.act(observation)
                value.append(actor.value)
                if t < 16:
                    actor._context.action = rollout["action"][env, t][None]
                else:  # the next rollout begins with this observation
                    actor._context = before
            step, length = seen[:-1].T
            terminated = (step + 1 == length) & (length % 2 == 0)
            expected = naive(step + 1, value, terminated, step < length, 0.9, 0.7)
            assert rollout["advantage"][env] == pytest.approx(expected, abs=2e-3)
            assert rollout["return"][env] == pytest.approx(
                (np.array(expected) + value[:-1]) * (step < length), abs=2e-3
            )
            ends |= set(length[step == length] % 2) | ({"spans"} if seen[-1, 0] else set())
    assert ends == {0, 1, "spans"}
