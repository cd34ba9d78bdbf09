"""What the regressors with `coef_` and `intercept_` share."""

from typing import Any

from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from riskbound.design.parts import by_partition
from riskbound.models.linear_scores import linear_scores
from riskbound.models.scoring import score
from riskbound.runtime.arrays import Floats, Matrix


class LinearRegressorMixin(RegressorMixin):
    coef_: Floats
    intercept_: Any

    @by_partition
    def predict(self, X: Matrix) -> Floats:
        """X·coef_ᵀ + intercept_."""
        return linear_scores(self, X)

    def score(self, X: Matrix, y: Any, sample_weight: Any = None) -> float:
        """R², averaged over the outputs."""
        return score(self, super().score, X, y, sample_weight)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
