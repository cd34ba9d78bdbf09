"""The VC bound, which holds for all hyperplanes, or all polynomials of a degree, at once.

How the model was found is then free: its loss, C, weights, solver and any affine preprocessing.
"""

from collections.abc import Sequence
from typing import Any

from riskbound.certification.bounds.theorems import families
from riskbound.certification.bounds.theorems.pipelines import require_polynomial
from riskbound.certification.bounds.theorems.proof import Proof, Sample, refusal
from riskbound.theory.growth import vc_dimension
from riskbound.theory.vc import vapnik_bound, vc_bound


def check(steps: Sequence[Any], model: Any, has_aside: bool) -> None:
    families.require_known("vc", model)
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
