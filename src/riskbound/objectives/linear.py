"""A loss of the linear scores θZᵀ, plus a penalty on the slopes."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from riskbound.design.design import Design
from riskbound.objectives.losses import Loss
from riskbound.objectives.objective import Point
from riskbound.objectives.priors import Penalty, QuadraticPenalty
from riskbound.runtime.arrays import Bools, Floats, Ints


class LinearObjective:
    """Parameters are the design's θ, of shape (scores, columns), flattened."""

    def __init__(self, design: Design, loss: Loss, penalty: Penalty | None = None) -> None:
        self.design, self.loss, self.penalty = design, loss, penalty
        self.shape = (loss.n_scores, design.n_columns)
        self.n_parameters = loss.n_scores * design.n_columns
        self._per_scale = 1 / design.scale
        # Rough costs, in multiply-adds: a pass over all the rows, and one row of the Hessian.
        self.sweep_cost = design.n_rows * design.storage.sweep_cost * (2 + loss.n_scores) / 3
        self.hessian_row_cost = design.storage.gram_cost * (loss.n_scores**2 + 1) / 2

    def to_coef(self, theta: Floats) -> Floats:
        """The coefficients in the units of X, of shape (scores, columns), the intercept first."""
        coef = self.design.to_coef(theta.reshape(self.shape))
        if self.loss.shift_invariant and self.design.intercept:
            coef[:, 0] -= coef[:, 0].mean()
        return coef

    def start(self, coef: Floats | None = None) -> Floats:
        """θ for `coef`, or else for the prior's mode with the intercepts of an empty model."""
        theta = np.zeros(self.shape)
        if self.penalty:
            theta[:, self.design.slopes] = self.penalty.mode * self.design.scale
        if self.design.intercept:
            theta[:, 0] = self.loss.best_constants()
        theta = theta.ravel()
        if coef is None:
            return theta
        return theta + self.identified(self.design.to_theta(coef).ravel() - theta)

    def take(self, rows: Ints, factors: Floats) -> "LinearObjective":
        """The objective of some rows, with their weights multiplied by `factors`."""
        return LinearObjective(self.design.take(rows), self.loss.take(rows, factors), self.penalty)

    def at(self, theta: Floats) -> Point:
        curvature = self.loss.new_curvature()
        evaluate = partial(self.loss.evaluate, curvature)
        fused = self.loss.fused_evaluate(curvature)
        value, gradient = self.design.sweep(theta.reshape(self.shape), evaluate, fused)
        return self._penalised(theta, value, gradient, curvature)

    def _penalised(self, theta: Floats, value: float, gradient: Floats, curvature: object) -> Point:
        if self.penalty:
            slopes = self._slopes(theta)
            value += self.penalty.value(slopes) + self.l1_norm(theta)
            gradient[:, self.design.slopes] += self.penalty.gradient(slopes) * self._per_scale
        return Point(theta, value, gradient.ravel(), curvature)

    def size(self, point: Point) -> float:
        # With separated classes and no penalty the value falls towards 0 for ever.
        return point.value + (0.0 if self.penalty else self._least_size)

    @cached_property
    def _least_size(self) -> float:
        return 1e-3 * float(self.loss.weights.mean())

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
        hessian = np.ascontiguousarray(self.loss.assemble(grams))
        blocks = hessian.reshape(self.shape * 2)
        hessian.flat[:: len(hessian) + 1] += self.penalty_diagonal(point.theta).ravel()
        if self.penalty_coupling is not None:
            for k in range(self.shape[0]):
                blocks[k, :, k] += self.penalty_coupling
        if self.loss.shift_invariant:
            columns = np.flatnonzero(self._redundant)
            least = np.abs(np.diag(hessian)).reshape(self.shape)[:, columns].min(axis=0)
            blocks[:, columns, :, columns] += least[:, None, None] / self.shape[0]
        return hessian

    def hessian_product(self, point: Point, precise: bool = True) -> Callable[[Floats], Floats]:
        """Multiplication by the Hessian, less any negative curvature of the penalty.

        Unless `precise`, float32 may be used.
        """
        fused = self.loss.fused_curve(point.curvature, precise)
        curve = partial(self.loss.curve, point.curvature)
        diagonal = np.maximum(self.penalty_diagonal(point.theta), 0)

        def multiply(vector: Floats) -> Floats:
            vector = vector.reshape(self.shape)
            if precise or not fused:
                product = self.design.sweep(vector, curve, fused)[1]
            else:
                size = np.abs(vector).max() + 1e-300  # Keeps float32 in range.
                product = size * self.design.sweep(vector / size, curve, fused)[1]
            product += diagonal * vector
            if self.penalty_coupling is not None:
                product += vector @ self.penalty_coupling
            return product.ravel()

        return multiply

    def is_short(self, step: Floats) -> bool:
        """Whether the step moves no row's score enough to change its curvature much."""
        moves = np.abs(step.reshape(self.shape))
        moves[:, self.design.slopes] *= self.design.reach * self._per_scale
        return bool(moves.sum(axis=1).max() < 0.25)

    def identified(self, step: Floats) -> Floats:
        """The step, less any part that moves all classes alike and so cannot help."""
        if not self.loss.shift_invariant:
            return step
        by_class = step.reshape(self.shape)
        return (by_class - by_class.mean(axis=0) * self._redundant).ravel()

    @cached_property
    def _redundant(self) -> Bools:
        """The columns whose mean over the classes is known, or does not matter."""
        redundant = np.full(self.shape[1], self.loss.shift_invariant)
        if self.penalty and not self.penalty.quadratic:
            redundant[self.design.slopes] = False
        return redundant

    def _grams(self, point: Point, sample: tuple[Ints, Floats] | None, precise: bool) -> Floats:
        def weights_of(rows: Ints) -> Floats:
            weights = self.loss.gram_weights(point.curvature, rows)
            return weights * sample[1][rows] if sample else weights

        return self.design.grams(weights_of, sample[0] if sample else None, precise)

    def _slopes(self, theta: Floats) -> Floats:
        return theta.reshape(self.shape)[:, self.design.slopes] * self._per_scale
