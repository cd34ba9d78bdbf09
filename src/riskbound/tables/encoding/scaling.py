"""How a sparse matrix is encoded: by a factor for each column, which keeps its zeros."""

import numpy as np

from riskbound.runtime.arrays import Floats, Matrix
from riskbound.tables.drift import DriftCounts
from riskbound.tables.io.header import position_name

Ranges = dict[int, tuple[float, float]]  # By column.

_SPANS_ALLOWED = 5  # As for a heavy tail, since no column's shape is looked at.


def sparse_factors(X: Matrix) -> Floats:
    """Bring each column to a size of about 1, unless the matrix is already within [−1, 1].

    A mostly filled column is divided by its standard deviation. For a mostly empty one that would
    blow up its few values, so it is divided by their root mean square.
    """
    n_rows, width = X.shape
    if np.abs(X.data).max(initial=0.0) <= 1:
        return np.ones(width)
    filled = np.bincount(X.indices, X.data != 0, width)
    mean = np.bincount(X.indices, X.data, width) / n_rows
    origin = np.where(filled > n_rows / 2, mean, 0.0)
    squares = np.bincount(X.indices, (X.data - origin[X.indices]) ** 2, width)
    squares += (n_rows - np.bincount(X.indices, minlength=width)) * origin**2
    size = np.sqrt(squares / np.where(filled > n_rows / 2, n_rows, np.maximum(filled, 1)))
    size = np.where(size > 1e-12 * np.abs(origin), size, np.abs(origin))  # Constant columns.
    return 1 / np.where(size > 0, size, 1.0)


def sparse_ranges(X: Matrix) -> Ranges:
    """Of the mostly filled columns. A mostly empty one, such as a rare word's, shows no range."""
    filled = np.flatnonzero(np.bincount(X.indices, minlength=X.shape[1]) > X.shape[0] / 2)
    if not len(filled):
        return {}
    part = X[:, filled].tocsc()
    lows, highs = (each.toarray().ravel().tolist() for each in (part.min(axis=0), part.max(axis=0)))
    return dict(zip(filled.tolist(), zip(lows, highs, strict=True), strict=True))


def report_far_values(X: Matrix, ranges: Ranges, drift: DriftCounts) -> None:
    """Before X is scaled."""
    if not ranges:
        return
    columns, (low, high) = list(ranges), np.transpose(list(ranges.values()))
    middle, reach = np.zeros(X.shape[1]), np.full(X.shape[1], np.inf)
    middle[columns], reach[columns] = (low + high) / 2, (_SPANS_ALLOWED + 0.5) * (high - low)
    is_far = np.abs(X.data - middle[X.indices]) > reach[X.indices]
    for column in np.unique(X.indices[is_far]).tolist():
        entries = np.flatnonzero(is_far & (X.indices == column))
        rows = np.zeros(X.shape[0], bool)
        rows[np.searchsorted(X.indptr, entries, side="right") - 1] = True
        if drift.first_look(name := position_name(column)):
            outcome = "Training had {:.6g} to {:.6g}. Check its unit.".format(*ranges[column])
            drift.add(name, "is out of range", outcome, rows, map("{:.6g}".format, X.data[entries]))
