"""`riskbound fit` under each bound, on a table with categories, gaps and an identifier."""

import shlex

import numpy as np
import polars as pl
import pytest
from scipy.stats import beta

from riskbound import load, read_table

THEOREMS = ["vc", "occam", "compression", "pac-bayes"]
ROWS = 600


def visits(rows, seed):
    rng = np.random.default_rng(seed)
    dose, age, ward = rng.normal(size=rows), rng.uniform(20, 80, rows), rng.integers(1, 4, rows)
    is_ill = dose + (ward == 2) + 0.15 * rng.normal(size=rows) > 0.4
    return pl.DataFrame(
        {
            "visit": [f"V{seed}-{row}" for row in range(rows)],
            "patient": [f"P{seed}-{row // 3}" for row in range(rows)],
            "dose": dose,
            "age": pl.Series(np.where(rng.random(rows) < 0.1, np.nan, age)).fill_nan(None),
            "ward": ward,
            "shift": rng.choice(["day", "night"], rows),
            "state": np.where(is_ill, "ill", "well"),
        }
    )


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bounds")
    visits(ROWS, 0).write_csv(folder / "visits.csv")
    visits(2000, 1).write_csv(folder / "new.csv")
    visits(900, 2).drop("state").write_csv(folder / "unlabelled.csv")
    return folder


@pytest.fixture
def fit(run, folder, monkeypatch):
    monkeypatch.chdir(folder)

    def fit(options, data="visits.csv", target="state"):
        columns = [] if "--group" in options else ["--drop", "patient", "--independent"]
        return run("fit", data, "--target", target, *columns, *shlex.split(options))

    return fit


def words(text):
    return " ".join(text.split())


@pytest.mark.parametrize("method", ["holdout", "disagreement", *THEOREMS])
def test_every_bound_is_of_use_on_an_ordinary_table(run, fit, method):
    further = "--unlabelled unlabelled.csv" * (method == "disagreement")
    issued = fit(f"--bound {method} {further} --categorical ward -o m.rbm --json").json
    certificate = issued["certificate"]
    assert (certificate["method"], issued["rows"]) == (method, ROWS)
    assert certificate["rows"] == (510 if method in THEOREMS else 120)
    assert certificate["beats_guessing"]
    assert run("evaluate", "m.rbm", "new.csv", "--json").json["error"] < certificate["bound"]
    shown = words(run("show", "m.rbm").out)
    assert f"The bound covers {certificate['covers']}" in shown
    assert all(assumption in shown for assumption in certificate["assumptions"])
    assert ("Vapnik's formula gives" in shown) == (method == "vc")


def test_column_flags_reach_the_model_and_the_dimension(fit):
    plain, changed = (
        fit(f"--bound vc --model lda --json {flags}").json
        for flags in ("", "--categorical ward --drop age")
    )
    # Dose, age with its gaps, ward, and shift; then dose, three wards, and shift.
    shift = plain["certificate"]["details"]["features"] - 4
    assert changed["certificate"]["details"]["features"] == 4 + shift
    assert changed["dropped"]["age"] == "requested"
    assert changed["certificate"]["errors"] < plain["certificate"]["errors"] / 2


@pytest.mark.parametrize("method", ["compression", "pac-bayes"])
def test_the_kernel_is_scaled_to_the_columns_that_are_kept(fit, method):
    visits(ROWS, 0).drop("age", "shift").write_csv("narrow.csv")
    dropped = fit(f"--bound {method} --model svm --drop age,shift --json").json
    absent = fit(f"--bound {method} --model svm --json", "narrow.csv").json
    assert dropped["results"] == absent["results"]


def test_rows_set_aside_are_not_counted(fit):
    outcome = fit("--bound occam --model lda --set-aside 0.4 --holdout 0.3")
    assert "Preprocessing was learned from 240 of them" in words(outcome.out)
    assert "of 360 training rows" in words(outcome.out)
    assert "--holdout has no effect" in outcome.err


def test_none_promises_nothing(run, fit):
    assert "nothing is promised" in words(fit("--bound none --model lda -o m.rbm").out)
    assert run("show", "m.rbm", "--json").json["certificate"] is None


@pytest.mark.parametrize("family", ["logistic", "svm"])
def test_costs_move_the_threshold_and_are_certified(fit, family):
    issued = fit(f"--model {family} --cost fn=10,fp=1 --positive ill -o m.rbm --json").json
    certificate, details = issued["certificate"], issued["certificate"]["details"]
    assert {result["status"] for result in issued["results"]} == {"fitted"}
    missed, raised = (
        beta.isf(0.0175 * certificate["weight"], k + 1, 120 - k)
        for k in (details["false_negatives"], details["false_positives"])
    )
    assert certificate["cost_bound"] == pytest.approx(10 * missed + raised)
    new = read_table("new.csv")
    wrong = load("m.rbm").predict(new) != new["state"].to_numpy()
    is_ill = new["state"].to_numpy() == "ill"
    assert (wrong & is_ill).sum() < (wrong & ~is_ill).sum() / 2
    assert np.mean(wrong * np.where(is_ill, 10, 1)) < certificate["cost_bound"]


def test_groups_count_once_and_known_ones_get_a_bound_of_their_own(run, fit):
    issued = fit("--group patient --model lda -o m.rbm --json").json
    assert issued["certificate"]["rows"] == ROWS // 3 // 5
    assert "new group" in issued["certificate"]["assumptions"][0]
    assert run("evaluate", "m.rbm", "new.csv", "--json").json["certificate"]["rows"] == 667
    visits(ROWS, 3).with_columns(visits(ROWS, 0)["patient"]).write_csv("again.csv")
    known = run("evaluate", "m.rbm", "again.csv", "--json").json["certificate"]
    assert known["population"] == "one random new row of each of these known groups"


def test_a_spent_budget_pays_for_the_candidates_never_tried(fit):
    issued = fit("--budget 0.000001s --selection bound --json").json
    certificate, (only,) = issued["certificate"], issued["results"]
    assert only["weight"] == certificate["weight"] < 0.2
    k = certificate["errors"]
    assert certificate["bound"] == pytest.approx(beta.isf(0.04 * only["weight"], k + 1, 120 - k))


def test_the_types_of_the_columns_are_shown(fit):
    said = words(fit("--model lda --categorical ward").out)
    assert "Read as numbers: 'dose', 'age'. Read as categories: 'ward', 'shift'." in said


def test_weights_are_said_not_to_enter_the_bound(fit):
    assert "every row counts once" in words(fit("--weight ward --model lda").out)


def test_a_missed_rare_class_leads_to_a_command_that_works(fit):
    is_rare = np.random.default_rng(0).random(ROWS) < 0.08
    visits(ROWS, 0).with_columns(state=np.where(is_rare, "very ill", "well")).write_csv("rare.csv")
    said = words(fit("--model logistic", "rare.csv").out)
    assert "does not beat the majority class. It misses" in said
    advice = said.partition("as in ")[2].partition(". ")[0]
    issued = fit(f"--model logistic {advice} --json", "rare.csv").json
    assert issued["certificate"]["details"]["positive"] == "very ill"


@pytest.mark.parametrize(
    ("options", "reason", "remedy"),
    [
        ("--bound vc --model svm", "RBF kernel", "--bound compression or pac-bayes or holdout"),
        ("--bound occam --model qda", "linear model", "--bound vc or holdout"),
        ("--bound compression --model logistic", "hinge loss", "--model svm"),
        ("--bound compression --probability", "threshold", "--bound pac-bayes"),
        ("--bound occam --set-aside 0", "rows set aside", "Raise --set-aside"),
        ("--set-aside 0.2", "has no need of it", "'occam'"),
        ("--bound vc --group patient", "independent rows", "--bound holdout"),
        ("--bound vc --cost fn=2,fp=1 --positive ill", "not a cost", "--bound holdout"),
        ("--bound disagreement", "need no labels", "Give them with --unlabelled"),
        ("--unlabelled unlabelled.csv", "Unlabelled rows", "--bound disagreement"),
        (
            "--bound disagreement --unlabelled visits.csv --model lda",
            "include labelled ones",
            "Give other rows",
        ),
        ("--cost fn=10,fp=1", "which class", "with --positive: 'ill', 'well'"),
        ("--cost fn=10,fp=1 --positive sick", "not among the labels", "'ill', 'well'"),
        ("--cost 10", "two prices", "fn=10,fp=1"),
        ("--positive ill", "only with costs", "--cost"),
        ("--group shift", "only 2 groups", "belong together"),
        ("--budget soon", "must be a time", "30s"),
    ],
)
def test_a_refusal_gives_the_reason_and_the_remedy(fit, options, reason, remedy):
    outcome = fit(options)
    assert (outcome.status, outcome.out) == (2, "")
    assert reason in outcome.err
    assert remedy in outcome.err
    assert "method=" not in outcome.err


def test_a_two_class_theorem_refuses_three(fit):
    outcome = fit("--bound occam", target="ward")
    assert outcome.status == 2
    assert "two classes, and there are 3. Use --bound holdout." in outcome.err
