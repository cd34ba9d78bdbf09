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
from riskbound.solvers.smo.optimality import Form
from riskbound.solvers.smo.subspace import SubspaceAcceleration
from riskbound.solvers.smo.working_set import Variables

MASKED = -1e30  # Added to the key of a variable at its bound. Finite, so that it can be tagged.
ROUNDED = 1e-13  # The share of a number that may be rounding error.
DRIFT = 8.0  # In violations: how far the gradient may drift from 0 before it is centred again.
STEPS_PER_VARIABLE = 0.3  # Between two subspace steps,
FEWEST_STEPS = 800  # each of which takes as long as a few hundred steps of SMO.

Box = tuple[Floats, Floats, Floats, float, int, int]  # β, its bounds, ε, the sides and the stride.
# Each row's slot, a mask that leaves the rows with none, and room for a batch and for a Vector.
Filling = tuple[Ints, Floats, Ints, Floats]


def optimise_block(
    block: KernelBlock, own: Variables, form: Form, target: float, max_steps: int
) -> tuple[int, bool]:
    """Runs of SMO between subspace steps. Returns the steps, and whether `target` was met.

    Steps in pairs keep the sum, so the `form` must fix it.
    """
    usual = max(FEWEST_STEPS, STEPS_PER_VARIABLE * len(own.beta))
    subspace, total = (
        SubspaceAcceleration(own, block.product, form, watchdog=True),
        0,
    )
    while True:
        allowed = min(int(usual * subspace.back_off), max_steps - total)
        steps, met = optimise_pairs(*block, *own, form.epsilon, form.fixed_sums, target, allowed)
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
    epsilon: float,
    sides: int,
    target: float,
    max_steps: int,
) -> tuple[int, bool]:
    """Move pairs until the violation is below `target`. Updates the variables in place.

    The first four arguments are a `KernelBlock`. The second of each pair is the one that gains most
    (Fan, Chen and Lin, 2005). The gradient is only as precise as the table. Returns the number of
    steps, and whether the target was met.

    A mask is added to a variable's gradient before it is chosen, and holds the slope of ε|β|. With
    two `sides`, the positive and the negative variables have masks of their own, and take turns.
    """
    size, stride, width = len(beta), table.shape[1], lanes(table)
    slopes, diagonals = aligned(table, stride), aligned(table, stride)
    masks, missing = aligned(table, 2 * sides * stride), aligned(table, stride)
    rows = slots, missing, np.empty(DENSE_TARGETS, np.intp), aligned(table, width)
    box = beta, lower, upper, epsilon, sides, stride
    flat = 1e-30  # Less curvature than this is rounding error, or an indefinite kernel.
    used, largest = slots[0] + 1, 0.0
    for k in range(size):
        diagonals[k], used = diagonal[k], max(used, slots[k] + 1)
        largest, missing[k] = max(largest, abs(beta[k])), 0.0 if slots[k] < 0 else MASKED
        _set_masks(box, k, masks)
        flat = max(flat, abs(diagonal[k]) * (1e-7 if table.itemsize == 4 else 1e-16))
    # Gradients are measured from a side's highest, where float32 has digits to spare.
    level = _highest(neg_gradient, masks)
    other_top = _highest(neg_gradient, masks[2 * (sides - 1) * stride :])
    level = other_top if level < MASKED / 2 else level
    other_top = level if other_top < MASKED / 2 else other_top
    if level < MASKED / 2:
        return 0, True
    for k in range(size):
        slopes[k] = neg_gradient[k] - level
    for k in range(size, stride):
        slopes[k], diagonals[k], missing[k] = 0.0, 0.0, MASKED
        for mask in range(2 * sides):
            masks[mask * stride + k] = MASKED

    steps = row_i = row_j = up = settled = 0
    length = shift = violation = 0.0
    while settled < sides:
        best, low = filled(table, 2 * MASKED), up + stride
        for k in range(0, stride, width):
            moved = load(slopes, k) - shift
            if steps:
                moved = fma(load(table, row_j + k) - load(table, row_i + k), length, moved)
            store(slopes, k, moved)
            best = maximum(tagged(moved + load(masks, up + k), k), best)
        i, length, settled = position(lane_max(best)), 0.0, settled + 1
        if i >= size and not lane_max(best) < MASKED / 2:  # Overflowed keys point anywhere.
            settled = 0
            break
        if i >= size or masks[up + i] < MASKED / 2:
            up, shift = 2 * stride * (sides - 1) - up, 0.0
            continue
        top = slopes[i] + masks[up + i]
        if slots[i] < 0:
            middle = top - violation / 2
            used = _fetch(table, row_source, rows, used, i, slopes, masks[up:], middle)
        row_i = slots[i] * stride

        best = widest = filled(table, 0.0)
        for k in range(0, stride, width):
            gap = maximum(top - load(slopes, k) + load(masks, low + k), 0.0)
            curvature = fma(load(table, row_i + k), -2.0, load(diagonals, k) + diagonals[i])
            best = maximum(tagged(gap * gap / maximum(curvature, flat), k), best)
            widest = maximum(gap, widest)
        j, violation = position(lane_max(best)), lane_max(widest)
        if not violation <= target:
            settled = 0
            if steps >= max_steps or j >= size or masks[low + j] < MASKED / 2:
                break
            if slots[j] < 0:
                middle = top - violation / 2
                used = _fetch(table, row_source, rows, used, j, slopes, masks[up:], middle)
            row_j = slots[j] * stride
            own = np.float64(table[slots[i], i]) + table[slots[j], j]
            curved = max(own - 2.0 * table[slots[i], j], flat)
            lost = ROUNDED * min(largest, 1 / max(abs(own), flat))
            length = _move(box, i, j, (top - slopes[j] + masks[low + j]) / curved, lost)
            _set_masks(box, i, masks)
            _set_masks(box, j, masks)
            steps += 1
        ahead = np.float64(top)
        if sides == 2:
            up, ahead, other_top = 2 * stride - up, other_top - level, level + top
        shift = ahead if abs(ahead) > DRIFT * violation and settled < sides else 0.0
        level += shift

    for k in range(size):
        neg_gradient[k] = level + slopes[k]
    return steps, settled == sides


@inlined
def _highest(neg_gradient: Floats, up_mask: Floats) -> float:
    highest = MASKED
    for k in range(len(neg_gradient)):
        highest = max(highest, neg_gradient[k] + up_mask[k])
    return highest


@inlined
def _move(box: Box, i: int, j: int, wanted: float, lost: float) -> float:
    """Raise one variable and lower another, no further than a bound or the corner of |β|.

    `lost` is what rounding may have added to the sum of the start.
    """
    beta, lower, upper, epsilon, sides, _ = box
    has_corner = (epsilon > 0) | (sides == 2)
    ceiling = 0.0 if has_corner & (beta[i] < 0) else upper[i]
    floor = 0.0 if has_corner & (beta[j] > 0) else lower[j]
    room_i, room_j = ceiling - beta[i], beta[j] - floor
    length = min(wanted, room_i, room_j)
    # A variable a rounding error from its bound is put on it, lest it count as free.
    slack_i = max(ROUNDED * room_i, min(lost, 1e-9 * (upper[i] - lower[i])))
    slack_j = max(ROUNDED * room_j, min(lost, 1e-9 * (upper[j] - lower[j])))
    beta[i] = ceiling if length >= room_i - slack_i else beta[i] + length
    beta[j] = floor if length >= room_j - slack_j else beta[j] - length
    return length


@inlined
def _set_masks(box: Box, k: int, masks: Floats) -> None:
    """Each side has a mask for rising, and then one for falling."""
    beta, lower, upper, epsilon, sides, stride = box
    rises = (-epsilon if beta[k] >= 0 else epsilon) if beta[k] < upper[k] else MASKED
    falls = (-epsilon if beta[k] <= 0 else epsilon) if beta[k] > lower[k] else MASKED
    if sides == 1:
        masks[k], masks[stride + k] = rises, falls
    else:
        masks[k], masks[2 * stride + k] = (rises, MASKED) if beta[k] >= 0 else (MASKED, rises)
        masks[stride + k], masks[3 * stride + k] = (
            (falls, MASKED) if beta[k] > 0 else (MASKED, falls)
        )


@jit
def _fetch(
    table: Floats,
    row_source: RowSource | None,
    rows: Filling,
    used: int,
    wanted: int,
    slopes: Floats,
    masks: Floats,
    middle: float,
) -> int:
    """Compute a missing row, and with it those of some bad violators, which cost no more.

    Each SIMD lane offers its worst.
    """
    (slots, missing, batch, offers), stride, width = rows, len(slopes), lanes(table)
    worst, missing[wanted] = filled(table, 2 * MASKED), MASKED
    for k in range(0, stride, width):
        slope = load(slopes, k) - middle
        key = maximum(load(masks, k) + slope, load(masks, stride + k) - slope)
        worst = maximum(tagged(key + load(missing, k), k), worst)
    store(offers, 0, worst)
    count, k = 0, wanted
    while count < len(batch) and k < len(slots) and slots[k] < 0:
        batch[count], slots[k], missing[k] = k, used + count, MASKED
        k = position(lane_max(load(offers, 0)))
        count, offers[k % width] = count + 1, 2 * MASKED
    if row_source is not None:
        fill_rows(row_source, batch[:count], table[used : used + count])
    return used + count
