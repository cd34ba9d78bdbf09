"""A candidate cut into its preprocessing and its last step, and a split as that step takes it."""

from functools import cached_property
from numbers import Number, Real
from time import perf_counter
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from riskbound.models.nu_svc import NuSVC
from riskbound.models.one_class import OneClassSVM
from riskbound.models.svc import SVC
from riskbound.models.svr import SVR, NuSVR
from riskbound.models.tuning.trials import Trials

_MACHINES = (SVC, NuSVC, SVR, NuSVR, OneClassSVM)  # A subclass may fit in a way of its own.


class Candidate:
    def __init__(self, index: int, base: Any, settings: dict[str, Any]) -> None:
        self.index, self.model = index, clone(base).set_params(**clone(settings, safe=False))
        # With metadata routing, only the pipeline knows which step is given what.
        is_cut = type(self.model) is Pipeline and not get_config()["enable_metadata_routing"]
        name, self.last = self.model.steps[-1] if is_cut and len(self.model) else ("", self.model)
        self.prefix, self.has_head = name and f"{name}__", bool(name) and len(self.model) > 1
        self.shares = type(self.last) in _MACHINES
        self.C = C if isinstance(C := getattr(self.last, "C", None), Real) else 0.0
        keys = {key: _identity(value) for key, value in settings.items()}
        own = {key for key in keys if key == name or key.startswith(self.prefix)}
        is_pairwise = self.shares and get_tags(self.model).input_tags.pairwise
        self.preprocessing = frozenset((key, keys[key]) for key in keys.keys() - own), is_pairwise
        self.path = frozenset((key, keys[key]) for key in own - {f"{self.prefix}C"})


def _identity(value: Any) -> Any:
    """To `PCA`, 1 and 1.0 are not the same."""
    return (type(value), value) if isinstance(value, Number | str | np.bool_) else id(value)


class Fold:
    """If its preprocessing has failed, the candidates are left to fail one by one."""

    def __init__(self, trials: Trials, split: int, candidate: Candidate) -> None:
        self.split, self._trials, self._model = split, trials, candidate.model
        self.head, began = None, perf_counter()
        params, prefix = trials.fit_params(split), candidate.prefix
        own = {key: params.pop(key) for key in list(params) if key.startswith(prefix)}
        self.weights = own.pop(f"{prefix}sample_weight", None)
        self.has_failed = bool(own or (params and not candidate.has_head))
        self.X, self.y = trials.side(self._model, split, training=True)
        try:
            if candidate.has_head:
                self.head = clone(self._model)[:-1]
                self.X = self.head.fit_transform(self.X, self.y, **params)
            self.test_side = self._prepared(training=False)
        except Exception:
            self.has_failed = True
        self.seconds = perf_counter() - began

    @cached_property
    def training_side(self) -> tuple[Any, Any]:
        """For scoring. A step such as `TargetEncoder` gives other values than it did for `fit`."""
        return self._prepared(training=True) if self.head else (self.X, self.y)

    def whole(self, candidate: Candidate, last: Any) -> Any:
        """The candidate, fitted, around its fitted `last` step."""
        if not candidate.prefix:
            return last
        model = clone(candidate.model)
        model.steps = [*(self.head.steps if self.head else ()), (model.steps[-1][0], last)]
        return model

    def _prepared(self, training: bool) -> tuple[Any, Any]:
        X, y = self._trials.side(self._model, self.split, training)
        return self.head.transform(X) if self.head else X, y
