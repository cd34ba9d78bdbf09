"""Tell rows of totals from cases by their figures, since a firm may be called Total."""

import re

import numpy as np
import polars as pl

from riskbound.runtime.arrays import Floats
from riskbound.tables.io.footer import TOTAL_WORD
from riskbound.tables.parsing.number_text import parse_numbers, uses_decimal_comma

_LABEL = rf"(?i)\b({TOTAL_WORD}|zwischensumme|ergebnis|小計|小计|average|mean)\b"
_SURE_LABEL = r"(?i)^(sub[- ]?|grand )totals?:?$"
_LABEL_COLUMNS, _MOST_COLUMNS = 3, 200
_STATISTIC = re.compile(
    r"(null_)?count|n|unique|top|freq|sum|total|mean|average|median|std|sd|stdev|var|variance"
    r"|min(imum)?|max(imum)?|\d\d?%|q[13]",
    re.I,
)
_FEWEST_STATISTICS = 3


def subtotal_rows(cells: pl.DataFrame) -> np.ndarray:
    """A mask of the labelled rows that hold the sums or means of the group above them."""
    found = np.zeros(cells.height, bool)
    labels = cells[:, :_LABEL_COLUMNS]
    is_labelled, is_sure = (
        labels.select(pl.any_horizontal(pl.all().str.contains(each))).to_series().to_numpy()
        for each in (_LABEL, _SURE_LABEL)
    )
    if not 0 < len(rows := np.flatnonzero(is_labelled)) <= cells.height / 2:
        return found
    x, units = _figures(cells)
    cases = np.where(is_labelled[:, None], np.nan, x)
    starts = np.r_[0, rows[:-1] + 1]
    sums, counts, magnitudes = (
        np.add.reduceat(each[: rows[-1] + 1], starts)
        for each in (np.nan_to_num(cases), np.isfinite(cases) * 1.0, np.nan_to_num(np.abs(cases)))
    )
    with np.errstate(all="ignore"):
        are_sums = _agree(x[rows], sums, units[rows] * np.sqrt(counts) * (units[rows] < 1))
        are_means = _agree(x[rows], sums / counts, units[rows] * (units[rows] < 1))
    agree = are_sums | (are_means & (len(rows) > 1))  # One case may well be near the mean.
    # Zeros, ones and the repeat of a single row agree by chance.
    is_shown = agree & ((counts > 1) & (magnitudes > 2 * counts)).any(axis=1)
    is_shown |= agree & ((counts > 1) & (x[rows] % 1 > 0)).any(axis=1)
    is_shown |= are_sums & (x[rows] > 2).any(axis=1) & (counts > 2).any(axis=1)
    is_far = _are_far(x[rows], cases)
    if is_shown.sum() >= max(1, (len(rows) - 1) / 2):  # The far ones span several groups.
        found[rows] = agree | is_far | is_sure[rows]
    else:
        found[rows] = is_sure[rows] & (agree | is_far)
    return found


def is_case(cells: pl.DataFrame, is_whole: bool) -> bool:
    """Whether the last row is filled like those above, with figures that do not sum them up.

    Unless `is_whole`, these are only the last rows of the table.
    """
    x, units = _figures(cells)
    last, above = x[-1], x[:-1]
    is_filled = (cells[:, :_MOST_COLUMNS] != "").to_numpy()
    is_numeric = np.isfinite(above).mean(axis=0) > 0.5
    if (is_filled[:-1].all(axis=0) & ~is_filled[-1]).any():
        return False
    if (is_numeric & is_filled[-1] & np.isnan(last)).any() or not is_numeric.any():
        return False
    last, above, unit = last[is_numeric], above[:, is_numeric], units[-1, is_numeric]
    if ((last % 1 > 0) & ~(above % 1 > 0).any(axis=0)).any() or _are_far(last, above):
        return False
    spread = np.nanstd(above, axis=0)
    slack = np.minimum(unit, spread / 10) + (not is_whole) * 4 * spread / np.sqrt(len(above))
    summaries = [np.nansum(above, axis=0), np.nanmean(above, axis=0)]
    if any(cell.lower() == "median" for cell in cells.row(-1)):
        summaries.append(np.nanmedian(above, axis=0))
    return not any(_agree(last, summary, slack) for summary in summaries)


def count_statistics(cells: pl.DataFrame) -> int:
    """How many of the last rows are a block such as pandas' `describe` gives."""
    labels: list[str] = []
    for label in cells.to_series().tail(20).reverse():
        if label in labels or not _STATISTIC.fullmatch(label):
            break
        labels.append(label)
    above = cells.to_series().head(cells.height - len(labels))
    if sum(map(str.isalpha, labels)) < _FEWEST_STATISTICS or len(above) < len(labels):
        return 0
    return 0 if above.is_in(labels).any() else len(labels)


def _figures(cells: pl.DataFrame) -> tuple[Floats, Floats]:
    """The numbers, with NaN for other text, and the unit of each one's last digit."""
    columns = cells.get_columns()[:_MOST_COLUMNS]
    commas = [bool(uses_decimal_comma(column)) for column in columns]
    x = np.column_stack([each.to_numpy() for each in map(parse_numbers, columns, commas)])
    decimals = [
        column.str.extract(r",(\d+)" if comma else r"\.(\d+)").str.len_bytes().fill_null(0)
        for column, comma in zip(columns, commas, strict=True)
    ]
    return np.where(np.isfinite(x), x, np.nan), 0.1 ** np.column_stack(decimals)


def _agree(figures: Floats, expected: Floats, slack: Floats) -> np.ndarray:
    """By row, whether most figures do: a year or a rate among them is no sum."""
    is_near = np.abs(figures - expected) <= slack + 1e-9 * np.abs(expected)
    return is_near.sum(axis=-1) > np.isfinite(figures).sum(axis=-1) / 2


def _are_far(figures: Floats, cases: Floats) -> np.ndarray:
    """By row, whether half of the figures lie well outside the range of the cases."""
    low, high = np.fmin.reduce(cases), np.fmax.reduce(cases)
    is_far = np.abs(figures - (low + high) / 2) > high - low
    return is_far.sum(axis=-1) >= np.maximum(1, np.isfinite(figures).sum(axis=-1) / 2)
