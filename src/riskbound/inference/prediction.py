"""Predictions from an estimate, with their errors by the delta method. No training row is kept."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, log_expit, log_softmax, logsumexp, softmax

from riskbound.inference.cone import TIE
from riskbound.inference.estimate import Estimate
from riskbound.inference.likelihoods.ordered import class_log_probabilities, in_the_limit
from riskbound.objectives.pairs import with_reference
from riskbound.runtime.arrays import Bools, Floats, Ints


@dataclass(frozen=True)
class Predictor:
    """Takes dense X, with every column but the intercept's. Results have shape (classes, rows)."""

    intercept: bool
    kept: Ints
    aliases: Floats
    to_coef: Floats
    theta: Floats  # (classes − 1, kept)
    covariance: Floats
    drift: Floats  # Like θ: where the estimate goes under separation, and otherwise 0.

    @staticmethod
    def of(estimate: Estimate, covariance: Floats) -> "Predictor":
        sample, basis = estimate.sample, estimate.basis
        theta = estimate.theta.reshape(1 if sample.ordered else sample.n_classes - 1, -1)
        drift = estimate.cone.direction.reshape(theta.shape) if estimate.cone else 0 * theta
        return (OrderedPredictor if sample.ordered else Predictor)(
            sample.intercept, basis.kept, basis.aliases, basis.to_coef, theta, covariance, drift
        )

    def log_probabilities(self, X: Floats, offset: Floats | None) -> Floats:
        return self._log_probabilities(self._standard(X), offset)

    def intervals(self, X: Floats, offset: Floats | None, quantile: float) -> Floats:
        """Lower and upper ends, from Wald intervals for the log odds of each class.

        A probability that is 0 or 1 only because a coefficient is infinite gets (0, 1).
        """
        Z = self._standard(X)
        log_p = self._log_probabilities(Z, offset)
        ends = np.empty((2, *log_p.shape))
        for k, own in enumerate(log_p):
            others = np.delete(log_p, k, axis=0)
            certain = np.isinf(own) | np.isinf(others).all(axis=0)
            others[:, certain] = 0.0
            slopes = np.insert(-softmax(others, axis=0), k, 1.0, axis=0)[1:]
            gradients = (slopes.T[:, :, None] * Z[:, None]).reshape(len(Z), self.theta.size)
            reach = quantile * self.errors(gradients)
            log_odds = own - logsumexp(others, axis=0)
            ends[:, k] = np.where(certain, [[0], [1]], expit([log_odds - reach, log_odds + reach]))
        return ends

    def within_sets(self, X: Floats, offset: Floats, sets: Ints) -> Floats:
        """Each row's probability of being the case, if its set has one."""

        def below_highest(values: Floats) -> Floats:
            highest = np.full(len(X), -np.inf)
            np.maximum.at(highest, sets, values)
            return values - highest[sets]

        Z = self._standard(X)
        is_possible = below_highest(Z @ self.drift[0]) >= -10 * TIE
        odds = np.exp(below_highest(np.where(is_possible, Z @ self.theta[0] + offset, -np.inf)))
        return odds / np.bincount(sets, odds)[sets]

    def errors(self, gradients: Floats) -> Floats:
        """The standard error of each quantity whose gradient in θ is a row of `gradients`."""
        return np.sqrt(np.maximum(np.sum(gradients @ self.covariance * gradients, axis=1), 0))

    def mean(self, X: Floats, offset: Floats | None, shares: Floats) -> tuple[Floats, Floats]:
        """Each class's mean probability over the rows, and its gradient in θ."""
        Z = self._standard(X)
        p = np.exp(self._log_probabilities(Z, offset))
        gradients = [(shares * p[k] * _towards(k, p)) @ Z for k in range(len(p))]
        return p @ shares, np.reshape(gradients, (len(p), -1))

    def mean_slope(
        self, X: Floats, offset: Floats | None, shares: Floats, dX: Floats, d_offset: Floats
    ) -> tuple[Floats, Floats]:
        """The derivative of `mean` as X and the offset move at the rates `dX` and `d_offset`."""
        Z, dZ = self._standard(X), self._columns(dX, 0.0)[:, self.kept] @ self.to_coef
        p = np.exp(self._log_probabilities(Z, offset))
        d_scores = with_reference(self.theta @ dZ.T + d_offset)
        dp = p * (d_scores - (p * d_scores).sum(axis=0))
        gradients = [
            (shares * p[k] * _towards(k, p)) @ dZ
            + (shares * (dp[k] * _towards(k, p) - p[k] * dp[1:])) @ Z
            for k in range(len(p))
        ]
        return dp @ shares, np.reshape(gradients, (len(p), -1))

    def normals(self, change: Floats) -> Floats:
        """For a change in a row of X, the gradient in θ of the change in each log odds."""
        z = self._columns(change[None], 0.0)[:, self.kept] @ self.to_coef
        return np.kron(np.eye(len(self.theta)), z)

    def breaks_aliases(self, X: Floats, constant: float = 1.0) -> Bools:
        """The rows in which an aliased column is not the mix of the others that it was."""
        columns = self._columns(X, constant)
        kept, aliased = columns[:, self.kept], np.delete(columns, self.kept, axis=1)
        sizes = np.abs(kept) @ np.abs(self.aliases) + np.abs(aliased)
        slack = 1e-7 * sizes + 1e-9 * np.abs(self.aliases).max(axis=0, initial=0)
        return np.any(np.abs(kept @ self.aliases - aliased) > slack, axis=1)

    def _columns(self, X: Floats, constant: float) -> Floats:
        return np.c_[np.full(len(X), constant), X] if self.intercept else X

    def _standard(self, X: Floats) -> Floats:
        return self._columns(X, 1.0)[:, self.kept] @ self.to_coef

    def _log_probabilities(self, Z: Floats, offset: Floats | None) -> Floats:
        scores = with_reference(self.theta @ Z.T + (0.0 if offset is None else offset))
        if self.drift.any():
            drifts = with_reference(self.drift @ Z.T)
            scores[drifts < drifts.max(axis=0) - 10 * TIE] = -np.inf
        return log_softmax(scores, axis=0)


def _towards(k: int, p: Floats) -> Floats:
    """The derivative of ln pₖ in the scores of all the classes but the reference."""
    return (np.arange(1, len(p)) == k)[:, None] - p[1:]


class OrderedPredictor(Predictor):
    """θ and the drift have one row, which holds the slopes and then the cut-points."""

    def intervals(self, X: Floats, offset: Floats | None, quantile: float) -> Floats:
        Z = self._standard(X)
        log_odds = self._log_odds(Z, offset)
        log_p = class_log_probabilities(log_odds)
        log_densities, ends = (
            log_expit(log_odds) + log_expit(-log_odds),
            np.empty((2, *log_p.shape)),
        )
        for k, own in enumerate(log_p):
            rest = logsumexp(np.delete(log_p, k, axis=0), axis=0)
            certain = np.isinf(own) | np.isinf(rest)
            beside = slice(max(k - 1, 0), k + 1)
            slopes = np.zeros_like(log_odds)
            slopes[beside] = np.exp(log_densities[beside] - np.where(certain, 0, own + rest))
            slopes[k:] *= -1
            reach = quantile * self.errors(np.c_[slopes.sum(axis=0)[:, None] * Z[:, 1:], -slopes.T])
            ends[:, k] = np.where(
                certain, [[0], [1]], expit([own - rest - reach, own - rest + reach])
            )
        return ends

    def mean(self, X: Floats, offset: Floats | None, shares: Floats) -> tuple[Floats, Floats]:
        Z = self._standard(X)
        above = expit(self._log_odds(Z, offset))
        densities = above * (1 - above) * shares
        gradients = np.c_[densities @ Z[:, 1:], -np.diag(densities.sum(axis=1))]
        return np.exp(self._log_probabilities(Z, offset)) @ shares, _by_class(gradients)

    def mean_slope(
        self, X: Floats, offset: Floats | None, shares: Floats, dX: Floats, d_offset: Floats
    ) -> tuple[Floats, Floats]:
        Z, dZ = self._standard(X), self._columns(dX, 0.0)[:, self.kept] @ self.to_coef
        above = expit(self._log_odds(Z, offset))
        rates = dZ[:, 1:] @ self.theta[0, : len(self.kept) - 1] + d_offset
        densities = above * (1 - above) * shares
        bends = densities * (1 - 2 * above) * rates
        gradients = np.c_[densities @ dZ[:, 1:] + bends @ Z[:, 1:], -np.diag(bends.sum(axis=1))]
        return _by_class(densities @ rates), _by_class(gradients)

    def normals(self, change: Floats) -> Floats:
        slopes = super().normals(change)[:, 1:]
        return np.pad(slopes, ((0, 0), (0, self.theta.size - slopes.size)))

    def _log_odds(self, Z: Floats, offset: Floats | None) -> Floats:
        """Of lying above each cut-point."""

        def above(theta: Floats) -> Floats:
            slopes, cuts = np.split(theta[0], [len(self.kept) - 1])
            return Z[:, 1:] @ slopes - cuts[:, None]

        log_odds = above(self.theta) + (0.0 if offset is None else offset)
        return in_the_limit(log_odds, above(self.drift)) if self.drift.any() else log_odds

    def _log_probabilities(self, Z: Floats, offset: Floats | None) -> Floats:
        return class_log_probabilities(self._log_odds(Z, offset))


def _by_class(changes: Floats) -> Floats:
    """From changes in the chance of lying above each cut-point, those in each class's chance."""
    return -np.diff(changes, axis=0, prepend=0, append=0)
