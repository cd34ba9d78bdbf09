"""Some rows of a file, with the place where each began."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import polars as pl

from riskbound.tables.drift import Tally

Skipped = defaultdict[str, Tally]  # By what was skipped.

QUOTED = "\x02"  # A reader puts it before a marker, such as NA, that the file had in quotes.


@dataclass(frozen=True)
class Chunk:
    """Some rows. Cells are trimmed text, unless the file has types of its own."""

    cells: pl.DataFrame
    lines: pl.Series  # Where each row began in the file.
    is_literal: bool = False  # Whether quotes tell the text NA from a gap here.

    @classmethod
    def numbered(cls, cells: pl.DataFrame, first: int = 1, is_literal: bool = False) -> Self:
        return cls(cells, pl.int_range(first, first + cells.height, eager=True), is_literal)

    @classmethod
    def joined(cls, chunks: Sequence[Self]) -> Self:
        cells = pl.concat([each.cells for each in chunks], how="vertical_relaxed", rechunk=False)
        lines = pl.concat(each.lines for each in chunks)
        return cls(cells, lines, any(each.is_literal for each in chunks))

    def filter(self, rows: pl.Series) -> Self:
        if rows.all():
            return self
        return replace(self, cells=self.cells.filter(rows), lines=self.lines.filter(rows))

    def slice(self, start: int, length: int | None = None) -> Self:
        if start == 0 and length in (None, len(self.lines)):
            return self
        cells, lines = self.cells.slice(start, length), self.lines.slice(start, length)
        return replace(self, cells=cells, lines=lines)

    def are_empty(self) -> pl.Series:
        return self.are_equal_to([""] * self.cells.width)

    def are_equal_to(self, row: list[str]) -> pl.Series:
        same = self.cells.to_series() == row[0]
        for j in range(1, self.cells.width):
            if not same.any():
                break
            same &= self.cells.to_series(j) == row[j]
        return same
