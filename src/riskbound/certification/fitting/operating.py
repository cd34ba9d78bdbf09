"""Give the chosen model the threshold of a required rate, wherever the rows are."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from riskbound.certification.bounds.operating import operate
from riskbound.certification.bounds.thresholds import (
    MOST_INNER_ROWS,
    NotShownError,
    Tests,
    refuse_few,
)
from riskbound.certification.certificate import Certificate
from riskbound.certification.data.dependence import Dependence, Holdout
from riskbound.certification.data.groups import Groups
from riskbound.certification.data.rows import Labelled, take_columns
from riskbound.certification.fitting.methods import by_holdout
from riskbound.certification.fitting.task import Outcome, Task
from riskbound.certification.search.splits import scored_parts
from riskbound.certification.wrappers.lookup import takes_kernel, without_point
from riskbound.certification.wrappers.operating import OperatingPoint, Scored
from riskbound.design.parts import Parts
from riskbound.design.pieces import stack
from riskbound.runtime.arrays import Ints
from riskbound.runtime.catching import catching
from riskbound.runtime.errors import DataWarning, InputError
from riskbound.runtime.notices import listed
from riskbound.tables.drift import unwatched


@contextmanager
def explaining_refusals(n_rows: int, groups: Groups | None = None) -> Iterator[None]:
    try:
        yield
    except NotShownError as refusal:
        raise refusal.explained(n_rows, groups, ", a larger share held out") from None


def refuse_early(task: Task, trained: Sequence[Any], tests: Sequence[Ints]) -> None:
    """Before any search, from the classes that training has and each test's rows by class."""
    asked = task.requirement
    assert asked is not None
    for class_rows in tests:
        refuse_few(asked, class_rows, task.classes, task.confidence)
    if asked.positive is not None and asked.positive not in trained:
        raise InputError(
            f"Every row of {listed([asked.positive])} was held out, so no model can learn to flag "
            "it. Give more rows of it, or spread them over groups and times."
        )


def operate_rows(task: Task, rows: Labelled, dependence: Dependence, holdout: Holdout) -> Outcome:
    classes, judged = task.classes, holdout.judged
    trained = [classes[at] for at in np.unique(rows.truth[holdout.training])]
    counts = [np.bincount(rows.truth[test], minlength=len(classes)) for test in holdout.tests]
    refuse_early(task, trained, counts)
    outcome = by_holdout(task, rows, dependence, holdout)
    point, (X, _, _, truth) = _point(task, outcome), rows.take(judged)
    X = take_columns(X, holdout.training) if takes_kernel(point) else X
    with catching(DataWarning), unwatched():  # As when the errors were counted.
        scored = point.scored(X, truth, classes)
    places = [np.searchsorted(judged, test) for test in holdout.tests]
    tests = Tests.in_memory(scored, places, classes, holdout.is_series)
    inner = Scored(*stack(outcome.scored)) if outcome.scored else None
    return _with(outcome, *operate(point, tests, task.confidence, inner))


def operate_parts(task: Task, outcome: Outcome, training: Parts, held_out: Parts) -> Outcome:
    """The folds had a small sample. A linear model's own training rows serve better than they."""
    point, classes, inner = _point(task, outcome), task.classes, None
    codes = {label: at for at, label in enumerate(classes)}
    if not point.requirement.is_monotone:
        own = scored_parts(point, training, codes, classes)
        inner = Scored(*own.sample(MOST_INNER_ROWS))
    scored = scored_parts(point, held_out, codes, classes)
    point, certificate = operate(point, Tests([scored], classes), task.confidence, inner)
    if point.positive is not None:
        threshold, size = point.threshold, len(classes)
        pairs = scored.map(lambda rows: rows.truth * size + rows.predicted(threshold))
        counts = pairs.map(lambda each: np.bincount(each, minlength=size**2)).fold()
        outcome.winner.confusion = counts.reshape(size, size)
    return _with(outcome, point, certificate)


def _point(task: Task, outcome: Outcome) -> OperatingPoint:
    assert task.requirement is not None
    return OperatingPoint.around(without_point(outcome.winner.model), task.requirement)


def _with(outcome: Outcome, point: OperatingPoint, certificate: Certificate) -> Outcome:
    return replace(outcome, winner=replace(outcome.winner, model=point), certificate=certificate)
