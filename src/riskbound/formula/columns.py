"""A table's columns as a formula's values. A column is read in the same way at prediction."""

from collections.abc import Iterable, Mapping
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import polars as pl

from riskbound.design.parts import is_partitioned
from riskbound.formula.functions import CONSTANTS
from riskbound.formula.syntax import Node
from riskbound.formula.values import Factor
from riskbound.runtime.arrays import Bools
from riskbound.runtime.errors import InputError
from riskbound.tables.cells import (
    holds_unread_dates,
    infer_column,
    parse_dates,
    parse_numbers,
    report_unread,
)
from riskbound.tables.frames import as_frame, as_text, is_frame
from riskbound.tables.matching import level_key, match_levels
from riskbound.tables.notices import counted, listed, notify, suggestion
from riskbound.tables.units import Seen, measure

MOST_NUMERIC_LEVELS = 20  # Text with more distinct values than this is tried as numbers.
_MICROSECONDS = {"days": 86_400e6, "seconds": 1e6}  # As in R, dates count days and times seconds.

# How a column was read: its "kind", and its "levels" or its "range" and "sizes".
Profile = dict[str, Any]


class Source:
    """A data frame of any library, or a mapping from names to columns."""

    def __init__(self, table: Any) -> None:
        if is_partitioned(table):
            raise InputError("This needs the table in memory. Call .compute() on it, or a sample.")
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

    def argument(self, given: Any, role: str) -> pl.Series:
        """An argument that is a column's name, or a value for each row."""
        if not isinstance(given, str):
            self._require_same_order(given, role)
            return self.converted(given, role)
        if given not in self.names:
            raise InputError(f"There is no column {given!r} for the {role}. {self.hint(given)}")
        return self.series(given)

    def converted(self, values: Any, name: str) -> pl.Series:
        if type(values) is np.ndarray and values.dtype in (np.float64, np.int64, bool):
            self._require_shape(values.shape, name)
            return pl.Series(name, values)
        values = nw.from_native(values, series_only=True, pass_through=True)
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


def read(series: pl.Series) -> tuple[Any, Bools, str]:
    """A training column's value, its gaps, and its kind."""
    if series.dtype == pl.String and (series.n_unique() > MOST_NUMERIC_LEVELS or "?" in series):
        inferred = infer_column(series)
        if inferred.dtype != pl.String:
            notify(f"Column {series.name!r} is text, but was read as numbers or dates.")
            series = inferred
    kinds = {pl.Boolean: "truth", pl.Date: "days", pl.Datetime: "seconds", pl.Duration: "seconds"}
    kind = kinds.get(series.dtype.base_type(), "number" if series.dtype.is_numeric() else "text")
    if kind != "text":
        return (*_numbers(series, kind), kind)
    factor = _factor(series)
    if len(factor.levels) > MOST_NUMERIC_LEVELS and holds_unread_dates(series):
        notify(f"Column {series.name!r} is text. To use dates, write them year first: 2024-01-31.")
    keys = [level_key(level) for level in factor.levels]
    if len(set(keys)) < len(keys):
        alike = [
            level for level, key in zip(factor.levels, keys, strict=True) if keys.count(key) > 1
        ]
        notify(f"In column {series.name!r}, {listed(alike)} are separate levels, yet look alike.")
    return factor, factor.codes < 0, kind


def read_again(series: pl.Series, profile: Profile) -> tuple[Any, Bools]:
    """A new table's column, as the kind that it was in training."""
    kind = profile["kind"]
    if kind == "text" or (kind == "truth" and series.dtype != pl.Boolean):
        factor = _factor(series)
        known = profile["levels"] if kind == "text" else [False, True]
        matches = match_levels(factor.levels, known)
        if kind == "truth":
            codes = np.array([*matches, -1])[factor.codes]
            return codes == 1, codes < 0
        unseen = [level for level, at in zip(factor.levels, matches, strict=True) if at < 0]
        places = iter(range(len(known), len(known) + len(unseen)))
        codes = np.array([*(at if at >= 0 else next(places) for at in matches), -1])[factor.codes]
        return Factor([*known, *unseen], codes), codes < 0
    if not (series.dtype.is_numeric() or series.dtype.is_temporal() or series.dtype == pl.Boolean):
        cells = as_text(series).str.strip_chars()
        series = parse_numbers(cells, False) if kind == "number" else parse_dates(cells)
        report_unread(cells, series)
    if series.count() and series.dtype.is_temporal() == (kind == "number") and kind != "truth":
        was = "numbers" if kind == "number" else "dates or times"
        raise InputError(f"Column {series.name!r} held {was} in training, but now {series.dtype}.")
    return _numbers(series, kind)


def profile_of(value: Any, kind: str) -> Profile:
    if isinstance(value, Factor):
        return {"kind": kind, "levels": value.levels}
    profile = {"kind": kind, "range": [float(value.min()), float(value.max())]}
    return profile | {"sizes": measure(value)} if kind == "number" else profile


def seen_in(profile: Profile) -> Seen | None:
    """For numbers and dates."""
    if profile["kind"] == "number" and "range" in profile:
        return Seen(*profile["range"], *profile.get("sizes", ()))
    if profile["kind"] not in _MICROSECONDS:
        return None
    low, high = (
        end * _MICROSECONDS[profile["kind"]] / _MICROSECONDS["days"] for end in profile["range"]
    )
    return Seen(low, high, is_date=True)


def far_out(values: Any, profile: Profile) -> Bools:
    """Which numbers or dates lie beyond the training range by more than its length."""
    low, high = profile["range"]
    return (values < 2 * low - high) | (values > 2 * high - low)


def take(value: Any, rows: Any) -> Any:
    return Factor(value.levels, value.codes[rows]) if isinstance(value, Factor) else value[rows]


def _is_scalar(value: Any) -> bool:
    return isinstance(value, str) or not hasattr(value, "__len__") or getattr(value, "ndim", 1) == 0


def _numbers(series: pl.Series, kind: str) -> tuple[Any, Bools]:
    if kind == "truth":
        return series.fill_null(False).to_numpy(), series.is_null().to_numpy()
    if series.dtype == pl.Duration:
        series = series.dt.total_microseconds() / _MICROSECONDS[kind]
    elif series.dtype.is_temporal():
        series = series.dt.epoch("us") / _MICROSECONDS[kind]
    values = series.cast(pl.Float64).to_numpy()
    return values, np.isnan(values)


def _factor(series: pl.Series) -> Factor:
    """Levels keep a declared order, or are sorted without regard to case. Blanks are gaps."""
    text = as_text(series)
    if isinstance(series.dtype, pl.Enum):
        levels = series.dtype.categories.to_list()
    else:
        levels = sorted(text.drop_nulls().unique(), key=lambda v: (v.casefold(), v.swapcase()))
    levels = [level for level in levels if level.strip()]
    codes = text.cast(pl.Enum(levels), strict=False).to_physical().cast(pl.Int64).fill_null(-1)
    return Factor(levels, codes.to_numpy())
