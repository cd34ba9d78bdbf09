"""Robust moments, for columns whose mean and deviation describe only a few wild values.

Standardised by those, the column's other values are all but equal. A model that fits the wild rows
and then ignores them, as the logistic and the hinge losses can, would find nothing left in it.
"""

import numpy as np
from scipy.sparse import csc_array, issparse

from riskbound.design.storage import Moments
from riskbound.runtime.arrays import Floats, Ints, Matrix

WILD = 1e4  # A value this many of the bulk's spreads from its centre is wild.
LARGE = 1e3  # Times 1, or a dense X's usual deviation. Smaller values are not looked into.
GLIMPSE = 32  # Rows that show most dense columns to be ordinary,
USUAL_GAP, USUAL_SHARE = 0.01, 0.8  # since this share of them differ by this much of a deviation.
MOST_READ = 2048  # Rows of a dense column, unless it is constant in those.
MOST_SORTED = 512  # Values from one column.


def bulk_moments(X: Matrix, moments: Moments) -> Moments:
    """`moments` with those of the bulk in each wild column.

    X may be a sample of the rows that `moments` describe.
    """
    if not len(suspects := _suspects(X, moments)):
        return moments
    some = X if issparse(X) else X[:: 1 + len(X) // MOST_READ]
    centre, spread = _bulk(csc_array(some[:, suspects]))
    if some.shape != X.shape and (rare := np.isinf(spread)).any():
        centre[rare], spread[rare] = _bulk(csc_array(X[:, suspects[rare]]))
    reach = moments.reach[suspects] + np.abs(moments.mean[suspects] - centre)
    if not (wild := reach > WILD * spread).any():
        return moments
    robust = Moments(*(each.copy() for each in moments))
    for each, values in zip(robust, (centre, spread**2, reach), strict=True):
        each[suspects[wild]] = values[wild]
    return robust


def _suspects(X: Matrix, moments: Moments) -> Ints:
    _, variance, reach = moments
    usual = (
        1.0
        if issparse(X) or not len(reach)
        else min(1.0, np.sort(variance)[(len(reach) - 1) // 2] ** 0.5)
    )
    suspects = np.flatnonzero(reach > LARGE * usual)
    if issparse(X) or not len(suspects):
        return suspects
    glimpse = X[:: 1 + len(X) // GLIMPSE][:, suspects].astype(np.float64)
    usual_gaps = np.abs(np.diff(glimpse, axis=0)) > USUAL_GAP * np.sqrt(variance[suspects])
    return suspects[usual_gaps.sum(axis=0) < USUAL_SHARE * len(usual_gaps)]


def _bulk(columns: Matrix) -> tuple[Floats, Floats]:
    """Each column's centre and spread. The spread is infinite if it has only one value.

    Both are medians over the distinct values, so that a code for a missing value counts once.
    """
    (n_rows, width), counts = columns.shape, np.diff(columns.indptr)
    owners = np.repeat(np.arange(width), counts)
    places = np.arange(columns.nnz) - columns.indptr[owners]
    kept = places % (1 + counts // MOST_SORTED)[owners] == 0
    with_zeros = np.flatnonzero(counts < n_rows)
    owners = np.r_[owners[kept], with_zeros]
    values = np.r_[columns.data[kept], np.zeros(len(with_zeros))]
    centre = np.where(2 * counts > n_rows, _medians(owners, values, width), 0.0)
    distances = np.abs(values - centre[owners])
    return centre, _medians(owners[distances > 0], distances[distances > 0], width)


def _medians(owners: Ints, values: Floats, width: int) -> Floats:
    """The lower median of each owner's distinct values."""
    order = np.lexsort((values, owners))
    owners, values = owners[order], values[order]
    distinct = (np.diff(owners, prepend=-1) != 0) | (np.diff(values, prepend=np.inf) != 0)
    counts = np.bincount(owners[distinct], minlength=width)
    middles = np.cumsum(counts) - counts // 2 - 1
    return np.r_[values[distinct], np.inf][np.where(counts > 0, middles, -1)]
