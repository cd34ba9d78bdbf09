"""Probabilities from a support vector machine's scores.

Each pair's scores go through a fitted sigmoid (Platt, 1999), and the pairs' probabilities are then
coupled (Wu, Lin and Weng, 2004, second method).
"""

import numpy as np
from scipy.special import expit

from riskbound.models.binary_problems import FOLDS, BinaryProblem, LinearBinaryProblem
from riskbound.models.machines import side_by_side
from riskbound.runtime.arrays import Floats, Ints
from riskbound.runtime.jit import jit
from riskbound.runtime.simd import LOG2_E, exp2, log1p
from riskbound.runtime.threads import parallel_map, spans
from riskbound.solvers.solution import Solution

LEAST_PROBABILITY = 1e-7  # Of a pair, so that coupling leaves no class with none.
SIGMOID_DECREMENT = 1e-10  # Of the loss. One more step then gives nearly full precision.
MAX_SIGMOID_TRIALS = 200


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
    if min(np.count_nonzero(problem.hinge.signs == sign) for sign in (1, -1)) < FOLDS:
        return problem.scores(solution), []
    scores = np.empty(len(folds))

    def score(fold: int) -> Solution:
        kept, held_out = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        fitted, scores[held_out] = problem.fold(solution, kept, held_out)
        return fitted

    return scores, side_by_side(score, range(FOLDS))


@jit
def fit_sigmoid(scores: Floats, signs: Floats, weights: Floats) -> tuple[float, float]:
    """A and B such that the first class has probability 1 / (1 + exp(A · score + B)).

    By Newton's method with backtracking (Lin, Lin and Weng, 2007).
    """
    first = second = n_first = offset = 0.0
    for i in range(len(scores)):
        first, second = first + weights[i] * (signs[i] > 0), second + weights[i] * (signs[i] < 0)
        n_first, offset = n_first + (signs[i] > 0), offset + weights[i] * (scores[i] - scores[0])
    centre = scores[0] + offset / (first + second)
    # Weights that average below 1 only say how the rows compare, so each row then counts once.
    # Targets just short of 0 and 1 keep the slope finite.
    misses = 1 / (max(first, n_first) + 2), 1 / (max(second, len(scores) - n_first) + 2)
    A = B = step_A = step_B = 0.0
    least, decrement = np.inf, 0.0
    for _ in range(MAX_SIGMOID_TRIALS):
        loss = slope_A = slope_B = AA = AB = BB = 0.0
        for i in range(len(scores)):
            x, target = scores[i] - centre, 1 - misses[0] if signs[i] > 0 else misses[1]
            z = (A + step_A) * x + B + step_B
            tail = exp2(-abs(z) * LOG2_E)
            loss += weights[i] * (log1p(tail) + max(z, 0.0) - (1 - target) * z)
            residual = weights[i] * (target - (tail if z > 0 else 1.0) / (1 + tail))
            curvature = weights[i] * tail / (1 + tail) ** 2
            slope_A, slope_B = slope_A + residual * x, slope_B + residual
            AA, AB, BB = AA + curvature * x * x, AB + curvature * x, BB + curvature
        if not loss <= least - 1e-4 * decrement:
            step_A, step_B, decrement = step_A / 2, step_B / 2, decrement / 2
            continue
        A, B, least = A + step_A, B + step_B, loss
        spread = AA - AB * AB / BB  # 0 if all scores are the same, and then A stays 0.
        step_A = (slope_B * AB / BB - slope_A) / spread if spread > 0 else 0.0
        step_B = -(slope_B + AB * step_A) / BB
        decrement = -(slope_A * step_A + slope_B * step_B)
        if decrement <= SIGMOID_DECREMENT * loss:
            A, B = A + step_A, B + step_B
            break
    return A, B - A * centre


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
