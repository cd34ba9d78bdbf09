"""Which of some labelled rows a classifier gets wrong, and the bound that follows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from riskbound.certification.bounds.holdout import certify_counts
from riskbound.certification.bounds.operating import renew
from riskbound.certification.bounds.thresholds import Tests
from riskbound.certification.certificate import Certificate
from riskbound.certification.data.content import plain_columns
from riskbound.certification.data.counts import Count
from riskbound.certification.data.dependence import OVERRIDE, Dependence
from riskbound.certification.data.fingerprint import SeenRowsError, remembers_rows
from riskbound.certification.data.groups import Groups
from riskbound.certification.data.rows import as_labels, count_rows, place_labels, take_rows
from riskbound.certification.evidence.outputs import Outputs
from riskbound.certification.evidence.score_bounds import with_score_bounds
from riskbound.certification.wrappers.lookup import encoder_of, operating_point, predictions
from riskbound.certification.wrappers.operating import OperatingPoint, Scored
from riskbound.design.labels import label_codes
from riskbound.runtime.arrays import Bools, Ints
from riskbound.runtime.errors import InputError
from riskbound.runtime.notices import counted, listed, notify, recording
from riskbound.tables.parsing.matching import match_names


@dataclass(frozen=True)
class Marks:
    """A classifier's outcome on each of some labelled rows."""

    fitted: Any
    X: Any
    classes: list[Any]  # The classifier's own, then any that only these rows have.
    truth: Ints
    wrong: Bools  # So is a row that the classifier abstains on.
    scored: Scored | None = None  # If it has an operating point.

    @property
    def predictor(self) -> Any:
        return self.fitted.best_estimator_ if remembers_rows(self.fitted) else self.fitted

    @property
    def model_input(self) -> Any:
        """The rows as `predictor` takes them."""
        return self.fitted._model_input(self.X) if remembers_rows(self.fitted) else self.X

    def outputs(self, rows: Ints, model: Any = None) -> tuple[Outputs, Ints]:
        """Those of `predictor` or of another `model` on some of the rows, and their classes."""
        X, model = self.model_input, self.predictor if model is None else model
        if not np.array_equal(rows, np.arange(len(self.truth))):
            X = take_rows(X, rows)
        return Outputs(model, X, self.classes), self.truth[rows]

    def dependence(self, groups: Any, independent: bool, time: Any = None) -> Dependence:
        """What the fit was told about its rows is true of these too."""
        groups, is_grouped = Groups.of(groups, len(self.truth)), False
        if remembers_rows(self.fitted):
            independent |= self.fitted.independent
            groups = groups or (None if independent else self._groups_as_in_fit())
            is_grouped = self.fitted._groups is not None
        encoder = encoder_of(self.predictor)
        found = Dependence.of(self.X, self.truth, encoder, 0, groups, time, independent)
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
        findings, tests = self.check(dependence), self.tests(dependence)
        n_classes, is_series = len(self.classes), dependence.is_series
        if (point := operating_point(self.fitted)) is None or self.scored is None:
            counts = [
                Count.of(self.wrong[at], self.truth[at], n_classes, is_series) for at in tests
            ]
            found = certify_counts(self.predictor, counts, self.classes, confidence)
        else:
            rows = Tests.in_memory(self.scored, tests, self.classes, is_series)
            found = renew(point, rows, confidence)
        found = with_score_bounds(found, [self.outputs(at) for at in tests], is_series)
        return dependence.scoped(replace(found, findings=findings), tests[0])

    def check(self, dependence: Dependence) -> tuple[str, ...]:
        """Refuse rows that would bound nothing, and return what was found about the others."""
        if remembers_rows(self.fitted):
            self.fitted._refuse_seen(self.X, self.truth)
        with recording() as findings:
            self._check_groups(dependence)
            dependence.refuse_altered()
            dependence.report_copies("The bound allows for that.")
        return tuple(findings)

    def tests(self, dependence: Dependence) -> tuple[Ints, ...]:
        return dependence.tests(self.are_new(dependence))

    def are_new(self, dependence: Dependence) -> Bools:
        """False for the rows of a group that the classifier has seen."""
        if (groups := dependence.groups) is None:
            return np.ones(len(self.truth), bool)
        return ~self._are_seen(groups)[groups.codes]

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
    require_predict(fitted)
    y = as_labels(y, count_rows(X))
    if (point := operating_point(fitted)) is not None:
        return mark_at(point, fitted, X, y)
    return Marks(fitted, X, *compare(fitted, predictions(fitted, X), y))


def mark_at(point: OperatingPoint, fitted: Any, X: Any, y: np.ndarray) -> Marks:
    """The outcomes of `fitted` at an operating point, which need not be its own."""
    knows_rows = remembers_rows(fitted)
    classes, truth, _ = compare(fitted if knows_rows else point, point.classes_[:1], y)
    scored = point.scored(fitted._model_input(X) if knows_rows else X, truth, classes)
    return Marks(fitted, X, classes, truth, scored.predicted(point.threshold) != truth, scored)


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


def require_predict(fitted: Any) -> None:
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
