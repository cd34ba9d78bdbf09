"""Which variables violate optimality, and which of them make SMO's next working set.

Throughout, `pull` is minus the gradient. A variable that can rise wants to if its pull is high,
and one that can fall wants to if its pull is low.
"""

from typing import NamedTuple

import numpy as np

from riskbound.runtime.arrays import Floats, Ints
from riskbound.runtime.jit import inlined, jit


class Variables(NamedTuple):
    beta: Floats
    pull: Floats
    lower: Floats
    upper: Floats

    def take(self, chosen: Ints) -> "Variables":
        return Variables(self[0][chosen], self[1][chosen], self[2][chosen], self[3][chosen])


@jit
def extremes(beta: Floats, pull: Floats, lower: Floats, upper: Floats) -> tuple[float, float, int]:
    """The highest pull that can rise, the lowest that can fall, and how many can do both.

    At the optimum the first is no higher than the second.
    """
    high, low, n_free = -np.inf, np.inf, 0
    for i in range(len(beta)):
        rises, falls = beta[i] < upper[i], beta[i] > lower[i]
        high = pull[i] if rises & (pull[i] > high) else high
        low = pull[i] if falls & (pull[i] < low) else low
        n_free += rises & falls
    return high, low, n_free


@jit
def contenders(
    beta: Floats, pull: Floats, lower: Floats, upper: Floats, above: float, below: float
) -> tuple[Ints, Ints]:
    """The variables that can rise with a pull `above` or fall with one `below`, and the rest."""
    found, rest, count = np.empty(len(beta), np.intp), np.empty(len(beta), np.intp), 0
    for i in range(len(beta)):
        found[count] = rest[i - count] = i
        rises = (beta[i] < upper[i]) & (pull[i] >= above)
        count += rises | ((beta[i] > lower[i]) & (pull[i] <= below))
    return found[:count], rest[: len(beta) - count]


@jit
def suspects(beta: Floats, pull: Floats, lower: Floats, upper: Floats, error: Floats) -> Ints:
    """The variables whose pull might be an extreme, if each may be wrong by its `error`."""
    high, low = -np.inf, np.inf
    for i in range(len(beta)):
        high = max(high, pull[i] - error[i]) if beta[i] < upper[i] else high
        low = min(low, pull[i] + error[i]) if beta[i] > lower[i] else low
    found, count = np.empty(len(beta), np.intp), 0
    for i in range(len(beta)):
        found[count] = i
        rises = (beta[i] < upper[i]) & (pull[i] + error[i] >= high)
        count += rises | ((beta[i] > lower[i]) & (pull[i] - error[i] <= low))
    return found[:count]


@inlined
def _replace_least(keys: Floats, members: Ints, key: float, member: int) -> None:
    """Put a member in place of the root of a min-heap."""
    at, child = 0, 1
    while child < len(keys):
        child += child + 1 < len(keys) and keys[child + 1] < keys[child]
        if keys[child] >= key:
            break
        keys[at], members[at] = keys[child], members[child]
        at, child = child, 2 * child + 1
    keys[at], members[at] = key, member


@jit
def choose(
    beta: Floats,
    pull: Floats,
    lower: Floats,
    upper: Floats,
    high: float,
    low: float,
    last: Ints,
    size: int,
    salt: int,
    blur: float,
) -> Ints:
    """The worst violators from both ends, then up to size / 2 free variables of the last set.

    Pulls are blurred by noise of up to `blur` times the violation, which `salt` varies. A trace
    of it is always there to spread ties, of which the start is full, over all the rows.
    """
    taken = np.zeros(len(beta), np.bool_)
    kept, n_kept = np.empty(size // 2, np.intp), 0
    for i in last:
        if lower[i] < beta[i] < upper[i] and n_kept < len(kept):
            kept[n_kept], taken[i] = i, True
            n_kept += 1

    each = (size - n_kept) // 2
    risers, riser_keys = np.full(each, -1), np.full(each, low)
    fallers, faller_keys = np.full(each, -1), np.full(each, -high)
    spread = (high - low) * (blur + 1e-9) * 2.0**-16
    for i in range(len(beta)):
        bits = ((i + 1) * (2 * salt * salt + 1) * 0x9E3779B1) & 0xFFFFFFFF
        noise = spread * ((bits >> 16) + ((bits * 0x85EBCA6B >> 24) & 0xFFFF))
        if (pull[i] + noise > riser_keys[0]) & (beta[i] < upper[i]) & (not taken[i]):
            _replace_least(riser_keys, risers, pull[i] + noise, i)
        if (noise - pull[i] > faller_keys[0]) & (beta[i] > lower[i]) & (not taken[i]):
            _replace_least(faller_keys, fallers, noise - pull[i], i)

    # New members go first, so that the next call lets go of those that have stayed longest.
    chosen, count = np.empty(size, np.intp), 0
    for rank in range(each - 1, -1, -1):
        for i in (risers[rank], fallers[rank]):
            if i >= 0 and not taken[i]:
                chosen[count], taken[i] = i, True
                count += 1
    for rank in range(n_kept):
        chosen[count + rank] = kept[rank]
    return chosen[: count + n_kept]
