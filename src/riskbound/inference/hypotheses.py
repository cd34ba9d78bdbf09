"""Tests that the coefficients of some columns are 0, in every class.

A term is tested in the model without the interactions that contain it, so that no test depends on
reference levels or centring. These are "type II" tests; for the other terms they are R's `drop1`.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import svd

from riskbound.inference.estimate import Estimate, inverse
from riskbound.inference.profile import Profile
from riskbound.runtime.arrays import Floats

# From the orthonormal normals N of the hypothesis Nᵀθ = 0, to its χ² statistic.
Statistic = Callable[[Floats], float]


class Term(NamedTuple):
    """Positions count all the columns, aliased or not."""

    name: str
    columns: Sequence[int]
    containing: Sequence[int] = ()  # The columns of the interactions that contain the term.


def likelihood_ratio(estimate: Estimate) -> Statistic:
    """For Firth's method the penalty stays that of the whole model, as in logistf."""

    def statistic(normals: Floats) -> float:
        value = Profile(estimate, normals).least_value(np.zeros(normals.shape[1]))
        return 2 * (value - estimate.optima[0].value)

    return statistic


def wald(estimate: Estimate, covariance: Floats) -> Statistic:
    def statistic(normals: Floats) -> float:
        if estimate.cone and estimate.cone.moves(normals.T).any():
            return np.nan
        distance = estimate.theta @ normals
        return float(distance @ inverse(normals.T @ covariance @ normals) @ distance)

    return statistic


def coefficient_tests(estimate: Estimate) -> Floats:
    """The likelihood ratio's χ², on one degree of freedom, for each coefficient alone."""
    statistic = likelihood_ratio(estimate)
    normals = estimate.contrasts / np.linalg.norm(estimate.contrasts, axis=1, keepdims=True)
    return np.maximum([statistic(normal[:, None]) for normal in normals], 0)


def term_tests(estimate: Estimate, terms: Sequence[Term], statistic: Statistic) -> Floats:
    """A row of the degrees of freedom and the χ² for each term."""

    def test(columns: Sequence[int]) -> Floats:
        normals = _normals(estimate, columns)
        return np.array([normals.shape[1], statistic(normals) if normals.size else 0.0])

    tests = [test([*term.columns, *term.containing]) - test(term.containing) for term in terms]
    return np.maximum(np.reshape(tests, (-1, 2)), 0)


def _normals(estimate: Estimate, dropped: Sequence[int]) -> Floats:
    """An aliased column that stays in the model makes up for some of what is dropped."""
    basis = estimate.basis
    lengths = np.linalg.norm(basis.to_coef, axis=1, keepdims=True)
    is_dropped = np.isin(basis.kept, dropped)
    constraints = (basis.to_coef / lengths)[is_dropped]
    stand_ins = (basis.aliases / lengths)[:, ~np.isin(basis.aliased, dropped)]
    if stand_ins.size and is_dropped.any():
        stand_ins /= np.linalg.norm(stand_ins, axis=0) + 1e-300
        vectors, values, _ = svd(stand_ins[is_dropped])
        constraints = vectors[:, np.sum(values > 1e-7) :].T @ constraints
    return estimate.likelihood.lift(np.linalg.qr(constraints.T)[0])
