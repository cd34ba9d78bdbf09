"""The command line: one file a command, which parses, calls the library and prints."""

import gc
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NoReturn

from riskbound.cli import invocation
from riskbound.cli.messages import reporting


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    with reporting(), _collecting_seldom():
        from riskbound.cli.app import run

        invocation.arguments.set(tuple(sys.argv[1:] if arguments is None else arguments))
        run(invocation.arguments.get())
    sys.exit(0)


@contextmanager
def _collecting_seldom() -> Iterator[None]:
    """A full collection visits every object of every library, and a wide table sets off many."""
    young, middle, old = gc.get_threshold()
    gc.set_threshold(young, middle, 100 * old)
    try:
        yield
    finally:
        gc.set_threshold(young, middle, old)
