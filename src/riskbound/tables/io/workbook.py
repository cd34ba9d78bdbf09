"""Excel workbooks. A sheet becomes text, and is then read as its CSV file would be."""

import zipfile
import zlib
from collections.abc import Iterator
from datetime import datetime
from itertools import islice
from xml.etree import ElementTree

import fastexcel
import polars as pl

from riskbound.runtime.errors import InputError
from riskbound.runtime.notices import listed, notify, recording
from riskbound.tables.io.chunk import Chunk
from riskbound.tables.io.outline import HEAD_RECORDS, HeaderTest, Outline, find_outline, is_blank
from riskbound.tables.io.records import is_figure
from riskbound.tables.io.sheet_xml import Geometry, geometry, sheet_parts
from riskbound.tables.io.source import Expected, FileSource
from riskbound.tables.io.table import FileTable
from riskbound.tables.parsing import cellwise
from riskbound.tables.parsing.date_text import MICROSECONDS_A_DAY
from riskbound.tables.parsing.matching import by_name_or_position, match_names

_DAY_ZERO = "1899-12-31 "  # A time of day is a date with this day.
_SHORT_SHEET, _MUCH_LONGER = 50, 5
_DAMAGE = (
    fastexcel.FastExcelError,
    zipfile.BadZipFile,
    zlib.error,
    ElementTree.ParseError,
    KeyError,
)


def open_workbook(source: FileSource, is_header: HeaderTest) -> FileTable:
    try:
        source.sheet, cells = _Book(source, is_header).chosen_sheet()
    except _DAMAGE:
        raise InputError(
            f"{source.name} is not an Excel workbook that can be read: it is another kind of "
            "archive, or damaged, or has a password. Save it again as xlsx or CSV."
        ) from None
    if cells.is_empty():
        raise InputError(f"The sheet {source.sheet!r} of {source.name} is empty. Give --sheet.")
    outline = _outline(cells, source, is_header)
    cells.columns = outline.columns
    body = Chunk.numbered(cells).slice(outline.first_line - 1)
    body = Chunk(_with_times(body.cells, source.expected), body.lines)
    return FileTable(source, outline, None, lambda _: [body], lambda: cells.height)


def _outline(cells: pl.DataFrame, source: FileSource, is_header: HeaderTest) -> Outline:
    numbered = islice(enumerate(map(list, cells.iter_rows()), 1), source.options.skip or 0, None)
    head = list(islice((each for each in numbered if not is_blank(each[1])), HEAD_RECORDS))
    # A line break in a cell is no new row here, as it is a new line in a CSV file.
    head = [(line, [cell.replace("\n", " ") for cell in row]) for line, row in head]
    return find_outline(head, source.name, source.options, is_header)


class _Book:
    def __init__(self, source: FileSource, is_header: HeaderTest) -> None:
        self._source, self._is_header, self._parts = source, is_header, sheet_parts(source)
        # Given a path, the reader would decide the kind of file by its ending.
        self._reader = fastexcel.read_excel(source.path.read_bytes())
        self._names = self._reader.sheet_names

    def chosen_sheet(self) -> tuple[str, pl.DataFrame]:
        source, names = self._source, self._names
        if (wanted := source.options.sheet) is not None:
            if not (name := by_name_or_position(wanted, names)):
                sheets = listed(names, 12)
                raise InputError(f"{source.name} has no sheet {wanted!r}. Its sheets are {sheets}.")
            return name, self._load(name)[0]
        if len(names) == 1:
            return names[0], self._load(names[0])[0]
        best = None
        for rank, name, cells in self._tables():
            if (
                best is None
                or rank > best[0]
                or (rank == best[0] and self._sums_up(best[2], cells))
            ):
                best = rank, name, cells
            if all(best[0]) and (best[2].height > _SHORT_SHEET or best[1] == source.expected.sheet):
                break
        name, cells = best[1:] if best else (names[0], self._load(names[0])[0])
        others = listed(each for each in names if each != name)
        notify(f"{source.name}: read the sheet {name!r}. For {others}, give --sheet.")
        return name, cells

    def _sums_up(self, sheet: pl.DataFrame, other: pl.DataFrame) -> bool:
        """As a pivot table does. New rows for a model may well be few."""
        is_scored = self._source.expected.numbers or self._source.expected.words
        return not is_scored and sheet.height <= min(_SHORT_SHEET, other.height / _MUCH_LONGER)

    def _tables(self) -> Iterator[tuple[tuple[bool, bool], str, pl.DataFrame]]:
        """Each sheet that may be the table, with whether it has the expected columns, and numbers.

        A cover or a list of the variables has neither.
        """
        expected = self._source.expected
        wanted = [name for name in expected.columns if not name.isdecimal()]
        for name in sorted(self._names, key=lambda name: name != expected.sheet):
            cells, is_visible = self._load(name)
            if cells.width < 2 or not (is_visible or name == expected.sheet):
                continue
            try:
                with recording(quietly=True):
                    outline = _outline(cells, self._source, self._is_header)
            except InputError:
                continue
            has_columns = all(match_names(wanted, outline.columns))
            has_figures = (
                sum(any(map(is_figure, row)) for row in outline.head) > len(outline.head) / 2
            )
            is_long = len(outline.head) >= HEAD_RECORDS / 4
            yield (has_columns, has_figures or is_long or name == expected.sheet), name, cells

    def _load(self, name: str) -> tuple[pl.DataFrame, bool]:
        """The cells as text, and whether the sheet is visible."""
        shape = geometry(self._source, name, self._parts[name]) if name in self._parts else None
        text, numbers = (
            self._reader.load_sheet(name, header_row=None, skip_rows=0, dtypes=kind)
            for kind in ("string", "float")
        )
        if not text.width or not text.height:
            return pl.DataFrame(), False
        columns = _in_full(text.to_polars().get_columns(), numbers.to_polars().get_columns())
        columns = _unmerged(columns, shape) if shape else columns
        return pl.DataFrame(columns), text.visible == "visible"


def _in_full(texts: list[pl.Series], numbers: list[pl.Series]) -> list[pl.Series]:
    """The reader's own text for a number has only nine decimals."""
    text, number = pl.concat(texts), pl.concat(numbers)
    is_rounded = (text.cast(pl.Float64, strict=False) != number).fill_null(False)
    text = number.cast(pl.String).zip_with(is_rounded, text).fill_null("")
    return cellwise.cut(text, texts)


def _with_times(cells: pl.DataFrame, expected: Expected) -> pl.DataFrame:
    """The reader gives times of day and durations as dates, counted from day zero."""
    columns = cells.get_columns()
    early = cellwise.counts(lambda x: x.str.contains(r"^(1899-12-31|1900-\d\d-\d\d) "), columns)
    if not early.any():
        return cells
    times = match_names(list(expected.times), cells.columns)
    numbers = match_names(list(expected.numbers), cells.columns)
    for j in early.nonzero()[0].tolist():
        column = columns[j]
        dates = column.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", time_unit="us", strict=False)
        is_long = column.str.starts_with("1900-").any()
        is_timed = (dates != dates.dt.truncate("1d")).any() or (dates.dt.year() < 1900).any()
        are_durations = column.name in numbers or (is_long and is_timed)
        if are_durations and column.name not in times and (dates.dt.year() <= 1900).all():
            days = (dates - datetime(1899, 12, 31)).dt.total_microseconds() / MICROSECONDS_A_DAY
            days += dates >= datetime(1900, 3, 1)  # Excel counts a 29 February 1900.
            columns[j] = days.cast(pl.String).fill_null(column)
        elif not is_long:
            columns[j] = column.str.strip_prefix(_DAY_ZERO)
    return pl.DataFrame(columns)


def _unmerged(columns: list[pl.Series], shape: Geometry) -> list[pl.Series]:
    """A cell that is merged down a column has its value in every row."""
    for column, spans in shape.merged.items():
        if 0 <= (j := column - shape.left) < len(columns):
            origins = pl.int_range(len(columns[j]), eager=True).to_numpy(writable=True)
            for top, bottom in spans:
                origins[top : bottom + 1] = top
            columns[j] = columns[j].gather(origins)
    return columns
