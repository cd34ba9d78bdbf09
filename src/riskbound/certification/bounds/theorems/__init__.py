"""The bounds that need no held-out rows: the model trains on every row, and a theorem covers it.

A theorem needs some things to be fixed before the rows are seen. Those may be learned from rows
that were set aside at random. The model still trains on them, but the bound does not count them.
"""

from dataclasses import replace
from importlib import import_module
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import check_array

from riskbound.certification.bounds.theorems.families import require_known
from riskbound.certification.bounds.theorems.pipelines import fit_aside, prepare, unpack, with_model
from riskbound.certification.bounds.theorems.proof import Proof, Theorem, refusal
from riskbound.certification.catalogue import THEOREMS
from riskbound.certification.data.rows import count_rows
from riskbound.certification.search.defaults import Request
from riskbound.certification.search.plan import Plan
from riskbound.runtime.arrays import Floats, Ints, Matrix
from riskbound.runtime.catching import catching
from riskbound.runtime.errors import DataWarning, InputError
from riskbound.runtime.notices import counted

# The model still trains on these rows, so the price is only in the bound's count: its slack grows
# by about a tenth.
DEFAULT_SET_ASIDE = 0.15


def theorem(method: str) -> Theorem:
    """The record of one of `catalogue.THEOREMS`."""
    return import_module(f"{__name__}.{method.replace('-', '_')}").THEOREM


def check(method: str, candidate: Any, n_classes: int, has_aside: bool) -> None:
    """Refuse an unfitted estimator or pipeline that the theorem does not cover."""
    if n_classes != 2:
        raise refusal(method, f"is a theorem about two classes, and there are {n_classes}")
    steps, model = unpack(candidate)
    require_known(method, model)
    theorem(method).check(steps, model, has_aside)


def prove(
    method: str,
    candidate: Any,
    X: Any,
    y: np.ndarray,
    sample_weight: Floats | None,
    aside: Ints,
    log_delta: float,
    n_copies: int = 0,
) -> Proof:
    """Fit a copy of `candidate` on all rows, and bound its error from those not in `aside`."""
    check(method, candidate, len(np.unique(y)), len(aside) > 0)
    candidate = clone(candidate)
    steps, model = unpack(candidate)
    sample = replace(prepare(steps, X, y, sample_weight, aside), n_copies=n_copies)
    proof = theorem(method).prove(model, sample, log_delta)
    known = "New rows belong to one of these two classes."
    assumptions = (known, *sample.assumptions, *proof.assumptions)
    return replace(proof, model=with_model(candidate, proof.model), assumptions=assumptions)


def default_plan(method: str, request: Request, X_aside: Any, y_aside: Any, rows: int) -> Plan:
    """For a bound that counts so many `rows`. Of their values the plan may know nothing."""
    bound, family = theorem(method), request.family
    if family != "auto" and family not in bound.families:
        others = tuple(name for name in THEOREMS if family in theorem(name).families)
        reason = f"{bound.needs}, so it cannot cover the model {family!r}"
        raise refusal(method, reason, f"Choose the model {bound.families[0]!r}", others)
    X = _encoded(request.preprocessing, X_aside, y_aside)
    names = bound.auto if family == "auto" else (family,)
    models = [model for name in names for model in bound.defaults(name, request, X, rows)]
    if request.probability and not all(hasattr(model, "predict_proba") for model in models):
        raise InputError(f"The model {family!r} has no probabilities. Use 'logistic' or 'lda'.")
    return request.plan(models, "simplest-first")


def _encoded(preprocessing: Any, X_aside: Any, y_aside: Any) -> Matrix:
    if (rows := count_rows(X_aside)) < 2:
        raise InputError(
            "The built-in candidates learn their encoding and scale from the rows set aside, and "
            f"{counted(rows, 'row')} cannot show them. Raise set_aside, or use method='holdout'."
        )
    with catching(DataWarning):
        encoded = fit_aside(clone(preprocessing), X_aside, y_aside).transform(X_aside)
    return check_array(encoded, accept_sparse="csr", dtype=np.float64)
