"""CSV and its kin."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import polars as pl

from riskbound.runtime.errors import InputError
from riskbound.tables.io.chunk import QUOTED, Chunk, Skipped
from riskbound.tables.io.dialect import Dialect, quoting_style, sniff
from riskbound.tables.io.footer import Footer
from riskbound.tables.io.outline import (
    HEAD_RECORDS,
    HeaderTest,
    Outline,
    find_outline,
    is_blank,
    is_comment,
    ragged,
    require_width,
)
from riskbound.tables.io.records import Record, Splitter, has_figures_of
from riskbound.tables.io.source import FileSource, block_size
from riskbound.tables.io.table import FileTable
from riskbound.tables.parsing.gaps import MARKERS


def open_delimited(source: FileSource, is_header: HeaderTest) -> FileTable:
    dialect = sniff(source.first_lines, source.options)
    outline = find_outline(_head(source, dialect), source.name, source.options, is_header)
    body = _Body(source, dialect, outline)
    return FileTable(source, outline, dialect.delimiter, body.chunks, source.count_lines)


def _splitter(source: FileSource, dialect: Dialect) -> Splitter:
    return Splitter(dialect, source.name, trusts_quotes=source.options.quote is not None)


def _head(source: FileSource, dialect: Dialect) -> list[Record]:
    def records() -> Iterator[Record]:
        splitter = _splitter(source, dialect)
        for line, block in source.head_blocks():
            yield from splitter.records(line, block)
        splitter.finish()

    head: list[Record] = []
    for record in islice((each for each in records() if not is_blank(each[1])), HEAD_RECORDS):
        require_width(len(record[1]), source.name)
        head.append(record)
    return head


@dataclass(frozen=True)
class _Body:
    """The lines below the header."""

    source: FileSource
    dialect: Dialect
    outline: Outline

    def chunks(self, skipped: Skipped) -> Iterator[Chunk]:
        splitter, names = _splitter(self.source, self.dialect), self.outline.columns
        notes: list[InputError] = []
        for line, raw in self.source.blocks(block_size(len(names)), self.outline.first_line - 1):
            block = self._with_quoted_markers_flagged(raw)
            is_literal = self._quoting == "text" or len(block) > len(raw)
            if not notes and (cells := splitter.grid(block, len(names))) is not None:
                cells.columns = names
                yield Chunk.numbered(cells, line, is_literal)
            elif records := list(self._regular(splitter.records(line, block), notes, skipped)):
                lines, rows = zip(*records, strict=True)
                columns = zip(names, zip(*rows, strict=True), strict=True)
                cells = pl.DataFrame([pl.Series(name, each, pl.String) for name, each in columns])
                yield Chunk(cells, pl.Series(lines, dtype=pl.Int64), is_literal)
        splitter.finish()

    @cached_property
    def _quoting(self) -> str:
        return quoting_style(self.dialect, self.source.first_lines[1:])

    def _with_quoted_markers_flagged(self, block: str) -> str:
        """A quoted "NA" is text, unless the file quotes everything. Splitting would lose that."""
        quote = self.dialect.quote
        if not quote or quote not in block or self._quoting == "all":
            return block
        flagged = {f"{quote}{each}{quote}": f"{quote}{QUOTED}{each}{quote}" for each in MARKERS}
        text = pl.Series([block])
        return text.str.replace_many(flagged)[0] if text.str.contains_any([*flagged])[0] else block

    def _regular(
        self, records: Iterator[Record], notes: list[InputError], skipped: Skipped
    ) -> Iterator[Record]:
        """Drop comments and notes, and refuse any other record of the wrong width.

        `notes` has the error that a note turns out to be if more rows follow it.
        """
        width, footer, last = len(self.outline.columns), Footer(self.outline), 0
        for line, fields in records:
            if (row := self._row(fields)) is not None and not notes:
                yield line, row
            elif is_blank(fields):
                continue
            elif is_comment(fields, width):
                skipped["comment"].add([line])
            elif kind := footer.kind(fields, is_apart=bool(notes) or line > last + 1 > 1):
                skipped[kind].add([line])
                notes.append(ragged(self.source.name, line, len(fields), width))
            else:
                raise notes[0] if notes else ragged(self.source.name, line, len(fields), width)
            last = line

    def _row(self, fields: list[str]) -> list[str] | None:
        """One cell for each column, or None if they might land in the wrong ones."""
        width, head = len(self.outline.columns), self.outline.head
        if len(fields) == width or (width == 1 and not fields):
            return fields or [""]
        if len(fields) >= width - self._ends_empty and not "".join(fields[width:]).strip():
            return [*fields, ""][:width]
        if self.dialect.delimiter == "\t" and head and all(map(all, head)):
            # In a table with no empty cells, tabs may be doubled, or be spaces, to align a line.
            for cells in (list(filter(None, fields)), " ".join(fields).split()):
                if has_figures_of(cells, head[0]) and any(map(str.isdigit, "".join(cells))):
                    return cells
        return None

    @cached_property
    def _ends_empty(self) -> bool:
        """Whether lines end in a separator, which some of them may lack."""
        header, head = self.outline.header, self.outline.head
        return not any(row[-1] for row in ([header] if header else head))
