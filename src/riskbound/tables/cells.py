"""What the text in a cell means: a gap, a number, a date, or just text."""

from typing import Literal

import polars as pl

from riskbound.runtime.errors import InputError
from riskbound.tables.date_text import (
    FIRST_SHORT_YEAR,
    SHORT_YEAR,
    needs_order,
    parse_dates,
    shown_order,
)
from riskbound.tables.gaps import GAPS as GAPS
from riskbound.tables.gaps import are_gaps_among_values as is_gap_among_numbers
from riskbound.tables.gaps import without_gaps as without_gaps
from riskbound.tables.notices import counted, listed, notify
from riskbound.tables.number_text import parse_number as parse_number
from riskbound.tables.number_text import parse_numbers, sample, uses_decimal_comma
from riskbound.tables.options import DateOrder

Kind = Literal["number", "date", "text"]

# Spreadsheets write their own language's words for true and false.
TRUTH_VALUES = dict.fromkeys(["false", "f", "no", "n", "falsch", "faux", "falso"], 0) | (
    dict.fromkeys(["true", "t", "yes", "y", "wahr", "vrai", "verdadero", "vero"], 1)
)

# A column stays numeric despite this share of other text. If its numbers are few enough to be
# categories, as 0, 1, 2, 3+ are, the text must be much rarer.
_STRAY_SHARE, _STRAY_SHARE_AMONG_LEVELS = 0.05, 0.01
_MOST_NUMERIC_LEVELS = 10
_FEWEST_CELLS_WITH_A_STRAY = 20
_MOST_SPOILT_FORMS = 10
_WITH_A_UNIT = r"^[-+]?\d[\d.,]* ?[\pL°/²³]{1,8}$"


def truth_values(cells: pl.Series) -> pl.Series:
    """1 for yes, 0 for no, and null for all other text."""
    return cells.str.to_lowercase().replace_strict(
        TRUTH_VALUES, default=None, return_dtype=pl.Float64
    )


def likely_kind(cells: pl.Series) -> Kind:
    """What most of these cells hold, in any notation."""
    filled = sample(cells.filter(cells != ""))
    if len(filled) and filled.cast(pl.Float64, strict=False).fill_nan(None).count() == len(filled):
        return "text" if _are_codes(filled) else "number"  # The usual case, in a wide table.
    filled = filled.filter(~filled.is_in(GAPS) & ~is_gap_among_numbers(filled))
    if filled.is_empty():  # The sample may have met only gaps.
        filled = without_gaps(cells)
        filled = sample(filled.filter(~is_gap_among_numbers(filled)))
    half = max(1, len(filled) / 2)
    if any(parse_numbers(filled, comma).count() >= half for comma in (False, True)):
        return "text" if _are_codes(filled) else "number"
    orders: list[DateOrder] = ["dmy", "mdy", "ymd"]
    return "date" if any(parse_dates(filled, each).count() >= half for each in orders) else "text"


def _are_codes(cells: pl.Series) -> bool:
    """007 is a code. Postcodes seldom begin with 0, but they all have one length."""
    padded = int(cells.str.contains("^0[0-9]+$").sum())
    return padded > _STRAY_SHARE * len(cells) or (
        padded > 0 and cells.str.len_bytes().n_unique() == 1
    )


def infer_column(
    cells: pl.Series, decimal_comma: bool = False, order: DateOrder | None = None
) -> pl.Series:
    """Text as integers, floats, dates or trimmed text. The options settle what it does not show."""
    kind = likely_kind(cells.str.strip_chars())
    text = without_gaps(cells)
    if kind == "number":
        shown = uses_decimal_comma(text)
        values = parse_numbers(text, decimal_comma if shown is None else shown)
    elif kind == "date":
        values = parse_dates(text, shown_order(text) or order)
    else:
        return text
    return settle_column(cells, values)


def as_numbers(cells: pl.Series, decimal_comma: bool) -> pl.Series:
    """Text that the user says holds numbers. Whatever else it holds is missing."""
    shown = uses_decimal_comma(cells)
    values = parse_numbers(cells, decimal_comma if shown is None else shown)
    if not values.count():
        values = truth_values(cells)
    if not values.count() and len(strays := stray_cells(cells, values)):
        raise InputError(
            f"Column {cells.name!r} cannot be numeric: it holds no plain number, only text such "
            f"as {listed(strays[:1])}."
        )
    report_unread(cells, values)
    return values


def settle_column(cells: pl.Series, values: pl.Series) -> pl.Series:
    """The values if few cells are left unread, and else the text. A doubt brings a notice."""
    strays = stray_cells(cells, values)
    filled = values.count() + len(strays)
    is_varied = not len(strays) or values.drop_nulls().n_unique() > _MOST_NUMERIC_LEVELS
    is_flag = not is_varied and values.dtype.is_float() and values.is_in([0.0, 1.0]).all()
    if is_flag and not truth_values(strays).has_nulls():
        return without_gaps(cells)  # TRUE among ones and zeros is no stray.
    allowed = (_STRAY_SHARE if is_varied else _STRAY_SHARE_AMONG_LEVELS) * filled
    if len(strays) <= max(allowed, is_varied + (filled >= _FEWEST_CELLS_WITH_A_STRAY)):
        report_unread(cells, values)
        return _narrowed(cells, values)
    if values.dtype.is_temporal() and (unordered := strays.filter(needs_order(strays))).len():
        notify(
            f"Column {cells.name!r} is read as text, because its dates, such as "
            f"{listed(unordered[:1])}, do not show one order of day and month. "
            "Give --date-order dmy or mdy."
        )
    elif is_varied and not _are_mixed_codes(strays):
        notify(
            f"Column {cells.name!r} is read as text, because of {counted(len(strays), 'cell')} "
            f"with {listed(strays.unique(maintain_order=True), 3)}. "
            + (
                "Name it with --numeric to read"
                if values.dtype.is_float()
                else "Empty them to read"
            )
            + " those as missing."
        )
    return without_gaps(cells)


def _are_mixed_codes(strays: pl.Series) -> bool:
    """PC 17599, A/5 21171 and so on. Spoilt numbers have a few forms only, such as 12 kg or <5."""
    forms = strays.filter(strays.str.contains("[0-9]")).str.replace_all(r"[^\pL]", "")
    return forms.n_unique() > _MOST_SPOILT_FORMS


def stray_cells(cells: pl.Series, values: pl.Series) -> pl.Series:
    """The cells that gave no value, and are no spelling of a gap."""
    if not values.has_nulls():
        return cells.clear()
    unread = cells.filter(values.is_null())
    return unread.filter(are_words(unread))


def are_words(cells: pl.Series) -> pl.Series:
    """Which of the cells that are no numbers are no gaps either."""
    text = without_gaps(cells)
    return ~is_gap_among_numbers(text).fill_null(True)


def report_unread(cells: pl.Series, values: pl.Series) -> None:
    """Name the cells that became gaps, but for blanks and the markers that programs write."""
    if not values.has_nulls():
        return
    unread = cells.filter(values.is_null()).drop_nulls().str.strip_chars()
    if len(unread := unread.filter(~unread.is_in([g for g in GAPS if g not in ("?", "#DIV/0!")]))):
        notify(
            f"Column {cells.name!r} holds {'dates' if values.dtype.is_temporal() else 'numbers'}; "
            f"{counted(len(unread), 'cell')} with {listed(unread.unique(maintain_order=True), 3)} "
            "read as missing."
        )


def _narrowed(cells: pl.Series, values: pl.Series) -> pl.Series:
    """Integers or whole days, where the cells hold nothing finer."""
    if values.dtype.is_float():
        if not (values == values.floor()).all() or values.is_infinite().any():
            return values
        exact = cells.str.strip_chars().cast(pl.Int64, strict=False)  # A float drops long digits.
        if exact.count() == values.count():
            return exact
        return values.cast(pl.Int64) if (values.abs() < 2**53).all() else values
    first = cells.filter(values.is_not_null()).head(1).str.strip_chars()
    if (first.str.contains(SHORT_YEAR) & ~first.str.contains("^[0-9]{4}")).any():
        notify(
            f"Column {cells.name!r} has two-digit years, which are read as {FIRST_SHORT_YEAR} to "
            f"{FIRST_SHORT_YEAR + 99}: {listed(first)} is {values.drop_nulls()[0]:%Y-%m-%d}."
        )
    return values.dt.date() if (values == values.dt.truncate("1d")).all() else values


def holds_unread_dates(column: pl.Series) -> bool:
    return column.dtype == pl.String and needs_order(column).sum() > len(column) / 2


def holds_units(column: pl.Series) -> bool:
    """Whether most cells are like `12 kg`."""
    return (
        column.dtype == pl.String and column.str.contains(_WITH_A_UNIT).sum() > column.count() / 2
    )
