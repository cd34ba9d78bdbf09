"""Keep the rows of one Dask table in one order, in all its columns and in every pass.

Dask optimises X and y apart, so each gets its own run of any join, shuffle or user's function. And
its shuffle on disk, the default without a cluster, orders the rows as its threads happen to finish.
"""

from collections import Counter
from typing import Any

from riskbound.runtime.cluster import Graph

# Steps of a data frame, with their subclasses, whose rows may come in another order each time.
_REORDERING = {"Merge", "JoinRecursive", "ShuffleBase", "BaseSetIndexSortValues", "MapPartitions"}
_REORDERING |= {"ApplyConcatApply", "GroupByApply", "MapOverlap"}
_TO_DISK = "shuffle-partition-"  # The tasks that append one partition each to a shuffle's files.
_SHUFFLES = ["shuffle", "hash-join", "hashjoin", "broadcastjoin"]


def shared_plan(frame: Any) -> Any:
    """The frame's expression, such that frames with a reordering step in common share its tasks.

    None if it has no such step. Only what comes before those steps is optimised.
    """
    from dask.dataframe.dask_expr._expr import Expr

    plans: dict[str, Any] = {}

    def plan(step: Any) -> Any:
        if not isinstance(step, Expr) or not step.ndim:  # A scalar has no rows to reorder.
            return None
        if step._name not in plans:
            inner, reorders = list(map(plan, step.operands)), _reorders(type(step))
            plans[step._name] = None
            if reorders or any(each is not None for each in inner):
                given = (optimised(each) if reorders else each for each in step.operands)
                pairs = zip(given, inner, strict=True)
                plans[step._name] = type(step)(*(a if b is None else b for a, b in pairs))
        return plans[step._name]

    def optimised(step: Any) -> Any:
        return step.simplify() if isinstance(step, Expr) and plan(step) is None else step

    whole = plan(frame.expr)
    return None if whole is None else whole.lower_completely()


def _reorders(kind: type) -> bool:
    """`from_map` runs a user's function too. Dask's own readers are its subclasses."""
    return kind.__name__ == "FromMap" or any(each.__name__ in _REORDERING for each in kind.__mro__)


def arbitrary_shuffles(graph: Graph) -> tuple[int, ...]:
    """The sizes of the shuffles after which Dask's order of the rows is not to be relied on.

    They are those on disk, and any of Parquet, whose files Dask merges by the columns asked for.
    """
    sizes = Counter(str(key[0]) for key in graph if isinstance(key, tuple))
    marks = _SHUFFLES if any("parquet" in name for name in sizes) else [_TO_DISK]
    return tuple(sorted(size for name, size in sizes.items() if any(m in name for m in marks)))


def in_fixed_order(graph: Graph) -> Graph:
    """Each partition waits for the one before it to be appended to its shuffle's files."""
    from dask._task_spec import convert_legacy_graph
    from dask.task_spec import Task, TaskRef

    graph = convert_legacy_graph(graph)
    appends = [key for key in graph if isinstance(key, tuple) and str(key[0]).startswith(_TO_DISK)]
    for name, at in appends:
        if (name, at - 1) in graph:
            graph[name, at] = Task((name, at), _after, TaskRef((name, at - 1)), graph[name, at])
    return graph


def _after(_: object, value: Any) -> Any:
    return value
