"""The VC bound, which holds for all hyperplanes, or all polynomials of a degree, at once.

How the model was found is then free: its loss, C, weights, solver and any affine preprocessing.
"""

from collections.abc import Sequence
from typing import Any

from riskbound.certification.bounds.theorems import families
from riskbound.certification.bounds.theorems.defaults import HYPERPLANES, usual_models
from riskbound.certification.bounds.theorems.pipelines import require_polynomial
from riskbound.certification.bounds.theorems.proof import Proof, Sample, Theorem, refusal
from riskbound.certification.search.defaults import Request, machine_options, rounded
from riskbound.kernels.gamma import resolve_gamma
from riskbound.models.logistic import LogisticRegression
from riskbound.models.svc import SVC
from riskbound.runtime.arrays import Matrix
from riskbound.theory.growth import vc_dimension
from riskbound.theory.vc import vapnik_bound, vc_bound

_ROWS_PER_DIMENSION = 20  # With fewer, the bound is above 25% even for a perfect fit.


def defaults(family: str, request: Request, X: Matrix, rows: int) -> list[Any]:
    if family == "logistic":
        return [LogisticRegression(C=C) for C in (1.0, 100.0)]
    if family != "polynomial":
        return usual_models(family)
    gamma, options = rounded(resolve_gamma("scale", X)), machine_options(request)
    return [  # Nested classes, as far as the rows can pay for them.
        SVC(C=10.0, kernel="poly", degree=degree, gamma=gamma, coef0=1.0, **options)
        for degree in (2, 3, 4)
        if vc_dimension(X.shape[1], degree) <= rows / _ROWS_PER_DIMENSION
    ]


def check(steps: Sequence[Any], model: Any, has_aside: bool) -> None:
    if families.boundary_degree(model) is None:
        is_rbf = model.kernel == "rbf"
        raise refusal(
            "vc",
            "cannot cover an RBF kernel, whose VC dimension is infinite"
            if is_rbf
            else f"knows no VC dimension for {families.described(model)}",
            "Use a linear or polynomial kernel",
            ("compression", "pac-bayes") if is_rbf else (),
        )
    require_polynomial("vc", steps, has_aside)


def prove(model: Any, sample: Sample, log_delta: float) -> Proof:
    errors, rows = sample.errors(sample.fit(model)), sample.n_distinct
    degree = sample.degree * (families.boundary_degree(model) or 0)
    dimension = vc_dimension(sample.features, degree)
    details = {
        "features": sample.features,
        "degree": degree,
        "vc_dimension": dimension,
        "vapnik_bound": vapnik_bound(errors, rows, dimension, log_delta=log_delta),
    }
    bound = vc_bound(errors, rows, sample.features, log_delta=log_delta, degree=degree)
    return Proof(model, bound, details, "the model fitted on all rows")


THEOREM = Theorem(
    summary="The VC bound, by hypergeometric tail inversion (Leboeuf, LeBlanc and Marchand). It "
    "holds for every classifier of this form at once.",
    families=(*HYPERPLANES, "qda"),
    needs="needs a small VC dimension, which an RBF kernel or a learned basis lacks",
    auto=("logistic", "polynomial"),
    defaults=defaults,
    check=check,
    prove=prove,
    labels={"vc_dimension": "VC dimension", "vapnik_bound": "Vapnik's formula, for comparison"},
)
