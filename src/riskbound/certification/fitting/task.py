"""What a certification method is given, and what it hands back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from riskbound.certification.certificate import Certificate
from riskbound.certification.data.fingerprint import Fingerprint
from riskbound.certification.data.groups import Groups
from riskbound.certification.data.rows import take_rows
from riskbound.certification.evidence.evidence import Evidence
from riskbound.certification.search.plan import Plan
from riskbound.certification.search.trials import Split, Trial
from riskbound.certification.wrappers.costs import Costs
from riskbound.runtime.arrays import Floats, Ints
from riskbound.runtime.errors import InputError
from riskbound.runtime.notices import counted, listed, notify


@dataclass(frozen=True)
class Task:
    X: Any
    y: np.ndarray
    sample_weight: Floats | None
    classes: list[Any]
    truth: Ints  # Each row's position in `classes`.
    costs: Costs | None
    confidence: float
    seed: int
    end: float  # When the budget runs out, by `time.monotonic`.
    planner: Callable[["Task", Ints], Plan]

    def plan_from(self, rows: Ints) -> Plan:
        """The candidates, which may depend on these rows alone."""
        return self.planner(self, rows)

    def take(self, rows: Ints) -> "Task":
        if len(rows) == len(self.y):
            return self
        weights = None if self.sample_weight is None else self.sample_weight[rows]
        X, y, truth = take_rows(self.X, rows), self.y[rows], self.truth[rows]
        return replace(self, X=X, y=y, sample_weight=weights, truth=truth)

    def split(self, training: Ints, held_out: Ints) -> Split:
        return Split(self.X, self.y, self.sample_weight, training, held_out)

    def stakes(self, rows: Ints) -> Floats | None:
        return None if self.costs is None else self.costs.at_stake(self.y[rows])


@dataclass(frozen=True)
class Outcome:
    plan: Plan
    winner: Trial
    results: list[dict[str, Any]]
    certificate: Certificate | None


class Searched(NamedTuple):
    """An outcome, and what a `CertifiedClassifier` remembers of the rows that led to it."""

    outcome: Outcome
    classes: list[Any]
    n_rows: int
    n_fitted: int
    fingerprint: Fingerprint
    evidence: Evidence
    findings: Sequence[str]
    groups: Groups | None = None
    kernel_columns: Ints | None = None  # The rows that a precomputed kernel's model was fitted on.


def check_classes(classes: list[Any], absent: list[Any]) -> None:
    """`absent` are those with no training row."""
    if len(classes) < 2:
        raise InputError(f"y has only one class, {listed(classes)}. A classifier needs two.")
    if len(classes) - len(absent) < 2:
        raise InputError(
            f"The training part has only one class: every row of {listed(absent)} was held out. "
            "Give more rows of the rare classes, or spread them over groups and times."
        )
    if len(absent):
        notify(
            f"Every row of {counted(len(absent), 'class')} was held out: {listed(absent)}. "
            "The model never predicts them, and the bound counts those rows as errors."
        )


def tabulate(
    plan: Plan, trials: dict[int, Trial], figures: Callable[[Trial], dict[str, Any]]
) -> list[dict[str, Any]]:
    """A row of `results_` for each trial. `figures` gives a fitted one's bound, and any more."""
    results = []
    for index, trial in sorted(trials.items()):
        result: dict[str, Any] = {
            "params": plan.params[index],
            "weight": float(plan.weights[index]),
            "status": trial.status,
            **dict.fromkeys(("errors", "empirical_risk", "confidence_term", "bound")),
            "failure": trial.failure and f"{type(trial.failure).__name__}: {trial.failure}",
        }
        if trial.status == "fitted":
            risk = float(trial.wrong.mean())
            result |= {"errors": int(trial.wrong.sum()), "empirical_risk": risk, **figures(trial)}
            if result["bound"] is not None:
                result["confidence_term"] = result["bound"] - result["empirical_risk"]
        results.append(result)
    return results
