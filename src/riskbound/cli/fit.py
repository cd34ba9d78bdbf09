"""`riskbound fit`."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Group, Parameter

from riskbound.certification.catalogue import FAMILIES, HOLDING_OUT, METHODS, SELECTIONS
from riskbound.cli.destinations import check_model_and_report
from riskbound.cli.invocation import command_line
from riskbound.cli.output import print_json, say, say_if_private, say_written
from riskbound.cli.table_options import ColumnOptions, DataPath, FileOptions
from riskbound.runtime.catching import catching
from riskbound.runtime.errors import InputError
from riskbound.runtime.notices import notify
from riskbound.runtime.progress import progress_bar
from riskbound.tables.io.patterns import part_files

if TYPE_CHECKING:
    from riskbound.tables.training import Training

Family = Literal[FAMILIES]  # type: ignore[valid-type]
Method = Literal[METHODS]  # type: ignore[valid-type]
Selection = Literal[SELECTIONS]  # type: ignore[valid-type]

_DEFAULT_HOLDOUT = 0.2
_AS_FLAGS: dict[str, Any] = {
    r"(method='[a-z-]+(?:' or '[a-z-]+)*)'": lambda found: (
        found[1].replace("method=", "--bound ").replace("'", "")
    ),
    r"the model '([a-z-]+)'": r"--model \1",
    r"(?<!['\w])set_aside\b": "--set-aside",
    r"as X_unlabelled or |positive= or |\{'fn': 10, 'fp': 1\} or ": "",
}

_SEARCH = Parameter(group=Group("The search", sort_key=5))
_BOUND = Parameter(group=Group("The certificate", sort_key=6))


def fit(
    data: DataPath,
    /,
    *,
    target: str | None = None,
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
    report: Path | None = None,
    by: list[str] | None = None,
    force: bool = False,
    json: bool = False,
    model: Annotated[Family, _SEARCH] = "auto",
    selection: Annotated[Selection | None, _SEARCH] = None,
    points: Annotated[str | None, _SEARCH] = None,
    probability: Annotated[bool, _SEARCH] = False,
    cost: Annotated[str | None, _SEARCH] = None,
    positive: Annotated[str | None, _SEARCH, Parameter(allow_leading_hyphen=True)] = None,
    budget: Annotated[str | None, _SEARCH] = None,
    scheduler: Annotated[str | None, _SEARCH] = None,
    require: Annotated[list[str] | None, _BOUND] = None,
    bound: Annotated[Method, _BOUND] = "holdout",
    confidence: Annotated[float, _BOUND] = 0.95,
    holdout: Annotated[float, _BOUND] = _DEFAULT_HOLDOUT,
    set_aside: Annotated[float | None, _BOUND] = None,
    group: Annotated[str | None, _BOUND] = None,
    time: Annotated[str | None, _BOUND] = None,
    independent: Annotated[bool, _BOUND] = False,
    unlabelled: Annotated[Path | None, _BOUND] = None,
    seed: Annotated[int, _BOUND] = 0,
    columns: ColumnOptions | None = None,
    file: FileOptions | None = None,
) -> None:
    """Choose a classifier for a file, and certify its error on new rows.

    Parameters
    ----------
    data
        A CSV, Parquet, Excel, ARFF, Stata, SPSS, SAS or svmlight file, or - for standard input. A
        folder, or a quoted pattern such as "parts/*.parquet", is read piece by piece and may
        exceed memory.
    target
        The column to predict: its name, or its position from 1. An svmlight file needs none.
    output
        Where to save the model.
    report
        Where to write an HTML report.
    by
        A column whose levels or bands each get their own rates, for checks of fairness. Repeat it
        for several. It changes no model or bound.
    force
        Let the model or the report replace a file of another kind.
    json
        Print the result as JSON.
    model
        The kind of candidates to try. auto is logistic regression on richer and richer bases.
    selection
        Choose by validation inside the training part, or by the bound. By default it is validation
        under --bound holdout.
    points
        A scorecard's scale: a base score, the odds there, and the points that double them, as
        base=600,odds=50,double=20.
    probability
        Make sure that the model gives class probabilities, whichever candidate wins.
    cost
        The prices of a false negative and a false positive, as fn=10,fp=1.
    positive
        The class that --cost or --require calls positive, or that a scorecard warns of.
    budget
        Keep the best so far after this long, as 30s or 5m.
    scheduler
        The address of a Dask scheduler, whose workers then do the work.
    require
        A rate to certify, which sets the threshold: recall=0.9, fpr=0.05 or precision=0.8 for the
        --positive class, answered-error=0.02 to abstain where unsure, or coverage=0.95 for a set
        of classes for each row.
    bound
        The theorem. All but holdout train on every row, and none promises nothing.
    confidence
        The chance that the bound holds.
    holdout
        The share of rows kept for the certificate.
    set_aside
        With vc, occam, compression or pac-bayes: the share of rows that the table's encoding is
        learned from, 0.15 unless given. The bound does not count them.
    group
        The column that says which rows belong together, such as a patient's number.
    time
        The column of dates or numbers that orders the rows in time. The latest are held out.
    independent
        Take the rows for independent draws: look for no copies, groups or order in time.
    unlabelled
        With disagreement: a file of further rows from the same source.
    seed
        Seeds the split. Trying several seeds and keeping the best voids the bound.
    """
    files = part_files(data)
    inputs = [*(files or [data]), *([unlabelled] if unlabelled else [])]
    check_model_and_report(output, report, *inputs, force=force)
    from riskbound.certification.classifier import CertifiedClassifier
    from riskbound.certification.settings import check_fit_arguments, check_settings
    from riskbound.cli.summary import Model
    from riskbound.formats.model_file import save
    from riskbound.report.provenance import this_run
    from riskbound.runtime.cluster import connected
    from riskbound.tables.drift import columns_with_gaps
    from riskbound.tables.parsing.matching import find_column
    from riskbound.tables.training import read_training

    fitted = CertifiedClassifier(
        method=bound,
        confidence=confidence,
        holdout=holdout,
        set_aside=set_aside,
        cost=None if cost is None else _parse_cost(cost),
        positive=positive,
        budget=budget,
        family=model,
        probability=probability,
        random_state=seed,
        independent=independent,
        selection=selection,
        points=None if points is None else _parse_points(points),
        require=_parse_require(",".join(require)) if require else None,
    )
    with _speaking_of_flags():
        check_settings(fitted)
        check_fit_arguments(bound, group is not None, time is not None, unlabelled is not None)
    if holdout != _DEFAULT_HOLDOUT and bound not in HOLDING_OUT:
        notify(f"--bound {bound} holds no rows out, so --holdout has no effect.")
    if files and (group or bound != "holdout"):
        flag = "--group" if group else f"--bound {bound}"
        raise InputError(f"{flag} needs the rows in memory. Drop it, or give a single file.")
    with nullcontext() if scheduler is None else connected(scheduler):
        if files is None:
            table = read_training(data, target, file, columns, group, by or ())
        else:
            table = _read_parts(data, files, target, file, columns, by or [])
        further = None if unlabelled is None else _read_unlabelled(unlabelled, table, file)
        with _speaking_of_flags(), progress_bar("Trying candidates", shown=sys.stderr.isatty()):
            fitted.set_params(estimator=table.encoder)._fit(
                table.X,
                table.y,
                table.weights,
                table.groups,
                time and find_column(time, table.layout.columns, str(data)),
                further,
                importance=report is not None,
                notices=table.layout.notices,
                by=table.by or None,
            )
    fitted._layout = replace(table.layout, gaps=columns_with_gaps(table.X))
    fitted._provenance = this_run(command_line())
    if output is not None:
        save(fitted, output)
    if report is not None:
        from riskbound.report import write_report

        write_report(fitted, report)
    if json:
        print_json(Model(fitted).as_json())
        say_if_private(fitted, output, aside=True)
        return
    Model(fitted).describe()
    say_written(output, report)
    say_if_private(fitted, output)
    if output is None:
        say()
        say("The model was not saved. Add -o FILE to keep it.")


@contextmanager
def _speaking_of_flags() -> Iterator[None]:
    """The library's refusals name Python's arguments."""
    try:
        yield
    except InputError as error:
        message = str(error)
        for argument, flag in _AS_FLAGS.items():
            message = re.sub(argument, flag, message)
        raise InputError(message) from error


def _named_numbers(text: str) -> dict[str, float]:
    """Empty unless the text is as `a=1,b=2`, with no name twice."""
    try:
        pairs = [part.split("=") for part in text.split(",")]
        numbers = {name.strip().lower(): float(value) for name, value in pairs}
    except ValueError:
        return {}
    return numbers if len(numbers) == len(pairs) else {}


def _parse_points(text: str) -> dict[str, float]:
    if not (scale := _named_numbers(text)):
        raise InputError(f"--points takes a scale, as in base=600,odds=50,double=20, not {text!r}.")
    return scale


def _parse_require(text: str) -> dict[str, float]:
    if not (targets := _named_numbers(text)):
        raise InputError(
            f"--require takes each rate once, with its target, as in recall=0.9, not {text!r}."
        )
    return targets


def _parse_cost(text: str) -> dict[str, float]:
    if set(prices := _named_numbers(text)) != {"fn", "fp"}:
        raise InputError(f"--cost takes two prices, as in fn=10,fp=1, not {text!r}.")
    return prices


def _read_unlabelled(path: Path, table: "Training", file: FileOptions | None) -> Any:
    from sklearn.base import clone

    from riskbound.tables.scoring import read_batch
    from riskbound.tables.unit_check import UnitCheck, seen_by

    with catching():
        reader = clone(table.encoder).fit(table.X)  # It only says what the columns hold.
    X, units = read_batch(path, reader, table.layout, None, file).X, UnitCheck(seen_by(reader))
    units.add(X)
    units.settle(path, allow=False, way_on="they are from another source, so drop --unlabelled")
    return X


def _read_parts(
    data: Path,
    files: list[Path],
    target: str | None,
    file: FileOptions | None,
    columns: ColumnOptions | None,
    by: list[str],
) -> "Training":
    from riskbound.runtime.cluster import require_dask
    from riskbound.tables.parts import read_training_parts

    require_dask("A table in several files")
    with progress_bar("Reading the labels", shown=sys.stderr.isatty()):
        return read_training_parts(data, files, target, file, columns, by)
