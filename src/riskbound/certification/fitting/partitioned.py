"""`CertifiedClassifier`'s search of rows in partitions. Only counts and samples come back."""

import time
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from riskbound.basis.transformer import Basis
from riskbound.certification.data.content import plain_columns
from riskbound.certification.data.dependence import Dependence, in_period, report_times
from riskbound.certification.data.fingerprint import Fingerprint
from riskbound.certification.data.partitions import (
    coded,
    hash_parts,
    labelled_parts,
    period_of,
    split_parts,
)
from riskbound.certification.data.rows import Labelled, take_rows
from riskbound.certification.data.survey import survey_parts
from riskbound.certification.evidence.evidence import Evidence
from riskbound.certification.evidence.outputs import Outputs
from riskbound.certification.evidence.score_bounds import with_score_bounds
from riskbound.certification.evidence.segments import By, names_in
from riskbound.certification.explaining.profile import PROFILED_ROWS, summaries
from riskbound.certification.fitting.choosing import Choice, choose
from riskbound.certification.fitting.methods import least_bound, one_test
from riskbound.certification.fitting.operating import (
    explaining_refusals,
    operate_parts,
    refuse_early,
)
from riskbound.certification.fitting.task import Outcome, Searched, Task, check_classes
from riskbound.certification.search.nystroem import partitioned_plan
from riskbound.certification.search.plan import Plan
from riskbound.certification.search.splits import SAMPLED_ROWS, PartitionedSplit
from riskbound.certification.wrappers.lookup import encoder_of
from riskbound.design.partitioned import classes_of
from riskbound.design.parts import Parts, refuse_partitions
from riskbound.models.lda import LinearDiscriminantAnalysis
from riskbound.models.least_squares_classifier import LeastSquaresClassifier
from riskbound.models.linear_svc import LinearSVC
from riskbound.models.logistic import LogisticRegression
from riskbound.runtime.nesting import walk
from riskbound.runtime.notices import recording
from riskbound.runtime.progress import listening, stage
from riskbound.tables.checks.chronology import Times, read_times
from riskbound.tables.encoder import TableEncoder
from riskbound.tables.schema_sample import sample_size

_STAGES = 10  # Of the progress bar: the split, the search in eight, and the evidence.
_MODELS = (LogisticRegression, LinearSVC, LinearDiscriminantAnalysis, LeastSquaresClassifier)


def search_parts(
    settings: Any, X: Any, y: Any, weights: Any, times: Any, seed: int, importance: bool, by: Any
) -> Searched:
    """What `CertifiedClassifier`, whose `settings` these are, needs to keep."""
    start = time.monotonic()
    _require_distributed(settings, X)
    with stage(0, _STAGES):
        rows = labelled_parts(X, y, weights)
        by = by if by is None else names_in(by)
        if by:
            By.of(by, rows.head()[0])  # A slip should show before the search.
        encoder = encoder_of(clone(settings._given_estimator()))
        survey = survey_parts(rows, encoder, times, settings.independent)
        (training, held_out), (trained, held) = split_parts(rows, settings.holdout, seed, survey)
        period = survey.times and period_of(held_out, survey.times)
    classes = classes_of(np.array([*trained, *held], object))[0].tolist()
    with recording() as findings:
        if period is not None and times is None:
            report_times(period)
        check_classes(classes, [label for label in classes if label not in trained])
    task = Task.of(settings, classes, seed, start)
    split = PartitionedSplit([training, held_out], classes, weights is not None)
    with explaining_refusals((trained + held).total()):
        if task.requirement is not None:
            refuse_early(task, list(trained), [np.array([held[label] for label in classes])])
        with stage(1, _STAGES, span=_STAGES - 2):
            outcome = _search(task, split, survey.times)
        if task.requirement is not None:
            with listening(None):
                outcome = operate_parts(task, outcome, training, held_out)
    if outcome.certificate and period:
        outcome = replace(outcome, certificate=in_period(outcome.certificate, period))

    model, codes = outcome.winner.model, {label: at for at, label in enumerate(classes)}
    X_shown, y_shown, _ = held_out.sample(SAMPLED_ROWS)
    outputs, truth = Outputs(model, X_shown, classes), coded(y_shown, codes)
    with listening(None):
        evidence = Evidence.of_outputs(outputs, truth, True, importance, By.of(by, X_shown))
    if not outputs.may_abstain:  # Or else the search's counts are of another rule.
        evidence = replace(evidence, confusion=sparse.csr_array(outcome.winner.confusion))
    if outcome.certificate and period is None:  # A sample of a series would hide its runs.
        certificate = with_score_bounds(outcome.certificate, [(outputs, truth)])
        outcome = replace(outcome, certificate=certificate)
    seen = Fingerprint.of(*(hash_parts(model, codes, *side.split(3)[:2]) for side in split.sides))
    sizes = (trained + held).total(), trained.total()
    X_profiled, y_profiled, _ = training.sample(PROFILED_ROWS)
    X_profiled = take_rows(X_profiled, np.random.default_rng(0).permutation(len(y_profiled)))
    kept = summaries(model, X_profiled, X_shown)
    return Searched(outcome, classes, *sizes, seen, evidence, findings, *kept)


def _search(task: Task, split: PartitionedSplit, times: Times | None) -> Outcome:
    """Validation needs many fits, so it has a sample. Only its winner passes over all the rows."""
    X, y, weights = split.sides[0].sample(_sample_size(split.sides[0]))
    built_in = partial(partitioned_plan, X=X, y=y)
    if task.settings._selection() == "bound":
        return least_bound(task, task.plan(built_in), split, distribute=False)
    if len(set(y.tolist())) < 2:  # The sample missed a very rare class, and can tell nothing.
        plan = task.plan(built_in)
        return one_test(task, Choice.of(plan, plan.order()[0], []), split)
    rows = Labelled(X, y, weights, coded(y, {label: at for at, label in enumerate(task.classes)}))
    times = times and read_times(plain_columns(X)[str(times.name)], times.order)
    ties = Dependence(np.random.default_rng(task.seed).permutation(len(y)), task.seed, None, times)
    with stage(0, 2):
        choice = choose(task, rows, ties, built_in)
    with stage(1, 2):
        return one_test(task, choice, split)


def _sample_size(rows: Parts) -> int:
    X = rows.head()[0]
    return SAMPLED_ROWS if sparse.issparse(X) else min(SAMPLED_ROWS, sample_size(X.shape[1]))


def _require_distributed(settings: Any, X: Any) -> None:
    """Refuse at once any step that would have to gather the rows."""
    models = [settings._preprocessing()]
    if models[0] is None:
        models = Plan(settings.estimator, settings.param_grid, settings.prior).models
    for step in (step for model in models for step in walk(model)):
        if type(step) is not Pipeline and not isinstance(step, (TableEncoder, Basis, *_MODELS)):
            refuse_partitions(step, X)
