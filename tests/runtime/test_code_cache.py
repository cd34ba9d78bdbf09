"""A compilation cache that is damaged, or cannot be written, costs only time."""

import errno
import os

import numba
import numpy as np
import pytest

from riskbound.runtime.jit import jit


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    return tmp_path


def as_in_a_new_process():
    def successor(x):
        return x + 1

    return jit(successor)


def is_cached(x):
    function = as_in_a_new_process()
    assert function(x) == x + 1
    return bool(function.stats.cache_hits)


def flipped(content):
    at = len(content) // 2
    return content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]


DAMAGE = {
    "cut": lambda content: content[:40],
    "empty": lambda _: b"",
    "zeros": lambda content: bytes(len(content)),
    "noise": lambda content: np.random.default_rng(0).bytes(len(content)),
    "one bit": flipped,
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("files", ["*.nbi", "*.nbc"])
def test_a_damaged_cache_is_written_again(folder, files, damage):
    assert [is_cached(2), is_cached(2)] == [False, True]
    (file,) = folder.rglob(files)
    file.write_bytes(DAMAGE[damage](file.read_bytes()))
    assert not is_cached(2) or (files, damage) == ("*.nbi", "one bit")  # It may not matter.
    assert is_cached(2)


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS])
def test_a_failed_write_leaves_no_other_code_under_the_name(folder, monkeypatch, caplog, code):
    assert not is_cached(2)
    next(folder.rglob("*.nbi")).unlink()
    replace = os.replace

    def only_the_index(draft, path):
        if path.endswith(".nbc"):
            raise OSError(code, os.strerror(code))
        replace(draft, path)

    with monkeypatch.context() as patch, caplog.at_level("INFO", "riskbound"):
        patch.setattr(os, "replace", only_the_index)
        assert not is_cached(2.5)
    assert os.strerror(code) in caplog.text
    assert [is_cached(2.5), is_cached(2.5)] == [False, True]
