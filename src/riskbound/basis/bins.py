"""Bins of each column, between round numbers, with a bin of its own for gaps."""

import math
from decimal import Decimal
from itertools import pairwise
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import xlogy
from sklearn.utils import Tags

from riskbound.basis.transformer import Basis
from riskbound.models.inputs import read_targets
from riskbound.runtime.arrays import Floats, Ints, Matrix, dense
from riskbound.runtime.errors import InputError
from riskbound.runtime.sklearn_compat import Interval

_FINE_BINS = 40  # Monotone bins are made by merging so many.
_DISTINCT = 2.0  # The likelihood ratio statistic at which a cut pays, by Akaike's rule.


class BinBasis(Basis):
    """A 0/1 indicator for each bin of each column. NaN is a gap, and has a bin of its own.

    A bin runs from one cut up to, but not including, the next. The cuts are round numbers near
    the column's quantiles. In a column that had no gap in `fit`, a gap is in no bin.

    Parameters
    ----------
    n_bins : int, default=8
        The most bins for a column's values.
    monotone : bool, default=False
        Merge bins until the share of one class only rises, or only falls, from each to the next,
        and does so clearly. `fit` then needs two classes.
    min_share : float, default=0.03
        With `monotone`, the least share of the rows in a bin, unless a column has only two values.
    n_jobs : int, optional
        Threads; every usable core by default.

    Attributes
    ----------
    cuts_ : list of arrays
        For each column.
    has_gaps_ : array of bool
    n_features_out_, n_features_in_, feature_names_in_
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "n_bins": [Interval(Integral, 2, None, closed="left")],
        "monotone": ["boolean"],
        "min_share": [Interval(Real, 0, 0.5, closed="both")],
        "n_jobs": [Integral, None],
    }
    _remedy = "Lower n_bins, or transform fewer rows at a time."

    def __init__(
        self,
        n_bins: int = 8,
        *,
        monotone: bool = False,
        min_share: float = 0.03,
        n_jobs: int | None = None,
    ) -> None:
        self.n_bins = n_bins
        self.monotone = monotone
        self.min_share = min_share
        self.n_jobs = n_jobs

    @property
    def _takes_classes(self) -> bool:  # type: ignore[override]
        return bool(self.monotone)

    @property
    def _widths(self) -> Ints:
        return np.array([len(cuts) + 1 for cuts in self.cuts_]) + self.has_gaps_

    @property
    def _sources(self) -> Ints:
        return np.repeat(np.arange(len(self.cuts_)), self._widths)

    def _choose(self, X: Matrix) -> None:
        self._keep(X, [_round_cuts(x[~np.isnan(x)], int(self.n_bins)) for x in columns_of(X)])

    def _choose_for(self, X: Matrix, y: Ints, weights: Floats | None = None) -> Self:
        if (count := len(read_targets(y, weights, None).classes)) != 2:
            raise InputError(
                f"Only binary classification is supported: monotone bins need two classes, and "
                f"there are {count}."
            )
        weights = np.ones(len(y)) if weights is None else weights
        tally = np.c_[y == y.min(), y != y.min()] * weights[:, None]
        self._keep(X, [self._monotone_cuts(x, tally) for x in columns_of(X)])
        return self

    def _keep(self, X: Matrix, cuts: list[Floats]) -> None:
        self.cuts_, self.has_gaps_ = cuts, np.array([np.isnan(x).any() for x in columns_of(X)])
        self.n_features_out_ = int(self._widths.sum())

    def _monotone_cuts(self, x: Floats, tally: Floats) -> Floats:
        least, is_filled = self.min_share * tally.sum(), ~np.isnan(x)
        cuts = _round_cuts(x[is_filled], _FINE_BINS)
        if not len(cuts):
            return cuts
        bins = np.searchsorted(cuts, x[is_filled], "right")
        counts: Any = np.transpose([np.bincount(bins, each) for each in tally[is_filled].T])
        rows, least = counts.sum(axis=1), least * (len(cuts) > 1)
        starts = [
            isotonic_regression(counts[:, 1] / rows, weights=rows, increasing=rises).blocks[:-1]
            for rises in (True, False)
        ]
        merged = (_merged(counts, each, int(self.n_bins), least) for each in starts)
        best = max(merged, key=lambda each: _likelihoods(np.add.reduceat(counts, each)).sum())
        return cuts[best[1:] - 1]

    def _bins(self, X: Matrix) -> Ints:
        """By row and column, the position of the bin among the column's. A gap's is the last."""
        found = [
            np.where(np.isnan(x), len(cuts) + 1, np.searchsorted(cuts, x, "right"))
            for x, cuts in zip(columns_of(X), self.cuts_, strict=True)
        ]
        return np.transpose(found)

    def _expand(self, X: Matrix) -> Floats:
        widths, sources = self._widths, self._sources
        places = np.arange(len(sources)) - (np.cumsum(widths) - widths)[sources]
        return self._by_blocks(X, lambda block: self._bins(block)[:, sources] == places)

    def _names(self, inputs: np.ndarray) -> list[str]:
        return [
            f"{name} {words}"
            for name, cuts, has_gaps in zip(inputs, self.cuts_, self.has_gaps_, strict=True)
            for words in bin_names([f"{cut:.12g}" for cut in cuts]) + ["is missing"] * int(has_gaps)
        ]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def columns_of(X: Matrix) -> Any:
    X = X.tocsc() if hasattr(X, "tocsc") else X
    return (dense(X[:, j : j + 1]).ravel().astype(np.float64) for j in range(X.shape[1]))


def bin_names(cuts: list[str]) -> list[str]:
    if not cuts:
        return ["any value"]
    between = (f"{low} to under {high}" for low, high in pairwise(cuts))
    return [f"under {cuts[0]}", *between, f"{cuts[-1]} or more"]


def _round_cuts(x: Floats, count: int) -> Floats:
    """No bin is empty. A value that fills a bin by itself is cut off on both sides."""
    values, rows = np.unique(x, return_counts=True)
    if len(values) <= count:
        return np.array(list(map(_roundest, values[:-1], values[1:])))
    ends, step = np.cumsum(rows), len(x) / count
    targets = np.arange(1, count) * step
    lows, highs = (np.searchsorted(ends, targets + slack * step) for slack in (-0.25, 0.25))
    ties = lows[lows == highs]
    spans = np.r_[np.c_[lows, highs][lows < highs], np.c_[ties - 1, ties], np.c_[ties, ties + 1]]
    spans = spans[(spans[:, 0] >= 0) & (spans[:, 1] < len(values))]
    cuts = np.sort([_roundest(*values[span]) for span in spans])
    cuts = cuts[np.unique(np.searchsorted(values, cuts), return_index=True)[1]]
    while len(cuts) >= count:  # The smallest bin goes.
        sizes = np.diff(np.r_[0, ends[np.searchsorted(values, cuts) - 1], len(x)])
        cuts = np.delete(cuts, np.argmin(sizes[:-1] + sizes[1:]))
    return cuts


def _roundest(low: float, high: float) -> float:
    """The number with the fewest digits that is above `low`, and not above `high`."""
    if low < 0 <= high:
        return 0.0
    first = math.floor(math.log10(max(abs(low), abs(high))))
    for power in range(first, first - 15, -1):
        for digit in (5, 1) if power < first else (1,):
            multiple = digit * math.floor(Decimal(repr(float(high))).scaleb(-power) / digit)
            if low < (cut := float(f"{multiple}e{power}")) <= high:
                return cut
    return float(high)


def _likelihoods(counts: Floats) -> Floats:
    """The log likelihood of each bin's labels, at its own shares."""
    return xlogy(counts, counts / counts.sum(axis=1, keepdims=True)).sum(axis=1)


def _merged(counts: Floats, starts: Ints, most: int, least: float) -> Ints:
    """Join the two neighbours that differ least, until all bins are few, large and distinct."""
    while len(starts) > 1:
        bins = np.add.reduceat(counts, starts)
        own, is_small = _likelihoods(bins), bins.sum(axis=1) < least
        contrasts = 2 * (own[:-1] + own[1:] - _likelihoods(bins[:-1] + bins[1:]))
        if is_small.any():
            contrasts[~is_small[:-1] & ~is_small[1:]] = np.inf
        elif len(starts) <= most and contrasts.min() >= _DISTINCT:
            break
        starts = np.delete(starts, contrasts.argmin() + 1)
    return starts
