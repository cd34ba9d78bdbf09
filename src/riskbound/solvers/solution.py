"""What every solver returns, and the stages of the route that it takes."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum
from typing import Any

import numpy as np

from riskbound.runtime.arrays import Floats


class Status(Enum):
    CONVERGED = "converged"
    ITERATION_LIMIT = "reached its iteration limit"
    STALLED = "could make no more progress"
    IMPRECISE = "ran out of digits"
    UNBOUNDED = "found that there is no optimum"


@dataclass(frozen=True)
class Stage:
    """One algorithm of a route. If it has not converged within its budget, the next takes over."""

    name: str
    budget: float = math.inf  # In the unit of work that its family's `routes.py` states.


@dataclass(frozen=True)
class Solution:
    coef: Floats
    status: Status
    optimality: float  # What the solver compares with its tolerance.
    iterations: int
    state: Any = None  # What else the solver knows at the end, for callers and for warm starts.
    stages: tuple[str, ...] = ()  # The names of those that ran, in order.

    @property
    def converged(self) -> bool:
        return self.status is Status.CONVERGED


CLOSED_FORM = Solution(np.zeros(0), Status.CONVERGED, 0.0, 0)  # Of a fit that took no steps.


def route_name(solutions: Iterable[Solution]) -> str:
    """An estimator's `solver_`: each stage that ran, in the order of first use."""
    return ", ".join(dict.fromkeys(name for each in solutions for name in each.stages))
