"""SMO's inner loop: steps in two variables at a time, within one block of the kernel matrix."""

import numpy as np

from riskbound.kernels.block import KernelBlock
from riskbound.kernels.tiles import DENSE_TARGETS, RowSource, fill_rows
from riskbound.runtime.arrays import Floats, Ints
from riskbound.runtime.jit import inlined, jit
from riskbound.runtime.simd import (
    aligned,
    filled,
    fma,
    lane_max,
    lanes,
    load,
    maximum,
    position,
    store,
    tagged,
)
from riskbound.solvers.smo.subspace import SubspaceAcceleration
from riskbound.solvers.smo.working_set import Variables

MASKED = -1e30  # Added to the key of a variable at its bound. Finite, so that it can be tagged.
DRIFT = 8.0  # In violations: how far the gradient may drift from 0 before it is centred again.
STEPS_PER_VARIABLE = 0.3  # Between two subspace steps,
FEWEST_STEPS = 800  # each of which takes as long as a few hundred steps of SMO.


def optimise_block(
    block: KernelBlock, own: Variables, target: float, max_steps: int
) -> tuple[int, bool]:
    """Runs of SMO between subspace steps. Returns the steps, and whether `target` was met."""
    usual = max(FEWEST_STEPS, STEPS_PER_VARIABLE * len(own.beta))
    subspace, total = SubspaceAcceleration(own, block.product, watchdog=True), 0
    while True:
        allowed = min(int(usual * subspace.back_off), max_steps - total)
        steps, met = optimise_pairs(*block, *own, target, allowed)
        total += steps
        if met or steps < allowed:
            return total, met
        confirmed = subspace.confirm()
        if total >= max_steps:
            return total, False
        if confirmed:
            subspace.step()


@jit
def optimise_pairs(
    table: Floats,
    diagonal: Floats,
    row_source: RowSource | None,
    slots: Ints,
    beta: Floats,
    neg_gradient: Floats,
    lower: Floats,
    upper: Floats,
    target: float,
    max_steps: int,
) -> tuple[int, bool]:
    """Move pairs until the violation is below `target`. Updates the variables in place.

    The first four arguments are a `KernelBlock`. The second of each pair is the one that gains most
    (Fan, Chen and Lin, 2005). The gradient is only as precise as the table. Returns the number of
    steps, and whether the target was met.
    """
    size, stride, width = len(beta), table.shape[1], lanes(table)
    state, batch = aligned(table, 4 * stride).reshape((4, stride)), np.empty(DENSE_TARGETS, np.intp)
    slopes, diagonals, up_mask, low_mask = state[0], state[1], state[2], state[3]
    flat = 1e-30  # Less curvature than this is rounding error, or an indefinite kernel.
    level = -np.inf  # Gradients are measured from the highest, where float32 has digits to spare.
    for k in range(size):
        level = neg_gradient[k] if (beta[k] < upper[k]) & (neg_gradient[k] > level) else level
    if level == -np.inf:
        return 0, True
    used = slots[0] + 1
    for k in range(size):
        slopes[k], diagonals[k] = neg_gradient[k] - level, diagonal[k]
        used = max(used, slots[k] + 1)
        _set_masks(beta, lower, upper, k, up_mask, low_mask)
        flat = max(flat, abs(diagonal[k]) * (1e-7 if table.itemsize == 4 else 1e-16))
    for k in range(size, stride):
        slopes[k] = diagonals[k] = 0.0
        up_mask[k] = low_mask[k] = MASKED

    steps = row_i = row_j = 0
    length = shift = violation = 0.0
    while True:
        best = filled(table, 2 * MASKED)
        for k in range(0, stride, width):
            moved = load(slopes, k) - shift
            if steps:
                moved = fma(load(table, row_j + k) - load(table, row_i + k), length, moved)
            store(slopes, k, moved)
            best = maximum(tagged(moved + load(up_mask, k), k), best)
        i = position(lane_max(best))
        if i >= size:  # Keys that have overflowed may point anywhere.
            violation = np.inf
            break
        if up_mask[i] < 0:
            violation = 0.0
            break
        if slots[i] < 0:
            used = _fetch(
                table, row_source, slots, used, batch, i, state, slopes[i] - violation / 2
            )
        row_i, top = slots[i] * stride, slopes[i]

        best = widest = filled(table, 0.0)
        for k in range(0, stride, width):
            gap = maximum(top - load(slopes, k) + load(low_mask, k), 0.0)
            curvature = fma(load(table, row_i + k), -2.0, load(diagonals, k) + diagonals[i])
            best = maximum(tagged(gap * gap / maximum(curvature, flat), k), best)
            widest = maximum(gap, widest)
        j, violation = position(lane_max(best)), lane_max(widest)
        if violation <= target or steps >= max_steps or j >= size or low_mask[j] < 0:
            break
        if slots[j] < 0:
            used = _fetch(table, row_source, slots, used, batch, j, state, top - violation / 2)
        row_j = slots[j] * stride

        own = np.float64(table[slots[i], i]) + table[slots[j], j]
        room_i, room_j = upper[i] - beta[i], beta[j] - lower[j]
        length = min((top - slopes[j]) / max(own - 2.0 * table[slots[i], j], flat), room_i, room_j)
        # A variable a rounding error from its bound is put on it, lest it count as free.
        beta[i] = upper[i] if length >= room_i * (1 - 1e-13) else beta[i] + length
        beta[j] = lower[j] if length >= room_j * (1 - 1e-13) else beta[j] - length
        _set_masks(beta, lower, upper, i, up_mask, low_mask)
        _set_masks(beta, lower, upper, j, up_mask, low_mask)
        shift = top if abs(top) > DRIFT * violation else 0.0
        level, steps = level + shift, steps + 1

    for k in range(size):
        neg_gradient[k] = level + slopes[k]
    return steps, violation <= target


@inlined
def _set_masks(
    beta: Floats, lower: Floats, upper: Floats, k: int, up_mask: Floats, low_mask: Floats
) -> None:
    up_mask[k] = 0.0 if beta[k] < upper[k] else MASKED
    low_mask[k] = 0.0 if beta[k] > lower[k] else MASKED


@jit
def _fetch(
    table: Floats,
    row_source: RowSource | None,
    slots: Ints,
    used: int,
    batch: Ints,
    wanted: int,
    state: Floats,
    middle: float,
) -> int:
    """Compute a missing row, and with it those of the worst violators, which cost no more."""
    slopes, up_mask, low_mask = state[0], state[2], state[3]
    keys, count = np.empty(len(batch)), 1
    batch[0], keys[0], slots[wanted] = wanted, np.inf, used
    least = -np.inf
    for k in range(len(slots)):
        key = max(slopes[k] - middle + up_mask[k], middle - slopes[k] + low_mask[k])
        if (key > least) & (slots[k] < 0):
            count = min(count + 1, len(batch))
            at = count - 1
            while keys[at - 1] < key:
                keys[at], batch[at] = keys[at - 1], batch[at - 1]
                at -= 1
            keys[at], batch[at] = key, k
            least = keys[-1] if count == len(batch) else least
    for k in range(count):
        slots[batch[k]] = used + k
    if row_source is not None:
        fill_rows(row_source, batch[:count], table[used : used + count])
    return used + count
