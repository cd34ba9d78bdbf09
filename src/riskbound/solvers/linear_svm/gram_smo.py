"""A machine of few rows by SMO on their Gram matrix, which serves every class."""

import math

import numpy as np

from riskbound.kernels.gram import KernelGram
from riskbound.kernels.kernel import Kernel
from riskbound.objectives.hinges import Hinge
from riskbound.solvers.linear_svm.primal_dual import POLISHED, StoppingRule
from riskbound.solvers.linear_svm.raw_rows import RawRows
from riskbound.solvers.smo.dense import solve_dense
from riskbound.solvers.smo.working_set import intercept_of
from riskbound.solvers.solution import Solution, Status

TIGHTENINGS = (0.5, 1e-2, 1e-4)  # Of tol: a violation of half of it nearly always closes the gap.


class GramSMO:
    """For hinges that differ only in their signs. The model must have an intercept."""

    def __init__(self, data: RawRows, hinge: Hinge) -> None:
        self._data, rows = data, np.arange(data.n_rows)
        self._table = KernelGram(Kernel("linear"), data.X, precise=True).block(rows)
        self._table[rows, rows] += hinge.diagonal_shift / hinge.weights

    def solve(self, hinge: Hinge, rule: StoppingRule, max_passes: int) -> Solution:
        """A pass is one step for each row."""
        n_rows, ends = self._data.n_rows, hinge.signs * hinge.weights * hinge.upper_bound
        beta, steps = np.zeros(n_rows), 0
        variables = beta, np.empty(n_rows), np.minimum(ends, 0), np.maximum(ends, 0)
        linear = hinge.signs * (1 - hinge.first_margins)
        for share in TIGHTENINGS:
            target = share * (min(rule.tol, POLISHED) if rule.polished else rule.tol)
            allowed = max_passes * n_rows - steps
            taken, violation = solve_dense(self._table, linear, *variables, 1, target, allowed)
            steps += taken
            alpha = np.where(beta == ends, hinge.C, np.abs(beta) / hinge.weights)
            point = self._data.examine(hinge, intercept_of(*variables), alpha=alpha)
            if rule.optimality(point) <= rule.tol or not violation <= 2 * target:
                break
        return rule.solution(point, Status.ITERATION_LIMIT, math.ceil(steps / n_rows))
