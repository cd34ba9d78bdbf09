"""Warnings and errors as lines on standard error, and the exit status that goes with them."""

import io
import logging
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NoReturn

_BAD_INPUT = 2
ALARM = 3  # From `monitor`.
_INTERRUPTED = 130  # 128 + SIGINT, as shells report it.
_READER_LEFT = 141  # 128 + SIGPIPE.


@contextmanager
def reporting() -> Iterator[None]:
    """A command only raises `InputError` and calls `warnings.warn`; this does the rest."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    told: set[str] = set()

    def tell_once(line: str) -> None:
        if line not in told:
            told.add(line)
            print(line, file=sys.stderr)

    def tell(message: Warning | str, *_: object, **__: object) -> None:
        tell_once(f"warning: {message}")

    with warnings.catch_warnings(), _logging_to(tell_once):
        warnings.simplefilter("always", UserWarning)
        warnings.showwarning = tell
        try:
            yield
            sys.stdout.flush()
        except KeyboardInterrupt:
            sys.exit(_INTERRUPTED)
        except BrokenPipeError:
            _discard_output()
            sys.exit(_READER_LEFT)
        except ValueError as error:  # InputError, and scikit-learn's checks of the same kind.
            _fail(str(error))
        except OSError as error:
            if error.filename is None:
                _discard_output()
            _fail(f"Cannot write {error.filename or 'the output'}: {error.strerror or error}.")
        except MemoryError:
            _fail("There is not enough memory. Use fewer rows or columns.")


@contextmanager
def _logging_to(tell: Callable[[str], None]) -> Iterator[None]:
    class Teller(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            tell(record.getMessage())

    log, teller = logging.getLogger("riskbound"), Teller()
    level = log.level
    log.setLevel(logging.INFO)
    log.addHandler(teller)
    try:
        yield
    finally:
        log.removeHandler(teller)
        log.setLevel(level)


def _fail(message: str) -> NoReturn:
    print("error:", "\n".join(message.strip().splitlines()[:2]), file=sys.stderr)
    sys.exit(_BAD_INPUT)


def _discard_output() -> None:
    """Python flushes standard output as it exits, and would complain a second time."""
    if sys.stdout is sys.__stdout__:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
