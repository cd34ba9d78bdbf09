"""Find the table in a file's first rows: past titles and comments, with or without a header."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from riskbound.runtime.errors import InputError, NoRowsError
from riskbound.runtime.notices import counted, listed, notify
from riskbound.tables.io.header import (
    column_names,
    count_subheadings,
    looks_like_header,
    position_name,
)
from riskbound.tables.io.limits import MOST_COLUMNS
from riskbound.tables.io.records import Record
from riskbound.tables.options import FileOptions

Rows = Sequence[Sequence[str]]
HeaderTest = Callable[[Rows], bool | None]

HEAD_RECORDS = 200
# Drawn lines, and Markdown's fences.
RULE = r"^[\s\-=+:]*(-{9}|={9}|--\+--)[\s\-=+:]*$|^```[a-z]*$"


@dataclass(frozen=True)
class Outline:
    columns: list[str]
    header: list[str] | None  # As written.
    first_line: int  # Of the rows of data.
    head: Rows  # The first of them.


def is_blank(fields: Sequence[str]) -> bool:
    joined = "".join(fields).strip()
    return not joined or re.search(RULE, joined) is not None


def is_comment(fields: Sequence[str], width: int) -> bool:
    return len(fields) != width and fields[0].startswith("#")


def find_outline(
    records: list[Record], source: str, options: FileOptions, is_header: HeaderTest
) -> Outline:
    """From the first records that are not blank.

    `is_header` says whether the first of some rows holds the names, or None if it cannot tell.
    """
    if not records:
        raise NoRowsError(f"{source} has no rows.")
    head = [[field.strip() for field in fields] for _, fields in records]
    widths = Counter(map(len, head))
    width = max(widths, key=lambda width: (widths[width], width))
    if start := _count_titles(head, width) if options.skip is None else 0:
        notify(
            f"{source}: skipped {counted(start, 'line')} above the table, from "
            f"{listed([next(filter(None, head[0]))])}. If it starts elsewhere, give --skip."
        )
    first, below = head[start], head[start + 1 :]
    if options.header is not False and _names_all_but_row_labels(first, below, width):
        notify(f"{source} has one name too few, so its first column is taken for row labels.")
        first = ["", *first]
    elif not _fits(first, width) and not _ends_in_delimiter(below, len(first)):
        raise ragged(source, records[start][0], len(first), width)
    first = [*first, ""][:width]
    rows = [[*row, ""][:width] for row in below if len(row) >= width - 1]

    has_header = is_header([first, *rows]) if options.header is None else options.header
    if has_header is not False and not below:
        raise NoRowsError(f"{source} has column names but no rows.")
    if has_header is None:
        notify(
            f"{source}: the first row, {listed(first, 3)}, is taken for column names. "
            "If it is data, give --no-header."
        )
    if has_header is False:
        return Outline(
            list(map(position_name, range(width))), None, records[start][0], [first, *rows]
        )
    count = count_subheadings(first, rows)
    if count and all(len(row) >= width - 1 for row in below[:count]):
        notify(
            f"{source}: skipped {'a row' if count == 1 else f'{count} rows'} of units or "
            f"descriptions below the names, from {listed(filter(None, rows[0]), 3)}."
        )
        start, rows = start + count, rows[count:]
    header_lines = 1 + sum(field.count("\n") for field in records[start][1])
    return Outline(column_names(first, source), first, records[start][0] + header_lines, rows)


def require_width(width: int, source: str) -> None:
    if width > MOST_COLUMNS:
        raise InputError(
            f"{source} has {width:,} columns, and the limit is {MOST_COLUMNS:,}. "
            "Give so wide a table in the svmlight format."
        )


def ragged(source: str, line: int, found: int, width: int) -> InputError:
    return InputError(
        f"{source}, line {line}: {counted(found, 'field')} where the other rows have {width}. "
        "Mend or remove the line, quote text that holds the separator, or give --separator."
    )


def _count_titles(head: Rows, width: int) -> int:
    margin = min((_margin(fields) for fields in head), default=0)  # Empty columns on the left.
    used = max(len(fields) - _margin(fields[::-1]) for fields in head) - margin
    start = next((i for i, row in enumerate(head) if not _is_title(row, width, margin, used)), 0)
    following = [fields for fields in head[start + 1 :] if len(fields) == width]
    if following and _fits(head[start + 1], width):
        # A title with separators in it, or names for groups of columns above their own names.
        is_odd = not _fits(head[start], width) or _is_sparser(head[start], head[start + 1])
        start += is_odd and bool(looks_like_header(following))
    return start


def _margin(fields: Sequence[str]) -> int:
    return next(index for index, field in enumerate(fields) if field)


def _is_title(fields: Sequence[str], width: int, margin: int, used: int) -> bool:
    """A comment, or a few words that a spreadsheet may have padded to the table's width."""
    filled = [field for field in fields if field]
    if len(fields) != width and (len(filled) == 1 or filled[0].startswith("#")):
        return True
    is_words = any(character.isalpha() for character in "".join(fields[: margin + 1]))
    return is_words and len(filled) <= 2 and len(filled) < min(width, used) / 2


def _is_sparser(fields: Sequence[str], below: Sequence[str]) -> bool:
    # A name that is merged over both rows is in both.
    pairs = [pair for pair in zip(fields, below, strict=False) if pair[0] != pair[1]]
    is_covered = all(under for above, under in pairs if above)
    is_words = all(re.search(r"[^\W\d]", field) for field in below if field)
    n_above, n_under = (sum(bool(pair[side]) for pair in pairs) for side in (0, 1))
    return is_covered and is_words and n_above <= 2 / 3 * n_under > 0


def _fits(fields: Sequence[str], width: int) -> bool:
    return len(fields) >= width and not any(fields[width:])


def _ends_in_delimiter(rows: Rows, width: int) -> bool:
    return all(len(row) <= width + 1 and _fits(row, width) for row in rows)


def _names_all_but_row_labels(first: Sequence[str], rows: Rows, width: int) -> bool:
    """R's write.table leaves the column of row labels without a name."""
    return (
        2 <= len(first) == width - 1
        and len({row[0] for row in rows}) == len(rows) > 2
        and all(len(row) == width and row[-1] for row in rows)
        and bool(looks_like_header([first, *(row[1:] for row in rows)]))
    )
