"""The compiled loops of the logistic and softmax losses, alone and fused into passes over X.

A fused pass scores a tile of rows, applies the loss and sums the residuals while the tile is still
in the nearest caches. It returns the loss, and adds the residuals times Z to a total.

*Far streams:* rows are read from four distant places at once. The processor fetches ahead in each,
which up to triples the rate at which one core can read memory.
"""

import numpy as np

from riskbound.design.panels import add_panel_sums, panel_scores, tile_rows
from riskbound.design.storage import DenseRows
from riskbound.runtime.arrays import Floats, Ints
from riskbound.runtime.jit import inlined, jit
from riskbound.runtime.simd import LOG2_E, aligned, exp2, lanes, log1p

RUN = 8  # Rows from each stream: enough to vectorise the loss, too few to leave memory idle.


@inlined
def _logistic(signed_weight: float, score: float, real: type) -> tuple[float, float, float]:
    """One row's loss, and its first and second derivatives, in the precision `real`."""
    signed_weight, zero, one = real(signed_weight), real(0), real(1)
    margin, weight = score if signed_weight > 0 else -score, abs(signed_weight)
    odds = exp2(-abs(margin) * real(LOG2_E))
    likelier = one / (one + odds)
    loss = weight * (log1p(odds) + (zero if margin > 0 else -margin))
    slope = -signed_weight * likelier * (odds if margin > 0 else one)
    return loss, slope, weight * odds * likelier * likelier


@jit
def logistic(signed_weights: Floats, scores: Floats, curvature: Floats) -> float:
    loss, real = 0.0, scores.dtype.type
    for i in range(len(signed_weights)):
        own, scores[i], curvature[i] = _logistic(signed_weights[i], scores[i], real)
        loss += own
    return loss


@inlined
def _streams(row: int, quarter: int) -> tuple[np.uint64, ...]:
    """The row's counterpart in each stream. Unsigned indices need no check for negatives."""
    first, step = np.uint64(row), np.uint64(quarter)
    return first, first + step, first + step + step, first + step + step + step


@inlined
def _put(tile: Floats, k: int, a: float, b: float, c: float, d: float) -> None:
    tile[k], tile[k + RUN], tile[k + 2 * RUN], tile[k + 3 * RUN] = a, b, c, d


@inlined
def _get(tile: Floats, k: int) -> tuple[float, ...]:
    return tile[k], tile[k + RUN], tile[k + 2 * RUN], tile[k + 3 * RUN]


@jit
def logistic_pass(
    part: DenseRows, theta: Floats, signed: Floats, curvature: Floats, gradient: Floats
) -> float:
    """For one score, straight from X in C order, which is as quick as X can be read."""
    matrix, centre, factor = part
    n_rows, width = matrix.shape
    ones = len(theta) - width
    slopes, products, bias = np.empty(width), np.zeros(width), theta[0] if ones else 0.0
    for j in range(width):
        slopes[j] = theta[ones + j] * factor[j]
    for j in range(width):  # In the loop above, the order of this sum would depend on addresses.
        bias -= slopes[j] * centre[j]
    weights, scores, curvatures = np.empty(4 * RUN), np.empty(4 * RUN), np.empty(4 * RUN)
    quarter, loss, total = n_rows // (4 * RUN) * RUN, 0.0, 0.0
    for first in range(0, quarter, RUN):
        for k in range(RUN):
            p, q, r, s = _streams(first + k, quarter)
            a = b = c = d = bias
            for j in range(width):
                a += matrix[p, j] * slopes[j]
                b += matrix[q, j] * slopes[j]
                c += matrix[r, j] * slopes[j]
                d += matrix[s, j] * slopes[j]
            _put(scores, k, a, b, c, d)
            _put(weights, k, signed[p], signed[q], signed[r], signed[s])
        loss += logistic(weights, scores, curvatures)
        for k in range(RUN):
            p, q, r, s = _streams(first + k, quarter)
            a, b, c, d = _get(scores, k)
            total += a + b + c + d
            for j in range(width):
                pair = a * matrix[p, j] + b * matrix[q, j]
                products[j] += pair + c * matrix[r, j] + d * matrix[s, j]
            curvature[p], curvature[q], curvature[r], curvature[s] = _get(curvatures, k)

    for i in range(4 * quarter, n_rows):  # The rows that fill no tile.
        a = bias
        for j in range(width):
            a += matrix[i, j] * slopes[j]
        own, residual, curvature[i] = _logistic(signed[i], a, np.float64)
        loss, total = loss + own, total + residual
        for j in range(width):
            products[j] += residual * matrix[i, j]

    for j in range(width):
        gradient[ones + j] += (products[j] - total * centre[j]) * factor[j]
    gradient[0] += total * ones
    return loss


@jit
def softmax(labels: Ints, weights: Floats, scores: Floats, table: Floats, start: int) -> float:
    """Every inner loop runs along the rows, so that it vectorises for any number of classes."""
    n_scores, n_rows, real = len(scores), len(labels), scores.dtype.type
    unscored, zero = len(table) - n_scores, real(0)
    top, own_score = np.empty(n_rows, real), np.zeros(n_rows, real)
    others, zeros = np.zeros(n_rows, real), np.zeros(n_rows, real)
    share, weighted_share = np.empty(n_rows, real), np.empty(n_rows, real)
    classes = labels.astype(scores.dtype)  # As many fit a register as scores do.
    top[:] = 0.0 if unscored else -np.inf
    for k in range(n_scores):
        score, label = scores[k], real(k + unscored)
        for i in range(n_rows):
            each, best = score[i], top[i]
            top[i] = each if each > best else best
            own_score[i] += each if classes[i] == label else zero

    # The other classes are summed apart from the true one, which keeps the digits of a tiny loss.
    for k in range(len(table)):
        score, label = scores[k - unscored] if k >= unscored else zeros, real(k)
        odds = table[k, start : start + n_rows]
        for i in range(n_rows):
            odds[i] = each = exp2((score[i] - top[i]) * real(LOG2_E))
            others[i] += zero if classes[i] == label else each

    loss = 0.0
    for i in range(n_rows):
        shortfall, weight = top[i] - own_score[i], real(weights[i])
        own = exp2(-shortfall * real(LOG2_E))
        share[i] = real(1) / (own + others[i])
        weighted_share[i] = weight * share[i]
        rest = others[i]  # If the true class leads, adding its 1 would round these away.
        loss += weight * (shortfall + log1p(rest + own - real(1) if shortfall else rest))

    for k in range(len(table)):
        residual, label = scores[k - unscored] if k >= unscored else zeros, real(k)
        odds = table[k, start : start + n_rows]
        for i in range(n_rows):
            each, rest = odds[i], others[i]
            residual[i] = weighted_share[i] * (-rest if classes[i] == label else each)
            odds[i] = each * share[i]
    return loss


@jit
def curve_softmax(weights: Floats, scores: Floats, table: Floats, start: int) -> None:
    n_scores, n_rows = len(scores), len(weights)
    unscored = len(table) - n_scores
    mean = np.zeros(n_rows)
    for k in range(n_scores):
        probability = table[k + unscored, start : start + n_rows]
        for i in range(n_rows):
            mean[i] += probability[i] * scores[k, i]
    for k in range(n_scores):
        probability = table[k + unscored, start : start + n_rows]
        for i in range(n_rows):
            scores[k, i] = weights[i] * probability[i] * (scores[k, i] - mean[i])


@jit
def panel_pass(
    panels: Floats,
    theta: Floats,
    labels: Ints | None,
    weights: Floats,
    table: Floats,
    start: int,
    total: Floats,
) -> float:
    """`softmax`, or with no labels `curve_softmax`, or `logistic` if the table has one row."""
    width = lanes(panels)
    size, loss = min(tile_rows(panels.shape[1]), len(panels) * width), 0.0
    scores = aligned(theta, len(theta) * size).reshape(len(theta), size)
    for first in range(0, len(weights), size):
        rows, tile = slice(first, first + size), panels[first // width : (first + size) // width]
        panel_scores(theta, tile, scores)
        if labels is None:
            curve_softmax(weights[rows], scores, table, start + first)
        elif len(table) == 1:
            loss += logistic(weights[rows], scores[0], table[0, start + first :])
        else:
            loss += softmax(labels[rows], weights[rows], scores, table, start + first)
        add_panel_sums(scores, tile, total)
    return loss
