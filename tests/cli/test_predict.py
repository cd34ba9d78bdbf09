import io
import os
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.pipeline import make_pipeline

from riskbound import SVC, LogisticRegression, TableEncoder, logit, save


def loans(rows, seed):
    rng = np.random.default_rng(seed)
    ratio, owner = rng.uniform(0.1, 0.6, rows).round(4), rng.choice(["no", "yes"], rows)
    denied = 8 * ratio - 2 * (owner == "yes") + rng.logistic(size=rows) > 2
    town = rng.choice(["Bern", "Graz", "Lyon"], rows)
    return pl.DataFrame({"ratio": ratio, "owner": owner, "town": town, "denied": denied * 1})


OLD, NEW = loans(200, 0), loans(60, 1).with_row_index("id")


@pytest.fixture(scope="module")
def model():
    return make_pipeline(TableEncoder(), LogisticRegression()).fit(OLD[:, :3], OLD["denied"])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, model):
    monkeypatch.chdir(tmp_path)
    save(model, "m.rbm")
    NEW.write_csv("new.csv")


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr("riskbound.tables.io.source.BLOCK_SIZE", 400)
    monkeypatch.setattr("riskbound.tables.io.source._CHARACTERS_A_COLUMN", 1)


def chances(outcome):
    return outcome.csv["p_1"].cast(pl.Float64).to_numpy()


@pytest.mark.parametrize("source", ["new.csv", "new.parquet", "-"])
@pytest.mark.parametrize("output", ["p.csv", "p.csv.gz", "p.parquet"])
def test_every_row_comes_out_in_order(run, model, monkeypatch, small_chunks, source, output):
    NEW.write_parquet("new.parquet")
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(Path("new.csv").read_bytes())))
    outcome = run("predict", "m.rbm", source, "--keep", "id", "-o", output, "--strict")
    written = (pl.read_parquet if output == "p.parquet" else pl.read_csv)(output)
    assert (outcome.status, outcome.err) == (0, "")
    assert written["id"].cast(int).to_list() == list(range(60))
    assert written["prediction"].to_list() == model.predict(NEW).tolist()
    np.testing.assert_allclose(written[:, 2:], model.predict_proba(NEW), rtol=1e-13)


def test_other_spellings_and_swapped_columns_change_nothing(run):
    expected = run("predict", "m.rbm", "new.csv")
    changed = NEW.select("town", Owner=pl.col("owner").str.to_titlecase(), RATIO="ratio")
    changed.write_csv("new.csv")
    assert run("predict", "m.rbm", "new.csv", "--strict") == expected


SURPRISES = {
    "unseen": ("town", "Oslo", "'town' has a level unseen in training in 2 rows (lines 5, 52)"),
    "gap": (
        "ratio",
        None,
        "'ratio' had no gaps in training, but is missing in 2 rows (lines 5, 52)",
    ),
    "percent": ("ratio", "45", "'ratio' is out of range in 2 rows (lines 5, 52): '45'"),
    "word": ("ratio", "high", "'ratio' is not a number in 2 rows (lines 5, 52): 'high'"),
}


@pytest.mark.parametrize("kind", SURPRISES)
def test_surprises_are_summed_over_chunks_and_strict_refuses_them(run, small_chunks, kind):
    column, cell, notice = SURPRISES[kind]
    table = NEW.cast(pl.String)
    table[3, column] = table[50, column] = cell
    table.write_csv("new.csv")
    outcome = run("predict", "m.rbm", "new.csv")
    assert (outcome.csv.height, outcome.err.count(notice)) == (60, 1)
    for destination in ([], ["-o", "p.csv"], ["-o", "p.parquet"]):
        refused = run("predict", "m.rbm", "new.csv", "--strict", *destination)
        assert (refused.status, refused.out) == (2, "")
        assert notice in refused.err
    assert sorted(os.listdir()) == ["m.rbm", "new.csv"]


def test_a_late_fault_leaves_the_old_output(run, small_chunks):
    Path("p.csv").write_text("prediction\n1\n")
    Path("new.csv").write_text(NEW.write_csv() + "1,2\n")
    assert "line 62: 2 fields" in run("predict", "m.rbm", "new.csv", "-o", "p.csv").err
    assert Path("p.csv").read_text() == "prediction\n1\n"


def test_a_quoted_line_break_may_span_chunks(run, small_chunks):
    expected = chances(run("predict", "m.rbm", "new.csv"))
    NEW.with_columns(note=pl.lit('a "long",\n\nnote')).write_csv("new.csv")
    outcome = run("predict", "m.rbm", "new.csv", "--keep", "note")
    assert set(outcome.csv["note"]) == {'a "long",\n\nnote'}
    np.testing.assert_allclose(chances(outcome), expected, rtol=1e-13)


def test_a_late_row_settles_the_decimal_mark_of_early_ones(run, small_chunks):
    table = pl.DataFrame({"x": [0.0, 1000, 2000, 3000]})
    save(model := LogisticRegression().fit(table / 1000, [0, 1, 0, 1]), "m.rbm")
    Path("new.csv").write_text("x\tnote\n" + "1,234\ta\n" * 200 + "0,5\ta\n")
    expected = model.predict_proba(pl.DataFrame({"x": [1.234] * 200 + [0.5]}))[:, 1]
    np.testing.assert_allclose(chances(run("predict", "m.rbm", "new.csv")), expected)


def test_an_empty_row_keeps_its_place_and_a_blank_line_is_no_row(run):
    Path("new.csv").write_text("ratio,owner,town\n0.2,no,Bern\n\n,,\n0.3,no,Graz\n,,\n")
    outcome = run("predict", "m.rbm", "new.csv", "--keep", "town")
    assert outcome.csv["town"].to_list() == ["Bern", None, "Graz"]
    assert "1 empty row (line 4)" in outcome.err


@pytest.mark.parametrize(
    "labels", [("007", "010"), ("FALSE", "TRUE"), ("1.0", "2.0"), ("é", "a,b")]
)
def test_labels_come_back_as_written(run, labels):
    OLD.with_columns(denied=pl.Series(labels).gather(OLD["denied"])).write_csv("old.csv")
    run("fit", "old.csv", "--target", "denied", "--model", "logistic", "-o", "m.rbm")
    written = run("predict", "m.rbm", "new.csv").csv
    assert set(written["prediction"]) == set(labels)
    assert set(written.columns[1:]) == {f"p_{label}" for label in labels}


def test_a_cost_moves_the_label_off_the_likeliest_class(run):
    OLD.write_csv("old.csv")
    costs = ["--cost", "fn=9,fp=1", "--positive", 1]
    run("fit", "old.csv", "--target", "denied", "--model", "logistic", "-o", "m.rbm", *costs)
    outcome = run("predict", "m.rbm", "new.csv")
    assert (outcome.csv["prediction"] == "1").to_list() == (chances(outcome) > 0.1).tolist()


def test_an_svm_with_probabilities(run):
    model = make_pipeline(TableEncoder(), SVC(probability=True, random_state=0))
    save(model.fit(OLD.drop("town"), OLD["town"]), "m.rbm")
    predicted = run("predict", "m.rbm", "new.csv").csv["prediction"]
    assert predicted.to_list() == model.predict(NEW).tolist()


def test_a_logit_fit_gives_no_prediction_for_a_gap(run, small_chunks):
    save(fit := logit("denied ~ log(ratio) + owner + town", OLD), "m.rbm")
    table = NEW.clone()
    table[50, "ratio"] = None
    table.write_csv("new.csv")
    outcome = run("predict", "m.rbm", "new.csv")
    expected = np.where(np.arange(60) == 50, np.nan, fit.predict(NEW))
    np.testing.assert_allclose(chances(outcome), expected)
    assert outcome.err.count("warning") == 1
    assert "'ratio' is missing in 1 row (line 52)" in outcome.err


def test_strict_refuses_an_svmlight_index_that_the_model_lacks(run):
    Path("old").write_text("".join(f"{y} 1:{x}\n" for x, y in OLD["ratio", "denied"].rows()))
    Path("new").write_text("0 1:0.2\n1 1:0.3 2:1\n")
    run("fit", "old", "--model", "logistic", "-o", "m.rbm")
    assert run("predict", "m.rbm", "new").csv.height == 2
    refused = run("predict", "m.rbm", "new", "--strict")
    assert (refused.status, refused.out) == (2, "")
    assert "index '2' in 1 row (line 2)" in refused.err


def test_an_input_is_not_overwritten_under_its_name_at_home(run, monkeypatch, tmp_path):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    assert "is an input" in run("predict", "m.rbm", "~/new.csv", "-o", "~/new.csv").err
    assert Path("new.csv").read_text() == NEW.write_csv()


def test_strict_names_the_lines_of_every_column(run):
    old = pl.DataFrame({name: ["x", "z"] * 5 for name in "abcd"})
    save(make_pipeline(TableEncoder(), LogisticRegression()).fit(old, [0, 1] * 5), "m.rbm")
    Path("new.csv").write_text("a,b,c,d\nq,q,q,q\n")
    assert run("predict", "m.rbm", "new.csv").err.count("warning:") == 1
    assert run("predict", "m.rbm", "new.csv", "--strict").err.count("warning:") == 4


def test_export_takes_kept_columns_as_predict_does(run):
    run("export", "m.rbm", "--to", "sql", "--keep", "id,town", "-o", "joined.sql")
    run("export", "m.rbm", "--to", "sql", "--keep", "id", "--keep", "town", "-o", "apart.sql")
    assert Path("joined.sql").read_text() == Path("apart.sql").read_text()
