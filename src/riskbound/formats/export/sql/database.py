"""Run a query in a database that needs no server."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import polars as pl

from riskbound.formats.export.plan import Plan
from riskbound.formats.export.sql.dialects import DIALECTS, quoted
from riskbound.formats.export.sql.select import Target
from riskbound.formats.export.writer import required
from riskbound.runtime.arrays import Floats
from riskbound.runtime.errors import InputError


class Database:
    """SQLite for its own dialect, and DuckDB for the others."""

    def __init__(self, plan: Plan, query: bytes, **options: Any) -> None:
        target = Target(**options)
        self._plan, self._query, self._target = plan, query.decode(), target
        self._is_sqlite = target.dialect == "sqlite"
        self.name = "SQLite" if self._is_sqlite else "DuckDB"
        self._module = sqlite3
        if not self._is_sqlite:
            self._module = required(
                "duckdb", f"Verifying the {target.dialect} dialect", "Run: pip install duckdb"
            )
            try:
                DIALECTS["duckdb"].require_distinct(plan.input_columns)
            except InputError as error:
                raise InputError(f"Cannot verify, which is done in DuckDB. {error}") from None

    def run(self, columns: dict[str, Any]) -> tuple[list[Any], Floats]:
        with self._connection() as connection:
            self._load(connection, self._table(columns))
            rows = connection.execute(self._query).fetchall()
        kept = len(set(self._target.keep))
        first_figure = kept + (self._plan.labels is not None)
        if reasons := self._plan.reasons:
            count, places = (
                len(reasons.headings),
                {name: at for at, name in enumerate(reasons.names)},
            )
            rows = [
                (*row[:-count], *(places.get(name, -1) for name in row[-count:])) for row in rows
            ]
        figures = np.array([row[first_figure:] for row in rows], dtype=np.float64)
        return [row[kept] for row in rows], figures

    @contextmanager
    def _connection(self) -> Iterator[Any]:
        connection = self._module.connect(":memory:")
        try:
            yield connection
        except self._module.Error as error:
            reason = str(error).splitlines()[0]
            if "no such function" in reason:
                reason += ". It needs version 3.35 or later, built with its math functions"
            raise InputError(f"{self.name} could not run the query: {reason}.") from None
        finally:
            connection.close()

    def _table(self, columns: dict[str, Any]) -> pl.DataFrame:
        series = []
        for each in self._plan.inputs:
            values = columns[each.name]
            if each.is_text:
                series.append(pl.Series(each.name, values.tolist(), pl.String))
            elif each.kind == "date":
                microseconds = pl.Series(each.name, np.round(values * 1e6), nan_to_null=True)
                times = microseconds.cast(pl.Int64).cast(pl.Datetime("us"))
                series.append(times.cast(pl.String) if self._is_sqlite else times)
            else:
                parts = values.reshape(len(values), -1).T
                series += map(pl.Series, each.columns, parts)
        present = {each.name.lower() for each in series}
        kept = {name.lower(): name for name in self._target.keep if name.lower() not in present}
        return pl.DataFrame(series).with_columns(pl.lit(0).alias(name) for name in kept.values())

    def _load(self, connection: Any, table: pl.DataFrame) -> None:
        *homes, _ = parts = self._target.table_parts
        name = ".".join(parts)
        if homes and homes[0].lower() not in {'"main"', '"temp"', '"memory"'}:
            connection.execute(f"ATTACH ':memory:' AS {homes[0]}")
        if self._is_sqlite:
            connection.execute(f"CREATE TABLE {name} ({', '.join(map(quoted, table.columns))})")
            marks = ", ".join("?" * table.width)
            connection.executemany(f"INSERT INTO {name} VALUES ({marks})", table.iter_rows())
            return
        if len(homes) > 1:
            connection.execute(f"CREATE SCHEMA IF NOT EXISTS {'.'.join(homes)}")
        connection.register("riskbound_rows", _ArrowStream(table))
        connection.execute(f"CREATE TABLE {name} AS FROM riskbound_rows")


class _ArrowStream:
    """Given a Polars frame as such, DuckDB would ask for PyArrow."""

    def __init__(self, table: pl.DataFrame) -> None:
        self.__arrow_c_stream__ = table.__arrow_c_stream__
