import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy.stats import beta
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import riskbound
from riskbound import CertifiedClassifier, LogisticRegression, load, read_table, save


def customers(rows, seed):
    """The class is a ring in two columns, which a hyperplane cannot learn."""
    rng = np.random.default_rng(seed)
    x, z = rng.normal(size=(2, rows)).round(4)
    return pl.DataFrame(
        {
            "id": [f"{seed}-{i:04}" for i in range(rows)],
            "x": x,
            "[/bold]z": z,
            "branch": rng.choice(["007", "7", "12"], rows),
            "left": np.where(np.hypot(x, z) > 1.1, "[red]yes", "no"),
        }
    )


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    customers(300, 0).write_csv("old.csv")
    customers(200, 1).write_csv("new.csv")


@pytest.fixture(scope="module")
def first_fit():
    return {}


@pytest.fixture
def fitted(run, first_fit):
    """What `fit --json` printed as it made m.rbm. The search runs once for all the tests."""
    if not first_fit:
        printed = run("fit", "old.csv", "--target", "left", "-o", "m.rbm", "--json").json
        first_fit.update(printed=printed, model=Path("m.rbm").read_bytes())
    Path("m.rbm").write_bytes(first_fit["model"])
    return first_fit["printed"]


def test_fit_tests_one_model_and_show_repeats_it(run, fitted):
    certificate, errors = fitted["certificate"], fitted["certificate"]["errors"]
    assert (fitted["model"], fitted["selection"]) == ("logistic", "validation")
    assert (fitted["rows"], fitted["classes"]) == (300, ["[red]yes", "no"])
    assert (fitted["dropped"], fitted["seed"]) == ({"id": "identifier"}, 0)
    assert certificate["bound"] == pytest.approx(beta.isf(0.04, errors + 1, 60 - errors))
    assert certificate["bound"] < 0.2
    assert {each.get("basis") for each in fitted["results"]} >= {None, "additive", "kernel"}
    assert run("show", "m.rbm", "--json").json == fitted
    words = run("show", "m.rbm").out
    for expected in ("Log loss", str(load("m.rbm").certificate_), "[/bold]z", "[red]yes"):
        assert expected in words


def test_a_choice_by_the_bound_keeps_the_least(run):
    options = "--model", "svm", "--selection", "bound", "--json"
    fitted = run("fit", "old.csv", "--target", "left", *options).json
    certificate, weights = fitted["certificate"], [each["weight"] for each in fitted["results"]]
    errors, weight = certificate["errors"], certificate["weight"]
    assert weight in weights
    assert sum(weights) <= 1 + 1e-12
    assert certificate["bound"] == pytest.approx(beta.isf(0.04 * weight, errors + 1, 60 - errors))
    assert certificate["bound"] == min(result["bound"] for result in fitted["results"])


def test_python_gives_the_same_model(fitted):
    table = read_table("old.csv")
    with pytest.warns(UserWarning, match="identifier"):
        model = CertifiedClassifier().fit(table.drop("left"), table["left"])
    assert model.certificate_ == load("m.rbm").certificate_


def test_options(run):
    options = ["--confidence", 0.99, "--holdout", 0.5, "--seed", 3, "--model", "logistic"]
    outcome = run("fit", "old.csv", "--target", 5, *options, "--json")
    report = outcome.json
    assert (report["certificate"]["confidence"], report["certificate"]["rows"]) == (0.99, 150)
    assert (report["seed"], {each["model"] for each in report["results"]}) == (3, {"logistic"})
    assert outcome.err == "warning: Ignoring 1 identifier column: 'id'.\n"
    words = run("fit", "old.csv", "--target", "left", *options).out
    assert "does not beat the majority class" in words
    assert "not saved" in words


def test_predict_agrees_with_python(run):
    run("fit", "old.csv", "--target", "left", "-o", "m.rbm", "--probability")
    outcome = run("predict", "m.rbm", "new.csv", "--keep", "id", "--keep", "branch")
    written, model, table = outcome.csv, load("m.rbm"), read_table("new.csv")
    assert written.columns == ["id", "branch", "prediction", "p_[red]yes", "p_no"]
    assert written[:, :2].equals(table["id", "branch"])
    assert written["prediction"].to_list() == model.predict(table).tolist()
    np.testing.assert_array_equal(written[:, 3:].cast(pl.Float64), model.predict_proba(table))
    assert (
        run("predict", "m.rbm", "new.csv", "--keep", "id", "--keep", "branch", "-o", "p.csv").out
        == ""
    )
    assert Path("p.csv").read_text() == outcome.out


def test_each_row_scores_alike_in_any_file(run):
    run("fit", "old.csv", "--target", "left", "-o", "m.rbm", "--model", "logistic")
    expected = run("predict", "m.rbm", "new.csv").csv["p_no"].cast(float)
    table = customers(200, 1)
    for code in ("007", "7"):
        row = table["branch"].index_of(code)
        alone = table[row].select("branch", "[/bold]z", "x")
        alone.write_csv("one.csv", separator=";", decimal_comma=True)
        outcome = run("predict", "m.rbm", "one.csv")
        assert float(outcome.csv["p_no"].item()) == pytest.approx(expected[row])
        assert outcome.err == ""


@pytest.mark.parametrize("position", [1, 4])
def test_files_without_a_header(run, position):
    order = ["x", "[/bold]z", "branch"]
    order.insert(position - 1, "left")
    customers(300, 0)[order].write_csv("old.csv", include_header=False)
    run("fit", "old.csv", "--target", position, "-o", "m.rbm")
    new = customers(200, 1)[order]
    new.write_csv("labelled.csv", include_header=False)
    new.drop("left")[:1].write_csv("one.csv", include_header=False)
    predicted = run("predict", "m.rbm", "labelled.csv").csv["prediction"]
    assert run("predict", "m.rbm", "one.csv").csv["prediction"].to_list() == [predicted[0]]
    assert (
        run("evaluate", "m.rbm", "labelled.csv", "--json").json["errors"]
        == (predicted != new["left"]).sum()
    )


def test_evaluate_bounds_only_new_rows(run, fitted):
    errors = (
        run("predict", "m.rbm", "new.csv").csv["prediction"] != customers(200, 1)["left"]
    ).sum()
    report = run("evaluate", "m.rbm", "new.csv", "--json").json
    assert (report["rows"], report["errors"], report["error"]) == (200, errors, errors / 200)
    assert report["bound"] == pytest.approx(beta.isf(0.04, errors + 1, 200 - errors))
    assert "With 95% confidence" in run("evaluate", "m.rbm", "new.csv").out

    report = run("evaluate", "m.rbm", "old.csv", "--json").json
    assert (report["rows"], report["bound"]) == (300, None)
    assert "fitted on" in report["reason"]
    assert "No bound" in run("evaluate", "m.rbm", "old.csv").out


def test_a_rare_class_that_is_not_learnt_points_to_costs(run):
    rare = np.random.default_rng(0).random(1000) < 0.06
    customers(1000, 0).with_columns(left=rare).write_csv("old.csv")
    words = run("fit", "old.csv", "--target", "left", "--model", "logistic").out
    assert "does not beat the majority class" in words
    assert "--cost" in words


def test_column_flags_reach_the_saved_model(run):
    table = customers(300, 0).with_columns(size=pl.row_index() % 3, n=2, big=pl.col("x").exp() ** 4)
    table.write_csv("old.csv")
    flags = ["--categorical", "size", "--numeric", "branch", "--drop", "id,x"]
    flags += ["--weight", "n", "--no-log-scale"]
    run("fit", "old.csv", "--target", "left", "--model", "logistic", "-o", "m.rbm", *flags)
    shown = " ".join(run("show", "m.rbm").out.split())
    for row in ("size category, 3 levels", "branch number, 7 to 12", "x ignored: requested"):
        assert row in shown
    assert "log scale" not in shown


def test_unlabelled_rows_are_left_out_and_spellings_merged(run):
    table = customers(300, 0).drop("id")
    table[0, "left"], table[1, "left"] = None, "NO"
    table.write_csv("old.csv")
    outcome = run("fit", "old.csv", "--target", "left", "--model", "logistic", "--json")
    assert (outcome.json["rows"], outcome.json["classes"]) == (299, ["[red]yes", "no"])
    assert "1 row with no label, the first on line 2" in outcome.err
    assert "'NO', read as 'no'" in outcome.err


def test_svmlight(run):
    values = np.random.default_rng(0).uniform(1, 2, 100)
    lines = [f"+1 0:{v} 3:1" if i % 2 else f"-1 1:{v}" for i, v in enumerate(values)]
    Path("train").write_text("\n".join(lines))
    Path("test").write_text("-1 1:1.5\n")  # Alone, it would seem to count from 1.
    assert run("fit", "train", "-o", "m.rbm", "--json").json["classes"] == [-1, 1]
    written = run("predict", "m.rbm", "test").csv
    assert (written.columns, written[0, 0]) == (["prediction", "p_-1", "p_+1"], "-1")
    assert run("evaluate", "m.rbm", "train", "--json").json["bound"] is None
    assert "new.csv is not one" in run("predict", "m.rbm", "new.csv").err


def test_models_saved_from_python(run):
    table = customers(300, 0)
    model = make_pipeline(StandardScaler(), LogisticRegression()).fit(table[:, 1:3], table["left"])
    save(model, "m.rbm")
    new = customers(200, 1)
    expected = model.predict(new[:, 1:3])
    assert run("predict", "m.rbm", "new.csv").csv["prediction"].to_list() == expected.tolist()
    assert "no certificate" in run("show", "m.rbm").out
    assert "--target" in run("evaluate", "m.rbm", "new.csv").err
    outcome = run("evaluate", "m.rbm", "new.csv", "--target", "left", "--json")
    assert outcome.json["errors"] == (expected != new["left"].to_numpy()).sum()
    assert "no record of its training rows" in outcome.err


BAD_FILES = {
    "one.csv": "x,y\n1,a\n2,a\n3,a\n",
    "empty.csv": "x,y\n",
    "tiny.csv": "x,y\n1,a\n2,b\n",
    "inf.csv": "x,y\n1,a\ninf,b\n3,a\n",
    "bare.csv": "1,a\n2,b\n",
    "short.csv": "x,branch\n1,7\n",
    "words.csv": "x,[/bold]z,branch\nhigh,1,7\n",
    "unlabelled.csv": "x,[/bold]z,branch\n1,1,7\n",
    "sparse": "1 1:1\n0 1:nan\n",
}


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("fit absent.csv --target y", "absent.csv does not exist"),
        ("fit old.csv", "--target"),
        ("fit old.csv --target lefty", "Did you mean 'left'"),
        ("fit bare.csv --target y", "position, from 1 to 2"),
        ("fit old.csv --target x", "measurements"),
        ("fit one.csv --target y", "only one class"),
        ("fit empty.csv --target y", "no rows"),
        ("fit tiny.csv --target y", "too few rows"),
        ("fit inf.csv --target y", "line 3: column 'x' is infinite"),
        ("fit sparse", "line 2"),
        ("fit old.csv --target left --confidence 95", "confidence"),
        ("fit old.csv --target left --holdout 1", "holdout"),
        ("fit old.csv --target left --seed -1", "seed"),
        ("fit old.csv --target left --seed x", "--seed"),
        ("fit old.csv --target left --model forest", "forest"),
        ("fit old.csv --target left --colour", "--colour"),
        ("fit old.csv --target left -o old.csv", "overwritten"),
        ("fit old.csv --target left -o absent/m.rbm", "folder absent does not exist"),
        ("fit old.csv --target left -o .", "is a folder"),
        ("fit", "DATA"),
        ("train old.csv", "train"),
        ("predict new.csv m.rbm", "not a riskbound model file"),
        ("predict m.rbm m.rbm", "is a model file"),
        ("predict half.rbm new.csv", "half.rbm is damaged"),
        ("evaluate half.rbm new.csv", "half.rbm is damaged"),
        ("show half.rbm", "half.rbm is damaged"),
        ("predict m.rbm new.csv -o p.xlsx", "Cannot write a workbook"),
        ("predict m.rbm new.csv --sheet 2", "not a workbook"),
        ("predict m.rbm short.csv", "short.csv lacks 1 column that the model needs: '[/bold]z'"),
        ("predict m.rbm bare.csv", "Add a header"),
        ("predict m.rbm words.csv", "'x' held numbers"),
        ("predict m.rbm sparse", "fitted on a table"),
        ("predict m.rbm new.csv --keep name", "no column 'name'"),
        ("predict m.rbm new.csv -o m.rbm", "overwritten"),
        ("evaluate m.rbm unlabelled.csv", "no column 'left'"),
        ("evaluate m.rbm new.csv --target branch", "None of the labels"),
        ("show absent.rbm", "does not exist"),
    ],
)
def test_bad_input_gets_status_2_and_a_line_or_two(run, fitted, command, cause):
    for name, text in BAD_FILES.items():
        Path(name).write_text(text)
    whole = Path("m.rbm").read_bytes()
    Path("half.rbm").write_bytes(whole[: len(whole) // 2])
    outcome = run(*command.split())
    assert (outcome.status, outcome.out) == (2, "")
    assert outcome.err.startswith("error: ")
    assert cause in outcome.err
    assert len(outcome.err.splitlines()) <= 2


def test_ctrl_c_is_quiet_and_writes_nothing(run, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(LogisticRegression, "fit", interrupt)
    outcome = run("fit", "old.csv", "--target", "left", "-o", "m.rbm")
    assert (outcome.status, outcome.out, outcome.err) == (130, "", "")
    assert sorted(os.listdir()) == ["new.csv", "old.csv"]


@pytest.mark.skipif(os.name != "posix", reason="needs SIGPIPE")
def test_a_closed_pipe_is_quiet(fitted):
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-m", "riskbound", "predict", "m.rbm", "new.csv"]
    outcome = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (outcome.returncode, outcome.stderr) == (141, b"")


def test_help_loads_no_numerical_library():
    command = [sys.executable, "-X", "importtime", "-m", "riskbound", "--help"]
    outcome = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split()[-1] for line in outcome.stderr.splitlines()}
    assert "evaluate" in outcome.stdout
    assert not imported & {"numpy", "polars", "sklearn", "numba"}


def test_version_and_demo(run):
    assert run("--version").out.strip() == riskbound.__version__
    outcome = run("demo")
    assert (outcome.status, outcome.err) == (0, "")
    assert "With 95% confidence" in outcome.out
    assert "does not beat" not in outcome.out


def test_a_scorecard_is_printed_and_scores_with_reasons(run):
    scale = "--points", "base=500,double=40", "--positive", "[red]yes"
    words = run("fit", "old.csv", "--target", "left", "--model", "scorecard", *scale, "-o", "m.rbm")
    assert "At 500 points the odds against '[red]yes' are 50 to 1, and each 40 points" in words.out
    assert re.search(r"Every row +starts with +\d+\n\S+ +\S.* [-+]\d+\n", words.out)
    for _ in range(2):  # The second replaces the first.
        assert run("predict", "m.rbm", "new.csv", "--reasons", 2, "-o", "s.csv").status == 0
    scores, card = pl.read_csv("s.csv"), run("show", "m.rbm", "--json").json["scorecard"]
    assert scores.columns[-3:] == ["points", "reason_1", "reason_2"]
    odds = scores["p_no"] / scores["p_[red]yes"]
    assert odds.to_numpy() == pytest.approx(50 * 2 ** ((scores["points"].to_numpy() - 500) / 40))
    assert set(scores["reason_1"].drop_nulls()) <= set(card["columns"])
    assert "needs --reasons" in run("predict", "m.rbm", "new.csv", "--reasons-for", "no").err
