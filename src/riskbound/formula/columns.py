"""A table's columns as a formula's values. A column is read in the same way at prediction."""

import sys
from collections.abc import Container, Iterable, Mapping
from itertools import count
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import polars as pl

from riskbound.design.parts import require_in_memory
from riskbound.formula.functions import CONSTANTS
from riskbound.formula.syntax import Node
from riskbound.formula.values import Factor, present
from riskbound.runtime.arrays import Bools
from riskbound.runtime.errors import InputError
from riskbound.runtime.notices import counted, listed, notify, suggestion
from riskbound.tables.columns.cells import report_unread
from riskbound.tables.columns.labels import non_labels
from riskbound.tables.columns.levels import count_spellings, levels_of, report_merged
from riskbound.tables.columns.reader import ColumnReader, as_words
from riskbound.tables.columns.rules import MOST_LEVELS
from riskbound.tables.encoding.reading import Reading
from riskbound.tables.encoding.units import TrainingRange, measure
from riskbound.tables.io.frames import as_frame, as_text, is_frame
from riskbound.tables.options import FileOptions, MissingValues
from riskbound.tables.parsing.gaps import (
    GAPS,
    SYMBOLS,
    Declared,
    are_gaps_among_values,
    without_gaps,
)
from riskbound.tables.parsing.matching import match_levels

MOST_NUMERIC_LEVELS = 20  # As in R, a few numbers that were made text are meant as categories.
_MICROSECONDS = {"days": 86_400e6, "seconds": 1e6}  # As in R, dates count days and times seconds.
NANOSECONDS_AN_HOUR = 3600e9  # A time of day counts hours.
_KINDS = {pl.Boolean: "truth", pl.Date: "days", pl.Datetime: "seconds", pl.Duration: "seconds"}

# How a column was read: its "kind", and its "levels" or its "range" and "sizes". The other
# entries are fields of a `Reading`, or the text that was "declared" to be missing.
Profile = dict[str, Any]


class ColumnSource:
    """A data frame of any library, or a mapping from names to columns."""

    def __init__(self, table: Any, missing: MissingValues = None) -> None:
        require_in_memory(
            table, "This needs the table in memory. Call .compute() on it, or a sample."
        )
        table = nw.from_native(table, pass_through=True)
        table = table.collect() if isinstance(table, nw.LazyFrame) else table
        table = nw.to_native(table, pass_through=True)
        if is_frame(table):
            self._table: Any = nw.from_native(table)
            self.names, self.n_rows = list(self._table.columns), len(self._table)
        elif isinstance(table, Mapping):
            lengths = {name: len(v) for name, v in table.items() if not _is_scalar(v)}
            self.names, self.n_rows = list(table), max(lengths.values(), default=1)
            self._table = {n: v if n in lengths else [v] * self.n_rows for n, v in table.items()}
            for name in (name for name in lengths if lengths[name] != self.n_rows):
                length = counted(lengths[name], "value")
                raise InputError(f"Column {name!r} has {length}, but others have {self.n_rows:,}.")
        else:
            raise InputError(
                "The table must be a data frame or a dict of columns, not of type "
                f"{type(table).__name__}. To read a file, use riskbound.read_table."
            )
        if unnamed := [name for name in self.names if not isinstance(name, str)]:
            raise InputError(f"Column names must be text. Rename {listed(unnamed)}.")
        if not self.n_rows:
            raise InputError("The table has no rows.")
        self.declared = Declared.of(missing, self.names)

    def used_by(self, trees: Iterable[Node]) -> list[str]:
        """The columns that these parts of a formula name."""
        present = set(self.names)
        used: dict[str, None] = {}
        for node in (node for tree in trees for node in tree.names()):
            if node.value in present:
                used[node.value] = None
            elif node.value not in CONSTANTS:
                hint = self.hint(node.value)
                raise node.error(f"There is no column {node.value!r}. {hint}")
        return list(used)

    def hint(self, name: str) -> str:
        return suggestion(name, self.names, self.names)

    def series(self, name: str) -> pl.Series:
        """Categories whose order the user has declared come as an Enum."""
        return self.converted(self._table[name], name)

    def declares_order(self, name: str) -> bool | None:
        """None for categories of Polars, which cannot say.

        A file's value labels are read into an Enum whether or not they lie on a scale, and an
        ordered column of a Parquet file loses its order.
        """
        column = _as_series(self._table[name])
        if not isinstance(column, nw.Series) or column.dtype not in (nw.Categorical, nw.Enum):
            return False
        return None if column.implementation.is_polars() else nw.is_ordered_categorical(column)

    def argument(self, given: Any, role: str) -> pl.Series:
        """An argument that is a column's name, or a value for each row."""
        if not isinstance(given, str):
            self._require_same_order(given, role)
            return self.converted(given, role)
        if given not in self.names:
            raise InputError(f"There is no column {given!r} for the {role}. {self.hint(given)}")
        return self.series(given)

    def converted(self, values: Any, name: str) -> pl.Series:
        if _is_plain(native := nw.to_native(values, pass_through=True)):
            self._require_shape(values.shape, name)
            return pl.Series(name, np.asarray(native))
        values = _as_series(values)
        if not isinstance(values, nw.Series):
            array = values if isinstance(values, np.ndarray) else np.array(values, dtype=object)
            array = array.reshape(1) if not array.ndim else array
            self._require_shape(array.shape, name)
            return as_frame(array[:, None]).to_series().alias(name)
        self._require_shape(values.shape, name)
        series = as_frame(values.alias(name).to_frame().to_native()).to_series()
        if values.dtype in (nw.Categorical, nw.Enum) and not values.implementation.is_polars():
            declared = as_frame(values.cat.get_categories().alias(name).to_frame().to_native())
            return as_text(series).cast(pl.Enum(as_text(declared.to_series())))
        return series

    def _require_same_order(self, given: Any, role: str) -> None:
        """Values are taken by position, where a pandas user may expect them matched by index."""
        own, other = (
            getattr(nw.to_native(each, pass_through=True), "index", None)
            for each in (self._table, given)
        )
        if own is None or other is None or callable(other) or own.equals(other):
            return
        if len(own) == len(other) and own.isin(other).all():
            raise InputError(
                f"The index of the {role} is the table's in another order. Add the values to the "
                "table, and give that column's name."
            )

    def _require_shape(self, shape: tuple[int, ...], name: str) -> None:
        if shape != (self.n_rows,):
            raise InputError(f"{name!r} has shape {shape}, but the table has {self.n_rows:,} rows.")


def read(
    series: pl.Series, declared: Declared | None = None, is_outcome: bool = False
) -> tuple[Any, Bools, Profile]:
    """A training column's value, its gaps, and how it was read.

    Without `declared`, as for weights, no number is taken for a code such as -999.
    """
    name, how = series.name, dict[str, Any]()
    reader = ColumnReader([series], FileOptions(), declared or Declared())
    given = series = reader.cells(name)
    if given.dtype == pl.String:
        series = as_words(given) if _are_few_numbers(given, reader) else reader.typed(name)
    if given.dtype == pl.String and series.dtype != pl.String:
        notify(f"Column {name!r} is text, but was read as numbers or dates.")
        how["decimal_comma"] = reader.notation.has_decimal_comma(name)
        how["order"] = reader.notation.date_orders.get(name)
    if declared is not None and declared.texts(name):
        how["declared"] = list(declared.texts(name))
    if declared is not None and series.dtype.is_numeric():
        series, codes = reader.without_codes(series)
        how |= {"codes": list(codes), "seeks_codes": not declared.speaks_of(name)}
    if series.dtype == pl.Time and series.n_unique() > MOST_LEVELS:
        how["is_time"] = True
    elif not (series.dtype.is_numeric() or series.dtype.base_type() in _KINDS):
        if is_outcome and series.dtype == pl.String:
            series = without_gaps(series, non_labels(series, seeks_codes=False))
        factor = _factor(_merged(series))
        return factor, factor.codes < 0, how | {"kind": "text"}
    if series.dtype == pl.Duration:
        how["is_duration"] = True
    kind = _KINDS.get(series.dtype.base_type(), "number")
    return (*_numbers(series, kind), how | {"kind": kind, "is_plain": False})


def _are_few_numbers(cells: pl.Series, reader: ColumnReader) -> bool:
    if not reader.holds_numbers(cells.name) or cells.n_unique() > MOST_NUMERIC_LEVELS:
        return False
    filled = cells.unique().drop_nulls()
    return not are_gaps_among_values(filled.filter(filled != "")).any()


def _merged(series: pl.Series) -> pl.Series:
    """Each level under one spelling. Categories of a declared type are kept as they are."""
    if series.dtype != pl.String:
        return series
    levels = levels_of(count_spellings(series))
    report_merged(f"Column {series.name!r}", levels)
    return series.replace(levels) if len(set(levels.values())) < len(levels) else series


def reading_of(profile: Profile) -> Reading:
    if profile["kind"] in ("text", "truth"):
        return Reading("text")
    low, high = profile.get("range", (-np.inf, np.inf))
    if profile["kind"] in _MICROSECONDS:
        return Reading("date", *_range_in_days(profile), order=profile.get("order"))
    return Reading(
        "time" if profile.get("is_time") else "flag" if (low, high) == (0, 1) else "number",
        low,
        high,
        tuple(profile.get("codes", ())),
        profile.get("seeks_codes", False),
        profile.get("is_plain", True),
        profile.get("decimal_comma", False),
    )


def read_again(series: pl.Series, profile: Profile) -> tuple[Any, Bools]:
    """A new table's column, as the kind that it was in training."""
    kind, reading = profile["kind"], reading_of(profile)
    series = Declared({None: profile.get("declared", [])}).emptied(series)
    if kind == "text" or (kind == "truth" and series.dtype != pl.Boolean):
        known = profile["levels"] if kind == "text" else [False, True]
        factor = _factor(series, gaps=set(GAPS) - set(known))
        matches = match_levels(factor.levels, known)
        if kind == "truth":
            codes = factor.recoded(known, matches).codes
            return codes == 1, codes < 0
        unseen = [level for level, at in zip(factor.levels, matches, strict=True) if at < 0]
        places = count(len(known))
        factor = factor.recoded([*known, *unseen], (next(places) if k < 0 else k for k in matches))
        return factor, factor.codes < 0
    if not (series.dtype.is_numeric() or series.dtype.is_temporal() or series.dtype == pl.Boolean):
        cells = as_text(series).str.strip_chars()
        series = reading.parse_alone(cells)
        report_unread(cells, series)
    is_dated = series.dtype.is_temporal() and series.dtype != pl.Time
    if series.count() and is_dated == (kind == "number") and kind != "truth":
        was = "numbers" if kind == "number" else "dates or times"
        raise InputError(f"Column {series.name!r} held {was} in training, but now {series.dtype}.")
    values, gaps = _numbers(series, kind)
    if kind != "number":
        return values, gaps
    values = reading.without_codes(values)
    return values, np.isnan(values)


def profile_of(value: Any, how: Profile) -> Profile:
    if isinstance(value := present(value), Factor):
        return how | {"levels": value.levels}
    if not len(value):
        return how | {"range": [0.0, 0.0]}
    profile = how | {"range": [float(value.min()), float(value.max())]}
    is_measured = how["kind"] == "number" and not how.get("is_time")
    return profile | {"sizes": measure(value, *profile["range"])} if is_measured else profile


def seen_in(profile: Profile) -> TrainingRange | None:
    """For numbers and dates."""
    if profile.get("is_time"):
        return None
    if profile["kind"] == "number" and "range" in profile:
        return TrainingRange(*profile["range"], *profile.get("sizes", ()))
    if profile["kind"] in _MICROSECONDS:
        return TrainingRange(*_range_in_days(profile), is_date=True)
    return None


def _range_in_days(profile: Profile) -> tuple[float, float]:
    low, high = profile.get("range", (-np.inf, np.inf))
    days = _MICROSECONDS[profile["kind"]] / _MICROSECONDS["days"]
    return low * days, high * days


def far_out(values: Any, profile: Profile) -> Bools:
    """Which numbers or dates lie beyond the training range by more than its length."""
    low, high = profile["range"]
    return (values < 2 * low - high) | (values > 2 * high - low)


def _is_plain(values: Any) -> bool:
    """Whether they are a NumPy array that needs no conversion, or one in a series of pandas."""
    is_array = type(values) is np.ndarray or nw.dependencies.is_pandas_series(values)
    return is_array and isinstance(values.dtype, np.dtype) and values.dtype in (float, int, bool)


def _as_series(values: Any) -> Any:
    """A series of Narwhals, if the values are one of any library or a Categorical of pandas."""
    if (pandas := sys.modules.get("pandas")) and isinstance(values, pandas.Categorical):
        values = pandas.Series(values)
    return nw.from_native(values, series_only=True, pass_through=True)


def _is_scalar(value: Any) -> bool:
    return isinstance(value, str) or not hasattr(value, "__len__") or getattr(value, "ndim", 1) == 0


def _numbers(series: pl.Series, kind: str) -> tuple[Any, Bools]:
    if kind == "truth":
        return series.fill_null(False).to_numpy(), series.is_null().to_numpy()
    if series.dtype == pl.Duration:
        series = series.dt.total_microseconds() / _MICROSECONDS[kind]
    elif series.dtype == pl.Time:
        series = series.to_physical() / NANOSECONDS_AN_HOUR
    elif series.dtype.is_temporal():
        series = series.dt.epoch("us") / _MICROSECONDS[kind]
    values = series.cast(pl.Float64).to_numpy()
    return values, np.isnan(values)


def _factor(series: pl.Series, gaps: Container[str] = SYMBOLS) -> Factor:
    """Levels keep a declared order, or are sorted without regard to case. Blanks are gaps."""
    text = as_text(series)
    if isinstance(series.dtype, pl.Enum):
        levels = series.dtype.categories.to_list()
    else:
        levels = sorted(text.drop_nulls().unique(), key=lambda v: (v.casefold(), v.swapcase()))
    levels = [level for level in levels if level.strip() and level not in gaps]
    codes = text.cast(pl.Enum(levels), strict=False).to_physical().cast(pl.Int64).fill_null(-1)
    return Factor(levels, codes.to_numpy())
