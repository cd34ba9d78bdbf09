"""Switching scikit-learn's classes to our solvers, in this process and in joblib's workers."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import ExitStack
from functools import wraps
from threading import RLock
from typing import Any

from joblib import Parallel

from riskbound.interop import libsvm
from riskbound.interop.catalogue import MODULE_OF, their_class
from riskbound.interop.stand_ins import fit_in_place_of, predict_in_place_of


def patch_sklearn(*, log: bool = False) -> None:
    """Have scikit-learn's classes fit with riskbound's solvers, whoever builds them.

    It holds for classes and estimators that were imported or built earlier, and in joblib's
    workers. The estimators remain scikit-learn's, and their pickles load without riskbound. A fit
    that needs what riskbound lacks is left to scikit-learn.

    Parameters
    ----------
    log : bool, default=False
        Write a line to standard error for each fit, which says who made it.
    """
    _PATCH.hold(_USER, log)


def unpatch_sklearn() -> None:
    """Undo `patch_sklearn`. The models that were fitted meanwhile keep working."""
    _PATCH.release(_USER)


class _Patch:
    """It is in force while anyone holds it: the user, or a task that came from another process."""

    def __init__(self) -> None:
        self._lock, self._undo = RLock(), ExitStack()
        self._holders: dict[object, bool] = {}  # Whether each wants the log.

    def hold(self, holder: object, log: bool) -> None:
        with self._lock:
            if not self._holders:
                self._apply()
            self._holders[holder] = log

    def release(self, holder: object) -> None:
        with self._lock:
            self._holders.pop(holder, None)
            if not self._holders:
                self._undo.close()

    @property
    def logs(self) -> bool:
        with self._lock:
            return any(self._holders.values())

    def _log(self, line: str) -> None:
        if self.logs:
            sys.stderr.write(f"riskbound: {line}\n")

    def _apply(self) -> None:
        for name in MODULE_OF:
            kind = their_class(name)
            self._replace(kind, "fit", fit_in_place_of(kind.fit, name, self._log))
            for method, ours in libsvm.STAND_INS.items() if kind in libsvm.MACHINES else ():
                self._replace(kind, method, predict_in_place_of(getattr(kind, method), name, ours))
        self._replace(Parallel, "__call__", _sending_the_patch(Parallel.__call__))

    def _replace(self, kind: type, name: str, method: Callable[..., Any]) -> None:
        if name in vars(kind):
            self._undo.callback(setattr, kind, name, vars(kind)[name])
        else:
            self._undo.callback(delattr, kind, name)
        setattr(kind, name, method)


_PATCH, _USER = _Patch(), object()


class _PatchedTask:
    """A worker is patched only while it runs one of these, since joblib uses it again later."""

    def __init__(self, function: Callable[..., Any], log: bool) -> None:
        self.function, self.log = function, log

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        _PATCH.hold(self, self.log)
        try:
            return self.function(*args, **kwargs)
        finally:
            _PATCH.release(self)


def _sending_the_patch(run: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(run)
    def call(self: Parallel, iterable: Iterable[Any]) -> Any:
        log = _PATCH.logs
        tasks: Iterator[Any] = ((_PatchedTask(task, log), *given) for task, *given in iterable)
        return run(self, list(tasks) if isinstance(iterable, Sized) else tasks)

    return call
