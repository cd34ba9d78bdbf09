"""X as compressed sparse rows. Centring is applied to the products, so the zeros stay zeros."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from riskbound.design.storage import Moments
from riskbound.runtime.arrays import Floats, Ints, Matrix
from riskbound.runtime.jit import jit
from riskbound.runtime.simd import gather, scatter

MIN_TASK_VALUES = 2**17  # Less is not worth a thread's wake-up.
VALUES_PER_COLUMN = 8  # Each task has a dense sum of its own, which its rows must pay for.
TASKS = 32

# Where each row starts, the columns, and the values. Unsigned indices need no check for negatives.
Rows = tuple[Ints, Ints, Floats]


def compressed_rows(matrix: Matrix) -> Rows:
    """The arrays of a CSR matrix, in the one set of types that compiled loops are built for."""
    columns = matrix.indices.astype(np.int32, copy=False).view(np.uint32)
    return matrix.indptr.astype(np.uint64), columns, matrix.data.astype(np.float64, copy=False)


def rows_in_place(matrix: Matrix) -> Rows:
    """The same with no copy of the columns or values, whose types then need loops of their own."""
    columns = np.ascontiguousarray(matrix.indices).view(f"u{matrix.indices.itemsize}")
    return matrix.indptr.astype(np.uint64), columns, np.ascontiguousarray(matrix.data)


class SparseStorage:
    def __init__(self, matrix: Matrix) -> None:
        self.matrix = matrix
        self._rows = rows_in_place(matrix)
        n_rows, width = matrix.shape
        tasks = matrix.nnz // max(MIN_TASK_VALUES, VALUES_PER_COLUMN * width)
        if matrix.nnz >= 2 * MIN_TASK_VALUES:
            tasks = min(TASKS, max(2, tasks - tasks % 2))
        self.task_rows = self.block_rows = -(-n_rows // max(1, tasks))
        lengths = np.diff(matrix.indptr).astype(np.float64)
        self.sweep_cost = 40 * lengths.mean() + 300
        self.gram_cost = 12 * (lengths**2).mean() + 300

    @cached_property
    def by_column(self) -> Matrix:
        return self.matrix.tocsc()

    def moments(self) -> Moments:
        return Moments(*_moments(self._rows, self.matrix.shape[1]))

    def shifted(self, shift: Floats) -> "SparseStorage":
        old = self.matrix
        values = old.data - shift[old.indices]
        return SparseStorage(csr_array((values, old.indices, old.indptr), shape=old.shape))

    def arrange(self, slopes: Floats) -> Floats:
        return np.asfortranarray(slopes)

    def scores(self, rows: slice, slopes: Floats) -> Floats:
        return _scores(self._rows, rows.start, rows.stop, slopes.T)

    def add_rows(self, rows: slice, weights: Floats, total: Floats, squared: bool = False) -> None:
        _add_rows(self._rows, rows.start, np.ascontiguousarray(weights.T), total.T, squared)

    def chosen_scores(self, rows: Ints, slopes: Floats) -> Floats:
        return _chosen_scores(self._rows, rows, slopes)

    def chosen_sum(self, rows: Ints, weights: Floats) -> Floats:
        return _chosen_sum(self._rows, rows, weights, self.matrix.shape[1])

    def squared_norms(self, rows: slice, centre: Floats, factor: Floats) -> Floats:
        return _squared_norms(self._rows, rows.start, rows.stop, centre, factor)

    def grams(
        self, rows: Ints, weights: Floats, centre: Floats, factor: Floats, precise: bool
    ) -> Floats:
        width = len(centre) + 1
        lower = np.zeros((width, width, len(weights)))
        _add_outer_products(self._rows, rows, np.ascontiguousarray(weights.T), lower)
        grams = (lower + lower.transpose(1, 0, 2)).transpose(2, 0, 1)
        grams[:, range(width), range(width)] /= 2
        grams[:, 1:] -= centre[:, None] * grams[:, :1]
        grams[:, :, 1:] -= centre * grams[:, :, :1]
        factor = np.r_[1.0, factor]
        return grams * np.outer(factor, factor)


@jit
def _full_columns(matrix: Rows) -> Ints:
    """Where the first row stores the columns that every row stores."""
    starts, columns, _ = matrix
    count: Any = np.intp(starts[1] - starts[0])
    places = np.empty(count, np.intp)
    for k in range(count):
        places[k] = np.intp(starts[0]) + k
    for i in range(1, len(starts) - 1):
        at, stop, kept = np.intp(starts[i]), np.intp(starts[i + 1]), 0
        for k in range(count):
            while at < stop and columns[at] < columns[places[k]]:
                at += 1
            if at < stop and columns[at] == columns[places[k]]:
                places[kept] = places[k]
                kept += 1
        count = kept
    return places[:count]


@jit
def _moments(matrix: Rows, width: int) -> tuple[Floats, Floats, Floats]:
    starts, columns, values = matrix
    n_rows, full = len(starts) - 1, _full_columns(matrix)
    # A column with no zeros is measured from its first value, which keeps the digits of its spread
    # however large its mean is. Four sums for each column then fit half a cache line.
    origin, sums = np.zeros(width), np.zeros((width, 4))
    for at in full:
        origin[columns[at]] = values[at]
    for at in range(starts[0], starts[n_rows]):
        j = columns[at]
        value = values[at] - (origin[j] if len(full) else 0.0)
        total, square, low, high = sums[j, 0], sums[j, 1], sums[j, 2], sums[j, 3]
        sums[j, 0], sums[j, 1] = total + value, square + value * value
        sums[j, 2], sums[j, 3] = value if value < low else low, value if value > high else high
    mean, variance, reach = origin, np.empty(width), np.empty(width)
    for j in range(width):
        shift = sums[j, 0] / n_rows
        mean[j] += shift
        variance[j] = max(sums[j, 1] / n_rows - shift**2, 0.0)
        reach[j] = max(shift - sums[j, 2], sums[j, 3] - shift)
    return mean, variance, reach


@jit
def _scores(matrix: Rows, first: int, last: int, slopes: Floats) -> Floats:
    starts, columns, values = matrix
    n_scores = slopes.shape[1]
    scores = np.empty((n_scores, last - first))
    flat, totals = slopes.reshape(-1), np.empty(n_scores)
    for i in range(first, last):
        if n_scores == 1:
            scores[0, i - first] = gather(columns, values, starts[i], starts[i + 1], flat)
        else:
            totals[:] = 0
            for at in range(starts[i], starts[i + 1]):
                j, value = columns[at], values[at]
                for k in range(n_scores):
                    totals[k] += value * slopes[j, k]
            for k in range(n_scores):
                scores[k, i - first] = totals[k]
    return scores


@jit
def _add_rows(matrix: Rows, first: int, weights: Floats, total: Floats, squared: bool) -> None:
    starts, columns, values = matrix
    flat = total.reshape(-1)
    for i in range(len(weights)):
        start, stop = starts[first + i], starts[first + i + 1]
        if weights.shape[1] == 1 and not squared:
            scatter(columns, values, start, stop, weights[i, 0], flat)
        else:
            for at in range(start, stop):
                j, value = columns[at], np.float64(values[at])
                value = value * value if squared else value
                for k in range(weights.shape[1]):
                    total[j, k] += value * weights[i, k]


@jit
def _chosen_scores(matrix: Rows, rows: Ints, slopes: Floats) -> Floats:
    starts, columns, values = matrix
    scores = np.empty(len(rows))
    for i in range(len(rows)):
        scores[i] = gather(columns, values, starts[rows[i]], starts[rows[i] + 1], slopes)
    return scores


@jit
def _chosen_sum(matrix: Rows, rows: Ints, weights: Floats, width: int) -> Floats:
    starts, columns, values = matrix
    total = np.zeros(width)
    for i in range(len(rows)):
        scatter(columns, values, starts[rows[i]], starts[rows[i] + 1], weights[i], total)
    return total


@jit
def _squared_norms(matrix: Rows, first: int, last: int, centre: Floats, factor: Floats) -> Floats:
    starts, columns, values = matrix
    of_zeros = np.sum((centre * factor) ** 2)
    norms = np.empty(last - first)
    for i in range(first, last):
        total = of_zeros
        for at in range(starts[i], starts[i + 1]):
            j = columns[at]
            total += values[at] * (values[at] - 2 * centre[j]) * factor[j] ** 2
        norms[i - first] = max(total, 0.0)
    return norms


@jit
def _add_outer_products(matrix: Rows, rows: Ints, weights: Floats, lower: Floats) -> None:
    """Add each weighted [1, x][1, x]ᵀ to a lower triangle. Columns must be sorted."""
    starts, columns, values = matrix
    n_grams, one = weights.shape[1], np.uint64(1)
    flat = lower.reshape(len(lower), -1)
    for i in range(len(rows)):
        start, stop = starts[rows[i]], starts[rows[i] + 1]
        for k in range(n_grams):
            lower[0, 0, k] += weights[i, k]
        for at in range(start, stop):
            j = columns[at] + one
            if n_grams == 1:
                weight = weights[i, 0] * values[at]
                flat[j, 0] += weight
                for other in range(start, at + one):
                    flat[j, columns[other] + one] += weight * values[other]
            else:
                for k in range(n_grams):
                    lower[j, 0, k] += weights[i, k] * values[at]
                for other in range(start, at + one):
                    column, product = columns[other] + one, np.float64(values[at]) * values[other]
                    for k in range(n_grams):
                        lower[j, column, k] += weights[i, k] * product
