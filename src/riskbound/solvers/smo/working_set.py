"""Which variables violate optimality, and which of them make SMO's next working set.

The variables that can rise are LIBSVM's I_up, and those that can fall are its I_low. Raising one
of the first and lowering one of the second gains if the first has the higher negative gradient.
"""

from typing import NamedTuple

import numpy as np

from riskbound.runtime.arrays import Floats, Ints
from riskbound.runtime.jit import inlined, jit


class Variables(NamedTuple):
    beta: Floats
    neg_gradient: Floats
    lower: Floats
    upper: Floats

    def take(self, chosen: Ints) -> "Variables":
        return Variables(self[0][chosen], self[1][chosen], self[2][chosen], self[3][chosen])


@jit
def signed_parts(
    beta: Floats, neg_gradient: Floats, lower: Floats, upper: Floats, epsilon: float
) -> Floats:
    """`Variables` for the positive part of each β, then for the negative, under a term ε Σ|β|.

    A part cannot leave 0 while the other is in use.
    """
    size = len(beta)
    parts = np.empty((4, 2 * size))
    for i in range(size):
        parts[0, i], parts[1, i] = max(beta[i], 0.0), neg_gradient[i] - epsilon
        parts[2, i], parts[3, i] = 0.0, 0.0 if beta[i] < 0 else upper[i]
    for i in range(size):
        parts[0, size + i], parts[1, size + i] = min(beta[i], 0.0), neg_gradient[i] + epsilon
        parts[2, size + i], parts[3, size + i] = 0.0 if beta[i] > 0 else lower[i], 0.0
    return parts


@jit
def extremes(
    beta: Floats, neg_gradient: Floats, lower: Floats, upper: Floats
) -> tuple[float, float, int]:
    """The highest negative gradient in I_up, the lowest in I_low, and how many variables are free.

    The first less the second is the violation, which is at most 0 at the optimum.
    """
    high, low, n_free = -np.inf, np.inf, 0
    for i in range(len(beta)):
        rises, falls = beta[i] < upper[i], beta[i] > lower[i]
        high = neg_gradient[i] if rises & (neg_gradient[i] > high) else high
        low = neg_gradient[i] if falls & (neg_gradient[i] < low) else low
        n_free += rises & falls
    return high, low, n_free


@jit
def intercept_of(beta: Floats, neg_gradient: Floats, lower: Floats, upper: Floats) -> float:
    """The multiplier of the constraint on the sum. If many would do, LIBSVM takes the middle."""
    high, low, n_free = extremes(beta, neg_gradient, lower, upper)
    total = 0.0
    for i in range(len(beta)):
        total += neg_gradient[i] if lower[i] < beta[i] < upper[i] else 0.0
    if n_free:
        return total / n_free
    return high if low == np.inf else low if high == -np.inf else (high + low) / 2


@jit
def violators(
    beta: Floats, neg_gradient: Floats, lower: Floats, upper: Floats, above: float, below: float
) -> tuple[Ints, Ints]:
    """Those in I_up with a negative gradient `above`, or in I_low `below`; and all the others."""
    found, rest, count = np.empty(len(beta), np.intp), np.empty(len(beta), np.intp), 0
    for i in range(len(beta)):
        found[count] = rest[i - count] = i
        rises = (beta[i] < upper[i]) & (neg_gradient[i] >= above)
        count += rises | ((beta[i] > lower[i]) & (neg_gradient[i] <= below))
    return found[:count], rest[: len(beta) - count]


@jit
def possible_extremes(
    beta: Floats, neg_gradient: Floats, lower: Floats, upper: Floats, error: Floats
) -> Ints:
    """The variables that might be an extreme, if each gradient may be wrong by its `error`."""
    high, low = -np.inf, np.inf
    for i in range(len(beta)):
        high = max(high, neg_gradient[i] - error[i]) if beta[i] < upper[i] else high
        low = min(low, neg_gradient[i] + error[i]) if beta[i] > lower[i] else low
    found, count = np.empty(len(beta), np.intp), 0
    for i in range(len(beta)):
        found[count] = i
        rises = (beta[i] < upper[i]) & (neg_gradient[i] + error[i] >= high)
        count += rises | ((beta[i] > lower[i]) & (neg_gradient[i] - error[i] <= low))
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
def select_working_set(
    beta: Floats,
    neg_gradient: Floats,
    lower: Floats,
    upper: Floats,
    high: float,
    low: float,
    last: Ints,
    size: int,
    seed: int,
) -> Ints:
    """The worst violators from both ends, then up to size / 2 free variables of the last set.

    A trace of noise, which `seed` varies, spreads the start's many ties over all the rows.
    """
    taken = np.zeros(len(beta), np.bool_)
    kept, n_kept = np.empty(size // 2, np.intp), 0
    for i in last:
        if lower[i] < beta[i] < upper[i] and n_kept < len(kept):
            kept[n_kept], taken[i] = i, True
            n_kept += 1

    each = (size - n_kept) // 2
    up, up_keys = np.full(each, -1), np.full(each, low)
    down, down_keys = np.full(each, -1), np.full(each, -high)
    spread = (high - low) * 1e-9 * 2.0**-16
    for i in range(len(beta)):
        bits = ((i + 1) * (2 * seed * seed + 1) * 0x9E3779B1) & 0xFFFFFFFF
        noise = spread * ((bits >> 16) + ((bits * 0x85EBCA6B >> 24) & 0xFFFF))
        if (neg_gradient[i] + noise > up_keys[0]) & (beta[i] < upper[i]) & (not taken[i]):
            _replace_least(up_keys, up, neg_gradient[i] + noise, i)
        if (noise - neg_gradient[i] > down_keys[0]) & (beta[i] > lower[i]) & (not taken[i]):
            _replace_least(down_keys, down, noise - neg_gradient[i], i)

    # New members go first, so that the next call lets go of those that have stayed longest.
    chosen, count = np.empty(size, np.intp), 0
    for rank in range(each - 1, -1, -1):
        for i in (up[rank], down[rank]):
            if i >= 0 and not taken[i]:
                chosen[count], taken[i] = i, True
                count += 1
    for rank in range(n_kept):
        chosen[count + rank] = kept[rank]
    return chosen[: count + n_kept]
