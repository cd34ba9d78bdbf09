"""The ways to choose among candidates, and to certify the one chosen."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold

from riskbound.certification.bounds import theorems
from riskbound.certification.bounds.holdout import Count, figures, holdout_certificate, weakest
from riskbound.certification.certificate import (
    ALL_ROWS,
    HELD_OUT,
    INDEPENDENT_ROWS,
    WITH_COSTS,
    Certificate,
    Shares,
    by_class,
    log_risk,
    tallies,
)
from riskbound.certification.data.dependence import OVERRIDE, Dependence, Holdout
from riskbound.certification.data.fingerprint import Fingerprint, SeenRowsError, hash_inputs
from riskbound.certification.data.rows import count_rows, take_rows
from riskbound.certification.fitting.task import Outcome, Task, tabulate
from riskbound.certification.search.plan import Plan
from riskbound.certification.search.search import Search
from riskbound.certification.search.trials import Bench, Trial, attempt, predictions
from riskbound.certification.wrappers.costs import Costs
from riskbound.certification.wrappers.lookup import takes_kernel
from riskbound.runtime.arrays import Bools, Ints
from riskbound.runtime.errors import InputError
from riskbound.theory.binomial import disagreement_bound

FOLDS = 5


def by_holdout(task: Task, split: Holdout, shares: Shares | None = None) -> Outcome:
    plan, judged = task.plan_from(split.training), split.judged
    bench = Bench(plan, task.split(split.training, judged), task.costs)
    tests = [(np.searchsorted(judged, rows), task.truth[rows]) for rows in split.tests]
    count = partial(Count.of, n_classes=len(task.classes), is_series=split.is_series)
    return least_bound(
        plan,
        bench.trial,
        partial(Search, end=task.end, bench=bench, stakes=task.stakes(judged)),
        lambda trial: [count(trial.wrong[at], truth) for at, truth in tests],
        task.classes,
        task.costs,
        task.confidence,
        shares,
    )


def least_bound(
    plan: Plan,
    fit: Callable[[int], Trial],
    searching: Callable[[Plan, Callable[[int], Trial]], Search],
    counts: Callable[[Trial], list[Count]],
    classes: list[Any],
    costs: Costs | None,
    confidence: float,
    shares: Shares | None = None,
) -> Outcome:
    """Choose by the hold-out bound. `counts` gives each test's errors and rows in each class."""
    division = shares or (WITH_COSTS if costs else HELD_OUT)

    def result(trial: Trial) -> dict[str, Any]:
        weight = plan.weights[trial.index]
        found = [figures(t, classes, costs, confidence, weight, division) for t in counts(trial)]
        return found[weakest(found)] | {"bound": max(each["bound"] for each in found)}

    def run(index: int) -> Trial:
        trial = fit(index)
        found = result(trial)
        trial.mean_loss = found["cost" if costs else "empirical_risk"]
        trial.score = found["cost_bound" if costs else "bound"]
        return trial

    search = searching(plan, run)
    winner = search.best()
    certificate = holdout_certificate(
        winner.model,
        counts(winner),
        classes,
        confidence=confidence,
        candidates=len(plan),
        weight=float(plan.weights[winner.index]),
        shares=shares,
    )
    return Outcome(plan, winner, tabulate(plan, search.trials, result), certificate)


def by_disagreement(task: Task, split: Holdout, unlabelled: Any, is_known: Bools) -> Outcome:
    """Choose by hold-out at half the risk, refit on all rows, and pay for what that changed.

    `is_known` marks rows to which the others are as new as the unlabelled ones should be.
    """
    chosen = by_holdout(task, split, Shares(ALL_ROWS.bound / 2))
    first, refit = chosen.certificate, _refit(task, chosen.plan, chosen.winner.index)
    assert first is not None
    _require_unseen(task.X, unlabelled, is_known, chosen.winner.model)
    differ = predictions(chosen.winner.model, unlabelled) != predictions(refit.model, unlabelled)
    counts = first.errors, first.rows, int(differ.sum()), count_rows(unlabelled)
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


def by_theorem(task: Task, method: str, aside: Ints, originals: Ints | None) -> Outcome:
    """Structural risk minimisation on all rows. The bound counts those that are not `aside`."""
    plan, counted = task.plan_from(aside), np.delete(np.arange(len(task.y)), aside)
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
    X_counted = take_rows(task.X, counted) if len(aside) else task.X

    def run(index: int) -> Trial:
        log_delta = log_risk(task.confidence, plan.weights[index] * ALL_ROWS.bound)
        rows = task.X, task.y, task.sample_weight
        proof = theorems.prove(method, plan.fresh(index), *rows, aside, log_delta, n_copies)
        wrong = predictions(proof.model, X_counted) != task.y[counted]
        return Trial(index, model=proof.model, wrong=wrong, score=proof.bound, proof=proof)

    search = Search(plan, run, task.end)
    winner = search.best()
    errors, class_rows = by_class(winner.wrong, task.truth[counted], len(task.classes))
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
    results = tabulate(plan, search.trials, lambda trial: {"bound": float(trial.score)})
    return Outcome(plan, winner, results, certificate)


def by_cross_validation(task: Task, dependence: Dependence) -> Outcome:
    """No theorem covers errors pooled over folds, so there is no certificate."""
    plan, folds = task.plan_from(np.arange(len(task.y))), _folds(task, dependence)
    benches = [Bench(plan, task.split(*fold), task.costs, alone=False) for fold in folds]
    stakes = task.stakes(np.concatenate([held_out for _, held_out in folds]))

    def run(index: int) -> Trial:
        trials = [bench.trial(index) for bench in benches]
        wrong = np.concatenate([trial.wrong for trial in trials])
        loss = float(np.mean(wrong if stakes is None else wrong * stakes))
        return Trial(index, model=trials[0].model, wrong=wrong, score=loss)

    search = Search(plan, run, task.end, benches[0], stakes, others=benches[1:])
    index = search.best().index
    results = tabulate(plan, search.trials, lambda t: {"cost": t.score} if task.costs else {})
    return Outcome(plan, _refit(task, plan, index), results, None)


def _folds(task: Task, dependence: Dependence) -> list[tuple[Ints, Ints]]:
    if dependence.times is not None:  # Any other fold would be judged by a fit to its future.
        split = dependence.split(1 / FOLDS)
        return [(split.training, split.judged)]
    options = {"shuffle": True, "random_state": task.seed}
    codes = dependence.originals if dependence.groups is None else dependence.groups.codes
    if codes is not None:
        by_group = GroupKFold(min(FOLDS, len(np.unique(codes))), **options)
        return list(by_group.split(task.truth, groups=codes))
    kind = StratifiedKFold if np.bincount(task.truth).min() >= FOLDS else KFold
    return list(kind(min(FOLDS, len(task.y)), **options).split(task.truth, task.truth))


def _refit(task: Task, plan: Plan, index: int) -> Trial:
    everyone = np.arange(len(task.y))
    bench = Bench(plan, task.split(everyone, everyone[:1]), task.costs, alone=False)
    trial = attempt(index, lambda: bench.trial(index))
    if trial.failure is not None:
        raise trial.failure
    return trial
