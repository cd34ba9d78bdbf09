"""How much memory there is, so that a job too large is refused before the system kills it."""

import ctypes
import math
import mmap
import os
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path, PurePosixPath

from riskbound.runtime.errors import InputError

_ROOT = Path("/")
_ASSUMED_BYTES = 2**34  # For a system that does not say.
_UNITS = ("bytes", "kB", "MB", "GB", "TB", "PB", "EB")


def usable_bytes() -> int:
    """The machine's memory, or a container's limit if less, minus what this process holds.

    What other processes hold is not counted: it comes and goes, and can be paged out.
    """
    return max(0, _limit() - _held())


def require_memory(n_bytes: float, what: str, remedy: str) -> None:
    """Refuse with "`what` would take 12 GB of memory, but only 8 GB is usable. `remedy`"."""
    if n_bytes > (usable := usable_bytes()):
        raise InputError(
            f"{what} would take {_in_words(n_bytes)} of memory, but only {_in_words(usable)} is "
            f"usable. {remedy}"
        )


def _in_words(n_bytes: float) -> str:
    for power, unit in enumerate(_UNITS):
        if n_bytes < 999.5 * 1000**power:
            return f"{n_bytes / 1000**power:.3g} {unit}"
    return f"over 1e{int(math.log10(n_bytes))} bytes"  # An exact count may overflow a float.


@cache
def _limit() -> int:
    return min([_physical(), *_container_limits()])


def _physical() -> int:
    if sys.platform == "win32":
        # MEMORYSTATUSEX is eight 64-bit words. The first holds its size, the second the total.
        status = (ctypes.c_uint64 * 8)(64)
        return status[1] if ctypes.windll.kernel32.GlobalMemoryStatusEx(status) else _ASSUMED_BYTES
    try:
        pages = os.sysconf("SC_PHYS_PAGES")
    except (AttributeError, OSError, ValueError):
        return _ASSUMED_BYTES
    return pages * mmap.PAGESIZE if pages > 0 else _ASSUMED_BYTES


def _container_limits() -> Iterator[int]:
    """The limits of this process's control group and of those above it, in either version."""
    for line in _read("proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers:
            mount, name = "sys/fs/cgroup", "memory.max"
        elif "memory" in controllers.split(","):
            mount, name = "sys/fs/cgroup/memory", "memory.limit_in_bytes"
        else:
            continue
        for level in (PurePosixPath(group), *PurePosixPath(group).parents):
            if (text := _read(f"{mount}{level}/{name}").strip()).isdecimal():
                yield int(text)


def _held() -> int:
    """Resident memory that no file backs. Only Linux tells; elsewhere swap takes up the slack."""
    pages = _read("proc/self/statm").split()
    return (int(pages[1]) - int(pages[2])) * mmap.PAGESIZE if pages else 0


def _read(path: str) -> str:
    try:
        return (_ROOT / path).read_text(encoding="utf-8", errors="surrogateescape")
    except OSError:
        return ""
