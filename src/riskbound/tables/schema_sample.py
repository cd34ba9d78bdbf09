"""A small table from which to learn the schema of one in partitions.

It is a uniform sample and the edge cases, which are rare but decide an encoding: each column's
least and greatest value, a gap, and each level.
"""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from riskbound.design.parts import Parts
from riskbound.design.pieces import require_same_columns, stack, take
from riskbound.runtime.arrays import Ints
from riskbound.runtime.errors import InputError

MOST_SAMPLED_ROWS, SAMPLED_CELLS = 100_000, 2**22
_FEWEST_SAMPLED_ROWS = 2000
_MOST_LEVELS = 300  # A column with more in one partition is left to the sample.
_HEAD = 1000  # Rows, which show at little cost that most columns of numbers have no levels.


def sample_size(width: int) -> int:
    return int(np.clip(SAMPLED_CELLS // width, _FEWEST_SAMPLED_ROWS, MOST_SAMPLED_ROWS))


def schema_sample(
    tables: Parts, labels: Parts | None, size: int, copies: int
) -> tuple[pl.DataFrame, Any]:
    """A uniform sample of Polars frames, followed by edge cases. The labels are the sample's."""
    summarise = partial(_sample_and_edges, copies)
    found = tables.map(summarise, labels, tables.drawn(size))
    (sample, y), edges = found.fold(partial(_joined, copies))
    return joined_tables(sample, edges), y


def edge_rows(table: pl.DataFrame, copies: int = 1) -> Ints:
    """Up to `copies` rows for each level."""
    rows = [row for column in table for row in _edges(column, copies)]
    return np.unique(np.array(rows, np.intp))


def joined_tables(first: pl.DataFrame, second: pl.DataFrame) -> pl.DataFrame:
    """Categories stay declared only if both tables declare the same."""
    require_same_columns(first.columns, second.columns, "A later partition")
    pairs = zip(first, second, strict=True)
    loose = [a.name for a, b in pairs if a.dtype != b.dtype and pl.Enum in (a.dtype, b.dtype)]
    tables = [each.with_columns(pl.col(loose).cast(pl.String)) for each in (first, second)]
    try:
        return stack(tables)
    except pl.exceptions.PolarsError as error:
        raise InputError(f"The partitions give a column different types: {error}") from None


def _edges(column: pl.Series, copies: int) -> Iterable[int]:
    if column.dtype.is_float():
        column = column.fill_nan(None)
    yield from column.is_null().arg_true()[:1]
    if not column.count():
        return
    if column.dtype.is_numeric() or column.dtype.is_temporal():
        yield from (row for row in (column.arg_min(), column.arg_max()) if row is not None)
    if column[:_HEAD].n_unique() <= _MOST_LEVELS and column.n_unique() <= _MOST_LEVELS:
        places = pl.DataFrame({"level": column}).with_row_index("row")
        yield from places.group_by("level").head(copies)["row"]


def _sample_and_edges(
    copies: int, table: pl.DataFrame, y: Any, rows: Ints
) -> tuple[Any, pl.DataFrame]:
    return take((table, y), rows), table[np.setdiff1d(edge_rows(table, copies), rows)]


def _joined(copies: int, left: Any, right: Any) -> tuple[Any, pl.DataFrame]:
    (tables, labels), edges = zip(left[0], right[0], strict=True), (left[1], right[1])
    both = joined_tables(*edges)
    return (joined_tables(*tables), stack(labels)), both[edge_rows(both, copies)]
