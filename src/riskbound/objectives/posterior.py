"""Any smooth loss, with a smooth prior on some combinations of its parameters."""

from collections.abc import Callable

import numpy as np

from riskbound.objectives.objective import Objective, Point
from riskbound.objectives.priors import Penalty
from riskbound.runtime.arrays import Floats


class Posterior:
    """The prior is on `slopes` · θ. A point's curvature is the loss's own point."""

    def __init__(self, loss: Objective, penalty: Penalty, slopes: Floats) -> None:
        self._loss, self._penalty, self._slopes = loss, penalty, slopes

    def at(self, theta: Floats) -> Point:
        plain, slopes = self._loss.at(theta), self._slopes @ theta
        gradient = plain.gradient + self._penalty.gradient(slopes) @ self._slopes
        return Point(theta, plain.value + self._penalty.value(slopes), gradient, plain)

    def size(self, point: Point) -> float:
        return self._loss.size(point.curvature) + point.value - point.curvature.value

    def hessian(self, point: Point) -> Floats:
        prior = np.diag(self._penalty.curvature(self._slopes @ point.theta))
        if self._penalty.coupling is not None:
            prior = prior + self._penalty.coupling
        return self._loss.hessian(point.curvature) + self._slopes.T @ prior @ self._slopes

    def hessian_product(self, point: Point) -> Callable[[Floats], Floats]:
        return self.hessian(point).dot
