"""What the kernel machines with one function and no classes share."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from sklearn.base import is_regressor

from riskbound.kernels.gram import VALUE_COST, Gram
from riskbound.kernels.points import shifted
from riskbound.models.binary_problems import require_digits, step_limit
from riskbound.models.convergence import record_solution
from riskbound.models.inputs import read_weights
from riskbound.models.kernel_machine import KernelMachine, SharedGram, Start
from riskbound.models.machines import threads_for
from riskbound.runtime.arrays import Floats, Matrix
from riskbound.runtime.progress import progress_bar
from riskbound.solvers.smo.solver import Limits
from riskbound.solvers.solution import Solution, Status


class SingleMachine(KernelMachine, ABC):
    @abstractmethod
    def _solve(
        self, gram: Gram, y: Floats, weights: Floats, limits: Limits, start: Start | None
    ) -> Solution:
        """A β for each row, with the intercept in the solution's state."""

    def _fit_rows(
        self,
        X: Matrix,
        y: Floats,
        sample_weight: Any,
        start: Start | None = None,
        shared: SharedGram | None = None,
    ) -> tuple[Solution, Floats]:
        """The solution, and the weights of the rows that count."""
        weights = read_weights(sample_weight, len(y))
        rows = slice(None) if weights.all() else np.flatnonzero(weights)
        work = len(y) * (getattr(X, "size", 0) + VALUE_COST * len(y))
        steps = step_limit(int(self.max_iter), len(y))
        limits = Limits(float(self.tol), steps, self._cache_megabytes(X))
        with threads_for(work, self.n_jobs), progress_bar("Fitting", shown=bool(self.verbose)):
            centre = self._centre(X, rows) if is_regressor(self) else None
            centred = shifted(X, centre)
            gram = self._gram(centred, rows, weights[rows], shared)
            solution = self._solve(gram, y[rows], weights[rows], limits, start)
        require_digits(solution)
        support = np.flatnonzero(solution.coef)
        given_rows, intercept = np.arange(len(y))[rows][support], solution.state.intercept
        if centre is not None:
            self._slopes = solution.coef[None, support] @ centred[given_rows]
            intercept -= self._slopes[0] @ centre
        self._keep_support(X, given_rows, solution.coef[None, support], np.array([intercept]))
        self.n_support_, self.n_iter_ = np.array([len(support)], np.int32), solution.iterations
        self.fit_status_ = int(solution.status is not Status.CONVERGED)
        record_solution(self, solution)
        return solution, weights[rows]
