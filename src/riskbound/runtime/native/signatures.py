"""The types of a compiled function's arguments, as nested tuples of short strings.

A number is "int", "float" or "bool". "float32[2]" is a C-contiguous matrix, and "float32[2s]" one
with any other strides.
"""

import ast
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

Signature = Any  # A string, or a tuple of signatures.

LISTED = Path(__file__).with_name("signatures.txt")
# A bool is an int too, so it comes first.
SCALARS = {
    "bool": (bool, np.bool_),
    "int": (int, np.integer),
    "float": (float, np.floating),
    "None": type(None),
}


class ArrayType(NamedTuple):
    dtype: np.dtype
    ndim: int
    is_contiguous: bool


def signature_of(value: Any) -> Signature:
    if isinstance(value, tuple):
        return tuple(map(signature_of, value))
    if isinstance(value, np.ndarray):
        return f"{value.dtype}[{value.ndim}{'' if value.flags.c_contiguous else 's'}]"
    for name, classes in SCALARS.items():
        if isinstance(value, classes):  # type: ignore[arg-type]
            return name
    raise TypeError(f"Compiled code cannot take a {type(value).__name__}.")


def array_type(signature: str) -> ArrayType:
    dtype, _, axes = signature.removesuffix("]").rpartition("[")
    fields = ast.literal_eval(dtype) if dtype.startswith("[") else dtype
    return ArrayType(np.dtype(fields), int(axes.removesuffix("s")), not axes.endswith("s"))


def arrays_in(signature: Signature) -> Iterator[ArrayType]:
    if isinstance(signature, tuple):
        for member in signature:
            yield from arrays_in(member)
    elif signature not in SCALARS:
        yield array_type(signature)


def line_for(function: Any, signature: Signature) -> str:
    """As it stands in the list of what is compiled when the package is built."""
    return f"{function.__module__}:{function.__qualname__} {signature!r}"


def parse_line(line: str) -> tuple[str, str, Signature]:
    """The module, the function's name and the signature."""
    home, _, signature = line.partition(" ")
    module, _, name = home.partition(":")
    return module, name, ast.literal_eval(signature)
