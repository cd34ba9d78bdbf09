"""Covariance matrices kept as roots R, with RᵀR the covariance, which hold twice the digits."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack, svdvals

from riskbound.design.moments import CANCELLED, WeightedRows
from riskbound.runtime.arrays import Floats, Ints
from riskbound.solvers.linalg.factors import cholesky, factorise, joint_root, reflected

# The usual decomposition errs by a share of the largest singular value, which is harmless down to
# this share. Below it, Jacobi's slower method keeps the digits of columns on very small scales.
LEAST_SINGULAR_VALUE = 1e-6
TINY = 1e-200  # Smaller squares may have lost terms to underflow.


class Root(NamedTuple):
    matrix: Floats
    singular: bool

    def shrunk(self, amount: float, target: Floats) -> "Root":
        """The root of (1 − amount) · the covariance + amount · diag(target)."""
        if not amount or not target.any():
            return self
        kept, added = np.sqrt(1 - amount) * self.matrix, np.diag(np.sqrt(amount * target))
        return Root(joint_root(kept, added), False)


def scatter_root(rows: WeightedRows, regularised: bool = False) -> Root:
    """Of the rows' maximum-likelihood covariance, in X's units.

    If it is to be `regularised`, what nearly dependent columns leave of each other is kept.
    """
    if regularised:
        rows = WeightedRows(rows.X, rows.design, rows.weights, exact=True)
    if rows.is_wide:
        root, singular = rows.centred(), True
    else:
        factor = factorise(rows)
        root, singular = factor.centred_root(True), len(factor.kept) < rows.design.n_columns
        if regularised and factor.orthogonal and singular:
            reflection = reflected(rows, np.arange(rows.design.n_columns))
            root = np.asarray(np.linalg.qr(reflection, "r"))[1:, 1:]
    return Root(root * rows.design.scale / np.sqrt(rows.total), singular)


def mean_and_covariance(X: Floats, members: Ints, weights: Floats) -> tuple[Floats, Floats]:
    """Of some rows of dense X, with a weight for each. The covariance is by maximum likelihood."""
    shares, rows = weights / weights.sum(), X[members].astype(np.float64, copy=False)
    first = rows[0].copy()  # Distances from it keep their digits however large the mean is.
    rows -= first
    rows -= (shift := shares @ rows)
    if shares.min() == shares.max():
        return first + shift, np.dot(rows.T, rows) * shares[0]
    rows *= np.sqrt(shares)[:, None]
    return first + shift, np.dot(rows.T, rows)


def principal_axes(covariance: Floats) -> tuple[Floats, Floats] | None:
    """The variances, largest first, and the axes. None if the matrix has lost too many digits."""
    diagonal = covariance.diagonal()
    if not TINY < diagonal.min() <= diagonal.max() < 1 / TINY:
        return None
    if diagonal.min() > LEAST_SINGULAR_VALUE * diagonal.max():
        variances, axes = np.linalg.eigh(covariance)
        if variances[0] > LEAST_SINGULAR_VALUE * variances[-1]:
            return variances[::-1].copy(), axes[:, ::-1].copy()
    if (root := cholesky(covariance, np.sqrt(diagonal), LEAST_SINGULAR_VALUE)) is None:
        return None
    _, deviations, axes = singular_axes(root)
    return deviations**2, axes


def root_of(covariance: Floats) -> Root:
    lengths = np.sqrt(np.abs(np.diag(covariance)))
    lengths[lengths == 0] = 1.0
    variances, axes = np.linalg.eigh(covariance / lengths / lengths[:, None])
    root = (axes * np.sqrt(np.maximum(variances, 0))).T * lengths
    return Root(root, bool(variances[0] <= CANCELLED))


def floored(root: Floats, units: Floats, floor: float) -> Floats:
    """The root once every variance below `floor`, with the columns in `units`, is raised to it."""
    standard = root / units
    variances, axes = np.linalg.eigh(standard.T @ standard)
    return (axes * np.sqrt(np.maximum(variances, floor))).T * units


def singular_axes(matrix: Floats) -> tuple[Floats, Floats, Floats]:
    """U, s and V of matrix = U diag(s) Vᵀ, for full column rank, however it is scaled."""
    _, values, right = np.linalg.svd(matrix, full_matrices=False)
    if values[-1] > LEAST_SINGULAR_VALUE * values[0]:
        return matrix @ right.T / values, values, right.T  # This U keeps small rows' digits.
    # Drmač and Veselić, New fast and accurate Jacobi SVD algorithm, 2008, with full pivoting.
    values, left, right, work, _, failed = lapack.dgejsv(matrix, joba=2, jobr=0, jobt=0, jobp=0)
    if failed:
        raise np.linalg.LinAlgError("A covariance's principal axes did not converge. Scale X.")
    values *= work[0] / work[1]
    # A large column's tiny share in a short axis needs its own digits, which V = M⁻¹U diag(s) has.
    lengths = np.linalg.norm(matrix, axis=0)[:, None]
    shares = np.linalg.lstsq(matrix / lengths.T, left, rcond=0)[0] * (values / lengths)
    return left, values, np.where(values < LEAST_SINGULAR_VALUE * lengths, shares, right)


def singular_values(matrix: Floats, rank: int) -> Floats:
    """The largest `rank` of them. Those of the Gram matrix are quicker, if they keep the digits."""
    with np.errstate(all="ignore"):
        gram = np.dot(matrix, matrix.T)
    if rank and TINY < gram.trace() < np.inf:
        squares = np.linalg.eigvalsh(gram)[: -rank - 1 : -1]
        if squares[-1] > LEAST_SINGULAR_VALUE * squares[0]:
            return np.sqrt(squares)
    return np.asarray(svdvals(matrix, check_finite=False)[:rank])
