"""How a column of numbers is encoded."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl

from riskbound.runtime.arrays import Bools, Floats
from riskbound.runtime.errors import InputError
from riskbound.tables.drift import DriftCounts
from riskbound.tables.encoding.reading import Reading, check_unread, wrong_kind
from riskbound.tables.encoding.units import TrainingRange, measure
from riskbound.tables.io.frames import is_text
from riskbound.tables.parsing.gaps import without_gaps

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
    is_time: bool = False  # Of day, in nanoseconds.
    codes: tuple[float, ...] = ()  # This and the next two are as in `Reading`.
    seeks_codes: bool = False
    is_plain: bool = True

    @classmethod
    def learn(cls, column: pl.Series, log_scale: bool = True, **notation: Any) -> Self | None:
        """None if the column is the same in every row."""
        values = as_floats(column, cls.is_date)
        x = values[~np.isnan(values)]
        has_gaps = len(x) < len(values)
        ordered = np.sort(x)
        if not len(x) or (ordered[0] == ordered[-1] and not has_gaps):
            return None
        low, high = float(ordered[0]), float(ordered[-1])
        median = float(ordered[(len(x) - 1) // 2] + ordered[len(x) // 2]) / 2
        sizes, step = ((), 0.0) if cls.is_date else measure(x, low, high)
        pivot, knee = 0.0, None
        if ((x == low) | (x == high)).all():  # A rare flag must not become a huge number.
            centre, scale = low, (high - low) or 1.0
        else:
            centre, scale = _moments(x)
            if log_scale and np.square(np.square((x - centre) / scale)).mean() > _HEAVY_KURTOSIS:
                pivot = 0.0 if low >= 0 and not cls.is_date else median  # 1970 is no origin.
                knee = float(np.quantile(np.abs(x[x != pivot] - pivot), 0.25))
                centre, scale = _moments(np.arcsinh((x - pivot) / knee))
        form: dict[str, Any] = {"is_time": column.dtype == pl.Time, "is_plain": False}
        figures = low, high, median, has_gaps, pivot, knee, centre, scale
        return cls(column.name, *figures, sizes=sizes, step=step, **notation | form)

    @property
    def seen(self) -> TrainingRange:
        return TrainingRange(
            self.low, self.high, self.sizes or self._rough_sizes(), self.step, self.is_date
        )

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
        kind = "date" if self.is_date else "time of day" if self.is_time else "number"
        notes = ["log scale"] * (self.knee is not None) + ["gaps"] * self.has_gaps
        return ", ".join([kind, span, *notes])

    @property
    def is_flag(self) -> bool:
        """Whether training held only 0 and 1, which new rows may spell as no and yes."""
        return (self.low, self.high, self.centre, self.scale) == (0, 1, 0, 1)

    @property
    def reading(self) -> Reading:
        kind: Any = "time" if self.is_time else "flag" if self.is_flag else "number"
        how = self.codes, self.seeks_codes, self.is_plain, self.decimal_comma
        return Reading(kind, self.low, self.high, *how)

    def encode(self, column: pl.Series, out: Floats, drift: DriftCounts | None = None) -> None:
        x = self.values(column, drift)
        gaps = np.isnan(x)
        if drift is not None:
            filled = f"Filled with the median, {self.spell(self.fill)}."
            drift.add_gaps(self.name, gaps, self.has_gaps, filled)
            self.report_out_of_range(x, drift)
        if self.has_gaps:
            out[:, 1] = gaps
        x = np.where(gaps, self.fill, x)
        if self.knee is not None:
            x = np.arcsinh((x - self.pivot) / self.knee)
        out[:, 0] = (x - self.centre) / self.scale

    def values(self, column: pl.Series, drift: DriftCounts | None = None) -> Floats:
        """Floats with NaN for gaps, whatever type the column comes in."""
        return self.reading.without_codes(self.as_written(column, drift))

    def as_written(self, column: pl.Series, drift: DriftCounts | None = None) -> Floats:
        """The same, with any codes for "missing" still in place."""
        if is_text(column):
            cells = column.cast(pl.String)
            column = self.reading.parse_alone(without_gaps(cells))
            check_unread(cells, column, drift)
        return as_floats(column, self.is_date)

    def report_out_of_range(self, x: Floats, drift: DriftCounts) -> None:
        """New data strays a little. A change of unit strays far, or with most of its rows."""

        def examples(rows: Bools) -> Iterator[str]:
            return map(self.spell, x[rows][:100])

        excess = np.maximum(self.low - x, x - self.high)
        far = excess > (1 if self.knee is None else _HEAVY_TAIL_SPANS) * (self.high - self.low)
        outcome = f"Training had {self.spell(self.low)} to {self.spell(self.high)}. " + (
            "The model is extrapolating." if self.is_date else "Check its unit."
        )
        drift.add(self.name, "is out of range", outcome, far, examples)
        if not self.is_date:  # New rows are mostly later than old ones.
            among = int(np.count_nonzero(~np.isnan(x)))
            drift.add_if_most(self.name, "is out of range", outcome, excess > 0, examples, among)

    def spell(self, value: float) -> str:
        if self.is_time:
            return "{:02}:{:02}".format(*divmod(int(value / 60e9), 60))
        return f"{value:.6g}"


def as_floats(column: pl.Series, is_date: bool) -> Floats:
    """A typed column with NaN for its gaps. Dates count days from 1970, and durations days."""
    dtype = column.dtype
    if is_date != isinstance(dtype, pl.Date | pl.Datetime) and column.count():
        raise wrong_kind(column, "date" * is_date)
    if is_date:
        column = column.cast(pl.Datetime("us")).dt.epoch("us") / _MICROSECONDS_A_DAY
    elif isinstance(dtype, pl.Duration):
        column = column.dt.total_microseconds() / _MICROSECONDS_A_DAY
    elif not isinstance(dtype, pl.Float64):
        column = (column.to_physical() if isinstance(dtype, pl.Time) else column).cast(pl.Float64)
    x = column.to_numpy()
    if (np.abs(x) > _LARGEST).any():
        raise InputError(
            f"Column {column.name!r} holds infinity, or a number too large to square. "
            "If it stands for a missing value, leave the cell empty."
        )
    return x


def _moments(x: Floats) -> tuple[float, float]:
    """The mean and the standard deviation."""
    size = np.abs(x).max()  # Dividing first keeps the squares from overflowing or vanishing.
    return float(x.mean()), float((x / size).std() * size) or 1.0
