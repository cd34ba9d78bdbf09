"""Numba's disk cache, made to cost only time when it is damaged or cannot be written."""

import logging
import pickle
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from numba.core.caching import FunctionCache, IndexDataCacheFile


class CheckedCache(FunctionCache):
    """Raises RuntimeError if no folder for it is writable."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _CheckedFiles(self.cache_path, self._impl.filename_base, stamp)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        try:
            super().save_overload(signature, compiled)
        except OSError as error:
            logging.getLogger("riskbound").info(
                f"The compiled code cannot be kept ({error.strerror}), so the next run will "
                "compile again. Set NUMBA_CACHE_DIR to a writable folder with room."
            )


class _CheckedFiles(IndexDataCacheFile):
    """An entry that is not sound counts as absent, so it is compiled and written again.

    Each has a checksum, since damaged machine code would run. Each also says what it is for, since
    the index is written first and, after a failure, may name a file that holds other code.
    """

    def save(self, key: Any, data: Any) -> None:
        code = self._dump(data)
        super().save(key, (self._label(key, code), code))

    def load(self, key: Any) -> Any:
        with suppress(Exception):  # Unpickling can fail in any way.
            label, code = super().load(key)
            if label == self._label(key, code):
                return pickle.loads(code)
        return None

    def _label(self, key: Any, code: bytes) -> tuple[Any, ...]:
        return self._version, self._source_stamp, key, zlib.crc32(code)

    def _load_index(self) -> dict[Any, str]:
        with suppress(Exception):
            index = super()._load_index()
            if set(index.values()) == {self._data_name(k + 1) for k in range(len(index))}:
                return index
        return {}
