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
from riskbound.solvers.smo.pairs import ROUNDED
from riskbound.solvers.smo.solver import FINEST, BoxQP, Limits, Multipliers
from riskbound.solvers.smo.starts import start_with_sums
from riskbound.solvers.solution import Solution, Status

FOLDS = 5  # For probabilities.


@dataclass(frozen=True)
class BinaryProblem:
    """The dual problem for two classes, in the variables β = sign · α:

    maximise Σα − ½ βᵀKβ subject to Σβ = 0 and 0 ≤ α ≤ C · weight.
    """

    gram: Gram
    hinge: Hinge  # The sign of the first class is +1, as in LIBSVM.
    limits: Limits

    def solve(self, start: Floats) -> Solution:
        """`start` need not be feasible."""
        problem = self._box_qp()
        balance(start := start.clip(problem.lower, problem.upper))
        solution = self.limits.solve(problem, start)
        if math.isfinite(self.hinge.C):
            require_digits(solution)
        return solution

    def solve_for_total(self, total: float) -> tuple["BinaryProblem", Solution]:
        """The ν machine, whose α in each class sum to `total` times C, and the problem with its C.

        With C at 1 and the sums fixed, the margin is at scores of ±ρ. So the C that is sought is
        1 / ρ. Only a solution shows how small ρ is, and hence how small the violation must be.
        """
        signs, tol = self.hinge.signs, self.limits.tol
        problem = replace(self._box_qp(), linear_term=np.zeros(len(signs)), fixed_norm=True)
        beta = start_with_sums(problem, total, total, self.limits.cache_megabytes)
        largest = total * self.gram.magnitude()
        limits, finest = self.limits.for_scores_of(largest), FINEST * largest
        while True:
            solution = limits.solve(problem, beta)
            beta, rho, limits = solution.coef, -solution.state.epsilon, limits.after(solution)
            is_exact = rho > finest and solution.optimality <= max(tol * min(rho, 1), finest)
            if is_exact or not solution.converged or limits.tol <= finest:
                break
            limits = limits._replace(tol=max(min(tol, 0.1) * max(rho, limits.tol) / 2, finest))
        require_digits(solution)
        has_margin = rho > max(solution.optimality, finest / min(tol, 1))
        C = 1 / rho if has_margin else 1 / (largest or 1.0)
        neg_gradient, intercept, _ = solution.state
        return replace(self, hinge=self.hinge._replace(C=C)), replace(
            solution,
            coef=C * beta,
            status=Status.STALLED if solution.converged and not has_margin else solution.status,
            optimality=solution.optimality * max(C, 1) if has_margin else math.inf,
            iterations=self.limits.max_steps - limits.max_steps,
            state=Multipliers(signs + C * neg_gradient, C * intercept),
        )

    def _box_qp(self) -> BoxQP:
        ends = self.hinge.signs * self.hinge.C * self.hinge.weights
        return BoxQP(self.gram, self.hinge.signs, np.minimum(ends, 0), np.maximum(ends, 0))

    def fold(self, solution: Solution, kept: Ints, held_out: Ints) -> tuple[Solution, Floats]:
        """The machine for the `kept` rows, and its scores on the others."""
        megabytes = self.limits.cache_megabytes / min(FOLDS, MAX_THREADS)  # They run side by side.
        limits = self.limits._replace(cache_megabytes=megabytes)
        problem = BinaryProblem(self.gram.take(kept), self.hinge.take(kept), limits)
        fitted = problem.solve(solution.coef[kept])
        support = np.flatnonzero(fitted.coef)
        sums = self.gram.product(kept[support], fitted.coef[support], held_out)
        return fitted, sums + fitted.state.intercept

    def scores(self, solution: Solution) -> Floats:
        """The decision function on the problem's own rows."""
        return self.hinge.signs - solution.state.neg_gradient + solution.state.intercept

    def margin_and_gap(self, solution: Solution) -> tuple[float, float]:
        measure = partial(margin_and_gap, *self.hinge[:3], solution.coef, *solution.state[:2])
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


def require_digits(solution: Solution) -> None:
    if solution.status is Status.IMPRECISE:
        raise InputError(
            "The kernel's values are so large, for this C, that rounding in float64 swamps "
            "the margin. Centre and scale the columns (with StandardScaler, say), remove any "
            "extreme values, or lower C."
        )


def step_limit(max_iter: int, n_rows: int) -> int:
    return min(max_iter, 2**62) if max_iter >= 0 else max(10**7, 1000 * n_rows)


@jit
def balance(beta: Floats) -> None:
    """Bring the sum of β back to 0, by moving as few entries as possible towards 0.

    What rounding leaves is left. It would free a variable, which would then set the intercept.
    """
    excess = lost = 0.0
    for value in beta:
        excess, lost = excess + value, max(lost, abs(value))
    lost *= ROUNDED / 2
    for i in range(len(beta)):
        if beta[i] * excess > 0 and abs(excess) > lost:
            taken = beta[i] if abs(beta[i]) < abs(excess) + lost else excess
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
