"""Gram matrices, as the few operations that SMO needs. None but MatrixGram is ever formed."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import copy
from itertools import combinations_with_replacement
from typing import Self

import numpy as np

from riskbound.kernels.block import TASK_VALUES, KernelBlock, gather_rows
from riskbound.kernels.expansion import Expansion
from riskbound.kernels.kernel import Kernel
from riskbound.kernels.points import Points, choose_layout, precise_points
from riskbound.runtime.arrays import Floats, Ints, Matrix
from riskbound.runtime.jit import jit
from riskbound.runtime.simd import MAX_LANES, aligned
from riskbound.runtime.threads import parallel_map, spans

# Float32 is tried only if a typical kernel value is this accurate, and none is near overflow.
COARSEST = 1e-3
FLOAT32_RANGE = 1e6
# So few rows, or multiply-adds in the whole matrix, gain less from float32 than its checks cost.
ALWAYS_PRECISE, PRECISE_COST = 256, 4e7
VALUE_COST = 30  # Beside its product: the kernel function, and storing it.
WORTH_MIRRORING = 200  # Multiply-adds: about twice what it costs to copy a value across.
SMALLEST_TILE, TILES_PER_SIDE = 256, 6
PIECE_VALUES = 2**23  # 64 MB in float64: the most that a check converts at once.
GATHER_COST = 8  # Of reading one value of a row, in values that are read in order.
LAZY_PANEL_VALUES = 3e6  # Filling a few rows reads the whole panel, which must stay in cache.

Product = Callable[[Ints, Floats, Ints], Floats]


class Gram(ABC):
    """A symmetric matrix K over some of the rows of a data set."""

    rows: Ints
    is_precise = True  # Whether values are computed in float64.
    is_sparse = False
    cost: float  # Of one value, in multiply-adds.
    worth_shrinking = True  # Whether that saves more than reconstructing the gradient costs.

    @abstractmethod
    def between(self, rows: Ints, columns: Ints) -> Floats:
        """K[rows, columns], padded on the right with finite values to a whole SIMD Vector."""

    def block(self, chosen: Ints) -> Floats:
        """K[chosen, chosen], padded likewise. Costly values are computed once for both halves."""
        size = len(chosen)
        if size <= SMALLEST_TILE or self.cost < WORTH_MIRRORING:
            return self.between(chosen, chosen)
        width = size + -size % MAX_LANES
        like = np.empty(0, np.float64 if self.is_precise else np.float32)
        block = aligned(like, size * width).reshape(size, width)
        block[:, size:] = 0

        def fill(tile: tuple[slice, ...]) -> None:
            columns, rows = tile
            values = self.between(chosen[rows], chosen[columns])[:, : columns.stop - columns.start]
            block[rows, columns] = values
            if rows != columns:
                block[columns, rows] = values.T

        sides = spans(size, max(SMALLEST_TILE, size // TILES_PER_SIDE))
        parallel_map(fill, list(combinations_with_replacement(sides, 2)))
        return block

    @property
    def lazy_rows(self) -> int:
        """The side of the largest `lazy_block` whose rows are filled on demand."""
        return 0

    def lazy_block(self, chosen: Ints) -> KernelBlock:
        return KernelBlock.of(self.block(chosen))

    @abstractmethod
    def product(self, sources: Ints, weights: Floats, targets: Ints | None = None) -> Floats:
        """K[targets, sources] · weights. By default every row is a target."""

    def precise_product(self, sources: Ints, weights: Floats, targets: Ints) -> Floats:
        return self.precise().product(sources, weights, targets)

    @abstractmethod
    def magnitude(self) -> float:
        """A bound on |K|."""

    def rounding(self, weights: Floats) -> Floats:
        """A generous estimate, for each row, of the rounding error in K · weights."""
        error = np.finfo(np.float64).eps * self.magnitude() * np.abs(weights).sum()
        return np.full(len(self.rows), error)

    def precise(self) -> "Gram":
        """The same matrix in float64."""
        return self

    def take(self, chosen: Ints) -> Self:
        """The matrix over some of these rows."""
        part = copy(self)
        part.rows = self.rows[chosen]
        return part

    def _in_data(self, targets: Ints | None) -> Ints:
        return self.rows if targets is None else self.rows[targets]


class KernelGram(Gram):
    def __init__(self, kernel: Kernel, X: Matrix, precise: bool = False) -> None:
        self.rows = np.arange(X.shape[0])
        self._kernel, self._X = kernel, X
        self._lock = threading.Lock()
        self._in_float64: list[Points] = []  # Made on first use, and shared by every `take`.
        cheap = len(self.rows) * (X.size + VALUE_COST * len(self.rows)) <= PRECISE_COST
        self.is_precise = precise or cheap or len(self.rows) <= ALWAYS_PRECISE
        if not self.is_precise:
            self.points = Points(kernel, X, choose_layout(kernel, X, np.float32), np.float32)
            self.points.require_representable()
            self.is_precise = self._too_coarse()
        if self.is_precise:
            self.points = self._precise_points()
        self.cost, self.is_sparse = self.points.cost, self.points.layout.sparse

    def _too_coarse(self) -> bool:
        norms = self.points.squared_norms
        typical = np.median(np.multiply(*self._kernel.rounding(norms[:: 1 + len(norms) // 2048])))
        in_range = 1 / FLOAT32_RANGE < self.magnitude() < FLOAT32_RANGE
        in_range &= 1e-20 < norms.max() < 1e20
        return bool(not in_range or typical * np.finfo(np.float32).eps > COARSEST)

    @property
    def lazy_rows(self) -> int:
        return int(LAZY_PANEL_VALUES / self.cost) * self.points.fills_rows

    def lazy_block(self, chosen: Ints) -> KernelBlock:
        if len(chosen) > self.lazy_rows:
            return super().lazy_block(chosen)
        rows = self.rows[chosen]
        row_source = self.points.row_source(rows)
        bias = row_source[4]
        table = aligned(bias, len(rows) * len(bias)).reshape(len(rows), len(bias))
        diagonal = self._kernel.diagonal(self.points.squared_norms[rows])
        return KernelBlock(table, diagonal, row_source, np.full(len(rows), -1))

    def between(self, rows: Ints, columns: Ints) -> Floats:
        return self.points.values(self.rows[rows], self.points.pack(self.rows[columns]))

    def product(self, sources: Ints, weights: Floats, targets: Ints | None = None) -> Floats:
        panels = self.points.pack(self.rows[sources], weights)
        return self.points.sums(self._in_data(targets), panels)

    def precise_product(self, sources: Ints, weights: Floats, targets: Ints) -> Floats:
        """Large data is converted a piece at a time, lest it need a second working copy."""
        if self._in_float64 or self._X.size <= PIECE_VALUES:
            return super().precise_product(sources, weights, targets)
        piece, sums = PIECE_VALUES // 2 * self._X.shape[0] // self._X.size, np.zeros(len(targets))
        for part in spans(len(sources), piece) if len(sources) else ():
            expansion = Expansion(self._kernel, self._X[self.rows[sources[part]]], weights[part])
            for at in spans(len(targets), piece // 4) if len(targets) else ():
                sums[at] += expansion.sums(self._X[self.rows[targets[at]]])
        return sums

    def magnitude(self) -> float:
        longest = self.points.squared_norms[self.rows].max(keepdims=True)
        return float(self._kernel.magnitudes(longest)[0] ** 2)

    def rounding(self, weights: Floats) -> Floats:
        as_target, as_source = self._kernel.rounding(self.points.squared_norms[self.rows])
        unit = float(np.finfo(self.points.dtype).eps) * (1 + np.sqrt(self.cost) / 8)
        return as_target * (unit * (as_source @ np.abs(weights)))

    def precise(self) -> Gram:
        if self.is_precise:
            return self
        twin = copy(self)
        twin.points, twin.is_precise = self._precise_points(), True
        return twin

    def _precise_points(self) -> Points:
        with self._lock:
            if not self._in_float64:
                self._in_float64.append(precise_points(self._kernel, self._X))
        return self._in_float64[0]


class MatrixGram(Gram):
    """A matrix that is in memory. Its rows may be padded."""

    cost = 16.0

    def __init__(self, matrix: Floats, magnitude: float | None = None) -> None:
        """Without a `magnitude` it is the user's, and is converted to float64."""
        self._matrix = matrix if magnitude else np.ascontiguousarray(matrix, dtype=np.float64)
        self.rows = np.arange(len(matrix))
        self._magnitude = magnitude or float(max(matrix.max(), -matrix.min()))

    def between(self, rows: Ints, columns: Ints) -> Floats:
        rows, columns = self.rows[rows], self.rows[columns]
        width = len(columns) + -len(columns) % MAX_LANES
        like, order = np.empty(0, self._matrix.dtype), np.argsort(columns)
        block = aligned(like, len(rows) * width).reshape(len(rows), width)
        parallel_map(
            lambda part: gather_rows(self._matrix, rows[part], columns, order, block[part]),
            spans(len(rows), TASK_VALUES // max(1, width)),
        )
        return block

    def product(self, sources: Ints, weights: Floats, targets: Ints | None = None) -> Floats:
        rows, columns = self.rows[sources], self._in_data(targets)
        if GATHER_COST * len(columns) > len(self._matrix):
            every_row = np.arange(len(self._matrix))
            whole = KernelBlock(self._matrix, np.empty(0), None, every_row)
            return whole.product(rows, weights)[columns]
        parts = parallel_map(
            lambda task: _weighted_rows(self._matrix, rows, weights, columns[task]),
            spans(len(columns), max(256, 2**20 // max(1, len(rows)))),
        )
        return np.concatenate(parts)

    def magnitude(self) -> float:
        return self._magnitude


def padded(columns: Ints) -> Ints:
    return np.concatenate([columns, np.zeros(-len(columns) % MAX_LANES, np.intp)])


@jit
def _weighted_rows(matrix: Floats, rows: Ints, weights: Floats, columns: Ints) -> Floats:
    sums = np.zeros(len(columns))
    for i in range(len(rows)):
        for j in range(len(columns)):
            sums[j] += weights[i] * matrix[rows[i], columns[j]]
    return sums
