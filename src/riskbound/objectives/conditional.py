"""The exact conditional loss of matched sets: −Σ ln P(these are the cases | their number).

Let a set's members be cases independently, with the log odds score + τ, and let S count them. The
conditional probability is Π P(outcome) / P(S = m) for every τ. With the τ that makes m the mean of
S, nothing overflows, and P(S = m) is large enough to be found from the characteristic function
φ(t) = Π (q + p eⁱᵗ) by a discrete Fourier transform. Only some 30
frequencies of φ can exceed rounding error, so the work is linear in the rows, whatever m is.
"""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
from scipy.sparse import csc_array
from scipy.special import expit

from riskbound.objectives.objective import Point
from riskbound.runtime.arrays import Bools, Floats, Ints
from riskbound.runtime.threads import parallel_map, stop_if_cancelled

NEGLIGIBLE = 40.0  # Terms and tails below exp(−NEGLIGIBLE) are left out.
NEAR_MEAN = 0.3  # The mean of S need only be this near m.
BLOCK_ROWS = 2**12


class Sets:
    """Whole sets, one after another. A row stands for `counts` members, and a set for `copies`."""

    def __init__(
        self, Z: Floats, offset: Floats, is_case: Bools, counts: Floats, sets: Ints, copies: Floats
    ) -> None:
        self.Z, self.offset, self.is_case, self.counts = Z, offset, is_case, counts
        is_first = np.diff(sets, prepend=-1) != 0
        self.starts, self.sets = np.flatnonzero(is_first), np.cumsum(is_first) - 1
        self.copies = copies[sets[self.starts]]
        self.weights = counts * self.copies[self.sets]
        self.sizes, self.cases = self.total(counts), self.total(counts * is_case)

    def total(self, values: np.ndarray) -> np.ndarray:
        """Over each set, along the first axis."""
        return np.add.reduceat(values, self.starts)

    def products(self, factors: Floats) -> Floats:
        """Σ factor · z over the members, with a row for each set and column of `factors`."""
        n_rows, width = factors.shape
        places = (self.sets[:, None] * width + np.arange(width)).ravel()
        entries = (factors * self.counts[:, None]).ravel(), places, np.arange(n_rows + 1) * width
        return csc_array(entries) @ self.Z

    def tilted(self, theta: Floats) -> Floats:
        """The scores plus each set's τ, which is within ln(4 · size) of minus the mth highest."""
        scores = self.Z @ theta + self.offset
        order = np.lexsort((-scores, self.sets))
        ranks = np.cumsum(self.counts[order])
        mth = order[np.searchsorted(ranks, np.cumsum(self.sizes) - self.sizes + self.cases)]
        log_odds, step = scores - scores[mth][self.sets], np.log(4 * self.sizes)
        while step.max() > 1e-15:
            excess = self.total(self.counts * expit(log_odds)) - self.cases
            if not (is_far := np.abs(excess) > NEAR_MEAN).any():
                break
            step /= 2
            log_odds -= (np.sign(excess) * step * is_far)[self.sets]
        return log_odds


class Conditioned:
    """The members' distribution, given each set's number of cases.

    It is a mixture over the frequencies t, with complex `shares`. In each part the members are
    independent, and are cases with the complex chance p + shift = p eⁱᵗ / (q + p eⁱᵗ).
    """

    def __init__(self, sets: Sets, log_odds: Floats) -> None:
        """The log odds are the tilted ones."""
        self._sets, self._log_odds = sets, log_odds
        self._p, self._q = p, q = expit(log_odds), expit(-log_odds)
        angles, self._periods = _frequencies(sets, sets.total(sets.counts * p * q))
        turns = p[:, None] * np.expm1(1j * angles)[sets.sets]
        factors = 1 + turns
        self._shifts = q[:, None] * turns / factors
        factors[sets.counts > 1] **= sets.counts[sets.counts > 1, None]
        terms = np.multiply.reduceat(factors, sets.starts) / np.exp(
            1j * sets.cases[:, None] * angles
        )
        self._sums = 1 + 2 * terms.real.sum(axis=1)  # The frequencies 0 and ±t.
        self._shares = 2 * terms / self._sums[:, None]
        self._mean_shift = self._mixed(self._shifts)

    def value(self) -> float:
        sets = self._sets
        losses = sets.counts * np.logaddexp(0, np.where(sets.is_case, -1, 1) * self._log_odds)
        return float(sets.copies @ (sets.total(losses) + np.log(self._sums / self._periods)))

    def residuals(self) -> Floats:
        return np.where(self._sets.is_case, self._q, -self._p) - self._mean_shift

    def information(self) -> Floats:
        """The variance of Σ z over the cases: that within the parts, and that between them."""
        sets, p, q, mean = self._sets, self._p, self._q, self._mean_shift
        within = p * q + (q - p) * mean - self._mixed(self._shifts**2)
        shifts = np.pad(self._shifts, ((0, 0), (1, 0))) - mean[:, None]
        shares = np.c_[1 / self._sums, self._shares] * sets.copies[:, None]
        away = sets.products(shifts.real) + 1j * sets.products(shifts.imag)
        return sets.Z.T * (sets.weights * within) @ sets.Z + (away.T * shares.ravel() @ away).real

    def _mixed(self, values: np.ndarray) -> Floats:
        return np.einsum("it,it->i", self._shares[self._sets.sets], values).real


def _frequencies(sets: Sets, variances: Floats) -> tuple[Floats, Floats]:
    """For each set, equally many angles 2πk / period, and the period.

    The transform gives P(S = m modulo the period), so the period must exceed the distance from m
    to any likely S, which Bernstein's inequality bounds. An odd one avoids the zeros of φ.
    """
    likely = NEGLIGIBLE / 3 + np.sqrt(NEGLIGIBLE**2 / 9 + 2 * NEGLIGIBLE * variances) + 1
    halves = np.ceil(np.minimum(likely, np.maximum(sets.cases, sets.sizes - sets.cases)) / 2)
    # |φ(t)| ≤ exp(−2 · variance · sin²(t / 2)).
    widest = np.arcsin(np.sqrt(NEGLIGIBLE / np.maximum(2 * variances, NEGLIGIBLE)))
    count = int((widest / np.pi * (2 * halves + 1)).max())
    periods = 2 * np.maximum(halves, count) + 1
    return 2 * np.pi * np.arange(1, count + 1) / periods[:, None], periods


class ConditionalObjective:
    """`sets` numbers each row's set. Every set has a case and a control."""

    def __init__(
        self, Z: Floats, offset: Floats, is_case: Bools, counts: Floats, sets: Ints, copies: Floats
    ) -> None:
        # Sets of a like size need a like number of frequencies, so they share a block.
        self._order = order = np.lexsort((sets, np.bincount(sets, counts)[sets]))
        starts = np.flatnonzero(np.diff(sets[order], prepend=-1))
        cuts = [*starts[np.unique(starts // BLOCK_ROWS, return_index=True)[1]], len(order)]
        self._blocks = [
            Sets(Z[rows], offset[rows], is_case[rows], counts[rows], sets[rows], copies)
            for rows in (order[start:end] for start, end in pairwise(cuts))
        ]

    def at(self, theta: Floats) -> Point:
        """The point's curvature holds each block's tilted log odds."""

        def sums(block: Sets) -> tuple[float, Floats, Floats]:
            stop_if_cancelled()
            found = Conditioned(block, log_odds := block.tilted(theta))
            return found.value(), -(block.weights * found.residuals()) @ block.Z, log_odds

        parts = parallel_map(sums, self._blocks)
        gradient = sum((part[1] for part in parts), np.zeros(len(theta)))
        return Point(theta, sum(part[0] for part in parts), gradient, [part[2] for part in parts])

    def size(self, point: Point) -> float:
        # Each set's loss has an absolute rounding error, which stays as the loss falls to 0.
        return abs(point.value) + 0.1 * sum(block.copies.sum() for block in self._blocks) + 1

    def hessian(self, point: Point) -> Floats:
        pairs = list(zip(self._blocks, point.curvature, strict=True))
        parts = parallel_map(lambda pair: Conditioned(*pair).information(), pairs)
        return sum(parts, np.zeros((len(point.theta),) * 2))

    def hessian_product(self, point: Point) -> Callable[[Floats], Floats]:
        return self.hessian(point).dot

    def residuals(self, theta: Floats) -> Floats:
        """For each row, its outcome less its chance of being one of its set's cases."""
        residuals = np.empty(len(self._order))
        parts = [Conditioned(block, block.tilted(theta)).residuals() for block in self._blocks]
        residuals[self._order] = np.concatenate([np.empty(0), *parts])
        return residuals
