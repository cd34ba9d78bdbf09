"""The methods that the patch gives to scikit-learn's classes.

An estimator stays an instance of scikit-learn's class, and ends with the state that its own `fit`
would have left. So it can be cloned, subclassed, pickled and converted as ever.
"""

import inspect
from collections.abc import Callable
from functools import cache, wraps
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.utils.multiclass import unique_labels

from riskbound.interop import logistic
from riskbound.interop.catalogue import our_class, their_class
from riskbound.interop.fitted_state import VERDICT, copy_fit
from riskbound.runtime.errors import InputError, NotSeparableError

Method = Callable[..., Any]

_FEW_VALUES = 2**14  # Of the kernel. LIBSVM finds these before we have packed the support vectors.
_HARMLESS_OVERRIDES = {"_abc_impl", "_parameter_constraints", "_estimator_type"}


class _Lacking(Exception):
    """The fit needs something that only scikit-learn has. The message says what."""


def fit_in_place_of(original: Method, name: str, log: Callable[[str], None]) -> Method:
    signature = inspect.signature(original)

    @wraps(original)
    def fit(self: Any, *args: Any, **kwargs: Any) -> Any:
        given = signature.bind(self, *args, **kwargs).arguments
        X, y = given["X"], given.get("y")
        rows = " on {:,} × {:,}".format(*X.shape) if len(getattr(X, "shape", ())) == 2 else ""
        try:
            ours = _unfitted(name, self, X, y).fit(*args, **kwargs)
        except NotSeparableError:
            raise  # LIBSVM would never return.
        except (_Lacking, ValueError) as reason:  # If the input is bad, scikit-learn says so too.
            log(f"{type(self).__name__}{rows} is left to scikit-learn: {reason}")
        else:
            copy_fit(ours, self, X, getattr(ours, "tol", 0.0))
            log(f"{type(self).__name__}{rows} was fitted by riskbound.")
            return self
        for stale in VERDICT:
            vars(self).pop(stale, None)
        return original(self, *args, **kwargs)

    return fit


def predict_in_place_of(original: Method, name: str, ours: Method) -> Method:
    """For a method that calls LIBSVM on new rows. The answers differ only by rounding."""

    @wraps(original)
    def predict(self: Any, X: Any) -> Any:
        is_built_in = not callable(self.kernel) and self.kernel != "precomputed"
        if is_built_in and X.shape[0] * len(self.support_) > _FEW_VALUES:
            try:
                return ours(name, self, X)
            except InputError:  # The kernel overflows.
                pass
        return original(self, X)

    return predict


def _unfitted(name: str, theirs: Any, X: Any, y: Any) -> Any:
    """Our estimator for the same problem."""
    defaults = _defaults(their_class(name))
    if overridden := _overridden(type(theirs), their_class(name)):
        raise _Lacking(f"its class overrides {overridden}.")
    if getattr(theirs, "_skl_callbacks", None):
        raise _Lacking("it has callbacks.")
    if get_config()["array_api_dispatch"]:
        raise _Lacking("array_api_dispatch is set.")
    if missing := [key for key in defaults if not hasattr(theirs, key)]:
        raise _Lacking(f"it has no {missing[0]}.")
    if not get_config()["skip_parameter_validation"]:
        theirs._validate_params()
    settings, known = {key: getattr(theirs, key) for key in defaults}, _defaults(our_class(name))
    for key in defaults.keys() - known.keys():
        if not np.array_equal(settings.pop(key), defaults[key]):
            raise _Lacking(f"riskbound has no {key}.")
    for key in settings:
        if settings[key] is None and known[key] is False:  # As older releases have it.
            settings[key] = False
    if settings.get("solver") == "liblinear" and len(unique_labels(y)) > 2:
        raise _Lacking("liblinear fits no multinomial model.")
    if isinstance(factors := settings.get("class_weight"), dict) and 0 in factors.values():
        raise _Lacking("riskbound gives no column to a class whose class_weight is 0.")
    if name.startswith("LogisticRegression"):
        settings = logistic.our_settings(settings, X)
    ours = our_class(name)(**settings)
    if settings.get("warm_start") and hasattr(theirs, "coef_"):
        ours.coef_, ours.intercept_ = theirs.coef_, theirs.intercept_
    return ours


@cache
def _defaults(kind: type) -> dict[str, Any]:
    return {key: each.default for key, each in inspect.signature(kind).parameters.items()}


def _overridden(kind: type, parent: type) -> str | None:
    """A private member that a subclass replaces: the parent's `fit` may use it, and ours won't."""
    added = (name for each in kind.__mro__ if each not in parent.__mro__ for name in vars(each))
    private = (name for name in added if name.startswith("_") and "__" not in name)
    return next((x for x in private if hasattr(parent, x) and x not in _HARMLESS_OVERRIDES), None)
