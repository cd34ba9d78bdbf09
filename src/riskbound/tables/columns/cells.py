"""What becomes of a column of numbers or dates that also has other text."""

import polars as pl

from riskbound.runtime.errors import InputError
from riskbound.runtime.notices import counted, listed, notify
from riskbound.tables.columns.rules import MOST_LEVELS
from riskbound.tables.parsing.gaps import ROUTINE, are_gaps_among_values
from riskbound.tables.parsing.matching import TRUTH_VALUES

# A column stays numeric despite this share of other text. If its numbers are few enough to be
# categories, as 0, 1, 2, 3+ are, the text must be much rarer.
_STRAY_SHARE, _STRAY_SHARE_AMONG_LEVELS = 0.05, 0.01
_FEWEST_CELLS_WITH_A_STRAY = 20
_MOST_SPOILT_FORMS = 10
_WITH_A_UNIT = r"^[-+]?\d[\d.,]* ?[\pL°/²³]{1,8}$"


def truth_values(cells: pl.Series) -> pl.Series:
    """1 for yes, 0 for no, and null for all other text."""
    return cells.str.to_lowercase().replace_strict(
        TRUTH_VALUES, default=None, return_dtype=pl.Float64
    )


def stray_cells(cells: pl.Series, values: pl.Series) -> pl.Series:
    """The cells that gave no value, and are no spelling of a gap."""
    if not values.has_nulls():
        return cells.clear()
    unread = cells.filter(values.is_null())
    return unread.filter(~are_gaps_among_values(unread))


def are_slips(strays: pl.Series, values: pl.Series) -> bool:
    """Whether the strays are few enough to count as missing. If not, the column is text."""
    if strays.is_empty():
        return True
    filled, is_varied = values.count() + len(strays), _is_varied(values)
    is_flag = not is_varied and values.dtype.is_float() and values.is_in([0.0, 1.0]).all()
    if is_flag and not truth_values(strays).has_nulls():
        return False  # TRUE among ones and zeros is no stray.
    allowed = (_STRAY_SHARE if is_varied else _STRAY_SHARE_AMONG_LEVELS) * filled
    return len(strays) <= max(allowed, is_varied + (filled >= _FEWEST_CELLS_WITH_A_STRAY))


def report_strays(strays: pl.Series, values: pl.Series) -> None:
    """Of a column that they turn into text. Measurements would be lost, so there it is an error."""
    if not _is_varied(values) or _are_mixed_codes(strays):
        return
    found = f"{counted(len(strays), 'cell')} with {listed(strays.unique(maintain_order=True), 3)}"
    is_number = values.dtype.is_float()
    if is_number and (values % 1 != 0).any() and not strays.str.contains("[0-9]").any():
        raise InputError(
            f"Column {strays.name!r} holds numbers, but also {found}. Name it with --numeric to "
            "read those as missing, or with --categorical or --drop."
        )
    notify(
        f"Column {strays.name!r} is read as text, because of {found}. "
        f"{'Name it with --numeric' if is_number else 'Give them to --missing'} to read those as "
        "missing."
    )


def _is_varied(values: pl.Series) -> bool:
    return values.drop_nulls().n_unique() > MOST_LEVELS


def _are_mixed_codes(strays: pl.Series) -> bool:
    """PC 17599, A/5 21171 and so on. Spoilt numbers have a few forms only, such as 12 kg."""
    forms = strays.filter(strays.str.contains("[0-9]")).str.replace_all(r"[^\pL]", "")
    return forms.n_unique() > _MOST_SPOILT_FORMS


def report_unread(cells: pl.Series, values: pl.Series) -> None:
    """Name the cells that became gaps, but for blanks and the markers that programs write."""
    if not values.has_nulls():
        return
    unread = cells.filter(values.is_null()).drop_nulls().str.strip_chars()
    if len(unread := unread.filter(~unread.is_in(ROUTINE))):
        notify(
            f"Column {cells.name!r} holds {'dates' if values.dtype.is_temporal() else 'numbers'}; "
            f"{counted(len(unread), 'cell')} with {listed(unread.unique(maintain_order=True), 3)} "
            "read as missing."
        )


def report_units(column: pl.Series) -> None:
    """Of a typed column in which most cells are like `12 kg`."""
    head = column[:50] if isinstance(column.dtype, pl.String) else ()
    if (
        any(x and x.lstrip("-+")[:1].isdigit() for x in head)
        and column.str.contains(_WITH_A_UNIT).sum() > column.count() / 2
    ):
        notify(
            f"Column {column.name!r} is read as text, because its numbers have a unit, as in "
            f"{listed(column.drop_nulls()[:1])}. Remove the unit to use them as numbers."
        )
