"""A penalised loss of linear scores, over rows in memory. A point keeps each row's curvature."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from riskbound.design.design import Design
from riskbound.design.panels import Panels, panel_cost
from riskbound.objectives.losses import LogisticLoss, Loss, SoftmaxLoss
from riskbound.objectives.objective import Point
from riskbound.objectives.penalised import PenalisedObjective
from riskbound.objectives.priors import Penalty, QuadraticPenalty
from riskbound.runtime.arrays import Floats, Ints
from riskbound.runtime.threads import spans, stop_if_cancelled

BLOCK_VALUES = 2**19
MOST_KEPT = 2**24  # Values in a float32 copy of Z, which is 64 MB.
# Of the design's generous bound. What is taken for rounding is left out of a duality gap.
LIKELY_ROUNDING = 0.02
# A column that reaches this many deviations from its mean may owe its variance to a few rows.
SPIKY = 12.0
FLOAT32_ROUNDING = 1e-6


class LinearObjective(PenalisedObjective):
    design: Design

    def __init__(self, design: Design, loss: Loss, penalty: Penalty | None = None) -> None:
        super().__init__(design, loss, penalty)
        self.loss, matrix = loss, design.storage.matrix
        self.is_fused = loss.is_fusable and isinstance(matrix, np.ndarray) and matrix.size > 0
        self._is_by_rows = self.is_fused and matrix.flags.c_contiguous
        # Rough costs, in multiply-adds: a pass over all the rows, and one row of the Hessian.
        self.sweep_cost = design.n_rows * design.storage.sweep_cost * (2 + loss.n_scores) / 3
        self.hessian_row_cost = design.storage.gram_cost * (loss.n_scores**2 + 1) / 2

    @cached_property
    def quickest_pass(self) -> float:
        """The cost of a pass, in float32 if there is one."""
        if not self.has_float32_pass:
            return self.sweep_cost
        return self.design.n_rows * panel_cost(self.design.n_columns, self.shape[0])

    @property
    def has_float32_pass(self) -> bool:
        """With one score, packing the rows anew for each pass would cost more than it saves."""
        return self.is_fused and (self.shape[0] > 1 or self.may_keep_float32)

    @property
    def may_keep_float32(self) -> bool:
        return self.design.n_rows * self.design.n_columns <= MOST_KEPT

    @cached_property
    def leverage(self) -> Floats | None:
        """A cheap stand-in for each row's, so that a sample keeps the rows with rare features.

        It is None if no column is spiky.
        """
        return 1 + self.design.squared_norms(self._relevance) if self.is_spiky else None

    @property
    def is_spiky(self) -> bool:
        return bool((self.design.reach * self._relevance > SPIKY * self.design.scale).any())

    @cached_property
    def _relevance(self) -> Floats:
        """A column counts for little if the penalty, not the data, sets its curvature."""
        from_data = self.mean_weight * self.design.n_rows / max(4, self.shape[0])
        return np.sqrt(from_data / (from_data + np.abs(self.ridge[self.design.slopes])))

    def take(self, rows: Ints, factors: Floats) -> "LinearObjective":
        """The objective of some rows, with their weights multiplied by `factors`."""
        return LinearObjective(self.design.take(rows), self.loss.take(rows, factors), self.penalty)

    def with_features(self, features: Ints) -> "LinearObjective":
        """The objective of some features. The penalty must be quadratic, and couple none."""
        assert isinstance(self.penalty, QuadraticPenalty)
        design, penalty = self.design.with_features(features), self.penalty.take(features)
        return LinearObjective(design, self.loss, penalty)

    def at(self, theta: Floats) -> Point:
        loss, by_class = self.loss, theta.reshape(self.shape)
        curvature = loss.new_curvature()
        if isinstance(loss, LogisticLoss) and self._is_by_rows:
            sums = self.design.fused_sweep(by_class, partial(loss.on_rows, curvature))
        elif isinstance(loss, SoftmaxLoss) and self.is_fused:
            sums = self.panels.sweep(by_class, partial(loss.on_panels, curvature))
        else:
            sums = self.design.sweep(by_class, partial(loss.evaluate, curvature))
        return self._penalised(theta, *sums, curvature)

    @cached_property
    def panels(self) -> Panels:
        return Panels(self.design.dense_rows, self.shape, np.float64, kept=False)

    def hessian_product(self, point: Point) -> Callable[[Floats], Floats]:
        loss = self.loss
        sweep: Callable[..., tuple[float, Floats]] = self.design.sweep
        curve: Callable[..., float] = partial(loss.curve, point.curvature)
        if self.design.is_wild and loss.shift_invariant:
            curve = partial(_from_likeliest, loss, point.curvature)
        elif isinstance(loss, SoftmaxLoss) and self.is_fused:
            sweep, curve = self.panels.sweep, partial(loss.curve_on_panels, point.curvature)
        diagonal = np.maximum(self.penalty_diagonal(point.theta), 0)

        def multiply(vector: Floats) -> Floats:
            vector = vector.reshape(self.shape)
            product = sweep(vector, curve)[1]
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
        moves: Floats = np.zeros((self.shape[0], 1))
        if step.any():
            moves = self.design.scores(step.reshape(self.shape))
            self.loss.curve(point.curvature, slice(0, self.design.n_rows), moves)
        return self.loss.total_curvature(point.curvature), moves.sum(axis=1)

    def rounding(self, point: Point) -> Floats:
        # A row's residual is at most its weight, and at most its loss.
        weights = self.loss.weights
        sizes = np.sqrt(weights * np.minimum(weights, point.value / len(weights)))
        return LIKELY_ROUNDING * self.design.rounding(sizes)

    def longest_move(self, step: Floats) -> float:
        scores = self.design.scores(step.reshape(self.shape))
        return float((scores.max(axis=0, initial=0) - scores.min(axis=0, initial=0)).max())

    def _grams(self, point: Point, sample: tuple[Ints, Floats] | None, precise: bool) -> Floats:
        def weights_of(rows: Ints) -> Floats:
            weights = self.loss.gram_weights(point.curvature, rows)
            return weights * sample[1][rows] if sample else weights

        return self.design.grams(weights_of, sample[0] if sample else None, precise)


class Float32Objective(LinearObjective):
    """The same objective of dense rows, with its passes in float32, which take half the time."""

    def at(self, theta: Floats) -> Point:
        curvature = self.loss.new_curvature(np.float32)
        fused = partial(self.loss.on_panels, curvature)
        sums = self.panels.sweep(theta.reshape(self.shape), fused)
        point = self._penalised(theta, *sums, curvature)
        point.rounding = FLOAT32_ROUNDING
        return point

    @cached_property
    def panels(self) -> Panels:
        return Panels(self.design.dense_rows, self.shape, np.float32, kept=self.may_keep_float32)


def _from_likeliest(loss: Loss, probabilities: Floats, rows: slice, scores: Floats) -> float:
    """`loss.curve`, once a shift that a wild row's scores share can cost them no digits."""
    scores -= np.take_along_axis(scores, probabilities[:, rows].argmax(axis=0)[None], axis=0)
    return loss.curve(probabilities, rows, scores)
