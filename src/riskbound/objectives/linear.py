"""A penalised loss of linear scores, over rows in memory. A point keeps each row's curvature."""

from collections.abc import Callable
from functools import partial

import numpy as np

from riskbound.design.design import Design
from riskbound.objectives.losses import Loss
from riskbound.objectives.objective import Point
from riskbound.objectives.penalised import PenalisedObjective
from riskbound.objectives.priors import Penalty
from riskbound.runtime.arrays import Floats, Ints
from riskbound.runtime.threads import spans, stop_if_cancelled

BLOCK_VALUES = 2**19


class LinearObjective(PenalisedObjective):
    design: Design

    def __init__(self, design: Design, loss: Loss, penalty: Penalty | None = None) -> None:
        super().__init__(design, loss, penalty)
        self.loss = loss
        # Rough costs, in multiply-adds: a pass over all the rows, and one row of the Hessian.
        self.sweep_cost = design.n_rows * design.storage.sweep_cost * (2 + loss.n_scores) / 3
        self.hessian_row_cost = design.storage.gram_cost * (loss.n_scores**2 + 1) / 2

    def take(self, rows: Ints, factors: Floats) -> "LinearObjective":
        """The objective of some rows, with their weights multiplied by `factors`."""
        return LinearObjective(self.design.take(rows), self.loss.take(rows, factors), self.penalty)

    def at(self, theta: Floats) -> Point:
        curvature = self.loss.new_curvature()
        evaluate = partial(self.loss.evaluate, curvature)
        fused = self.loss.fused_evaluate(curvature)
        value, gradient = self.design.sweep(theta.reshape(self.shape), evaluate, fused)
        return self._penalised(theta, value, gradient, curvature)

    def hessian_product(self, point: Point, precise: bool = True) -> Callable[[Floats], Floats]:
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

    def traces(self, point: Point) -> Floats:
        return self.loss.traces(point.curvature)

    def loss_along(self, point: Point, directions: Floats) -> Floats:
        flat, total = directions.reshape(-1, self.shape[1]), np.zeros((len(directions),) * 2)
        for rows in spans(self.design.n_rows, max(16, BLOCK_VALUES // max(flat.shape))):
            stop_if_cancelled()
            moves = (flat @ self.design.block(rows).T).reshape(*directions.shape[:2], -1)
            roots = self.loss.roots(point.curvature, rows, moves)
            total += roots @ roots.T
        return total

    def intercept_equations(self, point: Point, step: Floats) -> tuple[Floats, Floats]:
        moves = self.design.scores(step.reshape(self.shape))
        self.loss.curve(point.curvature, slice(0, self.design.n_rows), moves)
        return self.loss.total_curvature(point.curvature), moves.sum(axis=1)

    def rounding(self, point: Point) -> Floats:
        # A row's residual is at most its weight, and at most its loss.
        weights = self.loss.weights
        return self.design.rounding(
            np.sqrt(weights * np.minimum(weights, point.value / len(weights)))
        )

    def longest_move(self, step: Floats) -> float:
        scores = self.design.scores(step.reshape(self.shape))
        return float((scores.max(axis=0, initial=0) - scores.min(axis=0, initial=0)).max())

    def _grams(self, point: Point, sample: tuple[Ints, Floats] | None, precise: bool) -> Floats:
        def weights_of(rows: Ints) -> Floats:
            weights = self.loss.gram_weights(point.curvature, rows)
            return weights * sample[1][rows] if sample else weights

        return self.design.grams(weights_of, sample[0] if sample else None, precise)


def _from_likeliest(loss: Loss, probabilities: Floats, rows: slice, scores: Floats) -> float:
    """`loss.curve`, once a shift that a wild row's scores share can cost them no digits."""
    scores -= np.take_along_axis(scores, probabilities[:, rows].argmax(axis=0)[None], axis=0)
    return loss.curve(probabilities, rows, scores)
