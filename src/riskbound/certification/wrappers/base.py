"""What the classifiers that wrap another share."""

from copy import copy
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if

from riskbound.runtime.arrays import Floats
from riskbound.runtime.nesting import is_ours, walk


def if_inner_has(method: str, fitted: str = "estimator_") -> Any:
    """Offer a method if the wrapped classifier does: the `fitted` one, or else `estimator`."""
    return available_if(lambda self: hasattr(getattr(self, fitted, self.estimator), method))


def safe_from(estimator: Any, X: Any) -> Any:
    """X, or a copy if the estimator might write to it, as `StandardScaler(copy=False)` does.

    Rows that are used again would otherwise certify a model on inputs that it will never get.
    """
    is_safe = all(is_ours(each) or type(each) is Pipeline for each in walk(estimator))
    if is_safe or (isinstance(X, np.ndarray) and not X.flags.writeable):
        return X
    return X.copy() if hasattr(X, "copy") else copy(X)


class Wrapper(MetaEstimatorMixin, ClassifierMixin, BaseEstimator):
    """It takes the inputs of `estimator_`, and gives its probabilities."""

    estimator: Any
    estimator_: Any

    @if_inner_has("predict_proba")
    def predict_proba(self, X: Any) -> Floats:
        return self.estimator_.predict_proba(X)

    @if_inner_has("predict_log_proba")
    def predict_log_proba(self, X: Any) -> Floats:
        return self.estimator_.predict_log_proba(X)

    @property
    def n_features_in_(self) -> int:
        return self.estimator_.n_features_in_

    @property
    def feature_names_in_(self) -> np.ndarray:
        return self.estimator_.feature_names_in_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if hasattr(self.estimator, "__sklearn_tags__"):  # Another library's model may have none.
            tags.input_tags = get_tags(self.estimator).input_tags
        return tags
