"""The terms that a formula stands for (Wilkinson and Rogers, 1973), in R's order.

A variable is a column or a call, and is known by how R would write it. A term is a set of them.
"""

from collections.abc import Sequence
from dataclasses import replace

from riskbound.formula.functions import check_allowed
from riskbound.formula.syntax import Node, parse

MAX_TERMS = 5000

Product = frozenset[str]
_INTERCEPT: Product = frozenset()


class Formula:
    """A formula that has passed the allow-list. `dot` lists the columns that "." may stand for."""

    def __init__(self, text: str, dot: Sequence[str]) -> None:
        self.outcome, right = parse(text)
        for part in count_columns(self.outcome) or [self.outcome]:
            check_allowed(part)
        if (self.outcome.kind, self.outcome.value) == ("operator", "+"):
            raise self.outcome.error(  # statsmodels reads it as events + failures, and R as a sum.
                "For counts, write cbind(events, failures). For a sum, use I()."
            )
        in_outcome = {node.value for node in self.outcome.names()}
        matching = {
            name.value for node in right.walk() if _is_strata(node) for name in node.names()
        }
        self._dot = [name for name in dot if name not in in_outcome | matching]
        self.dot: list[str] = []  # What it did stand for.
        self.intercept = True
        self.offsets: list[Node] = []
        self.strata: list[Node] = []  # The columns that the rows of a matched set share.
        self.mentioned: dict[str, Node] = {}  # Even those that "-" removes.

        products = [product for product in self._sum(right, top=True) if product]
        order = {name: at for at, name in enumerate(self.mentioned)}
        self.terms = [sorted(each, key=order.__getitem__) for each in sorted(products, key=len)]
        used = {name for term in self.terms for name in term}
        self.variables = {name: node for name, node in self.mentioned.items() if name in used}
        if str(self.outcome) in self.variables:
            raise self.variables[str(self.outcome)].error("The outcome cannot predict itself.")
        self.intercept &= not self.strata
        if not self.terms and not self.intercept:
            raise right.error("The model has no terms and no intercept.")

    def needs_every_level(self, position: int, variable: str) -> bool:
        """Whether no earlier term stands in for the reference level of a term's variable."""
        rest = set(self.terms[position]) - {variable}
        return bool(rest) and not any(rest <= set(term) for term in self.terms[:position])

    def _sum(self, node: Node, top: bool = False) -> list[Product]:
        parts = []  # A long sum is a deep tree, so it is not walked by recursion.
        while node.kind == "operator" and node.value in "+-":
            parts.append((node.value, node.operands[-1]))
            if len(node.operands) == 1:
                break
            node = node.operands[0]
        else:
            parts.append(("+", node))

        products: dict[Product, None] = {}
        for sign, part in reversed(parts):
            if top and part.kind == "constant" and part.value in (0, 1):
                self.intercept = (sign == "+") == (part.value == 1)
            elif top and sign == "+" and (part.kind, part.value) == ("call", "offset"):
                self._add_offset(part)
            elif top and sign == "+" and _is_strata(part):
                self._add_strata(part)
            elif sign == "+":
                products |= dict.fromkeys(self._products(part))
            else:
                for product in self._products(part):
                    products.pop(product, None)
        return list(products)

    def _products(self, node: Node) -> list[Product]:
        if node.kind == "group":
            return self._sum(node.operands[0])
        if (node.kind, node.value) == ("name", "."):
            self.dot = self._dot
            return [self._variable(replace(node, value=name)) for name in self.dot]
        if node.kind in {"name", "call"}:
            return [self._variable(node)]
        if node.kind == "constant":
            raise node.error(
                "A constant is not a term. Do arithmetic inside I(), and put a column's name in "
                "`backticks`, not quotes."
            )
        if node.value in "+-":
            return self._sum(node)
        if node.value not in {":", "*", "/", "%in%", "^"}:
            hint = " Random effects are not supported; see cluster." if node.value == "|" else ""
            raise node.error(f"'{node.value}' does not combine terms. Put it inside I().{hint}")
        left = self._products(node.operands[0])
        if node.value == "^":
            return self._power(node, left)
        right = self._products(node.operands[1])
        match node.value:
            case ":":
                return _crossed(node, left, right)
            case "*":
                return left + right + _crossed(node, left, right)
            case "/":
                return left + _crossed(node, [_INTERCEPT.union(*left)], right)
        return _crossed(node, left, [_INTERCEPT.union(*right)])

    def _power(self, node: Node, base: list[Product]) -> list[Product]:
        power = node.operands[1].value
        if not isinstance(power, float) or power < 1 or power % 1:
            raise node.operands[1].error("The order of interactions must be 1, 2, 3 or so on.")
        if len(base) == 1 and power > 1:  # R would drop the power without a word.
            raise node.error(f"Outside I(), '^' makes interactions. For a power, write I({node}).")
        products = base
        for _ in range(min(int(power), len(base)) - 1):
            products = _crossed(node, base, products)
        return products

    def _variable(self, node: Node) -> Product:
        check_allowed(node)
        self.mentioned.setdefault(str(node), node)
        return frozenset([str(node)])

    def _add_offset(self, node: Node) -> None:
        if len(node.operands) != 1 or node.keywords:
            raise node.error("offset() takes one argument.")
        check_allowed(node.operands[0])
        self.offsets.append(node.operands[0])

    def _add_strata(self, node: Node) -> None:
        if not node.operands or node.keywords or any(each.kind != "name" for each in node.operands):
            raise node.error("strata() takes the names of columns, as in strata(id).")
        self.strata += node.operands


def count_columns(outcome: Node) -> list[Node]:
    """The parts of cbind(events, failures). Any other outcome has none."""
    if (outcome.kind, outcome.value) != ("call", "cbind"):
        return []
    if len(parts := [*outcome.operands, *outcome.keywords.values()]) < 2:
        raise outcome.error("cbind() takes a count for each outcome: cbind(events, failures).")
    return parts


def _is_strata(node: Node) -> bool:
    return (node.kind, node.value) == ("call", "strata")


def _crossed(node: Node, left: list[Product], right: list[Product]) -> list[Product]:
    products: dict[Product, None] = {}
    for one in left:
        products |= dict.fromkeys(one | other for other in right)
        if len(products) > MAX_TERMS:
            raise node.error(f"This makes more than {MAX_TERMS:,} terms.")
    return list(products)
