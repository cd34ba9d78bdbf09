"""The one way in which riskbound compiles a function.

Machine code for each signature in `native/signatures.txt` is made when the package is built. Any
other is compiled at its first call, and only that imports Numba.
"""

import logging
import os
import threading
from collections.abc import Callable
from functools import update_wrapper
from typing import Any

from riskbound.runtime.native import loader, store
from riskbound.runtime.native.call_graph import note_source
from riskbound.runtime.native.processor import LEVEL
from riskbound.runtime.native.signatures import Signature, line_for, signature_of

_loading = threading.RLock()
if hasattr(os, "register_at_fork"):  # A child would inherit the lock from a thread that it lacks.
    os.register_at_fork(
        before=_loading.acquire, after_in_parent=_loading.release, after_in_child=_loading.release
    )


class Compiled:
    """A function that runs as machine code, without the GIL."""

    __qualname__: str
    __wrapped__: Callable[..., Any]

    def __init__(self, function: Callable[..., Any]) -> None:
        update_wrapper(self, function)
        self._loaded: tuple[Callable[[tuple[Any, ...]], Any], ...] = ()
        self._versions: dict[Signature, Callable[[tuple[Any, ...]], Any]] = {}

    def __call__(self, *arguments: Any) -> Any:
        for version in self._loaded:  # Each checks the types far sooner than Python could.
            if (result := version(arguments)) is not NotImplemented:
                return result
        return self._version_for(signature_of(arguments))(arguments)

    def __reduce__(self) -> str:
        return self.__qualname__

    def _version_for(self, signature: Signature) -> Callable[[tuple[Any, ...]], Any]:
        with _loading:
            if signature not in self._versions:
                name = store.name_for(self.__wrapped__, signature, LEVEL)
                entry = store.read(name) or self._compile(name, signature)
                self._versions[signature] = loader.load(name, entry.code, signature)
                self._loaded = tuple(self._versions.values())
            return self._versions[signature]

    def _compile(self, name: str, signature: Signature) -> store.Entry:
        logging.getLogger("riskbound").info("Compiling for this processor, which takes seconds.")
        from riskbound.runtime.compiler.backend import object_code

        code = object_code(name, self.__wrapped__, signature, LEVEL)
        store.keep(name, entry := store.Entry(line_for(self.__wrapped__, signature), code))
        return entry


def jit(function: Callable[..., Any]) -> Callable[..., Any]:
    """Arguments and results are numbers, arrays, None, and tuples of them."""
    note_source(function)
    return Compiled(function)


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile into each compiled caller: for the bodies of inner loops, which may not allocate."""
    note_source(function)
    function.is_inlined = True  # type: ignore[attr-defined]
    return function


def intrinsic(function: Callable[..., Any]) -> Callable[..., Any]:
    """Declare an operation for compiled callers, whose code `compiler/intrinsics.py` generates."""
    function.is_intrinsic = True  # type: ignore[attr-defined]
    return function
