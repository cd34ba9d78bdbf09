"""The tests by which a threshold may be chosen on the rows that also certify it."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from itertools import takewhile

from scipy.special import bdtr, ndtri

from riskbound.runtime.errors import InputError
from riskbound.theory.arguments import read_counts, read_delta

POWER = 0.8  # The chance with which an estimate of the rows that a target takes is enough.


def allowed_losses(rows: int, rate: float, delta: float) -> int | None:
    """The largest k with Pr[Binomial(rows, rate) ≤ k] ≤ δ, or None if even 0 is too likely.

    This is the rank rule (Wilks, 1941). With confidence 1 − δ, a new score falls below the
    (k + 1)-th smallest of `rows` scores with probability at most `rate`, even if scores tie.

    >>> allowed_losses(200, 0.1, 0.025)
    11
    """
    _, rows = read_counts(0, rows)
    _check(rate, delta)
    count = bisect_right(range(rows), delta, key=lambda k: bdtr(k, rows, rate))
    return count - 1 if count else None


def learn_then_test(counts: Iterable[tuple[int, int]], rate: float, delta: float) -> int:
    """How many of a sequence of rules are shown to lose at most `rate`, counted from the first.

    Each has its (losses, rows), and the p-value Pr[Binomial(rows, rate) ≤ losses]. The tests stop
    at the first above δ. If the order was fixed beforehand, all that passed hold together with
    confidence 1 − δ (Angelopoulos et al., 2021).

    >>> learn_then_test([(5, 80), (12, 100), (20, 120), (12, 140)], 0.2, 0.05)
    2
    """
    _check(rate, delta)
    p_values = (bdtr(*read_counts(*each, ("losses", "rows")), rate) for each in counts)
    return sum(1 for _ in takewhile(lambda p_value: p_value <= delta, p_values))


def rows_to_show(rate: float, delta: float, true_rate: float = 0.0) -> int:
    """The rows that show a loss to be at most `rate`, four times in five if it is `true_rate`.

    It is exact for the default, which gives the fewest rows that can ever show it. Otherwise it is
    the normal approximation with a correction for continuity.

    >>> rows_to_show(0.05, 0.05)
    59
    """
    _check(rate, delta)
    if not 0 <= true_rate < rate:
        raise InputError(f"true_rate must be at least 0 and below {rate}, not {true_rate}.")
    enough = range(2 + math.ceil(math.log(delta) / math.log1p(-rate)))
    fewest = bisect_left(enough, True, lo=1, key=lambda rows: bdtr(0, rows, rate) <= delta)
    if not true_rate:
        return fewest
    gap = rate - true_rate
    spread = -ndtri(delta) * _deviation(rate) + ndtri(POWER) * _deviation(true_rate)
    return max(fewest, math.ceil(((spread + math.sqrt(spread**2 + 2 * gap)) / (2 * gap)) ** 2))


def precision_limit(recall: float, fpr: float, prevalence: float) -> float:
    """The least precision, from lower limits on recall and prevalence and an upper one on `fpr`."""
    if not all(0 <= each <= 1 for each in (recall, fpr, prevalence)):
        raise InputError(f"Give three shares between 0 and 1, not {recall, fpr, prevalence}.")
    caught = prevalence * recall
    return caught / (caught + (1 - prevalence) * fpr) if caught else 0.0


def _deviation(rate: float) -> float:
    return math.sqrt(rate * (1 - rate))


def _check(rate: float, delta: float) -> None:
    read_delta(delta, None)
    if not 0 < rate < 1:
        raise InputError(f"rate must lie strictly between 0 and 1, not {rate}.")
