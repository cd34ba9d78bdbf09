"""Choosing the rows from which a Hessian is estimated."""

import numpy as np

from riskbound.runtime.arrays import Floats, Ints
from riskbound.runtime.jit import jit


def draw(importance: Floats, size: float) -> tuple[Ints, Floats]:
    """About `size` rows, and a factor for every row (0 if not drawn) that keeps sums unbiased.

    The draw is the same on every run.
    """
    total = importance.sum()
    if size >= len(importance) or not total > 0:
        return np.arange(len(importance)), np.ones(len(importance))
    return _draw(importance, size / total)


@jit
def _draw(importance: Floats, rate: float) -> tuple[Ints, Floats]:
    rows, factors = np.empty(len(importance), np.intp), np.empty(len(importance))
    count = 0
    for i in range(len(importance)):
        # A hash of the position, so that no period in the data can line up with the draw.
        bits = np.uint64(i + 1) * np.uint64(0x9E3779B97F4A7C15)
        bits = (bits ^ (bits >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9)
        chance = min(1.0, importance[i] * rate)
        drawn = np.int64(bits >> np.uint64(11)) < chance * 2.0**53
        rows[count], factors[i] = i, 1 / chance if drawn else 0.0
        count += 1 if drawn else 0
    return rows[:count], factors
