"""Small definite systems, for compiled callers."""

import numpy as np

from riskbound.runtime.arrays import Floats
from riskbound.runtime.jit import jit


@jit
def cholesky(matrix: Floats, constant: float, ridge: float, factor: Floats) -> bool:
    """The upper factor of matrix + constant + ridge · I, mirrored below. False if there is none."""
    for i in range(len(matrix)):
        for j in range(i + 1):
            rest = matrix[i, j] + constant
            for k in range(j):
                rest -= factor[i, k] * factor[j, k]
            if j == i and not rest + ridge > 0:
                return False
            factor[i, j] = factor[j, i] = rest / factor[j, j] if j < i else np.sqrt(rest + ridge)
    return True


@jit
def solve_factored(factor: Floats, target: Floats) -> Floats:
    """Solve UᵀUx = target, for an upper triangular U."""
    x = target.copy()
    for i in range(len(x)):
        x[i] /= factor[i, i]
        row, rest, value = factor[i, i + 1 :], x[i + 1 :], x[i]
        for j in range(len(row)):
            rest[j] -= value * row[j]
    for i in range(len(x) - 1, -1, -1):
        row, rest, total = factor[i, i + 1 :], x[i + 1 :], 0.0
        for j in range(len(row)):
            total += row[j] * rest[j]
        x[i] = (x[i] - total) / factor[i, i]
    return x
