"""The search reproduces the recorded results of mctx 0.0.71 on small tabular models."""

import json
from pathlib import Path

import numpy as np
import pytest

from zero import mcts

CASES = json.loads((Path(__file__).parent / "data" / "search_cases.json").read_text())
RULES = {"gumbel": mcts.Gumbel, "puct": mcts.PUCT}


@pytest.mark.parametrize("case", CASES, ids=[f"{case['rule']}-{i}" for i, case in enumerate(CASES)])
def test_recorded_case(case):
    table = {name: np.array(values) for name, values in case["model"].items()}

    def step(state, action):
        after = table["next_state"][state, action]
        reward, discount = table["reward"][state, action], table["discount"][state, action]
        return mcts.Step(reward, discount, table["logits"][after], table["value"][after], after)

    root = mcts.Root(table["logits"][:1], table["value"][:1], np.array([0]), np.array([case["legal"]]))
    result = mcts.search(root, step, RULES[case["rule"]](case["simulations"], noise=0))

    expected = case["expected"]
    assert result.visits[0].tolist() == expected["visits"]
    np.testing.assert_allclose(result.policy[0], expected["policy"], atol=1e-5)
    assert result.value[0] == pytest.approx(expected["value"], abs=1e-5)
    if case["rule"] == "gumbel":
        assert result.action[0] == expected["action"]
