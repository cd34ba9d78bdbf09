"""Fit a candidate on one part of the rows, and mark its predictions on another."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.base import clone

from riskbound.certification.data.rows import count_rows, take_columns, take_rows, weight_arguments
from riskbound.certification.search.plan import Plan
from riskbound.certification.wrappers.costs import Costs, Thresholded
from riskbound.certification.wrappers.lookup import (
    has_preprocessing,
    last_step,
    safe_from,
    takes_kernel,
)
from riskbound.models.series import Series, follows_a_path
from riskbound.runtime.arrays import Bools, Floats, Ints
from riskbound.runtime.catching import catching
from riskbound.runtime.errors import DataWarning, InputError
from riskbound.tables.drift import unwatched

COSTLY_ROWS = 2000  # On fewer, a fit is too quick for shortcuts to pay.
_PILOT_SHARE = 1 / 8


@dataclass(frozen=True)
class Split:
    X: Any
    y: np.ndarray
    sample_weight: Floats | None
    training: Ints
    held_out: Ints


@dataclass
class Trial:
    """One candidate's outcome."""

    index: int
    status: str = "fitted"  # Or "failed", "hopeless" or "out of time".
    model: Any = None
    wrong: Bools = field(default_factory=lambda: np.empty(0, bool))
    score: float = math.inf  # The least wins.
    mean_loss: float | None = None  # Given where it is not simply the mean of `wrong`.
    proof: Any = None
    failure: Exception | None = None
    notices: list[warnings.WarningMessage] = field(default_factory=list)


def attempt(index: int, run: Callable[[], Trial]) -> Trial:
    """Run a trial, keeping its warnings or its failure until the winner is known."""
    try:
        with catching() as notices:
            trial = run()
    except Exception as failure:
        return Trial(index, "failed", failure=failure)
    trial.notices += notices
    return trial


def predictions(model: Any, X: Any) -> np.ndarray:
    # Rare levels land in the held-out part by chance, and the bound accounts for them.
    with catching(DataWarning):
        return np.asarray(model.predict(safe_from(model, X))).reshape(count_rows(X))


def assembled(candidate: Any, head: Any, last: Any) -> Any:
    """The candidate, made of its fitted preprocessing, if it has any, and its fitted last step."""
    if head is None:
        return last
    candidate.steps = [*head.steps, (candidate.steps[-1][0], last)]
    return candidate


class Bench:
    """Tries a plan's candidates on one split."""

    def __init__(self, plan: Plan, split: Split, costs: Costs | None, alone: bool = True) -> None:
        self._plan, self._split, self._costs = plan, split, costs
        self._alone = alone  # Several benches could not all afford a table of distances.
        self.starts: dict[int, Any] = {}
        self._prepared: dict[int, _Prepared] = {}
        self.is_costly = len(split.training) >= COSTLY_ROWS

    def parent(self, index: int) -> int | None:
        """The candidate that must be tried before this one."""
        warm = self.is_costly and follows_a_path(last_step(self._plan.models[index]))
        return self._plan.parent(index) if warm else None

    def trial(self, index: int) -> Trial:
        prepared, model = self._prepare(index), self._plan.fresh(index)
        last, parent = last_step(model), self.parent(index)
        arguments = weight_arguments(last, prepared.weights)
        if follows_a_path(last):
            start = None if parent is None else self.starts.get(parent)
            self.starts[index] = prepared.series.fit(last, start, arguments)
        else:
            last.fit(safe_from(last, prepared.X), prepared.y, **arguments)
        if self._costs is not None:
            wrapper = Thresholded(clone(last), self._costs)
            last = wrapper.adopt(last, safe_from(last, prepared.X), prepared.y, arguments)
        model = assembled(model, prepared.head, last)
        wrong = predictions(last, prepared.X_held) != self._split.y[self._split.held_out]
        return Trial(index, model=model, wrong=wrong, notices=list(prepared.notices))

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
            sharers = [last_step(each) for each in members if self._alone and self.is_costly]
            self._prepared = {}  # The last group's rows are let go first.
            self._prepared[group] = _Prepared(plan.fresh(index), self._split, sharers)
        return self._prepared[group]


class _Prepared:
    """Both parts as the last step takes them, computed once for a group of candidates."""

    def __init__(self, candidate: Any, split: Split, sharers: list[Any]) -> None:
        X, training = split.X, split.training
        if takes_kernel(candidate):
            if np.shape(X) != (count_rows(X),) * 2:
                raise InputError(f"A precomputed kernel must be square, not {np.shape(X)}.")
            X = take_columns(X, training)
        self._all, self._held_out = X, split.held_out
        self.X, self.y = take_rows(X, training), split.y[training]
        self.weights = None if split.sample_weight is None else split.sample_weight[training]
        self.head = candidate[:-1] if has_preprocessing(candidate) else None
        with catching() as self.notices:
            if self.head is not None:
                self.X = self.head.fit_transform(self.X, self.y)
        self.series = Series(self.X, self.y, sharers)

    @cached_property
    def X_held(self) -> Any:
        X = take_rows(self._all, self._held_out)
        with unwatched():
            return X if self.head is None else self.head.transform(X)
