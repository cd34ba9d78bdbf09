"""L-BFGS (Nocedal, 1980) on top of a Hessian that is estimated from a sample of the rows.

Only the gradient has to be exact for the optimum to be exact. With a good estimate each step
gains a digit or so and costs one pass over the data.
"""

from collections import deque

import numpy as np

from riskbound.objectives.linear import LinearObjective
from riskbound.objectives.objective import Point
from riskbound.runtime.arrays import Floats
from riskbound.solvers.linalg.symmetric import SymmetricSolver
from riskbound.solvers.newton.descent import Step
from riskbound.solvers.newton.exact import negligible_slope
from riskbound.solvers.newton.sampling import draw, drift, row_leverage

MEMORY = 20
HESSIAN_SWEEPS = 0.5  # An estimate may cost as much as this many passes over the data,
ROWS_PER_PARAMETER = 6  # but it is no use with fewer rows than this.
STALE_DRIFT = 0.4  # The estimate is renewed once the rows' curvatures have moved this far,
PATIENCE = 8  # or, from twice the rows, when this many steps with it have not been enough,
NEARLY = 10  # unless they have come within this factor of the tolerance.
FLOAT32_PIVOT = 1e-4  # Columns more nearly collinear than this need float64.


class SampledNewton:
    def __init__(self, objective: LinearObjective, tol: float) -> None:
        self._objective, self._tol = objective, tol
        affordable = HESSIAN_SWEEPS * objective.sweep_cost / objective.hessian_row_cost
        self._sample_size = max(affordable, ROWS_PER_PARAMETER * objective.n_parameters)
        self._precise = False
        self._secants: deque[tuple[Floats, Floats, float]] = deque(maxlen=MEMORY)
        self._last: Point | None = None
        self._age, self._nearly_done = 0, False

    def __call__(self, point: Point) -> Step:
        if self._last is None:
            self._leverage = row_leverage(self._objective, point)
        importance = self._objective.loss.traces(point.curvature)
        if isinstance(self._leverage, np.ndarray):
            importance = importance * self._leverage
        if self._last is None or drift(self._importance, importance) > STALE_DRIFT:
            self._estimate(point, importance)
        elif self._age >= PATIENCE and not self._nearly_done:
            self._sample_size *= 2
            self._estimate(point, importance)
        else:
            self._remember(point.theta - self._last.theta, point.gradient - self._last.gradient)
        self._last, self._age = point, self._age + 1
        ascent = self._objective.identified(self._solve(point))
        decrement = float(point.gradient @ ascent)
        self._nearly_done = decrement < (NEARLY * self._tol) ** 2 * self._objective.size(point)
        return Step(-ascent, decrement)

    def _estimate(self, point: Point, importance: Floats) -> None:
        sample = draw(importance, self._sample_size)
        self._solver = SymmetricSolver(self._objective.hessian(point, sample, self._precise))
        if self._solver.least_pivot < FLOAT32_PIVOT and not self._precise:
            self._precise = True
            self._solver = SymmetricSolver(self._objective.hessian(point, sample, precise=True))
        self._importance, self._age = importance, 0
        self._secants.clear()

    def _remember(self, move: Floats, change: Floats) -> None:
        if (curvature := float(move @ change)) > 0:
            self._secants.append((move, change, curvature))

    def _solve(self, point: Point) -> Floats:
        vector, shares = point.gradient.copy(), []
        for move, change, curvature in reversed(self._secants):
            shares.append(move @ vector / curvature)
            vector -= shares[-1] * change
        vector = self._solver.solve(vector, negligible_slope(self._objective, point))
        for move, change, curvature in self._secants:
            vector += (shares.pop() - change @ vector / curvature) * move
        return vector
