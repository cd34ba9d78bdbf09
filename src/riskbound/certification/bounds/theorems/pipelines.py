"""What a pipeline's steps may learn under each theorem, and fitting them accordingly."""

import math
import warnings
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.pipeline import Pipeline

from riskbound.certification.bounds.theorems.proof import SET_ASIDE, Sample, refusal
from riskbound.certification.data.rows import take_rows
from riskbound.certification.wrappers.base import safe_from
from riskbound.runtime.arrays import Floats, Ints
from riskbound.runtime.catching import catching
from riskbound.runtime.errors import DataWarning, InputError
from riskbound.runtime.notices import counted

_POLYNOMIAL = {"riskbound.PolynomialBasis", "sklearn.PolynomialFeatures"}
# These learn nothing but the number of columns.
_FIXED = {*_POLYNOMIAL, "sklearn.Normalizer", "sklearn.Binarizer"}
# These learn a map x → Ax + b, unless they are told to clip.
_AFFINE = {
    "riskbound.LinearDiscriminantAnalysis",
    "sklearn.MaxAbsScaler",
    "sklearn.MinMaxScaler",
    "sklearn.PCA",
    "sklearn.RobustScaler",
    "sklearn.SelectKBest",
    "sklearn.SelectPercentile",
    "sklearn.StandardScaler",
    "sklearn.TruncatedSVD",
    "sklearn.VarianceThreshold",
}
# Once fitted, these too are known to treat each row on its own.
_ROW_BY_ROW = {
    *_FIXED,
    *_AFFINE,
    "riskbound.BinBasis",
    "riskbound.CentroidBasis",
    "riskbound.GaussianBasis",
    "riskbound.InteractionBasis",
    "riskbound.NystroemBasis",
    "riskbound.SigmoidBasis",
    "riskbound.SplineBasis",
    "riskbound.TableEncoder",
    "riskbound.TextBasis",
    "sklearn.SimpleImputer",
}


def kind_of(estimator: Any) -> str:
    """The exact class, as `sklearn.PCA`. A subclass may do anything, and has a name of its own."""
    return f"{type(estimator).__module__.partition('.')[0]}.{type(estimator).__qualname__}"


def unpack(candidate: Any) -> tuple[list[Any], Any]:
    """The steps and the model. Unlike `leaves`, it opens no wrapper and no subclass."""
    if type(candidate) is not Pipeline:
        return [], candidate
    leaves = []
    for _, step in candidate.steps:
        steps, last = unpack(step)
        leaves += [*steps, last]
    return [step for step in leaves[:-1] if step not in (None, "passthrough")], leaves[-1]


def with_model(candidate: Any, model: Any) -> Any:
    if type(candidate) is not Pipeline:
        return model
    name, last = candidate.steps[-1]
    candidate.steps = [*candidate.steps[:-1], (name, with_model(last, model))]
    return candidate


def require_fixed(method: str, steps: Sequence[Any], has_aside: bool) -> None:
    """The features may owe nothing to the counted rows."""
    if not has_aside and (learned := _after_the_fixed(steps)):
        raise refusal(
            method,
            f"needs features that are fixed in advance, and {type(learned[0]).__name__} may learn "
            "from the rows",
            SET_ASIDE,
        )


def require_polynomial(method: str, steps: Sequence[Any], has_aside: bool) -> None:
    """What is learned from the counted rows must keep the model among the polynomials."""
    for step in [] if has_aside else _after_the_fixed(steps):
        if kind_of(step) not in _AFFINE | _POLYNOMIAL or getattr(step, "clip", False):
            raise refusal(
                method,
                "allows only affine steps, such as StandardScaler, to be learned from the counted "
                f"rows, and cannot verify that the map up to {type(step).__name__} is affine",
                SET_ASIDE,
            )


def prepare(
    steps: Sequence[Any], X: Any, y: np.ndarray, sample_weight: Floats | None, aside: Ints
) -> Sample:
    """Fit the steps in place: on the rows set aside if there are any, and else on all.

    They are given no weights, which may have been computed from all the rows.
    """
    y, aside = np.asarray(y), np.asarray(aside, dtype=np.intp)
    learned = [] if len(aside) else _after_the_fixed(steps)
    for step in steps[: len(steps) - len(learned)]:
        X = _through_aside(step, X, y, aside) if len(aside) else _through(step, X, y)
    shape = X.shape if hasattr(X, "shape") else np.shape(X)
    for step in learned:
        X = _through(step, X, y)
    degree = math.prod(_degree(step) for step in learned)
    unknown = [type(step).__name__ for step in steps if kind_of(step) not in _ROW_BY_ROW]
    assumptions = tuple(
        f"{name} transforms each row on its own, and knows only the rows set aside."
        for name in dict.fromkeys(unknown)
    )
    others = np.delete(np.arange(len(y)), aside)
    if not len(others):
        raise InputError("Every row was set aside, so none is left to count. Lower set_aside.")
    return Sample(X, y, sample_weight, aside, others, shape[-1], degree, assumptions)


def _after_the_fixed(steps: Sequence[Any]) -> Sequence[Any]:
    return steps[len(list(takewhile(lambda step: kind_of(step) in _FIXED, steps))) :]


def _degree(step: Any) -> int:
    # PolynomialFeatures also takes the least and the greatest degree as a pair.
    return int(np.max(step.degree)) if kind_of(step) in _POLYNOMIAL else 1


def fit_aside(step: Any, X: Any, y: np.ndarray) -> Any:
    """Fit a step on the rows set aside. Its complaints say so, since the other rows may differ."""
    where = f"the {counted(len(y), 'row')} set aside"
    try:
        with catching() as notices:
            step.fit(safe_from(step, X), y)
    except ValueError as error:
        raise InputError(
            f"{type(step).__name__} could not be fitted on {where}. {str(error).rstrip('.')}. "
            "If they are too few, raise set_aside."
        ) from error
    for notice in notices:
        warnings.warn(f"In {where}: {notice.message}", notice.category, stacklevel=2)
    return step


def _through(step: Any, X: Any, y: np.ndarray) -> Any:
    return step.fit(safe_from(step, X), y).transform(safe_from(step, X))


def _through_aside(step: Any, X: Any, y: np.ndarray, aside: Ints) -> Any:
    name = type(step).__name__
    fit_aside(step, take_rows(X, aside), y[aside])
    # Levels and gaps that the few rows lacked are expected, and the bound accounts for them.
    with catching(DataWarning):
        transformed = step.transform(safe_from(step, X))
        if kind_of(step) not in _ROW_BY_ROW:
            alone = step.transform(take_rows(X, aside))
            if not _are_alike(alone, take_rows(transformed, aside)):
                raise InputError(
                    f"{name} transforms a row differently each time, or according to the rows "
                    "around it, so no bound covers it. Use a step that learns only in fit."
                )
    return transformed


def _are_alike(first: Any, second: Any) -> bool:
    """Whether they differ by no more than rounding, if they are numbers at all."""
    if issparse(first):
        return abs(first - second).max() <= 1e-4 * abs(first).max()
    first, second = np.asarray(first), np.asarray(second)
    if first.dtype.kind != "f":
        return first.shape == second.shape
    return first.shape == second.shape and np.allclose(first, second, 1e-4, 1e-4, equal_nan=True)
