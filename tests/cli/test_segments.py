"""--by, and the observed figures on the command line."""

import numpy as np
import polars as pl
import pytest


def write(path, seed):
    rng = np.random.default_rng(seed)
    x, sex = rng.normal(size=800), rng.choice(["F", "M"], 800)
    bad = np.where(2 * x + rng.logistic(size=800) > 1.5, "yes", "no")
    columns = {"x": x, "sex": sex, "income": rng.lognormal(10, size=800), "bad": bad}
    table = pl.DataFrame(columns).with_columns(bad=pl.when(pl.col("x") > -2).then("bad"))
    table.write_parquet(path) if path.suffix == ".parquet" else table.write_csv(path)
    return table.drop_nulls()


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_dropped_columns_make_segments_and_change_nothing(run, tmp_path, suffix):
    write(data := tmp_path / f"old.{suffix}", 0)
    fit = ["fit", data, "--target", "bad", "--model", "logistic", "--drop", "sex,income", "--json"]
    found = run(*fit, "--by", "sex", "--by", "income,1,sex", "-o", model := tmp_path / "m.rbm").json
    assert found["certificate"] == run(*fit).json["certificate"]
    assert found["certificate"]["rates"].keys() == {"auc", "brier"}
    segments = found["observed"]["segments"]
    assert {each["column"]: each["used"] for each in segments} == {
        "sex": False, "income": False, "x": True,
    }  # fmt: skip
    assert segments[1]["levels"][0]["name"].startswith("under ")
    assert run("show", model, "--json").json["observed"] == found["observed"]
    assert "'sex' is not one of the model's inputs" in run("show", model).out

    table = write(new := tmp_path / f"new.{suffix}", 1)
    (sex,) = run("evaluate", model, new, "--by", "sex", "--json").json["observed"]["segments"]
    women = table.filter(sex="F")
    assert sex["levels"][0]["rows"] == len(women)
    assert sex["levels"][0]["base_rate"]["value"] == pytest.approx((women["bad"] == "yes").mean())
    for column, message in ("race", "no column 'race'"), ("bad", "is the target"):
        for command in fit, ["evaluate", model, new]:
            outcome = run(*command, "--by", column)
            assert (outcome.status, message in outcome.err) == (2, True)


@pytest.mark.parametrize(("family", "column"), [("logistic", "p_yes"), ("scorecard", "points")])
def test_the_cut_offs_apply_to_what_predict_writes(run, tmp_path, family, column):
    write(old := tmp_path / "old.csv", 0)
    write(new := tmp_path / "new.csv", 1).write_csv(new)
    run("fit", old, "--target", "bad", "--model", family, "-o", model := tmp_path / "m.rbm")
    found = run("evaluate", model, new, "--json").json["observed"]
    scores = run("predict", model, new).csv[column].cast(float)
    lines = [line for line in found["cutoffs"] if not line["own"]]
    assert len(lines) > 3
    for line in lines:
        flags = scores >= line["cutoff"] if found["flags"] == ">=" else scores <= line["cutoff"]
        assert flags.sum() == line["rows"]
