"""`export`: a fitted model, with its preprocessing, for programs that do not run Python.

`lower` turns the model into a `Plan` of `Block`s, which is all that the three writers read.
"""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from riskbound.formats.atomic import replacing
from riskbound.formats.export.engines import Database, Engine, OnnxRuntime, required
from riskbound.formats.export.libsvm import write_libsvm
from riskbound.formats.export.lower import lower, rows_exported
from riskbound.formats.export.sql import Target, write_sql
from riskbound.formats.export.sql_dialects import DIALECTS
from riskbound.formats.export.verification import Verification, compare
from riskbound.formats.privacy import about_private_file
from riskbound.runtime.errors import InputError
from riskbound.runtime.notices import listed

_FORMATS = ("onnx", "sql", "libsvm")


@dataclass(frozen=True)
class Exported:
    """What `export` did. It prints as a few lines on how to use the files."""

    paths: tuple[Path, ...]
    verification: Verification | None
    _usage: str

    def __repr__(self) -> str:
        lines = [f"Wrote {' and '.join(map(str, self.paths))}.", self._usage, self.verification]
        return "\n".join(str(line) for line in lines if line)


def export(
    model: Any,
    path: str | os.PathLike[str],
    to: Literal["onnx", "sql", "libsvm"],
    *,
    verify: Any = None,
    dialect: Literal["sqlite", "postgresql", "duckdb"] | None = None,
    table: str | None = None,
    keep: str | Sequence[str] = (),
) -> Exported:
    """Write a fitted model, with its preprocessing, for another program to score with.

    What cannot be exported is refused with the reason, and then no file is touched. If the export
    holds training rows, as that of a kernel SVM does, only its owner can read the file.

    Parameters
    ----------
    model
        Any model that `save` takes.
    path
        The file to write. "libsvm" also writes `svm-scale`'s ranges, to this name plus ".range".
    to : {"onnx", "sql", "libsvm"}
    verify : table or matrix, optional
        Rows as `predict` takes them. The export is first run on them in an embedded engine, and
        is written only if it agrees with `predict`.
    dialect : {"sqlite", "postgresql", "duckdb"}, default="sqlite"
    table : str, default="data"
        The table or view that the SQL reads, as `name` or `schema.name`.
    keep : str or list of str, optional
        Columns of that table, such as its key, to copy in front of the predictions.
    """
    keep = [keep] if isinstance(keep, str) else list(keep)
    check_arguments(to, verify is not None, dialect, table, keep)
    if isinstance(verify, str | os.PathLike):
        raise InputError("verify takes the rows themselves. Read the file with read_table.")
    plan, path = lower(model), Path(path)
    engine: Engine | None = None
    if to == "libsvm":
        files = write_libsvm(plan)
        ranges = range_file(path)
        contents = {path: files.model.encode(), ranges: files.ranges.encode()}
        usage = files.usage(path, ranges)
    elif to == "sql":
        target = Target(dialect or "sqlite", "data" if table is None else table, keep)
        query = write_sql(plan, target)
        contents = {path: query.encode()}
        usage = f"It is a query for {DIALECTS[target.dialect].title} on the table {target.table!r}."
        usage += " Its rows come in any order, so name a key with --keep." * (not keep)
        engine = None if verify is None else Database(plan, query, target)
    else:
        required("onnx", "Exporting to ONNX")
        from riskbound.formats.export.onnx_graph import write_onnx

        contents = {path: write_onnx(plan)}
        usage = f"Its inputs: {listed((each.name for each in plan.inputs), 8)}."
        engine = None if verify is None else OnnxRuntime(plan, contents[path])

    verification = None if engine is None else compare(model, plan, engine, verify)
    if forms := rows_exported(model, plan):
        usage += f"\n{about_private_file(path, forms)}"
    with ExitStack() as stack:  # No file takes its place until all are written.
        for each, content in contents.items():
            stack.enter_context(replacing(each, private=bool(forms) and each == path)).write(
                content
            )
    return Exported(tuple(contents), verification, usage)


def range_file(path: Path) -> Path:
    return path.with_name(f"{path.name}.range")


def check_arguments(
    to: str, verifies: bool, dialect: str | None, table: str | None, keep: Sequence[str]
) -> None:
    if to not in _FORMATS:
        raise InputError(f"Cannot export to {to!r}. The formats are {listed(_FORMATS)}.")
    if dialect not in (None, *DIALECTS):
        raise InputError(f"There is no dialect {dialect!r}. The dialects are {listed(DIALECTS)}.")
    if to != "sql" and (dialect or table is not None or keep):
        raise InputError(f"dialect, table and keep are for SQL, and mean nothing to {to}.")
    if to == "libsvm" and verifies:
        raise InputError(
            "Only ONNX and SQL can be verified, since LIBSVM has no embedded engine here. "
            "Export without verifying, and run svm-predict."
        )
