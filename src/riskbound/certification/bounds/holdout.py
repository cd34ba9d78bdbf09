"""The hold-out bound, from one or more tests of which one is valid.

Each statement is the weakest that any test gives. The counts are those behind the main one.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from riskbound.certification.certificate import (
    HELD_OUT,
    INDEPENDENT_ROWS,
    WITH_COSTS,
    Certificate,
    Shares,
    guessing_p_value,
    holdout_bound,
    tallies,
)
from riskbound.certification.data.counts import Count
from riskbound.certification.wrappers.costs import Costs
from riskbound.certification.wrappers.lookup import thresholded


@dataclass(frozen=True)
class HoldoutBound:
    classes: Sequence[Any]
    costs: Costs | None
    confidence: float
    shares: Shares

    @classmethod
    def of(cls, classes: Sequence[Any], costs: Costs | None, confidence: float) -> Self:
        return cls(classes, costs, float(confidence), WITH_COSTS if costs else HELD_OUT)

    def figures(self, tests: Sequence[Count], weight: float) -> dict[str, Any]:
        """A candidate's entries in `results_`."""
        return self._weakest(tests, weight)[1]

    def certificate(
        self, model: Any, tests: Sequence[Count], candidates: int = 1, weight: float = 1.0
    ) -> Certificate:
        (errors, rows, length), figures = self._weakest(tests, weight)
        details = self.costs.details(errors, rows, self.classes) if self.costs else {}
        p_value = max(guessing_p_value(*test.effective, self.classes, details) for test in tests)
        details |= {"run_length": length} if length > 1 else {}
        details |= {"risk": (1 - self.confidence) * self.shares.bound, "guessing_p_value": p_value}
        return Certificate(
            bound=figures["bound"],
            confidence=self.confidence,
            method="holdout",
            candidates=candidates,
            weight=weight,
            class_bounds=self._class_bounds(tests, weight) if self.shares.classes else {},
            covers="the model as it was fitted, without the held-out rows",
            assumptions=INDEPENDENT_ROWS,
            cost_bound=figures.get("cost_bound"),
            details=details,
            **tallies(errors, rows, self.classes, model),
        )

    def _weakest(self, tests: Sequence[Count], weight: float) -> tuple[Count, dict[str, Any]]:
        found = [self._figures(test, weight) for test in tests]
        at = int(np.argmax([each.get("cost_bound", each["bound"]) for each in found]))
        return tests[at], found[at] | {"bound": max(each["bound"] for each in found)}

    def _figures(self, test: Count, weight: float) -> dict[str, Any]:
        errors = int(test.errors.sum())
        wrong, rows = (int(each.sum()) for each in test.effective)
        bound = holdout_bound(wrong, rows, self.confidence, weight * self.shares.bound)
        found = {"errors": errors, "empirical_risk": errors / int(test.rows.sum()), "bound": bound}
        if self.costs:
            found["cost"] = self.costs.details(test.errors, test.rows, self.classes)["mean_cost"]
            details, share = self.costs.details(*test.effective, self.classes), self.shares.cost
            found["cost_bound"] = self.costs.bound(details, rows, self.confidence, weight * share)
        return found

    def _class_bounds(self, tests: Sequence[Count], weight: float) -> dict[Any, float]:
        share = weight * self.shares.classes / len(self.classes)
        counts = [[each.tolist() for each in test.effective] for test in tests]
        return {
            label: max(holdout_bound(k[at], m[at], self.confidence, share) for k, m in counts)
            for at, label in enumerate(self.classes)
        }


def certify_counts(
    model: Any, tests: Sequence[Count], classes: Sequence[Any], confidence: float
) -> Certificate:
    """For a model that was not chosen on these rows."""
    cut = thresholded(model)
    return HoldoutBound.of(classes, cut.costs if cut else None, confidence).certificate(
        model, tests
    )
