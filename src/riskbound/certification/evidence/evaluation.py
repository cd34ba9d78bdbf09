"""A classifier's record on labelled rows that may or may not be new to it."""

from dataclasses import dataclass, replace
from typing import Any, Self

from riskbound.certification.certificate import Certificate, check_share, percent
from riskbound.certification.data.counts import Count
from riskbound.certification.data.dependence import Dependence
from riskbound.certification.data.fingerprint import DependentRowsError, remembers_rows
from riskbound.certification.data.rows import take_rows
from riskbound.certification.evidence.evidence import Evidence
from riskbound.certification.evidence.marks import Marks, mark
from riskbound.certification.wrappers.lookup import thresholded
from riskbound.runtime.notices import counted

_USUAL_CONFIDENCE = 0.95


@dataclass(frozen=True)
class Evaluation:
    marks: Marks
    certificate: Certificate | None
    reason: str | None  # Why there is no certificate.
    dependence: Dependence

    @classmethod
    def of(
        cls,
        fitted: Any,
        X: Any,
        y: Any,
        groups: Any = None,
        confidence: float | None = None,
        independent: bool = False,
    ) -> Self:
        """The `confidence` is by default that of the classifier's own certificate."""
        if confidence is None:
            own = getattr(fitted, "certificate_", None)
            confidence = own.confidence if own else _USUAL_CONFIDENCE
        check_share("confidence", confidence, _USUAL_CONFIDENCE)
        marks = mark(fitted, X, y)
        dependence = marks.dependence(groups, independent)
        try:
            certificate = marks.certificate(confidence, dependence)
        except DependentRowsError as refusal:
            return cls(marks, None, str(refusal), dependence)
        return cls(marks, certificate, None, dependence)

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
        ranked = self.evidence(importance=False).added_to(self.certificate, event)
        return replace(self, certificate=ranked)

    def evidence(self, importance: bool = True) -> Evidence:
        """On the rows that the certificate counts, so that the two agree."""
        X, truth, is_new = self.marks.X, self.marks.truth, self.certificate is not None
        if self.certificate is not None and (count := self.certificate.rows) < len(truth):
            rows = next(each for each in self.marks.tests(self.dependence) if len(each) == count)
            X, truth = take_rows(X, rows), truth[rows]
        if remembers_rows(self.marks.fitted):
            X = self.marks.fitted._model_input(X)
        return Evidence.of(
            self.marks.predictor, X, truth, self.marks.classes, is_new, is_new and importance
        )
