"""The thread pool.

Callers cut work into tasks that do not depend on the number of threads, and BLAS is held to one
thread, so results are the same to the last bit for any `n_jobs`.
"""

import math
import operator
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar

import scipy.linalg  # noqa: F401  Loads SciPy's own BLAS, so that the controller finds it.
from joblib import cpu_count
from threadpoolctl import ThreadpoolController

from riskbound.runtime.errors import InputError
from riskbound.runtime.work_sharing import Job, WorkSharingPool, stop_if_failed

MAX_THREADS = os.cpu_count() or 1

Task = TypeVar("Task")
Result = TypeVar("Result")


_pool: ContextVar[WorkSharingPool] = ContextVar("pool")
_deadline: ContextVar[float] = ContextVar("deadline", default=math.inf)


class OutOfTime(BaseException):
    """Like Ctrl-C, it is no failure of the work that it stops, and must not be caught as one."""


class _Process:
    """What all the fits in a process share. A forked child starts with a new one."""

    def __init__(self) -> None:
        self.executor = ThreadPoolExecutor(MAX_THREADS, thread_name_prefix="riskbound")
        self._lock = threading.Lock()
        self._blas_holders = 0
        self._blas_threads: list[tuple[Any, int]] = []

    @contextmanager
    def serial_blas(self) -> Iterator[None]:
        with self._lock:
            if not self._blas_holders:
                # Quicker than threadpoolctl's own `limit`, which one row's prediction would feel.
                self._blas_threads = [(each, each.get_num_threads()) for each in _blas()]
                for library, _ in self._blas_threads:
                    library.set_num_threads(1)
            self._blas_holders += 1
        try:
            yield
        finally:
            with self._lock:
                self._blas_holders -= 1
                if not self._blas_holders:
                    for library, count in self._blas_threads:
                        library.set_num_threads(count)


_process = _Process()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: globals().update(_process=_Process()))


@cache
def _blas() -> list[Any]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


@cache
def _usable_cores() -> int:
    """The cores left by affinity, container quotas and the share that joblib gives a worker."""
    share = os.environ.get("OMP_NUM_THREADS", "")
    return min(cpu_count(), int(share)) if share.isdecimal() and int(share) else cpu_count()


@contextmanager
def threads(n_jobs: int | None = None) -> Iterator[None]:
    """Let `parallel_map` use `n_jobs` threads: None or -1 is every core, -2 all but one."""
    if n_jobs == 0:
        raise InputError("n_jobs=0 has no meaning. Give a number of threads, or None for all.")
    n_jobs = n_jobs or -1
    wanted = n_jobs if n_jobs > 0 else _usable_cores() + 1 + n_jobs
    token = _pool.set(WorkSharingPool(min(MAX_THREADS, max(1, wanted)), _process.executor))
    try:
        with _process.serial_blas():
            yield
    finally:
        _pool.reset(token)


def joining_threads(n_jobs: int | None) -> AbstractContextManager[None]:
    """`threads(n_jobs)`. But by default, work inside a search shares the threads of the search."""
    is_inside = _pool.get(None) is not None
    return nullcontext() if is_inside and n_jobs is None else threads(n_jobs)


def thread_count() -> int:
    """How many threads may share a map. Only for cutting work whose result cannot tell."""
    pool = _pool.get(None)
    return pool.size if pool else 1


@contextmanager
def deadline(moment: float) -> Iterator[None]:
    """Raise `OutOfTime` from the fits inside the block once `time.monotonic()` passes `moment`."""
    token = _deadline.set(min(moment, _deadline.get()))
    try:
        yield
    finally:
        _deadline.reset(token)


def stop_if_cancelled() -> None:
    """Ctrl-C reaches only the main thread, so long tasks call this between their steps."""
    stop_if_failed()
    if time.monotonic() > _deadline.get():
        raise OutOfTime


def parallel_map(function: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
    """`[function(task) for task in tasks]`, shared with idle threads. Calls may nest."""

    def run(task: Task) -> Result:
        stop_if_cancelled()
        return function(task)

    if len(tasks) <= 1 or thread_count() == 1:
        return [run(task) for task in tasks]
    return _pool.get().finish(Job(run, tasks))


def together(*calls: Callable[[], Any]) -> list[Any]:
    """The results of calls that do not depend on each other. The caller makes the first."""
    return parallel_map(operator.call, calls)


def spans_within(whole: slice, step: int) -> list[slice]:
    parts = spans(whole.stop - whole.start, step)
    return [slice(whole.start + part.start, whole.start + part.stop) for part in parts]


def spans(length: int, step: int) -> list[slice]:
    """Cut `range(length)` into nearly equal slices of at most `step`."""
    if length <= step:
        return [slice(0, length)]
    count = max(1, -(-length // max(1, step)))
    return [slice(length * i // count, length * (i + 1) // count) for i in range(count)]
