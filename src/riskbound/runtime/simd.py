"""SIMD for compiled loops: a Vector type, and elementary functions that vectorise.

A Vector is two of the host's registers, which keeps two independent chains of arithmetic in
flight. It supports + − * / with another Vector or a number. Arrays are indexed as if flat, must
be C-contiguous, and are not bounds-checked.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, overload, register_jitable, register_model
from numpy.polynomial import Chebyshev, Polynomial

from riskbound.runtime.arrays import Floats, Ints
from riskbound.runtime.jit import inlined

LOG2_E = 1 / math.log(2)
_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
VECTOR_BYTES = 128 if "+avx512f" in _FEATURES else 64
MAX_LANES = 32  # Padding to a multiple of this suits every processor and precision.
POSITION_BITS = 13


class Vector(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype, self.bitwidth = dtype, dtype.bitwidth
        self.lanes = 8 * VECTOR_BYTES // dtype.bitwidth
        super().__init__(f"Vector({dtype})")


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
    @intrinsic
    def apply(typing_context: Any, a: Any, b: Any) -> Any:
        return _lane_wise(getattr(ir.IRBuilder, instruction), a, b)

    @overload(operation)
    def on_vectors(a: Any, b: Any) -> Any:
        def implementation(a: Any, b: Any) -> Any:
            return apply(a, b)

        return implementation if isinstance(a, Vector) or isinstance(b, Vector) else None


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


@intrinsic
def fma(typing_context: Any, a: Any, b: Any, c: Any) -> Any:
    """a · b + c. An integer lane is a word of 16-bit counts, whose products go to 32-bit sums."""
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
def in_units(typing_context: Any, vector: Any, unit: Any) -> Any:
    """The floats that sums of products of counts stand for. Floats are left as they are."""
    floats = Vector(types.float32 if vector.bitwidth == 32 else types.float64)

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
def maximum(typing_context: Any, a: Any, b: Any) -> Any:
    return _lane_wise(_larger, a, b)


@intrinsic
def minimum(typing_context: Any, a: Any, b: Any) -> Any:
    return _lane_wise(_smaller, a, b)


@intrinsic
def lanes(typing_context: Any, array: Any) -> Any:
    """How many of the array's values fill a Vector."""
    count = Vector(array.dtype).lanes
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, count)


@intrinsic
def filled(typing_context: Any, array: Any, value: Any) -> Any:
    """A Vector in the precision of the array, with `value` in every lane."""
    vector = Vector(array.dtype)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        number = context.cast(builder, arguments[1], value, vector.dtype)
        return _broadcast(builder, number, vector.lanes)

    return vector(array, value), generate


def _address(context: Any, builder: Any, array: Any, arguments: Any) -> Any:
    data = context.make_array(array)(context, builder, arguments[0]).data
    kind = context.get_value_type(Vector(array.dtype))
    return builder.bitcast(builder.gep(data, [arguments[1]]), kind.as_pointer())


@intrinsic
def load(typing_context: Any, array: Any, start: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, array, arguments), align=1)

    return (Vector(array.dtype)(array, types.intp), generate) if array.is_c_contig else None


@intrinsic
def store(typing_context: Any, array: Any, start: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, array, arguments), align=1)

    signature = types.void(array, types.intp, Vector(array.dtype))
    return (signature, generate) if array.is_c_contig else None


@intrinsic
def element(typing_context: Any, array: Any, index: Any) -> Any:
    """`array.flat[index]`, with no check for a negative index."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        return builder.load(builder.gep(data, [arguments[1]]))

    return (array.dtype(array, types.intp), generate) if array.is_c_contig else None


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
def lane_sum(typing_context: Any, vector: Any) -> Any:
    return _across_lanes(ir.IRBuilder.fadd, vector)


@intrinsic
def lane_max(typing_context: Any, vector: Any) -> Any:
    return _across_lanes(_larger, vector)


@intrinsic
def tagged(typing_context: Any, vector: Any, start: Any) -> Any:
    """The finite values with their positions, from `start`, written over their last bits.

    The maximum of tagged values then carries its own position: an arg-max with no branches.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values, first = arguments
        kind = _integers(values.type, vector.bitwidth)
        first = _broadcast(builder, builder.trunc(first, kind.element), vector.lanes)
        positions = builder.add(first, kind(list(range(vector.lanes))))
        kept = builder.and_(builder.bitcast(values, kind), _constant(kind, -(2**POSITION_BITS)))
        return builder.bitcast(builder.or_(kept, positions), values.type)

    return vector(vector, types.int64), generate


@intrinsic
def position(typing_context: Any, value: Any) -> Any:
    """The position that `tagged` wrote into a value."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = builder.bitcast(arguments[0], ir.IntType(value.bitwidth))
        return builder.zext(builder.and_(bits, bits.type(2**POSITION_BITS - 1)), ir.IntType(64))

    return types.int64(value), generate


@register_jitable
def aligned(like: Floats, size: int) -> Floats:
    """A flat, empty array that starts on a cache line, so that no load straddles two.

    Large ones are best made from Python, since NumPy asks for huge pages and Numba does not.
    """
    spare = np.empty(size + 64 // like.itemsize, like.dtype)
    first = (64 - np.intp(spare.ctypes.data) % 64) % 64 // like.itemsize
    return spare[first : first + size]


@inlined
def gather(columns: Ints, values: Floats, start: Any, stop: Any, vector: Floats) -> float:
    """values · vector[columns]. Four sums overlap, and beat the gather that LLVM would make."""
    one, four = np.uint64(1), np.uint64(4)
    at, a, b, c, d = start, 0.0, 0.0, 0.0, 0.0
    while at + four <= stop:
        at1 = at + one
        at2 = at1 + one
        at3 = at2 + one
        a += values[at] * vector[columns[at]]
        b += values[at1] * vector[columns[at1]]
        c += values[at2] * vector[columns[at2]]
        d += values[at3] * vector[columns[at3]]
        at += four
    while at < stop:
        a += values[at] * vector[columns[at]]
        at += one
    return a + b + c + d


@inlined
def scatter(
    columns: Ints, values: Floats, start: Any, stop: Any, weight: float, total: Floats
) -> None:
    """total[columns] += weight · values, over distinct columns. Four at a time, loads overlap."""
    one, four = np.uint64(1), np.uint64(4)
    at = start
    while at + four <= stop:
        at1 = at + one
        at2 = at1 + one
        at3 = at2 + one
        a, b, c, d = columns[at], columns[at1], columns[at2], columns[at3]
        total[a], total[b], total[c], total[d] = (
            total[a] + weight * values[at],
            total[b] + weight * values[at1],
            total[c] + weight * values[at2],
            total[d] + weight * values[at3],
        )
        at += four
    for rest in range(at, stop):
        total[columns[rest]] += weight * values[rest]


def _exp2_polynomial(bits: int) -> list[float]:
    """Coefficients of 2ˣ on [−½, ½], lowest first, good to the last bit or two."""
    if bits == 64:
        return [math.log(2) ** k / math.factorial(k) for k in range(13)]
    quotient = Chebyshev.interpolate(lambda x: (2**x - 1) / x, 5, domain=[-0.5, 0.5])
    return [1.0, *map(float, quotient.truncate(5).convert(kind=Polynomial).coef)]


@intrinsic
def exp2(typing_context: Any, argument: Any) -> Any:
    """2ˣ for a number or a Vector, which must not overflow."""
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
def log1p(typing_context: Any, argument: Any) -> Any:
    """ln(1 + x) for x ≥ 0, from 1 + x = 2ᵉ(1 + f) and a series for 2 artanh(f / (2 + f))."""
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
