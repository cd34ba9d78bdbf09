"""The hold-out certificate, and `certify`, which gives one to a fitted classifier."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from riskbound.certification.certificate import (
    HELD_OUT,
    INDEPENDENT_ROWS,
    WITH_COSTS,
    Certificate,
    Mistakes,
    Shares,
    by_class,
    check_share,
    class_bounds,
    guessing_p_value,
    holdout_bound,
    tallies,
)
from riskbound.certification.content import plain_columns
from riskbound.certification.costs import Costs
from riskbound.certification.dependence import OVERRIDE, Dependence
from riskbound.certification.fingerprint import SeenRowsError, remembers_rows
from riskbound.certification.groups import Groups
from riskbound.certification.rows import as_labels, count_rows, place_labels
from riskbound.certification.runs import run_length
from riskbound.certification.wrappers import encoder_of, safe_from, thresholded
from riskbound.design.labels import label_codes
from riskbound.design.parts import is_partitioned
from riskbound.runtime.arrays import Bools, Ints
from riskbound.runtime.errors import InputError
from riskbound.runtime.notices import counted, listed, notify, recording
from riskbound.tables.parsing.matching import match_names


def certify(
    fitted: Any,
    X: Any,
    y: Any,
    *,
    confidence: float = 0.95,
    groups: Any = None,
    independent: bool = False,
) -> Certificate:
    """Bound the error rate of any fitted classifier, from rows that it has never seen.

    `fitted` needs only a `predict` that returns labels. The rows must have had no part in fitting,
    preprocessing or choosing it. A `CertifiedClassifier` remembers its rows, and they are refused.
    With `groups`, one random row of each group is counted. Copied rows, an identifier that repeats
    and an order in time are allowed for, unless the rows are declared `independent`.
    """
    check_share("confidence", confidence, 0.95)
    if is_partitioned(X):
        from riskbound.certification.partitioned import certify_parts

        _require_predict(fitted)
        if groups is not None:
            raise InputError("Groups need the rows in memory. Give one random row of each group.")
        return certify_parts(fitted, X, y, confidence, independent)
    marks = mark(fitted, X, y)
    return marks.certificate(confidence, marks.dependence(groups, independent))


class Count(NamedTuple):
    """A test's errors and rows in each class."""

    errors: Ints
    rows: Ints
    run_length: float = 1.0  # So many rows of a series tell as much as one independent row.

    @classmethod
    def of(cls, wrong: Bools, truth: Ints, n_classes: int, is_series: bool) -> "Count":
        return cls(*by_class(wrong, truth, n_classes), run_length(wrong) if is_series else 1.0)

    @property
    def effective(self) -> tuple[Ints, Ints]:
        rows = np.ceil(self.rows / self.run_length).astype(np.int64)
        return np.ceil(self.errors / self.run_length).astype(np.int64), rows


def holdout_certificate(
    model: Any,
    tests: Sequence[Count],
    classes: Sequence[Any],
    *,
    confidence: float,
    candidates: int = 1,
    weight: float = 1.0,
    shares: Shares | None = None,
) -> Certificate:
    """Certify from tests of which one is valid.

    Each statement is the weakest that any test gives. The counts are those behind the main one.
    """
    costs = cut.costs if (cut := thresholded(model)) else None
    shares = shares or (WITH_COSTS if costs else HELD_OUT)
    found = [figures(test, classes, costs, confidence, weight, shares) for test in tests]
    errors, rows, length = tests[weakest(found)]
    details = costs.details(errors, rows, classes) if costs else {}
    p_value = max(guessing_p_value(*test.effective, classes, details) for test in tests)
    details |= {"run_length": length} if length > 1 else {}
    share = weight * shares.classes
    bounds = [class_bounds(*test.effective, classes, confidence, share) for test in tests if share]
    return Certificate(
        bound=max(each["bound"] for each in found),
        confidence=float(confidence),
        method="holdout",
        candidates=candidates,
        weight=weight,
        class_bounds={label: max(each[label] for each in bounds) for label in classes if bounds},
        covers="the model as it was fitted, without the held-out rows",
        assumptions=INDEPENDENT_ROWS,
        cost_bound=found[weakest(found)].get("cost_bound"),
        details=details | {"risk": (1 - confidence) * shares.bound, "guessing_p_value": p_value},
        **tallies(errors, rows, classes, model),
    )


def figures(
    test: Count,
    classes: Sequence[Any],
    costs: Costs | None,
    confidence: float,
    weight: float,
    shares: Shares,
) -> dict[str, Any]:
    """One test's entries in `results_`."""
    errors, rows = int(test.errors.sum()), int(test.rows.sum())
    wrong = Mistakes(*(int(each.sum()) for each in test.effective))
    bound = holdout_bound(wrong, confidence, weight * shares.bound)
    found = {"errors": errors, "empirical_risk": errors / rows, "bound": bound}
    if costs:
        found["cost"] = costs.details(test.errors, test.rows, classes)["mean_cost"]
        details = costs.details(*test.effective, classes)
        found["cost_bound"] = costs.bound(details, wrong.rows, confidence, weight * shares.cost)
    return found


def weakest(found: Sequence[dict[str, Any]]) -> int:
    return int(np.argmax([each.get("cost_bound", each["bound"]) for each in found]))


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

    def dependence(self, groups: Any, independent: bool) -> Dependence:
        """What the fit was told about its rows is true of these too."""
        groups, is_grouped = Groups.of(groups, len(self.truth)), False
        if remembers_rows(self.fitted):
            independent |= self.fitted.independent
            groups = groups or (None if independent else self._groups_as_in_fit())
            is_grouped = self.fitted._groups is not None
        encoder = encoder_of(self.predictor)
        found = Dependence.of(self.X, self.truth, encoder, 0, groups, independent=independent)
        # Groups under other names would not show which of them the fit has seen.
        return replace(found, groups=groups) if is_grouped else found

    def _groups_as_in_fit(self) -> Groups | None:
        if (name := self.fitted._group_column) is None:
            return None
        table = plain_columns(self.X)
        (found,) = match_names([name], table.columns)
        is_there = found is not None and table[found].count()
        return Groups.in_column(table[found or name], is_identifier=False) if is_there else None

    def certificate(self, confidence: float, dependence: Dependence) -> Certificate:
        if remembers_rows(self.fitted):
            self.fitted._refuse_seen(self.X, self.truth)
        with recording() as findings:
            self._check_groups(dependence)
            dependence.refuse_altered()
            dependence.report_copies("The bound allows for that.")
        tests = self.tests(dependence)
        count = partial(Count.of, n_classes=len(self.classes), is_series=dependence.is_series)
        counts = [count(self.wrong[rows], self.truth[rows]) for rows in tests]
        found = holdout_certificate(self.predictor, counts, self.classes, confidence=confidence)
        return dependence.scoped(replace(found, findings=tuple(findings)), tests[0])

    def tests(self, dependence: Dependence) -> tuple[Ints, ...]:
        """The groups that the classifier has seen are left out."""
        groups, is_new = dependence.groups, np.ones(len(self.truth), bool)
        return dependence.tests(is_new if groups is None else ~self._are_seen(groups)[groups.codes])

    def _are_seen(self, groups: Groups) -> Bools:
        known = self.fitted._groups if remembers_rows(self.fitted) else None
        return np.isin(groups.hashes(), [] if known is None else known)

    def _check_groups(self, dependence: Dependence) -> None:
        groups = dependence.groups
        if not remembers_rows(self.fitted) or self.fitted._groups is None:
            if groups is not None and groups.column is not None:
                notify(f"{groups.finding()} One random row of each is counted. {OVERRIDE}")
            return
        if groups is None and dependence.is_declared and self.fitted._group_column is not None:
            return  # The user has overruled the groups that the fit found.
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
