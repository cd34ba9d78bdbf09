"""Logistic regression that chooses its own penalty by cross-validation."""

import warnings
from collections.abc import Sequence
from functools import partial
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import linear_model
from sklearn.base import ClassifierMixin
from sklearn.metrics import get_scorer
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import MetadataRouter

from riskbound.models.absent_classes import keeping_absent_classes
from riskbound.models.convergence import record_solution, warn_unless_converged
from riskbound.models.cross_validation import (
    SCORING,
    Metadata,
    Scorer,
    best_of,
    folds_of,
    routed,
    router,
)
from riskbound.models.drop_in import DropInMixin
from riskbound.models.fold_fits import FoldFits
from riskbound.models.inputs import read_targets, read_weights, training_data
from riskbound.models.linear_scores import LinearScoresMixin, LogOddsMixin, winners
from riskbound.models.logistic import LogisticRegression
from riskbound.models.machines import threads_for
from riskbound.models.parameters import QuickCheckMixin
from riskbound.models.scoring import score
from riskbound.models.strength import DEPRECATED, is_deprecated, reciprocal, refuse_both
from riskbound.runtime.arrays import Floats, Ints, Matrix
from riskbound.runtime.errors import InputError
from riskbound.runtime.progress import progress_bar
from riskbound.runtime.sklearn_compat import Interval, StrOptions, with_labels

_VALUE_COST = 60  # In multiply-adds, for each class.
_WARN = StrOptions({"warn"})  # scikit-learn's name for a default that it means to change.


class LogisticRegressionCV(
    DropInMixin, QuickCheckMixin, LogOddsMixin, LinearScoresMixin, linear_model.LogisticRegressionCV
):
    """`LogisticRegression`, with the best of `Cs` and `l1_ratios` by cross-validation.

    A replacement for scikit-learn's class of the same name. Every fold's fit reaches its optimum.

    Parameters
    ----------
    Cs : int or array, default=10
        A number means so many values from 1e-4 to 1e4, with equal ratios.
    alphas : int or array, optional
        1 / `Cs`, as in scikit-learn 1.10; a number means values from 1e4 down to 1e-4. Set only
        one of the two.
    l1_ratios : array of floats in [0, 1], optional
        By default the penalty is a ridge.
    cv : int, splitter or folds, optional
        By default five stratified folds.
    scoring : str or callable, optional
        By default the accuracy. `score` uses it too.
    refit : bool, default=True
        Fit all the rows with the best penalty. Otherwise, average each fold's best fit, and its C,
        or its alpha if `alphas` is set.
    use_legacy_attributes : bool, default=True
        As in scikit-learn: `scores_` and `coefs_paths_` are dicts by class, and `C_` is an array.
        If False they are arrays whose axes start (folds, L1 ratios, Cs), and `C_` is a number.
    fit_intercept, penalty, solver, tol, max_iter, class_weight, n_jobs, verbose
        As in `LogisticRegression`.
    dual, intercept_scaling, random_state
        Accepted, and have no effect.

    Attributes
    ----------
    classes_, coef_, intercept_, C_, Cs_, l1_ratio_, l1_ratios_, scores_, coefs_paths_, n_iter_
        As in scikit-learn.
    alpha_, alphas_
        1 / `C_` and 1 / `Cs_`.
    converged_, optimality_, solver_
        As in `LogisticRegression`, for the worst of all the fits.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **{
            name: constraint
            for name, constraint in LogisticRegression._parameter_constraints.items()
            if name not in {"C", "alpha", "l1_ratio", "warm_start", "firth"}
        },
        "Cs": [Interval(Integral, 1, None, closed="left"), "array-like", DEPRECATED],
        "alphas": [Interval(Integral, 1, None, closed="left"), "array-like", None],
        "l1_ratios": ["array-like", None, _WARN],
        "cv": ["cv_object"],
        "penalty": [StrOptions({"l1", "l2", "elasticnet", "deprecated"})],
        "scoring": [*SCORING, _WARN],
        "refit": ["boolean"],
        "use_legacy_attributes": ["boolean", _WARN, DEPRECATED],
    }

    def __init__(
        self,
        *,
        Cs: int | ArrayLike = 10,
        alphas: int | ArrayLike | None = None,
        l1_ratios: ArrayLike | None = None,
        fit_intercept: bool = True,
        cv: Any = None,
        dual: bool = False,
        penalty: str = "deprecated",
        scoring: str | Scorer | None = None,
        solver: str = "auto",
        tol: float = 1e-4,
        max_iter: int = 100,
        class_weight: dict[Any, float] | str | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        refit: bool = True,
        intercept_scaling: float = 1.0,
        random_state: Any = None,
        use_legacy_attributes: bool = True,
    ) -> None:
        self.Cs = Cs
        self.alphas = alphas
        self.l1_ratios = l1_ratios
        self.fit_intercept = fit_intercept
        self.cv = cv
        self.dual = dual
        self.penalty = penalty
        self.scoring = scoring
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.refit = refit
        self.intercept_scaling = intercept_scaling
        self.random_state = random_state
        self.use_legacy_attributes = use_legacy_attributes

    def __sklearn_tags__(self) -> Tags:
        return LogisticRegression().__sklearn_tags__()  # The base's method fails if l1_ratios=None.

    def fit(
        self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None, **params: Any
    ) -> Self:
        """Choose the penalty and fit. `params` need scikit-learn's metadata routing."""
        self._validate_params()
        (Cs, alphas), ratios = self._strengths(), self._ratios()
        with keeping_absent_classes(self, y, sample_weight):
            X, labels = training_data(self, X, y, check_finite=False)  # Design checks, in passing.
            weights = None if sample_weight is None else read_weights(sample_weight, len(labels))
            metadata = routed(self, "fit", self._scorer(), weights, params)
            targets = read_targets(labels, weights, self.class_weight)
            folds = folds_of(self, X, labels, metadata)
            self.classes_, self.Cs_, self.alphas_ = targets.classes, Cs, alphas
            # Only one thread can run Python, so it is each pass that must be worth sharing.
            work = _VALUE_COST * X.size * len(self.classes_)
            with threads_for(work, self.n_jobs), progress_bar("Fitting", shown=bool(self.verbose)):
                fits = FoldFits(self, X, targets, [train for train, _ in folds], ratios)
                scores = self._scores(X, labels, folds, fits.coef[:-1], metadata)
            self._keep(fits, scores, ratios)
            record_solution(self, fits.worst)
            change = "Lower the largest of Cs" if self.alphas is None else "Raise the least alpha"
            remedy = f"{change}, or remove extreme values."
            warn_unless_converged("LogisticRegressionCV", fits.unreported, self.tol, remedy)
        return self

    def score(self, X: Matrix, y: Any, sample_weight: Any = None, **params: Any) -> float:
        """By `scoring`, which is by default the share of the rows that `predict` gets right."""
        metadata = routed(self, "score", self._scorer(), sample_weight, params)
        if self.scoring in (None, "warn"):
            accuracy = partial(ClassifierMixin.score, self)
            return score(self, accuracy, X, y, metadata.score.get("sample_weight"))
        return self._scorer()(self, X, y, **metadata.score)

    def get_metadata_routing(self) -> MetadataRouter:
        """Where `fit` and `score` send their metadata: to the splitter and to the scorer."""
        return router(self, self._scorer(), "fit", "score")

    def _scorer(self) -> Scorer:
        return get_scorer("accuracy" if self.scoring in (None, "warn") else self.scoring)

    def _strengths(self) -> tuple[Floats, Floats]:
        """The Cs and the alphas. Those that were given keep every digit."""
        refuse_both(self, "alphas", "Cs", 10)
        if self.alphas is not None:
            alphas = _grid(self.alphas, 4, -4)
            if alphas.ndim != 1 or not alphas.size or not np.all((alphas >= 0) & (alphas < np.inf)):
                raise InputError("alphas must be a list of finite numbers, none of them negative.")
            return reciprocal(alphas), alphas
        Cs = _grid(10 if is_deprecated(self.Cs) else self.Cs, -4, 4)
        if Cs.ndim != 1 or not Cs.size or not np.all(Cs > 0):
            raise InputError("Cs must be a list of positive numbers, such as np.logspace(-2, 2).")
        return Cs, reciprocal(Cs)

    @property
    def _has_ratios(self) -> bool:
        return self.l1_ratios is not None and not isinstance(self.l1_ratios, str)

    def _ratios(self) -> Floats:
        if self.penalty in ("l1", "l2") and self._has_ratios:
            message = "l1_ratios parameter is only used when penalty is 'elasticnet'."
            warnings.warn(f"{message} Got (penalty={self.penalty})", stacklevel=3)
        if self.penalty in ("l1", "l2") or not (self._has_ratios or self.penalty == "elasticnet"):
            return np.array([float(self.penalty == "l1")])
        ratios = np.array(self.l1_ratios)
        is_list = ratios.ndim == 1 and ratios.size and ratios.dtype.kind in "biuf"
        if not (is_list and np.all((ratios >= 0) & (ratios <= 1))):
            raise InputError(
                "l1_ratios must be an array-like of numbers between 0 and 1; got "
                f"(l1_ratios={self.l1_ratios!r})"
            )
        return ratios.astype(np.float64)

    def _scores(
        self,
        X: Matrix,
        y: Any,
        folds: Sequence[tuple[Ints, Ints]],
        coef: Floats,
        metadata: Metadata,
    ) -> Floats:
        scores, scorer = np.empty(coef.shape[:3]), with_labels(self._scorer(), self.classes_)
        model = LogisticRegression(fit_intercept=self.fit_intercept)
        model.classes_, model.n_features_in_ = self.classes_, X.shape[1]
        for fold, (_, test) in enumerate(folds):
            rows, truth, arguments = X[test], y[test], metadata.of_rows(test, len(y))
            if self.scoring in (None, "warn", "accuracy"):
                weights = arguments.get("sample_weight")
                scores[fold] = _accuracies(coef[fold], rows, truth, self.classes_, weights)
                continue
            for k, c in np.ndindex(scores.shape[1:]):
                model.C, fit = float(self.Cs_[c]), coef[fold, k, c]
                model.intercept_, model.coef_ = fit[:, 0], fit[:, 1:]
                scores[fold, k, c] = scorer(model, rows, truth, **arguments)
        return scores

    def _keep(self, fits: FoldFits, scores: Floats, ratios: Floats) -> None:
        """Of equal scores the first C wins, and then the first ratio."""
        by_strength = scores.transpose(2, 1, 0).reshape(-1, len(scores))
        if self.refit:
            c, k = np.divmod(best_of(by_strength.sum(axis=1)), len(ratios))
            coef = fits.coef[-1, k, c]
        else:
            c, k = np.divmod(best_of(by_strength), len(ratios))
            coef = fits.coef[np.arange(len(scores)), k, c].mean(axis=0)
        self.intercept_, self.coef_ = coef[:, 0].copy(), coef[:, 1:].copy()
        C, alpha = float(np.mean(self.Cs_[c])), float(np.mean(self.alphas_[c]))
        self.C_: Any = C if self.alphas is None else reciprocal(alpha)
        self.alpha_: Any = reciprocal(C) if self.alphas is None else alpha
        self.l1_ratio_: Any = float(np.mean(ratios[k]))
        self.l1_ratios_ = ratios if self._has_ratios else np.array([None])
        # scikit-learn puts the intercept last.
        paths = np.roll(fits.coef[:-1], -1, axis=-1)[..., : None if self.fit_intercept else -1]
        self.scores_: Any = scores
        self.coefs_paths_: Any = paths
        self.n_iter_ = fits.iterations[:-1]
        if self.use_legacy_attributes and not is_deprecated(self.use_legacy_attributes):
            self._rearrange(len(coef))

    def _rearrange(self, n_scores: int) -> None:
        """By class, fold, C and then L1 ratio, which is left out if none was given."""

        def arranged(values: np.ndarray) -> np.ndarray:
            return values.swapaxes(1, 2) if self._has_ratios else values[:, 0]

        names, paths = self.classes_[-n_scores:], arranged(self.coefs_paths_)
        self.scores_ = {name: arranged(self.scores_).copy() for name in names}
        self.coefs_paths_ = {name: paths[..., k, :] for k, name in enumerate(names)}
        self.n_iter_, self.C_ = arranged(self.n_iter_)[None], np.full(n_scores, self.C_)
        self.alpha_ = np.full(n_scores, self.alpha_)
        is_named = self._has_ratios or not self.refit
        self.l1_ratio_ = np.full(n_scores, self.l1_ratio_ if is_named else None)


def _grid(given: Any, first: int, last: int) -> Floats:
    """A count stands for so many powers of ten."""
    if isinstance(given, Integral):
        return np.logspace(first, last, int(given))
    return np.array(given, np.float64)


def _accuracies(coef: Floats, X: Matrix, y: Any, classes: np.ndarray, weights: Any) -> Floats:
    """Of all the fits of a fold. A scorer would take longer to check its input than they took."""
    right = np.empty((*coef.shape[:2], len(y)))
    for at in np.ndindex(coef.shape[:2]):
        scores = X @ coef[at][:, 1:].T + coef[at][:, 0]
        right[at] = classes[winners(scores[:, 0] if len(classes) == 2 else scores)] == y
    if weights is not None and not np.any(weights):
        raise InputError("A fold has no test row whose weight is above zero.")
    return np.average(right, axis=-1, weights=weights)
