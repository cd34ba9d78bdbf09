"""SMO's inner loop: steps in two variables at a time, within one block of the kernel matrix."""

import numpy as np

from riskbound.kernels.block import Block
from riskbound.kernels.tiles import DENSE_TARGETS, Recipe, fill_rows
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
from riskbound.solvers.smo.subspace import Leaps
from riskbound.solvers.smo.working_set import Variables

BARRED = -1e30  # Added to the key of a variable at its bound. Finite, so that it can be tagged.
DRIFT = 8.0  # In violations: how far the pulls may wander from 0 before they are centred again.
BOUT = 0.3  # Steps for each variable, between two leaps.
SHORTEST_BOUT = 800  # A leap takes as long as a few hundred steps.


def optimise_block(block: Block, own: Variables, target: float, max_steps: int) -> tuple[int, bool]:
    """Bouts of steps with leaps between them. Returns the steps, and whether `target` was met."""
    usual = max(SHORTEST_BOUT, BOUT * len(own.beta))
    leaps, total = Leaps(own, block.product, bold=True), 0
    while True:
        bout = min(int(usual * leaps.patience), max_steps - total)
        steps, met = _optimise_pairs(*block, *own, target, bout)
        total += steps
        if met or steps < bout:
            return total, met
        sound = leaps.review()
        if total >= max_steps:
            return total, False
        if sound:
            leaps.take()


@jit
def _optimise_pairs(
    table: Floats,
    diagonal: Floats,
    recipe: Recipe | None,
    slots: Ints,
    beta: Floats,
    pull: Floats,
    lower: Floats,
    upper: Floats,
    target: float,
    max_steps: int,
) -> tuple[int, bool]:
    """Move pairs until the violation is below `target`. Updates `beta` and `pull` in place.

    The first four arguments are a `Block`. The second of each pair is the one that gains most
    (Fan, Chen and Lin, 2005). Pulls are only as precise as the table. Returns the number of steps,
    and whether the target was met.
    """
    size, stride, width = len(beta), table.shape[1], lanes(table)
    state, batch = aligned(table, 4 * stride).reshape((4, stride)), np.empty(DENSE_TARGETS, np.intp)
    pulls, selves, rise_bar, fall_bar = state[0], state[1], state[2], state[3]
    flat = 1e-30  # Less curvature than this is rounding error, or an indefinite kernel.
    level = -np.inf  # Pulls are measured from the highest, where float32 has digits to spare.
    for k in range(size):
        level = pull[k] if (beta[k] < upper[k]) & (pull[k] > level) else level
    if level == -np.inf:
        return 0, True
    used = slots[0] + 1
    for k in range(size):
        pulls[k], selves[k], used = pull[k] - level, diagonal[k], max(used, slots[k] + 1)
        _set_bars(beta, lower, upper, k, rise_bar, fall_bar)
        flat = max(flat, abs(diagonal[k]) * (1e-7 if table.itemsize == 4 else 1e-16))
    for k in range(size, stride):
        pulls[k] = selves[k] = 0.0
        rise_bar[k] = fall_bar[k] = BARRED

    steps = row_i = row_j = 0
    length = shift = violation = 0.0
    while True:
        best = filled(table, 2 * BARRED)
        for k in range(0, stride, width):
            moved = load(pulls, k) - shift
            if steps:
                moved = fma(load(table, row_j + k) - load(table, row_i + k), length, moved)
            store(pulls, k, moved)
            best = maximum(tagged(moved + load(rise_bar, k), k), best)
        i = position(lane_max(best))
        if i >= size:  # Keys that have overflowed may point anywhere.
            violation = np.inf
            break
        if rise_bar[i] < 0:
            violation = 0.0
            break
        if slots[i] < 0:
            used = _fetch(table, recipe, slots, used, batch, i, state, pulls[i] - violation / 2)
        row_i, top = slots[i] * stride, pulls[i]

        best = widest = filled(table, 0.0)
        for k in range(0, stride, width):
            gap = maximum(top - load(pulls, k) + load(fall_bar, k), 0.0)
            bend = fma(load(table, row_i + k), -2.0, load(selves, k) + selves[i])
            best = maximum(tagged(gap * gap / maximum(bend, flat), k), best)
            widest = maximum(gap, widest)
        j, violation = position(lane_max(best)), lane_max(widest)
        if violation <= target or steps >= max_steps or j >= size or fall_bar[j] < 0:
            break
        if slots[j] < 0:
            used = _fetch(table, recipe, slots, used, batch, j, state, top - violation / 2)
        row_j = slots[j] * stride

        own = np.float64(table[slots[i], i]) + table[slots[j], j]
        room_i, room_j = upper[i] - beta[i], beta[j] - lower[j]
        length = min((top - pulls[j]) / max(own - 2.0 * table[slots[i], j], flat), room_i, room_j)
        # A variable a rounding error from its bound is put on it, lest it count as free.
        beta[i] = upper[i] if length >= room_i * (1 - 1e-13) else beta[i] + length
        beta[j] = lower[j] if length >= room_j * (1 - 1e-13) else beta[j] - length
        _set_bars(beta, lower, upper, i, rise_bar, fall_bar)
        _set_bars(beta, lower, upper, j, rise_bar, fall_bar)
        shift = top if abs(top) > DRIFT * violation else 0.0
        level, steps = level + shift, steps + 1

    for k in range(size):
        pull[k] = level + pulls[k]
    return steps, violation <= target


@inlined
def _set_bars(
    beta: Floats, lower: Floats, upper: Floats, k: int, rise_bar: Floats, fall_bar: Floats
) -> None:
    rise_bar[k] = 0.0 if beta[k] < upper[k] else BARRED
    fall_bar[k] = 0.0 if beta[k] > lower[k] else BARRED


@jit
def _fetch(
    table: Floats,
    recipe: Recipe | None,
    slots: Ints,
    used: int,
    batch: Ints,
    wanted: int,
    state: Floats,
    middle: float,
) -> int:
    """Compute a missing row, and with it those of the worst violators, which cost no more."""
    pulls, rise_bar, fall_bar = state[0], state[2], state[3]
    keys, count = np.empty(len(batch)), 1
    batch[0], keys[0], slots[wanted] = wanted, np.inf, used
    least = -np.inf
    for k in range(len(slots)):
        key = max(pulls[k] - middle + rise_bar[k], middle - pulls[k] + fall_bar[k])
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
    if recipe is not None:
        fill_rows(recipe, batch[:count], table[used : used + count])
    return used + count
