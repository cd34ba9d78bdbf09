"""Fit a candidate on one side of a split, and count its errors on the other."""

from functools import cached_property
from typing import Any

import numpy as np
from sklearn.base import clone

from riskbound.certification.data.rows import take_rows, weight_arguments
from riskbound.certification.search.plan import Plan
from riskbound.certification.search.splits import Split
from riskbound.certification.search.trials import Trial
from riskbound.certification.wrappers.base import safe_from
from riskbound.certification.wrappers.costs import Costs, Thresholded
from riskbound.certification.wrappers.lookup import has_preprocessing, last_step, takes_kernel
from riskbound.models.logistic import LogisticRegression
from riskbound.models.warm_starts import WarmStartPath, follows_a_path
from riskbound.runtime.arrays import Bools
from riskbound.runtime.catching import catching

_PILOT_SHARE = 1 / 8


class CandidateEvaluator:
    """Tries a plan's candidates on one split, sharing preprocessing and warm starts among them."""

    def __init__(
        self, plan: Plan, split: Split, costs: Costs | None, alone: bool = True, tol: float = 0.0
    ) -> None:
        self._plan, self.split, self._costs = plan, split, costs
        self._tol = tol  # Enough for a logistic regression that is only to be compared.
        self._alone = alone  # Several evaluators could not all afford a table of distances.
        self.starts: dict[int, Any] = {}
        self._prepared: dict[int, _Prepared] = {}

    def parent(self, index: int) -> int | None:
        """The candidate that must be tried before this one."""
        warm = self.split.is_costly and follows_a_path(last_step(self._plan.models[index]))
        return self._plan.parent(index) if warm else None

    def trial(self, index: int) -> Trial:
        prepared, model = self._prepare(index), self._plan.fresh(index)
        last, parent = last_step(model), self.parent(index)
        arguments = weight_arguments(last, prepared.weights)
        if type(last) is LogisticRegression:
            last.tol = max(last.tol, self._tol)
        if follows_a_path(last):
            start = None if parent is None else self.starts.get(parent)
            self.starts[index] = prepared.path.fit(last, start, arguments)
        else:
            last.fit(safe_from(last, prepared.X), prepared.y, **arguments)
        if self._costs is not None:
            X, y, weights = prepared.gathered
            wrapper = Thresholded(clone(last), self._costs)
            last = wrapper.adopt(last, safe_from(last, X), y, weight_arguments(last, weights))
        if prepared.head is None:
            model = last
        else:
            model.steps = [*prepared.head.steps, (model.steps[-1][0], last)]
        trial = Trial(index, model=model, notices=list(prepared.notices))
        self.split.mark(trial, last, prepared.held_out)
        return trial

    def pilot(self, index: int) -> Bools:
        """The mistakes, on its own rows, of a fit to a small sample at the same regularisation.

        They flatter the candidate, so a pilot that does badly is a candidate that underfits.
        """
        prepared, last = self._prepare(index), last_step(self._plan.fresh(index))
        n_rows = len(prepared.y)
        rows = np.random.default_rng(0).choice(n_rows, round(_PILOT_SHARE * n_rows), replace=False)
        X, y = take_rows(prepared.X, rows), prepared.y[rows]
        weights = None if prepared.weights is None else prepared.weights[rows]
        last.set_params(C=last.C / _PILOT_SHARE, tol=0.1, probability=False)
        return last.fit(X, y, sample_weight=weights).predict(X) != y

    def _prepare(self, index: int) -> "_Prepared":
        plan, group = self._plan, self._plan.preprocessing[index]
        if group not in self._prepared:
            members = [
                m for m, g in zip(plan.models, plan.preprocessing, strict=True) if g == group
            ]
            sharers = [last_step(each) for each in members if self._alone and self.split.is_costly]
            self._prepared = {}  # The last group's rows are let go first.
            self._prepared[group] = _Prepared(plan.fresh(index), self.split, sharers)
        return self._prepared[group]


class _Prepared:
    """Both sides as the last step takes them, computed once for a group of candidates."""

    def __init__(self, candidate: Any, split: Split, sharers: list[Any]) -> None:
        self.head = candidate[:-1] if has_preprocessing(candidate) else None
        with catching() as self.notices:
            self._training, self.held_out = split.encode(self.head, takes_kernel(candidate))
        self.X, self.y, weights = (each.as_argument() for each in self._training.split(3))
        self.weights = weights if split.is_weighted else None
        self.path, self._most_gathered = WarmStartPath(self.X, self.y, sharers), split.most_gathered

    @cached_property
    def gathered(self) -> tuple[Any, ...]:
        return self._training.sample(self._most_gathered)
