"""The types that a field of a model file can be declared with.

A type is a test of a value. Sizes have names, such as `d` for the columns and `k` for the classes:
the first field that uses a name settles it, and the record's other fields must agree.
"""

import math
from collections.abc import Callable
from types import NoneType
from typing import Any

import numpy as np
from scipy import sparse

Sizes = dict[str, int]
FieldType = Callable[[Any, Sizes], bool]

_FROM_CLASSES: dict[str, Callable[[int], int]] = {
    "k-1": lambda k: k - 1,
    "pairs": lambda k: math.comb(k, 2),
    "scores": lambda k: 1 if k == 2 else k,
}


def anything(value: Any, sizes: Sizes) -> bool:
    return True


def of(*classes: type) -> FieldType:
    return lambda value, _: isinstance(value, classes)


def named(*names: str) -> FieldType:
    """An instance of a class with one of these names, which then need not be imported."""
    return lambda value, _: type(value).__name__ in names


def either(*types: FieldType) -> FieldType:
    return lambda value, sizes: any(each(value, sizes) for each in types)


def each(item: FieldType, container: type[list] | type[tuple] = list) -> FieldType:
    return lambda value, sizes: type(value) is container and all(item(v, sizes) for v in value)


def keys(names: str) -> FieldType:
    """A dict with exactly these keys."""
    return lambda value, _: isinstance(value, dict) and value.keys() == set(names.split())


def between(low: float, high: float) -> FieldType:
    return lambda value, _: isinstance(value, float) and low <= value <= high


def size(name: str) -> FieldType:
    return lambda value, sizes: INTEGER(value, sizes) and _agree((name,), (int(value),), sizes)


def array(*shape: str | None, kinds: str = "biufUSO", may_be_sparse: bool = False) -> FieldType:
    """`kinds` are NumPy's letters for its types. None stands for any length."""

    def test(value: Any, sizes: Sizes) -> bool:
        is_array = isinstance(value, np.ndarray) or (may_be_sparse and sparse.issparse(value))
        return is_array and value.dtype.kind in kinds and _agree(shape, value.shape, sizes)

    return test


def floats(*shape: str | None) -> FieldType:
    return array(*shape, kinds="f")


def integers(*shape: str | None) -> FieldType:
    return array(*shape, kinds="iu")


def matrix(*shape: str | None) -> FieldType:
    return array(*shape, kinds="f", may_be_sparse=True)


def _agree(names: tuple[str | None, ...], lengths: tuple[int, ...], sizes: Sizes) -> bool:
    """New names are settled only if the whole shape fits."""
    known = dict(sizes)
    if "k" in sizes:
        known |= {name: length(sizes["k"]) for name, length in _FROM_CLASSES.items()}
    pairs = [(name, length) for name, length in zip(names, lengths, strict=False) if name]
    if len(names) != len(lengths) or any(known.setdefault(n, m) != m for n, m in pairs):
        return False
    sizes.update(pairs)
    return True


NONE, TEXT, TRUTH = of(NoneType), of(str), of(bool, np.bool_)
INTEGER, NUMBER = of(int, np.integer), of(int, float, np.integer, np.floating)
DICT, LIST, TEXTS = of(dict), of(list), each(TEXT, tuple)


def or_none(field_type: FieldType) -> FieldType:
    return either(NONE, field_type)
