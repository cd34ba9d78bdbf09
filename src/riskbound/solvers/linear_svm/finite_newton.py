"""The squared hinge by the finite Newton method (Keerthi and DeCoste, 2005), in one compiled call.

The objective is piecewise quadratic, and only the active rows, whose margin is below 1, curve it.
With an exact line search, Newton's method ends as soon as a step leaves that set unchanged.

Near a hard margin few rows are active, and they join one step at a time. So C starts small, and
rises whenever little is left to gain, which keeps the set nearly right all the way.
"""

import numpy as np

from riskbound.design.row_loops import add_row
from riskbound.design.sparse import Rows
from riskbound.objectives.hinges import Hinge
from riskbound.runtime.arrays import Floats, Ints
from riskbound.runtime.jit import inlined, jit
from riskbound.runtime.simd import element, fma, lanes, load, store
from riskbound.solvers.linalg.cholesky import cholesky, solve_factored
from riskbound.solvers.linear_svm.line_search import exact_line_search
from riskbound.solvers.linear_svm.primal_dual import StoppingRule
from riskbound.solvers.linear_svm.raw_rows import RawRows, fill_margins
from riskbound.solvers.solution import Solution, Status

AIM = 0.25  # Of tol, which leaves room for making α feasible.
FIRST_CURVATURE = 10.0  # The mean of C · weight · ‖x‖² at the start.
GROWTH, SETTLED = 10.0, 0.3  # C's least rise, after a decrement below this share of the objective.
BLOCK_ROWS = 128  # Of dense rows, in one product for the Hessian.


class FiniteNewton:
    """Every fit starts with all rows active, so those with the same weights share that Hessian."""

    def __init__(self, data: RawRows, weights: Floats) -> None:
        self._data, self._gram = data, np.zeros((data.width + 1, data.width + 1))
        _add_to_gram(data.rows, np.arange(data.n_rows), weights, self._gram)

    def solve(self, hinge: Hinge, rule: StoppingRule, max_steps: int) -> Solution:
        data, tol = self._data, 0.0 if rule.polished else AIM * rule.tol
        theta, steps = _minimise(
            data.rows,
            1 - hinge.first_margins,
            *hinge[:3],
            data.intercept,
            self._gram.copy(),
            tol,
            max_steps,
        )
        point = data.examine(hinge, theta[-1], slopes=theta[:-1])
        return rule.solution(point, Status.ITERATION_LIMIT, steps)


@jit
def _minimise(
    matrix: Rows,
    goals: Floats,
    signs: Floats,
    weights: Floats,
    final_C: float,
    intercept: bool,
    gram: Floats,
    tol: float,
    max_steps: int,
) -> tuple[Floats, int]:
    """Returns w followed by the intercept, and the steps. `gram` is that of all the rows.

    A row has no loss once sign · score reaches its goal.
    """
    n_rows, width = len(signs), len(gram) - 1
    size, theta, descent = width + intercept, np.zeros(width + 1), np.empty(width + 1)
    hessian, factor = np.empty((size, size)), np.empty((size, size))
    unclipped, moves = np.empty(n_rows), np.empty(n_rows)  # α before clipping, and margins' moves.
    signed_weights = weights.copy()  # Negative for the rows that are not in `gram`.
    trace = 0.0
    for j in range(width):
        trace += gram[j, j]
    C = min(final_C, FIRST_CURVATURE * n_rows / trace)
    for i in range(n_rows * intercept):  # The best intercept for w = 0.
        theta[width] += signs[i] * goals[i] * weights[i] / gram[width, width]
    for i in range(n_rows):
        unclipped[i] = 2 * C * (goals[i] - signs[i] * theta[width])
    length = 0.0
    for steps in range(max_steps):
        active, crossed = _active_and_crossed(unclipped, signed_weights)
        penalty = imbalance = gap = 0.0
        for j in range(width):
            descent[j], penalty = -theta[j], penalty + theta[j] ** 2 / 2
        objective = penalty
        for i in active:
            beta = weights[i] * signs[i] * unclipped[i]
            add_row(matrix, i, beta, descent[:width])
            imbalance += beta
            objective += weights[i] * unclipped[i] ** 2 / (4 * C)
        descent[width] = imbalance
        for j in range(size):
            gap += descent[j] ** 2 / 2
        is_solved = not gap > tol * objective or (not len(crossed) and abs(length - 1) < 1e-9)
        if is_solved and final_C == C:
            return theta, steps

        if len(crossed) > len(active):  # Summing afresh is then quicker, and loses no digits.
            gram[:], crossed = 0.0, active
        _add_to_gram(matrix, crossed, signed_weights, gram)
        for j in range(size):
            for k in range(j + 1):  # With no row active, any curvature will do for the intercept.
                hessian[j, k] = 2 * C * gram[j, k] + (j == k and (j < width or not len(active)))
        if not cholesky(hessian, 0.0, 0.0, factor):
            return theta, steps
        step = solve_factored(factor, descent[:size])
        slope = square = 0.0
        for j in range(size):
            slope, square = slope - descent[j] * step[j], square + (j < width) * step[j] ** 2
        bias_step = step[width] if intercept else 0.0
        fill_margins(matrix, np.intp(0), signs, step[:width], bias_step, moves)
        length = exact_line_search(unclipped, moves, weights, 2 * C, np.inf, slope, square)
        for j in range(size):
            theta[j] += length * step[j]
        # Where the penalty is a small part of the objective, C hardly matters.
        raised = C * max(GROWTH, objective / penalty if penalty else 0.0)
        raised = min(final_C, raised) if -slope < SETTLED * objective else C
        for i in range(n_rows):
            unclipped[i] = raised / C * (unclipped[i] - 2 * C * length * moves[i])
        C, length = raised, length if raised == C else 0.0
    return theta, max_steps


@jit
def _active_and_crossed(unclipped: Floats, signed_weights: Floats) -> tuple[Ints, Ints]:
    """The active rows, and those that have just entered or left. Their weights change sign."""
    active, crossed = np.empty(len(unclipped), np.intp), np.empty(len(unclipped), np.intp)
    n_active = n_crossed = 0
    for i in range(len(unclipped)):
        active[n_active] = crossed[n_crossed] = i
        crosses = (unclipped[i] > 0) != (signed_weights[i] > 0)
        n_active, n_crossed = n_active + (unclipped[i] > 0), n_crossed + crosses
        signed_weights[i] = -signed_weights[i] if crosses else signed_weights[i]
    return active[:n_active], crossed[:n_crossed]


@jit
def _add_to_gram(matrix: Rows, rows: Ints, weights: Floats, gram: Floats) -> None:
    """Add weight · [x, 1][x, 1]ᵀ for each row, at least below the diagonal."""
    (starts, columns, values), width = matrix, len(gram) - 1
    if len(columns):
        for i in rows:
            for at in range(starts[i], starts[i + 1]):
                line, scaled = gram[columns[at]], weights[i] * values[at]
                for other in range(starts[i], at + np.uint64(1)):
                    line[columns[other]] += scaled * values[other]
                gram[width, columns[at]] += scaled
            gram[width, width] += weights[i]
        return
    depth = width + 1 + -(width + 1) % lanes(gram)
    plain, weighted = np.zeros((BLOCK_ROWS, depth)), np.zeros((BLOCK_ROWS, depth))
    total = np.zeros((depth, depth))
    for first in range(0, len(rows), BLOCK_ROWS):
        count = min(BLOCK_ROWS, len(rows) - first)
        for k in range(count):
            i = rows[first + k]
            start, plain[k, width], weighted[k, width] = starts[i], 1.0, weights[i]
            for j in range(np.uint64(width)):
                plain[k, j], weighted[k, j] = values[start + j], weights[i] * values[start + j]
        _add_lower_product(weighted[:count], plain[:count], width + 1, total)
    for j in range(width + 1):
        for k in range(j + 1):
            gram[j, k] += total[j, k]


@inlined
def _add_lower_product(left: Floats, right: Floats, size: int, total: Floats) -> None:
    """total += leftᵀ · right, up to the diagonal of its first `size` rows, four rows at a time."""
    depth = len(total)
    for j in range(0, size, 4):
        for k in range(0, j + 1, lanes(total)):
            at = j * depth + k
            a, b = load(total, at), load(total, at + depth)
            c, d = load(total, at + 2 * depth), load(total, at + 3 * depth)
            for row in range(0, len(left) * depth, depth):
                x = load(right, row + k)
                a, b = fma(x, element(left, row + j), a), fma(x, element(left, row + j + 1), b)
                c, d = fma(x, element(left, row + j + 2), c), fma(x, element(left, row + j + 3), d)
            store(total, at, a)
            store(total, at + depth, b)
            store(total, at + 2 * depth, c)
            store(total, at + 3 * depth, d)
