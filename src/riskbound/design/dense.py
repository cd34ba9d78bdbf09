"""X as a NumPy array, used where it lies: in either memory order, in float32 or float64."""

import threading
from functools import partial

import numpy as np

from riskbound.design.storage import Moments, split
from riskbound.runtime.arrays import Floats, Ints
from riskbound.runtime.jit import inlined, jit
from riskbound.runtime.threads import parallel_map, spans

BLOCK_VALUES = 2**18  # 2 MB: read from memory for the first product, from cache for the second.
MAX_BLOCK_ROWS = 4096  # Keeps the scores of many classes in cache too.
PAIR_VALUES = 2**17  # Stays in cache between being formed and being used.
SCRATCH_BYTES = 2**22

_own = threading.local()


class DenseStorage:
    def __init__(self, matrix: Floats) -> None:
        self.matrix = matrix if matrix.flags.forc else np.ascontiguousarray(matrix)
        width = matrix.shape[1]
        self.block_rows = min(MAX_BLOCK_ROWS, max(64, BLOCK_VALUES // max(1, width)))
        self.sweep_cost = 24.0 * width + 150
        self.gram_cost = max(1, width) * (width / 2 + 60.0)

    @property
    def by_column(self) -> Floats:
        return self.matrix

    def moments(self) -> Moments:
        # Distances from the first row keep their digits however large the mean is.
        origin, by_rows = self.matrix[0].astype(np.float64), self.matrix.flags.c_contiguous

        def summarise(task: slice) -> Floats:
            sums = np.zeros((4, len(origin)))
            part = self.matrix[task]
            for block in spans(len(part), len(part) if by_rows else self.block_rows):
                _add_moments(np.ascontiguousarray(part[block]), origin, sums)
            return sums

        n_rows = len(self.matrix)
        parts = np.array(parallel_map(summarise, split(n_rows, self.sweep_cost, len(origin))))
        mean, square = parts[:, :2].sum(axis=0) / n_rows
        reach = np.maximum(mean - parts[:, 2].min(axis=0), -parts[:, 3].min(axis=0) - mean)
        return Moments(origin + mean, np.maximum(square - mean**2, 0), reach)

    def shifted(self, shift: Floats) -> "DenseStorage":
        return DenseStorage(self.matrix - shift)

    def arrange(self, slopes: Floats) -> Floats:
        return np.ascontiguousarray(slopes)

    def scores(self, rows: slice, slopes: Floats) -> Floats:
        return slopes @ self.matrix[rows].astype(np.float64, copy=False).T

    def add_rows(self, rows: slice, weights: Floats, total: Floats, squared: bool = False) -> None:
        block = self.matrix[rows]
        if len(weights) == 1 and block.flags.c_contiguous and not squared:
            _add_rows(block, weights[0], total[0])
            return
        block = block.astype(np.float64, order="K", copy=not block.flags.forc)
        # Unlike `@`, dot lets go of the GIL when the result is small, but needs a contiguous block.
        total += np.dot(weights, block * block if squared else block)

    def add_to_groups(self, rows: slice, groups: Ints, weights: Floats, total: Floats) -> None:
        _add_to_groups(self.matrix[rows], groups, weights, total)

    def chosen_scores(self, rows: Ints, slopes: Floats) -> Floats:
        return _chosen_scores(self.matrix, rows, slopes)

    def chosen_sum(self, rows: Ints, weights: Floats) -> Floats:
        return _chosen_sum(self.matrix, rows, weights)

    def squared_norms(self, rows: slice, centre: Floats, factor: Floats) -> Floats:
        return _squared_norms(np.ascontiguousarray(self.matrix[rows]), centre, factor)

    def grams(
        self, rows: Ints, weights: Floats, centre: Floats, factor: Floats, precise: bool
    ) -> Floats:
        block, width = self.matrix, len(centre) + 1
        if not block.flags.c_contiguous:
            block, rows = np.ascontiguousarray(block[rows]), np.arange(len(rows))
        standardise = partial(
            _standardise, block, np.ascontiguousarray(rows, np.intp), centre, factor
        )
        standard = _scratch(len(rows), width, np.float64 if precise else np.float32)
        grams = np.empty((len(weights), width, width))
        if 2 * len(weights) > width:
            # Many small matrices are one large product with each row's pairs of values.
            standardise(np.ones(len(rows)), standard)
            left, right = np.triu_indices(width)
            packed = np.zeros((len(left), len(weights)))
            for part in spans(len(rows), max(64, PAIR_VALUES // len(left))):
                pairs = _pair_products(np.ascontiguousarray(standard[part].T))
                packed += np.dot(pairs, weights[:, part].astype(pairs.dtype).T)
            grams[:, left, right] = grams[:, right, left] = packed.T
        elif weights.min(initial=0.0) < 0:
            standardise(np.ones(len(rows)), standard)
            for gram, signed in zip(grams, weights.astype(standard.dtype), strict=True):
                gram[:] = np.dot(standard.T * signed, standard)
        else:
            for gram, roots in zip(grams, np.sqrt(weights), strict=True):
                standardise(np.ascontiguousarray(roots), standard)
                gram[:] = np.dot(standard.T, standard)
        return grams


def _scratch(n_rows: int, width: int, dtype: type) -> Floats:
    """An array that this thread reuses.

    A Dask worker unmaps what is freed, and mapping it again costs as much as the product.
    """
    if (size := n_rows * width * np.dtype(dtype).itemsize) > SCRATCH_BYTES:
        return np.empty((n_rows, width), dtype)
    if not hasattr(_own, "scratch"):
        _own.scratch = np.empty(SCRATCH_BYTES, np.uint8)
    return _own.scratch[:size].view(dtype).reshape(n_rows, width)


@jit
def _add_rows(block: Floats, weights: Floats, total: Floats) -> None:
    """Four rows at a time, here and below, since storing the sums is what takes longest."""
    whole = len(block) - len(block) % 4
    for i in range(0, whole, 4):
        a, b, c, d = weights[i], weights[i + 1], weights[i + 2], weights[i + 3]
        for j in range(len(total)):
            pair = a * block[i, j] + b * block[i + 1, j]
            total[j] += pair + c * block[i + 2, j] + d * block[i + 3, j]
    for i in range(whole, len(block)):
        for j in range(len(total)):
            total[j] += weights[i] * block[i, j]


@jit
def _add_to_groups(block: Floats, groups: Ints, weights: Floats, total: Floats) -> None:
    for i in range(len(block)):
        own, weight = total[groups[i]], weights[i]
        for j in range(len(own)):
            own[j] += weight * block[i, j]


@jit
def _chosen_scores(matrix: Floats, rows: Ints, slopes: Floats) -> Floats:
    scores = np.empty(len(rows))
    for i in range(len(rows)):
        row, total = rows[i], 0.0
        for j in range(len(slopes)):
            total += matrix[row, j] * slopes[j]
        scores[i] = total
    return scores


@jit
def _chosen_sum(matrix: Floats, rows: Ints, weights: Floats) -> Floats:
    total = np.zeros(matrix.shape[1])
    for i in range(len(rows)):
        row, weight = rows[i], weights[i]
        for j in range(len(total)):
            total[j] += weight * matrix[row, j]
    return total


@inlined
def _least(a: float, b: float) -> float:
    return a if a < b else b  # Unlike min, this is one instruction.


@jit
def _add_moments(block: Floats, origin: Floats, sums: Floats) -> None:
    """Update the sum of x − origin, the sum of its squares, its least, and minus its greatest."""
    last, quarter = len(block) - 1, (len(block) + 3) // 4
    for a in range(quarter):
        b, c, d = a + quarter, a + 2 * quarter, a + 3 * quarter  # Far streams are quicker to read.
        has_b, has_c, has_d = 1.0 * (b <= last), 1.0 * (c <= last), 1.0 * (d <= last)
        b, c, d = min(b, last), min(c, last), min(d, last)
        for j in range(len(origin)):
            w, x = block[a, j] - origin[j], (block[b, j] - origin[j]) * has_b
            y, z = (block[c, j] - origin[j]) * has_c, (block[d, j] - origin[j]) * has_d
            sums[0, j] += w + x + y + z
            sums[1, j] += w * w + x * x + y * y + z * z
            sums[2, j] = _least(sums[2, j], _least(_least(w, x), _least(y, z)))
            sums[3, j] = _least(sums[3, j], _least(_least(-w, -x), _least(-y, -z)))


@jit
def _squared_norms(block: Floats, centre: Floats, factor: Floats) -> Floats:
    norms = np.empty(len(block))
    for i in range(len(block)):
        total = 0.0
        for j in range(len(centre)):
            total += ((block[i, j] - centre[j]) * factor[j]) ** 2
        norms[i] = total
    return norms


@jit
def _pair_products(columns: Floats) -> Floats:
    """Each column times itself and each later one."""
    width, n_rows = columns.shape
    pairs, at = np.empty((width * (width + 1) // 2, n_rows), columns.dtype), 0
    for left in range(width):
        for right in range(left, width):
            for i in range(n_rows):
                pairs[at, i] = columns[left, i] * columns[right, i]
            at += 1
    return pairs


@jit
def _standardise(
    matrix: Floats, rows: Ints, centre: Floats, factor: Floats, roots: Floats, out: Floats
) -> None:
    for i in range(len(rows)):
        row = rows[i]
        # Tiny weights would make subnormal float32 products, which are slow and add nothing.
        root = roots[i] if out.itemsize == 8 or roots[i] > 1e-12 else 0.0
        out[i, 0] = root
        for j in range(len(centre)):
            out[i, j + 1] = (matrix[row, j] - centre[j]) * factor[j] * root
