"""The settings of the two selection rules."""

import math
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

_LARGEST_COUNT = 2**31 - 2  # the tree counts in 32 bits


@dataclass(frozen=True, slots=True)
class Gumbel:
    """Sequential halving over actions drawn without replacement (Danihelka et al., ICLR 2022)."""

    simulations: int
    max_considered: int = 16  # root actions in the first round
    noise: float = 1.0  # scale of the Gumbel noise; 0 makes the search deterministic
    min_q_range: float = 1e-8  # a node's q values are rescaled by their range, or by this if it is larger
    leaves_per_call: int = 1  # most leaves of one root in a model call

    def __post_init__(self) -> None:
        _check_counts(self, "simulations", "max_considered", "leaves_per_call")
        _check_positive(self, "min_q_range")
        if not 0 <= _number(self, "noise") < math.inf:
            raise ValueError(f"Gumbel.noise must be finite and at least 0, not {self.noise}")


@dataclass(frozen=True, slots=True)
class PUCT:
    """MuZero's upper confidence rule, with Dirichlet noise at the root."""

    simulations: int
    noise: float = 0.25  # the Dirichlet sample's share of the root's prior
    min_q_range: float = 1e-8  # a node's q values are rescaled by their range, or by this if it is larger
    concentration: float = 0.3  # the Dirichlet parameter of each legal action

    def __post_init__(self) -> None:
        _check_counts(self, "simulations")
        _check_positive(self, "min_q_range", "concentration")
        if not 0 <= _number(self, "noise") <= 1:
            raise ValueError(f"PUCT.noise must be between 0 and 1, not {self.noise}")


def _number(rule: object, name: str, kind: Any = Real) -> float:
    value = getattr(rule, name)
    # The abstract check is slow, and agents build a rule for each search.
    if type(value) is int or (type(value) is float and kind is Real):
        return value
    if isinstance(value, bool) or not isinstance(value, kind):
        noun = "an integer" if kind is Integral else "a number"
        raise TypeError(f"{type(rule).__name__}.{name} must be {noun}, not {value!r}")
    return value


def _check_counts(rule: object, *names: str) -> None:
    for name in names:
        if not 1 <= (value := _number(rule, name, Integral)) <= _LARGEST_COUNT:
            raise ValueError(f"{type(rule).__name__}.{name} must be from 1 to {_LARGEST_COUNT}, not {value}")


def _check_positive(rule: object, *names: str) -> None:
    for name in names:
        if not 0 < (value := _number(rule, name)) < math.inf:
            raise ValueError(f"{type(rule).__name__}.{name} must be finite and above 0, not {value}")
