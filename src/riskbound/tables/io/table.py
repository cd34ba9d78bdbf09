"""A file's table as chunks of rows. Reading it whole only joins them, so both ways agree."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import Self

import numpy as np
import polars as pl

from riskbound.runtime.errors import InputError, NoRowsError
from riskbound.runtime.memory import require_memory
from riskbound.runtime.notices import counted, listed, notify
from riskbound.tables.drift import Tally
from riskbound.tables.io.footer import TOTAL, Footer, sums_those_above
from riskbound.tables.io.header import column_names
from riskbound.tables.io.limits import LONGEST_CELL, MOST_CELLS
from riskbound.tables.io.outline import RULE, Outline, require_width
from riskbound.tables.io.records import is_figure
from riskbound.tables.io.source import FileSource
from riskbound.tables.io.totals import count_statistics, is_case, subtotal_rows
from riskbound.tables.parsing import cellwise
from riskbound.tables.parsing.gaps import MARKERS

Skipped = defaultdict[str, Tally]  # By what was skipped.

QUOTED = "\x02"  # A reader puts it before a marker, such as NA, that the file had in quotes.
_BYTES_A_CELL = 24  # At least: 16 as text, and 8 as a number.
_LONGEST_FOOTER = 50  # Rows that are not empty.
_NOTES_SHARE = 0.1  # Of the rows, at most, have a note beside them.


@dataclass(frozen=True)
class Chunk:
    """Some rows. Cells are trimmed text, unless the file has types of its own."""

    cells: pl.DataFrame
    lines: pl.Series  # Where each row began in the file.
    is_literal: bool = False  # Whether quotes tell the text NA from a gap here.

    def filter(self, rows: pl.Series) -> Self:
        if rows.all():
            return self
        return replace(self, cells=self.cells.filter(rows), lines=self.lines.filter(rows))

    def slice(self, start: int, length: int | None = None) -> Self:
        if start == 0 and length in (None, len(self.lines)):
            return self
        cells, lines = self.cells.slice(start, length), self.lines.slice(start, length)
        return replace(self, cells=cells, lines=lines)


@dataclass(frozen=True)
class FileTable:
    source: FileSource
    outline: Outline
    separator: str | None  # None unless it is text, so that its numbers have a decimal point.
    read: Callable[[Skipped], Iterator[Chunk]]
    count_rows: Callable[[], int]  # Roughly, and without reading them.
    is_tidy: bool = False  # Whether `read` gives nothing but rows of data, with plain gaps.
    partition: dict[str, str | None] = field(default_factory=dict)  # Columns that its path holds.

    @property
    def name(self) -> str:
        return self.source.name

    @cached_property
    def columns(self) -> list[str]:
        return [*self.outline.columns, *self.partition]

    @property
    def unit(self) -> str:
        return self.source.unit

    def chunks(
        self, *, keep_empty: bool = False, quietly: bool = False, verbatim: Collection[str] = ()
    ) -> Iterator[Chunk]:
        """A marker such as NA comes as an empty cell, unless the file shows that it is text.

        In the `verbatim` columns it stays, unless the file shows that it is a gap.
        `keep_empty` keeps rows of bare separators inside the table, as rows of gaps.
        """
        skipped: Skipped = defaultdict(Tally)
        chunks, kept, is_empty = self.read(skipped), Tally(), True
        if not self.is_tidy:
            chunks = self._without_footer((self._tidy(each, skipped) for each in chunks), skipped)
        doubted = [] if self.is_tidy or quietly else self._of_two_capitals(verbatim)
        for chunk in chunks:
            for name in [x for x in doubted if not chunk.is_literal and "NA" in chunk.cells[x]]:
                doubted.remove(name)
                notify(
                    f"Column {name!r} has NA among other codes of two letters, and it is read as "
                    f"missing. If it is a code, give --missing {f'{name}=none'!r}."
                )
            if not self.is_tidy:
                empty = _are_empty(chunk.cells)
                (kept if keep_empty else skipped["empty row"]).add(chunk.lines.filter(empty))
                chunk = _without_markers(chunk if keep_empty else chunk.filter(~empty), verbatim)
            if len(chunk.lines):
                is_empty = False
                yield self.with_partition(chunk)
        if is_empty:
            raise NoRowsError(f"{self.name} has column names but no rows.")
        if kept.count:
            notify(
                f"{self.name} has {counted(kept.count, 'empty row')} ({kept.where(self.unit)}). "
                "Each keeps its place in the output, with every cell missing."
            )
        for what, tally in skipped.items():
            if tally.count and not quietly and (keep_empty or what != "empty last row"):
                notify(
                    f"{self.name}: skipped {counted(tally.count, what)} ({tally.where(self.unit)})."
                )

    def _of_two_capitals(self, but: Collection[str]) -> list[str]:
        """The columns in which NA may be North America or Namibia."""
        head = self.outline.head
        return [
            name
            for j, name in enumerate(self.outline.columns)
            if name not in but
            and all(re.fullmatch("([A-Z]{2})?", row[j]) for row in head)
            and len({row[j] for row in head} - {"", "NA"}) > 1
        ]

    def with_partition(self, chunk: Chunk) -> Chunk:
        constants = [pl.lit(value, pl.String).alias(name) for name, value in self.partition.items()]
        return replace(chunk, cells=chunk.cells.with_columns(constants)) if constants else chunk

    def whole(self, verbatim: Collection[str] = ()) -> Chunk:
        """Without the nameless, empty columns that only pad the table."""
        self.require_room()
        chunks, size = [], 0
        for chunk in self.chunks(verbatim=verbatim):
            size += int(chunk.cells.estimated_size())
            self.source.require_size(size)  # Parquet shows its size only as it is unpacked.
            chunks.append(chunk)
        cells = pl.concat((chunk.cells for chunk in chunks), how="vertical_relaxed", rechunk=False)
        if (header := self.outline.header) is not None:
            self._drop_margins(cells, header)
        else:  # Positions must not shift, so only the last columns can go.
            while cells.width > 1 and (cells.to_series(-1) == "").all():
                cells.drop_in_place(cells.to_series(-1).name)
        return Chunk(cells, pl.concat(chunk.lines for chunk in chunks))

    def _drop_margins(self, cells: pl.DataFrame, header: list[str]) -> None:
        """Nameless columns that are empty, or hold a few notes beyond an empty one."""
        is_apart, found = False, []
        for name, text in zip(self.outline.columns, header, strict=True):
            if text:
                is_apart = False
                continue
            column = cells[name].cast(pl.String)
            notes = column.filter((column != "").fill_null(True))
            if not len(notes) or (is_apart and len(notes) <= _NOTES_SHARE * cells.height):
                is_apart = True
                cells.drop_in_place(name)
                found += notes.to_list()
        if found:
            notify(f"{self.name}: skipped {listed(found, 3)} beside the table.")

    def require_room(self) -> None:
        if (rows := self.count_rows()) * len(self.columns) > MOST_CELLS:
            raise InputError(
                f"{self.name} has {rows:,} rows of {len(self.columns):,} columns, and the limit "
                f"for a file that is read whole is {MOST_CELLS:,} cells. Give a sample of its rows."
            )
        needed = rows * len(self.columns) * _BYTES_A_CELL
        require_memory(needed, f"Reading {self.name} whole", "Give a sample of its rows.")

    def _tidy(self, chunk: Chunk, skipped: Skipped) -> Chunk:
        columns = cellwise.mapped(lambda cells: cells.str.strip_chars(), chunk.cells.get_columns())
        chunk, first = replace(chunk, cells=pl.DataFrame(columns)), columns[0]
        self._require_short_cells(columns, chunk.lines)
        if first.str.contains(r"^([-=+: ]+$|```)").any():
            is_rule = pl.concat_str(pl.all()).str.contains(RULE)
            chunk = chunk.filter(~chunk.cells.select(is_rule).to_series())
        if (header := self.outline.header) and (first == header[0]).any():
            # Files that were joined end to end carry their headers along.
            repeats = _rows_equal_to(header, chunk.cells)
            skipped["repeated header"].add(chunk.lines.filter(repeats))
            chunk = chunk.filter(~repeats)
        return chunk

    def _without_subtotals(self, chunk: Chunk, skipped: Skipped) -> Chunk:
        rows = pl.Series(subtotal_rows(chunk.cells))
        skipped[TOTAL].add(chunk.lines.filter(rows))
        return chunk.filter(~rows)

    def _require_short_cells(self, columns: list[pl.Series], lines: pl.Series) -> None:
        long = cellwise.counts(lambda cells: cells.str.len_bytes() > LONGEST_CELL, columns)
        for column in compress(columns, long):
            if len(found := lines.filter(column.str.len_chars() > LONGEST_CELL)):
                raise InputError(
                    f"{self.name}, {self.unit} {found[0]}: column {column.name!r} is over "
                    f"{LONGEST_CELL:,} characters, the limit for a cell. Shorten it."
                )

    def _without_footer(self, chunks: Iterable[Chunk], skipped: Skipped) -> Iterator[Chunk]:
        """Drop what is below the table: empty rows, totals and notes."""
        held: Chunk | None = None
        empty: list[pl.Series] = []  # Only their lines: a sheet may end in a million.
        is_all = True
        for chunk in chunks:
            filled = (~_are_empty(chunk.cells)).arg_true()
            end = filled[-1] + 1 if len(filled) else 0
            rows = chunk.slice(0, end)
            if held and 0 < len(filled) <= _LONGEST_FOOTER and sum(map(len, empty)) <= end:
                held, empty = _joined([held, *map(self._empty_rows, empty), rows]), []
            elif end:
                yield from [self._without_subtotals(held, skipped)] if held else []
                yield from map(self._empty_rows, filter(len, empty))
                held, empty, is_all = rows, [], held is None
            empty.append(chunk.lines.slice(end))
        if held:
            held = self._without_subtotals(self._above_appendix(held, skipped), skipped)
            held = self._above_footer(held, is_all, skipped)
        for lines in empty:
            skipped["empty last row"].add(lines)
        yield from [held] if held else []

    def _above_appendix(self, chunk: Chunk, skipped: Skipped) -> Chunk:
        """Drop a block of statistics, and a second table that follows an empty row."""
        if count := count_statistics(chunk.cells):
            skipped[TOTAL].add(chunk.lines[-count:])
            chunk = chunk.slice(0, len(chunk.lines) - count)
        filled, footer = (~_are_empty(chunk.cells)).arg_true().to_numpy(), Footer(self.outline)
        apart = np.flatnonzero(np.diff(chunk.lines.to_numpy()[filled]) > 1) + 1
        if len(apart) > _LONGEST_FOOTER:  # Then empty rows part nothing.
            return chunk
        for at in np.union1d(apart, apart + 1).tolist():  # It may have a title.
            below = filled[at:]
            if len(below) < 2 or not footer.heads_a_table(chunk.cells.row(int(below[0]))):
                continue
            if not any(map(is_figure, chunk.cells.row(int(below[1])))):
                continue
            if len(below) > min(at, _LONGEST_FOOTER):
                raise InputError(
                    f"{self.name}, {self.unit} {chunk.lines[int(below[0])]}: a second table begins "
                    "here. Save each table by itself, or give --skip to read the second."
                )
            skipped["appended row"].add(chunk.lines.gather(below))
            return chunk.slice(0, int(below[0]))
        return chunk

    def _above_footer(self, chunk: Chunk, is_all: bool, skipped: Skipped) -> Chunk:
        footer, filled = Footer(self.outline), (~_are_empty(chunk.cells)).arg_true().to_list()
        # Upwards while rows could be part of a footer, then downwards to one that must begin it.
        start = len(filled)
        while start > max(1, len(filled) - _LONGEST_FOOTER):
            if not footer.kind(chunk.cells.row(filled[start - 1]), is_apart=True):
                break
            start -= 1
        found: dict[int, str] = {}
        for above, row in zip(filled[start - 1 :], filled[start:], strict=False):
            is_apart = bool(found) or chunk.lines[row] > chunk.lines[above] + 1
            kind = footer.kind(chunk.cells.row(row), is_apart)
            if kind and (kind != TOTAL or is_apart or not is_case(chunk.cells[: row + 1], is_all)):
                found[row] = kind
        end = filled[-1 - len(found)] + 1
        if is_all and sums_those_above(chunk.slice(0, end).cells):
            found, end = {end - 1: TOTAL} | found, filled[-2 - len(found)] + 1
        for row in range(end, len(chunk.lines)):
            skipped[found.get(row, "empty last row")].add([chunk.lines[row]])
        return chunk.slice(0, end)

    def _empty_rows(self, lines: pl.Series) -> Chunk:
        blank = pl.repeat("", len(lines), eager=True)
        return Chunk(pl.DataFrame(dict.fromkeys(self.outline.columns, blank)), lines)


def typed_table(
    source: FileSource, names: list[str], read: Callable[[Skipped], Iterator[Chunk]], n_rows: int
) -> FileTable:
    """For a format that declares its columns."""
    require_width(len(names), source.name)
    if not names:
        raise InputError(f"{source.name} has no columns.")
    columns = column_names(names, source.name)
    return FileTable(
        source, Outline(columns, columns, 1, []), None, read, lambda: n_rows, is_tidy=True
    )


def _joined(chunks: list[Chunk]) -> Chunk:
    cells, lines = (
        pl.concat(each.cells for each in chunks),
        pl.concat(each.lines for each in chunks),
    )
    return Chunk(cells, lines, any(each.is_literal for each in chunks))


def _are_empty(cells: pl.DataFrame) -> pl.Series:
    return _rows_equal_to([""] * cells.width, cells)


def _rows_equal_to(row: list[str], cells: pl.DataFrame) -> pl.Series:
    same = cells.to_series() == row[0]
    for j in range(1, cells.width):
        if not same.any():
            break
        same &= cells.to_series(j) == row[j]
    return same


def _without_markers(chunk: Chunk, verbatim: Collection[str]) -> Chunk:
    def emptied(cells: pl.Series) -> pl.Series:
        cells = cells.set(found, "") if (found := cells.is_in(MARKERS)).any() else cells
        return cells.str.replace_all(QUOTED, "", literal=True) if chunk.is_literal else cells

    columns, kept = chunk.cells.to_dict(), set(() if chunk.is_literal else verbatim)
    others = [column for name, column in columns.items() if name not in kept]
    columns |= {column.name: column for column in cellwise.mapped(emptied, others)}
    return Chunk(pl.DataFrame(list(columns.values())), chunk.lines) if others else chunk
