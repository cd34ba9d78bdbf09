"""How columns of numbers and dates are encoded. Short columns are taken many at a time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, ClassVar

import numpy as np
import polars as pl

from riskbound.runtime.arrays import Bools, Floats
from riskbound.runtime.errors import InputError
from riskbound.tables.drift import DriftCounts, Drifts
from riskbound.tables.encoding.reading import Reading, check_unread, wrong_kind
from riskbound.tables.encoding.units import TrainingRange, measure
from riskbound.tables.io.frames import is_text
from riskbound.tables.options import DateOrder
from riskbound.tables.parsing import cellwise
from riskbound.tables.parsing.date_text import MICROSECONDS_A_DAY, spell_day
from riskbound.tables.parsing.gaps import without_gaps

# A normal column's kurtosis is 3 and an exponential's 9. Far above that, a few values set the
# standard deviation, and dividing by it would squeeze all the others into one point.
_HEAVY_KURTOSIS = 12.0
_NORMAL_QUARTILE = 0.674
_LARGEST = 1e150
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
    is_raw: bool = False  # The values go out as they are, with NaN for the gaps if there were any.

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
    def is_marked(self) -> bool:
        """Whether an indicator of the gaps follows the value."""
        return self.has_gaps and not self.is_raw

    @property
    def features(self) -> list[str]:
        return [self.name, f"{self.name} is missing"] if self.is_marked else [self.name]

    @property
    def summary(self) -> str:
        span = f"{self.spell(self.low)} to {self.spell(self.high)}"
        kind = "date" if self.is_date else "time of day" if self.is_time else "number"
        notes = ["log scale"] * (self.knee is not None and not self.is_raw) + [
            "gaps"
        ] * self.has_gaps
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

    def values(self, column: pl.Series, drift: DriftCounts | None = None) -> Floats:
        """Floats with NaN for gaps, whatever type the column comes in."""
        x = self.as_written(column, drift)
        return self.reading.without_codes(x) if self.codes else x

    def as_written(self, column: pl.Series, drift: DriftCounts | None = None) -> Floats:
        """The same, with any codes for "missing" still in place."""
        if is_text(column):
            cells = column.cast(pl.String)
            column = self.reading.parse_alone(without_gaps(cells))
            check_unread(cells, column, drift)
        return as_floats(column, self.is_date)

    def warped(self, x: Floats) -> Floats:
        """Values as they are standardised, whether or not they go out so."""
        bent = x if self.knee is None else np.arcsinh((x - self.pivot) / self.knee)
        return (bent - self.centre) / self.scale

    def unwarped(self, z: Floats) -> Floats:
        bent = z * self.scale + self.centre
        return bent if self.knee is None else self.pivot + self.knee * np.sinh(bent)

    def spell(self, value: float) -> str:
        if self.is_time:
            return "{:02}:{:02}".format(*divmod(int(value / 60e9), 60))
        return f"{value:.6g}"


@dataclass(frozen=True)
class DateColumn(NumberColumn):
    """The number of days since 1970 in UTC, with the time of day as its fraction."""

    is_date: ClassVar[bool] = True

    order: DateOrder | None = None  # For text that does not show it.

    @property
    def reading(self) -> Reading:
        return Reading("date", self.low, self.high, order=self.order)

    def spell(self, value: float) -> str:
        return spell_day(value)


def learn_numbers(
    given: Sequence[tuple[pl.Series, Mapping[str, Any]]], log_scale: bool = True
) -> dict[str, NumberColumn]:
    """The encodings of typed columns, but for those that are the same in every row.

    Each is `given` with the fields that say how it was written.
    """
    columns, notations = zip(*given, strict=True)
    kinds = [DateColumn if is_dated(each) else NumberColumn for each in columns]
    block = cellwise.as_block([as_floats(each, is_dated(each)) for each in columns])
    learnt = {}
    for places, x in cellwise.packed(block, ~np.isnan(block)):
        ordered, n = np.sort(x), x.shape[1]
        lows, highs, has_gaps = ordered[:, :1], ordered[:, -1:], n < block.shape[1]
        medians = (ordered[:, [(n - 1) // 2]] + ordered[:, [n // 2]]) / 2
        centres, scales = _moments(x)
        is_heavy = np.square(np.square((x - centres) / scales)).mean(axis=1) > _HEAVY_KURTOSIS
        is_flag = ((x == lows) | (x == highs)).all(axis=1)
        figures = np.hstack([lows, highs, medians, centres, scales]).tolist()
        for i, j in enumerate(places.tolist()):
            (low, high, median, centre, scale), kind, name = figures[i], kinds[j], columns[j].name
            if low == high and not has_gaps:
                continue
            pivot, knee = 0.0, None
            if is_flag[i]:  # A rare flag must not become a huge number.
                centre, scale = low, (high - low) or 1.0
            elif log_scale and is_heavy[i]:
                pivot = 0.0 if low >= 0 and not kind.is_date else median  # 1970 is no origin.
                knee = float(np.quantile(np.abs(x[i][x[i] != pivot] - pivot), 0.25))
                centre, scale = (
                    each.item() for each in _moments(np.arcsinh((x[i] - pivot) / knee))
                )
            sizes, step = ((), 0.0) if kind.is_date else measure(x[i], low, high)
            scaling = low, high, median, has_gaps, pivot, knee, centre, scale
            learnt[name] = kind(
                name, *scaling, sizes=sizes, step=step, is_plain=False, **notations[j]
            )
    return learnt


def encode_numbers(
    encodings: Sequence[NumberColumn], columns: Sequence[pl.Series], drifts: Drifts
) -> tuple[Floats, Bools]:
    """The encoded values and the gaps, with a row for each column."""
    x = cellwise.as_block(list(map(NumberColumn.values, encodings, columns, drifts)))
    gaps = np.isnan(x)
    if any(drifts):
        _count_drift(encodings, x, gaps, drifts)
    fill, centre, scale = _fields(encodings, "fill", "centre", "scale")
    if encodings[0].is_raw:
        is_new = gaps & np.array([[not each.has_gaps] for each in encodings])
        return np.where(is_new, fill, x), gaps
    x = np.where(gaps, fill, x)
    for j, each in enumerate(encodings):
        if each.knee is not None:
            x[j] = np.arcsinh((x[j] - each.pivot) / each.knee)
    return (x - centre) / scale, gaps


def _fields(encodings: Sequence[NumberColumn], *names: str) -> Floats:
    """For each name, a column of its values."""
    return np.array(list(map(attrgetter(*names), encodings))).T[:, :, None]


def _count_drift(encodings: Sequence[NumberColumn], x: Floats, gaps: Bools, drifts: Drifts) -> None:
    """New data strays a little. A change of unit strays far, or with most of its rows."""
    low, high = _fields(encodings, "low", "high")
    excess = np.maximum(low - x, x - high)
    n_gaps, is_outside = np.count_nonzero(gaps, axis=1).tolist(), (excess > 0).any(axis=1)
    for j, (each, drift) in enumerate(zip(encodings, drifts, strict=True)):
        if drift is None:
            continue
        drift.filled[each.name] += x.shape[1] - n_gaps[j]
        if n_gaps[j]:
            filled = f"Filled with the median, {each.spell(each.fill)}."
            drift.add_gaps(each.name, gaps[j], each.has_gaps, filled)
        if not is_outside[j]:
            continue
        far = excess[j] > (1 if each.knee is None else _HEAVY_TAIL_SPANS) * (each.high - each.low)
        remedy = "The model is extrapolating." if each.is_date else "Check its unit."
        outcome = f"Training had {each.spell(each.low)} to {each.spell(each.high)}. {remedy}"
        finding = each.name, "is out of range", outcome
        drift.add(*finding, far, map(each.spell, x[j, far][:100]))
        if not each.is_date:  # New rows are mostly later than old ones.
            drift.add_if_most(*finding, rows := excess[j] > 0, map(each.spell, x[j, rows][:100]))


def is_dated(column: pl.Series) -> bool:
    return isinstance(column.dtype, (pl.Date, pl.Datetime))


def as_floats(column: pl.Series, is_date: bool) -> Floats:
    """A typed column with NaN for its gaps. Dates count days from 1970, and durations days."""
    dtype = column.dtype
    if is_date != isinstance(dtype, (pl.Date, pl.Datetime)) and column.count():
        raise wrong_kind(column, "date" * is_date)
    if is_date:
        column = column.cast(pl.Datetime("us")).dt.epoch("us") / MICROSECONDS_A_DAY
    elif isinstance(dtype, pl.Duration):
        column = column.dt.total_microseconds() / MICROSECONDS_A_DAY
    elif not isinstance(dtype, pl.Float64):
        column = (column.to_physical() if isinstance(dtype, pl.Time) else column).cast(pl.Float64)
    x = column.to_numpy()
    if (np.abs(x) > _LARGEST).any():
        raise InputError(
            f"Column {column.name!r} holds infinity, or a number too large to square. "
            "If it stands for a missing value, leave the cell empty."
        )
    return x


def _moments(x: Floats) -> tuple[Floats, Floats]:
    """The mean and the standard deviation of each row."""
    size = np.abs(x).max(axis=-1, keepdims=True)
    size[size == 0] = 1.0
    # Dividing first keeps the squares from overflowing or vanishing.
    deviation = (x / size).std(axis=-1, keepdims=True) * size
    return x.mean(axis=-1, keepdims=True), np.where(deviation > 0, deviation, 1.0)
