"""Take out the rows of a text file or a sheet that are no cases: rules, totals and notes."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
import polars as pl

from riskbound.runtime.errors import InputError
from riskbound.tables.io.chunk import Chunk, Skipped
from riskbound.tables.io.footer import TOTAL, Footer, sums_those_above
from riskbound.tables.io.limits import LONGEST_CELL
from riskbound.tables.io.outline import RULE, Outline
from riskbound.tables.io.records import is_figure
from riskbound.tables.io.source import FileSource
from riskbound.tables.io.totals import count_statistics, is_case, subtotal_rows
from riskbound.tables.parsing import cellwise

_LONGEST_FOOTER = 50  # Rows that are not empty.


@dataclass(frozen=True)
class Trimmer:
    source: FileSource
    outline: Outline
    skipped: Skipped

    def trimmed(self, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
        return self._without_footer(map(self._tidy, chunks))

    def _tidy(self, chunk: Chunk) -> Chunk:
        columns = cellwise.mapped(lambda cells: cells.str.strip_chars(), chunk.cells.get_columns())
        chunk, first = replace(chunk, cells=pl.DataFrame(columns)), columns[0]
        self._require_short_cells(columns, chunk.lines)
        if first.str.contains(r"^([-=+: ]+$|```)").any():
            is_rule = pl.concat_str(pl.all()).str.contains(RULE)
            chunk = chunk.filter(~chunk.cells.select(is_rule).to_series())
        if (header := self.outline.header) and (first == header[0]).any():
            # Files that were joined end to end carry their headers along.
            repeats = chunk.are_equal_to(header)
            self.skipped["repeated header"].add(chunk.lines.filter(repeats))
            chunk = chunk.filter(~repeats)
        return chunk

    def _without_subtotals(self, chunk: Chunk) -> Chunk:
        rows = pl.Series(subtotal_rows(chunk.cells))
        self.skipped[TOTAL].add(chunk.lines.filter(rows))
        return chunk.filter(~rows)

    def _require_short_cells(self, columns: list[pl.Series], lines: pl.Series) -> None:
        long = cellwise.counts(lambda cells: cells.str.len_bytes() > LONGEST_CELL, columns)
        for column in compress(columns, long):
            if len(found := lines.filter(column.str.len_chars() > LONGEST_CELL)):
                raise InputError(
                    f"{self.source.place(found[0])}: column {column.name!r} is over "
                    f"{LONGEST_CELL:,} characters, the limit for a cell. Shorten it."
                )

    def _without_footer(self, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
        """Drop what is below the table: empty rows, totals and notes."""
        held: Chunk | None = None
        empty: list[pl.Series] = []  # Only their lines: a sheet may end in a million.
        is_all = True
        for chunk in chunks:
            filled = (~chunk.are_empty()).arg_true()
            end = filled[-1] + 1 if len(filled) else 0
            rows = chunk.slice(0, end)
            if held and 0 < len(filled) <= _LONGEST_FOOTER and sum(map(len, empty)) <= end:
                held, empty = Chunk.joined([held, *map(self._empty_rows, empty), rows]), []
            elif end:
                yield from [self._without_subtotals(held)] if held else []
                yield from map(self._empty_rows, filter(len, empty))
                held, empty, is_all = rows, [], held is None
            empty.append(chunk.lines.slice(end))
        if held:
            held = self._without_subtotals(self._above_appendix(held))
            held = self._above_footer(held, is_all)
        for lines in empty:
            self.skipped["empty last row"].add(lines)
        yield from [held] if held else []

    def _above_appendix(self, chunk: Chunk) -> Chunk:
        """Drop a block of statistics, and a second table that follows an empty row."""
        if count := count_statistics(chunk.cells):
            self.skipped[TOTAL].add(chunk.lines[-count:])
            chunk = chunk.slice(0, len(chunk.lines) - count)
        filled, footer = (~chunk.are_empty()).arg_true().to_numpy(), Footer(self.outline)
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
                    f"{self.source.place(chunk.lines[int(below[0])])}: a second table begins "
                    "here. Save each table by itself, or give --skip to read the second."
                )
            self.skipped["appended row"].add(chunk.lines.gather(below))
            return chunk.slice(0, int(below[0]))
        return chunk

    def _above_footer(self, chunk: Chunk, is_all: bool) -> Chunk:
        footer, filled = Footer(self.outline), (~chunk.are_empty()).arg_true().to_list()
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
            self.skipped[found.get(row, "empty last row")].add([chunk.lines[row]])
        return chunk.slice(0, end)

    def _empty_rows(self, lines: pl.Series) -> Chunk:
        blank = pl.repeat("", len(lines), eager=True)
        return Chunk(pl.DataFrame(dict.fromkeys(self.outline.columns, blank)), lines)
