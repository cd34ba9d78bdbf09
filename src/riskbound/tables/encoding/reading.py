"""Read a column of new rows as what it was in training."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from riskbound.runtime.arrays import Floats
from riskbound.runtime.errors import InputError
from riskbound.runtime.notices import listed
from riskbound.tables.columns.cells import truth_values
from riskbound.tables.columns.notation import unordered
from riskbound.tables.drift import DriftCounts
from riskbound.tables.options import DateOrder
from riskbound.tables.parsing.date_text import (
    LAST_SHORT_YEAR,
    needs_order,
    parse_dates,
    parse_times,
    shown_order,
)
from riskbound.tables.parsing.gaps import are_gaps_among_values
from riskbound.tables.parsing.number_text import parse_numbers, uses_decimal_comma

_DAYS_A_YEAR = 365.2425
_DAY_ZERO = -25_568  # 31 December 1899, from which a spreadsheet's durations count.


@dataclass(frozen=True)
class Reading:
    """A flag is a number that may be yes or no. Dates count days from 1970."""

    kind: Literal["number", "flag", "date", "time", "text"]
    low: float = -math.inf
    high: float = math.inf
    codes: tuple[float, ...] = ()  # They stand for "missing".
    seeks_codes: bool = False  # Whether a new file may have others, far outside the range.
    is_plain: bool = False  # Whether training took `<0.5` and `R$ 5` for words.
    decimal_comma: bool = False  # This and the next are for text that does not show them.
    order: DateOrder | None = None

    def parse_alone(self, cells: pl.Series) -> pl.Series:
        """Trimmed text that has no file around it to show how it is written."""
        if self.kind == "date":
            return self.parse(cells, order=shown_order(cells, self.order) or self.order)
        shown = uses_decimal_comma(cells)
        return self.parse(cells, self.decimal_comma if shown is None else shown)

    def parse(
        self,
        cells: pl.Series,
        decimal_comma: bool = False,
        order: DateOrder | None = None,
        last_year: int | None = None,
    ) -> pl.Series:
        if self.kind == "date":
            return self._dates(cells, order, last_year or self._last_year())
        if self.kind == "time":
            return parse_times(cells)
        values = parse_numbers(cells, decimal_comma, plain=self.is_plain)
        is_flag = self.kind == "flag" and values.has_nulls()
        return values.fill_null(truth_values(cells)) if is_flag else values

    def without_codes(self, x: Floats) -> Floats:
        return np.where(np.isin(x, self.codes), np.nan, x) if self.codes else x

    def _dates(self, cells: pl.Series, order: DateOrder | None, last_year: int) -> pl.Series:
        """The text must hold dates, so 20240131 is one, and an unknown order is an error."""
        text = cells.str.replace(r"^((?:19|20)\d\d)(\d\d)(\d\d)$", "$1-$2-$3")
        if self.low >= _DAY_ZERO and self.high <= _DAY_ZERO + _DAYS_A_YEAR:
            text = text.str.replace(r"^(\d\d:)", "1899-12-31 $1")
        values = parse_dates(text, order, last_year)
        unread = cells.filter(values.is_null())
        if order is None and any(parse_dates(unread, each).count() for each in ("dmy", "mdy")):
            raise unordered(unread.filter(needs_order(unread)))
        return values

    def _last_year(self) -> int:
        """Of the hundred that two digits stand for: those of training, and rather later ones."""
        if not math.isfinite(self.high - self.low):
            return LAST_SHORT_YEAR
        spare = max(0.0, 99 - (self.high - self.low) / _DAYS_A_YEAR)
        return math.floor(1970.01 + self.high / _DAYS_A_YEAR + 2 / 3 * spare)


def check_unread(
    cells: pl.Series, values: pl.Series, drift: DriftCounts | None, rows_before: int = 0
) -> None:
    """Odd cells among known numbers or dates become gaps. If most are odd, it is another column."""
    if values.count() == cells.count():
        return
    rows = values.is_null().to_numpy(writable=True)
    rows[rows] = ~are_gaps_among_values(cells.filter(rows)).to_numpy()
    strays, is_date = cells.filter(rows), values.dtype == pl.Datetime
    if len(strays) > (rows_before + len(cells)) / 2:
        raise wrong_kind(strays, "time" if values.dtype == pl.Time else "date" if is_date else "")
    if drift is not None:
        finding = f"is not a {'date' if is_date else 'number'}"
        examples = strays.unique(maintain_order=True)
        drift.add(cells.name, finding, "Read as missing.", rows, examples)


def wrong_kind(column: pl.Series, kind: str) -> InputError:
    held, remedy = {
        "date": ("dates", "Write them like 2024-01-31."),
        "time": ("times of day", "Write them like 14:30."),
    }.get(kind, ("numbers", "Write plain numbers, with no unit."))
    return InputError(
        f"Column {column.name!r} held {held} in training, but here holds "
        f"{listed(column.drop_nulls().unique(maintain_order=True), 3)}. {remedy}"
    )
