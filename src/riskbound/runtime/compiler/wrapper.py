"""The entry point that Python calls: it checks and unpacks the arguments, and packs the result.

It uses only the parts of Python's and NumPy's binary interfaces that all their versions share, so
code that one environment built runs in any other. `native/loader.py` defines the symbols that
begin with "riskbound."
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.np.arrayobj import populate_array
from numba.np.numpy_support import as_dtype

from riskbound.runtime.native.signatures import SCALARS, Signature, array_type

_POINTER, _SIZE, _INT = cgutils.voidptr_t, cgutils.intp_t, ir.IntType(32)
_LONG, _DOUBLE, _VOID = ir.IntType(64), ir.DoubleType(), ir.VoidType()
# NumPy's array: Python's header, data, ndim, shape, strides, base, dtype and flags.
_HEADER, _SIZES = ir.ArrayType(ir.IntType(8), object.__basicsize__), _SIZE.as_pointer()
_ARRAY = ir.LiteralStructType([_HEADER, _POINTER, _INT, _SIZES, _SIZES, _POINTER, _POINTER, _INT])
_C_CONTIGUOUS, _EQUAL = 1, 2


def entry_point(name: str, translated: Any, signature: Signature) -> ir.Module:
    context, typed = translated.target_context, translated.signature
    module = context.create_module(name)
    function = ir.Function(module, ir.FunctionType(_POINTER, [_POINTER]), name)
    code = _Emitter(context, function)
    builder = code.builder

    packed = code.unbox(function.args[0], signature, types.BaseTuple.from_types(typed.args))
    with builder.if_then(cgutils.is_not_null(builder, code.call(_POINTER, "PyErr_Occurred"))):
        builder.ret(_POINTER(None))  # An integer was too large.
    thread = code.call(_POINTER, "release_gil")
    status, result = context.call_internal_no_propagate(
        builder, translated.fndesc, typed, cgutils.unpack_tuple(builder, packed)
    )
    code.call(_VOID, "acquire_gil", thread)
    with builder.if_then(status.is_error, likely=False):
        builder.ret(code.call(_POINTER, "raise_pickled", code.erased(status.excinfoptr)))
    builder.ret(code.box(result, typed.return_type))
    return module


class _Emitter:
    def __init__(self, context: Any, function: ir.Function) -> None:
        self._context, self._module, (self._arguments,) = context, function.module, function.args
        self.builder = ir.IRBuilder(function.append_basic_block())
        self._mismatch = function.append_basic_block("mismatch")
        with self.builder.goto_block(self._mismatch):
            self.builder.ret(self._new_reference(self._symbol("_Py_NotImplementedStruct")))

    def call(self, result: Any, name: str, *arguments: Any, fixed: int | None = None) -> Any:
        """A C function. If it is variadic, `fixed` counts its named parameters."""
        kind = ir.FunctionType(result, [each.type for each in arguments[:fixed]], bool(fixed))
        function = cgutils.get_or_insert_function(self._module, kind, name)
        return self.builder.call(function, arguments)

    def erased(self, pointer: Any) -> Any:
        return self.builder.bitcast(pointer, _POINTER)

    def unbox(self, value: Any, signature: Signature, kind: Any) -> Any:
        if isinstance(signature, tuple):
            self._require(self._is_instance(value, "tuple"), 1)
            self._require(self.call(_SIZE, "PyTuple_Size", value), len(signature))
            members = [
                self.unbox(self.call(_POINTER, "PyTuple_GetItem", value, _SIZE(at)), each, kind[at])
                for at, each in enumerate(signature)
            ]
            return self._context.make_tuple(self.builder, kind, members)
        if signature not in SCALARS:
            return self._unbox_array(value, signature, kind)
        self._require(self._is_instance(value, signature), 1)
        if signature == "int":
            self._require(self._is_instance(value, "bool"), 0)
            return self.call(_LONG, "PyLong_AsLongLong", value)
        if signature == "float":
            return self.call(_DOUBLE, "PyFloat_AsDouble", value)
        if signature == "bool":
            return self.builder.trunc(self.call(_INT, "PyObject_IsTrue", value), ir.IntType(1))
        return self._context.get_dummy_value()

    def _unbox_array(self, value: Any, signature: str, kind: Any) -> Any:
        builder, expected = self.builder, array_type(signature)
        self._require(self._is_instance(value, "ndarray"), 1)
        fields = builder.load(builder.bitcast(value, _ARRAY.as_pointer()))
        _, data, ndim, shape, strides, _, dtype, flags = cgutils.unpack_tuple(builder, fields)
        self._require(ndim, expected.ndim)
        self._require(builder.and_(flags, _INT(_C_CONTIGUOUS)), int(expected.is_contiguous))
        wanted = self._symbol(f"riskbound.{expected.dtype}")
        self._require(self.call(_INT, "PyObject_RichCompareBool", dtype, wanted, _INT(_EQUAL)), 1)
        array = self._context.make_array(kind)(self._context, builder)
        populate_array(
            array,
            data=builder.bitcast(data, array.data.type),
            shape=[builder.load(cgutils.gep(builder, shape, axis)) for axis in range(kind.ndim)],
            strides=[builder.load(cgutils.gep(builder, strides, at)) for at in range(kind.ndim)],
            itemsize=expected.dtype.itemsize,
            meminfo=None,  # The caller keeps it alive, so no references to it are counted.
        )
        return array._getvalue()

    def box(self, value: Any, kind: Any) -> Any:
        """A new reference, or NULL after an error."""
        context, builder, kind = self._context, self.builder, types.unliteral(kind)
        if isinstance(kind, types.BaseTuple):
            members = map(self.box, cgutils.unpack_tuple(builder, value), kind)
            form = context.insert_const_string(self._module, f"({'N' * len(kind)})")
            return self.call(_POINTER, "Py_BuildValue", form, *members, fixed=1)
        if isinstance(kind, types.Array):
            array = context.make_array(kind)(context, builder, value)
            parts = array._get_ptr_by_name("shape"), array._get_ptr_by_name("strides")
            pointers = map(self.erased, (*parts, array.data, array.meminfo, self._arguments))
            numbers = _INT(kind.ndim), _INT(as_dtype(kind.dtype).num)
            return self.call(_POINTER, "box_array", *numbers, *pointers)
        if kind == types.none:
            return self._new_reference(self._symbol("_Py_NoneStruct"))
        if kind == types.boolean:
            return self.call(_POINTER, "PyBool_FromLong", builder.zext(value, _SIZE))
        if isinstance(kind, types.Integer):
            maker = "PyLong_FromLongLong" if kind.signed else "PyLong_FromUnsignedLongLong"
            return self.call(_POINTER, maker, context.cast(builder, value, kind, types.int64))
        if isinstance(kind, types.Float):
            number = context.cast(builder, value, kind, types.float64)
            return self.call(_POINTER, "PyFloat_FromDouble", number)
        raise TypeError(f"Compiled code cannot return {kind} to Python.")

    def _require(self, value: Any, expected: int) -> None:
        matched = self.builder.append_basic_block()
        is_equal = self.builder.icmp_signed("==", value, value.type(expected))
        self.builder.cbranch(is_equal, matched, self._mismatch)
        self.builder.position_at_end(matched)

    def _is_instance(self, value: Any, name: str) -> Any:
        return self.call(_INT, "PyObject_IsInstance", value, self._symbol(f"riskbound.{name}"))

    def _symbol(self, name: str) -> Any:
        return self._module.globals.get(name) or ir.GlobalVariable(
            self._module, ir.IntType(8), name
        )

    def _new_reference(self, value: Any) -> Any:
        self.call(_VOID, "Py_IncRef", value)
        return value
