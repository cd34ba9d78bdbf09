"""Independent, well-conditioned columns that span the same models as X does.

As in R, a column is aliased when the columns before it explain it. A Gram matrix can only raise
that suspicion, since it has half the digits of X; the column's residual then settles it. A column
that is nearly explained (a year's cube, a second timestamp) is replaced by that residual.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular
from scipy.sparse import issparse

from riskbound.design.design import Design
from riskbound.design.moments import FLOAT32_EPSILON, MOST_ROUNDED
from riskbound.runtime.arrays import Floats, Ints, Matrix, dense
from riskbound.solvers.linalg.symmetric import SymmetricSolver

SUSPECT_SHARE = 1e-6  # Of a column's variance, left unexplained by the columns before it.
# The error that storing and computing may have put in a column, relative to its mean and spread.
MEAN_NOISE, SPREAD_NOISE = 1e-13, 1e-10
SPREAD_ROWS, LEAST_SPREAD = 500, 1e-8  # The spread of a sample, as a share of the farthest value.
MAX_ROUNDS = 20  # Of replacing columns by their residuals. Two or three are usual.
ROWS_PER_COLUMN = 20  # A sample of this many rows usually shows that nothing is aliased.


@dataclass(frozen=True)
class Basis:
    """Positions count the columns of [1, X], or of X if there is no intercept."""

    design: Design
    kept: Ints
    aliased: Ints
    to_coef: Floats  # (kept, kept): from one class's θ on `design` to its coefficients.
    aliases: Floats  # (kept, aliased): each aliased column in terms of the kept ones.

    @classmethod
    def of_all_columns(cls, design: Design) -> "Basis":
        columns = np.arange(design.n_columns)
        return cls(design, columns, columns[:0], _to_coef(design), np.empty((len(columns), 0)))

    def to_theta(self, coef: Floats) -> Floats:
        """The θ, flattened, with the same scores as coefficients on all the columns."""
        on_kept = coef[:, self.kept].T + self.aliases @ coef[:, self.aliased].T
        return solve_triangular(self.to_coef, on_kept).T.ravel()


def independent_columns(X: Matrix, design: Design) -> Basis:
    """`design` is that of X, and is reused if X needs no change."""
    first, size = int(design.intercept), design.n_columns
    noise = np.r_[[0.0] * first, MEAN_NOISE * np.abs(design.centre) + SPREAD_NOISE * design.scale]
    if X.dtype == np.float32:
        noise[first:] = np.minimum(
            FLOAT32_EPSILON * (np.abs(design.centre) + design.scale), MOST_ROUNDED * design.scale
        )
    if np.all(design.reach > noise[first:]) and _plainly_independent(design):
        return Basis.of_all_columns(design)

    kept, recipes = np.arange(size), np.eye(size)  # Working columns, as mixes of the given ones.
    for _ in range(MAX_ROUNDS):
        weights = design.row_factors**2  # They change no dependence.
        suspects, misfits = _suspects(design, weights, noise[kept])
        if not len(suspects):
            break
        mixes = design.to_coef(misfits) * np.r_[[1.0] * first, design.scale][suspects, None]
        floors = np.abs(mixes) @ noise[kept]
        recipes[:, kept[suspects]] = recipes[:, kept] @ mixes.T
        noise[kept[suspects]] = floors
        retained = np.ones(len(kept), bool)
        residuals = {}
        for column, mix, floor in zip(suspects, mixes, floors, strict=True):
            residual = design.scores(design.to_theta(mix[None]))[0]
            retained[column] = np.sqrt(np.mean(weights * residual**2)) > floor
            if retained[column]:
                residuals[column - first] = residual
        if residuals:
            X = X.toarray().astype(np.float64) if issparse(X) else X.astype(np.float64)
            X[:, list(residuals)] = np.transpose(list(residuals.values()))
        X, kept = X[:, np.flatnonzero(retained[first:])], kept[retained]
        design = Design(X, intercept=design.intercept, robust=design.is_wild)
        if not residuals:
            break

    aliased = np.setdiff1d(np.arange(size), kept)
    to_coef = recipes[np.ix_(kept, kept)] @ _to_coef(design)
    return Basis(design, kept, aliased, to_coef, _aliases(recipes, kept, aliased))


def squashed_columns(design: Design) -> Ints:
    """The columns whose ordinary values cannot be told apart beside their extreme ones."""
    sample = design.storage.matrix[:: 1 + design.n_rows // SPREAD_ROWS]
    ordered = np.sort(dense(sample), axis=0)
    squashed = []
    for j, gaps in enumerate(np.diff(ordered, axis=0).T):
        gaps = np.sort(gaps[gaps > 0])
        # Values that differ only by rounding make tiny gaps too, but leave half of them large.
        if (
            len(gaps)
            and not design.wild[j]  # Else it is standardised by them.
            and gaps[(2 * len(gaps) - 2) // 3] * len(gaps) < LEAST_SPREAD * design.reach[j]
        ):
            squashed.append(j + design.intercept)
    return np.array(squashed, np.intp)


def extreme_values(names: Sequence[str]) -> str:
    return (
        f"Extreme values dwarf the rest of {', '.join(names[:6])}, beyond what can be resolved, so "
        "the results may be wrong. Remove any code for a missing value, or take a logarithm."
    )


def _to_coef(design: Design) -> Floats:
    return design.to_coef(np.eye(design.n_columns)).T


def _aliases(recipes: Floats, kept: Ints, aliased: Ints) -> Floats:
    """Solve X · recipes[:, aliased] = 0 for the aliased columns."""
    among = recipes[np.ix_(aliased, aliased)]
    return -np.linalg.solve(among.T, recipes[np.ix_(kept, aliased)].T).T


def _plainly_independent(design: Design) -> bool:
    size = ROWS_PER_COLUMN * design.n_columns
    if design.n_rows < 4 * size or design.is_wild:
        return False
    rows = np.sort(np.random.default_rng(0).choice(design.n_rows, size, replace=False))
    gram = design.grams(lambda block: np.ones((1, len(block))), rows)[0]
    spread = np.diag(gram).min() / size
    return bool(spread * SymmetricSolver(gram).least_pivot > 100 * SUSPECT_SHARE)


def _suspects(design: Design, weights: Floats, noise: Floats) -> tuple[Ints, Floats]:
    """The columns that those before them nearly explain, and the θ of what is left of each.

    This is Cholesky's factorisation in the given order, skipping each small pivot.
    """
    gram = design.grams(lambda rows: weights[None, rows])[0] / design.n_rows
    varies = np.r_[[np.inf] * design.intercept, design.reach] > noise
    factor, clear = np.zeros_like(gram), np.zeros(len(gram), bool)
    for j in range(len(gram)):
        unexplained = gram[j:, j] - factor[j:, :j] @ factor[j, :j]
        if varies[j] and unexplained[0] > SUSPECT_SHARE * gram[j, j]:
            factor[j:, j], clear[j] = unexplained / np.sqrt(unexplained[0]), True
    suspects = np.flatnonzero(~clear)
    misfits = np.eye(len(gram))[suspects]
    if len(suspects) and clear.any():
        triangle, known = factor[np.ix_(clear, clear)], factor[np.ix_(suspects, clear)]
        misfits[:, clear] = -solve_triangular(triangle, known.T, trans="T", lower=True).T
    return suspects, misfits
