"""The delta rule's compiled loops: θₖ ← θₖ − η δₖ z, where δₖ is the error's slope in score k."""

import math

import numpy as np

from riskbound.design.row_loops import add_row, dot_row
from riskbound.design.sparse import Rows
from riskbound.runtime.arrays import Floats, Ints
from riskbound.runtime.jit import inlined, jit

# ½(g(score) − target)² for three activations g, and the cross-entropy.
IDENTITY, LOGISTIC, TANH, CROSS_ENTROPY = range(4)


@inlined
def _to_deltas(rule: int, label: int, scores: Floats) -> float:
    """One row's error. Overwrites its scores with their δ. A single score stands for class 1."""
    error, single = 0.0, len(scores) == 1
    if rule == CROSS_ENTROPY and not single:
        top, total = scores[0], 0.0
        for score in scores:
            top = max(top, score)
        error = top - scores[label]
        for k in range(len(scores)):
            scores[k] = math.exp(scores[k] - top)
            total += scores[k]
        for k in range(len(scores)):
            scores[k] = scores[k] / total - (k == label)
        return error + math.log(total)
    for k in range(len(scores)):
        sign = 1.0 if label == k + single else -1.0
        margin = sign * scores[k]
        if rule == IDENTITY:
            miss, slope = 1 - margin, 1.0
        else:  # tanh(a) = 2σ(2a) − 1
            stretch = 2.0 if rule == TANH else 1.0
            wrong = 1 / (1 + math.exp(stretch * margin))
            miss, slope = stretch * wrong, stretch**2 * wrong * (1 - wrong)
        if rule == CROSS_ENTROPY:
            error, slope = math.log1p(math.exp(-abs(margin))) + max(-margin, 0.0), 1.0
        else:
            error += miss * miss / 2
        scores[k] = -sign * miss * slope
    return error


@jit
def weighted_deltas(
    rule: int, labels: Ints, weights: Floats, scores: Floats, squares: Floats
) -> float:
    """Σ weight · error. Overwrites `scores` with weight · δ, and `squares` with weight · ‖δ‖²."""
    error, row = 0.0, np.empty(len(scores))
    for i in range(len(labels)):
        for k in range(len(row)):
            row[k] = scores[k, i]
        error += weights[i] * _to_deltas(rule, labels[i], row)
        squares[i] = 0.0
        for k in range(len(row)):
            scores[k, i] = weights[i] * row[k]
            squares[i] += weights[i] * row[k] ** 2
    return error


@jit
def learn(
    rule: int,
    rows: Rows,
    centre: Floats,
    labels: Ints,
    weights: Floats,
    batch_size: int,
    rates: Floats,
    theta: Floats,
) -> None:
    """Update θ by each batch of rows z = row − centre in turn, at that batch's rate.

    So that an update costs only the row's stored values, its multiple of the centre is owed: the
    true θₖ is theta[k] − owed[k] · centre, and at_centre[k] is its product with the centre.
    """
    n_scores, width = theta.shape
    owed, at_centre, squared_centre = np.zeros(n_scores), np.zeros(n_scores), 0.0
    for j in range(width):
        squared_centre += centre[j] ** 2
        for k in range(n_scores):
            at_centre[k] += theta[k, j] * centre[j]
    deltas, overlaps = np.empty((batch_size, n_scores)), np.zeros(batch_size)
    for batch in range(len(rates)):
        first = batch * batch_size
        count = min(batch_size, len(labels) - first)
        for b in range(count):
            if squared_centre:
                overlaps[b] = dot_row(rows, first + b, centre)
            for k in range(n_scores):
                deltas[b, k] = (
                    dot_row(rows, first + b, theta[k]) - owed[k] * overlaps[b] - at_centre[k]
                )
            _to_deltas(rule, labels[first + b], deltas[b])
        for b in range(count):
            for k in range(n_scores):
                step = -rates[batch] * weights[first + b] * deltas[b, k] / batch_size
                add_row(rows, first + b, step, theta[k])
                owed[k] += step
                at_centre[k] += step * (overlaps[b] - squared_centre)
    for k in range(n_scores):
        for j in range(width):
            theta[k, j] -= owed[k] * centre[j]
