"""A class whose rows all have the weight 0 takes no part in a fit, but keeps its place.

An ensemble such as bagging draws rows by their weights, and adds up its members' columns. So the
model is fitted without the class, which is then given a score that never wins.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np

from riskbound.design.labels import label_codes
from riskbound.design.parts import is_partitioned
from riskbound.models.inputs import OneClassLeftError
from riskbound.runtime.arrays import Bools, Floats

# Log odds of −40 are a probability below float64's rounding. A margin needs no more than 2, and a
# mean over many models is then still of use.
NO_CHANCE, _NO_MARGIN = 40.0, 2.0

Fit = TypeVar("Fit", bound=Callable[..., Any])


def keeps_absent_classes(fit: Fit) -> Fit:
    """For a classifier with `_become_constant` and `_make_room`."""

    @wraps(fit)
    def fit_and_widen(self: Any, X: Any, y: Any, sample_weight: Any = None) -> Any:
        with keeping_absent_classes(self, y, None if is_partitioned(X) else sample_weight):
            fit(self, X, y, sample_weight)
        return self

    return cast(Fit, fit_and_widen)


@contextmanager
def keeping_absent_classes(model: Any, y: Any, sample_weight: Any) -> Iterator[None]:
    """Around a fit."""
    try:
        yield
    except OneClassLeftError as left:
        for name in [name for name in vars(model) if name.endswith("_") or name == "_theta"]:
            if name not in ("n_features_in_", "feature_names_in_"):
                delattr(model, name)
        model.classes_, model.converged_, model.optimality_ = left.classes, True, 0.0
        model._become_constant()
    if sample_weight is None or np.all(np.asarray(sample_weight)):
        return
    classes = label_codes(np.asarray(y).ravel())[0]
    factors = getattr(model, "class_weight", None)
    if isinstance(factors, dict):  # A class that is left out by name is so in every draw.
        classes = classes[[factors.get(label, 1) != 0 for label in classes.tolist()]]
    if len(classes) > len(model.classes_):
        model._make_room(np.isin(classes, model.classes_))
        model.classes_ = classes


def spread(values: Any, present: Bools, filler: Any) -> np.ndarray:
    """A row for each class, from one for each that is present."""
    result = np.empty((len(present), *np.shape(values)[1:]), np.asarray(values).dtype)
    result[present], result[~present] = values, filler
    return result


def widened_scores(coef: Floats, present: Bools, are_log_odds: bool) -> Floats:
    """Each row is an intercept and slopes. An absent class scores less than the others' mean."""
    if present.sum() == 2:
        coef = np.r_[-coef, coef] / (2 if are_log_odds else 1)
    loser = coef.mean(axis=0)
    loser[0] -= NO_CHANCE if are_log_odds else _NO_MARGIN
    coef = spread(coef, present, loser)
    return np.diff(coef, axis=0) if len(coef) == 2 else coef
