"""Squared distances between rows, computed once for RBF kernels of any width."""

import threading

import numpy as np
from scipy.sparse import issparse

from riskbound.kernels.cache import WORTH_CACHING
from riskbound.kernels.gram import Gram, MatrixGram, padded
from riskbound.kernels.kernel import Kernel
from riskbound.kernels.points import FAR_APART, Points, choose_layout
from riskbound.runtime.arrays import Floats, Ints, Matrix
from riskbound.runtime.jit import inlined, jit
from riskbound.runtime.simd import LOG2_E, MAX_LANES, element, exp2, fma, lanes, load, store
from riskbound.runtime.threads import parallel_map, spans

STRIP = 256  # Rows in one task.


def kernels_that_fit(X: Matrix, megabytes: float) -> int:
    """How many kernel matrices fit beside the distances. 0 if computing again beats reading."""
    stored = X.nnz / X.shape[0] if issparse(X) else X.shape[1]
    room = int(megabytes * 2**20 / (4 * X.shape[0] ** 2)) - 2
    return max(room, 0) if stored >= WORTH_CACHING else 0


class Distances:
    def __init__(self, X: Matrix) -> None:
        layout = choose_layout(Kernel("rbf"), X, np.float64)
        points = Points(Kernel("linear"), X, layout, np.float64)
        points.require_representable()
        norms, everyone = points.squared_norms, np.arange(X.shape[0])
        self.table, self._longest = np.empty((len(norms), len(norms))), float(norms.max())

        def fill(strip: slice) -> None:
            rows, later = everyone[strip], slice(strip.start, None)
            products = points.values(everyone[later], points.pack(rows))[:, : len(rows)]
            part = np.maximum(norms[later, None] + norms[strip] - 2 * products, 0)
            self.table[later, strip], self.table[strip, later] = part, part.T

        parallel_map(fill, spans(len(norms), STRIP))
        np.fill_diagonal(self.table, 0)

    def gram(self, kernel: Kernel) -> "DistanceGram | None":
        """None if the kernel is so narrow that the distances have too few digits for it."""
        if kernel.factor * self._longest >= FAR_APART:
            return None
        return DistanceGram(self.table, -kernel.gamma * LOG2_E)


class SharedKernel:
    """The matrix of the kernel that was last asked for, for all the fits that have that kernel."""

    def __init__(self, distances: Distances) -> None:
        self._distances, self._lock = distances, threading.Lock()
        self._rounded: dict[Kernel, Gram] = {}

    def gram(self, kernel: Kernel, precise: bool) -> Gram | None:
        exact = self._distances.gram(kernel)
        if exact is None or precise:
            return exact
        with self._lock:
            if kernel not in self._rounded:
                self._rounded.clear()
                self._rounded[kernel] = RoundedGram(exact)
            return self._rounded[kernel]

    def gram_over(self, rows: Ints, kernel: Kernel, precise: bool) -> Gram | None:
        gram = self.gram(kernel, precise)
        return gram and gram.take(rows)


class RoundedGram(MatrixGram):
    """A kernel matrix rounded to float32. That moves a gradient so little that few need a check."""

    is_precise = False

    def __init__(self, exact: "DistanceGram") -> None:
        matrix, self._row_sums = exact.rounded()
        super().__init__(matrix, magnitude=1.0)
        self._exact = exact

    def rounding(self, weights: Floats) -> Floats:
        sizes = np.abs(weights)
        sums = np.minimum(sizes.sum(), sizes.max() * self._row_sums[self.rows])
        return float(np.finfo(np.float32).eps) / 2 * sums

    def precise(self) -> Gram:
        return self._exact.take(self.rows)


class DistanceGram(Gram):
    """K = 2^(rate · table)."""

    cost = 32.0

    def __init__(self, table: Floats, rate: float) -> None:
        self._table, self._rate, self.rows = table, rate, np.arange(len(table))

    def between(self, rows: Ints, columns: Ints) -> Floats:
        rows, columns = self.rows[rows], padded(self.rows[columns])
        block = np.zeros((len(rows), len(columns)))
        parallel_map(
            lambda part: _values(self._table, self._rate, rows[part], columns, block[part]),
            spans(len(rows), STRIP),
        )
        return block

    def product(self, sources: Ints, weights: Floats, targets: Ints | None = None) -> Floats:
        rows, columns = self.rows[sources], self._in_data(targets)

        def run(part: slice) -> Floats:
            sums = _sums(self._table, self._rate, rows, weights, padded(columns[part]))
            return sums[: part.stop - part.start]

        tasks = spans(len(columns), max(1024, 2**18 // max(1, len(rows))))
        return np.concatenate(parallel_map(run, tasks))

    def magnitude(self) -> float:
        return 1.0

    def rounded(self) -> tuple[Floats, Floats]:
        """The whole matrix in float32, and the sum of each row."""
        size = len(self._table)
        matrix, sums = np.empty((size, size), np.float32), np.empty(size)
        parallel_map(
            lambda part: _round(self._table[part], self._rate, matrix[part], sums[part]),
            spans(size, STRIP),
        )
        return matrix, sums


@inlined
def _add_row(
    distances: Floats, rate: float, columns: Ints, weight: float, spare: Floats, sums: Floats
) -> None:
    for j in range(len(columns)):
        spare[j] = rate * element(distances, columns[j])
    for j in range(0, len(columns), lanes(sums)):
        store(sums, j, fma(exp2(load(spare, j)), weight, load(sums, j)))


@jit
def _values(table: Floats, rate: float, rows: Ints, columns: Ints, block: Floats) -> None:
    spare = np.empty(len(columns))
    for i in range(len(rows)):
        _add_row(table[rows[i]], rate, columns, 1.0, spare, block[i])


@jit
def _round(table: Floats, rate: float, matrix: Floats, sums: Floats) -> None:
    spare = np.zeros(table.shape[1] + MAX_LANES)
    for i in range(len(table)):
        for j in range(table.shape[1]):
            spare[j] = rate * table[i, j]
        for j in range(0, table.shape[1], lanes(spare)):
            store(spare, j, exp2(load(spare, j)))
        total = 0.0
        for j in range(table.shape[1]):
            matrix[i, j], total = spare[j], total + spare[j]
        sums[i] = total


@jit
def _sums(table: Floats, rate: float, rows: Ints, weights: Floats, columns: Ints) -> Floats:
    spare, sums = np.empty(len(columns)), np.zeros(len(columns))
    for i in range(len(rows)):
        _add_row(table[rows[i]], rate, columns, weights[i], spare, sums)
    return sums
