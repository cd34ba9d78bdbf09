"""Profile likelihood: the best fit that remains when some combinations of θ are held fixed.

An interval ends where the signed root √(2 · rise in the objective) reaches the normal quantile
(Venzon and Moolgavkar, 1988). That root is nearly linear in the coefficient and its slope comes
free with each fit, so Newton's method finds the end in three or four fits.

Under separation a restricted fit may have no optimum either, but its value still converges, and
only values are needed.
"""

import math
import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from riskbound.inference.estimate import MAX_ITERATIONS, Estimate, inverse
from riskbound.inference.firth import refined_direction
from riskbound.objectives.firth import FirthObjective
from riskbound.objectives.objective import Point
from riskbound.objectives.restricted import Restricted
from riskbound.runtime.arrays import Floats
from riskbound.runtime.progress import listening, stage
from riskbound.solvers.newton.descent import Step, newton
from riskbound.solvers.newton.exact import bounded_direction

TOLERANCE = 3e-7  # The relative error in the value is its square.
ROUGH_TOLERANCE = 3e-3  # Enough to see whether a start leads anywhere new.
ROOT_TOLERANCE = 1e-7
MOST_OPTIMA = 3  # Of Firth's local maxima, those that restricted fits also start from.
MOST_SEARCHED = 15  # With more parameters than this, starts from afar cost too many steps.
MAX_FITS = 100
MOST_GROWTH = 3.0  # Of the distance from the estimate, in one step.
COSTLY_HESSIAN = 1e7  # Rows · parameters². Above it, steps reuse the Hessian at the estimate,
STEADY_STEPS = 8  # this many times at most.


class Profile:
    """Fits with Nᵀθ held fixed, where N, the `normals`, has orthonormal columns."""

    def __init__(self, estimate: Estimate, normals: Floats) -> None:
        self._estimate, self._normals = estimate, normals
        cone = estimate.cone
        self._cone = cone if cone and cone.moves(normals.T).any() else None
        self._objective = estimate.objective
        self._fixed = normals
        design = estimate.basis.design
        wild = np.eye(design.n_columns)[:, design.slopes][:, design.wild]
        self._stiff = estimate.likelihood.lift(wild).sum(axis=1) != 0
        if cone and estimate.limiting and not self._cone:
            self._objective, self._fixed = estimate.limiting, np.c_[normals, cone.span]
        # Moving along these columns changes what is fixed at the least cost, to second order.
        spread = estimate.covariance @ normals
        self._trace = normals if self._cone else spread @ inverse(normals.T @ spread)
        if not np.isfinite(self._trace).all():
            self._trace = normals

    def least_value(self, values: Floats) -> float:
        """NaN, after a warning, if the fit does not converge."""
        point = self._fit(values, self._estimate.optima[0].theta, thorough=True)
        return point.value if point else _give_up()

    def end(self, side: int, quantile: float) -> float:
        """The lower (`side` −1) or upper (+1) end of the interval for a single Nᵀθ."""
        normal, best = self._normals[:, 0], self._estimate.optima[0].value
        theta, distance = self._outset(side, quantile)
        origin, inside, outside, thorough = float(normal @ theta), 0.0, math.inf, False
        for _ in range(MAX_FITS):
            point = self._fit(np.array([origin + side * distance]), theta, thorough)
            root = math.sqrt(2 * max(point.value - best, 0)) if point else math.inf
            proposal = math.nan
            if point and (slope := side * float(point.gradient @ normal)) > 0:
                proposal = distance + (quantile - root) * root / slope
            if point:
                theta = point.theta
            if abs(quantile - root) < ROOT_TOLERANCE * max(1, best * 1e-6):
                if thorough or self._estimate.steep is None:
                    return origin + side * (distance if math.isnan(proposal) else proposal)
                thorough, outside = True, math.inf  # Another branch may reach farther.
                continue
            inside, outside = (distance, outside) if root < quantile else (inside, distance)
            if not inside < proposal < min(outside, MOST_GROWTH * distance):
                proposal = min((inside + outside) / 2, MOST_GROWTH * distance)
            if outside - inside < 1e-3 * ROOT_TOLERANCE * inside:
                if thorough:
                    break
                thorough, outside = True, math.inf  # The fits have jumped to a worse branch.
            distance = proposal
        return _give_up()

    def _outset(self, side: int, quantile: float) -> tuple[Floats, float]:
        """A point within the interval to walk out from, and the first distance to try."""
        estimate, normal = self._estimate, self._normals[:, 0]
        limit = estimate.optima[0].value + quantile**2 / 2
        if self._cone:
            length = 1.0
            while self._objective.at(estimate.theta + length * self._cone.direction).value > limit:
                length *= 2
            theta = estimate.theta + length * self._cone.direction
            return theta, max(1.0, abs(float(normal @ theta)) / 4)
        within = (each.theta for each in estimate.optima if each.value < limit)
        theta = max(within, key=lambda each: side * float(normal @ each))
        variance = normal @ estimate.covariance @ normal
        return theta, quantile * math.sqrt(variance) if variance > 0 else 1.0

    def _fit(self, values: Floats, near: Floats, thorough: bool) -> Point | None:
        """If `thorough`, other starts are tried wherever there may be another local optimum."""
        estimate = self._estimate

        def moved(theta: Floats, along: Floats) -> Floats:
            return theta + along @ (values - theta @ self._normals)

        plain = moved(np.zeros_like(near), self._normals)
        starts = [moved(near, self._trace), plain]
        if self._cone:
            direction = self._cone.direction[:, None]
            speed = self._normals.T @ direction
            if len(speed) == 1 and speed.any():
                starts.append(moved(estimate.theta, direction / speed))
            starts.sort(key=lambda theta: self._objective.at(theta).value)
        best = next(filter(None, map(self._descend, starts)), None)
        if thorough and estimate.steep is not None:
            others = [moved(each.theta, self._normals) for each in estimate.optima[1:MOST_OPTIMA]]
            if len(near) <= MOST_SEARCHED:
                others += [plain, moved(estimate.steep, self._normals)]
            for theta in others:
                rough = self._descend(theta, ROUGH_TOLERANCE)
                if rough and (not best or rough.value < best.value):
                    best = self._descend(rough.theta) or best
        return best

    def _descend(self, theta: Floats, tol: float = TOLERANCE) -> Point | None:
        estimate = self._estimate
        plane = Restricted(self._objective, theta, self._fixed, self._stiff)
        point = plane.at(np.zeros(plane.span.shape[1]))
        if not math.isfinite(point.value):
            return None
        if isinstance(self._objective, FirthObjective):
            solution = newton(plane, point, refined_direction(plane), tol, MAX_ITERATIONS)
            return solution.state.curvature if solution.converged else None

        costly = estimate.sample.n_rows * len(theta) ** 2 > COSTLY_HESSIAN
        if costly and not self._cone and np.isfinite(estimate.covariance).all():
            given = estimate.covariance - self._trace @ self._normals.T @ estimate.covariance
            steady = plane.span.T @ given @ plane.span

            def direction(point: Point) -> Step:
                ascent = steady @ point.gradient
                return Step(-ascent, float(point.gradient @ ascent))

            solution = newton(plane, point, direction, tol, STEADY_STEPS)
            point = solution.state
            if solution.converged:
                return point.curvature
        solution = newton(plane, point, bounded_direction(plane), tol, MAX_ITERATIONS)
        return solution.state.curvature if solution.converged else None


def profile_intervals(estimate: Estimate, quantile: float) -> Floats:
    """An interval for each coefficient. Towards an infinite estimate it has no end."""
    intervals = np.tile([-np.inf, np.inf], (len(estimate.theta), 1))
    for j, contrast in enumerate(estimate.contrasts):
        length = np.linalg.norm(contrast)
        profile = Profile(estimate, contrast[:, None] / length)
        with stage(j, len(intervals)), listening(None):
            for at, side in enumerate((-1, 1)):
                if side * estimate.coef[j] < np.inf:
                    intervals[j, at] = length * profile.end(side, quantile)
    return intervals


def _give_up() -> float:
    warnings.warn(
        "A restricted fit did not converge, so a profile interval or test is given as NaN. "
        "Simplify the model, or use Wald intervals.",
        ConvergenceWarning,
        stacklevel=2,
    )
    return math.nan
