"""Moving along a line when each row's force is its urge clipped to [0, ceiling].

A rise in a row's margin lowers its urge by `stiffness` times as much.
"""

import numpy as np

from riskbound.runtime.arrays import Floats, Ints
from riskbound.runtime.jit import inlined, jit

FLAT = 1e-3  # The share of the first slope that may remain.
MAX_TRIALS = 200  # A direction with no curvature can be too long by many orders of magnitude.


@inlined
def _clipped(urge: float, ceiling: float) -> float:
    capped = urge if urge < ceiling else ceiling
    return capped if capped > 0 else 0.0


@jit
def line_minimum(
    urges: Floats,
    moves: Floats,
    weights: Floats,
    stiffness: float,
    ceiling: float,
    slope: float,
    bend: float,
) -> float:
    """The multiple of `moves` that is best, given the first slope and the penalty's curvature.

    The slope is piecewise linear. Its root is found by Newton's method, kept inside a bracket.
    """
    if not slope < 0:
        return 0.0
    short, long, length = 0.0, np.inf, 1.0
    for _ in range(MAX_TRIALS):
        rise = curvature = 0.0
        for i in range(len(urges)):
            urge = urges[i] - length * stiffness * moves[i]
            force, weighted = _clipped(urge, ceiling), weights[i] * moves[i]
            rise += weighted * (_clipped(urges[i], ceiling) - force)
            curvature += weighted * moves[i] if force == urge else 0.0
        here = slope + length * bend + rise
        if abs(here) <= -FLAT * slope:
            return length
        short, long = (length, long) if here < 0 else (short, length)
        length -= here / (bend + stiffness * curvature)
        if not short < length < long:
            length = 4 * short if long == np.inf else (short + long) / 2 if short else long / 4
    return short


@jit
def move(
    ids: Ints,
    signs: Floats,
    weights: Floats,
    margins: Floats,
    urges: Floats,
    moves: Floats,
    stiffness: float,
    ceiling: float,
) -> tuple[Ints, Floats, Ints]:
    """Update margins and urges. Return the rows whose α · sign moved, how far, and the band."""
    moved, changes, band = np.empty_like(ids), np.empty_like(urges), np.empty_like(ids)
    n_moved = n_band = 0
    for i in range(len(ids)):
        before = _clipped(urges[i], ceiling)
        margins[i] += moves[i]
        urges[i] -= stiffness * moves[i]
        after = _clipped(urges[i], ceiling)
        moved[n_moved], changes[n_moved] = ids[i], signs[i] * weights[i] * (after - before)
        band[n_band] = ids[i]
        n_moved += after != before
        n_band += after == urges[i]
    return moved[:n_moved], changes[:n_moved], band[:n_band]
