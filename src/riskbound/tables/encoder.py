"""`TableEncoder`."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any, Self

import numpy as np
import polars as pl
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from riskbound.design.parts import Parts, by_partition, is_partitioned
from riskbound.runtime.arrays import Floats, Matrix
from riskbound.runtime.errors import InputError
from riskbound.runtime.notices import counted, listed, notify, recording
from riskbound.tables.checks.identifiers import is_identifier
from riskbound.tables.checks.leaks import find_leaks
from riskbound.tables.columns.cells import holds_units
from riskbound.tables.columns.reader import ColumnReader
from riskbound.tables.drift import DriftCounts, counting_drift, unwatched
from riskbound.tables.encoding.categorical import FEWEST_ROWS, CategoryColumn
from riskbound.tables.encoding.dates import DateColumn
from riskbound.tables.encoding.numeric import NumberColumn
from riskbound.tables.encoding.scaling import (
    Ranges,
    report_far_values,
    sparse_factors,
    sparse_ranges,
)
from riskbound.tables.io.frames import as_frame, has_names
from riskbound.tables.io.header import position_name
from riskbound.tables.options import DateOrder, DecimalMark, FileOptions, MissingValues
from riskbound.tables.parsing.gaps import Declared
from riskbound.tables.parsing.matching import assign_roles, require_names
from riskbound.tables.schema_sample import MOST_SAMPLED_ROWS, sample_size, schema_sample

Encoding = NumberColumn | CategoryColumn

# Dense solvers are quicker unless a matrix is both wide and mostly zeros.
_WIDE = 200
_SPARSE_SHARE = 0.1


class TableEncoder(TransformerMixin, BaseEstimator):
    """Turn a table as it comes into the matrix that a model takes.

    Numbers and dates are standardised, after a logarithm if their tails are heavy. Categories
    become 0/1 indicators, and many of them give a sparse matrix. Gaps are filled with the median
    and marked by an indicator. Identifiers, constant columns and those that are filled for one
    class of `y` alone are dropped with a warning. A sparse matrix is only scaled.

    `transform` finds columns by name, takes `Yes` for `yes`, and warns of unseen levels, new gaps
    and values far outside the training range.

    Parameters
    ----------
    max_levels : int, default=100
        The most indicators for one column's levels. Rarer levels share one more.
    categorical, numeric, drop : list of str, optional
        Columns to read as categories, to read as numbers, and to leave out.
    log_scale : bool, default=True
        Whether a column with heavy tails is put on a logarithmic scale.
    decimal : {"point", "comma"}, optional
        The decimal mark in text such as 1,234, where the column does not show it.
    date_order : {"dmy", "mdy", "ymd"}, optional
        The order in text such as 01/02/2024, where the column does not show it.
    last_year : int, optional
        The latest year that a two-digit year can mean.
    missing : list, optional
        Values that stand for a gap, such as -999, or "age=99" for one column. By default such
        codes are recognised; "none" says that there are none.

    Attributes
    ----------
    dropped_ : dict
        For each column that is not used, the reason: "identifier", "constant", "requested" or
        "recorded after the outcome".
    notices_ : list of str
        The warnings that `fit` gave about the data.
    n_features_in_, feature_names_in_
        As in scikit-learn.
    """

    def __init__(
        self,
        max_levels: int = 100,
        *,
        categorical: Iterable[str] | None = None,
        numeric: Iterable[str] | None = None,
        drop: Iterable[str] | None = None,
        log_scale: bool = True,
        decimal: DecimalMark | None = None,
        date_order: DateOrder | None = None,
        last_year: int | None = None,
        missing: MissingValues = None,
    ) -> None:
        self.max_levels = max_levels
        self.categorical = categorical
        self.numeric = numeric
        self.drop = drop
        self.log_scale = log_scale
        self.decimal = decimal
        self.date_order = date_order
        self.last_year = last_year
        self.missing = missing

    def fit(self, X: Any, y: object = None) -> Self:
        if not isinstance(self.max_levels, Integral) or self.max_levels < 1:
            raise InputError(f"max_levels must be a positive integer, not {self.max_levels!r}.")
        self._options().check()
        self._columns: list[Encoding] = []
        self._sparse_factors: Floats | None = None
        self.dropped_: dict[str, str] = {}
        X, y, n_rows = _in_memory(X, y)
        with recording() as self.notices_:
            if not sparse.issparse(X):
                self._fit_table(X, y, n_rows)
            elif self.categorical is None and self.numeric is None and self.drop is None:
                X = self._as_csr(X, reset=True)
                self._sparse_factors = sparse_factors(X)
                self._sparse_ranges: Ranges = sparse_ranges(X)
            else:
                raise InputError("categorical, numeric and drop need a table, but X is sparse.")
        width = sum(len(encoding.features) for encoding in self._columns)
        self._is_wide: bool = width > max(_WIDE, sum(map(_slots, self._columns)) / _SPARSE_SHARE)
        return self

    def _options(self) -> FileOptions:
        return FileOptions(
            decimal=self.decimal, date_order=self.date_order, last_year=self.last_year
        )

    def _fit_table(self, X: Any, y: Any, n_rows: int | None) -> None:
        table = as_frame(X)
        self.n_features_in_: int = table.width
        if has_names(X):
            self.feature_names_in_ = np.array(table.columns, dtype=object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        roles = assign_roles(
            table.columns, categorical=self.categorical, numeric=self.numeric, drop=self.drop
        )
        all_names = table.columns
        wanted = (column for column in table if roles.get(column.name) != "drop")
        reader = ColumnReader(wanted, self._options(), Declared.of(self.missing, all_names))
        for name in all_names:
            learnt = self._learn(reader, name, roles.get(name), all_names, n_rows or table.height)
            if isinstance(learnt, str):
                self.dropped_[name] = learnt
            else:
                self._columns.append(learnt)
        if not self._columns:
            raise InputError(
                f"No column is left to learn from: in {counted(table.height, 'sample')}, each of "
                f"{listed(self.dropped_)} is constant, an identifier or dropped."
            )
        for reason in ("identifier", "constant"):
            if names := [name for name, why in self.dropped_.items() if why == reason]:
                notify(f"Ignoring {counted(len(names), f'{reason} column')}: {listed(names)}.")
        self._drop_leaks(table if n_rows is None or y is None else table[: len(y)], y, roles)

    def _learn(
        self, reader: ColumnReader, name: str, role: str | None, all_names: list[str], n_rows: int
    ) -> Encoding | str:
        """The column's encoding, or the reason to drop it."""
        if role == "drop":
            return "requested"
        column, notation, declared = reader.typed(name, role), reader.notation, reader.declared
        if holds_units(column):
            notify(
                f"Column {name!r} is read as text, because its numbers have a unit, as in "
                f"{listed(column.drop_nulls()[:1])}. Remove the unit to use them as numbers."
            )
        if len(all_names) > 1 and role is None and is_identifier(column, all_names, n_rows):
            return "identifier"
        learnt: Encoding | None
        if column.dtype in (pl.Date, pl.Datetime):
            order = notation.date_orders.get(name, self.date_order)
            learnt = DateColumn.learn(column, self.log_scale, order=order)
        elif column.dtype.is_numeric() or column.dtype.is_temporal():
            column, codes = reader.without_codes(column)
            learnt = NumberColumn.learn(
                column,
                self.log_scale,
                decimal_comma=notation.has_decimal_comma(name),
                codes=codes,
                seeks_codes=column.dtype.is_numeric() and not declared.speaks_of(name),
            )
        else:
            learnt = CategoryColumn.learn(column, self.max_levels, declared.texts(name))
        return learnt or "constant"

    def _drop_leaks(self, table: pl.DataFrame, y: object, roles: dict[str, str]) -> None:
        """A column whose type was named is wanted, and stays."""
        after_outcome, decisive = find_leaks(table, self._columns, y)
        if dropped := [name for name in after_outcome if name not in roles]:
            self.dropped_ |= dict.fromkeys(dropped, "recorded after the outcome")
            self._columns = [each for each in self._columns if each.name not in dropped]
            notify(
                f"Ignoring {counted(len(dropped), 'column')} filled for one class and blank or 0 "
                f"for the rest, as if recorded after the outcome: {listed(dropped, 10)}. To keep "
                "one that is known beforehand, name it with --numeric or --categorical."
            )
        if decisive:
            notify(
                f"{'Column' if len(decisive) == 1 else 'Each of the columns'} {listed(decisive)} "
                "gives the target away: alone, it predicts nearly every training row. If it is not "
                "known when a prediction is needed, leave it out with --drop."
            )

    def fit_transform(self, X: Any, y: object = None) -> Matrix:
        self.fit(X, y)
        return self._transform_quietly(X)  # `fit` has said all that there is to say of these rows.

    @by_partition
    def _transform_quietly(self, X: Any) -> Matrix:
        with unwatched():
            return self.transform(X)

    @by_partition
    def transform(self, X: Any) -> Matrix:
        check_is_fitted(self)
        if self._sparse_factors is not None:
            scaled = self._as_csr(X, reset=False)
            with counting_drift() as drift:
                report_far_values(scaled, self._sparse_ranges, drift)
            scaled.data *= self._sparse_factors[scaled.indices]
            return scaled
        columns = self._find_columns(X.toarray() if sparse.issparse(X) else X)
        edges = np.cumsum([0, *(len(encoding.features) for encoding in self._columns)])
        with counting_drift() as drift:
            watchers = [drift if drift.first_look(c.name) else None for c in columns]
            if self._is_wide:
                return _encode_sparsely(self._columns, columns, edges, watchers)
            encoded = np.zeros((len(columns[0]), edges[-1]))
            for j, encoding in enumerate(self._columns):
                encoding.encode(columns[j], encoded[:, edges[j] : edges[j + 1]], watchers[j])
            return encoded

    def get_feature_names_out(self, input_features: object = None) -> np.ndarray:
        check_is_fitted(self)
        if self._sparse_factors is not None:
            return np.array(self._input_names(), dtype=object)
        return np.array([name for column in self._columns for name in column.features], object)

    def _input_names(self) -> list[str]:
        positions = map(position_name, range(self.n_features_in_))
        return list(getattr(self, "feature_names_in_", positions))

    def _find_columns(self, X: Any) -> list[pl.Series]:
        table = as_frame(X)
        if not (has_names(X) and hasattr(self, "feature_names_in_")):
            if table.width != self.n_features_in_:
                raise InputError(
                    f"X has {table.width} features, but TableEncoder is expecting "
                    f"{self.n_features_in_} features as input."
                )
            table.columns = self._input_names()
        wanted = [encoding.name for encoding in self._columns]
        found = require_names(wanted, table.columns, "The table")
        columns = [table[match].alias(name) for name, match in zip(wanted, found, strict=True)]
        return list(map(Declared.of(self.missing, wanted, strict=False).emptied, columns))

    def _as_csr(self, X: Any, *, reset: bool) -> Matrix:
        X = validate_data(self, X, reset=reset, accept_sparse="csr", dtype=np.float64, copy=True)
        X = X if sparse.issparse(X) else sparse.csr_matrix(X)
        X.sum_duplicates()
        return X

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        inputs = tags.input_tags
        inputs.allow_nan = inputs.sparse = inputs.string = True
        return tags


def _in_memory(X: Any, y: Any) -> tuple[Any, Any, int | None]:
    """For a Dask collection: rows that stand for it, the labels of the first, and its length."""
    if not is_partitioned(X):
        return X, y, None
    parts = Parts.of(X)
    head = parts.head()
    size, n_rows = sample_size(head.shape[1]), int(parts.lengths.sum())
    if sparse.issparse(head):
        return parts.sample(MOST_SAMPLED_ROWS), None, n_rows
    labels = None if y is None else parts.beside(y, "y")
    table, y = schema_sample(parts.map(as_frame, same_rows=True), labels, size, FEWEST_ROWS)
    return table if has_names(head) else table.to_numpy(), y, n_rows


def _slots(encoding: Encoding) -> int:
    """How many of a column's features may differ from 0 in one row."""
    return 1 if isinstance(encoding, CategoryColumn) else len(encoding.features)


def _encode_sparsely(
    encodings: list[Encoding],
    columns: list[pl.Series],
    edges: np.ndarray,
    watchers: list[DriftCounts | None],
) -> Matrix:
    starts = np.cumsum([0, *map(_slots, encodings)])
    n_rows, n_slots = len(columns[0]), int(starts[-1])
    values, features = np.empty((n_rows, n_slots)), np.empty((n_rows, n_slots), np.int32)
    for j, encoding in enumerate(encodings):
        if isinstance(encoding, CategoryColumn):
            codes = encoding.codes(columns[j], watchers[j])
            values[:, starts[j]], features[:, starts[j]] = codes >= 0, edges[j] + codes.clip(0)
        else:
            encoding.encode(columns[j], values[:, starts[j] : starts[j + 1]], watchers[j])
            features[:, starts[j] : starts[j + 1]] = np.arange(edges[j], edges[j + 1])
    row_starts = np.arange(n_rows + 1) * n_slots
    matrix = sparse.csr_matrix((values.ravel(), features.ravel(), row_starts), (n_rows, edges[-1]))
    matrix.eliminate_zeros()
    return matrix
