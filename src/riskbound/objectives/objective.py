"""What Newton's method needs to know of the function that it minimises."""

from dataclasses import dataclass
from typing import Any, Protocol

from riskbound.runtime.arrays import Floats

ROUNDING = 1e-14  # Of a value that was found in float64.


@dataclass(slots=True)
class Point:
    """An objective evaluated at one flat vector of parameters."""

    theta: Floats
    value: float
    gradient: Floats  # Of the smooth part.
    curvature: Any = None  # Whatever the objective needs to find its second derivatives here.
    rounding: float = ROUNDING  # Relative changes in the value below this are noise.


class Objective(Protocol):
    def at(self, theta: Floats) -> Point: ...

    def hessian(self, point: Point) -> Floats: ...

    def size(self, point: Point) -> float:
        """The positive quantity to which tolerances on the value are relative."""
