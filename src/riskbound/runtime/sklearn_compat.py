"""The one place where scikit-learn's private names enter. Any release of it may change them."""

import inspect
from copy import copy
from types import SimpleNamespace
from typing import Any

import numpy as np
from sklearn.linear_model._base import SparseCoefMixin
from sklearn.utils import _safe_indexing as safe_indexing
from sklearn.utils._param_validation import (
    HasMethods,
    Hidden,
    Interval,
    StrOptions,
    validate_parameter_constraints,
)
from sklearn.utils.validation import _check_feature_names_in as check_feature_names_in
from sklearn.utils.validation import _check_sample_weight, _get_feature_names
from sklearn.utils.validation import _num_samples as num_samples
from sklearn.utils.validation import validate_data as _validate_data

__all__ = [
    "OUTPUT_SETTING",
    "HasMethods",
    "Hidden",
    "Interval",
    "SparseCoefMixin",
    "StrOptions",
    "check_feature_names_in",
    "check_sample_weight",
    "fill_dtype",
    "has_callbacks",
    "is_plain_scorer",
    "metric_of",
    "num_samples",
    "safe_indexing",
    "search_helpers",
    "validate_data",
    "validate_parameter_constraints",
    "with_labels",
]

OUTPUT_SETTING = "_sklearn_output_config"  # The attribute that holds the arguments of `set_output`.


def validate_data(estimator: Any, X: Any, *arguments: Any, **options: Any) -> Any:
    """Older releases miss the names of a Polars frame, and would score its columns in any order."""
    is_polars_frame = type(X).__module__.startswith("polars.dataframe")
    if is_polars_frame and X.width and _get_feature_names(X) is None:
        X = _InterchangeFrame(X)
    return _validate_data(estimator, X, *arguments, **options)


class _InterchangeFrame:
    """As much of the data frame interchange protocol as those releases read."""

    def __init__(self, frame: Any) -> None:
        self._frame, self.shape = frame, frame.shape

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self._frame, dtype, copy=copy)

    def __dataframe__(self) -> SimpleNamespace:
        frame = self._frame
        return SimpleNamespace(column_names=lambda: frame.columns, num_rows=lambda: frame.height)


def check_sample_weight(weights: Any, like: Any) -> Any:
    """A float64 for each row of `like`. None may be negative, but all may be 0."""
    known = _check_sample_weight.__code__.co_varnames
    newer = {"allow_all_zero_weights": True} if "allow_all_zero_weights" in known else {}
    return _check_sample_weight(weights, like, dtype=np.float64, ensure_non_negative=True, **newer)


def fill_dtype(imputer: Any) -> Any:
    """The type of the rows that a `SimpleImputer` was fitted on, to which it rounds its fills."""
    return getattr(imputer, "_fill_dtype", imputer._fit_dtype)  # The first is new in 1.8.


def metric_of(scorer: Any) -> Any:
    """The function to which a scorer passes its keyword arguments."""
    return getattr(scorer, "_score_func", scorer)


def has_callbacks(estimator: Any) -> bool:
    return bool(getattr(estimator, "_skl_callbacks", None))


def is_plain_scorer(scorer: Any) -> bool:
    """Whether it, or each of its parts, is a metric of a model's predictions."""
    parts = getattr(scorer, "_scorers", {"": scorer}).values()
    return all(hasattr(each, "_score_func") for each in parts)


def search_helpers() -> SimpleNamespace:
    """What `GridSearchCV` does around each fit. It takes long to import."""
    from sklearn.model_selection import _validation
    from sklearn.utils.metaestimators import _safe_split
    from sklearn.utils.validation import _check_method_params

    def failed(scorer: Any, score: Any) -> Any:
        return dict.fromkeys(scorer._scorers, score) if hasattr(scorer, "_scorers") else score

    def settle_failures(outcomes: list[dict[str, Any]], score: Any) -> None:
        _validation._warn_or_raise_about_fit_failures(outcomes, score)
        _validation._insert_error_scores(outcomes, score)

    return SimpleNamespace(
        split=_safe_split,
        params_of=_check_method_params,
        score=_validation._score,
        failed=failed,
        settle_failures=settle_failures,
        unwrapped=lambda scorer: getattr(scorer, "_scorers", scorer),
    )


def with_labels(scorer: Any, classes: Any) -> Any:
    """The scorer, told of all the classes if its metric asks, since a fold may lack some."""
    if not hasattr(scorer, "_kwargs"):
        return scorer
    known, told = inspect.signature(metric_of(scorer)).parameters, copy(scorer)
    if "labels" in known:
        positive = {"pos_label": classes[-1]} if len(classes) == 2 and "pos_label" in known else {}
        told._kwargs = {"labels": classes, **positive, **scorer._kwargs}
    return told
