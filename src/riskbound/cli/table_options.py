"""The flags that the commands which read a table share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from cyclopts import Group, Parameter

from riskbound.tables import options

DataPath = Annotated[Path, Parameter(allow_leading_hyphen=True)]  # "-" is standard input.
_COLUMNS = Group("Columns", sort_key=10)


@Parameter(name="*", group=Group("Reading the file", sort_key=11))
@dataclass(frozen=True, kw_only=True)
class FileOptions(options.FileOptions):
    """
    Parameters
    ----------
    sheet
        A workbook's sheet: its name, or its position from 1. In a zip archive, a file's name.
    separator
        The character between fields, or "tab" or "space".
    quote
        The quotation mark around fields, or none if quotes are only text.
    encoding
        The text encoding, such as cp1251.
    skip
        How many lines lie above the table.
    header
        Whether the table's first row names its columns.
    decimal
        The decimal mark, where a number such as 1,234 does not show it.
    date_order
        The order of day, month and year, where a date such as 01/02/2024 does not show it.
    last_year
        The latest year that a two-digit year can mean.
    missing
        A value that stands for a gap, such as -999, or COLUMN=VALUE. May be repeated. By default
        such codes are recognised; "none" says that there are none, and that NA is a word.
    """

    missing: Annotated[list[str] | None, Parameter(allow_leading_hyphen=True)] = None
    header: Annotated[bool | None, Parameter(negative="--no-header")] = None


@Parameter(name="*", group=_COLUMNS)
@dataclass(frozen=True, kw_only=True)
class ColumnRoles(options.ColumnRoles):
    """
    Parameters
    ----------
    categorical
        Columns to read as categories, such as numeric codes. Repeat it, or join names by commas.
    numeric
        Columns to read as numbers. Their other cells count as missing.
    drop
        Columns to leave out.
    """


@Parameter(name="*", group=_COLUMNS)
@dataclass(frozen=True, kw_only=True)
class ColumnOptions(ColumnRoles, options.ColumnOptions):
    """
    Parameters
    ----------
    text
        Columns to read as free text, by their words and the pieces of those.
    weight
        The column that says how much each row counts.
    log_scale
        Whether numbers with heavy tails are put on a logarithmic scale.
    """

    log_scale: Annotated[bool, Parameter(negative="--no-log-scale")] = True
