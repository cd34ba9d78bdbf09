"""`Certificate`, and the hold-out bound that fills it in."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy.special import bdtr

from riskbound.certification.catalogue import THEOREMS
from riskbound.certification.rates import ANSWERS, FLAGS, RATES, SCORES, SETS, kind_of
from riskbound.runtime.arrays import Ints
from riskbound.runtime.errors import InputError
from riskbound.theory.binomial import binomial_upper_limit

INDEPENDENT_ROWS = (
    "Rows are drawn independently of each other, and new rows come from the same source.",
    "The file's dialect and the type of each column are taken as given.",
)
INDEPENDENT_GROUPS = (
    "Groups are drawn independently of each other, and new groups come from the same source. The "
    "bound is for a random row of a new group."
)
KNOWN_GROUPS = (
    "Given the model, the errors in one group are independent of those in another. The bound is "
    "the mean over these groups, for a row that is drawn as the counted one was."
)
ONE_PERIOD = "The errors within the period are independent of each other, and do not come in runs."
UNWEIGHTED = "Weights steered the fit alone. In the error rate, every row counts once."


class Shares(NamedTuple):
    """How the risk 1 − confidence is divided, so that all of a certificate holds together."""

    bound: float
    classes: float = 0.0
    cost: float = 0.0


GUESSING_SHARE = 0.1  # What each of these leaves over.
SCORES_SHARE = 0.04  # Of the risk, for the AUC and the Brier score. It comes out of that.
HELD_OUT = Shares(bound=0.8, classes=0.1)
WITH_COSTS = Shares(bound=0.1, classes=0.1, cost=0.7)
ALL_ROWS = Shares(bound=0.9)

_PROMISES = {
    "recall": "catches {0} of the rows of {1!r} (recall)",
    "fpr": "wrongly flags {0} of the rows that are not {1!r} (false-alarm rate)",
    "precision": "is right about {0} of the rows that it flags (precision)",
    "answered-error": "is wrong in {0} of the answers that it gives",
    "answered": "answers {0} of the rows",
    "coverage": "gives a set of classes that holds the true one for {0} of the rows (coverage)",
    "auc": "an AUC of {0}",
    "brier": "a Brier score of {0}",
}
_ERRORS = {
    FLAGS: "its error rate",
    ANSWERS: "its error rate, with each abstention counted as an error,",
    SETS: "the error rate of its likeliest class",
}
_USEFUL_AUC, _SIGNIFICANT = 0.6, 3.0


@dataclass(frozen=True)
class Certificate:
    """A bound on how often a classifier errs on new rows, with the counts that it rests on.

    Attributes
    ----------
    bound : float
        The most that the true error rate of `population` can be.
    confidence : float
        The chance that `bound`, `class_bounds`, `cost_bound`, `rates` and `beats_guessing` all
        hold.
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
        A bound on the error within each true class, for "holdout"; otherwise empty.
    class_errors, class_rows : dict
        `errors` and `rows` by true class.
    cost_bound : float or None
        With costs, a bound on the mean cost of a row.
    rates : dict
        Bounds on other rates, by name: upper ones on "fpr", "answered-error" and "brier", and
        lower ones on "recall", "precision", "answered", "coverage" and "auc".
    predictor, covers : str
        The classifier that is covered, as code and in words.
    assumptions : tuple of str
    details : dict
        The other numbers that went into the theorem.
    findings : tuple of str
        What the fit found about the data, and what it did about that.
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
    findings: tuple[str, ...] = ()
    rates: dict[str, float] = field(default_factory=dict)

    @property
    def population(self) -> str:
        """The rows whose error rate is bounded, in words."""
        is_grouped = INDEPENDENT_GROUPS in self.assumptions
        if KNOWN_GROUPS in self.assumptions:
            rows = "one random new row of each of these known groups"
            period = self.details.get("period")
            return "{} in the period from {} to {}".format(rows, *period) if period else rows
        if "period" not in self.details:
            rows = "one random row of each new group" if is_grouped else "new rows"
            return f"{rows} from the same source"
        rows = "one random row of each new group" if is_grouped else "rows"
        return "{} in the period from {} to {}".format(rows, *self.details["period"])

    @property
    def threshold(self) -> float | None:
        """With a required rate, the score from which a row is flagged, answered or in a set."""
        return self.details.get("threshold")

    @property
    def _kind(self) -> tuple[str, ...]:
        """The rates of the operating point, if there is one."""
        return kind_of(next(iter(self.details["require"]))) if "require" in self.details else ()

    @property
    def _is_joint(self) -> bool:
        """False for a certificate that was saved with each bound at the whole risk."""
        return "risk" in self.details

    @property
    def majority_error(self) -> float:
        """The error, on the same rows, of always guessing their commonest class."""
        return 1 - max(self.class_rows.values()) / self.rows

    @property
    def beats_guessing(self) -> bool:
        """Whether the model is shown to lose less than the best constant answer does.

        The bound, or with costs `cost_bound`, must be below that answer's loss on the same rows,
        and a test must rule out that those rows flatter the model by chance. A model that flags a
        class is compared with flagging at random, and one that abstains is judged by its answers.
        """
        if self._kind == FLAGS:
            return self.rates["recall"] > self.rates["fpr"]
        risk = (1 - self.confidence) * GUESSING_SHARE
        if self._kind or self.method != "holdout":
            bound = self.rates.get("answered-error", self.bound)
            own = majority_p_value([*self.class_rows.values()], bound)
            return self.details.get("guessing_p_value", own) <= self.details.get("other_risk", risk)
        errors, sizes = (np.array([*n.values()]) for n in (self.class_errors, self.class_rows))
        own = guessing_p_value(errors, sizes, list(self.class_rows), self.details)
        risk = self.details.get("guessing_risk", risk)
        is_shown = self.details.get("guessing_p_value", own) <= risk * self.weight
        if self.cost_bound is None:
            return is_shown and self.bound < self.majority_error
        return is_shown and self.cost_bound < self.details["guessing_cost"]

    @property
    def _ranks_well(self) -> bool:
        """Whether the observed AUC is of use, and far beyond chance by Mann and Whitney's test."""
        if (observed := self.details.get("observed")) is None:
            return False
        events = self.class_rows[observed["event"]]
        spread = math.sqrt((self.rows + 1) / (12 * max(events * (self.rows - events), 1)))
        return observed["auc"] >= max(_USEFUL_AUC, 0.5 + _SIGNIFICANT * spread)

    def __repr__(self) -> str:
        shown = ("bound", "confidence", "method", "errors", "rows", "candidates")
        return f"Certificate({', '.join(f'{name}={getattr(self, name)!r}' for name in shown)}, ...)"

    def __str__(self) -> str:
        cost = "" if self.cost_bound is None else at_most(self.cost_bound)
        sentences = [
            f"With {100 * self.confidence:.12g}% confidence, the error rate on {self.population} "
            f"is at most {percent_at_most(self.bound)} ({self._grounds()})."
        ]
        if self._kind:
            sentences = self._about_operating_point()
        elif cost:
            how = "Within that" if self._is_joint else "As a separate statement with the same"
            sentences.append(f"{how} confidence, the mean cost of a row is at most {cost}.")
        elif not self.beats_guessing and self._ranks_well:
            sentences.append(
                "That is not shown to beat guessing, but the model ranks the rows well: its "
                f"observed AUC is {self.details['observed']['auc']:.3f}."
            )
        elif not self.beats_guessing:
            sentences.append("That is not shown to beat guessing.")
        if scores := [name for name in SCORES if name in self.rates]:
            bounds = (
                _PROMISES[name].format(bound_in_words(name, self.rates[name])) for name in scores
            )
            sentences.append(f"That confidence also covers {' and '.join(bounds)}.")
        if INDEPENDENT_GROUPS in self.assumptions:
            sentences.append(
                "Each group counts once, so the rate over all rows is higher if large groups are "
                "harder."
            )
        if KNOWN_GROUPS in self.assumptions:
            sentences.append("The model has seen these groups, so it may do worse on new ones.")
        if "period" in self.details:
            sentences.append("Nothing is promised for later times.")
        return " ".join(sentences)

    def _about_operating_point(self) -> list[str]:
        names = sorted(self._kind, key=lambda name: name not in self.details["require"])
        *others, last = (
            _PROMISES[name].format(
                bound_in_words(name, self.rates[name]), str(self.details.get("positive"))
            )
            for name in names
        )
        promise = f"{', '.join(others)}, and {last}" if others else last
        confidence, bound = f"{100 * self.confidence:.12g}% confidence", percent_at_most(self.bound)
        sentences = [
            f"With {confidence}, on {self.population}, the model {promise}.",
            f"Within that confidence, {_ERRORS[self._kind]} is at most {bound} "
            f"({self._grounds()}).",
        ]
        rival = "flagging rows at random" if self._kind == FLAGS else "guessing"
        return sentences + [f"That is not shown to beat {rival}."] * (not self.beats_guessing)

    def _grounds(self) -> str:
        count = f"{self.errors:,} wrong of {self.rows:,}"
        choice = f", the best of {self.candidates} candidates" if self.candidates > 1 else ""
        if self.method in THEOREMS:
            return f"the {THEOREMS[self.method]} bound, with {count} training rows{choice}"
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
    return f"{math.ceil(_in_units(bound, decimals)) / 10**decimals:.{decimals}f}%"


def percent_at_least(bound: float) -> str:
    """Rounded down, with more decimals above 99%."""
    decimals = 1 if not 0.99 < bound < 1 else 1 - math.floor(math.log10(100 * (1 - bound)))
    return f"{math.floor(_in_units(bound, decimals)) / 10**decimals:.{decimals}f}%"


def _in_units(rate: float, decimals: int) -> float:
    """Of a percentage's last digit. A target of 0.07 is not to print as 7.1%."""
    return round(rate * 10 ** (decimals + 2), 9)


def bound_in_words(name: str, bound: float) -> str:
    """`at least 90.3%`, for a rate of this name."""
    if name == "auc":
        return f"at least {math.floor(1000 * bound) / 1000:.3f}"
    if name == "brier":
        return f"at most {at_most(bound)}"
    if RATES[name].is_loss:
        return f"at most {percent_at_most(bound)}"
    return f"at least {percent_at_least(bound)}"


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


def holdout_bound(errors: int, rows: int, confidence: float, weight: float) -> float:
    """Given the training part, a candidate's errors are Binomial(rows, its true error rate).

    So with weights that sum to 1 this holds for all candidates at once, hence for the one chosen.
    """
    return binomial_upper_limit(errors, rows, log_delta=log_risk(confidence, weight))


def guessing_p_value(
    errors: Ints, rows: Ints, classes: Sequence[Any], details: Mapping[str, Any]
) -> float:
    """For the hypothesis that some constant answer loses no more than the model, on held-out rows.

    Against each answer it is an exact sign test (McNemar's), on the rows where only one of the two
    is right. All must be rejected, which needs no correction for their number.
    """
    right = rows - errors
    wins, even = right.sum() - right, np.full(len(rows), 0.5)
    if "positive" in details:  # A dear win is worth several losses.
        missed, raised = details["false_negative_cost"], details["false_positive_cost"]
        is_positive = np.array([label == details["positive"] for label in classes])
        even = np.where(is_positive, missed, raised) / (missed + raised)
    return float(bdtr(errors, errors + wins, 1 - even).max())


def majority_p_value(class_rows: Sequence[int], bound: float, run_length: float = 1.0) -> float:
    """For the hypothesis that some constant answer errs no more often than `bound`."""
    guessed, rows = (math.ceil(total(class_rows) / run_length) for total in (max, sum))
    return float(bdtr(guessed, rows, 1 - bound))


def tallies(errors: Ints, rows: Ints, classes: Sequence[Any], predictor: object) -> dict[str, Any]:
    """The fields of a certificate that no theorem changes, from the counts of each class."""
    return {
        "errors": int(errors.sum()),
        "rows": int(rows.sum()),
        "class_errors": dict(zip(classes, errors.tolist(), strict=True)),
        "class_rows": dict(zip(classes, rows.tolist(), strict=True)),
        "predictor": " ".join(repr(predictor).split()),
    }
