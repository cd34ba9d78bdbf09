"""Rows that stay where they are, in partitions, and the passes that Dask makes over them.

A `Parts` is a recipe: the sources of each partition, and the functions to apply to them. A pass is
one task for each partition, which reads, transforms and summarises it, and a tree of tasks that
merge the summaries.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial, wraps
from operator import itemgetter
from typing import Any, TypeVar, cast

import numpy as np

from riskbound.design.pieces import (
    add,
    columns_of,
    count_rows,
    draw_positions,
    require_length,
    require_rows,
    require_same_columns,
    stack,
    take,
)
from riskbound.runtime import cluster
from riskbound.runtime.arrays import Ints
from riskbound.runtime.errors import InputError
from riskbound.runtime.graphs import PartitionSource, Pass

KEPT_SHARE = 0.3  # Of the workers' memory. Dask starts to spill to disk at 0.6.
_PERSIST = "Persist the table, or write it to files, and then take X and y from that."

Method = TypeVar("Method", bound=Callable[..., Any])


def is_partitioned(value: object) -> bool:
    return isinstance(value, Parts) or cluster.is_dask(value)


def require_in_memory(X: object, message: str) -> None:
    if is_partitioned(X):
        raise InputError(message)


def refuse_partitions(who: object, X: object) -> None:
    require_in_memory(
        X,
        f"{type(who).__name__} cannot do this partition by partition, and will not gather a "
        "Dask collection unasked. If the rows fit in memory, call .compute() on them. If not, "
        "fit a linear model, after NystroemBasis for a kernel.",
    )


def refuse_unpaired(**given: Any) -> None:
    """For values that will be gathered, to go with rows that are in memory already."""
    for name, values in given.items():
        if cluster.is_dask(values) and ((parts := Parts.of(values)).shuffles or parts.is_erratic()):
            raise InputError(
                f"X is in memory, but {name} is a Dask collection whose rows come in another order "
                f"each time, as after a join, so the two cannot be paired. {_PERSIST}"
            )


class Parts:
    """`Rows` in partitions, which documents the methods. Nothing is computed before a pass."""

    def __init__(
        self,
        source: PartitionSource | Sequence[Any],
        function: Callable[..., Any] | None = None,
        inputs: Sequence["Parts"] = (),
    ) -> None:
        """The values of `source`, unless they are `function` of `inputs`."""
        self._source = (
            source if isinstance(source, PartitionSource) else PartitionSource(source, {})
        )
        self._function, self._inputs = function, inputs
        self.count = len(self._source.items)
        self.is_held = function is None and self._source.is_held  # By the workers, as they are.

    @classmethod
    def of(cls, collection: Any) -> "Parts":
        """From a Dask array, data frame or series."""
        if isinstance(collection, Parts):
            return collection
        name, parts = getattr(collection, "_riskbound_recipe", (None, None))
        if parts is not None and name == collection.name:  # From `to_dask`, and unchanged since.
            return parts
        if not hasattr(collection, "ndim") or collection.ndim not in (1, 2):
            raise InputError("Give a Dask array or data frame with one row for each sample.")
        if not hasattr(collection, "numblocks"):
            return cls(PartitionSource.of(collection))
        if collection.ndim == 2 and collection.numblocks[1] > 1:
            collection = collection.rechunk({1: -1})
        parts = cls(PartitionSource.of(collection))
        if not np.isnan(collection.shape[0]):
            parts.lengths = np.array(collection.chunks[0])
        return parts._view(_as_rows)

    def __array__(self, *_: object, **__: object) -> np.ndarray:
        raise InputError("This step needs all the rows in memory, and they are in partitions.")

    @property
    def positions(self) -> "Parts":
        return Parts(range(self.count))

    @cached_property
    def lengths(self) -> Ints:
        return np.array([length or 0 for length in self.map(count_rows).collect()])

    def with_lengths(self, lengths: Ints) -> "Parts":
        self.lengths = lengths
        return self

    def map(
        self, function: Callable[..., Any], *others: "Parts | None", same_rows: bool = False
    ) -> "Parts":
        nothing = Parts([None] * self.count)
        mapped = Parts(self._source, function, [self, *(each or nothing for each in others)])
        if same_rows and self._knows_lengths:
            mapped.lengths = self.lengths
        return mapped

    def checked(self, function: Callable[..., Any], *others: "Parts | None") -> "Parts":
        return self.map(partial(_checked, function), self.positions, *others)

    def like(self, head: Any) -> "Parts":
        return self._view(partial(_with_columns, columns_of(head)), self.positions)

    def beside(self, values: Any, name: str) -> "Parts":
        other = Parts.of(values) if is_partitioned(values) else self._cut(np.asarray(values), name)
        known = self._knows_lengths and other._knows_lengths
        is_cut_alike = other.count == self.count and not (
            known and (other.lengths != self.lengths).any()
        )
        if not isinstance(values, Parts):
            self._require_same_order(other, name, is_cut_alike)
        if not is_cut_alike:
            require_length(self.lengths.sum(), (other.lengths.sum(),), name)
            arrays = other.map(np.asarray, same_rows=True).to_dask()
            other = Parts.of(arrays.rechunk({0: tuple(self.lengths.tolist())}))
        paired = self.positions.map(partial(_beside, name), self, other)
        paired.is_held = self.is_held and other.is_held
        return paired

    def split(self, count: int) -> list["Parts"]:
        return [self._view(itemgetter(at)) for at in range(count)]

    def fold(self, merge: Callable[[Any, Any], Any] = add) -> Any:
        return require_rows(self._pass().merged(merge))

    def collect(self) -> list[Any]:
        return self.positions.map(lambda _, value: [value], self).fold()

    def head(self) -> Any:
        return self.first(lambda rows: take(rows, np.arange(1)))

    def first(self, function: Callable[[Any], Any]) -> Any:
        """Partitions are read, in doubling numbers, only until there is a value."""
        mapped, start, value = self.map(function), 0, None
        while value is None and start < self.count:
            some = mapped._pass(range(start, min(2 * start + 1, self.count)))
            start, value = 2 * start + 1, some.merged(lambda left, _: left)
        return require_rows(value)

    def sample(self, size: int) -> Any:
        return stack(self.map(take, self.drawn(size)).collect())

    def drawn(self, size: int) -> "Parts":
        ends = np.cumsum(self.lengths)
        rows = draw_positions(ends[-1], size)
        owners = np.searchsorted(ends, rows, "right")
        places = (rows - (ends - self.lengths)[owners]).astype(np.int32)  # They travel.
        return Parts(np.split(places, np.searchsorted(rows, ends[:-1])))

    def kept(self, n_bytes: float) -> "Parts":
        """Held by the workers if they have room. If not, each pass computes them again."""
        if n_bytes > KEPT_SHARE * cluster.memory_bytes():
            return self
        parts = Parts(self._pass().kept())
        if self._knows_lengths:
            parts.lengths = self.lengths
        return parts

    def as_argument(self) -> "Parts":
        return self

    def to_dask(self, example: Any = None) -> Any:
        """A Dask array of the partitions, whose rows are like those of `example`."""
        import dask.array

        empty = (self.head() if example is None else example)[:0]
        graph, keys = self.positions.map(partial(_or_empty, empty), self)._pass(axes=empty.ndim)
        lengths = self.lengths.tolist() if self._knows_lengths else [np.nan] * self.count
        chunks = (tuple(lengths), *((width,) for width in empty.shape[1:]))
        array: Any = dask.array.Array(graph, keys[0][0], chunks, meta=empty)
        array._riskbound_recipe = array.name, self  # A later step must share tasks with y.
        return array

    @property
    def shuffles(self) -> list[int]:
        """The sizes of the shuffles after which Dask's order of the rows is arbitrary."""
        return sorted(size for source in self._sources for size in source.shuffles)

    def is_erratic(self) -> bool:
        """Whether the first partition differs between two computations."""
        from dask.base import tokenize

        return bool(self.first(tokenize) != self.first(tokenize))

    @property
    def _sources(self) -> list[PartitionSource]:
        return [node._source for node in self._in_order({}) if node._function is None]

    def _require_same_order(self, other: "Parts", name: str, is_cut_alike: bool) -> None:
        if self.shuffles != other.shuffles or (self.shuffles and not is_cut_alike):
            raise InputError(
                f"X and {name} do not come from the same join or shuffle, so their rows cannot be "
                f"paired: Dask orders them differently each time. {_PERSIST}"
            )
        for parts in (self, other):
            is_sealed = any(source.is_sealed for source in parts._sources)
            if is_sealed and parts.is_erratic():
                raise InputError(
                    f"The arrays have other rows, or another order, each time that they are "
                    f"computed, so X and {name} cannot be paired. {_PERSIST}"
                )

    @property
    def _knows_lengths(self) -> bool:
        return "lengths" in vars(self)

    def _cut(self, values: np.ndarray, name: str) -> "Parts":
        """An array from the client's memory, cut as these rows are, and sent once."""
        require_length(self.lengths.sum(), values.shape, name)
        return Parts(np.split(values, np.cumsum(self.lengths)[:-1])).kept(values.nbytes)

    def _view(self, function: Callable[..., Any], *others: "Parts") -> "Parts":
        """`map`, for a function that costs next to nothing and keeps every row."""
        view = self.map(function, *others, same_rows=True)
        view.is_held = self.is_held
        return view

    def _pass(self, chosen: Iterable[int] | None = None, axes: int = 1) -> Pass:
        nodes = list(self._in_order({}))
        leaves = [node for node in nodes if node._function is None]
        inner = {node: node._function for node in nodes if node._function is not None}
        slots = {node: slot for slot, node in enumerate([*leaves, *inner])}
        steps = [(f, [slots[each] for each in node._inputs]) for node, f in inner.items()]
        return Pass.of([leaf._source for leaf in leaves], steps, chosen or range(self.count), axes)

    def _in_order(self, found: dict["Parts", None]) -> dict["Parts", None]:
        """Each recipe that this one needs, once, after those that it needs itself."""
        if self not in found:
            for each in self._inputs:
                each._in_order(found)
            found[self] = None
        return found


def by_partition(method: Method) -> Method:
    """Let a method that treats each row by itself take a Dask collection, and return a lazy one."""

    @wraps(method)
    def dispatch(self: Any, X: Any) -> Any:
        if is_partitioned(X):
            is_step = "transform" in method.__name__
            return map_rows(partial(_call, self, method.__name__), X, is_step)
        return method(self, X)

    return cast(Method, dispatch)


def map_rows(function: Callable[[Any], Any], X: Any, is_step: bool = False) -> Any:
    """One row is tried at once, to show the result's type and any mistake in the columns.

    `is_step` says that the result goes on to another step, and is not for the user to pair.
    """
    parts = Parts.of(X)
    if parts.shuffles and not (is_step or parts is X):
        raise InputError(
            "After a join or a shuffle, Dask orders the rows differently each time, so predictions "
            "could not be paired with them. Persist the table, or write it to files, and predict "
            "from that."
        )
    mapped = parts.map(function, same_rows=True)
    return mapped if parts is X else mapped.to_dask(function(parts.head()))


def _call(model: Any, method: str, rows: Any) -> Any:
    return getattr(model, method)(rows)


def _checked(function: Callable[..., Any], rows: Any, position: int, *others: Any) -> Any:
    try:
        return function(rows, *others)
    except ValueError as error:
        raise InputError(f"Partition {position}: {error}") from None


def _with_columns(columns: list[Any], rows: Any, position: int) -> Any:
    require_same_columns(columns, columns_of(rows), f"Partition {position}")
    return rows


def _as_rows(block: Any) -> Any:
    """SciPy's other formats, and those of the `sparse` package, are slow to take rows from."""
    return block.tocsr() if hasattr(block, "tocsr") and block.ndim == 2 else block


def _or_empty(empty: Any, _: int, rows: Any) -> Any:
    return empty if rows is None else rows


def _beside(name: str, position: int, rows: Any, values: Any) -> Any:
    own, theirs = (0 if each is None else count_rows(each) for each in (rows, values))
    if own != theirs:
        raise InputError(
            f"Partition {position} has {own:,} rows of X, but {theirs:,} of {name}. Take both from "
            "the same collection, or call compute_chunk_sizes() on both."
        )
    if hasattr(rows, "iloc") and hasattr(values, "iloc") and _is_shuffled(rows.index, values.index):
        raise InputError(
            f"In partition {position}, {name} has the rows of X in another order. {_PERSIST}"
        )
    return np.asarray(values) if own else None


def _is_shuffled(index: Any, other: Any) -> bool:
    return not index.equals(other) and index.sort_values().equals(other.sort_values())
