"""`CertifiedClassifier`."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.exceptions import FitFailedWarning
from sklearn.utils import Tags, check_random_state, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from riskbound.certification.certificate import UNWEIGHTED, Certificate
from riskbound.certification.data.fingerprint import Hashes, hash_inputs
from riskbound.certification.data.rows import count_rows, take_columns, take_rows
from riskbound.certification.explaining.reasons import Reasons, event_of
from riskbound.certification.fitting.in_memory import search_rows
from riskbound.certification.fitting.partitioned import search_parts
from riskbound.certification.fitting.task import Searched
from riskbound.certification.settings import check_fit_arguments, check_partitioned, check_settings
from riskbound.certification.wrappers.base import if_inner_has
from riskbound.certification.wrappers.lookup import encoder_of, only_transforms, operating_point
from riskbound.design.parts import by_partition, is_partitioned
from riskbound.models.scoring import score
from riskbound.runtime.arrays import Ints
from riskbound.runtime.errors import InputError
from riskbound.tables.drift import unwatched
from riskbound.tables.encoder import TableEncoder
from riskbound.tables.layout import Layout

_FEWEST_RELABELLED, _MOST_RELABELLED = 20, 20_000  # Rows, and rows times classes.


class CertifiedClassifier(MetaEstimatorMixin, ClassifierMixin, BaseEstimator):
    """Choose a classifier, and bound its error on new rows.

    By default `fit` holds out a random part of the rows, chooses and fits a model on the rest, and
    tests it once. The candidates are logistic regressions on richer and richer bases, so the model
    gives probabilities and holds no training row. Put all preprocessing in `estimator`: whatever
    was learned from all rows beforehand voids the bound.

    Parameters
    ----------
    estimator : classifier, pipeline or transformer, optional
        From any library that follows scikit-learn. A transformer is followed by the built-in
        candidates of `family`. The default is `TableEncoder()`.
    param_grid : dict or list of dicts, optional
        As in `GridSearchCV`.
    method : str, default="holdout"
        "vc", "occam", "compression" and "pac-bayes" train on all rows. "disagreement" refits on
        all rows, and needs unlabelled ones. "none" chooses by cross-validation, with no bound.
    selection : {"validation", "bound"}, optional
        "validation" chooses on folds of the training part, by log loss or by `cost`, and gives the
        winner the whole risk. "bound" keeps the candidate with the least bound. The default is
        "validation" for the built-in candidates under "holdout", and otherwise "bound".
    confidence : float, default=0.95
    holdout : float, default=0.2
        The share of rows held out by "holdout" and "disagreement".
    set_aside : float, optional
        For the methods that train on all rows: the share from which preprocessing is learned, and
        which the bound does not count. By default 0.15 for the built-in candidates, and else 0.
    prior : "simplest-first" or a weight for each candidate, optional
        How the risk 1 − `confidence` is shared out; equally by default. "simplest-first" favours
        the values that come early in the grid's lists.
    cost : dict, optional
        The prices of a false negative and a false positive, as `{"fn": 10, "fp": 1}`. They set
        the threshold, and the choice is then by the mean cost or its bound.
    require : dict, optional
        A rate to certify, as `{"recall": 0.9}`, which sets the threshold. "recall", "fpr" and
        "precision" are of the `positive` class. With "answered-error", `predict` gives None where
        the model is unsure. With "coverage", `predict_set` gives a set of classes for each row.
    positive : label, optional
        The class that `cost` or `require` calls positive. It may be left out if the labels are 0
        and 1. It is also the class that a scorecard warns of.
    budget : float or str, optional
        Seconds, or a time such as "5m", after which the best so far is kept.
    family : str, default="auto"
        The built-in candidates: "logistic", "svm", "linear-svm", "lda", "qda", "least-squares",
        "delta-rule" or "scorecard". "additive" adds splines to the first, and "auto" adds
        interactions and a kernel too.
    points : dict, optional
        A scorecard's scale, as `{"base": 600, "odds": 50, "double": 20}`. See `Scorecard`.
    probability : bool, default=False
        Make every built-in candidate give probabilities.
    independent : bool, default=False
        Take the rows for independent draws. By default the split allows for copied rows, for an
        identifier that repeats, and for an order in time.
    random_state : int, RandomState or None, default=0
        Seeds the split, together with the rows. Trying several seeds and keeping the best voids
        the bound.

    Attributes
    ----------
    certificate_ : Certificate, or None for the method "none"
    best_estimator_, best_params_
    results_ : list of dicts
        For each candidate: `params`, `weight`, `status`, `errors`, `empirical_risk`,
        `confidence_term`, `bound` and `failure`, and under validation `log_loss`.
    selection_ : str
        How the choice was made.
    random_state_ : int
        The seed that repeats the split.
    classes_, n_features_in_, feature_names_in_
        Those of `best_estimator_`.
    """

    def __init__(
        self,
        estimator: Any = None,
        param_grid: Any = None,
        *,
        method: str = "holdout",
        confidence: float = 0.95,
        holdout: float = 0.2,
        set_aside: float | None = None,
        prior: Any = None,
        cost: dict[str, float] | None = None,
        positive: Any = None,
        budget: float | str | None = None,
        family: str = "auto",
        probability: bool = False,
        random_state: Any = 0,
        independent: bool = False,
        selection: str | None = None,
        points: dict[str, float] | None = None,
        require: dict[str, float] | None = None,
    ) -> None:
        self.estimator = estimator
        self.param_grid = param_grid
        self.method = method
        self.confidence = confidence
        self.holdout = holdout
        self.set_aside = set_aside
        self.prior = prior
        self.cost = cost
        self.positive = positive
        self.budget = budget
        self.family = family
        self.probability = probability
        self.random_state = random_state
        self.independent = independent
        self.selection = selection
        self.points = points
        self.require = require

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        X_unlabelled: Any = None,
        time: Any = None,
        by: Any = None,
    ) -> Self:
        """Choose and certify.

        `sample_weight` goes to the last step's `fit`; the bound is for unweighted error. Rows with
        equal `groups` stay on one side of the split. With `time`, a column's name or a date or
        number for each row, the latest rows are held out. `X_unlabelled` is for "disagreement".
        `by` divides the held-out rows into segments, as in `observe`. It changes no model.
        """
        return self._fit(X, y, sample_weight, groups, time, X_unlabelled, by=by)

    def _fit(
        self,
        X: Any,
        y: Any,
        weights: Any,
        groups: Any,
        time: Any,
        unlabelled: Any,
        importance: bool = False,
        notices: Sequence[str] = (),
        by: Any = None,
    ) -> Self:
        """A report wants the `importance` of each column, which is too slow to find every time.

        `notices` are those of reading the file.
        """
        check_settings(self)
        check_fit_arguments(self.method, *(each is not None for each in (groups, time, unlabelled)))
        seed = _as_seed(self.random_state)
        if is_partitioned(X):
            check_partitioned(self.method, groups is not None)
            found = search_parts(self, X, y, weights, time, seed, importance, by)
        else:
            found = search_rows(self, X, y, weights, groups, time, unlabelled, seed, importance, by)
        self._keep(found, seed, weights is not None, notices)
        _warn_of(found)
        return self

    def _given_estimator(self) -> Any:
        return TableEncoder() if self.estimator is None else self.estimator

    def _preprocessing(self) -> Any:
        """What comes before the built-in candidates. None if the user has given their own."""
        estimator = self._given_estimator()
        return estimator if only_transforms(estimator) and not self.param_grid else None

    def _selection(self) -> str:
        is_default = self.method == "holdout" and self._preprocessing() is not None
        is_default |= self.require is not None
        return self.selection or ("validation" if is_default or self.method == "none" else "bound")

    def _keep(self, found: Searched, seed: int, weighted: bool, notices: Sequence[str]) -> None:
        plan, winner, groups = found.outcome.plan, found.outcome.winner, found.groups
        self.best_estimator_, self.best_params_ = winner.model, plan.params[winner.index]
        self.classes_ = getattr(winner.model, "classes_", np.array(found.classes))
        self.results_, self.random_state_ = found.outcome.results, seed
        self.selection_ = self._selection()
        of_columns = getattr(encoder_of(winner.model), "notices_", ())
        self._findings = tuple(dict.fromkeys([*notices, *found.findings, *of_columns]))
        self.certificate_ = _completed(found, weighted, self._findings)
        self._template = clone(plan.estimator)  # What the `params` of `results_` apply to.
        self._labels, self._n_rows, self._n_fitted = found.classes, found.n_rows, found.n_fitted
        self._fingerprint, self._groups = found.fingerprint, groups and groups.hashes()
        self._group_column = groups and groups.column  # Where they were found, if not given.
        self._evidence, self._kernel_columns = found.evidence, found.kernel_columns
        self._profile, self._reference = found.profile, found.reference
        if self.certificate_ is not None:
            self.certificate_ = found.evidence.added_to(self.certificate_, event_of(self))
        # The command line notes here how its file was read, and how to repeat the fit.
        self._layout: Layout | None = None
        self._provenance: dict[str, Any] | None = None

    @by_partition
    def predict(self, X: Any) -> np.ndarray:
        X = self._model_input(X)
        return self.best_estimator_.predict(X)

    @if_inner_has("predict_proba", "best_estimator_")
    @by_partition
    def predict_proba(self, X: Any) -> np.ndarray:
        X = self._model_input(X)
        return self.best_estimator_.predict_proba(X)

    @if_inner_has("predict_log_proba", "best_estimator_")
    @by_partition
    def predict_log_proba(self, X: Any) -> np.ndarray:
        X = self._model_input(X)
        return self.best_estimator_.predict_log_proba(X)

    @if_inner_has("decision_function", "best_estimator_")
    @by_partition
    def decision_function(self, X: Any) -> np.ndarray:
        X = self._model_input(X)
        return self.best_estimator_.decision_function(X)

    @available_if(lambda self: isinstance(self.require, Mapping) and "coverage" in self.require)
    @by_partition
    def predict_set(self, X: Any) -> np.ndarray:
        """With a required coverage: by row and class, whether the class is in the row's set."""
        X = self._model_input(X)
        return self.best_estimator_.predict_set(X)

    def reasons(self, X: Any, count: int = 3, *, of: Any = None) -> np.ndarray:
        """For each row, the names of the `count` columns that most raised its score, or None.

        The score is that of the class `of`. With two classes the default is the positive or the
        rarer one, and with more it is each row's predicted class. A column raises a score by what
        it adds beyond its average over the training rows.
        """
        check_is_fitted(self)
        return Reasons.of(self, count, of)(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the rows that `predict` gets right."""
        if point := operating_point(self):
            return point.score(self._model_input(X), y, sample_weight)
        return score(self, super().score, X, y, sample_weight)

    @property
    def n_features_in_(self) -> int:
        width = self.best_estimator_.n_features_in_
        return width if self._kernel_columns is None else self._n_rows

    @property
    def feature_names_in_(self) -> np.ndarray:
        return self.best_estimator_.feature_names_in_

    def _model_input(self, X: Any) -> Any:
        """A precomputed kernel has a column for each row given to `fit`, held out or not."""
        check_is_fitted(self)
        if self._kernel_columns is None:
            return X
        if np.shape(X)[1:] != (self._n_rows,):
            raise InputError(
                f"The kernel needs a column for each of the {self._n_rows} rows given to fit, "
                f"but has the shape {np.shape(X)}."
            )
        return take_columns(X, self._kernel_columns)

    def _hash_rows(self, X: Any, codes: Ints) -> Hashes:
        return hash_inputs(self.best_estimator_, self._model_input(X), codes)

    def _refuse_seen(self, X: Any, truth: Ints) -> None:
        """Raise `SeenRowsError` for rows that `fit` was given, under these labels or others."""
        self._fingerprint.refuse_seen(self._hash_rows(X, truth))
        self._refuse_relabelled(X)

    def _refuse_relabelled(self, X: Any) -> None:
        self._fingerprint.refuse_relabelled(self._hash_under_each_label(X))

    def _hash_under_each_label(self, X: Any) -> Hashes:
        """Of a sample of the rows, with a column for each label."""
        n_classes = len(self._labels)
        most = max(_FEWEST_RELABELLED, _MOST_RELABELLED // n_classes)
        rows = np.random.default_rng(0).permutation(count_rows(X))[:most]
        labels = np.tile(np.arange(n_classes), len(rows))
        with unwatched():  # What is odd about these rows has been said.
            hashes = self._hash_rows(take_rows(X, rows.repeat(n_classes)), labels)
        return hashes.reshape(len(rows), n_classes)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self._given_estimator()).input_tags
        return tags


def _as_seed(random_state: Any) -> int:
    if isinstance(random_state, Integral):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31))


def _completed(found: Searched, weighted: bool, findings: tuple[str, ...]) -> Certificate | None:
    """The method's certificate, with what is true of the rows whatever the method."""
    if (certificate := found.outcome.certificate) is None:
        return None
    details = certificate.details | {"repeated_share": min(found.fingerprint.repeated_share, 1.0)}
    assumptions = certificate.assumptions + (UNWEIGHTED,) * weighted
    return replace(certificate, details=details, assumptions=assumptions, findings=findings)


def _warn_of(found: Searched) -> None:
    results, winner = found.outcome.results, found.outcome.winner
    if failures := [result["failure"] for result in results if result["failure"]]:
        message = f"{len(failures)} of {len(results)} candidates failed. The first: "
        warnings.warn(message + failures[0], FitFailedWarning, stacklevel=4)
    for notice in winner.notices:  # The losers' warnings say nothing about the model kept.
        warnings.warn(notice.message, stacklevel=4)
