"""X as it was given, for the quick methods, which need no standardised design."""

from functools import cached_property

import numpy as np
from scipy.sparse import issparse

from riskbound.design.row_loops import add_row, dense_rows, dot_row, row_squares
from riskbound.design.sparse import Rows, compressed_rows
from riskbound.objectives.hinges import Hinge
from riskbound.runtime.arrays import Floats, Matrix
from riskbound.runtime.jit import jit
from riskbound.runtime.threads import parallel_map, spans, stop_if_cancelled
from riskbound.solvers.linear_svm.primal_dual import PrimalDualPoint, allowing_for, complete

LARGEST_SQUARE = 1e60  # Of a row. No product of a few such numbers overflows.
SCORE_ROUNDING = 1e-15  # Of the sum of the sizes of a score's terms.
UNNOTICED = 0.01  # Rounding that could add only this share to a duality gap is not measured.
TASK_VALUES = 2**20
TASKS_PER_CALL = 16  # A call cannot be interrupted.


class RawRows:
    """X must be stored by rows."""

    def __init__(self, X: Matrix, *, intercept: bool) -> None:
        self.X, self.intercept, (self.n_rows, self.width) = X, intercept, X.shape
        self.rows = compressed_rows(X) if issparse(X) else dense_rows(X)
        task_rows = max(1, TASK_VALUES * self.n_rows // max(1, X.size))
        self._tasks, self.call_rows = spans(self.n_rows, task_rows), TASKS_PER_CALL * task_rows
        squares = parallel_map(lambda at: row_squares(self.rows, at.start, at.stop), self._tasks)
        self.squared_norms = np.concatenate(squares)
        self.is_moderate = bool(1 / LARGEST_SQUARE < self.squared_norms.max() < LARGEST_SQUARE)

    @cached_property
    def usual_squared_norm(self) -> float:
        return float(np.median(self.squared_norms[self.squared_norms > 0]))

    def margins(self, hinge: Hinge, slopes: Floats, bias: float) -> Floats:
        margins = np.empty(self.n_rows)

        def fill(at: slice) -> None:
            fill_margins(self.rows, at.start, hinge.signs[at], slopes, bias, margins[at])

        parallel_map(fill, self._tasks)
        return hinge.offset(margins)

    def examine(
        self, hinge: Hinge, bias: float, slopes: Floats | None = None, alpha: Floats | None = None
    ) -> PrimalDualPoint:
        """The point for w and α. If one of the two is not given, it is derived from the other."""
        if slopes is not None:
            margins = self.margins(hinge, slopes, bias)
        alpha = hinge.alpha_at(margins) if alpha is None else alpha
        alpha = hinge.balanced(alpha) if self.intercept else alpha
        beta, dual_weights = alpha * hinge.weights * hinge.signs, np.zeros(self.width)
        for part in spans(len(beta), self.call_rows):
            stop_if_cancelled()
            _add_rows(self.rows, part.start, beta[part], dual_weights)
        if slopes is None:
            slopes, margins = dual_weights, self.margins(hinge, dual_weights, bias)
        residual, intercept = slopes - dual_weights, bias if self.intercept else None
        return complete(hinge, intercept, slopes, alpha, margins, float(residual @ residual))

    def despite_rounding(self, hinge: Hinge, point: PrimalDualPoint) -> PrimalDualPoint:
        """The point with a gap that holds for scores found from X, where large terms may cancel."""
        sizes, bias = np.abs(point.slopes), abs(point.intercept)
        errors = SCORE_ROUNDING * (np.sqrt(self.squared_norms * (sizes @ sizes)) + bias)
        near = np.flatnonzero(~(point.margins > 1 + errors))
        if hinge.weights[near] @ errors[near] < UNNOTICED * point.duality_gap / hinge.C:
            return point
        errors[:] = 0.0
        for part in spans(len(near), self.call_rows // TASKS_PER_CALL):
            errors[near[part]] = SCORE_ROUNDING * (abs(self.X[near[part]]) @ sizes + bias)
        return allowing_for(errors, hinge, point)


@jit
def fill_margins(
    matrix: Rows, first: int, signs: Floats, slopes: Floats, bias: float, margins: Floats
) -> None:
    for i in range(len(margins)):
        margins[i] = signs[i] * (dot_row(matrix, first + i, slopes) + bias)


@jit
def _add_rows(matrix: Rows, first: int, weights: Floats, total: Floats) -> None:
    for i in range(len(weights)):
        if weights[i]:
            add_row(matrix, first + i, weights[i], total)
