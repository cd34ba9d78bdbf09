"""Support vector regression, with the width of the tube given (ε) or found (ν)."""

import math
from abc import abstractmethod
from dataclasses import replace
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import svm
from sklearn.base import RegressorMixin

from riskbound.design.parts import by_partition
from riskbound.kernels.gram import Gram
from riskbound.models.binary_problems import balance
from riskbound.models.convergence import warn_unless_converged
from riskbound.models.drop_in import DropInMixin
from riskbound.models.kernel_machine import C_RANGE, NU_RANGE, KernelMachine, SharedGram, Start
from riskbound.models.parameters import QuickCheckMixin
from riskbound.models.scoring import score
from riskbound.models.single_machine import SingleMachine
from riskbound.runtime.arrays import Floats, Matrix
from riskbound.runtime.errors import InputError
from riskbound.runtime.sklearn_compat import Interval
from riskbound.solvers.smo.solver import BoxQP, Limits
from riskbound.solvers.smo.starts import start_with_sums
from riskbound.solvers.solution import Solution, Status

_REMEDY = "Scale the columns and y (with StandardScaler, say), lower C, or raise tol."


class KernelRegressor(RegressorMixin, SingleMachine):
    C: float

    def fit(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model. An integer weight counts as that many copies of the row."""
        self._fit(X, y, None, None, sample_weight)
        return self

    @by_partition
    def predict(self, X: Matrix) -> Floats:
        """Σ `dual_coef_` · k(x, support vector) + `intercept_`."""
        return self._scores(X)[:, 0]

    def score(self, X: Matrix, y: Any, sample_weight: Any = None) -> float:
        """R²."""
        return score(self, super().score, X, y, sample_weight)

    def _fit(
        self,
        X: Matrix,
        y: ArrayLike,
        start: Start | None,
        shared: SharedGram | None,
        sample_weight: ArrayLike | None = None,
    ) -> Start:
        """Fit from the multipliers at another C, if given, and return this fit's own."""
        self._validate_params()
        X, given = self._training_data(X, y)
        solution, weights = self._fit_rows(X, _as_numbers(given), sample_weight, start, shared)
        warn_unless_converged(type(self).__name__, solution, self.tol, _REMEDY, self._opening)
        is_inside = bool((np.abs(solution.coef) < self.C * weights).all())
        return Start(self.C, solution.coef, is_inside and solution.converged)

    def _solve(
        self, gram: Gram, y: Floats, weights: Floats, limits: Limits, start: Start | None
    ) -> Solution:
        centre = float(np.median(y))  # The intercept takes up any offset, which would cost digits.
        residuals, upper = y - centre, self.C * weights
        limits = limits.for_scores_of(float(np.abs(residuals).mean()))
        is_warm = start and start.beta.shape == y.shape
        beta = start.at(self.C, weights) if start and is_warm else np.zeros(len(y))
        solution = self._solve_centred(BoxQP(gram, residuals, -upper, upper), beta, limits)
        if solution.status is Status.UNBOUNDED:
            raise InputError(
                "No function of this kernel passes within epsilon of every target, as C=inf "
                "demands. Use a finite C."
            )
        state = solution.state._replace(intercept=solution.state.intercept + centre)
        return replace(solution, state=state)

    @abstractmethod
    def _solve_centred(self, problem: BoxQP, start: Floats, limits: Limits) -> Solution:
        """Add to the problem what makes the tube, and solve it."""


class SVR(DropInMixin, QuickCheckMixin, KernelRegressor, svm.SVR):
    """Minimises ½‖w‖² + C Σ weight · max(|error| − epsilon, 0), with a kernel and an intercept.

    A replacement for scikit-learn's class of the same name.

    Parameters
    ----------
    C : float, default=1.0
        The price of an error beyond `epsilon`. With `inf` there may be none.
    epsilon : float, default=0.1
        The largest error that costs nothing, in the units of y.
    tol : float, default=1e-3
        The largest violation of the optimality conditions, in the units of y, as in LIBSVM. If y
        lies on average less than 1 from its median, `tol` is a share of that distance.
    max_iter : int, default=-1
        The most SMO steps. -1 allows 10⁷, or 1,000 a row if that is more.
    kernel, degree, gamma, coef0, shrinking, cache_size, verbose, n_jobs
        As in `SVC`.

    Attributes
    ----------
    support_, support_vectors_, n_support_, dual_coef_, intercept_, coef_
        As in scikit-learn.
    n_iter_, fit_status_, shape_fit_, n_features_in_, feature_names_in_
        As in scikit-learn.
    converged_, optimality_, solver_
        As in `SVC`.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **KernelMachine._parameter_constraints,
        "C": C_RANGE,
        "epsilon": [Interval(Real, 0, None, closed="left")],
    }

    def __init__(
        self,
        *,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        C: float = 1.0,
        epsilon: float = 0.1,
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
        self.C = C
        self.epsilon = epsilon
        self.shrinking = shrinking
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter
        self.n_jobs = n_jobs

    def _solve_centred(self, problem: BoxQP, start: Floats, limits: Limits) -> Solution:
        balance(start)
        return limits.solve(replace(problem, epsilon=float(self.epsilon)), start)


class NuSVR(DropInMixin, QuickCheckMixin, KernelRegressor, svm.NuSVR):
    """`SVR` with the epsilon that leaves a share `nu` of the rows outside the tube.

    A replacement for scikit-learn's class of the same name.

    Parameters
    ----------
    nu : float, default=0.5
        At most this share of the rows' weight lies outside the tube. Unless `epsilon_` is 0, at
        least this share is on support vectors.
    C, kernel, degree, gamma, coef0, shrinking, tol, cache_size, verbose, max_iter, n_jobs
        As in `SVR`.

    Attributes
    ----------
    epsilon_ : float
        The `epsilon` with which `SVR` gives the same model. The other attributes are its too.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **KernelMachine._parameter_constraints,
        "C": C_RANGE,
        "nu": NU_RANGE,
    }

    def __init__(
        self,
        *,
        nu: float = 0.5,
        C: float = 1.0,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float = 1024,
        verbose: int = False,
        max_iter: int = -1,
        n_jobs: int | None = None,
    ) -> None:
        self.nu = nu
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.shrinking = shrinking
        self.tol = tol
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter
        self.n_jobs = n_jobs

    def _solve_centred(self, problem: BoxQP, start: Floats, limits: Limits) -> Solution:
        solution = _within_norm(problem, self.nu * problem.upper.sum(), limits)
        self.epsilon_ = max(solution.state.epsilon, 0.0)
        return solution


def _within_norm(problem: BoxQP, norm: float, limits: Limits) -> Solution:
    """Solve with Σ|β| ≤ `norm`, whose multiplier is ε.

    That limit nearly always binds. Equality is not a convex constraint, but a solution under it
    whose ε is not negative meets the conditions of the problem with the limit.
    """
    if math.isinf(norm) or norm >= problem.upper.sum():
        return limits.solve(problem)
    tight = replace(problem, fixed_norm=True)
    start = start_with_sums(tight, norm / 2, norm / 2, limits.cache_megabytes)
    solution = limits.solve(tight, start)
    is_full = np.abs(start).sum() >= (1 - 1e-9) * norm
    if not solution.converged or (is_full and solution.state.epsilon >= 0):
        return solution
    free = limits.after(solution).solve(problem)
    free = replace(free, iterations=solution.iterations + free.iterations)
    if not free.converged or np.abs(free.coef).sum() <= norm:
        return free
    last = _in_two_parts(tight, norm, limits.after(free))
    return replace(last, iterations=free.iterations + last.iterations)


def _in_two_parts(problem: BoxQP, norm: float, limits: Limits) -> Solution:
    """LIBSVM's form, with a positive and a negative variable for each row. It is convex."""
    size = len(problem.upper)
    rows, zeros = np.tile(np.arange(size), 2), np.zeros(size)
    bounds = np.r_[zeros, problem.lower], np.r_[problem.upper, zeros]
    doubled = BoxQP(problem.gram.take(rows), problem.linear_term[rows], *bounds, fixed_norm=True)
    start = start_with_sums(doubled, norm / 2, norm / 2, limits.cache_megabytes)
    solution = limits.solve(doubled, start)
    return replace(solution, coef=solution.coef[:size] + solution.coef[size:])


def _as_numbers(y: np.ndarray) -> Floats:
    try:
        numbers = np.asarray(y, dtype=np.float64)
    except ValueError as error:
        raise InputError(f"y must hold numbers ({error}). For labels, use SVC.") from None
    if not np.abs(numbers).max() < 1e150:
        raise InputError("y contains NaN, infinity or a value whose square would overflow.")
    return numbers
