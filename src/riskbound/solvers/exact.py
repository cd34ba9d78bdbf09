"""The exact Newton direction: for the logistic loss, iteratively reweighted least squares."""

import numpy as np
from scipy.linalg import blas, eigh, lapack

from riskbound.objectives.objective import Objective, Point
from riskbound.runtime.arrays import Floats
from riskbound.solvers.newton import Direction, Step

SINGULAR_PIVOT = 1e-11  # Below this, Cholesky's solution is mostly rounding error.
EPSILON = float(np.finfo(np.float64).eps)


class SymmetricSolver:
    """Solves Hx = b. If H is singular or indefinite, x is still a direction of descent."""

    def __init__(self, matrix: Floats) -> None:
        diagonal = np.abs(np.diag(matrix))
        self._units = 1 / np.sqrt(np.where(diagonal > 0, diagonal, 1.0))
        balanced = matrix * self._units * self._units[:, None]
        balanced[diagonal == 0, diagonal == 0] = 1.0
        self._balanced = balanced
        self._factor, failed = lapack.dpotrf(balanced.T, lower=True, clean=False)
        # The least share of any column that the columns before it do not explain.
        self.least_pivot = 0.0 if failed else float(np.diag(self._factor).min(initial=1.0)) ** 2
        self._spectrum: tuple[Floats, Floats] | None = None

    def solve(self, vector: Floats, negligible: float = 0.0) -> Floats:
        """Along directions of no curvature, squared slopes below `negligible` count as 0."""
        vector = vector * self._units
        if not len(vector):
            return vector
        if self.least_pivot > SINGULAR_PIVOT:
            half = blas.dtrsv(self._factor, vector, lower=True)
            return blas.dtrsv(self._factor, half, lower=True, trans=True) * self._units
        if self._spectrum is None:
            self._spectrum = eigh(self._balanced, driver="evd", check_finite=False)
        values, vectors = np.abs(self._spectrum[0]), self._spectrum[1]
        floor = 16 * EPSILON * values.max()
        slopes = vector @ vectors
        slopes[(values < floor) & (slopes**2 <= negligible)] = 0.0
        return vectors @ (slopes / np.maximum(values, floor)) * self._units


def negligible_slope(objective: Objective, point: Point) -> float:
    """A bound on the squared rounding error of a gradient, in units of the curvature."""
    return 1e-24 * objective.size(point)


def exact_direction(objective: Objective) -> Direction:
    def direction(point: Point) -> Step:
        solver = SymmetricSolver(objective.hessian(point))
        ascent = solver.solve(point.gradient, negligible_slope(objective, point))
        return Step(-ascent, float(point.gradient @ ascent))

    return direction
