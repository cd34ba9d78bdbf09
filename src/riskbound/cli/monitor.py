"""`riskbound monitor`."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from riskbound.cli.destinations import check_destination, check_place, target_of
from riskbound.cli.file_kinds import REPORT
from riskbound.cli.invocation import command_line
from riskbound.cli.messages import ALARM
from riskbound.cli.output import print_json, print_page, say_written
from riskbound.cli.table_options import FileOptions
from riskbound.runtime.errors import InputError, NoRowsError
from riskbound.runtime.paths import at_home
from riskbound.tables.io.patterns import part_files

if TYPE_CHECKING:
    from riskbound.cli.summary import Model
    from riskbound.monitoring.monitor import Chunk, Monitor
    from riskbound.monitoring.status import Status
    from riskbound.tables.scoring import Batch
    from riskbound.tables.unit_check import Columns


def monitor(
    model: Path,
    data: Annotated[Path | None, Parameter(allow_leading_hyphen=True)] = None,
    /,
    *,
    state: Path,
    target: str | None = None,
    no_labels: bool = False,
    group: str | None = None,
    independent: bool = False,
    allow_shift: bool = False,
    report: Path | None = None,
    force: bool = False,
    json: bool = False,
    file: FileOptions | None = None,
) -> None:
    """Add a batch of new rows to a model's record, and raise an alarm if its certificate is broken.

    The exit status is 3 once the alarm is raised. With or without labels, it gives the stability of
    each column and of the score, which certifies nothing.

    Parameters
    ----------
    model
        A model file.
    data
        One batch: a file of any length with the model's columns and perhaps the target, a folder
        or a quoted pattern of such files, or - for standard input. Without it, nothing is added.
    state
        The file that keeps the evidence from one run to the next. The first batch creates it.
    target
        The column of labels, if it is not the one that the model was fitted with.
    no_labels
        Ignore the labels, as when their column only holds placeholders.
    group
        The column that says which rows belong together, if not that of the fit.
    independent
        Take the rows for independent draws: look for no copies, groups or order in time.
    allow_shift
        Go on even if a column seems to have changed its unit, decimal mark or century.
    report
        Where to write an HTML report of all the batches.
    force
        Let the report replace a file of another kind.
    json
        Print the result as JSON.
    """
    if target and no_labels:
        raise InputError("Give --target or --no-labels, not both.")
    files = [] if data is None else part_files(data) or [data]
    _check_paths(model, data, files, state, report, force)
    from riskbound.cli.labelled import open_classifier
    from riskbound.formats.model_file import load
    from riskbound.monitoring.monitor import Monitor

    opened, ranges = open_classifier(load(model), model)
    watcher = Monitor(opened.saved, state)
    if data is None:
        status = watcher.status
    else:
        batches = _read(opened, ranges, data, files, target, group, allow_shift, file)
        chunks = (_chunk(opened, *each, target, no_labels) for each in batches)
        status = watcher._update(chunks, None if str(data) == "-" else data.name, independent)
    try:
        has_report = _write_report(watcher, status, report)
    finally:  # The batch has counted, so its result is told whatever becomes of the report.
        print_json(status._as_json()) if json else print_page(str(status))
    if has_report and not json:
        say_written(None, report)
    if status.alarm:
        sys.stdout.flush()
        sys.exit(ALARM)


def _check_paths(
    model: Path, data: Path | None, files: list[Path], state: Path, report: Path | None, force: bool
) -> None:
    if report and target_of(report) == target_of(state):
        raise InputError(f"The state and the report cannot both go to {state}.")
    check_destination(report, REPORT, model, state, *files, force=force)
    if data is not None:
        check_place(state, model, *files)
    elif not (at_home(state).exists() and at_home(state).stat().st_size):
        raise InputError(f"There is no state in {state}. Give DATA, a first batch, to start one.")


def _read(
    opened: "Model",
    ranges: "Columns",
    data: Path,
    files: list[Path],
    target: str | None,
    group: str | None,
    allow_shift: bool,
    options: FileOptions | None,
) -> Iterator[tuple["Batch", Any]]:
    """Each chunk, with the names of its groups."""
    from riskbound.cli.labelled import check_columns, layout_for
    from riskbound.tables.drift import DriftCounts
    from riskbound.tables.io.source import open_source
    from riskbound.tables.scoring import read_batches
    from riskbound.tables.training import group_names
    from riskbound.tables.unit_check import UnitCheck

    layout, whole, has_parts = layout_for(opened, group), UnitCheck(ranges), len(files) > 1
    for path in files:
        checks = [whole, UnitCheck(ranges)] if has_parts else [whole]
        with (
            suppress(*[NoRowsError] * has_parts),
            open_source(path, options, is_part=path != data) as source,
        ):
            drift = DriftCounts(source.unit)
            for batch in read_batches(
                source, opened.estimator, layout, drift, target, is_whole=True, is_sampled=True
            ):
                check_columns(opened, batch, source.name, group)
                for check in checks:
                    check.add(batch.X)
                cells = batch.group_cells
                yield batch, None if cells is None else group_names(cells, batch.lines, source)
            drift.report()
            checks[-1].settle(source.name, allow_shift)
    if has_parts:
        whole.settle(data, allow_shift)


def _chunk(
    opened: "Model", batch: "Batch", groups: Any, target: str | None, no_labels: bool
) -> "Chunk":
    from riskbound.tables.columns.labels import non_classes
    from riskbound.tables.parsing.matching import match_levels

    X, labels = batch.with_kept, batch.labels
    if labels is None or no_labels:
        return X, None, groups
    classes = opened.saved.classes_
    labels = labels.set(labels.is_in(non_classes(labels, classes)).fill_null(False), None)
    is_guess = target is None and opened.layout.target is None  # It may be a key.
    if is_guess and max(match_levels(labels.drop_nulls().unique(), classes), default=-1) < 0:
        return X, None, groups
    return X, labels.to_numpy(), groups


def _write_report(watcher: "Monitor", status: "Status", path: Path | None) -> bool:
    """A failure here must not hide an alarm."""
    if path is None:
        return False
    from riskbound.report.html import write_page
    from riskbound.report.monitor import monitor_page

    try:
        write_page(monitor_page(watcher, status, command_line()), path)
    except OSError as error:
        message = (
            f"Cannot write {path}: {error.strerror or error}. The state is saved: for the report, "
            "run this command again without DATA."
        )
        if not status.alarm:
            raise InputError(message) from None
        print("error:", message, file=sys.stderr)
        return False
    return True
