"""Functions that learn centres, scales or knots from the training rows. Each gives R's columns.

A row of weight w counts as w rows. Gaps are always left out, whatever `na.rm` says.
"""

from typing import Any

import numpy as np

from riskbound.formula.values import Expansion, Memory, Unusable, column, numbers, whole
from riskbound.runtime.arrays import Floats


def mean(memory: Memory, x: Any, *, na_rm: Any = True) -> float:
    return memory.recall("mean", lambda weights: np.average(column(x), weights=weights))


def median(memory: Memory, x: Any, *, na_rm: Any = True) -> float:
    return memory.recall("median", lambda weights: quantiles(column(x), weights, 0.5))


def sd(memory: Memory, x: Any, *, na_rm: Any = True) -> float:
    return spread(memory, column(x) - mean(memory, x))


def scale(memory: Memory, x: Any, center: Any = True, scale: Any = True) -> Floats:
    centred = column(x) - (mean(memory, x) if center is True else numbers(center))
    return centred / (spread(memory, centred) if scale is True else float(numbers(scale)) or 1.0)


def poly(memory: Memory, x: Any, degree: Any = 1, raw: Any = False) -> Expansion:
    """Orthonormal polynomials, by the three-term recurrence (Forsythe, 1957)."""
    x, degree = column(x), whole(degree, "The degree", 1, 20)
    if raw:
        return Expansion(x[:, None] ** np.arange(1, degree + 1))
    if memory.weights is not None and len(np.unique(x)) <= degree:
        raise Unusable("The degree must be less than the number of distinct values.")
    x = x - mean(memory, x)
    length = memory.recall("length 0", lambda weights: np.sqrt(weights.sum()))
    columns = [0 * x, np.full(len(x), 1 / length)]

    def next_column(k: int, length: float) -> tuple[Floats, float]:
        centre = memory.recall(f"centre {k}", lambda weights: weights @ (x * columns[-1] ** 2))
        new = (x - centre) * columns[-1] - length * columns[-2]
        length = memory.recall(f"length {k}", lambda weights: np.sqrt(weights @ new**2))
        return new / length, length

    for k in range(1, degree + 1):
        new, length = next_column(k, length)
        columns.append(new)
    return Expansion(np.column_stack(columns[2:]))


def bs(
    memory: Memory,
    x: Any,
    df: Any = None,
    knots: Any = None,
    degree: Any = 3,
    Boundary_knots: Any = None,
) -> Expansion:
    """B-splines. Beyond the boundary, the outer pieces go on."""
    x, degree = column(x), whole(degree, "The degree", 1, 10)
    inner = 0 if df is None else whole(df, "df", degree) - degree
    return Expansion(_splines(memory, x, inner, knots, Boundary_knots, degree)(x)[:, 1:])


def ns(
    memory: Memory, x: Any, df: Any = None, knots: Any = None, Boundary_knots: Any = None
) -> Expansion:
    """Natural (restricted) cubic splines, which are straight beyond the boundary."""
    x, inner = column(x), 0 if df is None else whole(df, "df", 1) - 1
    splines = _splines(memory, x, inner, knots, Boundary_knots, 3)
    boundary = splines.t[[0, -1]]
    straight = np.linalg.qr(splines(boundary, nu=2)[:, 1:].T, mode="complete")[0][:, 2:]
    return Expansion(straight_beyond(boundary, splines, x)[:, 1:] @ straight)


def straight_beyond(boundary: Floats, splines: Any, x: Floats) -> Floats:
    within = np.clip(x, *boundary)
    return splines(within) + (x - within)[:, None] * splines(within, nu=1)


def _splines(memory: Memory, x: Floats, count: int, knots: Any, boundary: Any, degree: int) -> Any:
    from scipy.interpolate import BSpline

    def learn(weights: Floats) -> Floats:
        ends = np.sort(numbers([x.min(), x.max()] if boundary is None else boundary), axis=None)
        if len(ends) != 2:
            raise Unusable("Boundary.knots must be two numbers, as in c(0, 100).")
        inside = (ends[0] <= x) & (x <= ends[1])
        inner = np.sort(numbers([] if knots is None else knots), axis=None)
        if knots is None and inside.any():
            inner = quantiles(x[inside], weights[inside], np.arange(1, count + 1) / (count + 1))
        every = np.r_[ends[0], inner, ends[1]]
        if not np.all(np.diff(every) > 0):
            shown = ", ".join(f"{knot:g}" for knot in every)
            raise Unusable(
                f"The knots, with the boundary, must increase: {shown}. "
                "Lower df, or give knots = c(...)."
            )
        return every

    padded = np.pad(memory.recall("knots", learn), degree, mode="edge")
    return BSpline(padded, np.eye(len(padded) - degree - 1), degree)


def spread(memory: Memory, centred: Floats, ddof: int = 1) -> float:
    return memory.recall("sd", lambda w: np.sqrt(w @ centred**2 / (w.sum() - ddof)))


def quantiles(x: Floats, weights: Floats, shares: Any) -> Floats:
    """R's default quantiles (type 7) of the repeated rows."""
    order = np.argsort(x)
    counts = np.cumsum(weights[order] / min(1.0, weights.min()))
    below, fraction = np.divmod((counts[-1] - 1) * np.asarray(shares), 1)
    positions = np.searchsorted(counts, [below, below + 1], side="right")
    low, high = x[order[np.minimum(positions, len(x) - 1)]]
    return low + fraction * (high - low)
