"""`CertifiedClassifier`'s search of rows in memory: check them, split them, and run the method."""

import time
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils import indexable

from riskbound.certification import methods, theorems
from riskbound.certification.costs import Costs
from riskbound.certification.defaults import Request, default_plan
from riskbound.certification.evidence import Evidence
from riskbound.certification.fingerprint import Fingerprint, hash_inputs
from riskbound.certification.groups import Groups
from riskbound.certification.plan import Plan
from riskbound.certification.rows import as_labels, count_rows, split_rows, take_columns, take_rows
from riskbound.certification.search import as_seconds
from riskbound.certification.task import Outcome, Searched, Task, check_classes
from riskbound.certification.wrappers import takes_kernel
from riskbound.models.inputs import read_labels
from riskbound.runtime.arrays import Floats, Ints
from riskbound.runtime.errors import InputError

_MOST_EVIDENCE_ROWS = 20_000


def search_rows(
    settings: Any,
    X: Any,
    y: Any,
    weights: Any,
    groups: Any,
    unlabelled: Any,
    seed: int,
    importance: bool,
) -> Searched:
    """What `CertifiedClassifier`, whose `settings` these are, needs to keep."""
    task = _task(settings, X, y, weights, groups, seed)
    n_rows, is_holdout = len(task.y), settings.method == "holdout"
    if task.groups is None:
        training, held_out = split_rows(n_rows, settings.holdout, seed)
    else:
        training, held_out = task.groups.split(settings.holdout, seed)
    outcome = _run_method(settings, task, training, held_out, unlabelled)

    model, fitted_on = outcome.winner.model, training if is_holdout else np.arange(n_rows)
    kernel_columns = fitted_on if takes_kernel(model) else None
    X = task.X if kernel_columns is None else take_columns(task.X, kernel_columns)
    hashes = hash_inputs(model, X, task.truth)
    shown = held_out if is_holdout else fitted_on[:: 1 + n_rows // _MOST_EVIDENCE_ROWS]
    evidence = Evidence.of(
        model,
        take_rows(X, shown),
        task.truth[shown],
        task.classes,
        held_out=is_holdout,
        importance=importance,
    )
    return Searched(
        outcome,
        task.classes,
        n_rows,
        len(fitted_on),
        Fingerprint.of(hashes[training], np.delete(hashes, training)),
        evidence,
        None if task.groups is None else task.groups.hashes(),
        kernel_columns,
    )


def _task(settings: Any, X: Any, y: Any, weights: Any, groups: Any, seed: int) -> Task:
    (X,) = indexable(X)
    y = as_labels(y, count_rows(X))
    labels, truth = read_labels(y)
    check_classes(classes := labels.tolist(), [])
    costs = None if settings.cost is None else Costs.of(settings.cost, settings.positive, classes)
    request = Request(settings._preprocessing(), settings.family, settings.probability, seed, costs)
    return Task(
        X,
        y,
        _as_weights(weights, len(y)),
        classes,
        truth,
        Groups.of(groups, len(y)),
        costs,
        float(settings.confidence),
        seed,
        end=time.monotonic() + as_seconds(settings.budget),
        plan_from=partial(_plan, settings, request, X, y),
    )


def _as_weights(sample_weight: Any, n_rows: int) -> Floats | None:
    if sample_weight is None:
        return None
    weights = np.asarray(sample_weight, dtype=np.float64)
    if weights.shape != (n_rows,):
        raise InputError(f"X has {n_rows} rows, but sample_weight has the shape {weights.shape}.")
    return weights


def _plan(settings: Any, request: Request, X: Any, y: np.ndarray, rows: Ints) -> Plan:
    if request.preprocessing is None:
        return Plan(settings.estimator, settings.param_grid, settings.prior)
    seen = take_rows(X, rows), y[rows]
    if settings.method in theorems.METHODS:
        return theorems.default_plan(settings.method, request, *seen, len(y) - len(rows))
    return default_plan(request, *seen)


def _run_method(
    settings: Any, task: Task, training: Ints, held_out: Ints, unlabelled: Any
) -> Outcome:
    if settings.method == "none":
        return methods.by_cross_validation(task)
    if settings.method in theorems.METHODS:
        default = 0 if settings._preprocessing() is None else theorems.DEFAULT_SET_ASIDE
        share = default if settings.set_aside is None else settings.set_aside
        aside = split_rows(len(task.y), share, task.seed)[1] if share else training[:0]
        return methods.by_theorem(task, settings.method, aside)
    absent = np.delete(np.array(task.classes, dtype=object), task.truth[training])
    check_classes(task.classes, absent.tolist())
    if settings.method == "disagreement":
        return methods.by_disagreement(task, training, held_out, unlabelled)
    return methods.by_holdout(task, training, held_out)
