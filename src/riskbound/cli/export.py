"""`riskbound export`."""

from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from riskbound.cli.destinations import check_destination
from riskbound.cli.file_kinds import starting_with
from riskbound.cli.table_options import DataPath, FileOptions
from riskbound.formats.export.formats import FORMATS
from riskbound.runtime.notices import notify, suggestion
from riskbound.tables.layout import Layout


def export(
    model: Path,
    /,
    *,
    to: Literal[*FORMATS],  # type: ignore[valid-type]
    output: Annotated[Path, Parameter(alias="-o")],
    force: bool = False,
    verify: DataPath | None = None,
    dialect: Literal["sqlite", "postgresql", "duckdb"] | None = None,
    table: str | None = None,
    keep: list[str] | None = None,
    reasons: int | None = None,
    reasons_for: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    file: FileOptions | None = None,
) -> None:
    """Write a model, with its preprocessing, as ONNX, as an SQL query, or for LIBSVM.

    Parameters
    ----------
    model
        A model file.
    to
        The format. SQL is for any model but a kernel SVM, and LIBSVM for complete numeric columns.
    output
        The file to write. For LIBSVM, svm-scale's ranges go beside it, with .range added.
    force
        Replace the file even if it is not an export in that format.
    verify
        A data file. The ONNX or SQL is run on it, and is written only if it agrees with predict.
    dialect
        The database that the SQL is for; by default SQLite.
    table
        The table or view that the SQL reads, as NAME or SCHEMA.NAME; by default "data".
    keep
        A column of that table, such as its key, to copy in front. Repeat it, or join names by
        commas.
    reasons
        Let the SQL name so many columns for each row, as predict does.
    reasons_for
        The class whose score they raised.
    """
    from riskbound.formats.export import writing
    from riskbound.formats.model_file import load

    inputs = [model] if verify is None else [model, verify]
    writer = writing.writer_for(to, verifies=verify is not None)
    for path, kind in zip(writer.paths(output), writer.files.values(), strict=True):
        check_destination(path, starting_with(*kind), *inputs, force=force)
    saved = load(model)
    kept = _kept_columns(keep or [], saved)
    rows = None if verify is None else _rows(saved, model, verify, file)
    options: Any = {"table": table, "keep": kept, "reasons": reasons, "reasons_for": reasons_for}
    print(writing.export(saved, output, to, verify=rows, dialect=dialect, **options))


def _kept_columns(given: list[str], saved: Any) -> list[str]:
    """Verification makes kept columns up, so a misspelt one would fail only in the database."""

    columns = Layout.of(saved).columns
    keep = [name for each in given for name in ([each] if each in columns else each.split(","))]
    for name in keep:
        if columns and name not in columns:
            notify(
                f"The query keeps {name!r}, which the training file lacked, so check that the "
                f"table has it. {suggestion(name, columns, columns)}"
            )
    return keep


def _rows(saved: Any, model: Path, data: Path, options: FileOptions | None) -> Any:
    """As `riskbound predict` gives them to the model."""
    import polars as pl

    from riskbound.cli.logit_predictions import LogitScorer
    from riskbound.formula.fit import LogitFit
    from riskbound.tables.drift import DriftCounts
    from riskbound.tables.io.source import open_source
    from riskbound.tables.scoring import read_batch

    if not isinstance(saved, LogitFit):
        estimator = getattr(saved, "best_estimator_", saved)
        return read_batch(data, estimator, Layout.of(saved), file_options=options).X
    with open_source(data, options) as source:
        drift = DriftCounts(source.unit)
        rows = pl.concat(batch.X for batch in LogitScorer(saved, model).read(source, drift, []))
    drift.report()
    return rows
