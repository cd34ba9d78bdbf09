"""What kind of column some text is. `docs/tables.md` has the same table.

`fit`, `logit`, `read_table` and `TableEncoder` all go by it, through `ColumnReader`.
"""

import re
from collections.abc import Callable
from typing import Literal, NamedTuple, get_args

import polars as pl

from riskbound.tables.columns.shortcuts import PART_OF_A_VALUE
from riskbound.tables.options import DateOrder
from riskbound.tables.parsing.date_text import parse_dates, parse_times
from riskbound.tables.parsing.gaps import are_gaps_among_values
from riskbound.tables.parsing.number_text import LIMIT, parse_numbers, sample

Kind = Literal["number", "date", "time", "text"]

MOST_LEVELS = 10  # With no more distinct values than this, numbers may as well be categories.
_PADDED_SHARE = 0.05
_MOST_CODES = 20
_CODE_NAME = re.compile("icd|code|diag|section|version", re.I)


def are_padded(cells: pl.Series) -> bool:
    """Postcodes seldom begin with 0, but they all have one length."""
    padded = int(cells.str.contains("^0[0-9]+$").sum())
    return padded > _PADDED_SHARE * len(cells) or (
        padded > 0 and cells.str.len_bytes().n_unique() == 1
    )


def are_sections(cells: pl.Series) -> bool:
    """3.10 is a tenth section if 3.1 occurs too. Amounts would also be padded as 3.50 or 3.00."""
    if not len(tenths := cells.filter(cells.str.ends_with(".10"))):
        return False
    has_twins = cells.is_in(tenths.str.strip_suffix("0").implode()).any()
    return has_twins and cells.str.contains(r"^[0-9]+(\.(0|[1-9]|[1-9][1-9]|[1-3]0))?$").all()


def twin_spellings(cells: pl.Series) -> tuple[str, str] | None:
    """Such as 250.0 and 250.00, both repeated among few values: two codes, or one amount."""
    some = sample(cells).drop_nulls()
    if not len(padded := some.filter(some.str.contains(r"^[0-9]+\.[0-9]0$"))):
        return None
    if some.n_unique() > min(_MOST_CODES, len(some) / 3) and not _CODE_NAME.search(cells.name):
        return None
    repeated = set(some.filter(some.is_duplicated()))
    return next(((x[:-1], x) for x in padded if x in repeated and x[:-1] in repeated), None)


def _are_bands(cells: pl.Series) -> bool:
    return cells.str.contains(LIMIT).any() and cells.n_unique() <= MOST_LEVELS


def _are_numbers(cells: pl.Series) -> bool:
    return any(_are_most(parse_numbers(cells, comma)) for comma in (False, True))


def _are_dates(cells: pl.Series) -> bool:
    return any(_are_most(parse_dates(cells, order)) for order in get_args(DateOrder))


def _are_times(cells: pl.Series) -> bool:
    return _are_most(parse_times(cells)) and cells.n_unique() > MOST_LEVELS


def _are_most(values: pl.Series) -> bool:
    return values.count() >= max(1, len(values) / 2)


class Rule(NamedTuple):
    name: str
    holds: Callable[[pl.Series], bool]  # Of a sample of the cells that are no gaps.
    kind: Kind


RULES = (  # The first that holds decides.
    Rule("Codes with leading zeros", are_padded, "text"),
    Rule("Section numbers", are_sections, "text"),
    Rule("Bands", _are_bands, "text"),
    Rule("Numbers", _are_numbers, "number"),
    Rule("Dates", _are_dates, "date"),
    Rule("Times of day", _are_times, "time"),
    Rule("Anything else", lambda _: True, "text"),
)


def kind_of(cells: pl.Series) -> Kind:
    """`cells` are trimmed text."""
    filled = _filled(sample(cells.filter(cells != "")))
    if filled.is_empty():  # The sample may have met only gaps.
        filled = sample(_filled(cells))
    if not filled.str.contains(PART_OF_A_VALUE).any():  # Each parser would take longer to say so.
        return "text"
    return next(rule.kind for rule in RULES if rule.holds(filled))


def _filled(cells: pl.Series) -> pl.Series:
    return cells.filter(~are_gaps_among_values(cells))
