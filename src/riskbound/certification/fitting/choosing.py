"""Choose one candidate by validation, from rows that hold none of the test."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.preprocessing import FunctionTransformer

from riskbound.certification.catalogue import LADDERS
from riskbound.certification.data.dependence import Dependence, Holdout
from riskbound.certification.data.folds import folds_of
from riskbound.certification.data.rows import Labelled
from riskbound.certification.fitting.task import Task
from riskbound.certification.search.bases import Ladder
from riskbound.certification.search.defaults import Request
from riskbound.certification.search.plan import Plan
from riskbound.certification.search.validation import ENOUGH_JUDGED, Fold, Validation
from riskbound.certification.wrappers.operating import Scored
from riskbound.runtime.catching import catching
from riskbound.tables.encoder import TableEncoder

# A fold of the default search keeps a tenth of its rows, within these limits. The refit has all.
FEWEST_COMPARED, MOST_COMPARED = 12_000, 40_000
_WIDE = 1000  # Columns. The folds of a wider table share one encoding.


class Choice(NamedTuple):
    plan: Plan  # Of the winner alone.
    results: list[dict[str, Any]]
    scored: Sequence[Scored] = ()  # Its rows on each fold, if a required rate needs them.

    @classmethod
    def of(cls, plan: Plan, index: int, results: list[dict[str, Any]]) -> "Choice":
        alone = {name: [value] for name, value in plan.params[index].items()}
        return cls(Plan(plan.estimator, alone), results)


def choose(
    task: Task, rows: Labelled, dependence: Dependence, built_in: Callable[[Request], Plan]
) -> Choice:
    """`built_in` gives the candidates of a family that is no ladder of bases."""
    settings, request = task.settings, task.request
    folds = folds_of(rows.truth, dependence, np.inf if settings.method == "none" else ENOUGH_JUDGED)
    is_default = request is not None and request.family in LADDERS
    if is_default:
        folds = [_thinned(fold, rows) for fold in folds]
    by_log_loss = (
        request is not None or settings.selection == "validation" or bool(task.requirement)
    )
    shared = request and request.preprocessing
    is_wide = getattr(rows.X, "shape", ())[1:] > (_WIDE,)
    if type(shared) is TableEncoder and len(folds) > 1 and is_wide:
        with catching():  # Its fit would take longer than all else, and it learns little from y.
            rows = rows._replace(X=clone(shared).fit_transform(rows.X, rows.y))
        shared = FunctionTransformer()
    score = None
    if task.requirement and not task.requirement.is_monotone:
        score = partial(task.requirement.scored, task.classes)
    validation = Validation(
        [Fold(rows, fold, shared, by_log_loss, score) for fold in folds],
        task.costs,
        task.end,
        by_log_loss,
    )
    if request is not None and is_default:
        winner = Ladder(request, validation).best()
    else:
        winner = validation.best(task.plan(built_in))
    choice = Choice.of(winner.plan, winner.trial.index, validation.results)
    return choice._replace(scored=winner.trial.scored)


def _thinned(fold: Holdout, rows: Labelled) -> Holdout:
    """The training rows are in random order. The first few of every class stay."""
    size = min(MOST_COMPARED, max(FEWEST_COMPARED, len(fold.training) // 10))
    kept, truth = np.arange(len(fold.training)) < size, rows.truth[fold.training]
    for label in np.flatnonzero(np.bincount(truth[kept], minlength=truth.max() + 1) < 10):
        kept[np.flatnonzero(truth == label)[:10]] = True
    judged = fold.tests[0]
    return Holdout(fold.training[kept], (judged[:: 1 + len(judged) // MOST_COMPARED],))
