"""One search's rows, splits and scorers, and the record of each fit, as scikit-learn keeps it."""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from time import perf_counter
from traceback import format_exc
from typing import Any

import numpy as np

from riskbound.runtime.arrays import Ints
from riskbound.runtime.sklearn_compat import is_plain_scorer, num_samples, search_helpers

# Given whether the training side is wanted: a fitted model, and X and y as it takes them.
Scored = Callable[[bool], AbstractContextManager[tuple[Any, Any, Any]]]


class Trials:
    def __init__(
        self, search: Any, settings: list[dict[str, Any]], X: Any, y: Any, routed: Any, cv: Any
    ) -> None:
        self.X, self.y, self._search, self._settings = X, y, search, settings
        self.scorer, self._routed, self._helpers = (
            search._get_scorers()[0],
            routed,
            search_helpers(),
        )
        rows = np.arange(num_samples(X))  # A splitter may give lists, or masks.
        splits = cv.split(X, y, **routed.splitter.split)
        self.splits: list[tuple[Ints, Ints]] = [(rows[train], rows[test]) for train, test in splits]
        # A plain scorer asks only for predictions. Any other may look at the whole model.
        self.is_plain = search.scoring is None or is_plain_scorer(self.scorer)
        self._scoring: AbstractContextManager[Any] = (
            nullcontext() if self.is_plain else threading.Lock()
        )
        self.outcomes: list[dict[str, Any]] = [{} for _ in range(len(settings) * len(self.splits))]

    def side(self, model: Any, split: int, training: bool) -> tuple[Any, Any]:
        """A fresh copy of X and y on one side of a split."""
        train, test = self.splits[split]
        return self._helpers.split(model, self.X, self.y, train if training else test, train)

    def fit_params(self, split: int) -> dict[str, Any]:
        return self._helpers.params_of(self.X, self._routed.estimator.fit, self.splits[split][0])

    def run_alone(self, index: int, split: int, model: Any) -> None:
        def fit() -> Scored:
            X, y = self.side(model, split, training=True)
            model.fit(*((X,) if y is None else (X, y)), **self.fit_params(split))
            return lambda training: nullcontext((model, *self.side(model, split, training)))

        self.run(index, split, fit)

    def run(self, index: int, split: int, fit: Callable[[], Scored], shared: float = 0.0) -> None:
        """Record a candidate's scores or failure. `shared` is its part of the common seconds."""
        search, outcome = self._search, self.outcomes[index * len(self.splits) + split]
        sides = {"test_scores": False} | (
            {"train_scores": True} if search.return_train_score else {}
        )
        began = perf_counter() - shared
        try:
            scored, outcome["fit_error"] = fit(), None
        except Exception:
            if search.error_score == "raise":
                raise
            outcome["fit_error"], outcome["score_time"] = format_exc(), 0.0
        outcome["fit_time"] = perf_counter() - began
        for name, training in sides.items():
            if outcome["fit_error"]:
                outcome[name] = self._helpers.failed(self.scorer, search.error_score)
                continue
            rows = self.splits[split][0 if training else 1]
            params = self._helpers.params_of(self.X, self._routed.scorer.score, rows)
            with self._scoring, scored(training) as given:
                outcome[name] = self._helpers.score(*given, self.scorer, params, search.error_score)
            outcome.setdefault("score_time", perf_counter() - began - outcome["fit_time"])
        if search.verbose > 1:
            self._report(index, split, outcome)

    def _report(self, index: int, split: int, outcome: dict[str, Any]) -> None:
        settings = ", ".join(f"{key}={value}" for key, value in self._settings[index].items())
        seconds = outcome["fit_time"] + outcome["score_time"]
        print(
            f"[CV {split + 1}/{len(self.splits)}] END {settings}; "
            f"score={outcome['test_scores']}; total time={seconds:.2f}s\n",
            end="",
        )
