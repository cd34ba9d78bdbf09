"""What each row adds to a fit: leverage and Cook's distance."""

import numpy as np

from riskbound.inference.estimate import Estimate
from riskbound.objectives.pairs import map_blocks
from riskbound.runtime.arrays import Floats
from riskbound.runtime.errors import InputError


def influence(estimate: Estimate) -> tuple[Floats, Floats]:
    """Each row's leverage and Cook's distance (Pregibon, 1981; Lesaffre and Albert, 1989).

    With W the row's curvature and Q the covariance of its scores, the leverage is tr WQ. Deleting
    the row, with all its weight, moves the fit by about VZᵀ(1 − WQ)⁻¹r; Cook's distance is that
    move's squared length in standard errors, for each parameter.
    """
    sample, design = estimate.in_memory("leverage"), estimate.basis.design
    if np.isnan(estimate.covariance).any():
        raise InputError("Leverage needs standard errors, and this fit has none.")
    if sample.ordered or sample.sets is not None:
        raise InputError("There is no leverage for an ordered outcome or for matched sets.")
    counts, design = sample.counts, design.take(sample.firsts) if sample.groups else design
    probabilities, weights = estimate.fitted()[:, sample.firsts], counts.sum(axis=0)
    residuals = (counts - weights * probabilities)[1:].T
    identity = np.eye(sample.n_classes - 1)
    covariance = estimate.covariance.reshape((len(identity), design.n_columns) * 2)
    rank = len(estimate.theta) - (estimate.cone.span.shape[1] if estimate.cone else 0)

    def measure(rows: slice, block: Floats) -> Floats:
        p = probabilities[1:, rows].T
        W = weights[rows, None, None] * p[:, :, None] * (identity - p[:, None])
        Q = np.einsum("iklb,ib->ikl", np.tensordot(block, covariance, (1, 1)), block)
        rest = identity - W @ Q
        alone = np.abs(np.linalg.det(rest)) < 1e-12  # Without the row, a coefficient is lost.
        rest[alone] = identity
        move = np.linalg.solve(rest, residuals[rows, :, None])[..., 0]
        distances = np.einsum("ik,ikl,il->i", move, Q, move) / max(rank, 1)
        return np.array([np.einsum("ikl,ilk->i", W, Q), np.where(alone, np.nan, distances)])

    leverages, distances = np.hstack(map_blocks(design, measure))
    return leverages, distances
