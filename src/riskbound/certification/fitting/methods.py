"""The ways to choose among candidates, and to certify the one chosen."""

from dataclasses import replace
from typing import Any

import numpy as np

from riskbound.certification.bounds import theorems
from riskbound.certification.bounds.holdout import HoldoutBound
from riskbound.certification.certificate import (
    ALL_ROWS,
    INDEPENDENT_ROWS,
    Certificate,
    Shares,
    log_risk,
    tallies,
)
from riskbound.certification.data.counts import Count
from riskbound.certification.data.dependence import OVERRIDE, Dependence, Holdout
from riskbound.certification.data.fingerprint import Fingerprint, SeenRowsError, hash_inputs
from riskbound.certification.data.groups import Groups
from riskbound.certification.data.rows import Labelled, count_rows, take_columns
from riskbound.certification.fitting.choosing import Choice, choose
from riskbound.certification.fitting.task import Outcome, Task
from riskbound.certification.search.bases import default_plan
from riskbound.certification.search.evaluator import CandidateEvaluator
from riskbound.certification.search.plan import Plan
from riskbound.certification.search.search import Search
from riskbound.certification.search.splits import MemorySplit, Split, quiet_predictions
from riskbound.certification.search.trials import Trial, attempt
from riskbound.certification.wrappers.lookup import takes_kernel
from riskbound.runtime.arrays import Bools, Ints
from riskbound.runtime.errors import InputError
from riskbound.theory.binomial import disagreement_bound


def least_bound(
    task: Task, plan: Plan, split: Split, shares: Shares | None = None, **options: Any
) -> Outcome:
    """Choose by the hold-out bound, wherever the rows are. The `options` are for the `Search`."""
    evaluator = CandidateEvaluator(plan, split, task.costs)
    bound = HoldoutBound.of(task.classes, task.costs, task.confidence)
    bound = bound if shares is None else replace(bound, shares=shares)
    loss, score = ("cost", "cost_bound") if task.costs else ("empirical_risk", "bound")

    def run(index: int) -> Trial:
        trial = evaluator.trial(index)
        trial.figures = bound.figures(trial.counts, plan.weights[index])
        trial.mean_loss, trial.score = trial.figures[loss], trial.figures[score]
        return trial

    search = Search(plan, run, task.end, [evaluator], **options)
    winner = search.best()
    weight = float(plan.weights[winner.index])
    certificate = bound.certificate(winner.model, winner.counts, len(plan), weight)
    return Outcome(plan, winner, search.results(), certificate)


def one_test(task: Task, choice: Choice, split: Split, shares: Shares | None = None) -> Outcome:
    """Fit the chosen candidate on the whole training part, and spend all the risk on it."""
    outcome = least_bound(task, choice.plan, split, shares)
    return replace(outcome, results=choice.results or outcome.results, scored=choice.scored)


def by_holdout(
    task: Task,
    rows: Labelled,
    dependence: Dependence,
    holdout: Holdout,
    shares: Shares | None = None,
) -> Outcome:
    if task.settings._selection() == "validation":
        training, ties = rows.take(holdout.training), dependence.among(holdout.training)
        if task.request is not None:  # Then the order of a file's rows changes no basis.
            holdout = holdout._replace(training=holdout.training[ties.order])
        elif takes_kernel(task.settings.estimator):
            training = training._replace(X=take_columns(training.X, holdout.training))
        split = MemorySplit(rows, holdout, len(task.classes), dependence.groups)
        return one_test(task, _choose(task, training, ties), split, shares)
    plan = task.plan(lambda request: default_plan(request, *rows.take(holdout.training)[:2]))
    split = MemorySplit(rows, holdout, len(task.classes), dependence.groups)
    return least_bound(task, plan, split, shares, stakes=task.stakes(rows.y[split.judged]))


def by_disagreement(
    task: Task, rows: Labelled, dependence: Dependence, holdout: Holdout, unlabelled: Any
) -> Outcome:
    """Choose by hold-out at half the risk, refit on all rows, and pay for what that changed."""
    # Rows to which the others are as new as the unlabelled ones should be.
    is_known = dependence.exchangeable(holdout.training)
    chosen = by_holdout(task, rows, dependence, holdout, Shares(ALL_ROWS.bound / 2))
    first, refit = chosen.certificate, _refit(task, rows, chosen.plan, chosen.winner.index)
    assert first is not None
    _require_unseen(rows.X, unlabelled, is_known, chosen.winner.model)
    before, after = (quiet_predictions(each.model, unlabelled) for each in (chosen.winner, refit))
    counts = first.errors, first.rows, int((before != after).sum()), len(before)
    risk = (1 - task.confidence) * ALL_ROWS.bound
    certificate = replace(
        first,
        bound=disagreement_bound(*counts, risk, weight=first.weight),
        method="disagreement",
        covers="the model refitted on all the labelled rows",
        assumptions=(
            *INDEPENDENT_ROWS,
            "The unlabelled rows come from that source too, and had no part in any fit or choice.",
        ),
        details={
            "risk": risk,
            "holdout_bound": first.bound,
            "disagreements": counts[2],
            "unlabelled_rows": counts[3],
        },
    )
    return replace(chosen, winner=refit, certificate=certificate)


def _require_unseen(X: Any, unlabelled: Any, is_known: Bools, model: Any) -> None:
    if takes_kernel(model):
        raise InputError("method='disagreement' takes no precomputed kernel. Use method='holdout'.")
    if not count_rows(unlabelled):
        raise InputError("There are no unlabelled rows. Give some, or use method='holdout'.")
    labelled, fresh = (hash_inputs(model, rows, None) for rows in (X, unlabelled))
    try:
        Fingerprint.of(labelled[is_known], labelled[~is_known]).refuse_seen(fresh)
    except SeenRowsError:
        raise InputError(
            "The unlabelled rows include labelled ones, beyond chance repeats, and two models "
            "that were fitted on a row agree on it too readily. Give other rows, or use "
            "method='holdout'."
        ) from None


def by_theorem(task: Task, rows: Labelled, aside: Ints, originals: Ints | None) -> Outcome:
    """Structural risk minimisation on all rows. The bound counts those that are not `aside`."""
    method, counted = task.settings.method, np.delete(np.arange(len(rows.y)), aside)
    plan = task.plan(
        lambda request: theorems.default_plan(method, request, *rows.take(aside)[:2], len(counted))
    )
    n_distinct = len(counted)
    if originals is not None:
        n_distinct = len(np.setdiff1d(originals[counted], originals[aside]))
    if n_distinct < len(counted) / 2:
        raise InputError(
            f"Over half of the rows repeat others, so method={method!r} would bound nothing of "
            f"use. Remove the copies, or use method='holdout'. {OVERRIDE}"
        )
    for model in plan.models:
        theorems.check(method, model, len(task.classes), len(aside) > 0)
    n_copies = len(counted) - n_distinct
    X, y, _, truth = rows.take(counted) if len(aside) else rows

    def run(index: int) -> Trial:
        log_delta = log_risk(task.confidence, plan.weights[index] * ALL_ROWS.bound)
        proof = theorems.prove(method, plan.fresh(index), *rows[:3], aside, log_delta, n_copies)
        wrong = quiet_predictions(proof.model, X) != y
        figures = _error_rate(wrong) | {"bound": float(proof.bound)}
        return Trial(
            index, model=proof.model, wrong=wrong, figures=figures, score=proof.bound, proof=proof
        )

    search = Search(plan, run, task.end)
    winner = search.best()
    errors, class_rows, _ = Count.of(winner.wrong, truth, len(task.classes))
    details = {"rows_set_aside": len(aside), "risk": (1 - task.confidence) * ALL_ROWS.bound}
    details |= {"distinct_rows": n_distinct} if n_copies else {}
    certificate = Certificate(
        bound=float(winner.score),
        confidence=task.confidence,
        method=method,
        candidates=len(plan),
        weight=float(plan.weights[winner.index]),
        class_bounds={},
        covers=winner.proof.covers,
        assumptions=(*INDEPENDENT_ROWS, *winner.proof.assumptions),
        details=winner.proof.details | details,
        **tallies(errors, class_rows, task.classes, winner.model),
    )
    return Outcome(plan, winner, search.results(), certificate)


def by_cross_validation(task: Task, rows: Labelled, dependence: Dependence) -> Outcome:
    """No theorem covers errors pooled over folds, so there is no certificate."""
    plan, results, _ = _choose(task, rows, dependence)
    return Outcome(plan, _refit(task, rows, plan, 0, dependence.groups), results, None)


def _choose(task: Task, rows: Labelled, dependence: Dependence) -> Choice:
    return choose(task, rows, dependence, lambda request: default_plan(request, rows.X, rows.y))


def _error_rate(wrong: Bools) -> dict[str, Any]:
    return {"errors": int(wrong.sum()), "empirical_risk": float(wrong.mean())}


def _refit(
    task: Task, rows: Labelled, plan: Plan, index: int, groups: Groups | None = None
) -> Trial:
    everyone = np.arange(len(rows.y))
    split = MemorySplit(rows, Holdout(everyone, (everyone[:1],)), len(task.classes), groups)
    evaluator = CandidateEvaluator(plan, split, task.costs)
    trial = attempt(index, lambda: evaluator.trial(index))
    if trial.failure is not None:
        raise trial.failure
    return trial
