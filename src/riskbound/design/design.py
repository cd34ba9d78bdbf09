"""The standardised design Z, as a view of dense or sparse X in memory, and its products."""

from collections.abc import Callable
from copy import copy
from functools import cached_property, reduce

import numpy as np
from scipy.sparse import csc_array, csr_array, issparse

from riskbound.design.bulk import bulk_moments
from riskbound.design.coordinates import Coordinates
from riskbound.design.dense import DenseStorage
from riskbound.design.panels import added_up
from riskbound.design.sparse import SparseStorage
from riskbound.design.storage import DenseRows, Fused, Moments, Storage, split
from riskbound.runtime.arrays import Floats, Ints, Matrix
from riskbound.runtime.errors import InputError
from riskbound.runtime.jit import jit
from riskbound.runtime.threads import parallel_map, spans_within, stop_if_cancelled

# A mean this many deviations from 0 would cost the products too many digits, so X is copied.
FAR_FROM_ZERO = 1e4
LONGEST_ROW = 3.0  # Times the usual.
GRAM_BLOCK_VALUES = 2**18
SUM_ROUNDING = 1e-13  # Of the sum of the terms' sizes: enough for a few million of them.

# Given some rows and their scores, overwrites the scores with residuals and returns a number.
RowWise = Callable[[slice, Floats], float]


class Design(Coordinates):
    """X must be float32 or float64, and in canonical CSR form if it is sparse."""

    def __init__(
        self,
        X: Matrix,
        *,
        intercept: bool = True,
        moments: Moments | None = None,
        robust: bool = False,
    ) -> None:
        """`moments` are those of all the rows, if X is only some of them.

        With `robust`, a column with wild values is standardised by its other values.
        """
        self.is_sparse = issparse(X)
        self.storage: Storage = SparseStorage(X) if self.is_sparse else DenseStorage(X)
        with np.errstate(all="ignore"):
            moments = moments or self.storage.moments()
            _require_finite(X, moments.mean ** (1 if intercept else 2) + moments.variance)
        moments = bulk_moments(X, moments) if robust else moments
        super().__init__(X.shape, moments, intercept=intercept)
        self._stored_centre = mean = self.centre
        far = np.abs(mean) * self._factor > FAR_FROM_ZERO
        if self.is_sparse and far.any():  # A zero that is not stored cannot move.
            far &= np.bincount(X.indices, minlength=self.n_features) == self.n_rows
        self.is_shifted = bool(far.any())
        if self.is_shifted:
            self.storage = self.storage.shifted(mean * far)
            self._stored_centre = mean * ~far

    @cached_property
    def row_factors(self) -> Floats:
        """What brings each wild row of Z down to an ordinary length, and 1 for the others."""
        if not self.is_wild:
            return np.ones(self.n_rows)
        squares = self.squared_norms(np.ones(self.n_features)) / (LONGEST_ROW**2 * self.n_columns)
        return np.maximum(squares, 1) ** -0.5

    def take(self, rows: Ints) -> "Design":
        """Some of the rows, with the same centre and scale."""
        part = copy(self)
        part.storage = type(self.storage)(self.storage.matrix[rows])  # type: ignore[call-arg]
        part.n_rows, part.row_factors = len(rows), self.row_factors[rows]
        return part

    def with_features(self, features: Ints) -> "Design":
        """Some of the features, with the same centre and scale."""
        part = copy(self)
        part.storage = type(self.storage)(self.storage.matrix[:, features])  # type: ignore[call-arg]
        part.n_features, part.n_columns = len(features), len(features) + self.intercept
        for name in ("centre", "scale", "reach", "wild", "_factor", "_stored_centre"):
            setattr(part, name, getattr(self, name)[features])
        return part

    def tamed(self) -> "Design":
        """With the wild columns set to 0."""
        tame = copy(self)
        tame._factor, tame.reach = self._factor * ~self.wild, self.reach * ~self.wild
        tame.wild, tame.is_wild = np.zeros_like(self.wild), False
        return tame

    def block(self, rows: slice | Ints) -> Floats:
        """Some rows of Z itself, as a dense array."""
        stored = self.storage.matrix[rows]
        block = np.ones((stored.shape[0], self.n_columns))
        slopes = block[:, self.slopes]
        np.subtract(stored.toarray() if issparse(stored) else stored, self._stored_centre, slopes)
        slopes *= self._factor
        return block

    def scores(self, theta: Floats) -> Floats:
        """θZᵀ, of shape (scores, rows)."""
        slopes, bias = self._on_storage(theta)
        scores = self._by_blocks(
            lambda at: self.storage.scores(at, slopes)[: len(theta)], len(theta)
        )
        return scores + bias

    def sweep(self, theta: Floats, row_wise: RowWise) -> tuple[float, Floats]:
        """In one pass: the sum of what `row_wise` returns on θZᵀ, and its residuals times Z."""
        slopes, bias = self._on_storage(theta)

        def run(task: slice) -> tuple[float, Floats, Floats]:
            value, sums, products = 0.0, np.zeros(len(theta)), self._zeros(len(theta))
            for rows in self._blocks(task):
                scores = self.storage.scores(rows, slopes)[: len(theta)]
                scores += bias
                value += row_wise(rows, scores)
                sums += scores.sum(axis=1)
                self.storage.add_rows(rows, scores, products)
            return value, sums, products[: len(theta)]

        values, sums, products = zip(*parallel_map(run, self._tasks(len(theta))), strict=True)
        return sum(values), self._from_storage(_add(sums), _add(products))

    def fused_sweep(self, theta: Floats, fused: Fused) -> tuple[float, Floats]:
        """The same, by a compiled loop over `dense_rows`."""
        matrix, centre, factor = self.dense_rows

        def run(task: slice, total: Floats) -> float:
            return fused(task, (matrix[task], centre, factor), theta, total)

        return added_up(run, self._tasks(), theta.shape)

    @property
    def dense_rows(self) -> DenseRows:
        return self.storage.matrix, self._stored_centre, self._factor

    def chosen_scores(self, rows: Ints, theta: Floats) -> Floats:
        """Z[rows] · θ for one vector θ. Quick only if X is stored by rows."""
        slopes = theta[self.slopes] * self._factor
        parts = self._over_chosen(lambda part: self.storage.chosen_scores(rows[part], slopes), rows)
        scores = parts[0] if len(parts) == 1 else np.concatenate(parts)
        if self.intercept:
            scores += theta[0] - slopes @ self._stored_centre
        return scores

    def chosen_sum(self, rows: Ints, weights: Floats) -> Floats:
        """weights · Z[rows] for one vector of weights. Quick only if X is stored by rows."""
        parts = self._over_chosen(lambda at: self.storage.chosen_sum(rows[at], weights[at]), rows)
        return self._from_storage(weights.sum(keepdims=True), _add(parts)[None])[0]

    def grouped_sums(self, groups: Ints, weights: Floats, n_groups: int) -> Floats:
        """Σ weight · z over the rows of each group. Quick only if X is stored by rows."""

        def run(task: slice, total: Floats) -> float:
            self.storage.add_to_groups(task, groups[task], weights[task], total)
            return 0.0

        tasks = split(self.n_rows, self.storage.sweep_cost / 2, n_groups * self.n_features)
        sums = added_up(run, tasks, (n_groups, self.n_features))[1]
        return self._from_storage(np.bincount(groups, weights, n_groups).astype(np.float64), sums)

    def rounding(self, weights: Floats) -> Floats:
        """A generous bound, for each column, on the rounding error in weights · Z."""
        sizes = np.ones(self.n_columns)
        sizes[self.slopes] += np.abs(self._stored_centre) * self._factor
        return sizes * (SUM_ROUNDING * np.sqrt(self.n_rows * (weights @ weights)))

    def sums(self, weights: Floats) -> Floats:
        """weights · Z, for weights of shape (scores, rows)."""
        return self._from_storage(weights.sum(axis=1), self._stored_sums(weights))

    def gram_diagonals(self, weights: Floats) -> Floats:
        """The diagonal of Zᵀ diag(w) Z for each row w of `weights`."""
        first, second = self._stored_sums(weights), self._stored_sums(weights, squared=True)
        totals, centre = weights.sum(axis=1, keepdims=True), self._stored_centre
        slopes = np.maximum(second - centre * (2 * first - centre * totals), 0) * self._factor**2
        return np.hstack([totals, slopes]) if self.intercept else slopes

    def gram(self, rows: Ints, weights: Floats, precise: bool = True) -> Floats:
        """One of `grams`, in C order, for rows in ascending order and a weight for each."""
        grams = self._grams(lambda at: weights[None, at], rows, 1, precise)
        return np.ascontiguousarray(grams[0])

    def grams(
        self, weights_of: Callable[[Ints], Floats], rows: Ints | None = None, precise: bool = True
    ) -> Floats:
        """Zᵀ diag(w) Z over `rows`, for each row w of `weights_of(rows)`.

        Unless `precise`, float32 may be used.
        """
        chosen = np.arange(self.n_rows) if rows is None else rows
        n_grams = len(weights_of(chosen[:1]))
        return self._grams(lambda at: weights_of(chosen[at]), chosen, n_grams, precise)

    def _grams(
        self, weights_at: Callable[[slice], Floats], rows: Ints, n_grams: int, precise: bool
    ) -> Floats:
        block_rows = max(512, 4 * self.n_columns, GRAM_BLOCK_VALUES // max(self.n_columns, n_grams))
        if self.is_sparse:
            block_rows = max(block_rows, 2**22 // n_grams)  # Its centring is paid for each block.

        def gram(at: slice) -> Floats:
            stop_if_cancelled()
            standard = self._stored_centre, self._factor
            return self.storage.grams(rows[at], weights_at(at), *standard, precise)

        def run(task: slice) -> Floats:
            return reduce(np.ndarray.__iadd__, map(gram, spans_within(task, block_rows)))

        tasks = split(len(rows), n_grams * self.storage.gram_cost, n_grams * self.n_columns**2)
        total = _add(parallel_map(run, tasks))
        return total if self.intercept else total[:, 1:, 1:]

    def squared_norms(self, column_weights: Floats) -> Floats:
        """Σⱼ (weightⱼ zᵢⱼ)² over the features, for each row."""
        centre, factor = self._stored_centre, self._factor * column_weights
        return self._by_blocks(lambda rows: self.storage.squared_norms(rows, centre, factor))

    def centred_columns(self, features: slice) -> Floats:
        """Some columns of dense X − centre."""
        return self.storage.matrix[:, features] - self._stored_centre[features]

    def uncentred_columns(self, features: Ints) -> tuple[Matrix, Floats]:
        """Some features of Z as sparse columns, and the constant still to be taken from each."""
        columns, factor = csc_array(self.storage.by_column[:, features]), self._factor[features]
        columns.data = columns.data * np.repeat(factor, np.diff(columns.indptr))
        return columns, self._stored_centre[features] * factor

    def uncentred_rows(self, rows: Ints, column_weights: Floats) -> tuple[Matrix, Floats]:
        """Some rows of Z's weighted features, sparse, and the row still to be taken from each."""
        part, factor = csr_array(self.storage.matrix[rows]), self._factor * column_weights
        part.data = part.data * factor[part.indices]
        return part, self._stored_centre * factor

    def _stored_sums(self, weights: Floats, squared: bool = False) -> Floats:
        def run(task: slice) -> Floats:
            total = self._zeros(len(weights))
            for rows in self._blocks(task):
                self.storage.add_rows(rows, weights[:, rows], total, squared)
            return total[: len(weights)]

        return _add(parallel_map(run, self._tasks(len(weights))))

    def _tasks(self, n_scores: int = 1) -> list[slice]:
        row_cost = self.storage.sweep_cost * (2 + n_scores) / 3
        return split(self.n_rows, row_cost, n_scores * self.n_features)

    def _over_chosen(self, run: Callable[[slice], Floats], rows: Ints) -> list[Floats]:
        tasks = split(len(rows), self.storage.sweep_cost / 2, self.n_features)
        return parallel_map(run, tasks) if len(tasks) > 1 else [run(tasks[0])]

    def _by_blocks(self, run: Callable[[slice], Floats], n_scores: int = 1) -> Floats:
        """The results for all the rows, side by side."""
        blocks = [rows for task in self._tasks(n_scores) for rows in self._blocks(task)]
        return np.hstack(parallel_map(run, blocks))

    def _blocks(self, task: slice) -> list[slice]:
        stop_if_cancelled()
        return spans_within(task, self.storage.block_rows)

    def _on_storage(self, theta: Floats) -> tuple[Floats, Floats]:
        slopes = theta[:, self.slopes] * self._factor
        bias = theta[:, 0] - slopes @ self._stored_centre if self.intercept else np.zeros(1)
        return self.storage.arrange(slopes), bias[:, None]

    def _zeros(self, n_scores: int) -> Floats:
        return self.storage.arrange(np.zeros((n_scores, self.n_features)))

    def _from_storage(self, sums: Floats, products: Floats) -> Floats:
        sums, result = np.ascontiguousarray(sums, np.float64), np.empty((len(sums), self.n_columns))
        _standardise_sums(sums, products, self._stored_centre, self._factor, result)
        return result


@jit
def _standardise_sums(
    sums: Floats, products: Floats, centre: Floats, factor: Floats, out: Floats
) -> None:
    """From products with X to those with Z, a few columns at a time to suit either memory order."""
    ones = out.shape[1] - len(centre)
    for first in range(0, len(centre), 64):
        for k in range(len(sums)):
            for j in range(first, min(first + 64, len(centre))):
                out[k, ones + j] = (products[k, j] - sums[k] * centre[j]) * factor[j]
    for k in range(len(sums) * ones):
        out[k, 0] = sums[k]


def _add(arrays: tuple[Floats, ...] | list[Floats]) -> Floats:
    """The sum, written over the first array."""
    return reduce(np.ndarray.__iadd__, arrays)


def _require_finite(X: Matrix, column_sums: Floats) -> None:
    """The moments have seen every value, so a separate pass to look for NaN is not needed."""
    for column in np.flatnonzero(~np.isfinite(column_sums))[:1]:
        values = X[:, [column]]
        values = (values.toarray() if issparse(values) else values).ravel()
        for row in np.flatnonzero(~np.isfinite(values))[:1]:
            what = "NaN" if np.isnan(values[row]) else "infinity"
            raise InputError(
                f"Input X contains {what} at row {row}, column {column} (counting from 0). "
                "Drop or fill such values first; TableEncoder fills gaps."
            )
        raise InputError(f"Column {column} of X is too large to square in float64. Rescale it.")
