"""Recognise a column that names rows or their owners, and so says nothing about new ones."""

import re

import numpy as np
import polars as pl

from riskbound.tables.io.frames import as_text
from riskbound.tables.io.header import position_name
from riskbound.tables.parsing.gaps import without_gaps
from riskbound.tables.parsing.matching import are_positional

_IDENTIFIER_NAME = re.compile(r"(?i:(^|[\W_])(id|uid|key)$)|[a-z](Id|ID)$")
# With fewer distinct values than these, a real feature may have no repeats by chance.
_FEWEST_IDENTIFIERS = 20
_FEWEST_ROW_NUMBERS = 50

_ROW_LABELS = re.compile(r"(?i:unnamed: 0|index)|__index_level_0__")

_NUMBER = r"(id|uid|uuid|guid|key|no|nr|nbr|num|number|ref|hash)"
_PERSON = (
    r"(cust|customer|client|user|member|subscriber|account|acct|borrower|applicant|patient|subj"
    r"|subject|participant|respondent|person|household|student|employee|speaker)"
)
_PERSON_NAME = re.compile(
    rf"(id )?{_PERSON}|(.* )?u?{_PERSON} ?({_NUMBER}|name|code)( hash)?|id|pid|mrn|ssn|e ?mail"
)
_ANY_ID_NAME = re.compile(rf".* {_NUMBER}|(session|visit|order|device|loan)id|g?uu?id|id .*")
# These count or classify, as number_of_users and product_type_id do.
_OTHER_NAME = re.compile(r"\b(per|n|of|is|has|type|category|class|status|reason|country|region)\b")
_HEXADECIMAL = re.compile("[0-9a-fA-F-]{16,}")
_FEWEST_PERSONS = 5
_HARMLESS_SHARE = 0.01
# With more rows each than this, a few dozen shops or products are a category that new rows share.
MOST_GROUP_ROWS, _MANY_GROUPS = 30, 200


def is_identifier(column: pl.Series, names: list[str], n_rows: int) -> bool:
    """Mostly distinct text, mostly distinct integers under a name such as Id, or row numbers.

    The column may be a sample of `n_rows` rows.
    """
    if column.dtype != pl.String and not column.dtype.is_integer():
        return False
    distinct = column.n_unique()
    if distinct < _FEWEST_IDENTIFIERS:
        return False
    # pandas and R write their row labels first, without a name. Copied rows repeat them.
    is_unnamed = column.name == position_name(0) and not are_positional(names)
    if column.dtype.is_integer() and (is_unnamed or _ROW_LABELS.fullmatch(column.name)):
        return True
    if distinct <= len(column) / 2:
        return False
    if column.dtype == pl.String or _IDENTIFIER_NAME.search(column.name):
        return True
    span = np.ptp(column.drop_nulls().cast(pl.Float64).to_numpy())
    # Row numbers have holes once some rows are held out.
    return distinct == len(column) >= _FEWEST_ROW_NUMBERS and span < 3 * n_rows


def without_row_names(table: pl.DataFrame) -> pl.DataFrame:
    """For a model of another library's, which may well read free text."""
    named = (
        each for each in table if each.dtype != pl.String or _IDENTIFIER_NAME.search(each.name)
    )
    names = table.columns
    found = [each.name for each in named if is_identifier(each, names, table.height)]
    return table.drop(found) if len(found) < table.width else table


def repeated_identifier(table: pl.DataFrame) -> str | None:
    """The column that says whose each row is, if some have several rows.

    A person's number goes before any other, and then the one that makes the largest groups.
    """
    found = []
    for column in table:
        name = words_of(column.name)
        is_person = bool(_PERSON_NAME.fullmatch(name))
        is_named = (is_person or _ANY_ID_NAME.fullmatch(name)) and not _OTHER_NAME.search(name)
        if not (is_named or _holds_hashes(column)) or column.dtype.is_temporal():
            continue
        column = without_gaps(as_text(column)).drop_nulls()
        count = column.n_unique()
        is_numbered = column.str.contains(r"\d").all()  # A few words are subjects at school.
        fewest = _FEWEST_PERSONS if is_numbered else _FEWEST_IDENTIFIERS
        is_fine = count >= max(
            _FEWEST_IDENTIFIERS, min(_MANY_GROUPS, len(column) / MOST_GROUP_ROWS)
        )
        if (
            (is_fine or (is_person and count >= fewest))
            and count < len(column) - _HARMLESS_SHARE * table.height
            and not column.str.contains(r"^-?\d*\.\d+$").any()
        ):
            found.append((not is_person, count, column.name))
    return min(found)[2] if found else None


def names_people(name: str) -> bool:
    """As customer_id does. A bare id may only number the rows of one file."""
    words = words_of(name)
    return words != "id" and bool(_PERSON_NAME.fullmatch(words)) and not _OTHER_NAME.search(words)


def _holds_hashes(column: pl.Series) -> bool:
    head = column[:_FEWEST_IDENTIFIERS].to_list() if column.dtype == pl.String else [None]
    return all(cell and _HEXADECIMAL.fullmatch(cell) for cell in head)


def words_of(name: str) -> str:
    """`customer id`, from CustomerID, customer_id or Customer-Id."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).lower()
