"""Rows laid out for the tiles, and the kernel values between two sets of them."""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, issparse

from riskbound.design.sparse import SparseStorage, compressed_rows
from riskbound.kernels import tiles
from riskbound.kernels.kernel import Kernel
from riskbound.kernels.lattice import as_words, common_step
from riskbound.kernels.sparse_tiles import VECTORS, pack_sparse, sparse_tiles
from riskbound.runtime.arrays import Floats, Ints, Matrix, dense, in_float64
from riskbound.runtime.errors import InputError
from riskbound.runtime.simd import VECTOR_BYTES
from riskbound.runtime.threads import parallel_map, spans, thread_count

SAMPLE_ROWS = 64  # Enough to choose a layout, and a centre that is near the mean.
SPARSE_DENSITY = 0.3  # Below this, skipping the zeros beats the dense tiles.
LATTICE_DENSITY = 0.15  # And below this, it beats dense tiles of counts.
PANEL_BYTES = 2**18  # Half of a small second-level cache.
MAX_PANEL_SOURCES = 1024
SPARSE_PANEL_BYTES = 2**13  # Of one full column. Longer lists pay better for finding them.
LINK_COST = 14  # The kernel function costs as much as this many multiply-adds.
MIN_TASK_COST = 3e6  # About 0.1 ms: less is not worth a thread's wake-up.
MAX_TASK_COST = 1e9  # Short enough for Ctrl-C.
NEAR_ORIGIN = 30.0  # In deviations. Float64 can spare the digits that so small an offset costs.
FAR_APART = 1e7  # An RBF exponent made of terms this large is wrong by 1e-9.
MAX_DENSIFIED = 2e8

_NO_WEIGHTS = np.empty(0)


class Layout(NamedTuple):
    """How to store rows. Two sets that meet in a kernel must share one."""

    sparse: bool
    centre: Floats | None  # The RBF kernel ignores a shift, and loses fewer digits after one.
    by_differences: bool = False
    step: float | None = None  # Of the lattice that the values lie on, if that is to be used.


def choose_layout(kernel: Kernel, X: Matrix, dtype: type) -> Layout:
    sample = X[:: max(1, X.shape[0] // SAMPLE_ROWS)]
    stored = sample.nnz if issparse(X) else np.count_nonzero(sample)
    sparse = X.shape[1] >= 16 and stored < SPARSE_DENSITY * sample.shape[0] * X.shape[1]
    step = None
    if not issparse(X) and stored > LATTICE_DENSITY * sample.size:
        step = common_step(sample, dtype)
        sparse &= step is None
    if kernel.name != "rbf":
        return Layout(sparse, None, step=step)
    with np.errstate(all="ignore"):  # Overflow is reported once the rows are stored.
        mean, variance = moments(sample)
        if dtype is np.float64 and mean @ mean <= NEAR_ORIGIN**2 * variance.sum():
            return Layout(sparse, None, step=step)
        centre = sparse_centre(mean, variance) if sparse else mean
    return Layout(sparse, centre if centre.any() else None, step=step)


def sparse_centre(mean: Floats, variance: Floats) -> Floats:
    """The means of the columns that are nearly full anyway, and 0 for the others."""
    return np.where(mean**2 > 9 * variance, mean, 0.0)


def shifted(X: Matrix, centre: Floats | None) -> Matrix:
    """X − centre, which is sparse if X is."""
    if centre is None:
        return X
    if issparse(X):
        return X - csr_array(np.ones((X.shape[0], 1))) @ csr_array(centre[None])
    return X - centre


def moments(sample: Matrix) -> tuple[Floats, Floats]:
    if issparse(sample):
        return SparseStorage(sample).moments()[:2]
    shares = np.full(len(sample), 1 / len(sample))
    mean = shares @ sample
    return mean, shares @ (sample - mean) ** 2


class Panel(NamedTuple):
    packed: Any
    bias: Floats
    weights: Floats
    first: int


class Points:
    def __init__(self, kernel: Kernel, X: Matrix, layout: Layout, dtype: type) -> None:
        """`layout` is followed, less its step if some row is off the lattice."""
        self._kernel, self._form, self._factor = kernel, (kernel.link, 1.0), kernel.factor
        self.dtype, self.layout = np.dtype(dtype), layout
        self.n_rows, self._depth = X.shape
        self._matrix: Any
        self._no_values: Floats = np.empty((0, 0), dtype)
        lanes = VECTOR_BYTES // self.dtype.itemsize
        with np.errstate(all="ignore"):  # `require_representable` reports overflow.
            if layout.sparse:
                self._store_sparse(X, layout.centre)
                products = 1.5 * len(self._matrix[2]) / self.n_rows  # Each has a load of its own.
                lanes *= VECTORS
            else:
                self._store_dense(X, layout.centre)
                products = self._depth
            self._bias: Floats = kernel.bias(self.squared_norms).astype(dtype)
        self._loop = sparse_tiles if layout.sparse else tiles.dense_tiles
        if layout.by_differences:  # Rounding then does not grow with the norms.
            self._loop, self._factor = tiles.difference_tiles, 1.0
            self._bias[:], self.squared_norms[:] = -kernel.factor / 2, 0.0
        fitting = min(MAX_PANEL_SOURCES, PANEL_BYTES // (self._depth * self.dtype.itemsize))
        if layout.sparse:
            fitting = SPARSE_PANEL_BYTES // self.dtype.itemsize
        self._panel_sources = max(1, fitting // lanes) * lanes
        self.cost = products + LINK_COST  # Of one kernel value, in multiply-adds.

    def _store_dense(self, X: Matrix, centre: Floats | None) -> None:
        X, step = dense(X), self.layout.step
        if step and (lattice := as_words(X, step, centre, self.dtype.type)):
            self._matrix, self.squared_norms = lattice
            self._depth, self._form = self._matrix.shape[1], (self._form[0], self._factor * step**2)
            self._factor = 1  # An integer, by which a word is unchanged.
            return
        self.layout = self.layout._replace(step=None)
        as_it_is = centre is None and X.dtype == self.dtype and X.flags.carray
        self._matrix = X if as_it_is else np.empty(X.shape, self.dtype)
        self.squared_norms = np.empty(len(X))
        origin = np.zeros(self._depth) if centre is None else centre

        def fill(rows: slice) -> None:
            into = self._no_values if as_it_is else self._matrix[rows]
            tiles.centre_rows(in_float64(X[rows]), origin, into, self.squared_norms[rows])

        parallel_map(fill, spans(len(X), 2**18 // self._depth))

    def _store_sparse(self, X: Matrix, centre: Floats | None) -> None:
        X = csr_array(X, dtype=np.float64)
        X = shifted(X, centre)
        starts, columns, values = compressed_rows(X)
        squares = csr_array((values**2, X.indices, X.indptr), shape=X.shape)
        self.squared_norms = squares @ np.ones(self._depth)
        self._matrix = (starts, columns, values.astype(self.dtype, copy=False))

    def require_representable(self) -> None:
        if not self._kernel.is_representable(float(self.squared_norms.max())):
            raise InputError(
                f"The {self._kernel.name} kernel overflows on these rows. "
                "Scale the columns, or lower gamma or degree."
            )

    def pack(self, sources: Ints, weights: Floats = _NO_WEIGHTS) -> list[Panel]:
        pack = pack_sparse if self.layout.sparse else tiles.pack_dense
        data, size = (self._matrix, self._bias, self._depth, self._factor), self._panel_sources
        panels = []
        for first in range(0, len(sources), size):
            part = slice(first, first + size)
            packed, (bias, shares) = pack(*data, sources[part], weights[part])
            panels.append(Panel(packed, bias, shares, first))
        return panels

    @property
    def fills_rows(self) -> bool:
        return self._loop is tiles.dense_tiles

    def row_source(self, rows: Ints) -> tiles.RowSource:
        data = (self._matrix, self._bias, self._depth, self._factor)
        panel, (bias, _) = tiles.pack_dense(*data, rows, _NO_WEIGHTS)
        return self._matrix, self._bias, rows, panel, bias, self._form

    def sums(self, targets: Ints, panels: list[Panel]) -> Floats:
        """For each target row, Σ weight · k(target, source) over the packed sources."""
        sums = np.zeros(len(targets))
        self._run(targets, panels, sums, self._no_values)
        return sums

    def values(self, targets: Ints, panels: list[Panel]) -> Floats:
        """k(target, source), with some finite padding to the right."""
        out = np.empty((len(targets), _width(panels)), self.dtype)
        self._run(targets, panels, _NO_WEIGHTS, out)
        return out

    def tasks(self, n_targets: int, n_sources: float) -> list[slice]:
        """Each target's result is the same however they are shared out."""
        cost = n_targets * n_sources * self.cost * self.dtype.itemsize / 4
        shares = 1 if cost < 2 * MIN_TASK_COST else thread_count()
        if shares > 1:  # Smaller tasks even out threads that run at different speeds.
            shares = min(4 * shares, 2 * int(cost / MIN_TASK_COST / 2))
        shares = max(shares, int(cost / MAX_TASK_COST))
        return spans(n_targets, -(-n_targets // shares)) if shares > 1 else [slice(0, n_targets)]

    def _run(self, targets: Ints, panels: list[Panel], sums: Floats, out: Floats) -> None:
        loop, matrix, bias, form = self._loop, self._matrix, self._bias, self._form

        def run(task: slice) -> None:
            rows, into = targets[task], (sums[task], out[task])
            for packed, source_bias, weights, first in panels:
                loop(matrix, bias, rows, packed, source_bias, form, weights, *into, first)

        parallel_map(run, self.tasks(len(targets), _width(panels)))


def precise_points(kernel: Kernel, X: Matrix) -> Points:
    """The rows in float64, laid out so that kernel values keep nine digits or more."""
    points = Points(kernel, X, choose_layout(kernel, X, np.float64), np.float64)
    points.require_representable()
    if kernel.name != "rbf" or kernel.factor * points.squared_norms.max() < FAR_APART:
        return points
    if issparse(X) and X.shape[0] * X.shape[1] > MAX_DENSIFIED:
        raise InputError(
            "Some rows are thousands of kernel widths from the rest, where the RBF kernel loses "
            "its digits on sparse data. Scale the columns (with MaxAbsScaler, say), or lower gamma."
        )
    return Points(kernel, X, Layout(sparse=False, centre=None, by_differences=True), np.float64)


def _width(panels: list[Panel]) -> int:
    return panels[-1].first + len(panels[-1].bias) if panels else 0
