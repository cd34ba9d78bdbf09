"""Batched sequential minimal optimisation (Platt, 1998; Joachims, 1999), for the programme

    minimise  ½ βᵀKβ − rewardᵀβ   subject to   lower ≤ β ≤ upper,  and perhaps  Σβ fixed.

For a support vector classifier β = yα, the reward is y, and the box is between 0 and yC.

The work is done in float32 while that makes progress. The answer is always judged in float64,
and a failed check is the start of the next pass, as in iterative refinement.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from riskbound.kernels.gram import Gram, Product
from riskbound.runtime.arrays import Floats, Ints
from riskbound.solvers.smo.rounds import Rounds, is_lost_in_rounding
from riskbound.solvers.smo.working_set import Variables, extremes, suspects
from riskbound.solvers.solution import Solution, Status

AIM = 0.75  # Of tol, which leaves room for rounding.
POLISHED_ROWS = 256  # Problems this small are solved to full precision, which costs little.
POLISHED = 1e-11
NEGLIGIBLE = 1e-8  # Of the tolerance: rounding that is not worth a check.
MAX_SETBACKS = 4  # Float64 passes that fail to halve the violation.


@dataclass(frozen=True)
class Programme:
    gram: Gram
    reward: Floats
    lower: Floats
    upper: Floats
    fixed_sum: bool = True


class Multipliers(NamedTuple):
    """The state of a solution."""

    pull: Floats  # reward − Kβ.
    intercept: float  # The multiplier of the constraint on the sum.


def smo(
    programme: Programme,
    start: Floats | None = None,
    *,
    tol: float,
    max_steps: int,
    cache_megabytes: float,
) -> Solution:
    """Solve from a feasible `start` (by default 0) until no pair violates optimality by `tol`."""
    reward, everyone = programme.reward, np.arange(len(programme.reward))
    beta = np.zeros(len(reward)) if start is None else start.copy()
    variables = Variables(beta, reward.copy(), programme.lower, programme.upper)
    rounds = Rounds(variables, reward, programme.fixed_sum, max_steps, cache_megabytes)
    small = len(reward) <= POLISHED_ROWS
    gram = programme.gram.precise() if small or rounds.conic else programme.gram
    if start is not None:
        _recompute(gram.product, reward, variables, everyone)

    goal, best, setbacks = min(tol, POLISHED) if small else tol, math.inf, 0
    error = np.zeros(len(beta))  # A bound on the rounding in each pull,
    checked: Floats = np.zeros(len(beta))  # as of this β.
    while True:
        status = rounds.descend(gram, AIM * goal)
        error += gram.rounding(beta - checked)
        error[rounds.leapt], rounds.leapt[:] = np.inf, False
        checked = beta.copy()
        if not error.max() <= NEGLIGIBLE * tol:
            doubtful = suspects(*variables, error)
            _recompute(gram.precise_product, reward, variables, doubtful)
            error[doubtful] = 0.0
        violation = rounds.violation()
        if violation <= goal or status not in {Status.CONVERGED, Status.STALLED}:
            break
        if status is Status.STALLED or violation > best / 2:
            if not gram.is_precise:
                gram = gram.precise()
                _recompute(gram.product, reward, variables, everyone)
            elif (setbacks := setbacks + 1) > MAX_SETBACKS or violation <= tol:
                status = Status.STALLED
                break
        best = min(best, violation)

    if status is not Status.UNBOUNDED and gram.is_precise and is_lost_in_rounding(gram, beta):
        status = Status.IMPRECISE
    elif status is not Status.UNBOUNDED and violation <= tol:
        status = Status.CONVERGED
    state = Multipliers(variables.pull, _intercept(variables) if programme.fixed_sum else 0.0)
    return Solution(beta, status, max(violation, 0.0), rounds.steps, state)


def _recompute(product: Product, reward: Floats, variables: Variables, rows: Ints) -> None:
    support = (variables.beta != 0).nonzero()[0]
    variables.pull[rows] = reward[rows] - product(support, variables.beta[support], rows)


def _intercept(variables: Variables) -> float:
    beta, pull, lower, upper = variables
    free = pull[(beta > lower) & (beta < upper)]
    return float(free.sum()) / len(free) if len(free) else sum(extremes(*variables)[:2]) / 2
