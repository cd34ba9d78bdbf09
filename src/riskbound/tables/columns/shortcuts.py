"""What the rules would say of the plainest columns, found for thousands of columns at once."""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
import polars as pl

from riskbound.tables.parsing import cellwise
from riskbound.tables.parsing.date_text import may_be_date
from riskbound.tables.parsing.gaps import ROUTINE
from riskbound.tables.parsing.number_text import PLAIN_FRACTION, parse_either

_MOST_ROWS = 1000  # With more, a column is worth its own calls, and the rules take only a sample.
_EXACT = 2**53
PART_OF_A_VALUE = r"[-–\d]|[iI][nN][fF]"


class Plain(NamedTuple):
    numbers: dict[str, pl.Series]
    pointed: list[str]  # Those of them that show a decimal point.
    words: set[str]


def plain_columns(columns: Sequence[pl.Series], assumes_point: bool) -> Plain:
    """`columns` are trimmed text. `assumes_point` says that only a comma can put 1.234 in doubt."""
    if not columns or not 0 < len(columns[0]) <= _MOST_ROWS:
        return Plain({}, [], set())
    has_figures = cellwise.counts(lambda cells: cells.str.contains(PART_OF_A_VALUE), columns) > 0
    words = {each.name for each in compress(columns, ~has_figures)}
    if not (columns := list(compress(columns, has_figures))):
        return Plain({}, [], words)

    def matches(pattern: str) -> np.ndarray:
        return cellwise.counts(lambda cells: cells.str.contains(pattern), columns)

    x = cellwise.array(lambda cells: cells.cast(pl.Float64, strict=False), columns)
    n_numbers = (np.abs(x) < _EXACT).sum(axis=1)
    n_gaps = cellwise.counts(lambda cells: cells.is_in(ROUTINE).fill_null(True), columns)
    is_plain = (n_numbers > 0) & (n_numbers + n_gaps == x.shape[1])
    is_plain &= (matches("^0[0-9]") == 0) & (matches(r"\.[0-9]0$") * matches(r"\.[0-9]$") == 0)
    is_pointed = matches(PLAIN_FRACTION) > 0
    is_sure = assumes_point and not matches(",").any()
    is_plain &= is_pointed | (matches(r"\.") == 0) | (is_sure & (matches("^[^.]{3,}$") == 0))
    is_whole = ((x == np.floor(x)) | np.isnan(x)).all(axis=1)

    numbers = {}
    for j in np.flatnonzero(is_plain).tolist():
        values = pl.Series(columns[j].name, x[j], nan_to_null=bool(n_gaps[j]))
        numbers[values.name] = values.cast(pl.Int64) if is_whole[j] else values
    others = list(compress(columns, ~is_plain))
    words |= {x.name for x in compress(others, cellwise.counts(_may_be_values, others) == 0)}
    pointed = [each.name for each in compress(columns, is_plain & is_pointed)]
    return Plain(numbers, pointed, words)


def _may_be_values(cells: pl.Series) -> pl.Series:
    return parse_either(cells).is_not_null() | may_be_date(cells)
