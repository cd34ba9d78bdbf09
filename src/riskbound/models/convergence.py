"""Telling the user that a fit stopped short, and what to do about it."""

import warnings
from typing import Any

from sklearn.exceptions import ConvergenceWarning

from riskbound.runtime.errors import InputError
from riskbound.solvers.solution import Solution, Status, route_name

SWAMPED = 1e-4  # A closed form whose corrections level off above this is mostly rounding error.


def warn_unless_converged(
    model: str, solution: Solution, tol: float, remedy: str, opening: str = ""
) -> None:
    """At `max_iter`, start with scikit-learn's `opening`, which users' filters look for."""
    if solution.converged:
        return
    if solution.status is Status.ITERATION_LIMIT:
        remedy = f"Raise max_iter. If that does not help: {remedy[0].lower()}{remedy[1:]}"
        model = f"{opening} {model}".lstrip()
    against = f"against tol = {tol:.3g}" if solution.optimality > tol else "not yet confirmed"
    warnings.warn(
        f"{model} stopped short of the optimum: the solver {solution.status.value} after "
        f"{solution.iterations} iteration{'s' * (solution.iterations != 1)}, with "
        f"optimality_ = {solution.optimality:.3g} {against}. {remedy}",
        ConvergenceWarning,
        stacklevel=3,
    )


def record_solution(model: Any, solution: Solution) -> None:
    model.converged_, model.optimality_ = solution.converged, solution.optimality
    model.solver_ = route_name([solution])


def record_convergence(model: Any, solution: Solution, remedy: str) -> None:
    """For a closed form: record the solution, and warn if its corrections did not settle."""
    if solution.status is Status.STALLED and solution.optimality > SWAMPED:
        raise InputError(
            f"{type(model).__name__} cannot be fitted: columns of X that depend on each other are "
            "so large that their rounding hides the rest. Scale the columns (with StandardScaler, "
            "say), or drop those that repeat others."
        )
    record_solution(model, solution)
    if not solution.converged:
        warnings.warn(
            f"{type(model).__name__} stopped short of the optimum, with optimality_ = "
            f"{solution.optimality:.3g} after {solution.iterations} steps, because X is too ill "
            f"conditioned. {remedy}",
            ConvergenceWarning,
            stacklevel=3,
        )
