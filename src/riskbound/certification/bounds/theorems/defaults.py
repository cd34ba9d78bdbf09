"""The candidates that each theorem tries on an ordinary table when the user names none."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import check_array

from riskbound.certification.bounds.theorems.pipelines import fit_aside
from riskbound.certification.bounds.theorems.proof import refusal
from riskbound.certification.data.rows import count_rows
from riskbound.certification.search.defaults import Request, machine_options, rounded
from riskbound.certification.search.plan import Plan
from riskbound.kernels.gamma import resolve_gamma
from riskbound.models.delta_rule import DeltaRuleClassifier
from riskbound.models.lda import LinearDiscriminantAnalysis
from riskbound.models.least_squares_classifier import LeastSquaresClassifier
from riskbound.models.linear_svc import LinearSVC
from riskbound.models.logistic import LogisticRegression
from riskbound.models.qda import QuadraticDiscriminantAnalysis
from riskbound.models.svc import SVC
from riskbound.runtime.arrays import Matrix
from riskbound.runtime.catching import catching
from riskbound.runtime.errors import DataWarning, InputError
from riskbound.runtime.notices import counted
from riskbound.theory.growth import vc_dimension

# The model still trains on these rows, so the price is only in the bound's count: its slack grows
# by about a tenth.
DEFAULT_SET_ASIDE = 0.15

_HYPERPLANES = ("logistic", "linear-svm", "lda", "least-squares", "delta-rule")
_FAMILIES = {
    "vc": (*_HYPERPLANES, "qda"),
    "occam": _HYPERPLANES,
    "compression": ("svm", "linear-svm"),
    "pac-bayes": (*_HYPERPLANES, "svm"),
}
_AUTO = {
    "vc": ("logistic", "polynomial"),
    "occam": ("logistic",),
    "compression": ("svm",),
    "pac-bayes": ("logistic", "svm"),
}
_WHY_NOT = {
    "vc": "needs a finite VC dimension, which an RBF kernel lacks",
    "occam": "rounds the weights of a linear model",
    "compression": "needs the hinge loss of a support vector machine",
    "pac-bayes": "needs a hyperplane in a space with an inner product",
}
_UNTUNED = {
    "lda": LinearDiscriminantAnalysis,
    "qda": QuadraticDiscriminantAnalysis,
    "least-squares": LeastSquaresClassifier,
    "delta-rule": DeltaRuleClassifier,
}
_ROWS_PER_DIMENSION = 20  # With fewer, the VC bound is above 25% even for a perfect fit.
# (C, gamma as a multiple of "scale"). A large C and a smooth kernel keep the fewest rows, and a
# small C gives the widest margins.
_RBF = {
    "compression": ((10.0, 0.25), (100.0, 0.0625), (100.0, 0.25), (10.0, 1.0), (1000.0, 0.0625)),
    "pac-bayes": ((0.3, 0.25), (1.0, 0.25), (1.0, 1.0)),
}


def default_plan(method: str, request: Request, X_aside: Any, y_aside: Any, rows: int) -> Plan:
    """For a bound that counts so many `rows`. Of their values the plan may know nothing."""
    family = request.family
    if family != "auto" and family not in _FAMILIES[method]:
        others = tuple(name for name, covered in _FAMILIES.items() if family in covered)
        reason = f"{_WHY_NOT[method]}, so it cannot cover the model {family!r}"
        raise refusal(method, reason, f"Choose the model {_FAMILIES[method][0]!r}", others)
    if request.probability and method == "compression":
        reason = "covers the machine's own threshold, which probabilities would move"
        raise refusal(method, reason, "Do without them", ("pac-bayes",))

    X = _encoded(request.preprocessing, X_aside, y_aside)
    models = [
        model
        for name in (_AUTO[method] if family == "auto" else (family,))
        for model in _models(method, name, X, rows, machine_options(request))
    ]
    if request.probability and not all(hasattr(model, "predict_proba") for model in models):
        raise InputError(f"The model {family!r} has no probabilities. Use 'logistic' or 'lda'.")
    pipeline = Pipeline([("encoder", request.preprocessing), ("model", models[0])])
    return Plan(pipeline, [{"model": models}], "simplest-first")


def _models(method: str, family: str, X: Matrix, rows: int, options: dict[str, Any]) -> list[Any]:
    match family, method:
        case "logistic", "occam":  # The lasso's zeros are short to write.
            lassos = [LogisticRegression(C=C, l1_ratio=1.0) for C in (0.03, 0.2)]
            return [*lassos, LogisticRegression(C=1.0)]
        case "logistic", "pac-bayes":
            return [LogisticRegression(C=C) for C in (0.01, 0.1, 1.0)]
        case "logistic", _:
            return [LogisticRegression(C=C) for C in (1.0, 100.0)]
        case "linear-svm", "compression":
            return [SVC(C=C, kernel="linear") for C in (0.1, 1.0, 10.0)]
        case "linear-svm", _:
            return [LinearSVC(C=C) for C in (0.01, 0.1, 1.0)]
        case "polynomial", _:
            return _polynomial_machines(X, rows, options)
        case "svm", _:
            scale = resolve_gamma("scale", X)
            return [SVC(C=C, gamma=rounded(k * scale), **options) for C, k in _RBF[method]]
    return [_UNTUNED[family]()]


def _polynomial_machines(X: Matrix, rows: int, options: dict[str, Any]) -> list[Any]:
    """Nested classes, as far as the rows can pay for them."""
    gamma = rounded(resolve_gamma("scale", X))
    return [
        SVC(C=10.0, kernel="poly", degree=degree, gamma=gamma, coef0=1.0, **options)
        for degree in (2, 3, 4)
        if vc_dimension(X.shape[1], degree) <= rows / _ROWS_PER_DIMENSION
    ]


def _encoded(preprocessing: Any, X_aside: Any, y_aside: Any) -> Matrix:
    if (rows := count_rows(X_aside)) < 2:
        raise InputError(
            "The built-in candidates learn their encoding and scale from the rows set aside, and "
            f"{counted(rows, 'row')} cannot show them. Raise set_aside, or use method='holdout'."
        )
    with catching(DataWarning):
        encoded = fit_aside(clone(preprocessing), X_aside, y_aside).transform(X_aside)
    return check_array(encoded, accept_sparse="csr", dtype=np.float64)
