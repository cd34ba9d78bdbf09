"""Compare candidates on folds of the training part.

The test rows take no part, so the comparison may be as adaptive as it likes. Its winner is one
model, fixed before those rows are read, and has the whole of the risk to itself.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from riskbound.certification.data.dependence import Holdout
from riskbound.certification.data.rows import Labelled
from riskbound.certification.search.evaluator import CandidateEvaluator
from riskbound.certification.search.plan import Plan
from riskbound.certification.search.search import Search
from riskbound.certification.search.splits import MemorySplit, quiet_predictions
from riskbound.certification.search.trials import Trial
from riskbound.certification.wrappers.base import safe_from
from riskbound.certification.wrappers.costs import Costs
from riskbound.design.rows import InMemory, Rows
from riskbound.runtime.arrays import Floats, Ints
from riskbound.runtime.catching import catching
from riskbound.runtime.errors import DataWarning

ENOUGH_JUDGED = 2000  # Rows. More folds than it takes to judge so many seldom change the choice.
_LEAST_CHANCE = 1e-6  # So that one row, or a class that a fold lacks, cannot decide everything.
_ROUGH = 0.02  # A tolerance at which a logistic fit is within 0.02% of its least objective.


class Fold(MemorySplit):
    """With `preprocessing`, every candidate begins with that step, which is fitted only once.

    A trial keeps what `score` makes of its last step, the judged rows and their classes.
    """

    def __init__(
        self,
        rows: Labelled,
        holdout: Holdout,
        preprocessing: Any,
        by_log_loss: bool,
        score: Callable[[Any, Any, Ints], Any] | None = None,
    ) -> None:
        super().__init__(rows, holdout, 0)
        self._preprocessing, self._by_log_loss = preprocessing, by_log_loss
        self.is_shared, self._score = preprocessing is not None, score

    @cached_property
    def encoded(self) -> tuple[Any, Any]:
        """The training and the judged rows, each as X, y and the weights."""
        with catching():  # The refit will say it.
            sides = super().encode(clone(self._preprocessing), takes_kernel=False)
        return sides[0].as_argument(), sides[1].as_argument()

    def encode(self, head: Any, takes_kernel: bool) -> tuple[Rows, Rows]:
        if not self.is_shared:
            return super().encode(head, takes_kernel)
        (X, y, weights), (X_judged, y_judged, _) = self.encoded
        if len(head) > 1:
            rest = Pipeline(head.steps[1:])
            X, X_judged = rest.fit_transform(X, y), rest.transform(X_judged)
            if rest[0] != "passthrough":  # A basis is wide, and a rough fit needs no more digits.
                X = X.astype(np.float32)
        return InMemory((X, y, weights)), InMemory((X_judged, y_judged, None))

    def mark(self, trial: Trial, last: Any, held_out: Rows) -> None:
        X, y, _ = held_out.as_argument()
        trial.wrong = quiet_predictions(last, X) != y
        if self._score is not None:
            trial.scored = [self._score(last, X, self.rows.truth[self.judged])]
        if self._by_log_loss and hasattr(last, "predict_proba"):
            with catching(DataWarning):
                chances = np.asarray(last.predict_proba(safe_from(last, X)), np.float64)
            own = (chances * (y[:, None] == last.classes_)).sum(axis=1)
            trial.losses = -np.log(np.maximum(own, _LEAST_CHANCE))


@dataclass
class Entry:
    """The best candidate of one plan."""

    plan: Plan
    trial: Trial

    @property
    def params(self) -> dict[str, Any]:
        return self.plan.params[self.trial.index]

    def gain_over(self, other: "Entry") -> float:
        """How much less it loses on the same rows, in standard errors."""
        return standard_score(other.trial.losses - self.trial.losses)


@dataclass
class Validation:
    """Any number of plans may be tried in turn. `results` has the candidates of them all."""

    folds: Sequence[Fold]
    costs: Costs | None
    end: float
    by_log_loss: bool
    results: list[dict[str, Any]] = field(default_factory=list)

    def best(self, plan: Plan, distribute: bool = True) -> Entry:
        search = self._search(plan, distribute, is_optional=False)
        winner = search.best()
        self._record(search)
        return Entry(plan, winner)

    def best_if_any(self, plan: Plan) -> Entry | None:
        """None if the time runs out before the first fit ends, or if every fit fails."""
        search = self._search(plan, distribute=False, is_optional=True)
        winner = search.best_if_any()
        self._record(search)
        return None if winner is None else Entry(plan, winner)

    def _record(self, search: Search) -> None:
        self.results += [result | {"weight": None} for result in search.results()]

    def _search(self, plan: Plan, distribute: bool, is_optional: bool) -> Search:
        tol, alone = _ROUGH * self.folds[0].is_shared, len(self.folds) == 1
        evaluators = [CandidateEvaluator(plan, fold, self.costs, alone, tol) for fold in self.folds]
        judge = _Judge(evaluators, self._stakes, self._weights, self._has_chances(plan))
        return Search(plan, judge, self.end, evaluators, self._stakes, distribute, is_optional)

    def _has_chances(self, plan: Plan) -> bool:
        return self.by_log_loss and all(hasattr(each, "predict_proba") for each in plan.models)

    @cached_property
    def _judged(self) -> Labelled:
        rows, judged = self.folds[0].rows, np.concatenate([fold.judged for fold in self.folds])
        return rows._replace(X=np.empty((len(rows.y), 0))).take(judged)

    @property
    def _stakes(self) -> Floats | None:
        return None if self.costs is None else self.costs.at_stake(self._judged.y)

    @property
    def _weights(self) -> Floats | float:
        weights = self._judged.weights
        return 1.0 if weights is None or not weights.any() else weights / weights.mean()


@dataclass(frozen=True)
class _Judge:
    """A climb follows the log loss, which is smooth. Costs, if there are any, choose the winner."""

    evaluators: Sequence[CandidateEvaluator]
    stakes: Floats | None
    weights: Floats | float
    by_log_loss: bool

    def __call__(self, index: int) -> Trial:
        trials = [each.trial(index) for each in self.evaluators]
        wrong = np.concatenate([trial.wrong for trial in trials])
        figures: dict[str, Any] = {
            "errors": int(wrong.sum()),
            "empirical_risk": float(wrong.mean()),
        }
        losses = wrong * (1.0 if self.stakes is None else self.stakes)
        if self.stakes is not None:
            figures |= {"cost": float(losses.mean()), "cost_bound": None}
        if self.by_log_loss:
            losses = self.weights * np.concatenate([trial.losses for trial in trials])
            figures["log_loss"] = float(losses.mean())
        mean = float(losses.mean())
        found = Trial(index, model=trials[0].model, wrong=wrong, losses=losses, figures=figures)
        found.mean_loss, found.score = mean, figures.get("cost", mean)
        found.scored = [each for trial in trials for each in trial.scored]
        return found


def standard_score(differences: Floats) -> float:
    spread = float(differences.std()) / math.sqrt(len(differences))
    return float(differences.mean()) / spread if spread else 0.0
