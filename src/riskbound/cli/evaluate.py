"""`riskbound evaluate`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from riskbound.cli.destinations import check_destination
from riskbound.cli.file_kinds import REPORT
from riskbound.cli.invocation import command_line
from riskbound.cli.output import print_json, say, say_written
from riskbound.cli.table_options import DataPath, FileOptions
from riskbound.runtime.errors import InputError
from riskbound.runtime.notices import notify, recording
from riskbound.tables.layout import Layout

if TYPE_CHECKING:
    from riskbound.certification.evidence.evaluation import Evaluation
    from riskbound.cli.summary import Model
    from riskbound.tables.scoring import Batch

_WORKBOOKS = (".xls", ".xlsx", ".xlsm", ".xlsb", ".ods")
_ONLY_IF_NEW = "The bound holds only if these are new."
_NO_GROUPS = "The model was fitted on groups of rows, so these rows may not be independent either."
_WHOLE_ROWS = (
    "Rows that the formula cannot score, as for a gap, get no prediction and do not count."
)
_SAME_FILE = (
    "This is the file that the model was fitted on, so its error here is too optimistic and bounds "
    "nothing. Give rows that it has not seen."
)


def evaluate(
    model: Path,
    data: DataPath,
    /,
    *,
    target: str | None = None,
    group: str | None = None,
    independent: bool = False,
    confidence: float | None = None,
    allow_shift: bool = False,
    report: Path | None = None,
    by: list[str] | None = None,
    force: bool = False,
    json: bool = False,
    file: FileOptions | None = None,
) -> None:
    """Count a model's errors on labelled rows, and bound its error rate if they are new.

    It says whether they contradict the certificate that the model came with.

    Parameters
    ----------
    model
        A model file.
    data
        A CSV, Parquet, Excel, ARFF, Stata, SPSS, SAS or svmlight file with the model's columns
        and the target, or - for standard input.
    target
        The column of labels, if it is not the one that the model was fitted with.
    group
        The column that says which rows belong together, if not that of the fit.
    independent
        Take the rows for independent draws: look for no copies, groups or order in time.
    confidence
        The chance that the bound holds, if not that of the fit.
    allow_shift
        Go on even if a column seems to have changed its unit, decimal mark or century.
    report
        Where to write an HTML report.
    by
        A column whose levels or bands each get their own rates, for checks of fairness. Repeat it
        for several. It changes no model or bound.
    force
        Let the report replace a file of another kind.
    json
        Print the result as JSON.
    """
    check_destination(report, REPORT, model, data, force=force)
    from riskbound.certification.data.fingerprint import remembers_rows
    from riskbound.cli.labelled import open_classifier
    from riskbound.formats.model_file import load
    from riskbound.tables.unit_check import UnitCheck

    opened, ranges = open_classifier(load(model), model)
    saved = opened.saved
    with recording() as notices:
        batch = _read(opened, data, target, group, file, by or [])
        units = UnitCheck(ranges)
        units.add(batch.X)
        units.settle(data, allow_shift)
        evaluation = _evaluation(opened, batch, data, confidence, independent)
    if not remembers_rows(saved):
        notify(f"{model} keeps no record of its training rows. {_ONLY_IF_NEW}")
    if report is not None:
        from riskbound.report.classifier import classifier_page
        from riskbound.report.html import write_page
        from riskbound.report.subject import Subject

        source = Layout(target, source=data.name, sha256=batch.sha256, notices=tuple(notices))
        write_page(classifier_page(Subject(saved, evaluation, source), command_line()), report)
    figures = opened.observed(evaluation.evidence(importance=False))
    if json:
        _print_json(evaluation, figures)
        return
    _describe(opened, evaluation)
    opened.describe_observed(figures)
    if evaluation.of_known_groups is not None:
        say()
        say(f"As a separate statement: {evaluation.of_known_groups}")
    say_written(None, report)


def _read(
    opened: "Model",
    data: Path,
    target: str | None,
    group: str | None,
    file: FileOptions | None,
    by: list[str],
) -> "Batch":
    from riskbound.cli.labelled import check_columns, layout_for, no_labels
    from riskbound.tables.scoring import read_batch

    batch = read_batch(data, opened.estimator, layout_for(opened, group), target, file, by)
    if batch.labels is None:
        raise no_labels(opened, data)
    check_columns(opened, batch, data, group)
    return batch


def _evaluation(
    opened: "Model", batch: "Batch", data: Path, confidence: float | None, independent: bool
) -> "Evaluation":
    from riskbound.certification.data.rows import take_rows
    from riskbound.certification.evidence.evaluation import Evaluation
    from riskbound.certification.evidence.segments import By
    from riskbound.certification.explaining.reasons import event_of
    from riskbound.certification.wrappers.formula import LogitClassifier
    from riskbound.tables.columns.labels import labelled_rows, non_classes
    from riskbound.tables.drift import DriftCounts

    assert batch.labels is not None
    gaps = non_classes(batch.labels, opened.saved.classes_)
    rows = labelled_rows(batch.labels, gaps, batch.lines, str(data), batch.unit).nonzero()[0]
    X = batch.with_kept
    if isinstance(opened.saved, LogitClassifier):
        rows = rows[opened.saved.scorable(take_rows(X, rows))]
        if not len(rows):
            raise InputError(f"The formula can score no labelled row of {data}. Fill their gaps.")
    X, y = take_rows(X, rows), batch.labels.gather(rows).to_numpy()
    groups = None if batch.groups is None else batch.groups[rows]
    by = By.of(batch.by.to_dict(), batch.X).take(rows)
    drift = DriftCounts(batch.unit)
    with drift.watching(batch.lines.gather(rows)):
        found = Evaluation.of(opened.saved, X, y, groups, confidence, independent, by)
    drift.report()
    if isinstance(opened.saved, LogitClassifier) and (issued := found.certificate):
        found = replace(
            found, certificate=replace(issued, assumptions=(*issued.assumptions, _WHOLE_ROWS))
        )
    found = found.with_ranking(event_of(opened.saved))
    # Coarse rows with other labels look like chance repeats. A workbook may hold new rows too.
    is_same = batch.sha256 == opened.layout.sha256 and data.suffix.lower() not in _WORKBOOKS
    if is_same and found.certificate:
        return found.without_bound(_SAME_FILE)
    column = opened.layout.group or getattr(opened.saved, "_group_column", None)
    if column and found.dependence.groups is None and not (found.certificate and independent):
        remedy = f"{data} has no column {column!r}: name another with --group."
        return found.without_bound(f"{found.reason or _NO_GROUPS} {remedy}")
    return found


def _print_json(evaluation: "Evaluation", figures: dict[str, Any] | None) -> None:
    from riskbound.cli.summary import certificate_json

    certificate, known = evaluation.certificate, evaluation.of_known_groups
    print_json(
        {
            "rows": evaluation.rows,
            "errors": evaluation.errors,
            "error": evaluation.errors / evaluation.rows,
            "bound": certificate and certificate.bound,
            "cost": evaluation.mean_cost,
            "cost_bound": certificate and certificate.cost_bound,
            "reason": evaluation.reason,
            "certificate": certificate and certificate_json(certificate),
            "observed": figures,
            "known_groups": known and certificate_json(known),
            "contradicted": evaluation.is_contradicted,
            "checks": [check.as_json() for check in evaluation.checks],
        }
    )


def _describe(opened: "Model", evaluation: "Evaluation") -> None:
    say(evaluation.outcome())
    if evaluation.certificate is None:
        say(f"No bound. {evaluation.reason}")
        return
    if sentences := evaluation.about_checks():
        say(" ".join(sentences))
    if about_groups := evaluation.about_groups():
        say(about_groups)
    opened.describe_ranking(evaluation.certificate)
    opened.describe_promise(evaluation.certificate)
