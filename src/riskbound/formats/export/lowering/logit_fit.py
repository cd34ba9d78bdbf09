"""A `logit` fit as expressions."""

from collections.abc import Callable

import numpy as np

from riskbound.formats.export.expressions import Expression, Input, choose, join, sigmoid
from riskbound.formats.export.lowering.decisions import from_log_odds
from riskbound.formats.export.lowering.formula_terms import Terms
from riskbound.formats.export.plan import Decision, Linear
from riskbound.formula.fit import LogitFit
from riskbound.inference.cone import TIE
from riskbound.inference.prediction import Predictor
from riskbound.runtime.arrays import Floats
from riskbound.runtime.errors import InputError

_IMPOSSIBLE = -1e100  # The score of a class that separation rules out. SQL has no −∞.

_Gaps = Callable[[Expression, Floats], Expression]


def lower_fit(fit: LogitFit) -> tuple[list[Input], Expression, Decision]:
    """The inputs, the model matrix, and what `Predictor` makes of it."""
    fit._require_risks("an export")
    fit._require_named_offset("an export")
    encoding, predictor = fit._encoding, fit._predictor
    if not encoding.formula.terms:
        raise InputError("The formula has no terms, so there is nothing to export but a constant.")
    terms = Terms(encoding)
    X = terms.matrix()
    offsets = [terms.finite(node) for node in encoding.formula.offsets]
    if isinstance(name := fit._offset_argument, str):
        offsets.append(terms.inputs.setdefault(name, Input(name, "number")).expression)

    def with_gaps(scores: Expression, weights: Floats) -> Expression:
        """A row with a gap has no prediction, even if the gap could make no difference."""
        for each in [*terms.skippable, X.take(~weights.any(axis=1))]:
            scores = scores + (0 * each).total() if each.width else scores
        return scores

    decide = _ordered if fit._study.ordered else _against_reference
    decision = decide(predictor, X, offsets, with_gaps)
    return list(terms.inputs.values()), X, decision


def _against_reference(
    predictor: Predictor, X: Expression, offsets: list[Expression], with_gaps: _Gaps
) -> Decision:
    def linear(theta: Floats) -> Linear:
        coef = np.zeros((X.width + predictor.intercept, 1 + len(theta)))
        coef[predictor.kept, 1:] = predictor.to_coef @ theta.T
        return Linear(coef[-X.width :], coef[0] * predictor.intercept)

    scorer = linear(predictor.theta)
    is_plain = not offsets and not predictor.drift.any()
    if len(predictor.theta) == 1:
        scorer = Linear(scorer.weights[:, 1:], scorer.intercepts[1:])
    scores = scorer.of(X)
    for offset in offsets:
        scores += offset if scores.width == 1 else join([0, *[offset] * (scores.width - 1)])
    if predictor.drift.any():
        drifts = linear(predictor.drift).of(X)
        scores = join([0, scores]) if scores.width == 1 else scores
        scores = choose(drifts, "<", drifts.largest() - 10 * TIE, 0 * scores + _IMPOSSIBLE, scores)
    scores = with_gaps(scores, scorer.weights)
    return Decision(scorer if is_plain else None, scores, from_log_odds(scores))


def _ordered(
    predictor: Predictor, X: Expression, offsets: list[Expression], with_gaps: _Gaps
) -> Decision:
    def linear(theta: Floats) -> tuple[Linear, Floats]:
        slopes, cuts = np.split(theta[0], [len(predictor.kept) - 1])
        coef = np.zeros((X.width + 1, 1))
        coef[predictor.kept, 0] = predictor.to_coef[:, 1:] @ slopes
        return Linear(coef[1:], coef[0]), cuts

    scorer, cuts = linear(predictor.theta)
    above = sigmoid(with_gaps(sum(offsets, scorer.of(X)), scorer.weights) - cuts)
    if predictor.drift.any():
        scorer, cuts = linear(predictor.drift)
        drifts = scorer.of(X) - cuts
        above = choose(abs(drifts), "<=", 10 * TIE, above, 0 * above + choose(0, "<", drifts))
    chances = join([1, above]) - join([above, 0])
    return Decision(None, chances, chances)
