"""What the estimators that choose their own penalty share: folds, scorers and their metadata."""

import inspect
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn import get_config
from sklearn.base import is_classifier
from sklearn.metrics import get_scorer_names
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from riskbound.runtime.arrays import Floats, Ints, Matrix
from riskbound.runtime.errors import DataWarning, InputError
from riskbound.runtime.sklearn_compat import StrOptions, metric_of

SCORING = [StrOptions(set(get_scorer_names())), callable, None]

Scorer = Callable[..., float]


class Metadata(NamedTuple):
    """The arguments of a fit that go to the splitter, and those that go to the scorer."""

    split: dict[str, Any]
    score: dict[str, Any]

    def of_rows(self, rows: Ints, n_rows: int) -> dict[str, Any]:
        """The scorer's, for some of the rows."""
        return {
            name: each[rows] if (each := np.asarray(value)).shape[:1] == (n_rows,) else value
            for name, value in self.score.items()
        }


def is_routing() -> bool:
    return bool(get_config()["enable_metadata_routing"])


def router(model: Any, scorer: Scorer, *callers: str) -> MetadataRouter:
    """For a model whose `fit` splits the rows, and whose `callers` score."""
    scoring = MethodMapping()
    for caller in callers:
        scoring.add(caller=caller, callee="score")
    splitting = MethodMapping().add(caller="fit", callee="split")
    found = MetadataRouter(owner=type(model).__name__).add_self_request(model)
    return found.add(splitter=model.cv, method_mapping=splitting).add(
        scorer=scorer, method_mapping=scoring
    )


def routed(
    model: Any, method: str, scorer: Scorer | None, weights: Any, params: dict[str, Any]
) -> Metadata:
    """Without scikit-learn's metadata routing, the weights go to a scorer that can take them."""
    weighing = {} if weights is None else {"sample_weight": weights}
    if is_routing():
        found = process_routing(model, method, **weighing, **params)
        return Metadata(found["splitter"].get("split", {}), found["scorer"]["score"])
    if params:
        raise InputError(
            f"Passing extra keyword arguments to {type(model).__name__}.{method} is only supported "
            f"if enable_metadata_routing=True, which sklearn.set_config sets: {sorted(params)}."
        )
    return Metadata({}, weighing if weighing and _takes_weights(scorer) else {})


def _takes_weights(scorer: Scorer | None) -> bool:
    if scorer is None:
        return True
    arguments = inspect.signature(metric_of(scorer)).parameters.values()
    return any(each.name == "sample_weight" or each.kind is each.VAR_KEYWORD for each in arguments)


def folds_of(model: Any, X: Matrix, y: Any, metadata: Metadata) -> list[tuple[Ints, Ints]]:
    """The training rows and the test rows of each, as positions."""
    splitter, rows = check_cv(model.cv, y, classifier=is_classifier(model)), np.arange(len(y))
    try:
        folds = [(rows[a], rows[b]) for a, b in splitter.split(X, y, **metadata.split)]
    except ValueError as error:
        raise InputError(f"cv cannot split these rows. {error}") from None
    if not folds or not all(len(train) and len(test) for train, test in folds):
        raise InputError("cv must give at least one fold, each with training rows and test rows.")
    return folds


def best_of(scores: Floats) -> Ints:
    """The position of the first best score along the first axis. NaN never wins."""
    if np.isnan(scores).all(axis=0).any():
        warnings.warn(
            "Every candidate's score is NaN, so the first is taken. Use fewer folds or another "
            "scoring.",
            DataWarning,
            stacklevel=4,
        )
    return np.where(np.isnan(scores), -np.inf, scores).argmax(axis=0)
