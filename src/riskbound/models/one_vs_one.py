"""One-vs-one: a two-class machine for each pair of classes, in LIBSVM's order and layout."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import accumulate, pairwise

import numpy as np

from riskbound.models import platt
from riskbound.models.binary_problems import BinaryProblem, LinearBinaryProblem
from riskbound.models.inputs import Targets
from riskbound.models.machines import require_separated, side_by_side
from riskbound.runtime.arrays import Floats, Ints
from riskbound.runtime.jit import jit
from riskbound.solvers.solution import Solution, Status

FIGURES = np.dtype(
    [(name, float) for name in ("intercept", "margin", "duality_gap", "iterations", "A", "B")]
)

ProblemOf = Callable[[Ints, Floats], BinaryProblem | LinearBinaryProblem]  # Given rows and signs.


class PairFits:
    """The machines of all pairs. In each, the first class has the sign +1."""

    def __init__(self, labels: Ints, n_classes: int, n_slopes: int = 0) -> None:
        self.labels, (self.first, self.second) = labels, class_pairs(n_classes)
        # A row's column has its β against each of the other classes, in their order.
        self.betas = np.zeros((n_classes - 1, len(labels)))
        self.figures = np.zeros(len(self.first), FIGURES)  # A and B are those of Platt's sigmoid.
        self.slopes = np.zeros((len(self.first), n_slopes))  # For the linear kernel.
        self.solutions: list[Solution] = []  # Enough of them to tell the worst, and the route.

    def places(self, pair: int, rows: Ints) -> tuple[Ints, Ints]:
        """Where a pair's rows have their β."""
        first, second = self.first[pair], self.second[pair]
        return np.where(self.labels[rows] == first, second - 1, first), rows

    def record(self, pair: int, rows: Ints, solution: Solution, margin: float, gap: float) -> None:
        self.betas[self.places(pair, rows)] = solution.coef
        self.figures[pair] = solution.state.intercept, margin, gap, solution.iterations, 0, 0
        if self.slopes.size:
            self.slopes[pair] = solution.state.slopes


@dataclass(frozen=True)
class OneVsOne:
    """Fits each pair as a problem of its own."""

    problem_of: ProblemOf
    targets: Targets
    C: float
    folds: Ints | None  # Each row's, if probabilities are wanted.
    start: tuple[float, Floats] | None  # Another C, and `PairFits.betas` there.
    limited: bool  # Whether the user has set a limit on the steps.

    def fit(self, fits: PairFits) -> None:
        labels = self.targets.labels
        members = [np.flatnonzero(labels == label) for label in range(len(self.targets.classes))]

        def fit_pair(pair: int) -> list[Solution]:
            return self._fit(fits, pair, members[fits.first[pair]], members[fits.second[pair]])

        for solutions in side_by_side(fit_pair, range(len(fits.figures))):
            fits.solutions += solutions

    def _fit(self, fits: PairFits, pair: int, first: Ints, second: Ints) -> list[Solution]:
        rows = np.concatenate([first, second])
        signs = np.repeat([1.0, -1.0], [len(first), len(second)])
        problem = self.problem_of(rows, signs)
        if self.start and isinstance(problem, BinaryProblem):
            old_C, betas = self.start
            solution = problem.solve(
                problem.rescaled(betas[fits.places(pair, rows)], self.C / old_C)
            )
        else:
            solution = problem.solve()
        cut_short = self.limited and solution.status is Status.ITERATION_LIMIT
        if np.isinf(self.C) and not cut_short:
            names = self.targets.classes[[fits.first[pair], fits.second[pair]]].tolist()
            least = (signs * problem.scores(solution)).min()
            sides = "Classes {!r} and {!r}".format(*names)
            require_separated(solution, least, sides, "with this kernel")
        fits.record(pair, rows, solution, problem.margin(solution), problem.duality_gap(solution))
        if self.folds is None:
            return [solution]
        scores, folds = platt.held_out_scores(problem, solution, self.folds[rows])
        sigmoid = platt.fit_sigmoid(scores, signs, self.targets.weights[rows])
        fits.figures["A"][pair], fits.figures["B"][pair] = sigmoid
        return [solution, *folds]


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
