"""The LLVM instructions for each operation that `runtime/simd.py` declares.

Each is given Numba's types of its arguments, and returns its signature and a generator of code.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable
from numpy.polynomial import Chebyshev, Polynomial

from riskbound.runtime.compiler.constants import POSITION_BITS, SQUARE

INTRINSICS: dict[str, Callable[..., Any]] = {}
# These are first given the size of a Vector. All others learn it from their arguments.
VECTOR_MAKERS = {"filled", "lanes", "load"}


def intrinsic(define: Callable[..., Any]) -> Callable[..., Any]:
    INTRINSICS[define.__name__] = define
    return define


class Vector(types.Type):
    def __init__(self, dtype: Any, size: int) -> None:
        self.dtype, self.size, self.bitwidth = dtype, size, dtype.bitwidth
        self.lanes = 8 * size // dtype.bitwidth
        super().__init__(f"Vector({self.lanes} x {dtype})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def _constant(kind: Any, value: float) -> Any:
    return kind([kind.element(value)] * kind.count if isinstance(kind, ir.VectorType) else value)


def _integers(kind: Any, bits: int) -> Any:
    """The integer type with as many lanes as `kind`."""
    integer = ir.IntType(bits)
    return ir.VectorType(integer, kind.count) if isinstance(kind, ir.VectorType) else integer


def _broadcast(builder: Any, scalar: Any, count: int) -> Any:
    kind = ir.VectorType(scalar.type, count)
    first = builder.insert_element(kind(ir.Undefined), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _integers(kind, 32)(None))


def _llvm(builder: Any, name: str, *arguments: Any) -> Any:
    kind = arguments[0].type
    is_vector = isinstance(kind, ir.VectorType)
    suffix = f"v{kind.count}{kind.element.intrinsic_name}" if is_vector else kind.intrinsic_name
    signature = ir.FunctionType(kind, [kind] * len(arguments))
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.{suffix}")
    return builder.call(function, arguments)


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _smaller(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


def _horner(builder: Any, coefficients: list[float], x: Any) -> Any:
    total = _constant(x.type, coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = _llvm(builder, "fmuladd", total, x, _constant(x.type, coefficient))
    return total


def _lane_wise(emit: Callable[..., Any], *operands: Any) -> Any:
    """Type and generate `emit` on Vectors. A number among them is put in every lane."""
    vector = next(operand for operand in operands if isinstance(operand, Vector))

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def widen(value: Any, kind: Any) -> Any:
            if kind == vector:
                return value
            number = context.cast(builder, value, kind, vector.dtype)
            return _broadcast(builder, number, vector.lanes)

        return emit(builder, *map(widen, arguments, operands))

    return vector(*operands), generate


def _define_operator(operation: Any, instruction: str) -> None:
    @type_callable(operation)
    def result_type(typing_context: Any) -> Any:
        return lambda a, b: next((each for each in (a, b) if isinstance(each, Vector)), None)

    @lower_builtin(operation, Vector, Vector)
    @lower_builtin(operation, Vector, types.Number)
    @lower_builtin(operation, types.Number, Vector)
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        _, emit = _lane_wise(getattr(ir.IRBuilder, instruction), *signature.args)
        return emit(context, builder, signature, arguments)


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


@intrinsic
def fma(a: Any, b: Any, c: Any) -> Any:
    if isinstance(getattr(a, "dtype", None), types.Integer):
        return _lane_wise(_add_products_of_counts, a, b, c)
    return _lane_wise(lambda builder, *values: _llvm(builder, "fmuladd", *values), a, b, c)


def _split(builder: Any, words: Any, bits: int) -> Any:
    count = words.type.count * words.type.element.width // bits
    return builder.bitcast(words, ir.VectorType(ir.IntType(bits), count))


def _add_neighbours(builder: Any, values: Any) -> Any:
    count = values.type.count
    index = ir.VectorType(ir.IntType(32), count // 2)
    halves = (index(list(range(first, count, 2))) for first in (0, 1))
    return builder.add(*(builder.shuffle_vector(values, values, half) for half in halves))


def _add_products_of_counts(builder: Any, a: Any, b: Any, sums: Any) -> Any:
    """LLVM knows this pattern, and makes one or two instructions of it."""
    a, b = _split(builder, a, 16), _split(builder, b, 16)
    wide = _integers(a.type, 32)
    products = _add_neighbours(builder, builder.mul(builder.sext(a, wide), builder.sext(b, wide)))
    return builder.bitcast(builder.add(products, _split(builder, sums, 32)), sums.type)


@intrinsic
def in_units(vector: Any, unit: Any) -> Any:
    floats = Vector(types.float32 if vector.bitwidth == 32 else types.float64, vector.size)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if vector == floats:
            return arguments[0]
        sums = _split(builder, arguments[0], 32)
        sums = sums if sums.type.count == vector.lanes else _add_neighbours(builder, sums)
        size = _broadcast(
            builder, context.cast(builder, arguments[1], unit, floats.dtype), floats.lanes
        )
        return builder.fmul(builder.sitofp(sums, size.type), size)

    return floats(vector, unit), generate


@intrinsic
def maximum(a: Any, b: Any) -> Any:
    return _lane_wise(_larger, a, b)


@intrinsic
def minimum(a: Any, b: Any) -> Any:
    return _lane_wise(_smaller, a, b)


@intrinsic
def lanes(size: int, array: Any) -> Any:
    count = Vector(array.dtype, size).lanes
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, count)


@intrinsic
def filled(size: int, array: Any, value: Any) -> Any:
    vector = Vector(array.dtype, size)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        number = context.cast(builder, arguments[1], value, vector.dtype)
        return _broadcast(builder, number, vector.lanes)

    return vector(array, value), generate


def _address(context: Any, builder: Any, signature: Any, arguments: Any, kind: Any) -> Any:
    """Of `array.flat[index]`, as a pointer to `kind`. Those two are the first arguments."""
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    pointer = context.get_value_type(kind).as_pointer()
    return builder.bitcast(builder.gep(data, [arguments[1]]), pointer)


@intrinsic
def load(size: int, array: Any, start: Any) -> Any:
    vector = Vector(array.dtype, size)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments, vector), align=1)

    return (vector(array, types.intp), generate) if array.is_c_contig else None


@intrinsic
def store(array: Any, start: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments, vector)
        builder.store(arguments[2], address, align=1)

    signature = types.void(array, types.intp, Vector(array.dtype, vector.size))
    return (signature, generate) if array.is_c_contig else None


@intrinsic
def element(array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments, array.dtype))

    return (array.dtype(array, types.intp), generate) if array.is_c_contig else None


@intrinsic
def prefetch(array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address, word = _address(context, builder, signature, arguments, types.int8), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, word, word, word])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(hint, [address, word(0), word(3), word(1)])  # To read, to keep, and as data.

    return types.void(array, types.intp), generate


@intrinsic
def read_afresh(counter: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(counter)(context, builder, arguments[0]).data
        return builder.load_atomic(data, "monotonic", counter.dtype.bitwidth // 8)

    return counter.dtype(counter), generate


def _across_lanes(combine: Callable[..., Any], vector: Vector) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (value,) = arguments
        while half := value.type.count // 2:
            index = ir.VectorType(ir.IntType(32), half)
            parts = [index(list(range(start, start + half))) for start in (0, half)]
            value = combine(builder, *(builder.shuffle_vector(value, value, p) for p in parts))
        return builder.extract_element(value, ir.IntType(32)(0))

    return vector.dtype(vector), generate


@intrinsic
def lane_sum(vector: Any) -> Any:
    return _across_lanes(ir.IRBuilder.fadd, vector)


@intrinsic
def lane_max(vector: Any) -> Any:
    return _across_lanes(_larger, vector)


@intrinsic
def tagged(vector: Any, start: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values, first = arguments
        kind = _integers(values.type, vector.bitwidth)
        first = _broadcast(builder, builder.trunc(first, kind.element), vector.lanes)
        positions = builder.add(first, kind(list(range(vector.lanes))))
        kept = builder.and_(builder.bitcast(values, kind), _constant(kind, -(2**POSITION_BITS)))
        return builder.bitcast(builder.or_(kept, positions), values.type)

    return vector(vector, types.int64), generate


@intrinsic
def position(value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = builder.bitcast(arguments[0], ir.IntType(value.bitwidth))
        return builder.zext(builder.and_(bits, bits.type(2**POSITION_BITS - 1)), ir.IntType(64))

    return types.int64(value), generate


def _exp2_polynomial(bits: int) -> list[float]:
    """Coefficients of 2ˣ on [−½, ½], lowest first, good to the last bit or two."""
    if bits == 64:
        return [math.log(2) ** k / math.factorial(k) for k in range(13)]
    quotient = Chebyshev.interpolate(lambda x: (2**x - 1) / x, 5, domain=[-0.5, 0.5])
    return [1.0, *map(float, quotient.truncate(5).convert(kind=Polynomial).coef)]


@intrinsic
def exp2(argument: Any) -> Any:
    bits = argument.bitwidth
    # Results stop well short of the subnormal numbers, which are slow to multiply.
    mantissa_bits, lowest = (23, -60.0) if bits == 32 else (52, -700.0)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        x = _larger(builder, arguments[0], _constant(arguments[0].type, lowest))
        integers = _integers(x.type, bits)
        whole = _llvm(builder, "rint", x)
        exponent = builder.fptosi(whole, _integers(x.type, 32))  # AVX2 has no wider conversion.
        exponent = builder.sext(exponent, integers)
        fraction = _horner(builder, _exp2_polynomial(bits), builder.fsub(x, whole))
        shifted = builder.shl(exponent, _constant(integers, mantissa_bits))
        return builder.bitcast(builder.add(builder.bitcast(fraction, integers), shifted), x.type)

    return argument(argument), generate


@intrinsic
def log1p(argument: Any) -> Any:
    """From 1 + x = 2ᵉ(1 + f) and a series for 2 artanh(f / (2 + f))."""
    bits = argument.bitwidth
    mantissa_bits, terms = (23, 5) if bits == 32 else (52, 11)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (x,), integer = arguments, ir.IntType(bits)
        real, one = x.type, x.type(1.0)
        whole = builder.bitcast(builder.fadd(x, one), integer)
        above = builder.sub(whole, builder.bitcast(real(math.sqrt(0.5)), integer))
        e = builder.ashr(above, integer(mantissa_bits))
        rest = builder.bitcast(builder.sub(whole, builder.shl(e, integer(mantissa_bits))), real)
        f = builder.select(builder.icmp_signed("==", e, integer(0)), x, builder.fsub(rest, one))
        ratio = builder.fdiv(f, builder.fadd(f, real(2.0)))
        series = [2 / (2 * k + 1) for k in range(terms)]
        small = builder.fmul(ratio, _horner(builder, series, builder.fmul(ratio, ratio)))
        e = builder.sitofp(builder.trunc(e, ir.IntType(32)), real)
        return _llvm(builder, "fmuladd", e, real(math.log(2)), small)

    return argument(argument), generate


@intrinsic
def pack_square(part: Any, row: Any, column: Any, out: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def address(kind: Any, array: Any, *indices: Any) -> Any:
            array = context.make_array(kind)(context, builder, array)
            first = cgutils.get_item_pointer(context, builder, kind, array, indices)
            return builder.bitcast(first, ir.VectorType(first.type.pointee, SQUARE).as_pointer())

        def read(member: int, *indices: Any) -> Any:
            array = builder.extract_value(arguments[0], member)
            values = builder.load(address(part[member], array, *indices), align=1)
            return builder.fpext(values, ir.VectorType(ir.DoubleType(), SQUARE))

        _, i, j, target = arguments
        centre, factor = read(1, j), read(2, j)
        stored = ir.VectorType(context.get_value_type(out.dtype), SQUARE)
        lines = [read(0, builder.add(i, i.type(k)), j) for k in range(SQUARE)]
        lines = [builder.fmul(builder.fsub(each, centre), factor) for each in lines]
        for k, line in enumerate(_transposed(builder, [builder.fptrunc(x, stored) for x in lines])):
            builder.store(line, address(out, target, i.type(k), i.type(0)), align=1)

    return types.void(part, types.intp, types.intp, out), generate


def _transposed(builder: Any, lines: list[Any]) -> list[Any]:
    """Interleaving the two halves of a square, log₂(side) times over, transposes it."""
    half, index = SQUARE // 2, ir.VectorType(ir.IntType(32), SQUARE)
    masks = [index([start + k // 2 + k % 2 * SQUARE for k in range(SQUARE)]) for start in (0, half)]
    for _ in range(half.bit_length()):
        pairs = zip(lines[:half], lines[half:], strict=True)
        lines = [builder.shuffle_vector(*pair, mask) for pair in pairs for mask in masks]
    return lines
