"""One-vs-one: a two-class support vector machine for each pair of classes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import accumulate, combinations, pairwise
from typing import Any, NamedTuple

import numpy as np

from riskbound.kernels.gram import Gram
from riskbound.models.machines import in_class_order
from riskbound.objectives.hinges import Hinge
from riskbound.runtime.arrays import Floats, Ints, Matrix
from riskbound.runtime.errors import InputError
from riskbound.runtime.jit import jit
from riskbound.runtime.threads import MAX_THREADS
from riskbound.solvers.linear_svm.primal_dual import Goal, Machine
from riskbound.solvers.linear_svm.solver import WidestMargin
from riskbound.solvers.smo.solver import Programme, smo
from riskbound.solvers.solution import Solution, Status

FOLDS = 5  # For probabilities.


@dataclass(frozen=True)
class Duel:
    """The dual problem for two classes, in the variables β = sign · α:

    maximise Σα − ½ βᵀKβ subject to Σβ = 0 and 0 ≤ α ≤ cost.
    """

    gram: Gram
    signs: Floats  # +1 for the first class and −1 for the second, as in LIBSVM.
    costs: Floats
    cache_megabytes: float

    def solve(self, start: Floats | None = None, *, tol: float, max_steps: int) -> Solution:
        ends = self.signs * self.costs
        programme = Programme(self.gram, self.signs, np.minimum(ends, 0), np.maximum(ends, 0))
        solution = smo(
            programme, start, tol=tol, max_steps=max_steps, cache_megabytes=self.cache_megabytes
        )
        if solution.status is Status.IMPRECISE and self.costs[0] < math.inf:
            raise InputError(
                "The kernel's values are so large, for this C, that rounding in float64 swamps "
                "the margin. Centre and scale the columns (with StandardScaler, say), remove any "
                "extreme values, or lower C."
            )
        return solution

    def fold(
        self, solution: Solution, kept: Ints, held_out: Ints, solve: "Solve"
    ) -> tuple[Solution, Floats]:
        """The machine for the `kept` rows, and its scores on the others."""
        megabytes = self.cache_megabytes / min(FOLDS, MAX_THREADS)  # Folds run side by side.
        part = Duel(self.gram.take(kept), self.signs[kept], self.costs[kept], megabytes)
        fitted = solve(part, balanced(solution.coef[kept]))
        support = np.flatnonzero(fitted.coef)
        sums = self.gram.product(kept[support], fitted.coef[support], held_out)
        return fitted, sums + fitted.state.intercept

    def carried(self, beta: Floats, growth: float) -> Floats:
        """A start from the solution for costs `growth` times smaller.

        Rows that were at their bound mostly stay there, so they move with it.
        """
        at_bound = np.abs(beta) >= (1 - 1e-9) * self.costs / growth
        ends = self.signs * self.costs
        return balanced(np.where(at_bound, ends, np.clip(beta, -self.costs, self.costs)))

    def scores(self, solution: Solution) -> Floats:
        """The decision function on the duel's own rows."""
        return self.signs - solution.state.pull + solution.state.intercept

    def squared_norm(self, solution: Solution) -> float:
        """‖w‖², which an indefinite kernel can make negative."""
        return float(solution.coef @ (self.signs - solution.state.pull))

    def margin(self, solution: Solution) -> float:
        square = self.squared_norm(solution)
        if square > 0:
            return 1 / math.sqrt(square)
        rounding = np.abs(solution.coef) @ self.gram.rounding(solution.coef)
        return math.inf if square >= -rounding else math.nan

    def duality_gap(self, solution: Solution) -> float:
        """The primal objective less the dual, which bounds how far each is from the optimum."""
        shortfalls = self.signs * (solution.state.pull - solution.state.intercept)
        alpha = np.abs(solution.coef)
        if self.costs[0] < math.inf:
            return float(self.costs @ np.maximum(shortfalls, 0) - alpha @ shortfalls)
        # A hard margin is made feasible by scaling w until the nearest row has margin 1.
        if (least := 1 - shortfalls.max()) <= 0:
            return math.inf
        half_square = self.squared_norm(solution) / 2
        return max(0.0, float(half_square / least**2 + half_square - alpha.sum()))


@dataclass(frozen=True)
class LinearDuel:
    """The same problem with the linear kernel, solved for w itself. A state is a `Machine`."""

    X: Matrix
    hinge: Hinge

    @property
    def signs(self) -> Floats:
        return self.hinge.signs

    def solve(self, start: Machine | None = None, *, tol: float, max_steps: int) -> Solution:
        solution = WidestMargin(self.X).solve(self.hinge, Goal(tol, True), max_steps, start)
        return replace(solution, coef=self.signs * self.hinge.weights * solution.state.forces)

    def fold(
        self, solution: Solution, kept: Ints, held_out: Ints, solve: "Solve"
    ) -> tuple[Solution, Floats]:
        start = solution.state._replace(forces=solution.state.forces[kept])
        fitted = solve(LinearDuel(self.X[kept], self.hinge.take(kept)), start)
        return fitted, self.X[held_out] @ fitted.state.slopes + fitted.state.intercept

    def scores(self, solution: Solution) -> Floats:
        return self.signs * solution.state.margins

    def margin(self, solution: Solution) -> float:
        return solution.state.margin

    def duality_gap(self, solution: Solution) -> float:
        return solution.state.duality_gap


Solve = Callable[[Any, Any], Solution]  # Given a duel and a start.


class Outcome(NamedTuple):
    """A duel that has been fought. Its solution's state has the intercept, and any slopes."""

    rows: Ints
    solution: Solution
    margin: float
    duality_gap: float
    sigmoid: tuple[float, float] | None = None
    folds: Sequence[Solution] = ()


def step_limit(max_iter: int, n_rows: int) -> int:
    return max_iter if max_iter >= 0 else max(10**7, 1000 * n_rows)


def balanced(beta: Floats) -> Floats:
    """β with its sum brought back to 0 by taking from as few entries as possible."""
    excess = beta.sum()
    heavy = np.maximum(np.sign(excess) * beta, 0)
    return beta - np.sign(excess) * np.clip(abs(excess) - (np.cumsum(heavy) - heavy), 0, heavy)


def class_pairs(n_classes: int) -> list[tuple[int, int]]:
    return list(combinations(range(n_classes), 2))


def pack_dual_coef(
    labels: Ints, n_classes: int, members: list[Ints], betas: list[Floats]
) -> tuple[Ints, Floats]:
    """The support vectors in class order, and their coefficients in LIBSVM's layout.

    A vector's column has its β against each of the other classes, in their order.
    """
    table = np.zeros((n_classes - 1, len(labels)))
    for (first, second), rows, beta in zip(class_pairs(n_classes), members, betas, strict=True):
        table[np.where(labels[rows] == first, second - 1, first), rows] = beta
    return in_class_order(table, labels)


def duel_sums(values: Floats, dual_coef: Floats, n_support: Ints) -> Floats:
    """Σ β · value for each pair of classes, where `values` has a column for each support vector."""
    ends = list(accumulate(n_support.tolist(), initial=0))
    against = np.array([values[:, a:b] @ dual_coef[:, a:b].T for a, b in pairwise(ends)])
    first, second = _sides(len(n_support))
    return (against[first, :, second - 1] + against[second, :, first]).T


@cache
def _sides(n_classes: int) -> tuple[Ints, ...]:
    return np.triu_indices(n_classes, 1)


def votes(scores: Floats, n_classes: int) -> Floats:
    """Each class's wins, plus a fraction below ⅓ that breaks ties by its total score."""
    return _votes(np.ascontiguousarray(scores), n_classes)


@jit
def _votes(scores: Floats, n_classes: int) -> Floats:
    tally, totals = np.zeros((len(scores), n_classes)), np.empty(n_classes)
    for row in range(len(scores)):
        for label in range(n_classes):
            totals[label] = 0.0
        duel = 0
        for first in range(n_classes):
            for second in range(first + 1, n_classes):
                score = scores[row, duel]
                tally[row, first] += score >= 0
                tally[row, second] += score < 0
                totals[first] += score
                totals[second] -= score
                duel += 1
            tally[row, first] += totals[first] / (3 * (abs(totals[first]) + 1))
    return tally
