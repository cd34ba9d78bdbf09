"""The one place where scikit-learn's private names enter. Any release of it may change them."""

import inspect
from copy import copy
from typing import Any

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
from sklearn.utils.validation import _check_sample_weight as check_sample_weight
from sklearn.utils.validation import _num_samples as num_samples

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
    "metric_of",
    "num_samples",
    "safe_indexing",
    "validate_parameter_constraints",
    "with_labels",
]

OUTPUT_SETTING = "_sklearn_output_config"  # The attribute that holds the arguments of `set_output`.


def fill_dtype(imputer: Any) -> Any:
    """The type of the rows that a `SimpleImputer` was fitted on, to which it rounds its fills."""
    return imputer._fill_dtype


def metric_of(scorer: Any) -> Any:
    """The function to which a scorer passes its keyword arguments."""
    return getattr(scorer, "_score_func", scorer)


def with_labels(scorer: Any, classes: Any) -> Any:
    """The scorer, told of all the classes if its metric asks, since a fold may lack some."""
    if not hasattr(scorer, "_kwargs"):
        return scorer
    known, told = inspect.signature(metric_of(scorer)).parameters, copy(scorer)
    if "labels" in known:
        positive = {"pos_label": classes[-1]} if len(classes) == 2 and "pos_label" in known else {}
        told._kwargs = {"labels": classes, **positive, **scorer._kwargs}
    return told
