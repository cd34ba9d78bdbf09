"""Progress events: long computations report them, and whoever is listening draws them."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Listener = Callable[[float], None]

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


def report_progress(fraction: float) -> None:
    """Say what share of the current job, from 0 to 1, is done."""
    if listener := _listener.get():
        listener(min(1.0, max(0.0, fraction)))


def closeness(optimality: float, tol: float) -> float:
    """A solver's progress: the share of the digits that `tol` asks for that it has gained."""
    return math.log(min(optimality, 1) + tol) / math.log(min(tol, 0.5)) if tol else 0.0


@contextmanager
def listening(listener: Listener | None) -> Iterator[None]:
    """Send the reports made inside the block to `listener`, or to nobody."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


@contextmanager
def stage(index: int, count: int, span: int = 1) -> Iterator[None]:
    """Count the reports made inside the block as `span` of `count` equal parts, from `index`."""
    outer = _listener.get()
    with listening((lambda fraction: outer((index + span * fraction) / count)) if outer else None):
        yield
    report_progress((index + span) / count)


@contextmanager
def progress_bar(title: str, *, shown: bool = True) -> Iterator[None]:
    """Draw the reports made inside the block on standard error."""
    if not shown:
        yield
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress, TimeElapsedColumn

    columns = (*Progress.get_default_columns()[:-1], TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task(escape(title), total=1.0)

        def advance(fraction: float) -> None:
            bar.update(task, completed=max(fraction, bar.tasks[0].completed))

        with listening(advance):
            yield
        advance(1.0)
