"""What `evaluate` and `monitor` share: any saved model as a classifier, and a file's labels."""

from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from riskbound.certification.wrappers.formula import LogitClassifier
from riskbound.cli.logit_predictions import LogitScorer
from riskbound.cli.summary import Model
from riskbound.formula.fit import LogitFit
from riskbound.runtime.errors import InputError
from riskbound.tables.layout import Layout
from riskbound.tables.scoring import Batch
from riskbound.tables.unit_check import Columns, seen_by

_ONE_ROW_EACH = "Give a row for each observation, and name its column of classes with --target."


def open_classifier(saved: Any, path: Path) -> tuple[Model, Columns]:
    """Also the ranges by which a change of unit is found."""
    if isinstance(saved, LogitFit):
        return Model(LogitClassifier(saved)), cast("Columns", LogitScorer(saved, path).seen)
    return (opened := Model.of(saved, path)), seen_by(opened.estimator)


def layout_for(opened: Model, group: str | None) -> Layout:
    return replace(opened.layout, group=group) if group else opened.layout


def check_columns(opened: Model, batch: Batch, data: object, group: str | None) -> None:
    if group and batch.group_cells is None:
        raise InputError(
            f"{data} has no column {group!r} besides those that the model predicts from. "
            "Give --group the name of the column of groups."
        )
    if isinstance(opened.saved, LogitClassifier) and batch.kept.width and batch.labels is not None:
        raise InputError(
            f"In {data}, a row stands for as many as {batch.kept.columns[0]!r} says, and a bound "
            "counts rows. Give a row for each observation, without that column."
        )


def no_labels(opened: Model, data: object) -> InputError:
    if isinstance(opened.saved, LogitClassifier) and opened.layout.target is None:
        return InputError(
            f"The outcome of {opened.saved.fit.formula} is no column of classes. {_ONE_ROW_EACH}"
        )
    wanted = f"column {opened.layout.target!r}" if opened.layout.target else "clear column"
    return InputError(
        f"{data} has no {wanted} of labels. Name one with --target, or use `riskbound predict`."
    )
