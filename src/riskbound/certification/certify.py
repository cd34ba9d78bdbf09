"""`certify`, which gives a certificate to a fitted classifier."""

from typing import Any

from riskbound.certification.certificate import (
    Certificate,
    check_share,
)
from riskbound.certification.evidence.marks import mark, require_predict
from riskbound.design.parts import is_partitioned
from riskbound.runtime.errors import InputError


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
        from riskbound.certification.fitting.partitioned import certify_parts

        require_predict(fitted)
        if groups is not None:
            raise InputError("Groups need the rows in memory. Give one random row of each group.")
        return certify_parts(fitted, X, y, confidence, independent)
    marks = mark(fitted, X, y)
    return marks.certificate(confidence, marks.dependence(groups, independent))
