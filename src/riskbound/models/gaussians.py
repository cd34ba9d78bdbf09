"""What the two Gaussian classifiers share: priors, and the ways to regularise a covariance."""

import warnings
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from riskbound.design.design import Design
from riskbound.design.moments import WeightedRows, require_square
from riskbound.models.inputs import Targets
from riskbound.runtime.arrays import Floats, Matrix, dense
from riskbound.runtime.errors import DataWarning, InputError
from riskbound.runtime.sklearn_compat import HasMethods, Interval, StrOptions

CONSTRAINTS: dict[str, list[Any]] = {
    "shrinkage": [StrOptions({"auto"}), Interval(Real, 0, 1, closed="both"), None],
    "priors": ["array-like", None],
    "store_covariance": ["boolean"],
    "tol": [Interval(Real, 0, None, closed="left")],
    "covariance_estimator": [HasMethods("fit"), None],
    "n_jobs": [Integral, None],
    "verbose": ["verbose"],
}
PRIOR_SLACK = 1e-5  # Priors written to a few digits need not sum to exactly 1.


class Shrinkage(NamedTuple):
    """The covariance S becomes (1 − amount) · S + amount · diag(target), in X's units."""

    amount: float
    target: Floats


def check_regularisers(model: Any) -> None:
    if model.covariance_estimator is not None and model.shrinkage:
        raise InputError("covariance_estimator takes the place of shrinkage. Give only one.")


def read_priors(priors: Any, targets: Targets) -> Floats:
    if priors is None:
        totals = np.bincount(targets.labels, targets.weights)
        return totals / totals.sum()
    priors = np.array(priors, dtype=np.float64)
    if targets.present is not None and priors.shape == targets.present.shape:
        kept = priors[targets.present]  # The classes that have no weight give up their shares.
        priors = kept * (priors.sum() / kept.sum() if kept.sum() else 1)
    if priors.shape != targets.classes.shape:
        raise InputError(
            f"priors needs one value for each of the {len(targets.classes)} classes that have "
            f"rows, in sorted order, but has shape {priors.shape}."
        )
    if not (np.all(np.isfinite(priors) & (priors >= 0)) and priors.any()):
        raise InputError(f"priors must be non-negative, finite and not all 0: {priors.tolist()}.")
    if abs(priors.sum() - 1) > PRIOR_SLACK:
        warnings.warn("The priors do not sum to 1, so they are rescaled.", DataWarning, 3)
    return priors / priors.sum()


def log_priors(priors: Floats) -> Floats:
    with np.errstate(divide="ignore"):  # A class with prior 0 is never predicted.
        return np.log(priors)


def sample_size(weights: Floats) -> float:
    """Weights count rows, unless they average below 1, when only their ratios can mean anything."""
    return max(float(weights.sum()), len(weights))


def class_rows(X: Matrix, targets: Targets, label: int) -> WeightedRows:
    """A copy of one class, centred on itself, so that its distance from others costs no digits."""
    members = np.flatnonzero(targets.labels == label)
    part = X[members]
    return WeightedRows(part, Design(part), targets.weights[members])


def class_centres(rows: WeightedRows, targets: Targets, means: Floats) -> Floats:
    """The classes' means in X's units, from those in Z's."""
    if not rows.has_wild_values:
        return rows.design.centre + means * rows.design.scale
    # Beside one class's wild value, the others' means have lost their digits.
    classes = (class_rows(rows.X, targets, label) for label in range(len(means)))
    return np.array([each.design.centre + each.mean * each.design.scale for each in classes])


def ledoit_wolf(rows: WeightedRows) -> Shrinkage:
    """The shrinkage of a class's correlations towards 0 that has the least expected squared error.

    Ledoit and Wolf, A well-conditioned estimator for large-dimensional covariance matrices, 2004.
    As in scikit-learn, a column that is constant in the class counts as having the scale 1.
    """
    design, mean, n_varying = rows.design, rows.mean, int(rows.varies.sum())
    variance = np.where(rows.varies, rows.variance, 1.0)
    factors = rows.varies / np.sqrt(variance)
    level = n_varying / design.n_features
    target = level * variance * design.scale**2

    if rows.is_wide:
        products = rows.row_gram(factors)[0]
    else:
        products = rows.scatter(mean[None], np.array([rows.total])) * factors * factors[:, None]
    squared_correlations = float(np.sum((products / rows.total) ** 2))
    weighted_mean = factors**2 * mean
    norms = (
        design.squared_norms(factors)
        + design.scores(np.r_[weighted_mean @ mean, -2 * weighted_mean][None])[0]
    )
    fourth_moment = norms**2 @ rows.weights / rows.total
    error = (fourth_moment - squared_correlations) / sample_size(rows.weights)
    distance = squared_correlations - n_varying * level
    if design.n_features == 1 or min(error, distance) <= 1e-12 * squared_correlations:
        return Shrinkage(0.0, target)
    return Shrinkage(min(1.0, error / distance), target)


def estimated_covariance(estimator: Any, rows: WeightedRows) -> Floats:
    """What the user's estimator makes of one class, in X's units."""
    width = rows.design.n_features
    require_square(width, "columns")
    X = np.asarray(dense(rows.X), dtype=np.float64)
    if np.all(rows.weights % 1 == 0):
        X = X.repeat(rows.weights.astype(np.intp), axis=0)
    elif np.ptp(rows.weights):
        raise InputError(
            "A covariance_estimator takes no weights, so sample_weight must hold whole numbers, "
            "which repeat rows. Use shrinkage for other weights."
        )
    fitted = clone(estimator, safe=False)
    fitted.fit(X)
    name = type(estimator).__name__
    if not hasattr(fitted, "covariance_"):
        raise InputError(f"The covariance_estimator {name} does not have a covariance_ attribute.")
    covariance = np.atleast_2d(np.asarray(fitted.covariance_, dtype=np.float64))
    if covariance.shape != (width, width) or not np.isfinite(covariance).all():
        raise InputError(
            f"The covariance_estimator {name} gave no finite {width} × {width} matrix."
        )
    return covariance
