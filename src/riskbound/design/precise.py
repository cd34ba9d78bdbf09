"""The gradient of least squares, with some five more digits than float64 would keep.

Each factor is split into a head, on a grid so coarse that products of heads and their sums are
exact, and a tail over 100,000 times smaller. Only the products with a tail are rounded. (Ozaki,
Ogita, Oishi and Rump, Error-free transformations of matrix multiplication, 2012.)
"""

import numpy as np

from riskbound.design.moments import BLOCK_VALUES, WeightedRows
from riskbound.runtime.arrays import Floats, dense

MANTISSA_BITS = 53


class PreciseDesign:
    """Z as X defines it, without the rounding that standardising brings."""

    def __init__(self, rows: WeightedRows) -> None:
        self._rows, design = rows, rows.design
        self._block_rows = min(design.n_rows, max(64, BLOCK_VALUES // design.n_columns))
        longest_sum = max(self._block_rows, design.n_columns)
        self._bits = (MANTISSA_BITS - 1 - longest_sum.bit_length()) // 2
        self._grid = self._grid_for(design.reach)
        self._centre = _split(design.centre, self._grid)
        # The split columns count steps of their grids, and this turns those into Z's units.
        self._steps = np.r_[np.ones(int(design.intercept)), self._grid / design.scale]

    def descent(self, targets: Floats, theta: Floats) -> Floats:
        """(targets − θZᵀ) · diag(weights) · Z."""
        design = self._rows.design
        slopes = theta[:, design.slopes] / design.scale * self._grid  # Rounded as coef_ will be.
        whole = np.hstack([theta[:, : int(design.intercept)], slopes])
        whole_head, whole_tail = self._split_rows(whole)

        def exact_and_rest(block: slice) -> Floats:
            heads, tails = self._block(block)
            residuals = targets[:, block] - whole_head @ heads.T
            residuals -= whole_tail @ heads.T + whole @ tails.T
            residuals *= self._rows.weights[block]
            head, tail = self._split_rows(residuals)
            return np.array([head @ heads, tail @ heads + residuals @ tails])

        exact, rest = self._rows.fold(exact_and_rest, _add_exactly, self._block_rows)
        return (exact + rest) * self._steps

    def _block(self, rows: slice) -> tuple[Floats, Floats]:
        head, tail = _split(dense(self._rows.X[rows]), self._grid)
        head -= self._centre[0]
        tail -= self._centre[1]
        if not self._rows.design.intercept:
            return head, tail
        return np.c_[np.ones(len(head)), head], np.c_[np.zeros(len(head)), tail]

    def _split_rows(self, values: Floats) -> tuple[Floats, Floats]:
        grid = self._grid_for(np.abs(values).max(axis=1, keepdims=True))
        head, tail = _split(values, grid)
        return head * grid, tail * grid

    def _grid_for(self, largest: Floats) -> Floats:
        return np.ldexp(1.0, np.frexp(largest)[1] - self._bits)


def _add_exactly(left: Floats, right: Floats) -> Floats:
    """Add two (exact, rest) pairs. Knuth's two-sum moves the rounding error to the rest."""
    total = left[0] + right[0]
    taken = total - left[0]
    error = (left[0] - (total - taken)) + (right[0] - taken)
    return np.array([total, left[1] + right[1] + error])


def _split(values: Floats, grid: Floats) -> tuple[Floats, Floats]:
    """The whole steps of a grid, which is a power of two, and the fraction that remains."""
    steps = values / grid
    whole = np.rint(steps)
    return whole, steps - whole
