"""Settle what 1,234 and 01/02/24 mean in each column of a file.

The first of these that has an answer decides: the column's own cells, the user's flag, the training
file if this one is written alike, and the file's other columns. If none has, the file is refused.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from datetime import date
from functools import cached_property
from typing import Generic, TypeVar

import numpy as np
import polars as pl

from riskbound.runtime.errors import InputError
from riskbound.runtime.notices import listed, notify
from riskbound.tables.io.table import FileTable
from riskbound.tables.layout import Layout
from riskbound.tables.options import DateOrder, FileOptions
from riskbound.tables.parsing.date_text import (
    LAST_SHORT_YEAR,
    may_end_in_days,
    mixes_orders,
    needs_order,
    parse_dates,
    shown_order,
)
from riskbound.tables.parsing.number_text import (
    AMBIGUOUS_NUMBER,
    bare,
    currencies,
    shows_thousands,
    uses_decimal_comma,
)

T = TypeVar("T")

Frames = Callable[[], Iterable[pl.DataFrame]]

_BIRTH = re.compile(r"birth|born|(\b|_)dob(\b|_)|geburt|naissance|nacimiento|nascita", re.I)
_DEADLINE = re.compile(
    r"matur|expir|(\b|_)(due|exp)(\b|_)|until|renew|fällig|ablauf|échéance|venc", re.I
)
_SLIP_SHARE = 0.05
_NEAR_FUTURE, _FAR_FUTURE = 10, 30  # Years, as for a card's expiry and for a loan's.


class _Convention(Generic[T]):
    """One choice, such as the decimal mark. It reads ahead only as far as a question needs."""

    def __init__(
        self,
        show: Callable[[pl.Series], T | None],
        frames: Frames,
        names: Iterable[str],
        given: T | None,
        remembered: Mapping[str, T],
    ) -> None:
        self._show, self._given, self._remembered = show, given, remembered
        self._unshown = set(names)
        self._ahead = iter(frames())
        self.shown: dict[str, T] = {}

    def own(self, name: str) -> T | None:
        while name in self._unshown and (frame := next(self._ahead, None)) is not None:
            for each in self._unshown:
                if (
                    frame[each].dtype == pl.String
                    and (shown := self._show(frame[each])) is not None
                ):
                    self.shown[each] = shown
            self._unshown -= self.shown.keys()
        return self.shown.get(name)

    def told(self, name: str) -> T | None:
        """By the column itself, the user or the training file."""
        for answer in (self.own(name), self._given):
            if answer is not None:
                return answer
        return self._remembered[name] if name in self._remembered and self._is_alike else None

    def of(self, name: str) -> T | None:
        return self._usual if (answer := self.told(name)) is None else answer

    # These two are asked for only once a column has shown nothing, so the whole file is read.
    @cached_property
    def _is_alike(self) -> bool:
        return all(self._remembered.get(name, now) == now for name, now in self.shown.items())

    @cached_property
    def _usual(self) -> T | None:
        counts = Counter(self.shown.values()).most_common(2)
        is_clear = len(counts) == 1 or (counts and counts[0][1] > counts[1][1])
        return counts[0][0] if is_clear else None


class Notation:
    """`numbers` and `dates` map the columns of each kind to their names in `layout`.

    `table` is None for columns that did not come from a file.
    """

    def __init__(
        self,
        options: FileOptions,
        table: FileTable | None,
        frames: Frames,
        numbers: Mapping[str, str],
        dates: Mapping[str, str],
        layout: Layout,
    ) -> None:
        self._options, self._numbers = options, dict.fromkeys(numbers)
        self._separator = table and table.separator
        self._is_sheet = table is not None and table.source.kind == "workbook"
        self._column = f"{table.name}, column" if table else "Column"
        # Another separator means another program, which may have another decimal mark.
        commas = (layout.decimal_commas or {}) if layout.separator == self._separator else {}
        given = None if options.decimal is None else options.decimal == "comma"
        self._marks = _Convention(
            uses_decimal_comma, frames, numbers, given, _renamed(commas, numbers)
        )
        orders = _renamed(layout.date_orders or {}, dates)
        self._orders = _Convention(
            lambda cells: shown_order(cells, options.date_order or orders.get(cells.name)),
            frames,
            dates,
            options.date_order,
            orders,
        )
        self._is_told = False
        self.decimal_commas: dict[str, bool] = {}
        self.date_orders: dict[str, DateOrder] = {}
        self.last_years: dict[str, int] = {}

    def note_plain(self, numbers: Iterable[str], pointed: Iterable[str]) -> None:
        """Further columns of numbers, and those of them that show a decimal point."""
        self._numbers |= dict.fromkeys(numbers)
        self._marks.shown |= dict.fromkeys(pointed, False)

    def decimal_comma(self, cells: pl.Series) -> bool:
        """For these cells, which are some of a column."""
        if cells.name in self.decimal_commas:
            return self.decimal_commas[cells.name]
        has_comma = cells.str.contains(",", literal=True).any()
        if not has_comma and (self._is_sheet or not cells.str.contains(r"\d\.\d{3}(\D|$)").any()):
            return False  # A sheet's numbers have a point, and both marks read the others alike.
        answer = None if cells.name in self._numbers else uses_decimal_comma(cells)
        if answer is None and (answer := self._marks.told(cells.name)) is None:
            answer = self._inferred(cells, has_comma)
        self.decimal_commas[cells.name] = answer
        return answer

    def _inferred(self, cells: pl.Series, has_comma: bool) -> bool:
        """For a column in which every mark has three digits after it."""
        usual, separator = self._marks.of(cells.name), self._separator
        examples = cells.unique(maintain_order=True)
        if not len(examples := examples.filter(bare(examples).str.contains(AMBIGUOUS_NUMBER))):
            return bool(usual)
        conventional = separator == ";"  # It is the separator where the comma is taken.
        # Money seldom has three decimals, though the price of fuel has.
        money = set() if has_comma else set(currencies(examples))
        if shows_thousands(cells) or (money and (usual is not False or money - {"$", "£"})):
            grouping = not has_comma
            if grouping == (conventional if usual is None else usual):
                return grouping
        elif usual is not None:
            return usual
        elif not has_comma and not conventional:
            return False
        elif has_comma and (separator in (",", ";", None) or examples.str.contains("[$£]").any()):
            self._tell(examples, conventional)
            return conventional
        raise InputError(
            f"{self._column} {cells.name!r}: {examples[0]!r} may have a decimal mark or a "
            "thousands separator. Say which mark decimals have, with --decimal point or comma."
        )

    def _tell(self, examples: pl.Series, is_decimal: bool) -> None:
        if self._separator and not self._is_told:
            self._is_told = True
            notify(
                f"{self._column} {examples.name!r}: {examples[0]!r} is read with a "
                f"{'decimal mark' if is_decimal else 'thousands separator'}, as is usual with this "
                f"separator. If that is wrong, give --decimal {'point' if is_decimal else 'comma'}."
            )

    def has_decimal_comma(self, name: str) -> bool:
        """For later rows of a column that has been read."""
        return self.decimal_commas.get(name, bool(self._marks.told(name)))

    def remembered_marks(self) -> dict[str, bool]:
        """For every column of numbers: one of whole numbers may have fractions in a later file."""
        marks = {name: self._marks.of(name) for name in self._numbers}
        return {
            name: mark for name, mark in marks.items() if mark is not None
        } | self.decimal_commas

    def date_order(self, cells: pl.Series) -> DateOrder | None:
        """None if these cells need none."""
        if (
            cells.name not in self.date_orders
            and (unclear := cells.filter(needs_order(cells))).len()
        ):
            if mixes_orders(unclear):
                raise InputError(
                    f"{self._column} {cells.name!r}: some dates have the day first and some the "
                    "month. Write them all in one order, or name the column with --drop."
                )
            if order := self._orders.told(cells.name) or self._usual_order(unclear):
                self.date_orders[cells.name] = order
            elif len(unclear) > _SLIP_SHARE * cells.count():
                raise unordered(unclear)
        return self.date_orders.get(cells.name)

    def _usual_order(self, cells: pl.Series) -> DateOrder | None:
        """For a column that does not show its own."""
        usual = self._orders.of(cells.name)
        if usual != "ymd" and may_end_in_days(cells) and shown_order(cells, "dmy"):
            return None
        if usual is None:  # No country writes 12.31.2024.
            return "dmy" if cells.str.contains(r"^\d+\.").all() else None
        return shown_order(cells, usual) or usual

    def last_year(self, cells: pl.Series, order: DateOrder | None) -> int:
        """Of the hundred that the two-digit years of a whole column stand for."""
        if self._options.last_year is not None:
            return self._options.last_year
        short = cells.filter(~cells.str.contains("[0-9]{4}")).unique(maintain_order=True)
        if not (dates := parse_dates(short, order)).count():
            return LAST_SHORT_YEAR
        years, example = dates.drop_nulls().dt.year(), listed(short.filter(dates.is_not_null())[:1])
        if order is None and may_end_in_days(short):
            raise InputError(
                f"{self._column} {cells.name!r}: {example} may end in a year or in a day. If they "
                "are years, give --last-year. If not, name the column with --categorical or --drop."
            )
        if (span := _span(np.unique(years.to_numpy() % 100), cells.name)) is None:
            raise InputError(
                f"{self._column} {cells.name!r}: the two-digit years, as in {example}, may be in "
                "the past or in the future. Give --last-year, the latest year that they can mean."
            )
        notify(
            f"Column {cells.name!r} has two-digit years, as in {example}, which are read as "
            f"{span[0]} to {span[1]}. If that is wrong, give --last-year."
        )
        self.last_years[cells.name] = span[1]
        return span[1]


def unordered(dates: pl.Series) -> InputError:
    return InputError(
        f"The dates in column {dates.name!r}, such as {listed(dates[:1])}, do not show one order "
        "of day, month and year. Give --date-order dmy, mdy or ymd, or write them like 2024-01-31."
    )


def _span(digits: np.ndarray, name: str) -> tuple[int, int] | None:
    """The first and last year, for sorted distinct years of the century. None if in doubt.

    The years of a column lie close together, so they begin after their widest gap. They are in the
    past, unless that breaks them apart or they end soon after today.
    """
    today = date.today().year
    past = np.sort(today - (today - digits.astype(int)) % 100)
    gaps = np.diff(past, append=past[0] + 100)
    cut = len(gaps) - 1 - int(gaps[::-1].argmax())
    first, last = int(past[(cut + 1) % len(past)]), int(past[cut]) + 100
    first += 100 * (cut == len(past) - 1)
    is_gapless = gaps[cut] <= _NEAR_FUTURE  # A century of years is no plan for the future.
    # Years that begin just after today, or long ago for a deadline, may all lie ahead.
    may_lie_ahead = (
        past[0] < today - 50 if _DEADLINE.search(name) else past[0] < today - 97 and not is_gapless
    )
    is_past = (last > today + _FAR_FUTURE or is_gapless) and not may_lie_ahead
    if _BIRTH.search(name) or is_past:
        return int(past[0]), int(past[-1])
    return (first, last) if last <= today + _NEAR_FUTURE and last - first <= 50 else None


def _renamed(by_old_name: Mapping[str, T], old_names: Mapping[str, str]) -> dict[str, T]:
    return {name: by_old_name[old] for name, old in old_names.items() if old in by_old_name}
