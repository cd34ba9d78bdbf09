"""Refuse a `CertifiedClassifier`'s settings that are wrong, or that do not go together."""

from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

from sklearn.base import is_regressor

from riskbound.certification.catalogue import FAMILIES, FLEXIBLE, METHODS, SELECTIONS, THEOREMS
from riskbound.certification.certificate import check_share
from riskbound.certification.rates import FLAGS, read_targets
from riskbound.certification.search.search import as_seconds
from riskbound.certification.wrappers.costs import check_cost
from riskbound.runtime.errors import InputError
from riskbound.runtime.notices import listed


def check_settings(model: Any) -> None:
    for name, choices in (("method", METHODS), ("family", FAMILIES)):
        if (value := getattr(model, name)) not in choices:
            raise InputError(f"{name} must be one of {listed(choices, 10)}, not {value!r}.")
    check_share("confidence", model.confidence, 0.95)
    check_share("holdout", model.holdout, 0.2)
    as_seconds(model.budget)
    seed = model.random_state
    if isinstance(seed, Integral) and not 0 <= int(seed) < 2**32:
        raise InputError(f"The seed must be between 0 and 2**32 - 1, not {seed}.")
    if model.set_aside:
        check_share("set_aside", model.set_aside, 0.15)
        if model.method not in THEOREMS:
            raise InputError(
                f"set_aside is for the methods {listed(THEOREMS)}. "
                f"method={model.method!r} has no need of it."
            )
    _check_selection(model)
    _check_points(model)
    _check_requirement(model)
    _check_costs(model)
    _check_candidates(model)


def check_fit_arguments(
    method: str, has_groups: bool, has_times: bool, has_unlabelled: bool
) -> None:
    if has_times and method not in FLEXIBLE:
        raise InputError(
            f"method={method!r} needs independent rows, and those of a series in time are not. "
            "Use method='holdout'."
        )
    if has_groups and method not in FLEXIBLE:
        raise InputError(
            f"method={method!r} needs independent rows, and those of a group are not. "
            "Use method='holdout', or keep one random row of each group."
        )
    if method == "disagreement" and not has_unlabelled:
        raise InputError(
            "method='disagreement' pays for its refit with further rows that need no labels. "
            "Give them as X_unlabelled or with --unlabelled, or use method='holdout'."
        )
    if has_unlabelled and method != "disagreement":
        raise InputError(f"Unlabelled rows are for method='disagreement', not {method!r}.")


def check_partitioned(method: str, has_groups: bool) -> None:
    if method != "holdout" or has_groups:
        what = "A split by groups" if method == "holdout" else f"method={method!r}"
        raise InputError(
            f"{what} needs the rows in memory. Rows in partitions take method='holdout', and "
            "must be independent."
        )


def _check_selection(model: Any) -> None:
    selection, method = model.selection, model.method
    if selection not in (None, *SELECTIONS):
        raise InputError(f"selection must be one of {listed(SELECTIONS)}, not {selection!r}.")
    if selection == "validation" and method in THEOREMS:
        raise InputError(
            f"method={method!r} counts the rows that a model trains on, so it chooses by the "
            "bound. Leave the selection out, or use method='holdout'."
        )
    if selection == "bound" and method == "none":
        raise InputError("method='none' has no bound to choose by. Leave the selection out.")
    if selection == "validation" and model.prior is not None:
        raise InputError("Validation gives its winner the whole risk, so leave the prior out.")


def _check_points(model: Any) -> None:
    if (scale := model.points) is None:
        return
    if model.family != "scorecard":
        raise InputError("Points are for a scorecard. Choose the model 'scorecard'.")
    is_named = isinstance(scale, Mapping) and set(scale) <= {"base", "odds", "double"}
    if not is_named or not all(
        isinstance(value, Real) and (0 if name != "base" else -1e9) < float(value) < 1e9
        for name, value in scale.items()
    ):
        raise InputError(
            "points takes the base score, the odds at that score and the points that double them, "
            f"as in base=600,odds=50,double=20, not {scale!r}. The last two must be positive."
        )


def _check_requirement(model: Any) -> None:
    targets = {} if model.require is None else read_targets(model.require)
    has_positive = model.cost is not None or model.family == "scorecard" or targets.keys() & FLAGS
    if model.positive is not None and not has_positive:
        raise InputError(
            "A positive class has a meaning only with costs, as in --cost fn=10,fp=1, with a "
            "required recall, fpr or precision, or for a scorecard."
        )
    if not targets:
        return
    if model.cost is not None:
        raise InputError("Costs and a required rate would both set the threshold. Give only one.")
    if model.method != "holdout":
        raise InputError(
            f"method={model.method!r} cannot certify a required rate. Use method='holdout'."
        )
    if model.selection == "bound" or model.prior is not None:
        raise InputError(
            "With a required rate the model is chosen by validation, since the held-out rows set "
            "its threshold. Leave the selection and the prior out."
        )


def _check_costs(model: Any) -> None:
    if model.cost is None:
        return
    check_cost(model.cost)
    if model.method not in FLEXIBLE:
        raise InputError(
            f"method={model.method!r} bounds the error rate, not a cost. Use method='holdout'."
        )


def _check_candidates(model: Any) -> None:
    estimator = model.estimator
    if estimator is None and model.param_grid:
        raise InputError("param_grid needs an estimator to apply to.")
    if estimator is not None and (not hasattr(estimator, "fit") or isinstance(estimator, type)):
        raise InputError(f"estimator must be a classifier, as SVC() is, not {estimator!r}.")
    if model._preprocessing() is not None:
        if model.prior is not None:
            raise InputError("The built-in candidates have their own prior. Give a param_grid.")
    elif is_regressor(estimator):
        raise InputError(f"estimator must be a classifier, and {estimator!r} is not.")
    elif model.family != "auto" or model.probability:
        raise InputError(
            "family and probability choose among the built-in candidates, so they do not go with "
            "a classifier of your own. Leave them out, or give only preprocessing as the estimator."
        )
