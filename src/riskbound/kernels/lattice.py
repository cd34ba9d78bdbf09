"""Rows whose values are all small multiples of one step, such as pixels, counts and dummies.

As 16-bit integers their products are exact, and two to four times as quick as those of floats.
"""

import numpy as np

from riskbound.runtime.arrays import Floats, in_float64
from riskbound.runtime.jit import jit
from riskbound.runtime.threads import parallel_map, spans

FEWEST_COLUMNS = 32  # With fewer, the kernel function costs more than the product.
FIRST_LOOK = 512
LARGEST_COUNT = 2**15 - 1
LARGEST_SQUARE = 2**31 - 1  # Of a row's length, so that no product of two rows overflows.


def common_step(sample: Floats, dtype: type) -> float | None:
    """A number of which every value is a multiple, to within rounding in `dtype`."""
    if sample.shape[1] < FEWEST_COLUMNS:
        return None
    # A few values nearly always show that there is none, and take far less time to sort.
    for values in (sample.flat[:FIRST_LOOK], sample[:: max(1, sample.size // 2**14)]):
        sizes = np.unique(np.abs(np.append(values, 0).astype(np.float64)))
        gap = np.diff(sizes).min(initial=np.inf)
        if not sizes[-1] <= LARGEST_COUNT * gap:
            return None
    largest = float(np.abs(sample).max())
    if not gap <= largest <= LARGEST_COUNT * gap:
        return None
    step = float(largest / np.rint(largest / gap))  # More digits than a difference has.
    return step if as_words(sample, step, None, dtype) else None


def as_words(
    X: Floats, step: float, centre: Floats | None, dtype: type
) -> tuple[np.ndarray, Floats] | None:
    """Counts of steps from `centre`, packed into words as wide as `dtype`, and the squared norms.

    None if some row is too long, or further from the lattice than rounding would move it.
    """
    counts = np.empty((len(X), X.shape[1] + -X.shape[1] % 4), np.int16)
    origin = np.zeros(X.shape[1]) if centre is None else np.rint(centre / step)
    squares, precision = np.empty(len(X)), np.finfo(dtype)

    def fill(rows: slice) -> bool:
        return _count(
            in_float64(X[rows]),
            1 / step,
            origin,
            4 * float(precision.eps),
            counts[rows],
            squares[rows],
        )

    if not all(parallel_map(fill, spans(len(X), 2**18 // X.shape[1]))):
        return None
    return counts.view(f"int{precision.bits}"), squares * step**2


@jit
def _count(
    part: Floats, rate: float, origin: Floats, slack: float, counts: np.ndarray, squares: Floats
) -> bool:
    strays = 0
    for i in range(len(part)):
        square = error = 0.0
        for j in range(len(origin)):
            steps = part[i, j] * rate
            count = np.rint(steps) - origin[j]
            fits = abs(count) <= LARGEST_COUNT
            strays += not fits
            counts[i, j] = np.int32(count if fits else 0.0)
            square += count * count
            error += (steps - np.rint(steps)) ** 2
        for j in range(len(origin), counts.shape[1]):
            counts[i, j] = 0
        squares[i] = square
        strays += (square > LARGEST_SQUARE) | (error > slack**2 * square)
    return strays == 0
