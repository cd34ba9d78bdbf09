"""`read_table`."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import polars as pl

from riskbound.runtime.errors import InputError
from riskbound.tables.cells import as_numbers, likely_kind, settle_column, without_gaps
from riskbound.tables.date_text import parse_dates
from riskbound.tables.frames import as_text, require_plain
from riskbound.tables.header import looks_like_header
from riskbound.tables.layout import Layout
from riskbound.tables.matching import assign_roles
from riskbound.tables.notation import Notation
from riskbound.tables.notices import recording
from riskbound.tables.number_text import parse_numbers
from riskbound.tables.numeric import is_text
from riskbound.tables.opening import open_table
from riskbound.tables.options import ColumnRoles, DateOrder, DecimalMark, FileOptions, Quote
from riskbound.tables.source import Source, open_source
from riskbound.tables.svmlight import is_svmlight
from riskbound.tables.table import Table
from riskbound.tables.text import FilePath


def read_table(
    path: FilePath,
    *,
    sheet: str | int | None = None,
    separator: str | None = None,
    quote: Quote | None = None,
    encoding: str | None = None,
    skip: int | None = None,
    header: bool | None = None,
    decimal: DecimalMark | None = None,
    date_order: DateOrder | None = None,
    categorical: Iterable[str] | None = None,
    numeric: Iterable[str] | None = None,
    drop: Iterable[str] | None = None,
) -> pl.DataFrame:
    """Read a CSV, Parquet or xlsx file, as people really save them, into a Polars data frame.

    The format, compression, encoding, separator, decimal mark and header are found from the
    contents. Without a header the columns are named `column_1`, `column_2` and so on. Each column
    of text becomes integers, floats, dates or text, with null for missing values. Whatever is
    skipped or assumed is reported in a warning, and a row with too many or too few fields is
    refused with its line.

    Parameters
    ----------
    path : str or path
        "-" is standard input.
    sheet : str or int, optional
        A workbook's sheet: its name, or its position from 1.
    separator, encoding : str, optional
    skip : int, optional
        How many lines lie above the table.
    header : bool, optional
        Whether the table's first row names its columns.
    decimal : {"point", "comma"}, optional
        The decimal mark, where a column of numbers such as 1,234 does not show it.
    date_order : {"dmy", "mdy", "ymd"}, optional
        The order, where a column of dates such as 01/02/2024 does not show it.
    categorical, numeric, drop : list of str, optional
        Columns to read as categories, to read as numbers, and to leave out.
    """
    file_options = FileOptions(
        sheet=None if sheet is None else str(sheet),
        separator=separator,
        quote=quote,
        encoding=encoding,
        skip=skip,
        header=header,
        decimal=decimal,
        date_order=date_order,
    )
    roles = {"categorical": categorical, "numeric": numeric, "drop": drop}
    return _read(path, file_options, roles)[0]


def read_source(
    path: FilePath,
    file_options: FileOptions | None = None,
    columns: ColumnRoles | None = None,
) -> tuple[pl.DataFrame, Layout]:
    """`read_table` for a command, which also reports where the table came from."""
    return _read(path, file_options, (columns or ColumnRoles()).roles)


def _read(
    path: FilePath, options: FileOptions | None, wanted: dict[str, Iterable[str] | None]
) -> tuple[pl.DataFrame, Layout]:
    with recording() as notices, open_source(path, options) as source:
        if is_svmlight(source):
            raise InputError(
                f"{source.name} is an svmlight file, not a table. In Python, read it with "
                "sklearn.datasets.load_svmlight_file."
            )
        table = open_table(source, looks_like_header)
        cells = table.whole().cells
        roles = assign_roles(cells.columns, source.name, **wanted)
        reader = ColumnReader(table, cells)
        kept = (column for column in cells if roles.get(column.name) != "drop")
        typed = pl.DataFrame([reader.typed(column, roles.get(column.name)) for column in kept])
        return typed, replace(reader.layout(), notices=tuple(notices))


class ColumnReader:
    """Gives types to the columns of a table that has been read whole."""

    def __init__(self, table: Table, cells: pl.DataFrame) -> None:
        self._table, self._columns = table, tuple(cells.columns)
        self.kinds = {each.name: likely_kind(each) for each in cells if each.dtype == pl.String}
        numbers, dates = (
            {name: name for name, its in self.kinds.items() if its == kind}
            for kind in ("number", "date")
        )
        self.notation = Notation(table, lambda: [cells], numbers, dates, Layout())

    def values(self, cells: pl.Series) -> pl.Series | None:
        """Numbers or dates, with null for every other cell; None for a column of words."""
        if (kind := self.kinds.get(cells.name)) == "number":
            return parse_numbers(cells, self.notation.decimal_comma(cells))
        return parse_dates(cells, self.notation.date_order(cells)) if kind == "date" else None

    def numbers(self, cells: pl.Series) -> pl.Series:
        """A column that must be numeric."""
        if not is_text(cells):
            return require_plain(cells).cast(pl.Float64, strict=False)
        cells = cells.cast(pl.String)
        return as_numbers(cells, self.notation.decimal_comma(cells))

    def typed(self, cells: pl.Series, role: str | None) -> pl.Series:
        if role == "numeric":
            return self.numbers(cells)
        if role == "categorical":
            return without_gaps(as_text(require_plain(cells))).cast(pl.Categorical)
        if cells.dtype != pl.String:
            return cells
        values = self.values(cells)
        return without_gaps(cells) if values is None else settle_column(cells, values)

    def layout(self) -> Layout:
        return replace(
            layout_of(self._table.source),
            columns=self._columns,
            separator=self._table.separator,
            decimal_commas=self.notation.remembered_marks(),
            date_orders=self.notation.date_orders,
        )


def layout_of(source: Source) -> Layout:
    return Layout(source=Path(source.name).name, sha256=source.sha256)
