"""A two-class support vector machine, as a problem for SMO or for the linear solvers."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from riskbound.kernels.gram import Gram
from riskbound.objectives.hinges import Hinge
from riskbound.runtime.arrays import Floats, Ints, Matrix
from riskbound.runtime.errors import InputError
from riskbound.runtime.jit import jit
from riskbound.runtime.threads import MAX_THREADS
from riskbound.solvers.linear_svm.primal_dual import PrimalDualPoint, StoppingRule
from riskbound.solvers.linear_svm.solver import LinearSVMSolver
from riskbound.solvers.smo.solver import BoxQP, smo
from riskbound.solvers.solution import Solution, Status

FOLDS = 5  # For probabilities.


@dataclass(frozen=True)
class BinaryProblem:
    """The dual problem for two classes, in the variables β = sign · α:

    maximise Σα − ½ βᵀKβ subject to Σβ = 0 and 0 ≤ α ≤ C · weight.
    """

    gram: Gram
    hinge: Hinge  # The sign of the first class is +1, as in LIBSVM.
    tol: float
    max_steps: int
    cache_megabytes: float

    def solve(self, start: Floats) -> Solution:
        """`start` must be within the bounds, and is overwritten."""
        ends = self.hinge.signs * self.hinge.C * self.hinge.weights
        balance(start)
        solution = smo(
            BoxQP(self.gram, self.hinge.signs, np.minimum(ends, 0), np.maximum(ends, 0)),
            start,
            tol=self.tol,
            max_steps=self.max_steps,
            cache_megabytes=self.cache_megabytes,
        )
        if solution.status is Status.IMPRECISE and math.isfinite(self.hinge.C):
            raise InputError(
                "The kernel's values are so large, for this C, that rounding in float64 swamps "
                "the margin. Centre and scale the columns (with StandardScaler, say), remove any "
                "extreme values, or lower C."
            )
        return solution

    def fold(self, solution: Solution, kept: Ints, held_out: Ints) -> tuple[Solution, Floats]:
        """The machine for the `kept` rows, and its scores on the others."""
        megabytes = self.cache_megabytes / min(FOLDS, MAX_THREADS)  # Folds run side by side.
        rows = self.gram.take(kept), self.hinge.take(kept)
        fitted = BinaryProblem(*rows, self.tol, self.max_steps, megabytes).solve(
            solution.coef[kept]
        )
        support = np.flatnonzero(fitted.coef)
        sums = self.gram.product(kept[support], fitted.coef[support], held_out)
        return fitted, sums + fitted.state.intercept

    def scores(self, solution: Solution) -> Floats:
        """The decision function on the problem's own rows."""
        return self.hinge.signs - solution.state.neg_gradient + solution.state.intercept

    def margin_and_gap(self, solution: Solution) -> tuple[float, float]:
        measure = partial(margin_and_gap, *self.hinge[:3], solution.coef, *solution.state)
        if math.isnan((figures := measure(0.0))[0]):
            return measure(np.abs(solution.coef) @ self.gram.rounding(solution.coef))
        return figures


@dataclass(frozen=True)
class LinearBinaryProblem:
    """The same problem with the linear kernel, solved for w itself."""

    X: Matrix
    hinge: Hinge
    tol: float
    max_steps: int

    def solve(self, start: PrimalDualPoint | None = None) -> Solution:
        rule = StoppingRule(self.tol, by_violation=True)
        solution = LinearSVMSolver(self.X, allows_smo=False).solve(
            self.hinge, rule, self.max_steps, start
        )
        return replace(solution, coef=self.hinge.signs * self.hinge.weights * solution.state.alpha)

    def fold(self, solution: Solution, kept: Ints, held_out: Ints) -> tuple[Solution, Floats]:
        start = solution.state._replace(alpha=solution.state.alpha[kept])
        fitted = replace(self, X=self.X[kept], hinge=self.hinge.take(kept)).solve(start)
        return fitted, self.X[held_out] @ fitted.state.slopes + fitted.state.intercept

    def scores(self, solution: Solution) -> Floats:
        return self.hinge.signs * solution.state.margins

    def margin_and_gap(self, solution: Solution) -> tuple[float, float]:
        return solution.state.margin, solution.state.duality_gap


def step_limit(max_iter: int, n_rows: int) -> int:
    return max_iter if max_iter >= 0 else max(10**7, 1000 * n_rows)


@jit
def balance(beta: Floats) -> None:
    """Bring the sum of β back to 0, by moving as few entries as possible towards 0."""
    excess = 0.0
    for value in beta:
        excess += value
    for i in range(len(beta)):
        if beta[i] * excess > 0:
            taken = beta[i] if abs(beta[i]) < abs(excess) else excess
            beta[i], excess = beta[i] - taken, excess - taken


@jit
def margin_and_gap(
    signs: Floats,
    weights: Floats,
    C: float,
    beta: Floats,
    neg_gradient: Floats,
    intercept: float,
    noise: float,
) -> tuple[float, float]:
    """1 / ‖w‖, and the primal objective less the dual.

    An indefinite kernel can make ‖w‖² negative by more than its `noise`, and the margin NaN.
    """
    square = total = gap = 0.0
    nearest = np.inf
    for i in range(len(beta)):
        shortfall = signs[i] * (neg_gradient[i] - intercept)
        square, total = square + beta[i] * (signs[i] - neg_gradient[i]), total + abs(beta[i])
        gap += (C * weights[i] * (shortfall > 0) - abs(beta[i])) * shortfall
        nearest = min(nearest, 1 - shortfall)
    if np.isinf(C):  # A hard margin is made feasible by scaling w until no row is inside it.
        gap = max(0.0, square / 2 * (1 / nearest**2 + 1) - total) if nearest > 0 else np.inf
    return 1 / np.sqrt(square) if square > 0 else np.inf if square >= -noise else np.nan, gap
