"""A two-class support vector machine, as a problem for SMO or for the linear solvers."""

import math
from dataclasses import dataclass, replace

import numpy as np

from riskbound.kernels.gram import Gram
from riskbound.objectives.hinges import Hinge
from riskbound.runtime.arrays import Floats, Ints, Matrix
from riskbound.runtime.errors import InputError
from riskbound.runtime.threads import MAX_THREADS
from riskbound.solvers.linear_svm.primal_dual import PrimalDualPoint, StoppingRule
from riskbound.solvers.linear_svm.solver import LinearSVMSolver
from riskbound.solvers.smo.solver import BoxQP, smo
from riskbound.solvers.solution import Solution, Status

FOLDS = 5  # For probabilities.


@dataclass(frozen=True)
class BinaryProblem:
    """The dual problem for two classes, in the variables β = sign · α:

    maximise Σα − ½ βᵀKβ subject to Σβ = 0 and 0 ≤ α ≤ cost.
    """

    gram: Gram
    signs: Floats  # +1 for the first class and −1 for the second, as in LIBSVM.
    costs: Floats
    tol: float
    max_steps: int
    cache_megabytes: float

    def solve(self, start: Floats | None = None) -> Solution:
        ends = self.signs * self.costs
        solution = smo(
            BoxQP(self.gram, self.signs, np.minimum(ends, 0), np.maximum(ends, 0)),
            start,
            tol=self.tol,
            max_steps=self.max_steps,
            cache_megabytes=self.cache_megabytes,
        )
        if solution.status is Status.IMPRECISE and self.costs[0] < math.inf:
            raise InputError(
                "The kernel's values are so large, for this C, that rounding in float64 swamps "
                "the margin. Centre and scale the columns (with StandardScaler, say), remove any "
                "extreme values, or lower C."
            )
        return solution

    def fold(self, solution: Solution, kept: Ints, held_out: Ints) -> tuple[Solution, Floats]:
        """The machine for the `kept` rows, and its scores on the others."""
        megabytes = self.cache_megabytes / min(FOLDS, MAX_THREADS)  # Folds run side by side.
        rows = self.gram.take(kept), self.signs[kept], self.costs[kept]
        part = BinaryProblem(*rows, self.tol, self.max_steps, megabytes)
        fitted = part.solve(balanced(solution.coef[kept]))
        support = np.flatnonzero(fitted.coef)
        sums = self.gram.product(kept[support], fitted.coef[support], held_out)
        return fitted, sums + fitted.state.intercept

    def rescaled(self, beta: Floats, growth: float) -> Floats:
        """A start from the solution for costs `growth` times smaller.

        Rows that were at their bound mostly stay there, so they move with it.
        """
        at_bound = np.abs(beta) >= (1 - 1e-9) * self.costs / growth
        ends = self.signs * self.costs
        return balanced(np.where(at_bound, ends, np.clip(beta, -self.costs, self.costs)))

    def scores(self, solution: Solution) -> Floats:
        """The decision function on the problem's own rows."""
        return self.signs - solution.state.neg_gradient + solution.state.intercept

    def squared_norm(self, solution: Solution) -> float:
        """‖w‖², which an indefinite kernel can make negative."""
        return float(solution.coef @ (self.signs - solution.state.neg_gradient))

    def margin(self, solution: Solution) -> float:
        square = self.squared_norm(solution)
        if square > 0:
            return 1 / math.sqrt(square)
        rounding = np.abs(solution.coef) @ self.gram.rounding(solution.coef)
        return math.inf if square >= -rounding else math.nan

    def duality_gap(self, solution: Solution) -> float:
        """The primal objective less the dual, which bounds how far each is from the optimum."""
        shortfalls = self.signs * (solution.state.neg_gradient - solution.state.intercept)
        alpha = np.abs(solution.coef)
        if self.costs[0] < math.inf:
            return float(self.costs @ np.maximum(shortfalls, 0) - alpha @ shortfalls)
        # A hard margin is made feasible by scaling w until the nearest row has margin 1.
        if (least := 1 - shortfalls.max()) <= 0:
            return math.inf
        half_square = self.squared_norm(solution) / 2
        return max(0.0, float(half_square / least**2 + half_square - alpha.sum()))


@dataclass(frozen=True)
class LinearBinaryProblem:
    """The same problem with the linear kernel, solved for w itself."""

    X: Matrix
    hinge: Hinge
    tol: float
    max_steps: int

    @property
    def signs(self) -> Floats:
        return self.hinge.signs

    def solve(self, start: PrimalDualPoint | None = None) -> Solution:
        rule = StoppingRule(self.tol, by_violation=True)
        solution = LinearSVMSolver(self.X).solve(self.hinge, rule, self.max_steps, start)
        return replace(solution, coef=self.signs * self.hinge.weights * solution.state.alpha)

    def fold(self, solution: Solution, kept: Ints, held_out: Ints) -> tuple[Solution, Floats]:
        start = solution.state._replace(alpha=solution.state.alpha[kept])
        fitted = replace(self, X=self.X[kept], hinge=self.hinge.take(kept)).solve(start)
        return fitted, self.X[held_out] @ fitted.state.slopes + fitted.state.intercept

    def scores(self, solution: Solution) -> Floats:
        return self.signs * solution.state.margins

    def margin(self, solution: Solution) -> float:
        return solution.state.margin

    def duality_gap(self, solution: Solution) -> float:
        return solution.state.duality_gap


def step_limit(max_iter: int, n_rows: int) -> int:
    return max_iter if max_iter >= 0 else max(10**7, 1000 * n_rows)


def balanced(beta: Floats) -> Floats:
    """β with its sum brought back to 0 by taking from as few entries as possible."""
    excess = beta.sum()
    heavy = np.maximum(np.sign(excess) * beta, 0)
    return beta - np.sign(excess) * np.clip(abs(excess) - (np.cumsum(heavy) - heavy), 0, heavy)
