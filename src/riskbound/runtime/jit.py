"""The one way in which riskbound compiles a function."""

import logging
import zlib
from collections.abc import Callable
from functools import cache, reduce
from operator import xor
from pathlib import Path
from typing import Any

import numba
from numba.core import event
from numba.extending import is_jitted

from riskbound.runtime.code_cache import CheckedCache

# Sums may be reordered and fused, which lets loops vectorise. Infinities keep their meaning.
_FAST_MATH = {"reassoc", "contract", "nsz"}

_SIMD = str(Path(__file__).with_name("simd.py"))

_uncached_modules: set[str] = set()


class _Announcer(event.Listener):
    """Logs that compilation has begun, which loading from the cache does not count as."""

    def on_start(self, started: event.Event) -> None:
        if (function := started.data["dispatcher"].py_func).__module__.startswith("riskbound."):
            ending = (
                "is done in every run until NUMBA_CACHE_DIR names a writable folder"
                if function.__module__ in _uncached_modules
                else "is done only once"
            )
            logging.getLogger("riskbound").info(
                f"Compiling for this processor. That takes some seconds, and {ending}."
            )

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _Announcer())


def jit(function: Callable[..., Any], **extra: Any) -> Callable[..., Any]:
    """Compile on first call, for the host's processor, to run without the GIL."""
    function.__qualname__ += f"_{_borrowed_checksum(function):08x}"
    options = {"nogil": True, "fastmath": _FAST_MATH, "error_model": "numpy", **extra}
    options["no_cfunc_wrapper"] = True  # Never used, and it takes time to compile.
    compiled = numba.njit(**options)(function)
    try:
        compiled._cache = CheckedCache(function)
    except RuntimeError:  # No cache folder is writable.
        _uncached_modules.add(function.__module__)
    return compiled


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile into each compiled caller: for the bodies of inner loops, which may not allocate."""
    return jit(function, forceinline=True, no_cpython_wrapper=True, _nrt=False)


def _borrowed_checksum(function: Callable[..., Any]) -> int:
    """Numba's disk cache notices edits to the defining file only.

    So an entry's name has a checksum of simd.py, and of the other files whose compiled functions
    this one imports, directly or not.
    """
    files, waiting = {function.__code__.co_filename}, [function]
    while waiting:
        for each in filter(is_jitted, waiting.pop().__globals__.values()):
            if (file := each.py_func.__code__.co_filename) not in files:
                files.add(file)
                waiting.append(each.py_func)
    return reduce(xor, map(_checksum, (files | {_SIMD}) - {function.__code__.co_filename}), 0)


@cache
def _checksum(file: str) -> int:
    return zlib.crc32(Path(file).read_bytes())
