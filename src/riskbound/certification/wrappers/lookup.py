"""What certification needs to know of any estimator, and how it calls one safely."""

from copy import copy
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from riskbound.certification.data.rows import count_rows
from riskbound.certification.wrappers.base import safe_from
from riskbound.certification.wrappers.costs import Thresholded
from riskbound.certification.wrappers.operating import OperatingPoint
from riskbound.runtime.errors import InputError
from riskbound.runtime.nesting import find, first_step
from riskbound.tables.encoder import TableEncoder


def thresholded(estimator: Any) -> Thresholded | None:
    """The wrapper that holds the costs, if there are any and they decide."""
    return None if find(estimator, OperatingPoint) else find(estimator, Thresholded)


def operating_point(model: Any) -> OperatingPoint | None:
    """The wrapper that holds a required rate's threshold, if there is one.

    One at the end of a pipeline is moved around it, so that it takes the model's own input.
    """
    if hasattr(model, "best_estimator_"):
        return operating_point(model.best_estimator_)
    if type(model) is Pipeline and (point := operating_point(model.steps[-1][1])):
        point = copy(point)
        point.estimator = Pipeline([*model.steps[:-1], (model.steps[-1][0], point.estimator)])
        return point
    return model if isinstance(model, OperatingPoint) else None


def without_point(estimator: Any) -> Any:
    return point.estimator if (point := operating_point(estimator)) else estimator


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


def predictions(model: Any, X: Any) -> np.ndarray:
    predicted, n_rows = np.asarray(model.predict(safe_from(model, X))), count_rows(X)
    if predicted.shape not in ((n_rows,), (n_rows, 1)):
        raise InputError(f"predict must return one label a row, not the shape {predicted.shape}.")
    return predicted.ravel()
