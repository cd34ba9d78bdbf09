"""Objects as a JSON tree beside a block of array bytes, and back.

JSON's own values stand for themselves. Anything else is `{"type": name, ...}`. Decoding builds
only these types and the records that the registry declares.
"""

import math
import sys
from typing import Any

import numpy as np
from scipy import sparse

from riskbound.formats.records import Contents, Values
from riskbound.formats.registry import RECORDS, name_of
from riskbound.runtime.errors import InputError

_PLAIN_KINDS = "biufUS"  # NumPy's kinds whose bytes are the values, and hold no pointers.
_GENERATOR_WORDS = 624
_CSR_TYPES = {"csr_matrix": sparse.csr_matrix, "csr_array": sparse.csr_array}


class UnknownTypeError(LookupError):
    """A tree names a type that this release does not have."""


def encode(value: Any, block: bytearray, where: str) -> Any:
    """The tree for `value`. Array bytes are appended to `block`; `where` names it in errors."""
    kind = type(value)
    if value is None or kind in (bool, int, str) or (kind is float and math.isfinite(value)):
        return value

    def each(items: Any) -> list[Any]:
        return [encode(item, block, where) for item in items]

    if kind is float:
        return {"type": "float", "value": str(value)}
    if kind is list:
        return each(value)
    if kind is tuple:
        return {"type": "tuple", "items": each(value)}
    if kind is range:
        return {"type": "range", "items": [value.start, value.stop, value.step]}
    if kind is dict:
        return {"type": "dict", "keys": each(value), "values": each(value.values())}
    if isinstance(value, np.dtype) and value.kind in _PLAIN_KINDS + "O":
        return {"type": "dtype", "value": value.str}
    if isinstance(value, np.generic):
        return {"type": "scalar", "value": encode(np.asarray(value), block, where)}
    if kind in (np.ndarray, np.memmap) and value.dtype.kind == "O":
        return {"type": "objects", "shape": value.shape, "items": each(value.ravel())}
    if kind in (np.ndarray, np.memmap) and value.dtype.kind in _PLAIN_KINDS:
        return _encode_array(value, block)
    if kind in _CSR_TYPES.values():
        arrays = each([value.data, value.indices, value.indptr])
        return {"type": kind.__name__, "shape": [int(n) for n in value.shape], "items": arrays}
    if kind is np.random.RandomState:
        return {"type": "RandomState", "value": encode(value.get_state(), block, where)}
    if (name := name_of(kind)) is None:
        raise _unsaveable(value, where)
    params, fitted, output, extra = RECORDS[name].contents(value)

    def fields(values: Values) -> dict[str, Any]:
        return {key: encode(item, block, f"{kind.__name__}.{key}") for key, item in values.items()}

    return {
        "type": name,
        "params": fields(params),
        "fitted": fitted and fields(fitted),
        "output": encode(output, block, where),
        "extra": fields(extra),
    }


def _encode_array(array: np.ndarray, block: bytearray) -> dict[str, Any]:
    # The memory order is kept, because BLAS rounds differently for each.
    order: Any = "F" if np.isfortran(array) else "C"
    dtype = array.dtype.newbyteorder("<")
    start = len(block)
    block += array.astype(dtype, copy=False).tobytes(order)
    return {"type": "array", "dtype": dtype.str, "shape": array.shape, "order": order, "at": start}


_PICKLE = "Use joblib.dump for anything else."
_REMEDIES = {
    "ColumnTransformer": f"TableEncoder can take its place. {_PICKLE}",
    **dict.fromkeys(("GridSearchCV", "RandomizedSearchCV"), "Save the search's best_estimator_."),
}


def _unsaveable(value: Any, where: str) -> InputError:
    if callable(value):
        return InputError(
            f"Cannot save {where}: it is a function, and a model file holds no code. "
            "Use a built-in choice, such as a named or precomputed kernel."
        )
    return InputError(
        f"Cannot save {where}: a model file cannot hold a {type(value).__module__}."
        f"{type(value).__name__}. It holds riskbound's estimators, and pipelines of them with "
        f"scikit-learn's scalers and SimpleImputer. {_REMEDIES.get(type(value).__name__, _PICKLE)}"
    )


def decode(tree: Any, block: memoryview) -> Any:
    if isinstance(tree, list):
        return [decode(item, block) for item in tree]
    if not isinstance(tree, dict):
        return tree

    def part(key: str) -> Any:
        return decode(tree[key], block)

    match name := tree["type"]:
        case "float":
            return float(tree["value"])
        case "tuple":
            return tuple(part("items"))
        case "range":
            return range(*tree["items"])
        case "dict":
            return dict(zip(part("keys"), part("values"), strict=True))
        case "dtype":
            return np.dtype(str(tree["value"]))
        case "scalar":
            return part("value")[()]
        case "objects":
            return np.fromiter(part("items"), dtype=object).reshape(tree["shape"])
        case "array":
            return _decode_array(tree, block)
        case "csr_matrix" | "csr_array":
            matrix = _CSR_TYPES[name](tuple(part("items")), shape=tuple(tree["shape"]))
            matrix.check_format(full_check=True)  # Compiled loops trust the indices.
            if (np.diff(matrix.indptr) < 0).any():  # SciPy skips this if the last one is 0.
                raise ValueError("a sparse row of negative length")
            return matrix
        case "RandomState":
            generator, state = np.random.RandomState(), part("value")
            generator.set_state(state)
            position = generator.get_state(legacy=False)["state"]["pos"]
            if not 0 <= position <= _GENERATOR_WORDS:  # NumPy trusts it.
                raise ValueError("a random generator outside its own state")
            return generator
    if name not in RECORDS:
        raise UnknownTypeError(name)
    if tree.keys() != {"type", *Contents._fields}:
        raise ValueError(f"{name} does not have the parts {Contents._fields}")

    def fields(key: str) -> Values:
        return {field: decode(item, block) for field, item in tree[key].items()}

    fitted = None if tree["fitted"] is None else fields("fitted")
    return RECORDS[name].instance(
        Contents(fields("params"), fitted, part("output"), fields("extra"))
    )


def _decode_array(tree: dict[str, Any], block: memoryview) -> np.ndarray:
    dtype = np.dtype(str(tree["dtype"]))
    if dtype.kind not in _PLAIN_KINDS:
        raise ValueError(f"an array of {dtype}")
    flat = np.frombuffer(block, dtype, math.prod(tree["shape"]), tree["at"])
    flat = flat.astype(dtype.newbyteorder("="))
    if dtype.kind == "U" and flat.view(np.uint32).max(initial=0) > sys.maxunicode:
        raise ValueError("text that is not Unicode")
    return flat.reshape(tree["shape"], order=tree["order"])
