"""Pieces of a table that are in memory: arrays, sparse matrices, data frames, or tuples of them."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy import sparse

from riskbound.runtime.arrays import Ints, Matrix
from riskbound.runtime.errors import InputError
from riskbound.runtime.threads import spans

_TRANSPOSED_VALUES = 2**15  # At a time, so that both orders stay in cache.


def count_rows(rows: Any) -> int:
    if isinstance(rows, tuple):
        return count_rows(rows[0])
    return rows.shape[0] if hasattr(rows, "shape") else len(rows)


def require_rows(summary: Any) -> Any:
    """The result of a pass, which is None if it met no row."""
    if summary is None:
        raise InputError("No partition has any row to use.")
    return summary


def require_length(n_rows: int, shape: tuple[int, ...], name: str) -> None:
    """Of an array that is to have an entry for each row."""
    if not shape:
        raise InputError(f"Give {name} as an array with an entry for each row.")
    if shape[0] != n_rows:
        raise InputError(f"X has {n_rows:,} rows, but {name} has {shape[0]:,}.")


def add(left: Any, right: Any) -> Any:
    """The sum of numbers, of arrays, or of tuples of them."""
    return tuple(map(add, left, right)) if isinstance(left, tuple) else left + right


def draw_positions(n_rows: int, size: int) -> Ints:
    """Of a uniform sample, in order, and the same each time."""
    return np.sort(np.random.default_rng(0).choice(n_rows, min(size, n_rows), replace=False))


def take(rows: Any, chosen: Ints) -> Any:
    if isinstance(rows, tuple):
        return tuple(None if each is None else take(each, chosen) for each in rows)
    if isinstance(rows, list):
        return [rows[row] for row in chosen]
    if sparse.issparse(rows):
        return rows.tocsr()[chosen]
    return rows.iloc[chosen] if hasattr(rows, "iloc") else rows[chosen]


def stack(pieces: Iterable[Any]) -> Any:
    """Join what `take` returns. None stands for no rows."""
    pieces = [piece for piece in pieces if piece is not None]
    if not pieces or isinstance(first := pieces[0], tuple):
        return tuple(map(stack, zip(*pieces, strict=True))) or None
    if any(map(sparse.issparse, pieces)):
        return sparse.vstack([sparse.csr_array(piece) for piece in pieces], format="csr")
    if isinstance(first, np.ndarray):
        return np.concatenate(pieces)
    for piece in pieces:
        require_same_columns(columns_of(first), columns_of(piece), "A later partition")
    if hasattr(first, "iloc"):
        import pandas

        return pandas.concat(pieces, ignore_index=True)
    import polars

    return polars.concat(pieces, how="vertical_relaxed")


def by_rows(X: Matrix) -> Matrix:
    """An array in C order. A data frame's is not, and the copy costs less than one pass saves."""
    if not isinstance(X, np.ndarray) or X.flags.c_contiguous:
        return X
    copy = np.empty(X.shape, X.dtype)
    for rows in spans(len(X), max(64, _TRANSPOSED_VALUES // X.shape[1])):
        copy[rows] = X[rows]
    return copy


def columns_of(rows: Any) -> list[Any]:
    return list(rows.columns if hasattr(rows, "columns") else range(rows.shape[-1]))


def require_same_columns(first: list[Any], found: list[Any], part: str) -> None:
    if found == first:
        return
    lacks, adds = [c for c in first if c not in found], [c for c in found if c not in first]
    changes = [f"{verb} column {c[0]!r}" for verb, c in (("lacks", lacks), ("adds", adds)) if c]
    raise InputError(
        f"{part} has other columns than the first: it "
        f"{' and '.join(changes) or 'has them in another order'}. Give all parts the same columns."
    )
