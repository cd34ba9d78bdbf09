"""`riskbound fit --require`, and the commands that use its model."""

import numpy as np
import polars as pl
import pytest

from riskbound import load
from riskbound.certification.certificate import percent_at_least


def table(seed):
    rng = np.random.default_rng(seed)
    is_bad = rng.random(1500) < 0.3
    x, z = rng.normal(size=(2, 1500))
    return pl.DataFrame({"x": x + 2.5 * is_bad, "z": z, "bad": np.where(is_bad, "Yes", "No")})


@pytest.fixture
def fit(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table(0).write_csv("old.csv")
    table(1).write_csv("new.csv")
    command = ["fit", "old.csv", "--target", "bad", "--model", "logistic", "-o", "model.rbm"]
    return lambda *options: run(*command, *options)


def test_a_required_recall_from_fit_to_evaluate(fit, run):
    printed = " ".join(fit("--require", "recall=0.9", "--positive", "Yes").out.split())
    certificate = run("show", "model.rbm", "--json").json["certificate"]
    rates, threshold = certificate["rates"], certificate["threshold"]
    assert rates["recall"] >= 0.9
    assert f"catches at least {percent_at_least(rates['recall'])} of the rows of 'Yes'" in printed
    assert f"is at least {threshold}." in printed

    scores = run("predict", "model.rbm", "new.csv").csv
    assert ((scores["p_Yes"].cast(float) >= threshold) == (scores["prediction"] == "Yes")).all()
    is_bad = table(1)["bad"] == "Yes"
    missed = (scores["prediction"].filter(is_bad) == "No").sum()
    renewed = run("evaluate", "model.rbm", "new.csv", "--json").json["certificate"]
    assert renewed["details"]["counts"]["recall"] == [missed, is_bad.sum()]


def test_an_abstention_is_an_empty_cell(fit, run):
    assert fit("--require", "answered_error=0.06", "--report", "report.html").status == 0
    predicted = run("predict", "model.rbm", "new.csv").csv["prediction"]
    assert 0 < predicted.null_count() < 1000
    assert predicted.to_list() == load("model.rbm").predict(table(1).drop("bad")).tolist()
    assert run("evaluate", "model.rbm", "new.csv", "--report", "report.html").status == 0


def test_a_set_has_a_column_for_each_class_and_replaces_earlier_scores(fit, run):
    assert fit("--require", "coverage=0.97").status == 0
    for _ in range(2):
        assert run("predict", "model.rbm", "new.csv", "-o", "scores.csv").status == 0
    sets = pl.read_csv("scores.csv").select("in_No", "in_Yes").to_numpy()
    assert (sets == load("model.rbm").predict_set(table(1).drop("bad"))).all()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--require recall=0.99 --positive Yes", "rows in all, in place of 1,500"),
        ("--require recall=0.9 --require precision=0.99 --positive Yes", "is not shown"),
        ("--require recall", "as in recall=0.9"),
        ("--require recall=0.9,recall=0.8", "each rate once"),
        ("--require recall=0.9", "with --positive"),
        ("--require coverage=0.9 --bound occam", "Use --bound holdout"),
    ],
)
def test_a_refusal_has_status_2_and_saves_nothing(fit, tmp_path, options, words):
    outcome = fit(*options.split())
    assert (outcome.status, (tmp_path / "model.rbm").exists()) == (2, False)
    assert words in " ".join(outcome.err.split())
