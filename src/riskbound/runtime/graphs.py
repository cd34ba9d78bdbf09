"""Dask's task graphs: what a collection's partitions are made by, and the tasks of a pass.

The graphs are plain dictionaries, which cost the client and the scheduler far less than `delayed`.
"""

import pickle
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import Any, NamedTuple
from uuid import uuid4

from riskbound.runtime import cluster
from riskbound.runtime.arrays import is_empty
from riskbound.runtime.cluster import Graph
from riskbound.runtime.row_order import arbitrary_shuffles, in_fixed_order, shared_plan
from riskbound.runtime.threads import threads

FAN_IN = 8  # The summaries that one task merges.

# A function, and where its arguments stand among the sources and the results of earlier steps.
Step = tuple[Callable[..., Any], list[int]]


class PartitionSource(NamedTuple):
    """For each partition a value, a task that makes it, or a reference into `graph`."""

    items: Sequence[Any]
    graph: Graph
    is_held: bool = False  # Whether the values are in the workers' memory already.
    shuffles: tuple[int, ...] = ()  # Their order is fixed only in our own passes.
    is_sealed: bool = False  # An array from a data frame, whose steps can no longer be shared.

    @classmethod
    def of(cls, collection: Any) -> "PartitionSource":
        """From a Dask data frame, a series, or an array that is cut only across its rows.

        A partition that one task makes from nothing, as by reading a file, is made where it is
        used. So it never moves between workers, and never waits in memory.
        """
        import dask
        from dask.task_spec import Alias, Task, TaskRef

        cluster.check_workers()
        shuffles: tuple[int, ...] = ()
        is_sealed = False
        if hasattr(collection, "numblocks"):
            is_sealed = any("values" in str(name).split("-") for name in collection.dask.layers)
            shuffles = arbitrary_shuffles(collection.dask) if is_sealed else ()
            partitions = collection.to_delayed(optimize_graph=not shuffles).ravel().tolist()
            # Optimising drops the futures, without which the workers may forget their values.
            graph = {k: node for k, node in collection.dask.items() if isinstance(node, TaskRef)}
        elif (plan := shared_plan(collection)) is not None:
            graph = in_fixed_order(plan.__dask_graph__())
            return cls(
                list(map(TaskRef, plan.__dask_keys__())), graph, False, arbitrary_shuffles(graph)
            )
        else:
            # Or else Dask merges the files of a narrow column, and y is no longer cut as X is.
            with dask.config.set({"optimization.tune.active": False}):
                partitions, graph = collection.to_delayed(), {}
        graph |= dict(partitions[0].dask) if partitions else {}
        graph = in_fixed_order(graph) if shuffles else graph
        items, is_held = [], True
        for partition in partitions:
            node = graph.get(partition.key)
            while isinstance(node, Alias) and node.target != node.key:
                node = graph.get(node.target)
            is_held &= isinstance(node, TaskRef)  # A future.
            is_alone = isinstance(node, Task) and not node.dependencies
            items.append(node if is_alone else TaskRef(partition.key))
        return cls(items, graph, is_held, shuffles, is_sealed)


class Pass(NamedTuple):
    """A task for each partition. None keeps any state, so Dask can repeat those that it loses."""

    graph: Graph
    keys: list[Any]

    @classmethod
    def of(
        cls, sources: list[PartitionSource], steps: list[Step], chosen: Iterable[int], axes: int = 1
    ) -> "Pass":
        """The keys are those of the blocks of an array with this many `axes`."""
        from dask.optimization import cull
        from dask.task_spec import Task

        name, recipe, version = _name("pass"), _pickled(steps), cluster.version()
        graph = {key: node for source in sources for key, node in source.graph.items()}
        keys = []
        for i in chosen:
            keys.append(key := (name, i, *[0] * (axes - 1)))
            items = (source.items[i] for source in sources)
            graph[key] = Task(key, _evaluate, version, recipe, *items)
        return cls(cull(graph, keys)[0], keys)

    def merged(self, merge: Callable[[Any, Any], Any]) -> Any:
        """The results, merged by a tree of tasks in a fixed order. None if there are none."""
        from dask.task_spec import Task, TaskRef

        graph, keys, code = dict(self.graph), self.keys, _pickled(merge)
        while len(keys) > 1:
            name = _name("merge")
            groups = {(name, i): keys[i : i + FAN_IN] for i in range(0, len(keys), FAN_IN)}
            for key, group in groups.items():
                graph[key] = Task(key, _merge, code, *map(TaskRef, group))
            keys = list(groups)
        return cluster.compute(graph, keys[0]) if keys else None

    def kept(self) -> PartitionSource:
        """The results, left in the memory of the workers."""
        from dask.task_spec import TaskRef

        results = cluster.persist(self.graph, self.keys)
        futures = {each.key: each for each in results if isinstance(each, TaskRef)}
        return PartitionSource([*map(TaskRef, futures)] or results, futures, is_held=True)


def _name(kind: str) -> str:
    return f"riskbound-{kind}-{uuid4().hex}"


def _pickled(value: object) -> bytes:
    """A snapshot, which later changes to a model do not reach, and which only workers open."""
    import cloudpickle

    return cloudpickle.dumps(value)


def _evaluate(version: str, recipe: bytes, *sources: Any) -> Any:
    cluster.require_version(version)
    values = list(sources)
    with threads(1):  # Dask runs the partitions side by side.
        for function, slots in pickle.loads(recipe):
            first, *others = (values[slot] for slot in slots)
            values.append(None if is_empty(first) else function(first, *others))
    return values[-1]


def _merge(merge: bytes, *values: Any) -> Any:
    present = [value for value in values if value is not None]
    with threads(1):
        return reduce(pickle.loads(merge), present) if present else None
