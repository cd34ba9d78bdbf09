"""How a fit from `logit` does on rows that it has not seen, though it holds none out."""

from typing import Any

import numpy as np

from riskbound.certification.data.rows import as_labels
from riskbound.certification.evidence.evidence import Evidence
from riskbound.certification.evidence.marks import mark
from riskbound.formula.fit import LogitFit
from riskbound.inference.sample import Sample
from riskbound.inference.validation import log_probabilities, refitted
from riskbound.runtime.arrays import Floats, Ints, dense
from riskbound.runtime.threads import threads

FOLDS = 10
_MOST_COPIES = 5_000_000  # A frequency weight is unrolled into that many rows.


class _Likeliest:
    """The classifier whose input is the probability of each class."""

    def __init__(self, classes: list[Any]) -> None:
        self.classes_ = np.array(classes)

    def predict(self, chances: Floats) -> np.ndarray:
        return self.classes_[chances.argmax(axis=1)]

    def predict_proba(self, chances: Floats) -> Floats:
        return chances


def on_given_rows(fit: LogitFit, X: Any, y: Any) -> Evidence:
    fit._require_risks("a report on new rows")
    chances = fit.predict(X)
    chances = np.c_[1 - chances, chances] if chances.ndim == 1 else chances
    usable = ~np.isnan(chances).any(axis=1)  # `predict` has warned of the others.
    marks = mark(_Likeliest(fit.classes), chances[usable], as_labels(y, len(chances))[usable])
    return Evidence.of(
        marks.fitted, marks.X, marks.truth, marks.classes, held_out=True, importance=False
    )


def cross_validated(fit: LogitFit) -> Evidence | str:
    """Each observation as a refit without its fold predicts it; or else the reason why not."""
    if (whole := fit._estimate) is None:
        return "a saved fit keeps no rows"
    if not isinstance(sample := whole.sample, Sample):
        return "the rows are in partitions"
    if sample.sets is not None:
        return "a fit to matched sets gives no row a risk of its own"
    if not fit._whole_weights or sample.weights.sum() > max(_MOST_COPIES, len(sample.labels)):
        return "the weights are not whole numbers, or are too large to count as rows"
    rows = np.repeat(np.arange(len(sample.labels)), sample.weights.astype(np.int64))
    folds, chances = _folds(sample, rows), np.empty((len(rows), sample.n_classes))
    for fold in np.unique(folds):
        rest = sample.reweighted(
            np.bincount(rows[folds != fold], minlength=len(sample.labels)) * 1.0
        )
        if not rest.class_totals.all():
            return "a class is so rare that some refit would lack it"
        held_out = rows[folds == fold]
        offset = None if sample.offset is None else sample.offset[held_out]
        with threads():
            refit = refitted(whole, rest)
        log_chances = log_probabilities(refit, dense(sample.X[held_out]), offset)
        chances[folds == fold] = np.exp(log_chances).T
    truth = sample.labels[rows]
    return Evidence.of(
        _Likeliest(fit.classes), chances, truth, fit.classes, held_out=True, importance=False
    )


def _folds(sample: Sample, rows: Ints) -> Ints:
    """Clusters stay whole. Else each class is dealt out evenly, so that no refit's base rate
    runs against that of its fold."""
    rng = np.random.default_rng(0)
    if sample.clusters is not None:
        return rng.permutation(sample.clusters.max() + 1)[sample.clusters[rows]] % FOLDS
    order = np.lexsort((rng.random(len(rows)), sample.labels[rows]))
    return np.argsort(order) % FOLDS
