"""What a row of the benchmark is made of."""

from collections.abc import Callable
from dataclasses import dataclass, field

# The least and the most that a figure can be. They differ for a run that ended before it solved its task.
Span = tuple[float, float]


@dataclass(frozen=True)
class Side:
    """One contestant of a row: `benchmarks.jobs.<job>` is run with `args` and a seed."""

    label: str
    job: str
    args: dict
    peer: str | None = None  # the environment to run in: a file of requirements/, or None for zero's own
    kept_in: str | None = None  # another row that has this side too, and keeps its results


@dataclass(frozen=True)
class Figure:
    """A table line: one number from each seed of a side, and their median."""

    label: str
    side: str
    read: str | Callable[[dict], float | Span]  # a key of the job's result, or a function of the result
    target: str = ""  # a comparison and a number, such as ">= 200"
    on_seeds: int = 0  # how many seeds must meet the target; 0 judges the median


@dataclass(frozen=True)
class Ratio:
    """A table line: one figure's median over the largest median among `under`."""

    label: str
    over: Figure
    under: list[Figure]
    target: str = ""


@dataclass(frozen=True)
class Summary:
    """A table line: one number from several figures, over the seeds that all of them have."""

    label: str
    figures: list[Figure]
    combine: Callable[[list[list[float]]], float]  # of each figure's value for each such seed
    target: str = ""


@dataclass(frozen=True)
class Row:
    """A piece of work, the sides that do it, and the lines of the table that shows the outcome."""

    name: str
    title: str
    sides: dict[str, Side]
    lines: list[Figure | Ratio | Summary]
    seeds: tuple[int, ...] = (0,)
    note: str = ""
    quick: dict[str, dict] = field(default_factory=dict)  # the quick form's sides, with their changed args
    gpu: bool = False  # it may use a GPU, and runs only when it is named
