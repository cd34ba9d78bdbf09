"""The penalised spline of one column (Eilers and Marx, 1996), in the form of a ridge regression.

The penalty cᵀPc on the B-splines' coefficients becomes ‖w‖² with c = P^(−½) w. So each function is
a cosine-like wave, the smaller the faster it turns, and any model with a ridge penalty smooths.
"""

from dataclasses import dataclass
from functools import cache
from math import factorial
from typing import Self

import numpy as np
from scipy.interpolate import BSpline

from riskbound.runtime.arrays import Bools, Floats, Ints

FEWEST_ROWS = 5  # A knot or a centre averages at least so many, and so is nobody's own value.
_BENDING = 0.001  # The weight of the curvature in the penalty, beside that of the slope.
_CLOSEST = 1e-6  # Of the range. Nearer knots are one value, rounded in two ways.


@dataclass(frozen=True)
class Curves:
    """Splines of one column, each with mean 0. They are level beyond the outer knots."""

    column: int
    knots: Floats
    coefficients: Floats  # (B-splines, curves)

    @classmethod
    def learn(cls, column: int, x: Floats, n_knots: int, degree: int, size: float) -> Self | None:
        """`size` is the root of their total variance. None if a line fits all the values of x."""
        if len(knots := _knots(x, n_knots)) < 3:
            return None
        waves = size * _waves(len(knots) + degree - 1)
        return cls(column, knots, waves - cls(column, knots, waves)(x).mean(axis=0))

    @property
    def width(self) -> int:
        return self.coefficients.shape[1]

    @property
    def degree(self) -> int:
        return len(self.coefficients) - len(self.knots) + 1

    def __call__(self, x: Floats) -> Floats:
        return self._spline()(np.clip(x, self.knots[0], self.knots[-1]))

    def polynomials(self) -> Floats:
        """By piece, power and curve: Taylor's coefficients at the knot where the piece begins.

        One piece lies before the first knot, and one after the last.
        """
        spline, powers = self._spline(), range(self.degree + 1)
        pieces = np.stack([spline(self.knots, p) / factorial(p) for p in powers], axis=1)
        pieces = np.concatenate([pieces[:1], pieces])
        pieces[[0, -1], 1:] = 0
        return pieces

    def _spline(self) -> BSpline:
        ends = np.ones(self.degree)
        knots = np.concatenate([self.knots[0] * ends, self.knots, self.knots[-1] * ends])
        return BSpline.construct_fast(knots, np.ascontiguousarray(self.coefficients), self.degree)


def _knots(x: Floats, count: int) -> Floats:
    """At quantiles in which a value counts as the root of its rows, so that ties leave room."""
    ordered = np.sort(x)
    values, starts, rows = np.unique(ordered, return_index=True, return_counts=True)
    if len(values) < 3 or len(x) < FEWEST_ROWS:
        return values[:2]
    count = min(count, len(x) // FEWEST_ROWS)
    ranks = np.cumsum(rows**0.5) - rows**0.5 / 2
    places = np.interp(np.linspace(ranks[0], ranks[-1], count), ranks, np.arange(len(ranks)))
    chosen = places.round().astype(np.intp) if len(values) > count else np.arange(len(values))
    is_shared = rows >= FEWEST_ROWS
    means = _means_around(starts[chosen[~is_shared[chosen]]], ordered, is_shared.repeat(rows))
    knots = np.unique(np.r_[values[chosen[is_shared[chosen]]], means])
    return knots[np.diff(knots, prepend=-np.inf) > _CLOSEST * np.ptp(knots)]


def _means_around(places: Ints, ordered: Floats, is_shared: Bools) -> Floats:
    """No row is in two means, or beside only shared values: a subtraction would give it away."""
    firsts = np.clip(places - FEWEST_ROWS // 2, 0, len(ordered) - FEWEST_ROWS)
    apart = [*firsts[:1]]
    for first in firsts[1:]:
        if first - apart[-1] >= FEWEST_ROWS:
            apart.append(first)
    apart[-1:] = firsts[-1:]  # The curve should reach as far as the rows do.
    windows = np.array(apart, np.intp)[:, None] + np.arange(FEWEST_ROWS)
    values, is_known = ordered[windows], is_shared[windows]
    shared = values[np.arange(len(values)), is_known.argmax(axis=1)]
    return np.where(is_known.sum(axis=1) > FEWEST_ROWS // 2, shared, values.mean(axis=1))


@cache
def _waves(count: int) -> Floats:
    """P^(−½) without the constant, scaled so that a row's squares sum to 1 on average."""
    slopes, bends = (np.diff(np.eye(count), order, axis=0) for order in (1, 2))
    roughness, shapes = np.linalg.eigh(slopes.T @ slopes + _BENDING * count**2 * bends.T @ bends)
    waves = shapes[:, 1:] * np.sign(shapes[-1, 1:]) / np.sqrt(roughness[1:])
    return waves * np.sqrt(count / np.square(waves).sum())
