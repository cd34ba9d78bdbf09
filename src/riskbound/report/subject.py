"""A classifier as its report sees it."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from riskbound.certification.certificate import Certificate
from riskbound.certification.data.fingerprint import remembers_rows
from riskbound.certification.describe import in_words
from riskbound.certification.evidence.evaluation import Evaluation
from riskbound.certification.evidence.evidence import Evidence
from riskbound.certification.evidence.observed import Figures, observed
from riskbound.certification.explaining.reasons import event_of
from riskbound.certification.wrappers.costs import Thresholded
from riskbound.certification.wrappers.formula import LogitClassifier
from riskbound.certification.wrappers.lookup import thresholded
from riskbound.runtime.nesting import leaves
from riskbound.tables.layout import Layout


@dataclass(frozen=True)
class Subject:
    """A `CertifiedClassifier` or a bare classifier, perhaps with its record on further rows."""

    model: Any
    evaluation: Evaluation | None = None
    source: Layout = field(default_factory=Layout)  # Of the evaluation's rows.

    @property
    def was_searched(self) -> bool:
        return remembers_rows(self.model)

    @property
    def estimator(self) -> Any:
        return self.model.best_estimator_ if self.was_searched else self.model

    @cached_property
    def steps(self) -> list[Any]:
        """The preprocessing and then the classifier, without pipelines or wrappers."""
        return leaves(self.estimator)

    @property
    def thresholded(self) -> Thresholded | None:
        return thresholded(self.estimator)

    @property
    def name(self) -> str:
        if isinstance(self.model, LogitClassifier):
            return f"the likeliest class of {self.model!r}"
        if not hasattr(self.steps[-1], "get_params"):
            return type(self.steps[-1]).__name__
        return in_words(self.estimator, self.model.best_params_ if self.was_searched else None)

    @property
    def layout(self) -> Layout:
        return Layout.of(self.model)

    @property
    def certificate(self) -> Certificate | None:
        if self.evaluation:
            return self.evaluation.certificate
        return getattr(self.model, "certificate_", None)

    @cached_property
    def evidence(self) -> Evidence | None:
        if self.evaluation:
            return self.evaluation.evidence()
        return getattr(self.model, "_evidence", None)

    @cached_property
    def observed(self) -> Figures | None:
        return None if self.evidence is None else observed(self.evidence, self.event)

    @property
    def rows_are(self) -> str:
        """What to call the rows behind `evidence`."""
        if self.evaluation:
            return "evaluation rows"
        is_new = self.evidence is not None and self.evidence.held_out
        return "held-out rows" if is_new else "training rows"

    @cached_property
    def classes(self) -> list[Any]:
        return np.asarray(self.model.classes_).tolist()

    def spelt(self, labels: Any) -> list[str]:
        return [self.layout.spell(label) for label in labels]

    @cached_property
    def event(self) -> Any:
        """Of two classes, the one whose curves and odds are shown. Else None."""
        return event_of(self.model, self.evidence)

    @property
    def commonest(self) -> Any:
        return max(self.classes, key=self._share)

    def _share(self, label: Any) -> float:
        # The fit's own rows come first, so that all reports on one model agree.
        evidence = getattr(self.model, "_evidence", None) or self.evidence
        if evidence is None:
            return 1 / len(self.classes)
        return evidence.class_rows[evidence.classes.index(label)] / evidence.rows
