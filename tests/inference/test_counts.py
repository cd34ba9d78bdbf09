"""Rows of counts, against the same trials written one to a row."""

import json

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from riskbound import GaussianPrior, logit
from riskbound.inference.separation import SeparationWarning
from riskbound.runtime.errors import DataWarning, InputError

COUNTS = "cbind(k, n - k) ~ x + g"


def doses(seed=0, rows=40, spread=0.0):
    rng = np.random.default_rng(seed)
    x, n = rng.normal(size=rows), rng.integers(5, 40, rows)
    k = rng.binomial(n, 1 / (1 + np.exp(-x - spread * rng.normal(size=rows))))
    return pl.DataFrame(
        {"x": x, "g": rng.choice(["a", "b"], rows), "n": n, "k": k}
    ).with_row_index()


def trials(table):
    long = table.with_columns(trial=pl.int_ranges("n")).explode("trial")
    return long.with_columns(y=(pl.col("trial") < pl.col("k")).cast(int))


def assert_same(one, other, *fields):
    for field in ("coef", "se", *fields):
        assert_allclose(getattr(one, field), getattr(other, field), rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize(
    "how", [{}, {"method": "firth"}, {"method": "flic"}, {"prior": GaussianPrior(0, 4)}]
)
def test_counts_are_their_trials(how):
    table = doses()
    fit, single = logit(COUNTS, table, **how), logit("y ~ x + g", trials(table), **how)
    assert_same(fit, single)
    assert_allclose(fit.confint(), single.confint(), atol=1e-7)
    assert_allclose(fit.predict(table), single.predict(table))
    assert_allclose(fit.marginal_effects()["se"], single.marginal_effects()["se"], rtol=1e-5)
    assert_allclose(fit.null_deviance - fit.deviance, single.null_deviance - single.deviance)


@pytest.mark.parametrize("how", [{}, {"robust": True}, {"cluster": "index"}])
def test_a_weight_counts_copies_of_a_row_of_counts(how):
    table, copies = doses(), np.arange(40) % 3
    fit = logit(COUNTS, table, weights=copies, **how)
    repeated = logit(COUNTS, table[np.repeat(np.arange(40), copies)], **how)
    assert_same(fit, repeated, "deviance", "aic", "bic", "df_residual", "dispersion")


def test_a_proportion_with_its_trials():
    table = doses().with_columns(p=pl.col("k") / pl.col("n"))
    fields = "deviance", "null_deviance", "aic", "bic", "df_residual"
    fit = logit(COUNTS, table, robust=True)
    assert_same(logit("p ~ x + g", table, weights="n", robust=True), fit, *fields)
    single = table.cast({"p": pl.Float32})
    assert_same(logit("p ~ x + g", single, weights="n", robust=True), fit, *fields)
    for typed in "round(p, 2)", "floor(1000 * p + 1e-9) / 1000":
        with pytest.warns(DataWarning, match="rounded proportion"):
            assert_same(logit(f"{typed} ~ x + g", table, weights="n", robust=True), fit, *fields)


def test_rows_with_no_trials_or_a_gap_are_left_out():
    table = doses()
    more = {"index": [40, 41], "x": [1.0, 2.0], "g": ["c", "a"], "n": [0, 5], "k": [0, None]}
    with pytest.warns(DataWarning, match="Dropped 1 row"):
        fit = logit(COUNTS, pl.concat([pl.DataFrame(more), table], how="diagonal_relaxed"))
    assert_same(fit, logit(COUNTS, table), "deviance", "aic", "df_residual")
    assert fit.influence()["row"].tolist() == list(range(2, 42))
    assert "Left out 1 row with no trials." in str(fit)


def test_overdispersion_is_told():
    assert "overdispersed" in str(logit(COUNTS, doses(spread=1)))
    assert "overdispersed" not in str(logit(COUNTS, doses(spread=1), robust=True))
    alarms = sum(
        "overdispersed" in str(logit(COUNTS, doses(s)).summary(method="wald")) for s in range(50)
    )
    assert alarms <= 2


def test_a_row_with_both_outcomes_ties():
    with pytest.warns(SeparationWarning, match="Quasi-complete"):
        fit = logit("cbind(k, 4 - k) ~ x", {"k": [0, 0, 1, 4], "x": [1, 2, 3, 4]})
    assert fit.separation == {"(Intercept)": -np.inf, "x": np.inf}
    assert fit.deviance == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("order", [None, True])
def test_counts_of_several_classes(order):
    rng = np.random.default_rng(1)
    counts, x = rng.poisson(3, (3, 20)), rng.normal(size=20)
    wide = dict(zip("abc", counts, strict=True)) | {"x": x}
    long = {"y": np.repeat(list("abc"), 20), "x": np.tile(x, 3), "w": counts.ravel()}
    fit = logit("cbind(a, b, c) ~ x", wide, order=order)
    assert_same(fit, logit("y ~ x", long, weights="w", order=order and list("abc")))
    assert (fit.classes, fit.df_residual) == (list("abc"), 40 - fit.coef.size)


def test_json():
    document = json.loads((fit := logit(COUNTS, table := doses())).summary().to_json())
    assert (document["rows"], document["observations"]) == (40, table["n"].sum())
    assert (document["df_residual"], document["dispersion"]) == (37, fit.dispersion)


def test_likely_slips_are_told():
    with pytest.warns(DataWarning, match=r"write cbind\(k, n - k\)"):
        logit("cbind(k, n) ~ x", doses())
    with pytest.warns(DataWarning, match="only 8 rows of counts"):
        logit("cbind(k, n - k) ~ x", doses(rows=8), robust=True)


@pytest.mark.parametrize(
    ("formula", "how", "message"),
    [
        ("cbind(n, k - n) ~ x", {}, "more events than trials"),
        ("cbind(k + 0.5, n) ~ x", {}, "must be 0, 1, 2"),
        ("cbind(k, g) ~ x", {}, "one column of counts"),
        ("cbind(k) ~ x", {}, "a count for each outcome"),
        ("cbind(k, k, n) ~ x", {}, "twice"),
        ("cbind(0 * k, n) ~ x", {}, "count 0 in every row"),
        ("k ~ cbind(x, n)", {}, "must be the whole outcome"),
        (COUNTS, {"event": 0}, "no event to choose"),
        ("k / n ~ x", {}, "numbers of trials as the weights"),
        ("k / n ~ x", {"weights": np.full(40, 7)}, "no count out of 7"),
        ("k / n ~ x", {"weights": np.full(40, 7.5)}, "cannot be 7.5"),
    ],
)
def test_refusals(formula, how, message):
    with pytest.raises(InputError, match=message):
        logit(formula, doses(), **how)


@pytest.mark.filterwarnings("ignore::riskbound.SeparationWarning")
def test_whole_percentages_are_not_taken_for_classes_in_silence():
    table = {"percent": np.arange(0, 100, 8), "x": np.arange(13) % 3, "n": np.full(13, 25)}
    with pytest.warns(DataWarning, match="counts or percentages"):
        logit("percent ~ x", table, weights="n")
