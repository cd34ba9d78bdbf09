"""Dask: recognising its collections, reaching a scheduler, and waiting for a result.

Nothing here imports Dask until it is needed, and nothing starts a server. With no client, Dask
runs the tasks on threads of this process.
"""

import logging
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from importlib import import_module
from typing import Any
from weakref import WeakKeyDictionary

from riskbound.runtime.errors import InputError
from riskbound.runtime.memory import usable_bytes
from riskbound.runtime.threads import stop_if_cancelled

CONNECT_SECONDS = 5
FIRST_WORKER_SECONDS = 30
_POLL_SECONDS, _CLOSE_SECONDS = 0.2, 1

Graph = dict[Any, Any]

_checked: WeakKeyDictionary[Any, set[str]] = WeakKeyDictionary()  # The workers, by client.
_connection: ContextVar[Any] = ContextVar("connection", default=None)  # What `connected` opened.


def is_dask(value: object) -> bool:
    return hasattr(type(value), "__dask_graph__")


def require_dask(purpose: str) -> None:
    try:
        import_module("dask")
        import_module("distributed")
    except ImportError:
        raise InputError(
            f'{purpose} needs Dask. In a checkout of riskbound, run: pip install ".[dask]"'
        ) from None


def current_client() -> Any:
    """The user's `distributed.Client`, or None. A task on a worker keeps its work to itself."""
    if (distributed := sys.modules.get("distributed")) is None:
        return None
    if hasattr(distributed.worker.thread_state, "execution_state"):
        return None
    if (own := _connection.get()) is not None:
        _require_running(own)  # Or else the work would carry on in this process.
        return own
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
    token = _connection.set(client)
    try:
        _await_a_worker(client, address)
        check_workers()
        yield
    except Exception:
        _require_running(client)
        raise
    finally:
        _connection.reset(token)
        _close(client)


def compute(graph: Graph, key: Any) -> Any:
    """The value of one key."""
    from dask.task_spec import TaskRef

    (found,) = persist(graph, [key])
    return result_of(found) if isinstance(found, TaskRef) else found


def persist(graph: Graph, keys: list[Any]) -> list[Any]:
    """The keys' futures once they have ended, or with no client their values.

    Whatever interrupts the wait cancels the tasks.
    """
    stop_if_cancelled()
    if (client := current_client()) is None:
        import dask.threaded

        return list((dask.base.get_scheduler() or dask.threaded.get)(graph, keys))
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
            _require_running(future.client)  # What is submitted while it reconnects never ends.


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


def check_workers() -> None:
    """Refuse any that has another version of riskbound, or none."""

    def ask() -> str | None:  # A local function travels as code, so needs no riskbound there.
        try:
            return __import__("riskbound").__version__
        except ImportError:
            return None

    if (client := current_client()) is None:
        return
    if not (new := set(client.nthreads()) - _checked.setdefault(client, set())):
        return
    for worker, theirs in client.run(ask, workers=list(new), on_error="ignore").items():
        if theirs != version():
            raise _other_version(f"The worker at {worker}", theirs, version())
    _checked[client] |= new


def _await_a_worker(client: Any, address: str) -> None:
    try:
        client.wait_for_workers(1, timeout=FIRST_WORKER_SECONDS)
    except TimeoutError:
        raise InputError(
            f"The scheduler at {address} has no workers. Start one: dask worker {address}"
        ) from None


def _require_running(client: Any) -> None:
    if client.status != "running":
        raise InputError("The Dask scheduler stopped answering. Start it again, and then the fit.")


def _close(client: Any) -> None:
    """A busy scheduler must not hold up Ctrl-C. It drops the tasks when the connection ends."""
    log = logging.getLogger("distributed.client")  # It would print a traceback for a lost one.
    was_disabled, log.disabled = log.disabled, True
    try:
        with suppress(TimeoutError):
            client.close(timeout=_CLOSE_SECONDS)
    finally:
        client.status, log.disabled = "closed", was_disabled  # Or its finaliser waits again.


def _other_version(worker: str, theirs: str | None, own: str) -> InputError:
    return InputError(
        f"{worker} has {f'riskbound {theirs}' if theirs else 'no riskbound'}, and this process has "
        f'{own}. On every machine, in a checkout of that version, run: pip install ".[dask]"'
    )
