"""The opening of a large problem, in which groups of rows take turns to supply the working set.

Until rows can be put to rest, every round would update every pull. A group catches up only when
its turn comes, so a variable that has moved several times meanwhile is paid for once.
Most of that catching up is done during the turn before, which gives the other threads work.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from riskbound.kernels.gram import Gram
from riskbound.runtime.arrays import Floats, Ints
from riskbound.runtime.threads import parallel_map, together
from riskbound.solvers.smo.working_set import Variables

GROUP_ROWS = 4000
MAX_GROUPS = 8

# Improves some of the variables of a Gram matrix in place, given the last working set. Returns
# the new one, whose pulls alone are kept up to date, or None to end the opening.
Turn = Callable[[Gram, Variables, Ints], Ints | None]


def take_turns(gram: Gram, variables: Variables, turn: Turn) -> None:
    beta, pull, lower, upper = variables
    n_groups = min(MAX_GROUPS, len(beta) // GROUP_ROWS)
    if n_groups < 2:
        return
    groups = [np.arange(first, len(beta), n_groups) for first in range(n_groups)]
    seen = [beta.copy()] * n_groups  # β as each group's pulls know it.

    def show(index: int, shown: Floats) -> None:
        catch_up(gram, variables._replace(beta=shown), groups[index], seen[index])
        seen[index] = shown

    def play(index: int, now: Floats, last: Ints, last_pulls: Floats) -> tuple[Ints, Floats] | None:
        show(index, now)
        group, guests = groups[index], last % n_groups != index
        rows = np.concatenate([group, last[guests]])
        active = variables.take(rows)
        active.pull[len(group) :] = last_pulls[guests]
        places = np.where(guests, len(group) + np.cumsum(guests) - 1, last // n_groups)
        members = turn(gram.take(rows), active, places)
        if members is None:
            return None
        beta[rows[members]] = active.beta[members]
        return rows[members], active.pull[members]

    def prepare(index: int, now: Floats, last: Ints) -> None:
        """Show a group every move but those of the free members, which will move again."""
        free, settled = last[(now[last] > lower[last]) & (now[last] < upper[last])], now.copy()
        settled[free] = seen[index][free]
        show(index, settled)

    played, index = (groups[0][:0], pull[:0]), 0
    while played:
        now, following = beta.copy(), (index + 1) % n_groups
        played, _ = together(
            partial(play, index, now, *played), partial(prepare, following, now, played[0])
        )
        index = following
    parallel_map(partial(show, shown=beta), range(n_groups))


def catch_up(gram: Gram, variables: Variables, rows: Ints, old_beta: Floats) -> None:
    """Bring up to date the pulls of rows that last saw `old_beta`."""
    moved = (variables.beta != old_beta).nonzero()[0]
    if len(moved):
        variables.pull[rows] -= gram.product(moved, variables.beta[moved] - old_beta[moved], rows)
