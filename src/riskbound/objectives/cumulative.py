"""The loss of proportional odds (McCullagh, 1980), where logit P(Y ≤ k) = ζₖ − score.

A row of class k has a margin to the cut-point above it, u = ζₖ − score, and one to that below,
l = score − ζₖ₋₁. Its probability is σ(u) σ(l) (1 − exp(ζₖ₋₁ − ζₖ)). So the loss is the logistic
loss of the margins, plus a barrier that keeps the cut-points apart.
"""

from collections.abc import Callable

import numpy as np

from riskbound.objectives.linear import LinearObjective
from riskbound.objectives.objective import Point
from riskbound.runtime.arrays import Floats


class CumulativeObjective:
    """`gaps` · θ are the widths of some inner classes, whose weights add up to `totals`."""

    def __init__(self, margins: LinearObjective, gaps: Floats, totals: Floats) -> None:
        self._margins, self._gaps, self._totals = margins, gaps, totals
        # At twice this width the barrier already pushes harder than all the margins together.
        self._least = np.log1p(totals / (margins.loss.weights.sum() + totals)) / 2

    def at(self, theta: Floats) -> Point:
        point = self._margins.at(theta)
        values, slopes, _ = self._barrier(theta)
        point.value += float(values.sum())
        point.gradient += slopes @ self._gaps
        return point

    def size(self, point: Point) -> float:
        return self._margins.size(point)

    def hessian(self, point: Point) -> Floats:
        curvatures = self._barrier(point.theta)[2]
        return self._margins.hessian(point) + self._gaps.T * curvatures @ self._gaps

    def hessian_product(self, point: Point) -> Callable[[Floats], Floats]:
        return self.hessian(point).dot

    def _barrier(self, theta: Floats) -> Floats:
        """−total · ln(1 − exp(−width)), with two derivatives.

        Below any width that an optimum could have it goes on as a parabola, so any θ is a start.
        """
        widths = self._gaps @ theta
        short = np.minimum(widths - self._least, 0)
        beyond, within = np.exp(short - widths), -np.expm1(short - widths)
        slopes, curvatures = -beyond / within, beyond / within**2
        values = short * (slopes + short * curvatures / 2) - np.log(within)
        return self._totals * np.array([values, slopes + short * curvatures, curvatures])
