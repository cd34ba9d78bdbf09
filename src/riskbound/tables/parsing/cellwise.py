"""Work on all the cells of a frame at once.

A call to Polars costs as much as some thousands of cells, so short columns are joined end to end.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import polars as pl

Operation = Callable[[pl.Series], pl.Series]  # Each cell of the result depends on one cell.

_CELLS_A_CALL = 2**18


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
    groups = _in_groups(operation, columns)
    return np.vstack([result.to_numpy().reshape(len(group), -1) for group, result in groups])


def _in_groups(
    operation: Operation, columns: Sequence[pl.Series]
) -> Iterator[tuple[Sequence[pl.Series], pl.Series]]:
    step = 1 + _CELLS_A_CALL // max(1, len(columns[0]) if columns else 0)
    for start in range(0, len(columns), step):
        group = columns[start : start + step]
        yield group, operation(pl.concat(group, rechunk=len(group) > 1))
