"""Which page suits what `write_report` was given."""

from typing import Any

from riskbound.certification.observe import evaluation_of
from riskbound.formats.fitted import require_fitted
from riskbound.formula.fit import LogitFit
from riskbound.monitoring.monitor import Monitor
from riskbound.report.blocks import Page
from riskbound.report.classifier import classifier_page
from riskbound.report.logit import LogitReport
from riskbound.report.logit_evidence import on_given_rows
from riskbound.report.monitor import monitor_page
from riskbound.report.provenance import Command
from riskbound.report.subject import Subject
from riskbound.runtime.errors import InputError
from riskbound.runtime.notices import recording
from riskbound.tables.layout import Layout


def page_of(
    model: Any,
    X: Any = None,
    y: Any = None,
    groups: Any = None,
    command: Command = None,
    by: Any = None,
) -> Page:
    if (X is None) != (y is None):
        raise InputError("Give both X and y to report on new rows, or neither.")
    if groups is not None and (X is None or isinstance(model, LogitFit)):
        raise InputError("groups are for a classifier's bound on the rows X and y. Leave them out.")
    if isinstance(model, Monitor):
        if any(each is not None for each in (X, groups, by)):
            raise InputError("A monitor reports on its batches. Give new rows to its update.")
        return monitor_page(model, model.status, command)
    if isinstance(model, LogitFit):
        if by is not None:
            raise InputError(
                "by is for a classifier's report, and not that of logit. Leave it out."
            )
        evidence = None if X is None else on_given_rows(model, X, y)
        return LogitReport(model, model.summary(), command, evidence=evidence).page()
    _require_classifier(model)
    with recording() as notices:
        evaluation = evaluation_of(model, X, y, groups, by)
    return classifier_page(Subject(model, evaluation, Layout(notices=tuple(notices))), command)


def _require_classifier(model: Any) -> None:
    name = type(model).__name__
    require_fitted(model)
    if not (hasattr(model, "predict") and hasattr(model, "classes_")):
        raise InputError(
            f"A report is about a fitted classifier or a fit from logit, not a {name}. "
            "Call write_report(model, path)."
        )
