"""From scores to labels and probabilities, and from `coef_` and `intercept_` to scores."""

from typing import Any

import numpy as np
from scipy.sparse import issparse
from scipy.special import expit, log_expit, log_softmax, softmax
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags

from riskbound.design.coordinates import Coordinates
from riskbound.design.parts import by_partition
from riskbound.models.absent_classes import widened_scores
from riskbound.models.inputs import scoring_data
from riskbound.models.precision import in_precision_of
from riskbound.models.scoring import score
from riskbound.runtime.arrays import Bools, Floats, Matrix, dense
from riskbound.runtime.threads import spans

_BLOCK_VALUES = 2**16  # Float32 rows are widened a block at a time, which stays in the cache.


def linear_scores(model: Any, X: Matrix) -> Floats:
    """X·coef_ᵀ + intercept_, for dense or sparse X and `coef_`."""
    X, slopes = scoring_data(model, X), model.coef_.T.astype(np.float64, copy=False)
    if X.dtype == np.float32 and not issparse(X) and X.size > _BLOCK_VALUES:
        blocks = spans(len(X), max(64, _BLOCK_VALUES // X.shape[1]))
        products = np.concatenate([X[block] @ slopes for block in blocks])
    else:
        products = dense(X @ slopes)
    return in_precision_of(products + model.intercept_, X, model.coef_)


def keep_coefficients(model: Any, design: Coordinates, coef: Floats) -> None:
    """Set `coef_` and `intercept_` from coefficients in the order of the design's columns."""
    model.coef_ = np.ascontiguousarray(coef[:, design.slopes])
    model.intercept_ = coef[:, 0].copy() if design.intercept else np.zeros(len(coef))


def winners(scores: Floats) -> np.ndarray:
    """The position of the class that each row's score, or row of scores, favours."""
    return (scores > 0).astype(np.intp) if scores.ndim == 1 else scores.argmax(axis=1)


def keeping_winner(probabilities: Floats, scores: Floats) -> Floats:
    """Where rounding has tied classes whose scores differ, give the winner one more last bit."""
    best = winners(scores)
    if len(tied := (probabilities.argmax(axis=1) != best).nonzero()[0]):
        probabilities[tied, best[tied]] = np.nextafter(probabilities[tied].max(axis=1), 1)
    return probabilities


class AccuracyMixin(ClassifierMixin):
    def score(self, X: Matrix, y: Any, sample_weight: Any = None) -> float:
        """The share of the rows that `predict` gets right."""
        return score(self, super().score, X, y, sample_weight)


class LinearScoresMixin(AccuracyMixin):
    """A classifier with `classes_`, `coef_` and `intercept_`. Two classes share one score."""

    classes_: np.ndarray
    coef_: Matrix
    intercept_: Floats

    @by_partition
    def decision_function(self, X: Matrix) -> Floats:
        """The score of `classes_[1]`, or with more classes a score for each."""
        scores = linear_scores(self, X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    @by_partition
    def predict(self, X: Matrix) -> np.ndarray:
        """The class that `decision_function` favours, for each row."""
        scores = self.decision_function(X)
        return self.classes_[winners(scores)]

    def _become_constant(self: Any) -> None:
        self.coef_, self.intercept_ = np.zeros((1, self.n_features_in_)), np.zeros(1)

    def _make_room(self, present: Bools) -> None:
        coef = np.c_[self.intercept_, self.coef_]
        coef = widened_scores(coef, present, hasattr(self, "predict_proba"))
        self.intercept_, self.coef_ = coef[:, 0].copy(), coef[:, 1:].copy()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class LogOddsMixin:
    """A classifier whose scores are log odds, or log probabilities but for a constant."""

    @by_partition
    def predict_proba(self: Any, X: Matrix) -> Floats:
        """The probability of each class, in the order of `classes_`."""
        scores = self.decision_function(X)
        probabilities = expit(_both(scores)) if scores.ndim == 1 else softmax(scores, axis=1)
        return keeping_winner(probabilities, scores)

    @by_partition
    def predict_log_proba(self: Any, X: Matrix) -> Floats:
        """The logarithm of `predict_proba`, accurate even where that rounds to 0."""
        scores = self.decision_function(X)
        return log_expit(_both(scores)) if scores.ndim == 1 else log_softmax(scores, 1)


def _both(scores: Floats) -> Floats:
    """The log odds of each of two classes."""
    return np.column_stack((-scores, scores))
