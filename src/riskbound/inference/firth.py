"""The highest maximum of Firth's penalised likelihood.

The penalty is not concave. A row far from the others adds much to the information while its
probability is moderate, which can make a maximum of its own at a flat fit, beside the one at
the steep fit that the other rows want. Where any row is that far out, both kinds are looked for.
"""

import math
from collections.abc import Iterator

import numpy as np

from riskbound.inference.margins import Margins
from riskbound.objectives.firth import FirthObjective
from riskbound.objectives.objective import Point
from riskbound.objectives.restricted import Curved, Restricted
from riskbound.runtime.arrays import Floats
from riskbound.runtime.errors import InputError
from riskbound.solvers.linalg.symmetric import SymmetricSolver
from riskbound.solvers.newton.conjugate import conjugate_gradients
from riskbound.solvers.newton.descent import Direction, Step, newton
from riskbound.solvers.newton.exact import exact_direction
from riskbound.solvers.newton.minimise import minimise
from riskbound.solvers.solution import Solution

TOLERANCE, ROUGH_TOLERANCE = 1e-9, 0.01
# If no row's log odds has a larger variance than this, the penalty is nearly linear wherever the
# likelihood is high, and there is one maximum.
TAME_VARIANCE = 1.0
ROUGH_STEPS = 12  # Enough for the likelihood's maximum, or to get far out if there is none.
STEEPNESS = (1 / 4, 0)  # Further starts, as shares of the way from the empty model to there.
FAR_VARIANCE, HIGH_LEVERAGE = 16.0, 0.5  # What marks a row out as able to make a maximum,
FAR_ROWS = 3  # how many rows of each kind are tried,
LET_GO = 10.0  # and the margin at which a row no longer holds the fit.
NEAR_MAXIMUM = 0.01  # Points within this many squared standard errors are one maximum.


def refined_direction(objective: Curved) -> Direction:
    """Newton's direction by conjugate gradients, with `hessian` as the preconditioner."""

    def direction(point: Point) -> Step:
        ascent, solved = conjugate_gradients(
            objective.hessian_product(point),
            SymmetricSolver(objective.hessian(point)).solve,
            point.gradient,
            lambda energy, share, _: share <= min(0.3, max(math.sqrt(energy), 0.01)),
        )
        return Step(-ascent, float(point.gradient @ ascent), trusted=solved)

    return direction


def firth_maxima(
    objective: FirthObjective, margins: Margins, max_iter: int
) -> tuple[list[Solution], Floats | None]:
    """The distinct maxima found, the highest first, and a steep start if there may be others."""
    likelihood = objective.likelihood
    maxima: list[Solution] = []

    def is_new(found: Solution) -> bool:
        gaps = (found.coef - other.coef for other in maxima if other.converged)
        return all(gap @ objective.hessian(found.state) @ gap > NEAR_MAXIMUM for gap in gaps)

    def climb(theta: Floats) -> bool:
        """Returns whether θ is a usable start. A climb towards a known top ends early."""
        start, direction = objective.at(theta), refined_direction(objective)
        if not math.isfinite(start.value):
            return False
        found = newton(
            objective, start, direction, ROUGH_TOLERANCE if maxima else TOLERANCE, max_iter
        )
        if maxima and is_new(found):
            found = newton(objective, found.state, direction, TOLERANCE, max_iter)
        if is_new(found):
            maxima.append(found)
            maxima.sort(key=lambda each: each.state.value - TOLERANCE * each.converged)
        return True

    empty = likelihood.start()
    rough = minimise(likelihood, tol=1e-4, max_iter=ROUGH_STEPS).coef
    if climb(rough) and maxima[0].converged and _is_tame(maxima[0].state):
        return maxima, None
    steep: Floats | None = rough if maxima else None
    for theta in (empty + share * (rough - empty) for share in STEEPNESS):
        if climb(theta) and steep is None:
            steep = theta
    if not maxima:
        raise InputError("Every probability is 0 or 1 before the fit begins. Check the offset.")
    searched = None
    while searched is not maxima[0] and maxima[0].converged:
        searched = maxima[0]
        for neighbour in _neighbours(searched.state, margins):
            climb(neighbour)
    return [maxima[0], *(each for each in maxima[1:] if each.converged)], steep


def _is_tame(point: Point) -> bool:
    return bool(point.curvature.variances.max() <= TAME_VARIANCE)


def _neighbours(point: Point, margins: Margins) -> Iterator[Floats]:
    """The nearest fits at which a far row is brought to even odds, or let go from them."""
    p, _, pair_variances, _, covariance = point.curvature
    variances, current = margins.of_pairs(pair_variances), margins.of(point.theta)
    leverages = variances * p * np.take_along_axis(p, margins.labels[None], axis=0)
    for measure, least, target in (
        (variances, FAR_VARIANCE, 0),
        (leverages, HIGH_LEVERAGE, LET_GO),
    ):
        candidates = np.flatnonzero(measure > least)
        distinct = np.unique(-measure.flat[candidates].astype(np.float32), return_index=True)[1]
        chosen = np.unravel_index(candidates[distinct[:FAR_ROWS]], measure.shape)
        shifts = (target - current[chosen]) / variances[chosen]
        yield from point.theta + shifts[:, None] * margins.matrix(*chosen) @ covariance


def corrected_intercepts(
    objective: FirthObjective, theta: Floats, covariance: Floats
) -> tuple[Floats, Floats]:
    """FLIC (Puhr and others, 2017): the slopes, with intercepts refitted by maximum likelihood.

    The mean prediction is then the observed rate. Given the slopes β, the intercepts solve their
    own score equations, so their covariance is I₀₀⁻¹ plus what they inherit from β.
    """
    likelihood = objective.likelihood
    is_slope = np.arange(len(theta)) % likelihood.shape[1] > 0
    slopes = np.eye(len(theta))[:, is_slope]
    plane = Restricted(likelihood, theta, slopes)
    start = np.zeros(likelihood.shape[0])
    theta = plane.theta(newton(plane, start, exact_direction(plane), TOLERANCE, 100).coef)
    information = likelihood.hessian(likelihood.at(theta))
    own = plane.span @ np.linalg.inv(plane.span.T @ information @ plane.span) @ plane.span.T
    inherited = np.eye(len(theta)) - own @ information
    return theta, own + inherited @ covariance @ inherited.T
