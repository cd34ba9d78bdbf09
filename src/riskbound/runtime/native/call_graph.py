"""What a compiled function refers to, and so what its machine code depends on."""

import hashlib
from collections.abc import Callable
from functools import cache
from inspect import isfunction, unwrap
from pathlib import Path
from typing import Any

_RUNTIME = Path(__file__).parents[1]


def references(function: Callable[..., Any]) -> dict[str, Any]:
    """The global values that it names. A compiled one is given as its Python function."""
    scope = function.__globals__
    return {name: unwrap(scope[name]) for name in function.__code__.co_names if name in scope}


@cache
def reachable(function: Callable[..., Any]) -> frozenset[Callable[..., Any]]:
    """The function, and all that it calls, directly or not."""
    found = [function]
    for each in found:
        found += set(filter(isfunction, references(each).values())).difference(found)
    return frozenset(found)


@cache
def source_digest(function: Callable[..., Any]) -> str:
    """It changes with the file of any reachable function, a constant they read, or the compiler."""
    files = {Path(each.__code__.co_filename) for each in reachable(function)}
    constants = {
        f"{name} = {value}"
        for each in reachable(function)
        for name, value in references(each).items()
        if isinstance(value, int | float | tuple)
    }
    return digest(*sorted({*map(_file_digest, files), *_COMPILER, *constants}))


def digest(*parts: str) -> str:
    return hashlib.sha256("\n".join(parts).encode()).hexdigest()[:32]


def note_source(function: Callable[..., Any]) -> None:
    """Read its file as it is imported, since by its first call the file may have been replaced."""
    _file_digest(Path(function.__code__.co_filename))


@cache
def _file_digest(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()


_COMPILER = {
    _file_digest(file)
    for pattern in ("simd.py", "compiler/*.py", "compiler/*.ll", "native/*.py")
    for file in _RUNTIME.glob(pattern)
}
