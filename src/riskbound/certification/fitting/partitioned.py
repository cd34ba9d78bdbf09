"""`CertifiedClassifier`'s search of rows in partitions. Only counts and samples come back."""

import time
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from riskbound.basis.transformer import Basis
from riskbound.certification.data.dependence import in_period, report_times
from riskbound.certification.data.fingerprint import Fingerprint
from riskbound.certification.data.partitions import (
    coded,
    hash_parts,
    labelled_parts,
    period_of,
    split_parts,
)
from riskbound.certification.data.survey import survey_parts
from riskbound.certification.evidence.evidence import Evidence
from riskbound.certification.fitting.methods import least_bound
from riskbound.certification.fitting.task import Searched, Task, check_classes
from riskbound.certification.search.nystroem import partitioned_plan
from riskbound.certification.search.plan import Plan
from riskbound.certification.search.splits import SAMPLED_ROWS, PartitionedSplit
from riskbound.certification.wrappers.lookup import encoder_of
from riskbound.design.partitioned import classes_of
from riskbound.design.parts import refuse_partitions
from riskbound.models.lda import LinearDiscriminantAnalysis
from riskbound.models.least_squares_classifier import LeastSquaresClassifier
from riskbound.models.linear_svc import LinearSVC
from riskbound.models.logistic import LogisticRegression
from riskbound.runtime.nesting import walk
from riskbound.runtime.notices import recording
from riskbound.runtime.progress import listening, stage
from riskbound.tables.encoder import TableEncoder

_STAGES = 10  # Of the progress bar: the split, the plan, the search in seven, and the evidence.
_MODELS = (LogisticRegression, LinearSVC, LinearDiscriminantAnalysis, LeastSquaresClassifier)


def search_parts(
    settings: Any, X: Any, y: Any, weights: Any, times: Any, seed: int, importance: bool
) -> Searched:
    """What `CertifiedClassifier`, whose `settings` these are, needs to keep."""
    start = time.monotonic()
    _require_distributed(settings, X)
    with stage(0, _STAGES):
        rows = labelled_parts(X, y, weights)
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
    with stage(1, _STAGES):
        plan = task.plan(lambda request: partitioned_plan(request, training))
    split = PartitionedSplit([training, held_out], classes, weights is not None)
    with stage(2, _STAGES, span=_STAGES - 3):
        outcome = least_bound(task, plan, split, distribute=False)
    if outcome.certificate and period:
        outcome = replace(outcome, certificate=in_period(outcome.certificate, period))

    model, codes = outcome.winner.model, {label: at for at, label in enumerate(classes)}
    X_shown, y_shown, _ = held_out.sample(SAMPLED_ROWS)
    with listening(None):
        evidence = Evidence.of(model, X_shown, coded(y_shown, codes), classes, True, importance)
    evidence = replace(evidence, confusion=sparse.csr_array(outcome.winner.confusion))
    seen = Fingerprint.of(*(hash_parts(model, codes, *side.split(3)[:2]) for side in split.sides))
    sizes = (trained + held).total(), trained.total()
    return Searched(outcome, classes, *sizes, seen, evidence, findings)


def _require_distributed(settings: Any, X: Any) -> None:
    """Refuse at once any step that would have to gather the rows."""
    models = [settings._preprocessing()]
    if models[0] is None:
        models = Plan(settings.estimator, settings.param_grid, settings.prior).models
    for step in (step for model in models for step in walk(model)):
        if type(step) is not Pipeline and not isinstance(step, (TableEncoder, Basis, *_MODELS)):
            refuse_partitions(step, X)
