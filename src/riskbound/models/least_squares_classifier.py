"""Classification by least-squares regression on the classes."""

from typing import Any, ClassVar, Self

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from riskbound.models.absent_classes import keeps_absent_classes
from riskbound.models.convergence import record_convergence
from riskbound.models.least_squares_fit import CONSTRAINTS, REMEDY, class_signs, solve_least_squares
from riskbound.models.linear_scores import LinearScoresMixin
from riskbound.models.parameters import QuickCheckMixin
from riskbound.models.partitioned import condensed_classes
from riskbound.runtime.arrays import Matrix
from riskbound.runtime.sklearn_compat import StrOptions


class LeastSquaresClassifier(QuickCheckMixin, LinearScoresMixin, BaseEstimator):
    """Minimises Σ weight · (t − x·w − b)² + alpha ‖w‖², with t = 1 in a class and −1 outside it.

    Two classes share one score; more have one each. The scores are not probabilities.

    Parameters
    ----------
    alpha : float, default=0.0
        The strength of the ridge, as in scikit-learn's `RidgeClassifier`. With 0, of equally good
        w the shortest is chosen.
    fit_intercept : bool, default=True
    class_weight : dict or "balanced", optional
    tol : float, default=1e-6
        Bounds `optimality_` on large sparse data. Other fits are solved to full precision.
    n_jobs : int, optional
        Threads; every usable core by default. The result does not depend on it.
    verbose : bool, default=False
        Draw a progress bar.

    Attributes
    ----------
    classes_, coef_, intercept_, n_features_in_, feature_names_in_
        As in `LogisticRegression`.
    converged_, optimality_, solver_
        As in `LinearRegression`.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **CONSTRAINTS,
        "class_weight": [dict, StrOptions({"balanced"}), None],
    }

    def __init__(
        self,
        alpha: float = 0.0,
        *,
        fit_intercept: bool = True,
        class_weight: dict[Any, float] | str | None = None,
        tol: float = 1e-6,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.tol = tol
        self.n_jobs = n_jobs
        self.verbose = verbose

    @keeps_absent_classes
    def fit(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model. An integer weight counts as that many copies of the row."""
        self._validate_params()
        X, targets, _ = condensed_classes(self, X, y, sample_weight)
        signs = class_signs(targets.labels, len(targets.classes))
        solution = solve_least_squares(self, X, signs, targets.weights, float(self.alpha))
        self.intercept_, self.coef_ = solution.coef[:, 0].copy(), solution.coef[:, 1:].copy()
        self.classes_ = targets.classes
        record_convergence(self, solution, REMEDY)
        return self
