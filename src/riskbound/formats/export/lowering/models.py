"""From a fitted model to its `Plan`."""

from functools import reduce
from numbers import Integral, Real
from typing import Any

from sklearn.base import BaseEstimator

from riskbound.formats.export.expressions import Expression, Input, join
from riskbound.formats.export.lowering.decisions import (
    DECISIONS,
    at_operating_point,
    with_threshold,
)
from riskbound.formats.export.lowering.logit_fit import lower_fit
from riskbound.formats.export.lowering.steps import (
    STEPS,
    encode,
    input_of,
    takes_numbers,
    words_input,
)
from riskbound.formats.export.plan import KernelSums, Plan
from riskbound.formats.fitted import require_fitted
from riskbound.formats.privacy import rows_held
from riskbound.formats.registry import name_of
from riskbound.runtime.errors import InputError
from riskbound.runtime.nesting import inner_name, leaves, walk
from riskbound.tables.encoder import TableEncoder
from riskbound.tables.io.header import position_name
from riskbound.tables.layout import Layout


def lower(model: Any) -> Plan:
    if _name(model) == "LogitFit":
        inputs, features, decision = lower_fit(model)
        names, columns = list(map(str, model.classes)), [each.name for each in inputs]
        return Plan(inputs, features, decision, _labels(model.classes, names), names, columns, 1)

    parts = list(walk(model))
    for part in parts:
        _require_exportable(part)
    *steps, last = leaves(model)
    if _name(last) not in DECISIONS:
        raise InputError(f"Cannot export a {type(last).__name__}, which makes no predictions.")
    first = steps[0] if steps else last
    columns = list(getattr(first, "feature_names_in_", []))
    inputs, x, steps = _inputs(first, columns, steps)
    features = reduce(lambda expr, step: STEPS[_name(step)](step, expr), steps, x)
    decision = DECISIONS[_name(last)](last, features)
    for part in reversed(parts):  # An outer threshold overrules an inner one.
        if _name(part) == "Thresholded":
            decision = with_threshold(decision, part.threshold_)
        elif _name(part) == "OperatingPoint":
            decision = at_operating_point(decision, part)

    layout = Layout.of(model)
    classes = last.classes_.tolist() if hasattr(last, "classes_") else []
    classes = [-1, 1] if decision.is_one_class else classes
    names = list(map(layout.spell, classes))
    columns = columns or list(map(position_name, range(first.n_features_in_)))
    base = 1 if layout.index_base is None else layout.index_base
    return Plan(inputs, features, decision, _labels(classes, names) or None, names, columns, base)


def rows_exported(model: Any, plan: Plan) -> list[str]:
    """As `rows_held`, for the plan. A linear SVM goes out as its weights alone."""
    if isinstance(plan.decision.scorer, KernelSums):
        return rows_held(model)
    return rows_held([each for each in leaves(model) if _name(each) in STEPS])


def _name(part: Any) -> str:
    return name_of(type(part)) or ""


def _require_exportable(model: Any) -> None:
    if (name := _name(model)) == "sklearn.Pipeline":
        return
    if name:
        require_fitted(model)
    if name not in {*STEPS, *DECISIONS} and not (name and inner_name(model)):
        kind = type(model)
        raise InputError(
            f"Cannot export a {kind.__name__} from {kind.__module__.partition('.')[0]}. "
            + (
                "Use riskbound's estimators, with scikit-learn's scalers and imputers."
                if isinstance(model, BaseEstimator)
                else "Give a fitted model, such as riskbound.load returns."
            )
        )


def _inputs(first: Any, names: list[str], steps: list[Any]) -> tuple[list[Input], Expression, list]:
    """The inputs, the numbers that they become, and the steps that those have still to pass."""
    if isinstance(first, TableEncoder) and first._columns and (names or not takes_numbers(first)):
        inputs = list(map(input_of, first._columns))
        return inputs, encode(first, [each.expression for each in inputs]), steps[1:]
    if _name(first) == "TextBasis":
        words = words_input(names[0] if names else position_name(0), first._vocabulary)
        return [words], words.expression, steps
    inputs = [Input(name, "number") for name in names]
    inputs = inputs or [Input("X", "matrix", width=first.n_features_in_)]
    return inputs, join(each.expression for each in inputs), steps


def _labels(classes: list[Any], names: list[str]) -> list[Any]:
    """Numbers stay numbers, with 0 and 1 for false and true. All else is text."""
    if all(isinstance(label, Integral) and abs(int(label)) < 2**63 for label in classes):
        return list(map(int, classes))
    if all(isinstance(label, Real) and not isinstance(label, Integral) for label in classes):
        return list(map(float, classes))
    return names
