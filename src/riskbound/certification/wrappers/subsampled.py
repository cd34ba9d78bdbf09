"""Fit a costly classifier on only as many rows as can be afforded. Older model files hold one."""

from typing import Any, Self

import numpy as np
from sklearn.base import clone

from riskbound.certification.data.rows import take_rows
from riskbound.certification.wrappers.base import Wrapper
from riskbound.runtime.arrays import Floats, Matrix

_ROWS_OF_EVERY_CLASS = 10


class Subsampled(Wrapper):
    """`estimator`, fitted on about `rows` random rows, among them a few of every class."""

    def __init__(self, estimator: Any, rows: int, random_state: int = 0) -> None:
        self.estimator = estimator
        self.rows = rows
        self.random_state = random_state

    def fit(self, X: Matrix, y: np.ndarray, sample_weight: Floats | None = None) -> Self:
        order = np.random.default_rng(self.random_state).permutation(len(y))
        shuffled = y[order]
        firsts = (order[shuffled == label][:_ROWS_OF_EVERY_CLASS] for label in np.unique(y))
        kept = np.unique(np.concatenate([order[: self.rows], *firsts]))
        weights = None if sample_weight is None else sample_weight[kept]
        self.estimator_ = clone(self.estimator).fit(
            take_rows(X, kept), y[kept], sample_weight=weights
        )
        self.classes_ = self.estimator_.classes_
        return self

    def predict(self, X: Matrix) -> np.ndarray:
        return self.estimator_.predict(X)

    def decision_function(self, X: Matrix) -> Floats:
        return self.estimator_.decision_function(X)
