"""Bad input is refused with a message that names it; extreme input that is valid gives a valid result."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from zero import mcts

NAN, INF = np.nan, np.inf
ROOT = mcts.Root(np.zeros((2, 3)), np.zeros(2), np.zeros((2, 4), np.int64))
STEP = mcts.Step(np.zeros(2), np.ones(2), np.zeros((2, 3)), np.zeros(2), np.zeros((2, 4), np.int64))
each_rule = pytest.mark.parametrize("rule", [mcts.Gumbel(4), mcts.PUCT(4)], ids=["gumbel", "puct"])

SHARED_FAULTS = [
    ({"value": np.zeros((2, 1))}, r"\.value has shape \(2, 1\), expected \(2,\)"),
    ({"value": None}, r"\.value has shape"),
    ({"value": [0, NAN]}, r"\.value is NaN or infinite \(row 1\)"),
    ({"value": [-INF, 0]}, r"\.value is NaN or infinite \(row 0\)"),
    ({"logits": np.zeros(3)}, r"\.logits has shape \(3,\)"),
    ({"logits": np.zeros((2, 0))}, r"\.logits has shape \(2, 0\)"),
    ({"logits": [[0, 0, 0], [0, 0, NAN]]}, r"\.logits holds NaN or \+inf \(row 1\)"),
    ({"logits": [[0, INF, 0], [0, 0, 0]]}, r"\.logits holds NaN or \+inf \(row 0\)"),
    ({"logits": [[0, 0, 0], [-INF] * 3]}, r" has no legal action.*\(row 1\)"),
    (
        {"logits": [[0, -INF, 0], [0, 0, 0]], "legal": [[0, 1, 0], [1, 1, 1]]},
        r" has no legal action.*\(row 0\)",
    ),
    ({"legal": [[1, 1, 1], [0, 0, 0]]}, r" has no legal action.*\(row 1\)"),
    ({"legal": np.ones(3, bool)}, r"\.legal has shape \(3,\), expected \(2, 3\)"),
    ({"state": np.zeros((3, 4), np.int64)}, r"\.state has shape \(3, 4\)"),
    ({"state": None}, r"\.state has shape \(\)"),
]
STEP_FAULTS = [
    ({"reward": [0, INF]}, r"\.reward is NaN or infinite \(row 1\)"),
    ({"reward": np.zeros(3)}, r"\.reward has shape \(3,\), expected \(2,\)"),
    ({"discount": [NAN, 1]}, r"\.discount is NaN or outside \[-1, 1\] \(row 0\)"),
    ({"discount": [1, -1.5]}, r"\.discount is NaN or outside \[-1, 1\] \(row 1\)"),
    ({"discount": 0.99}, r"\.discount has shape \(\), expected \(2,\)"),
    ({"logits": np.zeros((2, 4))}, r"\.logits has shape \(2, 4\), expected \(2, 3\)"),
    ({"state": np.zeros((2, 1), np.int64)}, r"\.state has shape \(2, 1\), expected \(2, 4\)"),
]


def search(root=ROOT, answer=STEP, rule=mcts.Gumbel(4), seed=0):  # noqa: B008 (rules are frozen)
    return mcts.search(root, lambda state, action: answer, rule, seed)


@each_rule
@pytest.mark.parametrize(("fault", "message"), SHARED_FAULTS)
def test_a_bad_root(rule, fault, message):
    with pytest.raises(ValueError, match="Root" + message):
        search(root=replace(ROOT, **fault), rule=rule)


@each_rule
@pytest.mark.parametrize(("fault", "message"), SHARED_FAULTS + STEP_FAULTS)
def test_a_bad_step(rule, fault, message):
    with pytest.raises(ValueError, match="Step" + message):
        search(answer=replace(STEP, **fault), rule=rule)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"root": (ROOT.logits, ROOT.value, ROOT.state)}, "root must be an mcts.Root, not tuple"),
        ({"answer": None}, "step must return an mcts.Step, not NoneType"),
        ({"rule": "gumbel"}, "rule must be an mcts.Gumbel or an mcts.PUCT, not str"),
        ({"root": replace(ROOT, logits=[[0, 0], [0]])}, "Root.logits is not an array of numbers"),
        ({"answer": replace(STEP, reward=["a", "b"])}, "Step.reward is not an array of numbers"),
        ({"answer": replace(STEP, state=np.zeros((2, 4)))}, "Step.state has dtype float64"),
        ({"seed": None}, "seed must be an integer"),
        ({"seed": 0.5}, "seed must be an integer"),
        ({"seed": np.zeros(2)}, "seed must hold integers"),
    ],
)
def test_a_wrong_type(arguments, message):
    with pytest.raises(TypeError, match=message):
        search(**arguments)


def test_a_wrong_number_of_seeds():
    with pytest.raises(ValueError, match=r"seed has shape \(3,\), expected \(2,\)"):
        search(seed=[1, 2, 3])


@pytest.mark.parametrize(
    ("rule", "name", "values"),
    [
        (mcts.Gumbel, "simulations", [0, -1, 2**31, 10**30, 4.0, True, "4"]),
        (mcts.Gumbel, "max_considered", [0, 2**40, None]),
        (mcts.Gumbel, "leaves_per_call", [0, 1.5]),
        (mcts.Gumbel, "noise", [-0.1, NAN, INF, "1"]),
        (mcts.Gumbel, "min_q_range", [0, -1, NAN, INF, np.ones(2)]),
        (mcts.PUCT, "simulations", [0, 2**31]),
        (mcts.PUCT, "noise", [-0.1, 1.1, NAN]),
        (mcts.PUCT, "min_q_range", [0, NAN]),
        (mcts.PUCT, "concentration", [0, INF]),
    ],
)
def test_a_bad_setting(rule, name, values):
    for value in values:
        with pytest.raises((TypeError, ValueError), match=f"{rule.__name__}.{name} must be"):
            rule(**{"simulations": 4, name: value})


def test_numpy_scalars_are_settings_too():
    assert search(rule=mcts.Gumbel(np.int64(5), noise=np.float32(0.5))).visits.sum() == 10


@pytest.mark.parametrize(
    ("roots", "actions", "state", "simulations"),
    [(4096, 4, 1, 10**9), (10**12, 4, 1, 1), (1, 10**12, 1, 1), (1, 4, 10**12, 50)],
)
def test_an_absurd_size_is_refused_before_allocating(roots, actions, state, simulations):
    logits, value, state = (np.broadcast_to(0.0, shape) for shape in [(roots, actions), roots, (roots, state)])
    with pytest.raises(MemoryError, match=r"too large: it needs .* GB"):
        search(root=mcts.Root(logits, value, state), rule=mcts.PUCT(simulations))


def test_an_error_in_the_model_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        mcts.search(ROOT, lambda state, action: 1 / 0, mcts.PUCT(4))


def test_read_only_and_misaligned_arrays_are_read_correctly():
    value = np.frombuffer(b"\0" + np.float32([3, 5]).tobytes(), np.float32, offset=1)
    assert search(root=replace(ROOT, value=value), rule=mcts.PUCT(1)).value.tolist() == [1.5, 2.5]


def any_floats(shape, bound):
    return arrays(np.float32, shape, elements=st.floats(-bound, bound, width=32))


positive = st.floats(0, exclude_min=True, allow_infinity=False)
counts = st.integers(1, 2**31 - 2)
LARGEST = float(np.finfo(np.float32).max)


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(
    st.builds(mcts.Gumbel, st.integers(1, 30), counts, positive, positive, counts)
    | st.builds(mcts.PUCT, st.integers(1, 30), st.floats(0, 1), positive, positive),
    any_floats((4, 4), LARGEST),
    any_floats((2, 4), 2.0**120),
    any_floats(4, 1),
)
def test_any_finite_input_gives_a_valid_result(rule, logits, scalars, discount):
    reward, value = scalars

    def step(state, action):
        return mcts.Step(reward[action], discount[action], logits[action], value[action], action)

    result = mcts.search(mcts.Root(logits, value, np.arange(4)), step, rule)
    assert (result.visits.sum(1) == rule.simulations).all()
    assert (result.visits[np.arange(4), result.action] > 0).all()
    assert np.isfinite(result.q).all() and np.isfinite(result.value).all()
    np.testing.assert_allclose(result.policy.sum(1), 1, atol=1e-5)
