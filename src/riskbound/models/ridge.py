"""Ridge regression, and classification by ridge regression on the classes."""

import warnings
from numbers import Integral, Real
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn import linear_model
from sklearn.utils import Tags, column_or_1d
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.multiclass import is_multilabel

from riskbound.design.parts import by_partition, is_partitioned
from riskbound.models.convergence import record_convergence
from riskbound.models.drop_in import DropInMixin
from riskbound.models.inputs import class_factors, read_labels, read_weights, training_data
from riskbound.models.least_squares_fit import (
    CONSTRAINTS,
    REMEDY,
    class_signs,
    in_rows,
    keep_regression,
    round_regression,
    solve_least_squares,
)
from riskbound.models.linear_regressor import LinearRegressorMixin
from riskbound.models.linear_scores import AccuracyMixin, linear_scores, winners
from riskbound.models.parameters import QuickCheckMixin
from riskbound.models.partitioned import condensed_classes, condensed_regression
from riskbound.runtime.arrays import Floats, Matrix, dense
from riskbound.runtime.errors import DataWarning, InputError
from riskbound.runtime.sklearn_compat import Interval, StrOptions

_CONSTRAINTS: dict[str, list[Any]] = {
    **CONSTRAINTS,
    "alpha": [Interval(Real, 0, None, closed="left"), "array-like"],
    "copy_X": ["boolean"],
    "max_iter": [Interval(Integral, 1, None, closed="left"), None],
    "solver": [
        StrOptions({"auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs"})
    ],
    "positive": ["boolean"],
    "random_state": ["random_state"],
}
CLASS_WEIGHT = {"class_weight": [dict, StrOptions({"balanced"}), None]}


class Rows(NamedTuple):
    """All the rows that a fit was given. Some weights may be 0."""

    X: Matrix
    y: Any
    targets: Floats  # A row for each.
    weights: Floats

    def take(self, rows: Any) -> "Rows":
        return Rows(self.X[rows], self.y[rows], self.targets[:, rows], self.weights[rows])

    def counted(self) -> tuple[Matrix, Floats, Floats]:
        """X, the targets and the weights, where those are positive."""
        X, _, targets, weights = self if self.weights.all() else self.take(self.weights > 0)
        if not len(weights):
            raise InputError("Every training row has a weight of zero.")
        return X, targets, weights


class Ridge(DropInMixin, QuickCheckMixin, LinearRegressorMixin, linear_model.Ridge):
    """Minimises Σ weight · (y − x·w − b)² + alpha ‖w‖².

    A replacement for scikit-learn's class of the same name. The intercept is never penalised.

    Parameters
    ----------
    alpha : float, or an array with one for each target, default=1.0
        With 0, of equally good w the shortest is chosen.
    fit_intercept : bool, default=True
    tol : float, default=1e-4
        Bounds `optimality_` on large sparse data. Other fits are solved to full precision.
    positive : bool, default=False
        Allow no negative slope.
    n_jobs : int, optional
        Threads; every usable core by default. The result does not depend on it.
    verbose : bool, default=False
        Draw a progress bar.
    copy_X, max_iter, solver, random_state
        Accepted, and have no effect on the optimum. X is never changed.

    Attributes
    ----------
    coef_, intercept_, n_features_in_, feature_names_in_
        As in scikit-learn.
    n_iter_ : array with a count for each target
        The steps of the method that ran, and at least 1.
    converged_, optimality_, solver_
        As in `LinearRegression`. `solver_` names what ran, whatever `solver` is.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = _CONSTRAINTS

    def __init__(
        self,
        alpha: float | ArrayLike = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-4,
        solver: str = "auto",
        positive: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.max_iter = max_iter
        self.tol = tol
        self.solver = solver
        self.positive = positive
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model. An integer weight counts as that many copies of the row."""
        self._validate_params()
        X, outputs, weights = condensed_regression(self, X, y, sample_weight)
        _fit(self, X, in_rows(outputs), weights, outputs.ndim == 1)
        return self


class SignScoresMixin(AccuracyMixin):
    """A classifier whose scores estimate 1 in a class and −1 outside it. Rows may have several."""

    classes_: np.ndarray
    _is_multilabel: bool

    @by_partition
    def decision_function(self, X: Matrix) -> Floats:
        """The score of `classes_[1]`, or with more classes a score for each."""
        return linear_scores(self, X)

    @by_partition
    def predict(self, X: Matrix) -> np.ndarray:
        """The class that `decision_function` favours or, if y had a column for each, 0s and 1s."""
        scores = self.decision_function(X)
        return (scores > 0).astype(int) if self._is_multilabel else self.classes_[winners(scores)]

    def _rows(self: Any, X: Matrix, y: Any, sample_weight: Any) -> Rows:
        """Set `classes_`. The weights include the class's."""
        X, y = training_data(self, X, y, check_finite=False, multi_output=True)
        weights = read_weights(sample_weight, X.shape[0])
        self._is_multilabel = y.ndim == 2 and is_multilabel(y)
        if self._is_multilabel:
            y = dense(y)
            self.classes_, signs = np.arange(y.shape[1]), in_rows(np.where(y == y.max(), 1.0, -1))
            if self.class_weight:
                weights = weights * compute_sample_weight(self.class_weight, y)
            return Rows(X, y, signs if y.any() else -signs, weights)
        y = y if y.ndim == 1 else column_or_1d(y.toarray() if issparse(y) else y, warn=True)
        self.classes_, labels = read_labels(y)
        if self.class_weight is not None:
            factors = class_factors(self.class_weight, self.classes_, np.bincount(labels, weights))
            weights = np.multiply(weights, factors[labels])
        if len(self.classes_) < 2:
            message = f"y has only one class, so {self.classes_.item()!r} is always predicted."
            warnings.warn(message, DataWarning, stacklevel=3)
            return Rows(X, y, np.zeros((1, len(y))), weights)
        return Rows(X, y, class_signs(labels, len(self.classes_)), weights)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class RidgeClassifier(DropInMixin, QuickCheckMixin, SignScoresMixin, linear_model.RidgeClassifier):
    """`Ridge` with the target 1 in a class and −1 outside it.

    A replacement for scikit-learn's class of the same name. Two classes share one score, and the
    scores are not probabilities. y may be a table of 0s and 1s, with a column for each label.

    Parameters
    ----------
    class_weight : dict or "balanced", optional
    alpha, fit_intercept, copy_X, max_iter, tol, solver, positive, random_state, n_jobs, verbose
        As in `Ridge`.

    Attributes
    ----------
    classes_, coef_, intercept_, n_features_in_, feature_names_in_
        As in scikit-learn.
    n_iter_, converged_, optimality_, solver_
        As in `Ridge`.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = _CONSTRAINTS | CLASS_WEIGHT

    def __init__(
        self,
        alpha: float | ArrayLike = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-4,
        class_weight: dict[Any, float] | str | None = None,
        solver: str = "auto",
        positive: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.max_iter = max_iter
        self.tol = tol
        self.class_weight = class_weight
        self.solver = solver
        self.positive = positive
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model. An integer weight counts as that many copies of the row."""
        self._validate_params()
        if is_partitioned(X):
            X, found, _ = condensed_classes(self, X, y, sample_weight)
            self.classes_, self._is_multilabel = found.classes, False
            problem = X, class_signs(found.labels, len(found.classes)), found.weights
        else:
            problem = self._rows(X, y, sample_weight).counted()
        _fit(self, *problem, is_vector=False)
        return self


def _fit(model: Any, X: Matrix, targets: Floats, weights: Floats, is_vector: bool) -> None:
    solution = solve_least_squares(model, X, targets, weights, _ridge(model.alpha, len(targets)))
    keep_regression(model, solution.coef, len(targets) == 1, is_vector)
    round_regression(model, X, targets, weights, solution, model.tol)
    model.n_iter_ = np.full(len(targets), max(1, solution.iterations), "i")
    record_convergence(model, solution, REMEDY)


def _ridge(alpha: Any, n_targets: int) -> float | Floats:
    if isinstance(alpha, Real):
        return float(alpha)
    ridges = np.asarray(alpha, np.float64).ravel()
    if len(ridges) not in (1, n_targets):
        raise InputError(
            "Number of targets and number of penalties do not correspond: "
            f"{len(ridges)} != {n_targets}. Give one alpha, or one for each target."
        )
    if not np.all(np.isfinite(ridges) & (ridges >= 0)):
        raise InputError(f"Every alpha must be finite and not negative: {ridges.tolist()}.")
    return float(ridges[0]) if len(ridges) == 1 else ridges
