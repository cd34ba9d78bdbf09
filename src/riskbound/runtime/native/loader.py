"""Link an object file into this process, as a function of one tuple of arguments.

The code refers to the C library, to Python's C API, and to the symbols that are defined here.
"""

import ctypes
import pickle
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from llvmlite import binding as llvm
from numpy._core._multiarray_umath import _ARRAY_API

from riskbound.runtime.native.processor import LEVEL
from riskbound.runtime.native.signatures import SCALARS, Signature, arrays_in

# Positions in the table of NumPy's C API, which never change.
_NUMPY_FUNCTIONS = {"PyArray_New": 93, "PyArray_SetBaseObject": 282}
_ENTRY = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object)

_objects: dict[str, Any] = {}  # Machine code holds their addresses, so they must live.
_gil_taken = ctypes.c_int64()


def load(name: str, code: bytes, signature: Signature) -> Callable[[tuple[Any, ...]], Any]:
    """The function returns NotImplemented for arguments of another signature."""
    for array in arrays_in(signature):
        _define(str(array.dtype), array.dtype)
    engine = _engine()
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return _ENTRY(engine.get_function_address(name))


def _raise(pickled: bytes) -> None:
    kind, arguments, _ = pickle.loads(pickled)
    raise kind(*arguments or ())


def _define(name: str, value: Any) -> None:
    llvm.add_symbol(f"riskbound.{name}", id(_objects.setdefault(name, value)))


@cache
def _engine() -> llvm.ExecutionEngine:
    for name, value in (SCALARS | {"tuple": tuple, "ndarray": np.ndarray, "raise": _raise}).items():
        _define(name, value)
    llvm.add_symbol("riskbound.gil_taken", ctypes.addressof(_gil_taken))
    open_capsule = ctypes.PYFUNCTYPE(
        ctypes.POINTER(ctypes.c_void_p), ctypes.py_object, ctypes.c_char_p
    )(("PyCapsule_GetPointer", ctypes.pythonapi))
    for name, position in _NUMPY_FUNCTIONS.items():
        llvm.add_symbol(f"riskbound.{name}", open_capsule(_ARRAY_API, None)[position])
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), LEVEL.machine())
    # Never freed, since arrays that outlive it would call their destructors in its code.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(engine))
    return engine
