"""Look through pipelines and wrappers to the classifier inside."""

from copy import copy
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from riskbound.certification.wrappers.costs import Thresholded
from riskbound.certification.wrappers.subsampled import Subsampled
from riskbound.tables.encoder import TableEncoder, first_step


def layers(estimator: Any) -> list[Any]:
    """`estimator`, each wrapper inside it, and last the classifier: the fitted one, if fitted."""
    if isinstance(estimator, Pipeline):
        return [estimator, *layers(estimator[-1])]
    if isinstance(estimator, Subsampled | Thresholded):
        return [estimator, *layers(getattr(estimator, "estimator_", estimator.estimator))]
    return [estimator]


def core(estimator: Any) -> Any:
    return layers(estimator)[-1]


def thresholded(estimator: Any) -> Thresholded | None:
    """The wrapper that holds the costs, if there are any."""
    return next((each for each in layers(estimator) if isinstance(each, Thresholded)), None)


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
    if _is_own(estimator) or (isinstance(X, np.ndarray) and not X.flags.writeable):
        return X
    return X.copy() if hasattr(X, "copy") else copy(X)


def _is_own(estimator: Any) -> bool:
    if type(estimator) is Pipeline:
        return all(_is_own(step) for _, step in estimator.steps)
    if estimator is None or isinstance(estimator, str):  # No step, or "passthrough".
        return True
    inner = getattr(estimator, "best_estimator_", getattr(estimator, "estimator", None))
    return type(estimator).__module__.startswith("riskbound.") and _is_own(inner)
