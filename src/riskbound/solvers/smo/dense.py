"""A small problem whose whole kernel matrix is at hand, solved in float64 without leaving Numba.

SMO finds out which variables are free. Whenever its steps have cost as much as a Newton step on
those would, that is taken too. So neither method can cost much more than the other would have.
"""

import numpy as np

from riskbound.kernels.block import add_rows
from riskbound.runtime.arrays import Floats, Ints
from riskbound.runtime.jit import jit
from riskbound.solvers.linalg.free_set import descend_on_small_face
from riskbound.solvers.smo.pairs import optimise_pairs
from riskbound.solvers.smo.working_set import extremes, signed_parts

STEP_COST = 400  # An SMO step costs as many multiply-adds of a Newton step, and one for each row.


@jit
def solve_dense(
    table: Floats,
    linear_term: Floats,
    beta: Floats,
    neg_gradient: Floats,
    lower: Floats,
    upper: Floats,
    fixed_sums: int,
    target: float,
    max_steps: int,
) -> tuple[int, float]:
    """Improve a feasible `beta` in place, keeping its sum. Returns the steps and the violation.

    The rows of `table` are padded as those of a `KernelBlock` are. With two `fixed_sums`, each
    variable must have a bound at 0.
    """
    size = len(beta)
    diagonal, slots = np.empty(size), np.empty(size, np.intp)
    for i in range(size):
        diagonal[i], slots[i] = table[i, i], i
    steps, unspent, allowed = 0, 0, size
    _recompute(table, linear_term, beta, neg_gradient, slots)
    while True:
        taken, met = optimise_pairs(
            table,
            diagonal,
            None,
            slots,
            beta,
            neg_gradient,
            lower,
            upper,
            0.0,
            fixed_sums,
            target,
            min(allowed, max_steps - steps),
        )
        steps, unspent = steps + taken, unspent + taken
        if met or taken < allowed:
            break
        n_free = extremes(beta, neg_gradient, lower, upper)[2]
        newton_steps = n_free * (n_free * (n_free // 6 + 30) + size) // (STEP_COST + size)
        if unspent >= newton_steps:
            descend_on_small_face(table, beta, neg_gradient, lower, upper, fixed_sums)
            unspent = 0
        allowed = max(size // 2, newton_steps - unspent)
    _recompute(table, linear_term, beta, neg_gradient, slots)
    if fixed_sums == 1:
        high, low, _ = extremes(beta, neg_gradient, lower, upper)
        return steps, max(high - low, 0.0)
    parts, violation = signed_parts(beta, neg_gradient, lower, upper, 0.0), 0.0
    for side in (slice(0, size), slice(size, 2 * size)):
        high, low, _ = extremes(parts[0][side], parts[1][side], parts[2][side], parts[3][side])
        violation = max(violation, high - low)
    return steps, violation


@jit
def _recompute(
    table: Floats, linear_term: Floats, beta: Floats, neg_gradient: Floats, rows: Ints
) -> None:
    support, weights, count = np.empty_like(rows), np.empty_like(beta), 0
    for i in rows:
        support[count], weights[count], neg_gradient[i] = i, -beta[i], linear_term[i]
        count += beta[i] != 0
    add_rows(table, support[:count], weights[:count], rows[0], neg_gradient)
