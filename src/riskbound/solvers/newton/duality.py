"""A proof that a log loss has been minimised, since Newton's decrement alone is none.

One row with a huge value can hold nearly all of a column's curvature while it has almost no loss.
The decrement is then tiny, however much the other rows have to gain. An estimated Hessian, or a
solve that was cut short, can hide as much.

Take a step d, and the probabilities that Newton's linear model predicts after it. If none is
negative they are a point of the dual problem, and so bound the minimum from below. The duality gap
is at most the decrement (the Kullback–Leibler divergence is at most χ²), plus a charge for any
residual of Newton's equations. Two relaxations, which can only lower the minimum, extend this:

- Rows may be replaced by their tangents. So the Hessian of a sample gives a proof too.
- A class whose probability would turn negative may be ruled out for that row. What the rest then
  have to gain is either little, which is a proof, or shows the way on.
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
from riskbound.solvers.linalg.symmetric import SymmetricSolver
from riskbound.solvers.newton.descent import Direction, Step, is_final
from riskbound.solvers.newton.sampling import draw, row_leverage

# A bound is never tight, so the proved gap may be this many times tol²,
SLACK, LARGE_SLACK = 10.0, 100.0  # or more if a pass over the rows
LARGE_SWEEP = 2e7  # costs this many multiply-adds.
# With no ridge the gap falls only as the root of the error, so a wide lasso's may be this many
LASSO_SLACK = 10.0  # times tol itself. Closing it further would double the time.
FINEST_GAP = 1e-9  # Of the value. A finer one would be lost in the rounding of the residual.
REFUSALS = 2  # Of a quick direction's claim to have converged, before the careful one takes over.
EARLY = 1e-2  # Wild rows are looked at from this optimality on, as they fade by only e a step.
RELAXATIONS = 12
REACH = 1 - 1e-9  # A probability may lose this share. Rounding cannot tell more from too much.
ROWS_PER_PARAMETER = 4  # In the least sample that can give a proof.
VANISHED = 1e-150  # A probability that no move of a score can make matter.
FLATTEST = 1e-8  # Of a column's own curvature: the least that is looked for if no ridge gives any.

Method = Callable[[Any], Direction]


def gap_goal(objective: PenalisedObjective, tol: float) -> float:
    """The share of the value within which a converged fit is proved to be of its minimum."""
    goal = SLACK * tol**2
    if objective.sweep_cost > LARGE_SWEEP and not objective.design.is_wild:
        is_lasso = objective.l1 is not None and not objective.is_firm
        is_wide = objective.n_parameters > objective.design.n_rows
        goal = LASSO_SLACK * tol if is_lasso and is_wide else LARGE_SLACK * tol**2
    return max(goal, FINEST_GAP)


class Proved:
    """A direction whose steps are trusted only when the duality gap is below `goal`.

    `quick` gives the steps until its claims fail. `careful` must suit any relaxed objective too.
    With `factorable`, a Hessian may be formed for the proof.
    """

    def __init__(
        self,
        objective: PenalisedObjective,
        careful: Method,
        tol: float,
        goal: float,
        quick: Direction | None = None,
        factorable: bool = False,
    ) -> None:
        self._objective, self._method, self._tol, self._goal = objective, careful, tol, goal
        self._quick, self._factorable, self._refusals = quick, factorable, 0
        self._careful: Direction | None = None

    def __call__(self, point: Point) -> Step:
        objective = self._objective
        size = objective.size(point)
        if self._quick and self._refusals < REFUSALS:
            step = self._quick(point)
            is_claim = is_final(step.decrement / size, self._tol)
            if not (is_claim or step.decrement > 0):  # Rounding has turned it uphill.
                self._quick = None
                return self(point)
            if not (is_claim and step.trusted):
                return step
            if self._is_quickly_proved(point, step, self._goal * size):
                return step
            self._refusals += 1
            return step._replace(trusted=False)
        self._careful = self._careful or self._method(objective)
        step = self._careful(point)
        if is_final(step.decrement / size, EARLY if objective.design.is_wild else self._tol):
            step = self._relaxed(point, step, self._goal * size)
            # Over partitions, separation is told from the steps, which a leap would leave at 0.
            in_memory = isinstance(objective, LinearObjective)
            may_leap = objective.design.is_wild and bool(objective.penalty or in_memory)
            return step._replace(timid=may_leap and not step.trusted)
        return step

    def _is_quickly_proved(self, point: Point, step: Step, allowed: float) -> bool:
        """The cheapest proof is tried first."""
        objective = self._objective

        def by_residual() -> bool:
            gap, direction = _model_gap(objective, point, step)
            return gap <= allowed and objective.is_within_reach(direction)

        if objective.l1 is not None or not isinstance(objective, LinearObjective):
            return by_residual()
        is_ridge = objective.is_firm
        is_binary = objective.shape[0] == 1  # With more classes this bound is seldom tight enough.
        if is_ridge and is_binary and _gradient_gap(objective, point) <= allowed:
            return True
        if step.exact or not self._factorable:
            return by_residual()
        size = 3 * step.decrement / allowed * objective.design.n_rows
        size = max(size, ROWS_PER_PARAMETER * objective.n_parameters)
        is_costly = size * objective.hessian_row_cost > objective.sweep_cost / 2
        if is_ridge and is_costly and by_residual():
            return True
        return _sampled_gap(objective, point, size) <= allowed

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
                gap, direction = _model_gap(objective, here, bolder)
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


def _gradient_gap(objective: LinearObjective, point: Point) -> float:
    """For two classes, the gap if the gradient is charged to the ridge. It takes no pass over X."""
    design, gradient = objective.design, point.gradient.reshape(objective.shape)
    ridge = objective.penalty_diagonal(point.theta)[0, design.slopes]
    length = math.sqrt(np.sum(gradient[:, design.slopes] ** 2 / ridge))
    if not design.intercept:
        return length**2 / 2
    # The intercept takes a Newton step. Cauchy and Schwarz bound what that adds to the gradient.
    bends = point.curvature[0]
    shift = gradient[0, 0] / (bends.sum() + 1e-300)
    columns = design.n_rows * np.sum((design.reach > 0) / ridge)
    length += abs(shift) * math.sqrt(bends @ bends * columns)
    return float(length**2 / 2 + shift * gradient[0, 0]) if abs(shift) <= 0.5 else math.inf


def _solved(bends: Floats, pulls: Floats) -> Floats:
    """Newton's equations for the intercepts alone, which may all shift together to no effect."""
    units = 1 / np.sqrt(bends.diagonal() + 1e-300)
    return np.linalg.lstsq(bends * units * units[:, None], pulls * units, rcond=1e-13)[0] * units


def _sampled_gap(objective: LinearObjective, point: Point, size: float) -> float:
    """The gap if only about `size` rows are curved, and the rest are tangents."""
    importance = objective.loss.traces(point.curvature)
    if not objective.is_firm:  # Then only its own rows can curve a rare column.
        importance = importance * row_leverage(objective, point)
    rows, _ = draw(importance, size)
    solver = SymmetricSolver(objective.hessian(point, (rows, np.ones(len(importance)))))
    if not solver.is_definite:
        return math.inf
    ascent = solver.solve(point.gradient)
    if not objective.is_short(ascent):
        moves = objective.design.take(rows).scores(ascent.reshape(objective.shape))
        if np.ptp(with_reference(moves), axis=0).max() > 1:
            return math.inf
    return float(point.gradient @ ascent)


def _model_gap(objective: PenalisedObjective, point: Point, step: Step) -> tuple[float, Floats]:
    """The gap if no probability turns negative, and the step to which that refers."""
    if step.exact:
        return step.decrement, step.direction
    design, multiply = objective.design, objective.hessian_product(point)
    direction = step.direction.reshape(objective.shape).copy()
    if design.intercept:  # No penalty can be charged for the intercepts' residual, so it must be 0.
        bends, pulls = objective.intercept_equations(point, direction)
        pulls += point.gradient[:: design.n_columns]
        direction[:, 0] -= _solved(bends, pulls)
    direction = direction.ravel()
    product = multiply(direction)
    residual = point.gradient + product
    gap, l1 = abs(float(direction @ product)), objective.l1
    noise = np.tile(objective.rounding(point), objective.shape[0])
    residual[:: design.n_columns] *= not design.intercept
    ridge = least_curvature(objective, point).ravel()
    if l1 is None:
        excess = np.maximum(np.abs(residual) - noise, 0)
        return gap + float(excess @ (excess / ridge)), direction

    # The penalty's slope is what the dual point asks for, as far as ±l1 allows.
    slopes = np.clip(-residual, -l1, l1)
    gap += float(np.maximum((l1 - noise) * np.abs(point.theta) - slopes * point.theta, 0).sum())
    excess = np.maximum(np.abs(residual) - l1 - noise, 0)
    if objective.is_firm or not l1.reshape(objective.shape)[:, design.slopes].all():
        charge = float(excess @ (excess / ridge))
    else:
        charge = math.inf
    # Or all the dual point's forces may shrink until they fit, and the bound shrinks no faster.
    shrinkage = float(np.max(excess / np.maximum(l1 + excess, 1e-300)))
    return gap + min(charge, shrinkage * point.value), direction


def least_curvature(objective: PenalisedObjective, point: Point) -> Floats:
    """For each parameter: the ridge or, where there is none to rely on, an assumed least."""
    total = float(objective.traces(point).sum()) + 1e-300
    least = np.full(objective.shape, FLATTEST * total)
    if objective.penalty_coupling is None:
        ridge = objective.penalty_diagonal(point.theta)
        least = np.where(ridge > 0, ridge, least)
    least[:, : objective.design.intercept] = total / len(least)
    return least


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
