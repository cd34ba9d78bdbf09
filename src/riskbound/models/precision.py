"""Float32 rows give a float32 model, as in scikit-learn, unless its scores need more digits.

Every fit and every score is computed in float64, and rounded at the end.
"""

from typing import Any

import numpy as np

from riskbound.runtime.arrays import Floats, Matrix, dense

_ROWS_TRIED = 256
_HARMLESS = 1e-5  # Of the spread of the scores.


def match_precision(model: Any, X: Matrix, *others: str) -> None:
    """Round `coef_`, `intercept_` and the `others` to float32, if the training rows X are so.

    They stay as they are if that would show in the scores: when large terms cancel, as with
    timestamps, or when the intercept dwarfs the rest, as under a very strong penalty.
    """
    if X.dtype != np.float32:
        return
    rows = X[:: max(1, X.shape[0] // _ROWS_TRIED)].astype(np.float64)
    exact = dense(rows @ model.coef_.T) + model.intercept_
    with np.errstate(all="ignore"):
        single = {
            name: np.float32(getattr(model, name)) for name in ("coef_", "intercept_", *others)
        }
        rounded = np.float32(dense(rows @ single["coef_"].T) + single["intercept_"])
        error = np.abs(rounded - exact).mean(axis=0)
    spread = np.abs(exact - exact.mean(axis=0)).mean(axis=0)
    is_harmless = (error <= _HARMLESS * spread) | ~np.any(model.coef_, axis=-1)
    if np.all(is_harmless) and all(np.isfinite(each).all() for each in single.values()):
        vars(model).update(single)


def in_precision_of(values: Floats, X: Matrix, coef: Matrix) -> Floats:
    """What was computed from X and `coef`, in float32 if both are so and it fits."""
    if not X.dtype == coef.dtype == np.float32:
        return values
    with np.errstate(over="ignore", under="ignore"):
        single = values.astype(np.float32)
    keeps_signs = np.count_nonzero(single) == np.count_nonzero(values)
    return single if keeps_signs and np.isfinite(single).all() else values
