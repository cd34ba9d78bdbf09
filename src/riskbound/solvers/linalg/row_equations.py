"""Solve (AAᵀ + ridge · I) amounts = targets, for the centred, weighted rows A of wide sparse X.

On text these equations are far better conditioned than the columns' own, in which the rare words of
one long row nearly repeat each other. What is hard in them comes from the commonest words, which
the preconditioner takes exactly, and from rows that nearly repeat, which all the targets discover
together (Ji and Li, A breakdown-free block conjugate gradient method, 2017).
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import cho_factor, cho_solve, orth, pinvh
from scipy.sparse import diags_array

from riskbound.design.moments import CANCELLED, TASKS, WeightedRows
from riskbound.runtime.arrays import Floats, Matrix
from riskbound.runtime.progress import report_progress
from riskbound.runtime.threads import parallel_map, spans

MAX_STEPS = 1000
HEAD_COLUMNS = 1024  # With more, their factorisation costs more than the steps that it saves.
LEAST_TAIL = 1e-6  # Of a row's squared length, so that Woodbury's difference keeps its digits.

Operator = Callable[[Floats], Floats]  # On arrays of shape (rows, any).


def row_amounts(
    rows: WeightedRows, factors: Floats, ridge: float, targets: Floats, goal: float
) -> Floats:
    """A is `rows.centred()` · factors, and `goal` is the share of the targets left as residuals.

    Only Aᵀ amounts is meant to be right, and it may be far out if the steps run out.
    """
    roots = np.sqrt(rows.weights)
    columns = rows.sparse_columns(factors)
    targets = _without_contradictions(targets, columns, roots)
    columns.data *= roots[columns.indices]
    flat = roots / np.sqrt(rows.total) * rows.design.intercept
    width = columns.shape[1]
    parts = [columns[:, part] for part in spans(width, -(-width // TASKS))]

    def centred(values: Floats) -> Floats:
        return values - np.outer(flat, flat @ values)

    def multiply(amounts: Floats) -> Floats:
        mix = centred(amounts)
        sums = parallel_map(lambda part: part @ (part.T @ mix), parts)
        return centred(np.sum(sums, axis=0)) + ridge * amounts

    basis = orth(targets.T, CANCELLED)  # The targets of all the classes add up to nothing.
    solved = _block_conjugate_gradients(multiply, _head_and_tail(columns, ridge), basis, goal)
    return targets @ basis @ centred(solved).T


def _without_contradictions(targets: Floats, columns: Matrix, roots: Floats) -> Floats:
    """Give copies of a row their mean target. That changes no slope, and saves many steps."""
    hashes = columns @ np.random.default_rng(0).random(columns.shape[1])
    copies = np.unique(hashes, return_inverse=True)[1]
    means = np.array([np.bincount(copies, target * roots) for target in targets])
    return (means / np.bincount(copies, roots**2))[:, copies] * roots


def _head_and_tail(columns: Matrix, ridge: float) -> Operator:
    """The inverse of HHᵀ + a diagonal, for the longest columns H, by Woodbury's identity."""
    squares = columns.power(2)
    order = np.argsort(-squares.sum(axis=0), kind="stable")
    head, lengths = columns[:, order[:HEAD_COLUMNS]], squares.sum(axis=1)
    tail = squares[:, order[HEAD_COLUMNS:]].sum(axis=1) + LEAST_TAIL * lengths + ridge
    scaled = diags_array(1 / tail) @ head
    core = cho_factor((head.T @ scaled).toarray() + np.eye(head.shape[1]))

    def solve(values: Floats) -> Floats:
        taken = cho_solve(core, scaled.T @ values, check_finite=False)
        return values / tail[:, None] - scaled @ taken

    return solve


def _block_conjugate_gradients(
    multiply: Operator, precondition: Operator, targets: Floats, goal: float
) -> Floats:
    """The targets are columns of length 1."""
    solution, residuals = np.zeros_like(targets), targets.copy()
    search = products = targets[:, :0]
    inverse = np.zeros((0, 0))
    for _ in range(MAX_STEPS):
        if (error := np.linalg.norm(residuals, axis=0).max(initial=0)) <= goal:
            break
        report_progress(max(np.log(error) / np.log(goal), 0))
        fresh = precondition(residuals)
        search = orth(fresh - search @ (inverse @ (products.T @ fresh)), CANCELLED)
        products = multiply(search)
        inverse = pinvh(search.T @ products)
        lengths = inverse @ (search.T @ residuals)
        solution += search @ lengths
        residuals -= products @ lengths
    return solution
