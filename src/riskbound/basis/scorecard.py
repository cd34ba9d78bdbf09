"""`Scorecard`: logistic regression on monotone bins, rounded to whole points."""

import math
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq
from scipy.special import expit, logit
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from riskbound.basis.bins import BinBasis
from riskbound.design.parts import by_partition, refuse_partitions
from riskbound.models.inputs import counted_rows, read_targets
from riskbound.models.linear_scores import AccuracyMixin, LogOddsMixin, winners
from riskbound.models.logistic import LogisticRegression
from riskbound.runtime.arrays import Floats, Ints, Matrix
from riskbound.runtime.errors import InputError
from riskbound.runtime.notices import listed
from riskbound.runtime.sklearn_compat import Interval, validate_data

_ACCEPTED: dict[str, Any] = {"accept_sparse": "csr", "ensure_all_finite": "allow-nan"}
_POSITIVE = [Interval(Real, 0, None, closed="neither")]
_PRIOR_ROWS = 1.0  # Of the rarer class, added to each bin at the overall odds.


class Scorecard(LogOddsMixin, AccuracyMixin, BaseEstimator):
    """Whole points for each bin of each column, which add up to a score. More points are safer.

    Each column is cut into monotone bins, and NaN has a bin of its own. A logistic regression on
    the bins' weights of evidence then sets the points, without any column whose points would run
    against its own evidence. The rounded points are the model: the probabilities follow from them.

    For a table, put `TableEncoder(standardise=False)` first, so that the cuts are in its own units.

    Parameters
    ----------
    C : float, default=1.0
        As in `LogisticRegression`.
    base : float, default=600
        The score at which the odds against the event are `odds` to 1.
    odds : float, default=50
    double : float, default=20
        The points that double those odds.
    event : label, optional
        The class that a low score warns of. By default it is the rarer of the two.
    n_bins : int, default=8
    min_share : float, default=0.03
        As in `BinBasis`.

    Attributes
    ----------
    bins_ : BinBasis
    points_ : list of arrays of int
        For each column, by bin. The last is for a gap, and is 0 if `fit` met none.
    base_points_ : int
        What every row starts with.
    event_, classes_, n_features_in_, feature_names_in_
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **dict.fromkeys(("C", "odds", "double"), _POSITIVE),
        "base": [Interval(Real, None, None, closed="neither")],
        "n_bins": [Interval(Integral, 2, None, closed="left")],
        "min_share": [Interval(Real, 0, 0.5, closed="both")],
    }

    def __init__(
        self,
        C: float = 1.0,
        *,
        base: float = 600,
        odds: float = 50,
        double: float = 20,
        event: Any = None,
        n_bins: int = 8,
        min_share: float = 0.03,
    ) -> None:
        self.C = C
        self.base = base
        self.odds = odds
        self.double = double
        self.event = event
        self.n_bins = n_bins
        self.min_share = min_share

    def fit(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        self._validate_params()
        refuse_partitions(self, X)
        X, labels = validate_data(self, X, y, **_ACCEPTED)
        targets = read_targets(labels, sample_weight, None)
        X, weights, self.classes_ = counted_rows(X, targets), targets.weights, targets.classes
        weights = weights / min(1.0, weights.mean())  # Or shares of 1 would be too few for any bin.
        self.bins_ = BinBasis(self.n_bins, monotone=True, min_share=self.min_share)
        self.bins_._choose_for(X, targets.labels, weights).n_features_in_ = X.shape[1]
        event = self._event(np.bincount(targets.labels, weights))
        self.event_ = self.classes_.tolist()[event]
        is_safe, bins = targets.labels != event, self.bins_._bins(X).T
        evidence = [
            _weights_of_evidence(each, is_safe, weights, len(cuts) + 2)
            for each, cuts in zip(bins, self.bins_.cuts_, strict=True)
        ]
        features = np.transpose([table[each] for table, each in zip(evidence, bins, strict=True)])
        slopes, unit = self._slopes(features, is_safe, weights), self._unit
        self.points_ = [
            np.round(unit * slope * table).astype(np.int64)
            for slope, table in zip(slopes, evidence, strict=True)
        ]
        # The intercept is fitted last, so that it makes up for the rounding.
        odds = sum(table[each] for table, each in zip(self.points_, bins, strict=True)) / unit
        self.base_points_ = round(self._even + unit * _intercept(odds, is_safe, weights))
        return self

    @by_partition
    def points(self, X: Matrix) -> Ints:
        """Each row's score."""
        return self._points_by_column(X).sum(axis=1) + self.base_points_

    @by_partition
    def decision_function(self, X: Matrix) -> Floats:
        """The log odds of `classes_[1]`."""
        return (self.points(X) - self._even) * self._slope

    @by_partition
    def predict(self, X: Matrix) -> np.ndarray:
        scores = self.decision_function(X)
        return self.classes_[winners(scores)]

    @property
    def _unit(self) -> float:
        """The points in one unit of log odds."""
        return self.double / math.log(2)

    @property
    def _even(self) -> float:
        """The score at even odds."""
        return self.base - self.double * math.log2(self.odds)

    @property
    def _slope(self) -> float:
        """What a point adds to the log odds of `classes_[1]`."""
        return (-1 if self.event_ == self.classes_[1] else 1) / self._unit

    def _points_by_column(self, X: Matrix) -> Ints:
        check_is_fitted(self)
        bins = self.bins_._bins(validate_data(self, X, reset=False, **_ACCEPTED)).T
        return np.transpose([table[each] for table, each in zip(self.points_, bins, strict=True)])

    def _event(self, totals: np.ndarray) -> int:
        classes = self.classes_.tolist()
        if self.event is None:
            return int(totals[1] <= totals[0])
        if self.event not in classes:
            raise InputError(f"The event {self.event!r} is not among {listed(classes)}.")
        return classes.index(self.event)

    def _slopes(self, features: Floats, is_safe: np.ndarray, weights: Floats) -> Floats:
        slopes, kept = np.zeros(features.shape[1]), np.flatnonzero(np.ptp(features, axis=0))
        while len(kept):
            (found,) = LogisticRegression(C=self.C).fit(features[:, kept], is_safe, weights).coef_
            if found.min() >= 0:
                slopes[kept] = found
                break
            kept = kept[found > found.min() / 2]  # The others may turn once the worst have gone.
        return slopes

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.classifier_tags.multi_class = False
        return tags


def _weights_of_evidence(bins: Ints, is_safe: np.ndarray, weights: Floats, count: int) -> Floats:
    """The log odds of each bin less those of all rows, drawn a little towards 0."""
    safe, unsafe = (np.bincount(bins, weights * side, count) for side in (is_safe, ~is_safe))
    prior = _PRIOR_ROWS / min(safe.sum(), unsafe.sum())
    found = np.log((safe / safe.sum() + prior) / (unsafe / unsafe.sum() + prior))
    # The prior moves a small bin further than a large one, which must not undo their order.
    values = found[:-1]
    in_order = np.maximum if values[-1] >= values[0] else np.minimum
    return np.r_[in_order.accumulate(values), found[-1]]


def _intercept(odds: Any, is_safe: np.ndarray, weights: Floats) -> float:
    """The shift of these log odds at which the mean prediction is the observed rate."""
    rate = np.average(is_safe, weights=weights)
    reach = np.abs(odds).max() + abs(logit(rate)) + 1
    return brentq(
        lambda shift: np.average(expit(odds + shift), weights=weights) - rate, -reach, reach
    )
