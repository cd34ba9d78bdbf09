"""What the solvers that visit one row at a time share, for dense and sparse rows alike."""

import numpy as np

from riskbound.design.sparse import Rows
from riskbound.runtime.arrays import Floats, Ints
from riskbound.runtime.jit import inlined, jit
from riskbound.runtime.simd import element, gather, prefetch, scatter

RUN = 8  # Rows are shuffled in runs of this many, since memory is far quicker to read in order.
AHEAD = 2  # Rows are fetched this many visits before their turn.
VISITS = 3  # The most in one sweep. The error gathers in a few rows, such as near copies.


def dense_rows(X: Floats) -> Rows:
    """In the form of `compressed_rows`. An empty list of columns stands for all of them."""
    starts = np.arange(len(X) + 1, dtype=np.uint64) * np.uint64(X.shape[1])
    return starts, np.empty(0, np.uint32), X.ravel()


@jit
def shuffled(rows: Ints, seed: int) -> Ints:
    """Fisher and Yates's shuffle of the runs, by Knuth's linear congruential generator."""
    firsts, state = np.empty(len(rows) // RUN + 2, np.intp), np.uint64(seed)
    for k in range(len(firsts)):
        state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        other = np.intp((state >> np.uint64(32)) * np.uint64(k + 1) >> np.uint64(32))
        firsts[k], firsts[other] = firsts[other], RUN * k - 3 * seed % RUN
    order, count = np.empty_like(rows), 0
    for k in range(len(firsts)):
        first = int(firsts[k])
        for at in range(max(first, 0), min(first + RUN, len(rows))):
            order[count], count = rows[at], count + 1
    return order


@inlined
def dot_row(matrix: Rows, row: int, vector: Floats) -> float:
    starts, columns, values = matrix
    start, total = starts[row], 0.0
    if len(columns):
        return gather(columns, values, start, starts[row + 1], vector)
    for j in range(starts[row + 1] - start):
        total += values[start + j] * vector[j]
    return total


@inlined
def dot_row_in_turn(matrix: Rows, order: Ints, turn: int, vector: Floats) -> float:
    """For the row `order[turn]`. Meanwhile a later one is fetched, as no processor can guess it."""
    starts, columns, values = matrix
    row, later = order[turn], order[min(turn + AHEAD, len(order) - 1)]
    if not len(columns):
        return dot_row(matrix, row, vector)
    at, stop, ahead = np.intp(starts[row]), np.intp(starts[row + 1]), np.intp(starts[later])
    a = b = c = d = 0.0
    while at + 4 <= stop:
        prefetch(values, ahead)
        prefetch(columns, ahead)
        a += element(values, at) * vector[element(columns, at)]
        b += element(values, at + 1) * vector[element(columns, at + 1)]
        c += element(values, at + 2) * vector[element(columns, at + 2)]
        d += element(values, at + 3) * vector[element(columns, at + 3)]
        at, ahead = at + 4, ahead + 4
    while at < stop:
        a += element(values, at) * vector[element(columns, at)]
        at += 1
    return a + b + c + d


@inlined
def add_row(matrix: Rows, row: int, weight: float, vector: Floats) -> None:
    starts, columns, values = matrix
    start = starts[row]
    if len(columns):
        scatter(columns, values, start, starts[row + 1], weight, vector)
    else:
        for j in range(starts[row + 1] - start):
            vector[j] += weight * values[start + j]


@jit
def row_squares(matrix: Rows, first: int, last: int) -> Floats:
    starts, _, values = matrix
    squares = np.empty(last - first)
    for i in range(first, last):
        total = 0.0
        for at in range(starts[i], starts[i + 1]):
            total += np.float64(values[at]) ** 2
        squares[i - first] = total
    return squares


@jit
def dual_sweep(
    matrix: Rows,
    terms: tuple[Floats, ...],
    limits: tuple[float, ...],
    order: Ints,
    alpha: Floats,
    margins: Floats,
    slopes: Floats,
    bias: float,
) -> tuple[float, int]:
    """Minimise over each row's α in turn, and again over those that moved more than the average.

    Returns the new intercept and the number of visits, and overwrites `order`. A row's margin is
    noted so that with its new α it gives the gradient that the row was last met with.
    """
    signs, weights, goals, rates = terms
    upper_bound, shift, coupling = limits
    squares, count, visits = np.empty(len(order)), len(order), 0
    for _ in range(VISITS):
        total = 0.0
        for k in range(count):
            i, score = order[k], dot_row_in_turn(matrix, order, k, slopes)
            gradient = signs[i] * (score + bias) - goals[i] + shift * alpha[i]
            new = min(upper_bound, max(0.0, alpha[i] - rates[i] * gradient))
            if new != alpha[i]:
                change = signs[i] * weights[i] * (new - alpha[i])
                add_row(matrix, i, change, slopes)
                bias += coupling * change
            squares[k] = (new - alpha[i]) ** 2
            alpha[i], margins[i] = new, gradient + 1 - shift * new
            total += squares[k]
        visited, visits, count = count, visits + count, 0
        for k in range(visited):
            order[count] = order[k]
            count += squares[k] * visited > total
    return bias, visits
