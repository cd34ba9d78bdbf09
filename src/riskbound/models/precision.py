"""Float32 rows give a float32 model, as in scikit-learn, unless its optimum needs more digits.

Every fit and every score is computed in float64, and rounded at the end.
"""

from typing import Any

import numpy as np

from riskbound.runtime.arrays import Floats, Matrix, dense

_ROWS_TRIED = 256
_UNSEEN = 1e-5  # Of the spread of the scores.
_SHARE = 0.5  # Of a fit's tolerance. Two classes' scores may move apart by twice this.
_LIFT = 2.0**24  # Brings what rounding takes off a coefficient back into float32's range.


def match_precision(
    model: Any, X: Matrix, tolerance: float | Floats, weights: Floats | None = None
) -> None:
    """Round `coef_` and `intercept_` to float32, if X is so and the fit stays within its tolerance.

    `tolerance` is how far the fit lets each score of the training rows X lie from the optimum's:
    in every row or, with `weights`, as a root mean square. For log odds that is `tol` itself, since
    no row's curvature exceeds its loss, so a move of m adds at most m to √(decrement / value).
    """
    if X.dtype != np.float32:
        return
    slopes = np.atleast_2d(model.coef_)
    exact = np.column_stack([np.broadcast_to(model.intercept_, len(slopes)), slopes])
    with np.errstate(all="ignore"):
        if _may_round(X, exact, tolerance, weights):
            model.coef_, model.intercept_ = np.float32(model.coef_), np.float32(model.intercept_)


def _may_round(X: Matrix, exact: Floats, tolerance: float | Floats, weights: Floats | None) -> bool:
    single = exact.astype(np.float32)
    lifted = ((single - exact) * _LIFT).astype(np.float32)
    moves = np.abs(dense(X @ lifted[:, 1:].T) + lifted[:, 0], dtype=np.float64) / _LIFT
    sizes = moves.max(axis=0) if weights is None else root_mean_squares(moves.T, weights)
    return bool(np.all(sizes <= _SHARE * tolerance)) and _keeps_spread(X, exact, single)


def _keeps_spread(X: Matrix, exact: Floats, single: Floats) -> bool:
    """Whether float32 scores still tell the rows apart, even if the intercept dwarfs the rest."""
    rows = X[:: max(1, X.shape[0] // _ROWS_TRIED)].astype(np.float64)
    scores, rounded = (dense(rows @ coef[:, 1:].T) + coef[:, 0] for coef in (exact, single))
    error = np.abs(np.float32(rounded) - scores).mean(axis=0)
    spread = np.abs(scores - scores.mean(axis=0)).mean(axis=0)
    return bool(np.all((error <= _UNSEEN * spread) | ~exact[:, 1:].any(axis=1)))


def root_mean_squares(values: Floats, weights: Floats) -> Floats:
    """Of each row of `values`."""
    with np.errstate(over="ignore"):
        return np.sqrt(values**2 @ (weights / weights.sum()))


def in_precision_of(values: Floats, X: Matrix, coef: Matrix) -> Floats:
    """What was computed from X and `coef`, in float32 if both are so and it fits."""
    if not X.dtype == coef.dtype == np.float32:
        return values
    with np.errstate(over="ignore", under="ignore"):
        single = values.astype(np.float32)
    keeps_signs = np.count_nonzero(single) == np.count_nonzero(values)
    return single if keeps_signs and np.isfinite(single).all() else values
