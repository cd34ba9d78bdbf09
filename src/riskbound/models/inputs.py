"""Checking what is given to a classifier, and putting it in the form that solvers expect."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from riskbound.design.labels import label_codes
from riskbound.design.parts import refuse_partitions, refuse_unpaired
from riskbound.runtime.arrays import Bools, Floats, Ints, Matrix, dense
from riskbound.runtime.errors import InputError
from riskbound.runtime.sklearn_compat import check_sample_weight, validate_data

ACCEPTED: dict[str, Any] = {"accept_sparse": "csr", "dtype": [np.float64, np.float32]}
_FEW_CLASSES = 20  # scikit-learn warns of more than this, if they are over half of the rows.


class OneClassLeftError(InputError):
    """y has several classes, but all the sample weight is on one."""

    classes: np.ndarray  # That one.


@dataclass(frozen=True)
class Targets:
    """The labels and weights of the rows that count. A row of weight 0 is as if deleted."""

    classes: np.ndarray
    rows: Ints | slice  # Which of the given rows count.
    labels: Ints  # Positions in `classes`.
    sample_weights: Floats
    class_weights: Floats
    present: Bools | None = None  # Which of y's classes are in `classes`, if not all may be.

    @property
    def weights(self) -> Floats:
        if (self.class_weights == 1).all():
            return self.sample_weights
        return self.sample_weights * self.class_weights[self.labels]


def training_data(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    check_finite: bool = True,
    reset: bool = True,
    multi_output: bool = False,
) -> tuple[Matrix, np.ndarray]:
    if reset and _is_plain(estimator, X, check_finite) and _are_plain_labels(y, X.shape[0]):
        estimator.n_features_in_ = X.shape[1]
        return canonical(X), y
    refuse_partitions(estimator, X)
    refuse_unpaired(y=y)
    with text_explained():
        options = {"ensure_all_finite": check_finite, "multi_output": multi_output, **ACCEPTED}
        X, y = validate_data(estimator, X, y, reset=reset, **options)
    return canonical(X), y


def regression_data(
    estimator: Any, X: Any, y: Any, sample_weight: Any
) -> tuple[Matrix, Floats, Floats]:
    """X, the targets and the weights of the rows that count. X may still hold NaN."""
    X, y = training_data(estimator, X, y, check_finite=False, multi_output=True)
    try:
        y = np.asarray(dense(y), dtype=np.float64)
    except ValueError as error:
        raise InputError(f"y must hold numbers ({error}). For labels, use a classifier.") from None
    if not np.isfinite(y).all():
        raise InputError("y contains NaN or infinity. Drop the rows that have no target.")
    weights = read_weights(sample_weight, len(y))
    if weights.all():
        return X, y, weights
    rows = np.flatnonzero(weights)
    return X[rows], y[rows], weights[rows]


def scoring_data(estimator: Any, X: Any) -> Matrix:
    if _is_plain(estimator, X, True) and X.shape[1] == vars(estimator).get("n_features_in_"):
        if hasattr(estimator, "__sklearn_is_fitted__"):
            check_is_fitted(estimator)
        return canonical(X)
    check_is_fitted(estimator)
    refuse_partitions(estimator, X)
    return canonical(validate_data(estimator, X, reset=False, **ACCEPTED))


def _is_plain(estimator: Any, X: Any, check_finite: bool) -> bool:
    """Whether `validate_data` would return X as it is, which takes it longer than a prediction."""
    values = X.data if issparse(X) and X.format == "csr" else X
    if type(values) is not np.ndarray or X.ndim != 2 or not values.size:
        return False
    if values.dtype not in ACCEPTED["dtype"] or hasattr(estimator, "feature_names_in_"):
        return False
    with np.errstate(all="ignore"):
        return not check_finite or math.isfinite(values.sum())


def _are_plain_labels(y: Any, n_rows: int) -> bool:
    plain = type(y) is np.ndarray and y.shape == (n_rows,) and y.flags.c_contiguous
    return plain and (y.dtype.kind in "biuU" or (y.dtype.kind == "f" and np.isfinite(y).all()))


@contextmanager
def text_explained() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        if "could not convert string" not in str(error):
            raise
        raise InputError(
            f"X holds text ({error}). Encode it first: make_pipeline(TableEncoder(), model)."
        ) from None


def canonical(X: Matrix) -> Matrix:
    """X, or a copy if its sparse rows are unsorted or name a column twice."""
    if issparse(X) and not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def counted_rows(X: Matrix, targets: Targets) -> Matrix:
    return X if isinstance(targets.rows, slice) else X[targets.rows]


def read_weights(sample_weight: Any, n_rows: int) -> Floats:
    ones = np.ones(n_rows)
    if sample_weight is None:
        return ones
    refuse_unpaired(sample_weight=sample_weight)
    if (given := np.asarray(sample_weight)).dtype.kind in "biuf" and np.all(given <= 0):
        raise InputError("Invalid input - all samples have zero or negative weights.")
    weights = check_sample_weight(sample_weight, ones)
    return np.require(weights, requirements=["C", "W"])


def read_targets(y: np.ndarray, sample_weight: Any, class_weight: Any) -> Targets:
    classes, labels = read_labels(y)
    weights = read_weights(sample_weight, len(y))
    totals = np.bincount(labels, weights, len(classes))
    factors = class_factors(class_weight, classes, totals)
    present = totals * factors > 0
    if present.sum() < 2:
        found = f"only one class, {classes[present].tolist()[0]!r}" if present.any() else "no class"
        among = "" if present.all() else " among the rows whose weight is not zero"
        message = f"A classifier needs at least two classes, but y has {found}{among}."
        if not present.any() or np.count_nonzero((factors > 0) | isinstance(class_weight, str)) < 2:
            raise InputError(message)
        error = OneClassLeftError(message)
        error.classes = classes[present]
        raise error
    if present.all() and weights.all():
        return Targets(classes, slice(None), labels, weights, factors)
    rows = np.flatnonzero(present[labels] & (weights > 0))
    renumbered = (np.cumsum(present) - 1)[labels[rows]]
    return Targets(classes[present], rows, renumbered, weights[rows], factors[present], present)


def class_factors(class_weight: Any, classes: np.ndarray, totals: np.ndarray) -> Floats:
    """What multiplies the weights of each class, given their `totals`."""
    if class_weight is None:
        return np.ones(len(classes))
    if isinstance(class_weight, str):  # "balanced"
        return totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, np.inf)
    factors = compute_class_weight(class_weight, classes=classes, y=classes)
    if not np.all(np.isfinite(factors) & (factors >= 0)):
        raise InputError(f"class_weight must be finite and not negative: {class_weight!r}.")
    return factors


def read_labels(y: np.ndarray) -> tuple[np.ndarray, Ints]:
    """The sorted classes, and each row's position among them. Measurements are refused."""
    classes, labels = label_codes(y)
    # The distinct labels settle the kind of target, unless there are suspiciously many of them.
    if len(classes) > max(_FEW_CLASSES, len(y) // 2):
        check_classification_targets(y)
    elif y.dtype.kind not in "biuU":
        check_classification_targets(classes if len(classes) <= _FEW_CLASSES else y)
    return classes, labels
