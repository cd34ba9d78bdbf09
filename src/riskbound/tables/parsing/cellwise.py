"""Work on many columns at once.

A call to Polars or NumPy costs as much as some thousands of cells, so short columns are taken in
groups: joined end to end for Polars, and as the rows of one block for NumPy.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import numpy as np
import polars as pl

from riskbound.runtime.arrays import Bools, Floats, Ints

T = TypeVar("T")
Operation = Callable[[pl.Series], pl.Series]  # Each cell of the result depends on one cell.

_CELLS_A_CALL = 2**18


def groups(columns: Sequence[T], height: int) -> Iterator[Sequence[T]]:
    """Runs of columns that are worth one call. A long column is alone."""
    step = 1 + _CELLS_A_CALL // max(1, height)
    return (columns[start : start + step] for start in range(0, len(columns), step))


def as_block(columns: Sequence[Floats]) -> Floats:
    """A row for each column. A long one is not copied."""
    return columns[0][None] if len(columns) == 1 else np.array(columns)


def packed(block: Floats, kept: Bools) -> Iterator[tuple[Ints, Floats]]:
    """Each set of a block's rows that keep as many values, and those values as a smaller block."""
    if kept.all():
        yield np.arange(len(block)), block
        return
    lengths = np.count_nonzero(kept, axis=1)
    for length in np.unique(lengths[lengths > 0]):
        is_chosen = lengths == length
        yield np.flatnonzero(is_chosen), block[kept & is_chosen[:, None]].reshape(-1, length)


def mapped(operation: Operation, columns: Sequence[pl.Series]) -> list[pl.Series]:
    """The result for each of some columns, which have one type and one length."""
    return [each for group, result in _in_groups(operation, columns) for each in cut(result, group)]


def cut(joined: pl.Series, columns: Sequence[pl.Series]) -> list[pl.Series]:
    """Into pieces with the lengths and names of the columns."""
    height = len(columns[0])
    return [joined.slice(j * height, height).alias(each.name) for j, each in enumerate(columns)]


def counts(test: Operation, columns: Sequence[pl.Series]) -> np.ndarray:
    """How many cells of each column pass the test."""
    sums = (
        result.fill_null(False).to_numpy().reshape(len(group), -1).sum(axis=1)
        for group, result in _in_groups(test, columns)
    )
    return np.concatenate([np.zeros(0, int), *sums])


def array(operation: Operation, columns: Sequence[pl.Series]) -> np.ndarray:
    """The results as numbers, with a row for each column."""
    results = _in_groups(operation, columns)
    return np.vstack([result.to_numpy().reshape(len(group), -1) for group, result in results])


def _in_groups(
    operation: Operation, columns: Sequence[pl.Series]
) -> Iterator[tuple[Sequence[pl.Series], pl.Series]]:
    for group in groups(columns, len(columns[0]) if columns else 0):
        yield group, operation(pl.concat(group, rechunk=len(group) > 1))
