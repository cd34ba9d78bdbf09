"""Cheap stand-ins for the inverse Hessian of a linear objective."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from riskbound.objectives.linear import LinearObjective
from riskbound.objectives.objective import Point
from riskbound.objectives.penalised import PenalisedObjective
from riskbound.objectives.priors import QuadraticPenalty
from riskbound.runtime.arrays import Floats
from riskbound.solvers.linalg.symmetric import Operator
from riskbound.solvers.newton.blocks import block_cost, class_blocks, faded_block, shared_block
from riskbound.solvers.newton.exact import inverse_hessian
from riskbound.solvers.newton.heavy_rows import (
    HeavyRows,
    curved_rows,
    curved_rows_cost,
    has_few_curved_rows,
)
from riskbound.solvers.newton.routes import MAX_FACTORED, MAX_FACTORED_ONCE

Preconditioner = Callable[[Any, Point], Operator]
Builder = Callable[[LinearObjective, Point], tuple[Operator, float]]  # With the total curvature.

# The penalty alone gives most directions of wide data one eigenvalue, which suits conjugate
# gradients. So the data's diagonal is played down, and evens out only the heaviest columns.
DATA_SHARE = 0.01
MAX_BLOCK_VALUES = 1e8  # In the factors of all classes together.
WHOLE_WORTH = 2  # The Hessian of all the rows is worth this many times the cost of a sample's.
SOLVE_COST = 8  # Multiply-adds that a triangular solve takes for each value of its matrix.


class Option(NamedTuple):
    build: Builder
    cost: float  # Of building it, in multiply-adds.
    is_hessian: bool = False  # Whether it is near enough to the Hessian to judge a step by.
    is_late: bool = False  # Whether it is no use until the curvatures have settled.
    suits: Callable[[LinearObjective, Point], bool] = lambda objective, point: True


def options(objective: LinearObjective, step_cost: float) -> list[Option]:
    """For L-BFGS, from the cheapest to the best. None costs more to apply than a step does."""
    n_scores, n_columns = objective.shape
    found, values = [Option(_mean_diagonal, 0.0)], n_scores * n_columns**2
    is_narrow = n_columns <= MAX_FACTORED_ONCE
    if n_scores > 3 and is_narrow and SOLVE_COST * values <= 2 * objective.quickest_pass:
        found.append(Option(shared_block, block_cost(objective)))
    if n_scores > 3 and objective.design.intercept:
        build, cost, *_ = found[-1]
        found.append(Option(partial(_centred, build), cost + objective.quickest_pass, is_late=True))
    cost = curved_rows_cost(objective)
    if n_scores <= 3 and objective.has_ridge and 2 * cost < n_scores * block_cost(objective):
        found.append(Option(curved_rows, cost, is_late=True, suits=has_few_curved_rows))
    if not is_narrow:
        return found
    if values <= MAX_BLOCK_VALUES and (SOLVE_COST * values <= 2 * step_cost or n_scores <= 3):
        found.append(Option(class_blocks, n_scores * block_cost(objective), is_hessian=True))
    if n_scores == 1 and objective.is_spiky:
        cost = block_cost(objective) + 1.5 * objective.sweep_cost
        is_cheap = objective.design.n_rows * objective.hessian_row_cost <= WHOLE_WORTH * cost
        build = partial(class_blocks, whole=True) if is_cheap else faded_block
        found.append(Option(build, cost, is_hessian=True, is_late=True))
    return found


def best_preconditioner(objective: Any) -> Preconditioner:
    """For conjugate gradients, which apply it many times."""
    design, (n_scores, n_columns) = objective.design, objective.shape
    usual: Preconditioner = diagonal_preconditioner
    if n_columns <= MAX_FACTORED and n_scores * n_columns**2 <= MAX_BLOCK_VALUES:
        usual = lambda *where: class_blocks(*where)[0]  # noqa: E731
    elif design.is_sparse and objective.has_ridge and objective.l1 is None:
        usual = HeavyRows(objective)
    is_split = 0 < design.wild.sum() * n_scores <= MAX_FACTORED
    return partial(_beside_wild_columns, usual) if is_split else usual


def _mean_diagonal(objective: LinearObjective, point: Point) -> tuple[Operator, float]:
    """The diagonal if every row and class were curved alike, which takes no pass over Z."""
    total = float(objective.traces(point).sum(dtype=np.float64))
    penalty = np.maximum(objective.penalty_diagonal(point.theta).ravel(), 0)
    inverse = 1 / (penalty + (total / objective.shape[0] + 1e-300))
    return lambda vector: vector * inverse, total


def _centred(build: Builder, objective: LinearObjective, point: Point) -> tuple[Operator, float]:
    """One preconditioner for all the classes, with each class's rows centred where it is curved.

    A class is curved only near its own rows. About any other centre its intercept and its slopes
    are nearly collinear, which gives the Hessian both its largest and its least eigenvalues.
    """
    solve, total = build(objective, point)
    sums = objective.design.sums(objective.loss.diagonal(point.curvature))
    centres = sums / (sums[:, :1] + 1e-300) - sums.sum(axis=0) / (sums[:, 0].sum() + 1e-300)

    def apply(vector: Floats) -> Floats:
        parts = vector.reshape(objective.shape)
        solved = solve((parts - centres * parts[:, :1]).ravel()).reshape(objective.shape)
        solved[:, 0] -= np.einsum("kj,kj->k", centres, solved)
        return solved.ravel()

    return apply, total


def diagonal_preconditioner(objective: LinearObjective, point: Point) -> Operator:
    diagonal = objective.design.gram_diagonals(objective.loss.diagonal(point.curvature))
    return from_diagonal(objective, point, diagonal)


def from_diagonal(objective: PenalisedObjective, point: Point, diagonal: Floats) -> Operator:
    """`diagonal` is that of the loss's Hessian, and is overwritten."""
    diagonal[:, objective.design.slopes] *= DATA_SHARE
    diagonal += np.maximum(objective.penalty_diagonal(point.theta), 0)
    inverse = 1 / np.where(diagonal > 0, diagonal, np.inf).ravel()
    return lambda vector: vector * inverse


def _beside_wild_columns(
    usual: Preconditioner, objective: LinearObjective, point: Point
) -> Operator:
    """The exact Hessian in the intercepts and the wild columns, plus `usual` in the others."""
    design, features = objective.design, np.flatnonzero(objective.design.wild)
    rest = usual(LinearObjective(design.tamed(), objective.loss, objective.penalty), point)
    ridge = np.maximum(objective.penalty_diagonal(point.theta)[0, design.slopes], 0)
    penalty = QuadraticPenalty(0 * ridge, ridge * design.scale**2).take(features)
    part = LinearObjective(design.with_features(features), objective.loss, penalty)
    chosen = objective.positions(features)
    solve = inverse_hessian(part, replace(point, theta=point.theta[chosen]))
    tame = np.tile(np.r_[np.ones(int(design.intercept)), ~design.wild], objective.shape[0])

    def apply(vector: Floats) -> Floats:
        solution = rest(vector * tame) * tame
        solution[chosen] += solve(vector[chosen])
        return solution

    return apply
