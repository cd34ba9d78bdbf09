"""What a certification method is given, and what it hands back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from riskbound.certification.certificate import Certificate
from riskbound.certification.data.fingerprint import Fingerprint
from riskbound.certification.data.groups import Groups
from riskbound.certification.evidence.evidence import Evidence
from riskbound.certification.search.defaults import Request
from riskbound.certification.search.plan import Plan
from riskbound.certification.search.search import as_seconds
from riskbound.certification.search.trials import Trial
from riskbound.certification.wrappers.costs import Costs
from riskbound.runtime.arrays import Floats, Ints
from riskbound.runtime.errors import InputError
from riskbound.runtime.notices import counted, listed, notify


@dataclass(frozen=True)
class Task:
    """A `CertifiedClassifier`'s settings, applied to some classes. It holds no rows."""

    settings: Any
    classes: list[Any]
    costs: Costs | None
    seed: int
    end: float  # When the budget runs out, by `time.monotonic`.

    @classmethod
    def of(cls, settings: Any, classes: list[Any], seed: int, start: float) -> Self:
        cost, end = settings.cost, start + as_seconds(settings.budget)
        costs = None if cost is None else Costs.of(cost, settings.positive, classes)
        return cls(settings, classes, costs, seed, end)

    @property
    def confidence(self) -> float:
        return float(self.settings.confidence)

    def plan(self, built_in: Callable[[Request], Plan]) -> Plan:
        """The user's candidates if there are any, and else the built-in ones."""
        given = self.settings
        if (steps := given._preprocessing()) is None:
            return Plan(given.estimator, given.param_grid, given.prior)
        return built_in(Request(steps, given.family, given.probability, self.seed, self.costs))

    def stakes(self, labels: np.ndarray) -> Floats | None:
        return None if self.costs is None else self.costs.at_stake(labels)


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
