"""How a column of numbers is encoded."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl

from riskbound.runtime.arrays import Bools, Floats
from riskbound.runtime.errors import InputError
from riskbound.tables.cells import are_words, truth_values, without_gaps
from riskbound.tables.notices import listed
from riskbound.tables.number_text import parse_numbers, uses_decimal_comma
from riskbound.tables.surprises import Surprises
from riskbound.tables.units import Seen, measure

# A normal column's kurtosis is 3 and an exponential's 9. Far above that, a few values set the
# standard deviation, and dividing by it would squeeze all the others into one point.
_HEAVY_KURTOSIS = 12.0
_NORMAL_QUARTILE = 0.674
_LARGEST = 1e150
_MICROSECONDS_A_DAY = 86_400e6
_HEAVY_TAIL_SPANS = 5  # A heavy tail often sets a new record by more than its whole range.


@dataclass(frozen=True)
class NumberColumn:
    """Encodes x as (g(x) − centre) / scale, where g is x itself or arsinh((x − pivot) / knee).

    arsinh is linear within `knee` of the pivot and logarithmic beyond it, on both sides.
    """

    is_date: ClassVar[bool] = False

    name: str
    low: float
    high: float
    fill: float
    has_gaps: bool
    pivot: float
    knee: float | None
    centre: float
    scale: float
    decimal_comma: bool = False  # For text that does not show its decimal mark.
    sizes: tuple[float, ...] = ()  # This and the next are from `measure`.
    step: float = 0.0

    @classmethod
    def learn(cls, column: pl.Series, log_scale: bool = True, **notation: Any) -> Self | None:
        """None if the column is the same in every row."""
        values = as_floats(column, cls.is_date)
        x = values[~np.isnan(values)]
        has_gaps = len(x) < len(values)
        if not len(x) or (x.min() == x.max() and not has_gaps):
            return None
        low, high, median = float(x.min()), float(x.max()), float(np.median(x))
        sizes, step = ((), 0.0) if cls.is_date else measure(x)
        pivot, knee = 0.0, None
        if ((x == low) | (x == high)).all():  # A rare flag must not become a huge number.
            centre, scale = low, (high - low) or 1.0
        else:
            if log_scale and np.mean(np.square(np.square(_standardised(x)))) > _HEAVY_KURTOSIS:
                pivot = 0.0 if low >= 0 and not cls.is_date else median  # 1970 is no origin.
                knee = float(np.quantile(np.abs(x[x != pivot] - pivot), 0.25))
                x = np.arcsinh((x - pivot) / knee)
            centre, scale = float(x.mean()), _deviation(x)
        figures = low, high, median, has_gaps, pivot, knee, centre, scale
        return cls(column.name, *figures, sizes=sizes, step=step, **notation)

    @property
    def seen(self) -> Seen:
        return Seen(self.low, self.high, self.sizes or self._rough_sizes(), self.step, self.is_date)

    def _rough_sizes(self) -> tuple[float, ...]:
        """Without measured quantiles, those of a log-normal column with this median and spread."""
        if self.is_date or self.low < 0 or not self.low < self.fill < self.high:
            return ()
        if self.knee is None:
            ratio = (1 + self.scale / self.fill) ** _NORMAL_QUARTILE
        elif (ratio := self.fill / self.knee) <= 1:
            return ()
        quartiles = self.fill / ratio, self.fill, self.fill * ratio
        return self.low, self.low or quartiles[0] / ratio**2, *quartiles, self.high, self.high

    @property
    def features(self) -> list[str]:
        return [self.name, f"{self.name} is missing"] if self.has_gaps else [self.name]

    @property
    def summary(self) -> str:
        span = f"{self.spell(self.low)} to {self.spell(self.high)}"
        notes = ["log scale"] * (self.knee is not None) + ["gaps"] * self.has_gaps
        return ", ".join(["date" if self.is_date else "number", span, *notes])

    @property
    def is_flag(self) -> bool:
        """Whether training held only 0 and 1, which new rows may spell as no and yes."""
        return (self.low, self.high, self.centre, self.scale) == (0, 1, 0, 1)

    def encode(self, column: pl.Series, out: Floats, surprises: Surprises | None = None) -> None:
        x = self.values(column, surprises)
        gaps = np.isnan(x)
        if surprises is not None:
            filled = f"Filled with the median, {self.spell(self.fill)}."
            surprises.add_gaps(self.name, gaps, self.has_gaps, filled)
            self.report_out_of_range(x, surprises)
        if self.has_gaps:
            out[:, 1] = gaps
        x = np.where(gaps, self.fill, x)
        if self.knee is not None:
            x = np.arcsinh((x - self.pivot) / self.knee)
        out[:, 0] = (x - self.centre) / self.scale

    def values(self, column: pl.Series, surprises: Surprises | None = None) -> Floats:
        """Floats with NaN for gaps, whatever type the column comes in."""
        if is_text(column):
            cells = column.cast(pl.String)
            column = self._parse(without_gaps(cells))
            check_unread(cells, column, surprises)
        return as_floats(column, self.is_date)

    def _parse(self, text: pl.Series) -> pl.Series:
        shown = uses_decimal_comma(text)
        return parse_known_numbers(
            text, self.decimal_comma if shown is None else shown, self.is_flag
        )

    def report_out_of_range(self, x: Floats, surprises: Surprises) -> None:
        """New data strays a little. A change of unit strays far, or with most of its rows."""

        def examples(rows: Bools) -> Iterator[str]:
            return map(self.spell, x[rows][:100])

        excess = np.maximum(self.low - x, x - self.high)
        far = excess > (1 if self.knee is None else _HEAVY_TAIL_SPANS) * (self.high - self.low)
        outcome = f"Training had {self.spell(self.low)} to {self.spell(self.high)}. " + (
            "The model is extrapolating." if self.is_date else "Check its unit."
        )
        surprises.add(self.name, "is out of range", outcome, far, examples)
        if not self.is_date:  # New rows are mostly later than old ones.
            among = int(np.count_nonzero(~np.isnan(x)))
            surprises.add_if_most(
                self.name, "is out of range", outcome, excess > 0, examples, among
            )

    def spell(self, value: float) -> str:
        return f"{value:.6g}"


def is_text(column: pl.Series) -> bool:
    return column.dtype in (pl.String, pl.Categorical, pl.Enum)


def as_floats(column: pl.Series, is_date: bool) -> Floats:
    """A typed column with NaN for its gaps. Dates count days from 1970, and durations days."""
    if column.count() and is_date != (column.dtype in (pl.Date, pl.Datetime)):
        raise _wrong_kind(column, is_date)
    if is_date:
        column = column.cast(pl.Datetime("us")).dt.epoch("us") / _MICROSECONDS_A_DAY
    elif column.dtype == pl.Duration:
        column = column.dt.total_microseconds() / _MICROSECONDS_A_DAY
    values = column.to_physical() if column.dtype == pl.Time else column
    x = values.cast(pl.Float64).to_numpy()
    if (np.abs(x) > _LARGEST).any():
        raise InputError(
            f"Column {column.name!r} holds infinity, or a number too large to square. "
            "If it stands for a missing value, leave the cell empty."
        )
    return x


def parse_known_numbers(cells: pl.Series, decimal_comma: bool, is_flag: bool) -> pl.Series:
    values = parse_numbers(cells, decimal_comma)
    return values.fill_null(truth_values(cells)) if is_flag and values.has_nulls() else values


def check_unread(
    cells: pl.Series, values: pl.Series, surprises: Surprises | None, rows_before: int = 0
) -> None:
    """Odd cells among known numbers or dates become gaps. If most are odd, it is another column."""
    if values.count() == cells.count():
        return
    rows = values.is_null().to_numpy(writable=True)
    rows[rows] = are_words(cells.filter(rows)).to_numpy()
    strays, is_date = cells.filter(rows), values.dtype.is_temporal()
    if len(strays) > (rows_before + len(cells)) / 2:
        raise _wrong_kind(strays, is_date)
    if surprises is not None:
        finding = f"is not a {'date' if is_date else 'number'}"
        examples = strays.unique(maintain_order=True)
        surprises.add(cells.name, finding, "Read as missing.", rows, examples)


def _wrong_kind(column: pl.Series, is_date: bool) -> InputError:
    return InputError(
        f"Column {column.name!r} held {'dates' if is_date else 'numbers'} in training, but here "
        f"holds {listed(column.drop_nulls().unique(maintain_order=True), 3)}. "
        + ("Write them like 2024-01-31." if is_date else "Write plain numbers, with no unit.")
    )


def _deviation(x: Floats) -> float:
    size = np.abs(x).max()  # Dividing first keeps the squares from overflowing or vanishing.
    return float((x / size).std() * size) or 1.0


def _standardised(x: Floats) -> Floats:
    return (x - x.mean()) / _deviation(x)
