"""Ridge models that choose their alpha, by leaving one row out at a time or by folds."""

from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import linear_model
from sklearn.base import BaseEstimator, RegressorMixin, is_classifier
from sklearn.metrics import get_scorer
from sklearn.utils import check_scalar, indexable
from sklearn.utils.metadata_routing import MetadataRouter

from riskbound.design.design import Design
from riskbound.design.parts import refuse_partitions
from riskbound.models.convergence import record_convergence
from riskbound.models.cross_validation import (
    SCORING,
    Metadata,
    Scorer,
    best_of,
    folds_of,
    is_routing,
    routed,
    router,
)
from riskbound.models.drop_in import DropInMixin
from riskbound.models.inputs import read_weights, regression_data
from riskbound.models.least_squares_fit import in_rows, keep_regression, round_regression, work_of
from riskbound.models.linear_regressor import LinearRegressorMixin
from riskbound.models.machines import side_by_side, threads_for
from riskbound.models.parameters import QuickCheckMixin
from riskbound.models.ridge import CLASS_WEIGHT, Ridge, RidgeClassifier, Rows, SignScoresMixin
from riskbound.runtime.arrays import Floats, Ints, Matrix
from riskbound.runtime.errors import InputError
from riskbound.runtime.progress import progress_bar
from riskbound.runtime.sklearn_compat import Interval, StrOptions, safe_indexing
from riskbound.solvers.linalg.leave_one_out import LeaveOneOut
from riskbound.solvers.linalg.ridge import RidgeSolver
from riskbound.solvers.solution import Solution, Status

_TOL = 1e-6  # For conjugate gradients, on large sparse data.
_FITS_WORTH = 3  # What choosing alpha costs, at the least.
_REMEDY = "Raise the least of alphas, or drop columns that nearly repeat others."
_CONSTRAINTS: dict[str, list[Any]] = {
    "alphas": ["array-like", Interval(Real, 0, None, closed="neither")],
    "fit_intercept": ["boolean"],
    "scoring": SCORING,
    "cv": ["cv_object"],
    "store_cv_results": ["boolean"],
    "n_jobs": [Integral, None],
    "verbose": ["verbose"],
}


class _ChoosesAlpha:
    def get_metadata_routing(self) -> MetadataRouter:
        """Where `fit` sends its metadata: to the splitter and to the scorer."""
        return router(self, self._scorer(), "fit")

    def _scorer(self: Any) -> Scorer:
        if self.scoring is not None:
            return get_scorer(self.scoring)
        scorer = get_scorer("accuracy" if is_classifier(self) else "r2")
        return scorer.set_score_request(sample_weight=True) if is_routing() else scorer

    def _choose(
        self: Any, rows: Rows, shown: tuple[Any, Any], is_weighted: bool, params: dict[str, Any]
    ) -> Solution:
        """Set `alpha_` and `best_score_`, and fit all the rows.

        `shown` is X and y as a splitter and the user's own scorer are to see them.
        """
        alphas, each = self._alphas(), getattr(self, "alpha_per_target", False)
        for name, is_set in ("store_cv_results", self.store_cv_results), ("alpha_per_target", each):
            if is_set and self.cv is not None:
                raise InputError(f"cv!=None and {name}=True are incompatible. Leave cv out.")
        scorer = None if self.scoring is None else self._scorer()
        metadata = routed(self, "fit", scorer, rows.weights if is_weighted else None, params)
        vars(self).pop("cv_results_", None)
        work = _FITS_WORTH * work_of(rows.X, rows.targets)
        with threads_for(work, self.n_jobs), progress_bar("Fitting", shown=bool(self.verbose)):
            solver, path = RidgeSolver(*rows.counted(), bool(self.fit_intercept)), None
            if self.cv is None:
                if len(solver.weights) < 2:
                    raise InputError("Leaving a row out needs two, but X has only 1 sample.")
                pooled = len(rows.targets) > 1 and not (scorer or each or self.store_cv_results)
                path = LeaveOneOut(solver.rows, solver.targets, alphas, pooled)
                scores = self._left_out_scores(rows, path, scorer, metadata)
            else:
                Design(rows.X)  # It names a NaN by its row in X, which a fold could not.
                scores = self._fold_scores(rows, shown, alphas, metadata)
            best = best_of(scores)
            self.alpha_ = alphas[best] if best.ndim else float(alphas[best])
            self.best_score_ = np.fmax.reduce(scores)
            chosen = np.full(len(rows.targets), best)
            if path is None or (coef := path.coefficients(chosen)) is None:
                solution = solver.solve(self.alpha_, _TOL)
            else:
                rounding = float(path.rounding(chosen))
                solution = Solution(coef, Status.CONVERGED, rounding, 1, stages=("eigen",))
        keep_regression(self, solution.coef, len(rows.targets) == 1, self._is_vector(rows))
        round_regression(self, rows.X, rows.targets, rows.weights, solution, _TOL)
        if self.store_cv_results:
            self.cv_results_ = self.cv_results_.astype(self.coef_.dtype, copy=False)
        return solution

    def _is_vector(self, rows: Rows) -> bool:
        return rows.y.ndim == 1 and not is_classifier(self)

    def _alphas(self: Any) -> Floats:
        alphas = np.ravel(self.alphas) if np.ndim(self.alphas) != 1 else list(self.alphas)
        if not len(alphas):
            raise InputError("alphas is empty. Give at least one, such as np.logspace(-3, 3, 7).")
        ends = "neither" if self.cv is None else "left"  # With 0, a row may decide its own fit.
        for at, alpha in enumerate(alphas):
            if not (isinstance(alpha, Real) and 0 < float(alpha) < np.inf):
                name = f"alphas[{at}]" if len(alphas) > 1 else "alphas"
                check_scalar(alpha, name, Real, min_val=0.0, include_boundaries=ends)
                if alpha != 0:
                    raise InputError(f"{name} must be finite, not {alpha}.")
        return np.array(alphas, np.float64)

    def _left_out_scores(
        self: Any, rows: Rows, path: LeaveOneOut, scorer: Scorer | None, metadata: Metadata
    ) -> Floats:
        """For each alpha, or for each alpha and target."""
        values, n_targets = path.residuals, len(rows.targets)
        if not rows.weights.all():  # Such a row is left out of every fit.
            values = np.zeros((*values.shape[:2], len(rows.weights)))
            values[:, :, rows.weights > 0] = path.residuals
            if scorer is not None:
                others = rows.take(rows.weights == 0)
                values[:, :, rows.weights == 0] = others.targets - path.predictions(others.X)
        each = getattr(self, "alpha_per_target", False) and n_targets > 1
        if scorer is None:
            np.square(values, out=values)
            values *= rows.weights
            scores = -values.mean(axis=2 if each else (1, 2))
        else:
            np.subtract(rows.targets, values, out=values)
            stand_in = _GivenScores(self) if is_classifier(self) else _GivenValues()

            def scored(found: Floats, y: Any) -> float:
                return scorer(
                    stand_in, found[0] if len(found) == 1 else found.T, y, **metadata.score
                )

            parts = [(slice(k, k + 1), rows.y[:, k]) for k in range(n_targets * each)]
            scores = np.array(
                [
                    [scored(v[at], y) for at, y in parts] if each else scored(v, rows.y)
                    for v in values
                ]
            )
        if self.store_cv_results:
            self.cv_results_ = values.T[:, 0] if self._is_vector(rows) else values.T
        return scores

    def _fold_scores(
        self: Any, rows: Rows, shown: tuple[Any, Any], alphas: Floats, metadata: Metadata
    ) -> Floats:
        """The mean over the folds. All the alphas of a fold share its Gram matrix."""
        X, y = indexable(*shown)
        folds, scorer = folds_of(self, X, y, metadata), self._scorer()

        def fit(fold: tuple[Ints, Ints]) -> list[Solution]:
            solver = RidgeSolver(*rows.take(fold[0]).counted(), bool(self.fit_intercept))
            return [solver.solve(alpha, _TOL) for alpha in alphas.tolist()]

        model: Any = (RidgeClassifier if is_classifier(self) else Ridge)(
            fit_intercept=self.fit_intercept
        )
        shared = vars(self).keys() & {"n_features_in_", "classes_", "_is_multilabel"}
        if callable(self.scoring) and hasattr(X, "columns"):
            shared |= vars(self).keys() & {"feature_names_in_"}
        vars(model).update({name: getattr(self, name) for name in shared})
        scores = np.empty((len(folds), len(alphas)))
        for (_, test), fits, found in zip(folds, side_by_side(fit, folds), scores, strict=True):
            held, arguments = rows.take(test), metadata.of_rows(test, len(rows.weights))
            scored = (
                [safe_indexing(x, test) for x in (X, y)] if callable(self.scoring) else held[:2]
            )
            for at, solution in enumerate(fits):
                model.alpha = alphas[at]
                keep_regression(model, solution.coef, len(held.targets) == 1, False)
                record_convergence(model, solution, _REMEDY)
                found[at] = scorer(model, *scored, **arguments)
        return scores.mean(axis=0)


class _GivenValues(RegressorMixin, BaseEstimator):
    """Shows a scorer predictions that were made already, which it is given in place of X."""

    def predict(self, X: Floats) -> Floats:
        return X


class _GivenScores(SignScoresMixin, BaseEstimator):
    """The same for a classifier's scores."""

    def __init__(self, model: Any) -> None:
        self.model, self.classes_, self._is_multilabel = model, model.classes_, model._is_multilabel

    def decision_function(self, X: Floats) -> Floats:
        return X


class RidgeCV(
    DropInMixin, QuickCheckMixin, _ChoosesAlpha, LinearRegressorMixin, linear_model.RidgeCV
):
    """`Ridge`, with the best of `alphas` by cross-validation.

    A replacement for scikit-learn's class of the same name.

    Parameters
    ----------
    alphas : array, default=(0.1, 1.0, 10.0)
    fit_intercept : bool, default=True
    scoring : str or callable, optional
        By default minus the mean of weight · error², or with `cv` the folds' mean R².
    cv : int, splitter or folds, optional
        By default each row is left out in turn, in closed form, whatever its weight.
    store_cv_results : bool, default=False
        Keep `cv_results_`. It needs the default `cv`.
    alpha_per_target : bool, default=False
        Choose an alpha for each target. It needs the default `cv`.
    n_jobs : int, optional
        Threads; every usable core by default. The result does not depend on it.
    verbose : bool, default=False
        Draw a progress bar.
    gcv_mode
        Accepted, and has no effect.

    Attributes
    ----------
    alpha_, best_score_, cv_results_, coef_, intercept_, n_features_in_, feature_names_in_
        As in scikit-learn.
    converged_, optimality_, solver_
        As in `LinearRegression`, for the fit to all the rows.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **_CONSTRAINTS,
        "gcv_mode": [StrOptions({"auto", "svd", "eigen"}), None],
        "alpha_per_target": ["boolean"],
    }

    def __init__(
        self,
        alphas: ArrayLike = (0.1, 1.0, 10.0),
        *,
        fit_intercept: bool = True,
        scoring: str | Scorer | None = None,
        cv: Any = None,
        gcv_mode: str | None = None,
        store_cv_results: bool = False,
        alpha_per_target: bool = False,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.alphas = alphas
        self.fit_intercept = fit_intercept
        self.scoring = scoring
        self.cv = cv
        self.gcv_mode = gcv_mode
        self.store_cv_results = store_cv_results
        self.alpha_per_target = alpha_per_target
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(
        self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None, **params: Any
    ) -> Self:
        """Choose alpha and fit the model. `params` need scikit-learn's metadata routing."""
        self._validate_params()
        refuse_partitions(self, X)
        matrix, outputs, _ = regression_data(self, X, y, None)
        rows = Rows(matrix, outputs, in_rows(outputs), read_weights(sample_weight, len(outputs)))
        solution = self._choose(rows, (X, y), sample_weight is not None, params)
        record_convergence(self, solution, _REMEDY)
        return self


class RidgeClassifierCV(
    DropInMixin, QuickCheckMixin, _ChoosesAlpha, SignScoresMixin, linear_model.RidgeClassifierCV
):
    """`RidgeClassifier`, with the best of `alphas` by cross-validation.

    A replacement for scikit-learn's class of the same name.

    Parameters
    ----------
    scoring : str or callable, optional
        By default minus the mean of weight · error², or with `cv` the folds' mean accuracy.
    class_weight : dict or "balanced", optional
    alphas, fit_intercept, cv, store_cv_results, n_jobs, verbose
        As in `RidgeCV`.

    Attributes
    ----------
    classes_, alpha_, best_score_, cv_results_, coef_, intercept_, n_features_in_, feature_names_in_
        As in scikit-learn.
    converged_, optimality_, solver_
        As in `LinearRegression`, for the fit to all the rows.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = _CONSTRAINTS | CLASS_WEIGHT

    def __init__(
        self,
        alphas: ArrayLike = (0.1, 1.0, 10.0),
        *,
        fit_intercept: bool = True,
        scoring: str | Scorer | None = None,
        cv: Any = None,
        class_weight: dict[Any, float] | str | None = None,
        store_cv_results: bool = False,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.alphas = alphas
        self.fit_intercept = fit_intercept
        self.scoring = scoring
        self.cv = cv
        self.class_weight = class_weight
        self.store_cv_results = store_cv_results
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(
        self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None, **params: Any
    ) -> Self:
        """Choose alpha and fit the model. `params` need scikit-learn's metadata routing."""
        self._validate_params()
        is_weighted = sample_weight is not None or self.class_weight is not None
        rows = self._rows(X, y, sample_weight)
        solution = self._choose(rows, (rows.X, rows.y), is_weighted, params)
        record_convergence(self, solution, _REMEDY)
        return self
