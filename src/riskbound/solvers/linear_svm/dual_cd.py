"""Coordinate descent on the dual of a linear support vector machine (Hsieh and others, 2008).

It is the quickest way when rows are nearly orthogonal, as in wide data, and hopeless when columns
are badly scaled, so it gives up when it is slow. The intercept is the multiplier of the
constraint Σ α · sign = 0, which an augmented Lagrangian enforces.
"""

import itertools
import math

import numpy as np

from riskbound.design.row_loops import dual_sweep, shuffled
from riskbound.objectives.hinges import Hinge
from riskbound.runtime.arrays import Floats, Ints
from riskbound.runtime.jit import jit
from riskbound.runtime.progress import report_progress
from riskbound.runtime.threads import stop_if_cancelled
from riskbound.solvers.forecast import Forecast
from riskbound.solvers.linear_svm.primal_dual import StoppingRule, complete
from riskbound.solvers.linear_svm.raw_rows import RawRows
from riskbound.solvers.newton.conjugate import conjugate_gradients
from riskbound.solvers.solution import Solution, Status

INTERCEPT_SHARE = 0.03  # The constraint acts as one more column, with this share of the curvature.
SHRINKING = 3.0  # A row at a bound is shrunk while its gradient is this many times the free rows'.
CHECK_GAIN = 0.03  # All rows are looked at again when the others have gained this factor.
CHEAPEST_SWEEP = 0.03  # In passes: what a sweep costs however few rows it visits.
PLAIN_PASSES = 20  # Enough for nearly orthogonal rows. Conjugate gradients come after,
NEARLY_DONE = 30  # unless sweeps look like finishing within these, since they cost about ten.
SWEEPS_PER_CG = 5  # Sweeps find the free set, and conjugate gradients then minimise over it.
CG_PRODUCTS, CG_RESIDUAL = 40, 0.1  # It ends sooner if this share of the residual is left.
CG_STEP_LENGTHS = 0.4 ** np.arange(8)  # The first that gains, once clipped to the bounds, is taken.
HOPELESS, HOPELESS_PASSES = 0.99, 100  # A relative gap that stays so wide so long will not close.


def dual_coordinate_descent(
    data: RawRows, hinge: Hinge, rule: StoppingRule, budget: float, *, use_cg: bool
) -> Solution:
    """Stops once it seems that the optimum is more than `budget` passes away.

    With `use_cg` it calls on conjugate gradients instead, and goes on while there is hope.
    """
    n_rows, shift, total = data.n_rows, hinge.diagonal_shift, float(hinge.weights.sum())
    coupling = INTERCEPT_SHARE * (data.usual_squared_norm + shift * n_rows / total) * data.intercept
    curvatures = hinge.weights * (data.squared_norms + coupling) + shift
    margins = hinge.first_margins  # As each row was last seen.
    terms = (hinge.signs, hinge.weights, 1 - margins, 1 / np.maximum(curvatures, 1e-100))
    limits, signed = (hinge.upper_bound, shift, coupling), hinge.signs * hinge.weights
    slopes, alpha = np.zeros(data.width), np.zeros(n_rows)
    bias = data.intercept * float(signed @ terms[2]) / total  # The squared hinge's best at w = 0.
    forecast, target = Forecast(budget), max(1.0, CHECK_GAIN / rule.tol)
    sweeps, hopeless = 0, True
    while True:
        sweeps += 1
        order = shuffled(_not_shrunk(alpha, margins, *limits[:2]), sweeps)
        if cg_step := sweeps % SWEEPS_PER_CG == 1 and use_cg and _needs_cg(forecast):
            bias, rows_read = _minimise_on_face(data, hinge, coupling, alpha, slopes, bias)
            forecast.passes += rows_read / n_rows
        visits = 0
        for first in range(0, len(order), data.call_rows):
            stop_if_cancelled()
            part = order[first : first + data.call_rows]
            bias, count = dual_sweep(data.rows, terms, limits, part, alpha, margins, slopes, bias)
            visits += count
        bias += coupling * float(alpha @ signed)
        guess = complete(hinge, bias if data.intercept else None, slopes, alpha, margins)
        report_progress(rule.progress(guess))
        excess = rule.excess(guess)
        slow = forecast.is_too_slow(max(visits / n_rows, CHEAPEST_SWEEP), excess)
        if use_cg:
            hopeless &= not guess.duality_gap < HOPELESS * guess.objective
            slow = forecast.passes >= (min(budget, HOPELESS_PASSES) if hopeless else budget)
        if excess <= target or slow or cg_step:
            forecast.passes += 0.5
            if excess <= min(target, 1) or slow:
                # Balancing α moves its dual weights. Only the hinge promises that they are w.
                point = data.examine(hinge, bias, slopes.copy() if hinge.squared else None, alpha)
                if rule.excess(point) <= 1 or slow:
                    return rule.solution(point, Status.ITERATION_LIMIT, math.ceil(forecast.passes))
                margins = point.margins
            else:
                margins = data.margins(hinge, slopes, bias)
            target = max(CHECK_GAIN * excess, min(1.0, 0.7 * excess))


def _minimise_on_face(
    data: RawRows, hinge: Hinge, coupling: float, alpha: Floats, slopes: Floats, bias: float
) -> tuple[float, int]:
    """Move the free α together (Moré and Toraldo, 1991), as parallel rows need.

    Returns the new intercept, and how many rows were read.
    """
    free = np.flatnonzero((alpha > 0) & (alpha < hinge.upper_bound))
    rows, signs = data.X[free].astype(np.float64, copy=False), hinge.signs[free]
    signed, shifts = signs * hinge.weights[free], hinge.diagonal_shift / hinge.weights[free]
    wanted = 1 - hinge.first_margins[free] - hinge.diagonal_shift * alpha[free]
    neg_gradient = signs * wanted - rows @ slopes - bias
    inverse = 1 / np.maximum(data.squared_norms[free] + coupling + shifts, 1e-100)
    products = itertools.count(1)

    def multiply(beta: Floats) -> Floats:
        stop_if_cancelled()
        return rows @ (beta @ rows) + coupling * beta.sum() + shifts * beta

    def enough(energy: float, share: float, residual: Floats) -> bool:
        return next(products) >= CG_PRODUCTS or share <= CG_RESIDUAL

    step, _ = conjugate_gradients(multiply, inverse.__mul__, neg_gradient, enough)
    for length in CG_STEP_LENGTHS:
        moved = np.clip(alpha[free] + length * step / signed, 0, hinge.upper_bound)
        change = signed * (moved - alpha[free])
        slopes_change, imbalance = change @ rows, change.sum()
        square = slopes_change @ slopes_change + coupling * imbalance**2 + shifts @ change**2
        if square < 2 * neg_gradient @ change:
            alpha[free], bias = moved, bias + coupling * imbalance
            slopes += slopes_change
            break
    return bias, len(free) * (next(products) + 2)


def _needs_cg(forecast: Forecast) -> bool:
    spare = NEARLY_DONE - forecast.passes
    return forecast.passes > PLAIN_PASSES and (spare <= 0 or forecast.outlasts(spare))


@jit
def _not_shrunk(alpha: Floats, margins: Floats, upper_bound: float, diagonal_shift: float) -> Ints:
    """The rows whose α is free, or may soon be."""
    square, n_free = 0.0, 0
    for i in range(len(alpha)):
        free = (alpha[i] > 0) & (alpha[i] < upper_bound)
        square += free * (margins[i] - 1 + diagonal_shift * alpha[i]) ** 2
        n_free += free
    room = SHRINKING * math.sqrt(square / max(1, n_free))
    rows, count = np.empty(len(alpha), np.intp), 0
    for i in range(len(alpha)):
        rows[count] = i
        count += ((alpha[i] > 0) | (margins[i] <= 1 + room)) & (
            (alpha[i] < upper_bound) | (margins[i] >= 1 - room)
        )
    return rows[:count]
