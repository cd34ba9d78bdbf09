"""Decide whether a table's first row names its columns, and give every column a name."""

import re
from collections import Counter
from collections.abc import Sequence

import polars as pl

from riskbound.runtime.notices import listed, notify
from riskbound.tables.io.records import is_figure
from riskbound.tables.parsing.date_text import needs_order, parse_dates
from riskbound.tables.parsing.gaps import GAPS, is_gap_among_values, without_gaps
from riskbound.tables.parsing.number_text import parse_either

_COLUMNS_AT_EACH_END = 100  # Of a wider table, only these are looked at.
_FEWEST_ROWS_BELOW = 3
_MOST_SUBHEADINGS = 3
_ROWS_A_LEVEL = 5  # With as many, a column's first rows show all its usual levels.
_UNIT = re.compile(r"(1/)?\D{1,20}[-^]?[23]?[)\]]?")
_AMOUNT = re.compile(r"(\w+ )?\d+ ?\w*")  # A slip among numbers, such as "about 5".
_NO_UNIT = re.compile(r"-|[(\[].*[)\]]")
_QUALTRICS = re.compile(r"""\{["']ImportId["']:""")


def looks_like_header(rows: Sequence[Sequence[str]]) -> bool | None:
    """Whether the first of these rows differs in kind from the others; None if nothing shows."""
    if _are_pandas_names(rows):
        return True
    rows = _corner(rows)
    width = len(rows[0])
    cells = without_gaps(pl.Series([cell for row in rows for cell in row], dtype=pl.String))
    is_value = parse_either(cells).is_not_null()
    is_date = parse_dates(cells).is_not_null() | needs_order(cells).fill_null(False)
    texts, values, dates = (
        each.to_numpy().reshape(-1, width) for each in (cells, is_value | is_date, is_date)
    )
    if len(rows) > 1:  # A date may name a column of numbers.
        values = values.copy()
        values[0] &= ~dates[0] | dates[1:].any(axis=0) | ~values[1:].any(axis=0)

    over_values = novel = recurring = 0
    for (first, *below), is_number in zip(texts.T, values.T, strict=True):
        if first is None or is_number[0]:
            continue
        counts = Counter(cell for cell in below if cell is not None)
        if is_number[1:].sum() > counts.total() / 2:
            over_values += 1
        elif first in counts:
            recurring += 1
        elif counts.total() >= _ROWS_A_LEVEL * len(counts) > 0:
            novel += 1

    if not values[0].any():
        if over_values or novel > recurring:
            return True
        return False if recurring > width / 3 else None
    return over_values + novel > recurring


def _corner(rows: Sequence[Sequence[str]]) -> Sequence[Sequence[str]]:
    if len(rows[0]) <= 2 * (n := _COLUMNS_AT_EACH_END):
        return rows
    return [[*row[:n], *row[-n:]] for row in rows]


def _are_pandas_names(rows: Sequence[Sequence[str]]) -> bool:
    """0, 1, 2 and so on. So few may also be data, unless one does not belong in its column."""
    names = list(rows[0][rows[0][0] == "" :])  # The index has no name.
    if len(names) < 2 or names != [str(j) for j in range(len(names))]:
        return False
    if len(names) > 3 or rows[0][0] == "":
        return True
    for name, *below in zip(*rows, strict=True):
        filled = [cell for cell in below if cell not in GAPS]
        is_novel = name not in filled and len(filled) >= _ROWS_A_LEVEL * len(set(filled))
        if filled and (is_novel or not any(cell.lstrip("-").isdecimal() for cell in filled)):
            return True
    return False


def count_subheadings(header: Sequence[str], rows: Sequence[Sequence[str]]) -> int:
    """How many of the rows below the names describe the columns, with units or with questions."""
    for index, row in enumerate(rows[:_MOST_SUBHEADINGS]):
        if _QUALTRICS.match(row[0]):
            return index + 1
    (header, *rows), count = _corner([header, *rows]), 0
    while count < _MOST_SUBHEADINGS and _describes(header, rows[count:]):
        count += 1
    return count


def _describes(header: Sequence[str], rows: Sequence[Sequence[str]]) -> bool:
    """Whether the first row has words over the numbers, and nothing that a case would have."""
    if len(rows) <= _FEWEST_ROWS_BELOW or any(map(is_figure, rows[0])):
        return False
    over_figures, novel = [], 0
    for name, first, *below in zip(header, *rows, strict=True):
        filled = [cell for cell in below if cell not in GAPS]
        if first in GAPS or first == name or not filled:  # A name may be merged over two rows.
            continue
        if filled.count(first) > 0 and not _NO_UNIT.fullmatch(first):
            return False
        if sum(map(is_figure, filled)) >= max(len(filled) - _MOST_SUBHEADINGS, len(filled) * 0.6):
            over_figures.append(first)
        elif len(filled) >= _ROWS_A_LEVEL * len(set(filled)):
            novel += 1
        elif _UNIT.fullmatch(first) and not _NO_UNIT.fullmatch(first) and " " not in first:
            return False  # It may be the first case's name.
    has_words = any(not (is_gap_among_values(x) or _AMOUNT.fullmatch(x)) for x in over_figures)
    has_question = any(cell.endswith("?") or cell.count(" ") > 1 for cell in rows[0])
    if has_words or (has_question and novel > 1):
        return len(over_figures) + novel >= 2
    lacks_units = len(over_figures) > 1 and all(map(_NO_UNIT.fullmatch, filter(None, rows[0])))
    return lacks_units or novel >= 3


def position_name(index: int) -> str:
    return f"column_{index + 1}"


def column_names(header: Sequence[str], source: str) -> list[str]:
    """Trimmed and distinct names. A blank one is replaced by the column's position."""
    wanted = [cell.strip() or position_name(index) for index, cell in enumerate(header)]
    # Polars would take ^these$ and * for patterns.
    wanted = [name + "_" if re.fullmatch(r"\^.*\$|\*", name, re.S) else name for name in wanted]
    reserved = set(wanted)
    names: dict[str, str] = {}
    for original in wanted:
        name, copy = original, 1
        while name in names or (copy > 1 and name in reserved):
            copy += 1
            name = f"{original}_{copy}"
        names[name] = original
    if renamed := [name for name, original in names.items() if name != original]:
        notify(f"{source} repeats column names; the repeats are now {listed(renamed)}.")
    return list(names)
