"""A formula's functions of numbers, as expressions. A constant argument is a plain value."""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from riskbound.formats.export.expressions import (
    Expression,
    Operand,
    apply,
    as_expression,
    at_least,
    at_most,
    choose,
    clip,
    join,
)
from riskbound.formula.values import Unusable
from riskbound.runtime.arrays import Floats


def orthogonal_polynomials(x: Expression, state: dict[str, float], degree: int) -> Expression:
    """The recurrence of `poly`, with the centres and lengths that it learnt."""
    x, length = x - state["mean"], state["length 0"]
    columns: list[Any] = [0.0, 1 / length]
    for k in range(1, degree + 1):
        new = (x - state[f"centre {k}"]) * columns[-1] - length * columns[-2]
        length = state[f"length {k}"]
        columns.append(new / length)
    return join(columns[2:])


def piecewise(
    x: Expression, function: Callable[[Floats], Floats], edges: Floats, degrees: Sequence[int]
) -> Expression:
    """A continuous function that is a polynomial between edges. The outer pieces go on.

    It is its value at the first edge, plus its rise over the part of each piece that x has passed.
    """
    powers, coefficients = [], []
    for at, degree in enumerate(degrees):
        low, high, exponents = edges[at], edges[at + 1], np.arange(1.0, degree + 1)
        within = at_least(x, low) if at else x
        within = at_most(within, high) if at < len(degrees) - 1 else within
        powers.append(((within - low) / (high - low)) ** exponents)
        points = low + (high - low) * np.sin(np.pi / 2 * exponents / degree) ** 2  # Chebyshev's.
        system = ((points - low) / (high - low))[:, None] ** exponents
        coefficients.append(np.linalg.solve(system, function(points) - function(edges[[at]])))
    return join(powers) @ np.vstack(coefficients) + function(edges[:1])


def _floor(x: Operand) -> Expression:
    return apply("floor", x)


def _log(x: Operand, base: Operand = math.e) -> Expression:
    if isinstance(base, Expression):
        return apply("log", x) / apply("log", base)
    return apply("log", x) / np.log(base)


def _exact_log(base: float, x: Expression) -> Expression:
    """ln 1000 / ln 10 falls short of 3, which floor() would make much of."""
    whole = _floor(_log(x, base) + 0.5)
    return choose(x, "=", apply("power", base, whole), whole, _log(x, base))


def _round(x: Expression, digits: float = 0) -> Expression:
    """Halves go to the even neighbour."""
    unit = 10.0 ** abs(digits)
    scaled = x * unit if digits >= 0 else x / unit
    nearest = _floor(scaled + 0.5)
    nearest = choose(nearest - scaled, "=", 0.5, 2 * _floor(nearest / 2), nearest)
    return nearest / unit if digits >= 0 else nearest * unit


def _quotient(x: Operand, y: Operand) -> Expression:
    if not isinstance(y, float | int) or y % 1:  # 1 / 0.1 is 10, but 1 %/% 0.1 is 9.
        raise Unusable("Only a whole number can be exported as the divisor.")
    return _floor(as_expression(x) / y)


def _is_true(x: Operand) -> Expression:
    return choose(x, "=", 0, 0, 1)


def connective(decisive: bool, x: Operand, y: Operand) -> Expression:
    """| if a truth is decisive, and otherwise &. One side decides even if the other is a gap."""
    deciding = [apply("fill", choose(_is_true(each), "=", decisive), 0) for each in (x, y)]
    undecided = TESTS["|" if decisive else "&"](x, y)
    return choose(deciding[0] + deciding[1], "=", 0, undecided, decisive)


def _is_in(x: Operand, values: Any) -> Expression:
    return choose(x, "=", np.unique(np.asarray(values, dtype=np.float64))).total()


# These give truths.
TESTS: dict[str, Callable[..., Expression]] = {
    "<": lambda x, y: choose(x, "<", y),
    "<=": lambda x, y: choose(x, "<=", y),
    ">": lambda x, y: choose(y, "<", x),
    ">=": lambda x, y: choose(y, "<=", x),
    "==": lambda x, y: choose(x, "=", y),
    "!=": lambda x, y: choose(x, "=", y, 0, 1),
    "!": lambda x: choose(x, "=", 0),
    "&": lambda x, y: _is_true(x) * _is_true(y),
    "|": lambda x, y: _is_true(_is_true(x) + _is_true(y)),
    "%in%": _is_in,
    "is.na": lambda x: apply("missing", apply("finite", x)),
}
ROW_WISE: dict[str, Callable[..., Expression]] = {
    **TESTS,
    **{name: partial(apply, name) for name in ["exp", "sqrt", "floor", "sin", "cos", "tanh"]},
    **dict.fromkeys(["I", "(", "as.numeric"], lambda x: x),
    **dict.fromkeys(["^", "power"], partial(apply, "power")),
    "+": lambda x, y=0: x + y,
    "-": lambda x, y=None: -x if y is None else x - y,
    "*": lambda x, y: x * y,
    "/": lambda x, y: x / y,
    "%/%": _quotient,
    "%%": lambda x, y: x - _quotient(x, y) * y,
    "abs": abs,
    "sign": lambda x: choose(0, "<", x) - choose(x, "<", 0),
    "square": lambda x: x * x,
    "log": _log,
    "log2": partial(_exact_log, 2.0),
    "log10": partial(_exact_log, 10.0),
    "log1p": lambda x: _log(1 + x),
    "expm1": lambda x: apply("exp", x) - 1,
    "tan": lambda x: apply("sin", x) / apply("cos", x),
    "ceiling": lambda x: -_floor(-x),
    "round": _round,
    "pmin": lambda x, *others: reduce(at_most, others, x),
    "pmax": lambda x, *others: reduce(at_least, others, x),
    "clip": lambda x, a_min, a_max: clip(x, a_min, a_max),
    "ifelse": lambda test, yes, no: choose(test, "=", 0, no, yes),
}
