"""What a fit's numbers are numbers of. All of it is plain data, and none of it is a row."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from riskbound.inference.hypotheses import Term


@dataclass(frozen=True)
class Study:
    outcome: str
    classes: list[Any]  # The reference first.
    columns: list[str]  # All of them: the intercept's and the aliased ones too.
    terms: list[Term]
    formula: str | None = None
    references: dict[str, str] = field(default_factory=dict)  # Of the categorical predictors.
    missing: dict[str, int] = field(default_factory=dict)  # Gaps, by column.
    dropped: int = 0  # Rows with a gap.
    weights: str | None = None  # What to call the weights, the offset and the clusters.
    offset: str | None = None
    cluster: str | None = None
    robust: bool = False
    prior: str | None = None
    ordered: bool = False  # Then the classes are in their order, and share their slopes.
    groups: float | None = None  # How many rows of counts there are, with their copies.
    strata: str | None = None  # What to say of the matched sets.
    sets: int | None = None
    dropped_sets: int | None = None  # With no case or no control.
    notes: list[str] = field(default_factory=list)  # On how the outcome was read.

    @property
    def is_multinomial(self) -> bool:
        """Whether there are several classes with coefficients of their own."""
        return len(self.classes) > 2 and not self.ordered

    @property
    def n_cuts(self) -> int:
        """The cut-points, which are the last coefficients."""
        return (len(self.classes) - 1) * self.ordered


def coefficient_name(classes: Sequence[object], score: int, column: str) -> str:
    """With its class if there are several, as in R's `vcov`."""
    return f"{classes[score + 1]}:{column}" if len(classes) > 2 else column
