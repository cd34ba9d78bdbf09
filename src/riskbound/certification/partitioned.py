"""The hold-out certificate for rows in partitions. Only counts and bounded samples come back."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from riskbound.basis.transformer import Basis
from riskbound.certification.certificate import Certificate, Mistakes
from riskbound.certification.costs import Costs, Thresholded
from riskbound.certification.defaults import Request
from riskbound.certification.evidence import Evidence
from riskbound.certification.fingerprint import Fingerprint, Hashes, hash_rows, remembers_rows
from riskbound.certification.holdout import compare, holdout_certificate
from riskbound.certification.methods import least_bound
from riskbound.certification.partitioned_defaults import partitioned_plan
from riskbound.certification.partitioned_split import Side, split_parts
from riskbound.certification.plan import Plan
from riskbound.certification.rows import as_labels, weight_arguments
from riskbound.certification.search import Search, as_seconds
from riskbound.certification.task import Outcome
from riskbound.certification.trials import Bench, Trial, assembled
from riskbound.certification.wrappers import has_preprocessing, last_step
from riskbound.design.partitioned import classes_of
from riskbound.design.parts import Parts, refuse_partitions
from riskbound.design.pieces import by_rows
from riskbound.models.lda import LinearDiscriminantAnalysis
from riskbound.models.least_squares_classifier import LeastSquaresClassifier
from riskbound.models.linear_svc import LinearSVC
from riskbound.models.logistic import LogisticRegression
from riskbound.models.series import Series
from riskbound.runtime.arrays import Ints
from riskbound.runtime.catching import catching
from riskbound.runtime.errors import InputError
from riskbound.runtime.progress import listening, stage
from riskbound.tables.encoder import TableEncoder, first_step
from riskbound.tables.surprises import Surprises

SAMPLED_ROWS = 20_000  # For a report's curves, and for a cost threshold that needs scores.
_SAMPLED_HASHES = 2**20
_STAGES = 10  # Of the progress bar: the split, the plan, the search in seven, and the evidence.
_MODELS = (LogisticRegression, LinearSVC, LinearDiscriminantAnalysis, LeastSquaresClassifier)

Pairs = Counter[tuple[Any, Any]]  # Rows, by true label and prediction.


class Searched(NamedTuple):
    outcome: Outcome
    classes: list[Any]
    n_rows: int
    n_fitted: int
    fingerprint: Fingerprint
    evidence: Evidence


def search_parts(
    settings: Any,
    X: Any,
    y: Any,
    weights: Any,
    seed: int,
    importance: bool,
    check_classes: Callable[[list[Any], list[Any]], None],
) -> Searched:
    """What `CertifiedClassifier`, whose `settings` these are, needs to keep."""
    end, preprocessing = time.monotonic() + as_seconds(settings.budget), settings._preprocessing()
    if preprocessing is None:
        plan = Plan(settings.estimator, settings.param_grid, settings.prior)
    for model in plan.models if preprocessing is None else [preprocessing]:
        _require_distributed(model, X)
    with stage(0, _STAGES):
        training, held_out = split_parts(X, y, weights, settings.holdout, seed)
    classes = classes_of(np.array([*training.class_rows, *held_out.class_rows], object))[0].tolist()
    check_classes(classes, [label for label in classes if label not in training.class_rows])
    costs = None if settings.cost is None else Costs.of(settings.cost, settings.positive, classes)
    if preprocessing is not None:
        request = Request(preprocessing, settings.family, settings.probability, seed, costs)
        with stage(1, _STAGES):
            plan = partitioned_plan(request, training.rows)
    bench = _PartitionedBench(plan, training, held_out, costs, classes, weights is not None)
    search, confidence = partial(Search, end=end, bench=bench, spread=False), settings.confidence
    with stage(2, _STAGES, span=_STAGES - 3):
        outcome = least_bound(
            plan, bench.trial, search, bench.by_class, classes, costs, float(confidence)
        )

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
    )


def certify_parts(fitted: Any, X: Any, y: Any, confidence: float) -> Certificate:
    parts = Parts.of(X)
    labels = parts.beside(y, "y")
    pairs: Pairs = parts.map(partial(_pairs, fitted.predict), labels).fold()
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
        fitted = fitted.best_estimator_
    errors, rows = (
        np.bincount(truth, n, len(classes)).astype(int) for n in (counts * wrong, counts)
    )
    return holdout_certificate(fitted, errors, rows, classes, confidence=confidence)


def _require_distributed(model: Any, X: Any) -> None:
    if type(model) is Pipeline:
        for _, step in model.steps:
            _require_distributed(step, X)
    elif model not in (None, "passthrough") and not isinstance(
        model, (TableEncoder, Basis, *_MODELS)
    ):
        refuse_partitions(model, X)


class _Prepared:
    """Both sides as the last step takes them, held by the workers if they have room."""

    def __init__(self, candidate: Any, training: Side, held_out: Side) -> None:
        self.head = candidate[:-1] if has_preprocessing(candidate) else None
        with catching() as self.notices, listening(None):
            if self.head is not None:
                self.head.fit_transform(*training.rows.split(3)[:2])
        encode = partial(_encoded, self.head)
        sides = [side.rows.map(encode, same_rows=True) for side in (training, held_out)]
        n_bytes = sides[0].first(_bytes_a_row) * (training.n_rows + held_out.n_rows)
        self.training, self.held_out = (side.kept(n_bytes) for side in sides)

    @cached_property
    def sample(self) -> tuple[Any, ...]:
        return self.training.sample(SAMPLED_ROWS)


class _PartitionedBench(Bench):
    def __init__(
        self,
        plan: Plan,
        training: Side,
        held_out: Side,
        costs: Costs | None,
        classes: list[Any],
        is_weighted: bool,
    ) -> None:
        self._plan, self._sides, self._is_weighted = plan, (training, held_out), is_weighted
        self.costs, self.classes, self.is_costly = costs, classes, True
        self.starts, self._group = {}, -1
        self.confusions: dict[int, Ints] = {}  # A row for each true class.

    def trial(self, index: int) -> Trial:
        if self._group != self._plan.preprocessing[index]:
            self._ready = _Prepared(self._plan.fresh(index), *self._sides)
            self._group = self._plan.preprocessing[index]
        prepared, model, parent = self._ready, self._plan.fresh(index), self.parent(index)
        rows: list[Any] = prepared.training.split(3)
        last, (X, y, weights) = last_step(model), rows
        arguments = weight_arguments(last, weights if self._is_weighted else None)
        start = None if parent is None else self.starts.get(parent)
        self.starts[index] = Series(X, y, []).fit(last, start, arguments)
        if self.costs is not None:
            X, y, weights = prepared.sample
            wrapper = Thresholded(clone(last), self.costs)
            last = wrapper.adopt(last, X, y, weight_arguments(last, weights))
        model = assembled(model, prepared.head, last)
        X, y, _ = prepared.held_out.split(3)
        confusion = self.confusions[index] = np.zeros((len(self.classes),) * 2, np.int64)
        for pair, count in X.map(partial(_pairs, last.predict), y).fold().items():
            confusion[tuple(map(self.classes.index, pair))] = count
        wrong: Any = Mistakes(int(confusion.sum() - confusion.trace()), int(confusion.sum()))
        trial = Trial(index, model=model, wrong=wrong, notices=list(prepared.notices))
        trial.mean_loss = wrong.mean()
        if self.costs is not None:
            trial.mean_loss = self.costs.details(*self.by_class(trial), self.classes)["mean_cost"]
        return trial

    def by_class(self, trial: Trial) -> tuple[Ints, Ints]:
        """The errors and the rows."""
        rows = self.confusions[trial.index].sum(axis=1)
        return rows - self.confusions[trial.index].diagonal(), rows


def _encoded(head: Any, rows: tuple[Any, ...]) -> tuple[Any, ...]:
    # Rare levels land on either side by chance, and the bound accounts for them.
    with Surprises().watching():
        return rows if head is None else (by_rows(head.transform(rows[0])), *rows[1:])


def _bytes_a_row(rows: tuple[Any, ...]) -> float:
    X = rows[0]
    return 16 + (12 * X.nnz / X.shape[0] if sparse.issparse(X) else 8 * X.shape[1])


def _pairs(predict: Callable[[Any], Any], X: Any, y: np.ndarray) -> Pairs:
    predicted = np.asarray(predict(X))
    if predicted.shape not in ((len(y),), (len(y), 1)):
        raise InputError(f"predict must return one label a row, not the shape {predicted.shape}.")
    (labels, truth), (outputs, codes) = (
        classes_of(as_labels(y, len(y))),
        classes_of(predicted.ravel()),
    )
    counts = np.bincount(truth * len(outputs) + codes)
    labels, outputs = labels.tolist(), outputs.tolist()
    return Counter(
        {
            (labels[at // len(outputs)], outputs[at % len(outputs)]): int(counts[at])
            for at in np.flatnonzero(counts)
        }
    )


def _positions(classes: list[Any], y: np.ndarray) -> Ints:
    labels, codes = classes_of(y)
    return np.array([classes.index(label) for label in labels.tolist()])[codes]


def _hashes(model: Any, classes: list[Any], side: Side) -> Parts:
    X, y, _ = side.rows.split(3)
    return X.map(partial(_hashed, model, {label: at for at, label in enumerate(classes)}), y)


def _hashed(model: Any, codes: dict[Any, int], X: Any, y: np.ndarray) -> Hashes:
    """As `hash_inputs` does it, but with no change to the warnings of a worker's other threads."""
    if isinstance(first := first_step(model), TableEncoder):
        X = first._transform_quietly(X)
    return hash_rows(X, np.array(list(codes.values()))[_positions(list(codes), y)])
