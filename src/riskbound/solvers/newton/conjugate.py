"""Truncated Newton (Dembo and Steihaug, 1983): conjugate gradients on products with the Hessian.

For problems with too many parameters to hold the Hessian itself.
"""

import math
from collections.abc import Callable
from functools import cache

import numpy as np
from scipy.linalg.blas import daxpy

from riskbound.objectives.objective import Point
from riskbound.objectives.penalised import PenalisedObjective
from riskbound.runtime.arrays import Floats
from riskbound.solvers.newton.descent import Step
from riskbound.solvers.newton.duality import least_curvature
from riskbound.solvers.newton.preconditioners import Operator, Preconditioner
from riskbound.solvers.newton.recycling import Recycler
from riskbound.solvers.newton.sampling import drift

MAX_PRODUCTS = 500
LOOSEST = 0.3  # Far from the optimum, a residual of this share of the gradient is good enough.
TIGHTEST = 0.03
STALE_DRIFT = 0.35  # The preconditioner is renewed once the rows' curvatures have moved this far.
SETTLED_DRIFT = 0.2  # While they move further than this in one step, a rough one will do.
# A residual can look small and yet hide a long step along nearly collinear columns. The penalty
# bounds that step, and the last solve goes on until the bound is within this factor of the goal.
HIDDEN_GAIN = 30.0
FINEST = 1e-7  # Rounding error keeps the bound from meeting a finer goal.
FLOAT32_TOL = 1e-5  # Products may be rounded to float32 unless the goal is finer than this,
FLOAT32_SWEEPS = 200  # or it has taken so many that the Hessian must be ill conditioned.

Enough = Callable[[float, float, Floats], bool]


def conjugate_gradients(
    multiply: Operator,
    precondition: Operator,
    target: Floats,
    enough: Enough,
) -> tuple[Floats, bool]:
    """Solve Hx = target, and say whether the residual became small enough.

    `enough` is given xᵀHx, the share of the first residual that remains, and the residual.
    """
    solution, residual = np.zeros_like(target), target.copy()
    search = precondition(residual)
    first = current = float(residual @ search)
    energy = 0.0
    for _ in range(MAX_PRODUCTS):
        if not current > 0:
            return solution, True
        product = multiply(search)
        curvature = float(search @ product)
        if not curvature > 0:
            return (solution if energy else search), False
        length = current / curvature
        daxpy(search, solution, a=length)
        daxpy(product, residual, a=-length)
        energy += length * current
        preconditioned = precondition(residual)
        previous, current = current, float(residual @ preconditioned)
        if enough(energy, math.sqrt(max(current, 0.0) / first), residual):
            return solution, True
        search = daxpy(search, preconditioned, a=current / previous)
    return solution, False


def newton_ascent(
    objective: PenalisedObjective,
    point: Point,
    precondition: Operator,
    enough: Enough,
) -> tuple[Floats, bool]:
    """Minus Newton's step, by conjugate gradients over the directions that are identified."""
    return conjugate_gradients(
        objective.hessian_product(point),
        lambda residual: objective.identified(precondition(residual)),
        objective.identified(point.gradient),
        enough,
    )


class TruncatedNewton:
    """With `fresh`, the preconditioner is so cheap that it is built for every step."""

    def __init__(
        self,
        objective: PenalisedObjective,
        preconditioner: Preconditioner,
        tol: float,
        *,
        fresh: bool = False,
    ) -> None:
        self._objective, self._preconditioner, self._tol = objective, preconditioner, tol
        self._last: Floats | None = None  # The rows' curvatures at the last step,
        self._built_for: Floats  # and when the preconditioner was built.
        self._rough, self._fresh = True, fresh
        self.sweeps = 0  # Passes over the data so far.

    def __call__(self, point: Point) -> Step:
        objective, curvature = self._objective, self._objective.traces(point)
        self._renew(point, curvature)
        size, tol = objective.size(point), max(self._tol, FINEST)

        least = cache(lambda: least_curvature(objective, point).ravel())
        noise = cache(lambda: np.tile(objective.rounding(point), objective.shape[0]) / 2)

        def enough(energy: float, share: float, residual: Floats) -> bool:
            self.sweeps += 1
            optimality = math.sqrt(energy / size) + 1e-300
            # Tighten as Newton's model gets better, but aim no lower than the tolerance.
            forcing = max(math.sqrt(optimality), self._tol / optimality / 2, TIGHTEST)
            if optimality > self._tol and share > min(LOOSEST, forcing):
                return False
            if optimality > tol:
                return True
            excess = np.maximum(np.abs(residual) - noise(), 0)
            return bool(excess @ (excess / least()) <= HIDDEN_GAIN * tol**2 * size)

        precise = (
            self._tol < FLOAT32_TOL or self.sweeps > FLOAT32_SWEEPS or objective.design.is_wild
        )
        multiply = self._recycler.watching(objective.hessian_product(point, precise))
        target = objective.identified(point.gradient)
        ascent, solved = conjugate_gradients(multiply, self._recycler, target, enough)
        self._recycler.learn()
        return Step(-ascent, float(point.gradient @ ascent), trusted=solved)

    def _renew(self, point: Point, curvature: Floats) -> None:
        last, self._last = self._last, curvature
        rough = last is None or drift(last, curvature) > SETTLED_DRIFT
        stale = last is None or drift(self._built_for, curvature) > STALE_DRIFT
        if stale or self._fresh or (self._rough and not rough):
            base = self._preconditioner(self._objective, point, rough)
            self._recycler = Recycler(lambda residual: self._objective.identified(base(residual)))
            self._built_for, self._rough = curvature, rough
