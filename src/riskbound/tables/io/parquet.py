"""Parquet files."""

import base64
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import polars as pl

from riskbound.runtime.errors import InputError
from riskbound.tables.io.chunk import Chunk
from riskbound.tables.io.source import FileSource, block_size
from riskbound.tables.io.table import FileTable, typed_table

_CHARACTERS_A_CELL = 4  # So that a chunk is about as large as one of a CSV file.
_MONTHS = "JAN FEB MAR APR MAY JUN JUL AUG SEP OCT NOV DEC".split()  # noqa: SIM905
_WEEKDAYS = "SUN MON TUE WED THU FRI SAT".split()  # noqa: SIM905
_MICROSECONDS = {"h": 3600e6, "H": 3600e6, "min": 60e6, "T": 60e6, "s": 1e6, "S": 1e6}
_MICROSECONDS |= {"ms": 1e3, "L": 1e3, "us": 1, "U": 1, "ns": 1e-3, "N": 1e-3}


def open_parquet(source: FileSource) -> FileTable:
    with _refusing_damage(source):
        _allow_offsets(source)
        scan = _scan(source)
        names, n_rows = scan.collect_schema().names(), scan.select(pl.len()).collect().item()

    def read(names: list[str]) -> Iterator[Chunk]:
        step = max(block_size(len(names)) // (_CHARACTERS_A_CELL * len(names)), 1)
        for start in range(0, n_rows, step):
            yield _rows(source, names, start, step)

    return typed_table(source, names, read, n_rows)


def parquet_rows(table: FileTable, start: int, length: int) -> Chunk:
    return table.with_partition(_rows(table.source, table.outline.columns, start, length))


def parquet_schema(source: FileSource) -> pl.Schema:
    with _refusing_damage(source):
        return pl.DataFrame(list(map(_plain, _scan(source).head(0).collect()))).schema


def declared_order(path: Path, name: str) -> list[str] | None:
    """The levels of an ordered column, as pandas and R write one. Only PyArrow reads them."""
    with suppress(ImportError, OSError, ValueError):
        from pyarrow.parquet import read_table

        if path.is_file() or path.is_dir():  # A pipe cannot be read again.
            column = read_table(path.resolve(), columns=[name])[name]
            if getattr(column.type, "ordered", False):
                return column.combine_chunks().dictionary.to_pylist()
    return None


def _allow_offsets(source: FileSource) -> None:
    """Polars knows no time zone such as +05:30, and has only this switch to let one through."""
    schema = pl.read_parquet_metadata(source.path.resolve()).get("ARROW:schema", "")
    if re.search(rb"[-+]\d\d:\d\d", base64.b64decode(schema)):
        os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")


def _scan(source: FileSource) -> pl.LazyFrame:
    return pl.scan_parquet(source.path.resolve(), glob=False, hive_partitioning=False)


def _rows(source: FileSource, names: list[str], start: int, length: int) -> Chunk:
    with _refusing_damage(source):
        cells = _scan(source).slice(start, length).collect()
        cells = pl.DataFrame([_plain(x).alias(name) for x, name in zip(cells, names, strict=True)])
    return Chunk.numbered(cells, start + 1)


def _plain(column: pl.Series) -> pl.Series:
    """In the type that the column's CSV file would have."""
    dtype = column.dtype
    if isinstance(dtype, pl.Extension):
        name, storage = dtype.ext_name(), column.ext.storage()
        if name == "pandas.period":
            return _period_starts(storage, json.loads(dtype.ext_metadata() or "")["freq"])
        if name == "pandas.interval":
            return _intervals(storage, json.loads(dtype.ext_metadata() or "")["closed"])
        return _plain(storage)
    if isinstance(dtype, pl.Datetime) and re.match("[-+]", dtype.time_zone or ""):
        return column.to_physical().cast(pl.Datetime(dtype.time_unit, "UTC"))
    if isinstance(dtype, pl.Decimal) and dtype.scale == 0:
        return column.cast(pl.Int64 if dtype.precision <= 18 else pl.Int128)
    if dtype == pl.Binary:  # JSON, text from an older writer, or a UUID.
        with suppress(pl.exceptions.PolarsError):
            return _plain(column.cast(pl.String))
        return column.bin.encode("hex") if (column.bin.size() == 16).all() else column
    return column.str.strip_chars() if dtype == pl.String else column


def _period_starts(ordinals: pl.Series, frequency: str) -> pl.Series:
    """pandas counts periods from 1970. A year, quarter or week is named for where it ends."""
    unit, _, end = frequency.lstrip("0123456789").partition("-")
    if months := {"M": 1, "Q": 3, "Y": 12, "A": 12}.get(unit):
        start = pl.lit(ordinals) * months + (_MONTHS.index(end or "DEC") - 11)
        day = pl.select(pl.date(1970 + start // 12, start % 12 + 1, 1)).to_series()
    elif unit == "W":
        day = (7 * ordinals + _WEEKDAYS.index(end or "SUN") - 10).cast(pl.Date)
    elif unit == "B":
        day = ((ordinals + 3) // 5 * 7 + (ordinals + 3) % 5 - 3).cast(pl.Date)
    elif unit in _MICROSECONDS:
        day = (ordinals * _MICROSECONDS[unit]).round().cast(pl.Int64).cast(pl.Datetime("us"))
    else:
        day = ordinals.cast(pl.Date)
    return day.alias(ordinals.name)


def _intervals(ends: pl.Series, closed: str) -> pl.Series:
    """As pandas prints them: (0, 5]."""
    left, right = map(_plain, ends.struct.unnest())
    brackets = {"left": "[)", "right": "(]", "both": "[]", "neither": "()"}[closed]
    text = brackets[0] + left.cast(pl.String) + ", " + right.cast(pl.String) + brackets[1]
    return text.alias(ends.name)


@contextmanager
def _refusing_damage(source: FileSource) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError, ValueError) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"{source.name} is Parquet, but cut short or damaged: {reason}") from None
