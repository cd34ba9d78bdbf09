"""An estimator's `score`, wherever the rows are."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import is_regressor

from riskbound.design.parts import Parts, is_partitioned, refuse_unpaired
from riskbound.runtime.arrays import in_float64
from riskbound.solvers.linalg.condensed import Scatter


def score(model: Any, inherited: Callable[..., float], X: Any, y: Any, weights: Any) -> float:
    """The accuracy, or for a regressor R² averaged over the outputs.

    Rows in memory go to the `inherited` method, which has scikit-learn's checks.
    """
    if not is_partitioned(X):
        refuse_unpaired(y=y, sample_weight=weights)
        return inherited(X, y, weights)
    parts, labels = Parts.of(X), not is_regressor(model)
    given = parts.beside(y, "y"), None if weights is None else parts.beside(weights, "the weights")
    found = model.predict(parts).map(partial(_scatter, labels), *given).fold(Scatter.joined)
    if labels:
        return float(found.mean[0])
    (total, error), bias = np.split((found.root**2).sum(axis=0), 2), np.split(found.mean, 2)[1]
    error = error + bias**2
    return float(np.mean(np.where(total > 0, 1 - error / np.maximum(total, 1e-300), error == 0)))


def _scatter(labels: bool, predicted: np.ndarray, y: np.ndarray, weights: Any) -> Scatter | None:
    predicted, y = predicted.reshape(len(y), -1), y.reshape(len(y), -1)
    values = predicted == y if labels else np.c_[y, y - predicted]
    weights = np.ones(len(y)) if weights is None else in_float64(weights)
    counted = weights > 0
    return Scatter.of(values[counted] * 1.0, weights[counted]) if counted.any() else None
