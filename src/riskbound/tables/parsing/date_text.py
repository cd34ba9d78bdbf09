"""Dates as people and programs write them. Whether 01/02/2024 is in January is never guessed."""

import numpy as np
import polars as pl

from riskbound.tables.options import DateOrder

_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {
    spelling: number
    for number, month in enumerate(_MONTHS.split(), 1)
    for spelling in (month, month[:3])
} | {"sept": 9}
_MONTH = "|".join(sorted(_MONTH_NUMBERS, key=len, reverse=True))
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_TIME = (
    r"(?:(?:t|,? +|:)(?P<hour>[0-9]{1,2}):(?P<minute>[0-9]{2})"
    r"(?::(?P<second>[0-9]{2}(?:[.,][0-9]+)?))?(?: ?(?P<half>[ap])\.?m\.?)?"
    r" ?(?:z|utc|gmt)?(?:(?P<sign>[-+])(?P<hours>[0-9]{2}):?(?P<minutes>[0-9]{2})?)?)?"
)
_DAY = r"(?P<day>[0-9]{1,2})(?:st|nd|rd|th)?"
_YEAR = r"(?P<year>[0-9]{4}|[0-9]{2})"
# In the last two, `day`, `month` and `year` are only the first, second and third numbers.
_YEAR_FIRST, _DAY_AND_NAME, _NAME_AND_DAY, _NUMBERS, _DOTTED = (
    f"^{_WEEKDAY}{date}{_TIME}$"
    for date in (
        rf"(?P<year>[0-9]{{4}})[-/.](?P<month>[0-9]{{1,2}}|{_MONTH})[-/.]{_DAY}",
        rf"{_DAY}\.?[-/ ]?(?P<month>{_MONTH})\.?,?[-/ ]?{_YEAR}",
        rf"(?P<month>{_MONTH})\.?[-/ ]{_DAY},?[-/ ]{_YEAR}",
        rf"(?P<day>[0-9]{{1,2}})[-/](?P<month>[0-9]{{1,2}})[-/]{_YEAR}",
        rf"(?P<day>[0-9]{{1,2}})\.(?P<month>[0-9]{{1,2}})\.{_YEAR}",
    )
)
_VERSION = r"^([0-9]\.[0-9]+|[0-9]+\.[0-9])\.[0-9]{2}$"  # 1.2.10 is no date.
_YEAR_AND_MONTH = r"^((?:19|20)[0-9]{2})[-/]([0-9]{2})$"
_MONTH_AND_YEAR = rf"^({_MONTH})\.?[-/ ]([0-9]{{4}})$"
_MONTH_NUMBER_AND_YEAR = r"^(0?[1-9]|1[0-2])[-/]((?:19|20)[0-9]{2})$"
_MONTH_AND_SHORT_YEAR = rf"(?i)^({_MONTH})\.?(?:-| ?')([0-9]{{2}})$"  # Jan-24, as Excel shows it.
_ANY_DATE = (
    f"(?i)^{_WEEKDAY}([0-9]{{1,4}}[-/.][0-9]{{1,2}}[-/.][0-9]|.{{0,5}}({_MONTH}).*[0-9]{{2}})"
    f"|{_YEAR_AND_MONTH}|{_MONTH_NUMBER_AND_YEAR}"
)
_NEEDS_ORDER = f"(?i)^{_WEEKDAY}[0-9]{{1,2}}[-/.][0-9]{{1,2}}[-/.][0-9]{{2}}"
_ISO_LAYOUTS = ("%Y-%m-%d", "%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%dT%H:%M:%S%.f")
_ORDERS: tuple[DateOrder, ...] = ("dmy", "mdy", "ymd")
_CLOCK = r"(?i)^[0-9]{1,2}:[0-9]{2}(:[0-9]{2}([.,][0-9]+)?)?( ?[ap]\.?m\.?)?$"
_SLIPS = 20  # One cell in so many may go against the rest.
_DAYS_SPAN = 27  # From the first of a month to its end.
LAST_SHORT_YEAR = 2068  # As in POSIX, where nothing says more.
MICROSECONDS_A_DAY = 86_400e6


def parse_dates(
    cells: pl.Series, order: DateOrder | None = None, last_year: int = LAST_SHORT_YEAR
) -> pl.Series:
    """Times in UTC, and null for all other text. Without an order, so is 01/02/2024.

    A two-digit year is one of the hundred up to `last_year`.
    """
    values = pl.repeat(None, len(cells), dtype=pl.Datetime("us"), eager=True).alias(cells.name)
    # The quick parser would take 31-01-24 for the year 31, and 1-2-3 for a date.
    rest = cells.set(~cells.str.contains("^[0-9]{4}-").fill_null(False), None)
    for layout in _ISO_LAYOUTS:
        if rest.count():
            values = values.fill_null(rest.str.to_datetime(layout, time_unit="us", strict=False))
            rest = rest.set(values.is_not_null(), None)
    rest = cells.filter(values.is_null()).drop_nulls().unique()
    rest = rest.filter(rest.str.contains(_ANY_DATE))
    if rest.is_empty():
        return values
    return values.fill_null(
        cells.replace_strict(rest, _parse(rest, order, last_year), default=None)
    )


def parse_times(cells: pl.Series) -> pl.Series:
    """Times of day, and null for all other text."""
    clocks = cells.set(~cells.str.contains(_CLOCK).fill_null(False), None)
    return parse_dates("1970-01-01 " + clocks).dt.time().alias(cells.name)


def spell_day(days: float) -> str:
    """The date that is so many days after the start of 1970."""
    return str(np.datetime64(int(days // 1), "D"))


def may_be_date(cells: pl.Series) -> pl.Series:
    """False for cells that are neither a date nor a time."""
    return cells.str.contains(f"{_ANY_DATE}|{_CLOCK}")


def needs_order(cells: pl.Series) -> pl.Series:
    """Which cells are three numbers, with no four-digit year in front."""
    return cells.str.contains(_NEEDS_ORDER) & ~cells.str.contains(_VERSION)


def shown_order(cells: pl.Series, expected: DateOrder | None = None) -> DateOrder | None:
    """The order that alone makes dates of these cells, as 31/01/2024 is day first.

    31/01/24 may also be year first. It is not if the year is `expected` last or, with nothing
    expected, if only the first numbers run through a whole month.
    """
    cells = cells.filter(needs_order(cells)).unique()
    if cells.is_empty():
        return None
    dmy, mdy, ymd = (_parse(cells, order).is_not_null() for order in _ORDERS)
    lead, slips = int(ymd.sum()) - int(max(dmy.sum(), mdy.sum())), len(cells) / _SLIPS
    if lead > slips:
        return "ymd"
    day_first, month_first = (dmy & ~mdy).sum(), (mdy & ~dmy).sum()
    if month_first > _SLIPS * day_first:
        return "mdy"
    if day_first <= _SLIPS * month_first:
        return None
    if lead < -slips or expected in ("dmy", "mdy"):
        return "dmy"
    first, last = _spans(cells)
    return "dmy" if expected is None and lead <= 0 and last < first >= _DAYS_SPAN else None


def mixes_orders(cells: pl.Series) -> bool:
    """Whether some are only day first and some only month first, beyond a typing slip."""
    dmy, mdy, ymd = (parse_dates(cells, order).is_not_null() for order in _ORDERS)
    fewer, more = sorted([(dmy & ~mdy).sum(), (mdy & ~dmy).sum()])
    return fewer > max(1, more / _SLIPS) and ymd.sum() < (dmy | mdy).sum()


def may_end_in_days(cells: pl.Series) -> bool:
    """Whether the last numbers, of Jan-24 or 19.01.24, run through a month as days do."""
    cells = cells.filter(needs_order(cells) | cells.str.contains(_MONTH_AND_SHORT_YEAR))
    last = cells.str.extract(r"^\D*(?:\d+\D\d+\D)?(\d+)").cast(pl.Int64, strict=False)
    return bool(last.count()) and last.is_between(1, 31).all() and _span(last) >= _DAYS_SPAN


def _spans(cells: pl.Series) -> tuple[int, int]:
    """Of the first and of the third numbers."""
    parts = cells.str.extract_groups(r"([0-9]+)[-/.][0-9]+[-/.]([0-9]{1,4})").struct.unnest()
    first, last = (_span(each.cast(pl.Int64)) for each in parts)
    return first, last


def _span(numbers: pl.Series) -> int:
    ordered = numbers.drop_nulls().sort()
    return int(ordered[-1] - ordered[0])


def _parse(
    cells: pl.Series, order: DateOrder | None, last_year: int = LAST_SHORT_YEAR
) -> pl.Series:
    text = cells.str.to_lowercase().str.replace_all(r"\s+", " ")
    text = text.set(text.str.contains(_VERSION), None)
    # A month stands for its first day.
    text = text.str.replace(_YEAR_AND_MONTH, "$1-$2-1").str.replace(_MONTH_AND_YEAR, "$2-$1-1")
    text = text.str.replace(_MONTH_NUMBER_AND_YEAR, "$2-$1-1")
    text = text.str.replace(_MONTH_AND_SHORT_YEAR, "1-$1-$2")
    values = _assemble(text.str.extract_groups(_YEAR_FIRST).struct.unnest(), last_year)
    for pattern in (_DAY_AND_NAME, _NAME_AND_DAY, *[_NUMBERS, _DOTTED] * (order is not None)):
        if not text.str.contains(pattern).any():
            continue
        parts = text.str.extract_groups(pattern).struct.unnest()
        if pattern in (_NUMBERS, _DOTTED) and order != "dmy":
            other = "month" if order == "mdy" else "year"
            parts = parts.rename({"day": other, other: "day"})
        values = values.fill_null(_assemble(parts, last_year))
    return values


def _assemble(parts: pl.DataFrame, last_year: int) -> pl.Series:
    def number(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Int64, strict=False)

    year, hour, half = number("year"), number("hour").fill_null(0), pl.col("half")
    year = (
        pl.when(pl.col("year").str.len_bytes() <= 2)
        .then(last_year - (last_year - year) % 100)
        .otherwise(year)
    )
    month = pl.col("month").replace_strict(_MONTH_NUMBERS, default=number("month"))
    date = pl.format("{}-{}-{}", year, month, number("day")).str.to_date("%Y-%m-%d", strict=False)
    is_valid = (hour <= 24) & (number("minute").fill_null(0) < 60)
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "p"))
    offset = (60 * number("hours") + number("minutes").fill_null(0)).fill_null(0)
    minutes = 60 * hour + number("minute").fill_null(0)
    minutes -= pl.when(pl.col("sign") == "-").then(-offset).otherwise(offset)
    seconds = pl.col("second").str.replace(",", ".").cast(pl.Float64).fill_null(0.0)
    time = pl.duration(minutes=minutes, microseconds=(seconds * 1e6).round().cast(pl.Int64))
    return parts.select(pl.when(is_valid).then(date.cast(pl.Datetime("us")) + time)).to_series()
