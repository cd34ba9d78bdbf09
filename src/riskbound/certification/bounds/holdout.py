"""The hold-out certificate."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from riskbound.certification.bounds.runs import run_length
from riskbound.certification.certificate import (
    HELD_OUT,
    INDEPENDENT_ROWS,
    WITH_COSTS,
    Certificate,
    Mistakes,
    Shares,
    by_class,
    class_bounds,
    guessing_p_value,
    holdout_bound,
    tallies,
)
from riskbound.certification.wrappers.costs import Costs
from riskbound.certification.wrappers.lookup import thresholded
from riskbound.runtime.arrays import Bools, Ints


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
