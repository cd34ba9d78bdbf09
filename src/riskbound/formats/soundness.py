"""Whether the parts of a model fit together, which neither a checksum nor a schema can show.

The model scores rows that are made up for it. Tables take no part in that: Polars would start its
threads, and a server that loads and then forks could no longer use it.
"""

from contextlib import suppress
from copy import copy
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import get_tags

from riskbound.formats.registry import name_of
from riskbound.formula.values import Factor
from riskbound.runtime.catching import catching
from riskbound.runtime.errors import InputError
from riskbound.runtime.nesting import first_step, inner_name
from riskbound.tables.encoder import TableEncoder

_WIDEST_DENSE = 10**6
_FORMULA_KINDS = ("text", "truth", "number", "days", "seconds")
_METHODS = ("predict", "predict_proba", "decision_function")


def smoke_test(model: Any) -> None:
    """Raise whatever scoring would. A model may refuse the rows, if it does so in our words."""
    with catching(), np.errstate(all="ignore"), suppress(InputError):
        if name_of(type(model)) == "LogitFit":
            _score_formula(model)
        elif isinstance(model, BaseEstimator):
            stand_in = _without_tables(model)
            row = _zeros(first_step(model).n_features_in_, get_tags(model).input_tags.sparse)
            for method in [each for each in _METHODS if hasattr(model, each)] or ["transform"]:
                if getattr(stand_in, method)(row).shape[0] != 1:
                    raise ValueError(f"{method} gives several answers for one row")


def _zeros(width: int, may_be_sparse: bool) -> Any:
    return (sparse.csr_matrix if may_be_sparse and width > _WIDEST_DENSE else np.zeros)((1, width))


def _without_tables(model: Any) -> Any:
    """The model, or a shallow copy in which each encoder of tables only gives zeros."""
    if isinstance(model, TableEncoder) and model._sparse_factors is None:
        width = sum(len(each.features) for each in model._columns)
        return FunctionTransformer(lambda _: _zeros(width, model._is_wide))
    if isinstance(model, Pipeline):
        model = copy(model)
        model.steps = [(name, _without_tables(step)) for name, step in model.steps]
    elif key := inner_name(model):
        model = copy(model)
        setattr(model, key, _without_tables(getattr(model, key)))
    return model


def _score_formula(fit: Any) -> None:
    columns: dict[str, Any] = {}
    for name, profile in fit._encoding.profiles.items():
        if not isinstance(name, str) or profile["kind"] not in _FORMULA_KINDS:
            raise ValueError(f"column {name!r} has an impossible name or kind")
        if profile["kind"] == "text":
            columns[name] = Factor(
                [*profile["levels"], "unseen"], np.array([0, len(profile["levels"])])
            )
        else:
            low, high = map(float, profile["range"])
            columns[name] = np.array([low, high], bool if profile["kind"] == "truth" else float)
    X, offset, _ = fit._encoding.encode(columns, 2)
    fit._predictor.breaks_aliases(X)
    if fit._predictor.log_probabilities(X, offset).shape != (len(fit.classes), 2):
        raise ValueError("the coefficients do not match the classes")
