"""The squared hinge over partitions, judged by its duality gap as it is in memory.

Each class enters the gap only through three sums. They are also those of a single row, the mean of
the class's rows weighted by α, so the gap is found on a problem of two rows.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from riskbound.design.design import Design
from riskbound.design.partitioned import LabelledBlock, PartitionedDesign
from riskbound.objectives.hinges import Hinge
from riskbound.objectives.losses import SquaredHingeLoss
from riskbound.objectives.partitioned import PartitionedObjective
from riskbound.runtime.arrays import Floats
from riskbound.solvers.linear_svm.primal_dual import (
    PrimalDualPoint,
    StoppingRule,
    examine_sums,
    rounding_of,
)
from riskbound.solvers.linear_svm.routes import NEWTON, PROXIMAL_NEWTON
from riskbound.solvers.linear_svm.smooth import NEWTON_TOL, penalty_of
from riskbound.solvers.newton.partitioned import minimise_partitioned
from riskbound.solvers.solution import Solution, Status

FINEST = 1e-14


def partitioned_margin(
    design: PartitionedDesign, label: int, C: float, rule: StoppingRule, max_iter: int, *, l1: bool
) -> Solution:
    """The machine for the class `label` against the rest."""
    penalty, stages = penalty_of(design, l1), (PROXIMAL_NEWTON if l1 else NEWTON,)
    theta, spent, tol = None, 0, min(rule.tol, NEWTON_TOL)
    objective = PartitionedObjective(design, partial(_loss, label, C), penalty, tol=tol)
    while True:
        fitted = minimise_partitioned(objective, theta, tol=tol, max_iter=max_iter - spent)
        theta, spent, tol = fitted.coef, spent + fitted.iterations, tol / 100
        point = _examine(design, label, C, theta, l1)
        if rule.excess(point) <= 1 or not fitted.converged or tol < FINEST:
            reason = Status.STALLED if fitted.converged else fitted.status
            return replace(rule.solution(point, reason, spent), stages=stages)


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
    sums = design.sums(sides)
    return sides.sum(axis=1), sides @ shortfalls / 2, sums, rounding_of(design, alpha)


def _examine(
    design: PartitionedDesign, label: int, C: float, theta: Floats, l1: bool
) -> PrimalDualPoint:
    totals, losses, sums, rounding = design.total(partial(_sums, label, C, theta))
    shortfalls = 2 * losses / np.maximum(totals, 1e-300)
    alpha, signs = 2 * C * shortfalls, np.array([1.0, -1.0])
    divisors = np.where(alpha > 0, alpha, 1.0)
    hinge = Hinge(signs, totals / divisors, C, squared=True)

    def dual_weights(feasible: Floats) -> Floats:
        return signs * feasible / divisors @ sums

    return examine_sums(design, hinge, theta, alpha, 1 - shortfalls, dual_weights, rounding, l1=l1)
