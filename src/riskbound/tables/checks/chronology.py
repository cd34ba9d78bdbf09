"""Recognise rows that follow each other in time, and so are like their neighbours."""

import re
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy import sparse
from scipy.stats import rankdata

from riskbound.runtime.arrays import Floats, Ints, Matrix
from riskbound.runtime.errors import InputError
from riskbound.runtime.notices import listed, recording
from riskbound.tables.checks.identifiers import words_of
from riskbound.tables.columns.reader import typed
from riskbound.tables.encoding.numeric import as_floats, is_dated
from riskbound.tables.io.frames import is_text
from riskbound.tables.options import DateOrder, FileOptions
from riskbound.tables.parsing.date_text import shown_order, spell_day

_TIME_NAME = re.compile(
    r"(.* )?(date|datetime|timestamp|epoch|ts|yyyymm(dd)?)( key| id)?|(.* )?(created|updated) at"
    r"|(.* )?(time|year|quarter|month|week|day|period)"
)
_PART_OF_A_YEAR = r"^(\d{4})[-/ ]?[QWMH](\d{1,2})$"
_BIRTH = re.compile(r"birth|\b(dob|born)\b")
# Spares parsing plain words.
_DATE_START = re.compile(r"\s*(\d{1,4}[-/. ]\w|[^\W\d_]{3,9}[-/.,]? ?\w{0,9} ?\d)")
_FILLED, _ONE_WAY = 0.5, 0.7  # Late entries, and several series end to end, turn back at times.
_FEWEST_ROWS, _FEWEST_TIMES = 30, 3
_SERIAL_CORRELATION = 0.5
_MOST_ROWS, _MOST_COLUMNS = 5000, 50


class Times(NamedTuple):
    name: str | None
    values: Floats  # NaN where unknown. Dates count days from 1970.
    are_dates: bool
    order: DateOrder | None = None  # Of dates as text, for further rows that do not show it.

    def spell(self, value: float) -> str:
        return spell_day(value) if self.are_dates else f"{value:.15g}"


def read_times(column: pl.Series, order: DateOrder | None) -> Times:
    """From dates or numbers, typed or as text."""
    if is_text(column):
        text = column.cast(pl.String).str.strip_chars()
        if (parts := text.drop_nulls().str.contains(_PART_OF_A_YEAR)).any() and parts.all():
            year, part = (text.str.extract(_PART_OF_A_YEAR, k).cast(pl.Float64) for k in (1, 2))
            return Times(column.name or None, (year + part / 100).to_numpy(), False)
        with recording(quietly=True):
            column = typed(text, FileOptions(date_order=order))
        order = shown_order(text, order) or order
    if not (column.dtype.is_numeric() or column.dtype.is_temporal()):
        raise InputError(
            f"The time of a row must be a date or a number, not {listed(column.drop_nulls()[:1])}. "
            "If a date does not show the order of day and month, give --date-order."
        )
    are_dates = is_dated(column)
    return Times(column.name or None, as_floats(column, are_dates), are_dates, order)


def find_times(
    table: pl.DataFrame, order: DateOrder | None, features: Matrix, truth: Ints
) -> Times | None:
    """The finest column that the rows are sorted by, or along which the features move slowly."""
    found = []
    for column in filter(_may_hold_times, table) if table.height >= _FEWEST_ROWS else ():
        with suppress(InputError):
            times = read_times(column, order)
            if np.isfinite(times.values).mean() >= _FILLED and (
                times.are_dates or _is_named_time(times, truth)
            ):
                found.append(times)
    found.sort(key=lambda times: (-len(np.unique(times.values)), times.name))
    series = (times for times in found if times.are_dates and _is_series(times.values, features))
    return next((times for times in found if _is_sorted(times.values)), None) or next(series, None)


def _is_named_time(times: Times, truth: Ints) -> bool:
    """A time that ends in a single class is a duration, such as a patient's follow-up."""
    latest = truth[times.values >= np.nanquantile(times.values, 0.8)]
    return bool(_TIME_NAME.fullmatch(words_of(times.name or "")) and np.ptp(latest))


def _may_hold_times(column: pl.Series) -> bool:
    name = words_of(column.name)
    if _BIRTH.search(name):
        return False
    if is_text(column):
        filled = column.drop_nulls() if column.has_nulls() else column
        if any(map(_DATE_START.match, filled[:20].to_list())):
            return True
    return is_dated(column) or bool(_TIME_NAME.fullmatch(name))


def _is_sorted(times: Floats) -> bool:
    """Oldest first or newest first."""
    times = times[np.isfinite(times)]
    steps = np.diff(times)
    one_way = max(np.count_nonzero(steps > 0), np.count_nonzero(steps < 0))
    n_steps = np.count_nonzero(steps)
    by_chance = n_steps / 2 + 2 * n_steps**0.5  # Unless every step goes one way.
    is_one_way = one_way >= min(n_steps, max(_ONE_WAY * n_steps, by_chance))
    return bool(is_one_way) and len(np.unique(times)) >= _FEWEST_TIMES


def _is_series(times: Floats, features: Matrix) -> bool:
    """Whether most columns are like their last value in time, as in a shuffled series."""
    if sparse.issparse(features):
        return False
    rows = np.argsort(times, kind="stable")[: np.isfinite(times).sum()][-_MOST_ROWS:]
    ranks = rankdata(features[rows, :_MOST_COLUMNS], axis=0)
    variances = ranks.var(axis=0)
    changes = np.square(np.diff(ranks, axis=0)).mean(axis=0) / 2  # The variance, without a pattern.
    # The time itself moves slowly, and so may a column or two that are computed from it.
    slow = np.count_nonzero(changes < (1 - _SERIAL_CORRELATION) * variances)
    return bool(slow > max(3, np.sum(variances > 0) / 2))
