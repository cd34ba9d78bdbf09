"""A cache of machine code that is damaged, or cannot be written, costs only time."""

import errno
import os
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

from riskbound.runtime.jit import Compiled, jit
from riskbound.runtime.native import call_graph, store
from riskbound.runtime.native.processor import LEVEL
from riskbound.runtime.native.signatures import LISTED, parse_line


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    return tmp_path / "riskbound"


def successor(x):
    return x + 1


@pytest.fixture
def is_cached(caplog):
    def as_in_a_new_process(x):
        caplog.clear()
        with caplog.at_level("INFO", "riskbound"):
            assert jit(successor)(x) == x + 1
        return "Compiling" not in caplog.text

    return as_in_a_new_process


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
def test_a_damaged_file_is_written_again(folder, is_cached, damage):
    assert [is_cached(2), is_cached(2)] == [False, True]
    (file,) = folder.iterdir()
    file.write_bytes(DAMAGE[damage](file.read_bytes()))
    assert [is_cached(2), is_cached(2)] == [False, True]


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS])
def test_a_failed_write_says_so_and_leaves_nothing(folder, is_cached, monkeypatch, caplog, code):
    def fail(draft, path):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(Path, "replace", fail)
    assert not is_cached(2.5)
    assert os.strerror(code) in caplog.text
    assert "NUMBA_CACHE_DIR" in caplog.text
    assert not list(folder.iterdir())


def test_no_home_folder_is_needed(monkeypatch):
    def homeless():
        raise RuntimeError("Could not determine home directory.")

    monkeypatch.setattr(Path, "home", homeless)
    for name in ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    assert [each.parent.name for each in store.caches()] == ["__pycache__"]


def test_a_name_changes_with_a_callee_or_a_constant(tmp_path):
    def name(step, constant):
        (file := tmp_path / "callee.py").write_text(source := f"def step(x): return x + {step}")
        scope = {"__name__": "made", "SIZE": constant}
        exec(compile(source, file, "exec"), scope)
        exec(compile("def caller(x): return step(x) * SIZE", __file__, "exec"), scope)
        call_graph._file_digest.cache_clear()
        return store.name_for(scope["caller"], ("int",), LEVEL)

    assert name(1, 8) == name(1, 8)
    assert len({name(1, 8), name(2, 8), name(1, 9)}) == 3


def test_a_file_that_changes_after_its_import_lends_no_name_to_the_old_code(tmp_path):
    def imported(step):
        (file := tmp_path / "edited.py").write_text(source := f"def add(x): return x + {step}")
        exec(compile(source, file, "exec"), scope := {"__name__": "edited"})
        call_graph._file_digest.cache_clear()  # As in a new process.
        return jit(scope["add"]), file

    old, file = imported(1)
    file.write_text("def add(x): return x + 1000")
    assert old(0) == 1
    assert imported(1000)[0](0) == 1000


def test_each_listed_signature_suits_a_compiled_function():
    lines = LISTED.read_text("utf-8").splitlines()
    assert lines == sorted(set(lines))
    for module, name, signature in map(parse_line, lines):
        function = getattr(import_module(module), name)
        assert isinstance(function, Compiled)
        assert function.__wrapped__.__code__.co_argcount == len(signature), name
