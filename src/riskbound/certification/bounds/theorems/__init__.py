"""The bounds that need no held-out rows: the model trains on every row, and a theorem covers it.

A theorem needs some things to be fixed before the rows are seen. Those may be learned from rows
that were set aside at random. The model still trains on them, but the bound does not count them.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone

from riskbound.certification.bounds.theorems import compression, occam, pac_bayes, vc
from riskbound.certification.bounds.theorems.defaults import DEFAULT_SET_ASIDE, default_plan
from riskbound.certification.bounds.theorems.pipelines import prepare, unpack, with_model
from riskbound.certification.bounds.theorems.proof import Proof, refusal
from riskbound.runtime.arrays import Floats, Ints

__all__ = ["DEFAULT_SET_ASIDE", "METHODS", "Proof", "check", "default_plan", "prove"]

_THEOREMS = {"vc": vc, "occam": occam, "compression": compression, "pac-bayes": pac_bayes}
METHODS = tuple(_THEOREMS)


def check(method: str, candidate: Any, n_classes: int, has_aside: bool) -> None:
    """Refuse an unfitted estimator or pipeline that the theorem does not cover."""
    if n_classes != 2:
        raise refusal(method, f"is a theorem about two classes, and there are {n_classes}")
    _THEOREMS[method].check(*unpack(candidate), has_aside)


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
    proof = _THEOREMS[method].prove(model, sample, log_delta)
    known = "New rows belong to one of these two classes."
    assumptions = (known, *sample.assumptions, *proof.assumptions)
    return replace(proof, model=with_model(candidate, proof.model), assumptions=assumptions)
