"""Polars waits for ever in a forked child if its parent had used it. We say so instead."""

import os
import threading
from functools import cache

import polars as pl

from riskbound.runtime.errors import InputError

_PATIENCE = 10.0  # Seconds, for work that takes a millisecond.
_FIRST_PROCESS = os.getpid()


def require_polars() -> None:
    if (process := os.getpid()) != _FIRST_PROCESS and not _answers(process):
        raise InputError(
            "Tables cannot be used in this process: it was forked after Polars had started its "
            "threads. Start workers with joblib, or with multiprocessing's 'spawn' or "
            "'forkserver', or fork before any table is read or scored."
        )


@cache
def _answers(process: int) -> bool:
    def work() -> None:
        pl.DataFrame({"a": [1, 2], "b": [3, 4]})[[1, 0]].select(pl.all().sum())

    probe = threading.Thread(target=work, daemon=True)
    probe.start()
    probe.join(_PATIENCE)
    return not probe.is_alive()
