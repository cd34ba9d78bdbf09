"""The built-in candidates for rows in partitions, where every fit costs several passes.

A kernel machine becomes a linear one on Nyström's features. Its width, its C, and for "auto"
whether it is worth having, are chosen on a sample of the training part, which costs the bound
nothing.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone

from riskbound.basis.nystroem import NystroemBasis
from riskbound.certification.search.defaults import (
    Request,
    default_plan,
    ladder,
    machine_options,
    rounded,
    total_variance,
)
from riskbound.certification.search.plan import Plan
from riskbound.certification.search.search import is_surely_positive
from riskbound.design.pieces import take
from riskbound.design.rows import Rows
from riskbound.models.linear_svc import LinearSVC
from riskbound.models.logistic import LogisticRegression
from riskbound.runtime.catching import catching
from riskbound.runtime.errors import InputError

COMPONENTS = 300
_SAMPLED_ROWS, _JUDGED_SHARE = 12_000, 1 / 3
_ROWS_PER_COMPONENT = 10
_REACHES, _STRENGTHS = (0.1, 0.5, 2.5), (1.0, 30.0)  # gamma · the total variance, and C.


def partitioned_plan(request: Request, training: Rows) -> Plan:
    """`training` has the X, y and weights of the training part alone."""
    if request.family in ("qda", "delta-rule") or (
        request.family == "linear-svm" and request.probability
    ):
        raise InputError(
            f"With these settings the model {request.family!r} needs the rows in memory. For rows "
            "in partitions, use the model 'logistic', or 'svm' or 'lda'."
        )
    X, y, _ = training.sample(_SAMPLED_ROWS)
    if request.family not in ("auto", "svm"):
        return default_plan(request, X, y)
    with catching():  # The fits to all the rows will say it.
        basis, machine, is_better = _best_kernel(request, X, y)
    if request.family == "auto" and not is_better:
        return default_plan(replace(request, family="logistic"), X, y)
    rungs = ladder(10, -2, 2)
    models = [clone(machine).set_params(C=rounded(machine.C * step)) for step, _ in rungs]
    return request.plan(models, [weight for _, weight in rungs], np.inf, basis)


def _best_kernel(request: Request, X: Any, y: np.ndarray) -> tuple[NystroemBasis, Any, bool]:
    """The best basis and machine on these rows, and whether they surely beat a linear model."""
    encoded = clone(request.preprocessing).fit_transform(X, y)
    is_judged = np.random.default_rng(0).random(len(y)) < _JUDGED_SHARE
    is_judged[np.unique(y, return_index=True)[1]] = False  # Every class must be learnt.
    fitted, judged = (take((encoded, y), np.flatnonzero(side)) for side in (~is_judged, is_judged))
    stakes = 1.0 if request.costs is None else request.costs.at_stake(judged[1])
    weights = machine_options(request).get("class_weight")

    def losses(model: Any, rows: Any, others: Any) -> Any:
        model = clone(model).set_params(class_weight=weights).fit(rows, fitted[1])
        return stakes * (model.predict(others) != judged[1])

    count = int(np.clip(len(y) // _ROWS_PER_COMPONENT, 1, COMPONENTS))
    machine = LogisticRegression() if request.probability else LinearSVC(class_weight=weights)
    tried = []
    for reach in _REACHES:
        gamma = rounded(reach / total_variance(encoded))
        basis = NystroemBasis(count, gamma=gamma, random_state=request.seed)
        if not is_judged.any():
            return basis, machine, False
        features = clone(basis).fit(fitted[0])
        rows = features.transform(fitted[0]), features.transform(judged[0])
        for model in (clone(machine).set_params(C=C) for C in _STRENGTHS):
            tried.append((losses(model, *rows), basis, model))
    loss, basis, machine = min(tried, key=lambda each: each[0].sum())
    linear = losses(LogisticRegression(), fitted[0], judged[0])
    return basis, machine, is_surely_positive(linear - loss)
