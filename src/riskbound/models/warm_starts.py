"""Several models fitted to the same rows, sharing what work they can."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from riskbound.kernels.distances import Distances, SharedKernel, kernels_that_fit
from riskbound.kernels.gram import Gram
from riskbound.kernels.kernel import Kernel
from riskbound.models.absent_classes import keeping_absent_classes
from riskbound.models.inputs import training_data
from riskbound.models.kernel_machine import SharedGram, Start
from riskbound.models.logistic import LogisticRegression
from riskbound.models.svc import SVC
from riskbound.models.svr import SVR

FEWEST_SHARERS = 4  # The table of distances costs about as much as three fits.


def follows_a_path(model: Any) -> bool:
    """Whether a fit can start from that of the same model at another C."""
    if type(model) is LogisticRegression:
        # With a penalty the optimum is unique, so the start changes nothing but the time.
        return model.prior is None and not model.firth and model.penalty is not None
    if type(model) not in (SVC, SVR):
        return False
    # With an indefinite kernel, another start may lead to another local optimum.
    return model.kernel == "rbf" or (model.kernel == "poly" and model.coef0 >= 0)


def fit_from(
    model: Any, X: Any, y: Any, start: Start | None, shared: SharedGram | None, sample_weight: Any
) -> Start | None:
    """Fit a kernel machine as its `fit` would, and return a start for others if it has one."""
    if not is_classifier(model):
        return model._fit(X, y, start, shared, sample_weight)
    with keeping_absent_classes(model, y, sample_weight):
        return model._fit(X, y, start, shared, sample_weight)
    return None  # One class was left.


class WarmStartPath:
    """What it shares depends on `models` and the rows alone, never on which of them are fitted."""

    def __init__(self, X: Any, y: np.ndarray, models: Sequence[Any]) -> None:
        self._X, self._y = X, y
        sharers = [each for each in models if type(each) is SVC and each.kernel == "rbf"]
        self._may_share = len(sharers) >= FEWEST_SHARERS
        self._kernel: SharedKernel | None = None

    def fit(self, model: Any, start: Any, arguments: dict[str, Any]) -> Any:
        """Fit a model that `follows_a_path` from an earlier call's result, and return its own."""
        if type(model) is SVC:
            shared = partial(self._gram, model) if self._may_share else None
            return fit_from(model, self._X, self._y, start, shared, arguments.get("sample_weight"))
        asked = model.warm_start
        if start is not None:
            model.coef_, model.intercept_ = start
        model.set_params(warm_start=True).fit(self._X, self._y, **arguments)
        model.set_params(warm_start=asked)
        return model.coef_, model.intercept_

    def _gram(self, model: SVC, kernel: Kernel, precise: bool) -> Gram | None:
        if self._kernel is None:
            X = training_data(model, self._X, self._y)[0]
            if not kernels_that_fit(X, model._cache_megabytes(X)):
                return None
            self._kernel = SharedKernel(Distances(X))
        return self._kernel.gram(kernel, precise)
