"""Moving along a line when each row's α is a linear function of its margin, clipped to its bounds.

A rise in a row's margin lowers its unclipped α by `curvature` times as much.
"""

import numpy as np

from riskbound.runtime.arrays import Floats, Ints
from riskbound.runtime.jit import inlined, jit

FLAT = 1e-3  # The share of the first slope that may remain.
MAX_TRIALS = 200  # A direction with no curvature can be too long by many orders of magnitude.


@inlined
def _clipped(value: float, upper_bound: float) -> float:
    capped = value if value < upper_bound else upper_bound
    return capped if capped > 0 else 0.0


@jit
def exact_line_search(
    unclipped: Floats,
    moves: Floats,
    weights: Floats,
    curvature: float,
    upper_bound: float,
    slope: float,
    penalty_curvature: float,
) -> float:
    """The multiple of `moves` that is best, given the first slope and the penalty's curvature.

    The slope is piecewise linear. Its root is found by Newton's method, kept inside a bracket.
    """
    if not slope < 0:
        return 0.0
    short, long, length = 0.0, np.inf, 1.0
    for _ in range(MAX_TRIALS):
        rise = second = 0.0
        for i in range(len(unclipped)):
            value = unclipped[i] - length * curvature * moves[i]
            alpha, weighted = _clipped(value, upper_bound), weights[i] * moves[i]
            rise += weighted * (_clipped(unclipped[i], upper_bound) - alpha)
            second += weighted * moves[i] if alpha == value else 0.0
        here = slope + length * penalty_curvature + rise
        if abs(here) <= -FLAT * slope:
            return length
        short, long = (length, long) if here < 0 else (short, length)
        length -= here / (penalty_curvature + curvature * second)
        if not short < length < long:
            length = 4 * short if long == np.inf else (short + long) / 2 if short else long / 4
    return short


@jit
def move(
    ids: Ints,
    signs: Floats,
    weights: Floats,
    margins: Floats,
    unclipped: Floats,
    moves: Floats,
    curvature: float,
    upper_bound: float,
) -> tuple[Ints, Floats, Ints]:
    """Update the rows. Return those whose weight · α · sign moved, how far, and the free set."""
    moved, changes, free_set = np.empty_like(ids), np.empty_like(unclipped), np.empty_like(ids)
    n_moved = n_free = 0
    for i in range(len(ids)):
        before = _clipped(unclipped[i], upper_bound)
        margins[i] += moves[i]
        unclipped[i] -= curvature * moves[i]
        after = _clipped(unclipped[i], upper_bound)
        moved[n_moved], changes[n_moved] = ids[i], signs[i] * weights[i] * (after - before)
        free_set[n_free] = ids[i]
        n_moved += after != before
        n_free += after == unclipped[i]
    return moved[:n_moved], changes[:n_moved], free_set[:n_free]
