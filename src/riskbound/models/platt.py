"""Probabilities from a support vector machine's scores.

Each pair's scores go through a fitted sigmoid (Platt, 1999), and the pairs' probabilities are then
coupled (Wu, Lin and Weng, 2004, second method).
"""

import numpy as np
from scipy.special import expit

from riskbound.design.design import Design
from riskbound.models.binary_problems import FOLDS, BinaryProblem, LinearBinaryProblem
from riskbound.models.machines import side_by_side
from riskbound.objectives.linear import LinearObjective
from riskbound.objectives.losses import LogisticLoss
from riskbound.runtime.arrays import Floats, Ints
from riskbound.runtime.threads import parallel_map, spans
from riskbound.solvers.newton.minimise import minimise
from riskbound.solvers.solution import Solution

LEAST_PROBABILITY = 1e-7  # Of a pair, so that coupling leaves no class with none.


def draw_folds(labels: Ints, rng: np.random.Generator) -> Ints:
    """A fold for each row. Every class is spread evenly, and so is every pair of classes."""
    shuffled = rng.permutation(len(labels))
    folds = np.empty(len(labels), np.intp)
    folds[shuffled[np.argsort(labels[shuffled], kind="stable")]] = np.arange(len(labels)) % FOLDS
    return folds


def held_out_scores(
    problem: BinaryProblem | LinearBinaryProblem, solution: Solution, folds: Ints
) -> tuple[Floats, list[Solution]]:
    """Each row's score from a machine fitted without its fold, and those machines.

    With fewer rows in a class than folds such scores can point the wrong way, so the machine's
    own are used.
    """
    if min(np.count_nonzero(problem.signs == sign) for sign in (1, -1)) < FOLDS:
        return problem.scores(solution), []
    scores = np.empty(len(folds))

    def score(fold: int) -> Solution:
        kept, held_out = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        fitted, scores[held_out] = problem.fold(solution, kept, held_out)
        return fitted

    return scores, side_by_side(score, range(FOLDS))


def fit_sigmoid(scores: Floats, signs: Floats, weights: Floats) -> tuple[float, float]:
    """A and B such that the first class has probability 1 / (1 + exp(A · score + B))."""
    # Weights that average below 1 only say how the rows compare, so each row then counts once.
    first, second = (max(weights[side].sum(), side.sum()) for side in (signs > 0, signs < 0))
    # Targets just short of 0 and 1 keep the slope finite. Each row counts for both outcomes.
    target = np.where(signs > 0, (first + 1) / (first + 2), 1 / (second + 2))
    loss = LogisticLoss(
        np.repeat([0, 1], len(signs)), np.r_[weights * target, weights * (1 - target)]
    )
    objective = LinearObjective(Design(np.tile(scores, 2)[:, None]), loss)
    solution = minimise(objective, tol=1e-7, max_iter=100, exact=True)
    ((intercept, slope),) = objective.to_coef(solution.coef)
    return slope, intercept


def couple(log_odds: Floats, n_classes: int) -> Floats:
    """The probabilities p that best fit each pair's r: least Σ (rⱼᵢpᵢ − rᵢⱼpⱼ)², with Σp = 1."""
    first, second = np.triu_indices(n_classes, 1)
    classes = np.arange(n_classes)

    def solve(rows: slice) -> Floats:
        wins = np.clip(expit(log_odds[rows]), LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)
        pairs = np.zeros((len(wins), n_classes, n_classes))
        pairs[:, first, second], pairs[:, second, first] = wins, 1 - wins
        system = np.ones((len(wins), n_classes + 1, n_classes + 1))
        system[:, :-1, :-1] = -pairs * pairs.transpose(0, 2, 1)
        system[:, classes, classes] = (pairs**2).sum(axis=1)
        system[:, -1, -1] = 0
        return np.linalg.solve(system, np.eye(n_classes + 1)[-1])[:, :-1]

    parts = parallel_map(solve, spans(len(log_odds), 2**18 // n_classes**2))
    probabilities = np.maximum(np.vstack(parts), np.finfo(np.float64).tiny)
    return probabilities / probabilities.sum(axis=1, keepdims=True)
