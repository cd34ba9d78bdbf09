"""Numba as a front end: it infers a function's types, and translates it to LLVM's language.

Left to itself, Numba would optimise each function and generate its machine code, and then do both
again inside each caller. Here that is done once, by the back end.
"""

import inspect
from collections.abc import Callable
from functools import cache
from types import FunctionType
from typing import Any

from numba import extending, from_dtype, types
from numba.core import compiler
from numba.core.codegen import AOTCodeLibrary
from numba.core.registry import cpu_target

from riskbound.runtime.compiler.intrinsics import INTRINSICS, VECTOR_MAKERS
from riskbound.runtime.native.call_graph import reachable, references
from riskbound.runtime.native.signatures import SCALARS, Signature, array_type

# Sums may be reordered and fused, which lets loops vectorise. Infinities keep their meaning.
_OPTIONS = {"nopython": True, "fastmath": {"reassoc", "contract", "nsz"}, "error_model": "numpy"}
_INLINED = {"forceinline": True, "_nrt": False}
_SCALARS = {"bool": types.boolean, "int": types.int64, "float": types.float64, "None": types.none}


class Library(AOTCodeLibrary):
    """Links its modules, and stops there."""

    def __init__(self, name: str) -> None:
        super().__init__(cpu_target.target_context.codegen(), name)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    @property
    def module(self) -> Any:
        self._ensure_finalized()
        return self._final_module


def numba_type(signature: Signature) -> Any:
    if isinstance(signature, tuple):
        return types.BaseTuple.from_types(list(map(numba_type, signature)))
    if signature in SCALARS:
        return _SCALARS[signature]
    dtype, ndim, is_contiguous = array_type(signature)
    return types.Array(from_dtype(dtype), ndim, "C" if is_contiguous else "A")


def translate(function: Callable[..., Any], arguments: tuple[Any, ...], vector_bytes: int) -> Any:
    """Numba's result for these types. Levels share it if the function makes no Vector."""
    return _translate(function, arguments, _relevant(function, vector_bytes))


def _relevant(function: Callable[..., Any], vector_bytes: int) -> int:
    intrinsics = {each.__name__ for each in reachable(function) if hasattr(each, "is_intrinsic")}
    return vector_bytes if intrinsics & VECTOR_MAKERS else 0


@cache
def _translate(function: Callable[..., Any], arguments: tuple[Any, ...], vector_bytes: int) -> Any:
    scope = {"__name__": function.__module__} | {
        name: _callee(value, _relevant(value, vector_bytes)) if inspect.isfunction(value) else value
        for name, value in references(function).items()
    }
    flags = compiler.Flags()
    options = _OPTIONS | (_INLINED if hasattr(function, "is_inlined") else {})
    cpu_target.options.parse_as_flags(flags, options)
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    return compiler.compile_extra(
        cpu_target.typing_context,
        cpu_target.target_context,
        FunctionType(function.__code__, scope),
        arguments,
        return_type=None,
        flags=flags,
        locals={},
        library=Library(function.__name__),
    )


@cache
def _callee(function: Callable[..., Any], vector_bytes: int) -> Any:
    """What stands for a function in its callers. A literal argument makes no version of its own."""

    def define(typing_context: Any, *arguments: Any) -> Any:
        arguments = tuple(map(types.unliteral, arguments))
        if hasattr(function, "is_intrinsic"):
            width = (vector_bytes,) if function.__name__ in VECTOR_MAKERS else ()
            return INTRINSICS[function.__name__](*width, *arguments)
        callee = _translate(function, arguments, vector_bytes)

        def call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            context.add_linking_libs([callee.library])
            return context.call_internal(builder, callee.fndesc, signature, values)

        return callee.signature, call

    first = inspect.Parameter("typing_context", inspect.Parameter.POSITIONAL_ONLY)
    parameters = inspect.signature(function).parameters.values()
    define.__signature__ = inspect.Signature([first, *parameters])  # type: ignore[attr-defined]
    define.__name__ = function.__name__
    return extending.intrinsic(define)
