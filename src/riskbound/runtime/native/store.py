"""Object files on disk: those that come with the package, and those compiled since.

A file's name says what it was compiled from and for, so no file is ever out of date.
"""

import logging
import os
import platform
import secrets
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from riskbound.runtime.native.call_graph import digest, source_digest
from riskbound.runtime.native.processor import Level
from riskbound.runtime.native.signatures import Signature, line_for

SHIPPED = Path(__file__).with_name("objects")
# A free-threaded Python has a longer header on each object.
_PLATFORM = f"{sys.platform} {platform.machine()} {object.__basicsize__}"


class Entry(NamedTuple):
    line: str  # Its function and signature, as `signatures.txt` would list them.
    code: bytes


def name_for(function: Callable[..., Any], signature: Signature, level: Level) -> str:
    contents = digest(line_for(function, signature), source_digest(function), _PLATFORM)
    return f"{function.__name__.lstrip('_')}-{level.name}-{contents}"


def read(name: str) -> Entry | None:
    return next(filter(None, (read_from(each, name) for each in (SHIPPED, *caches()))), None)


def read_from(folder: Path, name: str) -> Entry | None:
    """A damaged file counts as absent, since its code would run. zlib holds the checksum."""
    with suppress(OSError, zlib.error):
        line, _, code = zlib.decompress((folder / name).read_bytes()).partition(b"\n")
        return Entry(line.decode(), code)
    return None


def keep(name: str, entry: Entry) -> None:
    """In the first cache folder that takes it."""
    reason = "there is no home folder"
    for folder in caches():
        try:
            return write_to(folder, name, entry)
        except OSError as error:
            reason = str(error.strerror)
    logging.getLogger("riskbound").info(
        f"The compiled code cannot be kept ({reason}), so the next run will compile it again. "
        "Set NUMBA_CACHE_DIR to a writable folder with room."
    )
    return None


def write_to(folder: Path, name: str, entry: Entry) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    draft = folder / f".{secrets.token_hex(8)}.tmp"
    try:
        draft.write_bytes(zlib.compress(b"\n".join([entry.line.encode(), entry.code])))
        draft.replace(folder / name)
    finally:
        draft.unlink(missing_ok=True)


def caches() -> Iterator[Path]:
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        yield Path(chosen, "riskbound")
        return
    yield Path(__file__).with_name("__pycache__") / "objects"
    with suppress(RuntimeError):  # There is no home folder.
        yield Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "riskbound")
