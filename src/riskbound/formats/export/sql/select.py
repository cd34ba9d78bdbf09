"""A plan as one SELECT. Each column of an expression becomes a scalar expression.

PostgreSQL ends the whole query at a logarithm of 0, a division by 0, an exp() or a power that
overflows, or any result that underflows, so each is guarded and gives NULL or 0 for its own row.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from riskbound.formats.export.expressions import Expression, Input, subexpressions
from riskbound.formats.export.levels import BLANKS, by_code
from riskbound.formats.export.plan import KernelSums, Plan
from riskbound.formats.export.sql.dialects import DIALECTS, Dialect, quoted
from riskbound.formats.export.sql.terms import Term, query, term
from riskbound.formats.export.sql.underflow import LEAST_FACTOR, LEAST_PRODUCT, Floors
from riskbound.runtime.arrays import Floats
from riskbound.runtime.errors import InputError
from riskbound.runtime.notices import listed, notify
from riskbound.runtime.version import __version__

_MOST_TERMS = 200_000  # Several megabytes of SQL, which an engine takes seconds to plan.
_CHAIN = 50  # Terms in one run of additions. SQLite and DuckDB allow a depth of 1,000.
_SOURCE = "source"  # Unqualified, a quoted name that SQLite cannot find is taken for text.

_TEMPLATES = {
    "subtract": "({0} - {1})",
    "divide": "({0} / NULLIF({1}, 0))",
    "power": "CASE WHEN {0} = 0 AND {1} < 0 OR {0} < 0 AND {1} <> floor({1}) THEN NULL "
    "WHEN {0} = 0 THEN power({0}, {1}) WHEN {1} * ln(abs({0})) < -690 THEN 0 "
    "WHEN {1} * ln(abs({0})) < 709 THEN power({0}, {1}) END",
    # Cut off far above the least float, so that multiplying the result cannot underflow either.
    "exp": "CASE WHEN {0} < -300 THEN 0 WHEN {0} < 709 THEN exp({0}) END",
    "sigmoid": "CASE WHEN {0} < -300 THEN 0 WHEN {0} > 300 THEN 1 ELSE 1 / (1 + exp(0 - {0})) END",
    "log": "CASE WHEN {0} > 0 THEN ln({0}) END",
    "sqrt": "CASE WHEN {0} >= 0 THEN sqrt({0}) END",
    "fill": "COALESCE({0}, {1})",
    **{name: name + "({0})" for name in ["asinh", "tanh", "sin", "cos", "floor"]},
}
_OPPOSITES = {"<": ">=", "<=": ">", "=": "<>"}


@dataclass(frozen=True)
class Target:
    """Where the query will run."""

    dialect: str = "sqlite"
    table: str = "data"
    keep: Sequence[str] = ()

    def __post_init__(self) -> None:
        if (name := self.dialect) not in DIALECTS:
            raise InputError(f"There is no dialect {name!r}. The dialects are {listed(DIALECTS)}.")

    @property
    def table_parts(self) -> list[str]:
        return [quoted(part) for part in self.table.split(".")]


def write_sql(plan: Plan, target: Target) -> str:
    if isinstance(plan.decision.scorer, KernelSums):
        raise InputError(
            f"SQL is for linear models, and this SVM has the {plan.decision.scorer.kernel.name} "
            "kernel. Export it to ONNX, or fit a linear model with --model logistic."
        )
    dialect, prediction, evidence = DIALECTS[target.dialect], plan.prediction, plan.evidence
    dialect.require_distinct(plan.input_columns)
    terms = _Terms(dialect)
    points = {} if plan.decision.points is None else {"points": plan.decision.points}
    members = [] if plan.decision.members is None else [plan.decision.members]
    reasons = (
        dict(zip(plan.reasons.headings, plan.reasons.positions(), strict=True))
        if plan.reasons
        else {}
    )
    terms.add(
        prediction, *evidence[1:] if evidence else (), *points.values(), *members, *reasons.values()
    )

    values = terms.of[prediction]
    if plan.labels is not None:
        values = [_case(values[0], dict(enumerate(map(terms.label, plan.labels))))]
    values += terms.of[evidence[1]] if evidence else []
    wholes = (whole for each in [*points.values(), *members] for whole in terms.of[each])
    values += [term("CAST({0} AS BIGINT)", each) for each in wholes]
    columns = dict(enumerate(map(dialect.string, plan.reasons.names if plan.reasons else [])))
    values += [_case(terms.of[each][0], columns) for each in reasons.values()]
    in_set = dialect.told_apart([f"in_{name}" for name in plan.names]) if members else []
    names = [*_output_names(plan, dialect), *points, *in_set, *reasons]
    if clash := [name for name in target.keep if name in names]:
        raise InputError(f"Cannot keep {clash[0]!r}: the output has a column of that name.")
    dialect.require_distinct([*target.keep, *names], "Keep the column under another name.")
    kept = [(term("{0}", _column(name), hint=name), name) for name in dict.fromkeys(target.keep)]
    results = [(each, quoted(name)) for each, name in [*kept, *zip(values, names, strict=True)]]
    select = query(results, f"{'.'.join(target.table_parts)} AS {_SOURCE}", dialect)
    return (
        f"-- A model's predictions, for {dialect.title}. From riskbound {__version__}.\n{select}\n"
    )


def _output_names(plan: Plan, dialect: Dialect) -> list[str]:
    if plan.evidence is None:
        width = plan.prediction.width
        return ["prediction"] if width == 1 else [f"prediction_{k + 1}" for k in range(width)]
    kind, expr = plan.evidence
    prefix = "p" if kind == "probabilities" else "score"
    by_class = [f"{prefix}_{name}" for name in plan.names]
    if expr.width == 1:
        return ["prediction", prefix]
    if (names := dialect.told_apart(by_class)) != by_class:
        renamed = [name for name in names if name not in by_class]
        notify(
            f"{dialect.title} would take the columns of some classes for one, so they are named "
            f"{listed(renamed)}."
        )
    return ["prediction", *names]


def _column(name: str) -> str:
    return f"{_SOURCE}.{quoted(name)}"


def _case(code: Term, results: dict[int, str]) -> Term:
    space = " " if len(results) <= 2 else "\n      "
    cases = "".join(f"{space}WHEN {at} THEN {result}" for at, result in results.items())
    return term("CASE {0}{1} END", code, cases or " WHEN -1 THEN 0")


def _size(expr: Expression) -> int:
    if expr.operation == "piecewise":
        return int(np.count_nonzero(expr.data.coefficients))
    return int(np.count_nonzero(expr.data)) if expr.operation in {"dot", "lookup"} else expr.width


class _Terms:
    def __init__(self, dialect: Dialect) -> None:
        self._dialect = dialect
        self.of: dict[Expression, list[Term]] = {}
        self._values: dict[Term, float] = {}  # Of those that are constants.
        self._floors = Floors(dialect, self._values)

    def add(self, *results: Expression) -> None:
        expressions = subexpressions(*results)
        if (size := sum(map(_size, expressions))) > _MOST_TERMS:
            inputs = (expr.data for expr in expressions if expr.operation == "input")
            texts = [each.name for each in inputs if each.kind == "words"]
            cause = f"SQL cannot hold the n-grams of the free text in {listed(texts)}. " * bool(
                texts
            )
            raise InputError(
                f"{cause}The query would have {size:,} terms, and the limit is {_MOST_TERMS:,}. "
                "Export to ONNX instead."
            )
        for expr in expressions:
            operands = [self.of[each] for each in expr.operands]
            self.of[expr] = self._translate(expr, *operands)
            self._floors.note(expr, self.of[expr], operands)

    def label(self, label: int | float | str) -> str:
        if isinstance(label, str):
            return self._dialect.string(label)
        return str(label) if isinstance(label, int) else self._dialect.literal(label)

    def _translate(self, expr: Expression, *operands: list[Term]) -> list[Term]:
        x = operands[0] if operands else []
        match expr.operation:
            case "input" if expr.data.kind == "words":
                return self._ngrams(expr.data)
            case "input":
                return [self._input(expr.data, name) for name in expr.data.columns]
            case "constant":
                return list(map(self._constant, expr.data))
            case "lookup":
                return [self._lookup(x[0], column) for column in expr.data.T]
            case "piecewise":
                value, pieces = (
                    term("{0}", x[0], hint=""),
                    expr.data.coefficients.transpose(2, 0, 1),
                )
                return [self._piecewise(value, expr.data.breaks, each) for each in pieces]
            case "take":
                return [x[at] for at in expr.data]
            case "join":
                return [each for part in operands for each in part]
            case "dot":
                return [self._dot(x, weights) for weights in expr.data.T]
            case "finite":
                return x
            case "largest":
                return [self._largest(x)]
            case "first_largest":
                cases = (p for at, each in enumerate(x) for p in (" WHEN ", each, f" THEN {at}"))
                return [Term(("CASE ", self._largest(x), *cases, " END"))]
        stretched = (each * expr.width if len(each) == 1 else each for each in operands)
        return [self._scalar(expr, *each) for each in zip(*stretched, strict=True)]

    def _scalar(self, expr: Expression, *operands: Term) -> Term:
        last = self._values.get(operands[-1])
        match expr.operation:
            case "sum":
                return self._sum([each for each in operands if self._values.get(each) != 0])
            case "missing":
                template = "CASE WHEN {0} IS NULL THEN {1} ELSE {2} END"
                return term(template, operands[0], self._constant(1), self._constant(0))
            case "choose":
                yes, no = expr.data, _OPPOSITES[expr.data]
                template = (
                    f"CASE WHEN {{0}} {yes} {{1}} THEN {{2}} WHEN {{0}} {no} {{1}} THEN {{3}} END"
                )
                return term(template, *operands)
            case "multiply":
                return self._floors.product(operands[0], operands[1], "({0} * {1})")
            case "divide" if last:
                return term(
                    "({0} / {1})", self._floors.times(operands[0], 1 / abs(last)), operands[1]
                )
            case "divide":
                operands = self._floors.at_least(operands[0], LEAST_FACTOR), operands[1]
            case "power" if last == 1:
                return operands[0]
            case "power" if last is not None and last > 1 and not last % 1:
                least = self._constant(LEAST_PRODUCT ** (1 / last))
                template = "CASE WHEN abs({0}) < {2} THEN 0 ELSE power({0}, {1}) END"
                return term(template, *operands, least)
        return term(_TEMPLATES[expr.operation], *operands)

    def _input(self, source: Input, name: str) -> Term:
        dialect = self._dialect
        if source.kind != "text":
            template = dialect.seconds if source.kind == "date" else dialect.number
            return term(template, _column(name), hint=name)
        text, blanks = term(dialect.text, _column(name)), dialect.string(BLANKS)
        text = term("trim({0}, {1})", text, blanks, hint=name)
        folded = term("lower(rtrim({0}, '.'))", text, hint=f"{name} folded")
        spellings = source.spellings
        pieces: list[str | Term] = ["CASE WHEN ", text, f" IS NULL THEN {spellings.gap}"]
        for key, codes in [(folded, spellings.folded), (text, spellings.exact)]:
            for code, texts in by_code(codes).items():
                texts = [each for each in texts if dialect.holds_nul or "\0" not in each]
                if texts:
                    among = ", ".join(map(dialect.string, texts))
                    pieces += ["\n    WHEN ", key, f" IN ({among}) THEN {code}"]
        number = term(dialect.text_as_number, text, hint=f"{name} number")
        for code, numbers in by_code(spellings.numbers).items():
            among = ", ".join(map(dialect.literal, numbers))
            pieces += ["\n    WHEN ", number, f" IN ({among}) THEN {code}"]
        return Term((*pieces, f"\n    ELSE {spellings.other} END"), f"{name} level")

    def _ngrams(self, source: Input) -> list[Term]:
        dialect, foldings = self._dialect, source.vocabulary.foldings()
        string = dialect.string
        text = term("COALESCE({0}, '')", term(dialect.text, _column(source.name)), hint=source.name)
        if dialect.can_translate:
            old, new = (string("".join(each)) for each in (foldings, foldings.values()))
            text, foldings = term("translate({0}, {1}, {2})", text, old, new), {}
        else:
            text = term("lower({0})", text)
        changes = [pair for pair in foldings.items() if not "A" <= pair[0] <= "Z"]
        # Folding leaves no stop or comma, so those can mark the two ends of each space.
        text = term("(' ' || {0} || ' ')", text)
        for old, new in [*changes, (" ", ".,"), (",.", ""), (".,", " ")]:
            text = term("replace({0}, {1}, {2})", text, string(old), string(new))
        text = term("{0}", text, hint=f"{source.name} folded")
        found = f"CASE WHEN {dialect.position}({{0}}, {{1}}) > 0 THEN 1 ELSE 0 END"
        ngrams = source.vocabulary.ngrams
        terms = [
            term(found, text, string(each)) if "\0" not in each else self._constant(0)
            for each in ngrams
        ]
        self._floors.note_whole(terms)
        return terms

    def _piecewise(self, x: Term, breaks: Floats, polynomials: Floats) -> Term:
        literal, pieces = self._dialect.literal, list[str | Term](["CASE"])
        for at, (constant, *slopes) in enumerate(polynomials):
            test = f" < {literal(breaks[at])}" if at < len(breaks) else " IS NOT NULL"
            pieces += ["\n      WHEN ", x, test, f" THEN {literal(constant)}"]
            for power in np.flatnonzero(slopes):
                offset = term("({0} - {1})", x, literal(breaks[at - 1]))
                offset = self._floors.at_least(offset, LEAST_FACTOR ** (1 / (power + 1)))
                pieces.append(f" + {literal(slopes[power])}")
                pieces += (" * ", offset) * int(power + 1)
        return Term((*pieces, " END"))

    def _constant(self, value: float) -> Term:
        constant = Term((self._dialect.literal(value),))
        self._values[constant] = value
        return constant

    def _lookup(self, code: Term, values: Floats) -> Term:
        literal = self._dialect.literal
        filled = np.flatnonzero(~np.isnan(values))
        if len(filled) < len(values) or np.count_nonzero(values) > len(values) / 2:
            return _case(code, {at: literal(values[at]) for at in filled.tolist()})
        # An indicator's zeros need not be listed.
        pieces: list[str | Term] = ["CASE"]
        for at in np.flatnonzero(values):
            pieces += [" WHEN ", code, f" = {at} THEN {literal(values[at])}"]
        return Term((*pieces, " WHEN ", code, f" < {len(values)} THEN {literal(0)} END"))

    def _dot(self, x: list[Term], weights: Floats) -> Term:
        product = self._floors.product
        return self._sum(
            [
                x[at]
                if weights[at] == 1
                else product(self._constant(weights[at]), x[at], "{0} * {1}")
                for at in np.flatnonzero(weights)
            ]
        )

    def _sum(self, terms: list[Term]) -> Term:
        if len(terms) > _CHAIN:
            return self._sum(
                [self._sum(terms[at : at + _CHAIN]) for at in range(0, len(terms), _CHAIN)]
            )
        if not terms:
            return self._constant(0)
        plus = " + " if len(terms) <= 2 else "\n    + "
        return Term(("(", *[piece for each in terms for piece in (plus, each)][1:], ")"))

    def _largest(self, x: list[Term]) -> Term:
        """By a knock-out, since greatest() skips NULLs in some engines and not in others."""
        if len(x) == 1:
            return x[0]
        halves = self._largest(x[: len(x) // 2]), self._largest(x[len(x) // 2 :])
        return term("CASE WHEN {0} >= {1} THEN {0} WHEN {0} < {1} THEN {1} END", *halves)
