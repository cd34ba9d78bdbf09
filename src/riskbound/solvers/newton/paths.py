"""Fits of a log loss along a path of penalties, to all the rows and to each fold of them.

A fold's optimum moves along the path much as that of all the rows does. So those are fitted first,
and guide the folds. Each fit starts from its guide's optimum plus an extrapolation of how far the
earlier fits ended from theirs, and with its guide's preconditioner.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from riskbound.design.design import Design
from riskbound.objectives.linear import LinearObjective
from riskbound.objectives.losses import Loss
from riskbound.objectives.priors import Penalty
from riskbound.runtime.arrays import Floats, Ints
from riskbound.solvers.newton.minimise import minimise
from riskbound.solvers.newton.quasi_newton import Built, Carried
from riskbound.solvers.solution import Solution

MOST_LENT = 2**23  # Values in all the preconditioners that are kept for the folds.
LEAST_SHARE = 0.45  # Of the weight. A smaller fold may be curved quite unlike all the rows.


class Path:
    """`penalties` go from the strongest to the weakest. Coefficients are in the units of X."""

    def __init__(
        self, design: Design, loss: Loss, penalties: Sequence[Penalty], tol: float, max_iter: int
    ) -> None:
        self._design, self._loss, self._penalties = design, loss, penalties
        self._tol, self._max_iter = tol, max_iter
        self._guides: list[Floats] = []  # θ, on all the rows.
        self._lent: list[Built | None] = []
        self.on_all_rows = list(self._lead())

    def _lead(self) -> Iterator[Solution]:
        carried, guides = Carried(), self._guides
        values = len(self._penalties) * self._loss.n_scores * self._design.n_columns**2
        for penalty in self._penalties:
            objective = LinearObjective(self._design, self._loss, penalty)
            start = _extrapolated(guides, guides) if guides else None
            theta, solution = self._fit(objective, start, carried)
            guides.append(theta)
            self._lent.append(carried.built if carried.level and values <= MOST_LENT else None)
            yield solution

    def on_rows(self, rows: Ints) -> list[Solution]:
        design, loss = self._design.take(rows), self._loss.take(rows, np.ones(len(rows)))
        share = float(loss.weights.sum() / self._loss.weights.sum())
        carried, guides, offsets, solutions = Carried(), self._guides, list[Floats](), []
        for at, (penalty, lent) in enumerate(zip(self._penalties, self._lent, strict=True)):
            carried.lent = lent.scaled(share) if lent and share >= LEAST_SHARE else None
            start = guides[at] + (_extrapolated(offsets, guides[: at + 1]) if at else 0.0)
            theta, solution = self._fit(LinearObjective(design, loss, penalty), start, carried)
            offsets = [*offsets[-1:], theta - guides[at]]
            solutions.append(solution)
        return solutions

    def _fit(
        self, objective: LinearObjective, start: Floats | None, carried: Carried
    ) -> tuple[Floats, Solution]:
        """θ, and the solution in the units of X."""
        found = minimise(objective, start, tol=self._tol, max_iter=self._max_iter, carried=carried)
        return found.coef, replace(found, coef=objective.to_coef(found.coef), state=None)


def _extrapolated(points: Sequence[Floats], guides: Sequence[Floats]) -> Floats:
    """The next point, if its moves shrink as the guides' last two did. They never grow."""
    if len(guides) < 3:
        return points[-1]
    earlier, later = np.diff(guides[-3:], axis=0)
    ratio = np.clip(later @ earlier / (earlier @ earlier + 1e-300), 0, 1)
    return np.asarray(points[-1] + ratio * (points[-1] - points[-2]))
