"""`export`."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Any, Literal

from riskbound.certification.explaining.reasons import Reasons
from riskbound.formats.atomic import replacing
from riskbound.formats.export.formats import FORMATS
from riskbound.formats.export.lowering.models import lower, rows_exported
from riskbound.formats.export.lowering.reasons import lower_reasons
from riskbound.formats.export.verification import Verification, compare
from riskbound.formats.export.writer import Writer
from riskbound.formats.privacy import about_private_file
from riskbound.runtime.errors import InputError
from riskbound.runtime.notices import listed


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
    to: str,
    *,
    verify: Any = None,
    dialect: Literal["sqlite", "postgresql", "duckdb"] | None = None,
    table: str | None = None,
    keep: str | Sequence[str] = (),
    reasons: int | None = None,
    reasons_for: Any = None,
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
    reasons : int, optional
        The SQL names so many columns for each row: those that most raised its score.
    reasons_for : label, optional
        The class whose score that is, as `of` in `CertifiedClassifier.reasons`.
    """
    keep = [keep] if isinstance(keep, str) else list(keep)
    given = {"dialect": dialect, "table": table, "keep": keep or None}
    options = {name: value for name, value in given.items() if value is not None}
    writer = writer_for(to, verifies=verify is not None)
    if options.keys() - writer.options:
        raise InputError(f"dialect, table and keep are for SQL, and mean nothing to {to}.")
    if reasons is None and reasons_for is not None:
        raise InputError("--reasons-for needs --reasons, as in --reasons 3.")
    if reasons is not None and to != "sql":
        raise InputError(f"Reasons go only into SQL, and not into {to}.")
    if isinstance(verify, str | os.PathLike):
        raise InputError("verify takes the rows themselves. Read the file with read_table.")
    plan, paths = lower(model), writer.paths(Path(path))
    if reasons is not None:
        plan = replace(plan, reasons=lower_reasons(Reasons.of(model, reasons, reasons_for), plan))
    contents, usage = writer.write(plan, paths, **options)

    verification = None
    if writer.engine and verify is not None:
        verification = compare(model, plan, writer.engine(plan, contents[0], **options), verify)
    if forms := rows_exported(model, plan):
        usage += f"\n{about_private_file(paths[0], forms)}"
    with ExitStack() as stack:  # No file takes its place until all are written.
        for each, content in zip(paths, contents, strict=True):
            is_private = bool(forms) and each == paths[0]
            stack.enter_context(replacing(each, private=is_private)).write(content)
    return Exported(tuple(paths), verification, usage)


def writer_for(to: str, verifies: bool) -> Writer:
    if to not in FORMATS:
        raise InputError(f"Cannot export to {to!r}. The formats are {listed(FORMATS)}.")
    writer = import_module(FORMATS[to]).WRITER
    if verifies and writer.engine is None:
        raise InputError(
            f"An export to {to} cannot be verified, since it has no embedded engine here. "
            "Export without verifying, and run it in its own program."
        )
    return writer
