"""Recognise a column that names rows or their owners, and so says nothing about new ones."""

import re

import numpy as np
import polars as pl

from riskbound.tables.frames import as_text
from riskbound.tables.gaps import without_gaps
from riskbound.tables.header import position_name
from riskbound.tables.matching import are_positional

_IDENTIFIER_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uid|key|unnamed: 0)$|^index$)|^__index_level_0__$|[a-z](Id|ID)$"
)
# With fewer distinct values than these, a real feature may have no repeats by chance.
_FEWEST_IDENTIFIERS = 20
_FEWEST_ROW_NUMBERS = 50

_NUMBER = r" ?(id|uid|uuid|guid|key|no|nr|num|number|code|ref|name)"
_OWNER_NAME = re.compile(
    r"(.* )?(id )?(cust|customer|client|user|member|subscriber|account|acct|borrower|applicant"
    r"|patient|subject|participant|respondent|person|individual|household|family|student|employee"
    rf"|player|driver|speaker|author|animal|device|machine)({_NUMBER})?|mrn|ssn|e ?mail"
)
_ANY_ID_NAME = re.compile(r"(.* )?(id|uid|uuid|guid|key)|id .*")
# These count or classify, as days_as_customer and product_type_id do.
_OTHER_NAME = re.compile(
    r"\b(as|per|n|of|is|has|type|category|class|status|kind|reason|source|country|state|region)\b"
)
_HEXADECIMAL = r"^[0-9a-fA-F-]{16,}$"
_FEWEST_OWNERS = 10
_HARMLESS_SHARE = 0.01
_LARGE_LEVEL = 5  # Times the mean. A category has most of its rows in a few such levels.


def is_identifier(column: pl.Series, names: list[str], n_rows: int) -> bool:
    """Mostly distinct text, mostly distinct integers under a name such as Id, or row numbers.

    The column may be a sample of `n_rows` rows.
    """
    if column.dtype != pl.String and not column.dtype.is_integer():
        return False
    distinct = column.n_unique()
    if distinct < _FEWEST_IDENTIFIERS or distinct <= len(column) / 2:
        return False
    if column.dtype == pl.String or _IDENTIFIER_NAME.search(column.name):
        return True
    # pandas and R write their row labels first, without a name.
    if column.name == position_name(0) and not are_positional(names):
        return distinct == len(column)
    span = np.ptp(column.drop_nulls().cast(pl.Float64).to_numpy())
    # Row numbers have holes once some rows are held out.
    return distinct == len(column) >= _FEWEST_ROW_NUMBERS and span < 3 * n_rows


def repeated_identifier(table: pl.DataFrame) -> str | None:
    """The column that says whose each row is, if some have several rows.

    A person's number goes before any other, and then the one that makes the largest groups.
    """
    found = []
    for column in table:
        name = words_of(column.name)
        is_owner = bool(_OWNER_NAME.fullmatch(name))
        is_named = (is_owner or _ANY_ID_NAME.fullmatch(name)) and not _OTHER_NAME.search(name)
        if not (is_named or _holds_hashes(column)) or column.dtype.is_temporal():
            continue
        column = without_gaps(as_text(column)).drop_nulls()
        counts = column.unique_counts().to_numpy()
        if (
            len(counts) >= (_FEWEST_OWNERS if is_owner else _FEWEST_IDENTIFIERS)
            and len(counts) < len(column) - _HARMLESS_SHARE * table.height
            and counts[counts <= _LARGE_LEVEL * counts.mean()].sum() > len(column) / 4
            and not column.str.contains(r"^-?\d*\.\d+$").any()
        ):
            found.append((not is_owner, len(counts), column.name))
    return min(found)[2] if found else None


def _holds_hashes(column: pl.Series) -> bool:
    head = column[:_FEWEST_IDENTIFIERS]
    return head.dtype == pl.String and bool(head.str.contains(_HEXADECIMAL).fill_null(False).all())


def words_of(name: str) -> str:
    """`customer id`, from CustomerID, customer_id or Customer-Id."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).lower()
