"""From kept results to numbers and verdicts."""

import operator
from collections.abc import Callable
from math import inf
from statistics import median

from benchmarks.spec import Figure, Span

COMPARISONS = {">=": operator.ge, "<=": operator.le, "<": operator.lt, ">": operator.gt}


def _first_reaching(score: float, column: int, total: str) -> Callable[[dict], float | Span]:
    def read(result: dict) -> float | Span:
        reached = (point[column] for point in result["curve"] if point[2] >= score)
        return next(reached, (result[total], inf))

    return read


def steps_to(score: float) -> Callable[[dict], float | Span]:
    return _first_reaching(score, 0, "steps")


def seconds_to(score: float) -> Callable[[dict], float | Span]:
    return _first_reaching(score, 1, "seconds")


def spans_of(figure: Figure, results: list[dict | None]) -> list[Span | None]:
    """One span a seed; None where the seed has not been run."""
    read = operator.itemgetter(figure.read) if isinstance(figure.read, str) else figure.read
    values = [None if result is None else read(result) for result in results]
    return [value if value is None or isinstance(value, tuple) else (value, value) for value in values]


def median_of(spans: list[Span | None]) -> Span | None:
    known = [span for span in spans if span]
    return (median(low for low, _ in known), median(high for _, high in known)) if known else None


def ratio_of(over: Span, under: list[Span]) -> Span:
    least, most = max(low for low, _ in under), max(high for _, high in under)
    return over[0] / most if most else inf, over[1] / least if least else inf


def meets(span: Span, target: str) -> bool:
    """A bound meets a target only if every value that it allows does."""
    comparison, limit = target.split()
    return all(COMPARISONS[comparison](end, float(limit)) for end in span)
