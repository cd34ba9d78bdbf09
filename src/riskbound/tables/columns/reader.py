"""Give types to the columns of a table that is in memory."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import polars as pl

from riskbound.runtime.errors import InputError
from riskbound.runtime.notices import counted, listed, notify
from riskbound.tables.columns.cells import (
    are_slips,
    report_strays,
    report_unread,
    stray_cells,
    truth_values,
)
from riskbound.tables.columns.notation import Notation
from riskbound.tables.columns.rules import Kind, kind_of, twin_spellings
from riskbound.tables.columns.shortcuts import plain_columns
from riskbound.tables.io.frames import as_text, is_text, narrowed, require_plain
from riskbound.tables.io.table import FileTable
from riskbound.tables.layout import Layout
from riskbound.tables.options import FileOptions
from riskbound.tables.parsing import cellwise
from riskbound.tables.parsing.codes import find_codes
from riskbound.tables.parsing.date_text import parse_dates, parse_times
from riskbound.tables.parsing.gaps import GAPS, MARKERS, SYMBOLS, Declared, without_gaps
from riskbound.tables.parsing.matching import are_truth_values
from riskbound.tables.parsing.number_text import LIMIT, currencies, parse_numbers

_MOST_TRUTH_SPELLINGS = 20


class ColumnReader:
    """Columns are asked for by name. `table` is the file that they came from, if any."""

    def __init__(
        self,
        columns: Iterable[pl.Series],
        options: FileOptions,
        declared: Declared,
        table: FileTable | None = None,
    ) -> None:
        self.declared, self._table = declared, table
        self._columns = {each.name: declared.emptied(each) for each in columns}
        texts = [each for each in self._columns.values() if each.dtype == pl.String]
        if table is None:
            texts = cellwise.mapped(lambda cells: cells.str.strip_chars(), texts)
            self._columns |= {each.name: each for each in texts}
        assumes_point = options.decimal != "comma" and (table is None or table.separator != ";")
        self._plain = plain = plain_columns(texts, assumes_point)
        self._words = {
            each.name: each
            for each in cellwise.mapped(
                _without_symbols, [x for x in texts if x.name in plain.words]
            )
        }
        texts = [x for x in texts if x.name not in plain.numbers and x.name not in plain.words]
        self._kinds: dict[str, Kind] = {each.name: kind_of(each) for each in texts}
        numbers, dates = (
            {name: name for name, its in self._kinds.items() if its == kind}
            for kind in ("number", "date")
        )
        frames = [pl.DataFrame(texts)]
        self.notation = Notation(options, table, lambda: frames, numbers, dates, Layout())
        self.notation.note_plain(plain.numbers, plain.pointed)

    def cells(self, name: str) -> pl.Series:
        """As they were given, without the declared gaps."""
        return self._columns[name]

    def holds_numbers(self, name: str) -> bool:
        return name in self._plain.numbers or self._kinds.get(name) == "number"

    def typed(self, name: str, role: str | None = None, *, doubts_stay: bool = False) -> pl.Series:
        """Integers, floats, dates, times or trimmed text, with null for gaps. Codes stay.

        With `doubts_stay`, a column with stray text stays as it is, for a part of it to decide.
        """
        cells = self._columns[name]
        if role == "numeric":
            return self.numbers(name)
        if role == "categorical":
            return as_words(as_text(require_plain(cells))).cast(pl.Categorical)
        if name in self._plain.numbers:
            return self._plain.numbers[name]
        if cells.dtype != pl.String:
            return narrowed(cells) if cells.dtype == pl.Decimal else cells
        if (values := self.values(name)) is None:
            return as_words(cells) if name not in self._words else _among_truths(self._words[name])
        if len(strays := stray_cells(cells, values)) and doubts_stay:
            return cells
        if not are_slips(strays, values):
            report_strays(strays, values)
            return as_words(cells)
        report_unread(cells, values)
        if values.dtype.is_float():
            _check_amounts(cells)
        return _narrowed(cells, values)

    def values(self, name: str) -> pl.Series | None:
        """Numbers, dates or times, with null for every other cell; None for a column of words."""
        cells, kind = self._columns[name], self._kinds.get(name)
        if name in self._plain.numbers:
            return self._plain.numbers[name].cast(pl.Float64)
        if kind == "number":
            return parse_numbers(cells, self.notation.decimal_comma(cells))
        if kind == "date":
            order = self.notation.date_order(cells)
            return parse_dates(cells, order, self.notation.last_year(cells, order))
        return parse_times(cells) if kind == "time" else None

    def numbers(self, name: str) -> pl.Series:
        """A column that the user says holds numbers. Whatever else it holds is missing."""
        if not is_text(cells := self._columns[name]):
            return require_plain(cells).cast(pl.Float64, strict=False)
        cells = cells.cast(pl.String).str.strip_chars()
        values = parse_numbers(cells, self.notation.decimal_comma(cells))
        if not values.count():
            values = truth_values(cells)
        if not values.count() and len(strays := stray_cells(cells, values)):
            raise InputError(
                f"Column {name!r} cannot be numeric: it holds no plain number, only text such "
                f"as {listed(strays[:1])}."
            )
        report_unread(cells, values)
        return values

    def without_codes(self, column: pl.Series) -> tuple[pl.Series, tuple[float, ...]]:
        """A typed column with null for each code such as -999, and those codes."""
        if not column.dtype.is_numeric():
            return column, ()
        if self.declared.speaks_of(column.name):
            return self.declared.emptied(column), self.declared.numbers(column.name)
        x = np.asarray(column.cast(pl.Float64).to_numpy())
        if not (codes := find_codes(x)):
            return column, ()
        rows = np.isin(x, codes)
        notify(
            f"Column {column.name!r} has {listed(f'{code:.10g}' for code in codes)} in "
            f"{counted(int(rows.sum()), 'row')}, far from its other values, which is read as "
            f"missing. If it is a real value, give --missing {f'{column.name}=none'!r}."
        )
        return column.clone().scatter(np.flatnonzero(rows), None), codes

    def layout(self) -> Layout:
        """What a later file needs, to be read as this one was."""
        assert self._table is not None
        return replace(
            self._table.source.layout(),
            separator=self._table.separator,
            decimal_commas=self.notation.remembered_marks(),
            date_orders=self.notation.date_orders,
        )


def typed(cells: pl.Series, options: FileOptions | None = None) -> pl.Series:
    """One column by itself."""
    return ColumnReader([cells], options or FileOptions(), Declared()).typed(cells.name)


def as_words(cells: pl.Series) -> pl.Series:
    """Trimmed text with null for gaps. A marker such as NA that has come this far is a word."""
    return _among_truths(_without_symbols(cells))


def _without_symbols(cells: pl.Series) -> pl.Series:
    return without_gaps(cells, SYMBOLS)


def _among_truths(words: pl.Series) -> pl.Series:
    """Beside yes and no, NA is no level."""
    distinct = set(words.to_list() if len(words) < 1000 else words.unique()[:_MOST_TRUTH_SPELLINGS])
    if distinct.isdisjoint(MARKERS) or not are_truth_values(distinct - {None, *MARKERS}):
        return words
    return without_gaps(words, GAPS)


def _check_amounts(cells: pl.Series) -> None:
    if twins := twin_spellings(cells):
        raise InputError(
            f"Column {cells.name!r} has both {twins[0]} and {twins[1]}, which may be two codes or "
            "one number. Name it with --categorical or --numeric."
        )
    if not len(odd := cells.filter(cells.cast(pl.Float64, strict=False).is_null() & (cells != ""))):
        return
    if len(found := currencies(odd)) > 1:
        raise InputError(
            f"Column {cells.name!r} holds amounts in {listed(found)}, which cannot be compared. "
            "Convert them to one currency, or name the column with --numeric or --drop."
        )
    if len(limits := odd.filter(odd.str.contains(LIMIT))):
        notify(
            f"Column {cells.name!r} has a limit such as {listed(limits[:1])} in "
            f"{counted(len(limits), 'row')}. Each is read as the limit itself."
        )


def _narrowed(cells: pl.Series, values: pl.Series) -> pl.Series:
    """Integers or whole days, where the cells hold nothing finer."""
    if values.dtype == pl.Datetime:
        return values.dt.date() if (values == values.dt.truncate("1d")).all() else values
    if values.dtype == pl.Time:
        return values
    exact = cells.cast(pl.Int64, strict=False)  # A float drops long digits.
    return exact if exact.count() == values.count() else narrowed(values)
