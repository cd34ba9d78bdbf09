"""An interior-point method for a linear support vector machine (Mehrotra, 1992).

When C is large for the units of the columns, the problem is nearly a linear programme, and methods
that guess the active set mend their guess one row at a time. This one takes a few dozen steps
whatever C is, but each needs the Gram matrix of all the rows (Ferris and Munson, 2002). It solves

    penalty's slope = Σ weight · force · sign · z
    margin − 1 + softness · force = the force's price at 0 − its price at the ceiling

while all the products of weight, price and distance from a bound fall to 0 together. The slope of
‖w‖₁ is one more unknown between two bounds, whose prices are θ's negative and positive parts.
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
from riskbound.solvers.linear_svm.primal_dual import gradient_of, margins_of, precisions, pull_of

USUAL_STEPS = 30
MAX_STEPS = 200
TO_BOUNDARY = 0.995
# The gap at which to stop, over the objective. Beyond these the steps are mostly rounding error.
FINEST_GAP, FINEST_LASSO_GAP = 1e-10, 1e-14
HARD_FORCE = 1e4  # Over the usual variance: where the forces start if C is infinite.
VANISHED = 1e-6  # A slope is 0 if θ is this share of the room that its bound leaves.


class Interior(NamedTuple):
    theta: Floats
    forces: Floats  # Near their bounds, but never at them.
    steps: int
    gap: float  # What the products add up to, over the multipliers' sum.
    # For each bound and row, whether the distance last fell faster than the price (Tapia, 1980).
    binding: Bools
    stiffness: Floats  # How far each force would give if its margin moved by 1.

    def purified(self, design: Design, hinge: Hinge) -> tuple[Floats, Floats]:
        """θ and the forces, once those that bind are at their bounds and the rest have adjusted."""
        forces = np.where(self.binding[0], 0.0, self.forces)
        forces[self.binding[1:].any(axis=0)] = hinge.ceiling
        stiffness = self.stiffness * ~self.binding.any(axis=0)
        solve = _solver(design, hinge.weights * stiffness, precisions(design))
        step = -solve(gradient_of(design, hinge, self.theta, forces))
        forces -= stiffness * margins_of(design, hinge, step)
        return self.theta + step, np.clip(forces, 0, hinge.ceiling)


class _Bounded(NamedTuple):
    """Unknowns with a lower bound, and perhaps an upper: the arrays have a row for each bound."""

    distances: Floats
    prices: Floats
    weights: Floats

    @property
    def sides(self) -> Floats:
        return np.array([1.0, -1.0])[: len(self.distances)]

    @property
    def gap(self) -> float:
        return float(np.sum((self.distances * self.prices) @ self.weights))

    @property
    def resistance(self) -> Floats:
        """How fast the net price falls as an unknown rises."""
        return (self.prices / self.distances).sum(axis=0)

    def net_price(self, products: Floats | float) -> Floats:
        """The lower price less the upper, if each times its distance were `products`."""
        return self.sides @ (products / self.distances)

    def step(self, rise: Floats, products: Floats | float) -> "_Bounded":
        distances = np.outer(self.sides, rise)
        prices = (products - self.prices * distances) / self.distances - self.prices
        return _Bounded(distances, prices, self.weights)

    def room(self, step: "_Bounded") -> float:
        """The multiple of `step` that reaches a bound."""
        rates = np.minimum(step.distances / self.distances, step.prices / self.prices)
        return -1 / float(rates.min(initial=-1e-300))

    def moved(self, step: "_Bounded", length: float) -> "_Bounded":
        distances = self.distances + length * step.distances
        return _Bounded(distances, self.prices + length * step.prices, self.weights)


def interior_cost(design: Design, n_columns: int) -> float:
    """Roughly, in passes over the rows, if only `n_columns` of the columns are used."""
    storage, share = design.storage, n_columns / design.n_columns
    step = storage.gram_cost * share**2 + n_columns**3 / 3 / design.n_rows
    return USUAL_STEPS * (3 + step / storage.sweep_cost)


def interior_point(design: Design, hinge: Hinge, max_steps: int, l1: bool = False) -> Interior:
    """Minimise the loss plus ½‖w‖², or with `l1` plus ‖w‖₁. The caller must judge the result."""
    for inside in interior_path(design, hinge, max_steps, l1):
        if inside.gap <= (FINEST_LASSO_GAP if l1 else FINEST_GAP):
            break
    return inside


def interior_path(
    design: Design, hinge: Hinge, max_steps: int, l1: bool = False, gentle: bool = True
) -> Iterator[Interior]:
    """The start, and the point after each step.

    If `gentle`, a wild row starts with a tiny force. That is how it ends, unless others oppose it.
    """
    limits = 1 / design.scale if l1 else np.empty(0)
    rows, columns = _start(design, hinge, limits, gentle)
    theta, binding = np.zeros(design.n_columns), np.zeros(rows.prices.shape, bool)
    for steps in itertools.count():
        stop_if_cancelled()
        shown = theta.copy()
        if l1:
            slopes = shown[design.slopes]
            slopes[
                np.abs(slopes) * _sizes(design) < VANISHED * columns.distances.min(axis=0) / limits
            ] = 0.0
        forces = np.minimum(rows.distances[0], hinge.ceiling)
        gap = (rows.gap + columns.gap) / (hinge.weights @ forces)
        yield Interior(shown, forces, steps, gap, binding, 1 / (rows.resistance + hinge.softness))
        if steps >= min(max_steps, MAX_STEPS):
            return
        with np.errstate(all="ignore"):  # With no hard margin to find, the forces run away.
            moved = _step(design, hinge, limits, theta, rows, columns)
            if not (np.isfinite(moved[0]).all() and 1e-200 < moved[1].gap + moved[2].gap < 1e100):
                return
        binding = moved[1].distances / rows.distances < moved[1].prices / rows.prices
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


def _start(design: Design, hinge: Hinge, limits: Floats, gentle: bool) -> tuple[_Bounded, _Bounded]:
    force = hinge.C / 2 if math.inf > hinge.C else HARD_FORCE / np.median(design.scale) ** 2
    shape = (1 + (hinge.ceiling < math.inf), design.n_rows)
    forces, distances = np.full(shape, force), np.array([limits, limits])
    if gentle and design.is_wild:
        forces[0] *= design.row_factors
        forces[1:] = 2 * force - forces[0]
    product = force * hinge.weights.max()  # The same for every bound.
    rows = _Bounded(forces, product / hinge.weights / forces, hinge.weights)
    return rows, _Bounded(distances, product / distances, np.ones(len(limits)))


def _step(
    design: Design, hinge: Hinge, limits: Floats, theta: Floats, rows: _Bounded, columns: _Bounded
) -> tuple[Floats, _Bounded, _Bounded]:
    """A step straight for the optimum shows how far to aim, and what the second must correct."""
    lasso = slice(design.n_columns - len(limits), None)  # Empty if the penalty is ½‖w‖².
    forces, stiffness = rows.distances[0], 1 / (rows.resistance + hinge.softness)
    shortfalls = 1 - margins_of(design, hinge, theta) - hinge.softness * forces
    diagonal = precisions(design) * (not len(limits))
    slope, give = diagonal * theta, 1 / columns.resistance
    slope[lasso], diagonal[lasso] = columns.distances[0] - limits, give
    solve = _solver(design, hinge.weights * stiffness, diagonal)

    def towards(
        row_products: Floats | float, column_products: Floats | float
    ) -> tuple[Floats, _Bounded, _Bounded, float]:
        rise = stiffness * (shortfalls + rows.net_price(row_products))
        tilt = give * (theta[lasso] + columns.net_price(column_products))
        target = pull_of(design, hinge, forces + rise) - slope
        target[lasso] -= tilt
        step = solve(target)
        of_rows = rows.step(rise - stiffness * margins_of(design, hinge, step), row_products)
        of_columns = columns.step(tilt + give * step[lasso], column_products)
        room = min(rows.room(of_rows), columns.room(of_columns))
        return step, of_rows, of_columns, min(1.0, TO_BOUNDARY * room)

    _, of_rows, of_columns, length = towards(0.0, 0.0)
    gap = rows.gap + columns.gap
    hoped = rows.moved(of_rows, length).gap + columns.moved(of_columns, length).gap
    aim = min(1.0, hoped / gap) ** 3 * gap / (rows.prices.size + columns.prices.size)
    corrected = (
        aim / each.weights - length * each.distances * each.prices for each in (of_rows, of_columns)
    )
    step, of_rows, of_columns, length = towards(*corrected)
    return theta + length * step, rows.moved(of_rows, length), columns.moved(of_columns, length)
