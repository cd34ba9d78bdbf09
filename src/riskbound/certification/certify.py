"""`certify`, which gives a certificate to a fitted classifier, and `apply_threshold`."""

from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from riskbound.certification.bounds.holdout import certify_counts
from riskbound.certification.bounds.operating import operate, renew
from riskbound.certification.bounds.thresholds import (
    MOST_INNER_ROWS,
    NotShownError,
    Tests,
    refuse_few,
)
from riskbound.certification.certificate import Certificate, check_share
from riskbound.certification.data.counts import Count
from riskbound.certification.data.dependence import Dependence, in_period
from riskbound.certification.data.fingerprint import remembers_rows
from riskbound.certification.data.partitions import (
    coded,
    hash_parts,
    labelled_parts,
    period_of,
    split_parts,
)
from riskbound.certification.data.rows import as_labels, count_rows
from riskbound.certification.data.survey import survey_parts
from riskbound.certification.evidence.marks import Marks, compare, mark, mark_at, require_predict
from riskbound.certification.evidence.outputs import Outputs
from riskbound.certification.evidence.score_bounds import with_score_bounds
from riskbound.certification.rates import FLAGS, read_targets
from riskbound.certification.search.splits import (
    SAMPLED_ROWS,
    Pairs,
    count_labels,
    count_pairs,
    scored_parts,
)
from riskbound.certification.wrappers.lookup import encoder_of, operating_point, without_point
from riskbound.certification.wrappers.operating import OperatingPoint, Requirement, Scored
from riskbound.design.labels import distinct_labels
from riskbound.design.parts import Parts, is_partitioned
from riskbound.runtime.errors import InputError

_SAMPLED_HASHES = 2**20
_TESTED_SHARE = 0.85  # For Learn-then-Test. The other rows fix the thresholds and their order.


def certify(
    fitted: Any,
    X: Any,
    y: Any,
    *,
    confidence: float = 0.95,
    groups: Any = None,
    time: Any = None,
    independent: bool = False,
    require: dict[str, float] | None = None,
    positive: Any = None,
) -> Certificate:
    """Bound the error rate of any fitted classifier, from rows that it has never seen.

    `fitted` needs only a `predict` that returns labels. The rows must have had no part in fitting,
    preprocessing or choosing it. A `CertifiedClassifier` remembers its rows, and they are refused.
    With `groups`, one random row of each group is counted. With `time`, a column's name or a date
    or number for each row, the bound is for that period. Copied rows, an identifier that repeats
    and an order in time are looked for, unless the rows are declared `independent`. If `fitted`
    has `classes_` and gives scores or probabilities, the AUC and the Brier score are bounded too.

    `require` and `positive` are as in `CertifiedClassifier`, and need `predict_proba` or
    `decision_function`. The certificate is then for the model at the certificate's `threshold`,
    which `apply_threshold` returns. `fitted` itself is never changed.
    """
    check_share("confidence", confidence, 0.95)
    targets = {} if require is None else read_targets(require)
    if positive is not None and not targets.keys() & FLAGS:
        raise InputError("positive has a meaning only with a required recall, fpr or precision.")
    if is_partitioned(X):
        if groups is not None:
            raise InputError("Groups need the rows in memory. Give one random row of each group.")
        return _certify_parts(fitted, X, y, confidence, time, independent, targets, positive)
    if not targets:
        marks = mark(fitted, X, y)
        return marks.certificate(confidence, marks.dependence(groups, independent, time))
    y = as_labels(y, count_rows(X))
    point = _point(fitted, targets, positive, y)
    marks = mark_at(point, fitted, X, y)
    dependence = marks.dependence(groups, independent, time)
    try:
        return _operate(point, marks, dependence, confidence)
    except NotShownError as refusal:
        raise refusal.explained(len(y), dependence.groups) from None


def apply_threshold(fitted: Any, certificate: Certificate) -> Any:
    """The classifier that `certify(fitted, X, y, require=...)` certified.

    Its `predict` flags or abstains at the certificate's threshold, and with a required coverage it
    has `predict_set`. It keeps the certificate as `certificate_`. It wraps `fitted`, or the model
    inside a `CertifiedClassifier`, which is not copied and must not be fitted again.
    """
    if not isinstance(certificate, Certificate) or certificate.threshold is None:
        raise InputError("Give a certificate with a threshold, from certify(..., require=...).")
    details, classes = certificate.details, list(certificate.class_rows)
    asked = Requirement(details["require"], details.get("positive"))
    point = OperatingPoint.around(_scorer(fitted), asked, certificate.threshold, classes)
    is_alike = point.has_probabilities == (details["score"] == "probability")
    if not (is_alike and set(point.classes_.tolist()) <= set(classes)):
        raise InputError("The certificate is for another model, with other classes or scores.")
    point.certificate_ = certificate
    if (layout := getattr(fitted, "_layout", None)) is not None:
        point._layout = layout
    return point


def _scorer(fitted: Any) -> Any:
    """The model whose scores a new threshold is set on. It replaces any earlier one."""
    if not remembers_rows(fitted):
        return without_point(fitted)
    fitted = copy(fitted)
    fitted.best_estimator_ = without_point(fitted.best_estimator_)
    return fitted.best_estimator_ if fitted._kernel_columns is None else fitted


def _point(fitted: Any, targets: dict[str, float], positive: Any, y: np.ndarray) -> OperatingPoint:
    """A model that lists no classes is taken to score the labels in sorted order."""
    classes = np.asarray(fitted.classes_) if hasattr(fitted, "classes_") else distinct_labels(y)
    asked = Requirement.of(targets, positive, classes.tolist())
    model = without_point(fitted.best_estimator_ if remembers_rows(fitted) else fitted)
    return OperatingPoint.around(model, asked, classes=classes)


def _operate(
    point: OperatingPoint, marks: Marks, dependence: Dependence, confidence: float
) -> Certificate:
    assert marks.scored is not None
    findings, counted, inner = marks.check(dependence), marks.tests(dependence), None
    if not point.requirement.is_monotone:
        split, is_new = dependence.split(_TESTED_SHARE), marks.are_new(dependence)
        counted = tuple(test[is_new[test]] for test in split.tests)
        inner = marks.scored.take(split.training)
    for test in counted:
        class_rows = np.bincount(marks.truth[test], minlength=len(marks.classes))
        refuse_few(point.requirement, class_rows, marks.classes, confidence)
    tests = Tests.in_memory(marks.scored, counted, marks.classes, dependence.is_series)
    _, certificate = operate(point, tests, confidence, inner)
    outputs = [marks.outputs(at, point) for at in counted]
    certificate = with_score_bounds(certificate, outputs, dependence.is_series)
    return dependence.scoped(replace(certificate, findings=findings), counted[0])


def _certify_parts(
    fitted: Any,
    X: Any,
    y: Any,
    confidence: float,
    time: Any,
    independent: bool,
    targets: dict[str, float],
    positive: Any,
) -> Certificate:
    parts, point = Parts.of(X), operating_point(fitted)
    labels = parts.beside(y, "y")
    if targets or point:
        pairs: Pairs = labels.map(count_labels).fold()
    else:
        require_predict(fitted)
        pairs = parts.map(partial(count_pairs, fitted), labels).fold()
    true, predicted = (np.array(each) for each in zip(*pairs, strict=True))
    counts = np.array(list(pairs.values()))
    point = _point(fitted, targets, positive, true) if targets else point
    model = fitted if point is None or remembers_rows(fitted) else point
    classes, truth, wrong = compare(model, point.classes_[:1] if point else predicted, true, counts)
    codes = dict(zip(true.tolist(), truth.tolist(), strict=True))
    if remembers_rows(fitted):
        if fitted._groups is not None:
            raise InputError("The model was fitted on groups, which need the rows in memory.")
        hashes = hash_parts(fitted.best_estimator_, codes, parts, labels)
        fitted._fingerprint.refuse_seen(hashes.sample(_SAMPLED_HASHES))
        fitted._refuse_relabelled(parts.sample(SAMPLED_ROWS // 2))
        fitted, independent = fitted.best_estimator_, independent or fitted.independent
    rows = labelled_parts(X, y, None)
    survey = survey_parts(rows, encoder_of(fitted), time, independent)

    def completed(certificate: Certificate, tested: Parts) -> Certificate:
        if survey.times is not None:  # No bounds on the scores: a sample would hide its runs.
            return in_period(certificate, period_of(tested, survey.times))
        X_drawn, y_drawn, _ = tested.sample(SAMPLED_ROWS)
        outputs = Outputs(fitted if point is None else point, X_drawn, classes)
        return with_score_bounds(certificate, [(outputs, coded(y_drawn, codes))])

    if point is None:
        errors, sizes = (
            np.bincount(truth, n, len(classes)).astype(int) for n in (counts * wrong, counts)
        )
        return completed(certify_counts(fitted, [Count(errors, sizes)], classes, confidence), rows)

    def scored(side: Parts) -> Parts:
        return scored_parts(point, side, codes, classes)

    if not targets:
        return completed(renew(point, Tests([scored(rows)], classes), confidence), rows)
    inner = None
    if not point.requirement.is_monotone:
        (first, rows), _ = split_parts(rows, _TESTED_SHARE, 0, survey)
        inner = Scored(*scored(first).sample(MOST_INNER_ROWS))
    try:
        return completed(operate(point, Tests([scored(rows)], classes), confidence, inner)[1], rows)
    except NotShownError as refusal:
        raise refusal.explained(int(counts.sum())) from None
