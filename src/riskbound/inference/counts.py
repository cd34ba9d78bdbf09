"""A fit to rows of counts, beside the saturated model that gives each row its own proportions."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, gammaln

from riskbound.inference.cells import pearson_squares
from riskbound.inference.estimate import Estimate
from riskbound.inference.sample import Sample
from riskbound.runtime.arrays import Floats

# With few trials in a row, either statistic alone raises too many alarms.
PEARSON_LEVEL, DEVIANCE_LEVEL = 0.01, 0.05


class Saturated(NamedTuple):
    """Both are 0 unless the rows hold counts."""

    deviance: float = 0.0  # That of the single trials, at each row's own proportions.
    arrangements: float = 0.0  # 2 Σ ln of the number of orders in which a row's trials could come.

    @classmethod
    def of(cls, sample: object) -> "Saturated":
        if not isinstance(sample, Sample) or sample.groups is None or sample.sets is not None:
            return cls()
        rows, copies = sample.groups
        counts = np.round(sample.weights / (weights := copies[rows]))
        trials = np.bincount(rows, counts).astype(np.float64)
        return cls(
            -2 * float(sample.weights @ np.log(counts / trials[rows])),
            2 * float(copies @ _log_factorials(trials) - weights @ _log_factorials(counts)),
        )


def _log_factorials(counts: Floats) -> Floats:
    if (most := counts.max()) >= len(counts):
        return gammaln(counts + 1)
    return gammaln(np.arange(most + 1) + 1)[counts.astype(np.intp)]


def pearson(estimate: Estimate) -> float:
    """Pearson's χ² over the rows of counts."""
    sample = estimate.in_memory("dispersion")
    observed = sample.counts
    expected = estimate.fitted()[:, sample.firsts] * observed.sum(axis=0)
    return float(pearson_squares(observed, expected).sum())


def is_overdispersed(dispersion: float, deviance: float, freedom: float) -> bool:
    """`dispersion` is Pearson's χ² for each degree of freedom."""
    return bool(
        chdtrc(freedom, dispersion * freedom) < PEARSON_LEVEL
        and chdtrc(freedom, deviance) < DEVIANCE_LEVEL
    )
