"""A plan as an ONNX graph of core operators, in float64.

The operators of ai.onnx.ml work in float32, so none is used. Each expression is a tensor of shape
(rows, width), and codes are float64 too, so that they can be NaN.
"""

from collections.abc import Iterable, Iterator
from itertools import count
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from riskbound.formats.export.expressions import Expression, Input, subexpressions
from riskbound.formats.export.levels import BLANKS, by_code
from riskbound.formats.export.plan import MOST_BYTES, Plan
from riskbound.runtime.errors import InputError
from riskbound.runtime.json_text import to_json
from riskbound.runtime.version import __version__

OPSET, IR_VERSION = 20, 9  # The first to have RegexFullMatch.
NO_LABEL = {int: np.iinfo(np.int64).min, float: np.nan, str: ""}  # For a row with no prediction.

_SAME = {"subtract": "Sub", "multiply": "Mul", "divide": "Div", "power": "Pow", "sum": "Sum"}
_SAME |= {name: name.title() for name in ["exp", "log", "sqrt", "tanh", "sin", "cos", "floor"]}
_RELATIONS = {"<": "Less", "<=": "LessOrEqual", "=": "Equal"}
_TYPES = {int: TensorProto.INT64, float: TensorProto.DOUBLE, str: TensorProto.STRING}


def write_onnx(plan: Plan) -> bytes:
    if not all(each.name and "\0" not in each.name for each in plan.inputs):
        raise InputError("An ONNX input's name cannot be empty or hold NUL. Rename the column.")
    graph = _Graph(plan.inputs)
    prediction, evidence = plan.prediction, plan.evidence
    graph.add(prediction, *evidence[1:] if evidence else ())
    if plan.labels is None:
        outputs = [graph.output("prediction", graph.names[prediction], float, prediction.width)]
    else:
        kind = type(plan.labels[0])
        labels = np.array([*plan.labels, NO_LABEL[kind]], dtype=object if kind is str else kind)
        outputs = [graph.output("prediction", graph.lookup(prediction, labels[:, None]), kind, 1)]
    if evidence:
        outputs.append(
            graph.output(evidence[0], graph.names[evidence[1]], float, evidence[1].width)
        )

    if (points := plan.decision.points) is not None:
        outputs.append(graph.output("points", graph.names[points], float, 1))
    if (members := plan.decision.members) is not None:
        graph.add(members)
        outputs.append(graph.output("set", graph.names[members], float, members.width))

    model = helper.make_model(
        helper.make_graph(graph.nodes, "riskbound", list(map(_declared, plan.inputs)), outputs),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="riskbound",
        producer_version=__version__,
    )
    for name, values in graph.constants.items():
        model.graph.initializer.append(numpy_helper.from_array(values, name))
    if plan.labels is not None:
        helper.set_model_props(model, {"classes": to_json(plan.names)})
    return model.SerializeToString()


def _declared(source: Input) -> Any:
    kind = _TYPES[str if source.is_text else float]
    shape: list[Any] = ["rows", source.width] if source.kind == "matrix" else ["rows"]
    note = "Seconds since 1970-01-01 00:00 UTC." if source.kind == "date" else ""
    return helper.make_tensor_value_info(source.name, kind, shape, note)


class _Graph:
    def __init__(self, inputs: list[Input]) -> None:
        self.nodes: list[Any] = []
        self.constants: dict[str, np.ndarray] = {}
        self.names: dict[Expression, str] = {}
        self._first_input, self._taken = inputs[0].name, {each.name for each in inputs}
        self._fresh = (name for n in count() if (name := f"t{n}") not in self._taken)
        self._fixed: set[Expression] = (
            set()
        )  # Those of one row, which does not depend on the input.
        self._small_constants: dict[tuple[Any, ...], str] = {}
        self._bytes = 0

    def add(self, *results: Expression) -> None:
        for expr in subexpressions(*results):
            if expr in self.names:
                continue
            if expr.operation != "input" and self._fixed.issuperset(expr.operands):
                self._fixed.add(expr)
            self.names[expr] = self._translate(expr, *map(self.names.get, expr.operands))

    def output(self, name: str, value: str, kind: type, width: int) -> Any:
        while name in self._taken:
            name += "_"
        shape: list[Any] = ["rows", width]
        if width == 1:
            value, shape = self._node("Squeeze", value, np.array([1])), ["rows"]
        self.nodes.append(helper.make_node("Identity", [value], [name]))
        return helper.make_tensor_value_info(name, _TYPES[kind], shape)

    def lookup(self, code: Expression, table: np.ndarray) -> str:
        """The table's last row is for gaps, and for codes beyond the others."""
        node, x, last = self._node, self.names[code], float(len(table) - 1)
        rows = node("Cast", node("Where", node("Less", x, last), x, last), to=TensorProto.INT64)
        return node("Gather", table, node("Squeeze", rows, np.array([1])), axis=0)

    def _translate(self, expr: Expression, *operands: Any) -> str:
        node, x = self._node, operands[0] if operands else ""
        match expr.operation:
            case "input":
                return self._input(expr.data)
            case "constant":
                return self._constant(expr.data[None, :])
            case "lookup":
                gaps = np.full(expr.width, np.nan)
                return self.lookup(expr.operands[0], np.vstack([expr.data, gaps]))
            case "take":
                return node("Gather", x, expr.data.astype(np.int64), axis=1)
            case "join":
                return node("Concat", *map(self._in_every_row, expr.operands), axis=1)
            case "dot":
                return node("MatMul", x, expr.data)
            case "kernel_sums" | "piecewise":
                self.add(sums := expr.data.written_out(expr.operands[0]))
                return self.names[sums]
            case "choose":
                a, b, yes, no = operands
                otherwise = self._unless_gap(b, self._unless_gap(a, no))
                return node("Where", node(_RELATIONS[expr.data], a, b), yes, otherwise)
            case "fill":
                return node("Where", node("IsNaN", x), operands[1], x)
            case "missing":
                return node("Cast", node("IsNaN", x), to=TensorProto.DOUBLE)
            case "finite":
                return node("Where", node("Less", node("Abs", x), np.inf), x, np.nan)
            case "sigmoid":
                return node("Reciprocal", node("Add", node("Exp", node("Neg", x)), 1.0))
            case "asinh":
                return self._asinh(x)
            case "largest":
                return self._unless_gap(self._size(x), node("ReduceMax", x, np.array([1])))
            case "first_largest":
                position = node("Cast", node("ArgMax", x, axis=1), to=TensorProto.DOUBLE)
                return self._unless_gap(self._size(x), position)
        return node(_SAME[expr.operation], *operands)

    def _input(self, source: Input) -> str:
        if source.kind == "matrix":
            return source.name
        node = self._node
        column = node("Unsqueeze", source.name, np.array([1]))
        if source.kind == "words":
            patterns = _ngram_patterns(source.vocabulary)
            found = [node("RegexFullMatch", column, pattern=each) for each in patterns]
            return node("Cast", node("Concat", *found, axis=1), to=TensorProto.DOUBLE)
        if source.kind != "text":
            return column
        # A pattern for each bit of the code reads any number of levels in a few passes.
        spellings = source.spellings
        exact, folded = by_code(spellings.exact), by_code(spellings.folded)
        numbers, steps = by_code(spellings.numbers), []
        for bit in (2**k for k in range(spellings.gap.bit_length())):
            codes = [code for code in range(spellings.gap + 1) if (code ^ spellings.other) & bit]
            pattern = _pattern(
                [text for code in codes for text in exact.get(code, [])],
                [text for code in codes for text in folded.get(code, [])],
                [number for code in codes for number in numbers.get(code, [])],
            )
            if pattern:
                step = float(-bit if spellings.other & bit else bit)
                steps.append(
                    node("Where", node("RegexFullMatch", column, pattern=pattern), step, 0.0)
                )
        return node("Sum", float(spellings.other), *steps)

    def _asinh(self, x: str) -> str:
        """onnxruntime has it only in float32. Dividing by max(|x|, 1) keeps x² finite."""
        node = self._node
        size = node("Abs", x)
        unit = node("Where", node("Less", size, 1.0), 1.0, size)
        a, b = node("Div", size, unit), node("Reciprocal", unit)
        root = node("Sqrt", node("Add", node("Mul", a, a), node("Mul", b, b)))
        value = node("Add", node("Log", unit), node("Log", node("Add", a, root)))
        return node("Where", node("Less", x, 0.0), node("Neg", value), value)

    def _size(self, x: str) -> str:
        return self._node("ReduceL1", x, np.array([1]))

    def _unless_gap(self, x: str, value: str) -> str:
        if x in self.constants:
            return value
        return self._node("Where", self._node("IsNaN", x), np.nan, value)

    def _in_every_row(self, expr: Expression) -> str:
        if expr not in self._fixed:
            return self.names[expr]
        rows = self._node("Shape", self._first_input, end=1)
        shape = self._node("Concat", rows, np.array([expr.width]), axis=0)
        return self._node("Expand", self.names[expr], shape)

    def _node(self, operator: str, *operands: Any, **attributes: Any) -> str:
        names = [each if isinstance(each, str) else self._constant(each) for each in operands]
        self.nodes.append(helper.make_node(operator, names, [next(self._fresh)], **attributes))
        return self.nodes[-1].output[0]

    def _constant(self, values: Any) -> str:
        # onnxruntime folds a scalar factor into a product, in float32. A 1 × 1 matrix it leaves.
        values = np.array([[values]]) if isinstance(values, float) else values
        key = (values.dtype.kind, values.shape, values.tobytes()) if values.size == 1 else ()
        if key in self._small_constants:
            return self._small_constants[key]
        self._bytes += values.nbytes
        if self._bytes > MOST_BYTES:
            raise InputError("The model's coefficients take more than the 2 GB of an ONNX file.")
        self.constants[name := next(self._fresh)] = values
        if key:
            self._small_constants[key] = name
        return name


def _pattern(exact: list[str], folded: list[str], numbers: list[float]) -> str:
    """In RE2's syntax. Empty if there is no text to match."""
    choices = [_any_of(exact)] * bool(exact) + [rf"(?i:{_any_of(folded)})\.*"] * bool(folded)
    choices += map(_with_any_zeros, numbers)
    blanks = f"[{_any_of([BLANKS])}]*"
    return f"{blanks}(?:{'|'.join(choices)}){blanks}" if choices else ""


def _ngram_patterns(vocabulary: Any) -> Iterator[str]:
    """Each matches the texts that hold its n-gram once they are folded."""
    forms: dict[str, str] = {" ": " "}
    for old, new in vocabulary.foldings().items():
        forms[new] = forms.get(new, new) + old
    gap = f"[{_any_of([forms[' ']])}]"
    for ngram in vocabulary.ngrams:
        letters = (
            f"{gap}+" if c == " " else f"[{_any_of([forms.get(c, c)])}]" for c in ngram.strip(" ")
        )
        before = f"(?:.*{gap})?" if ngram.startswith(" ") else ".*"
        after = f"(?:{gap}.*)?" if ngram.endswith(" ") else ".*"
        yield f"(?s){before}{''.join(letters)}{after}"


def _with_any_zeros(number: float) -> str:
    whole, _, fraction = np.format_float_positional(abs(number)).partition(".")
    sign, digits = "-" if number < 0 else "[+]?", f"0*{whole}"
    if not fraction:
        return f"{sign}{digits}(?:[.]0+)?"
    return f"{sign}{digits.removesuffix('0') if whole == '0' else digits}[.]{fraction}0*"


def _any_of(texts: Iterable[str]) -> str:
    return "|".join(
        "".join(c if c.isascii() and c.isalnum() else rf"\x{{{ord(c):x}}}" for c in text)
        for text in texts
    )
