"""The exact Newton direction: for the logistic loss, iteratively reweighted least squares."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
from scipy.linalg import blas, eigh, lapack

from riskbound.objectives.linear import LinearObjective
from riskbound.objectives.objective import Objective, Point
from riskbound.runtime.arrays import Floats
from riskbound.solvers.newton import Direction, Step

SINGULAR_PIVOT = 1e-11  # Below this, Cholesky's solution is mostly rounding error.
WEAK = 1e-9  # An eigenvalue below this share of the largest is measured again, on the rows.
REMEASURES = 2
UNPENALISED_NOISE = 1e-13
EPSILON = float(np.finfo(np.float64).eps)

Operator = Callable[[Floats], Floats]


class SymmetricSolver:
    """Solves Hx = b. If H is singular or indefinite, x is still a direction of descent."""

    def __init__(self, matrix: Floats) -> None:
        diagonal = np.abs(np.diag(matrix))
        self._units = 1 / np.sqrt(np.where(diagonal > 0, diagonal, 1.0))
        balanced = matrix * self._units * self._units[:, None]
        balanced[diagonal == 0, diagonal == 0] = 1.0
        self._balanced, self._has_zeros = balanced, not diagonal.all()
        self._factor, failed = lapack.dpotrf(balanced.T, lower=True, clean=False)
        # The least share of any column that the columns before it do not explain.
        self.least_pivot = 0.0 if failed else float(np.diag(self._factor).min(initial=1.0)) ** 2

    @property
    def is_definite(self) -> bool:
        return self.least_pivot > SINGULAR_PIVOT and not self._has_zeros

    def solve(self, vector: Floats, negligible: float = 0.0) -> Floats:
        """Along directions of no curvature, squared slopes below `negligible` count as 0."""
        vector = vector * self._units
        if not len(vector):
            return vector
        if self.least_pivot > SINGULAR_PIVOT:
            half = blas.dtrsv(self._factor, vector, lower=True)
            return blas.dtrsv(self._factor, half, lower=True, trans=True) * self._units
        values, vectors = self._spectrum
        floor = 16 * EPSILON * values.max()
        slopes = vector @ vectors
        slopes[(values < floor) & (slopes**2 <= negligible)] = 0.0
        return vectors @ (slopes / np.maximum(values, floor)) * self._units

    def is_unsure(self, vector: Floats, negligible: float) -> bool:
        """Whether `solve` would rest on eigenvalues that are mostly rounding error."""
        if self.least_pivot > SINGULAR_PIVOT:
            return False
        values, vectors = self._spectrum
        squares = (vector * self._units @ vectors) ** 2
        return bool(squares[values < SINGULAR_PIVOT * values.max()].max(initial=0) > negligible)

    def axes(self, along: Operator) -> tuple[Floats, Floats, Floats]:
        """λ, V and u with H = (V / u) diag(λ) (V / u)ᵀ, where `along(D)` is DHDᵀ from the rows.

        A Gram matrix loses a direction along which the rows vary by less than 1e-8 of their size.
        The rows themselves keep twice as many digits.
        """
        values, vectors = (each.copy() for each in self._spectrum)
        weak = values < WEAK * values.max()
        for _ in range(REMEASURES):
            if not weak.any():
                break
            bends, turn = eigh(along(vectors[:, weak].T * self._units), check_finite=False)
            values[weak], vectors[:, weak] = np.abs(bends), vectors[:, weak] @ turn
            weak &= values < WEAK * values[weak].max()
        return values, vectors, self._units

    @cached_property
    def _spectrum(self) -> tuple[Floats, Floats]:
        values, vectors = eigh(self._balanced, driver="evd", check_finite=False)
        return np.abs(values), vectors


def negligible_slope(objective: Objective, point: Point) -> float:
    """A bound on the squared rounding error of a gradient, in units of the curvature."""
    return 1e-24 * objective.size(point)


def _column_noise(objective: LinearObjective) -> Floats:
    """The share of each column that may be rounding. Only a ridge keeps that from being fitted."""
    design = objective.design
    noise = np.ones(objective.shape)
    noise[:, design.slopes] += np.abs(design.centre) / design.scale * (not objective.is_firm)
    return noise.ravel() * (8 * EPSILON if objective.is_firm else UNPENALISED_NOISE)


def exact_direction(objective: Objective) -> Direction:
    def direction(point: Point) -> Step:
        solver = SymmetricSolver(hessian := objective.hessian(point))
        negligible = negligible_slope(objective, point)
        if isinstance(objective, LinearObjective) and solver.is_unsure(
            point.gradient, 0.0 if objective.is_firm or objective.design.is_wild else negligible
        ):
            ascent = _remeasured(objective, point, hessian, solver)(point.gradient)
        else:
            ascent = solver.solve(point.gradient, negligible)
        return Step(-ascent, float(point.gradient @ ascent), exact=True)

    return direction


def hessian_root(objective: LinearObjective, point: Point) -> Floats:
    """A square R with RᵀR the Hessian, which keeps the directions that the Hessian loses."""
    hessian = objective.hessian(point)
    values, vectors, units = SymmetricSolver(hessian).axes(_along(objective, point, hessian))
    return (vectors * np.sqrt(values)).T / units * (hessian.diagonal() > 0)


def inverse_hessian(objective: LinearObjective, point: Point) -> Operator:
    solver = SymmetricSolver(hessian := objective.hessian(point))
    return solver.solve if solver.is_definite else _remeasured(objective, point, hessian, solver)


def _remeasured(
    objective: LinearObjective, point: Point, hessian: Floats, solver: SymmetricSolver
) -> Operator:
    values, vectors, units = solver.axes(_along(objective, point, hessian))
    known = values > _column_noise(objective) ** 2 @ vectors**2
    vectors = vectors[:, known] * units[:, None]
    return lambda vector: vectors @ (vector @ vectors / values[known])


def _along(objective: LinearObjective, point: Point, hessian: Floats) -> Operator:
    return partial(objective.curvature_along, point, diagonal=hessian.diagonal())
