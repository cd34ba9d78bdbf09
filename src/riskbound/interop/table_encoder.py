"""A `TableEncoder` of plain numbers, as scikit-learn's imputers and scalers."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from riskbound.formats.export.lowering.steps import takes_numbers
from riskbound.formats.fitted import require_fitted
from riskbound.runtime.errors import InputError
from riskbound.tables.encoding.numeric import NumberColumn


def column_transformer(encoder: Any) -> ColumnTransformer:
    require_fitted(encoder)
    is_plain = encoder._sparse_factors is None and takes_numbers(encoder)
    if not is_plain or any(each.codes or each.is_time or each.is_raw for each in encoder._columns):
        raise InputError(
            "scikit-learn has no class that does what this TableEncoder does: only dense columns "
            "of plain numbers can be converted. To use the model without riskbound, export it to "
            "ONNX or SQL."
        )
    names, parts = encoder._input_names(), list(_parts(encoder._columns))
    places = {name: at for at, name in enumerate(names)}
    theirs = ColumnTransformer(
        [(str(at), step, [places[c.name] for c in run]) for at, (step, run) in enumerate(parts)]
    )
    # A fit to a made-up row sets up the private state. What it learns is then replaced.
    theirs.fit(np.zeros((1, len(names))))
    for (_, fitted, _), (step, run) in zip(theirs.transformers_, parts, strict=False):
        if hasattr(encoder, "feature_names_in_"):
            theirs.feature_names_in_ = encoder.feature_names_in_
            first = fitted if isinstance(step, MissingIndicator) else fitted[0]
            first.feature_names_in_ = np.array([each.name for each in run], object)
        if not isinstance(step, MissingIndicator):
            fitted[0].statistics_ = _of(run, "fill")
            fitted[-1].mean_, fitted[-1].scale_ = _of(run, "centre"), _of(run, "scale")
            if run[0].knee is not None:
                fitted[1].mean_, fitted[1].scale_ = _of(run, "pivot"), _of(run, "knee")
    return theirs


def _parts(columns: list[NumberColumn]) -> Iterator[tuple[Any, list[NumberColumn]]]:
    """Neighbours that are treated alike share a step. One with gaps is followed by its mark."""
    runs = groupby(columns, lambda each: (each.knee is not None, each.has_gaps and each.name))
    for (is_bent, _), members in runs:
        run = list(members)
        bend = FunctionTransformer(np.arcsinh, feature_names_out="one-to-one")
        steps = (StandardScaler(), bend) if is_bent else ()
        yield make_pipeline(SimpleImputer(), *steps, StandardScaler()), run
        if run[0].has_gaps:
            yield MissingIndicator(features="all"), run


def _of(columns: list[NumberColumn], field: str) -> np.ndarray:
    return np.array([getattr(each, field) for each in columns], np.float64)
