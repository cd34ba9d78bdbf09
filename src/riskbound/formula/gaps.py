"""Which gaps a formula keeps.

A gap drops its row, unless `is.na` deals with it wherever the column is used. Inside a variable it
does so as in R: `ifelse(is.na(x), 0, x)`. As a term it does so for the other variables: in
`x + is.na(x)`, x is 0 at a gap. The indicator absorbs that value, so no prediction depends on it.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from riskbound.formula.functions import CONSTANTS, evaluate, plain_name
from riskbound.formula.syntax import Node
from riskbound.formula.terms import Formula, count_columns
from riskbound.formula.values import Gappy

_RECODINGS = {"", "I", "!", "as.numeric", "factor", "as.factor", "C"}  # "" is a bracket.


class GapRules:
    def __init__(self, formula: Formula) -> None:
        self.indicators = {
            name: frozenset(_columns(node))
            for name, node in formula.variables.items()
            if _is_indicator(node)
        }
        flagged = frozenset().union(*self.indicators.values())
        predictors = [*formula.variables.values(), *formula.offsets]
        others = [*(count_columns(formula.outcome) or [formula.outcome]), *formula.strata]
        self._testing = [node for node in [*others, *predictors] if _tests_gaps(node)]
        plain = [node for node in predictors if not _tests_gaps(node)]
        dropping = {name for node in plain for name in _columns(node)} - flagged
        dropping |= {name for node in others if not _tests_gaps(node) for name in _columns(node)}
        # The columns whose gaps may stay, and the variables that are filled at the gaps of each.
        self.kept = {name for node in self._testing for name in _columns(node)} - dropping
        self.filled = {
            str(node): found for node in plain if (found := self.kept.intersection(_columns(node)))
        }
        if self.filled:
            self._require_indicators(formula)

    def applied(
        self, columns: Mapping[str, tuple[Any, ...]], states: dict[str, Any] | None = None
    ) -> dict[str, tuple[Any, ...]]:
        """Each column's value and gaps, as its value and the gaps that drop a row.

        `states` is what the formula has learnt, if it has been fitted.
        """
        result = dict(columns)
        if not any(columns[name][1].any() for name in self.kept & columns.keys()):
            return result
        values = {name: Gappy.of(value, gaps) for name, (value, gaps, *_) in columns.items()}
        lost = {name: np.zeros_like(gaps) for name, (_, gaps, *_) in columns.items()}
        weights = None if states is not None else np.ones(len(next(iter(lost.values()))))
        for node in self._testing:
            if not {*columns, *CONSTANTS}.issuperset(_columns(node)):
                continue  # The outcome, in a table to be predicted.
            if isinstance(value := evaluate(node, values, dict(states or {}), weights), Gappy):
                for name in lost.keys() & _columns(node):
                    lost[name] |= value.gaps
        for name in self.kept & columns.keys():
            _, gaps, *rest = columns[name]
            result[name] = values[name], gaps & lost[name], *rest
        return result

    def _require_indicators(self, formula: Formula) -> None:
        """Without them, the fit would depend on the arbitrary value that fills a gap."""
        terms = {frozenset(term) for term in formula.terms}
        nodes = {str(node): node for node in formula.offsets} | formula.variables
        for term in [*formula.terms, *([str(node)] for node in formula.offsets)]:
            for name in (name for name in term if name in self.filled):
                own = [key for key, found in self.indicators.items() if found == self.filled[name]]
                if any(frozenset(term) - {name} | {key} in terms for key in own):
                    continue
                lacking = [(own or [f"is.na({name})"])[0] if v == name else v for v in term]
                raise nodes[name].error(
                    f"To keep the rows in which {name} is missing, {':'.join(term)} needs the term "
                    f"{':'.join(lacking)} beside it. Add that, as (x + is.na(x)) * z does, or give "
                    "the gaps a value, as in ifelse(is.na(x), 0, x)."
                )


def outside_is_na(node: Node) -> Iterator[Node]:
    """The parts of a tree, but for those whose values matter only in being there or not."""
    if not _is_na(node):
        yield node
        for part in [*node.operands, *node.keywords.values()]:
            yield from outside_is_na(part)


def _columns(node: Node) -> list[str]:
    return [each.value for each in node.names()]


def _is_na(node: Node) -> bool:
    return node.kind == "call" and plain_name(node.value) == "is.na"


def _tests_gaps(node: Node) -> bool:
    return any(map(_is_na, node.walk()))


def _is_indicator(node: Node) -> bool:
    while node.operands and node.value in _RECODINGS:
        node = node.operands[0]
    return _is_na(node)
