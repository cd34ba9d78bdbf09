"""`CertifiedClassifier`'s search of rows in memory: check them, split them, and run the method."""

import math
import time
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import indexable

from riskbound.basis.curves import FEWEST_ROWS
from riskbound.certification.bounds import theorems
from riskbound.certification.catalogue import FLEXIBLE, HOLDING_OUT, THEOREMS
from riskbound.certification.data.dependence import OVERRIDE, Dependence, Holdout, report_times
from riskbound.certification.data.fingerprint import Fingerprint, hash_inputs
from riskbound.certification.data.groups import Groups
from riskbound.certification.data.rows import (
    Labelled,
    as_labels,
    count_rows,
    take_columns,
    take_rows,
)
from riskbound.certification.evidence.evidence import Evidence
from riskbound.certification.evidence.outputs import Outputs
from riskbound.certification.evidence.score_bounds import with_score_bounds
from riskbound.certification.evidence.segments import By
from riskbound.certification.explaining.profile import PROFILED_ROWS, summaries
from riskbound.certification.fitting import methods
from riskbound.certification.fitting.operating import explaining_refusals, operate_rows
from riskbound.certification.fitting.task import Outcome, Searched, Task, check_classes
from riskbound.certification.wrappers.lookup import encoder_of, takes_kernel
from riskbound.models.inputs import read_labels
from riskbound.runtime.arrays import Floats, Ints
from riskbound.runtime.errors import InputError
from riskbound.runtime.nesting import first_step
from riskbound.runtime.notices import listed, notify, recording

_MOST_EVIDENCE_ROWS = 20_000


def search_rows(
    settings: Any,
    X: Any,
    y: Any,
    weights: Any,
    groups: Any,
    times: Any,
    unlabelled: Any,
    seed: int,
    importance: bool,
    by: Any,
) -> Searched:
    """What `CertifiedClassifier`, whose `settings` these are, needs to keep."""
    rows, classes = _labelled(X, y, weights)
    segments = By.of(by, rows.X)
    task = Task.of(settings, classes, seed, time.monotonic())
    groups = Groups.of(groups, len(rows.y))
    encoder, independent = encoder_of(clone(settings._given_estimator())), settings.independent
    dependence = Dependence.of(rows.X, rows.truth, encoder, seed, groups, times, independent)
    groups = dependence.groups
    unused = groups.column if groups and groups.is_identifier and encoder else None
    if unused is not None:
        task = replace(task, settings=_without(settings, unused))
    with recording() as findings:
        _report(dependence, settings.method, unused, was_told_times=times is not None)
        used, ties, split = _divide(task, rows.truth, dependence)
    taken = rows if len(used) == len(rows.y) else rows.take(used)
    # A group's rows are alike, so five of them could show one person.
    trained = split.training if ties.groups is None else ties.groups.codes[split.training]
    group_size = math.ceil(len(trained) / len(np.unique(trained)))
    task = replace(task, rows_in_memory=len(used), rows_per_centre=FEWEST_ROWS * group_size)
    with recording() as advice:
        outcome = _run_method(task, taken, ties, split, unlabelled)
    findings += advice

    model, is_holdout = outcome.winner.model, settings.method == "holdout"
    if unused is not None and (encoder := encoder_of(model)):
        encoder.dropped_[unused] = "identifier"
    fitted_on, shown = used, used[:: 1 + len(used) // _MOST_EVIDENCE_ROWS]
    if (certificate := outcome.certificate) and is_holdout:
        fitted_on, n_counted = split.training, certificate.rows
        shown = max(split.tests, key=lambda test: len(test) == n_counted)
    kernel_columns = fitted_on if takes_kernel(model) else None
    X = rows.X if kernel_columns is None else take_columns(rows.X, kernel_columns)
    X_shown, truth = take_rows(X, shown), rows.truth[shown]
    outputs = Outputs(model, X_shown, classes)
    segments = replace(segments, subjects=dependence.subjects).take(shown)
    evidence = Evidence.of_outputs(outputs, truth, is_holdout, importance, segments)
    if certificate and is_holdout:
        others = [test for test in split.tests if test is not shown]
        tests = [(Outputs(model, take_rows(X, at), classes), rows.truth[at]) for at in others]
        certificate = with_score_bounds(certificate, [(outputs, truth), *tests], split.is_series)
    if certificate:
        outcome = replace(outcome, certificate=dependence.scoped(certificate, shown))
    hashes = hash_inputs(model, X, rows.truth)
    is_known = dependence.exchangeable(used[split.training])
    seen = Fingerprint.of(hashes[is_known], hashes[~is_known])
    sizes = len(rows.y), len(fitted_on)
    profiled = dependence.order[np.isin(dependence.order, fitted_on)][:PROFILED_ROWS]
    kept = summaries(model, take_rows(X, profiled), X_shown)
    return Searched(
        outcome, classes, *sizes, seen, evidence, findings, *kept, groups, kernel_columns
    )


def _labelled(X: Any, y: Any, weights: Any) -> tuple[Labelled, list[Any]]:
    """The rows, checked, and their classes."""
    (X,) = indexable(X)
    y = as_labels(y, count_rows(X))
    labels, truth = read_labels(y)
    check_classes(classes := labels.tolist(), [])
    weights = _as_weights(weights, len(y))
    if weights is not None and len(weighted := np.unique(truth[weights != 0])) == 1:
        raise InputError(
            f"Only rows of the class {listed(labels[weighted])} have any weight. A classifier "
            "needs two classes."
        )
    return Labelled(X, y, weights, truth), classes


def _report(dependence: Dependence, method: str, unused: str | None, was_told_times: bool) -> None:
    """Say what was found to tie the rows together, and what is done about it."""
    groups, times = dependence.groups, dependence.times
    if method != "none":
        dependence.refuse_altered()
    if times is not None and not was_told_times:
        if method not in FLEXIBLE:
            raise InputError(
                f"The rows follow each other in time, by column {times.name!r}, and "
                f"method={method!r} needs independent rows. Use method='holdout'. {OVERRIDE}"
            )
        report_times(times)
    if groups is not None and groups.column is not None:
        done = "Whole groups are held out" if method in FLEXIBLE else "One row of each is used"
        done += ", and the column is not a feature" * (unused is not None)
        notify(
            f"{groups.finding()} {done}. To name other groups, give --group. If new rows will "
            f"share its values, name it with --categorical. {OVERRIDE}"
        )
    dependence.report_copies(
        "Copies share a fold." if method == "none" else "The bound allows for that."
    )


def _without(settings: Any, column: str) -> Any:
    """The settings, with a `TableEncoder` that drops this column too."""
    settings = copy(settings)
    settings.estimator = clone(settings._given_estimator())
    encoder = first_step(settings.estimator)
    dropped = [encoder.drop] if isinstance(encoder.drop, str) else list(encoder.drop or ())
    encoder.set_params(drop=[*dropped, column])
    return settings


def _divide(task: Task, truth: Ints, dependence: Dependence) -> tuple[Ints, Dependence, Holdout]:
    """The rows that the method gets, what ties them, and their split."""
    settings = task.settings
    used: Ints = np.arange(len(truth))
    if settings.method not in FLEXIBLE:  # These count every row that they get.
        used, dependence = dependence.one_of_each_group()
    split = dependence.split(settings.holdout)
    if settings.method in HOLDING_OUT:
        absent = np.delete(np.array(task.classes, object), truth[used[split.training]])
        check_classes(task.classes, absent.tolist())
    return used, dependence, split


def _as_weights(sample_weight: Any, n_rows: int) -> Floats | None:
    if sample_weight is None:
        return None
    weights = np.asarray(sample_weight, dtype=np.float64)
    if weights.shape != (n_rows,):
        raise InputError(f"X has {n_rows} rows, but sample_weight has the shape {weights.shape}.")
    return weights


def _run_method(
    task: Task, rows: Labelled, dependence: Dependence, split: Holdout, unlabelled: Any
) -> Outcome:
    settings = task.settings
    if settings.method == "none":
        return methods.by_cross_validation(task, rows, dependence)
    if settings.method in THEOREMS:
        default = 0 if settings._preprocessing() is None else theorems.DEFAULT_SET_ASIDE
        share = default if settings.set_aside is None else settings.set_aside
        aside = replace(dependence, originals=None).split(share).judged if share else np.arange(0)
        return methods.by_theorem(task, rows, aside, dependence.originals)
    if settings.method == "disagreement":
        return methods.by_disagreement(task, rows, dependence, split, unlabelled)
    if task.requirement is not None:
        with explaining_refusals(len(rows.y), dependence.groups):
            return operate_rows(task, rows, dependence, split)
    return methods.by_holdout(task, rows, dependence, split)
