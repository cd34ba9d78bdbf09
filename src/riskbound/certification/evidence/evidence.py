"""`Evidence`: what a report draws, small enough to keep in a model file."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from riskbound.certification.certificate import Certificate
from riskbound.certification.data.rows import place_labels
from riskbound.certification.evidence.importance import permutation_importance
from riskbound.certification.wrappers.lookup import has_preprocessing, operating_point, safe_from
from riskbound.certification.wrappers.subsampled import Subsampled
from riskbound.design.labels import label_codes
from riskbound.inference.validation import area_under_curve
from riskbound.runtime.arrays import Bools, Floats, Ints
from riskbound.runtime.catching import catching
from riskbound.tables.drift import unwatched

_MOST_CURVES = 50  # For the commonest classes. No plot shows more.
_CURVE_POINTS = 150  # A step is then about two pixels long.
_CALIBRATION_BINS = 10
_FEWEST_IN_A_BIN = 20  # With fewer rows, a bin's observed share says next to nothing.
_MARGIN_BINS = 40
_MARGIN_TAIL = 0.005  # Rows this far out join the end bins, and do not stretch the axis.


@dataclass(frozen=True)
class Evidence:
    """A classifier's record on some labelled rows. It holds counts and curves, never a row.

    Attributes
    ----------
    classes : list
    held_out : bool
        Whether the rows had no part in fitting the classifier.
    confusion : sparse matrix
        Counts, with a row for each true class and a column for each predicted one.
    curves : dict
        By a class's position: "roc" and "precision" as (x, y) arrays for that class against the
        rest, their areas "auc" and "average_precision", and the share of the class that is in the
        "top_tenth" of the rows by its score.
    calibration : dict
        By a class's position, or by None for whichever of many classes is likeliest: the "rows",
        mean "predicted" probability and "hits" of each bin, and the "brier" score.
    margins : dict or None
        The "edges" of a histogram, the "right" and "wrong" rows in each bin, and the "kind" of
        margin: a signed "score", the least one-vs-one score ("duel"), or the true class's
        "lead" over the next.
    importance : dict or None
        See `permutation_importance`. Its "measure" is "auc" or "error".
    """

    classes: list[Any]
    held_out: bool
    confusion: Any
    curves: dict[int, dict[str, Any]] = field(default_factory=dict)
    calibration: dict[int | None, dict[str, Any]] = field(default_factory=dict)
    margins: dict[str, Any] | None = None
    importance: dict[str, Any] | None = None

    @classmethod
    def of(
        cls, fitted: Any, X: Any, truth: Ints, classes: Any, held_out: bool, importance: bool
    ) -> Self:
        """`truth` is each row's position in `classes`, which may hold more than `fitted` knows."""
        if (point := operating_point(fitted)) and point.positive is None:
            fitted = point.estimator  # The record is of the likeliest class, answered or not.
        # Whoever counted the errors on these rows has already heard what is odd about them.
        with catching(), unwatched(), np.errstate(all="ignore"):
            scorer, truth = _Scorer(fitted, classes), np.asarray(truth, np.int64)
            rows = scorer.encoded(X)
            predicted = scorer.predicted(rows)
            chances, scores = scorer.chances(rows), scorer.scores(rows)
            ranks = scores if chances is None or scorer.is_binary(scores) else chances
            return cls(
                scorer.classes,
                bool(held_out),
                _confusion(truth, predicted, len(scorer.classes)),
                _curves(ranks, scorer.own, truth),
                _calibration(chances, scorer.own, truth),
                _margins(scorer, rows, scores, truth, predicted != truth),
                _importance(scorer, X, truth, scores) if importance else None,
            )

    def added_to(self, certificate: Certificate, event: Any) -> Certificate:
        """With how well one of two classes is ranked. That is observed, and not certified."""
        if event is None or not self.held_out or self.classes.index(event) not in self.curves:
            return certificate
        curve = self.curves[self.classes.index(event)]
        ranking = {"event": event, "auc": curve["auc"], "top_tenth": curve["top_tenth"]}
        return replace(certificate, details=certificate.details | {"observed": ranking})

    @property
    def class_rows(self) -> Ints:
        return self.confusion.sum(axis=1)

    @property
    def rows(self) -> int:
        return int(self.confusion.sum())

    @property
    def errors(self) -> int:
        return self.rows - int(self.confusion.trace())


class _Scorer:
    """Any library's classifier, answering in positions among `classes`, or None if it cannot."""

    def __init__(self, fitted: Any, classes: Sequence[Any]) -> None:
        self.fitted, self.head, self.last = fitted, None, fitted
        if has_preprocessing(fitted):  # Encode once for all three outputs.
            self.head, self.last = fitted[:-1], fitted[-1]
        self.classes = classes.tolist() if isinstance(classes, np.ndarray) else list(classes)
        self.own = place_labels(np.asarray(getattr(fitted, "classes_", [])), self.classes)

    def encoded(self, X: Any) -> Any:
        return X if self.head is None else self.head.transform(safe_from(self.head, X))

    def predicted(self, rows: Any) -> Ints:
        predicted = self.last.predict(safe_from(self.last, rows))
        labels, codes = label_codes(np.ravel(predicted))
        return place_labels(labels, self.classes)[codes]

    def chances(self, rows: Any) -> Floats | None:
        return _output(self.last, "predict_proba", rows, len(self.own))

    def scores(self, rows: Any) -> Floats | None:
        """A column for each of the classifier's own classes."""
        machine = self._with_shape("ovr") or self.last
        if len(self.own) != 2:
            return _output(machine, "decision_function", rows, len(self.own))
        scores = _output(machine, "decision_function", rows, 1)
        return None if scores is None else scores * [-1.0, 1.0]

    def pairwise(self, rows: Any) -> Floats | None:
        """A column for each pair of classes, positive where the first wins."""
        pairs = len(self.own) * (len(self.own) - 1) // 2
        return _output(self._with_shape("ovo"), "decision_function", rows, pairs)

    def is_binary(self, scores: Floats | None) -> bool:
        return scores is not None and len(self.own) == 2

    def _with_shape(self, shape: str) -> Any:
        machine = self.last.estimator_ if isinstance(self.last, Subsampled) else self.last
        if len(self.own) < 3 or not hasattr(machine, "decision_function_shape"):
            return None
        machine = copy(machine)
        machine.decision_function_shape = shape
        return machine


def _output(model: Any, method: str, rows: Any, width: int) -> Floats | None:
    try:
        values = np.asarray(getattr(model, method)(safe_from(model, rows)), np.float64)
        values = values.reshape(len(values), width)
    except Exception:  # A certificate needs only labels. It must not fail for want of a plot.
        return None
    return None if np.isnan(values).any() else values


def _confusion(truth: Ints, predicted: Ints, size: int) -> Any:
    return sparse.csr_array((np.ones(len(truth), np.int64), (truth, predicted)), (size, size))


def _curves(ranks: Floats | None, own: Ints, truth: Ints) -> dict[int, dict[str, Any]]:
    if ranks is None:
        return {}
    counts = np.bincount(truth, minlength=own.max() + 1)[own]
    commonest = np.sort(np.argsort(-counts, kind="stable")[:_MOST_CURVES])
    return {
        int(own[j]): _curve(ranks[:, j], truth == own[j])
        for j in commonest
        if 0 < counts[j] < len(truth)
    }


def _curve(scores: Floats, events: Bools) -> dict[str, Any]:
    """Lower the threshold one distinct score at a time. The areas are exact, not thinned."""
    steps = np.unique(-scores, return_inverse=True)[1]
    hits, flagged = np.cumsum(np.bincount(steps, events)), np.cumsum(np.bincount(steps))
    alarms = flagged - hits
    recall, fallout = np.r_[0, hits / hits[-1]], np.r_[0, alarms / alarms[-1]]
    precision = np.r_[hits[0] / flagged[0], hits / flagged]
    return {
        "roc": _thinned(fallout, recall),
        "auc": float(np.trapezoid(recall, fallout)),
        "top_tenth": float(np.interp(len(events) / 10, np.r_[0, flagged], recall)),
        "precision": _thinned(recall, precision),
        "average_precision": float(np.diff(recall) @ precision[1:]),
    }


def _thinned(x: Floats, y: Floats) -> np.ndarray:
    """Points at even distances along the curve, with both its ends."""
    along = np.r_[0, np.cumsum(np.abs(np.diff(x)) + np.abs(np.diff(y)))]
    kept = np.unique(np.searchsorted(along, np.linspace(0, along[-1], _CURVE_POINTS)))
    return np.array([x[kept], y[kept]], np.float32)


def _calibration(chances: Floats | None, own: Ints, truth: Ints) -> dict[int | None, Any]:
    if chances is None:
        return {}
    if len(own) == 2:
        return {int(k): _bins(chances[:, j], truth == k) for j, k in enumerate(own)}
    return {None: _bins(chances.max(axis=1), truth == own[chances.argmax(axis=1)])}


def _bins(chances: Floats, events: Bools) -> dict[str, Any]:
    """Bins of about equally many rows. Rows with one probability stay together."""
    count = np.clip(len(events) // _FEWEST_IN_A_BIN, 1, _CALIBRATION_BINS)
    cuts = np.sort(chances)[np.arange(1, count) * len(events) // count]
    bins = np.unique(np.searchsorted(cuts, chances, side="right"), return_inverse=True)[1]
    rows = np.bincount(bins)
    return {
        "rows": rows,
        "predicted": np.bincount(bins, chances) / rows,
        "hits": np.bincount(bins[events], minlength=len(rows)),
        "brier": float(np.mean(np.square(chances - events))),
    }


def _margins(
    scorer: _Scorer, rows: Any, scores: Floats | None, truth: Ints, wrong: Bools
) -> dict[str, Any] | None:
    """Rows of a class that the classifier never saw have no margin."""
    if scores is None or len(scorer.own) < 2:
        return None
    own = truth[:, None] == scorer.own
    if len(scorer.own) == 2:
        kind, margins = "score", np.where(own, scores, np.inf).min(axis=1)
    elif (pairs := scorer.pairwise(rows)) is not None:
        first, second = np.triu_indices(len(scorer.own), 1)
        as_first = pairs.min(axis=1, where=own[:, first], initial=np.inf)
        as_second = -pairs.max(axis=1, where=own[:, second], initial=-np.inf)
        kind, margins = "duel", np.minimum(as_first, as_second)
    else:
        best_other = scores.max(axis=1, where=~own, initial=-np.inf)
        kind, margins = "lead", scores.max(axis=1, where=own, initial=-np.inf) - best_other
    if not (known := np.isfinite(margins)).any():
        return None
    margins, wrong = margins[known], wrong[known]
    low, high = np.quantile(margins, [_MARGIN_TAIL, 1 - _MARGIN_TAIL])
    step = (max(high, 0) - min(low, 0)) / _MARGIN_BINS or 1.0
    lowest, highest = np.floor(min(low, 0) / step), np.floor(max(high, 0) / step)
    bins = (np.clip(np.floor(margins / step), lowest, highest) - lowest).astype(np.int64)
    edges = np.arange(lowest, highest + 2) * step  # 0 is an edge.
    return {
        "kind": kind,
        "edges": edges,
        "right": np.bincount(bins[~wrong], minlength=len(edges) - 1),
        "wrong": np.bincount(bins[wrong], minlength=len(edges) - 1),
    }


def _importance(
    scorer: _Scorer, X: Any, truth: Ints, scores: Floats | None
) -> dict[str, Any] | None:
    """By the AUC where there is one, since an error rate hardly moves when a class is rare."""
    by_area = scorer.is_binary(scores) and 0 < np.sum(truth == scorer.own[1]) < len(truth)

    def answer(table: Any) -> Any:
        rows = scorer.encoded(table)
        return scorer.last.decision_function(rows).ravel() if by_area else scorer.predicted(rows)

    def loss(answers: Any, labels: Ints) -> float:
        if by_area:
            return 1 - area_under_curve(answers, labels == scorer.own[1], np.ones(len(labels)))
        return float(np.mean(answers != labels))

    found = permutation_importance(scorer.fitted, X, truth, answer, loss)
    return found and found | {"measure": "auc" if by_area else "error"}
