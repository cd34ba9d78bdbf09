"""Cheap stand-ins for the inverse Hessian of a linear objective."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from riskbound.objectives.linear import LinearObjective
from riskbound.objectives.objective import Point
from riskbound.objectives.penalised import PenalisedObjective
from riskbound.objectives.priors import QuadraticPenalty
from riskbound.runtime.arrays import Floats
from riskbound.runtime.jit import jit
from riskbound.runtime.threads import parallel_map, spans
from riskbound.solvers.linalg.symmetric import Operator
from riskbound.solvers.newton.exact import inverse_hessian
from riskbound.solvers.newton.sampling import draw, row_leverage

# The flag says that it will serve for a step or two only, and so had better be cheap than good.
Preconditioner = Callable[[Any, Point, bool], Operator]

ROWS_PER_COLUMN = 3
# The penalty alone gives most directions of wide data one eigenvalue, which suits conjugate
# gradients. So the data's diagonal is played down, and evens out only the heaviest columns.
DATA_SHARE = 0.01
NARROW = 64  # Blocks this small are cheap to find from many rows, and to apply all at once.
NARROW_ROWS = 40  # For each parameter,
ROUGH_ROWS = 15  # or this many if they are rough.
SOLVE_TASK_VALUES = 2**21  # Smaller factors are not worth a thread's wake-up.
# Of the diagonal. The first is about the rounding error of an estimate.
FLOAT32_RIDGES = 1e-6 * 10.0 ** np.arange(12)


def diagonal_preconditioner(
    objective: LinearObjective, point: Point, rough: bool = False
) -> Operator:
    diagonal = objective.design.gram_diagonals(objective.loss.diagonal(point.curvature))
    return from_diagonal(objective, point, diagonal)


def from_diagonal(objective: PenalisedObjective, point: Point, diagonal: Floats) -> Operator:
    """`diagonal` is that of the loss's Hessian, and is overwritten."""
    diagonal[:, objective.design.slopes] *= DATA_SHARE
    diagonal += np.maximum(objective.penalty_diagonal(point.theta), 0)
    inverse = 1 / np.where(diagonal > 0, diagonal, np.inf).ravel()
    return lambda vector: vector * inverse


def beside_wild_columns(usual: Preconditioner) -> Preconditioner:
    """The exact Hessian in the intercepts and the wild columns, plus `usual` in the others."""

    def build(objective: LinearObjective, point: Point, rough: bool) -> Operator:
        design, features = objective.design, np.flatnonzero(objective.design.wild)
        rest = usual(
            LinearObjective(design.tamed(), objective.loss, objective.penalty), point, rough
        )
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

    return build


def block_preconditioner(objective: LinearObjective, point: Point, rough: bool) -> Operator:
    """Each class's own block of the Hessian, with the coupling between classes left out."""
    blocks = _narrow_blocks if objective.design.n_columns <= NARROW else _wide_blocks
    return blocks(objective, point, rough)


def _narrow_blocks(objective: LinearObjective, point: Point, rough: bool) -> Operator:
    design, curvatures = objective.design, objective.loss.diagonal(point.curvature)
    # One sample serves all classes, and each has an equal say in it however rare it is.
    importance = 1 / (curvatures.sum(axis=1) + 1e-300) @ curvatures * row_leverage(objective, point)
    rows, shares = draw(importance, (ROUGH_ROWS if rough else NARROW_ROWS) * objective.n_parameters)
    grams = design.grams(lambda part: curvatures.take(part, axis=1) * shares[part], rows, False)
    units, balanced = _balanced(objective, grams, objective.penalty_diagonal(point.theta))
    roots = np.linalg.inv(_factorised(balanced, np.linalg.cholesky)) * units[:, None]
    inverses = roots.transpose(0, 2, 1) @ roots
    return lambda vector: (inverses @ vector.reshape(*objective.shape, 1)).ravel()


def _wide_blocks(objective: LinearObjective, point: Point, rough: bool) -> Operator:
    design, curvatures = objective.design, objective.loss.diagonal(point.curvature)
    ridges, leverage = objective.penalty_diagonal(point.theta), row_leverage(objective, point)

    def block(curvature: Floats, ridge: Floats) -> tuple[Floats, Floats]:
        rows, shares = draw(curvature * leverage, ROWS_PER_COLUMN * design.n_columns)
        gram = design.grams(lambda part: (curvature[part] * shares[part])[None], rows, False)[0]
        units, balanced = _balanced(objective, gram, ridge)
        return units, _factorised(balanced.astype(np.float32), _cholesky)

    if rough:  # The mean of the blocks does for all classes.
        blocks = [block(curvatures.mean(axis=0), ridges.mean(axis=0))] * len(ridges)
    else:
        blocks = parallel_map(lambda k: block(curvatures[k], ridges[k]), range(len(ridges)))

    def apply(vector: Floats) -> Floats:
        parts = vector.reshape(objective.shape)
        tasks = spans(len(parts), SOLVE_TASK_VALUES // design.n_columns**2)

        def run(task: slice) -> list[Floats]:
            return [_solve(*blocks[k], parts[k]) for k in range(task.start, task.stop)]

        return np.concatenate([part for solved in parallel_map(run, tasks) for part in solved])

    return apply


def _balanced(objective: LinearObjective, grams: Floats, ridges: Floats) -> tuple[Floats, Floats]:
    """Units that give each block a unit diagonal, and the blocks in them, written over `grams`."""
    each = np.arange(objective.design.n_columns)
    diagonal = grams[..., each, each] + np.maximum(ridges, 0)
    units = 1 / np.sqrt(np.where(diagonal > 0, diagonal, np.inf))
    if objective.penalty_coupling is not None:
        grams += objective.penalty_coupling
    grams *= units[..., None]
    grams *= units[..., None, :]
    return units, grams


def _factorised(balanced: Floats, cholesky: Operator) -> Floats:
    """The blocks' Cholesky factors, under the least ridge with which they all have one."""
    each = np.arange(balanced.shape[-1])
    for ridge in FLOAT32_RIDGES:
        balanced[..., each, each] = 1 + ridge
        with suppress(np.linalg.LinAlgError):
            return cholesky(balanced)
    balanced[:] = np.eye(len(each))  # They are not finite.
    return balanced


# SciPy's wrappers of these two hold the GIL, which would keep the classes from sharing the cores.
@jit
def _cholesky(matrix: Floats) -> Floats:
    return np.linalg.cholesky(matrix)


@jit
def _solve(units: Floats, factor: Floats, vector: Floats) -> Floats:
    size, solution = 1e-300, np.empty(len(vector))
    for i in range(len(vector)):
        size = max(size, abs(vector[i] * units[i]))  # Keeps float32 in range.
    x = np.empty(len(vector), np.float32)
    for i in range(len(x)):
        rest = np.float32(vector[i] * units[i] / size)
        for j in range(i):
            rest -= factor[i, j] * x[j]
        x[i] = rest / factor[i, i]
    for i in range(len(x) - 1, -1, -1):
        found = x[i] / factor[i, i]
        solution[i] = found * units[i] * size
        for j in range(i):
            x[j] -= factor[i, j] * found
    return solution
