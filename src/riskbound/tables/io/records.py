"""Cut delimited text into records of fields, and keep the line on which each began."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

import polars as pl

from riskbound.runtime.errors import InputError
from riskbound.tables.io.dialect import Dialect
from riskbound.tables.io.limits import LONGEST_CELL, LONGEST_LINE

Record = tuple[int, list[str]]

_END = "~"
_FIGURES = re.compile(r"[\W\deE]*\d[\W\deE]*")
_NO_QUOTES = "Close or remove it, or give --quote none if quotes are only text in this file."


def is_figure(cell: str) -> bool:
    """Whether it has digits and no word, as most ways to write a number or a date do."""
    return len(cell) < 100 and _FIGURES.fullmatch(cell) is not None


def has_figures_of(fields: Sequence[str], row: Sequence[str]) -> bool:
    """Whether the fields are as many as the row's, with figures in the same places."""
    return list(map(is_figure, fields)) == list(map(is_figure, row))


class Splitter:
    """Takes a file's blocks in turn. A record that one block leaves open goes on in the next."""

    def __init__(self, dialect: Dialect, source: str, trusts_quotes: bool = False) -> None:
        self._dialect, self._source, self._trusts_quotes = dialect, source, trusts_quotes
        self._open: tuple[int, str] | None = None
        quote, end = dialect.quote or '"', f"\\n\\x{{{ord(dialect.delimiter):x}}}"
        field = f"(?:[^{quote}{end}]*|{quote}(?:[^{quote}\\n]|{quote}{quote})*{quote})"
        self._simply_quoted = f"\\A(?:{field}[{end}])*\\z"

    def grid(self, block: str, width: int) -> pl.DataFrame | None:
        """The quick way, for a block in which each line is one record of `width` fields.

        It gives what `records` would, or None.
        """
        self._dialect = self._dialect.with_escapes_shown(block)
        delimiter, quote = self._dialect.delimiter, self._dialect.quote
        if self._open or delimiter in (" ", _END) or not delimiter.isascii():
            return None
        if self._dialect.has_escapes and "\\" in block:
            return None
        if quote and quote in block and not pl.Series([block]).str.contains(self._simply_quoted)[0]:
            return None
        # Polars pads a short line in silence, so each gets a last field that shows its length.
        marked = "\n" + block.replace("\n", f"{delimiter}{_END}\n")
        try:
            cells = pl.read_csv(
                marked.encode(),
                has_header=False,
                skip_lines=1,
                separator=delimiter,
                quote_char=quote,
                schema={str(index): pl.String for index in range(width + 1)},
                empty_string_is_null=False,
            )
        except pl.exceptions.PolarsError:
            return None
        ends = cells.drop_in_place(str(width))
        return cells if len(ends) == block.count("\n") and (ends == _END).all() else None

    def records(self, first_line: int, block: str) -> Iterator[Record]:
        if self._open:
            first_line, block = self._open[0], self._open[1] + block
        lines = io.StringIO(block).readlines()
        reader, start, self._open = self._dialect.reader(chain(lines, [_END])), 0, None
        for fields in reader:
            if (stop := reader.line_num) > len(lines):  # The added line, alone or swallowed.
                break
            if stop > start + 1 and self._swallows_rows(fields, lines[start:stop]):
                raise InputError(
                    f"{self._source}, line {first_line + start}: a quote is never closed, and runs "
                    f"on into line {first_line + stop - 1}. {_NO_QUOTES} If those lines are one "
                    "cell, give --quote double or single."
                )
            yield first_line + start, fields
            start = stop
        if start < len(lines):
            self._open = first_line + start, "".join(lines[start:])
            if len(self._open[1]) > min(LONGEST_LINE, len(lines[start]) + 2 * LONGEST_CELL):
                self.finish()

    def finish(self) -> None:
        if self._open:
            raise InputError(
                f"{self._source}, line {self._open[0]}: a quote is never closed, or not within "
                f"{LONGEST_CELL:,} characters, the limit for a cell. {_NO_QUOTES}"
            )

    def _swallows_rows(self, fields: list[str], lines: list[str]) -> bool:
        """A stray quote joins its row to those below, up to the next quote in the file.

        That quote is seldom at the end of a field. If it is, the lines still each look like a row.
        """
        if self._trusts_quotes:
            return False
        try:
            next(self._dialect.reader(lines, strict=True))
        except csv.Error:
            return True
        rows = [row for row in replace(self._dialect, quote=None).reader(lines) if row]
        figures = [j for j, field in enumerate(fields) if is_figure(field)]
        alike = sum(
            len(row) == len(fields) and (not figures or any(is_figure(row[j]) for j in figures))
            for row in rows
        )
        return len(fields) > 1 and alike >= (2 if figures else 3) and alike > 2 / 3 * len(rows)
