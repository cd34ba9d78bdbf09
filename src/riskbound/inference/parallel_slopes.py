"""The score test of proportional odds, against slopes that differ from one cut-point to the next.

It needs no fit of that wider model, whose probabilities can turn negative in a sparse table. The
information is the expected one. With robust errors it is the generalised score test (Boos, 1992).
"""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import log_expit

from riskbound.inference.estimate import MAX_COEFFICIENTS, Estimate, inverse
from riskbound.inference.hypotheses import Term
from riskbound.inference.likelihoods.ordered import Ordered, class_log_probabilities
from riskbound.inference.sandwich import gradient_squares
from riskbound.runtime.arrays import Floats, Ints

MOST_SLOPES = MAX_COEFFICIENTS // 2  # Of the wider model, whose information is inverted.


def parallel_slope_tests(estimate: Estimate, terms: Sequence[Term], robust: bool) -> Floats:
    """The degrees of freedom and χ², for all the slopes together and then for each term's."""
    sample, basis, model = estimate.in_memory("test"), estimate.basis, estimate.likelihood
    assert isinstance(model, Ordered)
    n_cuts, width = sample.n_classes - 1, len(basis.kept)
    tested = [np.arange(1, width), *(np.flatnonzero(np.isin(basis.kept, t.columns)) for t in terms)]
    tests = np.array([[len(columns) * (n_cuts - 1), np.nan] for columns in tested])
    if estimate.cone or n_cuts * width > MOST_SLOPES or np.isnan(estimate.covariance).any():
        return tests

    # The slopes, in a cut-point's log odds, of ln p for the classes below and above it.
    log_odds = model.log_odds(estimate.theta)
    log_p, log_density = (
        class_log_probabilities(log_odds),
        log_expit(log_odds) + log_expit(-log_odds),
    )
    with np.errstate(invalid="ignore"):
        down, up = (
            np.nan_to_num(np.exp(log_density - each), posinf=0) for each in (log_p[:-1], log_p[1:])
        )
    places = sample.labels - np.arange(n_cuts)[:, None]
    residuals = (places == 1) * up - (places == 0) * down
    gradient = basis.design.sums(residuals * sample.weights).ravel()
    density = np.exp(log_density) * sample.weights
    information = _tridiagonal(estimate, density * (down + up), density[:-1] * down[1:])

    def scores(rows: slice) -> Floats:
        products = residuals.T[rows, :, None] * basis.design.block(rows)[:, None]
        return products.reshape(len(products), -1)

    units = sample.units.copies.sum() if sample.clusters is None else sample.clusters.max() + 1
    if robust and units <= len(gradient):
        return tests
    meat = gradient_squares(sample, scores, len(gradient)) if robust else information
    columns_on_basis = solve_triangular(basis.to_coef, np.eye(width))
    for test, columns in zip(tests, tested, strict=True):
        if len(columns):
            directions = _directions(columns_on_basis, columns, n_cuts)
            wider = inverse(directions.T @ information @ directions)
            to_step = wider[-int(test[0]) :] @ directions.T
            step = to_step @ gradient
            test[1] = step @ inverse(to_step @ meat @ to_step.T) @ step
    return tests


def _tridiagonal(estimate: Estimate, own: Floats, shared: Floats) -> Floats:
    """The information, from each row's in its log odds: at a cut-point, and with the next one."""
    design, count = estimate.basis.design, len(own)
    weights, cuts = np.vstack([own, shared]), np.arange(count)
    grams = design.grams(lambda rows: weights[:, rows])
    blocks = np.zeros((count, design.n_columns) * 2)
    blocks[cuts, :, cuts] = grams[:count]
    blocks[cuts[1:], :, cuts[:-1]] = blocks[cuts[:-1], :, cuts[1:]] = -grams[count:]
    return blocks.reshape(count * design.n_columns, -1)


def _directions(columns_on_basis: Floats, freed: Ints, n_cuts: int) -> Floats:
    """Those of the fitted model, and then those in which the `freed` columns' slopes part."""
    identity = np.eye(len(columns_on_basis))
    own = np.pad(np.linalg.qr(columns_on_basis[1:, freed])[0], ((1, 0), (0, 0)))
    return np.hstack(
        [
            np.kron(np.eye(n_cuts), identity[:, :1]),
            np.kron(np.ones((n_cuts, 1)), identity[:, 1:]),
            np.kron(np.eye(n_cuts)[:, 1:], own),
        ]
    )
