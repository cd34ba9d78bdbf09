"""The records of the basis functions and the scorecard."""

from typing import Any

from riskbound.formats.field_types import (
    INTEGER,
    NUMBER,
    TEXTS,
    anything,
    array,
    each,
    floats,
    integers,
    matrix,
    named,
    size,
)
from riskbound.formats.records import Record
from riskbound.formats.registry.fields import (
    CLASSIFIER,
    INPUT,
    always,
    are_rising,
    has_known_kernel,
    private,
    settings,
)

_BASIS = INPUT | always(n_features_out=size("o"))
_CENTRES = _BASIS | always(centres=matrix("o", "d"), gamma=NUMBER)
_SPLINES = _BASIS | private(always(curves=each(named("Curves"))))


def _are_sound_curves(curves: Any) -> bool:
    is_placed = curves.column >= 0 and len(curves.knots) >= 2 and are_rising(curves.knots)
    return is_placed and 1 <= curves.degree <= 3


def _is_sound_scorecard(card: Any) -> bool:
    sizes = [len(cuts) + 2 for cuts in card.bins_.cuts_]
    return list(map(len, card.points_)) == sizes and card.event_ in card.classes_.tolist()


RECORDS = {
    "PolynomialBasis": Record(
        "riskbound.basis.polynomial:PolynomialBasis",
        settings("degree n_jobs"),
        _BASIS | private(always(degree=INTEGER)),
    ),
    "GaussianBasis": Record(
        "riskbound.basis.gaussian:GaussianBasis",
        settings("n_components gamma random_state n_jobs"),
        _CENTRES,
    ),
    "SigmoidBasis": Record(
        "riskbound.basis.sigmoid:SigmoidBasis",
        settings("n_components steepness random_state n_jobs"),
        _BASIS | always(coef=floats("o", "d"), intercept=floats("o")),
    ),
    "NystroemBasis": Record(
        "riskbound.basis.nystroem:NystroemBasis",
        settings("n_components kernel gamma degree coef0 random_state n_jobs"),
        _CENTRES | always(normalization=floats("o", "o")),
        has_known_kernel,
    ),
    "Curves": Record(
        "riskbound.basis.curves:Curves",
        {"column": INTEGER, "knots": floats(None), "coefficients": floats(None, None)},
        invariant=_are_sound_curves,
    ),
    "SplineBasis": Record(
        "riskbound.basis.spline:SplineBasis", settings("n_knots degree n_jobs"), _SPLINES
    ),
    "InteractionBasis": Record(
        "riskbound.basis.interactions:InteractionBasis",
        settings("n_pairs n_knots n_jobs"),
        _SPLINES
        | always(pairs=integers(None, None))
        | private(always(factors=each(named("Curves")))),
    ),
    "CentroidBasis": Record(
        "riskbound.basis.centroids:CentroidBasis",
        settings("n_components reach metric min_rows n_knots random_state n_jobs"),
        _SPLINES
        | always(
            columns=integers("used"), projection=floats("used", "axes"), centres=floats("m", "axes")
        ),
    ),
    "BinBasis": Record(
        "riskbound.basis.bins:BinBasis",
        settings("n_bins monotone min_share n_jobs"),
        _BASIS | always(cuts=each(floats(None)), has_gaps=array("d", kinds="b")),
        lambda bins: len(bins.cuts_) == bins.n_features_in_ and all(map(are_rising, bins.cuts_)),
    ),
    "Scorecard": Record(
        "riskbound.basis.scorecard:Scorecard",
        settings("C base odds double event n_bins min_share"),
        CLASSIFIER
        | always(
            bins=named("BinBasis"), points=each(integers(None)), base_points=INTEGER, event=anything
        ),
        _is_sound_scorecard,
    ),
    "Vocabulary": Record(
        "riskbound.basis.ngrams:Vocabulary",
        {"ngrams": TEXTS, "weights": floats(None)},
        invariant=lambda words: len(words.ngrams) == len(words.weights) > 0,
    ),
    "TextBasis": Record(
        "riskbound.basis.text:TextBasis",
        settings("max_features min_rows"),
        INPUT | private(always(vocabulary=named("Vocabulary"))),
    ),
}
