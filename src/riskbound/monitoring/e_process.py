"""The evidence, batch by batch, that the mean of a loss in [0, 1] has risen above a limit B.

As ρᵛ is convex in v, E[ρᵛ] ≤ 1 − B + ρB while E[v] ≤ B. So a product of the factors
ρᵛ / (1 − B + ρB) is a supermartingale, and by Ville's inequality it ever reaches 1/δ with
probability at most δ. A new product starts with each batch, the t-th with weight 1/(t(t + 1)), so
that good years do not hide a bad month. The weights sum to 1. The manual has the whole proof.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from riskbound.runtime.arrays import Floats, Ints

ODDS_RATIOS = np.array([1.1, 1.25, 1.5, 2.0, 4.0])  # The rises that are looked for.


class Observed(NamedTuple):
    losses: Floats
    last_counted: Ints  # For each loss, only products that start after this batch count it.
    run_length: float = 1.0


@dataclass
class EProcess:
    """`logs` has a row for each product, weight included, and a column for each odds ratio."""

    logs: Floats = field(default_factory=lambda: np.empty((0, len(ODDS_RATIOS))))
    starts: Ints = field(default_factory=lambda: np.empty(0, np.int64))  # Numbers of batches.
    steps: int = 0

    def add(self, limit: float, batch: int, tests: Sequence[Observed], is_grouped: bool) -> None:
        """One of the `tests` is valid, so the least of their factors is.

        While every product counts the same rows, their sum is a supermartingale too, and is all
        that need be kept.
        """
        have_returned = any(((x.last_counted > 0) & (x.last_counted < batch)).any() for x in tests)
        are_apart = is_grouped or have_returned or len(self.starts) > 1
        self.steps += 1
        weight = np.full(len(ODDS_RATIOS), -math.log(self.steps * (self.steps + 1)))
        self.logs, self.starts = np.vstack([self.logs, weight]), np.append(self.starts, batch)
        self.logs += np.min([self._log_factors(limit, test) for test in tests], axis=0)
        if not are_apart:
            self.logs, self.starts = np.logaddexp.reduce(self.logs, keepdims=True), self.starts[:1]

    def _log_factors(self, limit: float, test: Observed) -> Floats:
        """A product counts each group once: in the first batch since its start that has it."""
        first, size = np.searchsorted(self.starts, test.last_counted, "right"), len(self.starts)
        k, n = (np.bincount(first, each, size)[:size].cumsum() for each in (test.losses, None))
        gain, price = np.log(ODDS_RATIOS), np.log1p((ODDS_RATIOS - 1) * limit)
        return (np.outer(k, gain) - np.outer(n, price)) / test.run_length

    @property
    def log_evidence(self) -> float:
        """Products that count different rows cannot be summed, so each must stand alone."""
        sums = np.logaddexp.reduce(self.logs, axis=1)
        return float(sums.max(initial=-np.inf)) - math.log(len(ODDS_RATIOS))
