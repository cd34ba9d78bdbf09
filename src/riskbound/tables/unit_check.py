"""Refuse a batch of any length in which a column has changed its unit, decimal mark or century."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, StandardScaler

from riskbound.runtime.arrays import Floats
from riskbound.runtime.errors import InputError
from riskbound.runtime.nesting import first_step
from riskbound.runtime.notices import listed, notify
from riskbound.tables.encoder import TableEncoder
from riskbound.tables.encoding.numeric import NumberColumn, as_floats
from riskbound.tables.encoding.units import TrainingRange
from riskbound.tables.io.header import position_name
from riskbound.tables.parsing.date_text import spell_day

_VALUES_KEPT = 2**21
_FEWEST_KEPT, _MOST_KEPT = 2**8, 2**13  # For one column.

Columns = Mapping[str | int, TrainingRange]  # By name in a table, or by position.


def seen_by(estimator: Any) -> Columns:
    """What the model's first step remembers of its columns of numbers and dates."""
    first = first_step(estimator)
    if isinstance(first, TableEncoder):
        if first._sparse_factors is not None:
            return {at: TrainingRange(*ends) for at, ends in first._sparse_ranges.items()}
        return {each.name: each.seen for each in first._columns if isinstance(each, NumberColumn)}
    if isinstance(first, MinMaxScaler):
        ends = first.data_min_, first.data_max_
    elif isinstance(first, MaxAbsScaler):
        ends = -first.max_abs_, first.max_abs_
    elif isinstance(first, StandardScaler) and first.var_ is not None:
        reach = np.sqrt(first.var_ * first.n_samples_seen_)  # Samuelson's inequality.
        ends = first.mean_ - reach, first.mean_ + reach
    else:
        return {}
    ranges = enumerate(np.transpose(ends).tolist())
    return {at: TrainingRange(low, high) for at, (low, high) in ranges if low < high}


class _Sample:
    """Every `weight`-th of a column's values other than 0, which is the same in every unit."""

    def __init__(self, size: int) -> None:
        self.values, self.weight, self.rows = np.empty(0), 1, 0
        self._size, self._count = size, 0

    def add(self, x: Floats, rows: int) -> None:
        gaps = np.isnan(x)
        x = x[~gaps & (x != 0)]
        self.values = np.r_[self.values, x[-self._count % self.weight :: self.weight]]
        self.rows, self._count = self.rows + rows - int(gaps.sum()), self._count + len(x)
        while len(self.values) > self._size:
            self.values, self.weight = self.values[::2].copy(), 2 * self.weight


class UnitCheck:
    """Only the whole batch is judged, since a chunk of a sorted file is a narrow segment."""

    def __init__(self, columns: Columns) -> None:
        size = min(max(_VALUES_KEPT // (len(columns) or 1), _FEWEST_KEPT), _MOST_KEPT)
        self._columns, self._samples = columns, {key: _Sample(size) for key in columns}
        self._names = {key: position_name(key) for key in columns if isinstance(key, int)}

    def add(self, X: Any) -> None:
        """`X` is a chunk, as the model takes it."""
        X = X.tocsc() if sparse.issparse(X) and self._columns else X
        for key, sample in self._samples.items():
            if sparse.issparse(X):
                assert isinstance(key, int)
                sample.add(X.data[X.indptr[key] : X.indptr[key + 1]], X.shape[0])
            elif not isinstance(X, pl.DataFrame):
                sample.add(X[:, key], len(X))
            elif (column := X[:, key]).dtype != pl.Duration:  # Which carries its own unit.
                sample.add(as_floats(column, self._columns[key].is_date), len(X))
                if isinstance(key, int):
                    self._names[key] = column.name

    def settle(self, source: object, allow: bool, way_on: str = "give --allow-shift") -> None:
        """Raise an error for any change, or only warn of it if that is allowed."""
        changes = dict(self._changes())
        if allow:
            for change in changes.values():
                notify(f"In {source}, {change}")
        elif changes:
            first, *others = changes
            raise InputError(
                f"In {source}, {changes[first]}"
                + f" So too in {listed(others)}." * bool(others)
                + "\nWrite the values as training had them (--decimal says which mark a file "
                f"uses). If they are right as they are, {way_on}."
            )

    def _changes(self) -> Iterator[tuple[str, str]]:
        for key, sample in self._samples.items():
            seen, name = self._columns[key], self._names.get(key, key)  # type: ignore[arg-type]
            if found := seen.change(sample.values, sample.rows, sample.weight):
                what, odd = found
                values = np.sort(sample.values[odd])
                count = f"{'about ' * (sample.weight > 1)}{len(values) * sample.weight:,}"
                change = (
                    f"column {name!r} seems to have changed its {what}: {count} of {sample.rows:,} "
                    f"values are like {_spell(values[len(values) // 2], seen)}, where training had "
                    f"{_span(seen)}."
                )
                yield str(name), change


def _span(seen: TrainingRange) -> str:
    span = f"{_spell(seen.low, seen)} to {_spell(seen.high, seen)}"
    return f"{span}, typically of size {seen.sizes[3]:.3g}" if seen.sizes else span


def _spell(value: float, seen: TrainingRange) -> str:
    return spell_day(value) if seen.is_date else f"{value:.8g}"
