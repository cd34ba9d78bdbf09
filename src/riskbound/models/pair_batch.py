"""The pairs of small classes, with their folds and sigmoids, fitted many to a compiled call.

The rows are put in class order, and neighbouring classes form groups. Kernel values within a group
are kept, since every pair needs those of its own two classes. Values between two groups are
computed once, by the task that fits the pairs between them.
"""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from riskbound.kernels.gram import Gram
from riskbound.models.binary_problems import FOLDS, balance, margin_and_gap
from riskbound.models.machines import side_by_side
from riskbound.models.platt import fit_sigmoid
from riskbound.runtime.arrays import Bools, Floats, Ints
from riskbound.runtime.jit import inlined, jit
from riskbound.runtime.simd import MAX_LANES, aligned, lanes
from riskbound.runtime.threads import parallel_map
from riskbound.solvers.smo.dense import solve_dense
from riskbound.solvers.smo.routes import BATCH_STEPS_PER_ROW
from riskbound.solvers.smo.solver import AIM, FINEST, goal_for
from riskbound.solvers.smo.working_set import intercept_of

GROUP_ROWS = 192  # Fewer would leave SIMD lanes empty, and make Python's share of the time large.
TASKS_PER_GROUP = 8  # At most. A task packs its own group once, for several others.
ROUNDING = 1e3 * float(
    np.finfo(np.float64).eps
)  # Of max K · Σ|β|. If that is over tol, other stages judge.


class Settings(NamedTuple):
    C: float
    totals: Floats  # As in `OneVsOne`,
    sample_weights: Floats  # and the weights to which they refer.
    tol: float
    max_steps: int


def fit_batch(
    gram: Gram,
    labels: Ints,
    weights: Floats,
    folds: Ints,
    chosen: Bools,
    settings: Settings,
    betas: Floats,
    figures: np.ndarray,
) -> None:
    """Fit the pairs among the `chosen` classes, from `betas`. Without `folds`, there is no sigmoid.

    A pair that is solved is written to `betas` and `figures`, as `PairFits` lays them out.
    """
    order = np.argsort(labels, kind="stable")
    order, classes = order[chosen[labels[order]]], chosen.nonzero()[0]
    starts = np.concatenate([[0], np.bincount(labels)[classes].cumsum()])
    cuts = np.unique(starts[:-1] // GROUP_ROWS, return_index=True)[1].tolist()
    groups = list(pairwise([*cuts, len(classes)]))  # Ranges of classes.
    members = [order[starts[first] : starts[stop]] for first, stop in groups]
    within = parallel_map(gram.block, members)
    shared = ((classes, starts, order), weights, folds, *settings, betas, figures)

    def fit(task: tuple[int, range]) -> None:
        own, others = task
        rows = order[starts[groups[others[0]][0]] : starts[groups[others[-1]][1]]]
        between = within[own] if own in others else gram.between(rows, members[own])
        for other in others:
            _fit_pairs(groups[own], groups[other], within[own], within[other], between, *shared)
            between = between[len(members[other]) :]

    count = len(groups)
    step = 1 + count // TASKS_PER_GROUP
    tasks = [
        (own, range(first, min(first + step, count)))
        for own in range(count)
        for first in range(own + 1, count, step)
    ]
    tasks += [(own, range(own, own + 1)) for own, (a, b) in enumerate(groups) if b - a > 1]
    side_by_side(fit, tasks)


@jit
def _fit_pairs(
    own: tuple[int, int],
    other: tuple[int, int],
    within_own: Floats,
    within_other: Floats,
    between: Floats,
    layout: tuple[Ints, Ints, Ints],
    weights: Floats,
    folds: Ints,
    C: float,
    totals: Floats,
    sample_weights: Floats,
    tol: float,
    max_steps: int,
    betas: Floats,
    figures: np.ndarray,
) -> None:
    """`between` has a row for each row of the `other` classes, and a column for each of `own`."""
    classes, starts, order = layout
    longest = 0
    for a in range(own[0], own[1]):
        for b in range(max(a + 1, other[0]), other[1]):
            longest = max(longest, starts[a + 1] - starts[a] + starts[b + 1] - starts[b])
    memory = aligned(weights, longest * (longest + MAX_LANES))
    for a in range(own[0], own[1]):
        for b in range(max(a + 1, other[0]), other[1]):
            n_first, first, second = starts[a + 1] - starts[a], classes[a], classes[b]
            size = n_first + starts[b + 1] - starts[b]
            stride = size + -size % lanes(memory)
            table = memory[: size * stride].reshape((size, stride))
            offsets = starts[a] - starts[own[0]], starts[b] - starts[other[0]]
            _assemble(table, n_first, within_own, within_other, between, *offsets)
            rows, signs, beta = np.empty(size, np.intp), np.empty(size), np.empty(size)
            for i in range(size):
                rows[i] = order[starts[a] + i if i < n_first else starts[b] + i - n_first]
                signs[i] = 1.0 if i < n_first else -1.0
                beta[i] = betas[second - 1 if i < n_first else first, rows[i]]
            pair = first * (2 * len(betas) - first + 1) // 2 + second - first - 1
            own_C, steps = C, 0
            if len(totals):
                own_C, steps = _find_C(
                    table, rows, signs, beta, sample_weights, totals[pair], tol, max_steps
                )
            if own_C > 0 and _fit_pair(
                table,
                rows,
                signs,
                beta,
                weights,
                folds,
                own_C,
                tol,
                max_steps - steps,
                figures[pair],
            ):
                figures[pair].iterations += steps
                for i in range(size):
                    betas[second - 1 if i < n_first else first, rows[i]] = beta[i]


@inlined
def _assemble(
    table: Floats,
    n_first: int,
    within_first: Floats,
    within_second: Floats,
    between: Floats,
    first: int,
    second: int,
) -> None:
    """A pair's kernel matrix. `first` and `second` are where its classes begin in their groups."""
    size = len(table)
    for i in range(size):
        if i < n_first:
            _copy(within_first[first + i, first:], table[i, :n_first])
        else:
            _copy(between[second + i - n_first, first:], table[i, :n_first])
            _copy(within_second[second + i - n_first, second:], table[i, n_first:size])
        for j in range(size, table.shape[1]):
            table[i, j] = 0.0
    for start in range(n_first, size, 8):  # A cache line of each row at a time.
        for i in range(n_first):
            for j in range(start, min(start + 8, size)):
                table[np.uintp(i), np.uintp(j)] = table[np.uintp(j), np.uintp(i)]


@inlined
def _copy(source: Floats, target: Floats) -> None:
    for i in range(len(target)):
        target[i] = source[i]


@inlined
def _allowed_steps(max_steps: int, size: int) -> int:
    return min(max_steps, BATCH_STEPS_PER_ROW * max(size, 32))


@jit
def _find_C(
    table: Floats,
    rows: Ints,
    signs: Floats,
    beta: Floats,
    all_weights: Floats,
    total: float,
    tol: float,
    max_steps: int,
) -> tuple[float, int]:
    """As `BinaryProblem.solve_for_total`. Returns C, or 0 if it falls short, and the steps."""
    size, first, largest = len(rows), 0, 0.0
    work, left = np.zeros((4, size)), np.full(2, total)
    zeros, neg_gradient, lower, upper = work[0], work[1], work[2], work[3]
    for i in range(size):
        end, side = signs[i] * all_weights[rows[i]], np.intp(signs[i] < 0)
        lower[i], upper[i], largest = min(end, 0.0), max(end, 0.0), max(largest, abs(table[i, i]))
        first += end > 0
        beta[i] = end if left[side] > abs(end) - FINEST * total else signs[i] * left[side]
        left[side] = left[side] - abs(beta[i]) if left[side] > abs(end) + FINEST * total else 0.0
    goal = goal_for(tol, size)
    finest, rho = ROUNDING * largest * total, min(1.0, largest * total)
    allowed, steps = _allowed_steps(max_steps, size), 0
    while True:
        target = max(goal * min(rho, 1.0) / 2, finest / 1e3)
        taken, violation = solve_dense(
            table, zeros, beta, neg_gradient, lower, upper, np.intp(2), target, allowed - steps
        )
        steps, rho = steps + taken, 0.0
        for sign, of in ((-0.5, slice(0, first)), (0.5, slice(first, size))):
            rho += sign * intercept_of(beta[of], neg_gradient[of], lower[of], upper[of])
        if not (violation <= max(2 * target, finest) and finest < tol * rho):
            return 0.0, steps
        if violation <= max(goal * min(rho, 1.0), finest):
            break
    for i in range(size):
        beta[i] *= 1 / rho
    return 1 / rho, steps


@jit
def _fit_pair(
    table: Floats,
    rows: Ints,
    signs: Floats,
    beta: Floats,
    all_weights: Floats,
    folds: Ints,
    C: float,
    tol: float,
    max_steps: int,
    figures: Any,
) -> bool:
    """Solve the pair, then each fold from its solution. False if one of them falls short."""
    size, n_first, largest = len(rows), 0, 0.0
    work = np.empty((6, size))
    weights, lower, upper = work[0], work[1], work[2]
    part, neg_gradient, scores = work[3], work[4], work[5]
    for i in range(size):
        weights[i], largest = all_weights[rows[i]], max(largest, abs(table[i, i]))
        n_first += signs[i] > 0
    allowed, worst = _allowed_steps(max_steps, size), 0.0
    n_folds = FOLDS if len(folds) and min(n_first, size - n_first) >= FOLDS else 0
    for fold in range(-1, n_folds):
        for i in range(size):  # A row is held out by bounds of 0, and its gradient is its score.
            end = 0.0 if fold >= 0 and folds[rows[i]] == fold else signs[i] * C * weights[i]
            lower[i], upper[i] = min(end, 0.0), max(end, 0.0)
            part[i] = min(max(beta[i], lower[i]), upper[i])
        balance(part)
        goal = goal_for(tol, size) if fold < 0 else tol
        steps, violation = solve_dense(
            table, signs, part, neg_gradient, lower, upper, np.intp(1), AIM * goal, allowed
        )
        intercept, total = intercept_of(part, neg_gradient, lower, upper), 0.0
        for i in range(size):
            total += abs(part[i])
            if fold < 0 or folds[rows[i]] == fold:
                scores[i] = signs[i] - neg_gradient[i] + intercept
        rounding = ROUNDING * largest * total
        if not (violation <= max(goal, rounding) and rounding <= tol):
            return False
        worst = max(worst, violation)
        if fold < 0:
            _copy(part, beta)
            noise = np.finfo(np.float64).eps * largest * total**2
            margin, gap = margin_and_gap(signs, weights, C, beta, neg_gradient, intercept, noise)
            figures.intercept, figures.iterations = intercept, steps
            figures.margin, figures.duality_gap = margin, gap
    if len(folds):
        figures.A, figures.B = fit_sigmoid(scores, signs, weights)
    figures.violation, figures.solved = worst, 1.0
    return True
