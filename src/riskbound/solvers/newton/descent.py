"""Damped Newton descent (Boyd and Vandenberghe, Convex Optimization, section 9.5).

A direction proposes a step and the decrement λ² that goes with it, which is about twice the
distance from the value to the minimum. The fit has converged when √(λ² / value) ≤ tol, a test
that does not depend on the units of the parameters, and the direction trusts its step. A small
decrement is no proof by itself: `duality` supplies one.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from riskbound.objectives.objective import ROUNDING, Objective, Point
from riskbound.runtime.arrays import Floats
from riskbound.runtime.progress import closeness, report_progress
from riskbound.runtime.threads import stop_if_cancelled
from riskbound.solvers.solution import Solution, Status

SUFFICIENT_DECREASE = 1e-4  # Armijo's constant.
FLATTENED = 0.8  # Wolfe's constant: the share of the first slope that may remain.
LEVEL = 0.99  # A step that leaves this share of the optimality has gained nothing.
MAX_DOUBLINGS = 5
MAX_TRIALS = 60
CANCELLED = 1e-10  # The rounding of a value whose large coefficients cancel, as a share of it.


class Step(NamedTuple):
    direction: Floats
    decrement: float  # Infinite if the direction has given up.
    trusted: bool = True  # False if the decrement may be far too small to judge convergence by.
    exact: bool = False  # Whether it solves Newton's equations for the true Hessian.
    may_extend: bool = False  # Whether a far longer step may do better.
    rough: bool = False  # Whether it may overshoot, and so must not be taken untried.


class _Trial(NamedTuple):
    length: float
    value: float
    slope: float


Direction = Callable[[Point], Step]


def newton(
    objective: Objective,
    start: Floats | Point,
    direction: Direction,
    tol: float,
    max_iter: int,
    is_short: Callable[[Floats], bool] = lambda step: False,
    enough: float = 0.0,
) -> Solution:
    """Minimise from `start`. The solution's state is the last point that was evaluated.

    `is_short` may vouch that the quadratic model holds over a step, which saves an evaluation.
    If rounding keeps `tol` out of reach, an optimality of `enough` will do.
    """
    point = start if isinstance(start, Point) else objective.at(start)
    optimality = math.inf
    for iteration in range(1, max_iter + 1):
        stop_if_cancelled()
        step = direction(point)
        if not math.isfinite(step.decrement):
            return Solution(point.theta, Status.STALLED, optimality, iteration, point)
        previous, optimality = optimality, math.sqrt(abs(step.decrement) / objective.size(point))
        at_rounding_level = LEVEL * previous <= optimality <= max(enough, math.sqrt(ROUNDING))
        if step.trusted and (optimality <= tol or at_rounding_level):
            # The last step adds digits, unless it is long, in a direction with no curvature.
            theta: Floats = point.theta if step.rough else point.theta + step.direction
            if not (step.rough or is_short(step.direction)):
                last = objective.at(theta)
                point = last if last.value <= point.value + _noise(objective, point) else point
                theta = point.theta
            return Solution(theta, Status.CONVERGED, optimality, iteration, point)
        report_progress(closeness(optimality, tol))
        better = _line_search(objective, point, step)
        if better is None:
            status = Status.CONVERGED if step.trusted and optimality <= enough else Status.STALLED
            return Solution(point.theta, status, optimality, iteration, point)
        point = better
    return Solution(point.theta, Status.ITERATION_LIMIT, optimality, max_iter, point)


def is_final(relative_decrement: float, tol: float) -> bool:
    """Whether `newton` could stop at a trusted step with this decrement over the size."""
    return abs(relative_decrement) <= max(tol**2, ROUNDING)


def _noise(objective: Objective, point: Point) -> float:
    return point.rounding * objective.size(point)


def _line_search(objective: Objective, point: Point, step: Step) -> Point | None:
    """The full step if the value falls by enough, and else one that meets Wolfe's conditions.

    A step is usually too long because the loss of a few outlying rows starts to rise steeply.
    Stopping where it does, not merely short of that, lets the next Hessian see those rows.
    """
    size, best = objective.size(point), None
    noise, allowed = max(point.rounding, CANCELLED) * size, ROUNDING * size
    short, long = _Trial(0.0, point.value, -step.decrement), None
    length = 1.0
    for _ in range(MAX_TRIALS):
        moved = objective.at(point.theta + length * step.direction)
        slope = float((moved.gradient - point.gradient) @ step.direction) - step.decrement
        rise = moved.value - point.value
        if abs(rise) <= noise:
            # Rounding may hide the change in value, but not the slopes (Hager and Zhang, 2005).
            rise = length * (slope - step.decrement) / 2
        trial = _Trial(length, point.value + rise, slope)
        if rise <= allowed - SUFFICIENT_DECREASE * length * step.decrement:
            best, short = moved, trial
            if step.may_extend and long is None:
                return _extended(objective, point, step, moved)
            if long is None or slope >= -FLATTENED * step.decrement or length > 0.95 * long.length:
                break
        else:
            long = trial
        length = _between(short, long)
    return best


def _extended(objective: Objective, point: Point, step: Step, best: Point) -> Point:
    """Double the step while the value falls. Its slope shows that long after the value cannot."""
    for doublings in range(1, MAX_DOUBLINGS + 1):
        moved = objective.at(point.theta + 2**doublings * step.direction)
        slope = (moved.gradient - point.gradient) @ step.direction - step.decrement
        if not (
            slope < ROUNDING * step.decrement
            and moved.value <= best.value + _noise(objective, best)
        ):
            break
        best = moved
    return best


def _between(short: _Trial, long: _Trial) -> float:
    """Where the two tangents cross, which is the corner if the value has one.

    If the value rises smoothly that is too far, so a power of the length may give the first guess.
    """
    width, turn = long.length - short.length, long.slope - short.slope
    share = (long.slope - (long.value - short.value) / width) / turn if turn > 0 else 0.5
    if not short.length and 0 < share < 1 and 0 < -short.slope < turn:
        share = min(share, (-short.slope / turn) ** (1 / share - 1))
    return short.length + width * (min(0.9, max(0.01, share)) if math.isfinite(share) else 0.1)
