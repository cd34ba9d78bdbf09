"""PostgreSQL ends a query at a product that underflows, so tiny factors are rounded to 0 first.

(x + s) − s is x itself unless x is nearly as small as s, and it is either 0 or at least s · 2⁻⁵⁴.
A term needs no such guard if its floor, the least size that it can have besides 0, is high enough.
"""

import math

import numpy as np

from riskbound.formats.export.expressions import Expression
from riskbound.formats.export.sql.dialects import Dialect
from riskbound.formats.export.sql.terms import Term, term
from riskbound.runtime.arrays import Floats

LEAST_PRODUCT = 1e-300
LEAST_FACTOR = math.sqrt(LEAST_PRODUCT)
_LAST_BIT = 2.0**-54
_LEAST_EXPONENTIAL = math.exp(-301)  # The query cuts exp() off at −300.


class Floors:
    def __init__(self, dialect: Dialect, constants: dict[Term, float]) -> None:
        self._dialect, self._constants = dialect, constants
        self._floors: dict[Term, float] = {}

    def of(self, x: Term) -> float:
        if x in self._constants:
            return abs(self._constants[x]) or math.inf
        return self._floors.get(x, 0.0)

    def at_least(self, x: Term, floor: float) -> Term:
        """x, but 0 where it is far smaller than the floor."""
        if not self._dialect.stops_at_underflow or self.of(x) >= floor:
            return x
        shift = 10.0 ** math.ceil(math.log10(floor / _LAST_BIT))
        guarded = term("({0} + {1} - {1})", x, self._dialect.literal(shift))
        self._floors[guarded] = shift * _LAST_BIT
        return guarded

    def times(self, x: Term, size: float) -> Term:
        """x, made safe to multiply by any number of this size or more."""
        return x if size >= 1 else self.at_least(x, LEAST_PRODUCT / size)

    def product(self, a: Term, b: Term, template: str) -> Term:
        a, b = (b, a) if b in self._constants else (a, b)
        a = a if a in self._constants else self.at_least(a, LEAST_FACTOR)
        product = term(template, a, b := self.times(b, self.of(a) or 1))
        self._floors[product] = min(self.of(a), 1) * min(self.of(b), 1)
        return product

    def note_whole(self, terms: list[Term]) -> None:
        self._floors |= dict.fromkeys(terms, 1.0)

    def note(self, expr: Expression, results: list[Term], operands: list[list[Term]]) -> None:
        """Find the floors of the operations that encoders use. Any other's is 0."""
        for at, result in enumerate(results):
            if result not in self._floors and expr.operation in _KNOWN:
                own = [each[at if len(each) > 1 else 0] for each in operands]
                self._floors[result] = self._floor(expr, at, own)

    def _floor(self, expr: Expression, column: int, operands: list[Term]) -> float:
        constant = abs(self._constants.get(operands[-1], 0))
        match expr.operation:
            case "subtract":
                return constant * _LAST_BIT
            case "divide":
                return self.of(operands[0]) / constant if constant else 0.0
            case "lookup":
                return _least(expr.data[:, column])
        return 1.0 if expr.operation == "missing" else _LEAST_EXPONENTIAL


_KNOWN = {"subtract", "divide", "lookup", "missing", "exp", "sigmoid"}


def _least(values: Floats) -> float:
    return float(np.abs(values).min(where=np.abs(values) > 0, initial=1.0))
