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
from riskbound.solvers.linalg.symmetric import Operator
from riskbound.solvers.newton.descent import Step
from riskbound.solvers.newton.duality import least_curvature
from riskbound.solvers.newton.preconditioners import Preconditioner, best_preconditioner

MAX_PRODUCTS = 500
LOOSEST = 0.3  # Far from the optimum, a residual of this share of the gradient is good enough.
TIGHTEST = 0.03
# A residual can look small and yet hide a long step along nearly collinear columns. The penalty
# bounds that step, and the last solve goes on until the bound is within this factor of the goal.
HIDDEN_GAIN = 15.0
FINEST = 1e-7  # Rounding error keeps the bound from meeting a finer goal.
WILD_TOL = 5e-6  # Beside wild values, the solves aim at least this low.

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
    def __init__(
        self, objective: PenalisedObjective, tol: float, build: Preconditioner | None = None
    ) -> None:
        """By default the preconditioner is the best that the objective's size allows."""
        self._objective, self._build = objective, build or best_preconditioner(objective)
        self._tol = min(tol, WILD_TOL) if objective.design.is_wild else tol

    def __call__(self, point: Point) -> Step:
        objective = self._objective
        size, tol = objective.size(point), max(self._tol, FINEST)

        least = cache(lambda: least_curvature(objective, point).ravel())
        noise = cache(lambda: np.tile(objective.rounding(point), objective.shape[0]) / 2)

        def enough(energy: float, share: float, residual: Floats) -> bool:
            optimality = math.sqrt(energy / size) + 1e-300
            # Tighten as Newton's model gets better, but aim no lower than the tolerance.
            forcing = max(math.sqrt(optimality), self._tol / optimality / 2, TIGHTEST)
            if optimality > self._tol and share > min(LOOSEST, forcing):
                return False
            if optimality > tol:
                return True
            excess = np.maximum(np.abs(residual) - noise(), 0)
            return bool(excess @ (excess / least()) <= HIDDEN_GAIN * tol**2 * size)

        ascent, solved = newton_ascent(objective, point, self._build(objective, point), enough)
        return Step(-ascent, float(point.gradient @ ascent), trusted=solved)
