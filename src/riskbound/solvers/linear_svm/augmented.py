"""The augmented Lagrangian method for a linear support vector machine, with Newton's inside.

(Rockafellar, 1976; for this problem, Yan and Li, 2020.) Each outer iteration smooths the hinge: a
row's α is its last one plus σ · (1 − margin), clipped to its bounds, where σ is the penalty
parameter. The subproblem is then piecewise quadratic, and curved only by the free set, whose α is
not clipped. Newton's method with an exact line search solves it in a finite number of steps,
whatever the units of the columns. Then σ grows. Once the free set has settled it is that of the
optimum, and each outer iteration multiplies the digits.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from riskbound.design.design import Design
from riskbound.objectives.hinges import Hinge
from riskbound.runtime.arrays import Floats, Ints
from riskbound.runtime.progress import report_progress
from riskbound.runtime.threads import stop_if_cancelled
from riskbound.solvers.linear_svm.line_search import exact_line_search, move
from riskbound.solvers.linear_svm.newton_system import NewtonSystem
from riskbound.solvers.linear_svm.primal_dual import (
    PrimalDualPoint,
    StoppingRule,
    complete,
    examine,
    gradient_of,
    margins_of,
    sum_rounding,
    theta_of,
)
from riskbound.solvers.solution import Solution, Status

FIRST_CURVATURE = 100.0  # That of the rows over that of ‖w‖², times rows for each column.
LARGEST_VARIANCE = 100.0  # Times the usual. A larger column sets the first σ by itself.
# σ grows by these factors after a subproblem of one, two, or more steps. A long one means that the
# free set is still changing, and a large rise would then empty it.
GROWTH = (20.0, 4.0, 2.0)
FREE_PER_COLUMN = 20  # While many more rows are free, σ may jump towards C.
LARGEST_SIGMA = 1e7  # Times the largest α. Beyond it, rounding in the margins swamps α.
INEXACTNESS = 0.3  # A subproblem is left when Newton's decrement is this share of the dual's gain.
STEPS_PER_SUBPROBLEM = 50
MAX_IDLE_ITERATIONS = 6
WORTH_SHRINKING = 2e6  # Multiply-adds in a pass over the rows.
REACH = 3.0  # Rows further from the free set than this many of their last moves are shrunk.
NARROWEST_MARGIN = 1e-8  # In standardised columns. A thinner one is lost in rounding error.


class _ActiveRows(NamedTuple):
    """The rows that a run of Newton steps keeps up to date."""

    ids: Ints
    signs: Floats
    weights: Floats
    margins: Floats
    unclipped: Floats  # α before clipping.

    def take(self, chosen: Ints) -> "_ActiveRows":
        return _ActiveRows._make(values[chosen] for values in self)


def augmented_lagrangian(
    design: Design,
    hinge: Hinge,
    rule: StoppingRule,
    max_steps: int,
    start: PrimalDualPoint | None = None,
) -> Solution:
    """Take at most `max_steps` Newton steps. X should be stored by rows."""
    run, examined = _Iterate(design, hinge, max_steps, start), list[PrimalDualPoint]()
    least, idle = math.inf, 0
    while True:
        run.iterate()
        estimate = run.estimate()
        report_progress(rule.progress(estimate))
        excess = rule.excess(estimate)
        idle = 0 if excess < 0.9 * least or run.can_grow else idle + 1
        least = min(least, excess)
        if math.isinf(hinge.C) and run.widest_margin() < NARROWEST_MARGIN:
            return rule.solution(estimate, Status.UNBOUNDED, run.steps)
        out_of_steps = run.steps >= max_steps
        last = out_of_steps or idle > MAX_IDLE_ITERATIONS
        if excess <= 1 or last:
            best = min([*examined, run.finish()], key=rule.excess)
            if rule.excess(best) <= 1 or last:
                reason = Status.ITERATION_LIMIT if out_of_steps else Status.STALLED
                return rule.solution(best, reason, run.steps)
            examined = [best]


class _Iterate:
    def __init__(
        self, design: Design, hinge: Hinge, max_steps: int, start: PrimalDualPoint | None
    ) -> None:
        self._design, self._hinge, self._max_steps = design, hinge, max_steps
        self._system = NewtonSystem(design, hinge.weights)
        self._sigma = min(hinge.C, _first_sigma(design, hinge))
        self._theta, self._alpha = np.zeros(design.n_columns), np.zeros(design.n_rows)
        margins = hinge.first_margins
        if start is not None:
            self._theta, self._alpha = theta_of(design, start), start.alpha
            margins = margins_of(design, hinge, self._theta)
            self._sigma = GROWTH[1] * max(self._sigma, start.alpha.max())
        ids = np.arange(design.n_rows)
        self._all = _ActiveRows(ids, hinge.signs, hinge.weights, margins, np.empty(design.n_rows))
        self._free_set, self.steps = ids[:0], 0
        self._last_moves: Floats | None = None  # Of every row's margin.
        self._gradient = gradient_of(design, hinge, self._theta, self._alpha)

    @property
    def can_grow(self) -> bool:
        return bool(self._sigma < LARGEST_SIGMA * self._alpha.max())

    def iterate(self) -> None:
        design, hinge, rows, first_step = self._design, self._hinge, self._all, self.steps
        self._curvature = 1 / (1 / self._sigma + hinge.diagonal_shift)
        self._last_alpha, was_free, old_gradient = self._alpha, self._free_set, self._gradient
        rows.unclipped[:] = self._curvature * (self._last_alpha / self._sigma + 1 - rows.margins)
        alpha, signed = np.clip(rows.unclipped, 0, hinge.upper_bound), rows.signs * rows.weights
        moved = np.flatnonzero(alpha != self._last_alpha)
        changes = signed[moved] * (alpha[moved] - self._last_alpha[moved])
        self._gradient = old_gradient - design.chosen_sum(moved, changes)
        self._free_set, self._last_moves = np.flatnonzero(alpha == rows.unclipped), None
        if len(was_free):
            # Most rows that have just been clipped will be free again, as the first step assumes.
            changes = signed[was_free] * (rows.unclipped[was_free] - self._last_alpha[was_free])
            gradient = old_gradient - design.chosen_sum(was_free, changes)
            self.steps += 1
            self._advance(rows, -self._system.solve(was_free, self._curvature, gradient))
        self._minimise(INEXACTNESS)
        if self.can_grow:
            growth = GROWTH[min(max(self.steps - first_step, 1), len(GROWTH)) - 1]
            jump = (len(self._free_set) / (FREE_PER_COLUMN * design.n_columns)) ** 2
            self._sigma = max(growth * self._sigma, min(jump * self._sigma, hinge.C))

    def estimate(self) -> PrimalDualPoint:
        """The point as it would be if the subproblem had been solved exactly."""
        slopes = self._theta[self._design.slopes] / self._design.scale
        intercept = 0.0 if self._design.intercept else None
        return complete(self._hinge, intercept, slopes, self._alpha, self._all.margins)

    def finish(self) -> PrimalDualPoint:
        """Solve the subproblem exactly, and judge the result with nothing carried over."""
        self._minimise(0.0)
        design, hinge, theta = self._design, self._hinge, self._theta
        self._all.margins[:] = margins_of(design, hinge, theta)
        self._gradient = gradient_of(design, hinge, theta, self._alpha)
        return examine(design, hinge, theta, self._alpha)

    def widest_margin(self) -> float:
        """No hyperplane is further from both classes than α's mean of sign · z is long."""
        direction = self._system.precisions * self._theta - self._gradient
        total = self._alpha @ self._hinge.weights
        return float(np.linalg.norm(direction) / total) if total else math.inf

    def _minimise(self, inexactness: float) -> None:
        """Minimise this subproblem's objective."""
        rows, done = self._all, False
        limit = min(self._max_steps, self.steps + STEPS_PER_SUBPROBLEM)
        while True:
            self._alpha = np.clip(rows.unclipped, 0, self._hinge.upper_bound)
            if done or self.steps >= limit:
                return
            change = self._alpha - self._last_alpha
            enough = inexactness * float(rows.weights * change @ change) / self._sigma
            noise = sum_rounding(self._design, self._alpha * rows.weights) / 4
            newton = partial(self._newton, enough=enough, noise=noise)
            near, reach = self._near_rows()
            if 2 * len(near) < len(rows.ids):
                done = self._minimise_shrunk(rows.take(near), reach, newton, limit)
                done &= inexactness > 0 or bool(np.all(np.abs(self._gradient) <= noise))
            else:
                done = newton(rows)

    def _near_rows(self) -> tuple[Ints, float]:
        """The rows that the next steps may free, and how far steps usually go."""
        design, rows, moves = self._design, self._all, self._last_moves
        if moves is None or design.n_rows * design.storage.sweep_cost < WORTH_SHRINKING:
            return rows.ids, math.inf
        reach = REACH * _typical(moves)
        room = self._curvature * (reach + REACH * np.abs(moves))
        near = (rows.unclipped >= -room) & (rows.unclipped <= self._hinge.upper_bound + room)
        return np.flatnonzero(near), reach

    def _minimise_shrunk(
        self, rows: _ActiveRows, reach: float, newton: Callable[[_ActiveRows], bool], limit: int
    ) -> bool:
        """Steps with the other rows' α fixed give a direction for a line search on all rows."""
        theta, gradient, margins, done = self._theta, self._gradient, rows.margins.copy(), False
        while not done and self.steps < limit and _typical(rows.margins - margins) <= reach:
            done = newton(rows)
        if self._theta is theta:
            return True
        step, expected = self._theta - theta, len(self._free_set)
        self._theta, self._gradient = theta, gradient
        length = self._advance(self._all, step)
        return done and length > 0.99 and len(self._free_set) <= 1.02 * expected

    def _newton(self, rows: _ActiveRows, enough: float, noise: Floats) -> bool:
        """Take one step, and say whether it was the last that is needed."""
        stop_if_cancelled()
        if np.all(np.abs(self._gradient) <= noise):
            return True
        self.steps += 1
        step = -self._system.solve(self._free_set, self._curvature, self._gradient)
        decrement = -float(step @ self._gradient)
        return not self._advance(rows, step) or decrement <= enough

    def _advance(self, rows: _ActiveRows, step: Floats) -> float:
        """Go to the minimum along `step`, and return how far that is."""
        moves = self._design.chosen_scores(rows.ids, step)
        moves *= rows.signs
        penalty_change = self._system.precisions * step
        shape = float(self._curvature), float(self._hinge.upper_bound)
        slope, penalty_curvature = float(self._gradient @ step), float(penalty_change @ step)
        length = exact_line_search(
            rows.unclipped, moves, rows.weights, *shape, slope, penalty_curvature
        )
        moves *= length
        moved, changes, self._free_set = move(*rows, moves, *shape)
        self._theta = self._theta + length * step
        self._gradient = (
            self._gradient + length * penalty_change - self._design.chosen_sum(moved, changes)
        )
        if rows is self._all:
            self._last_moves = moves if length else None
        return length


def _first_sigma(design: Design, hinge: Hinge) -> float:
    """Too low a σ costs a few short subproblems. Too high a one leaves too few rows free."""
    variances = design.scale[design.reach > 0] ** 2
    if not len(variances):
        return 1.0
    variance = max(float(np.median(variances)), variances.max() / LARGEST_VARIANCE, 1e-300)
    return (
        FIRST_CURVATURE
        * min(design.n_columns / design.n_rows, 0.1)
        / hinge.weights.mean()
        / variance
    )


def _typical(moves: Floats) -> float:
    return math.sqrt(moves @ moves / max(1, len(moves)))
