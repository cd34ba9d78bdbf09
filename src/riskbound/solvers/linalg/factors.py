"""A triangular root R of RᵀR = ZᵀWZ + diag(penalty), and the columns that depend on others.

Cholesky's factor of the Gram matrix is quickest, but squares the condition number. Where that
leaves too few digits, Householder reflections reduce Z itself, a block of rows at a time (Demmel,
Grigori, Hoemmen and Langou, Communication-optimal parallel and sequential QR, 2012).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
from scipy.linalg import cho_solve, lapack, qr, solve_triangular

from riskbound.design.moments import BLOCK_VALUES, WeightedRows
from riskbound.runtime.arrays import Floats, Ints

# With no eigenvalue of a balanced Gram matrix below this, each refinement gains about five digits.
LEAST_EIGENVALUE = 1e-9
NULL_CORRECTIONS = 2  # So two take a dependence from the Gram matrix's accuracy to that of Z.
WELL_CONDITIONED = 1e-7  # With none below this, no column is near a mix of others, even in float32.
ROUGHLY_CONDITIONED = 3e-5  # With none below this, a matrix in float32 is a start for refinement.
LIGHT = 0.01  # A row with less than this share of the mean weight may be lost in others' rounding.

Found = TypeVar("Found")
_solve_upper = partial(solve_triangular, check_finite=False)


@dataclass(frozen=True)
class Factor:
    """Columns that are exactly 0 in Z are neither kept nor dependent."""

    triangle: Floats  # The root on the kept columns.
    kept: Ints
    dependent: Ints
    null: Floats  # For each dependent column, a θ with Zθ = 0: it, less its mix of kept columns.
    orthogonal: bool  # Whether it took reflections.

    def solve(self, vectors: Floats) -> Floats:
        """A solution θ of θRᵀR = vectors that uses only the kept columns."""
        theta = np.zeros_like(vectors)
        if len(self.kept):
            solved = cho_solve((self.triangle, False), vectors[:, self.kept].T, check_finite=False)
            theta[:, self.kept] = solved.T
        return theta

    def root(self) -> Floats:
        """R on all the columns, in their own order."""
        root = np.zeros((len(self.kept), self.null.shape[1]))
        root[:, self.kept] = self.triangle
        root[:, self.dependent] = -self.triangle @ self.null[:, self.kept].T
        return root

    def centred_root(self, intercept: bool) -> Floats:
        """A root for the features alone, once the intercept has taken what it can."""
        root = self.root()
        if not intercept:
            return root
        ones, features = root[:, 0], root[:, 1:]
        return features - np.outer(ones, ones @ features / (ones @ ones))


def factorise(rows: WeightedRows, penalty: Floats | None = None) -> Factor:
    """By Cholesky's method if that is safe. `penalty` has a value for each column of Z."""
    return by_cholesky(rows, penalty) or by_reflections(rows, penalty)


def by_cholesky(rows: WeightedRows, penalty: Floats | None) -> Factor | None:
    """None if some column is nearly, but not exactly, a mix of others."""
    return _factorise(rows, penalty, _by_cholesky)


def by_reflections(rows: WeightedRows, penalty: Floats | None) -> Factor:
    return _factorise(rows, penalty, _by_reflections)


def _factorise(rows: WeightedRows, penalty: Floats | None, method: Callable[..., Any]) -> Any:
    penalty = np.zeros(rows.design.n_columns) if penalty is None else penalty
    live = np.flatnonzero(rows.squares)
    if not len(live):
        return Factor(np.zeros((0, 0)), live, live, np.zeros((0, len(penalty))), False)

    def attempt(rows: WeightedRows) -> tuple[Factor | None, int]:
        if (factor := method(rows, penalty, live)) is None:
            return None, 0
        return _without_stray_terms(factor, rows.noise), len(factor.dependent)

    return _with_light_rows_counted(attempt, rows)


def _with_light_rows_counted(
    attempt: Callable[[WeightedRows], tuple[Found, int]], rows: WeightedRows
) -> Found:
    """`attempt` gives a result, and how far it finds X short of full rank.

    Weights cannot change a rank, but all that a light row says may be less than what float32 could
    have rounded in a heavy one. If equal weights show that, X's values are taken as exact.
    """
    found, lacking = attempt(rows)
    mean = rows.weights.mean()
    if lacking and rows.is_rounded and rows.weights.min() < LIGHT * mean:
        equal = WeightedRows(rows.X, rows.design, np.full_like(rows.weights, mean))
        if attempt(equal)[1] < lacking:
            return attempt(WeightedRows(rows.X, rows.design, rows.weights, exact=True))[0]
    return found


def cholesky(matrix: Floats, lengths: Floats, least: float = LEAST_EIGENVALUE) -> Floats | None:
    """The upper factor, or None if, balanced by `lengths`, an eigenvalue is below `least`."""
    if not lengths.size or not lengths.all():
        return None
    triangle, failed = lapack.dpotrf((matrix / lengths / lengths[:, None]).T, overwrite_a=True)
    return None if failed or least_eigenvalue(triangle) < least else triangle * lengths


def joint_root(first: Floats, second: Floats) -> Floats:
    """A triangular R with RᵀR = firstᵀfirst + secondᵀsecond."""
    return np.asarray(np.linalg.qr(np.vstack([first, second]), mode="r"))  # It lets go of the GIL.


def least_eigenvalue(triangle: Floats) -> float:
    """An estimate for RᵀR."""
    return float(min(lapack.dpocon(triangle, 1.0)[0], np.diag(triangle).min() ** 2))


def _by_cholesky(rows: WeightedRows, penalty: Floats, live: Ints) -> Factor | None:
    lengths = np.sqrt(rows.summed_lengths**2 + rows.noise**2 / LEAST_EIGENVALUE + penalty)[live]
    matrix = rows.gram[np.ix_(live, live)]
    matrix[np.diag_indices_from(matrix)] += penalty[live]
    matrix /= lengths * lengths[:, None]
    pivoted, order, rank, _ = lapack.dpstrf(matrix.T, tol=LEAST_EIGENVALUE, overwrite_a=True)
    root, order = np.triu(pivoted[:rank]), order - 1
    if not rank or least_eigenvalue(root[:, :rank]) < LEAST_EIGENVALUE:
        return None
    factor = _factor(root * lengths[order], live[order], len(penalty), orthogonal=False)
    return factor if rank == len(live) else _if_dependence_holds(factor, rows, penalty)


def _if_dependence_holds(factor: Factor, rows: WeightedRows, penalty: Floats) -> Factor | None:
    """Test each dependence on Z itself. Dummy columns pass, and so need no reflections."""
    null = factor.null
    for _ in range(NULL_CORRECTIONS + 1):
        products = rows.gram_times(null)
        squares = np.abs(np.sum(null * products, axis=1))
        if np.all(squares + null**2 @ penalty <= null**2 @ rows.noise**2):
            return replace(factor, null=null)
        null = null - factor.solve(products + null * penalty)
    return None


def reflected(rows: WeightedRows, live: Ints) -> Floats:
    """A triangular root of ZᵀWZ on some columns, with no judgement of their rank."""

    def weighted(block: slice) -> Floats:
        return rows.design.block(block)[:, live] * np.sqrt(rows.weights[block, None])

    return rows.fold(weighted, joint_root, max(4 * len(live), BLOCK_VALUES // len(live)))


def _by_reflections(rows: WeightedRows, penalty: Floats, live: Ints) -> Factor:
    triangle = joint_root(reflected(rows, live), np.diag(np.sqrt(penalty[live]))[penalty[live] > 0])

    # In units of its noise, a column counts if the columns before it leave more than 1 of it.
    noise = rows.noise[live]
    root, order = qr(triangle / noise, mode="r", pivoting=True, check_finite=False)
    rank = int(np.count_nonzero(np.abs(np.diag(root)) > 1))
    # Those columns bring noise of their own, which the inverse adds up.
    inverse = _solve_upper(root[:rank, :rank], np.eye(rank))
    rank = int(np.argmax(np.r_[np.linalg.norm(inverse, axis=0) >= 1, True]))
    return _factor(root[:rank] * noise[order], live[order], len(penalty), orthogonal=True)


def _factor(root: Floats, columns: Ints, width: int, orthogonal: bool) -> Factor:
    rank = len(root)
    triangle, kept, dependent = np.asfortranarray(root[:, :rank]), columns[:rank], columns[rank:]
    null = np.zeros((len(dependent), width))
    null[np.arange(len(dependent)), dependent] = 1.0
    null[:, kept] = -_solve_upper(triangle, root[:, rank:]).T
    return Factor(triangle, kept, dependent, null, orthogonal)


def _without_stray_terms(factor: Factor, noise: Floats) -> Factor:
    """Clear the terms of a dependence that are rounding error, which X's units may magnify."""
    if not len(factor.dependent):
        return factor
    inverse = _solve_upper(factor.triangle, np.eye(len(factor.kept)))
    errors = np.zeros(len(noise))
    errors[factor.kept] = np.linalg.norm(inverse, axis=1)
    stray = np.abs(factor.null) <= np.outer(np.linalg.norm(factor.null * noise, axis=1), errors)
    return replace(factor, null=np.where(stray, 0.0, factor.null))


def row_span(rows: WeightedRows, factors: Floats) -> tuple[Floats, Floats]:
    """An orthonormal basis for the rows of `rows.centred()` · factors, and their coordinates.

    Reflections with the largest features first, and pivots, keep the digits of every feature
    (Cox and Higham, Stability of Householder QR factorization for weighted least squares, 1998).
    """
    rank = _with_light_rows_counted(_row_rank, rows)
    order = np.argsort(-np.sqrt(rows.variance) * factors, kind="stable")
    features = (rows.centred() * factors).T[order]
    basis, root, pivots = qr(features, mode="economic", pivoting=True, check_finite=False)
    return basis[np.argsort(order), :rank], root[:rank, np.argsort(pivots)].T


def _row_rank(rows: WeightedRows) -> tuple[int, int]:
    """Judged in units of each feature's noise, so that no feature's size hides another's part."""
    noise = rows.noise[rows.design.slopes]
    live = np.flatnonzero(noise)
    if not len(live):
        return 0, 0
    features = (rows.centred()[:, live] / noise[live]).T
    triangle = np.linalg.qr(features, mode="r")  # Far quicker than pivoting, on the long side.
    root = qr(triangle, mode="r", pivoting=True, check_finite=False)[0]
    most = min(rows.design.n_rows - rows.design.intercept, len(live))
    rank = int(np.count_nonzero(np.abs(np.diag(root)[:most]) > np.sqrt(len(live))))
    return rank, most - rank
