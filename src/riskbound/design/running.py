"""A design standardised by the weighted moments of all the rows seen so far.

Newton's method ignores a change of coordinates, but gradient descent does not. For a weight to
equal a repeated row, and for the parts of a stream to agree, the coordinates must not depend on
how the rows are presented.
"""

from typing import NamedTuple

import numpy as np

from riskbound.design.design import FAR_FROM_ZERO, Design
from riskbound.runtime.arrays import Floats, Matrix


class Seen(NamedTuple):
    weight: float
    centre: Floats
    variance: Floats  # About `centre`, which is 0 if there is no intercept.

    def joined(self, other: "Seen") -> "Seen":
        weight, gap = self.weight + other.weight, other.centre - self.centre
        share = other.weight / weight
        variance = (1 - share) * (self.variance + share * gap**2) + share * other.variance
        return Seen(weight, self.centre + share * gap, variance)


class RunningDesign(Design):
    def __init__(self, X: Matrix, weights: Floats, before: Seen | None, *, intercept: bool) -> None:
        super().__init__(X, intercept=intercept)
        own = self._moments(weights)
        self.seen = own if before is None else before.joined(own)
        _, centre, variance = self.seen
        self.scale = np.sqrt(np.where(variance > 0, variance, 1.0))
        self._factor = (variance > 0) / self.scale
        # Design shifts no constant column, but one that is constant only here now counts.
        far = (self.reach == 0) & (np.abs(centre) * self._factor > FAR_FROM_ZERO)
        if far.any():
            self.storage = self.storage.shifted(self.centre * far)
        self._stored_centre = self._stored_centre * ~far + (centre - self.centre)
        self.centre, self.reach = centre, self.reach + np.abs(centre - self.centre)

    def _moments(self, weights: Floats) -> Seen:
        shares = weights / weights.sum()
        mean = self.sums(shares[None])[0, self.slopes] * self.intercept
        square = self.gram_diagonals(shares[None])[0, self.slopes]
        variance = np.maximum(square - mean**2, np.finfo(np.float64).eps * square)
        return Seen(float(weights.sum()), self.centre + mean * self.scale, variance * self.scale**2)
