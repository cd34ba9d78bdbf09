"""Put the encoded columns side by side, as a dense or a sparse matrix."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np
import polars as pl
from scipy import sparse

from riskbound.runtime.arrays import Matrix
from riskbound.tables.drift import Drifts
from riskbound.tables.encoding.categorical import CategoryColumn
from riskbound.tables.encoding.numeric import NumberColumn, encode_numbers
from riskbound.tables.encoding.text import TextColumn
from riskbound.tables.parsing import cellwise

Encoding = NumberColumn | CategoryColumn | TextColumn

# Dense solvers are quicker unless a matrix is both wide and mostly zeros.
_WIDE = 200
_SPARSE_SHARE = 0.1


def is_wide(encodings: Sequence[Encoding]) -> bool:
    if any(isinstance(each, TextColumn) for each in encodings):
        return True
    width = sum(len(each.features) for each in encodings)
    return width > max(_WIDE, sum(map(_slots, encodings)) / _SPARSE_SHARE)


def encode_table(
    encodings: Sequence[Encoding],
    columns: Sequence[pl.Series],
    is_sparse: bool,
    drifts: Drifts,
) -> Matrix:
    parts: list[Matrix] = []
    for is_text, run in groupby(zip(encodings, columns, drifts, strict=True), _is_text):
        own, cells, watchers = zip(*run, strict=True)
        if is_text:
            parts += map(TextColumn.encode, own, cells)
        else:
            parts.append(_encode_cells(own, cells, is_sparse, watchers))
    return parts[0] if len(parts) == 1 else sparse.hstack(parts, format="csr")


def _is_text(column: tuple[Encoding, pl.Series, object]) -> bool:
    return isinstance(column[0], TextColumn)


def _encode_cells(
    encodings: Sequence[Encoding], columns: Sequence[pl.Series], is_sparse: bool, drifts: Drifts
) -> Matrix:
    """A sparse matrix is first filled as a dense one, with one slot for each category."""
    n_rows, edges = len(columns[0]), np.cumsum([0, *(len(each.features) for each in encodings)])
    starts = np.cumsum([0, *map(_slots, encodings)]) if is_sparse else edges
    values = np.zeros((n_rows, starts[-1]))

    numbers = [(j, each) for j, each in enumerate(encodings) if isinstance(each, NumberColumn)]
    for group in cellwise.groups(numbers, n_rows):
        places, own = zip(*group, strict=True)
        encoded, gaps = encode_numbers(
            own, [columns[j] for j in places], [drifts[j] for j in places]
        )
        slots, is_marked = starts[list(places)], np.array([each.is_marked for each in own])
        values[:, slots], values[:, slots[is_marked] + 1] = encoded.T, gaps[is_marked].T

    first_features = np.arange(starts[-1]) + np.repeat((edges - starts)[:-1], np.diff(starts))
    features = np.tile(first_features.astype(np.int32), (n_rows * is_sparse, 1))
    for j, each in enumerate(encodings):
        if isinstance(each, CategoryColumn):
            codes = each.codes(columns[j], drifts[j])
            if is_sparse:
                values[:, starts[j]], features[:, starts[j]] = codes >= 0, edges[j] + codes.clip(0)
            else:
                rows = np.flatnonzero(codes >= 0)
                values[rows, starts[j] + codes[rows]] = 1.0
    if not is_sparse:
        return values
    row_starts = np.arange(n_rows + 1) * starts[-1]
    matrix = sparse.csr_matrix((values.ravel(), features.ravel(), row_starts), (n_rows, edges[-1]))
    matrix.eliminate_zeros()
    return matrix


def _slots(encoding: Encoding) -> int:
    """How many of a column's features may differ from 0 in one row."""
    return 1 if isinstance(encoding, CategoryColumn) else len(encoding.features)
