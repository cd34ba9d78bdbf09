"""Fits of a log loss along a path of penalties, to all the rows and to each fold of them.

A fold's optimum moves along the path much as that of all the rows does. So those are fitted first,
and each fold then starts from its last optimum plus their move.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from riskbound.design.design import Design
from riskbound.objectives.linear import LinearObjective
from riskbound.objectives.losses import Loss
from riskbound.objectives.priors import Penalty
from riskbound.runtime.arrays import Floats, Ints
from riskbound.solvers.newton.minimise import minimise
from riskbound.solvers.solution import Solution


class Path:
    """`penalties` go from the strongest to the weakest. Coefficients are in the units of X."""

    def __init__(
        self, design: Design, loss: Loss, penalties: Sequence[Penalty], tol: float, max_iter: int
    ) -> None:
        self._design, self._loss, self._penalties = design, loss, penalties
        self._tol, self._max_iter = tol, max_iter
        self._guides: list[Floats] = []
        self.on_all_rows: list[Solution] = []
        for penalty in penalties:
            objective = LinearObjective(design, loss, penalty)
            start = self._guides[-1] if self._guides else None
            found = minimise(objective, start, tol=tol, max_iter=max_iter)
            self._guides.append(found.coef)
            self.on_all_rows.append(replace(found, coef=objective.to_coef(found.coef), state=None))

    def on_rows(self, rows: Ints) -> list[Solution]:
        design, loss = self._design.take(rows), self._loss.take(rows, np.ones(len(rows)))
        offset: Floats | float = 0.0
        solutions = []
        for penalty, guide in zip(self._penalties, self._guides, strict=True):
            objective = LinearObjective(design, loss, penalty)
            found = minimise(objective, guide + offset, tol=self._tol, max_iter=self._max_iter)
            offset = found.coef - guide
            solutions.append(replace(found, coef=objective.to_coef(found.coef), state=None))
        return solutions
