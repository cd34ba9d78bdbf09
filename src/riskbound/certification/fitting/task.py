"""What a certification method is given, and what it hands back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import clone

from riskbound.basis.curves import FEWEST_ROWS
from riskbound.certification.catalogue import THEOREMS
from riskbound.certification.certificate import Certificate
from riskbound.certification.data.fingerprint import Fingerprint
from riskbound.certification.data.groups import Groups
from riskbound.certification.evidence.evidence import Evidence
from riskbound.certification.explaining.profile import Profile
from riskbound.certification.explaining.stability import Reference
from riskbound.certification.search.defaults import Request
from riskbound.certification.search.plan import Plan
from riskbound.certification.search.search import as_seconds
from riskbound.certification.search.trials import Trial
from riskbound.certification.wrappers.costs import Costs, class_named
from riskbound.certification.wrappers.lookup import encoder_of
from riskbound.certification.wrappers.operating import Requirement, Scored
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
    requirement: Requirement | None = None
    rows_in_memory: int = 0  # This and the next are as in a `Request`.
    rows_per_centre: int = FEWEST_ROWS

    @classmethod
    def of(cls, settings: Any, classes: list[Any], seed: int, start: float) -> Self:
        cost, end = settings.cost, start + as_seconds(settings.budget)
        costs = None if cost is None else Costs.of(cost, settings.positive, classes)
        require = settings.require
        asked = None if require is None else Requirement.of(require, settings.positive, classes)
        return cls(settings, classes, costs, seed, end, asked)

    @property
    def confidence(self) -> float:
        return float(self.settings.confidence)

    @cached_property
    def request(self) -> Request | None:
        """None if the user has given candidates of their own."""
        given = self.settings
        if (steps := given._preprocessing()) is None:
            return None
        scale = dict(given.points or {})
        if given.family == "scorecard" and len(self.classes) != 2:
            raise InputError(
                f"A scorecard needs two classes, and there are {len(self.classes)}. Merge classes, "
                "or choose the model 'auto'."
            )
        named = getattr(self.costs or self.requirement, "positive", None)
        if (named := given.positive if named is None else named) is not None:
            scale["event"] = class_named(named, self.classes)
        asked = _suited(steps, given), given.family, given.probability, self.seed, self.costs
        return Request(*asked, scale, self.rows_in_memory, self.rows_per_centre)

    def plan(self, built_in: Callable[[Request], Plan]) -> Plan:
        """The user's candidates if there are any, and else the built-in ones."""
        given = self.settings
        if self.request is None:
            return Plan(given.estimator, given.param_grid, given.prior)
        return built_in(self.request)

    def stakes(self, labels: np.ndarray) -> Floats | None:
        return None if self.costs is None else self.costs.at_stake(labels)


@dataclass(frozen=True)
class Outcome:
    plan: Plan
    winner: Trial
    results: list[dict[str, Any]]
    certificate: Certificate | None
    scored: Sequence[Scored] = ()  # As in a `Choice`.


class Searched(NamedTuple):
    """An outcome, and what a `CertifiedClassifier` remembers of the rows that led to it."""

    outcome: Outcome
    classes: list[Any]
    n_rows: int
    n_fitted: int
    fingerprint: Fingerprint
    evidence: Evidence
    findings: Sequence[str]
    profile: Profile | None
    reference: Reference | None
    groups: Groups | None = None
    kernel_columns: Ints | None = None  # The rows that a precomputed kernel's model was fitted on.


def _suited(preprocessing: Any, settings: Any) -> Any:
    """Thousands of n-grams would swamp a theorem or a covariance, and could not go on a card."""
    if (encoder := encoder_of(preprocessing := clone(preprocessing))) is not None:
        if settings.family == "scorecard" and encoder.text:
            raise InputError(
                "Free text cannot go on a scorecard. Leave that column out, or choose --model "
                "additive (family='additive')."
            )
        if settings.family == "scorecard" and encoder is preprocessing:
            encoder.standardise = False
        is_swamped = settings.method in THEOREMS or settings.family in ("lda", "qda", "scorecard")
        if is_swamped and encoder.text is None:
            encoder.max_ngrams = 0
    return preprocessing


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
