"""A command replaces only a file of the kind that it writes."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

from riskbound import LinearSVC, LogisticRegression, save

RNG = np.random.default_rng(8)
ROWS = pl.DataFrame({"a": RNG.normal(size=80), "b": RNG.normal(size=80), "y": np.arange(80) % 2})
FIT = ["fit", "new.csv", "--target", "y", "--model", "lda"]
LOGIT = ["logit", "new.csv", "y ~ a"]
WRITERS = {
    "model": [[*FIT, "-o"], [*LOGIT, "-o"]],
    "scores": [["predict", "m.rbm", "new.csv", "-o"], ["predict", "svm.rbm", "new.csv", "-o"]],
    "report": [
        [*FIT, "--report"],
        [*LOGIT, "--report"],
        ["show", "m.rbm", "--report"],
        ["evaluate", "m.rbm", "new.csv", "--report"],
    ],
    **{to: [["export", "m.rbm", "--to", to, "-o"]] for to in ("sql", "onnx", "libsvm")},
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ROWS.write_csv("new.csv")
    save(LogisticRegression().fit(ROWS.drop("y"), ROWS["y"]), "m.rbm")
    save(LinearSVC().fit(ROWS.drop("y"), ROWS["y"]), "svm.rbm")


@pytest.mark.parametrize("kind", WRITERS)
def test_a_file_is_replaced_only_by_its_own_kind(run, kind):
    Path("out").touch()
    for command in [*WRITERS[kind], WRITERS[kind][0]]:
        assert run(*command, "out").status == 0
    before = Path("out").read_bytes()
    for command in (each for other in WRITERS.keys() - {kind} for each in WRITERS[other]):
        refused = run(*command, "out")
        assert (refused.status, Path("out").read_bytes()) == (2, before)
        assert "out exists" in refused.err


@pytest.mark.parametrize("command", [each for kind in WRITERS.values() for each in kind])
def test_only_force_replaces_data_and_nothing_an_input(run, command):
    ROWS.write_csv("old")
    assert "--force" in run(*command, "old").err
    assert Path("old").read_text() == ROWS.write_csv()
    assert run(*command, "old", "--force").status == 0
    assert Path("old").read_bytes() != ROWS.write_csv().encode()
    assert "is an input" in run(*command, command[1], "--force").err


@pytest.mark.parametrize("name", ["s.csv", "s.csv.gz", "s.parquet"])
def test_scores_are_known_in_every_format_and_with_kept_columns(run, name):
    both = ["--keep", "a", "--keep", "B"]
    for model, *keep in (["m.rbm", *both], ["svm.rbm", *both], ["m.rbm", *both], ["svm.rbm"]):
        assert run("predict", model, "new.csv", "-o", name, *keep).status == 0


@pytest.mark.parametrize("write", [pl.DataFrame.write_csv, pl.DataFrame.write_parquet])
@pytest.mark.parametrize("column", ["a", "b", "y"])
def test_data_with_a_column_named_prediction_is_not_scores(run, write, column):
    write(ROWS.rename({column: "prediction"}), "old")
    assert run("predict", "m.rbm", "new.csv", "-o", "old").status == 2


@pytest.mark.parametrize(
    "content", [b"PAR1 cut short", b"\x1f\x8b\x08 not gzip", b"\0\xff" * 10**5]
)
def test_a_file_that_cannot_be_read_is_not_scores(run, content):
    Path("old").write_bytes(content)
    assert "old exists" in run("predict", "m.rbm", "new.csv", "-o", "old").err


def test_the_range_file_replaces_no_other(run):
    Path("out.range").write_text("notes")
    assert "out.range exists" in run("export", "m.rbm", "--to", "libsvm", "-o", "out").err
    assert not Path("out").exists()


@pytest.mark.parametrize("command", [[*FIT, "-o"], ["monitor", "m.rbm", "new.csv", "--state"]])
def test_a_loop_of_links_is_refused(run, command):
    Path("out").symlink_to("out")
    outcome = run(*command, "out", "--report", "page.html")
    assert outcome.status == 2
    assert "go round in a loop" in outcome.err
