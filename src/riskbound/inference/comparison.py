"""The likelihood-ratio test of one model within another.

It is valid if the two have the same outcomes with the same weights, row by row, and if every score
that the smaller can give is one that the larger can give. Names and formulas do not matter.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import null_space, solve_triangular

from riskbound.inference.estimate import Estimate
from riskbound.inference.likelihoods.matched import within_sets
from riskbound.inference.profile import Profile
from riskbound.inference.sample import Sample
from riskbound.inference.sandwich import BLOCK_VALUES
from riskbound.runtime.arrays import Floats
from riskbound.runtime.threads import spans

OUTSIDE = 1e-7  # The share of a column's length that may lie outside a span that holds it.


class Comparison(NamedTuple):
    """Each list has the smaller model's entry, and then the larger's."""

    formulas: list[str]
    sizes: list[int]
    deviances: list[float]
    aics: list[float]
    square: float
    is_separated: bool


class Nesting:
    """The smaller model's columns, and the difference of the offsets, on the larger's columns.

    Both samples have as many rows of the table, and the same matched sets if any.
    """

    def __init__(self, smaller: Estimate, larger: Estimate) -> None:
        self._smaller, self._larger = smaller, larger
        sample, design, own = _rows(larger), larger.basis.design, smaller.basis.design
        width, firsts = design.n_columns, (sample.firsts, _rows(smaller).firsts)
        shift = _offsets(smaller) - _offsets(larger)
        shift[np.abs(shift) <= 1e-12 * np.abs(_offsets(larger))] = 0.0

        def block(rows: slice) -> Floats:
            both = np.c_[design.block(firsts[0][rows]), own.block(firsts[1][rows]), shift[rows]]
            if sample.sets:  # Each fit has measured its sets from rows of its own choice.
                both = within_sets(both, sample.sets.of_rows[sample.firsts])
            return both * design.row_factors[sample.firsts[rows], None]

        # R of a QR factorisation, a block at a time, keeps the digits that a Gram matrix loses.
        triangle: Any = np.zeros((width + own.n_columns + 1,) * 2)
        step = len(shift) if sample.sets else max(len(triangle), BLOCK_VALUES // len(triangle))
        for rows in spans(len(shift), step):
            triangle = np.linalg.qr(np.vstack([triangle, block(rows)]), mode="r")
        lengths, left = (np.linalg.norm(triangle[first:, width:], axis=0) for first in (0, width))
        *columns, self.offset_is_outside = left > OUTSIDE * lengths
        self.outside = smaller.basis.kept[np.array(columns)]  # Positions among all its columns.
        self._mixes = solve_triangular(triangle[:width, :width], triangle[:width, width:])

    def statistic(self) -> float:
        """For Firth's method the penalty stays that of the larger model, as in logistf."""
        larger = self._larger
        if larger.method == "ml":
            return max(0.0, self._smaller.deviance - larger.deviance)
        span = np.linalg.qr(self._mixes[:, :-1])[0]
        normals = null_space(span.T)
        values = np.tile(self._mixes[:, -1] @ normals, larger.sample.n_classes - 1)
        least = Profile(larger, larger.likelihood.lift(normals)).least_value(values)
        return float(np.maximum(0.0, 2 * (least - larger.optima[0].value)))


def _rows(estimate: Estimate) -> Sample:
    return estimate.in_memory("comparison")


def _offsets(estimate: Estimate) -> Floats:
    sample = _rows(estimate)
    return np.zeros(len(sample.firsts)) if sample.offset is None else sample.offset[sample.firsts]
