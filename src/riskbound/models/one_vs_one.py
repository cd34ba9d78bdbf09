"""One-vs-one: a two-class machine for each pair of classes, in LIBSVM's order and layout."""

import math
from dataclasses import dataclass, replace
from functools import cache
from itertools import accumulate, pairwise

import numpy as np

from riskbound.kernels.gram import Gram
from riskbound.models import platt
from riskbound.models.binary_problems import (
    BinaryProblem,
    LinearBinaryProblem,
    step_limit,
)
from riskbound.models.inputs import Targets
from riskbound.models.kernel_machine import Start
from riskbound.models.machines import require_separated, side_by_side
from riskbound.models.pair_batch import ROUNDING, Settings, fit_batch
from riskbound.objectives.hinges import Hinge
from riskbound.runtime.arrays import Bools, Floats, Ints, Matrix
from riskbound.runtime.jit import jit
from riskbound.runtime.threads import MAX_THREADS
from riskbound.solvers.smo.routes import BATCH, linear_kernel_steps
from riskbound.solvers.smo.solver import Limits
from riskbound.solvers.solution import Solution, Status

PRIMAL_STEPS = 5000  # For the linear kernel. Hard problems take a few hundred.
_SIGNS = np.array([1.0, -1.0])
# What is kept of each pair. A and B are those of Platt's sigmoid.
_NAMES = ("solved", "intercept", "margin", "duality_gap", "iterations", "violation", "A", "B")
FIGURES = np.dtype([(name, float) for name in _NAMES])


class PairFits:
    """The machines of all pairs. In each, the first class has the sign +1."""

    def __init__(self, n_rows: int, n_classes: int) -> None:
        self.first, self.second = class_pairs(n_classes)
        # A row's column has its β against each of the other classes, in their order.
        self.betas = np.zeros((n_classes - 1, n_rows))
        self.figures = np.zeros(len(self.first), FIGURES)
        self.slopes: dict[int, Floats] = {}  # Of the pairs whose w was solved for directly.
        self.solutions: list[Solution] = []  # Enough of them to tell the worst, and the route.

    def betas_of(self, pair: int, first: Ints, second: Ints) -> Floats:
        """Given the rows of the pair's two classes."""
        of_first = self.betas[self.second[pair] - 1][first]
        return np.concatenate([of_first, self.betas[self.first[pair]][second]])

    def record(
        self, pair: int, first: Ints, second: Ints, solution: Solution, margin: float, gap: float
    ) -> None:
        self.betas[self.second[pair] - 1][first] = solution.coef[: len(first)]
        self.betas[self.first[pair]][second] = solution.coef[len(first) :]
        figures = solution.state.intercept, margin, gap, solution.iterations, solution.optimality
        self.figures[pair] = 1, *figures, 0, 0
        if hasattr(solution.state, "slopes"):
            self.slopes[pair] = solution.state.slopes

    def all_slopes(self, vectors: Matrix, dual_coef: Floats, n_support: Ints) -> Floats:
        """Each pair's w: Σ β · support vector, unless it was solved for, with more digits."""
        slopes, start = np.zeros((len(self.figures), vectors.shape[1])), 0
        for label, stop in enumerate(n_support.cumsum() if len(self.slopes) < len(slopes) else ()):
            pairs = (self.first == label) | (self.second == label)
            slopes[pairs] += dual_coef[:, start:stop] @ vectors[start:stop]
            start = stop
        for pair, solved in self.slopes.items():
            slopes[pair] = solved
        return slopes


@dataclass(frozen=True)
class OneVsOne:
    gram: Gram | None  # The linear kernel may do without.
    X: Matrix | None  # With the linear kernel.
    targets: Targets
    batched: Bools  # For each class.
    folds: Ints  # Each row's, or none if no probabilities are wanted.
    C: float
    totals: Floats  # Of a ν machine, for each pair: Σα / C in either class. Otherwise none.
    tol: float
    max_iter: int
    cache_megabytes: float

    def fit(self, start: Start | None) -> PairFits:
        """The pairs of `batched` classes together, then one by one those that are left."""
        labels, weights, batched = self.targets.labels, self.targets.weights, self.batched
        fits = PairFits(len(labels), len(batched))
        if start and start.beta.shape == fits.betas.shape:
            fits.betas[:] = start.at(self.C, weights)
        if self.gram and batched.any():
            steps = step_limit(self.max_iter, len(labels))
            settings = Settings(self.C, self.totals, self.targets.sample_weights, self.tol, steps)
            rows = self.gram.precise(), labels, weights, self.folds
            fit_batch(*rows, batched, settings, fits.betas, fits.figures)
            worst = float(fits.figures["violation"].max())
            fits.solutions.append(Solution(np.empty(0), Status.CONVERGED, worst, 0, None, (BATCH,)))
        if left := (fits.figures["solved"] == 0).nonzero()[0].tolist():
            members = [(labels == label).nonzero()[0] for label in range(len(batched))]
            for solutions in side_by_side(lambda pair: self._fit(fits, pair, members), left):
                fits.solutions += solutions
        return fits

    def _fit(self, fits: PairFits, pair: int, members: list[Ints]) -> list[Solution]:
        classes = [fits.first[pair], fits.second[pair]]
        sides = members[classes[0]], members[classes[1]]
        rows, signs = np.concatenate(sides), _SIGNS.repeat([len(side) for side in sides])
        hinge = Hinge(signs, self.targets.weights[rows], self.C)
        problem: BinaryProblem | LinearBinaryProblem
        if len(self.totals):
            problem, solution = self._solve_for_total(hinge, rows, self.totals[pair])
        else:
            problem, solution = self._solve(hinge, rows, fits.betas_of(pair, *sides))
        cut_short = self.max_iter >= 0 and solution.status is Status.ITERATION_LIMIT
        if np.isinf(self.C) and not cut_short:
            names = "Classes {!r} and {!r}".format(*self.targets.classes[classes].tolist())
            least = (signs * problem.scores(solution)).min()
            require_separated(solution, least, names, "with this kernel")
        fits.record(pair, *sides, solution, *problem.margin_and_gap(solution))
        if not len(self.folds):
            return [solution]
        scores, folds = platt.held_out_scores(problem, solution, self.folds[rows])
        sigmoid = platt.fit_sigmoid(scores, signs, hinge.weights)
        fits.figures["A"][pair], fits.figures["B"][pair] = sigmoid
        return [solution, *folds]

    def _dual(self, hinge: Hinge, rows: Ints) -> BinaryProblem:
        assert self.gram
        steps = step_limit(self.max_iter, len(self.targets.labels))
        megabytes = self.cache_megabytes / min(math.comb(len(self.batched), 2), MAX_THREADS)
        return BinaryProblem(self.gram.take(rows), hinge, Limits(self.tol, steps, megabytes))

    def _solve_for_total(
        self, hinge: Hinge, rows: Ints, total: float
    ) -> tuple[BinaryProblem, Solution]:
        """The classes' weights have no part in finding C."""
        plain = hinge._replace(weights=self.targets.sample_weights[rows])
        problem, solution = self._dual(plain, rows).solve_for_total(total)
        if not solution.converged or np.array_equal(plain.weights, hinge.weights):
            return problem, solution
        problem = replace(problem, hinge=hinge._replace(C=problem.hinge.C))
        return problem, problem.solve(solution.coef)

    def _solve(
        self, hinge: Hinge, rows: Ints, start: Floats
    ) -> tuple[BinaryProblem | LinearBinaryProblem, Solution]:
        """With the linear kernel SMO gets a few steps, and the primal solver is the way out."""
        stages: tuple[str, ...] = ()
        if self.gram:
            dual = self._dual(hinge, rows)
            if self.X is None:
                return dual, dual.solve(start)
            gram, limits = dual.gram, dual.limits
            steps = min(limits.max_steps, linear_kernel_steps(len(rows), gram.lazy_rows))
            precise = ROUNDING * gram.magnitude() * self.C * hinge.weights.sum() <= self.tol
            if steps and precise and not self.batched[self.targets.labels[rows]].all():
                solution = replace(dual, limits=limits._replace(max_steps=steps)).solve(start)
                if solution.converged:
                    return dual, solution
                stages = solution.stages
        assert self.X is not None
        steps = self.max_iter if self.max_iter >= 0 else PRIMAL_STEPS
        primal = LinearBinaryProblem(self.X[rows], hinge, self.tol, steps)
        solution = primal.solve()
        return primal, replace(solution, stages=stages + solution.stages)


def pair_sums(values: Floats, dual_coef: Floats, n_support: Ints) -> Floats:
    """Σ β · value for each pair of classes, where `values` has a column for each support vector."""
    ends = list(accumulate(n_support.tolist(), initial=0))
    against = np.array([values[:, a:b] @ dual_coef[:, a:b].T for a, b in pairwise(ends)])
    first, second = class_pairs(len(n_support))
    return (against[first, :, second - 1] + against[second, :, first]).T


@cache
def class_pairs(n_classes: int) -> tuple[Ints, ...]:
    """The first class of each pair, and the second."""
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
        pair = 0
        for first in range(n_classes):
            for second in range(first + 1, n_classes):
                score = scores[row, pair]
                tally[row, first] += score >= 0
                tally[row, second] += score < 0
                totals[first] += score
                totals[second] -= score
                pair += 1
            tally[row, first] += totals[first] / (3 * (abs(totals[first]) + 1))
    return tally
