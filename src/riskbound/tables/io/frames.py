"""Any library's data frame, or an array, as Polars columns of a few plain types."""

from collections.abc import Sequence
from datetime import date, time, timedelta
from decimal import Decimal
from numbers import Real
from types import NoneType
from typing import Any

import narwhals as nw
import numpy as np
import polars as pl
from sklearn.utils import check_array

from riskbound.runtime.errors import InputError
from riskbound.tables.io.fork_guard import require_polars
from riskbound.tables.io.header import position_name


def is_frame(X: Any) -> bool:
    if isinstance(X, pl.DataFrame):  # Whoever asks is about to use it.
        require_polars()
    return isinstance(nw.from_native(X, pass_through=True), nw.DataFrame)


def has_names(X: Any) -> bool:
    return is_frame(X) and all(isinstance(name, str) for name in nw.from_native(X).columns)


def as_frame(X: Any) -> pl.DataFrame:
    """Columns without names are called `column_1`, `column_2` and so on."""
    require_polars()
    if not is_frame(X):
        if isinstance(nw.from_native(X, pass_through=True), nw.LazyFrame):
            raise InputError("The table is a lazy frame. Collect it first.")
        if isinstance(X, Sequence) and not isinstance(X, str):
            X = np.array(X, dtype=object)  # NumPy would turn the numbers beside text into text.
        array = check_array(X, dtype=None, ensure_all_finite=False)
        return pl.DataFrame([_from_array(position_name(j), x) for j, x in enumerate(array.T)])
    if isinstance(X, pl.DataFrame) and not X.is_empty() and all(map(_is_plain, X.dtypes)):
        return X.clone()
    frame = nw.from_native(X, eager_only=True)
    if not all(frame.shape):
        raise InputError(f"The table has no {'rows' if frame.shape[1] else 'columns'}.")
    names = frame.columns if has_names(X) else map(position_name, range(frame.shape[1]))
    columns = zip(names, frame.iter_columns(), strict=True)
    return pl.DataFrame([_from_series(name, column) for name, column in columns])


def is_text(column: pl.Series) -> bool:
    return isinstance(column.dtype, (pl.String, pl.Categorical, pl.Enum))


def as_text(column: pl.Series) -> pl.Series:
    if column.dtype.is_float():
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return column.cast(pl.String)


def narrowed(column: pl.Series) -> pl.Series:
    """Floats or decimals as integers, if they are all whole."""
    values = column.cast(pl.Float64)
    if not ((values == values.floor()) & (values.abs() < 2**53)).all():
        return column
    return column.cast(pl.Int64)


def require_plain(column: pl.Series) -> pl.Series:
    if column.dtype.is_nested() or column.dtype == pl.Binary:
        raise _not_plain(column.name, column.dtype)
    return column


def _is_plain(dtype: pl.DataType) -> bool:
    return not (dtype.is_nested() or isinstance(dtype, pl.Binary | pl.Object))


def _not_plain(name: str, dtype: object) -> InputError:
    return InputError(
        f"Column {name!r} holds {dtype}. Give one number or word in each cell, or drop the column."
    )


def _from_series(name: str, column: nw.Series[Any]) -> pl.Series:
    dtype = column.dtype
    if dtype.is_nested() or dtype == nw.Binary:
        raise _not_plain(name, dtype)
    if column.implementation.is_polars() and dtype != nw.Object:
        return column.to_native().alias(name)
    is_string = dtype == nw.String and column.implementation.is_pandas()
    if is_string and getattr(column.to_native().dtype, "storage", None) == "pyarrow":
        return pl.Series(name, column.to_arrow())
    # Through NumPy or lists, because the direct conversions need PyArrow.
    gaps = column.is_null().to_numpy()
    if dtype.is_float() or (dtype.is_integer() and not gaps.any()):
        return _from_array(name, column.to_numpy())
    cells = column.to_list()
    for row in np.flatnonzero(gaps):
        cells[row] = None
    values = _from_objects(name, cells)
    return as_text(values).cast(pl.Categorical) if dtype in (nw.Categorical, nw.Enum) else values


def _from_array(name: str, values: np.ndarray) -> pl.Series:
    if values.dtype.kind in "biu":
        return pl.Series(name, values)
    if values.dtype.kind == "f":
        return pl.Series(name, values.astype(np.float64, copy=False))
    if values.dtype.kind == "M":
        return pl.Series(name, values.astype("datetime64[us]"))
    return _from_objects(name, values.tolist())


def _from_decimal(cell: Decimal) -> int | float:
    is_whole = cell.is_finite() and abs(cell) < 2**63 and cell == int(cell)
    return int(cell) if is_whole else float(cell)


def _from_objects(name: str, cells: list[Any]) -> pl.Series:
    if set(map(type, cells)) <= {str, NoneType}:
        return pl.Series(name, cells, pl.String)
    cells = [cell.item() if isinstance(cell, np.generic) else cell for cell in cells]
    cells = [_from_decimal(cell) if isinstance(cell, Decimal) else cell for cell in cells]
    cells = [None if isinstance(cell, float) and np.isnan(cell) else cell for cell in cells]
    kinds = {type(cell) for cell in cells if cell is not None}
    if kinds and all(issubclass(kind, Real) for kind in kinds):
        return pl.Series(name, cells, pl.Float64 if float in kinds else None, strict=False)
    if len(kinds) == 1 and issubclass(kinds.pop(), date | time | timedelta):
        return pl.Series(name, cells)
    return pl.Series(name, [None if cell is None else str(cell) for cell in cells], pl.String)
