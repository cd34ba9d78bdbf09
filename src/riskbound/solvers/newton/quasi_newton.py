"""Preconditioned L-BFGS (Nocedal and Wright, Numerical Optimization, section 7.2).

Only the gradient has to be exact for the optimum to be exact, and a step costs one pass over the
rows. The first preconditioner is a diagonal. A better one is built once the steps have cost twice
what it will, or once their rate shows that it will pay. So a fit never costs much more than if the
best had been chosen at the start. Costs are counted, never timed.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from riskbound.design.panels import Panels
from riskbound.objectives.linear import LinearObjective
from riskbound.objectives.objective import Point
from riskbound.runtime.arrays import Floats
from riskbound.runtime.jit import inlined, jit
from riskbound.runtime.simd import dot
from riskbound.solvers.linalg.symmetric import Operator
from riskbound.solvers.newton.descent import Step, is_final
from riskbound.solvers.newton.duality import ROWS_PER_PARAMETER, estimated_gap
from riskbound.solvers.newton.preconditioners import Option, options
from riskbound.solvers.newton.routes import EASY_CURVATURE, Shape

# Pairs of a step and its change in the gradient. Fewer cost only a few per cent more steps,
MEMORY, SHORT_MEMORY = 10, 5
CACHED_PARAMETERS = 4096  # which pays once the pairs no longer fit in the cache.
STEP_OVERHEAD = 2e6  # Python's share of a step, in multiply-adds.
PAIRS_COST = 400  # For each parameter.
# A preconditioner is stale once the value has fallen by this share of the rows' total curvature.
STALE = 0.3
WINDOW = 5  # The fewest steps over which the rate of convergence is measured.
SETTLED = 1e-2  # With a decrement below this share of the value, the curvatures hardly change.
# A preconditioner is built only if the steps left would cost this share of it. The share is under 1
# because the rate of the latest steps seldom lasts.
PAYBACK = 0.7
STEPS_PER_DIGIT = 1.5  # Of the duality gap, with the best preconditioner.
# No loss is negative, so a step whose decrement is far above the value would overshoot.
BOLDEST = 1.5
# Between separable classes the loss is exponential, and a secant step only halves it. So if the
# value has fallen by this share, and the decrement is as large, the next step is the boldest.
STEEP = 1 / 3
SMALL_SCORE = 0.1  # Below this, the tolerance shrinks with the scores.


def step_cost(objective: LinearObjective) -> float:
    return objective.quickest_pass + STEP_OVERHEAD + PAIRS_COST * objective.n_parameters


class Built(NamedTuple):
    level: int
    solve: Operator
    total_curvature: float

    def scaled(self, share: float) -> "Built":
        """For a share of the rows."""
        level, solve, total_curvature = self
        return Built(level, lambda vector: solve(vector / share), share * total_curvature)


@dataclass
class Carried:
    """What one fit leaves for the next, under another penalty."""

    level: int = 0  # Of the preconditioner that it ended with.
    panels: Panels | None = None  # The rows, packed in float32.
    built: Built | None = None  # That preconditioner itself.
    lent: Built | None = None  # One for the next fit to start with, from a fit much like it.


class QuasiNewton:
    def __init__(
        self, objective: LinearObjective, tol: float, shape: Shape, carried: Carried | None = None
    ) -> None:
        self._carried = carried or Carried()
        self._objective, self._tol, self._shape = objective, tol, shape
        size = objective.n_parameters
        self._options = options(objective, shape.step_cost)
        self._level, self._age, self._stale_below = -1, 0, math.inf
        # Steps, changes in the gradient, and preconditioned changes, with the oldest overwritten.
        memory = MEMORY if size <= CACHED_PARAMETERS else SHORT_MEMORY
        self._pairs, self._curvatures = np.empty((memory, 3, size)), np.empty(memory)
        self._count, self._decrements, self._size = 0, list[float](), math.inf
        self._last: tuple[Floats, Floats, Floats] | None = None

    def __call__(self, point: Point) -> Step:
        objective = self._objective
        if not self.steps and (lent := self._carried.lent) and lent.level < len(self._options):
            self._adopt(lent, point)
        elif (level := self._level_to_build(point)) is not None:
            self._adopt(Built(level, *self._options[level].build(objective, point)), point)
        here = point.theta, point.gradient, self._solve(point.gradient)
        direction, decrement, self._count = _two_loops(
            here, self._last or here, self._pairs, self._curvatures, self._count
        )
        self._last, self._age = here, self._age + 1
        size = objective.size(point)
        is_steep = self.steps > 1 and min(1 - size / self._size, decrement / size) > STEEP
        self._size = size
        self._decrements.append(decrement / size)
        is_claim = self._is_close(point, decrement / size) and self._is_provable(point, size)
        if not is_claim and (is_steep or decrement > BOLDEST * size):
            direction, decrement = direction * (BOLDEST * size / decrement), BOLDEST * size
        return Step(direction, decrement, is_claim, rough=not self._option.is_hessian)

    @property
    def steps(self) -> int:
        return len(self._decrements)

    @property
    def _option(self) -> Option:
        return self._options[self._level]

    def _is_close(self, point: Point, relative_decrement: float) -> bool:
        """Under a strong penalty all scores are tiny, and their signs need more digits."""
        if not is_final(relative_decrement, self._tol):
            return False
        slopes = point.theta.reshape(self._objective.shape)[:, self._objective.design.slopes]
        squared_score = float(np.vdot(slopes, slopes)) / len(slopes)
        finest = (self._tol / SMALL_SCORE) ** 2 * squared_score
        return abs(relative_decrement) <= max(finest, point.rounding**2)

    def _is_provable(self, point: Point, size: float) -> bool:
        """Whether the gradient is small enough for a proof, or a Hessian's proof is the cheaper."""
        objective, shape = self._objective, self._shape
        if shape.has_ridge and shape.goal >= 1:
            return True
        excess = estimated_gap(objective, point) / (shape.goal * size)
        if excess <= 1 or not (shape.is_factorable and self._option.is_hessian):
            return bool(excess <= 1)
        rows = min(shape.n_rows, ROWS_PER_PARAMETER * shape.n_parameters)
        proof = rows * objective.hessian_row_cost + shape.n_parameters**3 / 3
        return bool(proof <= STEPS_PER_DIGIT * math.log10(excess) * shape.step_cost)

    def _level_to_build(self, point: Point) -> int | None:
        """The best preconditioner that is due, if enough steps are left for it to pay."""
        if not self.steps and self._carried.level:
            return min(self._carried.level, len(self._options) - 1)
        is_settled = self.steps > 0 and self._decrements[-1] < SETTLED
        for level in range(len(self._options) - 1, max(self._level, 0) - 1, -1):
            option = self._options[level]
            steps = option.cost / self._shape.step_cost
            # In an easy problem a few slow steps are only a pause, and no reason for a dear build.
            is_doubtful = self._shape.row_curvature <= EASY_CURVATURE and steps > self.steps
            left = self._steps_left(max(WINDOW, is_doubtful * self.steps // 2))
            if level > self._level:
                has_paid = (is_settled and left < math.inf) or 2 * steps <= self.steps + 2
                is_due = is_settled if option.is_late else has_paid
            else:
                # A few rows' curvatures can fade with little effect on the value.
                drags = option.is_hessian and self._shape.n_scores == 1 and self._age >= WINDOW
                is_stale = point.value < self._stale_below or (drags and left > WINDOW)
                is_due = is_stale and steps <= self._age
            pays = is_due and PAYBACK * steps <= (left if self._gains_most(level) else left / 3)
            if pays and option.suits(self._objective, point):
                return level
        return None

    def _gains_most(self, level: int) -> bool:
        """Whether this would be the first of the class blocks, which cut the steps severalfold."""
        return self._options[level].is_hessian and not (self.steps and self._option.is_hessian)

    def _steps_left(self, window: int) -> float:
        """At the rate of the latest steps, or infinity if they show none."""
        if self.steps <= window:
            return math.inf
        then, now = self._decrements[-1 - window], min(self._decrements[-2:])
        if not 0 < now < then / 2:
            return math.inf
        return window * max(math.log(now / max(self._tol**2, 1e-16)), 1) / math.log(then / now)

    def _adopt(self, built: Built, point: Point) -> None:
        level, solve, total_curvature = self._carried.built = built
        identified = self._objective.identified
        self._solve = lambda vector: identified(solve(vector))
        self._level, self._age, self._stale_below = level, 0, point.value - STALE * total_curvature
        self._carried.level = level
        if level:  # Only a diagonal is cheap enough to apply to every pair again.
            self._count = 0
        for pair in self._pairs[: self._count]:
            pair[2] = self._solve(pair[1])
        if self._last:
            self._last = (*self._last[:2], self._solve(self._last[1]))


@jit
def _two_loops(
    here: tuple[Floats, Floats, Floats],
    last: tuple[Floats, Floats, Floats],
    pairs: Floats,
    curvatures: Floats,
    count: int,
) -> tuple[Floats, float, int]:
    """Remember the latest step. Returns the direction, its decrement and the count of pairs.

    `here` and `last` are θ, the gradient and the preconditioned gradient.
    """
    memory, _, size = pairs.shape
    curvature = 0.0
    for j in range(size):
        curvature += (here[0][j] - last[0][j]) * (here[1][j] - last[1][j])
    if curvature > 0:
        for part in range(3):
            now, then, change = here[part], last[part], pairs[count % memory, part]
            for j in range(size):
                change[j] = now[j] - then[j]
        curvatures[count % memory] = curvature
        count += 1

    rest, ascent, shares = here[1].copy(), here[2].copy(), np.empty(memory)
    for age in range(min(count, memory)):
        at = (count - 1 - age) % memory
        shares[at] = dot(pairs[at, 0], rest) / curvatures[at]
        _add(-shares[at], pairs[at, 1], rest)
        _add(-shares[at], pairs[at, 2], ascent)
    if count:
        at = (count - 1) % memory
        scale = curvatures[at] / dot(pairs[at, 1], pairs[at, 2])
        for j in range(size if 0 < scale < np.inf else 0):
            ascent[j] *= scale
    for age in range(min(count, memory) - 1, -1, -1):
        at = (count - 1 - age) % memory
        _add(shares[at] - dot(pairs[at, 1], ascent) / curvatures[at], pairs[at, 0], ascent)
    decrement = dot(here[1], ascent)
    for j in range(size):
        ascent[j] = -ascent[j]
    return ascent, decrement, count


@inlined
def _add(factor: float, vector: Floats, total: Floats) -> None:
    for j in range(len(total)):
        total[j] += factor * vector[j]
