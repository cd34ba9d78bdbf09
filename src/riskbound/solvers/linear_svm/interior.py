"""An interior-point method for a linear support vector machine (Mehrotra, 1992).

When C is large for the units of the columns, the problem is nearly a linear programme, and methods
that guess the active set mend their guess one row at a time. This one takes a few dozen steps
whatever C is, but each needs the Gram matrix of all the rows (Ferris and Munson, 2002). It solves

    the penalty's gradient = Σ weight · α · sign · z
    margin − 1 + diagonal_shift · α = the multiplier of α's lower bound − that of its upper

while the complementarity products, of weight, multiplier and slack, all fall to 0 together. The
subgradient of ‖w‖₁ is one more unknown between two bounds, whose multipliers are θ's two parts.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from riskbound.design.design import Design
from riskbound.objectives.hinges import Hinge
from riskbound.runtime.arrays import Bools, Floats
from riskbound.runtime.threads import stop_if_cancelled
from riskbound.solvers.linalg.symmetric import SymmetricSolver
from riskbound.solvers.linear_svm.newton_system import ridged_solver
from riskbound.solvers.linear_svm.primal_dual import (
    PrimalDualPoint,
    StoppingRule,
    dual_weights,
    examine,
    gradient_of,
    margins_of,
    moves_of,
    precisions,
)
from riskbound.solvers.solution import Solution, Status

MAX_STEPS = 200
TO_BOUNDARY = 0.995
# The gap at which to stop, over the objective. Beyond these the steps are mostly rounding error.
FINEST_GAP, FINEST_LASSO_GAP = 1e-10, 1e-14
WORTH_PURIFYING = 0.1  # The gap below which the active bounds can be guessed.
IDLE_STEPS = 3  # Without a better point, once only full precision is left to gain.
HARD_ALPHA = 1e4  # Over the usual variance: where α starts if C is infinite.
VANISHED = 1e-6  # A slope is 0 if θ is this share of the room that its bound leaves.


class InteriorPoint(NamedTuple):
    theta: Floats
    alpha: Floats  # Near its bounds, but never on them.
    steps: int
    gap: float  # The sum of the complementarity products, over Σ weight · α.
    # For each bound and row, whether the slack last fell faster than its multiplier
    # (Tapia, 1980).
    active: Bools
    curvatures: Floats  # How far each α would move if its margin moved by 1.

    def purified(self, design: Design, hinge: Hinge) -> tuple[Floats, Floats]:
        """θ and α, once the active bounds are met exactly and the free α has adjusted."""
        alpha = np.where(self.active[0], 0.0, self.alpha)
        alpha[self.active[1:].any(axis=0)] = hinge.upper_bound
        curvatures = self.curvatures * ~self.active.any(axis=0)
        solve = _solver(design, hinge.weights * curvatures, precisions(design))
        step = -solve(gradient_of(design, hinge, self.theta, alpha))
        alpha -= curvatures * moves_of(design, hinge, step)
        return self.theta + step, np.clip(alpha, 0, hinge.upper_bound)


class _Bounded(NamedTuple):
    """Unknowns with a lower bound, and perhaps an upper: the arrays have a row for each bound."""

    slacks: Floats
    multipliers: Floats
    weights: Floats

    @property
    def sides(self) -> Floats:
        return np.array([1.0, -1.0])[: len(self.slacks)]

    @property
    def gap(self) -> float:
        return float(np.sum((self.slacks * self.multipliers) @ self.weights))

    @property
    def barrier_curvature(self) -> Floats:
        """How fast the net multiplier falls as an unknown rises."""
        return (self.multipliers / self.slacks).sum(axis=0)

    def net_multiplier(self, products: Floats | float) -> Floats:
        """The lower multiplier less the upper, if each times its slack were `products`."""
        return self.sides @ (products / self.slacks)

    def step(self, rise: Floats, products: Floats | float) -> "_Bounded":
        slacks = np.outer(self.sides, rise)
        multipliers = (products - self.multipliers * slacks) / self.slacks - self.multipliers
        return _Bounded(slacks, multipliers, self.weights)

    def room(self, step: "_Bounded") -> float:
        """The multiple of `step` that reaches a bound."""
        rates = np.minimum(step.slacks / self.slacks, step.multipliers / self.multipliers)
        return -1 / float(rates.min(initial=-1e-300))

    def moved(self, step: "_Bounded", length: float) -> "_Bounded":
        slacks = self.slacks + length * step.slacks
        return _Bounded(slacks, self.multipliers + length * step.multipliers, self.weights)


def purified_interior_point(
    design: Design, hinge: Hinge, rule: StoppingRule, max_steps: int, *, damped: bool
) -> Solution:
    """The best of the purified points on the central path."""
    points, idle = list[PrimalDualPoint](), 0
    for inside in central_path(design, hinge, max_steps, damped=damped):
        if not points or inside.gap <= WORTH_PURIFYING:
            point = examine(design, hinge, *inside.purified(design, hinge))
            best = min([*points, point], key=rule.excess)
            points, idle = [best], 0 if best is point else idle + 1
            if rule.excess(best) <= 1 or (idle > IDLE_STEPS and rule.optimality(best) <= rule.tol):
                break
    return rule.solution(best, Status.ITERATION_LIMIT, inside.steps)


def interior_point(design: Design, hinge: Hinge, max_steps: int, l1: bool = False) -> InteriorPoint:
    """Minimise the loss plus ½‖w‖², or with `l1` plus ‖w‖₁. The caller must judge the result."""
    for inside in central_path(design, hinge, max_steps, l1):
        if inside.gap <= (FINEST_LASSO_GAP if l1 else FINEST_GAP):
            break
    return inside


def central_path(
    design: Design, hinge: Hinge, max_steps: int, l1: bool = False, damped: bool = True
) -> Iterator[InteriorPoint]:
    """The start, and the point after each step.

    If `damped`, a wild row starts with a tiny α. That is how it ends, unless others oppose it.
    """
    limits = 1 / design.scale if l1 else np.empty(0)
    rows, columns = _start(design, hinge, limits, damped)
    theta, active = np.zeros(design.n_columns), np.zeros(rows.multipliers.shape, bool)
    for steps in itertools.count():
        stop_if_cancelled()
        shown = theta.copy()
        if l1:
            slopes = shown[design.slopes]
            slopes[
                np.abs(slopes) * _sizes(design) < VANISHED * columns.slacks.min(axis=0) / limits
            ] = 0.0
        alpha = np.minimum(rows.slacks[0], hinge.upper_bound)
        gap = (rows.gap + columns.gap) / (hinge.weights @ alpha)
        yield InteriorPoint(
            shown, alpha, steps, gap, active, 1 / (rows.barrier_curvature + hinge.diagonal_shift)
        )
        if steps >= min(max_steps, MAX_STEPS):
            return
        with np.errstate(all="ignore"):  # With no hard margin to find, α diverges.
            moved = _step(design, hinge, limits, theta, rows, columns)
            if not (np.isfinite(moved[0]).all() and 1e-200 < moved[1].gap + moved[2].gap < 1e100):
                return
        active = moved[1].slacks / rows.slacks < moved[1].multipliers / rows.multipliers
        theta, rows, columns = moved


def _sizes(design: Design) -> Floats:
    """A wild column's slope moves a score by far more than itself."""
    return np.where(design.wild, design.reach / design.scale, 1.0)


def _solver(design: Design, curvatures: Floats, diagonal: Floats) -> Callable[[Floats], Floats]:
    """Solves (Zᵀ diag(curvatures) Z + diag(diagonal)) x = target."""
    gram = design.grams(lambda chosen: curvatures[None, chosen])[0]
    if not (design.is_wild and np.isfinite(gram).all()):
        return ridged_solver(gram, diagonal)
    solver = SymmetricSolver(gram + np.diag(diagonal))
    if solver.is_definite:
        return solver.solve

    def along(directions: Floats) -> Floats:
        scores = design.scores(directions)
        return (scores * curvatures) @ scores.T + (directions * diagonal) @ directions.T

    values, vectors, units = solver.axes(along)
    vectors *= units[:, None]
    return lambda target: vectors @ (target @ vectors / np.maximum(values, 1e-30))


def _start(design: Design, hinge: Hinge, limits: Floats, damped: bool) -> tuple[_Bounded, _Bounded]:
    first = hinge.C / 2 if math.inf > hinge.C else HARD_ALPHA / np.median(design.scale) ** 2
    shape = (1 + (hinge.upper_bound < math.inf), design.n_rows)
    alpha, slacks = np.full(shape, first), np.array([limits, limits])
    if damped and design.is_wild:
        alpha[0] *= design.row_factors
        alpha[1:] = 2 * first - alpha[0]
    product = first * hinge.weights.max()  # The same for every bound.
    rows = _Bounded(alpha, product / hinge.weights / alpha, hinge.weights)
    return rows, _Bounded(slacks, product / slacks, np.ones(len(limits)))


def _step(
    design: Design, hinge: Hinge, limits: Floats, theta: Floats, rows: _Bounded, columns: _Bounded
) -> tuple[Floats, _Bounded, _Bounded]:
    """Mehrotra's predictor, which sets the centring, and then his corrector."""
    lasso = slice(design.n_columns - len(limits), None)  # Empty if the penalty is ½‖w‖².
    alpha, curvatures = rows.slacks[0], 1 / (rows.barrier_curvature + hinge.diagonal_shift)
    shortfalls = 1 - margins_of(design, hinge, theta) - hinge.diagonal_shift * alpha
    diagonal = precisions(design) * (not len(limits))
    slope, inverse = diagonal * theta, 1 / columns.barrier_curvature
    slope[lasso], diagonal[lasso] = columns.slacks[0] - limits, inverse
    solve = _solver(design, hinge.weights * curvatures, diagonal)

    def towards(
        row_products: Floats | float, column_products: Floats | float
    ) -> tuple[Floats, _Bounded, _Bounded, float]:
        rise = curvatures * (shortfalls + rows.net_multiplier(row_products))
        column_rise = inverse * (theta[lasso] + columns.net_multiplier(column_products))
        target = dual_weights(design, hinge, alpha + rise) - slope
        target[lasso] -= column_rise
        step = solve(target)
        of_rows = rows.step(rise - curvatures * moves_of(design, hinge, step), row_products)
        of_columns = columns.step(column_rise + inverse * step[lasso], column_products)
        room = min(rows.room(of_rows), columns.room(of_columns))
        return step, of_rows, of_columns, min(1.0, TO_BOUNDARY * room)

    _, of_rows, of_columns, length = towards(0.0, 0.0)
    gap = rows.gap + columns.gap
    predicted = rows.moved(of_rows, length).gap + columns.moved(of_columns, length).gap
    aim = min(1.0, predicted / gap) ** 3 * gap / (rows.multipliers.size + columns.multipliers.size)
    corrected = (
        aim / each.weights - length * each.slacks * each.multipliers
        for each in (of_rows, of_columns)
    )
    step, of_rows, of_columns, length = towards(*corrected)
    return theta + length * step, rows.moved(of_rows, length), columns.moved(of_columns, length)
