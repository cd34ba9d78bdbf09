"""The hold-out certificate for rows in partitions. Only counts and bounded samples come back."""

import time
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from riskbound.basis.transformer import Basis
from riskbound.certification.bounds.holdout import Count, holdout_certificate
from riskbound.certification.certificate import Certificate
from riskbound.certification.data.dependence import in_period, report_times
from riskbound.certification.data.fingerprint import (
    Fingerprint,
    Hashes,
    hash_inputs,
    remembers_rows,
)
from riskbound.certification.data.partitioned_split import (
    Side,
    labelled_parts,
    period_of,
    split_parts,
)
from riskbound.certification.data.survey import survey_parts
from riskbound.certification.evidence.evidence import Evidence
from riskbound.certification.evidence.marks import compare
from riskbound.certification.fitting.methods import least_bound
from riskbound.certification.fitting.task import Searched, check_classes
from riskbound.certification.search.defaults import Request
from riskbound.certification.search.partitioned_defaults import partitioned_plan
from riskbound.certification.search.partitioned_trials import (
    SAMPLED_ROWS,
    Pairs,
    PartitionedBench,
    count_pairs,
)
from riskbound.certification.search.plan import Plan
from riskbound.certification.search.search import Search, as_seconds
from riskbound.certification.wrappers.costs import Costs
from riskbound.certification.wrappers.lookup import encoder_of
from riskbound.design.partitioned import classes_of
from riskbound.design.parts import Parts, refuse_partitions
from riskbound.models.lda import LinearDiscriminantAnalysis
from riskbound.models.least_squares_classifier import LeastSquaresClassifier
from riskbound.models.linear_svc import LinearSVC
from riskbound.models.logistic import LogisticRegression
from riskbound.runtime.arrays import Ints
from riskbound.runtime.errors import InputError
from riskbound.runtime.notices import recording
from riskbound.runtime.progress import listening, stage
from riskbound.tables.encoder import TableEncoder

_SAMPLED_HASHES = 2**20
_STAGES = 10  # Of the progress bar: the split, the plan, the search in seven, and the evidence.
_MODELS = (LogisticRegression, LinearSVC, LinearDiscriminantAnalysis, LeastSquaresClassifier)


def search_parts(
    settings: Any, X: Any, y: Any, weights: Any, times: Any, seed: int, importance: bool
) -> Searched:
    """What `CertifiedClassifier`, whose `settings` these are, needs to keep."""
    end, preprocessing = time.monotonic() + as_seconds(settings.budget), settings._preprocessing()
    if preprocessing is None:
        plan = Plan(settings.estimator, settings.param_grid, settings.prior)
    for model in plan.models if preprocessing is None else [preprocessing]:
        _require_distributed(model, X)
    with stage(0, _STAGES):
        rows, encoder = (
            labelled_parts(X, y, weights),
            encoder_of(clone(settings._given_estimator())),
        )
        survey = survey_parts(rows, encoder, times, settings.independent)
        training, held_out = split_parts(rows, settings.holdout, seed, survey)
        period = survey.times and period_of(held_out, survey.times)
    classes = classes_of(np.array([*training.class_rows, *held_out.class_rows], object))[0].tolist()
    with recording() as findings:
        if period is not None and times is None:
            report_times(period)
        check_classes(classes, [label for label in classes if label not in training.class_rows])
    costs = None if settings.cost is None else Costs.of(settings.cost, settings.positive, classes)
    if preprocessing is not None:
        request = Request(preprocessing, settings.family, settings.probability, seed, costs)
        with stage(1, _STAGES):
            plan = partitioned_plan(request, training.rows)
    bench = PartitionedBench(plan, training, held_out, costs, classes, weights is not None)
    search, confidence = partial(Search, end=end, bench=bench, spread=False), settings.confidence
    with stage(2, _STAGES, span=_STAGES - 3):
        outcome = least_bound(
            plan,
            bench.trial,
            search,
            lambda trial: [Count(*bench.by_class(trial))],
            classes,
            costs,
            float(confidence),
        )
    if outcome.certificate and period:
        outcome = replace(outcome, certificate=in_period(outcome.certificate, period))

    model, confusion = outcome.winner.model, bench.confusions[outcome.winner.index]
    hashes = [_hashes(model, classes, side) for side in (training, held_out)]
    X_judged, y_judged, _ = held_out.rows.sample(SAMPLED_ROWS)
    truth = _positions(classes, y_judged)
    with listening(None):
        evidence = Evidence.of(
            model, X_judged, truth, classes, held_out=True, importance=importance
        )
    return Searched(
        outcome,
        classes,
        training.n_rows + held_out.n_rows,
        training.n_rows,
        Fingerprint.of_parts(*hashes),
        replace(evidence, confusion=sparse.csr_array(confusion)),
        findings,
    )


def certify_parts(fitted: Any, X: Any, y: Any, confidence: float, independent: bool) -> Certificate:
    parts = Parts.of(X)
    labels = parts.beside(y, "y")
    pairs: Pairs = parts.map(partial(count_pairs, fitted), labels).fold()
    true, predicted = (np.array(each) for each in zip(*pairs, strict=True))
    counts = np.array(list(pairs.values()))
    classes, truth, wrong = compare(fitted, predicted, true, counts)
    if remembers_rows(fitted):
        if fitted._groups is not None:
            raise InputError("The model was fitted on groups, which need the rows in memory.")
        codes = dict(zip(true.tolist(), truth.tolist(), strict=True))
        hashes = parts.map(partial(_hashed, fitted.best_estimator_, codes), labels)
        fitted._fingerprint.refuse_seen(hashes.sample(_SAMPLED_HASHES))
        fitted._refuse_relabelled(parts.sample(SAMPLED_ROWS // 2))
        fitted, independent = fitted.best_estimator_, independent or fitted.independent
    survey_parts(labelled_parts(X, y, None), encoder_of(fitted), None, independent)
    errors, rows = (
        np.bincount(truth, n, len(classes)).astype(int) for n in (counts * wrong, counts)
    )
    return holdout_certificate(fitted, [Count(errors, rows)], classes, confidence=confidence)


def _require_distributed(model: Any, X: Any) -> None:
    if type(model) is Pipeline:
        for _, step in model.steps:
            _require_distributed(step, X)
    elif model not in (None, "passthrough") and not isinstance(
        model, (TableEncoder, Basis, *_MODELS)
    ):
        refuse_partitions(model, X)


def _positions(classes: list[Any], y: np.ndarray) -> Ints:
    labels, codes = classes_of(y)
    return np.array([classes.index(label) for label in labels.tolist()])[codes]


def _hashes(model: Any, classes: list[Any], side: Side) -> Parts:
    X, y, _ = side.rows.split(3)
    return X.map(partial(_hashed, model, {label: at for at, label in enumerate(classes)}), y)


def _hashed(model: Any, codes: dict[Any, int], X: Any, y: np.ndarray) -> Hashes:
    return hash_inputs(model, X, np.array(list(codes.values()))[_positions(list(codes), y)])
