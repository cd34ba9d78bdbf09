import hashlib

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

from riskbound import logit, read_table, save


@pytest.fixture
def trial(tmp_path):
    rng = np.random.default_rng(0)
    columns = {"dose": rng.normal(size=200), "size": rng.choice(["<=2", ">2"], 200)}
    columns |= {"n": rng.integers(1, 4, 200), "site": rng.integers(0, 30, 200)}
    pl.DataFrame(columns | {"cured": rng.choice(["no", "yes"], 200)}).write_csv(tmp_path / "t.csv")
    return tmp_path / "t.csv"


def test_endometrial(run, data):
    arguments = "logit", data / "tables/endometrial.csv", "HG ~ NV + PI + EH"
    plain = run(*arguments)
    assert plain.status == 0
    assert "NV (+∞)" in plain.err
    assert "--method firth" in " ".join(plain.out.split())
    assert run(*arguments, "--json").json["separation"] == {"NV": "inf"}
    assert "18.7 (1.84 to 2578)" in run(*arguments, "--method", "firth").out


@pytest.mark.parametrize("flags", ["--order 3,1,2", "--order 3 --order 1 --order 2"])
def test_an_order(run, trial, flags):
    model = trial.with_name("fit.rbm")
    result = run("logit", trial, "n ~ dose", *flags.split(), "--json", "-o", model).json
    fit = logit("n ~ dose", read_table(trial), order=[3, 1, 2])
    assert [row["term"] for row in result["coefficients"]] == ["dose", "3|1", "1|2"]
    scored = pl.read_csv(run("predict", model, trial).out.encode())
    assert_allclose(scored["p_3", "p_1", "p_2"], fit.predict(read_table(trial)), atol=1e-5)


def test_an_ordered_column_of_a_parquet_file(run, trial):
    table, path = pd.read_csv(trial), trial.with_suffix(".parquet")
    levels = ["low", "mid", "high"]
    table["grade"] = pd.Categorical.from_codes(table["n"] - 1, levels, ordered=True)
    table.to_parquet(path, row_group_size=50)
    arguments = "logit", path, "grade ~ dose", "--json"
    found = run(*arguments, "--compare", ". ~ . + size").json
    assert (found["model"], found["classes"]) == ("ordered", levels)
    assert found["comparison"][1]["formula"] == "grade ~ dose + size"
    for flags in ["--order", "none"], ["--reference", "grade=low"]:
        assert run(*arguments, *flags).json["model"] == "multinomial"
    table.assign(grade=table["grade"].cat.as_unordered()).to_parquet(path)
    assert run(*arguments).json["model"] == "multinomial"


def test_counts_and_matched_sets(run, trial):
    model = trial.with_name("fit.rbm")
    assert " on 198 df" in run("logit", trial, "cbind(n, 3 - n) ~ dose").out
    printed = run("logit", trial, "cured ~ dose + strata(site)", "-o", model).out
    assert printed.startswith("Conditional logistic")
    assert run("show", model).out.strip() in printed
    assert "risk of its own" in " ".join(run("predict", model, trial).err.split())


def test_flags_reach_the_library(run, trial):
    flags = "--weights n --event no --reference size=>2 --cluster site --level 0.9 --effects --json"
    result = run("logit", trial, "cured ~ .", *flags.split()).json
    options = {"weights": "n", "event": "no", "reference": {"size": ">2"}, "cluster": "site"}
    fit = logit("cured ~ dose + size", read_table(trial), **options)
    assert [row["term"] for row in result["coefficients"]] == ["(Intercept)", "dose", "size<=2"]
    assert_allclose([row["lower"] for row in result["coefficients"]], fit.confint(0.9)[:, 0])
    assert_allclose([row["effect"] for row in result["effects"]], fit.marginal_effects()["effect"])
    assert (result["event"], result["standard_errors"]) == ("no", "cluster-robust")


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--format markdown", "| :-- |"),
        ("--format html", "<table"),
        ("--format latex", r"\begin{tabular}"),
        ("--intervals wald", "Wald's"),
        ("--validate", "calibration slope"),
    ],
)
def test_outputs(run, trial, flags, expected):
    assert expected in run("logit", trial, "cured ~ dose", *flags.split()).out


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["cured ~ dosee"], ">>dosee<<"),
        (["cured ~ (dose"], "')' is missing"),
        (["cured ~ dose", "--method", "exact"], "firth"),
        (["cured ~ dose", "--level", "95"], "between 0 and 1"),
        (["cured ~ size", "--reference", "size"], "COLUMN=LEVEL"),
        (["cured ~ dose", "--event", "maybe"], "'no', 'yes'"),
    ],
)
def test_bad_input(run, trial, arguments, expected):
    outcome = run("logit", trial, *arguments)
    assert (outcome.status, outcome.out) == (2, "")
    assert expected in outcome.err


def test_a_saved_fit_is_shown_as_logit_shows_it(run, trial, tmp_path):
    save(logit("cured ~ dose + size", read_table(trial)), model := tmp_path / "fit.rbm")
    for flags in [], ["--json"]:
        shown = run("show", model, *flags)
        assert shown == run("logit", trial, "cured ~ dose + size", *flags)
    assert "keeps no record of its training rows" in run("evaluate", model, trial).err


@pytest.mark.parametrize("outcome", ["cured", "n"])
def test_a_saved_fit_predicts_from_a_file(run, trial, tmp_path, outcome):
    fit = logit(f"{outcome} ~ dose + size", read_table(trial), offset="site")
    save(fit, model := tmp_path / "fit.rbm")
    (new := tmp_path / "new.csv").write_text("id;Size;dose;site\n007;>2;1,5;9\n008;NA;0,5;2\n")
    table = run("predict", model, new, "--keep", "id").csv
    assert table.columns == ["id", "prediction", *(f"p_{label}" for label in fit.classes)]
    expected = fit.predict({"dose": 1.5, "size": ">2", "site": 9}).ravel()
    chances = np.array(table.row(0)[2:], float)
    assert_allclose(chances[-len(expected) :], expected)
    assert chances.sum() == pytest.approx(1)
    assert table.row(0)[:2] == ("007", str(fit.classes[chances.argmax()]))
    assert table.row(1) == ("008", *[None] * (1 + len(fit.classes)))


def test_a_saved_fit_of_a_file_without_a_header(run, tmp_path):
    (path := tmp_path / "t.csv").write_text("0,1.5\n1,1.5\n0,2.5\n1,2.5\n1,2.5\n1,2.5\n")
    save(logit("column_1 ~ column_2", read_table(path)), model := tmp_path / "fit.rbm")
    result = run("predict", model, path)
    assert_allclose(result.csv["p_1"].cast(float), [0.5] * 2 + [0.75] * 4)
    assert "where they were in training" in result.err


def test_slips_are_told_their_remedy(run, trial, tmp_path):
    assert "formula in quotes" in run("logit", trial, "cured", "~", "dose").err
    assert "with --target" in run("fit", trial, "cured").err
    assert "Did you mean 'dose'?" in run("logit", trial, "cured ~ DOSE").err
    rows = (f"{k % 2},{1 + k % 12:02}/{1 + k % 11:02}/2024\n" for k in range(60))
    (path := tmp_path / "dates.csv").write_text("y,day\n" + "".join(rows))
    assert "--date-order" in run("logit", path, "y ~ day").err
    assert run("logit", path, "y ~ day", "--date-order", "dmy").status == 0


def test_the_shared_table_flags(run, trial, tmp_path):
    (odd := tmp_path / "odd.txt").write_text(pl.read_csv(trial).write_csv(separator="|"))
    flags = "--separator | --drop site --drop size --categorical n --json"
    terms = [
        row["term"] for row in run("logit", odd, "cured ~ .", *flags.split()).json["coefficients"]
    ]
    assert terms == ["(Intercept)", "dose", "n2", "n3"]
    one, other = (
        run("logit", trial, "cured ~ dose", flag, "n") for flag in ("--weight", "--weights")
    )
    assert one == other
    assert "Frequency weights: n" in one.out


def test_it_saves_the_fit_and_writes_a_report(run, trial, tmp_path):
    model, page = tmp_path / "fit.rbm", tmp_path / "r.html"
    flags = ["--level", "0.9", "--effects", "--cluster", "site", "--json"]
    assert run("logit", trial, "cured ~ dose", *flags, "-o", model, "--report", page).json
    text = page.read_text("utf-8")
    assert hashlib.sha256(trial.read_bytes()).hexdigest() in text
    for part in "90% interval", "Average marginal effects", "clusters were dealt", "--level 0.9":
        assert part in text
    assert run("show", model, "--report", page).status == 0
    assert "Odds ratios for cured = yes" in page.read_text("utf-8")
    assert "both" in run("logit", trial, "cured ~ dose", "-o", page, "--report", page).err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--format", "latex", "-o", "table.tex"], "name it table.rbm"),
        (["--report", "odds.PDF"], "name it odds.html"),
        (["--target", "cured"], "from a formula"),
        (["--no-log-scale"], "Unknown option"),
    ],
)
def test_slips_are_refused_and_write_nothing(run, trial, monkeypatch, flags, message):
    monkeypatch.chdir(trial.parent)
    outcome = run("logit", trial, "cured ~ dose", *flags)
    assert (outcome.status, list(trial.parent.iterdir())) == (2, [trial])
    assert message in outcome.err
