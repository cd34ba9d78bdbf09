"""A required rate, and the classifier that flags, abstains or gives sets so as to meet it.

Each kind compares one score with a threshold: that of the positive class, the highest, or that of
each class. A class's score is its probability if the model has one, and else `decision_function`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import logit
from sklearn.utils.metaestimators import available_if

from riskbound.certification.data.rows import as_labels, count_rows, place_labels
from riskbound.certification.rates import ANSWERS, FLAGS, RATES, SETS, kind_of, read_targets
from riskbound.certification.wrappers.base import Wrapper, if_inner_has, safe_from
from riskbound.certification.wrappers.costs import positive_class
from riskbound.design.parts import by_partition
from riskbound.design.pieces import take
from riskbound.models.one_vs_one import votes
from riskbound.models.scoring import score
from riskbound.runtime.arrays import Bools, Floats, Ints
from riskbound.runtime.errors import InputError
from riskbound.runtime.nesting import core

ABSTAINED = -1
_LARGEST = 1e300  # So that a threshold can lie beyond an infinite score.


class Scored(NamedTuple):
    """All that a threshold needs of some labelled rows. A class is a position in a list."""

    score: Floats
    truth: Ints
    above: Ints  # What is predicted if the score reaches the threshold.
    below: Ints
    by_class: Floats  # For sets, every class's score. Otherwise it has no columns.

    def take(self, rows: Ints) -> "Scored":
        return Scored(*take(self, rows))

    def predicted(self, threshold: float) -> Ints:
        return np.where(self.score >= threshold, self.above, self.below)

    def outcomes(self, name: str, threshold: float) -> tuple[Bools, Bools]:
        """Which rows count towards a rate, and which would be a loss if they did."""
        reaches, is_right = self.score >= threshold, self.above == self.truth
        match name:
            case "recall":
                return is_right, ~reaches
            case "fpr":
                return ~is_right, reaches
            case "precision" | "answered-error":
                return reaches, ~is_right
        return np.ones(len(reaches), bool), ~reaches

    def losses(self, name: str, threshold: float) -> Bools:
        counts, is_loss = self.outcomes(name, threshold)
        return is_loss[counts]


@dataclass(frozen=True)
class Requirement:
    targets: dict[str, float]  # As `read_targets` returns them.
    positive: Any

    @classmethod
    def of(cls, require: Any, positive: Any, classes: Sequence[Any]) -> Self:
        targets = read_targets(require)
        return cls(targets, positive_class(positive, classes) if targets.keys() & FLAGS else None)

    @property
    def name(self) -> str:
        """Of the rate that sets the threshold."""
        return next(iter(self.targets))

    @property
    def kind(self) -> tuple[str, ...]:
        return kind_of(self.name)

    @property
    def limit(self) -> float:
        """That rate's target, as a loss."""
        return RATES[self.name].as_loss(self.targets[self.name])

    @property
    def is_monotone(self) -> bool:
        """Whether that rate counts the same rows at every threshold."""
        return self.name not in ("precision", "answered-error")

    def scored(self, classes: Sequence[Any], model: Any, X: Any, truth: Ints) -> Scored:
        return OperatingPoint.around(model, self).scored(X, truth, classes)


class OperatingPoint(Wrapper):
    """A fitted `estimator` with a certified `threshold`. Its probabilities are its own."""

    _hands_on_input = True

    def __init__(
        self, estimator: Any, require: dict[str, float], positive: Any, threshold: float
    ) -> None:
        self.estimator = estimator
        self.require = require
        self.positive = positive
        self.threshold = threshold

    @classmethod
    def around(
        cls, fitted: Any, asked: Requirement, threshold: float = np.inf, classes: Any = None
    ) -> Self:
        """The `classes` are for a model that does not list its own."""
        point = cls(fitted, dict(asked.targets), asked.positive, threshold)
        point.classes_ = np.asarray(getattr(fitted, "classes_", classes))
        return point

    @property
    def estimator_(self) -> Any:
        return self.estimator

    @estimator_.setter
    def estimator_(self, fitted: Any) -> None:
        self.estimator = fitted

    @property
    def requirement(self) -> Requirement:
        return Requirement(self.require, self.positive)

    @property
    def has_probabilities(self) -> bool:
        return hasattr(self.estimator, "predict_proba")

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        raise InputError(
            "A threshold is certified for the model as it was fitted. Fit that model again, and "
            "then certify it again."
        )

    @by_partition
    def predict(self, X: Any) -> np.ndarray:
        """None where the model abstains."""
        positions = self.positions(self.class_scores(X))
        if self.requirement.kind == ANSWERS:
            return np.array([*self.classes_.tolist(), None], object)[positions]
        return self.classes_[positions]

    @available_if(lambda self: self.requirement.kind == SETS)
    @by_partition
    def predict_set(self, X: Any) -> Bools:
        """By row and class, whether the class is in the row's set."""
        return self.class_scores(X) >= self.threshold

    @if_inner_has("decision_function")
    @by_partition
    def decision_function(self, X: Any) -> Floats:
        """If one of two classes is flagged, it is moved so that its sign gives the prediction."""
        if self.positive is None or len(self.classes_) > 2:
            return self.estimator.decision_function(X)
        scale = _log_odds if self.has_probabilities else np.asarray
        excess = scale(self.class_scores(X)[:, self._position]) - scale(self.threshold)
        return excess if self._position else -excess

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the rows that `predict` gets right, which an abstention is not."""

        def accuracy(X: Any, y: Any, weights: Any) -> float:
            return float(
                np.average(self.predict(X) == as_labels(y, count_rows(X)), weights=weights)
            )

        return score(self, accuracy, X, y, sample_weight)

    def class_scores(self, X: Any) -> Floats:
        """By row and class. A score that is not a number reaches no threshold."""
        model, n_classes = self.estimator, len(self.classes_)
        method = "predict_proba" if self.has_probabilities else "decision_function"
        if not hasattr(model, method):
            raise InputError(
                f"A required rate needs scores to set a threshold on, and {model!r} has neither "
                "predict_proba nor decision_function."
            )
        scores: Floats = np.asarray(getattr(model, method)(safe_from(model, X)), np.float64)
        scores = scores.reshape(len(scores), -1)
        shape = getattr(core(model, third_party=True), "decision_function_shape", None)
        if n_classes == 2 and scores.shape[1] == 1:
            scores = np.c_[self.has_probabilities - scores, scores]
        elif shape == "ovo" and not self.has_probabilities:
            scores = votes(scores, n_classes)
        if scores.shape != (count_rows(X), n_classes):
            raise InputError(
                f"{method} must return a score for each row and each of the {n_classes} classes, "
                f"not the shape {scores.shape}."
            )
        return np.where(np.isnan(scores), -np.inf, scores.clip(-_LARGEST, _LARGEST))

    def positions(self, scores: Floats) -> Ints:
        """Of the predictions among `classes_`, from the `class_scores`."""
        return self._scored(scores, np.zeros(len(scores), np.intp)).predicted(self.threshold)

    def scored(self, X: Any, truth: Ints, classes: Sequence[Any]) -> Scored:
        """`truth` is each row's position in `classes`, which may hold more than the model knows."""
        own = place_labels(self.classes_, list(classes))
        scores = np.full((len(truth), len(classes)), -np.inf)
        scores[:, own] = self.class_scores(X)
        return self._scored(scores, truth, classes)

    def _scored(self, scores: Floats, truth: Ints, classes: Sequence[Any] | None = None) -> Scored:
        kind, best = self.requirement.kind, scores.argmax(axis=1)
        nothing = np.empty((len(scores), 0))
        if kind == SETS:
            return Scored(scores[np.arange(len(truth)), truth], truth, best, best, scores)
        if kind == ANSWERS:
            return Scored(scores.max(axis=1), truth, best, np.full_like(best, ABSTAINED), nothing)
        position = self._position if classes is None else list(classes).index(self.positive)
        other = np.delete(scores, position, axis=1).argmax(axis=1)
        flagged, other = np.full_like(best, position), other + (other >= position)
        return Scored(scores[:, position].copy(), truth, flagged, other, nothing)

    @property
    def _position(self) -> int:
        return self.classes_.tolist().index(self.positive)


def _log_odds(chances: Any) -> Floats:
    return logit(np.clip(chances, np.finfo(float).tiny, np.nextafter(1, 0)))
