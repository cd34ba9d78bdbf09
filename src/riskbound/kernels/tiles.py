"""The compiled loops that turn rows into kernel values.

A few hundred *sources* are packed side by side into a panel, one in each SIMD lane, and the
*targets* stream past it from where they lie. Product, kernel function and weighted sum all happen
in registers. With `weights`, out[target] gains the weighted sum over the sources; with none,
out[target, first + source] is set to the value.
"""

from typing import Any

import numpy as np

from riskbound.runtime.arrays import Floats, Ints
from riskbound.runtime.jit import inlined, jit
from riskbound.runtime.simd import (
    LOG2_E,
    aligned,
    element,
    exp2,
    filled,
    fma,
    in_units,
    lane_sum,
    lanes,
    load,
    minimum,
    store,
)

EXP2, TANH, POWER = -2, -1, 0  # Links. POWER + n is the n-th power.
DENSE_TARGETS = 6  # Twelve accumulators and a source Vector just fit sixteen registers.

Form = tuple[int, float]  # The link, and what a product of counts is worth in its argument.
# What `fill_rows` needs: the matrix, its bias, some rows, their panel and bias, and the form.
RowSource = tuple[Floats, Floats, Ints, Floats, Floats, Form]


@jit
def centre_rows(rows: Floats, centre: Floats, out: Floats, squared_norms: Floats) -> None:
    """Find the squared norms of rows − centre, and store those rows unless `out` is empty."""
    for i in range(len(rows)):
        square = 0.0
        for j in range(len(centre)):
            square += (rows[i, j] - centre[j]) ** 2
        squared_norms[i] = square
        for j in range(out.shape[1]):
            out[i, j] = rows[i, j] - centre[j]


@jit
def padded(bias: Floats, sources: Ints, weights: Floats, length: int) -> tuple[Floats, Floats]:
    """The sources' bias and weights (if any), in the panel's precision. Spare lanes weigh 0."""
    own_bias, shares = aligned(bias, length), aligned(bias, length)
    for i in range(length):
        own_bias[i] = bias[sources[min(i, len(sources) - 1)]]
        shares[i] = weights[i] if i < len(weights) else 0.0
    return own_bias, shares[: length if len(weights) else 0]


@jit
def pack_dense(
    matrix: Floats, bias: Floats, depth: int, factor: float, sources: Ints, weights: Floats
) -> tuple[Floats, tuple[Floats, Floats]]:
    """Spare lanes repeat the last source."""
    width = lanes(matrix)
    length = -(-len(sources) // width) * width
    panel, starts = aligned(matrix, length * depth), np.empty(width, np.intp)
    for first in range(0, length, width):
        for lane in range(width):
            starts[lane] = depth * sources[min(first + lane, len(sources) - 1)]
        for j in range(depth):
            at = np.uintp(first * depth + j * width)
            for lane in range(width):
                panel[at + np.uintp(lane)] = factor * element(matrix, starts[lane] + j)
    return panel, padded(bias, sources, weights, length)


@inlined
def _link(x: Any, link: int, like: Floats) -> Any:
    if link == EXP2:
        return exp2(minimum(x, 0.0))
    if link == TANH:
        return 1.0 - 2.0 / (1.0 + exp2(minimum(x * (2 * LOG2_E), 60.0)))
    power = filled(like, 1.0)
    for _ in range(link - POWER):
        power = power * x
    return power


@inlined
def emit(x: Any, link: int, weights: Floats, source: int, out: Floats, at: int, total: Any) -> Any:
    """Add a Vector of kernel values to a weighted total, or else store it."""
    values = _link(x, link, weights)
    if len(weights):
        return fma(values, load(weights, source), total)
    store(out, at + source, values)
    return total


@jit
def dense_tiles(
    matrix: Floats,
    bias: Floats,
    targets: Ints,
    panel: Floats,
    source_bias: Floats,
    form: Form,
    weights: Floats,
    sums: Floats,
    out: Floats,
    first: int,
) -> None:
    """The matrix and the panel hold floats, or words of counts."""
    link, unit = form
    width, depth, last = lanes(matrix), matrix.shape[1], len(targets) - 1
    for start in range(0, len(targets), DENSE_TARGETS):
        # A short last group repeats its last target.
        i0, i1, i2 = start, min(start + 1, last), min(start + 2, last)
        i3, i4, i5 = min(start + 3, last), min(start + 4, last), min(start + 5, last)
        r0, r1, r2 = targets[i0], targets[i1], targets[i2]
        r3, r4, r5 = targets[i3], targets[i4], targets[i5]
        s0 = s1 = s2 = s3 = s4 = s5 = filled(bias, 0.0)
        for source in range(0, len(source_bias), width):
            x0 = x1 = x2 = x3 = x4 = x5 = filled(matrix, 0.0)
            for j in range(depth):
                z = load(panel, source * depth + j * width)
                x0 = fma(z, element(matrix, r0 * depth + j), x0)
                x1 = fma(z, element(matrix, r1 * depth + j), x1)
                x2 = fma(z, element(matrix, r2 * depth + j), x2)
                x3 = fma(z, element(matrix, r3 * depth + j), x3)
                x4 = fma(z, element(matrix, r4 * depth + j), x4)
                x5 = fma(z, element(matrix, r5 * depth + j), x5)
            # The bias comes last: a long sum that began with it would lose more digits.
            b, stride = load(source_bias, source), out.shape[1]
            y0 = in_units(x0, unit) + b + element(bias, r0)
            y1 = in_units(x1, unit) + b + element(bias, r1)
            y2 = in_units(x2, unit) + b + element(bias, r2)
            y3 = in_units(x3, unit) + b + element(bias, r3)
            y4 = in_units(x4, unit) + b + element(bias, r4)
            y5 = in_units(x5, unit) + b + element(bias, r5)
            s0 = emit(y0, link, weights, source, out, i0 * stride + first, s0)
            s1 = emit(y1, link, weights, source, out, i1 * stride + first, s1)
            s2 = emit(y2, link, weights, source, out, i2 * stride + first, s2)
            s3 = emit(y3, link, weights, source, out, i3 * stride + first, s3)
            s4 = emit(y4, link, weights, source, out, i4 * stride + first, s4)
            s5 = emit(y5, link, weights, source, out, i5 * stride + first, s5)
        if len(weights):
            totals = (
                lane_sum(s0), lane_sum(s1), lane_sum(s2), lane_sum(s3), lane_sum(s4), lane_sum(s5)
            )  # fmt: skip
            for i in range(start, i5 + 1):
                sums[i] += totals[i - start]


@jit
def fill_rows(row_source: RowSource, members: Ints, out: Floats) -> None:
    """Some rows of the square block between the rows that `row_source` names."""
    matrix, bias, rows, panel, source_bias, form = row_source
    targets, no_sums = np.empty(len(members), np.intp), np.empty(0)
    for i in range(len(members)):
        targets[i] = rows[members[i]]
    first = np.intp(len(no_sums))  # A literal 0 would compile the tiles a second time.
    dense_tiles(matrix, bias, targets, panel, source_bias, form, bias[:0], no_sums, out, first)


@jit
def difference_tiles(
    matrix: Floats,
    rates: Floats,
    targets: Ints,
    panel: Floats,
    source_bias: Floats,
    form: Form,
    weights: Floats,
    sums: Floats,
    out: Floats,
    first: int,
) -> None:
    """link(rate · ‖x − z‖²), for rows so far apart that a product would cancel to nothing."""
    width, depth, link = lanes(matrix), matrix.shape[1], form[0]
    for i in range(len(targets)):
        row, total = targets[i], filled(matrix, 0.0)
        for source in range(0, len(source_bias), width):
            square = filled(matrix, 0.0)
            for j in range(depth):
                gap = load(panel, source * depth + j * width) - matrix[row, j]
                square = fma(gap, gap, square)
            start = i * out.shape[1] + first
            total = emit(square * rates[row], link, weights, source, out, start, total)
        if len(weights):
            sums[i] += lane_sum(total)
