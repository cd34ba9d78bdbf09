"""A candidate linear support vector machine, and how far it is from the optimum."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import dnrm2

from riskbound.design.coordinates import Coordinates
from riskbound.design.design import Design
from riskbound.objectives.hinges import Hinge, intercept_interval, loss_and_gap
from riskbound.runtime.arrays import Floats
from riskbound.runtime.progress import closeness
from riskbound.solvers.solution import Solution, Status

POLISHED = 1e-11  # The violation that counts as full precision.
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


@dataclass(frozen=True)
class StoppingRule:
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
    primal = float(np.abs(slopes).sum()) + loss_and_gap(*hinge[1:], margins, alpha)[0]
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
    bias, square, top = intercept or 0.0, float(slopes @ slopes), alpha.max()
    bounds = hinge.upper_bound, hinge.diagonal_shift
    least, greatest = intercept_interval(hinge.signs, margins, alpha, *bounds)
    if intercept is None:
        least, greatest = max(least, 0.0), min(greatest, 0.0)
    elif shift := _best_shift(least, greatest):
        bias, margins = bias + shift, margins + shift * hinge.signs
    loss, rows_gap = loss_and_gap(*hinge[1:], margins, alpha)

    # While no α is at its upper bound, scaling up slightly can clear the margin of every row.
    if not hinge.diagonal_shift and top < hinge.C and 0 < (nearest := margins.min()) < 1:
        factor = (1 + CLEARANCE) / nearest
        if factor * top <= hinge.C and (factor**2 - 1) * square / 2 < loss:
            scaled = (factor * slopes, factor * alpha, factor * margins, factor**2 * mismatch)
            return complete(hinge, None if intercept is None else factor * bias, *scaled)

    objective = square / 2 + loss
    violation = max(least - greatest, math.sqrt(mismatch / (square + FLAT * objective + 1e-300)))
    # The worst violation is at least the rows' mean, even where the intercept is far out.
    if hinge.upper_bound < math.inf:
        violation = max(violation, rows_gap / (2 * hinge.C * hinge.weights.sum()))
    gap = float(rows_gap + mismatch / 2)
    return PrimalDualPoint(float(bias), slopes, alpha, margins, objective, gap, violation)


def _best_shift(least: float, greatest: float) -> float:
    """The violation is blind to the intercept, so that must be brought between the two ends."""
    if -math.inf < least < greatest < math.inf:  # All are optimal. LIBSVM takes the middle.
        return (least + greatest) / 2
    return sorted((least, 0.0, greatest))[1]


def precisions(design: Coordinates) -> Floats:
    """The diagonal P for which ‖w‖² = θᵀPθ."""
    diagonal = np.zeros(design.n_columns)
    diagonal[design.slopes] = 1 / np.maximum(design.scale**2, 1e-300)
    return diagonal


def margins_of(design: Design, hinge: Hinge, theta: Floats) -> Floats:
    return hinge.signs * design.scores(theta[None])[0]


def theta_of(design: Design, point: PrimalDualPoint) -> Floats:
    coef = np.r_[point.intercept, point.slopes] if design.intercept else point.slopes
    return design.to_theta(coef[None])[0]


def dual_weights(design: Design, hinge: Hinge, alpha: Floats) -> Floats:
    """Σ weight · α · sign · z, which at the optimum is the gradient of the penalty."""
    support = np.flatnonzero(alpha)
    return design.chosen_sum(support, (alpha * hinge.weights * hinge.signs)[support])


def rounding_of(design: Design, multipliers: Floats) -> Floats:
    """A bound on the rounding error in the dual weights. A wild value counts only by its own α."""
    rounding = design.rounding(multipliers)
    if design.is_wild:
        rounding += WILD_ROUNDING * np.sqrt(design.gram_diagonals(multipliers[None] ** 2)[0])
    return rounding


def gradient_of(design: Design, hinge: Hinge, theta: Floats, alpha: Floats) -> Floats:
    """Of the Lagrangian, in θ."""
    return precisions(design) * theta - dual_weights(design, hinge, alpha)
