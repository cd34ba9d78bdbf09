"""Whether a batch of a column's values has another unit, decimal mark or century than training.

A segment of the population lies where training had rows, and is written with the same decimals.
Values in another unit keep their spread on a logarithmic scale, and lie where training had few.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from riskbound.runtime.arrays import Bools, Floats

# The least, a low one, the quartiles, a high one and the greatest.
_LEVELS = (0, 0.02, 0.25, 0.5, 0.75, 0.995, 1)
_MOST_MEASURED = 2**14
_FEWEST_MEASURED = 30

_MANY_ROWS, _FEW_ROWS = 10, 3
_FAR, _FAR_IF_UNSURE = 5, 30  # Times beyond every size in training, where no tail reaches.
_LEAST_FACTOR = 1.5  # A mile has 1.6 km. Prices and populations drift by less.
_CLEAR_FACTOR, _GREAT_FACTOR = 7, 30  # Factors of 10 and 100, seen through a sample.
# How many times two shapes may differ in their spreads, and in their tails. The top 1% of a normal
# column has under a third of its spread.
_ALIKE, _THE_SAME = (2.5, 3), (1.3, 1.6)
_FEW_STEPS = 20  # If training came this near to 0, new rows may come nearer.
_MANY_VALUES = 5  # Copies of one record show no more than it does.

_DAYS_A_CENTURY = 36_524.25
# In centuries: a date is suspect this far beyond training, and the right one may be a little
# earlier than training, or later by as long as a model is used.
_SUSPECT, _EARLIER, _LATER = 0.2, 0.05, 0.25


def measure(x: Floats, low: float, high: float) -> tuple[tuple[float, ...], float]:
    """Quantiles of the sizes other than 0, and the power of ten that divides them all, or 0."""
    some = x[:: 1 + len(x) // _MOST_MEASURED]
    if np.count_nonzero(some) < len(some) / 2:  # A sample of all the rows might miss the rest.
        others = x[x != 0]
        some = others[:: 1 + len(others) // _MOST_MEASURED]
    if len(some := np.sort(np.abs(some[some != 0]))) < _FEWEST_MEASURED:
        return (), 0.0
    some[0], some[-1] = low if low > 0 else some[0], max(-low, high)
    quantiles = some[np.rint(np.multiply(_LEVELS, len(some) - 1)).astype(int)]
    # A step cannot be seen beyond the ninth digit. The quantiles rule out most steps at once.
    steps = 10.0 ** np.arange(6, -7, -1)
    steps = steps[(steps > 1e-9 * some[-1]) & _divides(steps[:, None], quantiles).all(axis=1)]
    step = next((step for step in steps.tolist() if _divides(step, some).all()), 0.0)
    return tuple(quantiles.tolist()), step


def _quantiles(x: Floats, levels: Sequence[float]) -> Floats:
    """As `np.quantile`, whose own overhead would be most of the time for a wide table."""
    return np.interp(np.multiply(levels, len(x) - 1), np.arange(len(x)), np.sort(x))


def _divides(step: Floats | float, sizes: Floats, rounding: float = 1e-12) -> Bools:
    steps = sizes / step
    return np.abs(steps - np.rint(steps)) <= rounding * steps


@dataclass(frozen=True)
class TrainingRange:
    """What training showed of a column. Dates count days."""

    low: float
    high: float
    sizes: Sequence[float] = ()  # This and the next are from `measure`, if they are known.
    step: float = 0.0
    is_date: bool = False

    def change(self, x: Floats, rows: int, weight: int = 1) -> tuple[str, Bools] | None:
        """What seems to have changed, and the values that show it.

        `x` are values other than 0, each standing for `weight` of the batch's filled `rows`.
        """

        def are_many(odd: Bools, share: float) -> bool:
            return odd.sum() * weight >= _MANY_ROWS and odd.mean() > share

        def are_not_strays(odd: Bools) -> bool:
            count = odd.sum() * weight
            return are_many(odd, 0.1) or (count >= _FEW_ROWS and count > rows / 2)

        if not len(x):
            return None
        if are_not_strays(odd := self._in_another_century(x)):
            return "century", odd
        if self.is_date:
            return None
        sizes, (least, greatest) = np.abs(x), self._extremes()
        far = _FAR if self.sizes or least else _FAR_IF_UNSURE
        if are_not_strays(odd := (sizes < least / far) | (sizes > greatest * far)):
            return "unit or decimal mark", odd
        if self._counts_on(x):
            return None
        signs = [
            *self._by_range(sizes, len(x) * weight / rows),
            *self._by_quantiles(sizes, x.min() * x.max() > 0),
        ]
        for odd, share in signs:
            if are_many(odd, share) and len(np.unique(sizes[odd])) >= _MANY_VALUES:
                return "unit", odd
        return None

    def _extremes(self) -> tuple[float, float]:
        least = self.sizes[0] if self.sizes else max(self.low, -self.high, 0)
        least = self.step if least <= _FEW_STEPS * self.step else least
        return least, max(abs(self.low), abs(self.high)) or math.inf

    def _in_another_century(self, x: Floats) -> Bools:
        """Numbers such as 1998, 199812 and 19981231 are taken for dates too."""
        century = _DAYS_A_CENTURY if self.is_date else self._century_in_digits(x)
        if century is None:
            return np.zeros(len(x), bool)
        at, width = (x - self.low) / century, (self.high - self.low) / century
        is_suspect = (at < -_SUSPECT) | (at > width + _SUSPECT)
        return is_suspect & ((at + _EARLIER) % 1 <= _EARLIER + width + _LATER)

    def _century_in_digits(self, x: Floats) -> float | None:
        if self.low % 1 or self.high % 1 or (x % 1).any():
            return None
        years = (year for year in (1, 100, 10_000) if 1800 * year < self.low)
        return next((100.0 * year for year in years if self.high < 2100 * year), None)

    def _counts_on(self, x: Floats) -> bool:
        """As the number of a day or an order does, evenly from where training ended."""
        first, early, last = _quantiles(x, [0, 0.1, 1])
        is_even = early - first <= (last - first) / 6
        return bool(is_even and 0 < first - self.high <= (self.high - self.low) / 10)

    def _by_range(self, sizes: Floats, filled: float) -> Iterator[tuple[Bools, float]]:
        """Values that are odd, with the share of them that shows a change.

        `filled` is the share of the rows that are not 0. A mostly empty column shows little range.
        """
        least, greatest = self._extremes()
        yield sizes < least / _LEAST_FACTOR, 0.5
        is_wider = np.ptp(_quantiles(sizes, [0.05, 0.95])) > greatest - least  # Not just later.
        if is_wider and (self.sizes or least):
            yield sizes > greatest * _LEAST_FACTOR, 0.8
        yield sizes > greatest * _FAR, 0.2 / filled

    def _by_quantiles(self, sizes: Floats, has_one_sign: bool) -> Iterator[tuple[Bools, float]]:
        if not self.sizes:
            return
        (least, greatest), (small, median, large) = self._extremes(), self.sizes[1::2]
        quantiles = _quantiles(sizes, _LEVELS)
        factor = quantiles[3] / median
        is_usual = False  # The smallest amounts, with their usual decimals, are a segment.
        if self.step:  # Rounding to float32 adds no decimals.
            is_finer = ~_divides(self.step, sizes, rounding=1e-6)
            is_usual = has_one_sign and not is_finer.any()
            yield is_finer & (factor < 1 / _FAR), 0.5
        if not _are_alike(quantiles, self.sizes, *_ALIKE):
            return
        times = max(factor, 1 / factor)
        outside = sizes > greatest if factor > 1 else sizes < least
        in_tail = sizes > large if factor > 1 else (sizes < small) & (not is_usual)
        if times >= _LEAST_FACTOR:
            yield outside, 0.3 if times >= _CLEAR_FACTOR else 0.8 if times < 2 else 0.5
        if times >= 2 and _are_alike(quantiles, self.sizes, *_THE_SAME):  # One stray sets a range.
            yield in_tail, 0.9
        if times >= _GREAT_FACTOR:
            yield in_tail, 0.3


def _are_alike(batch: Floats, training: Sequence[float], spreads: float, tails: float) -> bool:
    """Whether these quantiles have one shape. A segment that is cut at a value lacks a tail."""
    new, old = np.log(batch), np.log(training)
    spread, before = new[4] - new[2], old[4] - old[2]
    has_tails = all(abs(new[at] - new[3]) >= abs(old[at] - old[3]) / tails for at in (1, 5))
    return has_tails and before / spreads <= spread <= before * spreads
