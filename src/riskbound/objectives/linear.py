"""A loss of the linear scores θZᵀ, plus a penalty on the slopes."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from riskbound.design.design import Design
from riskbound.objectives.losses import Loss
from riskbound.objectives.objective import Point
from riskbound.objectives.priors import Penalty, QuadraticPenalty
from riskbound.runtime.arrays import Bools, Floats, Ints
from riskbound.runtime.threads import spans, stop_if_cancelled

BLOCK_VALUES = 2**19


class LinearObjective:
    """Parameters are the design's θ, of shape (scores, columns), flattened."""

    has_rows = True  # Whether they are in memory.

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

    def positions(self, features: Ints) -> Ints:
        """Where the intercepts and the slopes of these features lie in θ."""
        columns = np.r_[: int(self.design.intercept), features + self.design.intercept]
        return np.arange(self.n_parameters).reshape(self.shape)[:, columns].ravel()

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

    @cached_property
    def is_firm(self) -> bool:
        """Whether a ridge on each slope bounds the curvature from below."""
        penalty = self.penalty
        is_ridge = isinstance(penalty, QuadraticPenalty) and penalty.precision.ndim == 1
        return is_ridge and bool(penalty.precision.all())  # type: ignore[union-attr]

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
        if self.design.is_wild and self.loss.shift_invariant:
            fused, curve = None, partial(_from_likeliest, self.loss, point.curvature)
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

    def curvature_along(self, point: Point, directions: Floats, diagonal: Floats) -> Floats:
        """D · `hessian` · Dᵀ, with the digits that the Hessian, whose diagonal is given, loses."""
        by_class = directions.reshape(-1, *self.shape)
        bent = by_class * self.penalty_diagonal(point.theta)
        if self.penalty_coupling is not None:
            bent += by_class @ self.penalty_coupling
        least = diagonal.reshape(self.shape).min(axis=0) * self._redundant
        bent += by_class.sum(axis=1, keepdims=True) * least / (self.shape[0] + 1)
        return self.loss_along(point, by_class) + bent.reshape(directions.shape) @ directions.T

    def loss_along(self, point: Point, directions: Floats) -> Floats:
        """The loss's part of `curvature_along`, from the scores of the directions."""
        flat, total = directions.reshape(-1, self.shape[1]), np.zeros((len(directions),) * 2)
        for rows in spans(self.design.n_rows, max(16, BLOCK_VALUES // max(flat.shape))):
            stop_if_cancelled()
            moves = (flat @ self.design.block(rows).T).reshape(*directions.shape[:2], -1)
            roots = self.loss.roots(point.curvature, rows, moves)
            total += roots @ roots.T
        return total

    def summed(self, measure: Callable[..., Any], point: Point, argument: Floats) -> Any:
        """`measure(objective, point, argument)`, added up over the parts that the rows are in."""
        return measure(self, point, argument)

    def intercept_equations(self, point: Point, step: Floats) -> tuple[Floats, Floats]:
        """The Hessian in the intercepts, and their part of its product with `step`."""
        moves = self.design.scores(step.reshape(self.shape))
        self.loss.curve(point.curvature, slice(0, self.design.n_rows), moves)
        return self.loss.total_curvature(point.curvature), moves.sum(axis=1)

    def rounding(self, point: Point) -> Floats:
        """A bound, for each column, on the rounding error in the gradient of a log loss."""
        # A row's residual is at most its weight, and at most its loss.
        weights = self.loss.weights
        return self.design.rounding(
            np.sqrt(weights * np.minimum(weights, point.value / len(weights)))
        )

    def is_within_reach(self, step: Floats) -> bool:
        """Whether the step is too short for a probability's linear model to turn negative."""
        return self.is_short(step) or self.longest_move(step) < 0.9

    def longest_move(self, step: Floats) -> float:
        """The most that the step changes the difference between two scores of a row."""
        scores = self.design.scores(step.reshape(self.shape))
        return float((scores.max(axis=0, initial=0) - scores.min(axis=0, initial=0)).max())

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


def _from_likeliest(loss: Loss, probabilities: Floats, rows: slice, scores: Floats) -> float:
    """`loss.curve`, once a shift that a wild row's scores share can cost them no digits."""
    scores -= np.take_along_axis(scores, probabilities[:, rows].argmax(axis=0)[None], axis=0)
    return loss.curve(probabilities, rows, scores)
