"""The inference behind `LogisticRegression.summary`, which is imported only when it is called."""

from typing import Any, NamedTuple

import numpy as np

from riskbound.inference.estimate import Estimate, estimate, posterior
from riskbound.inference.hypotheses import Term
from riskbound.inference.results import Results
from riskbound.inference.sample import Sample
from riskbound.inference.study import Study
from riskbound.models.inputs import counted_rows, read_targets
from riskbound.objectives.linear import LinearObjective
from riskbound.objectives.pairs import against_reference
from riskbound.objectives.priors import Penalty
from riskbound.runtime.arrays import Floats, Matrix
from riskbound.runtime.errors import InputError

_OTHER_ROWS = (
    "coef_ is not the optimum for these rows. Give summary the X, y and sample_weight that fit "
    "was given, and see that fit converged."
)


class Fitted(NamedTuple):
    """What the estimator found, and under which settings."""

    coef: Floats  # Any intercept first.
    classes: np.ndarray
    columns: list[str]  # Likewise.
    penalty: Penalty | None
    setting: str  # What to call the penalty.
    method: str  # If there is none.
    tol: float


def results_of(
    fitted: Fitted, X: Matrix, y: np.ndarray, weights: Any, outcome: object, n_jobs: int | None
) -> Results:
    targets = read_targets(y, weights, None)
    count, first = len(targets.classes), len(fitted.columns) - X.shape[1]
    if (present := np.isin(fitted.classes, targets.classes)).sum() != count:
        raise InputError(_OTHER_ROWS)
    sample = Sample(counted_rows(X, targets), targets.labels, count, targets.weights, bool(first))
    study = Study(
        outcome if isinstance(outcome, str) and outcome else "y",
        targets.classes.tolist(),
        fitted.columns,
        [Term(name, [j]) for j, name in enumerate(fitted.columns) if j >= first],
        weights=None if weights is None else "as given",
        prior=" ".join(fitted.setting.split()) if fitted.penalty else None,
    )
    coef = fitted.coef
    if not present.all():  # Some classes had no weight.
        coef = np.diff(coef[present], axis=0) if count == 2 else coef[present]
    if fitted.penalty:
        found = posterior(sample, fitted.penalty, coef, symmetric=count > 2)
    else:
        coef = against_reference(coef)
        found = estimate(sample, fitted.method, coef)
    _require_same_optimum(found, coef, fitted.tol)
    return Results(found, study, np.empty(0, int), n_jobs)


def _require_same_optimum(found: Estimate, coef: Floats, tol: float) -> None:
    objective, best = found.objective, found.optima[0].value
    if found.method == "flic":
        best = objective.at(found.theta).value
    theta = found.basis.to_theta(coef)
    if isinstance(objective, LinearObjective) and found.penalty:
        theta = objective.start(coef)
    if not abs(objective.at(theta).value - best) <= max(10 * tol**2, 1e-6) * (abs(best) + 1):
        raise InputError(_OTHER_ROWS)
