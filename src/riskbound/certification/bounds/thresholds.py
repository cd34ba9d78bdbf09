"""Choose the threshold that meets a required rate, on the rows that certify it.

A rate that counts the same rows at every threshold takes the rank rule, and any other takes
Learn-then-Test. docs/operating-points.md has the proofs.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import betainc, betaincinv, ndtri

from riskbound.certification.data.counts import run_length
from riskbound.certification.data.groups import Groups
from riskbound.certification.rates import RATES
from riskbound.certification.wrappers.operating import Requirement, Scored
from riskbound.design.rows import InMemory, Rows
from riskbound.models.logistic import LogisticRegression
from riskbound.runtime.arrays import Floats, Ints
from riskbound.runtime.errors import InputError
from riskbound.theory.binomial import binomial_upper_limit
from riskbound.theory.operating import POWER, allowed_losses, learn_then_test, rows_to_show

# Of the risk. The required rate's share moves the threshold, and the others' only widen bounds.
_SHARE_ALONE, _SHARE_AS_FIRST = 0.8, 0.45
MOST_INNER_ROWS = 2**18  # That are gathered from partitions.
_MOST_RANKED = 2**22  # Scores that are gathered. Of more, a random sample is ranked.
# For float64 and float32: how far a threshold stands from a score, as a share of the score's size
# or, near a probability of 1, of the score itself. That is some tens of roundings.
_CLEARANCES = (1e-4, 1e-14), (1e-3, 1e-5)
_GROWTH = 1.02  # Each threshold of a sequence lets this many times more rows through.
_PRIOR_ROWS = 100  # At a threshold that so many inner rows reach, they count as much as the curve.
_FEWEST_TO_JUDGE = 5  # Rows at a threshold, from which to say how many it would take.
_DOUBT = 0.25  # Standard errors, by which the rate at such a threshold is taken to flatter it.
_LEAST_GROWTH, _MOST_GROWTH = 1.5, 3.0  # Of the rows, if an untested threshold did well enough.
# Few inner rows may show none of the rare wrong answers, and so point too far. The start then
# answers this share of their choice. Precision gains nothing by it, since top scores often mislead.
_CAUTION = 0.75
_CERTAIN = 1e-9  # A start with a smaller p-value is no safer, and only lengthens the sequence.


@dataclass(frozen=True)
class Tests:
    """Held-out rows, as one or more tests of which one is valid. Each is `Rows` of `Scored`."""

    rows: Sequence[Rows]
    classes: Sequence[Any]
    is_series: bool = False  # If so, each is in memory and in order of time.

    @classmethod
    def in_memory(
        cls, scored: Scored, tests: Sequence[Ints], classes: Sequence[Any], is_series: bool
    ) -> Self:
        return cls([InMemory(scored.take(at)) for at in tests], classes, is_series)


class Found(NamedTuple):
    threshold: float
    loss: float  # The bound on the required rate, as a loss.
    choices: int = 1  # The thresholds among which all the rows chose.
    run_length: float = 1.0


class NotShownError(InputError):
    """The rows do not show a target. `growth` times as many might, unless it is None."""

    def __init__(
        self, name: str, target: float, why: str, growth: float | None = None, how: str = "about"
    ) -> None:
        super().__init__(name, target, why, growth, how)

    def __str__(self) -> str:
        name, target, why, *_ = self.args
        side = "at most" if RATES[name].is_loss else "at least"
        return (
            f"The required {RATES[name].title} of {side} {100 * target:.12g}% is not shown. {why}"
        )

    def explained(
        self, n_rows: int, groups: Groups | None = None, other_way: str = ""
    ) -> InputError:
        """With what it would take, for a user who gave `n_rows`."""
        *_, growth, how = self.args
        given, unit = (n_rows, "rows") if groups is None else (len(groups.names), "groups")
        text = str(self) + " One row of each group is counted." * (groups is not None)
        if growth is None:
            return InputError(text)
        if math.isfinite(growth):
            needed = math.ceil(growth * given)
            step = 10 ** max(0, len(str(needed)) - 2)
            needed = step * math.ceil(needed / step)
            text += f" The target would take {how} {needed:,} {unit} in all, in place of {given:,}."
        return InputError(f"{text} Give more {unit}{other_way}, or an easier target.")


def required_risk(asked: Requirement, confidence: float) -> float:
    return (1 - confidence) * (_SHARE_ALONE if len(asked.targets) == 1 else _SHARE_AS_FIRST)


def refuse_few(
    asked: Requirement, class_rows: Ints, classes: Sequence[Any], confidence: float
) -> None:
    """Unless a test with so many rows of each class could show the target for a flawless model."""
    n_counted, risk = int(class_rows.sum()), required_risk(asked, confidence)
    if asked.positive is not None:
        n_positive = int(class_rows[list(classes).index(asked.positive)])
        n_counted = n_counted - n_positive if asked.name == "fpr" else n_positive
    if allowed_losses(n_counted, asked.limit, risk) is None:
        raise _too_few(asked, n_counted, risk)


def by_rank(asked: Requirement, tests: Tests, risk: float, are_probabilities: bool) -> Found:
    """The threshold depends only on the rows that the rate counts."""
    sign, found = -1 if asked.name == "fpr" else 1, []  # So that low scores are the losses.
    for test in tests.rows:
        counted = test.map(partial(_counted_scores, asked.name))
        if not counted.lengths.sum():
            raise _too_few(asked, 0, risk)
        scores = sign * counted.sample(_MOST_RANKED)
        length = _run_length_of_ranks(scores, asked.limit) if tests.is_series else 1.0
        n_rows = math.floor(len(scores) / length)
        if (allowed := allowed_losses(n_rows, asked.limit, risk)) is None:
            raise _too_few(asked, len(scores), risk, length)
        rank = math.floor(allowed * length)
        score = sign * np.partition(scores, rank)[rank]
        threshold = _Scale.of(scores, are_probabilities).clear_of(score, -sign)
        loss = min(binomial_upper_limit(allowed, n_rows, risk), asked.limit)
        found.append((sign * threshold, loss, length))
    thresholds, losses, lengths = zip(*found, strict=True)
    return Found(sign * min(thresholds), max(losses), 1, max(lengths))


def by_sequence(
    asked: Requirement, tests: Tests, risk: float, are_probabilities: bool, inner: Scored
) -> Found:
    """The thresholds and their order come from `inner` rows, which are no part of any test."""
    thresholds = _candidates(inner.score, are_probabilities)
    # The sizes of two tests depend on which rows repeat, and the start must not.
    n_tested = int(tests.rows[0].lengths.sum()) if len(tests.rows) == 1 else len(inner.score) // 2
    start = _start(asked, *_counts(thresholds, inner), n_tested)
    counts = [test.map(partial(_counts, thresholds)).fold() for test in tests.rows]
    passed, lengths = len(thresholds) - start, [1.0]

    def effective(test: Rows, losses: Ints, rows: Ints) -> Iterator[tuple[int, int]]:
        for at in range(start, start + passed):
            length = 1.0
            if tests.is_series and rows[at]:
                length = run_length(test.as_argument().losses(asked.name, thresholds[at]))
            lengths.append(length)
            yield math.ceil(losses[at] / length), math.ceil(rows[at] / length)

    for test, (losses, rows) in zip(tests.rows, counts, strict=True):
        if not (passed := learn_then_test(effective(test, losses, rows), asked.limit, risk)):
            raise _not_passed(asked, losses, rows, start, risk, lengths[-1])
    return Found(
        float(thresholds[start + passed - 1]), asked.limit, len(thresholds) - start, max(lengths)
    )


class _Scale(NamedTuple):
    """What tells how far rounding might move a score."""

    typical: float | None  # The size of a score. None for probabilities.
    is_single: bool

    @classmethod
    def of(cls, scores: Floats, are_probabilities: bool) -> Self:
        finite = scores[np.isfinite(scores)]
        with np.errstate(over="ignore"):
            is_single = bool((finite.astype(np.float32) == finite).all())
        typical = float(np.median(np.abs(finite))) if len(finite) else 1.0
        return cls(None if are_probabilities else typical, is_single)

    def clear_of(self, score: float, side: int) -> float:
        """A short decimal just above or below a score, which no rounding of it will cross."""
        if not math.isfinite(score):
            return float(score)
        size = min(score, 1 - score) if self.typical is None else max(abs(score), self.typical)
        share, last_digits = _CLEARANCES[self.is_single]
        least = max(share * (abs(size) or 1e-9), last_digits * abs(score), 1e-300)
        power = math.floor(math.log10(least))
        return float(f"{side * math.ceil(side * score / 10.0**power + 0.5)}e{power}")


def _counted_scores(name: str, scored: Scored) -> Floats:
    return scored.score[scored.outcomes(name, 0.0)[0]]


def _run_length_of_ranks(scores: Floats, share: float) -> float:
    """A tail has too few rows to show its runs reliably, so the median has a say too."""
    ordered = np.sort(scores)
    return max(run_length(scores < ordered[int(each * len(scores))]) for each in (share, 0.5))


def _candidates(scores: Floats, are_probabilities: bool) -> Floats:
    """Falling thresholds, each midway between two scores. The last lets every row through."""
    scale = _Scale.of(scores, are_probabilities)
    levels, counts = np.unique(scores[np.isfinite(scores)], return_counts=True)
    if not len(levels):
        raise InputError("None of the model's scores is a finite number.")
    steps = np.arange(1 + math.ceil(math.log(counts.sum(), _GROWTH)))
    at = np.unique(np.searchsorted(np.cumsum(counts[::-1]), _GROWTH**steps))
    at = len(levels) - 1 - at[at < len(levels) - 1]
    lowest = 0.0 if are_probabilities else scale.clear_of(levels[0] - np.ptp(levels), -1)
    middles = [scale.clear_of(each, -1) for each in (levels[at] + levels[at - 1]) / 2]
    return np.unique([*middles, lowest])[::-1]


def _counts(thresholds: Floats, scored: Scored) -> tuple[Ints, Ints]:
    """For each of some falling thresholds, the wrong rows that reach it, and all that do."""
    firsts, size = np.searchsorted(-thresholds, -scored.score), len(thresholds) + 1
    wrong = firsts[scored.above != scored.truth]
    losses, rows = (np.bincount(each, minlength=size).cumsum()[:-1] for each in (wrong, firsts))
    return losses, rows


def _smoothed(losses: Ints, rows: Ints) -> Floats:
    """Few rows reach the highest thresholds, so their losses are drawn towards a logistic curve."""
    wrong, sizes = np.diff(losses, prepend=0), np.diff(rows, prepend=0)
    if not 0 < losses[-1] < rows[-1]:
        return losses * 1.0
    ranks = ndtri((rows - sizes / 2 + 0.5) / (rows[-1] + 1))[:, None]
    is_loss, weights = np.repeat([1, 0], len(rows)), np.r_[wrong, sizes - wrong]
    curve = LogisticRegression(C=100.0).fit(np.r_[ranks, ranks], is_loss, weights)
    expected = np.cumsum(sizes * curve.predict_proba(ranks)[:, 1])
    return (losses * rows + expected * _PRIOR_ROWS) / (rows + _PRIOR_ROWS)


def _start(asked: Requirement, losses: Ints, rows: Ints, n_tested: int) -> int:
    """Where inner rows give the least p-value, if they count for no more than the test's."""
    share, expected = min(n_tested / rows[-1], 1.0), _smoothed(losses, rows)
    wrong, right = (expected + 0.5) * share, (rows - expected + 0.5) * share
    p_values = np.maximum(betainc(right, wrong + 1, 1 - asked.limit), _CERTAIN)
    best = len(rows) - 1 - int(p_values[::-1].argmin())
    if asked.name == "answered-error" and 2 * rows[-1] < n_tested:
        return int(np.searchsorted(rows, _CAUTION * rows[best]))
    return best


def _too_few(asked: Requirement, n_rows: int, risk: float, length: float = 1.0) -> NotShownError:
    needed = math.ceil(rows_to_show(asked.limit, risk) * length)
    rows = "held-out rows"
    if asked.positive is not None:
        rows += f" {'that are not' if asked.name == 'fpr' else 'of'} {str(asked.positive)!r}"
    runs = f", since they come in runs of {length:.1f}" * (length > 1)
    who = "It needs at least" if asked.is_monotone else "Even a flawless model would need"
    why = f"{who} {needed:,} {rows}{runs}, and there are {n_rows:,}."
    growth = needed / n_rows if n_rows else math.inf
    if n_rows and asked.positive is not None:
        # A class's rows come by chance, so the wait for the rest is a ratio of gamma variables.
        share = betaincinv(needed, n_rows, POWER)
        growth = share / (1 - share) if share < 1 else growth
    how = "about" if asked.is_monotone else "at least"
    return NotShownError(asked.name, asked.targets[asked.name], why, growth, how)


def _not_passed(
    asked: Requirement, losses: Ints, rows: Ints, start: int, risk: float, length: float
) -> NotShownError:
    """The rows that it would take are estimated at the start, or else at the best threshold."""
    name, limit = asked.name, asked.limit
    rates = _smoothed(losses, rows) / np.maximum(rows, 1)
    verb = "flagged" if name == "precision" else "answered"
    why = (
        f"The first threshold tested was wrong on {losses[start]:,} of {rows[start]:,} {verb} "
        "held-out rows."
    )
    if not len(hopeful := np.flatnonzero((rates < limit) & (rows >= _FEWEST_TO_JUDGE))):
        why += (
            f" It takes at least {rows_to_show(limit, risk):,} without a mistake, or more with "
            "some, and no threshold seems to do as well as the target. More rows may not help: "
            "give an easier target, or better columns."
        )
        return NotShownError(name, asked.targets[name], why)
    # The best of many thresholds looks better than it is, so each is moved towards the target.
    rates, doubts = rates[hopeful], _DOUBT * np.sqrt(limit * (1 - limit) / rows[hopeful])
    rates = rates + np.minimum(doubts, (limit - rates) / 3)
    needs = np.array([rows_to_show(limit, risk, each) for each in rates]) * length
    growths = needs / rows[hopeful]
    if growths.min() < _LEAST_GROWTH:  # Chance failed the start, which more rows make less likely.
        growths = np.clip(growths[hopeful == start], _LEAST_GROWTH, _MOST_GROWTH)
    return NotShownError(name, asked.targets[name], why, min(growths, default=_MOST_GROWTH))
