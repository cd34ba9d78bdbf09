"""The certificate of an operating point: the required rate, and the others beside it."""

import math
from collections import Counter
from copy import copy
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from riskbound.certification.bounds.thresholds import (
    Found,
    NotShownError,
    Tests,
    by_rank,
    by_sequence,
    required_risk,
)
from riskbound.certification.certificate import (
    INDEPENDENT_ROWS,
    SCORES_SHARE,
    Certificate,
    bound_in_words,
    majority_p_value,
    percent,
    tallies,
)
from riskbound.certification.data.counts import Count, run_length
from riskbound.certification.rates import FLAGS, RATES, SETS
from riskbound.certification.wrappers.operating import OperatingPoint, Requirement, Scored
from riskbound.design.rows import Rows
from riskbound.runtime.arrays import Bools, Ints
from riskbound.runtime.errors import InputError
from riskbound.theory.binomial import binomial_upper_limit
from riskbound.theory.operating import precision_limit


def operate(
    point: OperatingPoint, tests: Tests, confidence: float, inner: Scored | None = None
) -> tuple[OperatingPoint, Certificate]:
    """Set the threshold on the rows of `tests`, and certify it. `inner` is for `by_sequence`."""
    asked = point.requirement
    arguments = asked, tests, required_risk(asked, confidence), point.has_probabilities
    found = by_rank(*arguments) if inner is None else by_sequence(*arguments, inner)
    point = copy(point)
    point.threshold = found.threshold
    certificate = _certificate(point, tests, confidence, found)
    _refuse_useless(point, certificate)
    for name, target in list(asked.targets.items())[1:]:
        _require_too(name, target, asked, certificate)
    return point, certificate


def renew(point: OperatingPoint, tests: Tests, confidence: float) -> Certificate:
    """For a threshold that was not chosen on these rows. The targets need not be met."""
    return _certificate(point, tests, confidence, None)


class _Tally(NamedTuple):
    losses: int
    rows: int
    run_length: float = 1.0

    def limit(self, risk: float) -> float:
        losses, rows = (math.ceil(each / self.run_length) for each in (self.losses, self.rows))
        return binomial_upper_limit(losses, rows, risk)


class _Bounds(NamedTuple):
    """What one test shows. All are losses."""

    error: float
    classes: list[float]
    rates: dict[str, float]


@dataclass(frozen=True)
class _Statements:
    """Divides the risk among a certificate's statements."""

    asked: Requirement
    confidence: float
    found: Found | None
    positive: int | None
    n_classes: int
    n_tests: int

    @property
    def is_ranked(self) -> bool:
        """Whether the rows of one side alone set the threshold."""
        return self.found is not None and self.asked.name in ("recall", "fpr")

    @property
    def has_own_classes(self) -> bool:
        """With two classes, recall and the false-alarm rate bound the error in each."""
        return self.positive is None or self.n_classes > 2

    @property
    def risk(self) -> float:
        """That of each statement beside the required one."""
        left = (1 - self.confidence) * (1 - SCORES_SHARE)
        left -= required_risk(self.asked, self.confidence)
        # Besides the rates: the error rate, the classes together, and guessing if it is tested.
        return left / (len(self.asked.kind) + self.has_own_classes + (self.positive is None))

    def bounds(self, counts: dict[str, _Tally], by_class: list[_Tally]) -> _Bounds:
        asked, found = self.asked, self.found
        first = required_risk(asked, self.confidence)
        rates = {asked.name: found.loss if found else counts[asked.name].limit(first)}
        if self.is_ranked:
            return self._from_both_sides(rates, counts, by_class)
        risk = self.risk / (found.choices if found else 1)
        rates |= {name: counts[name].limit(risk) for name in asked.kind if name != asked.name}
        classes = [each.limit(risk / self.n_classes) for each in by_class]
        return _Bounds(counts["error"].limit(risk), self._by_side(classes, rates), rates)

    def _from_both_sides(
        self, rates: dict[str, float], counts: dict[str, _Tally], by_class: list[_Tally]
    ) -> _Bounds:
        """Precision and the error rate follow from the rate on each side, and the prevalence."""

        def limit(tally: _Tally, risk: float, has_chosen: bool = False) -> float:
            """Rows that may have moved the threshold are bounded at all thresholds at once."""
            return tally.limit(risk / max(1, tally.rows * (has_chosen or self.n_tests > 1)))

        risk, by_negatives = self.risk, self.asked.name == "fpr"
        other = "recall" if by_negatives else "fpr"
        rates = rates | {other: limit(counts[other], 2 * risk)}
        share = counts["positive"]
        lowest = 1 - share._replace(losses=share.rows - share.losses).limit(risk / 2)
        missed, raised = rates["recall"], rates["fpr"]
        rates["precision"] = 1 - precision_limit(1 - missed, raised, lowest)
        classes = [limit(each, risk / 2 / self.n_classes, by_negatives) for each in by_class]
        if self.has_own_classes:  # A row that is not flagged may still get the wrong class.
            raised = limit(counts["error of negatives"], risk / 2, by_negatives)
        error = max(p * missed + (1 - p) * raised for p in (lowest, share.limit(risk / 2)))
        return _Bounds(error, self._by_side(classes, rates), rates)

    def _by_side(self, classes: list[float], rates: dict[str, float]) -> list[float]:
        if self.positive is not None:
            classes = classes if self.has_own_classes else [rates["fpr"]] * 2
            classes[self.positive] = rates["recall"]
        return classes


def _certificate(
    point: OperatingPoint, tests: Tests, confidence: float, found: Found | None
) -> Certificate:
    """Each statement is the weakest that any test gives. The counts are those behind `bound`."""
    asked, classes = point.requirement, list(tests.classes)
    positive = None if asked.positive is None else classes.index(asked.positive)
    statements = _Statements(asked, confidence, found, positive, len(classes), len(tests.rows))
    counted = [_count(point, test, len(classes), tests.is_series) for test in tests.rows]
    shown = [statements.bounds(counts, by_class) for counts, by_class in counted]
    counts, by_class = counted[int(np.argmax([each.error for each in shown]))]
    rates = {n: RATES[n].as_loss(max(each.rates[n] for each in shown)) for n in asked.kind}
    if found is not None:  # 1 − (1 − target) may round to the wrong side.
        better = min if RATES[asked.name].is_loss else max
        rates[asked.name] = better(rates[asked.name], asked.targets[asked.name])

    details = {
        "require": dict(asked.targets),
        "threshold": point.threshold,
        "score": "probability" if point.has_probabilities else "score",
        "counts": {name: [counts[name].losses, counts[name].rows] for name in asked.kind},
        "risk": required_risk(asked, confidence),
        "other_risk": statements.risk,
    }
    details |= {} if positive is None else {"positive": asked.positive}
    details |= {"thresholds": found.choices} if found and not asked.is_monotone else {}
    if asked.kind == SETS:
        details["mean_set_size"] = counts["in a set"].losses / counts["error"].rows
    lengths = [each.run_length for own, _ in counted for each in own.values()]
    if (length := max(*lengths, found.run_length if found else 1.0)) > 1:
        details["run_length"] = length
    bound = max(each.error for each in shown)
    if positive is None:
        details["guessing_p_value"] = max(
            majority_p_value([n.rows for n in own], rates.get("answered-error", bound), length)
            for _, own in counted
        )
    errors, rows = np.array([each[:2] for each in by_class]).T
    class_bounds = np.max([each.classes for each in shown], axis=0).tolist()
    return Certificate(
        bound=bound,
        confidence=float(confidence),
        method="holdout",
        candidates=1,
        weight=1.0,
        class_bounds=dict(zip(classes, class_bounds, strict=True)),
        covers="the model as it was fitted, at its threshold",
        assumptions=INDEPENDENT_ROWS,
        details=details,
        rates=rates,
        **tallies(errors, rows, classes, point),
    )


def _losses(asked: Requirement, threshold: float, scored: Scored) -> dict[str, Bools]:
    wrong, is_positive = scored.predicted(threshold) != scored.truth, scored.above == scored.truth
    found = {"error": wrong} | {name: scored.losses(name, threshold) for name in asked.kind}
    if asked.kind == FLAGS:
        found |= {"positive": is_positive, "error of negatives": wrong[~is_positive]}
    if asked.kind == SETS:
        found["in a set"] = (scored.by_class >= threshold).ravel()
    return found


def _totals(
    asked: Requirement, threshold: float, n_classes: int, scored: Scored
) -> tuple[Counter[tuple[str, str]], Ints, Ints]:
    losses, totals = _losses(asked, threshold, scored), Counter[tuple[str, str]]()
    for name, each in losses.items():
        totals[name, "losses"], totals[name, "rows"] = int(each.sum()), len(each)
    return totals, *Count.of(losses["error"], scored.truth, n_classes)[:2]


def _count(
    point: OperatingPoint, test: Rows, n_classes: int, is_series: bool
) -> tuple[dict[str, _Tally], list[_Tally]]:
    """The losses of each rate, and the errors in each class."""
    asked, threshold, lengths = point.requirement, point.threshold, {}
    totals, errors, rows = test.map(partial(_totals, asked, threshold, n_classes)).fold()
    if is_series:
        losses = _losses(asked, threshold, test.as_argument()).items()
        lengths = {
            name: run_length(each) for name, each in losses if len(each) and name != "in a set"
        }
    counts = {
        name: _Tally(totals[name, "losses"], totals[name, "rows"], lengths.get(name, 1.0))
        for name in (*asked.kind, "error", "positive", "error of negatives", "in a set")
    }
    length = counts["error"].run_length
    return counts, [_Tally(k, n, length) for k, n in np.c_[errors, rows].tolist()]


def _refuse_useless(point: OperatingPoint, certificate: Certificate) -> None:
    asked, details = point.requirement, certificate.details
    name, target = asked.name, asked.targets[asked.name]
    n_flagged = details["counts"]["precision"][1] if asked.kind == FLAGS else None
    if n_flagged in (0, certificate.rows):
        if name == "precision":
            raise InputError(
                f"Flagging every row already gives a precision of {100 * target:.12g}%, since "
                f"{str(asked.positive)!r} is so common. Require more, or name another class."
            )
        rule = "flagging every row" if n_flagged else "flagging no row"
    elif asked.kind == SETS and details["mean_set_size"] >= len(point.classes_):
        if point.threshold == -math.inf:
            raise NotShownError(
                name, target, "Too many rows are of classes that the model has never seen."
            )
        rule = "a set of every class for every row"
    else:
        return
    raise NotShownError(
        name,
        target,
        f"On the held-out rows only {rule} meets it, and that takes no model. Give an easier "
        "target, more rows, or a model with finer scores.",
    )


def _require_too(name: str, target: float, asked: Requirement, certificate: Certificate) -> None:
    """A further target moves no threshold. It is met if the rate's bound shows it."""
    rate, (losses, rows) = RATES[name], certificate.details["counts"][name]
    bound, limit = rate.as_loss(certificate.rates[name]), rate.as_loss(target)
    seen = losses / max(rows, 1)
    if bound <= limit:
        return
    why = (
        f"At the threshold that meets the {RATES[asked.name].title}, it is "
        f"{percent(rate.as_loss(seen))} on the held-out rows, and certified to be "
        f"{bound_in_words(name, certificate.rates[name])}."
    )
    if seen >= limit:
        raise NotShownError(name, target, f"{why} More rows may not help: ease one of the targets.")
    raise NotShownError(name, target, why, ((bound - seen) / (limit - seen)) ** 2)
