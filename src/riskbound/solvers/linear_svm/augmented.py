"""The method of multipliers for a linear support vector machine, with Newton's method inside.

(Rockafellar, 1976; for this problem, Yan and Li, 2020.) Each stage rounds off the hinge's corner:
a row's force is its last one plus stiffness · (1 − margin), clipped to its bounds. The objective is
then piecewise quadratic, and curved only by the band of rows whose force is not clipped. Newton's
method with an exact line search finds its minimum in a finite number of steps, whatever the units
of the columns. The next stage is stiffer. Once the band has settled it is the exact active set,
and each stage multiplies the digits.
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
from riskbound.solvers.linear_svm.line_search import line_minimum, move
from riskbound.solvers.linear_svm.newton_system import BandSystem
from riskbound.solvers.linear_svm.primal_dual import (
    Goal,
    Machine,
    appraise,
    examine,
    gradient_of,
    margins_of,
    theta_of,
)
from riskbound.solvers.solution import Solution, Status

FIRST_RATE = 100.0  # The rows' first curvature over the penalty's, times rows for each column.
LARGEST_VARIANCE = 100.0  # Times the usual. A larger column sets the first rate by itself.
# The rate grows by these factors after a stage of one, two, or more steps. A long stage means that
# the band is still changing, and a leap would then empty it.
GROWTH = (20.0, 4.0, 2.0)
THICK = 20  # Rows for each column. While the band has many more, the rate may leap towards C.
STIFFEST = 1e7  # Times the largest force. Beyond it, rounding in the margins swamps the forces.
LOOSE = 0.3  # A stage is left when Newton's decrement is this share of what the forces have gained.
STEPS_PER_STAGE = 50
MAX_IDLE_STAGES = 6
WORTH_NARROWING = 2e6  # Multiply-adds in a pass over the rows.
REACH = 3.0  # Rows further from the band than this many of their last moves are left to rest.
NARROWEST_MARGIN = 1e-8  # In standardised columns. A thinner one is lost in rounding error.


class _Rows(NamedTuple):
    """The rows that a run of Newton steps keeps up to date."""

    ids: Ints
    signs: Floats
    weights: Floats
    margins: Floats
    urges: Floats  # The forces before clipping.

    def take(self, chosen: Ints) -> "_Rows":
        return _Rows._make(values[chosen] for values in self)


def augmented_lagrangian(
    design: Design, hinge: Hinge, goal: Goal, max_steps: int, start: Machine | None = None
) -> Solution:
    """Take at most `max_steps` Newton steps. X should be stored by rows."""
    run, examined = _Run(design, hinge, max_steps, start), list[Machine]()
    least, idle_stages = math.inf, 0
    while True:
        run.take_stage()
        estimate = run.estimate()
        report_progress(goal.progress(estimate))
        shortfall = goal.shortfall(estimate)
        idle_stages = 0 if shortfall < 0.9 * least or run.can_stiffen else idle_stages + 1
        least = min(least, shortfall)
        if math.isinf(hinge.C) and run.widest_margin() < NARROWEST_MARGIN:
            return goal.solution(estimate, Status.UNBOUNDED, run.steps)
        out_of_steps = run.steps >= max_steps
        last = out_of_steps or idle_stages > MAX_IDLE_STAGES
        if shortfall <= 1 or last:
            best = min([*examined, run.finish()], key=goal.shortfall)
            if goal.shortfall(best) <= 1 or last:
                reason = Status.ITERATION_LIMIT if out_of_steps else Status.STALLED
                return goal.solution(best, reason, run.steps)
            examined = [best]


class _Run:
    def __init__(self, design: Design, hinge: Hinge, max_steps: int, start: Machine | None) -> None:
        self._design, self._hinge, self._max_steps = design, hinge, max_steps
        self._system = BandSystem(design, hinge.weights)
        self._rate = min(hinge.C, _first_rate(design, hinge))
        self._theta, self._forces = np.zeros(design.n_columns), np.zeros(design.n_rows)
        margins = np.zeros(design.n_rows)
        if start is not None:
            self._theta, self._forces = theta_of(design, start), start.forces
            margins = margins_of(design, hinge, self._theta)
            self._rate = GROWTH[1] * max(self._rate, start.forces.max())
        ids = np.arange(design.n_rows)
        self._all = _Rows(ids, hinge.signs, hinge.weights, margins, np.empty(design.n_rows))
        self._band, self.steps = ids[:0], 0
        self._last_moves: Floats | None = None  # Of every row's margin.
        self._gradient = gradient_of(design, hinge, self._theta, self._forces)

    @property
    def can_stiffen(self) -> bool:
        return bool(self._rate < STIFFEST * self._forces.max())

    def take_stage(self) -> None:
        design, hinge, rows, first_step = self._design, self._hinge, self._all, self.steps
        self._stiffness = 1 / (1 / self._rate + hinge.softness)
        self._anchors, old_band, old_gradient = self._forces, self._band, self._gradient
        rows.urges[:] = self._stiffness * (self._anchors / self._rate + 1 - rows.margins)
        forces, signed = np.clip(rows.urges, 0, hinge.ceiling), rows.signs * rows.weights
        moved = np.flatnonzero(forces != self._anchors)
        changes = signed[moved] * (forces[moved] - self._anchors[moved])
        self._gradient = old_gradient - design.chosen_sum(moved, changes)
        self._band, self._last_moves = np.flatnonzero(forces == rows.urges), None
        if len(old_band):
            # Most rows that have just left the band will be back, so the first step assumes so.
            changes = signed[old_band] * (rows.urges[old_band] - self._anchors[old_band])
            gradient = old_gradient - design.chosen_sum(old_band, changes)
            self.steps += 1
            self._advance(rows, -self._system.solve(old_band, self._stiffness, gradient))
        self._settle(LOOSE)
        if self.can_stiffen:
            growth = GROWTH[min(max(self.steps - first_step, 1), len(GROWTH)) - 1]
            leap = (len(self._band) / (THICK * design.n_columns)) ** 2
            self._rate = max(growth * self._rate, min(leap * self._rate, hinge.C))

    def estimate(self) -> Machine:
        """The machine as it would be if the stage had been solved exactly."""
        slopes = self._theta[self._design.slopes] / self._design.scale
        intercept = 0.0 if self._design.intercept else None
        return appraise(self._hinge, intercept, slopes, self._forces, self._all.margins)

    def finish(self) -> Machine:
        """Solve the stage exactly, and judge the result with nothing carried over."""
        self._settle(0.0)
        design, hinge, theta = self._design, self._hinge, self._theta
        self._all.margins[:] = margins_of(design, hinge, theta)
        self._gradient = gradient_of(design, hinge, theta, self._forces)
        return examine(design, hinge, theta, self._forces, self._all.margins.copy(), self._gradient)

    def widest_margin(self) -> float:
        """No hyperplane is further from both classes than the forces' mean of sign · z is long."""
        pull = self._system.precisions * self._theta - self._gradient
        total = self._forces @ self._hinge.weights
        return float(np.linalg.norm(pull) / total) if total else math.inf

    def _settle(self, looseness: float) -> None:
        """Minimise this stage's objective."""
        rows, limit, done = self._all, min(self._max_steps, self.steps + STEPS_PER_STAGE), False
        while True:
            self._forces = np.clip(rows.urges, 0, self._hinge.ceiling)
            if done or self.steps >= limit:
                return
            change = self._forces - self._anchors
            enough = looseness * float(rows.weights * change @ change) / self._rate
            noise = self._design.rounding(self._forces * rows.weights) / 4
            newton = partial(self._newton, enough=enough, noise=noise)
            near, reach = self._near_rows()
            if 2 * len(near) < len(rows.ids):
                done = self._settle_some(rows.take(near), reach, newton, limit)
                done &= looseness > 0 or bool(np.all(np.abs(self._gradient) <= noise))
            else:
                done = newton(rows)

    def _near_rows(self) -> tuple[Ints, float]:
        """The rows that the next steps may bring into the band, and how far steps usually go."""
        design, rows, moves = self._design, self._all, self._last_moves
        if moves is None or design.n_rows * design.storage.sweep_cost < WORTH_NARROWING:
            return rows.ids, math.inf
        reach = REACH * _typical(moves)
        room = self._stiffness * (reach + REACH * np.abs(moves))
        near = (rows.urges >= -room) & (rows.urges <= self._hinge.ceiling + room)
        return np.flatnonzero(near), reach

    def _settle_some(
        self, rows: _Rows, reach: float, newton: Callable[[_Rows], bool], limit: int
    ) -> bool:
        """Steps with the other rows' forces frozen give a direction, which all rows then judge."""
        theta, gradient, margins, done = self._theta, self._gradient, rows.margins.copy(), False
        while not done and self.steps < limit and _typical(rows.margins - margins) <= reach:
            done = newton(rows)
        if self._theta is theta:
            return True
        step, expected = self._theta - theta, len(self._band)
        self._theta, self._gradient = theta, gradient
        length = self._advance(self._all, step)
        return done and length > 0.99 and len(self._band) <= 1.02 * expected

    def _newton(self, rows: _Rows, enough: float, noise: Floats) -> bool:
        """Take one step, and say whether it was the last that is needed."""
        stop_if_cancelled()
        if np.all(np.abs(self._gradient) <= noise):
            return True
        self.steps += 1
        step = -self._system.solve(self._band, self._stiffness, self._gradient)
        decrement = -float(step @ self._gradient)
        return not self._advance(rows, step) or decrement <= enough

    def _advance(self, rows: _Rows, step: Floats) -> float:
        """Go to the minimum along `step`, and return how far that is."""
        moves = self._design.chosen_scores(rows.ids, step)
        moves *= rows.signs
        bent, shape = self._system.precisions * step, (self._stiffness, self._hinge.ceiling)
        slope, bend = float(self._gradient @ step), float(bent @ step)
        length = line_minimum(rows.urges, moves, rows.weights, *shape, slope, bend)
        moves *= length
        moved, changes, self._band = move(*rows, moves, *shape)
        self._theta = self._theta + length * step
        self._gradient = self._gradient + length * bent - self._design.chosen_sum(moved, changes)
        if rows is self._all:
            self._last_moves = moves if length else None
        return length


def _first_rate(design: Design, hinge: Hinge) -> float:
    """Too low a rate costs a few short stages. Too high a one leaves too thin a band."""
    variances = design.scale[design.reach > 0] ** 2
    if not len(variances):
        return 1.0
    variance = max(float(np.median(variances)), variances.max() / LARGEST_VARIANCE, 1e-300)
    return FIRST_RATE * min(design.n_columns / design.n_rows, 0.1) / hinge.weights.mean() / variance


def _typical(moves: Floats) -> float:
    return math.sqrt(moves @ moves / max(1, len(moves)))
