import errno
import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.datasets import dump_svmlight_file

from riskbound import CertifiedClassifier, Monitor, load, save

WATCH = "monitor", "m.rbm", "--state", "m.state"


def loans(seed, size=400, noise=0.5):
    rng = np.random.default_rng(seed)
    pay, plan = rng.normal(size=size), rng.choice(["gold", "<b>free</b>"], size)
    bad = np.where(pay + noise * rng.normal(size=size) < -0.5, "yes", "no")
    columns = {"id": 10**4 * seed + np.arange(size), "pay": (50 + 8 * pay).round(4), "<i>": plan}
    return pl.DataFrame(columns | {"bad": bad})


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch, run):
    monkeypatch.chdir(tmp_path)
    loans(0, 1500).write_csv("old.csv")
    loans(1).write_csv("jan.csv")
    loans(2, noise=3).write_csv("feb.csv")
    assert (
        run("fit", "old.csv", "--target", "bad", "--model", "logistic", "-o", "m.rbm").status == 0
    )


def test_the_status_is_3_from_the_alarm_on(run):
    loans(3).drop("bad").write_csv("mar.csv")
    quiet, loud, after = (run(*WATCH, name) for name in ("jan.csv", "feb.csv", "mar.csv"))
    assert [each.status for each in (quiet, loud, after, run(*WATCH))] == [0, 3, 3, 3]
    assert ("No alarm" in quiet.out, "certifies nothing" in quiet.out, quiet.err) == (
        True,
        True,
        "",
    )
    assert "ALARM, raised at batch 2" in after.out
    found = json.loads(run(*WATCH, "--json").out)
    assert [each["labelled"] for each in found["batches"]] == [400, 400, 0]
    assert found["rates"] == Monitor(load("m.rbm"), "m.state").status.rates
    again = run(*WATCH, "feb.csv")
    assert (again.status, "alarm" in again.err) == (2, True)


def test_a_batch_is_known_in_any_form(run):
    run(*WATCH, "jan.csv")
    before, jan = Path("m.state").read_bytes(), loans(1)
    jan.reverse().select("bad", "<i>", "pay", id=pl.col("id") + 7).write_parquet("again.parquet")
    jan.write_excel("again.xlsx")
    pl.concat([jan, loans(5)]).sample(fraction=1, shuffle=True, seed=0).write_csv("so-far.csv")
    Path("parts").mkdir()
    for at, part in enumerate(jan.iter_slices(150)):
        part.write_parquet(f"parts/{at}.parquet")
    Path("empty.csv").write_text("id,pay,<i>,bad\n")
    for name, cause in [
        *((name, "batch 1 (jan.csv)") for name in ("again.parquet", "again.xlsx", "parts")),
        ("so-far.csv", "count twice"),
        ("old.csv", "fitted"),
        ("empty.csv", "no rows"),
    ]:
        outcome = run(*WATCH, name)
        assert (outcome.status, outcome.out, cause in outcome.err) == (2, "", True), outcome.err
    assert Path("m.state").read_bytes() == before
    with pytest.raises(ValueError, match="batch 1"):
        Monitor(load("m.rbm"), "m.state").update(jan, jan["bad"])


def test_labels_that_are_absent_blank_or_ignored_count_later(run):
    jan = loans(1)
    jan.with_columns(bad=None).write_csv("blank.csv")
    jan.with_columns(jan["bad"].scatter(range(100), "NA")).write_csv("most.csv")
    assert run(*WATCH, "feb.csv", "--no-labels").status == run(*WATCH, "blank.csv").status == 0
    assert "Only 300 of the 400 rows" in run(*WATCH, "most.csv").err
    batches = run(*WATCH, "jan.csv", "--json").json["batches"]
    assert [(each["scored"], each["repeats"]) for each in batches] == [
        (0, None), (0, None), (300, 2), (100, 2),
    ]  # fmt: skip


def test_a_key_is_not_taken_for_the_labels(run):
    old = loans(0, 1500)
    save(CertifiedClassifier(family="logistic").fit(old["pay", "<i>"], old["bad"]), "m.rbm")
    loans(1).drop("bad").write_csv("keyed.csv")
    loans(1).drop("id").write_csv("labelled.csv")
    found = [run(*WATCH, name, "--json").json for name in ("keyed.csv", "labelled.csv")]
    assert [each["batches"][-1]["labelled"] for each in found] == [0, 400]


def test_a_change_of_unit_is_refused_or_shown(run):
    loans(1).with_columns(pl.col("pay") * 1000).drop("bad").write_csv("cents.csv")
    assert "changed its unit" in run(*WATCH, "cents.csv").err
    assert not Path("m.state").exists()
    worst = run(*WATCH, "cents.csv", "--allow-shift", "--json").json["batches"][0]["columns"][0]
    assert (worst["name"], worst["shift"]) == ("pay", "large")


def test_no_other_file_is_overwritten(run):
    contents = {path: path.read_bytes() for path in Path().iterdir()}
    for flags, cause in [
        ("jan.csv --state feb.csv", "not a state"),
        ("jan.csv --state jan.csv", "is an input"),
        ("jan.csv --state m.rbm --force", "is an input"),
        ("jan.csv --state absent/m.state", "does not exist"),
        ("jan.csv --state m.html --report m.html", "cannot both"),
        ("jan.csv --state m.state --report feb.csv", "HTML"),
        ("--state m.state", "no state"),
        ("jan.csv", "--state"),
    ]:
        outcome = run("monitor", "m.rbm", *flags.split())
        assert (outcome.status, cause in outcome.err) == (2, True), outcome.err
    assert contents == {path: path.read_bytes() for path in Path().iterdir()}


def test_a_report_that_failed_can_be_had_again(run, monkeypatch):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patched:
        patched.setattr("riskbound.report.html.write_page", fail)
        quiet, loud = (run(*WATCH, name, "--report", "r.html") for name in ("jan.csv", "feb.csv"))
    assert (quiet.status, loud.status, "ALARM" in loud.out) == (2, 3, True)
    assert "again without DATA" in quiet.err
    assert run(*WATCH, "--report", "r.html").status == 3
    page = Path("r.html").read_text("utf-8")
    for part in "Alarm, since batch 2", "Evidence against each limit", "jan.csv", "&lt;i&gt;":
        assert part in page
    assert "<i>" not in page


def test_groups_come_from_their_column(run):
    for seed, name in enumerate(["old.csv", "jan.csv"]):
        loans(seed, 600).with_columns(id=100 * seed + np.arange(600) // 3).write_csv(name)
    loans(2).drop("id").write_csv("feb.csv")
    for flags in ["--group", "id"], []:
        Path("m.state").unlink(missing_ok=True)
        run("fit", "old.csv", "--target", "bad", "--model", "lda", "-o", "m.rbm", *flags)
        rates = run(*WATCH, "jan.csv", "--json").json["rates"]
        rows = {x["groups"]: x["history"][0]["rows"] for x in rates if x["name"] == "error"}
        assert rows == {"new": 100, "known": 100}
        assert "--group" in run(*WATCH, "feb.csv").err
    run(*WATCH, "--report", "r.html")
    assert "Rates in known groups" in Path("r.html").read_text("utf-8")


def test_a_column_that_the_fit_ignored_may_name_the_groups(run):
    run(*WATCH, "jan.csv")
    later = pl.concat([loans(1)[:200], loans(2)[200:]]).with_columns(loans(1)["id"])
    later.reverse().write_csv("feb.csv")
    assert "--group" in run(*WATCH, "feb.csv").err
    assert run(*WATCH, "feb.csv", "--group", "id").status == 0
    assert "besides those" in run(*WATCH, "feb.csv", "--group", "pay").err
    found = run("evaluate", "m.rbm", "feb.csv", "--group", "id", "--json").json
    assert "group" in found["certificate"]["population"]


def test_svmlight_files_and_fits_from_logit(run):
    for seed, name in enumerate(["old.svm", "jan.svm"]):
        X = np.random.default_rng(seed).normal(size=(300, 3))
        dump_svmlight_file(X, np.sign(X[:, 0]), name)
    run("fit", "old.svm", "--model", "logistic", "-o", "m.rbm")
    assert run(*WATCH, "jan.svm", "--json").json["rates"][0]["history"][0]["rows"] == 300
    run("logit", "old.csv", "bad ~ pay + `<i>`", "-o", "m.rbm")
    assert "another model" in run(*WATCH, "jan.csv").err
    Path("m.state").unlink()
    assert "no certificate" in run(*WATCH, "jan.csv", "--report", "r.html").out
    found = run(*WATCH, "feb.csv", "--report", "r.html", "--json").json
    assert (found["alarm"], found["batches"][1]["errors"] > 100) == (False, True)
