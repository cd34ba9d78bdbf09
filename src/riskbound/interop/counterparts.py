"""For one of our estimators, the one of scikit-learn's that predicts the same."""

import inspect
import warnings
from collections.abc import Callable
from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np
from sklearn import model_selection
from sklearn.ensemble import VotingClassifier
from sklearn.kernel_approximation import Nystroem
from sklearn.preprocessing import LabelEncoder, PolynomialFeatures
from sklearn.utils import Bunch

from riskbound.interop import libsvm, logistic
from riskbound.interop.catalogue import MODULE_OF, their_class
from riskbound.interop.fitted_state import copy_fit
from riskbound.runtime.errors import InputError
from riskbound.runtime.sklearn_compat import OUTPUT_SETTING

Convert = Callable[[Any], Any]  # Gives a copy of any value, in which nothing is ours.

_MEAN_SOMETHING_ELSE = {"n_jobs", "verbose"}


def counterpart(ours: Any, convert: Convert) -> Any:
    name = type(ours).__name__
    if name not in COUNTERPARTS:
        raise InputError(
            f"scikit-learn has no class that does what {name} does. To use the model without "
            "riskbound, export it to ONNX or SQL."
        )
    theirs = COUNTERPARTS[name](ours, convert)
    if OUTPUT_SETTING in vars(ours):
        theirs.set_output(**vars(ours)[OUTPUT_SETTING])
    return theirs


def _is_fitted(ours: Any) -> bool:
    return any(name.endswith("_") for name in vars(ours))


def _settings(kind: type, ours: Any, convert: Convert) -> dict[str, Any]:
    """The arguments that were chosen and that `kind` has too."""
    defaults, shared = inspect.signature(type(ours)).parameters, inspect.signature(kind).parameters
    chosen = {name: getattr(ours, name) for name in defaults.keys() & shared.keys()}
    return {
        name: convert(value)
        for name, value in chosen.items()
        if name not in _MEAN_SOMETHING_ELSE and repr(value) != repr(defaults[name].default)
    }


def _as(name: str, ours: Any, convert: Convert, **settings: Any) -> Any:
    kind = their_class(name)
    return _with_fit(ours, kind(**_settings(kind, ours, convert) | settings))


def _with_fit(ours: Any, theirs: Any) -> Any:
    if _is_fitted(ours):
        copy_fit(ours, theirs)
    return deepcopy(theirs)


def _namesake(ours: Any, convert: Convert, **settings: Any) -> Any:
    return _as(type(ours).__name__, ours, convert, **settings)


def _logistic(ours: Any, convert: Convert) -> Any:
    kind = their_class(type(ours).__name__)
    return _with_fit(ours, kind(**logistic.their_settings(ours, _settings(kind, ours, convert))))


def _least_squares(ours: Any, convert: Convert) -> Any:
    return _as("Ridge", ours, convert) if ours.alpha else _namesake(ours, convert)


def _least_squares_classifier(ours: Any, convert: Convert) -> Any:
    return _as("RidgeClassifier", ours, convert, alpha=ours.alpha)


def _delta_rule(ours: Any, convert: Convert) -> Any:
    if ours.loss == "cross_entropy":
        no_penalty = {"alpha": 0.0} if logistic.HAS_ALPHA else {"C": np.inf}
        return _as("LogisticRegression", ours, convert, **no_penalty)
    return _as("RidgeClassifier", ours, convert, alpha=0.0)


def _lda(ours: Any, convert: Convert) -> Any:
    """Only with "svd" does scikit-learn's `transform` measure from `xbar_`."""
    return _namesake(ours, convert, solver="svd")


def _one_vs_one(ours: Any, convert: Convert) -> Any:
    name, by_class = type(ours).__name__, ours.decision_function_shape == "ovr"
    theirs = _namesake(ours, convert, break_ties=by_class)
    is_calibrated = len(getattr(ours, "probA_", ())) > 0
    if len(getattr(ours, "classes_", ())) <= 2:
        return libsvm.with_log_odds(theirs) if is_calibrated else theirs
    if is_calibrated:
        warnings.warn(
            f"scikit-learn's {name} counts votes and ignores its probabilities. So that predict "
            "still follows them, it is put in a VotingClassifier, which has no decision_function.",
            stacklevel=2,
        )
        return _by_probabilities(theirs)
    if not by_class:
        warnings.warn(
            f"With decision_function_shape='ovo', scikit-learn's {name} gives tied votes to the "
            "first class. For the same predictions, set it to 'ovr' before converting.",
            stacklevel=2,
        )
    return theirs


def _by_probabilities(fitted: Any) -> Any:
    voter = VotingClassifier([("svm", fitted)], voting="soft", flatten_transform=False)
    voter.estimators_, voter.named_estimators_ = [fitted], Bunch(svm=fitted)
    voter.classes_, voter.le_ = fitted.classes_, LabelEncoder().fit(fitted.classes_)
    if hasattr(fitted, "feature_names_in_"):
        voter.feature_names_in_ = fitted.feature_names_in_
    return voter


def _polynomial(ours: Any, convert: Convert) -> Any:
    theirs = PolynomialFeatures(ours.degree, include_bias=False)
    if _is_fitted(ours):
        _copy_columns(ours, theirs.fit(np.zeros((1, ours.n_features_in_))))
    return theirs


def _nystroem(ours: Any, convert: Convert) -> Any:
    """Gaussian bumps are the kernel's values at the centres, with nothing to mix them."""
    shape = {
        name: getattr(ours, name) for name in ("kernel", "degree", "coef0") if name in vars(ours)
    }
    theirs = Nystroem(n_components=ours.n_components, random_state=ours.random_state, **shape)
    if not _is_fitted(ours):
        return theirs.set_params(gamma=None if isinstance(ours.gamma, str) else ours.gamma)
    theirs.gamma, theirs.components_ = ours.gamma_, convert(ours.centres_).astype(np.float64)
    theirs.n_components = theirs._n_features_out = count = ours.n_features_out_
    theirs.normalization_ = ours.normalization_.T.copy() if shape else np.eye(count)
    return _copy_columns(ours, theirs)


def _copy_columns(ours: Any, theirs: Any) -> Any:
    for name in vars(ours).keys() & {"n_features_in_", "feature_names_in_"}:
        setattr(theirs, name, deepcopy(getattr(ours, name)))
    return theirs


def _table_encoder(ours: Any, convert: Convert) -> Any:
    from riskbound.interop.table_encoder import column_transformer  # It loads Polars.

    return column_transformer(ours)


def _search(ours: Any, convert: Convert) -> Any:
    """Ours differ from scikit-learn's only in how they fit."""
    theirs = object.__new__(getattr(model_selection, type(ours).__name__))
    vars(theirs).update(convert(vars(ours)))
    return theirs


def _inside(attribute: str, ours: Any, convert: Convert) -> Any:
    if not hasattr(ours, attribute):
        raise InputError(f"scikit-learn has no counterpart of an unfitted {type(ours).__name__}.")
    if getattr(ours, "_kernel_columns", None) is not None:
        raise InputError(
            "The model of a precomputed kernel reads only the columns of the rows that were not "
            "held out, which no class of scikit-learn's does. Fit an SVC by itself."
        )
    return convert(getattr(ours, attribute))


def _thresholded(ours: Any, convert: Convert) -> Any:
    fitted = _inside("estimator_", ours, convert)
    method = "decision_function" if hasattr(fitted, "decision_function") else "predict_proba"
    cut = np.nextafter(ours.threshold_, np.inf)  # scikit-learn counts the threshold itself in.
    theirs = model_selection.FixedThresholdClassifier(fitted, threshold=cut, response_method=method)
    theirs.estimator_ = fitted
    return theirs


def _operating_point(ours: Any, convert: Convert) -> Any:
    if ours.positive is None or len(ours.classes_) > 2:
        raise InputError(
            "No class of scikit-learn's abstains, gives sets, or flags one of more than two "
            "classes. Export the model to ONNX or SQL."
        )
    fitted = convert(ours.estimator)
    theirs = model_selection.FixedThresholdClassifier(
        fitted,
        threshold=ours.threshold,
        pos_label=ours.positive,
        response_method="predict_proba" if ours.has_probabilities else "decision_function",
    )
    theirs.estimator_ = fitted
    return theirs


COUNTERPARTS: dict[str, Callable[[Any, Convert], Any]] = dict.fromkeys(MODULE_OF, _namesake) | {
    "LogisticRegression": _logistic,
    "LogisticRegressionCV": _logistic,
    "LinearRegression": _least_squares,
    "LinearDiscriminantAnalysis": _lda,
    "SVC": _one_vs_one,
    "NuSVC": _one_vs_one,
    "LeastSquaresClassifier": _least_squares_classifier,
    "DeltaRuleClassifier": _delta_rule,
    "PolynomialBasis": _polynomial,
    "GaussianBasis": _nystroem,
    "NystroemBasis": _nystroem,
    "TableEncoder": _table_encoder,
    "GridSearchCV": _search,
    "RandomizedSearchCV": _search,
    "CertifiedClassifier": partial(_inside, "best_estimator_"),
    "Subsampled": partial(_inside, "estimator_"),
    "Thresholded": _thresholded,
    "OperatingPoint": _operating_point,
}
