"""Telling the user that a fit stopped short, and what to do about it."""

import warnings
from typing import Any

from sklearn.exceptions import ConvergenceWarning

from riskbound.runtime.errors import InputError
from riskbound.solvers.solution import Solution, Status

SWAMPED = 1e-4  # A closed form whose corrections level off above this is mostly rounding error.


def warn_unless_converged(model: str, solution: Solution, tol: float, remedy: str) -> None:
    if solution.converged:
        return
    if solution.status is Status.ITERATION_LIMIT:
        remedy = f"Raise max_iter. If that does not help: {remedy[0].lower()}{remedy[1:]}"
    against = f"against tol = {tol:.3g}" if solution.optimality > tol else "not yet confirmed"
    warnings.warn(
        f"{model} stopped short of the optimum: the solver {solution.status.value} after "
        f"{solution.iterations} iteration{'s' * (solution.iterations != 1)}, with "
        f"optimality_ = {solution.optimality:.3g} {against}. {remedy}",
        ConvergenceWarning,
        stacklevel=3,
    )


def record_convergence(model: Any, solution: Solution | None, remedy: str) -> None:
    """For a closed form: set `converged_` and `optimality_`, and warn. None took no steps."""
    if solution is not None and solution.status is Status.STALLED and solution.optimality > SWAMPED:
        raise InputError(
            f"{type(model).__name__} cannot be fitted: columns of X that depend on each other are "
            "so large that their rounding hides the rest. Scale the columns (with StandardScaler, "
            "say), or drop those that repeat others."
        )
    model.converged_ = solution is None or solution.converged
    model.optimality_ = 0.0 if solution is None else solution.optimality
    if solution is not None and not solution.converged:
        warnings.warn(
            f"{type(model).__name__} stopped short of the optimum, with optimality_ = "
            f"{solution.optimality:.3g} after {solution.iterations} steps, because X is too ill "
            f"conditioned. {remedy}",
            ConvergenceWarning,
            stacklevel=3,
        )
