"""Gradient descent, θ ← θ − η ∇E: on all the rows at once, on batches of them, or row by row."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from riskbound.objectives.objective import Point
from riskbound.runtime.arrays import Floats
from riskbound.runtime.progress import closeness, report_progress
from riskbound.solvers.sgd.delta_error import DeltaError
from riskbound.solvers.solution import Solution, Status

# An adaptive rate settles where about one epoch in eight is undone.
SETBACK, RECOVERY = 0.5, 1.1
ROUNDING = 1e-13  # An error that rises by this share has not risen.
BLOWN_UP = 1e6  # Errors start below the number of classes.


@dataclass(frozen=True)
class Schedule:
    """The rate at update t, counted from 1, is min(`ceiling`, `rate` / t^`power`)."""

    rate: float
    power: float = 0.0
    adaptive: bool = False  # Undo an epoch that raises the error. One batch gathers momentum.
    ceiling: float = math.inf
    updates: int = 0  # Made before this descent.


class Trace(NamedTuple):
    errors: list[float]  # At the start, and after each epoch.
    updates: int
    diverged: bool


class _Momentum:
    """Nesterov's, lost whenever it leads uphill (O'Donoghue and Candès, 2015).

    Epochs then grow as the root of the columns' condition number, and not as the number itself.
    """

    def __init__(self, theta: Floats) -> None:
        self._last, self._steps, self.share = theta, 0, 0.0

    def beyond(self, stepped: Floats, gradient: Floats) -> Floats:
        velocity, self._last = stepped - self._last, stepped
        steps = self._steps if np.vdot(gradient, velocity) < 0 else 0
        self._steps, self.share = steps + 1, steps / (steps + 3)
        return stepped + self.share * velocity


@np.errstate(over="ignore", invalid="ignore")  # Divergence is noticed, and reported.
def descend(
    error: DeltaError,
    start: Floats,
    schedule: Schedule,
    batch_size: int,
    rng: np.random.Generator | None,
    tol: float | None,
    max_epochs: int,
) -> Solution:
    """Shuffles the rows if given `rng`, and measures optimality if given `tol`.

    The solution's state is a Trace. After divergence, its θ is the best that was seen.
    """
    n_rows = error.design.n_rows
    n_batches = -(-n_rows // batch_size)

    def moved(point: Point, rates: Floats) -> Floats:
        if n_batches == 1:
            stepped = point.theta - rates[0] * point.gradient
            return momentum.beyond(stepped, point.gradient) if schedule.adaptive else stepped
        order = np.arange(n_rows) if rng is None else rng.permutation(n_rows)
        return error.epoch(point.theta, order, batch_size, rates)

    def measured(point: Point) -> float:
        return math.nan if tol is None else error.optimality(point)

    point = best = error.at(start)
    momentum = _Momentum(start)
    errors, updates, pace = [point.value], schedule.updates, 1.0
    status, optimality = Status.ITERATION_LIMIT, measured(point)
    for epoch in range(max_epochs):
        if tol is not None and optimality <= tol:
            break
        times = np.arange(updates + 1.0, updates + n_batches + 1)
        rates = np.minimum(schedule.ceiling, pace * schedule.rate / times**schedule.power)
        trial, updates = error.at(moved(point, rates)), updates + n_batches
        fell = trial.value <= point.value * (1 + ROUNDING)
        if schedule.adaptive and fell:
            pace = min(1.0, pace * RECOVERY)
        elif schedule.adaptive:
            pace *= 1.0 if momentum.share else SETBACK  # The momentum is blamed first.
            trial, momentum = point, _Momentum(point.theta)
        elif not (fell or trial.value < BLOWN_UP):
            status, point, optimality = Status.STALLED, best, measured(best)
            break
        point, optimality = trial, measured(trial)
        best = min(best, point, key=lambda each: each.value)
        errors.append(point.value)
        report_progress(max(closeness(optimality, tol or 0.0), (epoch + 1) / max_epochs))
    trace = Trace(errors, updates, diverged=status is Status.STALLED)
    if tol is not None and optimality <= tol:
        status = Status.CONVERGED
    return Solution(point.theta, status, optimality, len(errors) - 1, trace)
