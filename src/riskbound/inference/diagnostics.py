"""What each row adds to a fit, and how much each term repeats the others."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import solve_triangular, svdvals
from scipy.special import xlogy

from riskbound.inference.cells import Cells, deviances, pearson_squares
from riskbound.inference.estimate import Estimate
from riskbound.inference.hypotheses import Term
from riskbound.inference.sandwich import summed
from riskbound.runtime.arrays import Floats
from riskbound.runtime.errors import InputError

LOST = 1e-12  # If 1 − leverage is smaller, a coefficient is lost with the row.


class Influence(NamedTuple):
    """Each has an entry for each of the table's rows that was used."""

    fitted: Floats | None  # The event's probability, if there are two classes.
    deviance_residual: Floats
    pearson_residual: Floats
    leverage: Floats
    cooks_distance: Floats


def influence(estimate: Estimate) -> Influence:
    """As R's for a binary outcome (Pregibon, 1981); for more classes, Lesaffre and Albert (1989).

    With W the row's information and Q the covariance of its log odds, the leverage is tr WQ.
    Deleting the row, with all its weight, moves the fit by about VZᵀ(1 − WQ)⁻¹r; Cook's distance is
    that move's squared length in standard errors, for each parameter.
    """
    sample = estimate.in_memory("residuals")
    if np.isnan(estimate.covariance).any():
        raise InputError("Leverage needs standard errors, and this fit has none.")
    rank = max(1, len(estimate.theta) - (estimate.cone.span.shape[1] if estimate.cone else 0))
    if sample.sets is not None:
        return _within_sets(estimate, rank)
    cells, identity = Cells(estimate, "residuals"), np.eye(sample.n_classes - 1)
    is_observed = sample.ordered and estimate.method == "ml"  # Leverages would not sum to the rank.
    covariance = cells.inverse_information if is_observed else estimate.covariance

    def measure(rows: slice, block: Floats, slopes: Floats) -> Floats:
        W = np.einsum("ci,ick,icl->ikl", cells.expected[:, rows], slopes, slopes, optimize=True)
        Q = cells.log_odds_covariance(block, covariance)
        rest = identity - W @ Q
        alone = np.abs(np.linalg.det(rest)) < LOST
        rest[alone] = identity
        residuals = np.einsum("ci,ick->ik", cells.counts[:, rows], slopes)
        move = np.linalg.solve(rest, residuals[..., None])[..., 0]
        distances = np.einsum("ik,ikl,il->i", move, Q, move) / rank
        return np.array([np.einsum("ikl,ilk->i", W, Q), np.where(alone, np.nan, distances)])

    leverages, distances = np.hstack([measure(*each) for each in cells.blocks()])
    excess = np.arange(sample.n_classes) @ (cells.counts - cells.expected)
    signs = np.where((excess < 0) & (sample.ordered or sample.n_classes == 2), -1.0, 1.0)
    return Influence(
        cells.chances[1] if sample.n_classes == 2 else None,
        signs * np.sqrt(deviances(cells.counts, cells.expected)),
        signs * np.sqrt(pearson_squares(cells.counts, cells.expected)),
        leverages,
        distances,
    )


def _within_sets(estimate: Estimate, rank: int) -> Influence:
    """For sets with one case, whose rows act as Poisson counts (Pregibon, 1984)."""
    sample, block = estimate.in_memory("residuals"), estimate.basis.design.block
    (sets, copies), y, weights = sample.units, sample.labels, sample.weights
    if sample.groups or np.any(np.bincount(sets, y) != 1):
        raise InputError(
            "Residuals and leverage are defined for matched sets with one case each, and one row "
            "for each member."
        )
    p = estimate.fitted()[1]
    centred = block(slice(None)) - summed(block, len(estimate.theta), p, sets)[sets]
    leverages = weights * p * np.sum(centred @ estimate.covariance * centred, axis=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        pearson = np.where(y == p, 0.0, (y - p) * np.sqrt(copies[sets] / p))
        distances = pearson**2 * leverages / (1 - leverages) ** 2 / rank
    deviance = np.sign(y - p) * np.sqrt(2 * weights * np.maximum(p - y - xlogy(y, p), 0))
    return Influence(
        p, deviance, pearson, leverages, np.where(leverages > 1 - LOST, np.nan, distances)
    )


def variance_inflation(estimate: Estimate, terms: Sequence[Term]) -> Floats:
    """A row of the degrees of freedom and the generalised factor for each term.

    With V the covariance of the slopes, a term's factor is det V₁₁ · det (V⁻¹)₁₁ (Fox and Monette,
    1992). Both come from roots of V, since V itself may be too near to singular.
    """
    basis, lift = estimate.basis, estimate.likelihood.lift
    positions = np.eye(len(basis.kept))

    def coefficients(columns: Sequence[int]) -> Any:
        return lift(positions[:, np.isin(basis.kept, columns)]).any(axis=1)

    slopes = coefficients([j for term in terms for j in term.columns])
    to_coef, root = (
        estimate.contrasts[np.ix_(slopes, slopes)],
        estimate.covariance[np.ix_(slopes, slopes)],
    )
    root = np.linalg.cholesky(root)
    roots = to_coef @ root, solve_triangular(to_coef.T, np.linalg.inv(root).T, lower=True)

    def factor(term: Term) -> tuple[int, float]:
        own = coefficients(term.columns)[slopes]
        values = [svdvals(each[own]) for each in roots]
        return int(own.sum()), np.exp(2 * np.log(values).sum()) if own.any() else np.inf

    return np.reshape([factor(term) for term in terms], (-1, 2))
