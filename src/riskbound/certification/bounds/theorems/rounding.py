"""Small integer weights whose hyperplane is close to a fitted one, where the rows are.

The weights are rounded one at a time, and those that are left make up for each error as well as
they can (Babai's nearest plane). No bound depends on how well this works.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_solve, cholesky
from scipy.sparse import issparse

from riskbound.runtime.arrays import Floats, Ints, Matrix, dense

# Intercepts are odd multiples of half of this, so that whole-numbered rows never score exactly 0.
INTERCEPT_SPACING = 0.25

_LARGEST_INTEGERS = 2.0 ** np.arange(-0.5, 14, 1 / 3)  # What the largest weight is scaled to.
_SHRINKAGES = np.array([0.0, 0.15, 0.35, 0.7])  # Towards 0, which is cheaper to write. In steps.
_MOST_WEIGHTS = 2000  # The rest become 0. To pay for so many takes some 100,000 rows.
_PROBED_ROWS = 5000
_NEAR_SHARE = 0.25  # Of the rows: those nearest the boundary, which a small change can flip.
_DAMPING = 1e-3


@dataclass(frozen=True)
class Roundings:
    """Hyperplanes side by side. The fitted scores are about `scales` times theirs."""

    columns: Ints  # Those that may have a weight.
    weights: Floats  # Whole numbers, with a row for each of `columns`.
    intercepts: Floats
    scales: Floats


def round_weights(X: Matrix, coef: Floats, intercept: float | None) -> Roundings:
    """From very coarse to fine. With no `intercept`, the hyperplanes keep to the origin."""
    X = X[:: -(-X.shape[0] // _PROBED_ROWS)]
    scores = X @ coef + (intercept or 0.0)
    reach = np.quantile(np.abs(scores), _NEAR_SHARE) or 1.0
    shares = 1 / (1 + (scores / reach) ** 2)
    shares /= shares.sum()

    # Weights are rounded from the last to the first, so the least important go first.
    spread = _spread(X, shares, centred=intercept is not None)
    columns = np.argsort(-np.abs(coef) * spread, kind="stable")[:_MOST_WEIGHTS]
    Z = dense(X[:, columns])
    means = shares @ Z * (intercept is not None)  # An intercept makes up for any shift.
    Z = Z - means
    moments = Z.T @ (Z * shares[:, None])
    ridge = _DAMPING * np.where(np.diag(moments) > 0, np.diag(moments), 1.0)
    factor = cholesky(moments + np.diag(ridge))
    left_out = scores - (intercept or 0.0) - X[:, columns] @ coef[columns]
    target = coef[columns] + cho_solve((factor, False), Z.T @ (shares * left_out))

    steps = np.repeat((np.abs(target).max() or 1.0) / _LARGEST_INTEGERS, len(_SHRINKAGES))
    shrinkages = np.tile(_SHRINKAGES, len(_LARGEST_INTEGERS))
    weights = _nearest_plane(factor, np.outer(target, 1 / steps), shrinkages)
    intercepts = np.zeros(len(steps))
    if intercept is not None:
        wanted = shares @ scores / steps - means @ weights
        intercepts = (np.floor(wanted / INTERCEPT_SPACING) + 0.5) * INTERCEPT_SPACING
    scales = _matching_scales((Z + means) @ weights + intercepts, scores, shares, steps)
    return Roundings(columns, weights, intercepts, scales)


def _spread(X: Matrix, shares: Floats, centred: bool) -> Floats:
    squares = shares @ (X.multiply(X) if issparse(X) else X * X)
    return np.sqrt(np.maximum(squares - centred * (shares @ X) ** 2, 0.0))


def _nearest_plane(factor: Floats, targets: Floats, shrinkages: Floats) -> Floats:
    """Integers q that make ‖factor (q − target)‖² + shrinkage ‖q‖₁ small, for each target."""
    pivots = np.diag(factor)
    slack = np.median(pivots) ** 2 / pivots**2  # A weight that matters little is shrunk more.
    rounded, errors = np.empty_like(targets), np.zeros_like(targets)
    for j in reversed(range(len(targets))):
        wanted = targets[j] - factor[j, j + 1 :] @ errors[j + 1 :] / pivots[j]
        rounded[j] = np.sign(wanted) * np.rint(
            np.maximum(np.abs(wanted) - shrinkages * slack[j], 0.0)
        )
        errors[j] = rounded[j] - targets[j]
    return rounded


def _matching_scales(rounded: Floats, scores: Floats, shares: Floats, steps: Floats) -> Floats:
    """The factors that bring rounded scores nearest the fitted ones, which keeps probabilities."""
    products, squares = shares * scores @ rounded, shares @ rounded**2
    return np.divide(products, squares, out=steps.copy(), where=(products > 0) & (squares > 0))
