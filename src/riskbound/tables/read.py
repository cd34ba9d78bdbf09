"""`read_table`."""

from collections.abc import Iterable
from dataclasses import replace

import polars as pl

from riskbound.runtime.errors import InputError
from riskbound.runtime.notices import recording
from riskbound.tables.columns.reader import ColumnReader
from riskbound.tables.io.chunk import Chunk
from riskbound.tables.io.header import looks_like_header
from riskbound.tables.io.opening import open_table
from riskbound.tables.io.source import Expected, FileSource, open_source
from riskbound.tables.io.svmlight import is_svmlight
from riskbound.tables.io.table import FileTable
from riskbound.tables.io.text import FilePath
from riskbound.tables.layout import Layout
from riskbound.tables.options import (
    ColumnRoles,
    DateOrder,
    DecimalMark,
    FileOptions,
    MissingValues,
    Quote,
)
from riskbound.tables.parsing.gaps import Declared, entries
from riskbound.tables.parsing.matching import assign_roles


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
    last_year: int | None = None,
    missing: MissingValues = None,
    categorical: Iterable[str] | None = None,
    numeric: Iterable[str] | None = None,
    drop: Iterable[str] | None = None,
) -> pl.DataFrame:
    """Read a CSV, Parquet, xlsx, ARFF, Stata, SPSS or SAS file into a Polars data frame.

    The format, compression, encoding, separator, decimal mark and header are found from the
    contents. Without a header the columns are named `column_1`, `column_2` and so on. Each column
    of text becomes integers, floats, dates or text, with null for missing values. Whatever is
    skipped or assumed is reported in a warning, and a row with too many or too few fields is
    refused with its line.

    Parameters
    ----------
    path : str or path
        "-" is standard input. A folder or a pattern stands for its files.
    sheet : str or int, optional
        A workbook's sheet: its name, or its position from 1. In a zip archive, a file's name.
    separator, encoding : str, optional
    quote : {"double", "single", "none"}, optional
        The quotation mark around fields.
    skip : int, optional
        How many lines lie above the table.
    header : bool, optional
        Whether the table's first row names its columns.
    decimal : {"point", "comma"}, optional
        The decimal mark, where a column of numbers such as 1,234 does not show it.
    date_order : {"dmy", "mdy", "ymd"}, optional
        The order, where a column of dates such as 01/02/2024 does not show it.
    last_year : int, optional
        The latest year that a two-digit year can mean.
    missing : list, optional
        Values that stand for a gap, such as -999, or "age=99" for one column. By default such
        codes are recognised; "none" says that there are none.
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
        last_year=last_year,
        missing=list(entries(missing)),
    )
    with open_source(path, file_options) as source:
        reader, _, roles = _read(source, categorical=categorical, numeric=numeric, drop=drop)
        return pl.DataFrame(
            [reader.without_codes(reader.typed(*each))[0] for each in roles.items()]
        )


def read_for_formula(
    path: FilePath, named: set[str], options: FileOptions, roles: ColumnRoles
) -> tuple[pl.DataFrame, Layout]:
    """Only the `named` columns get a type, so that no doubt about another stops the fit.

    A dot names them all.
    """
    with recording() as notices, open_source(path, options) as source:
        source.expected = Expected(named - {"."})
        reader, cells, given = _read(source, **roles.roles)
        columns = [
            reader.typed(name, role) if named & {".", name} else cells[name]
            for name, role in given.items()
        ]
        layout = replace(reader.layout(), columns=tuple(cells.columns), notices=tuple(notices))
        return pl.DataFrame(columns), layout


def read_whole(table: FileTable) -> tuple[Chunk, Declared]:
    """All the rows, and what the user has declared to be missing in them."""
    declared = Declared.of(table.source.options.missing, table.columns)
    return table.whole(list(filter(declared.keeps_markers, table.columns))), declared


def _read(
    source: FileSource, **roles: Iterable[str] | None
) -> tuple[ColumnReader, pl.DataFrame, dict[str, str | None]]:
    """Also the cells as they are written, and the role of each column that is not dropped."""
    if is_svmlight(source):
        raise InputError(
            f"{source.name} is an svmlight file, not a table. In Python, read it with "
            "sklearn.datasets.load_svmlight_file."
        )
    rows, declared = read_whole(table := open_table(source, looks_like_header))
    given = assign_roles(rows.cells.columns, source.name, **roles)
    kept = {name: given.get(name) for name in rows.cells.columns if given.get(name) != "drop"}
    return ColumnReader(rows.cells, source.options, declared, table), rows.cells, kept
