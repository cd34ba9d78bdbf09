"""`TableEncoder`."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np
import polars as pl
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from riskbound.basis.text import MOST_NGRAMS
from riskbound.design.parts import Parts, by_partition, is_partitioned
from riskbound.runtime.arrays import Floats, Matrix
from riskbound.runtime.errors import InputError
from riskbound.runtime.notices import counted, listed, notify, recording
from riskbound.runtime.sklearn_compat import validate_data
from riskbound.tables.checks.identifiers import is_identifier
from riskbound.tables.checks.leaks import find_leaks
from riskbound.tables.columns.cells import report_units
from riskbound.tables.columns.reader import ColumnReader
from riskbound.tables.drift import counting_drift, unwatched
from riskbound.tables.encoding.categorical import FEWEST_ROWS, CategoryColumn
from riskbound.tables.encoding.matrix import Encoding, encode_table, is_wide
from riskbound.tables.encoding.numeric import is_dated, learn_numbers
from riskbound.tables.encoding.scaling import (
    Ranges,
    report_far_values,
    sparse_factors,
    sparse_ranges,
)
from riskbound.tables.encoding.text import TextColumn, is_free_text
from riskbound.tables.io.frames import as_frame, has_names
from riskbound.tables.io.header import position_name
from riskbound.tables.options import DateOrder, DecimalMark, FileOptions, MissingValues
from riskbound.tables.parsing import cellwise
from riskbound.tables.parsing.gaps import Declared
from riskbound.tables.parsing.matching import assign_roles, require_names
from riskbound.tables.schema_sample import MOST_SAMPLED_ROWS, sample_size, schema_sample


class TableEncoder(TransformerMixin, BaseEstimator):
    """Turn a table as it comes into the matrix that a model takes.

    Numbers and dates are standardised, after a logarithm if their tails are heavy. Categories
    become 0/1 indicators, and many of them give a sparse matrix. Gaps are filled with the median
    and marked by an indicator. Free text becomes word and character n-grams. Identifiers, constant
    columns and those that are filled for one class of `y` alone are dropped with a warning. A
    sparse matrix is only scaled.

    `transform` finds columns by name, takes `Yes` for `yes`, and warns of unseen levels, new gaps
    and values far outside the training range.

    Parameters
    ----------
    max_levels : int, default=100
        The most indicators for one column's levels. Rarer levels share one more.
    categorical, numeric, text, drop : list of str, optional
        Columns to read as categories, as numbers and as free text, and to leave out.
    max_ngrams : int, default=20000
        The most n-grams for one column of free text. With 0, no column is taken for free text.
    standardise : bool, default=True
        If not, numbers keep their units, dates count days from 1970, and a gap is NaN in a column
        that had gaps in `fit`. That is for `BinBasis` and `Scorecard`.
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
        text: Iterable[str] | None = None,
        max_ngrams: int = MOST_NGRAMS,
        standardise: bool = True,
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
        self.text = text
        self.max_ngrams = max_ngrams
        self.standardise = standardise

    @property
    def _roles(self) -> dict[str, Any]:
        return {role: getattr(self, role) for role in ("categorical", "numeric", "text", "drop")}

    def fit(self, X: Any, y: object = None, *, groups: Any = None) -> Self:
        """With `groups`, a name for each row, an n-gram is kept only if five groups wrote it."""
        if not isinstance(self.max_levels, Integral) or self.max_levels < 1:
            raise InputError(f"max_levels must be a positive integer, not {self.max_levels!r}.")
        if not isinstance(self.max_ngrams, Integral) or self.max_ngrams < 0:
            raise InputError(f"max_ngrams must be an integer from 0, not {self.max_ngrams!r}.")
        self._options().check()
        self._columns: list[Encoding] = []
        self._sparse_factors: Floats | None = None
        self.dropped_: dict[str, str] = {}
        X, y, n_rows = _in_memory(X, y)
        if groups is not None and (n_rows is not None or np.shape(groups) != np.shape(X)[:1]):
            raise InputError("groups must have a name for each row, and the rows be in memory.")
        with recording() as self.notices_:
            if not sparse.issparse(X):
                self._fit_table(X, y, n_rows, groups)
            elif all(names is None for names in self._roles.values()):
                X = self._as_csr(X, reset=True)
                self._sparse_factors = (
                    sparse_factors(X) if self.standardise else np.ones(X.shape[1])
                )
                self._sparse_ranges: Ranges = sparse_ranges(X)
            else:
                raise InputError(
                    "categorical, numeric, text and drop need a table, but X is sparse."
                )
        self._is_wide: bool = is_wide(self._columns)
        return self

    def _options(self) -> FileOptions:
        return FileOptions(
            decimal=self.decimal, date_order=self.date_order, last_year=self.last_year
        )

    def _fit_table(self, X: Any, y: Any, n_rows: int | None, groups: Any) -> None:
        table = as_frame(X)
        self.n_features_in_: int = table.width
        if has_names(X):
            self.feature_names_in_ = np.array(table.columns, dtype=object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        roles = assign_roles(table.columns, **self._roles)
        all_names = table.columns
        wanted = (column for column in table if roles.get(column.name) != "drop")
        reader = ColumnReader(wanted, self._options(), Declared.of(self.missing, all_names))
        for group in cellwise.groups(all_names, table.height):
            learnt = self._learn(reader, group, roles, all_names, n_rows or table.height, groups)
            for name in group:
                if isinstance(found := learnt.get(name) or "constant", str):
                    self.dropped_[name] = found
                else:
                    self._columns.append(found)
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
        self,
        reader: ColumnReader,
        names: Sequence[str],
        roles: dict[str, str],
        all_names: list[str],
        n_rows: int,
        groups: Any,
    ) -> Mapping[str, Encoding | str | None]:
        """Each column's encoding, or the reason to drop it. A constant one has neither."""
        learnt: dict[str, Encoding | str | None] = {}
        numbers: list[tuple[pl.Series, dict[str, Any]]] = []
        for name in names:
            if (role := roles.get(name)) == "drop":
                learnt[name] = "requested"
                continue
            if role == "text":
                learnt[name] = (
                    TextColumn.learn(reader.cells(name), self.max_ngrams, groups) or "identifier"
                )
                continue
            report_units(column := reader.typed(name, role))
            is_text = self.max_ngrams and role is None and is_free_text(column, self.max_levels)
            if is_text and (text := TextColumn.learn(column, self.max_ngrams, groups)):
                learnt[name] = text
            elif len(all_names) > 1 and role is None and is_identifier(column, all_names, n_rows):
                learnt[name] = "identifier"
            elif column.dtype.is_numeric() or column.dtype.is_temporal():
                numbers.append(self._with_notation(reader, column))
            else:
                declared = reader.declared.texts(name)
                learnt[name] = CategoryColumn.learn(column, self.max_levels, declared)
        return learnt | learn_numbers(numbers, self.log_scale) if numbers else learnt

    def _with_notation(
        self, reader: ColumnReader, column: pl.Series
    ) -> tuple[pl.Series, dict[str, Any]]:
        """A column of numbers or dates without its codes, and how it was written."""
        name = column.name
        if is_dated(column):
            order = reader.notation.date_orders.get(name, self.date_order)
            return column, {"order": order, "is_raw": not self.standardise}
        column, codes = reader.without_codes(column)
        return column, {
            "decimal_comma": reader.notation.has_decimal_comma(name),
            "codes": codes,
            "seeks_codes": column.dtype.is_numeric() and not reader.declared.speaks_of(name),
            "is_time": isinstance(column.dtype, pl.Time),
            "is_raw": not self.standardise,
        }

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

    def fit_transform(self, X: Any, y: object = None, *, groups: Any = None) -> Matrix:
        self.fit(X, y, groups=groups)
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
        with counting_drift() as drift:
            drifts = [drift if drift.first_look(each.name) else None for each in self._columns]
            return encode_table(self._columns, columns, self._is_wide, drifts)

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
        columns = table.to_dict()
        named = (
            columns[old] if old == new else columns[old].alias(new)
            for new, old in zip(wanted, found, strict=True)
        )
        return list(map(Declared.of(self.missing, wanted, strict=False).emptied, named))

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
