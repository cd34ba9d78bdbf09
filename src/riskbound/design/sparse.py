"""X as compressed sparse rows. Centring is applied to the products, so the zeros stay zeros."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from riskbound.design.storage import Moments
from riskbound.runtime.arrays import Floats, Ints, Matrix
from riskbound.runtime.errors import InputError
from riskbound.runtime.jit import jit
from riskbound.runtime.simd import (
    VECTOR_BYTES,
    aligned,
    filled,
    fma,
    gather,
    lanes,
    load,
    scatter,
    store,
)

FEW_SCORES = 3  # With more, each has a SIMD lane, and all share one visit to a stored value.

# Where each row starts, the columns, and the values. Unsigned indices need no check for negatives.
Rows = tuple[Ints, Ints, Floats]


def compressed_rows(matrix: Matrix) -> Rows:
    """The arrays of a CSR matrix, in the one set of types that compiled loops are built for."""
    starts, columns, values = rows_in_place(matrix)
    return starts, columns, values.astype(np.float64, copy=False)


def rows_in_place(matrix: Matrix) -> Rows:
    """The same with no copy of float32 values, which then need loops of their own."""
    if matrix.shape[1] > 2**32:
        raise InputError(f"X has {matrix.shape[1]:,} columns, and the limit is {2**32:,}.")
    columns = np.ascontiguousarray(matrix.indices, np.int32).view(np.uint32)
    return matrix.indptr.astype(np.uint64), columns, np.ascontiguousarray(matrix.data)


class SparseStorage:
    def __init__(self, matrix: Matrix) -> None:
        self.matrix = matrix
        self._rows = rows_in_place(matrix)
        self.block_rows = matrix.shape[0]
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
        if len(slopes) <= FEW_SCORES:
            return np.ascontiguousarray(slopes)
        (n_scores, n_features), width = slopes.shape, VECTOR_BYTES // slopes.itemsize
        padded = -(-n_scores // width) * width
        arranged = aligned(slopes, n_features * padded).reshape(n_features, padded).T
        arranged[:n_scores], arranged[n_scores:] = slopes, 0.0
        return arranged

    def scores(self, rows: slice, slopes: Floats) -> Floats:
        if len(slopes) <= FEW_SCORES:
            return _scores(self._rows, rows.start, rows.stop, slopes)
        return _lane_scores(self._rows, rows.start, rows.stop, slopes.T)

    def add_rows(self, rows: slice, weights: Floats, total: Floats, squared: bool = False) -> None:
        add, total = (_add_rows, total) if len(total) <= FEW_SCORES else (_add_lane_rows, total.T)
        add(self._rows, rows.start, np.ascontiguousarray(weights), total, squared)

    def add_to_groups(self, rows: slice, groups: Ints, weights: Floats, total: Floats) -> None:
        _add_to_groups(self._rows, rows.start, groups, weights, total)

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
        grams = np.zeros((width, width, len(weights)))
        _add_outer_products(self._rows, rows, np.ascontiguousarray(weights.T), grams)
        _standardise_and_mirror(grams, centre, factor)
        return grams.transpose(2, 0, 1)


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
    scores = np.empty((len(slopes), last - first))
    for k in range(len(slopes)):
        own = slopes[k]
        for i in range(first, last):
            scores[k, i - first] = gather(columns, values, starts[i], starts[i + 1], own)
    return scores


@jit
def _add_rows(matrix: Rows, first: int, weights: Floats, total: Floats, squared: bool) -> None:
    starts, columns, values = matrix
    for k in range(len(weights)):
        own = total[k]
        for i in range(weights.shape[1]):
            start, stop = starts[first + i], starts[first + i + 1]
            if not squared:
                scatter(columns, values, start, stop, weights[k, i], own)
                continue
            for at in range(start, stop):
                own[columns[at]] += weights[k, i] * values[at] * values[at]


@jit
def _lane_scores(matrix: Rows, first: int, last: int, slopes: Floats) -> Floats:
    """With a score in each SIMD lane, so `slopes` has the shape (features, padded scores)."""
    starts, columns, values = matrix
    n_scores, width = slopes.shape[1], lanes(slopes)
    scores, totals = np.empty((n_scores, last - first)), np.empty(width)
    for k in range(0, n_scores, width):
        for i in range(first, last):
            total = filled(slopes, 0.0)
            for at in range(starts[i], starts[i + 1]):
                total = fma(load(slopes, np.intp(columns[at]) * n_scores + k), values[at], total)
            store(totals, 0, total)
            for lane in range(width):
                scores[k + lane, i - first] = totals[lane]
    return scores


@jit
def _add_lane_rows(matrix: Rows, first: int, weights: Floats, total: Floats, squared: bool) -> None:
    starts, columns, values = matrix
    n_scores, width = total.shape[1], lanes(total)
    for k in range(0, n_scores, width):
        own = np.zeros(width)
        for i in range(weights.shape[1]):
            for lane in range(min(width, len(weights) - k)):
                own[lane] = weights[k + lane, i]
            shares = load(own, 0)
            for at in range(starts[first + i], starts[first + i + 1]):
                place, value = np.intp(columns[at]) * n_scores + k, np.float64(values[at])
                value = value * value if squared else value
                store(total, place, fma(shares, value, load(total, place)))


@jit
def _add_to_groups(matrix: Rows, first: int, groups: Ints, weights: Floats, total: Floats) -> None:
    starts, columns, values = matrix
    for i in range(len(groups)):
        start, stop = starts[first + i], starts[first + i + 1]
        scatter(columns, values, start, stop, weights[i], total[groups[i]])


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


@jit
def _standardise_and_mirror(grams: Floats, centre: Floats, factor: Floats) -> None:
    """From the lower triangle for [1, x] to the whole matrix for [1, (x − centre) · factor]."""
    width, _, n_grams = grams.shape
    sums, centred = np.empty(width), np.empty(width)
    for k in range(n_grams):
        for i in range(1, width):
            sums[i] = grams[i, 0, k]
            centred[i] = sums[i] - centre[i - 1] * grams[0, 0, k]
            grams[i, 0, k] = grams[0, i, k] = centred[i] * factor[i - 1]
        for first in range(1, width, 16):  # Few enough rows for their mirror image to stay cached.
            for i in range(first, width):
                for j in range(first, min(first + 16, i + 1)):
                    product = grams[i, j, k] - centre[i - 1] * sums[j] - centre[j - 1] * centred[i]
                    grams[i, j, k] = grams[j, i, k] = product * factor[i - 1] * factor[j - 1]
