"""Choosing the rows from which a Hessian is estimated."""

import numpy as np

from riskbound.objectives.linear import LinearObjective
from riskbound.objectives.objective import Point
from riskbound.runtime.arrays import Floats, Ints
from riskbound.runtime.jit import jit

# A column that reaches this many deviations from its mean may owe its variance to a few rows.
SPIKY = 12.0


def row_leverage(objective: LinearObjective, point: Point) -> Floats | None:
    """A cheap stand-in for each row's leverage, so that a sample keeps rows with rare features.

    It is None if no column is spiky.
    """
    design, loss = objective.design, objective.loss
    if (design.reach <= SPIKY * design.scale).all():
        return None
    # A column counts for little if the penalty, not the data, sets its curvature.
    from_data = loss.traces(point.curvature).sum() / loss.n_scores + 1e-300
    from_penalty = np.abs(objective.penalty_diagonal(point.theta))[0, design.slopes]
    relevance = np.sqrt(from_data / (from_data + from_penalty))
    if np.all(design.reach / design.scale * relevance <= SPIKY):
        return None
    return 1 + design.squared_norms(relevance)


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
