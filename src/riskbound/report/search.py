"""The candidates that were tried, and how the chosen one's fit ended."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from riskbound.basis.scorecard import Scorecard
from riskbound.certification.bounds.theorems import theorem
from riskbound.certification.catalogue import HOLDING_OUT, THEOREMS
from riskbound.certification.certificate import at_most, percent, percent_at_most
from riskbound.certification.describe import (
    about_validation,
    candidates,
    chosen_result,
    in_words,
    rank_of,
)
from riskbound.inference.layout import Grid, Row
from riskbound.plot.search import structural_risk
from riskbound.report.blocks import Block, Caution, Facts, Section
from riskbound.report.subject import Subject
from riskbound.report.svg import wide_figure
from riskbound.report.tables import abridged
from riskbound.runtime.nesting import is_ours
from riskbound.runtime.notices import counted

_MOST_CANDIDATES, _BEST_CANDIDATES = 20, 10
_UNFITTED = {"hopeless": "skipped as hopeless", "out of time": "not reached in time"}
_ABOUT_SHARES = (
    "The chance of a false bound was shared out before any fit. A smaller share makes a looser "
    "bound, so the choice need not be the candidate with the fewest errors."
)
_OPTIMALITY = {
    "LogisticRegression": "the Newton decrement over the root of the objective",
    "LinearSVC": "the duality gap over the objective",
    "SVC": "the largest violation of the optimality conditions",
}


def search_section(subject: Subject) -> Section:
    model = subject.model
    fitted = [result for result in model.results_ if result["status"] == "fitted"]
    possible = max(model.certificate_.candidates if model.certificate_ else 0, len(model.results_))
    of = f" of {possible:,}" if possible > len(fitted) else ""
    by = "bound" if model.certificate_ else "cross-validated error"
    by = by if model.cost is None else by.replace("error", "cost").replace("bound", "cost bound")
    blocks: list[Block] = [
        f"The search fitted {len(fitted):,}{of} {'candidates' if possible > 1 else 'candidate'}, "
        f"and kept the one with the least {by}: {subject.name}."
        if possible > 1
        else f"There was one candidate: {subject.name}."
    ]
    if how := about_validation(model):
        blocks = [f"{how} Of {counted(len(fitted), 'fit')}, the search kept: {subject.name}."]
    if len(fitted) > 1:
        title = "The candidates compared" if how else "Structural risk"
        blocks.append(wide_figure(title, _caption(model), partial(structural_risk, model)))
    table, appendix = _candidate_table(model)
    failures = dict.fromkeys(result["failure"] for result in model.results_ if result["failure"])
    blocks += [table, *(Caution(f"A candidate failed. {failure}") for failure in failures)]
    return Section("search", "Search", blocks, appendix)


def _caption(model: Any) -> str:
    measure = "error rate" if model.cost is None else "mean cost"
    if model.cost is None and "log_loss" in chosen_result(model):
        measure = "log loss"
    if model.selection_ == "validation" and model.certificate_ is not None:
        return f"The empirical risk is the {measure} on folds of the training part."
    if model.certificate_ is None:
        return f"The empirical risk is the cross-validated {measure}. There is no bound."
    method = model.certificate_.method
    if method not in HOLDING_OUT:
        return (
            "The empirical risk is the error rate on the training rows. The confidence term is "
            "what the theorem charges for the freedom to fit them. The bound is their sum."
        )
    caption = (
        f"The empirical risk is the {measure} on the held-out rows. The confidence term is the "
        "price of having only so many of them, and of choosing. The bound is their sum."
    )
    return caption + " These are the models before the refit." * (method == "disagreement")


def _candidate_table(model: Any) -> tuple[Grid, list[Grid]]:
    columns: dict[str, Any] = {
        "Log loss": ("log_loss", "{:.4f}".format),
        "Wrong": ("errors", "{:,}".format),
        "Error rate": ("empirical_risk", percent),
        "Bound": ("bound", percent_at_most),
        "Mean cost": ("cost", "{:.3g}".format),
        "Cost bound": ("cost_bound", at_most),
    }
    chosen = chosen_result(model)
    columns = {name: pair for name, pair in columns.items() if chosen.get(pair[0]) is not None}
    if len({result["weight"] for result in model.results_}) > 1 and model.certificate_:
        columns = {"Share of risk": ("weight", lambda share: f"{100 * share:.2g}%")} | columns

    def row(estimator: Any, result: dict[str, Any]) -> Row:
        cells = (
            "" if result.get(key) is None else show(result[key]) for key, show in columns.values()
        )
        status = "chosen" if result is chosen else _UNFITTED.get(result["status"], result["status"])
        name = in_words(estimator, result["params"])
        return Row([name, *cells], "" if status == "fitted" else status, chosen=result is chosen)

    ranked = sorted(candidates(model), key=lambda pair: rank_of(pair[1], chosen))
    rows = [row(*pair) for pair in ranked]
    note = _ABOUT_SHARES * ("Share of risk" in columns)
    table = Grid("Candidates, best first", ["Candidate", *columns], rows, note)
    return abridged(
        table, rows if len(rows) <= _MOST_CANDIDATES else rows[:_BEST_CANDIDATES], "best"
    )


def convergence(subject: Subject) -> Iterator[Block]:
    last = subject.steps[-1]
    if isinstance(last, Scorecard):
        yield "The points are rounded from a logistic regression, and the bound is for the points."
    elif not hasattr(last, "converged_"):
        yield (
            "This model is computed directly, with no iteration that could stop short."
            if is_ours(last)
            else f"{type(last).__name__} does not record whether its fit converged."
        )
    elif last.converged_:
        method = getattr(subject.model, "method", None)
        then = theorem(method).afterwards if method in THEOREMS else ""
        yield f"The solver reached the optimum, to its tolerance. {then}".strip()
    else:
        yield Caution(
            "The solver stopped short of the optimum, so the coefficients are not those that the "
            "settings describe. A bound still holds, since it is about the model as it stands."
        )
    facts: dict[str, str] = {}
    if hasattr(last, "optimality_"):
        measure = _OPTIMALITY.get(type(last).__name__)
        facts["Optimality"] = f"{last.optimality_:.2g}" + (f", {measure}" if measure else "")
    if getattr(last, "tol", None) is not None and hasattr(last, "converged_"):
        facts["Tolerance"] = f"{last.tol:g}"
    for label, name, style in (
        ("Iterations", "n_iter_", ","),
        ("Duality gap", "duality_gap_", ".2g"),
    ):
        if (values := getattr(last, name, None)) is not None:
            among = f" at most, among {np.size(values):,} fits" * (np.size(values) > 1)
            facts[label] = format(np.max(values), style) + among
    if hasattr(last, "support_") and hasattr(last, "shape_fit_"):
        facts["Support vectors"] = f"{len(last.support_):,} of {counted(last.shape_fit_[0], 'row')}"
    yield Facts(facts)
