"""The command line on a table in several files, with no cluster."""

import json
import socket
import subprocess
import sys

import polars as pl
import pytest

from riskbound.runtime import cluster


def test_csv_and_parquet_parts_give_one_model(run, parts, tmp_path):
    found = []
    for kind in "csv", "parquet":
        pattern, model = parts / f"*.{kind}", tmp_path / f"{kind}.rbm"
        options = ["--target", "y", "--model", "logistic", "--json"]
        status, out, err = run("fit", pattern, *options, "-o", model)
        assert (status, err) == (0, "")
        found.append((json.loads(out), run("predict", model, pattern)[1]))
    assert found[0] == found[1]
    summary, predictions = found[0]
    assert (summary["rows"], summary["classes"]) == (900, ["no", "yes"])
    assert summary["certificate"]["bound"] < 0.3
    assert len(predictions.splitlines()) == 901


def test_a_kernel_model_is_named_as_an_approximation_and_reported(run, parts, tmp_path):
    options = ["--target", "y", "--model", "svm", "--report", tmp_path / "report.html"]
    status, out, err = run("fit", parts / "*.parquet", *options)
    assert (status, err) == (0, "")
    assert "Nyström features" in out
    assert "Nyström features" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_weights_dropped_columns_and_missing_labels(run, tmp_path):
    for name, labels in ("a", ["1", "", "0"]), ("b", ["0.0", "1", "1"]):
        lines = [f"{name}{i},{i % 7 + i / ord(name)},{i % 2},{labels[i % 3]}" for i in range(60)]
        (tmp_path / f"{name}.csv").write_text("\n".join(["id,x,w,y", *lines]))
    (tmp_path / "_SUCCESS").touch()
    options = ["--target", "y", "--weight", "w", "--drop", "id", "--model", "lda", "--json"]
    status, out, err = run("fit", tmp_path, *options)
    assert status == 0
    assert "no label in 20 rows" in err
    summary = json.loads(out)
    assert (summary["rows"], summary["classes"]) == (100, [0, 1])
    assert summary["dropped"] == {"id": "requested"}


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ({"z": [1.0], "y": [1]}, "b.parquet has other columns than the first: it lacks column 'x'"),
        ({"x": ["one"], "y": [1]}, "Column 'x' holds text in"),
        ({"x": [float("inf")], "y": [1]}, "b.parquet, row 1: column 'x' is infinite"),
    ],
)
def test_parts_that_disagree(run, tmp_path, second, message):
    pl.DataFrame({"x": [0.5], "y": [0]}).write_parquet(tmp_path / "a.parquet")
    pl.DataFrame(second).write_parquet(tmp_path / "b.parquet")
    status, _, err = run("fit", tmp_path / "*.parquet", "--target", "y")
    assert status == 2
    assert message in err


@pytest.mark.parametrize(
    ("pattern", "options", "message"),
    [
        ("*.tsv", [], "No file matches"),
        ("*", [], "differ in format"),
        ("*.csv", ["--bound", "vc"], "--bound vc needs the rows in memory"),
        ("*.csv", ["--model", "qda"], "--model qda needs the rows in memory"),
    ],
)
def test_refusals(run, parts, pattern, options, message):
    status, _, err = run("fit", parts / pattern, "--target", "y", *options)
    assert status == 2
    assert message in err


def test_a_missing_extra(run, parts, monkeypatch):
    monkeypatch.setitem(sys.modules, "dask", None)
    status, _, err = run("fit", parts / "*.csv", "--target", "y")
    assert status == 2
    assert 'pip install ".[dask]"' in err


def test_an_unreachable_scheduler(run, parts, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.3)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
    status, _, err = run("fit", parts / "*.csv", "--target", "y", "--scheduler", address)
    assert status == 2
    assert f"No Dask scheduler answers at {address}" in err


def test_dask_is_not_imported_until_it_is_needed():
    code = "import sys, riskbound as r, riskbound.cli.app; r.CertifiedClassifier, r.logit; "
    subprocess.run([sys.executable, "-c", f"{code}assert 'dask' not in sys.modules"], check=True)
