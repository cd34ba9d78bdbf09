"""Lazy gradient updates, for the start of a large problem, when no row can be shrunk yet.

The rows are split into groups, which supply the working set in rotation. A group's gradient is
updated only when it is next, so a variable that has moved several times meanwhile is paid for
once. Most of that update is made while the group before is optimised, on the other threads.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from riskbound.kernels.gram import Gram
from riskbound.runtime.arrays import Floats, Ints
from riskbound.runtime.threads import parallel_map, together
from riskbound.solvers.smo.routes import GROUP_ROWS
from riskbound.solvers.smo.working_set import Variables

MAX_GROUPS = 8

# Improves some of the variables of a Gram matrix in place, given the last working set. Returns
# the new set, whose gradient alone is kept up to date, or None to stop.
Iteration = Callable[[Gram, Variables, Ints], Ints | None]


def rotate_groups(gram: Gram, variables: Variables, iteration: Iteration) -> None:
    beta, neg_gradient, lower, upper = variables
    n_groups = max(2, min(MAX_GROUPS, len(beta) // GROUP_ROWS))
    groups = [np.arange(first, len(beta), n_groups) for first in range(n_groups)]
    seen = [beta.copy()] * n_groups  # The β at which each group's gradient is exact.

    def update(index: int, new_beta: Floats) -> None:
        reconstruct_gradient(gram, variables._replace(beta=new_beta), groups[index], seen[index])
        seen[index] = new_beta

    def optimise(index: int, now: Floats, last: Ints, known: Floats) -> tuple[Ints, Floats] | None:
        """Over a group and the `last` working set, whose negative gradient is `known`."""
        update(index, now)
        group, outside = groups[index], last % n_groups != index
        rows = np.concatenate([group, last[outside]])
        active = variables.take(rows)
        active.neg_gradient[len(group) :] = known[outside]
        places = np.where(outside, len(group) + np.cumsum(outside) - 1, last // n_groups)
        members = iteration(gram.take(rows), active, places)
        if members is None:
            return None
        beta[rows[members]] = active.beta[members]
        return rows[members], active.neg_gradient[members]

    def prepare(index: int, now: Floats, last: Ints) -> None:
        """Update a group for every move but those of the free members, which will move again."""
        free, settled = last[(now[last] > lower[last]) & (now[last] < upper[last])], now.copy()
        settled[free] = seen[index][free]
        update(index, settled)

    working_set, index = (groups[0][:0], neg_gradient[:0]), 0
    while working_set:
        now, following = beta.copy(), (index + 1) % n_groups
        working_set, _ = together(
            partial(optimise, index, now, *working_set),
            partial(prepare, following, now, working_set[0]),
        )
        index = following
    parallel_map(partial(update, new_beta=beta), range(n_groups))


def reconstruct_gradient(gram: Gram, variables: Variables, rows: Ints, old_beta: Floats) -> None:
    """Update the gradient of some rows, which was last exact at `old_beta`."""
    moved = (variables.beta != old_beta).nonzero()[0]
    if len(moved):
        change = variables.beta[moved] - old_beta[moved]
        variables.neg_gradient[rows] -= gram.product(moved, change, rows)
