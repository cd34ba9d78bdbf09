"""Turning a model into scikit-learn's own classes, wherever in it ours are."""

from collections.abc import Iterable, Iterator
from copy import deepcopy
from functools import partial
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.calibration import CalibratedClassifierCV

from riskbound.formats.fitted import require_fitted
from riskbound.interop.counterparts import counterpart
from riskbound.runtime.errors import InputError
from riskbound.runtime.nesting import is_ours


def to_sklearn(model: Any) -> Any:
    """A copy of a fitted model that predicts the same, and holds only scikit-learn's classes.

    `model` is an estimator of riskbound's, or anything that holds some, such as a pipeline, a
    search or an ensemble. The copy's pickle loads where riskbound is not installed. Arguments that
    scikit-learn lacks are dropped, so fitting the copy again may give another model.
    """
    if not (isinstance(model, BaseEstimator) or hasattr(model, "get_params")):
        raise InputError(f"to_sklearn needs a fitted estimator, not a {type(model).__name__}.")
    require_fitted(model)
    return _converted(model, {})


def _converted(value: Any, copies: dict[int, Any]) -> Any:
    """`deepcopy` takes what it finds in its memo, `copies`, for the copy of an object."""
    for part in _our_parts(value, set()):
        if id(part) in copies:
            continue
        if np.ma.isMaskedArray(part):
            copies[id(part)] = np.ma.array(_converted(part.data, copies), mask=part.mask.copy())
        elif isinstance(part, MethodType):
            copies[id(part)] = getattr(_converted(part.__self__, copies), part.__name__)
        elif isinstance(part, CalibratedClassifierCV):
            copies[id(part)] = _calibrator(part, copies)
        elif not isinstance(part, BaseEstimator):  # A prior, say, in the grid of a search.
            copies[id(part)] = repr(part)
        elif is_ours(part):
            copies[id(part)] = counterpart(part, partial(_converted, copies=copies))
        else:
            raise InputError(
                f"{type(part).__name__} is a subclass of one of riskbound's, and scikit-learn's "
                "class would lack what it adds. Fit riskbound's class itself."
            )
    return deepcopy(value, copies)


def _calibrator(given: CalibratedClassifierCV, copies: dict[int, Any]) -> Any:
    """It reads `decision_function` if there is one, and would take probabilities in its place."""
    result = object.__new__(type(given))
    vars(result).update(_converted(vars(given), copies))
    for fold in getattr(given, "calibrated_classifiers_", ()):
        pair = fold.estimator, _converted(fold.estimator, copies)
        if len({hasattr(each, "decision_function") for each in pair}) > 1:
            raise InputError(
                "With probability=True and over two classes, scikit-learn's SVMs lack the scores "
                "that this calibrator was fitted to. Fit it again with probability=False."
            )
    return result


def _our_parts(value: Any, seen: set[int]) -> Iterator[Any]:
    """The outermost objects that may need riskbound in order to be unpickled."""
    if id(value) in seen:
        return
    seen.add(id(value))
    owner = value.__self__ if isinstance(value, MethodType) else value
    is_derived = any(kind.__module__.startswith("riskbound.") for kind in type(owner).__mro__)
    if is_derived or isinstance(value, CalibratedClassifierCV):
        yield value
    elif np.ma.isMaskedArray(value) and value.dtype == object:
        yield value  # As in `cv_results_`. Its own deep copy ignores the memo.
    else:
        for member in _members(value):
            yield from _our_parts(member, seen)


def _members(value: Any) -> Iterable[Any]:
    if isinstance(value, np.ndarray):
        return value.flat if value.dtype == object else ()
    if isinstance(value, dict):
        return value.values()
    if isinstance(value, list | tuple | set | frozenset):
        return value
    if isinstance(value, MethodType):
        return (value.__self__,)
    if isinstance(value, partial):
        return value.func, value.args, value.keywords
    if isinstance(value, type | ModuleType | FunctionType):
        return ()
    return getattr(value, "__dict__", {}).values()
