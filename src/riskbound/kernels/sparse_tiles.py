"""The tiles for sparse rows, with the arguments of those in `tiles`.

Columns that many of a panel's sources use are stored in full, one source in each SIMD lane. The
rest, such as most of the words in text, are an inverted index: lists of the sources that use them.
"""

from typing import Any

import numpy as np

from riskbound.design.sparse import Rows
from riskbound.kernels.tiles import Form, emit, padded
from riskbound.runtime.arrays import Floats, Ints
from riskbound.runtime.jit import inlined, jit
from riskbound.runtime.simd import aligned, element, filled, fma, lane_sum, lanes, load, store

VECTORS = 4  # A target's value is loaded once for this many Vectors of sources.
TARGETS = 32  # That meet one part of the panel while it is in cache.
FEW_COLUMNS = 512  # So few are all stored in full, each in its own place.
LISTED_BYTES = 128  # One entry of a list takes as long as this much of a full column.

# Each column's place, the full columns, and the lists. Full columns have the first places.
SparsePanel = tuple[Ints, Floats, Rows]


@jit
def pack_sparse(
    matrix: Rows, bias: Floats, depth: int, factor: float, sources: Ints, weights: Floats
) -> tuple[SparsePanel, tuple[Floats, Floats]]:
    """Places count from 1. A column that no source uses may have the place 0."""
    starts, columns, values = matrix
    width = VECTORS * lanes(values)
    length = -(-len(sources) // width) * width
    many = length * values.itemsize // LISTED_BYTES
    places, n_full, ends, n_listed = _place_columns(matrix, depth, sources, many)
    flat = aligned(values, n_full * length)
    for at in range(len(flat)):
        flat[at] = 0.0
    full = flat.reshape((length // width, n_full, width))
    users, amounts = np.empty(n_listed, np.uint32), np.empty(n_listed, values.dtype)
    for i in range(len(sources)):
        for at in range(starts[sources[i]], starts[sources[i] + 1]):
            place = np.intp(places[columns[at]])
            if place <= n_full:
                full[i // width, place - 1, i % width] = factor * values[at]
            else:
                users[ends[place + 1]], amounts[ends[place + 1]] = i, factor * values[at]
                ends[place + 1] += 1
    return (places, full, (ends, users, amounts)), padded(bias, sources, weights, length)


@jit
def _place_columns(
    matrix: Rows, depth: int, sources: Ints, many: int
) -> tuple[Ints, int, Ints, int]:
    """The places, how many are full, where the lists start, and their total length.

    Each start is stored one place late, where filling its list turns it into the next one's.
    """
    starts, columns, _ = matrix
    places, used = np.zeros(depth, np.uint32), np.empty(depth + 1, np.uint32)
    if depth <= FEW_COLUMNS:
        for column in range(depth):
            places[column] = column + 1
        return places, depth, np.zeros(0, np.uint32), 0
    n_used = n_full = 0
    for row in sources:  # For now `places` holds counts.
        for at in range(starts[row], starts[row + 1]):
            used[n_used] = column = columns[at]
            places[column] += 1
            n_used += places[column] == 1
            n_full += places[column] == many

    list_starts = np.zeros(n_used + 2, np.uint32)
    last_full, last_listed, n_listed = 0, n_full, 0
    for column in used[:n_used]:
        if places[column] >= many:
            places[column] = last_full = last_full + 1
        else:
            list_starts[last_listed + 2], n_listed = n_listed, n_listed + places[column]
            places[column] = last_listed = last_listed + 1
    return places, n_full, list_starts, n_listed


@jit
def sparse_tiles(
    matrix: Rows,
    bias: Floats,
    targets: Ints,
    packed: SparsePanel,
    source_bias: Floats,
    form: Form,
    weights: Floats,
    sums: Floats,
    out: Floats,
    first: int,
) -> None:
    (starts, columns, values), (places, full, lists) = matrix, packed
    step, link, (_, n_full, width) = lanes(values), form[0], full.shape
    length, indexed = len(source_bias), len(places) > FEW_COLUMNS
    # The targets' values in the full columns, and their arguments but for those.
    shared, factors, begun = columns, values, source_bias
    room: Any = 0
    if indexed:
        for row in targets:
            room = max(room, 1 + np.intp(starts[row + 1] - starts[row]))
        shared = np.empty((TARGETS + 1) * room, np.uint32)
        factors, begun = np.empty(len(shared), values.dtype), aligned(values, TARGETS * length)
    bounds, spare = np.empty((TARGETS, 2), np.uintp), np.uintp(TARGETS * room)
    for start in range(0, len(targets), TARGETS):
        few = targets[start : start + TARGETS]
        for i in range(len(few)):
            bounds[i, 0], bounds[i, 1] = starts[few[i]], starts[few[i] + 1]
            if indexed:
                bounds[i, 0] = at = np.uintp(i * room)
                bounds[i, 1], stop = _sort_out(matrix, few[i], packed, shared, factors, at, spare)
                for source in range(0, length, step):
                    store(begun, i * length + source, load(source_bias, source))
                _add_lists(lists, shared, factors, spare, stop, begun, np.uintp(i * length))

        for source in range(0, length, width):
            for i in range(len(few)):
                base, own = indexed * i * length + source, element(bias, few[i])
                x0, x1 = load(begun, base) + own, load(begun, base + step) + own
                x2, x3 = load(begun, base + 2 * step) + own, load(begun, base + 3 * step) + own
                for k in range(bounds[i, 0], bounds[i, 1]):
                    offset = source * n_full + shared[k] * width
                    x0 = fma(load(full, offset), factors[k], x0)
                    x1 = fma(load(full, offset + step), factors[k], x1)
                    x2 = fma(load(full, offset + 2 * step), factors[k], x2)
                    x3 = fma(load(full, offset + 3 * step), factors[k], x3)
                base = (start + i) * out.shape[1] + first
                total = emit(x0, link, weights, source, out, base, filled(values, 0.0))
                total = emit(x1, link, weights, source + step, out, base, total)
                total = emit(x2, link, weights, source + 2 * step, out, base, total)
                total = emit(x3, link, weights, source + 3 * step, out, base, total)
                if len(weights):
                    sums[start + i] += lane_sum(total)


@inlined
def _sort_out(
    matrix: Rows, row: int, packed: SparsePanel, places: Ints, into: Floats, full: Any, listed: Any
) -> tuple[Any, Any]:
    """Copy a row's values from position `full` or `listed` on, by kind. Returns where each ends."""
    (starts, columns, values), n_full = matrix, packed[1].shape[1]
    for at in range(starts[row], starts[row + 1]):
        place = packed[0][columns[at]]
        places[full], places[listed] = place - 1, place
        into[full] = into[listed] = values[at]
        full += np.uintp((place > 0) & (place <= n_full))
        listed += np.uintp(place > n_full)
    return full, listed


@inlined
def _add_lists(
    lists: Rows, places: Ints, factors: Floats, first: Any, last: Any, begun: Floats, start: Any
) -> None:
    starts, users, amounts = lists
    for k in range(first, last):
        place, factor = places[k], factors[k]
        for at in range(np.uintp(starts[place]), np.uintp(starts[place + np.uintp(1)])):
            begun[start + users[at]] += factor * amounts[at]
