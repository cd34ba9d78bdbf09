"""What each column adds to a row's score, as `ScoreParts.contributions` finds it."""

from collections.abc import Iterator

import numpy as np

from riskbound.basis import CentroidBasis
from riskbound.certification.explaining.reasons import LEAST_RISE, Reasons
from riskbound.formats.export.expressions import Expression, apply, choose, join, linear, parts_of
from riskbound.formats.export.lowering.decisions import card_points
from riskbound.formats.export.lowering.steps import STEPS
from riskbound.formats.export.plan import Plan, Ranking
from riskbound.runtime.arrays import Floats
from riskbound.runtime.errors import InputError


def lower_reasons(reasons: Reasons, plan: Plan) -> Ranking:
    parts = reasons.parts
    has_pairs = len(parts.joint_columns) > 0
    if (
        not parts.has_sum
        or isinstance(parts.basis, CentroidBasis)
        or (has_pairs and parts.is_scaled)
    ):
        raise InputError(
            "SQL gives reasons for linear, additive and scorecard models, and this one mixes its "
            "columns. Use riskbound predict --reasons, or fit with --model additive."
        )
    weights, features = reasons.sign * parts.weights, plan.features
    if reasons.position is not None and weights.shape[1] > 1:
        weights = weights[:, [reasons.position]]
    if plan.decision.points is not None:
        points = card_points(parts.last, features)
        features = join(points.get(at, 0) for at in range(features.width))
    is_predicted = choose(plan.prediction, "=", np.arange(weights.shape[1]))
    rises = []
    for column in range(len(parts.names)):
        is_own = np.zeros(len(weights), bool)
        is_own[: len(parts.sources)] = parts.sources == column
        usual = reasons.means[is_own[: len(parts.sources)]] @ weights[is_own]
        terms = [*_sums(features, weights * is_own[:, None])]
        if column in parts.joint_columns:
            terms += _interactions(reasons, features, weights, column)
        rise = apply("sum", -usual, *terms)
        rises.append(rise if rise.width == 1 else (rise * is_predicted).total())
    return Ranking(parts.names, join(rises), reasons.headings, LEAST_RISE, reasons.rises)


def _sums(features: Expression, weights: Floats) -> Iterator[Expression]:
    return (linear(part, share) for part, share in parts_of(features, weights) if share.any())


def _interactions(
    reasons: Reasons, features: Expression, weights: Floats, column: int
) -> Iterator[Expression]:
    """The surfaces that the column has a part in, less the same with the column at its mean."""
    parts, basis = reasons.parts, reasons.parts.basis
    sizes = [a.width * b.width for a, b in basis._paired()]
    is_own = np.repeat((parts.owners[basis.pairs_] == column).any(axis=1), sizes)
    weights = weights * np.r_[np.zeros(len(parts.sources)), is_own][:, None]
    usual = join(
        reasons.centre[at] if owner == column else features.take(at)
        for at, owner in enumerate(parts.owners)
    )
    yield from _sums(features, weights)
    yield from _sums(STEPS["InteractionBasis"](basis, usual), -weights)
