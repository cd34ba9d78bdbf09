"""Rows that belong together, such as a patient's visits, and so are not independent."""

import zlib
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy import sparse

from riskbound.certification.data.content import Content
from riskbound.certification.data.fingerprint import Hashes, as_single
from riskbound.certification.data.rows import as_labels
from riskbound.runtime.arrays import Ints, Matrix
from riskbound.runtime.errors import InputError
from riskbound.runtime.notices import counted
from riskbound.runtime.threads import spans
from riskbound.tables.checks.identifiers import MOST_GROUP_ROWS, repeated_identifier
from riskbound.tables.encoder import TableEncoder
from riskbound.tables.encoding.categorical import distinct_spellings
from riskbound.tables.io.frames import as_frame, is_text
from riskbound.tables.parsing.matching import assign_roles, group_name

_FEWEST_GROUPS = 3
# A column marks groups if two rows seldom share its value, and then share most other values,
# or their label.
_RARE_MATCH, _REPEATED_SHARE, _FIXED, _FEWEST_FIXED = 0.05, 0.2, 0.9, 3
_USUAL_MATCH = 0.6  # A column in which any two rows agree this often shows nothing by agreeing.
_UNEXPLAINED = 0.1  # Labels differ within groups at most this share as often as between them.
_MOST_KEYS, _MOST_PAIRS, _FEWEST_PAIRS = 5, 2000, 30
_BLOCK_CELLS = 2**20


class Groups(NamedTuple):
    names: np.ndarray
    codes: Ints  # Each row's position in `names`.
    column: str | None = None  # Where they were found, if they were not given.
    is_identifier: bool = False  # If not, that column is a feature as well.

    @classmethod
    def of(cls, groups: Any, n_rows: int) -> "Groups | None":
        if groups is None:
            return None
        return cls(*np.unique(as_labels(groups, n_rows, "groups").astype(str), return_inverse=True))

    @classmethod
    def in_column(cls, column: pl.Series, is_identifier: bool) -> "Groups":
        """A row with no name is a group of its own."""
        spellings, rows = distinct_spellings(column)
        names = np.array([each and group_name(each) for each in spellings], object)[rows]
        gaps = spellings.is_null().to_numpy()[rows]
        # Unlike those of any other table, which would be taken for groups that a model has seen.
        table = zlib.crc32(rows.tobytes())
        names[gaps] = [f"row {row} of {table}" for row in np.flatnonzero(gaps)]
        return cls(*np.unique(names.astype(str), return_inverse=True), column.name, is_identifier)

    def finding(self) -> str:
        how = "repeats" if self.is_identifier else "repeats together with other columns"
        return f"Column {self.column!r} {how}, so the rows form {len(self.names):,} groups."

    def require_several(self) -> None:
        if len(self.names) < _FEWEST_GROUPS:
            raise InputError(
                f"There {'is' if len(self.names) == 1 else 'are'} only "
                f"{counted(len(self.names), 'group')}, too few to hold some out. A group is a "
                "set of rows that belong together, such as one patient's."
            )

    def hashes(self) -> Hashes:
        """Alike however a name is spelt, since a later file may spell it otherwise."""
        return np.array([zlib.crc32(group_name(name).encode()) for name in self.names], np.uint32)


def find_groups(
    X: Any, table: pl.DataFrame | None, content: Content, truth: Ints, encoder: TableEncoder | None
) -> Groups | None:
    """By an identifier that repeats, or else by a column whose value fixes the rest of a row."""
    wanted: dict[str, str] = {}  # Whoever names a column's type wants it as a feature.
    if table is not None:
        if encoder is not None:
            wanted = assign_roles(table.columns, "The table", **encoder._roles | {"drop": None})
        if name := repeated_identifier(table.drop(wanted)):
            return Groups.in_column(table[name], is_identifier=True)
    if sparse.issparse(content.values) or not (keys := _key_columns(content, truth)):
        return None
    table = as_frame(X) if table is None else table
    names = content.names or table.columns
    columns = [table[names[key]] for key in keys]
    if any(column.name in wanted for column in columns):
        return None
    column = max(columns, key=is_text)
    return Groups.in_column(column, is_identifier=is_text(column))


def _key_columns(content: Content, truth: Ints) -> list[int]:
    """The finest column that marks groups, and those as fine.

    Copies are set aside first, since among them any column fixes the rest.
    """
    values = content.values
    rows = np.unique(content.hashes, return_index=True)[1]  # In an order that means nothing.
    if values.shape[1] < 2 or len(rows) <= _FEWEST_PAIRS:
        return []
    blocks = spans(values.shape[1], _BLOCK_CELLS // len(rows))
    matches, repeats = np.hstack([_agreement(values[rows, columns]) for columns in blocks])
    keys = np.flatnonzero((matches < _RARE_MATCH) & (repeats > _REPEATED_SHARE))
    telling = matches < _USUAL_MATCH
    for key in keys[np.argsort(matches[keys], kind="stable")][:_MOST_KEYS]:
        within, between = (rows[pairs] for pairs in _pairs(values[rows, key]))
        if within.shape[1] < _FEWEST_PAIRS:
            continue
        agreement = np.mean(as_single(values[within[0]]) == as_single(values[within[1]]), axis=0)
        n_fixed = np.count_nonzero(agreement[telling] >= _FIXED) - 1
        fixes_columns = n_fixed >= max(_FEWEST_FIXED, (telling.sum() - 1) / 2)
        # Next values of an honest number share a label too.
        differ = [np.mean(np.not_equal(*truth[pairs])) for pairs in (within, between)]
        fixes_label = differ[0] < _UNEXPLAINED * differ[1] - 1 / between.shape[1]
        is_fine = repeats[key] < 1 - 1 / MOST_GROUP_ROWS
        if (fixes_columns and fixes_label) or (is_fine and (fixes_columns or fixes_label)):
            return [int(key), *(int(j) for j in keys if j != key and matches[j] == matches[key])]
    return []


def _agreement(values: Matrix) -> np.ndarray:
    """By column, the chance that two rows agree, and the share that repeat an earlier value."""
    ordered = np.sort(np.ascontiguousarray(as_single(values).T))
    width, height = ordered.shape
    starts = np.flatnonzero(np.c_[np.ones(width, bool), ordered[:, 1:] != ordered[:, :-1]])
    columns, shares = starts // height, np.diff(starts, append=ordered.size) / height
    return np.array([np.bincount(columns, shares**2), 1 - np.bincount(columns) / height])


def _pairs(column: np.ndarray) -> tuple[Ints, Ints]:
    """Some pairs of rows that share a value, and some whose values are next to each other."""
    order = np.argsort(column := as_single(column), kind="stable")
    pairs, is_shared = np.array([order[:-1], order[1:]]), np.diff(column[order]) == 0
    within, between = pairs[:, is_shared], pairs[:, ~is_shared]
    return within[:, :: 1 + within.shape[1] // _MOST_PAIRS], between
