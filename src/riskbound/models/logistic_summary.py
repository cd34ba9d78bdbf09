"""The inference behind `LogisticRegression.summary`, which is imported only when it is called."""

from typing import TYPE_CHECKING, Any

import numpy as np

from riskbound.inference.estimate import Estimate, estimate, posterior
from riskbound.inference.hypotheses import Term
from riskbound.inference.report import Summary
from riskbound.inference.results import Results
from riskbound.inference.sample import Sample
from riskbound.inference.study import Study
from riskbound.models.inputs import counted_rows, read_targets, training_data
from riskbound.objectives.linear import LinearObjective
from riskbound.objectives.pairs import against_reference
from riskbound.runtime.arrays import Floats, Matrix
from riskbound.runtime.errors import InputError
from riskbound.runtime.threads import threads

if TYPE_CHECKING:
    from riskbound.models.logistic import LogisticRegression

_OTHER_ROWS = (
    "coef_ is not the optimum for these rows. Give summary the X, y and sample_weight that fit "
    "was given, and see that fit converged."
)


def summarise(
    model: "LogisticRegression",
    X: Matrix,
    y: Any,
    sample_weight: Any,
    level: float,
    method: str | None,
) -> Summary:
    if model.class_weight is not None:
        raise InputError("class_weight distorts the odds and their errors. Refit without it.")
    outcome = getattr(y, "name", None)
    X, labels = training_data(model, X, y, check_finite=False, reset=False)
    targets = read_targets(labels, sample_weight, None)
    if (present := np.isin(model.classes_, targets.classes)).sum() != len(targets.classes):
        raise InputError(_OTHER_ROWS)
    names, first = model._column_names(), int(model.fit_intercept)
    count, penalty = len(targets.classes), model._penalty(X.shape[1])
    sample = Sample(counted_rows(X, targets), targets.labels, count, targets.weights, bool(first))
    setting = repr(model.prior) if model.prior else f"C = {model.C:g}"
    study = Study(
        outcome if isinstance(outcome, str) and outcome else "y",
        targets.classes.tolist(),
        names,
        [Term(name, [j]) for j, name in enumerate(names) if j >= first],
        weights=None if sample_weight is None else "as given",
        prior=" ".join(setting.split()) if penalty else None,
    )
    with threads(model.n_jobs):
        coef = model._coefficients()
        if not present.all():  # Some classes had no weight.
            coef = np.diff(coef[present], axis=0) if count == 2 else coef[present]
        if penalty:
            found = posterior(sample, penalty, coef, symmetric=count > 2)
        else:
            coef = against_reference(coef)
            found = estimate(sample, model._firth_method() or "ml", coef)
        _require_same_optimum(found, coef, model.tol)
        return Results(found, study, np.empty(0, int), model.n_jobs).summary(level, method)


def _require_same_optimum(found: Estimate, coef: Floats, tol: float) -> None:
    objective, best = found.objective, found.optima[0].value
    if found.method == "flic":
        best = objective.at(found.theta).value
    theta = found.basis.to_theta(coef)
    if isinstance(objective, LinearObjective) and found.penalty:
        theta = objective.start(coef)
    if not abs(objective.at(theta).value - best) <= max(10 * tol**2, 1e-6) * (abs(best) + 1):
        raise InputError(_OTHER_ROWS)
