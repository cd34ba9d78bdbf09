"""Average marginal effects: how the mean predicted probability responds to each column.

A column is changed in the table, not in the model matrix, so its powers, splines and interactions
all move with it. Numbers get a derivative, and categories the change from the reference level.
A column whose gaps are kept also gets the change that a gap makes.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from riskbound.formula.encoding import Encoding
from riskbound.formula.functions import STEPS, plain_name
from riskbound.formula.gaps import outside_is_na
from riskbound.formula.syntax import quoted
from riskbound.formula.values import Factor, Gappy, level_name, present, split_gaps, take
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

    def among(rows: Any) -> Floats:
        return shares if np.all(rows) else shares * rows / (shares @ rows)

    def mean_with(name: str, value: Any, shares: Floats) -> tuple[Floats, Floats]:
        X, offset = changed(name, value)
        if not (counted := shares > 0).all():
            X, offset, shares = X[counted], offset[counted], shares[counted]
        mean, gradient = predictor.mean(X, offset, shares)
        return mean + _if_arbitrary(predictor, X), gradient

    def gap(name: str) -> Iterator[tuple[str, Floats, Floats]]:
        """Averaged over the rows that have a value, since no value is known for the others."""
        own = among(~columns[name].gaps)
        base, base_gradient = mean_with(name, columns[name], own)
        mean, gradient = mean_with(name, _all_gaps(columns[name]), own)
        yield f"{quoted(name)}: missing against present", mean - base, gradient - base_gradient

    def slope(name: str) -> Iterator[tuple[str, Floats, Floats]]:
        x, gaps = split_gaps(columns[name])
        spread = present(columns[name]).std()
        step = STEP * np.where(x == 0, spread, np.minimum(np.abs(x), spread))
        step = np.maximum(step, 4 * np.spacing(np.abs(x)))
        X_up, up = changed(name, Gappy.of(x + step, gaps))
        X_down, down = changed(name, Gappy.of(x - step, gaps))
        width = np.where(gaps, 1.0, (x + step) - (x - step))
        rates = (X_up - X_down) / width[:, None], (up - down) / width
        effect, gradient = predictor.mean_slope(sample.X, sample.offset, among(~gaps), *rates)
        unknown = _if_arbitrary(predictor, sample.X + spread * rates[0])
        yield quoted(name), effect + unknown, gradient

    def contrasts(
        name: str, factor: Factor, names: list[str]
    ) -> Iterator[tuple[str, Floats, Floats]]:
        def mean_at(k: int) -> tuple[Floats, Floats]:
            own = split_gaps(columns[name])[0]
            if k == len(factor.levels):
                return mean_with(name, _all_gaps(columns[name]), shares)
            if isinstance(own, Factor):
                return mean_with(name, Factor(factor.levels, np.full(n_rows, k)), shares)
            return mean_with(name, np.full(n_rows, factor.levels[k], own.dtype), shares)

        names = names + ["missing"] * isinstance(columns[name], Gappy)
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
    for name, has_steps in predictors(encoding).items():
        value, has_gaps = present(columns[name]), isinstance(columns[name], Gappy)
        if has_steps is None:
            found += gap(name) if has_gaps else []
            continue
        if not isinstance(value, Factor) and value.dtype != bool and not has_steps:
            found += slope(name) if np.ptp(value) else []
            found += gap(name) if has_gaps else []
            continue
        if categories := categories_of(encoding, name, value):
            found += contrasts(name, *categories)
        else:
            skipped.append(name)
            found += gap(name) if has_gaps else []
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


def _all_gaps(column: Gappy) -> Gappy:
    return Gappy.around(take(column.value, slice(0)), np.ones_like(column.gaps))


def predictors(encoding: Encoding) -> dict[str, bool | None]:
    """The columns that the terms use, and whether each goes through a step function.

    None is for a column that is only tested for gaps.
    """
    predictors: dict[str, bool | None] = {}
    for tree in encoding.formula.variables.values():
        parts = list(outside_is_na(tree))
        steps = (node for node in parts if node.operands and plain_name(node.value) in STEPS)
        stepped = {part for step in steps for part in outside_is_na(step)}
        for node in (node for node in tree.names() if node.value in encoding.profiles):
            predictors.setdefault(node.value)
            if node in parts:
                predictors[node.value] = predictors[node.value] or node in stepped
    return predictors


def categories_of(encoding: Encoding, name: str, value: Any) -> tuple[Factor, list[str]] | None:
    """A column's values as levels, the reference first, and their names. None for many numbers."""
    if (variable := encoding.labelled.get(name)) is not None and name not in encoding.gaps.kept:
        return _one_value_for_each_label(encoding, variable, name, value), encoding.levels[variable]
    if not isinstance(value, Factor) and len(np.unique(value)) > MOST_CONTRASTS:
        return None
    factor = _with_model_reference(encoding, name, Factor.of(value).without_unused())
    return factor, list(map(level_name, factor.levels))


def _one_value_for_each_label(encoding: Encoding, variable: str, name: str, value: Any) -> Factor:
    """The model sees the column only through its labels, so any value stands for its label."""
    values = Factor.of(value)
    labels = encoding.value(encoding.formula.variables[variable], {name: value})
    codes = (labels.levels.index(label) for label in encoding.levels[variable])
    return values.reordered([values.codes[np.argmax(labels.codes == code)] for code in codes])


def _with_model_reference(encoding: Encoding, name: str, factor: Factor) -> Factor:
    names = [level_name(level) for level in factor.levels]
    for variable, levels in encoding.levels.items():
        uses = any(node.value == name for node in encoding.formula.variables[variable].names())
        if uses and sorted(levels) == sorted(names):
            return factor.reordered([names.index(level) for level in levels])
    return factor
