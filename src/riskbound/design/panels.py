"""Rows of Z packed side by side in the SIMD lanes, and their products with many scores at once.

Panels have the shape (panels, columns, lanes), and spare lanes hold 0. Unlike a product in BLAS,
one with panels is as quick for three scores or nine columns as for hundreds.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from riskbound.design.storage import TASK_COST, DenseRows, Fused
from riskbound.runtime.arrays import Floats
from riskbound.runtime.jit import inlined, jit
from riskbound.runtime.simd import (
    MAX_LANES,
    SQUARE,
    VECTOR_BYTES,
    aligned,
    element,
    filled,
    fma,
    lane_sum,
    lanes,
    load,
    pack_square,
    store,
)
from riskbound.runtime.threads import parallel_map, spans, spans_within

TILE_VALUES = 2**17  # A tile stays in the second-level cache between its two products,
TILE_ROWS = (128, 512)  # and has enough rows to pay for its sums across the lanes.
TASKS = 16  # Each holds a sum of its own.


def panel_cost(n_columns: int, n_scores: int) -> float:
    """Of one row in a float32 pass with a log loss, in multiply-adds."""
    return 2.0 * n_columns * max(n_scores, 3) + 30 * n_scores + 150


def tile_rows(n_columns: int) -> int:
    least, most = TILE_ROWS
    return min(most, max(least, TILE_VALUES // n_columns // least * least))


class Panels:
    """Dense Z, for one shape of θ. Unless it is `kept`, each pass packs a tile at a time anew."""

    def __init__(self, rows: DenseRows, shape: tuple[int, int], dtype: type, *, kept: bool) -> None:
        self._rows, self._n_columns, self._dtype = rows, shape[1], dtype
        n_rows, self._tile = len(rows[0]), tile_rows(shape[1])
        # Each task costs a hand-off, so their number grows only as the root of the work.
        worthwhile = n_rows * panel_cost(*shape[::-1]) / TASK_COST
        count = min(TASKS, 2 * math.ceil(math.sqrt(worthwhile) / 2)) if worthwhile > 1 else 1
        self._tasks = spans(n_rows, max(MAX_LANES, -(-n_rows // count)))
        self._kept: dict[int, Floats] | None = {} if kept or n_rows <= self._tile else None

    def sweep(self, theta: Floats, fused: Fused) -> tuple[float, Floats]:
        theta = theta.astype(self._dtype, copy=False)

        def run(task: slice, total: Floats) -> float:
            if self._kept is None:
                buffer, tiles = self._empty(self._tile), spans_within(task, self._tile)
                return sum(fused(each, self._packed(each, buffer), theta, total) for each in tiles)
            if task.start not in self._kept:
                self._kept[task.start] = self._packed(task, self._empty(task.stop - task.start))
            return fused(task, self._kept[task.start], theta, total)

        return added_up(run, self._tasks, theta.shape)

    def _empty(self, n_rows: int) -> Floats:
        like: Floats = np.empty(0, self._dtype)
        width = VECTOR_BYTES // like.itemsize
        size = -(-n_rows // width) * self._n_columns * width
        return aligned(like, size).reshape(-1, self._n_columns, width)

    def _packed(self, rows: slice, buffer: Floats) -> Floats:
        matrix, centre, factor = self._rows
        panels = buffer[: -(-(rows.stop - rows.start) // buffer.shape[2])]
        _pack((matrix[rows], centre, factor), panels)
        return panels


def added_up(
    run: Callable[[slice, Floats], float], tasks: list[slice], shape: tuple[int, ...]
) -> tuple[float, Floats]:
    """The sum of what `run(task, total)` returns, and of what it adds to a total of its own."""
    totals = np.zeros((len(tasks), *shape))
    if len(tasks) == 1:
        return run(tasks[0], totals[0]), totals[0]
    values = parallel_map(lambda at: run(tasks[at], totals[at]), range(len(tasks)))
    return sum(values), totals.sum(axis=0)


@jit
def _pack(part: DenseRows, panels: Floats) -> None:
    """Standardise the rows into the panels. A spare first column is the intercept's."""
    matrix, centre, factor = part
    (n_rows, n_features), width = matrix.shape, lanes(panels)
    ones = panels.shape[1] - n_features
    by_squares = matrix.strides[1] == matrix.itemsize and n_features >= SQUARE
    whole = n_rows - n_rows % SQUARE if by_squares else 0
    if n_rows % width:
        panels[n_rows // width] = 0.0
    for row in range(0, whole, SQUARE):
        for first in range(0, n_features, SQUARE):
            j = min(first, n_features - SQUARE)  # The last square overlaps the one before.
            pack_square(part, row, j, panels[row // width, ones + j :, row % width :])
    for j in range(n_features):
        for i in range(whole, n_rows):
            panels[i // width, ones + j, i % width] = (matrix[i, j] - centre[j]) * factor[j]
    for i in range(n_rows * ones):
        panels[i // width, 0, i % width] = 1.0


@jit
def panel_scores(theta: Floats, panels: Floats, scores: Floats) -> None:
    """scores = θZᵀ. Three scores of two panels fill the registers; a short group repeats one."""
    width, (n_scores, depth), stride = lanes(panels), theta.shape, scores.shape[1]
    for p in range(0, len(panels), 2):
        q = min(p + 1, len(panels) - 1)
        for a in range(0, n_scores, 3):
            b, c = min(a + 1, n_scores - 1), min(a + 2, n_scores - 1)
            ap = aq = bp = bq = cp = cq = filled(panels, 0.0)
            for j in range(depth):
                x, y = load(panels, (p * depth + j) * width), load(panels, (q * depth + j) * width)
                u, v = element(theta, a * depth + j), element(theta, b * depth + j)
                w = element(theta, c * depth + j)
                ap, bp, cp = fma(x, u, ap), fma(x, v, bp), fma(x, w, cp)
                aq, bq, cq = fma(y, u, aq), fma(y, v, bq), fma(y, w, cq)
            store(scores, a * stride + p * width, ap)
            store(scores, a * stride + q * width, aq)
            store(scores, b * stride + p * width, bp)
            store(scores, b * stride + q * width, bq)
            store(scores, c * stride + p * width, cp)
            store(scores, c * stride + q * width, cq)


@jit
def add_panel_sums(values: Floats, panels: Floats, total: Floats) -> None:
    """total += values · Z, three scores by two columns at a time."""
    width, (n_scores, depth), stride = lanes(panels), total.shape, values.shape[1]
    for a in range(0, n_scores, 3):
        b, c = min(a + 1, n_scores - 1), min(a + 2, n_scores - 1)
        for i in range(0, depth, 2):
            j = min(i + 1, depth - 1)
            ai = aj = bi = bj = ci = cj = filled(panels, 0.0)
            for p in range(len(panels)):
                x, y = load(panels, (p * depth + i) * width), load(panels, (p * depth + j) * width)
                u, v = load(values, a * stride + p * width), load(values, b * stride + p * width)
                w = load(values, c * stride + p * width)
                ai, bi, ci = fma(x, u, ai), fma(x, v, bi), fma(x, w, ci)
                aj, bj, cj = fma(y, u, aj), fma(y, v, bj), fma(y, w, cj)
            _add_pair(total[a], i, j, ai, aj)
            if b > a:
                _add_pair(total[b], i, j, bi, bj)
            if c > b:
                _add_pair(total[c], i, j, ci, cj)


@inlined
def _add_pair(total: Floats, i: int, j: int, first: Any, second: Any) -> None:
    total[i] += lane_sum(first)
    total[j] += lane_sum(second) if j > i else 0.0
