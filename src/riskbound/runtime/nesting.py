"""Look inside pipelines and wrappers, for the steps and the classifier that do the work."""

from collections.abc import Iterator
from typing import Any

from sklearn.pipeline import Pipeline

_FITTED = ("best_estimator_", "estimator_")


def is_ours(model: Any) -> bool:
    return type(model).__module__.startswith("riskbound.")


def inner_name(model: Any, third_party: bool = False) -> str | None:
    """The attribute that holds the model inside a wrapper: the fitted one, if there is one.

    A `third_party` class, such as `GridSearchCV`, is taken for a wrapper if it holds a fitted
    classifier of the same columns.
    """
    for name in (*_FITTED, "estimator") if is_ours(model) else _FITTED if third_party else ():
        inner: Any = getattr(model, name, None)
        if inner is not None and (is_ours(model) or _predicts_for(inner, model)):
            return name
    return None


def _predicts_for(inner: Any, model: Any) -> bool:
    widths = {getattr(each, "n_features_in_", None) for each in (inner, model)}
    return hasattr(inner, "classes_") and len(widths) == 1


def _children(model: Any, third_party: bool = False) -> list[Any]:
    if isinstance(model, Pipeline):
        return [step for _, step in model.steps if step not in (None, "passthrough")]
    return [getattr(model, name)] if (name := inner_name(model, third_party)) else []


def walk(model: Any, third_party: bool = False) -> Iterator[Any]:
    """The model and all that is inside it, in the order in which a row meets them."""
    yield model
    for child in _children(model, third_party):
        yield from walk(child, third_party)


def leaves(model: Any, third_party: bool = False) -> list[Any]:
    """The preprocessing and then the classifier, without the pipelines and wrappers."""
    parts = (each for each in walk(model, third_party) if not isinstance(each, Pipeline))
    return [each for each in parts if not inner_name(each, third_party)]


def core(model: Any, third_party: bool = False) -> Any:
    """The classifier at the end."""
    return [*walk(model, third_party)][-1]


def find(model: Any, kind: type) -> Any:
    """The outermost part of this class, or None."""
    return next((each for each in walk(model) if isinstance(each, kind)), None)


def first_step(model: Any) -> Any:
    """What the input is given to, which in a model of tables is a `TableEncoder`."""
    return next(each for each in walk(model) if not _hands_on(each))


def _hands_on(model: Any) -> bool:
    return isinstance(model, Pipeline) or getattr(model, "_hands_on_input", False)
