"""`observe`, which gives the figures that a certificate does not cover."""

from typing import Any

from riskbound.certification.evidence.evaluation import Evaluation
from riskbound.certification.evidence.observed import observed
from riskbound.certification.evidence.segments import By
from riskbound.certification.explaining.reasons import event_of
from riskbound.design.parts import is_partitioned
from riskbound.runtime.errors import InputError


def observe(
    fitted: Any, X: Any = None, y: Any = None, *, by: Any = None, groups: Any = None
) -> dict[str, Any]:
    """The AUC, Gini, KS, deciles, cut-offs, calibration and rates by segment of a classifier.

    They are the report's tables as plain lists and dicts, and none of them is certified.

    Parameters
    ----------
    fitted : CertifiedClassifier, or any other fitted classifier
    X, y : optional
        Labelled rows. By default, those that a `CertifiedClassifier` held out.
    by : str, list of str, mapping or table, optional
        The columns of X whose levels or bands are the segments, or other columns with their names.
    groups : array, optional
        Which of the rows belong together, as in `certify`. One row of each is counted.
    """
    evaluation, own = evaluation_of(fitted, X, y, groups, by), getattr(fitted, "_evidence", None)
    if (evidence := evaluation.evidence(importance=False) if evaluation else own) is None:
        raise InputError(
            "Only a fitted CertifiedClassifier has held-out rows of its own. Give X and y."
        )
    return observed(evidence, event_of(fitted, evidence))


def evaluation_of(fitted: Any, X: Any, y: Any, groups: Any, by: Any) -> Evaluation | None:
    """None if no rows are given."""
    if (X is None) != (y is None):
        raise InputError("Give both X and y to report on new rows, or neither.")
    if X is None:
        if by is not None or groups is not None:
            raise InputError(
                f"{'groups' if by is None else 'by'} is about the rows X and y, and a model keeps "
                "none. Give new rows here, or give that argument to fit."
            )
        return None
    if is_partitioned(X):
        raise InputError("These figures need the rows in memory. Give a random sample of them.")
    return Evaluation.of(fitted, X, y, groups, by=By.of(by, X))
