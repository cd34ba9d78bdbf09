"""Objectives with part of the problem taken away: some directions, or some of a row's classes."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from riskbound.objectives.losses import SoftmaxLoss
from riskbound.objectives.objective import Objective, Point
from riskbound.objectives.pairs import with_reference
from riskbound.runtime.arrays import Bools, Floats, Ints

IMPOSSIBLE = -1e200  # An offset whose exponential is 0, and which arithmetic keeps finite.


class Curved(Objective, Protocol):
    def hessian_product(self, point: Point) -> Callable[[Floats], Floats]: ...


class Restricted:
    """The objective on the plane through `origin` that is orthogonal to the columns of `normals`.

    Its parameters are the distances from `origin`. A point's curvature is the unrestricted point.
    The curvature of a `stiff` coordinate may dwarf the rest, so it is kept out of most directions.
    """

    def __init__(
        self, objective: Curved, origin: Floats, normals: Floats, stiff: Bools | None = None
    ) -> None:
        self._objective, self._origin = objective, origin
        self.span = np.linalg.qr(normals, mode="complete")[0][:, normals.shape[1] :]
        if stiff is not None and stiff.any():
            order = np.argsort(~stiff, kind="stable")
            self.span[order] = np.linalg.qr(self.span[order].T).R.T

    def theta(self, distances: Floats) -> Floats:
        return self._origin + self.span @ distances

    def at(self, theta: Floats) -> Point:
        whole = self._objective.at(self.theta(theta))
        return Point(theta, whole.value, whole.gradient @ self.span, whole)

    def size(self, point: Point) -> float:
        return self._objective.size(point.curvature)

    def hessian(self, point: Point) -> Floats:
        return self.span.T @ self._objective.hessian(point.curvature) @ self.span

    def hessian_product(self, point: Point) -> Callable[[Floats], Floats]:
        multiply = self._objective.hessian_product(point.curvature)
        return lambda vector: multiply(self.span @ vector) @ self.span


class LimitingLoss(SoftmaxLoss):
    """The loss in the limit of separation, where each row's `excluded` classes are impossible."""

    def __init__(
        self, labels: Ints, weights: Floats, offset: Floats | None, excluded: Bools
    ) -> None:
        super().__init__(labels, len(excluded), weights, reference=True)
        offsets = np.zeros(excluded.shape)
        offsets[1:] = 0.0 if offset is None else offset
        offsets[excluded] = IMPOSSIBLE
        self.is_fusable = False
        self._every_class = SoftmaxLoss(labels, len(excluded), weights, offsets)

    def evaluate(self, curvature: Floats, rows: slice, scores: Floats) -> float:
        padded = with_reference(scores)
        loss = self._every_class.evaluate(curvature, rows, padded)
        scores[:] = padded[1:]
        return loss
