"""Coordinate ascent on the dual of ridge logistic regression (Yu, Huang and Lin, 2011).

    maximise over α in (0, 1)ⁿ   Σ weight · entropy(α) − ‖w‖² / 2C,   w = C Σ weight · sign · α · x.

A row's α is the probability that it gives the wrong class. Where rows are nearly orthogonal, as in
text, each pass gains about a digit. Elsewhere it is hopeless, so it gives up as soon as it is slow.
The intercept is the multiplier of Σ weight · sign · α = 0, which an augmented Lagrangian enforces.
"""

import math

import numpy as np
from scipy.special import entr, expit

from riskbound.design.row_loops import row_squares, shuffled
from riskbound.design.sparse import Rows, rows_in_place
from riskbound.objectives.linear import LinearObjective
from riskbound.objectives.losses import LogisticLoss
from riskbound.runtime.arrays import Floats, Ints
from riskbound.runtime.jit import inlined, jit
from riskbound.runtime.progress import closeness, report_progress
from riskbound.runtime.simd import element, prefetch, scatter
from riskbound.runtime.threads import spans, stop_if_cancelled
from riskbound.solvers.solution import Solution, Status

INTERCEPT_SHARE = 0.03  # The constraint acts as one more column, with this share of a row's ‖x‖²,
INTERCEPT_STEPS = 30.0  # but at least enough to move the intercept by this many Newton steps.
AHEAD = 2  # Rows are fetched this many visits before their turn.
WINDOW = 2  # It goes on while this many passes
WINDOW_GAIN = 0.2  # leave at most this share of the duality gap.
FINEST = 1e-6  # Of `optimality`. The gap is a difference, and finer ones are lost in rounding.
ROWS_PER_CALL = 2**16  # A call cannot be interrupted.


def ascend_dual(objective: LinearObjective, tol: float, max_iter: int) -> Solution:
    """An iteration is a pass over the rows. `optimality` is √(2 · duality gap / value)."""
    design, loss = objective.design, objective.loss
    assert isinstance(loss, LogisticLoss)
    rows, C = rows_in_place(design.storage.matrix), 1 / objective.plain_ridge
    weights, norms = loss.weights, C * row_squares(rows, 0, design.n_rows)
    bias, coupling = 0.0, 0.0
    if design.intercept:
        bias = float(loss.best_constants()[0])
        curvature = weights.sum() * expit(bias) * expit(-bias)
        coupling = max(INTERCEPT_SHARE * float(norms.mean()), INTERCEPT_STEPS / curvature)
    terms = (loss.signed_weights, weights * (norms + coupling))
    (alpha, row_gaps), slopes = np.zeros((2, design.n_rows)), np.zeros(design.n_features)
    rng, goal = np.random.default_rng(0), max(tol, FINEST) ** 2 / 2
    gaps: list[float] = []  # As each pass saw it, relative to the value.

    def visit(order: Ints, bias: float) -> float:
        for part in spans(len(order), ROWS_PER_CALL):
            stop_if_cancelled()
            bias = _pass(rows, terms, C, coupling, order[part], (alpha, row_gaps, slopes), bias)
        return bias

    while True:
        bias = visit(shuffled(np.arange(design.n_rows), len(gaps)), bias)
        gap = float(row_gaps.sum())
        if gaps:  # The gap gathers in a few rows, such as near copies, which get a second visit.
            bias = visit(rng.permutation(np.flatnonzero(row_gaps > gap / design.n_rows)), bias)
        imbalance = float(alpha @ loss.signed_weights) * design.intercept
        ridge = slopes @ slopes / (2 * C)
        rough_value = ridge + 2 * float(alpha @ weights)  # The entropy itself is slow to find.
        gaps.append(gap / (rough_value + 1e-300))
        report_progress(closeness(gaps[-1], goal))
        # What a pass sees of the gap is about a pass old by its end.
        near = len(gaps) > 1 and gaps[-1] ** 2 <= goal * gaps[-2]
        slow = len(gaps) > WINDOW and not gaps[-1] <= WINDOW_GAIN * gaps[-1 - WINDOW]
        if near or slow or len(gaps) >= max_iter:
            coef = np.r_[bias, slopes] if design.intercept else slopes
            point = objective.at(design.to_theta(coef[None]).ravel())
            # The dual bounds the optimum for this intercept. The best one is no further away than
            # the imbalance over the least curvature that the slopes can leave it.
            dual = weights @ (entr(alpha) + entr(1 - alpha)) - ridge - bias * imbalance
            curvatures = point.curvature[0]
            hidden = imbalance**2 * (1 + curvatures @ norms) / (curvatures.sum() + 1e-300)
            optimality = math.sqrt(2 * (abs(point.value - dual) + hidden) / point.value)
            done = max(optimality, FINEST) <= tol
            if done or slow or optimality <= FINEST or len(gaps) >= max_iter:
                status = Status.CONVERGED if done else Status.STALLED
                return Solution(point.theta, status, optimality, len(gaps), point)
        bias += coupling * imbalance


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


@inlined
def _score(matrix: Rows, row: int, later: int, slopes: Floats) -> float:
    """x · slopes. Meanwhile a later row is fetched, since the processor cannot guess which."""
    starts, columns, values = matrix
    at, stop, ahead = np.intp(starts[row]), np.intp(starts[row + 1]), np.intp(starts[later])
    a = b = c = d = 0.0
    while at + 4 <= stop:
        prefetch(values, ahead)
        prefetch(columns, ahead)
        a += element(values, at) * slopes[element(columns, at)]
        b += element(values, at + 1) * slopes[element(columns, at + 1)]
        c += element(values, at + 2) * slopes[element(columns, at + 2)]
        d += element(values, at + 3) * slopes[element(columns, at + 3)]
        at, ahead = at + 4, ahead + 4
    while at < stop:
        a += element(values, at) * slopes[element(columns, at)]
        at += 1
    return a + b + c + d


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
        i, later = order[k], order[min(k + AHEAD, len(order) - 1)]
        score, weight = bias + _score(matrix, i, later, slopes), signed_weights[i]
        best, gap = _best_alpha(score if weight > 0 else -score, alpha[i], diagonal[i])
        change, alpha[i] = weight * (best - alpha[i]), best
        scatter(columns, values, starts[i], starts[i + 1], C * change, slopes)
        bias += coupling * change
        gaps[i] = abs(weight) * gap
    return bias
