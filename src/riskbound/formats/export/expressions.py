"""Arithmetic on one row of a table, written down instead of carried out.

An `Expression` stands for some float64 columns. Lowering a model builds expressions from others,
and each writer translates the few operations below. A gap (NaN, or NULL) passes through all but
`fill` and `missing`. An expression of one column stretches to the width of the other operands.

    input                       data: the `Input`. Text arrives as the code of its level, and words
                                as 1 or 0 for each n-gram.
    constant                    data: a value for each column
    lookup(code)                data: a table with a row for each code, and gaps beyond it
    piecewise(x)                data: the `Pieces`, which can write themselves out in the others
    take(x), join(x, …)         data of take: positions
    dot(x)                      data: a matrix
    sum(x, …), subtract, multiply, divide, power
    exp, log, sqrt, sigmoid, asinh, tanh, sin, cos, floor
    choose(a, b, yes, no)       data: how a must compare with b, "<", "<=" or "="
    fill(x, value), missing(x), finite(x)       finite turns infinity into a gap
    largest(x), first_largest(x)                the greatest column, and its position
    kernel_sums(x)              data: the `KernelSums`, which can write itself out in the above
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, Literal, TypeVar

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from riskbound.formats.export.levels import Spellings
from riskbound.runtime.arrays import Floats
from riskbound.tables.io.header import position_name

Node = TypeVar("Node")

_BY_LENGTH = "by length"


@dataclass(frozen=True, eq=False)
class Input:
    """A column of the user's table, or all the columns of a matrix."""

    name: str
    kind: Literal["number", "date", "text", "words", "matrix"]  # Dates count seconds from 1970.
    spellings: Spellings = field(default_factory=Spellings)
    width: int = 1
    # A number or date as the model reads it, where that takes more than a cast.
    read: Callable[[pl.Series], Floats] | None = None
    vocabulary: Any = None  # Of words.

    @property
    def is_text(self) -> bool:
        return self.kind in ("text", "words")

    @property
    def expression(self) -> "Expression":
        return Expression("input", self.width, data=self)

    @property
    def columns(self) -> list[str]:
        return list(map(position_name, range(self.width))) if self.kind == "matrix" else [self.name]


@dataclass(frozen=True, eq=False, repr=False)
class Expression:
    operation: str
    width: int
    operands: tuple["Expression", ...] = ()
    data: Any = None

    __array_ufunc__ = None  # So that `array * expr` is an expression, not an array of them.

    def __add__(self, other: "Operand") -> "Expression":
        return self if _is_all(other, 0) else apply("sum", self, other)

    def __sub__(self, other: "Operand") -> "Expression":
        return self if _is_all(other, 0) else apply("subtract", self, other)

    def __mul__(self, other: "Operand") -> "Expression":
        return self if _is_all(other, 1) else apply("multiply", self, other)

    def __truediv__(self, other: "Operand") -> "Expression":
        return self if _is_all(other, 1) else apply("divide", self, other)

    def __pow__(self, other: "Operand") -> "Expression":
        return self if _is_all(other, 1) else apply("power", self, other)

    __radd__, __rmul__ = __add__, __mul__

    def __rsub__(self, other: "Operand") -> "Expression":
        return apply("subtract", other, self)

    def __rtruediv__(self, other: "Operand") -> "Expression":
        return apply("divide", other, self)

    def __neg__(self) -> "Expression":
        return self * -1

    def __abs__(self) -> "Expression":
        return choose(self, "<", 0, -self, self)

    def __matmul__(self, matrix: Floats) -> "Expression":
        return Expression("dot", matrix.shape[1], (self,), np.asarray(matrix, dtype=np.float64))

    def take(self, columns: Any) -> "Expression":
        every = np.arange(self.width)
        positions = every[columns].ravel()
        if np.array_equal(positions, every):
            return self
        if self.operation == "join" and len(positions) == 1:  # The other parts may be vast.
            starts = np.cumsum([0, *(part.width for part in self.operands)])
            at = np.searchsorted(starts, positions[0], "right") - 1
            return self.operands[at].take(positions - starts[at])
        return Expression("take", len(positions), (self,), positions)

    def total(self) -> "Expression":
        return self @ np.ones((self.width, 1))

    def largest(self) -> "Expression":
        return Expression("largest", 1, (self,))

    def first_largest(self) -> "Expression":
        return Expression("first_largest", 1, (self,))


Operand = Expression | ArrayLike


@dataclass(frozen=True)
class Pieces:
    """Polynomials in x less the break at which their piece begins. The first begins at −∞."""

    breaks: Floats
    coefficients: Floats  # By piece, power and column. The first piece is a constant.

    def of(self, x: Expression) -> Expression:
        return Expression("piecewise", self.coefficients.shape[2], (x,), self)

    def written_out(self, x: Expression) -> Expression:
        piece = choose(self.breaks, "<=", x).total()
        offset = x - lookup(piece, np.r_[self.breaks[0], self.breaks][:, None])
        powers = [lookup(piece, each) for each in self.coefficients.transpose(1, 0, 2)]
        return reduce(lambda higher, own: higher * offset + own, powers[::-1])


def as_expression(value: Operand) -> Expression:
    if isinstance(value, Expression):
        return value
    values = np.asarray(value, dtype=np.float64).ravel()
    return Expression("constant", len(values), data=values)


def apply(operation: str, *operands: Operand, data: Any = None) -> Expression:
    """An operation that works column by column."""
    expressions = tuple(map(as_expression, operands))
    return Expression(operation, max(expr.width for expr in expressions), expressions, data)


def join(parts: Iterable[Operand]) -> Expression:
    expressions = [as_expression(part) for part in parts]
    flat = [each for b in expressions for each in (b.operands if b.operation == "join" else [b])]
    flat = [expr for expr in flat if expr.width]
    return (
        flat[0] if len(flat) == 1 else Expression("join", sum(b.width for b in flat), tuple(flat))
    )


def lookup(code: Expression, table: Floats) -> Expression:
    return Expression("lookup", table.shape[1], (code,), np.asarray(table, dtype=np.float64))


def choose(a: Operand, relation: str, b: Operand, yes: Operand = 1, no: Operand = 0) -> Expression:
    return apply("choose", a, b, yes, no, data=relation)


def at_least(x: Operand, low: Operand) -> Expression:
    return choose(x, "<", low, low, x)


def at_most(x: Operand, high: Operand) -> Expression:
    return choose(high, "<", x, high, x)


def clip(x: Expression, low: Operand, high: Operand) -> Expression:
    return at_most(at_least(x, low), high)


def sigmoid(x: Expression) -> Expression:
    return apply("sigmoid", x)


def softmax(x: Expression) -> Expression:
    odds = apply("exp", x - x.largest())
    return odds / odds.total()


def normalised(found: Expression, weights: Floats, length: float) -> Expression:
    """Indicators times their weights, scaled to this length unless all are 0."""
    norm = apply("sqrt", found @ np.square(weights / length)[:, None])
    weighted = apply("multiply", found, weights)
    return apply("divide", weighted, choose(norm, "=", 0, 1, norm), data=_BY_LENGTH)


def parts_of(x: Expression, weights: Floats) -> Iterable[tuple[Expression, Floats]]:
    """What x was joined from, each with its rows of the weights."""
    parts = x.operands if x.operation == "join" else (x,)
    return zip(
        parts, np.split(weights, np.cumsum([part.width for part in parts])[:-1]), strict=True
    )


def linear(x: Expression, weights: Floats, intercepts: Operand = 0) -> Expression:
    """x · weights + intercepts, where a category costs one look-up, not one for each level.

    So does a spline, and the n-grams of a text cost one division.
    """
    terms, rest, rest_shares = [], [], []
    for part, share in parts_of(x, weights):
        if part.operation == "lookup":
            terms.append(lookup(part.operands[0], part.data @ share))
        elif part.operation == "piecewise":
            terms.append(
                Pieces(part.data.breaks, part.data.coefficients @ share).of(*part.operands)
            )
        elif part.operation == "divide" and part.data == _BY_LENGTH:
            weighted, length = part.operands
            found, sizes = weighted.operands
            terms.append(found @ (sizes.data[:, None] * share) / length)
        else:
            rest.append(part.operands[0] if part.operation == "dot" else part)
            rest_shares.append(part.data @ share if part.operation == "dot" else share)
    products = [join(rest) @ np.vstack(rest_shares)] if rest else []
    return apply("sum", *[intercepts] * (not _is_all(intercepts, 0)), *products, *terms)


def in_order(results: Sequence[Node], operands: Callable[[Node], Sequence[Node]]) -> list[Node]:
    """All that the results are made of, each once, and after its operands."""
    done: dict[Node, None] = {}
    waiting = [(node, False) for node in reversed(results)]
    while waiting:  # The chain can be too long for recursion.
        node, is_ready = waiting.pop()
        if is_ready:
            done[node] = None
        elif node not in done:
            waiting += [(node, True), *((each, False) for each in reversed(operands(node)))]
    return list(done)


def subexpressions(*results: Expression) -> list[Expression]:
    return in_order(results, lambda expr: expr.operands)


def _is_all(value: Operand, number: float) -> bool:
    return not isinstance(value, Expression) and bool(np.all(np.asarray(value) == number))
