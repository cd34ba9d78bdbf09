"""Coordinate ascent on the dual of a linear support vector machine (Hsieh and others, 2008).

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
from riskbound.solvers.linear_svm.primal_dual import Goal, Machine, appraise
from riskbound.solvers.newton.conjugate import conjugate_gradients
from riskbound.solvers.solution import Solution, Status

INTERCEPT_SHARE = 0.03  # The constraint acts as one more column, with this share of a row's ‖x‖².
RESTING = 3.0  # A row at a bound rests while it is this many times further out than free rows are.
CHECK_GAIN = 0.03  # All rows are looked at again when the others have gained this factor.
CHEAPEST_SWEEP = 0.03  # In passes: what a sweep costs however few rows it visits.
PLAIN_PASSES = 20  # Enough for nearly orthogonal rows. Leaps come after these,
NEARLY_DONE = 30  # unless sweeps look like finishing within these, since a leap costs about ten.
SWEEPS_PER_LEAP = 5  # Sweeps find out which forces are free, and a leap then settles those.
PRODUCTS_PER_LEAP, LEAP_SHARE = 40, 0.1  # It ends sooner if this share of the residual is left.
LEAP_LENGTHS = 0.4 ** np.arange(8)  # The first that gains, once clipped to the bounds, is taken.
HOPELESS, HOPELESS_PASSES = 0.99, 100  # A relative gap that stays so wide so long will not close.
TASK_VALUES = 2**20
TASKS_PER_CALL = 16  # A call cannot be interrupted.


class DualAscent:
    """X must be stored by rows."""

    def __init__(self, X: Matrix, *, intercept: bool) -> None:
        self._X, (n_rows, self._width) = X, X.shape
        self._rows = compressed_rows(X) if issparse(X) else dense_rows(X)
        self._intercept = intercept
        self._task_rows = max(1, TASK_VALUES * n_rows // max(1, len(self._rows[2])))
        self._tasks = spans(n_rows, self._task_rows)
        squares = parallel_map(lambda at: row_squares(self._rows, at.start, at.stop), self._tasks)
        self.squared_norms = np.concatenate(squares)

    def solve(self, hinge: Hinge, goal: Goal, budget: float, dogged: bool = False) -> Solution:
        """Stops, as STALLED, once it seems that the goal is more than `budget` passes away.

        If `dogged`, it calls on conjugate gradients instead, and goes on while there is hope.
        """
        n_rows, rng = len(hinge.signs), np.random.default_rng(0)
        lengths = self.squared_norms[self.squared_norms > 0]
        usual = float(np.median(lengths)) if len(lengths) else 1.0
        coupling = INTERCEPT_SHARE * usual * self._intercept
        curvatures = hinge.weights * (self.squared_norms + coupling) + hinge.softness
        terms = (hinge.signs, hinge.weights, 1 / np.maximum(curvatures, 1e-100))
        limits, signed = (hinge.ceiling, hinge.softness, coupling), hinge.signs * hinge.weights
        slopes, forces, bias = np.zeros(self._width), np.zeros(n_rows), 0.0
        surpluses = np.zeros(n_rows)  # Minus the dual's slope in each force, when last seen.
        active: Ints = np.arange(n_rows)
        pace, target = _Pace(budget), max(1.0, CHECK_GAIN / goal.tol)
        sweeps, hopeless = itertools.count(), True
        while True:
            leaping = next(sweeps) % SWEEPS_PER_LEAP == 0 and dogged and pace.needs_leaps()
            if leaping:
                bias, rows_read = self._leap(hinge, coupling, forces, slopes, bias)
                pace.passes += rows_read / n_rows
            order = shuffled(active, rng)
            for part in spans(len(order), TASKS_PER_CALL * self._task_rows):
                stop_if_cancelled()
                state = (forces, surpluses, slopes, bias)
                bias = _sweep(self._rows, terms, limits, order[part], *state)
            bias += coupling * float(forces @ signed)
            margins = surpluses + 1 - hinge.softness * forces
            guess = appraise(hinge, bias if self._intercept else None, slopes, forces, margins)
            report_progress(goal.progress(guess))
            shortfall = goal.shortfall(guess)
            slow = pace.is_too_slow(max(len(active) / n_rows, CHEAPEST_SWEEP), shortfall)
            if dogged:
                hopeless &= not guess.duality_gap < HOPELESS * guess.objective
                slow = pace.passes >= (min(budget, HOPELESS_PASSES) if hopeless else budget)
            if shortfall <= target or slow or leaping:
                pace.passes += 0.5
                if shortfall <= target <= 1 or slow:
                    machine = self._examine(hinge, forces, bias)
                    if goal.shortfall(machine) <= 1 or slow:
                        return goal.solution(machine, Status.STALLED, math.ceil(pace.passes))
                surpluses = self._margins(hinge, slopes, bias) - 1 + hinge.softness * forces
                target = max(CHECK_GAIN * shortfall, min(1.0, 0.7 * shortfall))
            active = _restless(forces, surpluses, hinge.ceiling)

    def _leap(
        self, hinge: Hinge, coupling: float, forces: Floats, slopes: Floats, bias: float
    ) -> tuple[float, int]:
        """Move the free forces together (Moré and Toraldo, 1991), as parallel rows need.

        Returns the new intercept, and how many rows were read.
        """
        free = np.flatnonzero((forces > 0) & (forces < hinge.ceiling))
        rows, signs = self._X[free].astype(np.float64, copy=False), hinge.signs[free]
        signed, softness = signs * hinge.weights[free], hinge.softness / hinge.weights[free]
        pull = signs * (1 - hinge.softness * forces[free]) - rows @ slopes - bias
        inverse = 1 / np.maximum(self.squared_norms[free] + coupling + softness, 1e-100)
        products = itertools.count(1)

        def multiply(beta: Floats) -> Floats:
            stop_if_cancelled()
            return rows @ (beta @ rows) + coupling * beta.sum() + softness * beta

        def enough(energy: float, share: float, residual: Floats) -> bool:
            return next(products) >= PRODUCTS_PER_LEAP or share <= LEAP_SHARE

        step, _ = conjugate_gradients(multiply, inverse.__mul__, pull, enough)
        for length in LEAP_LENGTHS:
            moved = np.clip(forces[free] + length * step / signed, 0, hinge.ceiling)
            change = signed * (moved - forces[free])
            turn, tilt = change @ rows, change.sum()
            if turn @ turn + coupling * tilt**2 + softness @ change**2 < 2 * pull @ change:
                forces[free], bias = moved, bias + coupling * tilt
                slopes += turn
                break
        return bias, len(free) * (next(products) + 2)

    def _margins(self, hinge: Hinge, slopes: Floats, bias: float) -> Floats:
        parts = parallel_map(lambda at: _scores(self._rows, at.start, at.stop, slopes), self._tasks)
        return hinge.signs * (np.concatenate(parts) + bias)

    def _examine(self, hinge: Hinge, forces: Floats, bias: float) -> Machine:
        """The machine whose w is exactly that of these forces, once they balance."""
        forces = hinge.balanced(forces) if self._intercept else forces.copy()
        beta, slopes = forces * hinge.weights * hinge.signs, np.zeros(self._width)
        for part in spans(len(beta), TASKS_PER_CALL * self._task_rows):
            stop_if_cancelled()
            _add_rows(self._rows, part.start, beta[part], slopes)
        margins = self._margins(hinge, slopes, bias)
        return appraise(hinge, bias if self._intercept else None, slopes, forces, margins)


class _Pace:
    """Projects the progress of the later half of the passes so far."""

    def __init__(self, budget: float) -> None:
        self._budget, self.passes = budget, 0.0
        self._times: list[float] = []
        self._levels: list[float] = []  # The logarithm of the least shortfall.

    def is_too_slow(self, cost: float, shortfall: float) -> bool:
        self.passes += cost
        self._times.append(self.passes)
        self._levels.append(min([math.log(min(max(shortfall, 1.0), 1e300)), *self._levels[-1:]]))
        if self.passes < max(4.0, self._budget / 20) or self.passes >= self._budget:
            return self.passes >= self._budget
        return self._outlasts(self._budget)

    def needs_leaps(self) -> bool:
        spare = NEARLY_DONE - self.passes
        return self.passes > PLAIN_PASSES and (spare <= 0 or self._outlasts(spare))

    def _outlasts(self, more_passes: float) -> bool:
        gain = self._levels[bisect(self._times, self.passes / 2) - 1] - self._levels[-1]
        return self._levels[-1] * self.passes / 2 > gain * more_passes


def _restless(forces: Floats, surpluses: Floats, ceiling: float) -> Ints:
    """The rows whose forces are free, or may soon be."""
    free = (forces > 0) & (forces < ceiling)
    room = RESTING * math.sqrt(surpluses**2 @ free / max(1, int(free.sum())))
    return np.flatnonzero(free | np.where(forces > 0, surpluses >= -room, surpluses <= room))


@jit
def _sweep(
    matrix: Rows,
    terms: tuple[Floats, ...],
    limits: tuple[float, ...],
    order: Ints,
    forces: Floats,
    surpluses: Floats,
    slopes: Floats,
    bias: float,
) -> float:
    """Maximise over each row's force in turn, noting its surplus. Returns the new intercept."""
    signs, weights, rates = terms
    ceiling, softness, coupling = limits
    for i in order:
        surpluses[i] = signs[i] * (dot_row(matrix, i, slopes) + bias) - 1 + softness * forces[i]
        force = min(ceiling, max(0.0, forces[i] - rates[i] * surpluses[i]))
        if force != forces[i]:
            change = signs[i] * weights[i] * (force - forces[i])
            add_row(matrix, i, change, slopes)
            bias += coupling * change
            forces[i] = force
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
