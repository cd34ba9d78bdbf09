"""The built-in candidates that several theorems try."""

from collections.abc import Sequence
from typing import Any

from riskbound.certification.search.defaults import Request, machine_options, rounded
from riskbound.kernels.gamma import resolve_gamma
from riskbound.models.delta_rule import DeltaRuleClassifier
from riskbound.models.lda import LinearDiscriminantAnalysis
from riskbound.models.least_squares_classifier import LeastSquaresClassifier
from riskbound.models.linear_svc import LinearSVC
from riskbound.models.qda import QuadraticDiscriminantAnalysis
from riskbound.models.svc import SVC
from riskbound.runtime.arrays import Matrix

HYPERPLANES = ("logistic", "linear-svm", "lda", "least-squares", "delta-rule")
_UNTUNED = {
    "lda": LinearDiscriminantAnalysis,
    "qda": QuadraticDiscriminantAnalysis,
    "least-squares": LeastSquaresClassifier,
    "delta-rule": DeltaRuleClassifier,
}


def usual_models(family: str) -> list[Any]:
    if family == "linear-svm":
        return [LinearSVC(C=C) for C in (0.01, 0.1, 1.0)]
    return [_UNTUNED[family]()]


def rbf_machines(settings: Sequence[tuple[float, float]], request: Request, X: Matrix) -> list[Any]:
    """One for each pair of C, and gamma as a multiple of "scale"."""
    scale, options = resolve_gamma("scale", X), machine_options(request)
    return [SVC(C=C, gamma=rounded(k * scale), **options) for C, k in settings]
