"""A classifier's record on labelled rows that may or may not be new to it."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from riskbound.certification.certificate import Certificate, check_share, percent
from riskbound.certification.data.counts import Count
from riskbound.certification.data.dependence import Dependence
from riskbound.certification.data.fingerprint import DependentRowsError
from riskbound.certification.evidence.evidence import Evidence
from riskbound.certification.evidence.marks import Marks, mark
from riskbound.certification.evidence.segments import By
from riskbound.certification.wrappers.lookup import thresholded
from riskbound.runtime.arrays import Ints
from riskbound.runtime.notices import counted

_USUAL_CONFIDENCE = 0.95


@dataclass(frozen=True)
class Evaluation:
    marks: Marks
    certificate: Certificate | None
    reason: str | None  # Why there is no certificate.
    dependence: Dependence
    by: By = field(default_factory=By)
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
        if confidence is None:
            own = getattr(fitted, "certificate_", None)
            confidence = own.confidence if own else _USUAL_CONFIDENCE
        check_share("confidence", confidence, _USUAL_CONFIDENCE)
        marks = mark(fitted, X, y)
        dependence = marks.dependence(groups, independent)
        by = replace(by or By(), subjects=dependence.subjects)
        try:
            certificate = marks.certificate(confidence, dependence)
        except DependentRowsError as refusal:
            return cls(marks, None, str(refusal), dependence, by)
        return cls(marks, certificate, None, dependence, by)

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
        return (
            "Rows of one group are not independent, so the bound counts one random row from each "
            f"of {counted(self.certificate.rows, 'new group')}."
        )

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
