"""A feasible start for a problem in which the sums of the positive and of the negative β are set.

At the optimum the positive β belong to the rows of highest negative gradient, and the negative to
those of lowest. The same problem on a sample of the rows shows which those are likely to be.
"""

from dataclasses import replace

import numpy as np

from riskbound.runtime.arrays import Floats, Ints
from riskbound.solvers.smo.routes import HARD_STEPS_PER_ROW, POLISHED_ROWS
from riskbound.solvers.smo.solver import BoxQP, smo

SAMPLED = 6  # One row in this many. Scoring all rows then costs that share of the first gradient.
SAMPLE_TOL = 0.02  # Of the spread of the sample's first gradient.


def start_with_sums(problem: BoxQP, positive: float, negative: float, megabytes: float) -> Floats:
    """`negative` is the size of that sum. A row that both sums need gets their difference."""
    size, ranks = len(problem.lower), problem.linear_term
    rng = np.random.default_rng(0)  # Rows may come in any pattern.
    shuffled = rng.permutation(size)
    if size > SAMPLED * POLISHED_ROWS:
        rows = np.sort(shuffled[: size // SAMPLED])
        beta = _sample_solution(problem, rows, positive, negative, megabytes)
        ranks = ranks - problem.gram.product(rows[beta != 0], beta[beta != 0])
    order = shuffled[np.argsort(ranks[shuffled])]
    return _filled(problem.upper, order[::-1], positive) - _filled(-problem.lower, order, negative)


def _sample_solution(
    problem: BoxQP, rows: Ints, positive: float, negative: float, megabytes: float
) -> Floats:
    """The sample's bounds are widened to hold as much as those of all rows."""
    lower, upper = (
        ends[rows] * (ends.sum() / (ends[rows].sum() or 1.0))
        for ends in (problem.lower, problem.upper)
    )
    gram, linear_term = problem.gram.take(rows), problem.linear_term[rows]
    sample = replace(problem, gram=gram, linear_term=linear_term, lower=lower, upper=upper)
    start = start_with_sums(sample, positive, negative, megabytes)
    spread = np.ptp(linear_term - gram.product(start.nonzero()[0], start[start != 0]))
    limits = {"tol": SAMPLE_TOL * spread, "cache_megabytes": megabytes}
    return smo(sample, start, max_steps=HARD_STEPS_PER_ROW * len(rows) // 5, **limits).coef


def _filled(room: Floats, order: Ints, total: float) -> Floats:
    """Fill each row's room in turn, until the total is used up."""
    amounts, ends = np.empty(len(room)), room[order].cumsum()
    left = total - np.r_[0.0, ends[:-1]]
    slack = 1e-13 * total  # What the sums lose must not make a variable free.
    amounts[order] = np.where(left >= room[order] - slack, room[order], left) * (left > slack)
    return amounts
