"""Which text stands for a missing value. `docs/tables.md` has the same table."""

import polars as pl

# In any column.
SYMBOLS = ["", "?", "#N/A", "#NA", "<NA>", "\\N", "(null)", "#VALUE!", "#REF!", "#NAME?", "#DIV/0!"]
# In any column, unless the file shows that they are text, as NA may be North America.
MARKERS = ["NA", "na", "N/A", "N/a", "n/a", "N.A.", "n.a.", "NaN", "nan", "NAN", "NaT"]
MARKERS += ["NULL", "Null", "null"]
# Only among numbers, dates and times, in any case. Among words these are too often real levels.
_AMONG_VALUES = (
    r"(?i)^(n\.?/?[ad]\.?|nan|\(?null\)?|none|nil|missing|unknown|not available|\(blank\)"
    r"|[-–—.?*]+|\.[a-z_]|<\s*lo[dq]|#[a-z].*|0000-00-00.*)$"
)
GAPS = SYMBOLS + MARKERS


def without_gaps(cells: pl.Series, gaps: list[str] = GAPS) -> pl.Series:
    """Trimmed text, with null for each gap."""
    cells = cells.str.strip_chars()
    found = cells.is_in(gaps)
    return cells.set(found.fill_null(False), None) if found.any() else cells


def are_gaps_among_values(cells: pl.Series) -> pl.Series:
    return without_gaps(cells).str.contains(_AMONG_VALUES).fill_null(True)
