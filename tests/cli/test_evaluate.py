import hashlib
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy.stats import beta, binomtest

FIT = "fit", "old.csv", "--target", "ill", "--model", "lda", "-o", "m.rbm"


def visits(rows, seed, first_patient=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=rows)
    ill = np.where(x + rng.normal(size=rows) > 0.5, "yes", "no")
    patients = [f"P{first_patient + k // 3}" for k in range(rows)]
    return pl.DataFrame({"x": x, "patient": patients, "ill": ill})


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    visits(300, 0).write_csv("old.csv")
    visits(150, 1, first_patient=100).write_csv("new.csv")


@pytest.mark.parametrize("bound", ["holdout", "none"])
def test_its_own_rows_bound_nothing_under_any_labels(run, bound):
    assert run(*FIT, "--drop", "patient", "--bound", bound).status == 0
    old = visits(300, 0).with_columns(other=pl.col("ill").replace({"yes": "no", "no": "yes"}))
    old[::-1][:200].write_csv("again.csv")
    result = run("evaluate", "m.rbm", "again.csv", "--target", "other", "--json").json
    assert (result["bound"], result["certificate"]) == (None, None)
    assert "with other labels" in result["reason"]
    fresh = run("evaluate", "m.rbm", "new.csv", "--json")
    assert (fresh.json["bound"] > 0, fresh.err) == (True, "")


def test_coarse_rows_are_new_in_a_new_file_but_not_in_the_same_one(run):
    for seed, name in enumerate(["old.csv", "new.csv"]):
        cells = np.random.default_rng(seed).integers(2, size=(300 + seed, 4))
        pl.DataFrame(cells, schema=["a", "b", "ill", "other"]).write_csv(name)
    run(*FIT, "--drop", "other")
    assert run("evaluate", "m.rbm", "old.csv", "--target", "other", "--json").json["bound"] is None
    assert run("evaluate", "m.rbm", "new.csv", "--target", "other", "--json").json["bound"] > 0


def test_groups_count_once_and_only_if_new(run):
    run(*FIT, "--group", "patient")
    result = run("evaluate", "m.rbm", "new.csv", "--json").json
    assert (result["rows"], result["certificate"]["rows"]) == (150, 50)

    visits(150, 1, first_patient=80).write_csv("mixed.csv")
    mixed = run("evaluate", "m.rbm", "mixed.csv", "--report", "r.html", "--json")
    assert "leaves out 20 groups" in mixed.err
    errors, page = mixed.json["certificate"]["errors"], Path("r.html").read_text("utf-8")
    assert f"wrong on {errors} of 30 evaluation rows" in page
    assert "leaves out 20 groups" in page

    visits(150, 1, first_patient=100).rename({"patient": "who"}).write_csv("renamed.csv")
    refused = run("evaluate", "m.rbm", "renamed.csv", "--json").json
    assert (refused["bound"], "--group" in refused["reason"]) == (None, True)
    assert run("evaluate", "m.rbm", "renamed.csv", "--group", "who", "--json").json == result
    assert "no column 'whom'" in run("evaluate", "m.rbm", "renamed.csv", "--group", "whom").err


def test_costs_are_counted_and_bounded(run):
    run(*FIT, "--drop", "patient", "--independent", "--cost", "fn=5,fp=1", "--positive", "yes")
    said, truth = run("predict", "m.rbm", "new.csv").csv["prediction"], visits(150, 1)["ill"]
    missed, raised = (((said != truth) & (truth == label)).sum() for label in ("yes", "no"))
    result = run("evaluate", "m.rbm", "new.csv", "--confidence", "0.9", "--json").json
    assert result["cost"] == pytest.approx((5 * missed + raised) / 150)
    limits = [beta.isf(0.035, count + 1, 150 - count) for count in (missed, raised)]
    assert result["cost_bound"] == pytest.approx(5 * limits[0] + limits[1])
    seen = run("evaluate", "m.rbm", "old.csv", "--json").json
    assert (seen["cost"] > 0, seen["cost_bound"]) == (True, None)


def test_flags_for_the_file_and_their_slips(run):
    run(*FIT, "--drop", "patient", "--independent")
    Path("odd.txt").write_text("a|b|c\n" + visits(150, 1).write_csv(separator="|"))
    odd = run("evaluate", "m.rbm", "odd.txt", "--separator", "|", "--skip", "1", "--json")
    assert odd.json == run("evaluate", "m.rbm", "new.csv", "--json").json
    for flags, cause in [
        ("--confidence 95", "between 0 and 1"),
        ("--report new.csv", "overwritten"),
        ("--report absent/r.html", "does not exist"),
    ]:
        outcome = run("evaluate", "m.rbm", "new.csv", *flags.split())
        assert (outcome.status, outcome.out, cause in outcome.err) == (2, "", True)


def test_reports_say_how_to_reproduce_them(run):
    def checksum(name):
        return hashlib.sha256(Path(name).read_bytes()).hexdigest()

    run(*FIT, "--drop", "patient", "--report", "fit.html")
    assert "show.html" in run("show", "m.rbm", "--report", "show.html").out
    run("evaluate", "m.rbm", "new.csv", "--report", "new.html")
    fit, shown, new = (Path(f"{name}.html").read_text("utf-8") for name in ("fit", "show", "new"))
    assert shown == fit
    for part in " ".join(["riskbound", *FIT]), checksum("old.csv"), f"numpy {np.__version__}":
        assert part in fit
        assert part in new
    assert "riskbound evaluate m.rbm new.csv" in new
    assert checksum("new.csv") in new


def test_a_fit_with_costs_states_its_threshold(run):
    flags = "--target ill --drop patient --model logistic --cost fn=4,fp=1 --positive yes"
    outcome = run("fit", "old.csv", *flags.split())
    assert "says 'yes' whenever it gives that a probability above 20%" in outcome.out


def test_rows_that_contradict_the_certificate_are_said_to(run):
    run(*FIT, "--drop", "patient", "--independent")
    stored = run("show", "m.rbm", "--json").json["certificate"]
    visits(150, 1).with_columns(-pl.col("x")).write_csv("changed.csv")
    found = run("evaluate", "m.rbm", "changed.csv", "--report", "r.html", "--json").json
    exact = binomtest(found["errors"], 150, stored["bound"], alternative="greater").pvalue
    assert [each["name"] for each in found["checks"]] == ["error", *stored["rates"]]
    assert (found["contradicted"], found["checks"][0]["p_value"]) == (True, pytest.approx(exact))
    for text in run("evaluate", "m.rbm", "changed.csv").out, Path("r.html").read_text("utf-8"):
        assert "These rows contradict the model" in text
        assert "The error rate was certified to be at most" in text
    assert "do not contradict" in run("evaluate", "m.rbm", "new.csv").out
    verdicts = [run("evaluate", "m.rbm", name, "--json").json for name in ("new.csv", "old.csv")]
    assert [each["contradicted"] for each in verdicts] == [False, None]


def test_a_required_rate_is_contradicted_by_itself(run):
    visits(1500, 0).write_csv("old.csv")
    run(*FIT, "--drop", "patient", "--independent", "--require", "recall=0.9", "--positive", "yes")
    ill = pl.when(pl.col("x") < -1.3).then(pl.lit("yes")).otherwise("ill").alias("ill")
    visits(900, 1).with_columns(ill).write_csv("changed.csv")
    checks = run("evaluate", "m.rbm", "changed.csv", "--json").json["checks"]
    found = {each["name"]: each["contradicted"] for each in checks}
    assert (found["recall"], found["precision"]) == (True, False)


def test_new_rows_of_known_groups_bound_only_those(run):
    run(*FIT, "--group", "patient")
    visits(150, 1).write_csv("known.csv")
    found = run("evaluate", "m.rbm", "known.csv", "--report", "r.html", "--json").json
    certificate = found["certificate"]
    assert certificate["population"] == "one random new row of each of these known groups"
    limit = beta.isf(
        certificate["details"]["risk"], certificate["errors"] + 1, 50 - certificate["errors"]
    )
    assert (certificate["rows"], found["bound"]) == (50, pytest.approx(limit))
    assert "it may do worse on new ones" in Path("r.html").read_text("utf-8")
    assert run("evaluate", "m.rbm", "old.csv", "--json").json["bound"] is None
    visits(150, 1, first_patient=80).write_csv("mixed.csv")
    mixed = run("evaluate", "m.rbm", "mixed.csv", "--json").json
    assert (mixed["certificate"]["rows"], mixed["known_groups"]["rows"]) == (30, 20)


def test_a_fit_from_logit_is_judged_by_its_likeliest_class(run):
    run("logit", "old.csv", "ill ~ x", "-o", "m.rbm")
    new = visits(150, 1)
    new.with_columns(new["x"].scatter(range(10), None)).write_csv("gaps.csv")
    wrong = (run("predict", "m.rbm", "gaps.csv").csv["prediction"] != new["ill"]).sum()
    outcome = run("evaluate", "m.rbm", "gaps.csv", "--report", "r.html", "--json")
    assert (outcome.json["rows"], outcome.json["errors"]) == (140, wrong)
    assert (outcome.json["bound"] > wrong / 140, "Left out 10 rows" in outcome.err) == (True, True)
    assert "logit(&#39;ill ~ x&#39;)" in Path("r.html").read_text("utf-8")
    assert "No bound" in run("evaluate", "m.rbm", "old.csv").out

    run("logit", "old.csv", "ill ~ x", "--cluster", "patient", "-o", "m.rbm")
    assert run("evaluate", "m.rbm", "new.csv", "--json").json["certificate"]["rows"] == 50
    new.drop("patient").write_csv("bare.csv")
    assert "--group" in run("evaluate", "m.rbm", "bare.csv", "--json").json["reason"]


@pytest.mark.parametrize(
    ("fit", "cause"),
    [
        (["grade ~ x", "--order", "low,mid,high"], None),
        (["cbind(k, n - k) ~ x"], "a row for each observation"),
        (["share ~ x", "--weights", "n"], "a row for each observation"),
        (["ill ~ x", "--weights", "n"], "a row for each observation"),
        (["ill ~ x + strata(patient)"], "matched sets"),
        (["I(k > 1) ~ x"], "--target"),
    ],
)
def test_other_likelihoods_are_judged_or_refused(run, fit, cause):
    for seed, name in enumerate(["old.csv", "new.csv"]):
        k = np.random.default_rng(seed).integers(3, size=300)
        grade = np.array(["low", "mid", "high"])[k]
        visits(300, seed).with_columns(k=k, n=2, share=k / 2, grade=grade).write_csv(name)
    assert run("logit", "old.csv", *fit, "-o", "m.rbm").status == 0
    outcome = run("evaluate", "m.rbm", "new.csv")
    assert (outcome.status, (cause or "") in outcome.err) == (2 if cause else 0, True), outcome.err
