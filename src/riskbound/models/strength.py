"""A logistic regression's penalty is given as `C`, or as scikit-learn 1.10's `alpha` = 1 / C."""

from numbers import Real
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression

from riskbound.runtime.errors import InputError
from riskbound.runtime.sklearn_compat import Hidden, StrOptions

DEPRECATED = Hidden(StrOptions({"deprecated"}))  # scikit-learn's default for what it will remove.


def is_deprecated(value: Any) -> bool:
    return isinstance(value, str) and value == "deprecated"


def is_unset(value: Any, default: float) -> bool:
    return is_deprecated(value) or (isinstance(value, Real) and value == default)


def reciprocal(values: Any) -> Any:
    """C from alpha, or alpha from C. A number gives a float."""
    with np.errstate(divide="ignore", over="ignore"):
        found = 1 / (np.asarray(values, np.float64) + 0.0)  # The sum turns −0 into 0.
    return found if found.ndim else float(found)


def effective_C(model: Any) -> Any:
    """Any model's C, however it was given, or None if it has none."""
    C = getattr(model, "C", None)
    if not (isinstance(model, LogisticRegression) and is_unset(C, 1)):
        return C
    if isinstance(alpha := getattr(model, "alpha", None), Real):
        return reciprocal(alpha)
    return 1.0 if is_deprecated(C) else C


def refuse_both(model: Any, new: str, old: str, default: float) -> None:
    if getattr(model, new) is not None and not is_unset(getattr(model, old), default):
        raise InputError(f"Set either {new} or {old}, but not both: {new} is 1 / {old}.")
