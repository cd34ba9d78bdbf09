"""The hold-out certificate, and `certify`, which gives one to a fitted classifier."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from riskbound.certification.certificate import (
    INDEPENDENT_GROUPS,
    INDEPENDENT_ROWS,
    Certificate,
    Mistakes,
    by_class,
    check_share,
    class_bounds,
    holdout_bound,
    tallies,
)
from riskbound.certification.fingerprint import SeenRowsError, remembers_rows
from riskbound.certification.groups import Groups
from riskbound.certification.rows import as_labels, count_rows, place_labels
from riskbound.certification.wrappers import safe_from, thresholded
from riskbound.design.labels import label_codes
from riskbound.design.parts import is_partitioned
from riskbound.runtime.arrays import Bools, Ints
from riskbound.runtime.errors import InputError
from riskbound.tables.notices import counted, listed, notify


def certify(
    fitted: Any, X: Any, y: Any, *, confidence: float = 0.95, groups: Any = None
) -> Certificate:
    """Bound the error rate of any fitted classifier, from rows that it has never seen.

    `fitted` needs only a `predict` that returns labels. The rows must have had no part in fitting,
    preprocessing or choosing it. A `CertifiedClassifier` remembers its rows, and they are refused.
    With `groups`, one random row of each group is counted.
    """
    check_share("confidence", confidence, 0.95)
    if is_partitioned(X):
        from riskbound.certification.partitioned import certify_parts

        _require_predict(fitted)
        if groups is not None:
            raise InputError("Groups need the rows in memory. Give one random row of each group.")
        return certify_parts(fitted, X, y, confidence)
    return mark(fitted, X, y).certificate(confidence, Groups.of(groups, count_rows(X)))


def holdout_certificate(
    model: Any,
    errors: Ints,
    rows: Ints,
    classes: Sequence[Any],
    *,
    confidence: float,
    candidates: int = 1,
    weight: float = 1.0,
    grouped: bool = False,
) -> Certificate:
    """Certify from the errors and the held-out rows of each class."""
    cut = thresholded(model)
    costs = cut.costs if cut else None
    wrong = Mistakes(int(errors.sum()), int(rows.sum()))
    details = costs.details(errors, rows, classes) if costs else {}
    return Certificate(
        bound=holdout_bound(wrong, confidence, weight),
        confidence=float(confidence),
        method="holdout",
        candidates=candidates,
        weight=weight,
        class_bounds=class_bounds(errors, rows, classes, confidence, weight),
        covers="the model as it was fitted, without the held-out rows",
        assumptions=INDEPENDENT_GROUPS if grouped else INDEPENDENT_ROWS,
        cost_bound=costs.bound(details, wrong.rows, confidence, weight) if costs else None,
        details=details,
        **tallies(errors, rows, classes, model),
    )


@dataclass(frozen=True)
class Marks:
    """A classifier's outcome on each of some labelled rows."""

    fitted: Any
    X: Any
    classes: list[Any]  # The classifier's own, then any that only these rows have.
    truth: Ints
    wrong: Bools

    @property
    def predictor(self) -> Any:
        return self.fitted.best_estimator_ if remembers_rows(self.fitted) else self.fitted

    def certificate(self, confidence: float, groups: Groups | None) -> Certificate:
        if remembers_rows(self.fitted):
            self.fitted._refuse_seen(self.X, self.truth)
            self._check_groups(groups)
        rows = self.counted_rows(groups)
        return holdout_certificate(
            self.predictor,
            *by_class(self.wrong[rows], self.truth[rows], len(self.classes)),
            self.classes,
            confidence=confidence,
            grouped=groups is not None,
        )

    def counted_rows(self, groups: Groups | None) -> Ints:
        """All of them, or one random row of each group that the classifier has not seen."""
        if groups is None:
            return np.arange(len(self.truth))
        return groups.one_row_each(seed=0)[~self._are_seen(groups)]

    def _are_seen(self, groups: Groups) -> Bools:
        known = self.fitted._groups if remembers_rows(self.fitted) else None
        return np.isin(groups.hashes(), [] if known is None else known)

    def _check_groups(self, groups: Groups | None) -> None:
        if self.fitted._groups is None:
            return
        if groups is None:
            raise SeenRowsError(
                "The model was fitted on groups of rows, so these rows may not be independent "
                "either, and bound nothing. Give their groups too."
            )
        seen = groups.names[self._are_seen(groups)]
        if len(seen) == len(groups.names):
            raise SeenRowsError(
                "The model has seen every one of these groups, so its error on them is too "
                "optimistic and bounds nothing. Give groups that it has not seen."
            )
        if len(seen):
            notify(
                f"The bound leaves out {counted(len(seen), 'group')} that the model has seen: "
                f"{listed(seen)}."
            )


def mark(fitted: Any, X: Any, y: Any) -> Marks:
    """Compare predictions with labels, which may be spelt otherwise: 1.0 for 1, `yes.` for yes."""
    _require_predict(fitted)
    y = as_labels(y, count_rows(X))
    predicted = np.asarray(fitted.predict(safe_from(fitted, X)))
    if predicted.shape not in (y.shape, (len(y), 1)):
        raise InputError(f"predict must return one label a row, not the shape {predicted.shape}.")
    return Marks(fitted, X, *compare(fitted, predicted.ravel(), y))


def compare(
    fitted: Any, predicted: np.ndarray, y: np.ndarray, counts: Ints | int = 1
) -> tuple[list[Any], Ints, Bools]:
    """The classes, each label's position among them, and whether its prediction is wrong.

    Each pair of a prediction and a label stands for `counts` rows.
    """
    outputs, output_codes = label_codes(predicted)
    labels, codes = label_codes(y)

    declared = _declared_classes(fitted)
    if declared is None and outputs.dtype.kind == "f" and (outputs % 1).any():
        raise InputError("predict returns fractions, not labels. Apply the threshold inside it.")
    classes = declared or []
    output_positions = _place(outputs, classes)
    known = len(classes)
    truth = _place(labels, classes)[codes]
    if declared is not None and len(classes) > known:
        if (truth >= known).all():
            raise InputError(
                f"None of the labels ({listed(labels)}) is one of the model's classes "
                f"({listed(classes[:known])}). Check that the right column holds the labels."
            )
        n_unknown = int(np.sum(counts * (truth >= known)))
        notify(
            f"The model never predicts {listed(classes[known:])}, so "
            f"{counted(n_unknown, 'row')} with such a label count as errors."
        )
    return classes, truth, output_positions[output_codes] != truth


def _require_predict(fitted: Any) -> None:
    if not hasattr(fitted, "predict"):
        raise InputError(f"A fitted classifier has a predict method, and {fitted!r} has none.")


def _declared_classes(fitted: Any) -> list[Any] | None:
    if remembers_rows(fitted):
        return list(fitted._labels)  # Numbered as in its fingerprint.
    return np.asarray(fitted.classes_).tolist() if hasattr(fitted, "classes_") else None


def _place(labels: np.ndarray, classes: list[Any]) -> Ints:
    """`place_labels`, with a notice of those that are spelt otherwise."""
    positions = place_labels(labels, classes)
    respelt = {
        label: classes[position]
        for label, position in zip(labels.tolist(), positions, strict=True)
        if isinstance(classes[position], str) and label != classes[position]
    }
    if respelt:
        notify(f"Reading the labels {listed(respelt)} as {listed(respelt.values())}.")
    return positions
