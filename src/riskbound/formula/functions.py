"""The allow-list: all that a formula can do. Each entry works row by row, or from its memory."""

import inspect
import math
import re
from collections.abc import Callable, Mapping
from difflib import get_close_matches
from functools import partial, reduce
from itertools import chain, pairwise
from typing import Any

import numpy as np

from riskbound.formula import expansions, python_spellings
from riskbound.formula.syntax import Node
from riskbound.formula.values import (
    Factor,
    Gappy,
    Memory,
    Unusable,
    column,
    level_name,
    numbers,
    split_gaps,
    take,
    whole,
)
from riskbound.runtime.arrays import Floats
from riskbound.runtime.notices import listed
from riskbound.tables.parsing.matching import match_levels

MAX_PARTS = 200  # Of one variable's tree, which is evaluated by recursion.
CONSTANTS = {"pi": np.pi, "Inf": np.inf, "T": True, "F": False}  # Unless a column has the name.
CONSTANTS |= {"np.pi": np.pi, "np.inf": np.inf, "np.e": np.e}


def _unary(function: Any) -> Callable[[Any], Any]:
    return lambda x: function(numbers(x))


def _binary(function: Any) -> Callable[[Any, Any], Any]:
    return lambda x, y: function(numbers(x), numbers(y))


def _comparison(function: Any) -> Callable[[Any, Any], Any]:
    return lambda x, y: function(_comparable(x), _comparable(y))


def _comparable(value: Any) -> Any:
    """NaN would compare as false, and so vanish from the result."""
    if np.isnan(value := numbers(value)).any():
        raise Unusable("One side of this comparison is not a number in some rows.")
    return value


def _is_in(memory: Memory, x: Any, values: Any) -> Any:
    values = _constants(values)
    if not isinstance(x, Factor):
        return np.isin(numbers(x), [numbers(value) for value in values])
    if memory.weights is not None:  # A misspelt level would be false in every row.
        return np.isin(x.codes, [x.position(value) for value in values])
    return np.isin(x.codes, [at for at in match_levels(values, x.levels) if at >= 0])


def _equal(memory: Memory, x: Any, y: Any) -> Any:
    if isinstance(x, Factor) and isinstance(y, Factor):
        return np.array(x.levels, object)[x.codes] == np.array(y.levels, object)[y.codes]
    if isinstance(x, Factor) or isinstance(y, Factor):
        return _is_in(memory, *((x, y) if isinstance(x, Factor) else (y, x)))
    return _comparable(x) == _comparable(y)


def _factor(memory: Memory, x: Any, levels: Any = None, labels: Any = None) -> Factor:
    if labels is None:
        return _with_levels(x, levels)
    factor = Factor.of(x)
    if levels is None:
        levels = memory.recall("levels", lambda _: factor.without_unused().levels)
    names = _as_names(levels)
    return _labelled(
        factor.recoded(names, match_levels(map(level_name, factor.levels), names)), labels
    )


def _constants(values: Any) -> list[Any]:
    if isinstance(values, Factor | np.ndarray):
        raise Unusable('Constants are needed here, as in c("a", "b").')
    return values if isinstance(values, list) else [values]


def _as_names(constants: Any) -> list[str]:
    return list(map(level_name, _constants(constants)))


def _labelled(factor: Factor, labels: Any) -> Factor:
    """Levels that are given the same label become one."""
    names = _as_names(labels)
    if len(names) != len(factor.levels):
        raise Unusable(f"labels must name each level, in this order: {listed(factor.levels, 10)}.")
    distinct = list(dict.fromkeys(names))
    return factor.recoded(distinct, map(distinct.index, names))


def _with_levels(x: Any, levels: Any) -> Factor:
    factor = Factor.of(x)
    if levels is None:
        return factor
    positions = match_levels(_as_names(levels), map(level_name, factor.levels))
    return factor.reordered([at for at in dict.fromkeys(positions) if at >= 0])


def _with_contrasts(memory: Memory, x: Any, contrast: Any = None, levels: Any = None) -> Factor:
    if not isinstance(contrast, python_spellings.Treatment | None):
        raise Unusable("To choose the reference level, write C(x, Treatment('level')).")
    factor = _with_levels(x, levels)
    return factor if contrast is None or memory.weights is None else contrast.applied(factor)


def _relevel(memory: Memory, x: Any, ref: Any) -> Factor:
    factor = Factor.of(x)
    return factor if memory.weights is None else factor.with_reference(factor.position(ref))


def _cut(x: Any, breaks: Any, right: Any = True, *, labels: Any = None) -> Factor:
    if not isinstance(breaks, list) or len(breaks) < 3 or not np.all(np.diff(numbers(breaks)) > 0):
        raise Unusable("breaks must be three or more rising numbers, as in c(0, 40, 65, Inf).")
    pattern = "({},{}]" if right else "[{},{})"
    ends = [f"{end:.15g}".replace("inf", "Inf") for end in breaks]
    codes = np.searchsorted(breaks, column(x), side="left" if right else "right") - 1
    codes[codes == len(breaks) - 1] = -1
    factor = Factor([pattern.format(*pair) for pair in pairwise(ends)], codes)
    return factor if labels is None else _labelled(factor, labels)


def _is_na(x: Any) -> Any:
    x, gaps = split_gaps(x)
    if isinstance(x, Factor):
        return x.codes < 0
    return gaps | ~np.isfinite(column(x))  # SQL cannot tell ln 0 from a gap.


def _if_else(test: Any, yes: Any, no: Any) -> Any:
    (test, undecided), (yes, yes_gaps), (no, no_gaps) = map(split_gaps, (test, yes, no))
    if isinstance(yes, str | Factor) and isinstance(no, str | Factor):
        value = _choose_level(column(test), yes, no)
    else:
        value = np.where(numbers(test), numbers(yes), numbers(no))
    gaps = undecided | np.where(numbers(test), yes_gaps, no_gaps)
    return Gappy.around(take(value, ~gaps), gaps) if gaps.any() else value


def _choose_level(test: Floats, *branches: str | Factor) -> Factor:
    """Levels are sorted, as R's text is, unless a branch has an order of its own."""
    factors = [Factor([b], np.zeros(1, int)) if isinstance(b, str) else b for b in branches]
    names = [list(map(level_name, factor.levels)) for factor in factors]
    levels = list(dict.fromkeys(chain(*sorted(names, key=len, reverse=True))))
    if all(own == sorted(own, key=str.casefold) for own in names):
        levels.sort(key=str.casefold)
    places = {level: at for at, level in enumerate(levels)}
    yes, no = (
        factor.recoded(levels, map(places.__getitem__, own)).codes
        for factor, own in zip(factors, names, strict=True)
    )
    return Factor(levels, np.where(test, yes, no))


def _connective(decisive: bool, x: Any, y: Any) -> Any:
    """As in R, FALSE & NA is FALSE, and TRUE | NA is TRUE."""
    (x, x_gaps), (y, y_gaps) = split_gaps(x), split_gaps(y)
    x_decides, y_decides = ((numbers(each) != 0) == decisive for each in (x, y))
    decided = (x_decides & ~x_gaps) | (y_decides & ~y_gaps)
    return Gappy.of(decided == decisive, (x_gaps | y_gaps) & ~decided)


def _combine(*values: Any) -> list[Any]:
    if any(isinstance(value, Factor | Gappy | np.ndarray) for value in values):
        raise Unusable("c() takes only constants.")
    return list(values)


_ROW_WISE = ["abs", "exp", "expm1", "log2", "log10", "log1p", "sqrt", "sign", "floor"]
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: _unary(getattr(np, name)) for name in [*_ROW_WISE, "sin", "cos", "tan", "tanh"]},
    "I": lambda x: x,
    "c": _combine,
    "log": lambda x, base=math.e: np.log(numbers(x)) / np.log(numbers(base)),
    "ceiling": _unary(np.ceil),
    "round": lambda x, digits=0: np.round(numbers(x), whole(digits, "digits", -15, 15)),
    "pmin": lambda x, *others: reduce(np.minimum, map(numbers, others), numbers(x)),
    "pmax": lambda x, *others: reduce(np.maximum, map(numbers, others), numbers(x)),
    "ifelse": _if_else,
    "is.na": _is_na,
    "as.numeric": lambda x: numbers(x),
    "factor": _factor,
    "as.factor": _factor,
    "C": _with_contrasts,
    "relevel": _relevel,
    "cut": _cut,
    **{f.__name__: f for f in (expansions.mean, expansions.median, expansions.sd)},
    **{f.__name__: f for f in (expansions.scale, expansions.poly, expansions.bs, expansions.ns)},
}
_ALL_FUNCTIONS = FUNCTIONS | python_spellings.FUNCTIONS
_OPERATORS: dict[str, Callable[..., Any]] = {
    "+": lambda x, y=0: numbers(x) + numbers(y),
    "-": lambda x, y=None: -numbers(x) if y is None else numbers(x) - numbers(y),
    "*": _binary(np.multiply),
    "/": _binary(np.divide),
    "^": _binary(np.power),
    "%%": _binary(np.mod),
    "%/%": _binary(np.floor_divide),
    "<": _comparison(np.less),
    "<=": _comparison(np.less_equal),
    ">": _comparison(np.greater),
    ">=": _comparison(np.greater_equal),
    "&": partial(_connective, False),
    "|": partial(_connective, True),
    "!": _unary(np.logical_not),
    "==": _equal,
    "!=": lambda memory, x, y: np.logical_not(_equal(memory, x, y)),
    "%in%": _is_in,
}
_SEE_GAPS = {"is.na", "ifelse", "&", "|", "c"}  # The others are given only the rows without one.
# These make steps, so a column that goes through them has no slope.
STEPS = {"floor", "ceiling", "round", "sign", "cut", "factor", "as.factor", "C", "relevel", "%/%"}
STEPS |= {"<", "<=", ">", ">=", "==", "!=", "%in%", "&", "|", "!", "%%"}
_ADVICE = {
    "offset": "offset() must be added to the other terms, on its own.",
    "cbind": "cbind() must be the whole outcome, as in cbind(events, failures) ~ x.",
    "strata": "strata() must be added to the other terms, on its own. To let an effect depend on "
    "a matching column, write x + x:age + strata(id).",
    **dict.fromkeys(["addNA", "isna", "isnull", "pd.isna", "pd.isnull"], "Use is.na(x)."),
    "rcs": "For a restricted cubic spline, use ns(x, df).",
    "s": "For a spline, use ns(x, df).",
    **python_spellings.ADVICE,
}


def plain_name(function: str) -> str:
    """The name that a function has in the tables above, however the formula spells it."""
    name = re.sub(r"^(np|numpy)\.", "", function)
    return python_spellings.RENAMED.get(name, name)


def check_allowed(tree: Node) -> None:
    for count, node in enumerate(tree.walk()):
        if count > MAX_PARTS:
            raise tree.error("This term is too long. Compute it as a column of the table.")
        if node.kind in {"call", "operator"}:
            function = _function(node)
            try:
                _bind(function, None, node.operands, node.keywords)
            except TypeError as error:
                takes = ", ".join(inspect.signature(function).parameters).removeprefix("memory, ")
                takes = takes.replace("Boundary_", "Boundary.").replace("na_rm", "na.rm")
                raise node.error(f"{node.value}(): {error}. It takes {takes}.") from None


def evaluate(
    node: Node, columns: Mapping[str, Any], states: dict[str, Any], weights: Floats | None
) -> Any:
    """With `weights`, these are the training rows, and what is learnt is put in `states`."""
    if node.kind == "constant":
        return node.value
    if node.kind == "name":
        return columns[node.value] if node.value in columns else CONSTANTS[node.value]
    operands = [evaluate(each, columns, states, weights) for each in node.operands]
    if node.kind == "group":
        return operands[0]
    keywords = {
        key: evaluate(each, columns, states, weights) for key, each in node.keywords.items()
    }
    if node.kind == "operator" and any(
        isinstance(each, list) for each in operands[: 1 if node.value == "%in%" else 2]
    ):
        raise node.error("c() cannot be used here. To compare with several values, use %in%.")
    gaps = [each.gaps for each in [*operands, *keywords.values()] if isinstance(each, Gappy)]
    if not gaps or plain_name(node.value) in _SEE_GAPS:
        return _call(node, operands, keywords, states, weights)
    rows = ~np.any(gaps, axis=0)
    if weights is not None and not rows.any():
        raise node.error("This is missing in every row that is used.")
    operands = [take(each, rows) for each in operands]
    keywords = {key: take(each, rows) for key, each in keywords.items()}
    return Gappy.around(_call(node, operands, keywords, states, take(weights, rows)), ~rows)


def _call(
    node: Node,
    operands: list[Any],
    keywords: dict[str, Any],
    states: dict[str, Any],
    weights: Floats | None,
) -> Any:
    function, memory = _function(node), Memory(states.get(str(node), {}), weights)
    arguments = _bind(function, memory, operands, keywords)
    try:
        with np.errstate(all="ignore"):  # What is not finite is reported with its row.
            value = function(*arguments.args, **arguments.kwargs)
    except Unusable as error:
        raise node.error(str(error)) from None
    except (TypeError, ValueError):
        raise node.error(f"{node.value}() cannot take these arguments.") from None
    if memory.state:
        states[str(node)] = memory.state
    return value.item() if isinstance(value, np.ndarray | np.generic) and not value.ndim else value


def _function(node: Node) -> Callable[..., Any]:
    if node.kind == "operator":
        if node.value not in _OPERATORS:
            raise node.error("Inside a function, multiply with '*' and list values with c().")
        return _OPERATORS[node.value]
    if function := _ALL_FUNCTIONS.get(plain_name(node.value)):
        return function
    owner, _, method = node.value.rpartition(".")
    if owner and method in _ALL_FUNCTIONS and node.value not in _ADVICE:
        whose = "..." if node.operands else owner
        raise node.error(f"A formula cannot call {node.value}() here. Write {method}({whose}).")
    close = get_close_matches(node.value, _ALL_FUNCTIONS, n=1)
    advice = (
        f"Did you mean {close[0]}()?" if close else f"The functions are {', '.join(FUNCTIONS)}."
    )
    raise node.error(
        f"A formula cannot call {node.value}() here. {_ADVICE.get(node.value, advice)}"
    )


def _bind(
    function: Callable[..., Any], memory: Memory | None, operands: Any, keywords: Mapping[str, Any]
) -> inspect.BoundArguments:
    signature = inspect.signature(function)
    first = [memory] if "memory" in signature.parameters else []
    return signature.bind(
        *first, *operands, **{k.replace(".", "_"): v for k, v in keywords.items()}
    )
