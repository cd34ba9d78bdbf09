"""Mistakes that cost different amounts: the threshold that they call for, and their bound."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import StratifiedKFold
from sklearn.utils import get_tags

from riskbound.basis.scorecard import Scorecard
from riskbound.certification.certificate import holdout_bound
from riskbound.certification.data.rows import take_columns, take_rows, weight_arguments
from riskbound.certification.wrappers.base import Wrapper
from riskbound.models.logistic import LogisticRegression
from riskbound.models.svc import SVC
from riskbound.runtime.arrays import Floats, Ints
from riskbound.runtime.errors import InputError
from riskbound.runtime.notices import listed
from riskbound.tables.parsing.matching import match_levels

_FOLDS = 3
_OBVIOUS_POSITIVE = ([0, 1], [-1, 1])  # False and True equal the first.


@dataclass(frozen=True)
class Costs:
    false_negative: float
    false_positive: float
    positive: Any

    @classmethod
    def of(cls, cost: Any, positive: Any, classes: Sequence[Any]) -> Self:
        """From a `cost` that has passed `check_cost`, and a label that may be spelt otherwise."""
        if len(classes) != 2:
            raise InputError(
                f"Costs of false negatives and false positives need two classes, and there are "
                f"{len(classes)}. Merge classes, or weigh them with class_weight."
            )
        return cls(float(cost["fn"]), float(cost["fp"]), positive_class(positive, classes))

    def at_stake(self, labels: np.ndarray) -> Floats:
        """What it costs to get each of these labels wrong."""
        return np.where(labels == self.positive, self.false_negative, self.false_positive)

    def bound(
        self, details: Mapping[str, Any], rows: int, confidence: float, weight: float
    ) -> float:
        """Each kind of mistake is binomial among all the rows, and gets half of the risk."""
        missed = holdout_bound(details["false_negatives"], rows, confidence, weight / 2)
        raised = holdout_bound(details["false_positives"], rows, confidence, weight / 2)
        return self.false_negative * missed + self.false_positive * raised

    def details(self, errors: Ints, rows: Ints, classes: Sequence[Any]) -> dict[str, Any]:
        """From the errors and the rows of each class."""
        positive = np.array([label == self.positive for label in classes])
        stakes = np.where(positive, self.false_negative, self.false_positive) / rows.sum()
        return {
            "positive": self.positive,
            "false_negative_cost": self.false_negative,
            "false_positive_cost": self.false_positive,
            "false_negatives": int(errors @ positive),
            "false_positives": int(errors @ ~positive),
            "mean_cost": float(stakes @ errors),
            "guessing_cost": float(min(stakes * rows @ positive, stakes * rows @ ~positive)),
        }


def positive_class(positive: Any, classes: Sequence[Any]) -> Any:
    if positive is None and list(classes) not in _OBVIOUS_POSITIVE:
        raise InputError(
            f"Say which class is the positive one, with positive= or --positive: {listed(classes)}."
        )
    return classes[1] if positive is None else class_named(positive, classes)


def class_named(positive: Any, classes: Sequence[Any]) -> Any:
    (position,) = match_levels([positive], list(classes))
    if position < 0:
        raise InputError(
            f"The positive class {positive!r} is not among the labels: {listed(classes)}."
        )
    return classes[position]


def check_cost(cost: Any) -> None:
    has_keys = isinstance(cost, Mapping) and set(cost) == {"fn", "fp"}
    if not (has_keys and all(map(_is_price, cost.values()))):
        raise InputError(
            "cost needs a positive price for a false negative and for a false positive, as in "
            f"{{'fn': 10, 'fp': 1}} or --cost fn=10,fp=1, not {cost!r}."
        )


def _is_price(value: Any) -> bool:
    return isinstance(value, Real) and 0 < float(value) < math.inf


class Thresholded(Wrapper):
    """A two-class `estimator`, cut where the expected cost is least. Probabilities are its own."""

    def __init__(self, estimator: Any, costs: Costs) -> None:
        self.estimator = estimator
        self.costs = costs

    def fit(self, X: Any, y: np.ndarray, sample_weight: Floats | None = None) -> Self:
        arguments = weight_arguments(self.estimator, sample_weight)
        return self.adopt(clone(self.estimator).fit(X, y, **arguments), X, y, arguments)

    def adopt(self, fitted: Any, X: Any, y: np.ndarray, fit_arguments: dict[str, Any]) -> Self:
        """Set the threshold for `estimator` as it was fitted on these rows."""
        self.estimator_, self.classes_ = fitted, fitted.classes_
        if _gives_log_odds(fitted):
            first, second = self.costs.at_stake(self.classes_)
            self.threshold_ = math.log(first / second)
            return self
        if np.unique(y, return_counts=True)[1].min() < _FOLDS:
            scores = _scores(fitted, X)
        else:  # Scores on a model's own training rows are too sure.
            scores = _out_of_fold_scores(self.estimator, X, y, fit_arguments)
        savings = self.costs.at_stake(y) * np.where(y == self.classes_[1], 1, -1)
        self.threshold_ = _cheapest_cut(scores, savings)
        return self

    def decision_function(self, X: Any) -> Floats:
        return _scores(self.estimator_, X) - self.threshold_

    def predict(self, X: Any) -> np.ndarray:
        return self.classes_[(self.decision_function(X) > 0).astype(int)]


def threshold_work(fitted: Any) -> int:
    """What a kernel machine and its threshold cost together, in fits of the machine alone.

    Each of k folds takes (k − 1) / k of the support vectors against every row.
    """
    return 1 if _gives_log_odds(fitted) else _FOLDS


def _gives_log_odds(fitted: Any) -> bool:
    if type(fitted) is Scorecard:
        return True
    gives_chances = type(fitted) in (LogisticRegression, SVC) and hasattr(fitted, "predict_proba")
    return gives_chances and fitted.class_weight is None


def _scores(fitted: Any, X: Any) -> Floats:
    for method in ("decision_function", "predict_proba"):
        if hasattr(fitted, method):
            output = getattr(fitted, method)(X)
            return output[:, -1] if np.ndim(output) == 2 else output
    raise InputError(
        f"Costs move a threshold, and {fitted!r} has neither decision_function nor predict_proba."
    )


def _out_of_fold_scores(estimator: Any, X: Any, y: np.ndarray, weights: dict[str, Any]) -> Floats:
    """`cross_val_predict` renumbers the labels, which would put class weights on other classes."""
    scores = np.empty(len(y))
    for training, judged in StratifiedKFold(_FOLDS, shuffle=True, random_state=0).split(y, y):
        inputs = take_columns(X, training) if get_tags(estimator).input_tags.pairwise else X
        arguments = {name: values[training] for name, values in weights.items()}
        fitted = clone(estimator).fit(take_rows(inputs, training), y[training], **arguments)
        scores[judged] = _scores(fitted, take_rows(inputs, judged))
    return scores


def _cheapest_cut(scores: Floats, savings: Floats) -> float:
    """The threshold such that the rows above it save the most, midway between two scores."""
    levels, codes = np.unique(scores, return_inverse=True)
    forgone = np.r_[0, np.cumsum(np.bincount(codes, savings))]
    reach = (levels[-1] - levels[0]) or 1.0
    edges = np.r_[levels[0] - reach, levels, levels[-1] + reach]
    cut = forgone.argmin()
    return float((edges[cut] + edges[cut + 1]) / 2)
