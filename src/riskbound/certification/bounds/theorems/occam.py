"""Occam's bound: the fewer the bits that write a classifier down, the less it can have overfitted.

The fitted weights are rounded to small integers, and that rounded model is deployed. The code gives
every such model a share of δ in advance, so the search for a good rounding is free.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import clone

from riskbound.certification.bounds.theorems import families
from riskbound.certification.bounds.theorems.defaults import HYPERPLANES, usual_models
from riskbound.certification.bounds.theorems.pipelines import require_fixed
from riskbound.certification.bounds.theorems.proof import Proof, Sample, Theorem, refusal
from riskbound.certification.bounds.theorems.rounding import (
    INTERCEPT_SPACING,
    Roundings,
    round_weights,
)
from riskbound.certification.search.defaults import Request
from riskbound.models.inputs import read_targets
from riskbound.models.linear_svc import LinearSVC
from riskbound.models.logistic import LogisticRegression
from riskbound.runtime.arrays import Floats, Ints, Matrix, dense
from riskbound.runtime.threads import spans
from riskbound.theory.binomial import occam_bound

# The code. An integer weight q has the probability r^|q| (1 − r) / (1 + r), for one of these r.
_RATES = 1 / (1 + 2.0 ** -np.arange(-8, 8))
# The jth intercept from 0, on either side, has the probability c / (2 (j + c) (j + c + 1)).
_USUAL_INTERCEPTS = 8
# The integers are scaled back by one of these times a power of 2. Only the power of 2 is sure to
# leave every sign as it is in floating point, so the choice among these is paid for.
_MANTISSAS = np.array([1.0, 1.25, 1.5, 1.75])
_SCALE_BITS = math.log2(len(_MANTISSAS))

_BLOCK_ROWS = 2**14
_KEPT_ATTRIBUTES = ("classes_", "n_features_in_", "feature_names_in_", "converged_")


def defaults(family: str, request: Request, X: Matrix, rows: int) -> list[Any]:
    if family != "logistic":
        return usual_models(family)
    lassos = [LogisticRegression(C=C, l1_ratio=1.0) for C in (0.03, 0.2)]  # Zeros take few bits.
    return [*lassos, LogisticRegression(C=1.0)]


def check(steps: Sequence[Any], model: Any, has_aside: bool) -> None:
    if not families.is_linear(model):
        others = ("compression",) if families.has_feature_space(model) else ()
        raise refusal(
            "occam",
            f"rounds the weights of a linear model, which {families.described(model)} is not",
            "Use a linear model, after a basis such as PolynomialBasis if need be",
            ("vc",) if families.boundary_degree(model) is not None else others,
        )
    if families.is_calibrated(model):
        raise refusal(
            "occam",
            "cannot keep SVC's probabilities when it rounds the weights",
            "Use LogisticRegression, or drop probability=True",
            ("vc",),
        )
    require_fixed("occam", steps, has_aside)


def prove(model: Any, sample: Sample, log_delta: float) -> Proof:
    sample.fit(model)
    X = families.as_matrix(model, sample)[sample.counted]
    coef = np.ravel(dense(model.coef_))
    has_intercept = getattr(model, "fit_intercept", True)
    intercept = float(np.ravel(model.intercept_)[0]) if has_intercept else None
    roundings = round_weights(X, coef, intercept)

    bits = weight_bits(np.abs(roundings.weights).sum(axis=0), len(coef)) + _SCALE_BITS
    if has_intercept:
        bits += intercept_bits(roundings.intercepts)
    errors = _weighted_errors(X, _stakes(model, sample), roundings)
    best = min(
        _undominated(errors, bits),
        key=lambda j: occam_bound(int(errors[j]), X.shape[0], float(bits[j]), log_delta=log_delta),
    )

    rounded = _deployed(model, roundings, best)
    bound = occam_bound(sample.errors(rounded), sample.n_distinct, bits[best], log_delta=log_delta)
    details = {
        "code_bits": float(bits[best]),
        "nonzero_weights": int(np.count_nonzero(rounded.coef_)),
        "unrounded_errors": sample.errors(model),
    }
    return Proof(rounded, bound, details, "the model with its weights rounded")


def weight_bits(total: Floats, count: int, rates: Floats = _RATES) -> Floats:
    """The code length of `count` integers whose sizes add up to `total`, with the best rate."""
    lengths = count * np.log2((1 + rates) / (1 - rates)) - np.outer(total, np.log2(rates))
    return lengths.min(axis=1) + math.log2(len(rates))


def intercept_bits(intercepts: Floats) -> Floats:
    shifted = np.floor(np.abs(intercepts) / INTERCEPT_SPACING) + _USUAL_INTERCEPTS
    return np.log2(2 * shifted * (shifted + 1) / _USUAL_INTERCEPTS)


def _stakes(model: Any, sample: Sample) -> Floats:
    """Each counted row's weight in the fit, with the sign of its class. They average 1 in size.

    Choosing a rounding by unweighted errors would undo what the weights were given for.
    """
    targets = read_targets(sample.y, sample.sample_weight, getattr(model, "class_weight", None))
    stakes = np.zeros(len(sample.y))
    stakes[targets.rows] = targets.weights * (2 * targets.labels - 1)
    return stakes[sample.counted] / (np.abs(stakes[sample.counted]).mean() or 1.0)


def _weighted_errors(X: Matrix, stakes: Floats, roundings: Roundings) -> Ints:
    errors = np.zeros(len(roundings.intercepts))
    for rows in spans(X.shape[0], _BLOCK_ROWS):
        scores = X[rows][:, roundings.columns] @ roundings.weights + roundings.intercepts
        errors += np.abs(stakes[rows]) @ ((scores > 0) != (stakes[rows, None] > 0))
    return np.rint(errors).astype(np.int64)


def _undominated(errors: Ints, bits: Floats) -> list[int]:
    """The roundings that make fewer errors than all shorter ones."""
    order = np.lexsort((errors, bits))
    records = np.minimum.accumulate(errors[order])
    return order[np.r_[True, records[1:] < records[:-1]]].tolist()


def _deployed(model: Any, roundings: Roundings, chosen: int) -> Any:
    """The same class with the rounded weights. Of the old ones it keeps whether they converged."""
    if families.is_machine(model):  # Rounded weights have no support vectors.
        rounded = LinearSVC(C=model.C, loss="hinge", class_weight=model.class_weight)
    else:
        rounded = clone(model)
    for name in _KEPT_ATTRIBUTES:
        if hasattr(model, name):
            setattr(rounded, name, getattr(model, name))
    scale = _coded_scale(roundings.scales[chosen])
    coef = np.zeros(model.n_features_in_)
    coef[roundings.columns] = scale * roundings.weights[:, chosen] + 0.0  # Turns −0 into 0.
    rounded.coef_ = coef.reshape(model.coef_.shape)
    rounded.intercept_ = np.array([scale * roundings.intercepts[chosen]])
    return rounded


def _coded_scale(scale: float) -> float:
    exponent = math.floor(math.log2(scale))
    choices = np.ldexp(np.append(_MANTISSAS, 2.0), exponent)
    return float(choices[np.abs(choices - scale).argmin()])


THEOREM = Theorem(
    summary="The Occam bound, which charges for each bit that it takes to write the weights.",
    families=HYPERPLANES,
    needs="rounds the weights of a linear model",
    auto=("logistic",),
    defaults=defaults,
    check=check,
    prove=prove,
    labels={"code_bits": "bits in the code", "unrounded_errors": "errors before rounding"},
    afterwards="The weights were then rounded.",
)
