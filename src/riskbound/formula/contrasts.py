"""Pairs of settings of a model's columns, as the differences between their rows of X."""

from collections.abc import Iterator, Mapping
from itertools import product
from math import prod
from typing import Any

import numpy as np

from riskbound.formula.encoding import Encoding
from riskbound.formula.functions import plain_name
from riskbound.formula.gaps import outside_is_na
from riskbound.formula.settings import Settings, Value
from riskbound.formula.syntax import Node
from riskbound.formula.values import Factor, level_name
from riskbound.inference.contrasts import Difference
from riskbound.runtime.errors import InputError
from riskbound.runtime.notices import listed, recording

MOST_ASKED = 10_000
MOST_SHOWN = 12  # For one column in a summary. With more, the columns that modify it are held.
_BASES = {"bs", "ns", "cr", "poly"}
_FACTORS = {"factor", "as.factor", "C", "relevel"}
_POWERS = {"^", "power", "square", "*"}

Choices = Mapping[str, list[Value]]


def asked(settings: Settings, setting: Any, against: Any, at: Any) -> list[Difference]:
    """From the arguments of `LogitFit.contrast`."""
    new, held = settings.read(setting, "setting"), settings.read({} if at is None else at, "at")
    if not new:
        raise InputError("Name a column to change, as in contrast({'age': 60}, {'age': 40}).")
    if against is None:
        old = {name: [settings.usual(name)] for name in new}
    elif lone := new.keys() ^ (old := settings.read(against, "against")).keys():
        raise InputError(
            f"Only one side of the contrast names {listed(sorted(lone))}. Name it on both sides "
            "or, to hold it at one value, after at."
        )
    if prod(len(values) for each in (new, old, held) for values in each.values()) > MOST_ASKED:
        raise InputError(f"The lists of values make more than {MOST_ASKED:,} contrasts.")
    return differences(settings, new, {name: old[name] for name in new}, held)


def differences(settings: Settings, new: Choices, old: Choices, at: Choices) -> list[Difference]:
    """One for each combination of the values. Terms that use no changed column cancel."""
    encoding = settings.encoding
    if both := new.keys() & at.keys():
        raise InputError(f"A contrast cannot both change and hold {listed(sorted(both))}.")
    moving = _moving(encoding, set(new))
    nodes = [encoding.formula.variables[name] for term in moving for name in term]
    offsets = [node for node in encoding.formula.offsets if _columns(encoding, node) & new.keys()]
    unnamed = [name for name in _modifiers(encoding, set(new)) if name not in at]
    held = {**at, **{name: [settings.usual(name)] for name in unnamed}}
    cases = [(a, b, h) for h, b, a in product(*map(_combinations, (held, old, new)))]
    rows = [case[side] | case[2] for side in (0, 1) for case in cases]
    columns = {
        name: settings.column(name, [row.get(name, _anything(encoding, name)) for row in rows])
        for name in encoding.profiles
    }
    with recording(quietly=True):
        X = encoding.encode(columns, len(rows)).X
    for node in [*nodes, *offsets]:
        _require_known(settings, node, columns, rows)
    shifts = sum((encoding.offset(node, columns) for node in offsets), np.zeros(len(rows)))
    for term, names in zip(encoding.terms(), encoding.formula.terms, strict=True):
        if names not in moving:
            X[:, np.array(term.columns) - encoding.formula.intercept] = 0.0
    notes = [_held_note(settings, name) for name in unnamed]
    return [
        Difference(
            _name(settings, *case),
            _pairs(settings, case[2]),
            X[k] - X[k + len(cases)],
            float(shifts[k] - shifts[k + len(cases)]),
            notes,
            list(_extrapolations(settings, case)),
        )
        for k, case in enumerate(cases)
    ]


def has_stand_ins(encoding: Encoding) -> bool:
    return bool(_bases(encoding) or _zeroed(encoding))


def stand_ins(settings: Settings) -> tuple[list[int], list[Difference]]:
    """The model's columns whose odds ratios mean nothing, and the contrasts to show instead.

    They are those of splines and polynomials, of what is measured where such a basis is 0, and of
    an is.na() that is measured from the 0 which fills its gaps.
    """
    encoding, formula = settings.encoding, settings.encoding.formula
    if not settings.landmarks:
        return [], []
    curved, zeroed = set(curved_columns(encoding)), _zeroed(encoding)
    indicators = encoding.gaps.indicators
    bases = _bases(encoding) | {name for name in indicators if indicators[name] <= curved}
    gaps = {name for name in indicators if indicators[name] <= zeroed}
    outer = [set(term) for term in formula.terms if bases.intersection(term)]
    hidden = [
        term.columns
        for term, names in zip(encoding.terms(), formula.terms, strict=True)
        if gaps.intersection(names) or any(set(names) <= each for each in outer)
    ]
    whole = set().union(*(_columns(encoding, formula.variables[v]) for each in outer for v in each))
    shown = [name for name in encoding.profiles if name in whole | zeroed]
    found = [each for name in shown for each in _usual(settings, name, name not in whole)]
    return [j for columns in hidden for j in columns], found


def curved_columns(encoding: Encoding) -> list[str]:
    used = set().union(
        *(_columns(encoding, encoding.formula.variables[v]) for v in _bases(encoding))
    )
    return [name for name in encoding.profiles if name in used]


def factors(encoding: Encoding) -> set[str]:
    """The columns whose every value is a level of the model."""
    calls = (node for tree in encoding.formula.variables.values() for node in tree.walk())
    inner = (node.operands[0] for node in calls if node.operands and node.value in _FACTORS)
    return {node.value for node in inner if node.kind == "name"}


def usual_values(settings: Settings, name: str, few: bool = True) -> list[Value]:
    """Every level or else some quantiles, in their order, and a gap if there are any."""
    marks = settings.landmarks[name]
    values = marks["values"] if marks["names"] else sorted(marks["values"])
    quartiles = few and not marks["names"] and len(values) == 5
    return (values[1:4] if quartiles else values) + [None] * marks["has_gaps"]


def modifiers(settings: Settings, name: str) -> dict[str, list[Value]]:
    """The usual values of the other columns on which this one's effect depends."""
    return {other: usual_values(settings, other) for other in _modifiers(settings.encoding, {name})}


def _usual(settings: Settings, name: str, only_gap: bool) -> list[Difference]:
    at, base = modifiers(settings, name), settings.usual(name)
    others = [value for value in usual_values(settings, name, few=bool(at)) if value != base]
    others = [None] if only_gap else others
    if len(others) * prod(map(len, at.values())) > MOST_SHOWN:
        at = {}
    try:
        return differences(settings, {name: others}, {name: [base]}, at) if others else []
    except InputError:  # Values that are usual apart may be impossible together: log(a - b).
        return []


def _bases(encoding: Encoding) -> set[str]:
    """The variables that are splines or polynomials, those written as x + I(x^2) included."""
    bases, by_column = set(), dict[str, dict[str, set[str]]]()
    for name in encoding.widths:
        node = encoding.formula.variables[name]
        functions = {plain_name(each.value) for each in outside_is_na(node) if each.operands}
        if functions & _BASES:
            bases.add(name)
        elif len(columns := _columns(encoding, node)) == 1:
            by_column.setdefault(min(columns), {})[name] = functions
    for variables in by_column.values():
        if len(variables) > 1 and any(functions & _POWERS for functions in variables.values()):
            bases.update(variables)
    return bases


def _zeroed(encoding: Encoding) -> set[str]:
    """The columns of numbers whose gaps are filled with 0 beside an is.na()."""
    filled = (columns for name, columns in encoding.gaps.filled.items() if name in encoding.widths)
    return set().union(*filled) & encoding.profiles.keys()


def _columns(encoding: Encoding, node: Node) -> set[str]:
    return {each.value for each in node.names() if each.value in encoding.profiles}


def _moving(encoding: Encoding, changed: set[str]) -> list[list[str]]:
    variables = encoding.formula.variables
    moved = {name for name, node in variables.items() if _columns(encoding, node) & changed}
    return [term for term in encoding.formula.terms if moved.intersection(term)]


def _modifiers(encoding: Encoding, changed: set[str]) -> list[str]:
    """The other columns on which the effect of the change depends."""
    formula = encoding.formula
    nodes = [formula.variables[name] for term in _moving(encoding, changed) for name in term]
    nodes += [node for node in formula.offsets if _columns(encoding, node) & changed]
    found = set().union(*(_columns(encoding, node) for node in nodes)) - changed
    return [name for name in encoding.profiles if name in found]


def _combinations(choices: Choices) -> list[dict[str, Value]]:
    return [dict(zip(choices, values, strict=True)) for values in product(*choices.values())]


def _anything(encoding: Encoding, name: str) -> Any:
    """For a column that cancels."""
    profile = encoding.profiles[name]
    return profile["levels" if profile["kind"] == "text" else "range"][0]


def _require_known(
    settings: Settings, node: Node, columns: Mapping[str, Any], rows: list[dict[str, Value]]
) -> None:
    """`predict` takes an unseen level for the average one, which here would hide a slip."""
    encoding, hint = settings.encoding, ""
    value = encoding.filled(node, encoding.value(node, columns))
    if isinstance(value, Factor):
        known = encoding.levels.get(str(node), ["FALSE", "TRUE"])
        unknown = np.array([*(level_name(each) not in known for each in value.levels), True])
        wrong, hint = unknown[value.codes], f" Its levels are {listed(known, 10)}."
    else:
        wrong = ~np.isfinite(value).all(axis=1)
    for row in np.flatnonzero(wrong)[:1]:
        values = {k: v for k, v in rows[row].items() if k in _columns(encoding, node)}
        raise InputError(f"The fit has no value of {node} at {_pairs(settings, values)}.{hint}")


def _name(settings: Settings, *case: dict[str, Value]) -> str:
    new, old, held = case
    name = f"{_pairs(settings, new)} against {_pairs(settings, old)}"
    if len(new) == 1:
        [column] = new
        values = (settings.spelt(column, side[column]) for side in (new, old))
        name = f"{column}: {' against '.join(values)}"
    return f"{name} at {_pairs(settings, held)}" if held else name


def _pairs(settings: Settings, values: Mapping[str, Value]) -> str:
    return ", ".join(f"{name} = {settings.spelt(name, value)}" for name, value in values.items())


def _held_note(settings: Settings, name: str) -> str:
    usual = "reference level" if settings.landmarks[name]["names"] else "median"
    value = settings.spelt(name, settings.usual(name))
    return f"{name} does not cancel, so it is held at its {usual}, {value}."


def _extrapolations(settings: Settings, case: tuple[dict[str, Any], ...]) -> Iterator[str]:
    for name, value in (pair for side in case for pair in side.items()):
        ends = settings.encoding.profiles[name].get("range")
        if ends and value is not None and not ends[0] <= value <= ends[1]:
            low, high = (settings.spelt(name, end) for end in ends)
            yield f"A contrast extrapolates: the fitted rows have {name} from {low} to {high}."
