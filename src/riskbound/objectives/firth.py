"""Firth's (1993) penalised likelihood: the loss minus ½ ln det I(θ), where I is the information.

With h the leverage of a row's pair of classes (k, l), the change in ln det I is
Σ h · d ln(pₖpₗ). That gives the gradient, and differentiating it once more gives products with
the Hessian, each for the cost of one information matrix. For several classes this is the penalty
of Bull, Mak and Greenwood (2002).
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.special import softmax

from riskbound.objectives.linear import LinearObjective
from riskbound.objectives.objective import Point
from riskbound.objectives.pairs import ClassPairs, row_sum, with_reference
from riskbound.runtime.arrays import Floats


class FirthCurvature(NamedTuple):
    probabilities: Floats  # (classes, rows)
    pair_weights: Floats  # (pairs, rows): weight · pₖpₗ
    variances: Floats  # (pairs, rows): of each log odds. Times `pair_weights`, the leverage.
    information: Floats
    covariance: Floats


class FirthObjective:
    """The `likelihood` has no penalty, independent columns and class 0 as its reference."""

    def __init__(self, likelihood: LinearObjective, offset: Floats | None = None) -> None:
        self.likelihood, self._design, self._offset = likelihood, likelihood.design, offset
        self._pairs = ClassPairs(self._design, likelihood.loss.n_scores + 1)

    def at(self, theta: Floats) -> Point:
        plain, pairs = self.likelihood.at(theta), self._pairs
        scores = self._design.scores(theta.reshape(self.likelihood.shape))
        p = softmax(with_reference(scores if self._offset is None else scores + self._offset), 0)
        pair_weights = self.likelihood.loss.weights * p[pairs.first] * p[pairs.second]
        information = pairs.gram(lambda rows: pair_weights[:, rows])
        factor, failed = lapack.dpotrf(information, lower=True)
        if failed or not np.diag(factor).min() > 1e-7 * np.sqrt(max(information.max(), 1e-20)):
            return Point(theta, np.inf, plain.gradient)
        root = lapack.dtrtri(factor, lower=True)[0]
        covariance = root.T @ root
        variances = pairs.quadratic_forms(covariance)
        slopes = self._log_det_slopes(pair_weights * variances, p)
        return Point(
            theta,
            plain.value - float(np.log(np.diag(factor)).sum()),
            plain.gradient - row_sum(self._design, slopes[1:]),
            FirthCurvature(p, pair_weights, variances, information, covariance),
        )

    def size(self, point: Point) -> float:
        return abs(point.value) + len(point.theta)  # The value itself can pass through 0.

    def hessian(self, point: Point) -> Floats:
        """The information, which stands in for the Hessian and is never indefinite."""
        return point.curvature.information

    def hessian_product(self, point: Point) -> Callable[[Floats], Floats]:
        p, pair_weights, variances, information, covariance = point.curvature
        pairs, leverages = self._pairs, pair_weights * variances

        def multiply(vector: Floats) -> Floats:
            d_log_p = with_reference(self._design.scores(vector.reshape(self.likelihood.shape)))
            d_log_p -= (p * d_log_p).sum(axis=0)
            d_log_weights = pairs.members @ d_log_p
            lift = -d_log_weights.min()  # Gram matrices are quicker with no negative weights.
            lifted = pair_weights * (d_log_weights + lift)
            d_information = pairs.gram(lambda rows: lifted[:, rows]) - lift * information
            d_variances = pairs.quadratic_forms(-covariance @ d_information @ covariance)
            d_leverages = leverages * d_log_weights + pair_weights * d_variances
            d_slopes = self._log_det_slopes(d_leverages, p) - p * d_log_p * leverages.sum(axis=0)
            return information @ vector - row_sum(self._design, d_slopes[1:])

        return multiply

    def _log_det_slopes(self, leverages: Floats, p: Floats) -> Floats:
        """The derivative of ½ ln det I in each score of each row."""
        return self._pairs.members.T @ leverages / 2 - p * leverages.sum(axis=0)
