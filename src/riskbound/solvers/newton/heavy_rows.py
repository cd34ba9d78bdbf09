"""Preconditioners for wide data, exact in the rows that curve each score's loss most.

A few rows that are long, or near the boundary, hold most of the curvature, and each is a slow
direction for conjugate gradients. Woodbury's identity inverts them, plus the diagonal of the rest.
"""

from functools import partial

import numpy as np

from riskbound.design.design import Design
from riskbound.kernels.kernel import Kernel
from riskbound.kernels.points import Layout, Points
from riskbound.objectives.linear import LinearObjective
from riskbound.objectives.objective import Point
from riskbound.runtime.arrays import Floats, Ints, Matrix
from riskbound.runtime.threads import parallel_map
from riskbound.solvers.linalg.symmetric import Operator, SymmetricSolver

MOST_HEAVY = 400
ROWS_PER_HEAVY = 8
FEW_CURVED = 128  # In a dense copy. Twice as many cost more than the steps that they save.
LIGHT_SHARE = 0.1  # Of the light rows' diagonal, as with `DATA_SHARE`.
LIGHTEST = 2.0  # A heavy row curves the objective, along itself, this much more than the penalty.
HEAVIEST = 1e8  # A row counts for no more, beside the diagonal, lest the identity cancel to noise.


class HeavyRows:
    """A `Preconditioner` for sparse rows, in an objective whose penalty curves every slope."""

    def __init__(self, objective: LinearObjective) -> None:
        design = objective.design
        self._norms = design.squared_norms(objective.ridge[design.slopes] ** -0.5)
        self._count = min(MOST_HEAVY, 1 + design.n_rows // ROWS_PER_HEAVY)

    def __call__(self, objective: LinearObjective, point: Point) -> Operator:
        design, curvatures = objective.design, objective.loss.diagonal(point.curvature)
        heavy = [self._heaviest(each * self._norms) for each in curvatures]
        light = LIGHT_SHARE * curvatures
        for each, rows in zip(light, heavy, strict=True):
            each[rows] = 0.0
        diagonals = design.gram_diagonals(light)
        diagonals += np.maximum(objective.penalty_diagonal(point.theta), 0)
        if design.intercept:
            diagonals[:, 0] = LIGHT_SHARE * curvatures.sum(axis=1) + 1e-100
        solvers = parallel_map(
            lambda k: _in_place(design, heavy[k], curvatures[k, heavy[k]], 1 / diagonals[k]),
            range(len(heavy)),
        )

        def apply(vector: Floats) -> Floats:
            parts = vector.reshape(objective.shape)
            return np.concatenate(parallel_map(lambda k: solvers[k](parts[k]), range(len(parts))))

        return apply

    def _heaviest(self, leverages: Floats) -> Ints:
        rows = np.argpartition(leverages, -self._count)[-self._count :]
        return np.sort(rows[leverages[rows] > LIGHTEST])


def has_few_curved_rows(objective: LinearObjective, point: Point) -> bool:
    """As when the classes are separable, and only the rows at the margin are left."""
    curvatures = objective.traces(point).astype(np.float64, copy=False)
    return bool(curvatures.sum() ** 2 < 2 * FEW_CURVED * (curvatures @ curvatures))


def curved_rows_cost(objective: LinearObjective) -> float:
    return objective.shape[0] * FEW_CURVED * (2 * FEW_CURVED * objective.shape[1] + 3e4)


def curved_rows(objective: LinearObjective, point: Point) -> tuple[Operator, float]:
    """For L-BFGS, with a dense copy of a few rows. Also returns the total curvature."""
    design, curvatures = objective.design, objective.loss.diagonal(point.curvature).astype(float)

    def solver(own: Floats) -> Operator:
        rows = np.sort(np.argpartition(own, -min(FEW_CURVED, len(own)))[-FEW_CURVED:])
        diagonal = objective.ridge + max(own.sum() - own[rows].sum(), 0.0)
        diagonal[: design.intercept] += LIGHT_SHARE * own.sum() + 1e-100
        block, inverse = design.block(rows), 1 / diagonal
        scaled = block * np.sqrt(inverse)
        return _woodbury(scaled @ scaled.T, own[rows], inverse, block.dot, block.T.dot)

    solvers = [solver(own) for own in curvatures]

    def apply(vector: Floats) -> Floats:
        parts = vector.reshape(objective.shape)
        return np.concatenate([solve(part) for solve, part in zip(solvers, parts, strict=True)])

    return apply, float(curvatures.sum())


def _in_place(design: Design, rows: Ints, curvatures: Floats, inverse: Floats) -> Operator:
    if not len(rows):
        return lambda vector: vector * inverse
    products = partial(design.chosen_scores, rows), partial(design.chosen_sum, rows)
    return _woodbury(_row_gram(design, rows, inverse), curvatures, inverse, *products)


def _woodbury(
    gram: Floats, curvatures: Floats, inverse: Floats, scores: Operator, sums: Operator
) -> Operator:
    """The inverse of diag(1 / inverse) + Zᵀ diag(curvatures) Z, from Z diag(inverse) Zᵀ.

    `scores` multiplies by Z, and `sums` by Zᵀ.
    """
    roots = np.sqrt(np.minimum(curvatures, HEAVIEST / (np.abs(gram.diagonal()) + 1e-100)))
    solver = SymmetricSolver(gram * roots * roots[:, None] + np.eye(len(gram)))

    def solve(vector: Floats) -> Floats:
        return (vector - sums(roots * solver.solve(roots * scores(vector * inverse)))) * inverse

    return solve


def _row_gram(design: Design, rows: Ints, weights: Floats) -> Floats:
    """Z diag(weights) Zᵀ, over some rows of Z."""
    part, centre = design.uncentred_rows(rows, np.sqrt(weights[design.slopes]))
    shifts, constant = part @ centre, centre @ centre + weights[0] * design.intercept
    return sparse_products(part) - shifts - (shifts - constant)[:, None]


def sparse_products(rows: Matrix) -> Floats:
    """Of each sparse row with each, as a dense matrix."""
    points = Points(Kernel("linear"), rows, Layout(sparse=True, centre=None), np.float64)
    each = np.arange(rows.shape[0])
    return points.values(each, points.pack(each))[:, : len(each)]
