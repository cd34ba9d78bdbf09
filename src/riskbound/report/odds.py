"""A logistic model's coefficients, taken back through its preprocessing to the user's units."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler

from riskbound.runtime.arrays import Floats, dense
from riskbound.tables.encoder import TableEncoder
from riskbound.tables.encoding.categorical import CategoryColumn
from riskbound.tables.encoding.numeric import NumberColumn
from riskbound.tables.encoding.text import TextColumn
from riskbound.tables.io.header import position_name

# The models whose linear scores are log odds, by name so that scikit-learn's count too.
_LOG_ODDS = ("LogisticRegression", "LogisticRegressionCV", "LinearDiscriminantAnalysis")


class Contrast(NamedTuple):
    """A change in one column, and what it adds to each of the model's scores."""

    column: str
    change: str
    effect: Floats


def contrasts(steps: Sequence[Any]) -> list[Contrast] | None:
    """None unless `steps` are an optional `TableEncoder`, scalers, and a model of log odds."""
    *head, last = steps
    if type(last).__name__ not in _LOG_ODDS:
        return None
    weights = np.asarray(dense(last.coef_)).T
    encoder = head.pop(0) if head and isinstance(head[0], TableEncoder) else None
    factors = np.ones(len(weights))
    for step in head:
        if (factor := _factor(step)) is None or step.n_features_in_ != len(weights):
            return None
        factors *= factor
    weights = weights * factors[:, None]
    if encoder is not None and encoder._sparse_factors is None:
        blocks = np.split(weights, np.cumsum([len(each.features) for each in encoder._columns]))
        return [
            contrast
            for column, block in zip(encoder._columns, blocks, strict=False)
            if not isinstance(column, TextColumn)
            for contrast in (
                _of_categories(column, block)
                if isinstance(column, CategoryColumn)
                else _of_numbers(column, block)
            )
        ]
    if encoder is not None:
        factors, weights = (
            factors * encoder._sparse_factors,
            weights * encoder._sparse_factors[:, None],
        )
    names = getattr(steps[0], "feature_names_in_", map(position_name, range(len(weights))))
    rises = (_round_step(1 / factor) for factor in factors)
    return [
        Contrast(str(name), f"per {rise:,g}", rise * weight)
        for name, rise, weight in zip(names, rises, weights, strict=True)
    ]


def _factor(step: Any) -> Floats | float | None:
    """What the step multiplies each column by, if that and a shift are all that it does."""
    if isinstance(step, StandardScaler | RobustScaler | MaxAbsScaler):
        return 1.0 if step.scale_ is None else 1 / step.scale_
    if isinstance(step, MinMaxScaler):
        return step.scale_
    return 1.0 if isinstance(step, SimpleImputer) and not step.add_indicator else None


def _round_step(spread: float) -> float:
    """An odds ratio for each dollar of income would print as 1.00."""
    return 10.0 ** math.floor(math.log10(spread) + 0.3)


def _of_numbers(column: NumberColumn, weights: Floats) -> Iterator[Contrast]:
    def against(value: float, base: float) -> Contrast:
        rise = (_warped(column, value) - _warped(column, base)) / column.scale
        change = f"{column.spell(value)} against {column.spell(base)}"
        return Contrast(column.name, change, rise * weights[0])

    if column.low == column.high:  # Only its gaps vary.
        pass
    elif (column.centre, column.scale) == (column.low, column.high - column.low):
        yield against(column.high, column.low)
    elif column.knee is not None:  # On a log scale, no one ratio holds for every unit.
        yield against(_one_deviation_away(column, column.knee), column.fill)
    else:
        is_whole = _is_whole(column)
        step = max(_round_step(column.scale), 1.0 if is_whole else 0.0)
        unit = (" day" if step == 1 else " days") * column.is_date
        yield Contrast(column.name, f"per {step:,g}{unit}", step / column.scale * weights[0])
    if column.has_gaps:
        yield Contrast(column.name, f"missing against {column.spell(column.fill)}", weights[1])


def _is_whole(column: NumberColumn) -> bool:
    return all(value % 1 == 0 for value in (column.low, column.fill, column.high))


def _warped(column: NumberColumn, value: float) -> float:
    return value if column.knee is None else math.asinh((value - column.pivot) / column.knee)


def _one_deviation_away(column: NumberColumn, knee: float) -> float:
    """From the median, upwards if there is room, to a value that is short to write."""
    sign = 1 if column.fill < column.high else -1
    exact = column.pivot + knee * math.sinh(_warped(column, column.fill) + sign * column.scale)
    short = round(exact, 1 - math.floor(math.log10(abs(exact - column.fill) or 1.0)))
    if _is_whole(column):  # Nobody has 0.069 policies.
        short = column.fill + sign * max(1, round(abs(short - column.fill)))
    return min(max(short, column.low), column.high)


def _of_categories(column: CategoryColumn, weights: Floats) -> Iterator[Contrast]:
    """Every level has a weight of its own, and only their differences mean anything."""
    levels = [f"“{level}”" for level in column.levels]
    levels += ["a rare level"] * column.is_pooled + ["missing"] * column.has_gaps
    if column.baseline is not None:
        levels, weights = [f"“{column.baseline}”", *levels], np.vstack([0 * weights[0], weights])
    for level, weight in zip(levels[1:], weights[1:], strict=True):
        yield Contrast(column.name, f"{level} against {levels[0]}", weight - weights[0])
