"""Robust errors: V (Σ ggᵀ) V over the gradients g of independent units (Huber, 1967; White, 1982).

A unit is one copy of a row, of a row of counts or of a matched set (HC0) or, if the sample has
them, a cluster. Clusters get the factor G / (G − 1) · (n − 1) / (n − parameters), where n counts
those smaller units, as in statsmodels and R's sandwich.
"""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array

from riskbound.inference.estimate import Estimate
from riskbound.inference.sample import Sample
from riskbound.runtime.arrays import Floats, Ints
from riskbound.runtime.errors import InputError
from riskbound.runtime.threads import spans

BLOCK_VALUES = 2**20  # Of the rows' gradients, held at one time.


def sandwich(estimate: Estimate) -> Floats:
    if estimate.robust_covariance is not None:
        return estimate.robust_covariance
    sample, scores = estimate.in_memory("robust errors"), estimate.scores()
    meat = gradient_squares(sample, scores, len(estimate.theta))
    return estimate.covariance @ meat @ estimate.covariance


def gradient_squares(sample: Sample, scores: Callable[[slice], Floats], size: int) -> Floats:
    """Σ ggᵀ over the sample's units, from the `scores` of its rows."""
    copies = sample.units.copies
    if sample.clusters is not None:
        count, total = int(sample.clusters.max()) + 1, copies.sum()
        if count < 2 or total <= size:
            raise InputError(
                "Cluster-robust errors need two clusters or more, and more rows than terms."
            )
        sums = summed(scores, size, sample.weights, sample.clusters)
        return sums.T @ sums * (count / (count - 1) * (total - 1) / (total - size))
    if len(copies) < sample.n_rows:
        sums = summed(scores, size, sample.weights, sample.units.of_rows)
        return sums.T / copies @ sums
    meat, factors = np.zeros((size, size)), sample.weights / np.sqrt(copies)
    for rows in spans(sample.n_rows, BLOCK_VALUES // size):
        gradients = scores(rows) * factors[rows, None]
        meat += gradients.T @ gradients
    return meat


def summed(scores: Callable[[slice], Floats], size: int, weights: Floats, units: Ints) -> Floats:
    """Σ weight · score over the rows of each unit."""
    sums = np.zeros((units.max() + 1, size))
    for rows in spans(len(units), BLOCK_VALUES // size):
        present, members = np.unique(units[rows], return_inverse=True)
        membership = csr_array((weights[rows], (members, np.arange(len(members)))))
        sums[present] += membership @ scores(rows)
    return sums
