"""A fit as a table of observed and expected counts, with a column for each of the user's rows.

A row depends on θ through its K − 1 log odds η: of each class against the reference or, for an
ordered outcome, of lying above each cut-point.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array
from scipy.special import xlogy

from riskbound.inference.estimate import Estimate, inverse
from riskbound.inference.sandwich import BLOCK_VALUES, summed
from riskbound.runtime.arrays import Floats, Ints
from riskbound.runtime.threads import spans


class Cells:
    """Tables have the shape (classes, rows)."""

    def __init__(self, estimate: Estimate, what: str) -> None:
        self.estimate, self.sample = estimate, estimate.in_memory(what)
        self.design, self.n_parameters = estimate.basis.design, len(estimate.theta)
        self._firsts, self.counts = self.sample.firsts, self.sample.counts
        self.chances = estimate.fitted()[:, self._firsts]
        self.trials = self.counts.sum(axis=0)
        self.expected = self.chances * self.trials

    def blocks(self) -> Iterator[tuple[slice, Floats, Floats]]:
        """Some rows, their standardised columns, and ∂ ln p / ∂η by row, class and η."""
        size = max(self.n_parameters, len(self.counts) ** 2)
        for rows in spans(len(self.trials), max(64, BLOCK_VALUES // size)):
            block = self.design.block(self._firsts[rows] if self.sample.groups else rows)
            yield rows, block, self._log_slopes(self.chances[:, rows].T)

    def in_theta(self, block: Floats, slopes: Floats) -> Floats:
        """From each row's derivatives in η, those in θ."""
        if self.sample.ordered:
            return np.hstack([slopes.sum(axis=1, keepdims=True) * block[:, 1:], -slopes])
        return (slopes[:, :, None] * block[:, None]).reshape(len(block), -1)

    def log_odds_covariance(self, block: Floats, covariance: Floats) -> Floats:
        """That of each row's η, from that of θ."""
        if self.sample.ordered:
            Z, width = block[:, 1:], block.shape[1] - 1
            own, mixed = np.split(Z @ covariance[:width], [width], axis=1)
            shared = np.sum(own * Z, axis=1)[:, None, None]
            return shared - mixed[:, None] - mixed[:, :, None] + covariance[width:, width:]
        by_class = covariance.reshape((len(self.counts) - 1, block.shape[1]) * 2)
        return np.einsum("iklb,ib->ikl", np.tensordot(block, by_class, (1, 1)), block)

    @cached_property
    def inverse_information(self) -> Floats:
        """Of the expected information, which only an ordered fit does not have already."""
        estimate = self.estimate
        if estimate.method in ("ml", "firth") and not self.sample.ordered:
            return estimate.covariance
        lost = estimate.cone.span @ estimate.cone.span.T if estimate.cone else 0.0
        information = np.zeros_like(estimate.covariance) + lost
        for rows, block, slopes in self.blocks():
            for k, expected in enumerate(self.expected[:, rows]):
                roots = self.in_theta(block, np.sqrt(expected)[:, None] * slopes[:, k])
                information += roots.T @ roots
        return inverse(information) - lost

    def count_slopes(self, k: int, groups: Ints) -> Floats:
        """The derivative in θ of the expected count of class k, in each group of rows."""
        members = csr_array((self.expected[k], (np.arange(len(groups)), groups)))
        return np.sum(
            [members[rows].T @ self.in_theta(Z, slopes[:, k]) for rows, Z, slopes in self.blocks()],
            axis=0,
        )

    def score_sums(self, groups: Ints) -> Floats:
        """The log likelihood's gradient in θ, for each group of rows."""
        sample = self.sample
        groups = groups[sample.groups.of_rows] if sample.groups else groups
        return summed(self.estimate.scores(), self.n_parameters, sample.weights, groups)

    def _log_slopes(self, p: Floats) -> Floats:
        own = np.eye(p.shape[1])[:, 1:]
        if not self.sample.ordered:
            return own - p[:, None, 1:]
        densities = np.cumsum(p, axis=1)[:, :-1] * np.cumsum(p[:, ::-1], axis=1)[:, -2::-1]
        slopes = densities[:, None] * (own - np.eye(p.shape[1])[:, :-1])
        return slopes / np.where(p > 0, p, np.inf)[:, :, None]


def deviances(observed: Floats, expected: Floats) -> Floats:
    """Of each column."""
    parts = xlogy(observed, observed) - xlogy(observed, expected) - (observed - expected)
    return 2 * np.maximum(parts.sum(axis=0), 0)


def pearson_squares(observed: Floats, expected: Floats) -> Floats:
    """Of each column. What is impossible under separation adds nothing."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(observed == expected, 0, (observed - expected) ** 2 / expected).sum(axis=0)
