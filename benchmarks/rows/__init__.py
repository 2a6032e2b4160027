"""Every row of the benchmark. To add one, put a `Row` in one of these sections."""

from benchmarks.rows.costs import COSTS
from benchmarks.rows.family import FAMILY
from benchmarks.rows.inputs import INPUTS
from benchmarks.rows.learning import LEARNING
from benchmarks.rows.off_policy import OFF_POLICY
from benchmarks.rows.robustness import ROBUSTNESS
from benchmarks.rows.scale import SCALE
from benchmarks.rows.suites import SUITES
from benchmarks.rows.tree import TREE

SECTIONS = {
    "Suites": SUITES,
    "Learning": LEARNING,
    "Keeping a score": ROBUSTNESS,
    "Kinds of input": INPUTS,
    "The MuZero family": FAMILY,
    "Off-policy learners, cost limits and goals": OFF_POLICY,
    "Several ranks and a GPU": SCALE,
    "The tree alone": TREE,
    "Other costs": COSTS,
}
ROWS = {row.name: row for section in SECTIONS.values() for row in section}
