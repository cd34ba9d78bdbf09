"""The last step of a model as expressions: scores, and probabilities where it has them."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import logit
from sklearn.base import is_outlier_detector

from riskbound.formats.export.expressions import (
    Expression,
    apply,
    at_least,
    choose,
    clip,
    join,
    sigmoid,
    softmax,
)
from riskbound.formats.export.lowering.steps import binned
from riskbound.formats.export.plan import Decision, KernelSums, Linear
from riskbound.models.gaussians import log_priors
from riskbound.models.platt import LEAST_PROBABILITY
from riskbound.runtime.arrays import Floats, dense
from riskbound.runtime.errors import InputError


def from_log_odds(scores: Expression) -> Expression:
    return join([sigmoid(-scores), sigmoid(scores)]) if scores.width == 1 else softmax(scores)


def with_threshold(decision: Decision, threshold: float) -> Decision:
    scorer = decision.scorer
    scorer = scorer and replace(scorer, intercepts=scorer.intercepts - threshold)
    moved = replace(decision, scorer=scorer, scores=decision.scores - threshold)
    moved = replace(moved, position=None, members=None)
    return replace(moved, has_threshold=True, shift=decision.shift + threshold)


def at_operating_point(decision: Decision, point: Any) -> Decision:
    """As `OperatingPoint` decides."""
    threshold, scores = point.threshold, decision.probabilities or decision.scores
    classes = point.classes_.tolist()
    if point.positive is not None and len(classes) == 2:
        # Every probability of two classes is a sigmoid, so one more intercept does.
        sign = 2 * classes.index(point.positive) - 1
        if not point.has_probabilities:
            return with_threshold(decision, sign * threshold)
        return with_threshold(decision, sign * float(logit(threshold)) - decision.shift)
    scores = join([-scores, scores]) if scores.width == 1 else scores
    best = scores.first_largest()
    if hasattr(point, "predict_set"):
        return replace(decision, position=best, members=choose(threshold, "<=", scores))
    if point.positive is None:
        position = choose(threshold, "<=", scores.largest(), best, len(classes))
        return replace(decision, position=position)
    at = classes.index(point.positive)
    other = scores.take(np.delete(np.arange(len(classes)), at)).first_largest()
    other = other + choose(at, "<=", other)
    return replace(decision, position=choose(threshold, "<=", scores.take(at), at, other))


def _linear(model: Any, x: Expression) -> Decision:
    weights = np.atleast_2d(dense(model.coef_)).T.astype(np.float64)
    scorer = Linear(weights, np.zeros(weights.shape[1]) + model.intercept_)
    scores = scorer.of(x)
    chances = from_log_odds(scores) if hasattr(model, "predict_proba") else None
    return Decision(scorer, scores, chances)


def _signs(model: Any, x: Expression) -> Decision:
    if model._is_multilabel:
        raise InputError(
            "A classifier that gives a row several labels cannot be exported. Fit Ridge to targets "
            "of 1 and -1, which gives the same scores, and export that."
        )
    return _linear(model, x)


def _quadratic(model: Any, x: Expression) -> Decision:
    def score(prior: float, mean: Floats, rotation: Floats, variances: Floats) -> Expression:
        whitened = (x - mean) @ (rotation / np.sqrt(variances))
        return prior - ((whitened * whitened).total() + np.log(variances).sum()) / 2

    each = list(
        map(score, log_priors(model.priors_), model.means_, model.rotations_, model.scalings_)
    )
    scores = each[1] - each[0] if len(each) == 2 else join(each)
    return Decision(None, scores, from_log_odds(scores))


def card_points(card: Any, x: Expression) -> dict[int, Expression]:
    """By column, for those that earn any."""
    tables = enumerate(zip(card.bins_.cuts_, card.points_, strict=True))
    return {j: binned(x.take(j), cuts, own[:, None]) for j, (cuts, own) in tables if own.any()}


def _scorecard(card: Any, x: Expression) -> Decision:
    points = apply("sum", card.base_points_, *card_points(card, x).values())
    points = points if any(map(np.any, card.points_)) else points + 0 * apply("missing", x.take(0))
    scores = (points - card._even) * card._slope
    return Decision(None, scores, from_log_odds(scores), points=points)


def _require_kernel(model: Any) -> None:
    if callable(model.kernel) or model.kernel == "precomputed":
        raise InputError(
            "An SVM with a precomputed kernel, or a function for one, cannot be exported: the "
            "model does not hold the kernel. Use 'rbf', 'poly', 'sigmoid' or 'linear'."
        )


def _single_machine(model: Any, x: Expression) -> Decision:
    """LIBSVM's layout holds one function as a pair whose second class has no vectors."""
    _require_kernel(model)
    scorer: Linear | KernelSums
    if model.kernel == "linear" or not len(model.support_):
        scorer = Linear(np.asarray(model._directions()), model.intercept_)
    else:
        vectors = model.support_vectors_, np.r_[model.n_support_, 0]
        scorer = KernelSums(model._kernel(), *vectors, model._dual_coef(), model.intercept_)
    return Decision(scorer, scorer.of(x), is_one_class=is_outlier_detector(model))


def _support_vectors(model: Any, x: Expression) -> Decision:
    _require_kernel(model)
    n_classes, scorer = len(model.classes_), _pairwise_scorer(model)
    scores, is_calibrated = scorer.of(x), len(model.probA_) > 0
    if n_classes == 2:
        return Decision(scorer, scores, from_log_odds(scores) if is_calibrated else None)
    chances = _coupled(scores, n_classes) if is_calibrated else None
    return Decision(
        scorer,
        chances or _votes(scores, n_classes),
        chances,
        is_pairwise=True,
        shows_pairs=model.decision_function_shape == "ovo",
    )


def _pairwise_scorer(model: Any) -> Linear | KernelSums:
    """Platt's sigmoids are folded in, so that a calibrated score is a log odds."""
    n_classes, slopes, intercepts = len(model.classes_), 1.0, model.intercept_
    if len(model.probA_):
        slopes = -model.probA_
        intercepts = slopes * intercepts + (model.probB_ if n_classes == 2 else -model.probB_)
    if model.kernel == "linear" or not len(model.support_):
        return Linear(slopes * np.asarray(model._directions()), intercepts)
    factors = np.empty((n_classes - 1, n_classes))
    first, second = np.triu_indices(n_classes, 1)
    factors[second - 1, first] = factors[first, second] = slopes
    betas = model._dual_coef() * factors.repeat(model.n_support_, axis=1)
    return KernelSums(model._kernel(), model.support_vectors_, model.n_support_, betas, intercepts)


def _sides(n_classes: int) -> tuple[Floats, Floats]:
    """Which class is the first of each pair, and which the second."""
    first, second = np.eye(n_classes)[np.array(np.triu_indices(n_classes, 1))]
    return first, second


def _votes(scores: Expression, n_classes: int) -> Expression:
    """As `one_vs_one.votes`."""
    first, second = _sides(n_classes)
    totals = scores @ (first - second)
    wins = choose(0, "<=", scores) @ (first - second) + second.sum(axis=0)
    return wins + totals / (3 * (abs(totals) + 1))


def _coupled(log_odds: Expression, n_classes: int) -> Expression:
    """As `platt.couple`, but no engine has a solver, so the elimination is written out.

    The least pᵀQp with Σp = 1 is proportional to (Q + 11ᵀ)⁻¹1. That matrix is positive definite,
    so no pivoting is needed.
    """
    wins = clip(sigmoid(log_odds), LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)
    losses, (first, second) = 1 - wins, _sides(n_classes)
    diagonal = (losses * losses) @ first + (wins * wins) @ second + 1
    entries = join([1 - wins * losses, diagonal, 1])
    places = np.full((n_classes, n_classes + 1), entries.width - 1)
    upper = np.triu_indices(n_classes, 1)
    places[upper] = places[upper[::-1]] = np.arange(wins.width)
    np.fill_diagonal(places, wins.width + np.arange(n_classes))
    solution = at_least(_solve(entries.take(places), n_classes), 0)
    return solution / solution.total()


def _solve(system: Expression, size: int) -> Expression:
    """Gauss–Jordan on the rows of [A | b]. Each pivot's row goes last, and its column goes."""
    for _ in range(size):
        places = np.arange(system.width).reshape(size, -1)
        pivot_row = system.take(places[0, 1:]) / system.take(0)
        rows, columns = np.indices(places[1:, 1:].shape)
        multiples = system.take(places[1:, 0][rows]) * pivot_row.take(columns)
        system = join([system.take(places[1:, 1:]) - multiples, pivot_row])
    return system


# By the names that a model file gives to the classes.
DECISIONS: dict[str, Callable[[Any, Expression], Decision]] = {
    "LogisticRegression": _linear,
    "LinearSVC": _linear,
    "LinearSVR": _linear,
    "LinearDiscriminantAnalysis": _linear,
    "LeastSquaresClassifier": _linear,
    "DeltaRuleClassifier": _linear,
    "LinearRegression": _linear,
    "LogisticRegressionCV": _linear,
    "Ridge": _linear,
    "RidgeCV": _linear,
    "RidgeClassifier": _signs,
    "RidgeClassifierCV": _signs,
    "QuadraticDiscriminantAnalysis": _quadratic,
    "Scorecard": _scorecard,
    "SVC": _support_vectors,
    "NuSVC": _support_vectors,
    "SVR": _single_machine,
    "NuSVR": _single_machine,
    "OneClassSVM": _single_machine,
}
