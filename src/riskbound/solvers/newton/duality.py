"""A proof that a log loss has been minimised, since Newton's decrement alone is none.

One row with a huge value can hold nearly all of a column's curvature while it has almost no loss.
The decrement is then tiny, however much the other rows have to gain. An estimated Hessian, or a
solve that was cut short, can hide as much.

Take a step d, and the probabilities that Newton's linear model predicts after it. If none is
negative they are a point of the dual problem, and so bound the minimum from below. The duality gap
is at most the decrement (the Kullback–Leibler divergence is at most χ²), plus a charge for any
residual of Newton's equations. Rows may be replaced by their tangents, which can only lower the
minimum, so the Hessian of a sample gives a proof too.
"""

import math

import numpy as np

from riskbound.objectives.linear import LinearObjective
from riskbound.objectives.losses import LogisticLoss
from riskbound.objectives.objective import Point
from riskbound.objectives.pairs import with_reference
from riskbound.objectives.penalised import PenalisedObjective
from riskbound.runtime.arrays import Floats
from riskbound.solvers.linalg.symmetric import SymmetricSolver
from riskbound.solvers.newton.descent import Step
from riskbound.solvers.newton.sampling import draw

# A bound is never tight, so the proved gap may be this many times tol²,
SLACK, LARGE_SLACK = 10.0, 100.0  # or more if a pass over the rows
LARGE_SWEEP = 2e7  # costs this many multiply-adds.
# With no ridge the gap falls only as the root of the error, so a wide lasso's may be this many
LASSO_SLACK = 10.0  # times tol itself. Closing it further would double the time.
FINEST_GAP = 1e-9  # Of the value. A finer one would be lost in the rounding of the residual.
ROWS_PER_PARAMETER = 4  # In the least sample that can give a proof.
FLATTEST = 1e-8  # Of a column's own curvature: the least that is looked for if no ridge gives any.


def gap_goal(objective: PenalisedObjective, tol: float) -> float:
    """The share of the value within which a converged fit is proved to be of its minimum."""
    goal = SLACK * tol**2
    if objective.sweep_cost > LARGE_SWEEP and not objective.design.is_wild:
        is_lasso = objective.l1 is not None and not objective.has_ridge
        is_wide = objective.n_parameters > objective.design.n_rows
        goal = LASSO_SLACK * tol if is_lasso and is_wide else LARGE_SLACK * tol**2
    return max(goal, FINEST_GAP)


def is_within_gap(
    objective: PenalisedObjective, point: Point, step: Step, allowed: float, factorable: bool
) -> bool:
    """Whether the value is provably within `allowed` of the minimum. Cheap proofs come first."""

    def by_residual(step: Step) -> bool:
        gap, direction = model_gap(objective, point, step)
        return gap <= allowed and objective.is_within_reach(direction)

    if objective.has_ridge and point.value <= allowed:  # No objective is negative.
        return True
    if objective.l1 is not None or not isinstance(objective, LinearObjective):
        return by_residual(step)
    if estimated_gap(objective, point) <= allowed and objective.has_ridge:
        no_step = Step(np.zeros_like(point.theta), 0.0)
        if is_within_by_gradient(objective, point, allowed) or by_residual(no_step):
            return True
    if not factorable:
        return by_residual(step)
    size = 3 * step.decrement / allowed * objective.design.n_rows
    size = max(size, ROWS_PER_PARAMETER * objective.n_parameters)
    return _sampled_gap(objective, point, size) <= allowed


def estimated_gap(objective: LinearObjective, point: Point) -> float:
    """The slopes' gradient, charged to the ridge. It is a bound only if the intercepts' is 0."""
    if not objective.has_ridge:
        return math.inf
    slopes = objective.design.slopes
    gradient = point.gradient.reshape(objective.shape)[:, slopes]
    return float(np.vdot(gradient, gradient / objective.ridge[slopes])) / 2


def is_within_by_gradient(objective: PenalisedObjective, point: Point, allowed: float) -> bool:
    """For two classes, `estimated_gap` with a bound on the intercept's part. It takes no pass."""
    if not isinstance(objective, LinearObjective) or objective.l1 is not None:
        return False
    design, gap = objective.design, estimated_gap(objective, point)
    if not design.intercept or gap > allowed:
        return gap <= allowed
    if not isinstance(objective.loss, LogisticLoss):
        return False
    # The intercept takes a Newton step. Cauchy and Schwarz bound what that adds to the gradient.
    curvatures, slope = point.curvature[0], point.gradient[0]
    shift = slope / (curvatures.sum() + 1e-300)
    columns = design.n_rows * objective.row_length
    length = math.sqrt(2 * gap) + abs(shift) * math.sqrt(curvatures @ curvatures * columns)
    return bool(abs(shift) <= 0.5 and length**2 / 2 + shift * slope <= allowed)


def _intercept_step(hessian: Floats, gradient: Floats, may_shift: bool) -> Floats:
    """Newton's equations for the intercepts alone. They `may_shift` together to no effect."""
    if may_shift:
        hessian = hessian + hessian.diagonal().min() / len(hessian)
    return SymmetricSolver(hessian).solve(gradient)


def _sampled_gap(objective: LinearObjective, point: Point, size: float) -> float:
    """The gap if only about `size` rows are curved, and the rest are tangents."""
    importance = objective.loss.traces(point.curvature)
    if (leverage := objective.leverage) is not None:  # Rare columns need their rows.
        importance = importance * leverage
    rows, _ = draw(importance, size)
    solver = SymmetricSolver(objective.hessian(point, (rows, np.ones(len(importance)))))
    if not solver.is_definite:
        return math.inf
    ascent = solver.solve(point.gradient)
    if not objective.is_short(ascent):
        moves = objective.design.take(rows).scores(ascent.reshape(objective.shape))
        if np.ptp(with_reference(moves), axis=0).max() > 1:
            return math.inf
    return float(point.gradient @ ascent)


def model_gap(objective: PenalisedObjective, point: Point, step: Step) -> tuple[float, Floats]:
    """The gap if no probability turns negative, and the step to which that refers."""
    if step.exact:
        return step.decrement, step.direction
    design, multiply = objective.design, objective.hessian_product(point)
    direction = step.direction.reshape(objective.shape).copy()
    if design.intercept:  # No penalty can be charged for the intercepts' residual, so it must be 0.
        hessian, slopes = objective.intercept_equations(point, direction)
        slopes += point.gradient[:: design.n_columns]
        direction[:, 0] -= _intercept_step(hessian, slopes, objective.is_shift_invariant)
    direction = direction.ravel()
    product = multiply(direction)
    residual = point.gradient + product
    gap, l1 = abs(float(direction @ product)), objective.l1
    noise = np.tile(objective.rounding(point), objective.shape[0])
    residual[:: design.n_columns] *= not design.intercept
    ridge = least_curvature(objective, point).ravel()
    if l1 is None:
        excess = np.maximum(np.abs(residual) - noise, 0)
        return gap + float(excess @ (excess / ridge)) / 2, direction

    # The penalty's slope is what the dual point asks for, as far as ±l1 allows.
    slopes = np.clip(-residual, -l1, l1)
    gap += float(np.maximum((l1 - noise) * np.abs(point.theta) - slopes * point.theta, 0).sum())
    excess = np.maximum(np.abs(residual) - l1 - noise, 0)
    if objective.has_ridge or not l1.reshape(objective.shape)[:, design.slopes].all():
        charge = float(excess @ (excess / ridge))
    else:
        charge = math.inf
    # Or the whole dual point may shrink until it fits, and the bound shrinks no faster.
    shrinkage = float(np.max(excess / np.maximum(l1 + excess, 1e-300)))
    return gap + min(charge, shrinkage * point.value), direction


def least_curvature(objective: PenalisedObjective, point: Point) -> Floats:
    """For each parameter: the ridge or, where there is none to rely on, an assumed least."""
    total = float(objective.traces(point).sum()) + 1e-300
    least = np.full(objective.shape, FLATTEST * total)
    if objective.penalty_coupling is None:
        ridge = objective.penalty_diagonal(point.theta)
        least = np.where(ridge > 0, ridge, least)
    least[:, : objective.design.intercept] = total / len(least)
    return least
