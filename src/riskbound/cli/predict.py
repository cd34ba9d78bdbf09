"""`riskbound predict`."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from riskbound.cli.destinations import check_destination
from riskbound.cli.file_kinds import scores
from riskbound.cli.table_options import DataPath, FileOptions
from riskbound.runtime.errors import NoRowsError
from riskbound.tables.io.patterns import part_files


def predict(
    model: Path,
    data: DataPath,
    /,
    *,
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
    force: bool = False,
    keep: list[str] | None = None,
    reasons: int | None = None,
    reasons_for: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    strict: bool = False,
    allow_shift: bool = False,
    file: FileOptions | None = None,
) -> None:
    """Write a prediction for each row, with class probabilities if the model has them.

    Parameters
    ----------
    model
        A model file.
    data
        A CSV, Parquet, Excel, ARFF, Stata, SPSS, SAS or svmlight file of any length with the
        model's columns, or - for standard input. A folder or a quoted pattern stands for its
        files, in the order of their names.
    output
        A file to write instead of standard output: Parquet if it ends in .parquet, else CSV.
    force
        Replace the output file even if it does not hold scores.
    keep
        A column of the data, such as an identifier, to copy in front. May be repeated.
    reasons
        Name so many columns for each row: those that most raised its score.
    reasons_for
        The class whose score that is. By default it is the positive or the rarer of two classes,
        and among more each row's predicted class.
    strict
        Write nothing if there is an unseen level, a value far out of range, or a gap in a column
        that had none in training.
    allow_shift
        Score the rows even if a column seems to have changed its unit, decimal mark or century.
    """
    files = part_files(data) or [data]
    output = None if str(output) == "-" else output
    check_destination(output, scores(keep or []), model, *files, force=force)
    from riskbound.cli.predictions import predictions, scorer_for
    from riskbound.cli.writers import write_table
    from riskbound.formats.model_file import load
    from riskbound.tables.io.source import open_source
    from riskbound.tables.unit_check import UnitCheck

    scorer, has_parts = scorer_for(load(model), model, reasons, reasons_for), len(files) > 1

    def chunks() -> Iterator[Any]:
        whole = UnitCheck(scorer.seen)
        for path in files:  # One part may have changed, or all of them, each too short to show it.
            checks = [whole, UnitCheck(scorer.seen)] if has_parts else [whole]
            with (
                suppress(*[NoRowsError] * has_parts),
                open_source(path, file, is_part=path != data) as source,
            ):
                yield from predictions(scorer, source, keep or [], strict, checks)
                checks[-1].settle(source.name, allow_shift)
        if has_parts:
            whole.settle(data, allow_shift)

    write_table(chunks(), output, all_or_nothing=strict or not allow_shift)
