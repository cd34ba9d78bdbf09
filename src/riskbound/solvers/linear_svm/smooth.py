"""The squared hinge as a smooth loss, for the Newton solvers, and under the penalty ‖w‖₁.

Proximal Newton nearly always needs only a few steps. Near a hard margin it is slow, and then the
interior-point method takes over, on the columns that are in the model or closest to entering it.
"""

import numpy as np

from riskbound.design.coordinates import Coordinates
from riskbound.design.design import Design
from riskbound.objectives.hinges import Hinge
from riskbound.objectives.linear import LinearObjective
from riskbound.objectives.losses import SquaredHingeLoss
from riskbound.objectives.priors import QuadraticPenalty
from riskbound.runtime.arrays import Ints, Matrix
from riskbound.solvers.linear_svm import routes
from riskbound.solvers.linear_svm.interior import interior_point
from riskbound.solvers.linear_svm.primal_dual import (
    PrimalDualPoint,
    StoppingRule,
    dual_weights,
    examine,
    rounding_of,
)
from riskbound.solvers.newton.minimise import minimise
from riskbound.solvers.solution import Solution, Status

NEWTON_TOL = 1e-4  # Nearly always enough for a gap of the same size.
STEPS_PER_CHECK = 12  # Proximal steps between two looks at the gap.
SPARE_COLUMNS = 400  # The least number of zeros that the interior-point method is offered.


def penalty_of(design: Coordinates, l1: bool) -> QuadraticPenalty:
    zeros = np.zeros(design.n_features)
    return QuadraticPenalty(zeros, zeros + (not l1), zeros + l1)


def _objective(design: Design, hinge: Hinge, l1: bool) -> LinearObjective:
    loss = SquaredHingeLoss(hinge.signs, hinge.C * hinge.weights, hinge.offsets)
    return LinearObjective(design, loss, penalty_of(design, l1))


def newton(design: Design, hinge: Hinge, rule: StoppingRule, max_steps: int) -> Solution:
    tol = min(rule.tol, NEWTON_TOL)
    fitted = minimise(_objective(design, hinge, False), tol=tol, max_iter=max_steps)
    failure = Status.STALLED if fitted.converged else Status.ITERATION_LIMIT
    return rule.solution(examine(design, hinge, fitted.coef), failure, fitted.iterations)


def proximal_newton(
    design: Design, hinge: Hinge, rule: StoppingRule, max_steps: int, shape: routes.Shape
) -> Solution:
    objective, tol = _objective(design, hinge, True), min(rule.tol, NEWTON_TOL)
    theta, steps, finest = None, 0, NEWTON_TOL if design.is_wild else 1e-16
    while True:
        allowed = min(STEPS_PER_CHECK, max_steps - steps)
        fitted = minimise(objective, theta, tol=tol, max_iter=allowed)
        theta, steps = fitted.coef, steps + fitted.iterations
        point = examine(design, hinge, theta, l1=True)
        tol /= 100 if fitted.converged else 1
        paid = routes.lasso_has_paid_for_interior(shape, _n_offered(point), steps)
        slow = fitted.status is Status.STALLED or tol < finest or (paid and not fitted.converged)
        if rule.excess(point) <= 1 or steps >= max_steps or slow:
            return rule.solution(point, Status.STALLED, steps)


def lasso_interior_point(
    design: Design,
    hinge: Hinge,
    rule: StoppingRule,
    max_steps: int,
    X: Matrix,
    start: PrimalDualPoint | None,
) -> Solution:
    """Solve on a working set of columns, until no new column enters it."""
    best = point = start or examine(design, hinge, np.zeros(design.n_columns), l1=True)
    steps, tried = 0, set[int]()
    while rule.excess(best) > 1 and steps < max_steps:
        features = _working_set(design, hinge, point)
        if len(features) > routes.MAX_FACTORED or tried.issuperset(features):
            break
        part = Design(X[:, features], intercept=design.intercept, robust=True)
        inside = interior_point(part, hinge, max_steps - steps, l1=True)
        theta = np.zeros(design.n_columns)
        theta[np.r_[: int(design.intercept), features + design.intercept]] = inside.theta
        point, steps = examine(design, hinge, theta, inside.alpha, l1=True), steps + inside.steps
        best, tried = min(best, point, key=rule.excess), set(features)
    return rule.solution(best, Status.STALLED, steps)


def _n_offered(point: PrimalDualPoint) -> int:
    used = int(np.count_nonzero(point.slopes))
    return min(len(point.slopes), used + max(SPARE_COLUMNS, used // 2))


def _working_set(design: Design, hinge: Hinge, point: PrimalDualPoint) -> Ints:
    """The features in the model, and those whose dual weights are largest beyond rounding."""
    rounding = rounding_of(design, point.alpha * hinge.weights)
    sizes = (np.abs(dual_weights(design, hinge, point.alpha)) - rounding)[design.slopes]
    sizes = np.where(point.slopes != 0, np.inf, sizes * design.scale)
    return np.sort(np.argsort(-sizes, kind="stable")[: _n_offered(point)])
