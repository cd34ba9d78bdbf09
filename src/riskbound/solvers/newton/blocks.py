"""Preconditioners from each class's own block of the Hessian, as a sample of the rows estimates it.

The coupling between the classes is left out. Each function also returns the total curvature.
"""

import numpy as np
from scipy.linalg import lapack

from riskbound.objectives.linear import LinearObjective
from riskbound.objectives.objective import Point
from riskbound.runtime.arrays import Floats, Ints
from riskbound.runtime.jit import jit
from riskbound.runtime.threads import parallel_map, spans
from riskbound.solvers.linalg.symmetric import Operator
from riskbound.solvers.newton.sampling import draw

ROWS_PER_COLUMN = 4  # A sample is no use with fewer,
SAMPLE_PASSES = 0.5  # and all the samples may cost as much as this many passes over the rows.
OVERSAMPLING, LEAST_ROWS = 3, 50
BLOCK_OVERHEAD = 2e6  # Python's share of a block, in multiply-adds.
TASK_VALUES = 2**19  # Smaller factors are not worth a thread's wake-up.
# Ridges, as shares of the diagonal. The first is about the rounding error of a float32 Gram matrix.
FLOAT32_RIDGE, FLOAT64_RIDGE = 1e-6, 1e-11
FLOAT32_PIVOT = 1e-5  # Columns more nearly collinear than this need a Gram matrix in float64.


def block_cost(objective: LinearObjective) -> float:
    design = objective.design
    gram = min(_sample_size(objective), design.n_rows) * design.storage.gram_cost
    return (
        gram
        + design.n_columns**2 * (design.n_columns / 2 + 300 * design.is_sparse)
        + 200 * design.n_rows
        + BLOCK_OVERHEAD
    )


def _sample_size(objective: LinearObjective) -> float:
    design = objective.design
    affordable = (
        SAMPLE_PASSES * (objective.quickest_pass + BLOCK_OVERHEAD) / design.storage.gram_cost
    )
    return max(ROWS_PER_COLUMN * design.n_columns, affordable / objective.shape[0])


def shared_block(objective: LinearObjective, point: Point) -> tuple[Operator, float]:
    """The mean of the blocks, for all the classes."""
    curvature = objective.traces(point) / objective.shape[0]
    ridge = objective.penalty_diagonal(point.theta).mean(axis=0)
    units, factor = np.empty(len(ridge)), np.empty((len(ridge),) * 2, np.float32)
    _factorise(objective, *_sample(objective, curvature, objective.leverage), ridge, units, factor)

    def apply(vector: Floats) -> Floats:
        balanced = vector.reshape(objective.shape) * units
        size = np.abs(balanced).max() + 1e-300  # Keeps float32 in range.
        rounded = (balanced / size).astype(np.float32)
        solved, _ = lapack.spotrs(factor.T, rounded.T, overwrite_b=True)
        return (solved.T * (units * size)).ravel()

    return apply, float(curvature.sum()) * objective.shape[0]


def faded_block(objective: LinearObjective, point: Point) -> tuple[Operator, float]:
    """For one score, from a sample that keeps the rows of rare columns however flat they are.

    Under a weak ridge such rows fade, and yet they are all that curves their columns.
    """
    design = objective.design
    diagonal = design.gram_diagonals(point.curvature.astype(np.float64))[0] + objective.ridge
    leverage = design.squared_norms((np.abs(diagonal[design.slopes]) + 1e-100) ** -0.5)
    return class_blocks(
        objective, point, leverage + 1 / (point.curvature.sum(dtype=float) + 1e-100)
    )


def class_blocks(
    objective: LinearObjective, point: Point, leverage: Floats | None = None, whole: bool = False
) -> tuple[Operator, float]:
    """With `whole`, from all the rows."""
    (n_scores, n_columns), curvatures = objective.shape, objective.loss.diagonal(point.curvature)
    ridges = objective.penalty_diagonal(point.theta)
    leverage = objective.leverage if leverage is None and not whole else leverage
    units, factors = np.empty(objective.shape), np.empty((n_scores, n_columns, n_columns), "f")
    tasks = spans(n_scores, TASK_VALUES // n_columns**2)

    def factorise(task: slice) -> None:
        for k in range(task.start, task.stop):
            rows = (
                _every_row(curvatures[k]) if whole else _sample(objective, curvatures[k], leverage)
            )
            _factorise(objective, *rows, ridges[k], units[k], factors[k])

    def apply(vector: Floats) -> Floats:
        parts = vector.reshape(objective.shape).copy()
        parallel_map(lambda task: _solve(units[task], factors[task], parts[task]), tasks)
        return parts.ravel()

    parallel_map(factorise, spans(n_scores, TASK_VALUES // 16 // n_columns**2))
    return apply, float(curvatures.sum(dtype=np.float64))


def _every_row(curvature: Floats) -> tuple[Ints, Floats]:
    return np.arange(len(curvature)), curvature.astype(np.float64, copy=False)


def _sample(
    objective: LinearObjective, curvature: Floats, leverage: Floats | None
) -> tuple[Ints, Floats]:
    """Some rows, and their weights in the block."""
    curvature = curvature.astype(np.float64, copy=False)
    importance = curvature if leverage is None else curvature * leverage
    # Under a ridge, a row matters only as far as it curves the objective more than that does.
    needed = OVERSAMPLING * float(curvature.sum()) * objective.row_length + LEAST_ROWS
    rows, shares = draw(importance, min(needed, _sample_size(objective)))
    return rows, curvature[rows] * shares[rows]


def _factorise(
    objective: LinearObjective,
    rows: Ints,
    weights: Floats,
    ridge: Floats,
    units: Floats,
    factor: Floats,
) -> None:
    """Write units that give the block a unit diagonal, and its Cholesky factor in those units."""
    coupling, block = objective.penalty_coupling, None
    for precise, least in (False, FLOAT32_RIDGE), (True, FLOAT64_RIDGE), (True, 1.0):
        if block is None or not objective.design.is_sparse:  # Sparse sums are always in float64.
            block = objective.design.gram(rows, weights, precise)
            if coupling is not None:
                block += coupling
        lower = np.empty_like(block) if precise else factor
        _equilibrate(block, ridge, least, units, lower)
        if _cholesky(lower) > (0.0 if precise else FLOAT32_PIVOT):
            factor[:] = lower
            return
    units[:], factor[:] = 1.0, np.eye(len(units))  # The block is not finite.


def _cholesky(matrix: Floats) -> float:
    """Overwrite the lower triangle with the factor. Returns the least pivot, or 0 for none."""
    _, failed = lapack.get_lapack_funcs("potrf", [matrix])(matrix.T, overwrite_a=True)
    return 0.0 if failed else float(matrix.diagonal().min()) ** 2


@jit
def _equilibrate(block: Floats, ridge: Floats, least: float, units: Floats, out: Floats) -> None:
    for i in range(len(block)):
        diagonal = block[i, i] + max(ridge[i], 0.0)
        units[i] = 1 / np.sqrt(diagonal) if diagonal > 0 else 0.0
    for i in range(len(block)):
        for j in range(i):
            out[i, j] = block[i, j] * (units[i] * units[j])
        out[i, i] = 1 + least


@jit
def _solve(units: Floats, factors: Floats, vectors: Floats) -> None:
    x = np.empty(vectors.shape[1], np.float32)
    for k in range(len(vectors)):
        factor, vector, size = factors[k], vectors[k], 1e-300
        for i in range(len(x)):
            vector[i] *= units[k, i]
            size = max(size, abs(vector[i]))  # Keeps float32 in range.
        for i in range(len(x)):
            rest = np.float32(vector[i] / size)
            for j in range(i):
                rest -= factor[i, j] * x[j]
            x[i] = rest / factor[i, i]
        for i in range(len(x) - 1, -1, -1):
            found = x[i] / factor[i, i]
            vector[i] = found * units[k, i] * size
            for j in range(i):
                x[j] -= factor[i, j] * found
