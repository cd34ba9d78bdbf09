"""Names for the array types that recur in signatures."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Bools: TypeAlias = NDArray[np.bool_]
Matrix: TypeAlias = Any  # A 2-D NumPy array or a SciPy CSR matrix; SciPy ships no types.


def in_float64(values: Floats) -> Floats:
    """The values as the one kind of array that compiled loops are built for, copied if need be."""
    if values.dtype == np.float64 and values.flags.carray:
        return values
    return np.array(values, np.float64, order="C")


def dense(matrix: Matrix) -> Any:
    """A sparse matrix as an array, and anything else as it is."""
    return matrix.toarray() if hasattr(matrix, "toarray") else matrix


def is_empty(rows: object) -> bool:
    """Whether this is None, or a table with no rows."""
    return rows is None or getattr(rows, "shape", ())[:1] == (0,)
