"""Which text stands for a missing value. `codes.py` has the numbers that do."""

import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from numbers import Real
from typing import Self

import polars as pl

from riskbound.runtime.errors import InputError
from riskbound.tables.options import MissingValues
from riskbound.tables.parsing.matching import find_column, match_names
from riskbound.tables.parsing.number_text import parse_number, parse_numbers

# In any column.
SYMBOLS = ["", "?", "#N/A", "#NA", "<NA>", "\\N", "(null)", "#VALUE!", "#REF!", "#NAME?", "#DIV/0!"]
# In any column, unless the file shows that they are text, as NA may be North America.
MARKERS = ["NA", "na", "N/A", "N/a", "n/a", "N.A.", "n.a.", "NaN", "nan", "NAN", "NaT"]
MARKERS += ["NULL", "Null", "null"]
# Only among numbers, dates and times, in any case. Among words these are too often real levels.
_AMONG_VALUES = (
    r"(?i)^(n\.?/?[ad]\.?|nan|\(?null\)?|none|nil|missing|unknown|not available|\(blank\)"
    r"|[-–—.?*]+|\.[a-z_]|<\s*lo[dq]|#[a-z].*|0000-00-00.*)$"
)
GAPS = SYMBOLS + MARKERS
# What programs write. Any other gap may be a slip, so a column of numbers reports it.
ROUTINE = ["", "#N/A", "#NA", "<NA>", "\\N", "(null)", *MARKERS]

_NOTHING = "none"


def without_gaps(cells: pl.Series, gaps: Collection[str] = GAPS) -> pl.Series:
    """Trimmed text, with null for each gap."""
    cells = cells.str.strip_chars()
    found = cells.is_in(gaps)
    return cells.set(found.fill_null(False), None) if found.any() else cells


def are_gaps_among_values(cells: pl.Series) -> pl.Series:
    return without_gaps(cells).str.contains(_AMONG_VALUES).fill_null(True)


def is_gap_among_values(cell: str) -> bool:
    """The same for one trimmed cell."""
    return cell in GAPS or re.match(_AMONG_VALUES, cell) is not None


@dataclass(frozen=True)
class Declared:
    """What `--missing` says: VALUE or COLUMN=VALUE, where the value may be `none`."""

    by_column: dict[str | None, list[str]] = field(default_factory=dict)  # None for every column.

    @classmethod
    def of(cls, given: MissingValues, columns: Sequence[str], *, strict: bool = True) -> Self:
        """Unless `strict`, an entry may name a column that is absent."""
        by_column: dict[str | None, list[str]] = {}
        for entry in entries(given):
            name, equals, values = entry.rpartition("=")
            if equals and not strict and match_names([name], columns)[0] is None:
                continue
            column = find_column(name, columns, "The table") if equals else None
            by_column.setdefault(column, []).extend(each.strip() for each in values.split(","))
        return cls(by_column)

    def entries(self, columns: Collection[str]) -> list[str]:
        """For a table that has only these columns."""
        return [
            f"{'' if name is None else f'{name}='}{','.join(values)}"
            for name, values in self.by_column.items()
            if name is None or name in columns
        ]

    def speaks_of(self, name: str) -> bool:
        """If so, no other codes are looked for in the column."""
        return name in self.by_column or None in self.by_column

    def keeps_markers(self, name: str) -> bool:
        return _NOTHING in self.by_column.get(name, self.by_column.get(None, ()))

    def texts(self, name: str) -> tuple[str, ...]:
        own = self.by_column.get(name, [])
        found = own if _NOTHING in own else [*own, *self.by_column.get(None, [])]
        return tuple(text for text in found if text != _NOTHING)

    def numbers(self, name: str) -> tuple[float, ...]:
        return tuple(x for text in self.texts(name) if (x := parse_number(text)) is not None)

    def emptied(self, cells: pl.Series, name: str | None = None) -> pl.Series:
        """A column of any type, with null for each declared value."""
        if not (texts := self.texts(name or cells.name)):
            return cells
        numbers = self.numbers(name or cells.name)
        if cells.dtype.is_numeric():
            found = cells.cast(pl.Float64).is_in(numbers)
        elif cells.dtype.is_nested() or cells.dtype == pl.Binary:
            return cells
        else:
            text = cells.cast(pl.String).str.strip_chars()
            found = text.is_in(texts)
            is_grouped = text.str.contains(r"[.,]\d{3}$")
            for comma in (False, True) if numbers else ():  # -99,0 and -99.0, but not 9.999.
                found |= parse_numbers(text, comma).is_in(numbers) & ~is_grouped
        return pl.select(pl.when(~found.fill_null(False)).then(cells)).to_series().alias(cells.name)


def entries(given: MissingValues) -> tuple[str, ...]:
    """As the command line would give them."""
    with suppress(TypeError):
        values: Iterable[object] = (
            [] if given is None else [given] if isinstance(given, str | Real) else given  # type: ignore[assignment]
        )
        if not isinstance(values, dict) and all(isinstance(x, str | Real) for x in values):
            return tuple(map(str, values))
    raise InputError(f"missing takes values such as -999, 'age=99' or 'none', not {given!r}.")
