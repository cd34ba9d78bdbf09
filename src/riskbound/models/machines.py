"""What SVC and LinearSVC share: each fits several two-class machines, and reports on them."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import TypeVar

import numpy as np

from riskbound.runtime.arrays import Floats, Ints
from riskbound.runtime.errors import NotSeparableError
from riskbound.runtime.progress import listening, report_progress
from riskbound.runtime.threads import joining_threads, parallel_map
from riskbound.solvers.solution import Solution, Status

SERIAL_WORK = 5e7  # About a millisecond, of which waking a thread would take a good part.

Task = TypeVar("Task")
Result = TypeVar("Result")


def threads_for(work: float, n_jobs: int | None) -> AbstractContextManager[None]:
    """`threads(n_jobs)`, or one thread if the `work`, in multiply-adds, is too little to share."""
    # 0 is left to be refused.
    return joining_threads(1 if work <= SERIAL_WORK and n_jobs != 0 else n_jobs)


def side_by_side(fit: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
    """`parallel_map`, with progress counted in finished machines if there are several."""
    finished = itertools.count(1)

    def fit_and_count(task: Task) -> Result:
        with listening(None):
            result = fit(task)
        report_progress(next(finished) / len(tasks))
        return result

    return parallel_map(fit if len(tasks) == 1 else fit_and_count, tasks)


def worst_of(solutions: Iterable[Solution]) -> Solution:
    return max(solutions, key=lambda solution: (not solution.converged, solution.optimality))


def one_or_each(values: Sequence[float] | Floats) -> float | Floats:
    return float(values[0]) if len(values) == 1 else np.array(values)


def in_class_order(table: Floats, labels: Ints) -> tuple[Ints, Floats]:
    """The support vectors in class order, and their columns of a table of multipliers."""
    support = np.flatnonzero(table.any(axis=0))
    support = support[np.argsort(labels[support], kind="stable")]
    return support, table.take(support, axis=1)


def require_separated(solution: Solution, least_margin: float, sides: str, means: str) -> None:
    if solution.status is Status.UNBOUNDED or not least_margin > 0:
        verdict = "cannot be" if solution.status is Status.UNBOUNDED else "could not be"
        raise NotSeparableError(
            f"{sides} {verdict} separated {means}: they are not separable, or only by a margin "
            "too thin to compute. C=inf needs a hard margin, so use a finite C, or scale the "
            "columns."
        )
