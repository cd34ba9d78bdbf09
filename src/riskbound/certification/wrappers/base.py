"""What the classifiers that wrap another share."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if

from riskbound.runtime.arrays import Floats


def if_inner_has(method: str, fitted: str = "estimator_") -> Any:
    """Offer a method if the wrapped classifier does: the `fitted` one, or else `estimator`."""
    return available_if(lambda self: hasattr(getattr(self, fitted, self.estimator), method))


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
        tags.input_tags = get_tags(self.estimator).input_tags
        return tags
