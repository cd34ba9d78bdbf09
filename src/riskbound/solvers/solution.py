"""What every solver returns."""

from dataclasses import dataclass
from enum import Enum
from typing import Any

from riskbound.runtime.arrays import Floats


class Status(Enum):
    CONVERGED = "converged"
    ITERATION_LIMIT = "reached its iteration limit"
    STALLED = "could make no more progress"
    IMPRECISE = "ran out of digits"
    UNBOUNDED = "found that there is no optimum"


@dataclass(frozen=True)
class Solution:
    coef: Floats
    status: Status
    optimality: float  # What the solver compares with its tolerance.
    iterations: int
    state: Any = None  # What else the solver knows at the end, for callers and for warm starts.

    @property
    def converged(self) -> bool:
        return self.status is Status.CONVERGED
