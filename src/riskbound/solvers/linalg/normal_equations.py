"""Least squares on tall, dense X as it is given, in one pass if it is well conditioned.

Balancing the Gram matrix afterwards keeps as many digits as standardising X would (van der Sluis,
1969), so only a large mean has to be taken out first. Whatever is out of the ordinary, from NaN to
dependent columns, is left to the stages of `least_squares`.
"""

from collections.abc import Callable
from functools import reduce

import numpy as np
from scipy.linalg import lapack

from riskbound.design.moments import BLOCK_VALUES, EPSILON, require_square
from riskbound.design.storage import split
from riskbound.runtime.arrays import Floats
from riskbound.runtime.threads import parallel_map, spans_within, stop_if_cancelled
from riskbound.solvers.linalg.factors import ROUGHLY_CONDITIONED, WELL_CONDITIONED, least_eigenvalue
from riskbound.solvers.linalg.refinement import ROUGH_GOAL, refine
from riskbound.solvers.solution import Solution, Status

GOAL = 1e-13  # The error that may be left in the slopes of standardised columns and targets.
ROUNDED_GOAL = 1e-8  # The same if X is float32, as the slopes then will be.
GLIMPSE = 32  # Rows that show where the columns lie.
NEAR_ZERO = 0.25  # Columns with squared means of this share of their variances need no centring.
READING = 20  # What a value of X costs to read, in multiply-adds.
MODERATE = 1e15  # No product of lengths within this factor of 1 leaves the range of float32.


class NormalEquations:
    """ZᵀWZ and targets · WZ, for Z = [1, X − origin], or for Z = X if there is no intercept."""

    def __init__(
        self, X: Floats, targets: Floats, weights: Floats, intercept: bool, dtype: type = np.float64
    ) -> None:
        """The targets are centred and of size about 1. The sums are taken in `dtype`."""
        require_square(X.shape[1], "columns")
        self._X, self._targets, self._weights, self._dtype = X, targets, weights, dtype
        self._ones, self._total = int(intercept), float(weights.sum())
        self._origin = _origin(X) if intercept else None
        heaviest = weights.max()
        is_weighted = weights.min() < heaviest

        def products(rows: slice) -> Floats:
            block = self._block(rows, dtype)
            sides: Floats = np.ones((1 + len(targets), len(block)), dtype)
            sides[1:] = targets[:, rows]
            if is_weighted:
                roots = np.sqrt(weights[rows] / heaviest, dtype=dtype)
                block, sides = block * roots[:, None], sides * roots
            return np.concatenate([np.dot(block.T, block), np.dot(sides, block)], dtype=np.float64)

        width, first = X.shape[1], 1 - self._ones
        sums = self._summed(products, width / 2 + len(targets)) * heaviest
        gram, right = np.empty((width + 1, width + 1)), np.empty((len(targets), width + 1))
        gram[0, 0], gram[0, 1:], gram[1:, 0] = self._total, sums[width], sums[width]
        gram[1:, 1:], right[:, 0], right[:, 1:] = sums[:width], targets @ weights, sums[width + 1 :]
        self._gram, self._right = gram[first:, first:], right[:, first:]

    def solve(self, ridge: float, may_refine: bool = True) -> Solution | None:
        """The intercept, if there is one, and the slopes. The state is a root of X's scatter.

        Refinement here is in float64, and leaves fewer digits than that of `least_squares`.
        """
        ones, diagonal = self._ones, self._gram.diagonal().copy()
        diagonal[ones:] += ridge
        lengths = np.sqrt(diagonal)
        if not 1 / MODERATE < lengths.min() <= lengths.max() < MODERATE:
            return None
        inverse = 1 / lengths
        balanced = self._gram * inverse
        balanced *= inverse[:, None]
        balanced.flat[:: len(lengths) + 1] = 1.0
        triangle, failed = lapack.dpotrf(balanced.T, overwrite_a=True)
        least, is_rough = 0.0 if failed else least_eigenvalue(triangle), self._dtype is np.float32
        if not least >= (ROUGHLY_CONDITIONED if is_rough else WELL_CONDITIONED):
            return None
        units = inverse * self._total**0.5  # θ is in those of standardised columns.

        def solved(descent: Floats) -> Floats:
            return lapack.dpotrs(triangle, (descent * (units / self._total)).T)[0].T

        solution = Solution(solved(self._right), Status.CONVERGED, EPSILON / least, 1)
        if is_rough or solution.optimality > GOAL:
            if not may_refine:
                return None
            goal = max(GOAL, ROUGH_GOAL * is_rough, ROUNDED_GOAL * (self._X.dtype == np.float32))
            solution = refine(
                lambda theta: solved(self._descent(theta * units, ridge)), solution.coef, goal
            )
        coef = solution.coef * units
        if self._origin is not None:
            coef[:, 0] -= coef[:, 1:] @ self._origin
        if not solution.converged:
            return None
        root = None if ridge else triangle[ones:, ones:] * lengths[ones:]
        return Solution(coef, Status.CONVERGED, solution.optimality, solution.iterations, root)

    def _descent(self, coef: Floats, ridge: float) -> Floats:
        """Minus half the gradient, from the rows themselves."""
        slopes, bias = coef[:, self._ones :], coef[:, :1] * self._ones

        def products(rows: slice) -> Floats:
            block = self._block(rows, np.float64)
            residuals = self._targets[:, rows] - bias - np.dot(slopes, block.T)
            residuals *= self._weights[rows]
            return np.hstack([residuals.sum(axis=1, keepdims=True), np.dot(residuals, block)])

        descent = self._summed(products, 2.0 * len(coef))
        descent[:, 1:] -= ridge * slopes
        return descent[:, 1 - self._ones :]

    def _block(self, rows: slice, dtype: type) -> Floats:
        block = self._X[rows]
        if self._origin is None:
            return block.astype(dtype, copy=not block.flags.forc)
        if block.dtype == np.float32:
            return np.subtract(block, self._origin, dtype=dtype)
        return np.subtract(block, self._origin, out=np.empty_like(block, dtype))

    def _summed(self, products: Callable[[slice], Floats], per_value: float) -> Floats:
        """Over blocks of rows, with `per_value` multiply-adds for each value of X."""
        n_rows, width = self._X.shape
        # A Gram matrix is added up once for each block, which long blocks must pay for.
        block_rows = max(BLOCK_VALUES // width, int(8 * per_value), 64)

        def run(task: slice) -> Floats:
            with np.errstate(all="ignore"):
                total: Floats = np.zeros(1)
                for rows in spans_within(task, block_rows):
                    stop_if_cancelled()
                    total = products(rows) if rows.start == task.start else total + products(rows)
                return total

        tasks = split(n_rows, width * (per_value + READING), int(2 * per_value * width))
        with np.errstate(all="ignore"):
            return reduce(np.add, parallel_map(run, tasks))


def _origin(X: Floats) -> Floats | None:
    """About the columns' means, in X's own type and exact for a constant, or None if near 0."""
    with np.errstate(all="ignore"):
        gaps = X[:: 1 + len(X) // GLIMPSE] - X[0]
        shares = np.full(len(gaps), 1 / len(gaps), X.dtype)
        shift = shares @ gaps
        centre, variance = X[0] + shift, shares @ (gaps - shift) ** 2
        ratios = centre * centre / (variance + np.finfo(X.dtype).tiny)
        return None if ratios.sum() <= NEAR_ZERO * len(ratios) else centre
