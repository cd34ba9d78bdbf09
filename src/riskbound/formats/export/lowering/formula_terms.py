"""A formula's terms as expressions.

Wherever it can be, the formula's own evaluator is asked: once for a constant, once for each level
of a category, and at a few points of each piece of a spline.
"""

from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from riskbound.formats.export.expressions import (
    Expression,
    Input,
    apply,
    as_expression,
    choose,
    join,
    lookup,
)
from riskbound.formats.export.levels import Spellings
from riskbound.formats.export.lowering.formula_functions import (
    ROW_WISE,
    TESTS,
    connective,
    orthogonal_polynomials,
    piecewise,
)
from riskbound.formats.export.lowering.steps import SECONDS_A_DAY, without_codes
from riskbound.formula.columns import NANOSECONDS_AN_HOUR, read_again
from riskbound.formula.encoding import Encoding
from riskbound.formula.functions import evaluate, plain_name
from riskbound.formula.syntax import Node
from riskbound.formula.values import (
    Expansion,
    Factor,
    Gappy,
    Unusable,
    level_name,
    present,
    split_gaps,
)
from riskbound.runtime.arrays import Floats
from riskbound.runtime.errors import InputError
from riskbound.tables.parsing.gaps import GAPS
from riskbound.tables.parsing.matching import match_levels

_SUMMARIES = {"mean", "median", "sd", "std"}
_LINES = {"scale", "center", "standardize"}
_SPLINES = {"bs", "ns", "cr"}
# What keeps its first argument's levels, and the position of the argument that may list them.
_KEEP_LEVELS = {"factor": 1, "as.factor": 1, "C": 2, "relevel": None, "I": None, "(": None}
_OTHER = "\0other"  # A name that no column or level has.

Coded = tuple[
    Expression, list[str | None]
]  # A code, and the level that each of its values stands for.


class Terms:
    def __init__(self, encoding: Encoding) -> None:
        self._encoding = encoding
        self._categories: dict[str, Any] = {}  # Each at every code that is not a gap.
        self._anything: dict[str, Any] = {}  # A row for where only what was learnt is read.
        self.inputs = {name: self._input(name, each) for name, each in encoding.profiles.items()}
        self._expressions = {
            name: without_codes(each.expression, encoding.profiles[name].get("codes", ()))
            for name, each in self.inputs.items()
        }
        self.skippable: list[Expression] = []  # Inputs that ifelse() may pass over.
        self._kept = encoding.gaps.kept & self.inputs.keys()
        if self._kept:
            self._may_skip(list(self.inputs))
        self._gaps = {name: apply("missing", self._present(name)) for name in sorted(self._kept)}
        for name in self._kept & self._categories.keys():
            self._give_gaps_a_code(name)

    def matrix(self) -> Expression:
        """As `Encoding.encode`."""
        encoding, nodes = self._encoding, self._encoding.formula.variables
        factors = {name: self._indicators(name, nodes[name]) for name in encoding.levels}
        numbers = {name: self.finite(nodes[name]) for name in encoding.widths}

        def part(name: str, full: bool) -> Expression:
            if name in numbers:
                return numbers[name]
            code, table = factors[name]
            return lookup(code, table[:, int(not full) :])

        def product(a: Expression, b: Expression) -> Expression:
            later, earlier = np.indices((b.width, a.width))
            return a.take(earlier) * b.take(later)

        return join(reduce(product, [part(*each) for each in term]) for term in encoding._codings)

    def numbers(self, node: Node) -> Expression:
        if self._is_constant(node):
            return as_expression(self._evaluate(node))
        if (column := self._only_category(node)) is not None:
            value, gaps = split_gaps(self._by_level(node, column))
            if isinstance(value, Factor):
                raise _refusal(node, "A category can only be compared with constants.")
            table = _as_matrix(value)
            is_defined = np.isfinite(table) & ~np.reshape(gaps, (-1, 1))
            return lookup(self._expressions[column], np.where(is_defined, table, np.nan))
        if node.kind == "name":
            return self._expressions[node.value] / _unit(self._encoding.profiles[node.value])
        name = _function(node)
        if name in {"poly", *_LINES, *_SPLINES}:
            return self._expansion(name, node)
        if name not in ROW_WISE:
            raise _refusal(node, "Levels that are made from numbers cannot be worked on further.")
        if name == "ifelse":
            self._may_skip(self._columns(node))
        operands = map(self._argument, node.operands)
        if name in {"&", "|"} and self._kept:
            return connective(name == "|", *operands)
        keywords = {key: self._argument(each) for key, each in node.keywords.items()}
        try:
            return ROW_WISE[name](*operands, **keywords)
        except Unusable as error:
            raise _refusal(node, str(error)) from None

    def _input(self, name: str, profile: dict[str, Any]) -> Input:
        if profile["kind"] == "text":
            levels = profile["levels"]
            self._categories[name] = Factor([*levels, _OTHER], np.arange(len(levels) + 1))
            self._anything[name] = Factor(levels, np.zeros(1, int))
            gaps = [*GAPS, *profile.get("declared", ())]
            return Input(name, "text", Spellings.learn(name, list(map(str, levels)), gaps=gaps))
        self._anything[name] = np.array(profile["range"][1:])
        if profile["kind"] == "truth":
            self._categories[name] = np.array([False, True])
            return Input(name, "text", Spellings.learn(name, ["false", "true"]))
        unit = _unit(profile)
        written: dict[str, Any] = profile | {"codes": (), "declared": []}
        kind: Any = "number" if profile["kind"] == "number" else "date"
        return Input(name, kind, read=lambda x: read_again(x, written)[0] * unit)

    def finite(self, node: Node) -> Expression:
        """A variable of numbers, or an offset."""
        return self._filled(node, apply("finite", self.numbers(node)), 0)

    def _filled(self, node: Node, value: Expression, filler: int) -> Expression:
        columns = self._encoding.gaps.filled.get(str(node), ())
        gaps = [gap for name, gap in self._gaps.items() if name in columns]
        return choose(apply("sum", *gaps), "=", 0, value, filler) if gaps else value

    def _give_gaps_a_code(self, column: str) -> None:
        count = _count(values := self._categories[column])
        self._categories[column] = Gappy.around(values, np.arange(count + 1) == count)
        self._expressions[column] = apply("fill", _below(self._expressions[column], count), count)

    def _may_skip(self, columns: list[str]) -> None:
        self.skippable += [self._present(name) for name in columns if name not in self._kept]

    def _indicators(self, name: str, node: Node) -> tuple[Expression, Floats]:
        """A level that training lacked is the average level, and no level at all is a gap."""
        known, shares = self._encoding.levels[name], self._encoding.shares[name]
        rows: dict[Any, Any] = dict(zip(known, np.eye(len(known)), strict=True))
        rows[None] = np.full(len(known), np.nan)
        code, levels = self._factor(node, known)
        if name in self._encoding.gaps.filled:
            code = self._filled(node, _below(code, len(levels)), len(levels))
            levels = [*levels, known[0]]
        return code, np.array([rows.get(level, shares) for level in levels])

    def _factor(self, node: Node, known: list[str]) -> Coded:
        if (column := self._only_category(node)) is not None:
            value = self._by_level(node, column)
            factor = Factor.of(present(value))
            factor = Gappy.around(factor, value.gaps).value if isinstance(value, Gappy) else factor
            names = [*map(level_name, factor.levels), None]
            return self._expressions[column], [names[at] for at in factor.codes]
        name = _function(node)
        if name in {"factor", "as.factor"} and self._constant(node, 2, "labels") is not None:
            return self._labelled(node)
        if name in _KEEP_LEVELS:
            return self._listed(node, _KEEP_LEVELS[name], known)
        if name == "cut":
            return self._cut(node)
        if name in TESTS:
            return self.numbers(node), ["FALSE", "TRUE"]
        if name == "ifelse" and isinstance(self._evaluate(node), Factor):
            return self._chosen(node, known)
        # Numbers that print alike, to 15 digits, are one level.
        known = [level for level in known if _is_number(level)]  # ifelse() may have added words.
        values = np.array(known, dtype=np.float64)
        last_digits = 10 ** (np.floor(np.log10(np.abs(values) + (values == 0))) - 14)
        slack = np.where(values == 0, 0, np.minimum(last_digits / 2, 0.25))
        matches = choose(abs(self.numbers(node) - values), "<=", slack)
        return matches @ np.c_[1 : len(known) + 1], [_OTHER, *known]

    def _chosen(self, node: Node, known: list[str]) -> Coded:
        def branch(position: int, keyword: str) -> Coded:
            if (level := self._constant(node, position, keyword)) is not None:
                return as_expression(0), [level]
            code, levels = self._factor(
                node.keywords.get(keyword) or node.operands[position], known
            )
            return _below(code, len(levels)), levels

        self._may_skip(self._columns(node))
        (yes, first), (no, second) = branch(1, "yes"), branch(2, "no")
        return choose(self.numbers(_first(node)), "=", 0, no + len(first), yes), first + second

    def _listed(self, node: Node, position: int | None, known: list[str]) -> Coded:
        listed = None if position is None else self._constant(node, position, "levels")
        if listed is None:
            return self._factor(_first(node), known)
        wanted = list(map(level_name, listed if isinstance(listed, list) else [listed]))
        unseen = [each for each in wanted if match_levels([each], known) == [-1]]
        code, levels = self._factor(_first(node), known + unseen)
        found = zip(levels, match_levels(levels, wanted), strict=True)
        return code, [level if at >= 0 else None for level, at in found]

    def _labelled(self, node: Node) -> Coded:
        levels = self._constant(node, 1, "levels") or self._encoding.states[str(node)]["levels"]
        wanted = list(map(level_name, levels))
        labels = [*map(level_name, self._constant(node, 2, "labels")), None]
        code, found = self._factor(_first(node), wanted)
        places = match_levels(found, wanted)
        return code, [labels[at] for at in places]

    def _cut(self, node: Node) -> Coded:
        breaks = np.array(self._constant(node, 1, "breaks"), dtype=np.float64)
        relation = "<" if self._constant(node, 2, "right") in (None, True) else "<="
        passed = choose(
            breaks[np.isfinite(breaks)], relation, apply("finite", self.numbers(_first(node)))
        )
        names = self._constant(node, 3, "labels") or self._evaluate(node).levels
        levels = [None, *map(level_name, names), None]
        return passed.total(), levels[int(np.isinf(breaks[0])) :]

    def _expansion(self, name: str, node: Node) -> Expression:
        if not all(map(self._is_constant, [*node.operands[1:], *node.keywords.values()])):
            raise _refusal(node, "Only its first argument may vary, and that takes no keyword.")
        x, state = self.numbers(_first(node)), self._encoding.states.get(str(node), {})
        at = partial(self._evaluate_at, node, state)
        width = at(np.zeros(1)).shape[1]
        if name == "poly":
            raw = x ** np.arange(1, width + 1)
            return orthogonal_polynomials(x, state, width) if state else raw
        if name in _LINES:
            centre = state.get("mean", 0.0)
            return piecewise(x, at, centre + np.array([0, 1 + abs(centre)]), [1])
        knots = np.array(state["knots"])
        if name == "bs":
            return piecewise(x, at, knots, [width - len(knots) + 2] * (len(knots) - 1))
        reach = knots[-1] - knots[0]  # Natural splines are straight beyond their knots.
        edges = np.r_[knots[0] - reach, knots, knots[-1] + reach]
        return piecewise(x, at, edges, [1, *[3] * (len(knots) - 1), 1])

    def _present(self, column: str) -> Expression:
        """A number, or a gap where the column has one."""
        if (values := self._categories.get(column)) is None:
            return self._expressions[column]
        return _below(self._expressions[column], _count(values))

    def _argument(self, node: Node) -> Any:
        return self._evaluate(node) if self._is_constant(node) else self.numbers(node)

    def _constant(self, call: Node, position: int, keyword: str) -> Any:
        """An argument's value, or None if it is absent or varies."""
        node = call.keywords.get(keyword) or dict(enumerate(call.operands)).get(position)
        return self._evaluate(node) if node and self._is_constant(node) else None

    def _evaluate(self, node: Node) -> Any:
        return evaluate(node, self._anything, self._encoding.states, None)

    def _by_level(self, node: Node, column: str) -> Any:
        return evaluate(node, {column: self._categories[column]}, self._encoding.states, None)

    def _evaluate_at(self, call: Node, state: dict[str, Any], x: Floats) -> Floats:
        """The call, with these values as its first argument."""
        first = replace(call, kind="name", value=_OTHER, operands=(), keywords={})
        call = replace(call, operands=(first, *call.operands[1:]))
        states = self._encoding.states | {str(call): state}
        return _as_matrix(evaluate(call, self._anything | {_OTHER: x}, states, None))

    def _columns(self, node: Node) -> list[str]:
        return list(dict.fromkeys(n.value for n in node.names() if n.value in self._expressions))

    def _is_constant(self, node: Node) -> bool:
        if node.kind == "name":
            return node.value not in self._expressions
        parts = [*node.operands, *node.keywords.values()]
        return _function(node) in _SUMMARIES or all(map(self._is_constant, parts))

    def _only_category(self, node: Node) -> str | None:
        columns = self._columns(node)
        return columns[0] if len(columns) == 1 and columns[0] in self._categories else None


def _function(node: Node) -> str:
    if node.kind in {"call", "operator"}:
        return plain_name(node.value)
    return "(" if node.kind == "group" else ""


def _first(call: Node) -> Node:
    if not call.operands:
        raise _refusal(call, "Its first argument takes no keyword.")
    return call.operands[0]


def _count(values: Any) -> int:
    return len(values.codes if isinstance(values, Factor) else values)


def _below(code: Expression, count: int) -> Expression:
    """The code, or a gap if it is not among the first `count`."""
    return lookup(code, np.c_[0:count])


def _is_number(level: str) -> bool:
    try:
        float(level)
    except ValueError:
        return False
    return True


def _as_matrix(value: Any) -> Floats:
    return np.c_[value.matrix if isinstance(value, Expansion) else value].astype(np.float64)


def _unit(profile: dict[str, Any]) -> float:
    """An export takes dates in seconds, and times of day in nanoseconds."""
    if profile.get("is_time"):
        return NANOSECONDS_AN_HOUR
    return SECONDS_A_DAY if profile["kind"] == "days" else 1


def _refusal(node: Node, reason: str) -> InputError:
    return InputError(
        f"Cannot export {node}. {reason} Compute it as a column of the table, and fit again."
    )
