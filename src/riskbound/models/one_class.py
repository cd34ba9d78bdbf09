"""The one-class support vector machine (Schölkopf and others, 2001)."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import svm

from riskbound.design.parts import by_partition, refuse_partitions
from riskbound.kernels.gram import Gram
from riskbound.models.convergence import warn_unless_converged
from riskbound.models.drop_in import DropInMixin
from riskbound.models.kernel_machine import NU_RANGE, KernelMachine, SharedGram, Start
from riskbound.models.parameters import QuickCheckMixin
from riskbound.models.single_machine import SingleMachine
from riskbound.runtime.arrays import Floats, Ints, Matrix
from riskbound.runtime.sklearn_compat import num_samples
from riskbound.solvers.smo.solver import FINEST, BoxQP, Limits
from riskbound.solvers.smo.starts import start_with_sums
from riskbound.solvers.solution import Solution


class OneClassSVM(DropInMixin, QuickCheckMixin, SingleMachine, svm.OneClassSVM):
    """Finds a region that holds most of the rows, so that new rows outside it can be flagged.

    A replacement for scikit-learn's class of the same name.

    Parameters
    ----------
    nu : float, default=0.5
        At most this share of the rows' weight lies outside the region, and at least this share is
        on support vectors. Rows on the boundary count as inside.
    tol : float, default=1e-3
        The largest violation of the optimality conditions, as in LIBSVM. If no score could be as
        large as 1, `tol` is a share of the largest.
    kernel, degree, gamma, coef0, shrinking, cache_size, verbose, max_iter, n_jobs
        As in `SVR`.

    Attributes
    ----------
    offset_ : array of one number
        `score_samples` less `decision_function`. The other attributes are those of `SVR`.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **KernelMachine._parameter_constraints,
        "nu": NU_RANGE,
    }

    def __init__(
        self,
        *,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        nu: float = 0.5,
        shrinking: bool = True,
        cache_size: float = 1024,
        verbose: int = False,
        max_iter: int = -1,
        n_jobs: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.tol = tol
        self.nu = nu
        self.shrinking = shrinking
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter
        self.n_jobs = n_jobs

    def fit(self, X: Matrix, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model. `y` is ignored. An integer weight counts as that many copies of a row."""
        self._fit(X, y, None, None, sample_weight)
        return self

    def _fit(
        self,
        X: Matrix,
        y: Any,
        start: Start | None,
        shared: SharedGram | None,
        sample_weight: ArrayLike | None = None,
    ) -> None:
        self._validate_params()
        refuse_partitions(self, X)
        X, zeros = self._training_data(X, np.zeros(num_samples(X)))
        solution, _ = self._fit_rows(X, zeros, sample_weight, None, shared)
        self.offset_ = -self.intercept_
        remedy = "Scale the columns (with StandardScaler, say), or raise tol."
        warn_unless_converged("OneClassSVM", solution, self.tol, remedy, self._opening)

    @by_partition
    def decision_function(self, X: Matrix) -> Floats:
        """A score that is negative outside the region."""
        return self._scores(X)[:, 0]

    @by_partition
    def score_samples(self, X: Matrix) -> Floats:
        """Σ `dual_coef_` · k(x, support vector), which is lower for a more unusual row."""
        return self._scores(X)[:, 0] + self.offset_

    @by_partition
    def predict(self, X: Matrix) -> Ints:
        """1 for a row in the region, and −1 for an outlier."""
        return np.where(self._scores(X)[:, 0] < 0, -1, 1)

    def _solve(
        self, gram: Gram, y: Floats, weights: Floats, limits: Limits, start: Start | None
    ) -> Solution:
        total, problem = self.nu * weights.sum(), BoxQP(gram, y, np.zeros(len(y)), weights)
        beta = start_with_sums(problem, total, 0.0, limits.cache_megabytes)
        largest = total * gram.magnitude()
        solution = limits.for_scores_of(largest).solve(problem, beta)
        # Rounding must not flag the rows on the boundary, or more than nu could be outliers.
        inside = solution.state.neg_gradient[solution.coef < weights]
        intercept = inside.max(initial=solution.state.intercept) + FINEST * largest
        return replace(solution, state=solution.state._replace(intercept=intercept))
