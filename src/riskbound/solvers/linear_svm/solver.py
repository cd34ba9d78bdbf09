"""The fastest way to a linear support vector machine, chosen by the shape of the data.

Whichever way is taken, the answer is judged by its duality gap. A quick method that falls short
hands over to the method of multipliers, which does not depend on the units of the columns. If
that jams, as it can when C is huge, an interior-point method gives it a new start.
"""

import math
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
from scipy.sparse import issparse

from riskbound.design.design import Design
from riskbound.objectives.hinges import Hinge
from riskbound.objectives.linear import LinearObjective
from riskbound.objectives.losses import SquaredHingeLoss
from riskbound.objectives.priors import QuadraticPenalty
from riskbound.runtime.arrays import Floats, Matrix
from riskbound.solvers.linear_svm.augmented import augmented_lagrangian
from riskbound.solvers.linear_svm.dual_ascent import DualAscent
from riskbound.solvers.linear_svm.interior import interior_cost, interior_path, interior_point
from riskbound.solvers.linear_svm.newton_system import MAX_FACTORED
from riskbound.solvers.linear_svm.primal_dual import (
    Goal,
    Machine,
    appraise,
    examine,
    gradient_of,
    margins_of,
)
from riskbound.solvers.newton.minimise import minimise
from riskbound.solvers.solution import Solution, Status

# Problems this small are solved to full precision, which costs little.
POLISHED_VALUES = 2**14
POLISHED_ROWS, POLISHED_WIDE_VALUES = 256, 2**18
# Coordinate ascent is tried if Newton's method would cost at least this many of its passes,
FEWEST_PASSES = 25
MOST_PASSES = 400  # and if that is this many, Newton's needs conjugate gradients and may crawl,
DOGGED_PASSES = 1000  # so the ascent is given these.
NEAR = 0.1  # An answer with a wider relative gap is no better a start than none.
SMOOTH_STEPS = 30  # A squared hinge that needs more is nearly a hard margin.
FEWEST_STEPS = 120  # The method of multipliers seldom needs more, unless it has jammed.
GENTLE_STEPS = 40
IDLE_STEPS = 3  # Of the interior-point method, once only full precision is left to gain.
NEWTON_TOL = 1e-4  # Nearly always enough for a gap of the same size.


class WidestMargin:
    """Fits machines to one X, which must be float32 or float64, and canonical CSR if sparse."""

    def __init__(self, X: Matrix, *, intercept: bool = True) -> None:
        self._X = X if issparse(X) else np.ascontiguousarray(X)
        self._intercept = intercept
        n_rows, width = X.shape
        values = X.nnz if issparse(X) else X.size
        self._small = values <= (
            POLISHED_WIDE_VALUES if n_rows <= POLISHED_ROWS else POLISHED_VALUES
        )
        self._small &= min(n_rows, width) <= POLISHED_ROWS
        self._passes = 0.0 if self._small else _newton_cost(n_rows, width, values, issparse(X))
        self._ascent = (
            DualAscent(self._X, intercept=intercept) if self._passes >= FEWEST_PASSES else None
        )
        if self._ascent is None or not np.isfinite(self._ascent.squared_norms.sum()):
            self._ascent = None
            _ = self._design  # Names the value that is not finite, and is then shared by all fits.

    @cached_property
    def _design(self) -> Design:
        return Design(self._X, intercept=self._intercept, robust=True)

    def solve(
        self, hinge: Hinge, goal: Goal, max_iter: int, start: Machine | None = None
    ) -> Solution:
        """Minimise ½‖w‖² + the loss. An iteration is a Newton step or a pass over the rows."""
        goal, quick = replace(goal, polished=self._small), None
        if self._ascent is None and self._suits_interior(hinge):
            return self._by_multipliers(hinge, goal, max_iter, start, 0)
        if self._ascent and math.isinf(hinge.C) and _has_rival_twins(self._design, hinge):
            zeros = np.zeros(len(hinge.signs))
            nothing = appraise(hinge, None, np.zeros(self._X.shape[1]), zeros, zeros)
            return goal.solution(nothing, Status.UNBOUNDED, 0)
        if self._ascent and max_iter >= 2 * FEWEST_PASSES:
            dogged = self._passes >= MOST_PASSES
            budget = min(DOGGED_PASSES if dogged else self._passes, 0.7 * max_iter)
            quick = self._ascent.solve(hinge, goal, budget, dogged)
            if quick.state.duality_gap < NEAR * quick.state.objective:
                start = quick.state
        elif hinge.softness and not self._small:
            quick, settled = self._smooth(hinge, goal, min(max_iter // 2, SMOOTH_STEPS))
            start = quick.state if settled else start
        if quick and quick.converged:
            return quick
        return self._by_multipliers(hinge, goal, max_iter, start, quick.iterations if quick else 0)

    def _by_multipliers(
        self, hinge: Hinge, goal: Goal, max_iter: int, start: Machine | None, spent: int
    ) -> Solution:
        if not self._suits_interior(hinge):
            return self._with_rescue(hinge, goal, max_iter, start, spent)
        design, tried = self._design, list[Solution]()
        methods = [
            (partial(_from_inside, gentle=True), GENTLE_STEPS),
            (partial(_from_inside, gentle=False), max_iter),
        ]
        # With many columns the multipliers' steps are so much cheaper that they go first.
        place = 0 if design.n_columns > max(design.n_rows, POLISHED_ROWS) else len(methods)
        methods.insert(place, (partial(augmented_lagrangian, start=start), max_iter // 2))
        for method, patience in methods:
            tried.append(method(design, hinge, goal, min(patience, max_iter - spent)))
            spent += tried[-1].iterations
            if tried[-1].converged or spent >= max_iter:
                break
        best = min(tried, key=lambda solution: solution.optimality)
        failure = Status.ITERATION_LIMIT if spent >= max_iter else Status.STALLED
        return goal.solution(best.state, failure, spent)

    def _suits_interior(self, hinge: Hinge) -> bool:
        """A wild row's force is too small to be read from its margin, as the other methods do."""
        design = self._design
        return design.is_wild and design.n_columns <= MAX_FACTORED and math.isfinite(hinge.C)

    def _with_rescue(
        self, hinge: Hinge, goal: Goal, max_iter: int, start: Machine | None, spent: int
    ) -> Solution:
        design, patience = self._design, max_iter - spent
        rescuable = design.n_columns <= MAX_FACTORED and patience >= 2 * FEWEST_STEPS
        if rescuable:
            patience = min(patience // 2, _patience(design))
        solution = augmented_lagrangian(design, hinge, goal, patience, start)
        spent += solution.iterations
        if rescuable and solution.status in (Status.ITERATION_LIMIT, Status.STALLED):
            theta, forces, steps, *_ = interior_point(design, hinge, max_iter - spent)
            start = _examined(design, hinge, theta, forces)
            # The multipliers finish, since they put forces exactly at their bounds.
            again = augmented_lagrangian(design, hinge, goal, max_iter - spent - steps, start)
            spent += steps + again.iterations
            if again.status is Status.UNBOUNDED or again.optimality <= solution.optimality:
                solution = again
        return replace(solution, iterations=spent)

    def _smooth(self, hinge: Hinge, goal: Goal, max_iter: int) -> tuple[Solution, bool]:
        """The squared hinge by plain Newton steps, and whether their decrement became small."""
        design, zeros = self._design, np.zeros(self._design.n_features)
        loss = SquaredHingeLoss(hinge.signs, hinge.C * hinge.weights)
        objective = LinearObjective(design, loss, QuadraticPenalty(zeros, zeros + 1))
        fitted = minimise(objective, tol=min(goal.tol, NEWTON_TOL), max_iter=max_iter)
        margins = margins_of(design, hinge, fitted.coef)
        forces = np.maximum(1 - margins, 0) / hinge.softness
        gradient = gradient_of(design, hinge, fitted.coef, forces)
        machine = examine(design, hinge, fitted.coef, forces, margins, gradient)
        return goal.solution(machine, Status.STALLED, fitted.iterations), fitted.converged


def _from_inside(
    design: Design, hinge: Hinge, goal: Goal, max_steps: int, gentle: bool
) -> Solution:
    """The best machine on the interior-point method's path."""
    best, idle = None, 0
    for inside in interior_path(design, hinge, max_steps, gentle=gentle):
        if best is None or inside.gap <= NEAR:
            machine = _examined(design, hinge, *inside.purified(design, hinge))
            is_better = best is None or goal.shortfall(machine) < goal.shortfall(best)
            best, idle = (machine, 0) if is_better else (best, idle + 1)
            assert best is not None
            if goal.shortfall(best) <= 1 or (
                idle > IDLE_STEPS and goal.optimality(best) <= goal.tol
            ):
                break
    assert best is not None
    reason = Status.ITERATION_LIMIT if inside.steps >= max_steps else Status.STALLED
    return goal.solution(best, reason, inside.steps)


def _examined(design: Design, hinge: Hinge, theta: Floats, forces: Floats) -> Machine:
    margins, gradient = margins_of(design, hinge, theta), gradient_of(design, hinge, theta, forces)
    return examine(design, hinge, theta, forces, margins, gradient)


def _has_rival_twins(design: Design, hinge: Hinge) -> bool:
    """Whether a row is in both classes: the usual, and slowly found, bar to a wide hard margin."""
    probe = np.random.default_rng(0).normal(size=design.n_columns)
    keys = design.chosen_scores(np.arange(design.n_rows), probe)
    ones, others = np.flatnonzero(hinge.signs > 0), np.flatnonzero(hinge.signs < 0)
    _, left, right = np.intersect1d(keys[ones], keys[others], return_indices=True)
    pairs = np.c_[ones[left], others[right]]
    return any(np.array_equal(*design.block(pair)) for pair in pairs)


def _patience(design: Design) -> int:
    """The steps of the method of multipliers that cost as much as the interior-point method."""
    step = 1 + design.n_columns**3 / 3 / (design.n_rows * design.storage.sweep_cost)
    return max(FEWEST_STEPS, int(interior_cost(design, design.n_columns) / step))


def _newton_cost(n_rows: int, width: int, values: int, sparse: bool) -> float:
    """Roughly, in passes of coordinate ascent: 20 factorisations and 20 passes, and their Grams."""
    length, side = values / n_rows, min(n_rows, width)
    one_pass = n_rows * ((60 if sparse else 24) * length + 500)
    grams = 2 * n_rows * (12 if sparse else 0.5) * length**2
    if n_rows < width:
        grams = 20 * side * width * (side / 2 + 100)
    return min(MOST_PASSES, 15 + (grams + 20 * side**3 / 3) / one_pass)
