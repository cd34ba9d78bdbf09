"""Write a table that arrives in chunks, in bounded memory, as CSV or Parquet."""

import gzip
import shutil
import sys
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import IO, Any

import polars as pl

from riskbound.formats.atomic import replacing
from riskbound.runtime.errors import InputError
from riskbound.runtime.notices import counted, listed, notify
from riskbound.tables.drift import Tally
from riskbound.tables.io.frames import require_plain

_FORMULA = r"(?s)^\s*[-+=@]."
_NUMBER = r"^[-+][$€£]? ?[.,]?\d[\d.,]*([eE][-+]?\d+)? ?[%€]?$"  # A spreadsheet only reads these.
_PIPE_BYTES = 2**12


def write_table(chunks: Iterable[pl.DataFrame], output: Path | None, all_or_nothing: bool) -> None:
    """A file is always complete or untouched. `all_or_nothing` asks the same of a pipe."""
    if output is None:
        if not all_or_nothing:
            _write_csv(chunks, sys.stdout.buffer)
            return
        with TemporaryFile() as draft:
            _write_csv(chunks, draft)
            draft.seek(0)
            shutil.copyfileobj(draft, sys.stdout.buffer, _PIPE_BYTES)
        return
    suffix = output.suffix.lower()
    if suffix in (".xlsx", ".xls"):
        raise InputError(f"Cannot write a workbook. Name it {output.stem}.csv, which Excel opens.")
    with replacing(output) as file:
        if suffix in (".parquet", ".pq"):
            _write_parquet(chunks, file)
        elif suffix == ".gz":
            with gzip.GzipFile("", "wb", compresslevel=1, fileobj=file, mtime=0) as packed:
                _write_csv(chunks, packed)
        else:
            _write_csv(chunks, file)


def _write_csv(chunks: Iterable[pl.DataFrame], file: Any) -> None:
    escaped: defaultdict[str, Tally] = defaultdict(Tally)
    for index, chunk in enumerate(chunks):
        if index == 0:
            header = _escaped(pl.Series(chunk.columns), escaped["the header"])
            file.write(header.to_frame().transpose().write_csv(include_header=False).encode())
        columns = [
            _escaped(each.cast(pl.String), escaped[f"column {each.name!r}"])
            if each.dtype in (pl.String, pl.Categorical, pl.Enum)
            else each.dt.to_string()
            if each.dtype == pl.Duration
            else require_plain(each)
            for each in chunk
        ]
        text = memoryview(pl.DataFrame(columns).write_csv(include_header=False).encode())
        while len(text):  # A write to a pipe may end early, when its reader leaves.
            text = text[file.write(text) :]
    for place, tally in escaped.items():
        if tally.count:
            notify(
                f"A spreadsheet would run {listed(list(tally.values)[:1])} in {place} as a "
                f"formula, so it has an apostrophe in front ({counted(tally.count, 'cell')} in "
                "all). For the text unchanged, write to a .parquet file."
            )


def _escaped(cells: pl.Series, tally: Tally) -> pl.Series:
    """Text that a spreadsheet shows as it is. An empty cell is written without quotes."""
    cells = cells.replace("", None)
    if not (runs := cells.str.contains(_FORMULA).fill_null(False)).any():
        return cells
    runs &= ~cells.str.contains(_NUMBER).fill_null(False)
    tally.add(runs.arg_true(), cells.filter(runs).head(1))
    return ("'" + cells).zip_with(runs, cells).alias(cells.name)


def _write_parquet(chunks: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    """Polars cannot append to a Parquet file, but it can stream several files into one."""
    with TemporaryDirectory(prefix="riskbound-", ignore_cleanup_errors=True) as folder:
        parts = []
        for index, chunk in enumerate(chunks):
            parts.append(Path(folder, f"{index}.parquet"))
            chunk = chunk.with_columns(pl.col(pl.String).replace("", None))
            chunk.write_parquet(parts[-1], compression="lz4", statistics=False)
        pl.scan_parquet(parts, glob=False, hive_partitioning=False).sink_parquet(file)
