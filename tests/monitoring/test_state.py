"""The state's file: its format, its size, and what kills and other runs can do to it.

`python tests/monitoring/test_state.py` writes the sample of the current format. Once a format is
released, its sample is never written again.
"""

import errno
import json
import linecache
import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import zlib
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.dummy import DummyClassifier

from riskbound import CertifiedClassifier, InputError, Monitor, load, save
from riskbound.certification.data.groups import Groups
from riskbound.monitoring import memory
from riskbound.monitoring.batch import Gatherer
from riskbound.monitoring.repeats import SeenBatchError
from riskbound.monitoring.state import ENVELOPE, FORMAT
from riskbound.monitoring.watched import Watched

pytestmark = pytest.mark.filterwarnings("ignore::riskbound.DataWarning")
SAMPLES = Path(__file__).parent / "samples"
MODEL = SAMPLES.parents[1] / "formats" / "samples" / "format-1" / "costs.rbm"


def batch(number, size=210):
    """Made without a generator, whose stream might change."""
    at = np.arange(size) + 1000 * number
    X = {
        "size": 1 + at * 7919 % 10007 / 1000,
        "depth": at * 13 % 41 / 10 - 2,
        "colour": np.array(["red", "green", "blue"])[at % 3],
        "boxed": np.where(at % 5 > 1, "yes", "no"),
        "day": np.datetime64("2024-01-01") + at * 31 % 300,
    }
    return {"X": pl.DataFrame(X), "y": np.where(at % 7 > 2, "yes", "no"), "groups": at % 400}


def partly(number):
    return batch(number) | {"y": np.where(np.arange(210) % 2, batch(number)["y"], None)}


def write_sample(path):
    monitor = Monitor(load(MODEL), path)
    for each in batch(1), batch(2) | {"y": None}, partly(3):
        monitor.update(**each)


@pytest.fixture
def path(tmp_path):
    return Path(shutil.copy(SAMPLES / f"format-{FORMAT}.state", tmp_path / "m.state"))


@pytest.mark.parametrize("sample", sorted(SAMPLES.glob("*.state")), ids=lambda path: path.name)
def test_an_earlier_state_goes_on_as_a_new_one_would(sample, tmp_path):
    write_sample(tmp_path / "new")
    save(load(MODEL), tmp_path / "again.rbm")  # The model is the same in a later format.
    old = Monitor(load(tmp_path / "again.rbm"), shutil.copy(sample, tmp_path))
    with pytest.raises(InputError, match="those of batch 1"):
        old.update(**batch(1))
    found, expected = (
        each.update(**batch(3)) for each in (old, Monitor(load(MODEL), tmp_path / "new"))
    )
    assert (found.batches[-1]["repeats"], found.batches[-1]["scored"]) == (3, 105)
    assert [x["evidence"] for x in found.rates] == pytest.approx(
        [x["evidence"] for x in expected.rates]
    )
    assert found.batches[-1]["score"] == pytest.approx(expected.batches[-1]["score"])


def test_the_hashes_in_released_states_never_change():
    """Recorded once. A change in any would orphan states, or let batches count twice."""
    X = pl.DataFrame(
        {
            "size": [1.5, None, -0.0, 1e-7, 3e9],
            "depth": [1, 0, None, -2, 7],
            "colour": ["Red", " gr\u00fcn\u00a0x ", None, "007", "STRA\u1e9eE"],
            "boxed": [True, False, None, True, False],
            "day": pl.Series([0, 19_000, None, -1, 20_000]).cast(pl.Date),
        }
    )
    groups = ["007", "Ann  Lee", "1.50", "true", "9007199254740993"]
    rates = replace(load(MODEL).certificate_, rates={"recall": 0.8, "auc": 0.7})
    found = {}
    for name, model, certificate in [
        *((x, load(MODEL.with_stem(x)), None) for x in ("costs", "svm", "vc", "logit-firth")),
        ("rates", load(MODEL), rates),
        ("no encoder", DummyClassifier().fit(X[:2], ["no", "yes"]), None),
    ]:
        watched = Watched.of(model, certificate)
        found[name] = watched.digest[:8]
        if name in ("costs", "no encoder"):
            (piece,) = Gatherer(watched).piece(X, None, None, 0)
            found[name] += f" {piece.hashes.sum():x}"
    found["groups"] = f"{watched.keyed(Groups.of(groups, 5).hashes()).sum():x}"
    assert found == {
        "costs": "da6fbb4d 3e0dc8b9fd157e6",
        "svm": "a74b8a8d",
        "vc": "43c232b5",
        "logit-firth": "5aef7198",
        "rates": "2644fec8",
        "no encoder": "d6a9243e 1faffe17c0d321be",
        "groups": "4d9bc04861573bc0",
    }


def test_a_full_disk_names_the_state_and_leaves_it(path, monkeypatch):
    def fail(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match=path.name):
        Monitor(load(MODEL), path).update(**batch(9))
    assert path.read_bytes() == before


def test_a_change_of_folder_starts_no_new_state(path, monkeypatch):
    monkeypatch.chdir(path.parent)
    monitor = Monitor(load(MODEL), path.name)
    monkeypatch.chdir(path.parent.parent)
    assert len(monitor.status.batches) == 3


def test_a_file_holds_what_memory_does(path):
    in_memory, on_file = Monitor(load(MODEL)), Monitor(load(MODEL), path.with_name("new"))
    for monitor in in_memory, on_file:
        for each in batch(1), partly(2), batch(3):
            monitor.update(**each)
    states = [asdict(each._read()) | {"batches": None} for each in (in_memory, on_file)]
    np.testing.assert_equal(*states)


def test_what_is_not_this_models_state_is_refused_and_left_alone(path):
    raw, empty = path.read_bytes(), zlib.compress(json.dumps({"state": None}).encode() + b"\n")
    for content, cause in [
        (b"id,x\n1,2\n", "not a state"),
        (MODEL.read_bytes(), "not a state"),
        (raw[:-9], "cut short"),
        (raw[:99] + bytes([raw[99] ^ 1]) + raw[100:], "checksum"),
        (ENVELOPE.seal(b"anything", FORMAT + 1), "newer format"),
        (ENVELOPE.seal(empty), "malformed"),
    ]:
        monitor = Monitor(load(MODEL), path)
        path.write_bytes(content)
        with pytest.raises(InputError, match=cause):
            monitor.update(**batch(9))
        assert path.read_bytes() == content
        path.write_bytes(raw)
    with pytest.raises(InputError, match="another model"):
        Monitor(load(MODEL.with_name("vc.rbm")), path)
    with pytest.raises(InputError, match="not a file"):
        Monitor(load(MODEL), path.parent)


def test_it_stays_small_and_holds_no_name_or_value(tmp_path, monkeypatch):
    def people(seed):
        rng = np.random.default_rng(seed)
        names = [f"Person {seed}-{at}" for at in range(2000)]
        X = pl.DataFrame(
            {"pay": rng.lognormal(size=2000), "town": rng.choice(["Ayr", "Ely"], 2000)}
        )
        return X, rng.integers(2, size=2000), names

    monkeypatch.setattr(memory, "MOST_ROWS", 1000)
    monkeypatch.setattr(memory, "MOST_GROUPS", 3000)
    model = CertifiedClassifier(family="logistic").fit(*people(0)[:2])
    model._reference = None  # So that the state must keep one.
    monitor, sizes = Monitor(model, path := tmp_path / "state"), []
    for X, y, names in map(people, range(1, 16)):
        monitor.update(X, y, groups=names)
        sizes.append(path.stat().st_size)
    assert (sizes[-1] - sizes[1]) / 13 < 600
    body = zlib.decompress(ENVELOPE.unseal(path.read_bytes(), "")[1])
    secrets = [b"Person", b"Ayr", *(each.tobytes() for each in people(1)[0]["pay"].to_numpy())]
    assert not any(each in body for each in secrets)
    assert not np.isin(
        monitor._read().reference.columns[0]["cuts"], np.float32(people(1)[0]["pay"])
    ).any()


def work(path, numbers, fatal_line, together):
    """Add some batches, unless it comes to that line of those that write a file."""

    def trace(frame, event, _):
        line = linecache.getline(frame.f_code.co_filename, frame.f_lineno)
        if event == "line" and fatal_line in line:
            os.kill(os.getpid(), signal.SIGKILL)
        return trace if frame.f_code.co_name == "replacing" else None

    monitor = Monitor(load(MODEL), path)
    together.wait()
    sys.settrace(trace if fatal_line else None)
    for number in numbers:
        with suppress(SeenBatchError):
            monitor.update(**batch(number), name=number)


def race(path):
    """Two die while they hold the lock: one before its file is in place, and one just after."""
    jobs = [(range(10, 20), ""), ([10, *range(20, 29)], ""), ([30], "fsync"), ([31], "unlink")]
    context = multiprocessing.get_context("fork")
    together = context.Barrier(len(jobs))
    workers = [context.Process(target=work, args=(path, *job, together)) for job in jobs]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    assert [worker.exitcode for worker in workers] == [0, 0, -signal.SIGKILL, -signal.SIGKILL]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork")
def test_kills_and_runs_at_once_lose_nothing(path):
    # Polars cannot be used after a fork of this process, which has used it.
    program = "import runpy, sys; runpy.run_path(sys.argv[1])['race'](sys.argv[2])"
    subprocess.run([sys.executable, "-c", program, __file__, path], check=True, timeout=600)
    batches = Monitor(load(MODEL), path).update(**batch(30), name=30).batches
    assert sorted(int(each["name"]) for each in batches[3:]) == [*range(10, 29), 30, 31]


if __name__ == "__main__":
    SAMPLES.mkdir(exist_ok=True)
    (sample := SAMPLES / f"format-{FORMAT}.state").unlink(missing_ok=True)
    write_sample(sample)
    sample.with_name(f".{sample.name}.lock").unlink(missing_ok=True)
