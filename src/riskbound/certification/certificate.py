"""`Certificate`, and the hold-out bound that fills it in."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np

from riskbound.runtime.arrays import Bools, Ints
from riskbound.runtime.errors import InputError
from riskbound.theory.binomial import binomial_upper_limit

INDEPENDENT_ROWS = (
    "Rows are drawn independently of each other, and new rows come from the same source.",
    "The file's dialect and the type of each column are taken as given.",
)
INDEPENDENT_GROUPS = (
    "Groups are drawn independently of each other, and new groups come from the same source. The "
    "bound is for a random row of a new group.",
    *INDEPENDENT_ROWS[1:],
)
UNWEIGHTED = "Weights steered the fit alone. In the error rate, every row counts once."
_THEOREMS = {
    "vc": "VC",
    "occam": "Occam",
    "compression": "compression",
    "pac-bayes": "PAC-Bayes",
}


@dataclass(frozen=True)
class Certificate:
    """A bound on how often a classifier errs on new rows, with the counts that it rests on.

    Attributes
    ----------
    bound : float
        The true error rate exceeds this with probability at most 1 − `confidence`.
    confidence : float
    method : str
        The theorem: "holdout", "disagreement", "vc", "occam", "compression" or "pac-bayes".
    errors, rows : int
        The mistakes on the rows that the theorem counts, and how many such rows there were. They
        are held-out rows for the first two methods, and training rows for the others.
    candidates : int
        How many classifiers the search could have chosen.
    weight : float
        The chosen one's share of the risk 1 − `confidence`.
    class_bounds : dict
        A bound on the error within each true class, for "holdout"; otherwise empty. These hold
        together at `confidence`, as a statement separate from `bound`.
    class_errors, class_rows : dict
        `errors` and `rows` by true class.
    cost_bound : float or None
        With costs, a bound on the mean cost of a row. It too is a separate statement.
    predictor, covers : str
        The classifier that is covered, as code and in words.
    assumptions : tuple of str
    details : dict
        The other numbers that went into the theorem.
    """

    bound: float
    confidence: float
    method: str
    errors: int
    rows: int
    candidates: int
    weight: float
    class_bounds: dict[Any, float]
    class_errors: dict[Any, int]
    class_rows: dict[Any, int]
    predictor: str
    covers: str
    assumptions: tuple[str, ...]
    cost_bound: float | None = None
    details: dict[str, Any] = field(default_factory=dict)

    @property
    def majority_error(self) -> float:
        """The error, on the same rows, of always guessing their commonest class."""
        return 1 - max(self.class_rows.values()) / self.rows

    @property
    def beats_guessing(self) -> bool:
        """Whether the bound is below `majority_error`. If not, it promises nothing of use."""
        return self.bound < self.majority_error

    def __repr__(self) -> str:
        shown = ("bound", "confidence", "method", "errors", "rows", "candidates")
        return f"Certificate({', '.join(f'{name}={getattr(self, name)!r}' for name in shown)}, ...)"

    def __str__(self) -> str:
        promise = (
            f"With {100 * self.confidence:.12g}% confidence, the error rate on new rows from the "
            f"same source is at most {percent_at_most(self.bound)} ({self._grounds()})."
        )
        if self.cost_bound is not None:
            cost = at_most(self.cost_bound)
            return f"{promise} With the same confidence, the mean cost of a row is at most {cost}."
        return promise if self.beats_guessing else f"{promise} That does not beat guessing."

    def _grounds(self) -> str:
        count = f"{self.errors:,} wrong of {self.rows:,}"
        choice = f", the best of {self.candidates} candidates" if self.candidates > 1 else ""
        if self.method in _THEOREMS:
            return f"the {_THEOREMS[self.method]} bound, with {count} training rows{choice}"
        if self.method == "disagreement":
            return (
                f"before the refit, {count} held-out rows{choice}; the refit changed "
                f"{self.details['disagreements']:,} of {self.details['unlabelled_rows']:,} "
                "predictions"
            )
        return f"{count} held-out rows{choice}"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:  # Notebooks call this.
        printer.text(str(self))


def percent(rate: float) -> str:
    """With more decimals below 1%, so that a few errors in many rows do not print as none."""
    decimals = 1 if not 0 < rate < 0.01 else 1 - math.floor(math.log10(100 * rate))
    return f"{rate:.{decimals}%}"


def percent_at_most(bound: float) -> str:
    """Rounded up, so that the printed promise holds too."""
    decimals = 1 if bound >= 0.01 else 1 - math.floor(math.log10(100 * bound))
    return f"{math.ceil(bound * 10 ** (decimals + 2)) / 10**decimals:.{decimals}f}%"


def at_most(bound: float) -> str:
    """Rounded up to three digits."""
    decimals = max(0, 2 - math.floor(math.log10(bound)))
    return f"{math.ceil(bound * 10**decimals) / 10**decimals:,.{decimals}f}"


def check_share(name: str, value: object, example: float) -> None:
    if not (isinstance(value, Real) and 0 < float(value) < 1):
        raise InputError(f"{name} must lie between 0 and 1, as {example} does, not {value!r}.")


def log_risk(confidence: float, weight: float) -> float:
    """The logarithm of a statement's share of the risk 1 − confidence."""
    return math.log1p(-confidence) + math.log(weight)


@dataclass(frozen=True)
class Mistakes:
    """Counts that stand in for an array of which rows are wrong."""

    errors: int
    rows: int

    def __len__(self) -> int:
        return self.rows

    def sum(self) -> int:
        return self.errors

    def mean(self) -> float:
        return self.errors / self.rows


def holdout_bound(wrong: Bools | Mistakes, confidence: float, weight: float) -> float:
    """Given the training part, a candidate's errors are Binomial(rows, its true error rate).

    So with weights that sum to 1 this holds for all candidates at once, hence for the one chosen.
    """
    log_delta = log_risk(confidence, weight)
    return binomial_upper_limit(int(wrong.sum()), len(wrong), log_delta=log_delta)


def class_bounds(
    errors: Ints, rows: Ints, classes: Sequence[Any], confidence: float, weight: float
) -> dict[Any, float]:
    return {
        label: holdout_bound(Mistakes(int(wrong), int(count)), confidence, weight / len(classes))
        for label, wrong, count in zip(classes, errors, rows, strict=True)
    }


def by_class(wrong: Bools, truth: Ints, n_classes: int) -> tuple[Ints, Ints]:
    """The errors and the rows of each class."""
    return np.bincount(truth[wrong], minlength=n_classes), np.bincount(truth, minlength=n_classes)


def tallies(errors: Ints, rows: Ints, classes: Sequence[Any], predictor: object) -> dict[str, Any]:
    """The fields of a certificate that no theorem changes, from the counts of each class."""
    return {
        "errors": int(errors.sum()),
        "rows": int(rows.sum()),
        "class_errors": dict(zip(classes, errors.tolist(), strict=True)),
        "class_rows": dict(zip(classes, rows.tolist(), strict=True)),
        "predictor": " ".join(repr(predictor).split()),
    }
