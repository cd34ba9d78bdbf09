"""What estimates, tests and intervals need to know of a model."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any, Generic, TypeVar

import numpy as np

from riskbound.inference.columns import Basis
from riskbound.inference.cone import Cone
from riskbound.inference.sample import PartitionedSample, Sample
from riskbound.objectives.objective import Point
from riskbound.objectives.restricted import Curved
from riskbound.runtime.arrays import Floats
from riskbound.solvers.newton.descent import Step, newton
from riskbound.solvers.newton.exact import bounded_direction
from riskbound.solvers.solution import Solution

TOLERANCE = 1e-8
MAX_ITERATIONS = 200

Rows = TypeVar("Rows", bound=Sample | PartitionedSample, covariant=True)


class Likelihood(ABC, Generic[Rows]):
    """A function of a flat θ, whose slopes are on the columns of the basis.

    Methods that take a `cone` give their limits as θ runs off inside it.
    """

    def __init__(self, sample: Rows, basis: Basis) -> None:
        self.sample, self.basis = sample, basis

    @cached_property
    @abstractmethod
    def contrasts(self) -> Floats:
        """The matrix that takes θ to the coefficients."""

    def terms(self, columns: list[str], classes: list[Any]) -> list[str]:
        """The names of the coefficients; of one class's, if each has its own."""
        return [columns[j] for j in self.basis.kept]

    @abstractmethod
    def lift(self, vectors: Floats) -> Floats:
        """From columns of weights on the basis's slopes, those on each set of slopes in θ."""

    @abstractmethod
    def objective(self, cone: Cone | None = None) -> Curved:
        """Minus the log likelihood. Its Hessian is the observed information."""

    def start(self) -> Floats:
        return np.zeros(len(self.contrasts))

    def approach(self, start: Floats | None, max_iter: int) -> Solution:
        """Head for the maximum, which need not exist."""
        return self.descend(self.objective(), self.start() if start is None else start, max_iter)

    def descend(self, objective: Curved, theta: Floats, max_iter: int) -> Solution:
        """A wild row holds the steps short until it is fitted, so their size then shows nothing."""
        plain, is_wild = bounded_direction(objective), self.basis.design.is_wild

        def direction(point: Point) -> Step:
            return plain(point)._replace(trusted=not is_wild, may_extend=is_wild)

        return newton(objective, theta, direction, TOLERANCE, max_iter)

    @abstractmethod
    def cone(self, theta: Floats) -> Cone:
        """The directions in which it never falls. They are found sooner from a good θ."""

    @abstractmethod
    def fitted(self, theta: Floats, cone: Cone | None = None) -> Floats:
        """The probabilities, of shape (classes, rows)."""

    @abstractmethod
    def scores(self, theta: Floats, cone: Cone | None = None) -> Callable[[slice], Floats]:
        """For some rows, what one copy of each adds to the log likelihood's gradient in θ."""

    @abstractmethod
    def null_value(self) -> float:
        """The least value of the objective with no slopes."""

    def _null_with_intercepts(self) -> float:
        totals = self.sample.class_totals
        return -float(totals @ np.log(totals / totals.sum()))
