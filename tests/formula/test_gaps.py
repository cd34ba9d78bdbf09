"""is.na() in formulas."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from riskbound import load, logit, read_table, save
from riskbound.runtime.errors import DataWarning, InputError

GOLDEN = json.loads(Path(__file__).with_name("golden_gaps.json").read_text())


def table(seed=0, rows=300):
    rng = np.random.default_rng(seed)
    x, z = rng.normal(5, 1, rows), rng.normal(size=rows)
    full = {"x": x, "g": rng.choice(list("abc"), rows), "flag": rng.random(rows) < 0.5}
    gappy = {n: pl.Series(v).set(pl.Series(rng.random(rows) < 0.2), None) for n, v in full.items()}
    return pl.DataFrame({"y": x - 5 + z + rng.logistic(size=rows) > 0, "z": z, **gappy})


@pytest.mark.filterwarnings("ignore:Dropped", "ignore:The prediction is NaN")
@pytest.mark.parametrize("golden", GOLDEN, ids=range(len(GOLDEN)))
def test_against_r(data, golden):
    rows = read_table(data / "tables/hmeq.csv.gz")
    fit = logit(golden["formula"], rows)
    assert (fit._rows, fit.terms) == (golden["rows"], golden["terms"])
    assert_allclose([*fit.coef, fit.deviance], [*golden["coef"], golden["deviance"]], atol=1e-7)
    assert_allclose(fit.predict(rows[:12]), np.array(golden["predicted"], float), atol=1e-9)


@given(st.integers(0, 99))
@pytest.mark.parametrize(
    ("short", "long"),
    [
        ("x + is.na(x)", "ifelse(is.na(x), 7, x) + is.na(x)"),
        ("(log(x) + is.na(x)) * z", "(log(ifelse(is.na(x), 3, x)) + is.na(x)) * z"),
        ("g + is.na(g)", "ifelse(is.na(g), 'none', g)"),
        ("0 + g + I(!is.na(g))", "ifelse(is.na(g), 'none', g)"),
        ("flag + is.na(flag)", "I(is.na(flag) | flag) + is.na(flag)"),
        ("poly(x, 2) + is.na(x)", "poly(ifelse(is.na(x), mean(x), x), 2) + is.na(x)"),
        ("offset(x) + is.na(x)", "offset(ifelse(is.na(x), 5, x)) + is.na(x)"),
    ],
)
def test_beside_its_indicator_the_value_in_a_gap_does_not_matter(short, long, seed):
    rows = table(seed)
    one, other = (logit(f"y ~ {terms}", rows) for terms in (short, long))
    assert one._rows == len(rows)
    assert_allclose(one.predict(rows), other.predict(rows), atol=1e-8)


def test_knots_are_learnt_from_the_values_and_survive_saving(tmp_path):
    rows = table()
    fit, complete = logit("y ~ ns(x, 3) + is.na(x)", rows), rows.drop_nulls("x")
    assert_allclose(fit.coef[:4], logit("y ~ ns(x, 3)", complete).coef, atol=1e-8)
    save(fit, tmp_path / "fit.rbm")
    rate = rows.filter(pl.col("x").is_null())["y"].mean()
    assert_allclose(load(tmp_path / "fit.rbm").predict({"x": [None]}), rate)


def test_a_gap_is_compared_with_the_median_and_not_with_its_filling():
    fit = logit("y ~ x + is.na(x) + z", table())
    odds = fit.odds_ratios()
    assert odds["term"].tolist() == ["(Intercept)", "x", "x: missing against 4.9", "z"]
    assert_allclose(np.log(odds["odds_ratio"][2]), fit.coef[2] - 4.9 * fit.coef[1])
    assert fit.odds_ratios(terms={"x": "X"})["term"].tolist() == ["X", "X: missing against 4.9"]


def test_a_code_is_a_gap():
    coded = table().with_columns(pl.col("x").fill_null(-999))
    fit = logit("y ~ x + is.na(x)", coded, missing=[-999])
    assert_allclose(fit.coef, logit("y ~ x + is.na(x)", table()).coef)
    assert_allclose(fit.predict(coded), fit.predict(table()))


def test_gaps_that_nothing_deals_with_still_drop_their_rows():
    with pytest.warns(DataWarning, match="missing values in 'g'"):
        fit = logit("y ~ x + is.na(x) + g", table())
    assert fit._rows == table()["g"].count()


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("x * z + is.na(x)", r"x:z needs the term is.na\(x\):z"),
        ("I(x * flag) + is.na(x) + is.na(flag)", r"needs the term is.na\(I\(x \* flag\)\)"),
        ("z + is.na(z)", "False in every row"),
        ("is.na(ns(x, 2))", "not several columns"),
    ],
)
def test_refusals(terms, message):
    with pytest.raises(InputError, match=message):
        logit(f"y ~ {terms}", table())


@pytest.mark.parametrize("x", ["x", "ifelse(!is.na(x), x, 0)"])
def test_marginal_effects(x):
    rows = table()
    fit = logit(f"y ~ {x} + is.na(x) + g + is.na(g)", rows)
    effects, known = fit.marginal_effects(), rows.drop_nulls("x")
    names = [
        "x",
        "x: missing against present",
        *(f"g: {k} against a" for k in ("b", "c", "missing")),
    ]
    assert effects["term"].tolist() == names
    p = fit.predict(known)
    gap = fit.predict(known.with_columns(x=None)) - p
    level = fit.predict(rows.with_columns(g=None)) - fit.predict(rows.with_columns(g=pl.lit("a")))
    wanted = [np.mean(p * (1 - p)) * fit.coef[1], gap.mean(), level.mean()]
    assert_allclose(effects["effect"][[0, 1, 4]], wanted, rtol=1e-7)
