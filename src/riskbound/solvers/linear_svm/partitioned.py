"""The squared hinge over partitions, judged by its duality gap as it is in memory.

With α = 2C · weight · shortfall, the dual needs only three sums for each class. The heavier
class's α is scaled so that the two balance, and under ‖w‖₁ both are, until no pull exceeds 1.
"""

import math
from functools import partial

import numpy as np

from riskbound.design.design import Design
from riskbound.design.partitioned import LabelledBlock, PartitionedDesign
from riskbound.design.products import row_sums
from riskbound.objectives.losses import SquaredHingeLoss
from riskbound.objectives.partitioned import PartitionedObjective
from riskbound.objectives.priors import QuadraticPenalty
from riskbound.runtime.arrays import Floats
from riskbound.solvers.linear_svm.primal_dual import Goal, Machine, rounding_of
from riskbound.solvers.newton.partitioned import minimise_partitioned
from riskbound.solvers.solution import Solution, Status

NEWTON_TOL, FINEST = 1e-4, 1e-14


def partitioned_margin(
    design: PartitionedDesign, label: int, C: float, goal: Goal, max_iter: int, *, l1: bool
) -> Solution:
    """The machine for the class `label` against the rest."""
    zeros = np.zeros(design.n_features)
    penalty = QuadraticPenalty(zeros, zeros + (not l1), zeros + l1)
    theta, spent, tol = None, 0, min(goal.tol, NEWTON_TOL)
    objective = PartitionedObjective(design, partial(_loss, label, C), penalty, tol=tol)
    while True:
        fitted = minimise_partitioned(objective, theta, tol=tol, max_iter=max_iter - spent)
        theta, spent, tol = fitted.coef, spent + fitted.iterations, tol / 100
        machine = _examine(design, label, C, theta, l1)
        if goal.shortfall(machine) <= 1 or not fitted.converged or tol < FINEST:
            reason = Status.STALLED if fitted.converged else fitted.status
            return goal.solution(machine, reason, spent)


def _loss(label: int, C: float, block: LabelledBlock) -> SquaredHingeLoss:
    return SquaredHingeLoss(np.where(block.y == label, 1.0, -1.0), C * block.weights)


def _sums(
    label: int, C: float, theta: Floats, design: Design, block: LabelledBlock
) -> tuple[Floats, ...]:
    """For each class Σ α, its loss and Σ α · z, and then the rounding error of the last."""
    loss = _loss(label, C, block)
    shortfalls = np.maximum(1 - loss.signs * design.scores(np.array([theta]))[0], 0)
    alpha = 2 * loss.weights * shortfalls
    sides = alpha * (loss.signs == [[1.0], [-1.0]])
    pulls = row_sums(design, sides)
    return sides.sum(axis=1), sides @ shortfalls / 2, pulls, rounding_of(design, alpha)


def _examine(design: PartitionedDesign, label: int, C: float, theta: Floats, l1: bool) -> Machine:
    totals, losses, pulls, rounding = design.total(partial(_sums, label, C, theta))
    shares = totals.min() / np.maximum(totals, 1e-300) if design.intercept else np.ones(2)
    pull = np.maximum(np.abs(shares * [1, -1] @ pulls) - rounding, 0)[design.slopes] * design.scale
    coef = design.to_coef(theta[None])[0]
    intercept, slopes = coef[0] if design.intercept else 0.0, coef[design.slopes]
    if l1:
        shares, size, cost = shares / max(1.0, pull.max()), np.abs(slopes).sum(), 0.0
    else:
        size, cost = slopes @ slopes / 2, pull @ pull / 2
    primal, dual = float(size + losses.sum()), float(shares @ totals - shares**2 @ losses - cost)
    no_rows = np.empty(0)
    return Machine(intercept, slopes, no_rows, no_rows, primal, max(primal - dual, 0.0), math.nan)
