"""Run a search's trials on the workers of a Dask cluster, ahead of the search itself.

The search still takes its trials one at a time, and each still starts from the parent that the plan
gave it. So the workers change when a candidate is fitted, but never how, nor which one wins.
"""

import pickle
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import CancelledError
from functools import cached_property
from typing import Any

from riskbound.certification.search.evaluator import CandidateEvaluator
from riskbound.certification.search.trials import Trial, attempt
from riskbound.runtime import cluster
from riskbound.runtime.progress import listening

Result = tuple[Trial, list[Any]]  # With what each evaluator would start a neighbour from.

# A worker's threads share the evaluators, and a trial uses every core.
_one_at_a_time = threading.Lock()


class _Job:
    """The rows and the candidates. A worker opens it once, so that shared work is kept."""

    def __init__(self, pickled: bytes) -> None:
        self._pickled = pickled

    def __reduce__(self) -> tuple[Any, ...]:
        return _Job, (self._pickled,)

    def __sizeof__(self) -> int:
        return 2 * len(self._pickled)

    @cached_property
    def opened(self) -> tuple[Callable[[int], Trial], Sequence[CandidateEvaluator]]:
        return pickle.loads(self._pickled)


class DistributedSearch:
    def __init__(
        self, client: Any, run: Callable[[int], Trial], evaluators: Sequence[CandidateEvaluator]
    ) -> None:
        import cloudpickle

        cluster.check_workers()
        self._client, self._run, self._evaluators = client, run, evaluators
        job = _Job(cloudpickle.dumps((run, evaluators)))
        self._job = client.scatter(job, broadcast=True, hash=False)
        self._futures: dict[int, Any] = {}

    def expect(self, indices: Iterable[int]) -> None:
        """Begin the trials that the search is likely to want, the first of them first."""
        for index in indices:
            if self._job is not None and index not in self._futures:
                parent = self._parent(index)
                self.expect([] if parent is None else [parent])
                arguments = (cluster.version(), self._job, index, parent)
                earlier = None if parent is None else self._futures[parent]
                self._futures[index] = self._client.submit(
                    _trial, *arguments, earlier, pure=False, priority=-len(self._futures)
                )

    def forget(self, index: int) -> None:
        """Dask drops the trial, unless another is to start from it."""
        self._futures.pop(index, None)

    def trial(self, index: int) -> Trial:
        self.expect([index])
        try:
            if self._job is not None:
                trial, starts = cluster.result_of(self._futures[index])
                _remember(self._evaluators, index, starts)
                return trial
        except CancelledError:  # The rows were lost with the workers that held them.
            self.close()
        return self._run(index)

    def close(self) -> None:
        for future in [*self._futures.values(), self._job] if self._job else []:
            future.release()
        self._job, self._futures = None, {}

    def _parent(self, index: int) -> int | None:
        return self._evaluators[0].parent(index) if self._evaluators else None


def _remember(evaluators: Sequence[CandidateEvaluator], index: int, starts: list[Any]) -> None:
    for evaluator, start in zip(evaluators, starts, strict=True):
        evaluator.starts[index] = start


def _trial(version: str, job: _Job, index: int, parent: int | None, earlier: Any) -> Result:
    from distributed import get_worker

    cluster.require_version(version)
    worker = get_worker()
    task = worker.state.tasks.get(worker.get_current_task())

    def stop_if_unwanted(_: float = 0.0) -> None:  # Dask cannot interrupt a task that has begun.
        if task is not None and task.state == "cancelled":
            raise _Unwanted

    with _one_at_a_time, listening(stop_if_unwanted):
        run, evaluators = job.opened
        if parent is not None:
            _remember(evaluators, parent, earlier[1])
        try:
            stop_if_unwanted()
            trial = attempt(index, lambda: run(index))
        except _Unwanted:
            trial = Trial(index, "failed", failure=CancelledError())
        return trial, [evaluator.starts.get(index) for evaluator in evaluators]


class _Unwanted(BaseException):
    """It is no failure of the fit that it stops, and must not be caught as one."""
