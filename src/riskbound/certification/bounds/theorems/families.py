"""The models whose form is known, and kernels that are fixed before the counted rows are seen."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.extmath import row_norms

from riskbound.certification.bounds.theorems.pipelines import kind_of
from riskbound.certification.bounds.theorems.proof import SET_ASIDE, Sample, refusal
from riskbound.kernels.gamma import resolve_gamma
from riskbound.kernels.kernel import Kernel
from riskbound.models.inputs import training_data
from riskbound.runtime.arrays import Floats, Matrix

_HYPERPLANES = {
    "riskbound.DeltaRuleClassifier",
    "riskbound.LeastSquaresClassifier",
    "riskbound.LinearDiscriminantAnalysis",
    "riskbound.LinearSVC",
    "riskbound.LogisticRegression",
}
_QUADRATIC = "riskbound.QuadraticDiscriminantAnalysis"


def is_machine(model: Any) -> bool:
    return kind_of(model) == "riskbound.SVC"


def is_linear(model: Any) -> bool:
    return kind_of(model) in _HYPERPLANES or (is_machine(model) and model.kernel == "linear")


def is_calibrated(model: Any) -> bool:
    """Whether Platt's sigmoid moves the machine's threshold."""
    return is_machine(model) and model._calibrates


def boundary_degree(model: Any) -> int | None:
    """The degree of the polynomial whose sign the model predicts, if it is one."""
    if is_machine(model) and model.kernel == "poly":
        return int(model.degree)
    return 1 if is_linear(model) else 2 if kind_of(model) == _QUADRATIC else None


def has_feature_space(model: Any) -> bool:
    """Whether it is a machine whose kernel is known to be an inner product."""
    return is_machine(model) and (
        model.kernel in ("linear", "rbf") or (model.kernel == "poly" and model.coef0 >= 0)
    )


def described(model: Any) -> str:
    if not is_machine(model):
        return type(model).__name__
    if callable(model.kernel):
        return "SVC with a kernel function"
    negative = " and a negative coef0" if model.kernel == "poly" and model.coef0 < 0 else ""
    return f"SVC with kernel={model.kernel!r}{negative}"


def require_known(method: str, model: Any) -> None:
    if kind_of(model) not in {*_HYPERPLANES, _QUADRATIC, "riskbound.SVC"}:
        name = f"{type(model).__module__}.{type(model).__name__}"
        raise refusal(
            method,
            f"cannot verify which classifiers {name} can fit",
            "Use one of riskbound's own models",
        )
    model._validate_params()


def require_fixed_kernel(method: str, model: Any, has_aside: bool) -> None:
    if is_machine(model) and model.kernel != "linear" and model.gamma == "scale" and not has_aside:
        raise refusal(
            method,
            "needs a kernel that is fixed in advance, and gamma='scale' is learned from the rows",
            f"{SET_ASIDE}, or give gamma as a number",
        )


def as_matrix(model: Any, sample: Sample) -> Matrix:
    """The rows in float64, checked as the model would check them."""
    return training_data(clone(model), sample.X, sample.y)[0].astype(np.float64, copy=False)


def fix_kernel(model: Any, X_aside: Matrix) -> Kernel:
    """The model's kernel. gamma='scale' becomes the number that the rows set aside give it."""
    if is_linear(model):
        return Kernel("linear")
    model.set_params(gamma=resolve_gamma(model.gamma, X_aside))
    return Kernel(model.kernel, model.gamma, int(model.degree), float(model.coef0))


def lifted_norms(kernel: Kernel, X: Matrix) -> Floats:
    """‖φ(x)‖ = √(k(x, x) + 1) for each row, where φ ends in a constant 1 for the intercept."""
    return np.hypot(kernel.magnitudes(row_norms(X, squared=True)), 1.0)
