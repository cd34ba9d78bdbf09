"""Fits of a log loss along a path of penalties, to all the rows and to each fold of them.

A fold's optimum moves along the path much as that of all the rows does. So those are fitted first,
and each fold then starts from its last optimum plus their move.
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
from riskbound.solvers.newton.quasi_newton import Carried
from riskbound.solvers.solution import Solution


class Path:
    """`penalties` go from the strongest to the weakest. Coefficients are in the units of X."""

    def __init__(
        self, design: Design, loss: Loss, penalties: Sequence[Penalty], tol: float, max_iter: int
    ) -> None:
        self._design, self._loss, self._penalties = design, loss, penalties
        self._tol, self._max_iter = tol, max_iter
        self.on_all_rows = list(self._follow(design, loss, None))

    def on_rows(self, rows: Ints) -> list[Solution]:
        design, loss = self._design.take(rows), self._loss.take(rows, np.ones(len(rows)))
        guides = [solution.state for solution in self.on_all_rows]
        return [replace(each, state=None) for each in self._follow(design, loss, guides)]

    def _follow(
        self, design: Design, loss: Loss, guides: list[Floats] | None
    ) -> Iterator[Solution]:
        """Each state is θ."""
        theta, carried = None, Carried()
        for at, penalty in enumerate(self._penalties):
            objective = LinearObjective(design, loss, penalty)
            if guides:
                theta = guides[at] if theta is None else theta + guides[at] - guides[at - 1]
            found = minimise(
                objective, theta, tol=self._tol, max_iter=self._max_iter, carried=carried
            )
            theta = found.coef
            yield replace(found, coef=objective.to_coef(theta), state=theta)
