"""The left side of a formula, as a class for each row or as counts of each class."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from riskbound.formula.encoding import position_of
from riskbound.formula.syntax import Node
from riskbound.formula.terms import count_columns
from riskbound.formula.values import Factor, level_name
from riskbound.runtime.arrays import Floats, Ints
from riskbound.runtime.errors import InputError
from riskbound.runtime.notices import counted, listed, notify
from riskbound.tables.parsing.matching import match_levels

MAX_CLASSES = 50
MOST_GRADES = 11  # As on a scale from 0 to 10.
ROUNDING = 1e-6  # The relative error of a count that was computed, perhaps in float32.
_TOTALS = re.compile(r"n|total|trials|size|tested", re.IGNORECASE)

Order = Sequence[Any] | bool | None


@dataclass(frozen=True)
class Outcome:
    """With `counts`, of shape (rows, columns), `classes` gives each column's class instead."""

    classes: Factor
    counts: Floats | None = None
    is_proportion: bool = False  # Then the weights were the trials.
    ordered: bool = False

    def take(self, rows: Ints) -> "Outcome":
        if self.counts is not None:
            return replace(self, counts=self.counts[rows])
        return replace(self, classes=Factor(self.classes.levels, self.classes.codes[rows]))

    def cells(self) -> tuple[Ints | None, Ints, Floats | float]:
        """The row, class and count of each that occurs. None stands for every row, once."""
        if self.counts is None:
            return None, self.classes.codes, 1.0
        rows, columns = np.nonzero(self.counts)
        return rows, self.classes.codes[columns], self.counts[rows, columns]


def read_outcome(
    node: Node, value_of: Callable[[Node], Any], positions: Ints, trials: Floats | None
) -> Outcome:
    """`trials` are the weights, if there are any and the outcome may be a proportion."""
    if parts := count_columns(node):
        return _counted(node, [_counts(part, value_of(part), positions) for part in parts])
    if isinstance(value := value_of(node), Factor):
        return Outcome(value.without_unused())
    if value.shape[1] > 1:
        raise node.error("The outcome must be a single column.")
    value = value[:, 0]
    if trials is not None and value.min() >= 0 and value.max() <= 1 and np.any(value % 1):
        events = _events(node, value, trials, positions)
        return replace(_counted(node, [events, np.round(trials) - events]), is_proportion=True)
    classes = Factor.of(value).without_unused()
    could_count = trials is not None and (value.max() <= 100 or np.all(value <= trials))
    if could_count and MOST_GRADES < len(classes.levels) <= MAX_CLASSES:
        notify(
            f"Each of the {len(classes.levels)} values of {node} is taken as a class. If they are "
            "counts or percentages, divide them by the trials or by 100 to make a proportion."
        )
    return Outcome(classes)


def arranged(outcome: Outcome, node: Node, event: Any, reference: Any, order: Order) -> Outcome:
    """With its classes in the model's order: the reference or the lowest first."""
    classes, levels = outcome.classes, outcome.classes.levels
    is_ordered = order is not None and order is not False
    if len(levels) < 2:
        raise node.error(f"The outcome is {levels[0]!r} in every row that is used.")
    if len(levels) > MAX_CLASSES and is_ordered:
        raise node.error(
            f"The outcome has {len(levels):,} levels, and the limit is {MAX_CLASSES}. Join "
            "neighbouring levels, as cut() does for numbers."
        )
    has_fractions = not is_ordered and any(isinstance(level, float) for level in levels)
    if len(levels) > MAX_CLASSES or (len(levels) > 2 and has_fractions):
        raise node.error(
            f"The outcome has {len(levels):,} values ({listed(levels, 3)}), which do not look like "
            "classes. To make it binary, write a condition such as I(y > 0). For proportions, "
            "from 0 to 1, give the numbers of trials as the weights."
        )
    chosen = "event" if event is not None else "reference" if reference is not None else None
    if (chosen or is_ordered) and outcome.counts is not None and len(levels) == 2:
        raise node.error(
            f"With counts or proportions there is no {chosen or 'order'} to choose. The odds are "
            "those of what is counted first."
        )
    if chosen and is_ordered:
        raise InputError(f"An ordered outcome has no {chosen}. Give the order or the {chosen}.")
    if is_ordered:
        classes = _in_order(classes, order, node) if order is not True else classes
        return replace(outcome, classes=classes, ordered=len(levels) > 2)
    return replace(outcome, classes=_against_reference(classes, node, event, reference))


def flag_alphabetical_order(levels: list[Any]) -> None:
    if levels == sorted(levels, key=lambda level: str(level).casefold()):
        notify(
            f"order=True takes the levels alphabetically: {' < '.join(map(str, levels[:10]))}. "
            "If that is not their order, list them."
        )


def _against_reference(classes: Factor, node: Node, event: Any, reference: Any) -> Factor:
    if reference is not None:
        classes = classes.with_reference(position_of(reference, classes, str(node)))
    if event is None:
        return classes
    position = position_of(event, classes, str(node))
    if (count := len(classes.levels)) > 2:
        raise node.error(
            f"event is for two classes, and there are {count}. Choose a reference instead, "
            f"or model one against the rest as I({node} == {classes.levels[position]!r})."
        )
    if reference is not None and position == 0:
        raise InputError(f"{event!r} cannot be both the event and the reference.")
    return classes.with_reference(1 - position)


def _in_order(classes: Factor, order: Any, node: Node) -> Factor:
    if isinstance(order, str | set | frozenset | dict) or not np.iterable(order):
        raise InputError(
            f"order must list the levels, lowest first, as in ['Low', 'Medium', 'High'], "
            f"not {order!r}."
        )
    names = [level_name(each) for each in order]
    positions = match_levels(names, map(level_name, classes.levels))
    found = [at for at in positions if at >= 0]
    absent = [name for name, at in zip(names, positions, strict=True) if at < 0]
    if twice := [classes.levels[at] for at in set(found) if found.count(at) > 1]:
        raise InputError(f"The order names {listed(twice)} more than once.")
    if lacking := [level for at, level in enumerate(classes.levels) if at not in found]:
        remedy = f"No row has {listed(absent)}; is that misspelt?" if absent else "List them all."
        raise InputError(f"The order lacks {listed(lacking, 10)}, which {node} has. {remedy}")
    if absent:
        notify(f"No row that is used has {node} = {listed(absent)}, so the order leaves that out.")
    return classes.reordered(found)


def _counted(node: Node, columns: list[Floats]) -> Outcome:
    """Two columns are events and failures, the classes 1 and 0. More are named as written."""
    parts = count_columns(node)
    for part, column in zip(parts or [node] * 2, columns, strict=True):
        if not column.any():
            raise part.error("One of the outcomes has the count 0 in every row that is used.")
    if len(columns) > 2:
        names = [part.value if part.kind == "name" else str(part) for part in node.operands]
        if len(set(names := [*names, *node.keywords])) < len(names):
            raise node.error("cbind() names one count twice.")
        return Outcome(Factor(names, np.arange(len(names))), np.column_stack(columns))
    if parts and _TOTALS.fullmatch(str(parts[1])) and np.all(columns[1] >= columns[0]):
        notify(
            f"{node} takes {parts[1]} as the failures. If it counts all the trials, write "
            f"cbind({parts[0]}, {parts[1]} - {parts[0]})."
        )
    return Outcome(Factor([0, 1], np.array([1, 0])), np.column_stack(columns))


def _counts(node: Node, value: Any, positions: Ints) -> Floats:
    if isinstance(value, Factor) and all(isinstance(level, bool) for level in value.levels):
        return np.array(value.levels, float)[value.codes]
    if isinstance(value, Factor) or value.shape[1] > 1:
        raise node.error("Each part of cbind() must be one column of counts.")
    counts = np.round(value := value[:, 0])
    for row in np.flatnonzero((counts < 0) | ~_is_near(value, counts))[:1]:
        hint = "There cannot be more events than trials." if value[row] < 0 else ""
        raise node.error(
            f"{node} is {value[row]:.10g} in row {positions[row] + 1:,} (counting from 1), and a "
            f"count must be 0, 1, 2 or so on. {hint}".strip()
        )
    return counts


def _events(node: Node, proportions: Floats, trials: Floats, positions: Ints) -> Floats:
    """The nearest whole counts, which must give the proportions as far as those are written."""
    for row in np.flatnonzero(~_is_near(trials, np.round(trials)))[:1]:
        raise InputError(
            f"The weights of a proportion are its numbers of trials, so they cannot be "
            f"{trials[row]:.10g}, as in row {positions[row] + 1:,} (counting from 1)."
        )
    events = np.round(proportions * trials)
    rounded = np.flatnonzero(~_is_near(proportions * trials, events))
    errors = np.abs(proportions - events / trials)[rounded]
    for row in rounded[errors > _written_error(proportions, rounded) + ROUNDING][:1]:
        raise node.error(
            f"{node} is {proportions[row]:.10g} in row {positions[row] + 1:,} (counting from 1), "
            f"which no count out of {trials[row]:,.0f} trials gives. The weights of a proportion "
            "must be its numbers of trials."
        )
    if len(rounded):
        notify(
            f"{node} is a rounded proportion in {counted(len(rounded), 'row')}. Each was taken as "
            "the nearest whole number of events."
        )
    return events


def _written_error(proportions: Floats, rows: Ints) -> Floats:
    """How far off each may be: it was rounded to one decimal, or rounded or cut off at more.

    Among numbers with two decimals, 0.5 stands for 0.50.
    """
    units = np.zeros(len(proportions))
    for decimals in range(6, 0, -1):
        units[np.abs(proportions - proportions.round(decimals)) < 1e-7] = 10.0**-decimals
    return np.minimum(units[rows], 0.05 if units.min() > 0.05 else 0.01)


def _is_near(values: Floats, whole: Floats) -> Any:
    return np.abs(values - whole) <= np.minimum(ROUNDING * np.maximum(whole, 1), 0.01)
