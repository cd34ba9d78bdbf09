"""Average marginal effects: how the mean predicted probability responds to each column.

A column is changed in the table, not in the model matrix, so its powers, splines and interactions
all move with it. Numbers get a derivative, and categories the change from the reference level.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from riskbound.formula.encoding import Encoding
from riskbound.formula.functions import STEPS, plain_name
from riskbound.formula.syntax import quoted
from riskbound.formula.values import Factor, level_name
from riskbound.inference.estimate import Estimate
from riskbound.inference.prediction import Predictor
from riskbound.runtime.arrays import Floats

STEP = 1e-5  # Relative. Central differences are then good to about ten digits.
MOST_CONTRASTS = 20


def average_effects(
    encoding: Encoding, columns: Mapping[str, Any], fit: Estimate, predictor: Predictor
) -> dict[str, Any]:
    """The "terms", their "effect" and "se" by term and class, and the columns "skipped"."""
    sample = fit.in_memory("marginal effects")
    n_rows, shares = len(sample.labels), sample.weights / sample.weights.sum()
    own_offset = encoding.encode(columns, n_rows).offset

    def changed(name: str, value: Any) -> tuple[Floats, Floats]:
        X, offset, _ = encoding.encode({**columns, name: value}, n_rows)
        if sample.offset is None or offset is None or own_offset is None:
            return X, np.zeros(n_rows) if sample.offset is None else sample.offset
        return X, sample.offset + offset - own_offset

    def slope(name: str) -> Iterator[tuple[str, Floats, Floats]]:
        x = columns[name]
        step = STEP * np.where(x == 0, x.std(), np.minimum(np.abs(x), x.std()))
        step = np.maximum(step, 4 * np.spacing(np.abs(x)))
        (X_up, up), (X_down, down) = changed(name, x + step), changed(name, x - step)
        width = (x + step) - (x - step)
        rates = (X_up - X_down) / width[:, None], (up - down) / width
        effect, gradient = predictor.mean_slope(sample.X, sample.offset, shares, *rates)
        unknown = _if_arbitrary(predictor, sample.X + x.std() * rates[0])
        yield quoted(name), effect + unknown, gradient

    def contrasts(
        name: str, factor: Factor, names: list[str]
    ) -> Iterator[tuple[str, Floats, Floats]]:
        def mean_at(k: int) -> tuple[Floats, Floats]:
            value: Any = Factor(factor.levels, np.full(n_rows, k))
            if not isinstance(columns[name], Factor):
                value = np.full(n_rows, factor.levels[k], columns[name].dtype)
            X, offset = changed(name, value)
            mean, gradient = predictor.mean(X, offset, shares)
            return mean + _if_arbitrary(predictor, X), gradient

        base, base_gradient = mean_at(0)
        for k in range(1, len(names)):
            mean, gradient = mean_at(k)
            yield (
                f"{quoted(name)}: {names[k]} against {names[0]}",
                mean - base,
                gradient - base_gradient,
            )

    found: list[tuple[str, Floats, Floats]] = []
    skipped = []
    for name, has_steps in _predictors(encoding).items():
        value = columns[name]
        if not isinstance(value, Factor) and value.dtype != bool and not has_steps:
            found += slope(name) if np.ptp(value) else []
            continue
        if (variable := encoding.labelled.get(name)) is not None:
            examples = _one_value_for_each_label(encoding, variable, columns, name)
            found += contrasts(name, examples, encoding.levels[variable])
            continue
        factor = _with_model_reference(encoding, name, Factor.of(value).without_unused())
        if isinstance(value, Factor) or len(factor.levels) <= MOST_CONTRASTS:
            found += contrasts(name, factor, list(map(level_name, factor.levels)))
        else:
            skipped.append(name)
    shape = len(found), sample.n_classes
    effects = np.reshape([effect for _, effect, _ in found], shape)
    errors = np.reshape([predictor.errors(gradient) for _, _, gradient in found], shape)
    return {
        "terms": [term for term, _, _ in found],
        "effect": effects,
        "se": np.where(np.isnan(effects), np.nan, errors),
        "skipped": skipped,
    }


def _if_arbitrary(predictor: Predictor, X: Floats) -> float:
    """NaN if predictions for X depend on which of some aliased columns was dropped, else 0."""
    return np.nan if predictor.breaks_aliases(X).any() else 0.0


def _predictors(encoding: Encoding) -> dict[str, bool]:
    """The columns that the terms use, and whether each goes through a step function."""
    predictors: dict[str, bool] = {}
    for tree in encoding.formula.variables.values():
        steps = (node for node in tree.walk() if node.operands and plain_name(node.value) in STEPS)
        stepped = {name.value for step in steps for name in step.names()}
        for name in (node.value for node in tree.names() if node.value in encoding.profiles):
            predictors[name] = predictors.get(name, False) or name in stepped
    return predictors


def _one_value_for_each_label(
    encoding: Encoding, variable: str, columns: Mapping[str, Any], name: str
) -> Factor:
    """The model sees the column only through its labels, so any value stands for its label."""
    values = Factor.of(columns[name])
    labels = encoding.value(encoding.formula.variables[variable], columns)
    codes = (labels.levels.index(label) for label in encoding.levels[variable])
    return values.reordered([values.codes[np.argmax(labels.codes == code)] for code in codes])


def _with_model_reference(encoding: Encoding, name: str, factor: Factor) -> Factor:
    names = [level_name(level) for level in factor.levels]
    for variable, levels in encoding.levels.items():
        uses = any(node.value == name for node in encoding.formula.variables[variable].names())
        if uses and sorted(levels) == sorted(names):
            return factor.reordered([names.index(level) for level in levels])
    return factor
