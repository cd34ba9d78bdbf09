"""Linear support vector regression."""

from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import svm
from sklearn.utils import column_or_1d

from riskbound.design.parts import refuse_partitions
from riskbound.models.convergence import record_solution, warn_unless_converged
from riskbound.models.drop_in import DropInMixin
from riskbound.models.inputs import regression_data
from riskbound.models.linear_regressor import LinearRegressorMixin
from riskbound.models.machines import threads_for
from riskbound.models.parameters import QuickCheckMixin
from riskbound.runtime.arrays import Matrix
from riskbound.runtime.progress import progress_bar
from riskbound.runtime.sklearn_compat import Interval, StrOptions
from riskbound.solvers.linear_svm.regression import Tube, fit_tube

_REMEDY = "Lower C, raise tol, or scale the columns (with StandardScaler, say)."
_OPENING = "Liblinear failed to converge, increase the number of iterations."
_VALUE_COST = 400  # In multiply-adds, for an easy fit.


class LinearSVR(DropInMixin, QuickCheckMixin, LinearRegressorMixin, svm.LinearSVR):
    """Minimises ½‖w‖² + C Σ weight · max(0, |y − x·w − b| − epsilon)ᵖ, where p is 1 or 2.

    A replacement for scikit-learn's class of the same name. The intercept is never penalised.

    Parameters
    ----------
    epsilon : float, default=0.0
        Smaller errors cost nothing. It is in the units of y.
    tol : float, default=1e-4
        The fit ends when `optimality_` is below this. Small problems go on to full precision.
    C : float, default=1.0
    loss : {"epsilon_insensitive", "squared_epsilon_insensitive"}, default="epsilon_insensitive"
    fit_intercept : bool, default=True
    verbose : bool, default=False
        Draw a progress bar.
    max_iter : int, default=1000
        The most Newton steps and passes of coordinate descent, together.
    n_jobs : int, optional
        Threads; every usable core by default. The result does not depend on it.
    dual, intercept_scaling, random_state
        Accepted, and have no effect.

    Attributes
    ----------
    coef_, intercept_, n_iter_, n_features_in_, feature_names_in_
        As in scikit-learn.
    converged_, optimality_, solver_
        As in `LinearSVC`. The squared loss with no epsilon is `Ridge`, and they are then as there.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "epsilon": [Interval(Real, 0, None, closed="left")],
        "tol": [Interval(Real, 0, None, closed="neither")],
        "C": [Interval(Real, 0, None, closed="neither")],
        "loss": [StrOptions({"epsilon_insensitive", "squared_epsilon_insensitive"})],
        "fit_intercept": ["boolean"],
        "intercept_scaling": [Interval(Real, 0, None, closed="neither")],
        "dual": ["boolean", StrOptions({"auto"})],
        "verbose": ["verbose"],
        "random_state": ["random_state"],
        "max_iter": [Interval(Integral, 0, None, closed="left")],
        "n_jobs": [Integral, None],
    }

    def __init__(
        self,
        *,
        epsilon: float = 0.0,
        tol: float = 1e-4,
        C: float = 1.0,
        loss: str = "epsilon_insensitive",
        fit_intercept: bool = True,
        intercept_scaling: float = 1.0,
        dual: bool | str = "auto",
        verbose: int = 0,
        random_state: Any = None,
        max_iter: int = 1000,
        n_jobs: int | None = None,
    ) -> None:
        self.epsilon = epsilon
        self.tol = tol
        self.C = C
        self.loss = loss
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.dual = dual
        self.verbose = verbose
        self.random_state = random_state
        self.max_iter = max_iter
        self.n_jobs = n_jobs

    def fit(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model. An integer weight counts as that many copies of the row."""
        self._validate_params()
        refuse_partitions(self, X)
        X, outputs, weights = regression_data(self, X, y, sample_weight)
        outputs = outputs if outputs.ndim == 1 else column_or_1d(outputs, warn=True)
        squared = self.loss == "squared_epsilon_insensitive"
        tube = Tube(outputs, weights, float(self.C), float(self.epsilon), squared)
        shown = progress_bar("Fitting", shown=bool(self.verbose))
        with threads_for(_VALUE_COST * X.size, self.n_jobs), shown:
            solution = fit_tube(X, tube, bool(self.fit_intercept), self.tol, self.max_iter)
        self.coef_, self.n_iter_ = solution.coef[1:].copy(), solution.iterations
        self.intercept_ = np.array(solution.coef[:1]) if self.fit_intercept else 0.0
        record_solution(self, solution)
        warn_unless_converged("LinearSVR", solution, self.tol, _REMEDY, _OPENING)
        return self
