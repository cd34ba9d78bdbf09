"""SIMD for compiled loops: Vectors, and elementary functions that vectorise.

A Vector is two of the processor's registers, which keeps two independent chains of arithmetic in
flight. It supports + − * / with another Vector or a number. Arrays are indexed as if flat, must
be C-contiguous, and are not bounds-checked.
"""

import math
from typing import Any

import numpy as np

from riskbound.runtime.arrays import Floats, Ints
from riskbound.runtime.compiler.constants import POSITION_BITS as POSITION_BITS
from riskbound.runtime.compiler.constants import SQUARE as SQUARE
from riskbound.runtime.jit import inlined, intrinsic
from riskbound.runtime.native.processor import LEVEL

LOG2_E = 1 / math.log(2)
VECTOR_BYTES = LEVEL.vector_bytes  # For Python. Compiled code asks `lanes`.
MAX_LANES = 32  # Padding to a multiple of this suits every processor and precision.

Vector = Any


@intrinsic
def lanes(array: Floats) -> Any:
    """How many of the array's values fill a Vector."""


@intrinsic
def filled(array: Floats, value: float) -> Vector:
    """A Vector in the precision of the array, with `value` in every lane."""


@intrinsic
def load(array: Floats, start: int) -> Vector:
    """The values from `array.flat[start]` on."""


@intrinsic
def store(array: Floats, start: int, vector: Vector) -> None:
    """Write the values from `array.flat[start]` on."""


@intrinsic
def element(array: Floats, index: int) -> Any:
    """`array.flat[index]`, with no check for a negative index."""


@intrinsic
def prefetch(array: Floats, index: int) -> None:
    """Start to bring `array.flat[index]` into cache. An index out of bounds does no harm."""


@intrinsic
def read_afresh(counter: Ints) -> Any:
    """`counter[0]`, which another thread may have changed."""


@intrinsic
def fma(a: Vector, b: Vector, c: Vector) -> Vector:
    """a · b + c. An integer lane is a word of 16-bit counts, whose products go to 32-bit sums."""


@intrinsic
def in_units(vector: Vector, unit: float) -> Vector:
    """The floats that sums of products of counts stand for. Floats are left as they are."""


@intrinsic
def maximum(a: Vector, b: Vector) -> Vector:
    """Lane by lane, and `b` if either is NaN."""


@intrinsic
def minimum(a: Vector, b: Vector) -> Vector:
    """Lane by lane, and `b` if either is NaN."""


@intrinsic
def lane_sum(vector: Vector) -> Any:
    """The sum of the lanes."""


@intrinsic
def lane_max(vector: Vector) -> Any:
    """The largest of the lanes."""


@intrinsic
def tagged(vector: Vector, start: int) -> Vector:
    """The finite values with their positions, from `start`, over their last POSITION_BITS bits.

    The maximum of tagged values then carries its own position: an arg-max with no branches.
    """


@intrinsic
def position(value: float) -> Any:
    """The position that `tagged` wrote into a value."""


@intrinsic
def exp2(argument: Vector) -> Vector:
    """2ˣ for a number or a Vector, which must not overflow."""


@intrinsic
def log1p(argument: float) -> Any:
    """ln(1 + x) for x ≥ 0."""


@intrinsic
def pack_square(part: tuple[Floats, Floats, Floats], row: int, column: int, out: Floats) -> None:
    """For part = (matrix, centre, factor), standardise a block and write its transpose to `out`.

    The block has SQUARE rows and columns, and the matrix's rows must be contiguous.
    """


def aligned(like: np.ndarray, size: int) -> Floats:
    """A flat, empty array that starts on a cache line, so that no load straddles two.

    Large ones are best made from Python, since NumPy asks for huge pages and Numba does not.
    """
    spare = np.empty(size + 64 // like.itemsize, like.dtype)
    first = (64 - np.intp(spare.ctypes.data) % 64) % 64 // like.itemsize
    return spare[first : first + size]


@inlined
def dot(left: Floats, right: Floats) -> float:
    total = 0.0
    for i in range(len(left)):
        total += left[i] * right[i]
    return total


@inlined
def gather(columns: Ints, values: Floats, start: Any, stop: Any, vector: Floats) -> float:
    """values · vector[columns]. Four sums overlap, and beat the gather that LLVM would make."""
    one, four = np.uint64(1), np.uint64(4)
    at, a, b, c, d = start, 0.0, 0.0, 0.0, 0.0
    while at + four <= stop:
        at1 = at + one
        at2 = at1 + one
        at3 = at2 + one
        a += values[at] * vector[columns[at]]
        b += values[at1] * vector[columns[at1]]
        c += values[at2] * vector[columns[at2]]
        d += values[at3] * vector[columns[at3]]
        at += four
    while at < stop:
        a += values[at] * vector[columns[at]]
        at += one
    return a + b + c + d


@inlined
def scatter(
    columns: Ints, values: Floats, start: Any, stop: Any, weight: float, total: Floats
) -> None:
    """total[columns] += weight · values, over distinct columns. Four at a time, loads overlap."""
    one, four = np.uint64(1), np.uint64(4)
    at = start
    while at + four <= stop:
        at1 = at + one
        at2 = at1 + one
        at3 = at2 + one
        a, b, c, d = columns[at], columns[at1], columns[at2], columns[at3]
        total[a], total[b], total[c], total[d] = (
            total[a] + weight * values[at],
            total[b] + weight * values[at1],
            total[c] + weight * values[at2],
            total[d] + weight * values[at3],
        )
        at += four
    for rest in range(at, stop):
        total[columns[rest]] += weight * values[rest]
