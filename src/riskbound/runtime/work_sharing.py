"""How the threads of one fit share out nested lists of tasks.

A thread posts a job and works on it, and any free thread joins in. While it waits for those to
finish, it helps with the jobs that they have posted, and with no other: it may be holding a lock.
"""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Executor
from contextvars import ContextVar, copy_context
from itertools import chain
from typing import Any

import numpy as np

from riskbound.runtime.arrays import Ints
from riskbound.runtime.jit import jit
from riskbound.runtime.simd import read_afresh

# About a millisecond. A thread that sleeps through a short serial step is slow to wake.
SPINS = 4_000_000

_enclosing_jobs: ContextVar[tuple["Job", ...]] = ContextVar("enclosing_jobs", default=())


def stop_if_failed() -> None:
    """A failure in any enclosing job stops all the work under it."""
    for job in _enclosing_jobs.get():
        if job.failures:
            raise CancelledError


class Job:
    """Two or more tasks, of which the first is kept for the thread that posts them."""

    def __init__(self, function: Callable[[Any], Any], tasks: Sequence[Any]) -> None:
        self._function, self._tasks, self._context = function, tasks, copy_context()
        self._waiting = iter(range(1, len(tasks)))
        self._ancestors = _enclosing_jobs.get()
        self.results: list[Any] = [None] * len(tasks)
        self.failures: list[BaseException] = []
        self.active_workers = 0

    def is_under(self, job: "Job | None") -> bool:
        return job is None or job in self._ancestors

    def work(self, *own: int) -> None:
        """Do the `own` tasks, and then others until none is left."""
        self._context.copy().run(self._work, own)

    def _work(self, own: tuple[int, ...]) -> None:
        _enclosing_jobs.set((*self._ancestors, self))
        try:
            for index in chain(own, self._waiting):
                self.results[index] = self._function(self._tasks[index])
        except BaseException as failure:
            self.failures.append(failure)


class WorkSharingPool:
    """The caller's thread, and up to `size` − 1 workers from an executor."""

    def __init__(self, size: int, executor: Executor) -> None:
        self.size, self._executor = size, executor
        self._open: list[Job] = []  # Those that may have tasks left, the oldest first.
        self._workers, self._abandoned = 0, False
        self._changed = threading.Condition(threading.Lock())
        self._version = np.zeros(1, np.int64)  # Counts the changes, for threads that spin.

    def finish(self, job: Job) -> list[Any]:
        """The job's results, or its first failure."""
        try:
            self._post(job)
            job.work(0)
            with self._changed:
                self._close(job)
            while self._help(job):
                pass
        except BaseException as interruption:  # Ctrl-C may have left `active_workers` wrong.
            job.failures.append(interruption)
            with self._changed:
                self._abandoned = True
                self._notify()
            raise
        if job.failures:
            raise job.failures[0]
        return job.results

    def _post(self, job: Job) -> None:
        # Compiled here, lest a worker still be compiling it when the fit is over.
        _spin(self._version, 0, 0)
        with self._changed:
            self._open.append(job)
            started = min(self.size - 1 - self._workers, len(job.results) - 1)
            self._workers += started
            self._notify()
        for _ in range(started):
            self._executor.submit(self._serve)

    def _serve(self) -> None:
        while self._help(None):
            pass

    def _help(self, awaited: Job | None) -> bool:
        """Join a job, or wait for one. False once `awaited` is done, or a worker is to leave."""
        with self._changed:
            if awaited and not awaited.active_workers:
                return False
            if self._abandoned:
                raise CancelledError
            version = int(self._version[0])
            if job := next((each for each in self._open if each.is_under(awaited)), None):
                job.active_workers += 1
        if job:
            job.work()
            with self._changed:
                job.active_workers -= 1
                self._close(job)
                self._notify()
            return True
        _spin(self._version, version, SPINS)
        with self._changed:
            if self._version[0] == version and not awaited:
                self._workers -= 1
                return False
            self._changed.wait_for(lambda: self._version[0] != version)
        return True

    def _close(self, job: Job) -> None:
        if job in self._open:
            self._open.remove(job)

    def _notify(self) -> None:
        self._version[0] += 1
        self._changed.notify_all()


@jit
def _spin(counter: Ints, value: int, looks: int) -> None:
    """Wait, without the GIL, for the counter to leave `value`."""
    for _ in range(looks):
        if read_afresh(counter) != value:
            return
