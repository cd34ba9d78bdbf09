"""Whether the parts of a model fit together, which a file's checksum cannot show.

Compiled loops do not check bounds, so the arrays that reach them are measured. Most else is found
by a rehearsal, in which the model scores rows that are made up for it. Tables take no part in that:
Polars would start its threads, and a server that loads and then forks could no longer use it.
"""

import math
from contextlib import suppress
from copy import copy
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import get_tags

from riskbound.formats.registry import name_of
from riskbound.formula.values import Factor
from riskbound.runtime.catching import catching
from riskbound.runtime.errors import InputError
from riskbound.tables.encoder import TableEncoder, first_step

_HIGHEST_DEGREE = 10**5  # A kernel's power is taken by repeated products, which Ctrl-C cannot stop.
_LARGEST_NUMBER, _MOST_DAYS = 1e151, 1e10  # Beyond all that an encoder accepts.
_WIDEST_DENSE = 10**6
_FORMULA_KINDS = ("text", "truth", "number", "days", "seconds")
_METHODS = ("predict", "predict_proba", "decision_function")


def check_state(name: str, state: dict[str, Any]) -> None:
    """Of one instance, whose class has this name in the registry."""
    if name in ("NumberColumn", "DateColumn", "CategoryColumn"):
        _check_column(name, state)
    if "feature_names_in_" in state:
        names = state["feature_names_in_"].tolist()
        if len({each for each in names if isinstance(each, str)}) != state["n_features_in_"]:
            raise ValueError(f"{name} does not have a name for each column")
    if "classes_" in state:
        _check_classes(name, state)
    _check_kernel(name, state)


def _check_classes(name: str, state: dict[str, Any]) -> None:
    (n_classes,) = state["classes_"].shape
    rows = {state[key].shape[0] for key in ("coef_", "means_") if key in state}
    if n_classes < 2 or not rows <= {n_classes, 1 if n_classes == 2 else n_classes}:
        raise ValueError(f"{name} does not have a score for each class")


def _check_kernel(name: str, state: dict[str, Any]) -> None:
    if name == "SVC" and "support_" in state:
        shapes = _svc_shapes(state)
    elif name in ("GaussianBasis", "NystroemBasis") and "centres_" in state:
        shapes = {"centres_": (state["n_features_out_"], state["n_features_in_"])}
    else:
        return
    for key, shape in shapes.items():
        if state[key].shape != shape or state[key].dtype.kind != "f":
            raise ValueError(f"{name}.{key} is not an array of floats with the shape {shape}")
    if state.get("kernel", "rbf") not in ("rbf", "linear", "sigmoid", "precomputed") and not (
        state["kernel"] == "poly" and 0 <= state["degree"] <= _HIGHEST_DEGREE
    ):
        raise ValueError(f"{name} has an unknown kernel, or a degree over {_HIGHEST_DEGREE:,}")


def _check_column(name: str, state: dict[str, Any]) -> None:
    def are(kind: Any, *keys: str) -> bool:
        return all(isinstance(state[key], kind) for key in keys)

    is_sound = are(str, "name") and are(bool, "has_gaps")
    if name == "CategoryColumn":
        is_sound &= are(bool, "is_pooled") and are(str | None, "baseline")
        for key, kind in (("levels", str), ("rare", int)):
            is_sound &= are(tuple, key) and all(isinstance(each, kind) for each in state[key])
        texts = (*state.get("words", ()), *state.get("declared", ()))
        is_sound &= all(isinstance(each, str) for each in texts)
    else:
        largest = _MOST_DAYS if name == "DateColumn" else _LARGEST_NUMBER
        keys = ["low", "high", "fill", "pivot", "centre", "scale"]
        keys += ["knee"] * (state["knee"] is not None)
        is_sound &= are(float, *keys) and all(abs(state[key]) <= largest for key in keys)
        is_sound &= state["scale"] > 0 and state["knee"] != 0
        is_sound &= all(isinstance(each, float) for each in state.get("codes", ()))
        sizes = state.get("sizes", ())
        is_sound &= len(sizes) in (0, 7) and all(0 < each <= largest for each in sizes)
        is_sound &= 0 <= state.get("step", 0.0) <= largest
    if not is_sound:
        raise ValueError(f"column {state['name']!r} has an impossible encoding")


def _svc_shapes(state: dict[str, Any]) -> dict[str, tuple[int, ...]]:
    (n_classes,), (n_vectors,) = state["classes_"].shape, state["support_"].shape
    counts, width = state["n_support_"], state["n_features_in_"]
    if counts.shape != (n_classes,) or counts.sum() != n_vectors:
        raise ValueError("SVC.n_support_ does not count the support vectors of each class")
    n_duels = math.comb(n_classes, 2)
    shapes = {"dual_coef_": (n_classes - 1, n_vectors), "intercept_": (n_duels,)}
    if len(state["probA_"]):
        shapes |= {"probA_": (n_duels,), "probB_": (n_duels,)}
    if state["kernel"] != "precomputed":
        shapes["support_vectors_"] = (n_vectors, width)
    if state["kernel"] == "linear":
        shapes["_slopes"] = (n_duels, width)
    return shapes


def rehearse(model: Any) -> None:
    """Raise whatever scoring would. A model may refuse the rows, if it does so in our words."""
    with catching(), np.errstate(all="ignore"), suppress(InputError):
        if name_of(type(model)) == "LogitFit":
            _rehearse_formula(model)
        elif isinstance(model, BaseEstimator):
            understudy = _without_tables(model)
            row = _zeros(first_step(model).n_features_in_, get_tags(model).input_tags.sparse)
            for method in [each for each in _METHODS if hasattr(model, each)] or ["transform"]:
                if getattr(understudy, method)(row).shape[0] != 1:
                    raise ValueError(f"{method} gives several answers for one row")


def _zeros(width: int, may_be_sparse: bool) -> Any:
    return (sparse.csr_matrix if may_be_sparse and width > _WIDEST_DENSE else np.zeros)((1, width))


def _without_tables(model: Any) -> Any:
    """The model, or a shallow copy in which each encoder of tables only gives zeros."""
    if isinstance(model, TableEncoder) and model._sparse_factors is None:
        columns, spare = model._columns, len(model.dropped_)
        if len(columns) + spare != model.n_features_in_ or not isinstance(model._is_wide, bool):
            raise ValueError("TableEncoder does not have an encoding for each column")
        width = sum(len(each.features) for each in columns)
        return FunctionTransformer(lambda _: _zeros(width, model._is_wide))
    if isinstance(model, TableEncoder):
        factors = model._sparse_factors
        if (
            factors is None
            or factors.shape != (model.n_features_in_,)
            or not np.isfinite(factors).all()
        ):
            raise ValueError("TableEncoder does not have a factor for each column")
    if isinstance(model, Pipeline):
        model = copy(model)
        model.steps = [(name, _without_tables(step)) for name, step in model.steps]
    for key in {"best_estimator_", "estimator_"} & getattr(model, "__dict__", {}).keys():
        model = copy(model)
        setattr(model, key, _without_tables(getattr(model, key)))
    return model


def _rehearse_formula(fit: Any) -> None:
    columns: dict[str, Any] = {}
    for name, profile in fit._encoding.profiles.items():
        if not isinstance(name, str) or profile["kind"] not in _FORMULA_KINDS:
            raise ValueError(f"column {name!r} has an impossible name or kind")
        if profile["kind"] == "text":
            columns[name] = Factor(
                [*profile["levels"], "unseen"], np.array([0, len(profile["levels"])])
            )
        else:
            low, high = map(float, profile["range"])
            columns[name] = np.array([low, high], bool if profile["kind"] == "truth" else float)
    X, offset, _ = fit._encoding.encode(columns, 2)
    fit._predictor.breaks_aliases(X)
    if fit._predictor.log_probabilities(X, offset).shape != (len(fit.classes), 2):
        raise ValueError("the coefficients do not match the classes")
