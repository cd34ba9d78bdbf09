"""A loss of the linear scores θZᵀ, plus a penalty on the slopes: all but the sums over the rows.

`LinearObjective` finds those sums in memory, and `PartitionedObjective` over partitions.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property

import numpy as np

from riskbound.design.coordinates import Coordinates
from riskbound.objectives.losses import Loss
from riskbound.objectives.objective import Point
from riskbound.objectives.priors import Penalty, QuadraticPenalty
from riskbound.runtime.arrays import Bools, Floats, Ints

SHORT_MOVE = 0.25  # Of a score. It changes the row's curvature by a factor of e^¼ at most.


class PenalisedObjective(ABC):
    """Parameters are the design's θ, of shape (scores, columns), flattened."""

    sweep_cost: float  # Of a pass over the rows that are in memory, in multiply-adds.

    def __init__(self, design: Coordinates, loss: Loss, penalty: Penalty | None) -> None:
        """`loss` may be that of a sample, if its weights add up to each class's total."""
        self.design, self._loss, self.penalty = design, loss, penalty
        self.shape = (loss.n_scores, design.n_columns)
        self.n_parameters = loss.n_scores * design.n_columns
        self.is_shift_invariant = loss.shift_invariant
        self._per_scale = 1 / design.scale

    @abstractmethod
    def at(self, theta: Floats) -> Point: ...

    @abstractmethod
    def hessian_product(self, point: Point) -> Callable[[Floats], Floats]:
        """Multiplication by the Hessian, less any negative curvature of the penalty."""

    @abstractmethod
    def traces(self, point: Point) -> Floats:
        """How curved the loss is over all its scores: in each row, or else in total."""

    @abstractmethod
    def loss_along(self, point: Point, directions: Floats) -> Floats:
        """The loss's part of `curvature_along`, from the scores of the directions."""

    @abstractmethod
    def intercept_equations(self, point: Point, step: Floats) -> tuple[Floats, Floats]:
        """The Hessian in the intercepts, and their part of its product with `step`."""

    @abstractmethod
    def rounding(self, point: Point) -> Floats:
        """A bound, for each column, on the rounding error in the gradient of a log loss."""

    @abstractmethod
    def longest_move(self, step: Floats) -> float:
        """The most that the step changes the difference between two scores of a row."""

    @abstractmethod
    def _grams(self, point: Point, sample: tuple[Ints, Floats] | None, precise: bool) -> Floats: ...

    @cached_property
    def mean_weight(self) -> float:
        return float(self._loss.weights.sum()) / self.design.n_rows

    def to_coef(self, theta: Floats) -> Floats:
        """The coefficients in the units of X, of shape (scores, columns), the intercept first."""
        coef = self.design.to_coef(theta.reshape(self.shape))
        if self.is_shift_invariant and self.design.intercept:
            coef[:, 0] -= coef[:, 0].mean()
        return coef

    def start(self, coef: Floats | None = None) -> Floats:
        """θ for `coef`, or else for the prior's mode with the intercepts of an empty model."""
        theta = np.zeros(self.shape)
        if self.penalty:
            theta[:, self.design.slopes] = self.penalty.mode * self.design.scale
        if self.design.intercept:
            theta[:, 0] = self._loss.best_constants()
        theta = theta.ravel()
        if coef is None:
            return theta
        return theta + self.identified(self.design.to_theta(coef).ravel() - theta)

    def positions(self, features: Ints) -> Ints:
        """Where the intercepts and the slopes of these features lie in θ."""
        columns = np.r_[: int(self.design.intercept), features + self.design.intercept]
        return np.arange(self.n_parameters).reshape(self.shape)[:, columns].ravel()

    def size(self, point: Point) -> float:
        # With separated classes and no penalty the value falls towards 0 for ever.
        return point.value + (0.0 if self.penalty else 1e-3 * self.mean_weight)

    @cached_property
    def l1(self) -> Floats | None:
        """The weight of each |θ| in the objective, if there is such a term."""
        if not self.penalty or self.penalty.l1 is None:
            return None
        weights = np.zeros(self.shape)
        weights[:, self.design.slopes] = self.penalty.l1 * self._per_scale
        return weights.ravel()

    @cached_property
    def plain_ridge(self) -> float:
        """λ if the penalty is ½ λ ‖slopes‖², and else 0."""
        penalty = self.penalty
        if not isinstance(penalty, QuadraticPenalty) or not penalty.quadratic or penalty.mode.any():
            return 0.0
        precision = penalty.precision
        alike = precision.ndim == 1 and len(precision) and precision.min() == precision.max()
        return float(precision[0]) if alike else 0.0

    @cached_property
    def has_ridge(self) -> bool:
        """Whether a ridge on each slope bounds the curvature from below."""
        penalty = self.penalty
        is_ridge = isinstance(penalty, QuadraticPenalty) and penalty.precision.ndim == 1
        return is_ridge and bool(penalty.precision.all())  # type: ignore[union-attr]

    @cached_property
    def ridge(self) -> Floats:
        """For each column, the curvature that a quadratic penalty gives it."""
        return self.penalty_diagonal(np.zeros(self.shape))[0]

    @cached_property
    def row_length(self) -> float:
        """The mean of ‖z‖² over the slopes, each divided by its ridge. It is infinite with none."""
        if not self.has_ridge:
            return math.inf
        return float((self.design.reach > 0) @ (1 / self.ridge[self.design.slopes]))

    def loss_at(self, point: Point) -> float:
        """The value without the penalty."""
        if not self.penalty:
            return point.value
        return (
            point.value - self.penalty.value(self._slopes(point.theta)) - self.l1_norm(point.theta)
        )

    def l1_norm(self, theta: Floats) -> float:
        return 0.0 if self.l1 is None else float(self.l1 @ np.abs(theta))

    def penalty_diagonal(self, theta: Floats) -> Floats:
        """The diagonal of the penalty's Hessian in θ, of shape (scores, columns)."""
        diagonal = np.zeros(self.shape)
        if self.penalty:
            curvature = self.penalty.curvature(self._slopes(theta))
            diagonal[:, self.design.slopes] = curvature * self._per_scale**2
        return diagonal

    @cached_property
    def penalty_coupling(self) -> Floats | None:
        """The rest of the penalty's Hessian in the θ of one class, if there is any."""
        if not self.penalty or (coupling := self.penalty.coupling) is None:
            return None
        padding = (int(self.design.intercept), 0)
        return np.pad(coupling * np.outer(self._per_scale, self._per_scale), padding)

    def hessian(
        self, point: Point, sample: tuple[Ints, Floats] | None = None, precise: bool = True
    ) -> Floats:
        """The Hessian, or its estimate from a `sample`: some rows, and a factor for every row.

        Directions that `identified` removes are given a curvature, so that it can be inverted.
        """
        grams = self._grams(point, sample, precise)
        hessian = np.ascontiguousarray(self._loss.assemble(grams))
        blocks = hessian.reshape(self.shape * 2)
        hessian.flat[:: len(hessian) + 1] += self.penalty_diagonal(point.theta).ravel()
        if self.penalty_coupling is not None:
            for k in range(self.shape[0]):
                blocks[k, :, k] += self.penalty_coupling
        if self.is_shift_invariant:
            columns = np.flatnonzero(self._redundant)
            least = np.abs(np.diag(hessian)).reshape(self.shape)[:, columns].min(axis=0)
            blocks[:, columns, :, columns] += least[:, None, None] / self.shape[0]
        return hessian

    def curvature_along(self, point: Point, directions: Floats, diagonal: Floats) -> Floats:
        """D · `hessian` · Dᵀ, with the digits that the Hessian, whose diagonal is given, loses."""
        by_class = directions.reshape(-1, *self.shape)
        products = by_class * self.penalty_diagonal(point.theta)
        if self.penalty_coupling is not None:
            products += by_class @ self.penalty_coupling
        least = diagonal.reshape(self.shape).min(axis=0) * self._redundant
        products += by_class.sum(axis=1, keepdims=True) * least / (self.shape[0] + 1)
        return self.loss_along(point, by_class) + products.reshape(directions.shape) @ directions.T

    def is_within_reach(self, step: Floats) -> bool:
        """Whether the step is too short for a probability's linear model to turn negative."""
        return self.is_short(step) or self.longest_move(step) < 0.9

    def is_short(self, step: Floats) -> bool:
        """Whether the step moves no row's score enough to change its curvature much."""
        moves = np.abs(step.reshape(self.shape))
        moves[:, self.design.slopes] *= self.design.reach * self._per_scale
        return bool(moves.sum(axis=1).max() < SHORT_MOVE)

    def identified(self, step: Floats) -> Floats:
        """The step, less any part that moves all classes alike and so cannot help."""
        if not self.is_shift_invariant:
            return step
        by_class = step.reshape(self.shape)
        return (by_class - by_class.sum(axis=0) * self._redundant / len(by_class)).ravel()

    @cached_property
    def _redundant(self) -> Bools:
        """The columns whose mean over the classes is known, or does not matter."""
        redundant = np.full(self.shape[1], self.is_shift_invariant)
        if self.penalty and not self.penalty.quadratic:
            redundant[self.design.slopes] = False
        return redundant

    def _penalised(self, theta: Floats, value: float, gradient: Floats, curvature: object) -> Point:
        if self.penalty:
            value += self.penalty.add_to(theta.reshape(self.shape), self._per_scale, gradient)
            value += self.l1_norm(theta)
        return Point(theta, value, gradient.ravel(), curvature)

    def _slopes(self, theta: Floats) -> Floats:
        return theta.reshape(self.shape)[:, self.design.slopes] * self._per_scale
