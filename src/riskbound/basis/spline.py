"""The additive basis: each column, and a penalised spline of each number."""

from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from riskbound.basis.curves import Curves
from riskbound.basis.transformer import BLOCK_VALUES, Basis
from riskbound.design.pieces import draw_positions
from riskbound.runtime.arrays import Floats, Ints, Matrix, dense
from riskbound.runtime.sklearn_compat import Interval
from riskbound.runtime.threads import parallel_map, spans

KNOTS: dict[str, list[Any]] = {
    "n_knots": [Interval(Integral, 2, None, closed="left")],
    "n_jobs": [Integral, None],
}
SAMPLED_ROWS = 20_000  # The functions are chosen from so many at most.

_SIZE = 1.5  # Of a column's curves, beside the 1 of a standardised column.
_FILLED = 0.9  # In a sparse matrix, a column that is emptier is a word's or a level's.


class SplineBasis(Basis):
    """The columns as they are, and after them a penalised spline of each number.

    A linear model on these is additive. The splines are scaled so that a ridge penalty on their
    weights is a penalty on roughness: `C` sets the smoothness, and the count of knots matters
    little. They are level outside the training range, where only the column's own slope goes on.

    A column of two values gets no spline, nor does a mostly empty one of a sparse matrix.

    Parameters
    ----------
    n_knots : int, default=20
        The most knots for a column. They lie at its quantiles.
    degree : int, default=3
        Of the polynomial between two knots, from 1 to 3.
    n_jobs : int, optional
        Threads; every usable core by default.

    Attributes
    ----------
    knots_ : dict
        By the position of each column that has a spline.
    n_features_out_, n_features_in_, feature_names_in_
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **KNOTS,
        "degree": [Interval(Integral, 1, 3, closed="both")],
    }
    _remedy = "Lower n_knots, or transform fewer rows at a time."

    def __init__(self, n_knots: int = 20, *, degree: int = 3, n_jobs: int | None = None) -> None:
        self.n_knots = n_knots
        self.degree = degree
        self.n_jobs = n_jobs

    @property
    def knots_(self) -> dict[int, Floats]:
        return {each.column: each.knots for each in self._curves}

    @property
    def _sources(self) -> Ints:
        """The column behind each of the additive outputs. Any others come after those."""
        own = [np.full(each.width, each.column) for each in self._curves]
        return np.concatenate([np.arange(self.n_features_in_), *own])

    def _choose(self, X: Matrix) -> None:
        X = X[draw_positions(X.shape[0], SAMPLED_ROWS)]
        found = (
            Curves.learn(j, x, int(self.n_knots), int(self.degree), _SIZE)
            for j, x in zip(*numbers_of(X), strict=True)
        )
        self._curves = [each for each in found if each is not None]
        self.n_features_out_ = len(self._sources)

    def _expand(self, X: Matrix) -> Matrix:
        if not self._stays_sparse(X):
            return self._by_blocks(X, lambda rows: np.hstack([dense(rows), *self._added(rows)]))

        def expand(rows: slice) -> Matrix:
            block = X[rows].astype(np.float64, copy=False)
            return sparse.hstack([block, *map(type(X), self._added(block))], format="csr")

        step = BLOCK_VALUES // (1 + self.n_features_out_ - self.n_features_in_)
        return sparse.vstack(parallel_map(expand, spans(X.shape[0], step)), format="csr")

    def _additive(self, X: Matrix) -> Matrix:
        """The outputs that depend on one column each."""
        parts = [X, *splines_at(self._curves, X)]
        return (
            sparse.hstack(list(map(type(X), parts)), "csr")
            if sparse.issparse(X)
            else np.hstack(parts)
        )

    def _added(self, X: Matrix) -> list[Floats]:
        return [*splines_at(self._curves, X), *self._joint(X)]

    def _joint(self, X: Matrix) -> list[Floats]:
        """The outputs that depend on several columns."""
        return []

    def _joint_scores(self, X: Matrix, weights: Floats) -> Floats:
        """Those outputs times their weights."""
        return np.hstack([np.empty((X.shape[0], 0)), *self._joint(X)]) @ weights

    def _stays_sparse(self, X: Matrix) -> bool:
        return sparse.issparse(X) and self.n_features_out_ < 2 * self.n_features_in_

    def _output_bytes(self, X: Matrix) -> float:
        if self._stays_sparse(X):  # A value and its column, in its block and in the whole.
            return 24 * (X.nnz + X.shape[0] * (self.n_features_out_ - self.n_features_in_))
        return super()._output_bytes(X)

    def _names(self, inputs: np.ndarray) -> list[str]:
        return [*inputs, *(name for each in self._curves for name in spline_names(each, inputs))]


def numbers_of(X: Matrix) -> tuple[list[int], Floats]:
    """The positions of the columns that may bend, and a row of values for each."""
    columns = np.arange(X.shape[1])
    if sparse.issparse(X):
        columns = columns[np.bincount(X.indices, minlength=X.shape[1]) >= _FILLED * X.shape[0]]
    values = dense(X[:, columns]).T.astype(np.float64)
    is_inner = (values > values.min(axis=1)[:, None]) & (values < values.max(axis=1)[:, None])
    varied = is_inner.any(axis=1)
    return columns[varied].tolist(), values[varied]


def splines_at(curves: list[Curves], X: Matrix) -> list[Floats]:
    columns = dense(X[:, [each.column for each in curves]]).T
    return [each(x) for each, x in zip(curves, columns, strict=True)]


def spline_names(curves: Curves, inputs: np.ndarray) -> list[str]:
    return [f"{inputs[curves.column]} spline{k}" for k in range(curves.width)]


def variances(X: Matrix) -> Floats:
    if not sparse.issparse(X):
        return X.var(axis=0)
    means, squares = (np.bincount(X.indices, X.data**p, X.shape[1]) / X.shape[0] for p in (1, 2))
    return np.maximum(squares - means**2, 0)
