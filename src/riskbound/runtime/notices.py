"""The wording that messages about data share."""

import inspect
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from difflib import get_close_matches

from riskbound.runtime.errors import DataWarning

_LONGEST_QUOTE = 40
_LIBRARIES = {"riskbound", "sklearn", "joblib", "contextlib"}

_record: ContextVar[list[str] | None] = ContextVar("record", default=None)
_is_quiet = ContextVar("is quiet", default=False)


def notify(message: str, aloud: bool = True) -> None:
    """What is not said `aloud` is only recorded."""
    if (record := _record.get()) is not None and message not in record:
        record.append(message)
    if aloud and not _is_quiet.get():
        warnings.warn(message, DataWarning, stacklevel=_users_level())


def _users_level() -> int:
    """The `stacklevel` at which the caller's warning points to the user's own line."""
    frame, level = inspect.currentframe(), 0
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in _LIBRARIES:
        frame, level = frame.f_back, level + 1
    return level


@contextmanager
def recording(*, quietly: bool = False) -> Iterator[list[str]]:
    """Keep a copy of the notices raised inside the block. `quietly` keeps them from being shown."""
    record: list[str] = []
    token, quiet = _record.set(record), _is_quiet.set(quietly or _is_quiet.get())
    try:
        yield record
    finally:
        _record.reset(token)
        _is_quiet.reset(quiet)


def counted(count: int, noun: str) -> str:
    """`1 row`, `4,601 rows`, `2 classes`."""
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"


def listed(values: Iterable[object], limit: int = 5) -> str:
    """`'a', 'b' and 3 more`."""
    texts = [str(value) for value in values]
    shown = ", ".join(
        repr(text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "...")
        for text in texts[:limit]
    )
    return shown if len(texts) <= limit else f"{shown} and {len(texts) - limit:,} more"


def suggestion(name: str, spare: Iterable[str], columns: Iterable[str]) -> str:
    """What to tell someone who asked for a missing column, and may have meant a spare one."""
    folded = {each.casefold(): each for each in spare}
    if close := get_close_matches(name.casefold(), folded, n=1):
        return f"Did you mean {folded[close[0]]!r}?"
    return f"The columns are {listed(columns, 12)}."
