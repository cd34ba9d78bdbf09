"""The kinds of file that the commands write, and how to tell an earlier one by its content."""

import csv
import gzip
import re
import zlib
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple

_HEAD_BYTES = 2**20  # Room for a header that names thousands of classes.
_DOCUMENTS = {".pdf", ".doc", ".docx", ".xlsx", ".tex", ".md", ".csv", ".json", ".png"}


class Kind(NamedTuple):
    name: str
    describes: Callable[[Path], bool]
    wrong_suffixes: Collection[str] = ()
    renaming: str = ""  # What to say of a path that has one.


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_HEAD_BYTES)


def starting_with(name: str, pattern: bytes, *naming: Any) -> Kind:
    return Kind(name, lambda path: bool(re.match(pattern, _head(path), re.DOTALL)), *naming)


MODEL = starting_with(
    "a riskbound model",
    rb"\x89RBM",
    _DOCUMENTS | {".html", ".txt", ".parquet", ".sql", ".onnx"},
    "-o saves the model, which is not a {0.suffix} file: name it {0.stem}.rbm. To keep what is "
    "printed, use > FILE. For a page, use --report; for SQL or ONNX, `riskbound export`.",
)
REPORT = starting_with(
    "a riskbound report",
    rb'\s*<!DOCTYPE html>.{0,999}<meta name="generator" content="riskbound ',
    _DOCUMENTS,
    "The report is an HTML page: name it {0.stem}.html. For a PDF, print that page from a browser.",
)


def scores(keep: Sequence[str]) -> Kind:
    """`keep` are the columns that the new scores will have in front."""

    def describes(path: Path) -> bool:
        from riskbound.tables.parsing.matching import match_names

        names = _column_names(path)
        if "prediction" not in names:
            return False
        at = names.index("prediction")
        kept = names[:at]
        chances = [
            name for name in names[at + 1 :] if not re.fullmatch(r"points|in_.*|reason_\d+", name)
        ]
        if chances:
            return len(chances) > 1 and all(name.startswith("p_") for name in chances)
        # A table of data may end in a column of that name, but it has more than a key in front.
        asked = [*keep, *(name for each in keep for name in each.split(","))]
        return match_names(kept, asked).count(None) <= 1

    return Kind("a table of scores", describes)


def _column_names(path: Path) -> list[str]:
    import polars as pl

    head = _head(path)
    try:
        if head.startswith(b"PAR1"):
            with path.open("rb") as file:
                return list(pl.read_parquet_schema(file))
        if head.startswith(b"\x1f\x8b"):
            with gzip.open(path) as packed:
                head = packed.read(_HEAD_BYTES)
        return next(csv.reader(head.decode(errors="replace").splitlines()), [])
    except (pl.exceptions.PolarsError, csv.Error, zlib.error, EOFError, gzip.BadGzipFile):
        return []
