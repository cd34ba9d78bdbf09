"""Iterative refinement: an approximate inverse and exact residuals give the exact solution."""

from collections.abc import Callable

import numpy as np

from riskbound.design.moments import EPSILON
from riskbound.runtime.arrays import Floats
from riskbound.runtime.threads import stop_if_cancelled
from riskbound.solvers.solution import Solution, Status

MAX_CORRECTIONS = 12
ROUGH_GOAL = 1e-10  # After a factorisation in float32. Finer would cost what that has saved.
SETTLING = 3  # The first solution may be mostly error, so progress is judged from here on.
REFINED = 1e-6  # A last correction above this share of θ means that refinement has failed.


def refine(
    correction: Callable[[Floats], Floats], theta: Floats, goal: float = EPSILON
) -> Solution:
    """Correct each row of θ until the next correction should be below `goal`, or they level off.

    Sizes are relative to θ, or to 1 if that is more. Optimality is the last correction's size.
    """
    size, steps = 1.0, 0
    while steps < MAX_CORRECTIONS:
        stop_if_cancelled()
        step = correction(theta)
        theta, steps = theta + step, steps + 1
        scales = np.maximum(np.abs(theta).max(axis=1), 1)
        previous, size = size, float(np.max(np.abs(step).max(axis=1) / scales))
        if size**2 <= goal * previous or (steps > SETTLING and size > previous / 2):
            break
    converged = size <= REFINED or size**2 <= goal * previous
    return Solution(theta, Status.CONVERGED if converged else Status.STALLED, size, steps)
