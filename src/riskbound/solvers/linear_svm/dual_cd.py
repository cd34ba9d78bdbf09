"""Coordinate descent on the dual of a linear support vector machine (Hsieh and others, 2008).

It is the quickest way when rows are nearly orthogonal, as in wide data, and hopeless when columns
are badly scaled, so it gives up when it is slow. The intercept is the multiplier of the
constraint Σ α · sign = 0, which an augmented Lagrangian enforces.
"""

import itertools
import math
from bisect import bisect

import numpy as np
from scipy.sparse import issparse

from riskbound.design.row_loops import add_row, dense_rows, dot_row, row_squares, shuffled
from riskbound.design.sparse import Rows, compressed_rows
from riskbound.objectives.hinges import Hinge
from riskbound.runtime.arrays import Floats, Ints, Matrix
from riskbound.runtime.jit import jit
from riskbound.runtime.progress import report_progress
from riskbound.runtime.threads import parallel_map, spans, stop_if_cancelled
from riskbound.solvers.linear_svm.primal_dual import PrimalDualPoint, StoppingRule, complete
from riskbound.solvers.newton.conjugate import conjugate_gradients
from riskbound.solvers.solution import Solution, Status

INTERCEPT_SHARE = 0.03  # The constraint acts as one more column, with this share of a row's ‖x‖².
SHRINKING = 3.0  # A row at a bound is shrunk while its gradient is this many times the free rows'.
CHECK_GAIN = 0.03  # All rows are looked at again when the others have gained this factor.
CHEAPEST_SWEEP = 0.03  # In passes: what a sweep costs however few rows it visits.
PLAIN_PASSES = 20  # Enough for nearly orthogonal rows. Conjugate gradients come after,
NEARLY_DONE = 30  # unless sweeps look like finishing within these, since they cost about ten.
SWEEPS_PER_CG = 5  # Sweeps find the free set, and conjugate gradients then minimise over it.
CG_PRODUCTS, CG_RESIDUAL = 40, 0.1  # It ends sooner if this share of the residual is left.
CG_STEP_LENGTHS = 0.4 ** np.arange(8)  # The first that gains, once clipped to the bounds, is taken.
HOPELESS, HOPELESS_PASSES = 0.99, 100  # A relative gap that stays so wide so long will not close.
TASK_VALUES = 2**20
TASKS_PER_CALL = 16  # A call cannot be interrupted.


class DualCoordinateDescent:
    """X must be stored by rows."""

    def __init__(self, X: Matrix, *, intercept: bool) -> None:
        self._X, (n_rows, self._width) = X, X.shape
        self._rows = compressed_rows(X) if issparse(X) else dense_rows(X)
        self._intercept = intercept
        self._task_rows = max(1, TASK_VALUES * n_rows // max(1, len(self._rows[2])))
        self._tasks = spans(n_rows, self._task_rows)
        squares = parallel_map(lambda at: row_squares(self._rows, at.start, at.stop), self._tasks)
        self.squared_norms = np.concatenate(squares)

    def solve(
        self, hinge: Hinge, rule: StoppingRule, budget: float, use_cg: bool = False
    ) -> Solution:
        """Stops once it seems that the optimum is more than `budget` passes away.

        With `use_cg` it calls on conjugate gradients instead, and goes on while there is hope.
        """
        n_rows, rng = len(hinge.signs), np.random.default_rng(0)
        lengths = self.squared_norms[self.squared_norms > 0]
        usual = float(np.median(lengths)) if len(lengths) else 1.0
        coupling = INTERCEPT_SHARE * usual * self._intercept
        curvatures = hinge.weights * (self.squared_norms + coupling) + hinge.diagonal_shift
        terms = (hinge.signs, hinge.weights, 1 / np.maximum(curvatures, 1e-100))
        limits, signed = (
            (hinge.upper_bound, hinge.diagonal_shift, coupling),
            hinge.signs * hinge.weights,
        )
        slopes, alpha, bias = np.zeros(self._width), np.zeros(n_rows), 0.0
        gradient = np.zeros(n_rows)  # Of the dual in each α, when last seen.
        active: Ints = np.arange(n_rows)
        forecast, target = _Forecast(budget), max(1.0, CHECK_GAIN / rule.tol)
        sweeps, hopeless = itertools.count(), True
        while True:
            cg_step = next(sweeps) % SWEEPS_PER_CG == 0 and use_cg and forecast.needs_cg()
            if cg_step:
                bias, rows_read = self._minimise_on_face(hinge, coupling, alpha, slopes, bias)
                forecast.passes += rows_read / n_rows
            order = shuffled(active, rng)
            for part in spans(len(order), TASKS_PER_CALL * self._task_rows):
                stop_if_cancelled()
                state = (alpha, gradient, slopes, bias)
                bias = _sweep(self._rows, terms, limits, order[part], *state)
            bias += coupling * float(alpha @ signed)
            margins = gradient + 1 - hinge.diagonal_shift * alpha
            guess = complete(hinge, bias if self._intercept else None, slopes, alpha, margins)
            report_progress(rule.progress(guess))
            excess = rule.excess(guess)
            slow = forecast.is_too_slow(max(len(active) / n_rows, CHEAPEST_SWEEP), excess)
            if use_cg:
                hopeless &= not guess.duality_gap < HOPELESS * guess.objective
                slow = forecast.passes >= (min(budget, HOPELESS_PASSES) if hopeless else budget)
            if excess <= target or slow or cg_step:
                forecast.passes += 0.5
                if excess <= target <= 1 or slow:
                    point = self._examine(hinge, alpha, bias)
                    if rule.excess(point) <= 1 or slow:
                        return rule.solution(
                            point, Status.ITERATION_LIMIT, math.ceil(forecast.passes)
                        )
                gradient = self._margins(hinge, slopes, bias) - 1 + hinge.diagonal_shift * alpha
                target = max(CHECK_GAIN * excess, min(1.0, 0.7 * excess))
            active = _not_shrunk(alpha, gradient, hinge.upper_bound)

    def _minimise_on_face(
        self, hinge: Hinge, coupling: float, alpha: Floats, slopes: Floats, bias: float
    ) -> tuple[float, int]:
        """Move the free α together (Moré and Toraldo, 1991), as parallel rows need.

        Returns the new intercept, and how many rows were read.
        """
        free = np.flatnonzero((alpha > 0) & (alpha < hinge.upper_bound))
        rows, signs = self._X[free].astype(np.float64, copy=False), hinge.signs[free]
        signed, diagonal_shift = (
            signs * hinge.weights[free],
            hinge.diagonal_shift / hinge.weights[free],
        )
        neg_gradient = signs * (1 - hinge.diagonal_shift * alpha[free]) - rows @ slopes - bias
        inverse = 1 / np.maximum(self.squared_norms[free] + coupling + diagonal_shift, 1e-100)
        products = itertools.count(1)

        def multiply(beta: Floats) -> Floats:
            stop_if_cancelled()
            return rows @ (beta @ rows) + coupling * beta.sum() + diagonal_shift * beta

        def enough(energy: float, share: float, residual: Floats) -> bool:
            return next(products) >= CG_PRODUCTS or share <= CG_RESIDUAL

        step, _ = conjugate_gradients(multiply, inverse.__mul__, neg_gradient, enough)
        for length in CG_STEP_LENGTHS:
            moved = np.clip(alpha[free] + length * step / signed, 0, hinge.upper_bound)
            change = signed * (moved - alpha[free])
            slopes_change, imbalance = change @ rows, change.sum()
            square = (
                slopes_change @ slopes_change + coupling * imbalance**2 + diagonal_shift @ change**2
            )
            if square < 2 * neg_gradient @ change:
                alpha[free], bias = moved, bias + coupling * imbalance
                slopes += slopes_change
                break
        return bias, len(free) * (next(products) + 2)

    def _margins(self, hinge: Hinge, slopes: Floats, bias: float) -> Floats:
        parts = parallel_map(lambda at: _scores(self._rows, at.start, at.stop, slopes), self._tasks)
        return hinge.signs * (np.concatenate(parts) + bias)

    def _examine(self, hinge: Hinge, alpha: Floats, bias: float) -> PrimalDualPoint:
        """The point whose w is exactly the dual weights of α, once that is feasible."""
        alpha = hinge.balanced(alpha) if self._intercept else alpha.copy()
        beta, slopes = alpha * hinge.weights * hinge.signs, np.zeros(self._width)
        for part in spans(len(beta), TASKS_PER_CALL * self._task_rows):
            stop_if_cancelled()
            _add_rows(self._rows, part.start, beta[part], slopes)
        margins = self._margins(hinge, slopes, bias)
        return complete(hinge, bias if self._intercept else None, slopes, alpha, margins)


class _Forecast:
    """Projects the progress of the later half of the passes so far."""

    def __init__(self, budget: float) -> None:
        self._budget, self.passes = budget, 0.0
        self._times: list[float] = []
        self._levels: list[float] = []  # The logarithm of the least excess.

    def is_too_slow(self, cost: float, excess: float) -> bool:
        self.passes += cost
        self._times.append(self.passes)
        self._levels.append(min([math.log(min(max(excess, 1.0), 1e300)), *self._levels[-1:]]))
        if self.passes < max(4.0, self._budget / 20) or self.passes >= self._budget:
            return self.passes >= self._budget
        return self._outlasts(self._budget)

    def needs_cg(self) -> bool:
        spare = NEARLY_DONE - self.passes
        return self.passes > PLAIN_PASSES and (spare <= 0 or self._outlasts(spare))

    def _outlasts(self, more_passes: float) -> bool:
        gain = self._levels[bisect(self._times, self.passes / 2) - 1] - self._levels[-1]
        return self._levels[-1] * self.passes / 2 > gain * more_passes


def _not_shrunk(alpha: Floats, gradient: Floats, upper_bound: float) -> Ints:
    """The rows whose α is free, or may soon be."""
    free = (alpha > 0) & (alpha < upper_bound)
    room = SHRINKING * math.sqrt(gradient**2 @ free / max(1, int(free.sum())))
    return np.flatnonzero(free | np.where(alpha > 0, gradient >= -room, gradient <= room))


@jit
def _sweep(
    matrix: Rows,
    terms: tuple[Floats, ...],
    limits: tuple[float, ...],
    order: Ints,
    alpha: Floats,
    gradient: Floats,
    slopes: Floats,
    bias: float,
) -> float:
    """Minimise over each row's α in turn, noting its gradient. Returns the new intercept."""
    signs, weights, rates = terms
    upper_bound, diagonal_shift, coupling = limits
    for i in order:
        gradient[i] = signs[i] * (dot_row(matrix, i, slopes) + bias) - 1 + diagonal_shift * alpha[i]
        new = min(upper_bound, max(0.0, alpha[i] - rates[i] * gradient[i]))
        if new != alpha[i]:
            change = signs[i] * weights[i] * (new - alpha[i])
            add_row(matrix, i, change, slopes)
            bias += coupling * change
            alpha[i] = new
    return bias


@jit
def _scores(matrix: Rows, first: int, last: int, slopes: Floats) -> Floats:
    scores = np.empty(last - first)
    for i in range(first, last):
        scores[i - first] = dot_row(matrix, i, slopes)
    return scores


@jit
def _add_rows(matrix: Rows, first: int, weights: Floats, total: Floats) -> None:
    for i in range(len(weights)):
        if weights[i]:
            add_row(matrix, first + i, weights[i], total)
