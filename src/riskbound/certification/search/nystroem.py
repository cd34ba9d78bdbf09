"""The built-in candidates for rows in partitions, where every fit costs several passes.

A kernel machine becomes a linear one on Nyström's features. Its width and its C are chosen on a
sample of the training part, which costs the bound nothing.
"""

from typing import Any

import numpy as np
from sklearn.base import clone

from riskbound.basis.nystroem import NystroemBasis
from riskbound.certification.search.bases import default_plan
from riskbound.certification.search.defaults import (
    Request,
    ladder,
    machine_options,
    rounded,
    total_variance,
)
from riskbound.certification.search.plan import Plan
from riskbound.design.pieces import draw_positions, take
from riskbound.models.linear_svc import LinearSVC
from riskbound.models.logistic import LogisticRegression
from riskbound.runtime.catching import catching
from riskbound.runtime.errors import InputError

COMPONENTS = 300
_SAMPLED_ROWS, _JUDGED_SHARE = 12_000, 1 / 3
_ROWS_PER_COMPONENT = 10
_REACHES, _STRENGTHS = (0.1, 0.5, 2.5), (1.0, 30.0)  # gamma · the total variance, and C.


def partitioned_plan(request: Request, X: Any, y: np.ndarray) -> Plan:
    """From a sample of the training part."""
    if request.family in ("qda", "delta-rule", "scorecard") or (
        request.family == "linear-svm" and request.probability
    ):
        raise InputError(
            f"With these settings the model {request.family!r} needs the rows in memory. For rows "
            "in partitions, use the model 'logistic', or 'svm' or 'lda'."
        )
    if request.family != "svm":
        return default_plan(request, X, y)
    with catching():  # The fits to all the rows will say it.
        basis, machine = _best_kernel(request, *take((X, y), draw_positions(len(y), _SAMPLED_ROWS)))
    rungs = ladder(10, -2, 2)
    models = [clone(machine).set_params(C=rounded(machine.C * step)) for step, _ in rungs]
    return request.plan(models, [weight for _, weight in rungs], np.inf, basis)


def _best_kernel(request: Request, X: Any, y: np.ndarray) -> tuple[NystroemBasis, Any]:
    """The best basis and machine on these rows."""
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
            return basis, machine
        features = clone(basis).fit(fitted[0])
        rows = features.transform(fitted[0]), features.transform(judged[0])
        for model in (clone(machine).set_params(C=C) for C in _STRENGTHS):
            tried.append((losses(model, *rows), basis, model))
    return min(tried, key=lambda each: each[0].sum())[1:]
