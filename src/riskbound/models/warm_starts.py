"""Several models fitted to the same rows, sharing what work they can."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from riskbound.kernels.distances import Distances, worth_sharing
from riskbound.models.absent_classes import keeping_absent_classes
from riskbound.models.logistic import LogisticRegression
from riskbound.models.svc import SVC
from riskbound.runtime.arrays import Matrix

FEWEST_SHARERS = 4  # The table of distances costs about as much as three fits.


def follows_a_path(model: Any) -> bool:
    """Whether a fit can start from that of the same model at another C."""
    if type(model) is LogisticRegression:
        # With a penalty the optimum is unique, so the start changes nothing but the time.
        return model.prior is None and not model.firth and model.penalty is not None
    return type(model) is SVC and model.kernel in ("rbf", "poly")


class WarmStartPath:
    """What it shares depends on `models` and the rows alone, never on which of them are fitted."""

    def __init__(self, X: Any, y: np.ndarray, models: Sequence[Any]) -> None:
        self._X, self._y = X, y
        sharers = [each for each in models if type(each) is SVC and each.kernel == "rbf"]
        # A class of weight 0 loses its rows, and the table would no longer match them.
        self._may_share = len(sharers) >= FEWEST_SHARERS and not any(
            isinstance(each.class_weight, dict) and not all(each.class_weight.values())
            for each in sharers
        )
        self._distances: Distances | None = None

    def fit(self, model: Any, start: Any, arguments: dict[str, Any]) -> Any:
        """Fit a model that `follows_a_path` from an earlier call's result, and return its own."""
        if type(model) is SVC:
            with keeping_absent_classes(model, self._y, arguments.get("sample_weight")):
                return model._fit(self._X, self._y, start, self._shared_distances, **arguments)
            return None  # One class was left.
        asked = model.warm_start
        if start is not None:
            model.coef_, model.intercept_ = start
        model.set_params(warm_start=True).fit(self._X, self._y, **arguments)
        model.set_params(warm_start=asked)
        return model.coef_, model.intercept_

    def _shared_distances(self, X: Matrix, megabytes: float) -> Distances | None:
        if not (self._may_share and worth_sharing(X, megabytes)):
            return None
        if self._distances is None:
            self._distances = Distances(X)
        return self._distances
