"""Preprocessing steps as expressions."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from riskbound.basis.curves import Curves
from riskbound.basis.ngrams import Vocabulary
from riskbound.formats.export.expressions import (
    Expression,
    Input,
    Pieces,
    apply,
    choose,
    clip,
    join,
    linear,
    lookup,
    normalised,
    sigmoid,
)
from riskbound.formats.export.levels import Spellings
from riskbound.formats.export.plan import kernel_values, require_room
from riskbound.kernels.kernel import Kernel
from riskbound.runtime.arrays import Floats
from riskbound.runtime.errors import InputError
from riskbound.runtime.sklearn_compat import fill_dtype
from riskbound.tables.encoder import TableEncoder
from riskbound.tables.encoding.categorical import CategoryColumn
from riskbound.tables.encoding.matrix import Encoding
from riskbound.tables.encoding.numeric import NumberColumn
from riskbound.tables.encoding.text import LENGTH, TextColumn

SECONDS_A_DAY = 86_400
_LEAST_NORM = 10 * np.finfo(np.float64).eps  # scikit-learn leaves a shorter row as it is.


def words_input(name: str, vocabulary: Vocabulary) -> Input:
    return Input(name, "words", width=len(vocabulary.ngrams), vocabulary=vocabulary)


def input_of(encoding: Encoding) -> Input:
    if isinstance(encoding, TextColumn):
        return words_input(encoding.name, encoding.vocabulary)
    if isinstance(encoding, CategoryColumn):
        gaps_differ = encoding.has_gaps or encoding.is_pooled
        spellings = Spellings.learn(encoding.name, encoding.levels, gaps_differ, encoding.gaps)
        return Input(encoding.name, "text", spellings)
    if encoding.is_date:
        return Input(encoding.name, "date", read=lambda x: encoding.values(x) * SECONDS_A_DAY)
    return Input(encoding.name, "number", read=encoding.as_written)


def without_codes(x: Expression, codes: Sequence[float]) -> Expression:
    for code in codes:
        x = x * lookup(choose(x, "=", code), np.array([[1.0], [np.nan]]))
    return x


def encode(encoder: TableEncoder, columns: Sequence[Expression]) -> Expression:
    """`columns` has an expression for each column that the encoder uses."""
    return join(map(_encoded, encoder._columns, columns))


def _encoded(encoding: Encoding, x: Expression) -> Expression:
    if isinstance(encoding, TextColumn):
        return normalised(x, encoding.vocabulary.weights, LENGTH)
    return _number(encoding, x) if isinstance(encoding, NumberColumn) else _category(encoding, x)


def _number(encoding: NumberColumn, x: Expression) -> Expression:
    x = x / SECONDS_A_DAY if encoding.is_date else without_codes(x, encoding.codes)
    value = apply("fill", x, encoding.fill)
    if encoding.is_raw:
        return x if encoding.has_gaps else value
    if encoding.knee is not None:
        value = apply("asinh", (value - encoding.pivot) / encoding.knee)
    value = (value - encoding.centre) / encoding.scale
    return join([value, apply("missing", x)]) if encoding.has_gaps else value


def _category(encoding: CategoryColumn, code: Expression) -> Expression:
    has_feature = [True] * len(encoding.levels) + [encoding.is_pooled, encoding.has_gaps]
    return lookup(code, np.eye(len(has_feature))[:, has_feature])


def _table_encoder(encoder: TableEncoder, x: Expression) -> Expression:
    """An encoder that is given numbers, from a matrix or from an earlier step."""
    if encoder._sparse_factors is not None:
        return x * encoder._sparse_factors
    if not takes_numbers(encoder):
        raise InputError(
            "A TableEncoder that finds categories, text or dates can only be exported as the "
            "first step."
        )
    places = {name: at for at, name in enumerate(encoder._input_names())}
    return encode(encoder, [x.take(places[encoding.name]) for encoding in encoder._columns])


def takes_numbers(encoder: TableEncoder) -> bool:
    return all(isinstance(each, NumberColumn) and not each.is_date for each in encoder._columns)


def _standard_scaler(scaler: Any, x: Expression) -> Expression:
    centred = x - scaler.mean_ if scaler.with_mean else x
    return centred / scaler.scale_ if scaler.with_std else centred


def _robust_scaler(scaler: Any, x: Expression) -> Expression:
    centred = x - scaler.center_ if scaler.with_centering else x
    return centred / scaler.scale_ if scaler.with_scaling else centred


def _min_max_scaler(scaler: Any, x: Expression) -> Expression:
    scaled = x * scaler.scale_ + scaler.min_
    return clip(scaled, *scaler.feature_range) if scaler.clip else scaled


def _max_abs_scaler(scaler: Any, x: Expression) -> Expression:
    return clip(x / scaler.scale_, -1, 1) if getattr(scaler, "clip", False) else x / scaler.scale_


def _normalizer(normalizer: Any, x: Expression) -> Expression:
    norms = {"l1": abs(x).total(), "l2": apply("sqrt", (x * x).total()), "max": abs(x).largest()}
    norm = norms[normalizer.norm]
    return x / choose(norm, "<", _LEAST_NORM, 1, norm)


def _imputer(imputer: Any, x: Expression) -> Expression:
    fills = _as_numbers(imputer.statistics_, imputer)
    kept = ~np.isnan(fills)  # A column with no value in training is dropped.
    values, fills = x.take(kept), fills[kept].astype(fill_dtype(imputer))
    marker = _marker(imputer)
    filled = (
        apply("fill", values, fills)
        if marker is None
        else choose(values, "=", marker, fills, values)
    )
    return join([filled, _indicator(imputer.indicator_, x)]) if imputer.add_indicator else filled


def _indicator(indicator: Any, x: Expression) -> Expression:
    x, marker = x.take(indicator.features_), _marker(indicator)
    gaps = apply("missing", x) if marker is None else choose(x, "=", marker)
    return gaps if x.width else x


def _marker(step: Any) -> float | None:
    """The number that stands for a gap, unless that is NaN."""
    if str(step.missing_values) in {"nan", "None", "<NA>"}:
        return None
    return float(_as_numbers(step.missing_values, step))


def _as_numbers(values: Any, step: Any) -> np.ndarray:
    try:
        return np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError(
            f"A {type(step).__name__} that works on text cannot be exported. "
            "Use a TableEncoder, which fills and marks gaps itself."
        ) from None


def _polynomial_basis(basis: Any, x: Expression) -> Expression:
    """A monomial is its first factor times a monomial of the degree below."""
    degrees, firsts = [x], np.arange(x.width)
    for _ in range(1, basis._degree):
        firsts, tails = np.nonzero(np.arange(x.width)[:, None] <= firsts)
        degrees.append(x.take(firsts) * degrees[-1].take(tails))
    return join(degrees)


def _gaussian_basis(basis: Any, x: Expression) -> Expression:
    require_room(basis.centres_.shape, "centres")
    return kernel_values(Kernel("rbf", basis.gamma_), x, basis.centres_)


def _nystroem_basis(basis: Any, x: Expression) -> Expression:
    require_room(basis.centres_.shape, "centres")
    kernel = Kernel(basis.kernel, basis.gamma_, int(basis.degree), float(basis.coef0))
    return kernel_values(kernel, x, basis.centres_) @ basis.normalization_


def _curves(curves: Curves, x: Expression) -> Expression:
    return Pieces(curves.knots, curves.polynomials()).of(x.take(curves.column))


def _spline_basis(basis: Any, x: Expression) -> Expression:
    return join([x, *(_curves(each, x) for each in basis._curves)])


def _interaction_basis(basis: Any, x: Expression) -> Expression:
    factors, products = {each.column: _curves(each, x) for each in basis._factors}, []
    for a, b in basis.pairs_.tolist():
        first, second = np.indices((factors[a].width, factors[b].width))
        products.append(factors[a].take(first) * factors[b].take(second))
    return join([_spline_basis(basis, x), *products])


def _centroid_basis(basis: Any, x: Expression) -> Expression:
    projection = np.zeros((x.width, basis.projection_.shape[1]))
    projection[basis.columns_] = basis.projection_
    values = kernel_values(Kernel("rbf", 1.0), linear(x, projection), basis.centres_)
    return join([_spline_basis(basis, x), values @ basis._whitening])


def binned(x: Expression, cuts: Floats, table: Floats) -> Expression:
    """The table has a row for each bin, and then one for gaps."""
    if not len(cuts):
        return lookup(apply("missing", x), table)
    return apply("fill", Pieces(cuts, table[:-1, None]).of(x), table[-1])


def _bin_basis(basis: Any, x: Expression) -> Expression:
    return join(
        binned(x.take(j), cuts, np.eye(len(cuts) + 2, width))
        for j, (cuts, width) in enumerate(zip(basis.cuts_, basis._widths, strict=True))
    )


def _text_basis(basis: Any, x: Expression) -> Expression:
    if x.operation != "input" or x.data.kind != "words":
        raise InputError("A TextBasis can only be exported as the first step.")
    return normalised(x, basis._vocabulary.weights, 1.0)


def _fisher_axes(lda: Any, x: Expression) -> Expression:
    return (x - lda.xbar_) @ lda.scalings_[:, : lda._n_features_out]


# By the names that a model file gives to the classes.
STEPS: dict[str, Callable[[Any, Expression], Expression]] = {
    "TableEncoder": _table_encoder,
    "sklearn.StandardScaler": _standard_scaler,
    "sklearn.RobustScaler": _robust_scaler,
    "sklearn.MinMaxScaler": _min_max_scaler,
    "sklearn.MaxAbsScaler": _max_abs_scaler,
    "sklearn.Normalizer": _normalizer,
    "sklearn.SimpleImputer": _imputer,
    "sklearn.MissingIndicator": _indicator,
    "LinearDiscriminantAnalysis": _fisher_axes,
    "PolynomialBasis": _polynomial_basis,
    "GaussianBasis": _gaussian_basis,
    "NystroemBasis": _nystroem_basis,
    "SplineBasis": _spline_basis,
    "InteractionBasis": _interaction_basis,
    "CentroidBasis": _centroid_basis,
    "BinBasis": _bin_basis,
    "TextBasis": _text_basis,
    "SigmoidBasis": lambda basis, x: sigmoid(x @ basis.coef_.T + basis.intercept_),
}
