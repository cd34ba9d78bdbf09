"""A few rows that have the mean and the covariance of any number of rows.

Least squares and Fisher's discriminant depend on nothing else, so the solvers for rows in memory
give the same answer on these. Roots of the covariance are merged by QR, which keeps the digits
that a sum of Gram matrices would lose (Demmel, Grigori, Hoemmen and Langou, 2012).
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import helmert

from riskbound.design.design import Design
from riskbound.design.moments import (
    EPSILON,
    FACTOR_ROUNDING,
    MOST_ROUNDED,
    WeightedRows,
)
from riskbound.runtime.arrays import Floats, Matrix
from riskbound.runtime.errors import InputError
from riskbound.solvers.linalg.covariances import scatter_root
from riskbound.solvers.linalg.factors import joint_root
from riskbound.solvers.linalg.routes import MAX_SPARSE_SIDE

NOISE_ALLOWED = 4.0  # Each partition rounds an exact dependence in its own way.


class Scatter(NamedTuple):
    n_rows: int
    weight: float
    mean: Floats
    root: Floats  # RᵀR is the covariance.
    precision: float  # The relative rounding error of the values.

    @classmethod
    def of(cls, X: Matrix, weights: Floats) -> "Scatter":
        if X.shape[1] > MAX_SPARSE_SIDE:
            raise InputError(
                f"On partitioned data this model takes at most {MAX_SPARSE_SIDE:,} columns, and X "
                f"has {X.shape[1]:,}. LogisticRegression and LinearSVC take any number."
            )
        precision = float(np.finfo(X.dtype).eps)
        X = X.astype(np.float64, copy=False)
        design = Design(X)
        rows = WeightedRows(X, design, weights)
        mean, root = design.centre + rows.mean * design.scale, scatter_root(rows).matrix
        return cls(design.n_rows, rows.total, mean, joint_root(root, root[:0]), precision)

    def joined(self, other: "Scatter") -> "Scatter":
        weight, gap = self.weight + other.weight, other.mean - self.mean
        own, theirs = self.weight / weight, other.weight / weight
        between = np.sqrt(own * theirs) * gap
        root = joint_root(
            np.sqrt(own) * self.root, np.vstack([np.sqrt(theirs) * other.root, between])
        )
        precision = max(self.precision, other.precision)
        return Scatter(
            self.n_rows + other.n_rows, weight, self.mean + theirs * gap, root, precision
        )

    def rows(self) -> tuple[Floats, Floats]:
        """The corners of a simplex, and their equal weights. They are never more than the rows."""
        count = min(self.n_rows, len(self.mean) + 2)
        scaled = self.root / _noise(self.root, self.mean, EPSILON)
        axes, values, _ = np.linalg.svd(scaled, full_matrices=False)
        root = (axes[:, values > NOISE_ALLOWED].T @ self.root)[: count - 1]
        spread = np.sqrt(count) * helmert(count)[: len(root)].T @ root
        return self.mean + spread, np.full(count, self.weight / count)


def exactly_dependent(X: Floats, weights: Floats, precision: float) -> Floats:
    """Condensed rows, less what rounding left of a dependence among the original columns.

    They no longer show whether those were float32, or that each partition rounded differently.
    """
    shares = weights / weights.sum()
    mean = shares @ X
    root = (X - mean) * np.sqrt(shares)[:, None]
    noise = _noise(root, mean, precision)
    _, values, axes = np.linalg.svd(root / noise, full_matrices=False)
    null = axes[values <= NOISE_ALLOWED] * (np.ptp(X, axis=0) > 0)
    return X - ((X - mean) / noise) @ null.T @ null * noise


def _noise(root: Floats, mean: Floats, precision: float) -> Floats:
    """For each column, the standard deviation that rounding alone could have given it."""
    lengths = np.linalg.norm(root, axis=0)
    sizes = lengths + np.abs(mean)
    rounding = np.maximum(
        np.minimum(precision * sizes, MOST_ROUNDED * lengths), 4 * EPSILON * sizes
    )
    noise = FACTOR_ROUNDING * lengths + rounding
    return np.where(noise > 0, noise, 1.0)
