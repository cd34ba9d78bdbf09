"""`LogisticRegression.fit` for a Dask collection, which is imported only when it is given one."""

import warnings
from functools import partial
from typing import TYPE_CHECKING, Any

from riskbound.design.partitioned import Block
from riskbound.inference.existence import MOST_FACTORED, warn_of_aliases
from riskbound.inference.partitioned import checked_minimum, growth, independent_partitioned
from riskbound.inference.separation import SeparationWarning
from riskbound.models.partitioned import labelled_design
from riskbound.objectives.losses import Loss, log_loss
from riskbound.objectives.pairs import against_reference
from riskbound.objectives.partitioned import PartitionedObjective
from riskbound.runtime.arrays import Floats
from riskbound.runtime.errors import InputError
from riskbound.solvers.newton.partitioned import minimise_partitioned
from riskbound.solvers.solution import Solution

if TYPE_CHECKING:
    from riskbound.models.logistic import LogisticRegression


def solve_partitioned(
    model: "LogisticRegression", X: Any, y: Any, weights: Any, start: Floats | None
) -> Solution:
    if model.firth:
        raise InputError(
            "Firth's method needs the rows in memory. For a Dask collection, use a finite C or a "
            "prior."
        )
    design, classes = labelled_design(model, X, y, weights)
    penalty, names = model._penalty(design.n_features), model._column_names()
    objective = PartitionedObjective(design, partial(_loss, len(classes)), penalty, tol=model.tol)
    theta = None if start is None or start.shape != objective.shape else objective.start(start)
    if penalty and model.prior is None:
        solution = minimise_partitioned(objective, theta, tol=model.tol, max_iter=model.max_iter)
        return model._keep(classes, design, objective.to_coef(solution.coef), solution)
    is_tested = not penalty and objective.n_parameters <= MOST_FACTORED
    if is_tested and (basis := independent_partitioned(design)):
        warn_of_aliases(basis, names)
    solution, drift = checked_minimum(objective, theta, model.tol, model.max_iter)
    if drift is not None:
        finding = growth(against_reference(drift), None, classes.tolist(), names, design.intercept)
        warnings.warn(
            f"{finding} coef_ is where the solver stopped: it can predict, but its size means "
            "nothing. Use a finite C.",
            SeparationWarning,
            stacklevel=3,
        )
    return model._keep(classes, design, objective.to_coef(solution.coef), solution)


def _loss(n_classes: int, block: Block) -> Loss:
    return log_loss(block.y, n_classes, block.weights)
