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


@jit
def _keep_largest(keys: Floats, members: Ints, wanted: int) -> float:
    """Bring the `wanted` largest keys to the front, and return the least of them.

    This is quickselect. Lomuto's partition has no branch to mispredict, as a heap would.
    """
    first, last = 0, len(keys) - 1
    while first < last:
        _swap(keys, members, (first + last) // 2, last)
        pivot, at = keys[last], first
        for k in range(first, last):
            is_larger = keys[k] > pivot
            _swap(keys, members, k, at)
            at += is_larger
        _swap(keys, members, at, last)
        first, last = (at + 1, last) if at < wanted - 1 else (first, at - 1)
        if at == wanted - 1:
            break
    return keys[wanted - 1]


@inlined
def _swap(keys: Floats, members: Ints, one: int, other: int) -> None:
    i, j = np.uintp(one), np.uintp(other)
    keys[i], keys[j] = keys[j], keys[i]
    members[i], members[j] = members[j], members[i]


@jit
def _largest(keys: Floats, floor: float, wanted: int) -> Ints:
    """The places of the largest keys above `floor`. It overwrites the keys."""
    members, count = np.empty(min(len(keys), 3 * wanted) + 1, np.intp), 0
    for i in range(len(keys)):
        at, key = np.uintp(count), keys[i]
        keys[at], members[at] = key, i
        count += key > floor
        if count == len(members):
            floor, count = _keep_largest(keys[:count], members, wanted), wanted
    if count > wanted:
        _keep_largest(keys[:count], members, wanted)
    return members[: min(count, wanted)]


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

    rising, falling = np.empty(len(beta)), np.empty(len(beta))
    spread = (high - low) * 1e-9 * 2.0**-16
    for i in range(len(beta)):
        bits = ((i + 1) * (2 * seed * seed + 1) * 0x9E3779B1) & 0xFFFFFFFF
        noise = spread * np.int32((bits >> 16) + ((bits * 0x85EBCA6B >> 24) & 0xFFFF))
        rising[i] = noise + neg_gradient[i] if beta[i] < upper[i] else -np.inf
        falling[i] = noise - neg_gradient[i] if beta[i] > lower[i] else -np.inf
    for i in kept[:n_kept]:
        rising[i] = falling[i] = -np.inf
    each = (size - n_kept) // 2
    up, down = _largest(rising, low, each), _largest(falling, -high, each)

    # New members go first, so that the next call lets go of those that have stayed longest.
    chosen, count = np.empty(size, np.intp), 0
    for rank in range(each):
        for side in (up, down):
            if rank < len(side) and not taken[side[rank]]:
                chosen[count], taken[side[rank]] = side[rank], True
                count += 1
    for rank in range(n_kept):
        chosen[count + rank] = kept[rank]
    return chosen[: count + n_kept]
