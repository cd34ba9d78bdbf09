"""Write a file so that it is either complete or untouched."""

import errno
import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import BinaryIO

from riskbound.runtime.paths import at_home

_OWNER_ONLY, _ANYONE = 0o600, 0o666


@contextmanager
def replacing(path: str | os.PathLike[str], private: bool = False) -> Iterator[BinaryIO]:
    """Yield a new file that takes the place of `path` if the block ends well.

    It keeps the old file's permissions, unless it is `private`, for its owner alone.
    """
    target = at_home(path)
    if target.exists() and not target.is_file():  # A pipe or a device cannot be replaced.
        with target.open("wb") as file:
            yield file
        return
    target = target.resolve()  # Write through a link, as `open` does.
    if (exists := target.exists()) and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(path))
    draft = target.with_name(f".riskbound-{secrets.token_hex(8)}.tmp")
    mode = _OWNER_ONLY if private else stat.S_IMODE(target.stat().st_mode) if exists else None
    try:
        # Whoever opens a file keeps the right to read it, so the mode is set as it is created.
        with open(draft, "xb", opener=partial(os.open, mode=mode or _ANYONE)) as file:
            if mode is not None:
                with suppress(OSError):
                    draft.chmod(mode)  # The umask has had its say.
            yield file
            file.flush()
            os.fsync(file.fileno())
            file.close()  # Windows renames no open file.
            draft.replace(target)
    except OSError as error:
        if error.filename != str(draft):
            raise
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        with suppress(OSError):
            draft.unlink()
