"""What the models that are fitted by least squares share."""

from numbers import Integral, Real
from typing import Any

from riskbound.design.design import Design
from riskbound.design.moments import WeightedRows
from riskbound.models.linear_scores import keep_coefficients
from riskbound.runtime.arrays import Floats, Matrix
from riskbound.runtime.progress import progress_bar
from riskbound.runtime.sklearn_compat import Interval
from riskbound.runtime.threads import threads
from riskbound.solvers.linalg.least_squares import least_squares
from riskbound.solvers.solution import Solution

CONSTRAINTS: dict[str, list[Any]] = {
    "alpha": [Interval(Real, 0, None, closed="left")],
    "fit_intercept": ["boolean"],
    "tol": [Interval(Real, 0, None, closed="left")],
    "n_jobs": [Integral, None],
    "verbose": ["verbose"],
}
REMEDY = "Raise alpha, or drop columns that nearly repeat others."


def fit_least_squares(
    model: Any, X: Matrix, targets: Floats, weights: Floats, positive: bool = False
) -> Solution:
    """Set the model's `coef_` and `intercept_`, with a row for each row of `targets`."""
    with threads(model.n_jobs), progress_bar("Fitting", shown=bool(model.verbose)):
        design = Design(X, intercept=bool(model.fit_intercept))
        rows = WeightedRows(X, design, weights)
        ridge = float(model.alpha)
        solution = least_squares(rows, targets, tol=model.tol, ridge=ridge, positive=positive)
        keep_coefficients(model, design, design.to_coef(solution.coef))
    return solution
