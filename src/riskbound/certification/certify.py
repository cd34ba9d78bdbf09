"""`certify`, which gives a certificate to a fitted classifier."""

from functools import partial
from typing import Any

import numpy as np

from riskbound.certification.bounds.holdout import certify_counts
from riskbound.certification.certificate import Certificate, check_share
from riskbound.certification.data.counts import Count
from riskbound.certification.data.fingerprint import remembers_rows
from riskbound.certification.data.partitions import hash_parts, labelled_parts
from riskbound.certification.data.survey import survey_parts
from riskbound.certification.evidence.marks import compare, mark, require_predict
from riskbound.certification.search.splits import SAMPLED_ROWS, Pairs, count_pairs
from riskbound.certification.wrappers.lookup import encoder_of
from riskbound.design.parts import Parts, is_partitioned
from riskbound.runtime.errors import InputError

_SAMPLED_HASHES = 2**20


def certify(
    fitted: Any,
    X: Any,
    y: Any,
    *,
    confidence: float = 0.95,
    groups: Any = None,
    independent: bool = False,
) -> Certificate:
    """Bound the error rate of any fitted classifier, from rows that it has never seen.

    `fitted` needs only a `predict` that returns labels. The rows must have had no part in fitting,
    preprocessing or choosing it. A `CertifiedClassifier` remembers its rows, and they are refused.
    With `groups`, one random row of each group is counted. Copied rows, an identifier that repeats
    and an order in time are allowed for, unless the rows are declared `independent`.
    """
    check_share("confidence", confidence, 0.95)
    if is_partitioned(X):
        require_predict(fitted)
        if groups is not None:
            raise InputError("Groups need the rows in memory. Give one random row of each group.")
        return _certify_parts(fitted, X, y, confidence, independent)
    marks = mark(fitted, X, y)
    return marks.certificate(confidence, marks.dependence(groups, independent))


def _certify_parts(
    fitted: Any, X: Any, y: Any, confidence: float, independent: bool
) -> Certificate:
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
        hashes = hash_parts(fitted.best_estimator_, codes, parts, labels)
        fitted._fingerprint.refuse_seen(hashes.sample(_SAMPLED_HASHES))
        fitted._refuse_relabelled(parts.sample(SAMPLED_ROWS // 2))
        fitted, independent = fitted.best_estimator_, independent or fitted.independent
    survey_parts(labelled_parts(X, y, None), encoder_of(fitted), None, independent)
    errors, rows = (
        np.bincount(truth, n, len(classes)).astype(int) for n in (counts * wrong, counts)
    )
    return certify_counts(fitted, [Count(errors, rows)], classes, confidence)
