"""Decide which of a plan's candidates to try, and in what order."""

import math
import re
import time
from collections.abc import Callable, Iterable, Sequence
from numbers import Real
from operator import attrgetter
from typing import Any

import numpy as np

from riskbound.certification.search.distributed import DistributedSearch
from riskbound.certification.search.evaluator import CandidateEvaluator
from riskbound.certification.search.plan import Plan
from riskbound.certification.search.trials import Trial, attempt
from riskbound.certification.wrappers.costs import threshold_work
from riskbound.certification.wrappers.lookup import last_step
from riskbound.models.svc import SVC
from riskbound.models.warm_starts import follows_a_path
from riskbound.runtime import cluster
from riskbound.runtime.arrays import Floats
from riskbound.runtime.errors import InputError
from riskbound.runtime.nesting import core
from riskbound.runtime.progress import listening, report_progress, stage
from riskbound.runtime.threads import OutOfTime, deadline

_RANK = attrgetter("score", "mean_loss", "index")
_SIGNIFICANT = 3.0  # Standard errors. Chance alone gives such a gap about once in a thousand.
_NEGLIGIBLE = 1e-3  # A climb ends where a step gains less than this share of the loss.
_SECONDS = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600}
_CLIMB_LENGTH = 14  # Trials in a typical climb, for the progress bar.
KERNEL_OVERHEAD = 50  # A kernel value costs its features and this many multiply-adds more.
SPARSE_FEATURE_COST = 8


class Search:
    """Runs trials until the plan or the time is used up. Only the best keeps its model.

    `run` fits and scores a candidate, with the `evaluators`, which have the warm starts and the
    pilots. `stakes` is what each judged row costs when wrong. With `distribute`, and a Dask client,
    the workers run the trials. Unless it `is_optional`, the first fit may overrun the time.
    """

    def __init__(
        self,
        plan: Plan,
        run: Callable[[int], Trial],
        end: float,
        evaluators: Sequence[CandidateEvaluator] = (),
        stakes: Floats | None = None,
        distribute: bool = True,
        is_optional: bool = False,
    ) -> None:
        self._is_optional = is_optional
        self._plan, self._end, self._stakes = plan, end, stakes
        self._evaluator = evaluators[0] if evaluators else None
        client = cluster.current_client() if distribute and len(plan) > 1 else None
        has_workers = client and client.nthreads()
        self._remote = DistributedSearch(client, run, evaluators) if has_workers else None
        self._run = self._remote.trial if self._remote else run
        self._work = 0.0
        self._best: Trial | None = None
        self._trials: dict[int, Trial] = {}

    def best(self) -> Trial:
        """The trial with the least score. A tie goes to the earlier candidate."""
        if (best := self.best_if_any()) is None:
            raise next(t.failure for _, t in sorted(self._trials.items()) if t.failure)
        return best

    def best_if_any(self) -> Trial | None:
        is_lattice = self._plan.allowance is not None
        try:
            self._climb() if is_lattice else self._sweep()
        except OutOfTime:
            for index in () if is_lattice else range(len(self._plan)):
                self._trials.setdefault(index, Trial(index, "out of time"))
        finally:
            if self._remote:
                self._remote.close()
        report_progress(1.0)
        return self._best

    def results(self) -> list[dict[str, Any]]:
        """A row of `results_` for each trial."""
        return [self._result(trial) for _, trial in sorted(self._trials.items())]

    def _result(self, trial: Trial) -> dict[str, Any]:
        result: dict[str, Any] = {
            "params": self._plan.params[trial.index],
            "weight": float(self._plan.weights[trial.index]),
            "status": trial.status,
            **dict.fromkeys(("errors", "empirical_risk", "confidence_term", "bound")),
            "failure": trial.failure and f"{type(trial.failure).__name__}: {trial.failure}",
        }
        result |= trial.figures
        if result["bound"] is not None:
            result["confidence_term"] = result["bound"] - result["empirical_risk"]
        return result

    def _expect(self, indices: Iterable[int]) -> None:
        if self._remote:
            self._remote.expect(indices)

    def _sweep(self) -> None:
        self._expect(self._plan.order())
        for index in self._plan.order():
            if index not in self._trials and self._is_hopeless(index):
                self._trials[index] = Trial(index, "hopeless")
                if self._remote:
                    self._remote.forget(index)
            else:
                self._try(index, len(self._plan))

    def _climb(self) -> None:
        """In each family, move to a better neighbour until there is none."""
        self._expect(hubs := self._plan.hubs())
        for hub in hubs:
            self._try(hub, _CLIMB_LENGTH)
        for here in hubs:
            while (step := self._better_neighbour(here)) is not None:
                here = step

    def _better_neighbour(self, here: int) -> int | None:
        self._expect(steps := self._plan.neighbours(here))
        for step in steps:
            if self._end == math.inf and self._work > (self._plan.allowance or 0):
                return None
            self._try(step, _CLIMB_LENGTH)
            if self._mean_loss(step) < self._mean_loss(here) * (1 - _NEGLIGIBLE):
                return step
        return None

    def _try(self, index: int, expected: int) -> None:
        if index in self._trials and self._trials[index].status != "hopeless":
            return
        if self._evaluator and (parent := self._evaluator.parent(index)) is not None:
            self._try(parent, expected)
        done = len(self._trials)
        with stage(done, max(expected, done + 1)), self._time_limit():
            trial = self._trials[index] = attempt(index, lambda: self._run(index))
        if trial.failure is not None:
            return
        machine = core(trial.model)
        fits = 1 if self._stakes is None else threshold_work(machine)
        self._work += fits * _kernel_work(machine)
        self._best, loser = sorted([self._best or trial, trial], key=_RANK)
        if loser is not self._best:
            loser.model = loser.proof = None

    def _time_limit(self) -> Any:
        """None until there is a model to return."""
        end = self._end if self._best is not None or self._is_optional else math.inf
        if time.monotonic() > end:
            raise OutOfTime
        return deadline(end)

    def _is_hopeless(self, index: int) -> bool:
        """Whether a costly kernel machine is all but sure to lose to the best so far."""
        evaluator, model = self._evaluator, last_step(self._plan.models[index])
        is_kernel_machine = type(model) is SVC and follows_a_path(model)
        if not (is_kernel_machine and evaluator and evaluator.split.is_costly):
            return False
        if self._best is None or self._plan.weights[index] > self._plan.weights[self._best.index]:
            return False
        # The error has one valley along C and along gamma, and here is past a rise.
        for ray in self._plan.rays(index):
            fitted = [self._losses(step) for step in ray if self._mean_loss(step) < math.inf]
            if len(fitted) > 1 and is_surely_positive(fitted[0] - fitted[1]):
                return True
        if self._stakes is not None:  # A pilot has no threshold, so says nothing of costs.
            return False
        with listening(None), self._time_limit():
            pilot = attempt(index, lambda: Trial(index, wrong=evaluator.pilot(index))).wrong
        best = self._best.wrong
        return len(pilot) > 0 and pilot.mean() - best.mean() > _SIGNIFICANT * math.sqrt(
            pilot.var() / len(pilot) + best.var() / len(best)
        )

    def _losses(self, index: int) -> Floats:
        return self._trials[index].wrong * (1.0 if self._stakes is None else self._stakes)

    def _mean_loss(self, index: int) -> float:
        return self._trials[index].mean_loss if index in self._trials else math.inf


def is_surely_positive(differences: Floats) -> bool:
    return bool(differences.sum() > _SIGNIFICANT * np.linalg.norm(differences))


def value_cost(X: Any) -> float:
    """The multiply-adds in one kernel value between rows like these."""
    sparse_cost = SPARSE_FEATURE_COST * X.nnz / X.shape[0] if hasattr(X, "nnz") else math.inf
    return min(X.shape[1], sparse_cost) + KERNEL_OVERHEAD


def _kernel_work(model: Any) -> float:
    """A measure of a fit's time that is the same on every machine, so that searches repeat."""
    if type(model) is not SVC or model.kernel != "rbf" or not len(model.support_):
        return 0.0
    return model.shape_fit_[0] * len(model.support_) * value_cost(model.support_vectors_)


def as_seconds(budget: Any) -> float:
    """`30`, `"30s"`, `"5m"` or `"1.5h"`. None is no limit."""
    seconds = math.inf if budget is None else budget
    if isinstance(budget, str) and (match := re.fullmatch(r"(\d*\.?\d+) ?(s|m|min|h|)", budget)):
        seconds = float(match[1]) * _SECONDS[match[2]]
    if not (isinstance(seconds, Real) and float(seconds) > 0):
        raise InputError(f"budget must be a time such as 30s, 5m or 1h, not {budget!r}.")
    return float(seconds)
