"""The support vector machine's two losses, and how to tell that one has been minimised.

    primal   minimise  ½‖w‖² + C Σ weight · max(0, 1 − margin)ᵖ,   p = 1 or 2
    dual     maximise  Σ weight · (α − diagonal_shift · α² / 2) − ½‖Σ weight · α · sign · x‖²
             subject to  0 ≤ α ≤ upper_bound,  and with an intercept  Σ weight · α · sign = 0

Here α is per unit of weight, so a row's Lagrange multiplier is weight · α. As in Hsieh and others
(2008), the hinge has the upper bound C and the squared hinge the diagonal shift 1 / 2C. The hard
margin, C = ∞, has neither.
"""

import math
from typing import NamedTuple

import numpy as np

from riskbound.runtime.arrays import Floats, Ints
from riskbound.runtime.jit import jit


class Hinge(NamedTuple):
    signs: Floats
    weights: Floats
    C: float
    squared: bool = False
    offsets: Floats | None = None  # Added to sign · score, to make each row's margin.

    @property
    def first_margins(self) -> Floats:
        """Where every score is 0."""
        return np.zeros(len(self.signs)) if self.offsets is None else self.offsets.copy()

    def offset(self, margins: Floats) -> Floats:
        """From sign · score, in place."""
        return margins if self.offsets is None else np.add(margins, self.offsets, out=margins)

    @property
    def upper_bound(self) -> float:
        return math.inf if self.squared else self.C

    @property
    def diagonal_shift(self) -> float:
        return 0.5 / self.C if self.squared else 0.0

    def take(self, rows: Ints) -> "Hinge":
        offsets = None if self.offsets is None else self.offsets[rows]
        return Hinge(self.signs[rows], self.weights[rows], self.C, self.squared, offsets)

    def alpha_at(self, margins: Floats) -> Floats:
        """Minus the slope of the squared hinge."""
        return 2 * self.C * np.maximum(1 - margins, 0)

    def balanced(self, alpha: Floats) -> Floats:
        """α, with some of the heavier class's made smaller so that Σ weight · α · sign = 0."""
        return _balanced(self.signs, self.weights, self.upper_bound, alpha)


@jit
def _balanced(signs: Floats, weights: Floats, upper_bound: float, alpha: Floats) -> Floats:
    excess = free = heavy = 0.0
    for i in range(len(alpha)):
        excess += signs[i] * weights[i] * alpha[i]
    for i in range(len(alpha)):
        multiplier = weights[i] * alpha[i] if signs[i] * excess > 0 else 0.0
        free, heavy = free + multiplier * (alpha[i] < upper_bound), heavy + multiplier
    # Those at the upper bound stay there if the others can give enough.
    limit, total = (upper_bound, free) if abs(excess) < free else (np.inf, heavy)
    factor, balanced = max(0.0, 1 - abs(excess) / total), np.empty_like(alpha)
    for i in range(len(alpha)):
        balanced[i] = alpha[i] * (factor if (signs[i] * excess > 0) & (alpha[i] < limit) else 1.0)
    return balanced


@jit
def loss_and_gap(
    weights: Floats, C: float, squared: bool, margins: Floats, alpha: Floats
) -> tuple[float, float]:
    """The loss, and the rows' part of the duality gap: a sum of terms that are all ≥ 0."""
    loss = gap = 0.0
    for i in range(len(margins)):
        shortfall, surplus = max(1 - margins[i], 0.0), max(margins[i] - 1, 0.0)
        gap += weights[i] * alpha[i] * surplus
        if squared and np.inf > C:
            loss += weights[i] * C * shortfall**2
            gap += weights[i] * C * (shortfall - alpha[i] / (2 * C)) ** 2
        elif shortfall > 0:
            loss += weights[i] * C * shortfall
            gap += weights[i] * (C - alpha[i]) * shortfall
    return loss, gap


@jit
def intercept_interval(
    signs: Floats, margins: Floats, alpha: Floats, upper_bound: float, diagonal_shift: float
) -> tuple[float, float]:
    """The least and the greatest change of the intercept at which α is optimal.

    If the least is the greater there is none, and the difference is LIBSVM's violation.
    """
    least, greatest = -np.inf, np.inf
    for i in range(len(margins)):
        wanted = signs[i] * (1 - margins[i] - diagonal_shift * alpha[i])
        may_rise, may_fall = alpha[i] < upper_bound, alpha[i] > 0
        least = max(least, wanted if (may_rise if signs[i] > 0 else may_fall) else -np.inf)
        greatest = min(greatest, wanted if (may_fall if signs[i] > 0 else may_rise) else np.inf)
    return least, greatest
