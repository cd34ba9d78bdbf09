"""How well some scores rank one class: its curves, its deciles, and what each cut-off flags."""

from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal
from functools import cached_property
from typing import Any, Self

import numpy as np

from riskbound.runtime.arrays import Bools, Floats, Ints

_CURVE_POINTS = 150  # A step is then about two pixels long.
_FEWEST_FOR_ERROR = 10  # Of each class. With fewer, DeLong's estimate is often far too small.
_FLAGGED_SHARES = (0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.75)
_LEEWAY = 0.1  # By this part of itself a share may be missed, for a rounder cut-off.
_USUAL_CHANCES = (0.1, 0.25, 0.5, 0.75, 0.9)


@dataclass(frozen=True)
class Ranking:
    """Lower a threshold one distinct score at a time, so that tied rows are never parted.

    The rates and areas need rows of both kinds.
    """

    levels: Floats  # From the highest.
    steps: Ints  # Each row's place among them.
    flagged: Ints  # The rows at or above each.
    hits: Ints  # The events among those.

    @classmethod
    def of(cls, scores: Floats, events: Bools) -> Self:
        levels, steps = np.unique(-scores, return_inverse=True)
        flagged, hits = (np.bincount(at, None, len(levels)) for at in (steps, steps[events]))
        return cls(-levels, steps, np.cumsum(flagged), np.cumsum(hits))

    @cached_property
    def recall(self) -> Floats:
        """This and `fallout` begin with a threshold that flags nothing."""
        return np.r_[0, self.hits / self.hits[-1]]

    @cached_property
    def fallout(self) -> Floats:
        alarms = self.flagged - self.hits
        return np.r_[0, alarms / alarms[-1]]

    @property
    def auc(self) -> float:
        return float(np.trapezoid(self.recall, self.fallout))

    @property
    def placements(self) -> tuple[Floats, Floats]:
        """At each level, the share of an event's pairs that are right, and of another row's."""
        return 1 - _midpoints(self.fallout), _midpoints(self.recall)

    @property
    def auc_error(self) -> float:
        """DeLong's standard error. It is 0 where there are too few rows to tell."""
        sizes = self.hits[-1], self.flagged[-1] - self.hits[-1]
        if min(sizes) < _FEWEST_FOR_ERROR:
            return 0.0
        sides = zip((self.recall, self.fallout), self.placements, sizes, strict=True)
        auc = self.auc
        variance = sum(np.diff(rate) @ (right - auc) ** 2 / (n - 1) for rate, right, n in sides)
        return float(np.sqrt(variance))

    def curve(self) -> dict[str, Any]:
        """The areas are exact, not thinned."""
        recall, fallout, flagged = self.recall, self.fallout, self.flagged
        precision = np.r_[self.hits[0] / flagged[0], self.hits / flagged]
        return {
            "roc": _thinned(fallout, recall),
            "auc": self.auc,
            "auc_error": self.auc_error,
            "ks": float(np.abs(recall - fallout).max()),
            "top_tenth": float(np.interp(flagged[-1] / 10, np.r_[0, flagged], recall)),
            "precision": _thinned(recall, precision),
            "average_precision": float(np.diff(recall) @ precision[1:]),
        }

    def even_ends(self, count: int) -> Ints:
        """The last levels of so many parts, as equal as ties allow. Ties may leave fewer."""
        sizes = self.flagged[-1] * np.arange(1, count + 1) / count
        return np.unique(np.searchsorted(_midpoints(self.flagged), sizes))

    def deciles(self, chances: Floats | None) -> dict[str, Any]:
        ends = self.even_ends(10)
        found = self._above([self._cut(end, end, end) for end in ends[:-1]] + [-np.inf])
        if chances is not None:
            found["expected"] = np.cumsum(np.bincount(self.steps, chances))[ends]
        return found

    def cutoffs(self, are_chances: bool) -> dict[str, Any]:
        """Round ones that flag usual shares of the rows, and the `best` by recall − fallout."""
        best = int(np.argmax(self.recall[1:] - self.fallout[1:]))
        windows = self.flagged[-1] * np.outer(_FLAGGED_SHARES, [1 - _LEEWAY, 1, 1 + _LEEWAY])
        places = [(best,) * 3, *np.searchsorted(self.flagged, windows).tolist()]
        cuts = [self._cut(*each) for each in places if each[-1] < len(self.levels) - 1]
        cuts = [*_USUAL_CHANCES * are_chances, *cuts]
        counts, first = np.unique(self._above(cuts)["flagged"], return_index=True)
        useful = first[(counts > 0) & (counts < self.flagged[-1])]
        return self._above(np.array(cuts)[useful]) | {"best": int(self.flagged[best])}

    def _cut(self, first: int, wanted: int, last: int) -> float:
        """A round number that flags the levels down to one of these."""
        finite = np.nan_to_num(self.levels[[wanted, last + 1, first]])
        return roundest(*finite.tolist())

    def _above(self, cuts: Any) -> dict[str, Any]:
        at = np.searchsorted(-self.levels, -np.array(cuts, np.float64), "right")
        counts = {"flagged": np.r_[0, self.flagged][at], "hits": np.r_[0, self.hits][at]}
        return {"cuts": np.array(cuts, np.float64)} | counts


def roundest(wanted: float, above: float, at_most: float) -> float:
    """Of the numbers with the fewest digits in an interval, the nearest to `wanted` inside it.

    It is easy to type, and it is no row's own value unless that is round too.
    """
    exact = Decimal(repr(wanted))
    largest = Decimal(max(abs(above), abs(at_most))).adjusted()
    for exponent in range(largest + 1, exact.adjusted() - 17, -1):
        for step in (Decimal(10) ** exponent, Decimal(10) ** exponent / 2):
            ways = ROUND_FLOOR, ROUND_CEILING
            near = (float((exact / step).to_integral_value(way) * step) + 0.0 for way in ways)
            if inside := [each for each in near if above < each <= at_most]:
                return min(inside, key=lambda each: abs(each - wanted))
    return wanted


def _midpoints(values: np.ndarray) -> Floats:
    return (values[:-1] + values[1:]) / 2


def _thinned(x: Floats, y: Floats) -> np.ndarray:
    """Points at even distances along the curve, with both its ends."""
    along = np.r_[0, np.cumsum(np.abs(np.diff(x)) + np.abs(np.diff(y)))]
    kept = np.unique(np.searchsorted(along, np.linspace(0, along[-1], _CURVE_POINTS)))
    return np.array([x[kept], y[kept]], np.float32)
