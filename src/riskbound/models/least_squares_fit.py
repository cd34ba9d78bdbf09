"""What the models that are fitted by least squares share."""

from numbers import Integral, Real
from typing import Any

import numpy as np

from riskbound.models.machines import threads_for
from riskbound.models.precision import match_precision, root_mean_squares
from riskbound.runtime.arrays import Floats, Ints, Matrix
from riskbound.runtime.progress import progress_bar
from riskbound.runtime.sklearn_compat import Interval
from riskbound.solvers.linalg.ridge import RidgeSolver
from riskbound.solvers.solution import Solution

CONSTRAINTS: dict[str, list[Any]] = {
    "alpha": [Interval(Real, 0, None, closed="left")],
    "fit_intercept": ["boolean"],
    "tol": [Interval(Real, 0, None, closed="left")],
    "n_jobs": [Integral, None],
    "verbose": ["verbose"],
}
REMEDY = "Raise alpha, or drop columns that nearly repeat others."
_VALUE_COST = 50
_DIRECT_TOL = 1e-6  # A factorisation is held to this, however loose `tol` is.


def solve_least_squares(
    model: Any, X: Matrix, targets: Floats, weights: Floats, ridge: float | Floats
) -> Solution:
    """For each row of `targets`, an intercept and slopes. There may be a ridge for each."""
    with (
        threads_for(work_of(X, targets), model.n_jobs),
        progress_bar("Fitting", shown=bool(model.verbose)),
    ):
        solver = RidgeSolver(X, targets, weights, bool(model.fit_intercept))
        return solver.solve(ridge, model.tol, bool(getattr(model, "positive", False)))


def work_of(X: Matrix, targets: Floats) -> float:
    """Roughly, in multiply-adds."""
    return float(X.size * (min(X.shape) / 2 + len(targets) + _VALUE_COST))


def in_rows(outputs: Floats) -> Floats:
    """y, with a row for each target."""
    return np.ascontiguousarray(outputs.reshape(len(outputs), -1).T)


def class_signs(labels: Ints, n_classes: int) -> Floats:
    """The targets: 1 in a class and −1 outside it. Two classes share one."""
    scored = np.arange(n_classes == 2, n_classes, dtype=np.intp)
    return (2 * (labels == scored[:, None]).view(np.int8) - 1).astype(np.float64)


def keep_regression(model: Any, coef: Floats, is_flat: bool, is_vector: bool) -> None:
    """In scikit-learn's shapes. `is_flat` is for `coef_`, and `is_vector` says that y was one."""
    slopes = np.ascontiguousarray(coef[:, 1:])
    model.coef_ = slopes[0] if is_flat else slopes
    model.intercept_ = coef[0, 0] if is_vector else coef[:, 0].copy()
    if not model.fit_intercept:
        model.intercept_ = 0.0


def round_regression(
    model: Any, X: Matrix, targets: Floats, weights: Floats, solution: Solution, tol: float
) -> None:
    """`match_precision`, for a tolerance that is relative to the targets."""
    if X.dtype == np.float32:
        is_direct = not solution.stages[-1].endswith("cg")
        tol = min(tol, _DIRECT_TOL) if is_direct else tol
        match_precision(model, X, tol * root_mean_squares(targets, weights), weights)
