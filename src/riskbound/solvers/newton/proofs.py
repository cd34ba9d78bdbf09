"""Directions whose claims to have converged are trusted only once a duality gap confirms them.

If a step would take a row's probability of some class below 0, it gives no dual point. That class
may then be ruled out for that row, which can only lower the minimum. What the other rows have to
gain is either little, which is a proof, or shows the way on.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import softmax

from riskbound.objectives.linear import LinearObjective
from riskbound.objectives.losses import LogisticLoss, SoftmaxLoss
from riskbound.objectives.objective import Point
from riskbound.objectives.pairs import with_reference
from riskbound.objectives.partitioned import PartitionedObjective
from riskbound.objectives.penalised import PenalisedObjective
from riskbound.objectives.restricted import IMPOSSIBLE, LimitingLoss
from riskbound.runtime.arrays import Bools, Floats
from riskbound.solvers.newton.descent import Direction, Step, is_final
from riskbound.solvers.newton.duality import is_within_by_gradient, is_within_gap, model_gap

REFUSALS = 2  # Of an approximate direction's claims, before it is given up.
EARLY = 1e-2  # Wild rows are looked at from this optimality on, as they fade by only e a step.
RELAXATIONS = 12
REACH = 1 - 1e-9  # A probability may lose this share. Rounding cannot tell more from too much.
VANISHED = 1e-150  # A probability that no move of a score can make matter.

Method = Callable[[Any], Direction]


class Checked:
    """For an approximate direction, which is given up if its claims fail or it turns uphill.

    With `factorable`, a Hessian may be formed for the proof.
    """

    def __init__(
        self,
        objective: PenalisedObjective,
        direction: Direction,
        tol: float,
        goal: float,
        factorable: bool = False,
    ) -> None:
        self._objective, self._direction, self._tol, self._goal = objective, direction, tol, goal
        self._factorable, self._refusals = factorable, 0

    def __call__(self, point: Point) -> Step:
        if self._refusals == REFUSALS:
            return Step(0 * point.theta, math.inf, trusted=False)
        step, size = self._direction(point), self._objective.size(point)
        if not is_final(step.decrement / size, self._tol):
            decrement = step.decrement if step.decrement > 0 else math.inf
            return step._replace(decrement=decrement, trusted=False)
        allowed = self._goal * size
        if step.trusted and not is_within_gap(
            self._objective, point, step, allowed, self._factorable
        ):
            if self._tol >= EARLY:  # So far out a proof may fail whatever the direction.
                self._tol /= 3
            else:
                self._refusals += 1
            return step._replace(trusted=False)
        return step


class Proved:
    """For a route's last stage. Its `method` must suit any relaxed objective too."""

    def __init__(
        self, objective: PenalisedObjective, method: Method, tol: float, goal: float
    ) -> None:
        self._objective, self._method, self._tol, self._goal = objective, method, tol, goal
        self._direction = method(objective)

    def __call__(self, point: Point) -> Step:
        objective, step = self._objective, self._direction(point)
        size, is_wild = objective.size(point), objective.design.is_wild
        if not is_final(step.decrement / size, EARLY if is_wild else self._tol):
            return step
        allowed, may_skip = self._goal * size, step.trusted and not (step.exact or is_wild)
        if may_skip and is_within_by_gradient(objective, point, allowed):
            return step
        step = self._relaxed(point, step, allowed)
        # Over partitions, separation is told from the steps, which a longer one would leave at 0.
        may_extend = is_wild and bool(objective.penalty or isinstance(objective, LinearObjective))
        return step._replace(may_extend=may_extend and not step.trusted)

    def _relaxed(self, point: Point, step: Step, allowed: float) -> Step:
        """Rule out the classes that fade, and let back those that then rise, until none does."""
        whole = objective = self._objective
        if point.value <= allowed and not whole.penalty:  # No loss is negative.
            return step
        here, bolder, excluded, singly = point, step, np.zeros((1, 1), bool), False
        tried = set[bytes]()
        for _ in range(RELAXATIONS):
            gap, direction = math.inf, bolder.direction
            if bolder.trusted and bolder.decrement <= allowed:
                gap, direction = model_gap(objective, here, bolder)
            forgone = max(point.value - here.value, 0.0)
            is_proved = gap + forgone <= allowed
            if is_proved and objective.is_within_reach(direction):
                return step._replace(trusted=True)
            if is_proved and isinstance(whole, PartitionedObjective):
                return step._replace(trusted=not whole.summed(count_deficits, point, direction))
            if not isinstance(whole, LinearObjective) or (
                here is point and whole.is_short(direction)
            ):
                break
            deficits, rising = _forecast(whole, point.theta, direction, excluded)
            if is_proved and not deficits.any():
                return step._replace(trusted=True)
            if rising.any():  # Several at once were too many.
                excluded, singly = excluded & ~rising, True
            elif (gain := _gain(point, here, bolder)) > 4 * (step.decrement + forgone):
                return Step(bolder.direction, gain, trusted=False)
            elif deficits.any() and not _has_own_class(whole, deficits):
                excluded = excluded | (deficits == deficits.max() if singly else deficits > 0)
            else:
                break
            if excluded.tobytes() in tried:
                break
            tried.add(excluded.tobytes())
            objective = _without(whole, excluded)
            here = objective.at(point.theta)
            bolder = self._method(objective)(here)
        return step._replace(trusted=False)


def _gain(point: Point, relaxed: Point, step: Step) -> float:
    """The decrement at `point` of a step that was found for the relaxed objective."""
    return step.decrement - float((point.gradient - relaxed.gradient) @ step.direction)


def _forecast(
    objective: LinearObjective, theta: Floats, direction: Floats, excluded: Bools
) -> tuple[Floats, Bools]:
    """For each class and row: how far below 0 the step's linear model takes its probability, and
    whether it is excluded and yet the step makes it likelier."""
    loss, shape = objective.loss, objective.shape
    assert isinstance(loss, LogisticLoss | SoftmaxLoss)
    scores, moves = (objective.design.scores(each.reshape(shape)) for each in (theta, direction))
    if loss.offset is not None:
        scores += loss.offset
    if not loss.shift_invariant:
        scores, moves = with_reference(scores), with_reference(moves)
    probabilities = softmax(np.where(excluded, -np.inf, scores), axis=0)
    moves -= np.take_along_axis(moves, probabilities.argmax(axis=0)[None], axis=0)
    moves -= (probabilities * moves).sum(axis=0)
    deficits = np.maximum(-REACH - moves, 0) * np.where(probabilities > VANISHED, probabilities, 0)
    return deficits * loss.weights, excluded & (moves > 1)


def count_deficits(objective: LinearObjective, point: Point, direction: Floats) -> int:
    """How many probabilities the step's linear model takes below 0."""
    deficits, _ = _forecast(objective, point.theta, np.array(direction), np.zeros((1, 1), bool))
    return int(np.count_nonzero(deficits))


def _has_own_class(objective: LinearObjective, marks: Floats) -> bool:
    """Whether some row's own class is marked. It cannot be ruled out, and the step will mend it."""
    assert isinstance(objective.loss, LogisticLoss | SoftmaxLoss)
    return bool(np.take_along_axis(marks, objective.loss.labels[None], axis=0).any())


def _without(objective: LinearObjective, excluded: Bools) -> LinearObjective:
    """The objective in which some of each row's classes are impossible."""
    loss = objective.loss
    assert isinstance(loss, LogisticLoss | SoftmaxLoss)
    if loss.shift_invariant:
        offset = np.where(excluded, IMPOSSIBLE, 0.0 if loss.offset is None else loss.offset)
        loss = SoftmaxLoss(loss.labels, len(excluded), loss.weights, offset)
    else:
        loss = LimitingLoss(loss.labels, loss.weights, loss.offset, excluded)
    return LinearObjective(objective.design, loss, objective.penalty)
