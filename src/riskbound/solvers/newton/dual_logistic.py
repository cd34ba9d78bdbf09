"""Coordinate ascent on the dual of ridge logistic regression (Yu, Huang and Lin, 2011).

    maximise over α in (0, 1)ⁿ   Σ weight · entropy(α) − ‖w‖² / 2C,   w = C Σ weight · sign · α · x.

A row's α is the probability that it gives the wrong class. Where rows are nearly orthogonal, as in
text, each pass gains about a digit. Near copies are the exception, above all with opposite labels
and a large C: their α must move together. The duality gap gathers in them, so if passes are slow,
the rows with most of it take a Newton step after each. If even that is slow, the method gives up.
The intercept is the multiplier of Σ weight · sign · α = 0, which an augmented Lagrangian enforces.
"""

import math

import numpy as np
from scipy.special import entr, expit, logit

from riskbound.design.row_loops import dot_row_in_turn, row_squares, shuffled
from riskbound.design.sparse import Rows, rows_in_place
from riskbound.objectives.linear import LinearObjective
from riskbound.objectives.losses import LogisticLoss
from riskbound.objectives.objective import Point
from riskbound.runtime.arrays import Floats, Ints
from riskbound.runtime.jit import inlined, jit
from riskbound.runtime.progress import closeness, report_progress
from riskbound.runtime.simd import scatter
from riskbound.runtime.threads import spans, stop_if_cancelled
from riskbound.solvers.forecast import Forecast
from riskbound.solvers.linalg.symmetric import SymmetricSolver
from riskbound.solvers.newton.heavy_rows import sparse_products
from riskbound.solvers.solution import Solution, Status

INTERCEPT_SHARE = 0.03  # The constraint acts as one more column, with this share of a row's ‖x‖²,
INTERCEPT_STEPS = 30.0  # but at least enough to move the intercept by this many Newton steps.
SLOW_PASS = 0.5  # Once a pass has left this share of the gap, each is followed by a Newton step
BLOCK_ROWS = 200  # in this many rows.
STEP_LENGTHS = 0.5 ** np.arange(12)  # The first that gains is taken,
KEPT = 0.05  # and leaves each α at least this share of its distance from either bound.
FINEST = 1e-6  # Of `optimality`. The gap is a difference, and finer ones are lost in rounding.
ROWS_PER_CALL = 2**16  # A call cannot be interrupted.


def ascend_dual(
    objective: LinearObjective, tol: float, max_iter: int, budget: float = math.inf
) -> Solution:
    """An iteration is a pass over the rows. `optimality` is √(2 · duality gap / value).

    It stops once it seems that the optimum would cost more than `budget` further passes.
    """
    dual, goal = _Dual(objective), max(tol, FINEST) ** 2 / 2
    forecast, passes, gap, block_cost = Forecast(budget), 0, math.inf, 0.0
    while True:
        previous, gap = gap, dual.ascend(passes)
        passes += 1
        report_progress(closeness(gap, goal))
        # What a pass sees of the gap is about a pass old by its end.
        near = passes > 1 and gap**2 <= goal * previous
        slow = forecast.is_too_slow(1 + block_cost, gap / goal) or passes >= max_iter
        if near or slow:
            point, optimality = dual.examine()
            done = max(optimality, FINEST) <= tol
            is_stuck = optimality <= FINEST or gap <= goal**2  # Passes cannot see what is left.
            if done or slow or is_stuck:
                status = Status.CONVERGED if done else Status.STALLED
                return Solution(point.theta, status, optimality, passes, point)
        if block_cost or gap > SLOW_PASS * previous:
            block_cost = dual.step_in_block()
        dual.update_intercept()


class _Dual:
    def __init__(self, objective: LinearObjective) -> None:
        design, loss = objective.design, objective.loss
        assert isinstance(loss, LogisticLoss)
        self._objective, self._X, self._C = (
            objective,
            design.storage.matrix,
            1 / objective.plain_ridge,
        )
        self._rows, self._weights = rows_in_place(self._X), loss.weights
        self._norms = self._C * row_squares(self._rows, 0, design.n_rows)
        self._bias = self._coupling = 0.0
        if design.intercept:
            self._bias = float(loss.best_constants()[0])
            curvature = loss.weights.sum() * expit(self._bias) * expit(-self._bias)
            usual = INTERCEPT_SHARE * float(np.median(self._norms))
            self._coupling = max(usual, INTERCEPT_STEPS / curvature)
        self._signed = loss.signed_weights
        self._diagonal = loss.weights * (self._norms + self._coupling)
        self._alpha, self._gaps = np.zeros((2, design.n_rows))
        self._slopes, self._rng = np.zeros(design.n_features), np.random.default_rng(0)

    def ascend(self, passes: int) -> float:
        """One more pass. Returns the gap as it saw it, relative to the value."""
        self._visit(shuffled(np.arange(len(self._alpha)), passes))
        gap = float(self._gaps.sum())
        if passes:  # The rows with most of the gap get a second visit.
            self._visit(self._rng.permutation(np.flatnonzero(self._gaps > gap / len(self._gaps))))
        rough_value = self._ridge + 2 * float(self._alpha @ self._weights)  # Entropy is slow.
        return gap / (rough_value + 1e-300)

    def step_in_block(self) -> float:
        """Move the α of the rows with most of the gap together. Returns the cost, in passes."""
        rows = np.sort(np.argpartition(self._gaps, -min(BLOCK_ROWS, len(self._gaps)))[-BLOCK_ROWS:])
        part, signed, alpha = self._X[rows], self._signed[rows], self._alpha[rows]
        products = (self._C * sparse_products(part) + self._coupling) * signed * signed[:, None]
        margins = signed * (part @ self._slopes + self._bias)
        self._alpha[rows] = _newton_step(products, self._weights[rows], alpha, margins)
        change = signed * (self._alpha[rows] - alpha)
        self._slopes += (self._C * change) @ part
        self._bias += self._coupling * float(change.sum())
        return BLOCK_ROWS * (part.nnz + 2 * BLOCK_ROWS**2) / self._objective.sweep_cost

    def update_intercept(self) -> None:
        self._bias += self._coupling * self._imbalance

    def examine(self) -> tuple[Point, float]:
        """The primal point, and its optimality."""
        design, alpha, imbalance = self._objective.design, self._alpha, self._imbalance
        coef = np.r_[self._bias, self._slopes] if design.intercept else self._slopes
        point = self._objective.at(design.to_theta(coef[None]).ravel())
        # The dual bounds the optimum for this intercept. The best one is no further away than
        # the imbalance over the least curvature that the slopes can leave it.
        dual = self._weights @ _entropy(alpha) - self._ridge - self._bias * imbalance
        curvatures = point.curvature[0]
        hidden = imbalance**2 * (1 + curvatures @ self._norms) / (curvatures.sum() + 1e-300)
        return point, math.sqrt(2 * (abs(point.value - dual) + hidden) / point.value)

    @property
    def _ridge(self) -> float:
        return float(self._slopes @ self._slopes) / (2 * self._C)

    @property
    def _imbalance(self) -> float:
        return float(self._alpha @ self._signed) * self._objective.design.intercept

    def _visit(self, order: Ints) -> None:
        problem = self._rows, (self._signed, self._diagonal), self._C, self._coupling
        state = self._alpha, self._gaps, self._slopes
        for part in spans(len(order), ROWS_PER_CALL):
            stop_if_cancelled()
            self._bias = _pass(*problem, order[part], state, self._bias)


def _newton_step(products: Floats, weights: Floats, alpha: Floats, margins: Floats) -> Floats:
    """A better α for some rows, whose weighted margins move by `products` times its change."""
    inside = np.clip(alpha, 1e-300, 1 - 1e-16)
    roots, gradient = np.sqrt(inside * (1 - inside) / weights), -margins - weights * logit(inside)
    hessian = products * roots * roots[:, None] + np.eye(len(alpha))
    step, entropies = roots * SymmetricSolver(hessian).solve(roots * gradient), _entropy(alpha)
    for length in STEP_LENGTHS:
        moved = np.clip(alpha + length * step, KEPT * alpha, 1 - KEPT * (1 - alpha))
        change = moved - alpha
        if weights @ (_entropy(moved) - entropies) > change @ (margins + products @ change / 2):
            return moved
    return alpha


def _entropy(alpha: Floats) -> Floats:
    return entr(alpha) + entr(1 - alpha)


@inlined
def _best_alpha(margin: float, alpha: float, q_ii: float) -> tuple[float, float]:
    """Solve α′ = expit(−margin − q_ii · (α′ − α)), and estimate the row's part of the gap."""
    # On the root's side of 0 the equation is convex or concave, so Newton's method is safe there.
    side = 1.0 if margin + q_ii * (0.5 - alpha) > 0 else -1.0
    moved, gap = side * max(side * margin, 0.0), 0.0
    for step in range(50):
        odds = math.exp(-abs(moved))
        likelier = 1 / (1 + odds)
        wrong, curvature = likelier * (odds if side > 0 else 1.0), odds * likelier * likelier
        if step == 0:
            gap = (wrong - alpha) ** 2 / (curvature + alpha * (1 - alpha) + 1e-300)
        change = (margin + q_ii * (wrong - alpha) - moved) / (1 + q_ii * curvature)
        if abs(change) < 0.05:
            return wrong - curvature * change, gap
        moved = side * max(side * (moved + change), 0.0)
    return wrong, gap


@jit
def _pass(
    matrix: Rows,
    terms: tuple[Floats, Floats],
    C: float,
    coupling: float,
    order: Ints,
    state: tuple[Floats, Floats, Floats],
    bias: float,
) -> float:
    """Maximise over each row's α in turn, noting its gap. Returns the new intercept."""
    starts, columns, values = matrix
    signed_weights, diagonal = terms
    alpha, gaps, slopes = state
    for k in range(len(order)):
        i, score = order[k], bias + dot_row_in_turn(matrix, order, k, slopes)
        weight = signed_weights[i]
        best, gap = _best_alpha(score if weight > 0 else -score, alpha[i], diagonal[i])
        change, alpha[i] = weight * (best - alpha[i]), best
        scatter(columns, values, starts[i], starts[i + 1], C * change, slopes)
        bias += coupling * change
        gaps[i] = abs(weight) * gap
    return bias
