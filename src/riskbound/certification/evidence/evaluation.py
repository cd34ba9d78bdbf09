"""A classifier's record on labelled rows that may or may not be new to it."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from riskbound.certification.certificate import (
    INDEPENDENT_GROUPS,
    KNOWN_GROUPS,
    Certificate,
    check_share,
    percent,
)
from riskbound.certification.data.counts import Count
from riskbound.certification.data.dependence import Dependence
from riskbound.certification.data.fingerprint import DependentRowsError
from riskbound.certification.evidence.evidence import Evidence
from riskbound.certification.evidence.limits import Check, check_limits
from riskbound.certification.evidence.marks import Marks, mark
from riskbound.certification.evidence.segments import By
from riskbound.certification.wrappers.lookup import thresholded
from riskbound.runtime.arrays import Bools, Ints
from riskbound.runtime.notices import counted

_USUAL_CONFIDENCE = 0.95


class _OfKnownGroups(Marks):
    """Counts new rows of the groups that the classifier has seen, and no others.

    Given the classifier, groups are independent but not alike. A binomial limit then bounds their
    mean rate (Hoeffding, 1956), but that on the AUC is void.
    """

    def are_new(self, dependence: Dependence) -> Bools:
        return ~super().are_new(dependence)

    def _check_groups(self, dependence: Dependence) -> None:
        pass

    def certificate(self, confidence: float, dependence: Dependence) -> Certificate:
        found = super().certificate(confidence, dependence)
        said = (KNOWN_GROUPS if each == INDEPENDENT_GROUPS else each for each in found.assumptions)
        rates = {name: bound for name, bound in found.rates.items() if name != "auc"}
        return replace(found, assumptions=tuple(said), rates=rates)


@dataclass(frozen=True)
class Evaluation:
    marks: Marks
    certificate: Certificate | None
    reason: str | None  # Why there is no certificate.
    dependence: Dependence
    by: By = field(default_factory=By)
    checks: tuple[Check, ...] = ()  # Of the classifier's own certificate.
    # If only some of the groups are new, `certificate` is for those and this is for the others.
    of_known_groups: Certificate | None = None
    _record: Evidence | None = None  # Without importance, once it has been made.

    @classmethod
    def of(
        cls,
        fitted: Any,
        X: Any,
        y: Any,
        groups: Any = None,
        confidence: float | None = None,
        independent: bool = False,
        by: By | None = None,
    ) -> Self:
        """The `confidence` is by default that of the classifier's own certificate."""
        own = getattr(fitted, "certificate_", None)
        if confidence is None:
            confidence = own.confidence if own else _USUAL_CONFIDENCE
        check_share("confidence", confidence, _USUAL_CONFIDENCE)
        marks = mark(fitted, X, y)
        dependence = marks.dependence(groups, independent)
        by = replace(by or By(), subjects=dependence.subjects)
        is_new, known = marks.are_new(dependence), _OfKnownGroups(**vars(marks))
        marks = marks if is_new.any() else known
        try:
            certificate = marks.certificate(confidence, dependence)
        except DependentRowsError as refusal:
            return cls(marks, None, str(refusal), dependence, by)
        checks = own and check_limits(marks, own, marks.tests(dependence), dependence.is_series)
        second = known.certificate(confidence, dependence) if 0 < is_new.mean() < 1 else None
        return cls(marks, certificate, None, dependence, by, tuple(checks or ()), second)

    @property
    def rows(self) -> int:
        return len(self.marks.wrong)

    @property
    def errors(self) -> int:
        return int(self.marks.wrong.sum())

    @property
    def mean_cost(self) -> float | None:
        if (cut := thresholded(self.marks.predictor)) is None:
            return None
        errors, rows, _ = Count.of(self.marks.wrong, self.marks.truth, len(self.marks.classes))
        return cut.costs.details(errors, rows, self.marks.classes)["mean_cost"]

    def outcome(self) -> str:
        cost = "" if self.mean_cost is None else f" The mean cost of a row is {self.mean_cost:.3g}."
        rate = percent(self.errors / self.rows)
        return f"Wrong on {self.errors:,} of {self.rows:,} rows: {rate}.{cost}"

    def about_groups(self) -> str | None:
        if self.dependence.groups is None or self.certificate is None:
            return None
        groups = "known group" if isinstance(self.marks, _OfKnownGroups) else "new group"
        return (
            "Rows of one group are not independent, so the bound counts one random row from each "
            f"of {counted(self.certificate.rows, groups)}."
        )

    @property
    def is_contradicted(self) -> bool | None:
        """Whether the rows refute the classifier's own certificate. None if they cannot test it."""
        return any(check.is_contradicted for check in self.checks) if self.checks else None

    def about_checks(self) -> list[str]:
        if not self.is_contradicted:
            return ["These rows do not contradict the model's own certificate."] * bool(self.checks)
        broken = (check for check in self.checks if check.is_contradicted)
        opening = "These rows contradict the model's own certificate. Do not rely on it any longer."
        if isinstance(self.marks, _OfKnownGroups):
            opening = (
                "The model does worse on these known groups than it is certified to on new ones."
            )
        elif "period" in self.marks.fitted.certificate_.details:
            opening = "The model does worse on these rows than was certified for its own period."
        return [opening, *map(str, broken)]

    def without_bound(self, reason: str) -> Self:
        return replace(self, certificate=None, reason=reason, checks=(), of_known_groups=None)

    def with_ranking(self, event: Any) -> Self:
        if self.certificate is None or event is None:
            return self
        record = self.evidence(importance=False)
        return replace(self, certificate=record.added_to(self.certificate, event), _record=record)

    def evidence(self, importance: bool = True) -> Evidence:
        """On the rows that the certificate counts, so that the two agree."""
        rows: Ints = np.arange(self.rows)
        is_new = self.certificate is not None
        if self._record is not None and is_new and not importance:
            return self._record
        if self.certificate is not None and (count := self.certificate.rows) < self.rows:
            rows = next(each for each in self.marks.tests(self.dependence) if len(each) == count)
        outputs, truth = self.marks.outputs(rows)
        return Evidence.of_outputs(
            outputs, truth, is_new, is_new and importance, self.by.take(rows)
        )
