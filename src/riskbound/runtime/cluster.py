"""Dask: recognising its collections, reaching a scheduler, and waiting for a result.

Nothing here imports Dask until it is needed, and nothing starts a server. With no client, Dask
runs the tasks on threads of this process.
"""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any
from weakref import WeakKeyDictionary

from riskbound.runtime.errors import InputError
from riskbound.runtime.memory import usable_bytes
from riskbound.runtime.threads import stop_if_cancelled

CONNECT_SECONDS = 5
FIRST_WORKER_SECONDS = 30
_POLL_SECONDS = 0.2

Graph = dict[Any, Any]

_checked: WeakKeyDictionary[Any, set[str]] = WeakKeyDictionary()  # The workers, by client.


def is_dask(value: object) -> bool:
    return hasattr(type(value), "__dask_graph__")


def require_dask(purpose: str) -> None:
    try:
        import_module("dask")
        import_module("distributed")
    except ImportError:
        raise InputError(
            f"{purpose} needs Dask. Install it with: pip install 'riskbound[dask]'"
        ) from None


def current_client() -> Any:
    """The user's `distributed.Client`, or None. A task on a worker keeps its work to itself."""
    if (distributed := sys.modules.get("distributed")) is None:
        return None
    if hasattr(distributed.worker.thread_state, "execution_state"):
        return None
    try:
        return distributed.default_client()
    except ValueError:
        return None


@contextmanager
def connected(address: str) -> Iterator[None]:
    """Run the block's work on the cluster whose scheduler is at `address`."""
    require_dask("--scheduler")
    from distributed import Client

    try:
        client = Client(address, timeout=CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address} ({str(error).splitlines()[0]}). Give the "
            "address that `dask scheduler` printed, such as tcp://127.0.0.1:8786."
        ) from None
    with client:
        try:
            client.wait_for_workers(1, timeout=FIRST_WORKER_SECONDS)
        except TimeoutError:
            raise InputError(
                f"The scheduler at {address} has no workers. Start one: dask worker {address}"
            ) from None
        check_workers(client)
        yield


def compute(graph: Graph, key: Any) -> Any:
    """The value of one key. Whatever interrupts the wait cancels the tasks."""
    (found,) = persist(graph, [key])
    return found if current_client() is None else result_of(found)


def persist(graph: Graph, keys: list[Any]) -> list[Any]:
    """The keys' futures, once they have ended. With no client, their values."""
    stop_if_cancelled()
    if (client := current_client()) is None:
        import dask.threaded

        return list((dask.base.get_scheduler() or dask.threaded.get)(graph, keys))
    check_workers(client)
    futures = client.get(graph, keys, sync=False)
    try:
        for future in futures:
            _wait_for(future)
    except BaseException:
        # A notebook keeps the traceback, and with it the futures, so Dask would carry on.
        for future in futures:
            future.release()
        raise
    return futures


def result_of(future: Any) -> Any:
    from distributed import KilledWorker

    _wait_for(future)
    try:
        return future.result()
    except KilledWorker:
        raise InputError(
            "Several workers died on the same task, most likely for want of memory. Use smaller "
            "partitions, or fewer threads or more memory for each worker."
        ) from None


def _wait_for(future: Any) -> None:
    """A timeout on `result` would also cut short the transfer of a large value, again and again."""
    stop_if_cancelled()
    if not future.done():
        ended = threading.Event()
        future.add_done_callback(lambda _: ended.set())
        while not ended.wait(_POLL_SECONDS):
            stop_if_cancelled()


def memory_bytes() -> float:
    """What the workers may use together, or else what this process may."""
    if (client := current_client()) is None:
        return usable_bytes()
    workers = client.scheduler_info(n_workers=-1)["workers"].values()
    return sum(worker["memory_limit"] or 0 for worker in workers)


def version() -> str:
    return import_module("riskbound").__version__


def require_version(own: str) -> None:
    """For a task to call, since a worker may join after the others were checked."""
    if version() != own:
        raise _other_version("A worker", version(), own)


def check_workers(client: Any) -> None:
    """Refuse any that has another version of riskbound, or none."""

    def ask() -> str | None:  # A local function travels as code, so needs no riskbound there.
        try:
            return __import__("riskbound").__version__
        except ImportError:
            return None

    if not (new := set(client.nthreads()) - _checked.setdefault(client, set())):
        return
    for worker, theirs in client.run(ask, workers=list(new), on_error="ignore").items():
        if theirs != version():
            raise _other_version(f"The worker at {worker}", theirs, version())
    _checked[client] |= new


def _other_version(worker: str, theirs: str | None, own: str) -> InputError:
    return InputError(
        f"{worker} has {f'riskbound {theirs}' if theirs else 'no riskbound'}, and this process has "
        f"{own}. On every machine, run: pip install 'riskbound[dask]=={own}'"
    )
