"""A candidate linear support vector machine, and how far it is from the optimum."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import dnrm2

from riskbound.design.coordinates import Coordinates
from riskbound.design.design import Design
from riskbound.objectives.hinges import Hinge, intercept_interval, loss_and_gap
from riskbound.runtime.arrays import Floats
from riskbound.runtime.jit import jit
from riskbound.runtime.progress import closeness
from riskbound.solvers.solution import Solution, Status

POLISHED = 1e-11  # The violation that counts as full precision.
MANY_TERMS = 10**5
WILD_ROUNDING = 4e-15
FLAT = 1e-12  # Of the objective: ‖w‖² is no yardstick for w's own error below this.
CLEARANCE = 1e-14  # Keeps rounding from putting a row inside a hard margin.


class PrimalDualPoint(NamedTuple):
    intercept: float
    slopes: Floats
    alpha: Floats
    margins: Floats
    objective: float
    duality_gap: float
    violation: float  # Of the optimality conditions, as in LIBSVM.

    @property
    def margin(self) -> float:
        length = dnrm2(self.slopes)
        return 1 / length if length else math.inf


class StoppingRule(NamedTuple):
    tol: float
    by_violation: bool = False  # If not, `tol` bounds the duality gap over the objective.
    polished: bool = False  # Whether to try for full precision too.

    def optimality(self, point: PrimalDualPoint) -> float:
        if self.by_violation:
            return point.violation
        return point.duality_gap / point.objective if 0 < point.objective < math.inf else math.inf

    def excess(self, point: PrimalDualPoint) -> float:
        """The error over what is allowed: at most 1 when there is nothing left to do."""
        roughness = point.violation / POLISHED if self.polished else 0.0
        return max(self.optimality(point) / self.tol, roughness)

    def progress(self, point: PrimalDualPoint) -> float:
        return closeness(self.optimality(point), self.tol)

    def solution(self, point: PrimalDualPoint, failure: Status, iterations: int) -> Solution:
        """Its coefficients are the slopes, and its state is the point."""
        optimality = self.optimality(point)
        met = optimality <= self.tol and failure is not Status.UNBOUNDED
        status = Status.CONVERGED if met else failure
        return Solution(point.slopes, status, optimality, iterations, point)


def examine(
    design: Design, hinge: Hinge, theta: Floats, alpha: Floats | None = None, *, l1: bool = False
) -> PrimalDualPoint:
    """The point for θ and any α within its bounds. The squared hinge has one by default."""
    margins = margins_of(design, hinge, theta)
    alpha = hinge.alpha_at(margins) if alpha is None else alpha
    sums = partial(dual_weights, design, hinge), rounding_of(design, alpha * hinge.weights)
    return examine_sums(design, hinge, theta, alpha, margins, *sums, l1=l1)


def examine_sums(
    design: Coordinates,
    hinge: Hinge,
    theta: Floats,
    alpha: Floats,
    margins: Floats,
    dual_weights_of: Callable[[Floats], Floats],
    rounding: Floats,
    *,
    l1: bool,
) -> PrimalDualPoint:
    """Make α feasible and find the duality gap, with no access to the rows but through their sums.

    What `rounding` could explain in the dual weights is not counted. In a column of timestamps it
    would be far above any tolerance.
    """
    if design.intercept and abs(alpha @ (hinge.weights * hinge.signs)) > rounding[0]:
        alpha = hinge.balanced(alpha)
    wanted = 0.0 if l1 else precisions(design) * theta
    residual = np.maximum(np.abs(dual_weights_of(alpha) - wanted) - rounding, 0)
    residual = residual[design.slopes] * design.scale
    coef = design.to_coef(theta[None])[0]
    intercept, slopes = coef[0] if design.intercept else None, coef[design.slopes]
    if not l1:
        return complete(hinge, intercept, slopes, alpha, margins, residual @ residual)
    alpha = alpha / max(1.0, residual.max())  # The dual asks that no dual weight exceed 1.
    primal = float(np.abs(slopes).sum()) + loss_and_gap(*hinge[1:4], margins, alpha)[0]
    dual = float(hinge.weights @ (alpha - hinge.diagonal_shift * alpha**2 / 2))
    gap = max(0.0, primal - dual)
    return PrimalDualPoint(intercept or 0.0, slopes, alpha, margins, primal, gap, math.nan)


def complete(
    hinge: Hinge,
    intercept: float | None,
    slopes: Floats,
    alpha: Floats,
    margins: Floats,
    mismatch: float = 0.0,
) -> PrimalDualPoint:
    """The point under ½‖w‖² for a feasible α, where `mismatch` is ‖w − the dual weights‖².

    The duality gap is half the mismatch plus the rows' part.
    """
    alpha, margins = alpha.copy(), margins.copy()
    sizes = float(slopes @ slopes), float(mismatch)
    freedoms = intercept is not None, hinge.offsets is None  # Offsets do not scale with the model.
    factor, shift, *figures = _complete(*hinge[:4], *freedoms, *sizes, alpha, margins)
    bias = factor * (intercept or 0.0) + shift
    return PrimalDualPoint(
        bias, slopes if factor == 1 else factor * slopes, alpha, margins, *figures
    )


@jit
def _complete(
    signs: Floats,
    weights: Floats,
    C: float,
    squared: bool,
    has_intercept: bool,
    may_scale: bool,
    square: float,
    mismatch: float,
    alpha: Floats,
    margins: Floats,
) -> tuple[float, float, float, float, float]:
    """Scale the point and then shift its intercept, where that helps, in `alpha` and `margins`.

    Returns the factor, the shift, the objective, the gap and the violation.
    """
    upper_bound, diagonal_shift = (np.inf, 0.5 / C) if squared else (C, 0.0)
    factor, shift = 1.0, 0.0
    while True:
        least, greatest = intercept_interval(signs, margins, alpha, upper_bound, diagonal_shift)
        # The violation is blind to the intercept, so that must be brought between the two ends.
        move = max(min(least, greatest), min(0.0, max(least, greatest)))
        if not has_intercept:
            least, greatest, move = max(least, 0.0), min(greatest, 0.0), 0.0
        elif -np.inf < least < greatest < np.inf:  # All are optimal. LIBSVM takes the middle.
            move = (least + greatest) / 2
        shift, total = shift + move, 0.0
        for i in range(len(alpha)):
            margins[i], total = margins[i] + move * signs[i], total + weights[i]
        loss, rows_gap = loss_and_gap(weights, C, squared, margins, alpha)
        if diagonal_shift or not may_scale:
            break
        # While no α is at its upper bound, scaling up slightly can clear the margin of every row.
        top, nearest = 0.0, np.inf
        for i in range(len(alpha)):
            top, nearest = max(top, alpha[i]), min(nearest, margins[i])
        by = (1 + CLEARANCE) / nearest
        if not (0 < nearest < 1 and by * top <= C and (by**2 - 1) * square / 2 < loss):
            break
        factor, shift, square, mismatch = by * factor, by * shift, by**2 * square, by**2 * mismatch
        for i in range(len(alpha)):
            alpha[i], margins[i] = by * alpha[i], by * margins[i]

    objective = square / 2 + loss
    violation = max(least - greatest, math.sqrt(mismatch / (square + FLAT * objective + 1e-300)))
    # The worst violation is at least the rows' mean, even where the intercept is far out.
    if upper_bound < np.inf:
        violation = max(violation, rows_gap / (2 * C * total))
    return (
        factor,
        shift,
        objective,
        rows_gap + mismatch / 2,
        violation if objective >= 0 else np.inf,
    )


def allowing_for(errors: Floats, hinge: Hinge, point: PrimalDualPoint) -> PrimalDualPoint:
    """The point with a gap that holds even if each margin is lower by its error.

    The hinge charges C for a row that rounding puts inside the margin. If C is far above the
    multipliers, it is much cheaper to scale the model up until every row is clear.
    """
    least, square = point.margins - errors, float(point.slopes @ point.slopes)

    def objective(by: float) -> float:
        return by**2 * square / 2 + loss_and_gap(*hinge[1:4], by * least, point.alpha)[0]

    nearest = float(least.min(where=point.alpha < hinge.C, initial=1.0))
    may_scale = nearest > 0 and hinge.offsets is None
    by = min(1.0, (1 + CLEARANCE) / nearest if may_scale else 1.0, key=objective)
    worst = objective(by)
    gap = point.duality_gap + max(worst - point.objective, 0.0)
    scaled = by * point.intercept, by * point.slopes, point.alpha, by * point.margins
    return PrimalDualPoint(*scaled, worst, gap, point.violation + 2 * (by - 1))


def precisions(design: Coordinates) -> Floats:
    """The diagonal P for which ‖w‖² = θᵀPθ."""
    diagonal = np.zeros(design.n_columns)
    diagonal[design.slopes] = 1 / np.maximum(design.scale**2, 1e-300)
    return diagonal


def margins_of(design: Design, hinge: Hinge, theta: Floats) -> Floats:
    return hinge.offset(moves_of(design, hinge, theta))


def moves_of(design: Design, hinge: Hinge, step: Floats) -> Floats:
    """What a step in θ adds to the margins."""
    return hinge.signs * design.scores(step[None])[0]


def theta_of(design: Design, point: PrimalDualPoint) -> Floats:
    coef = np.r_[point.intercept, point.slopes] if design.intercept else point.slopes
    return design.to_theta(coef[None])[0]


def dual_weights(design: Design, hinge: Hinge, alpha: Floats) -> Floats:
    """Σ weight · α · sign · z, which at the optimum is the gradient of the penalty."""
    support = np.flatnonzero(alpha)
    return design.chosen_sum(support, (alpha * hinge.weights * hinge.signs)[support])


def sum_rounding(design: Design, multipliers: Floats) -> Floats:
    """The design's bound allows for millions of terms. Few would hide a real error behind it."""
    return design.rounding(multipliers) * min(1.0, max(0.1, math.sqrt(design.n_rows / MANY_TERMS)))


def rounding_of(design: Design, multipliers: Floats) -> Floats:
    """A bound on the rounding error in the dual weights. A wild value counts only by its own α."""
    rounding = sum_rounding(design, multipliers)
    if design.is_wild:
        rounding += WILD_ROUNDING * np.sqrt(design.gram_diagonals(multipliers[None] ** 2)[0])
    return rounding


def gradient_of(design: Design, hinge: Hinge, theta: Floats, alpha: Floats) -> Floats:
    """Of the Lagrangian, in θ."""
    return precisions(design) * theta - dual_weights(design, hinge, alpha)
