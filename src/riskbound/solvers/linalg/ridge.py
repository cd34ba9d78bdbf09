"""Least-squares fits to one X, in its own units, which share what they can between ridges."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.sparse import issparse

from riskbound.design.design import Design
from riskbound.design.moments import WeightedRows
from riskbound.runtime.arrays import Floats, Matrix
from riskbound.solvers.linalg import routes
from riskbound.solvers.linalg.least_squares import (
    CHEAP_PRECISION,
    Spectrum,
    least_squares,
    standardised,
)
from riskbound.solvers.linalg.normal_equations import NormalEquations
from riskbound.solvers.solution import Solution


class RidgeSolver:
    """Minimises Σ weight · (target − x·w − b)² + ridge · ‖w‖², for each row of `targets`.

    X must be float32 or float64, and canonical CSR if it is sparse. Weights must be positive.
    """

    def __init__(self, X: Matrix, targets: Floats, weights: Floats, intercept: bool) -> None:
        self.X, self.targets, self.weights, self.intercept = X, targets, weights, intercept
        self._equations: dict[str, NormalEquations] = {}

    @cached_property
    def rows(self) -> WeightedRows:
        """For fits with a ridge, whose optimum is unique, and depends on X's last digits too."""
        return WeightedRows(self.X, self._design, self.weights, exact=True)

    def solve(self, ridge: float | Floats, tol: float, positive: bool = False) -> Solution:
        """Each row of the coefficients is an intercept, which may have to be 0, and the slopes.

        Each target may have its own ridge. With none, a direct solution's state is a `Spectrum`.
        """
        if isinstance(ridge, np.ndarray):
            return self._solve_each(ridge, tol, positive)
        solution = self._as_given(ridge, positive)
        if solution is None:
            rows = self.rows if ridge else WeightedRows(self.X, self._design, self.weights)
            solution = least_squares(
                rows, self.targets, tol=tol, ridge=ridge, positive=positive, may_iterate=True
            )
            solution = replace(solution, coef=self._design.to_coef(solution.coef))
        if self.intercept:
            return solution
        return replace(solution, coef=np.hstack([np.zeros((len(self.targets), 1)), solution.coef]))

    def _solve_each(self, ridges: Floats, tol: float, positive: bool) -> Solution:
        """All but the coefficients are those of the worst fit."""
        distinct, owners = np.unique(ridges, return_inverse=True)
        solutions = [self.solve(ridge, tol, positive) for ridge in distinct.tolist()]
        coef = np.array([solutions[owner].coef[at] for at, owner in enumerate(owners)])
        worst = max(solutions, key=lambda each: (not each.converged, each.optimality))
        return replace(worst, coef=coef)

    @cached_property
    def _design(self) -> Design:
        return Design(self.X, intercept=self.intercept)

    @cached_property
    def _standardised(self) -> tuple[Floats, Floats, Floats]:
        return standardised(self.targets, self.weights, self.intercept)

    def _as_given(self, ridge: float, positive: bool) -> Solution | None:
        shape = routes.Shape(self.X.shape[0], self.X.shape[1] + self.intercept, issparse(self.X))
        names: tuple[str, ...] = ()
        for stage in routes.plan_normal_equations(shape, positive, len(self.targets), bool(ridge)):
            targets, levels, sizes = self._standardised
            if stage.name not in self._equations:
                dtype = np.float32 if stage.name == "cholesky-float32" else np.float64
                problem = self.X, targets, self.weights, self.intercept
                self._equations[stage.name] = NormalEquations(*problem, dtype)
            names += (stage.name,)
            wants_digits = not ridge and self.X.size <= CHEAP_PRECISION
            if found := self._equations[stage.name].solve(ridge, may_refine=not wants_digits):
                coef = found.coef * sizes
                coef[:, : int(self.intercept)] += levels
                state = None if ridge else Spectrum(len(found.state), found.state)
                return Solution(coef, found.status, found.optimality, 1, state, names)
        return None
