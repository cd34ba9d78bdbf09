"""`Evidence`: what a report draws, small enough to keep in a model file."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from riskbound.certification.certificate import Certificate
from riskbound.certification.evidence.importance import permutation_importance
from riskbound.certification.evidence.outputs import Outputs, quietly
from riskbound.certification.evidence.ranking import Ranking
from riskbound.certification.evidence.segments import By
from riskbound.certification.wrappers.operating import ABSTAINED
from riskbound.inference.validation import area_under_curve
from riskbound.runtime.arrays import Bools, Floats, Ints
from riskbound.runtime.nesting import core

_MOST_CURVES = 50  # For the commonest classes. No plot shows more.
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
        "top_tenth" of the rows by its score; and, but in format 1, "auc_error" and "ks".
    calibration : dict
        By a class's position, or by None for whichever of many classes is likeliest: the "rows",
        mean "predicted" probability and "hits" of each bin, and the "brier" score. Under None,
        "brier_of_all" is that of all the classes' probabilities.
    margins : dict or None
        The "edges" of a histogram, the "right" and "wrong" rows in each bin, and the "kind" of
        margin: a signed "score", the least one-vs-one score ("duel"), or the true class's
        "lead" over the next.
    importance : dict or None
        See `permutation_importance`. Its "measure" is "auc" or "error".
    gains : dict
        By the position of each of `Outputs.events`: the kind of "score", which times its "sign"
        rises with that class; for its "deciles" and its "cutoffs", the "cuts" of that product, and
        the rows "flagged" and "hits" at or above each; and the same for the model's "own"
        predictions, whose "cut" is NaN unless a required rate set it.
    segments : list of dicts
        For each "column": whether it is "used", the "names" of its segments, which are the
        "reference" and the "host" of rarer values, their "rows" and "errors", and for those
        "classes" their "events", "flagged", "hits", "auc" and "auc_error". It has the
        "abstained" or "covered" rows too if the model abstains or gives sets.
    abstained : array or None
        By true class, the rows that got no answer. They are not in `confusion`.
    sets : dict or None
        By true class, the "rows", those "covered" by their set, and the sets' total "size"; and
        the rows "by_size" of their set.
    """

    classes: list[Any]
    held_out: bool
    confusion: Any
    curves: dict[int, dict[str, Any]] = field(default_factory=dict)
    calibration: dict[int | None, dict[str, Any]] = field(default_factory=dict)
    margins: dict[str, Any] | None = None
    importance: dict[str, Any] | None = None
    gains: dict[int, dict[str, Any]] = field(default_factory=dict)
    segments: list[dict[str, Any]] = field(default_factory=list)
    abstained: Ints | None = None
    sets: dict[str, Any] | None = None

    @classmethod
    def of(
        cls, fitted: Any, X: Any, truth: Ints, classes: Any, held_out: bool, importance: bool
    ) -> Self:
        """`truth` is each row's position in `classes`, which may hold more than `fitted` knows."""
        return cls.of_outputs(Outputs(fitted, X, classes), truth, held_out, importance, By())

    @classmethod
    def of_outputs(
        cls, outputs: Outputs, truth: Ints, held_out: bool, importance: bool, by: By
    ) -> Self:
        truth, predicted = np.asarray(truth, np.int64), outputs.predicted
        size, is_answered = len(outputs.classes), predicted != ABSTAINED
        with quietly():
            return cls(
                outputs.classes,
                bool(held_out),
                _confusion(truth[is_answered], predicted[is_answered], size),
                _curves(outputs.ranks, outputs.own, truth),
                _calibration(outputs, truth),
                _margins(outputs, truth),
                _importance(outputs, truth) if importance else None,
                _gains(outputs, truth) if held_out else {},
                by.counts(outputs, truth),
                np.bincount(truth[~is_answered], None, size) if outputs.may_abstain else None,
                _sets(outputs, truth),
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
        return self.confusion.sum(axis=1) + (0 if self.abstained is None else self.abstained)

    @property
    def rows(self) -> int:
        return int(self.class_rows.sum())

    @property
    def errors(self) -> int:
        """An abstention counts as one, as it does in the certificate's `bound`."""
        return self.rows - int(self.confusion.trace())


def _confusion(truth: Ints, predicted: Ints, size: int) -> Any:
    return sparse.csr_array((np.ones(len(truth), np.int64), (truth, predicted)), (size, size))


def _curves(ranks: Floats | None, own: Ints, truth: Ints) -> dict[int, dict[str, Any]]:
    if ranks is None:
        return {}
    counts = np.bincount(truth, minlength=own.max() + 1)[own]
    commonest = np.sort(np.argsort(-counts, kind="stable")[:_MOST_CURVES])
    return {
        int(own[j]): Ranking.of(ranks[:, j], truth == own[j]).curve()
        for j in commonest
        if 0 < counts[j] < len(truth)
    }


def _gains(outputs: Outputs, truth: Ints) -> dict[int, dict[str, Any]]:
    found, chances = {}, outputs.chances
    for j, k in outputs.events if outputs.ranks is not None else ():
        if (events := truth == k).all() or not events.any():
            continue
        kind, sign, scores, threshold = _written_score(outputs, j)
        ranking, is_flagged = Ranking.of(scores, events), outputs.predicted == k
        own = {"flagged": int(is_flagged.sum()), "hits": int(events[is_flagged].sum())}
        found[k] = {
            "score": kind,
            "sign": sign,
            "deciles": ranking.deciles(None if chances is None else chances[:, j]),
            "cutoffs": ranking.cutoffs(are_chances=kind == "probability"),
            "own": own | {"cut": threshold},
        }
    return found


def _written_score(outputs: Outputs, column: int) -> tuple[str, int, Floats, float]:
    """The score that a user sees: its kind, the sign that makes it rise with a class, its values
    times that sign, and the threshold of a required rate among those."""
    point, model = outputs.point, outputs.fitted
    threshold = math.nan if point is None or point.positive is None else point.threshold
    if outputs.points is not None:
        sign = -1 if core(model).event_ == model.classes_[column] else 1
        return "points", sign, sign * outputs.points, math.nan
    if outputs.chances is not None:
        return "probability", 1, outputs.chances[:, column], threshold
    assert outputs.scores is not None
    scores = outputs.scores[:, column]
    if len(outputs.own) > 2:
        return "decision_function", 1, scores, threshold
    shift = 0.0 if math.isnan(threshold) else threshold  # As the point's own method has it.
    return "decision_function", 2 * column - 1, scores - shift, threshold - shift


def _sets(outputs: Outputs, truth: Ints) -> dict[str, Any] | None:
    if (sets := outputs.sets) is None:
        return None
    sizes = sets.sum(axis=1)
    totals = {"rows": None, "covered": outputs.covered(truth), "size": sizes}
    return {
        name: np.bincount(truth, each, len(outputs.classes)).astype(np.int64)
        for name, each in totals.items()
    } | {"by_size": np.bincount(sizes, minlength=2)}


def _calibration(outputs: Outputs, truth: Ints) -> dict[int | None, Any]:
    chances, own = outputs.chances, outputs.own
    if chances is None or (losses := outputs.squared_errors(truth)) is None:
        return {}
    if len(own) == 2:
        return {int(k): _bins(chances[:, j], truth == k) for j, k in enumerate(own)}
    bins = _bins(chances.max(axis=1), truth == own[chances.argmax(axis=1)])
    return {None: bins | {"brier_of_all": float(losses.mean())}}


def _bins(chances: Floats, events: Bools) -> dict[str, Any]:
    """From the least probability. With enough rows they are the deciles."""
    count = np.clip(len(events) // _FEWEST_IN_A_BIN, 1, _CALIBRATION_BINS)
    ranking = Ranking.of(chances, events)
    ends = ranking.even_ends(int(count))
    bins = len(ends) - 1 - np.searchsorted(ends, ranking.steps)
    rows = np.bincount(bins)
    return {
        "rows": rows,
        "predicted": np.bincount(bins, chances) / rows,
        "hits": np.bincount(bins[events], minlength=len(rows)),
        "brier": float(np.mean(np.square(chances - events))),
    }


def _margins(outputs: Outputs, truth: Ints) -> dict[str, Any] | None:
    """Rows of a class that the classifier never saw have no margin."""
    if (scores := outputs.scores) is None or len(outputs.own) < 2:
        return None
    own = truth[:, None] == outputs.own
    if len(outputs.own) == 2:
        kind, margins = "score", np.where(own, scores, np.inf).min(axis=1)
    elif (pairs := outputs.pairwise) is not None:
        first, second = np.triu_indices(len(outputs.own), 1)
        as_first = pairs.min(axis=1, where=own[:, first], initial=np.inf)
        as_second = -pairs.max(axis=1, where=own[:, second], initial=-np.inf)
        kind, margins = "duel", np.minimum(as_first, as_second)
    else:
        best_other = scores.max(axis=1, where=~own, initial=-np.inf)
        kind, margins = "lead", scores.max(axis=1, where=own, initial=-np.inf) - best_other
    if not (known := np.isfinite(margins)).any():
        return None
    likeliest = outputs.own[scores.argmax(axis=1)]
    wrong = np.where(outputs.predicted == ABSTAINED, likeliest, outputs.predicted) != truth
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


def _importance(outputs: Outputs, truth: Ints) -> dict[str, Any] | None:
    """By the AUC where there is one, since an error rate hardly moves when a class is rare."""
    own = outputs.own
    by_area = len(own) == 2 and outputs.scores is not None
    by_area = by_area and 0 < np.sum(truth == own[1]) < len(truth)

    def answer(table: Any) -> Any:
        shuffled: Any = Outputs(outputs.fitted, table, outputs.classes)
        return shuffled.scores[:, 1] if by_area else shuffled.predicted

    def loss(answers: Any, labels: Ints) -> float:
        if by_area:
            return 1 - area_under_curve(answers, labels == own[1], np.ones(len(labels)))
        return float(np.mean(answers != labels))

    found = permutation_importance(outputs.fitted, outputs.X, truth, answer, loss)
    return found and found | {"measure": "auc" if by_area else "error"}
