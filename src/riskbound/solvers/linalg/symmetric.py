"""Symmetric systems, by Cholesky's factor or, if that is unsafe, by eigenvalues."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy.linalg import blas, eigh, lapack

from riskbound.runtime.arrays import Floats

SINGULAR_PIVOT = 1e-11  # Below this, Cholesky's solution is mostly rounding error.
WEAK = 1e-9  # An eigenvalue below this share of the largest is measured again, on the rows.
REMEASURES = 2
EPSILON = float(np.finfo(np.float64).eps)

Operator = Callable[[Floats], Floats]


class SymmetricSolver:
    """Solves Hx = b. If H is singular or indefinite, x is still a direction of descent."""

    def __init__(self, matrix: Floats) -> None:
        diagonal = np.abs(matrix.diagonal())
        self._has_zeros = not diagonal.all()
        self._units = 1 / np.sqrt(np.where(diagonal > 0, diagonal, 1.0))
        self._balanced = balanced = matrix * self._units * self._units[:, None]
        if self._has_zeros:
            balanced[diagonal == 0, diagonal == 0] = 1.0
        self._factor, failed = lapack.dpotrf(balanced.T, lower=True, clean=False)
        # The least share of any column that the columns before it do not explain.
        self.least_pivot = 0.0 if failed else float(self._factor.diagonal().min(initial=1.0)) ** 2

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
            remeasured, rotation = eigh(along(vectors[:, weak].T * self._units), check_finite=False)
            values[weak], vectors[:, weak] = np.abs(remeasured), vectors[:, weak] @ rotation
            weak &= values < WEAK * values[weak].max()
        return values, vectors, self._units

    @cached_property
    def _spectrum(self) -> tuple[Floats, Floats]:
        values, vectors = eigh(self._balanced, driver="evd", check_finite=False)
        return np.abs(values), vectors
