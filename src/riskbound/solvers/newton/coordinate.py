"""Coordinate descent (Friedman, Hastie and Tibshirani, 2010) for the lasso problem

    minimise over x   gᵀd + ½ dᵀ(AᵀΩA + diag(ridge))d + Σ l1 · |x|,   where d = x − start.

A is sparse and Ω diagonal. Ω may have negative entries, so long as the whole is convex.
"""

from dataclasses import dataclass

import numpy as np

from riskbound.design.sparse import Rows, compressed_rows
from riskbound.runtime.arrays import Floats, Ints, Matrix
from riskbound.runtime.jit import jit
from riskbound.runtime.simd import gather, scatter
from riskbound.runtime.threads import stop_if_cancelled
from riskbound.solvers.linalg.free_set import descend_on_face

MAX_SWEEPS = 1000
SETTLED = 1e-2  # The last sweep's gain, as a share of the gain of all of them.
EXACTLY_SETTLED = 1e-9
# What is slow to settle is nearly always a few short, nearly parallel columns. Every few sweeps,
# those that gained most for their length take a Newton step together.
SWEEPS_PER_NEWTON_STEP = 3
MOST_IN_NEWTON_STEP = 300
REVISITS = (
    2  # After each sweep, for the columns that gained more than the average for their length.
)


@dataclass(frozen=True)
class Lasso:
    gradient: Floats
    columns: Matrix  # A, in CSC form.
    row_weights: Floats
    ridge: Floats
    l1: Floats
    radius: Floats  # How far each coordinate may move.


def solve_lasso(lasso: Lasso, start: Floats, *, exact: bool) -> tuple[Floats, bool]:
    """The minimiser, and whether it was reached. With `exact`, to full precision."""
    columns = compressed_rows(lasso.columns.T)
    starts, rows, values = columns
    weighted = values * lasso.row_weights[rows]
    curvature = _column_products(starts, values, weighted) + lasso.ridge
    terms = (lasso.gradient, curvature, lasso.ridge, lasso.l1, lasso.radius, start)
    x, image = start.copy(), np.zeros(len(lasso.row_weights))  # The image is ΩAd.
    rng, total = np.random.default_rng(0), 0.0
    lengths = np.diff(lasso.columns.indptr) + 10
    for count in range(1, MAX_SWEEPS + 1):
        stop_if_cancelled()
        # In a fixed order, correlated columns can take many times more sweeps.
        gains = _sweep(columns, weighted, terms, rng.permutation(len(x)), x, image)
        total += gains.sum()
        noise = 1e-26 * curvature @ x**2
        if gains.sum() <= max(noise, (EXACTLY_SETTLED if exact else SETTLED) * total):
            return x, True
        rates = gains / lengths
        gaining = np.flatnonzero(rates > gains.sum() / lengths.sum())
        for _ in range(REVISITS):
            total += _sweep(columns, weighted, terms, rng.permutation(gaining), x, image).sum()
        if count % SWEEPS_PER_NEWTON_STEP == 0:
            support = np.flatnonzero(x)
            slowest = support[np.argsort(-rates[support])[:MOST_IN_NEWTON_STEP]]
            _newton_on_support(lasso, start, x, image, support if exact else slowest)
    return x, False


def _newton_on_support(
    lasso: Lasso, start: Floats, x: Floats, image: Floats, support: Ints
) -> None:
    """While none of these coordinates changes sign, the problem is a smooth one on a box."""
    columns, signs = lasso.columns[:, support], np.sign(x[support]) * (lasso.l1[support] > 0)
    weighted = columns.copy()
    weighted.data *= lasso.row_weights[columns.indices]
    if columns.nnz > 0.1 * np.prod(columns.shape):
        hessian = columns.toarray().T @ weighted.toarray()
    else:
        hessian = (columns.T @ weighted).toarray()
    hessian[np.diag_indices_from(hessian)] += lasso.ridge[support]
    gradient = (lasso.gradient + lasso.ridge * (x - start))[support] + columns.T @ image
    units = np.sqrt(np.maximum(np.diag(hessian), 1e-300))
    moved = x[support] * units
    neg_gradient = -(gradient + signs * lasso.l1[support]) / units
    lower = np.maximum(np.where(signs > 0, 0.0, -np.inf), (start - lasso.radius)[support] * units)
    upper = np.minimum(np.where(signs < 0, 0.0, np.inf), (start + lasso.radius)[support] * units)
    descend_on_face(
        hessian / np.outer(units, units), moved, neg_gradient, lower, upper, fixed_sums=0
    )
    image += weighted @ (moved / units - x[support])
    x[support] = moved / units


@jit
def _column_products(starts: Ints, values: Floats, weighted: Floats) -> Floats:
    products = np.empty(len(starts) - 1)
    for j in range(len(products)):
        total = 0.0
        for at in range(starts[j], starts[j + 1]):
            total += values[at] * weighted[at]
        products[j] = total
    return products


@jit
def _sweep(
    columns: Rows,
    weighted: Floats,
    terms: tuple[Floats, ...],
    order: Ints,
    x: Floats,
    image: Floats,
) -> Floats:
    """Minimise along each coordinate in turn, and return about twice the gain of each."""
    starts, rows, values = columns
    gradient, curvature, ridge, l1, radius, start = terms
    gains = np.zeros(len(x))
    for j in order:
        slope = gradient[j] + ridge[j] * (x[j] - start[j])
        slope += gather(rows, values, starts[j], starts[j + 1], image)
        diagonal = max(curvature[j], 1e-30)
        free = diagonal * x[j] - slope
        best = np.sign(free) * max(abs(free) - l1[j], 0.0) / diagonal
        best = min(start[j] + radius[j], max(start[j] - radius[j], best))
        change = best - x[j]
        if change != 0:
            x[j] = best
            gains[j] = diagonal * change**2
            scatter(rows, weighted, starts[j], starts[j + 1], change, image)
    return gains
