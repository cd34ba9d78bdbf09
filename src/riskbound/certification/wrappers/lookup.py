"""What certification needs to know of any estimator, and how it calls one safely."""

from copy import copy
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from riskbound.certification.data.rows import count_rows
from riskbound.certification.wrappers.costs import Thresholded
from riskbound.runtime.errors import InputError
from riskbound.runtime.nesting import find, first_step, is_ours, walk
from riskbound.tables.encoder import TableEncoder


def thresholded(estimator: Any) -> Thresholded | None:
    """The wrapper that holds the costs, if there are any."""
    return find(estimator, Thresholded)


def encoder_of(estimator: Any) -> TableEncoder | None:
    return first if isinstance(first := first_step(estimator), TableEncoder) else None


def has_preprocessing(estimator: Any) -> bool:
    # A subclass may do more between its steps than transform, so it is fitted whole.
    return type(estimator) is Pipeline and len(estimator) > 1


def last_step(estimator: Any) -> Any:
    return estimator[-1] if has_preprocessing(estimator) else estimator


def only_transforms(estimator: Any) -> bool:
    # An unfitted StackingClassifier has transform, and no predict as yet.
    transforms = hasattr(estimator, "transform") and not hasattr(estimator, "predict")
    return transforms and not is_classifier(estimator)


def takes_kernel(estimator: Any) -> bool:
    return get_tags(estimator).input_tags.pairwise


def safe_from(estimator: Any, X: Any) -> Any:
    """X, or a copy if the estimator might write to it, as `StandardScaler(copy=False)` does.

    Rows that are used again would otherwise certify a model on inputs that it will never get.
    """
    is_safe = all(is_ours(each) or type(each) is Pipeline for each in walk(estimator))
    if is_safe or (isinstance(X, np.ndarray) and not X.flags.writeable):
        return X
    return X.copy() if hasattr(X, "copy") else copy(X)


def predictions(model: Any, X: Any) -> np.ndarray:
    predicted, n_rows = np.asarray(model.predict(safe_from(model, X))), count_rows(X)
    if predicted.shape not in ((n_rows,), (n_rows, 1)):
        raise InputError(f"predict must return one label a row, not the shape {predicted.shape}.")
    return predicted.ravel()
