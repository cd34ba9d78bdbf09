"""One interface to rows in memory and rows in partitions, so that a pass is written only once.

Write what one partition contributes as a function, `map` it, and `fold` the results. A table in
memory is a single partition.
"""

from collections.abc import Callable
from typing import Any, Protocol, Self

import numpy as np

from riskbound.design.parts import Parts, is_partitioned, refuse_unpaired
from riskbound.design.pieces import (
    add,
    count_rows,
    draw_positions,
    require_length,
    require_rows,
    take,
)
from riskbound.runtime.arrays import Ints, is_empty


class Rows(Protocol):
    """A value for each partition: a table, a tuple of tables of one length, or a summary of one.

    No function is ever given a partition without rows: its result is None, and is skipped.
    """

    count: int  # Of partitions.

    @property
    def lengths(self) -> Ints:
        """Their numbers of rows. Finding them may take a pass."""

    def with_lengths(self, lengths: Ints) -> Self:
        """The same rows, which now need no such pass."""

    @property
    def positions(self) -> Self:
        """Each partition's number."""

    def map(
        self, function: Callable[..., Any], *others: Self | None, same_rows: bool = False
    ) -> Self:
        """`function(partition, *the others' partitions)`. With `same_rows` it keeps every row."""

    def checked(self, function: Callable[..., Any], *others: Self | None) -> Self:
        """`map`, for a function that may refuse its rows. The error names any partition."""

    def like(self, head: Any) -> Self:
        """These partitions, each of which must have the columns of `head`."""

    def beside(self, values: Any, name: str) -> Self:
        """An array for each partition, from `values`, which has an entry for each of these rows."""

    def split(self, count: int) -> list[Self]:
        """From a tuple for each partition, its members."""

    def fold(self, merge: Callable[[Any, Any], Any] = add) -> Any:
        """One pass, which merges the partitions' values. They must be small."""

    def collect(self) -> list[Any]:
        """One pass, which returns each partition's value. They must be small."""

    def first(self, function: Callable[[Any], Any]) -> Any:
        """The first of the function's values that is not None."""

    def head(self) -> Any:
        """The first row."""

    def sample(self, size: int) -> Any:
        """At most `size` rows, drawn uniformly and kept in order, however they are partitioned."""

    def drawn(self, size: int) -> Self:
        """Where the rows of such a sample are in each partition."""

    def kept(self, n_bytes: float) -> Self:
        """The same rows, held in memory between passes if there is room for this many bytes."""

    def as_argument(self) -> Any:
        """What to give an estimator as X, y or weights."""


def as_rows(X: Any) -> Rows:
    """From a Dask collection, from a table in memory, or from what `as_argument` returned."""
    if is_partitioned(X):
        return Parts.of(X)
    return InMemory(list(X) if isinstance(X, tuple) else X)  # A tuple would mean several tables.


class InMemory:
    """`Rows` with one partition. Every function runs at once, on the value itself."""

    count = 1

    def __init__(self, value: Any) -> None:
        self.value = value

    @property
    def lengths(self) -> Ints:
        return np.array([0 if self.value is None else count_rows(self.value)])

    def with_lengths(self, lengths: Ints) -> "InMemory":
        return self

    @property
    def positions(self) -> "InMemory":
        return InMemory(0)

    def map(
        self, function: Callable[..., Any], *others: "InMemory | None", same_rows: bool = False
    ) -> "InMemory":
        if is_empty(self.value):
            return InMemory(None)
        return InMemory(function(self.value, *(each and each.value for each in others)))

    def checked(self, function: Callable[..., Any], *others: "InMemory | None") -> "InMemory":
        return self.map(function, *others)

    def like(self, head: Any) -> "InMemory":
        return self

    def beside(self, values: Any, name: str) -> "InMemory":
        refuse_unpaired(**{name: values})
        values = np.asarray(values)
        require_length(self.lengths[0], values.shape, name)
        return InMemory(values)

    def split(self, count: int) -> list["InMemory"]:
        return [InMemory(self.value and self.value[at]) for at in range(count)]

    def fold(self, merge: Callable[[Any, Any], Any] = add) -> Any:
        return require_rows(self.value)

    def collect(self) -> list[Any]:
        return [self.value]

    def first(self, function: Callable[[Any], Any]) -> Any:
        return self.map(function).fold()

    def head(self) -> Any:
        return self.first(lambda rows: take(rows, np.arange(1)))

    def sample(self, size: int) -> Any:
        return self.value if size >= self.lengths[0] else take(self.value, self.drawn(size).value)

    def drawn(self, size: int) -> "InMemory":
        return InMemory(draw_positions(self.lengths[0], size))

    def kept(self, n_bytes: float) -> "InMemory":
        return self

    def as_argument(self) -> Any:
        return self.value
