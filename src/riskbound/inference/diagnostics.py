"""What each row adds to a fit: sandwich covariances, leverage and Cook's distance."""

import numpy as np
from scipy.sparse import csr_array
from scipy.special import softmax

from riskbound.design.design import Design
from riskbound.inference.cone import Cone
from riskbound.inference.estimate import Estimate
from riskbound.inference.sample import Sample
from riskbound.objectives.pairs import class_scores, map_blocks
from riskbound.runtime.arrays import Floats
from riskbound.runtime.errors import InputError
from riskbound.runtime.threads import spans

SANDWICH_VALUES = 2**20  # Of the rows' gradients, held at one time.


def sandwich(estimate: Estimate) -> Floats:
    """V (Σ ggᵀ) V over the gradients g of independent units (Huber, 1967; White, 1982).

    A unit is one copy of a row (HC0) or, if the sample has them, a cluster. Clusters get the
    factor G / (G − 1) · (n − 1) / (n − parameters), as in statsmodels.
    """
    if estimate.robust_covariance is not None:
        return estimate.robust_covariance
    sample = estimate.in_memory("robust errors")
    meat = gradient_squares(sample, estimate.basis.design, estimate.theta, estimate.cone)
    return estimate.covariance @ meat @ estimate.covariance


def gradient_squares(
    sample: Sample, design: Design, theta: Floats, cone: Cone | None = None
) -> Floats:
    """Σ ggᵀ over these rows."""
    residuals, size = _residuals(sample, _probabilities(sample, design, theta, cone)), len(theta)
    n_clusters = 0 if sample.clusters is None else int(sample.clusters.max()) + 1
    total = sample.weights.sum()
    if sample.clusters is not None and (n_clusters < 2 or total <= size):
        raise InputError(
            "Cluster-robust errors need two clusters or more, and more rows than terms."
        )
    meat, sums = np.zeros((size, size)), np.zeros((n_clusters, size))
    for rows in spans(design.n_rows, SANDWICH_VALUES // size):
        weights = sample.weights[rows]
        gradients = (residuals[rows, :, None] * design.block(rows)[:, None]).reshape(-1, size)
        if sample.clusters is None:
            gradients *= np.sqrt(weights)[:, None]
            meat += gradients.T @ gradients
        else:
            present, members = np.unique(sample.clusters[rows], return_inverse=True)
            sums[present] += csr_array((weights, (members, np.arange(len(weights))))) @ gradients
    if n_clusters:
        meat = sums.T @ sums * (n_clusters / (n_clusters - 1) * (total - 1) / (total - size))
    return meat


def influence(estimate: Estimate) -> tuple[Floats, Floats]:
    """Each row's leverage and Cook's distance (Pregibon, 1981; Lesaffre and Albert, 1989).

    With W the row's curvature and Q the covariance of its scores, the leverage is tr WQ. Deleting
    the row, with all its weight, moves the fit by about VZᵀ(1 − WQ)⁻¹r; Cook's distance is that
    move's squared length in standard errors, for each parameter.
    """
    sample, design = estimate.in_memory("leverage"), estimate.basis.design
    if np.isnan(estimate.covariance).any():
        raise InputError("Leverage needs standard errors, and this fit has none.")
    probabilities = _probabilities(sample, design, estimate.theta, estimate.cone)
    residuals = _residuals(sample, probabilities) * sample.weights[:, None]
    identity = np.eye(sample.n_classes - 1)
    covariance = estimate.covariance.reshape((len(identity), design.n_columns) * 2)
    rank = len(estimate.theta) - (estimate.cone.span.shape[1] if estimate.cone else 0)

    def measure(rows: slice, block: Floats) -> Floats:
        p = probabilities[1:, rows].T
        W = sample.weights[rows, None, None] * p[:, :, None] * (identity - p[:, None])
        Q = np.einsum("iklb,ib->ikl", np.tensordot(block, covariance, (1, 1)), block)
        rest = identity - W @ Q
        alone = np.abs(np.linalg.det(rest)) < 1e-12  # Without the row, a coefficient is lost.
        rest[alone] = identity
        move = np.linalg.solve(rest, residuals[rows, :, None])[..., 0]
        distances = np.einsum("ik,ikl,il->i", move, Q, move) / max(rank, 1)
        return np.array([np.einsum("ikl,ilk->i", W, Q), np.where(alone, np.nan, distances)])

    leverages, distances = np.hstack(map_blocks(design, measure))
    return leverages, distances


def _probabilities(sample: Sample, design: Design, theta: Floats, cone: Cone | None) -> Floats:
    """Of shape (classes, rows)."""
    scores = class_scores(design, theta, sample.offset)
    if cone:
        scores[cone.strict] = -np.inf
    return softmax(scores, axis=0)


def _residuals(sample: Sample, probabilities: Floats) -> Floats:
    """Of shape (rows, classes − 1)."""
    observed = sample.labels[:, None] == np.arange(1, len(probabilities))
    return observed - probabilities[1:].T
