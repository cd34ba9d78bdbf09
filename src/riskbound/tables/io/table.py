"""A file's table as chunks of rows. Reading it whole only joins them, so both ways agree."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress

import polars as pl

from riskbound.runtime.errors import InputError, NoRowsError
from riskbound.runtime.memory import require_memory
from riskbound.runtime.notices import counted, listed, notify
from riskbound.tables.drift import Tally
from riskbound.tables.io.chunk import QUOTED, Chunk, Skipped
from riskbound.tables.io.header import column_names
from riskbound.tables.io.limits import MOST_CELLS
from riskbound.tables.io.outline import Outline, require_width
from riskbound.tables.io.source import FileSource
from riskbound.tables.io.trimming import Trimmer
from riskbound.tables.parsing import cellwise
from riskbound.tables.parsing.gaps import MARKERS

_BYTES_A_CELL = 24  # At least: 16 as text, and 8 as a number.
_NOTES_SHARE = 0.1  # Of the rows, at most, have a note beside them.


@dataclass(frozen=True)
class FileTable:
    source: FileSource
    outline: Outline
    separator: str | None  # None unless it is text, so that its numbers have a decimal point.
    read: Callable[[Skipped], Iterable[Chunk]]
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
            chunks = Trimmer(self.source, self.outline, skipped).trimmed(chunks)
        verbatim = set(verbatim)
        doubted = [] if self.is_tidy or quietly else self._of_two_capitals(verbatim)
        for chunk in chunks:
            if not self.is_tidy:
                doubted = doubted if chunk.is_literal else _report_na(chunk.cells, doubted)
                empty = chunk.are_empty()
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
        cells = zip(self.outline.columns, zip(*self.outline.head, strict=False), strict=False)
        levels = {name: set(column) - {"", "NA"} for name, column in cells if name not in but}
        return [
            name
            for name, codes in levels.items()
            if len(codes) > 1 and all(re.fullmatch("[A-Z]{2}", code) for code in codes)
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
        cells = (rows := Chunk.joined(chunks)).cells
        if (header := self.outline.header) is not None:
            self._drop_margins(cells, header)
        else:  # Positions must not shift, so only the last columns can go.
            while cells.width > 1 and (cells.to_series(-1) == "").all():
                cells.drop_in_place(cells.to_series(-1).name)
        return Chunk(cells, rows.lines)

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


def typed_table(
    source: FileSource,
    names: Sequence[str],
    read: Callable[[list[str]], Iterable[Chunk]],
    n_rows: int,
) -> FileTable:
    """For a format that declares its columns. `read` is given their distinct names."""
    require_width(len(names), source.name)
    if not names:
        raise InputError(f"{source.name} has no columns.")
    columns = column_names(names, source.name)
    outline = Outline(columns, columns, 1, [])
    return FileTable(source, outline, None, lambda _: read(columns), lambda: n_rows, is_tidy=True)


def _report_na(cells: pl.DataFrame, doubted: list[str]) -> list[str]:
    """Returns the columns that have shown none yet."""
    has_na = cellwise.counts(lambda x: x == "NA", [cells[name] for name in doubted]) > 0
    for name in compress(doubted, has_na):
        notify(
            f"Column {name!r} has NA among other codes of two letters, and it is read as "
            f"missing. If it is a code, give --missing {f'{name}=none'!r}."
        )
    return list(compress(doubted, ~has_na))


def _without_markers(chunk: Chunk, verbatim: Collection[str]) -> Chunk:
    def emptied(cells: pl.Series) -> pl.Series:
        cells = cells.set(found, "") if (found := cells.is_in(MARKERS)).any() else cells
        return cells.str.replace_all(QUOTED, "", literal=True) if chunk.is_literal else cells

    columns, kept = chunk.cells.to_dict(), set(() if chunk.is_literal else verbatim)
    others = [column for name, column in columns.items() if name not in kept]
    columns |= {column.name: column for column in cellwise.mapped(emptied, others)}
    return Chunk(pl.DataFrame(list(columns.values())), chunk.lines) if others else chunk
