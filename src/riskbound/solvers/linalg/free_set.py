"""Newton's method on the free variables of a box-constrained quadratic problem.

Steps in one or two variables crawl when the matrix is ill conditioned, and this does not. It is
the primal active-set method (Nocedal and Wright, section 16.5), less the freeing of variables,
which is left to the caller.
"""

import numpy as np
from scipy.linalg import lapack

from riskbound.runtime.arrays import Floats
from riskbound.runtime.jit import inlined, jit
from riskbound.runtime.simd import dot
from riskbound.solvers.linalg.cholesky import cholesky, solve_factored

RIDGES = 10.0 ** np.arange(-14, 0, 1.5)  # Of the diagonal. The first that factorises is used.
MAX_COST = 3e8  # Multiply-adds in one call, which cannot be interrupted.


def descend_on_face(
    block: Floats,
    beta: Floats,
    neg_gradient: Floats,
    lower: Floats,
    upper: Floats,
    fixed_sums: int = 1,
) -> None:
    """Minimise over the free variables. Updates `beta` and `neg_gradient` in place.

    One fixed sum is that of all β. Two are those of the positive ones and of the negative.
    """
    free = np.flatnonzero((beta > lower) & (beta < upper))
    if len(free) <= bool(fixed_sums):
        return
    matrix = block[np.ix_(free, free)]
    # A constant changes nothing on the plane of fixed sum, but makes the matrix definite off it.
    scale = np.abs(np.diag(matrix)).max()
    for ridge in RIDGES:
        definite = matrix + bool(fixed_sums) * scale / len(free)
        definite[np.diag_indices_from(definite)] += ridge * scale
        factor, failed = lapack.dpotrf(definite.T, lower=True, overwrite_a=True)
        if not failed:
            moved = beta[free]
            others = neg_gradient[free], lower[free], upper[free]
            _descend(matrix, factor.T, moved, *others, int(fixed_sums))
            neg_gradient -= (moved - beta[free]) @ block[free, : len(beta)]
            beta[free] = moved
            return


@jit
def descend_on_small_face(
    block: Floats, beta: Floats, neg_gradient: Floats, lower: Floats, upper: Floats, fixed_sums: int
) -> None:
    """The same with one fixed sum or two, for compiled callers, which cannot call LAPACK."""
    free, size, scale = np.empty(len(beta), np.intp), 0, 0.0
    for i in range(len(beta)):
        if lower[i] < beta[i] < upper[i]:
            free[size], size, scale = i, size + 1, max(scale, abs(block[i, i]))
    if size < 2 or not scale > 0:
        return
    matrix, own = np.empty((size, size)), np.empty((4, size))
    for a, i in enumerate(free[:size]):
        own[0, a], own[1, a], own[2, a], own[3, a] = beta[i], neg_gradient[i], lower[i], upper[i]
        for b in range(size):
            matrix[a, b] = block[i, free[b]]
    factor = np.empty((size, size))
    for ridge in RIDGES:
        if cholesky(matrix, scale / size, ridge * scale, factor):
            _descend(matrix, factor, own[0], own[1], own[2], own[3], fixed_sums)
            break
    for a, i in enumerate(free[:size]):
        change, beta[i] = own[0, a] - beta[i], own[0, a]
        for j in range(len(beta)):
            neg_gradient[j] -= change * block[i, j]


@jit
def _descend(
    matrix: Floats,
    factor: Floats,
    beta: Floats,
    neg_gradient: Floats,
    lower: Floats,
    upper: Floats,
    fixed_sums: int,
) -> None:
    """Take Newton steps, fixing the variable that each runs into, until one fits in the box."""
    size = len(beta)
    free, product, centred = np.ones(size), np.empty(size), np.empty(size)
    groups, balances = np.empty((fixed_sums, size)), np.empty((fixed_sums, size))
    for _ in range(min(size - min(fixed_sums, 1), int(MAX_COST / (4 * size**2)) + 1)):
        n_groups = 0
        for side in range(fixed_sums):
            for i in range(size):
                groups[n_groups, i] = free[i] * (fixed_sums == 1 or (beta[i] < 0) == side)
            n_groups += dot(groups[n_groups], free) > 0
        for i in range(size):
            centred[i] = neg_gradient[i] * free[i]
        for g in range(n_groups):
            _project(centred, groups[g], groups[g])
        step = solve_factored(factor, centred)
        for g in range(n_groups):
            balance = solve_factored(factor, groups[g])
            for earlier in range(g):
                _project(balance, balances[earlier], groups[earlier])
            _project(step, balance, groups[g])
            for i in range(size):
                balances[g, i] = balance[i]
        for g in range(n_groups):
            _project(step, groups[g], groups[g])  # What rounding left over.
        slope = curvature = 0.0
        room, blocking = np.inf, -1
        for i in range(size):
            total = 0.0
            for j in range(size):
                total += matrix[i, j] * step[j]
            product[i] = total
            slope += centred[i] * step[i]
            curvature += total * step[i]
            if step[i]:
                reach = ((upper[i] if step[i] > 0 else lower[i]) - beta[i]) / step[i]
                if reach < room:
                    room, blocking = reach, i
        if not slope > 0:
            return
        # With no curvature and no bound in the way, one long step shows the problem unbounded.
        length = min(room, slope / curvature if curvature > 0 else 1.0 if blocking < 0 else room)
        for i in range(size):
            beta[i] = min(upper[i], max(lower[i], beta[i] + length * step[i]))
            neg_gradient[i] -= length * product[i]
        if length < room:
            return
        beta[blocking] = upper[blocking] if step[blocking] > 0 else lower[blocking]
        free[blocking] = 0.0
        _fix(factor, np.intp(blocking))  # A literal −1 would compile it a second time.


@inlined
def _project(vector: Floats, along: Floats, group: Floats) -> None:
    """Move a vector `along` another until its sum over a group is 0."""
    length = dot(vector, group) / dot(along, group)
    for i in range(len(vector)):
        vector[i] -= length * along[i]


@jit
def _fix(factor: Floats, fixed: int) -> None:
    """Turn a row and column of UᵀU into the identity's, by rotating that row into those below."""
    spill = factor[fixed].copy()
    for i in range(len(spill)):
        factor[fixed, i] = factor[i, fixed] = 0.0
    factor[fixed, fixed] = 1.0
    for i in range(fixed + 1, len(spill)):
        radius = np.hypot(factor[i, i], spill[i])
        cosine, sine = factor[i, i] / radius, spill[i] / radius
        row, rest = factor[i, i:], spill[i:]
        for j in range(len(row)):
            row[j], rest[j] = cosine * row[j] + sine * rest[j], cosine * rest[j] - sine * row[j]
