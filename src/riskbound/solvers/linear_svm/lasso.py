"""The squared hinge with the penalty ‖w‖₁, judged by its duality gap.

Proximal Newton nearly always needs only a few steps. Near a hard margin it crawls, and then the
interior-point method takes over, on the columns that are in the model or closest to entering it.
"""

import math

import numpy as np

from riskbound.design.design import Design
from riskbound.objectives.hinges import Hinge
from riskbound.objectives.linear import LinearObjective
from riskbound.objectives.losses import SquaredHingeLoss
from riskbound.objectives.priors import QuadraticPenalty
from riskbound.runtime.arrays import Floats, Ints, Matrix
from riskbound.solvers.linear_svm.interior import interior_cost, interior_point
from riskbound.solvers.linear_svm.newton_system import MAX_FACTORED
from riskbound.solvers.linear_svm.primal_dual import Goal, Machine, margins_of, pull_of, rounding_of
from riskbound.solvers.newton.minimise import minimise
from riskbound.solvers.solution import Solution, Status

NEWTON_TOL = 1e-4
ROUND = 12  # Proximal steps between two looks at the gap.
STEP_PASSES = 50  # What one of them costs once they have begun to crawl.
SPARE_COLUMNS = 400  # The least number of zeros that the interior-point method is offered.


class LassoMargin:
    """Fits machines to one X, which must be float32 or float64, and canonical CSR if sparse."""

    def __init__(self, X: Matrix, *, intercept: bool = True) -> None:
        self._X, self._design = X, Design(X, intercept=intercept, robust=True)

    def solve(self, hinge: Hinge, goal: Goal, max_iter: int) -> Solution:
        design, zeros = self._design, np.zeros(self._design.n_features)
        loss = SquaredHingeLoss(hinge.signs, hinge.C * hinge.weights)
        objective = LinearObjective(design, loss, QuadraticPenalty(zeros, zeros, zeros + 1))
        theta, spent, tol = None, 0, min(goal.tol, NEWTON_TOL)
        while True:
            fitted = minimise(objective, theta, tol=tol, max_iter=min(ROUND, max_iter - spent))
            theta, spent = fitted.coef, spent + fitted.iterations
            machine = _examine(design, hinge, theta)
            if goal.shortfall(machine) <= 1 or spent >= max_iter:
                return goal.solution(machine, Status.ITERATION_LIMIT, spent)
            tol /= 100 if fitted.converged else 1
            stalled = fitted.status is Status.STALLED or tol < (
                NEWTON_TOL if design.is_wild else 1e-16
            )
            size = _offered(machine)
            affordable = interior_cost(design, size) <= spent * STEP_PASSES
            if stalled or (not fitted.converged and size <= MAX_FACTORED and affordable):
                return self._from_inside(hinge, goal, machine, spent, max_iter)

    def _from_inside(
        self, hinge: Hinge, goal: Goal, machine: Machine, spent: int, max_iter: int
    ) -> Solution:
        design, best, tried = self._design, machine, set[int]()
        while goal.shortfall(best) > 1 and spent < max_iter:
            features = _promising(design, hinge, machine)
            if len(features) > MAX_FACTORED or tried.issuperset(features):
                break
            part = Design(self._X[:, features], intercept=design.intercept, robust=True)
            inside = interior_point(part, hinge, max_iter - spent, l1=True)
            theta = np.zeros(design.n_columns)
            theta[np.r_[: int(design.intercept), features + design.intercept]] = inside.theta
            machine, spent = _examine(design, hinge, theta, inside.forces), spent + inside.steps
            best, tried = min(best, machine, key=goal.shortfall), set(features)
        reason = Status.ITERATION_LIMIT if spent >= max_iter else Status.STALLED
        return goal.solution(best, reason, spent)


def _offered(machine: Machine) -> int:
    used = int(np.count_nonzero(machine.slopes))
    return min(len(machine.slopes), used + max(SPARE_COLUMNS, used // 2))


def _promising(design: Design, hinge: Hinge, machine: Machine) -> Ints:
    """The features in the model, and those that the forces pull on hardest."""
    pulls = np.where(machine.slopes != 0, np.inf, _pulls(design, hinge, machine.forces))
    return np.sort(np.argsort(-pulls, kind="stable")[: _offered(machine)])


def _pulls(design: Design, hinge: Hinge, forces: Floats) -> Floats:
    """|Σ α · sign · x| for each feature, less what rounding could explain."""
    pulls = np.abs(pull_of(design, hinge, forces)) - rounding_of(design, forces * hinge.weights)
    return pulls[design.slopes] * design.scale


def _examine(design: Design, hinge: Hinge, theta: Floats, forces: Floats | None = None) -> Machine:
    """The dual asks that no pull exceed 1, so the forces are scaled down until none does."""
    margins = margins_of(design, hinge, theta)
    if forces is None:
        forces = np.maximum(1 - margins, 0) / hinge.softness
    if design.intercept:
        forces = hinge.balanced(forces)
    forces = forces / max(1.0, _pulls(design, hinge, forces).max())
    coef = design.to_coef(theta[None])[0]
    intercept, slopes = coef[0] if design.intercept else 0.0, coef[design.slopes]
    primal = float(np.abs(slopes).sum()) + hinge.loss_and_slack(margins, forces)[0]
    gap = max(0.0, primal - float(hinge.weights @ (forces - hinge.softness * forces**2 / 2)))
    return Machine(intercept, slopes, forces, margins, primal, gap, math.nan)
