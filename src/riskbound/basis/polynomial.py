"""Polynomial basis functions.

Monomials are in order of degree, then of their factors. Those of one degree whose first factor is
xⱼ are xⱼ times a tail of the degree below: the monomials that have no factor before xⱼ.
"""

import math
from collections import Counter
from collections.abc import Iterator
from itertools import combinations_with_replacement
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from scipy.special import comb
from sklearn.utils.validation import check_is_fitted

from riskbound.basis.transformer import BLOCK_VALUES, Basis
from riskbound.runtime.arrays import Floats, Ints, Matrix
from riskbound.runtime.errors import InputError
from riskbound.runtime.memory import require_memory
from riskbound.runtime.sklearn_compat import Interval
from riskbound.runtime.threads import parallel_map, spans

_SPARSE_BYTES = 32  # A value and its column, once in its block and once in the whole.
_NAME_BYTES = 80


class PolynomialBasis(Basis):
    """Every product of 1 to `degree` columns: for a and b, `a, b, a^2, a b, b^2`.

    There is no constant column, since models have an intercept. Raising `degree` only appends
    columns. Sparse rows give sparse output. Powers of a column far from 0 are nearly collinear,
    so standardise first.

    Parameters
    ----------
    degree : int, default=2
    n_jobs : int, optional
        Threads; every usable core by default.

    Attributes
    ----------
    powers_ : array of shape (n_features_out_, n_features_in_)
        Output j is the product of `x ** powers_[j]`.
    n_features_out_, n_features_in_, feature_names_in_
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "degree": [Interval(Integral, 1, None, closed="left")],
        "n_jobs": [Integral, None],
    }
    _remedy = (
        "Lower degree, drop columns, or use the kernel: NystroemBasis(kernel='poly', coef0=1)."
    )

    def __init__(self, degree: int = 2, *, n_jobs: int | None = None) -> None:
        self.degree = degree
        self.n_jobs = n_jobs

    @property
    def powers_(self) -> Ints:
        check_is_fitted(self, "n_features_out_")
        shape = (self.n_features_out_, self.n_features_in_)
        require_memory(8 * math.prod(shape), "powers_", self._remedy)
        powers = np.zeros(shape, dtype=np.int64)
        for row, monomial in zip(powers, self._monomials(), strict=True):
            row[list(monomial)] = list(monomial.values())
        return powers

    def _choose(self, X: Matrix) -> None:
        degree = int(self.degree)
        count = math.comb(X.shape[1] + degree, degree) - 1
        what = f"One row of the degree-{degree} monomials of {X.shape[1]:,} columns"
        require_memory(8 * count, what, self._remedy)  # A model's coefficients would take as much.
        self._degree, self.n_features_out_ = degree, count

    def _expand(self, X: Matrix) -> Matrix:
        if not sparse.issparse(X):
            return self._by_blocks(X, self._dense_block)
        n_rows = X.shape[0]
        blocks = spans(n_rows, int(BLOCK_VALUES * n_rows / (1 + self._stored_values(X))))
        parts = parallel_map(lambda rows: self._sparse_block(X[rows]), blocks)
        return type(X)(sparse.vstack(parts, format="csr"))

    @np.errstate(over="ignore", invalid="ignore")
    def _dense_block(self, X: Floats) -> Floats:
        out = np.empty((self.n_features_out_, len(X)))  # Long rows make for quick products.
        out[: X.shape[1]] = X.T
        tails, end = list(range(X.shape[1])), X.shape[1]
        for _ in range(1, self._degree):
            below = out[:end]
            for j, tail in enumerate(tails):
                tails[j], end = end, end + len(below) - tail
                np.multiply(below[j], below[tail:], out=out[tails[j] : end])
        return self._finite(out).T

    @np.errstate(over="ignore", invalid="ignore")
    def _sparse_block(self, X: Matrix) -> Matrix:
        n_rows, width = X.shape
        level = sparse.csr_array(X, dtype=np.float64)
        levels, factors = [level], level.data
        rows = np.repeat(np.arange(n_rows), np.diff(X.indptr))
        # Where the tail of each stored value begins among the stored, and of each column among all.
        stored_tails, tails = np.arange(X.nnz), np.arange(width)
        for _ in range(1, self._degree):
            counts, sizes = level.indptr[rows + 1] - stored_tails, level.shape[1] - tails
            stored_starts, starts = np.r_[0, counts.cumsum()], np.r_[0, sizes.cumsum()]
            taken = np.arange(stored_starts[-1]) + (stored_tails - stored_starts[:-1]).repeat(
                counts
            )
            values = self._finite(level.data[taken] * factors.repeat(counts))
            columns = level.indices[taken] + (starts[:-1] - tails)[X.indices].repeat(counts)
            level = sparse.csr_array(
                (values, columns, stored_starts[X.indptr]), (n_rows, starts[-1])
            )
            levels.append(level)
            stored_tails, tails = stored_starts[:-1], starts[:-1]
        return sparse.hstack(levels, format="csr")

    def _finite(self, values: Floats) -> Floats:
        if not np.isfinite(values).all():
            raise InputError(
                f"X overflows at degree {self._degree}. Scale the columns, or lower degree."
            )
        return values

    def _stored_values(self, X: Matrix) -> float:
        return float((comb(np.diff(X.indptr) + self._degree, self._degree) - 1).sum())

    def _output_bytes(self, X: Matrix) -> float:
        if sparse.issparse(X):
            return _SPARSE_BYTES * self._stored_values(X)
        return super()._output_bytes(X)

    def _monomials(self) -> Iterator[Counter[int]]:
        """The power of each column that is a factor."""
        columns = range(self.n_features_in_)
        for degree in range(1, self._degree + 1):
            yield from map(Counter, combinations_with_replacement(columns, degree))

    def _names(self, inputs: np.ndarray) -> list[str]:
        what = f"The names of {self.n_features_out_:,} columns"
        require_memory(_NAME_BYTES * self.n_features_out_, what, self._remedy)
        return [
            " ".join(f"{inputs[j]}^{p}" if p > 1 else f"{inputs[j]}" for j, p in monomial.items())
            for monomial in self._monomials()
        ]
