"""Proportional odds. R's figures are in tests/formula/test_golden_models.py."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.special import expit

from riskbound import GaussianPrior, LaplacePrior, load, logit, save
from riskbound.inference.separation import SeparationWarning
from riskbound.runtime.catching import catching
from riskbound.runtime.errors import DataWarning, InputError
from tests.inference.recession import limits

LEVELS = ["none", "mild", "bad", "worst"]


def grades(seed=0, rows=200, scale=0.0):
    rng = np.random.default_rng(seed)
    x, z, g = rng.normal(size=rows), rng.normal(size=rows), rng.choice(["a", "b"], rows)
    k = np.digitize(x + np.exp(scale * (g == "b")) * rng.logistic(size=rows), [-1, 0, 1.5])
    return pl.DataFrame({"y": np.array(LEVELS)[k], "k": k, "x": x, "z": z, "g": g})


def loss(coef, X, y):
    cuts, scores = np.r_[-np.inf, coef[X.shape[1] :], np.inf], X @ coef[: X.shape[1]]
    return -np.log(expit(cuts[y + 1] - scores) - expit(cuts[y] - scores)).sum()


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 10**6))
def test_infinite_estimates_are_those_of_a_plain_linear_programme(seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 3, (12, 2)).astype(float)
    latent = X @ rng.normal(0, 4, 2) + rng.logistic(size=12)
    y, cuts = np.digitize(latent, np.quantile(latent, [0.3, 0.6])), np.eye(2)
    upper = [np.r_[-x, cuts[k]] for x, k in zip(X, y, strict=True) if k < 2]
    A = np.array(upper + [np.r_[x, -cuts[k - 1]] for x, k in zip(X, y, strict=True) if k])
    assume(np.linalg.matrix_rank(A) == 4)
    table = {"y": y, "a": X[:, 0], "b": X[:, 1]}
    with catching(SeparationWarning):
        fit = logit("y ~ a + b", table, order=True)
    assert_array_equal(np.where(np.isfinite(fit.coef), 0, fit.coef), limits(A))
    assert fit.deviance == pytest.approx(
        -2 * np.log(fit.predict(table)[range(12), y]).sum(), abs=1e-8
    )
    assert not np.isnan(fit.confint()).any()


def test_the_finite_estimates_under_separation_are_those_of_the_other_rows():
    table = grades().with_columns(rare=(pl.col("k") == 3) & (pl.col("z") > 0.5))
    with pytest.warns(SeparationWarning, match=r"rareTRUE \(\+∞\)\. A prior"):
        fit = logit("y ~ x + rare", table, order=LEVELS)
    rest = logit("y ~ x", table.filter(~pl.col("rare")), order=LEVELS)
    assert_allclose(np.delete(fit.coef, 1), rest.coef)
    assert_allclose(np.delete(fit.se, 1), rest.se)
    assert_allclose(np.delete(fit.confint(), 1, axis=0), rest.confint(), atol=1e-6)
    assert np.isnan(fit.proportional_odds_test()["p"]).all()


def test_a_cut_points_profile_interval():
    table = grades()
    fit = logit("y ~ x", table, order=LEVELS)
    X, y = table.select("x").to_numpy(), table["k"].to_numpy()
    for end in fit.confint()[2]:
        start = np.delete(fit.coef + (end - fit.coef[2]), 2)
        best = minimize(lambda rest, end=end: loss(np.insert(rest, 2, end), X, y), start).fun
        assert 2 * best - fit.deviance == pytest.approx(3.841459, abs=1e-5)


def test_reversing_the_order_changes_the_signs():
    up, down = (logit("y ~ x * g", grades(), order=order) for order in (LEVELS, LEVELS[::-1]))
    assert up.terms == ["x", "gb", "x:gb", "none|mild", "mild|bad", "bad|worst"]
    assert_allclose(up.coef, -np.r_[down.coef[:3], down.coef[:2:-1]])
    assert_allclose(up.proportional_odds_test()["chi2"], down.proportional_odds_test()["chi2"])
    assert up.odds_ratios()["term"].tolist() == up.terms[:3]


def test_marginal_effects_and_their_errors():
    table = grades()
    fit = logit("y ~ x + I(x^2) + g", table, order=LEVELS)

    def means(coef, x, b):
        scores = coef[0] * x + coef[1] * x**2 + coef[2] * b
        return np.diff(expit(coef[3:, None] - scores).mean(axis=1), prepend=0, append=1)

    def effects(coef, x=table["x"].to_numpy(), b=(table["g"] == "b").to_numpy()):  # noqa: B008
        slopes = (means(coef, x + 1e-4, b) - means(coef, x - 1e-4, b)) / 2e-4
        return np.c_[slopes, means(coef, x, 1) - means(coef, x, 0)].ravel()

    J = np.array([effects(fit.coef + h) - effects(fit.coef - h) for h in 1e-4 * np.eye(6)]).T / 2e-4
    assert_allclose(fit.marginal_effects()["effect"], effects(fit.coef), atol=1e-7)
    assert_allclose(fit.marginal_effects()["se"], np.diag(J @ fit.covariance @ J.T) ** 0.5, 1e-4)


def test_a_prior_is_on_the_slopes_in_their_own_units():
    table = grades().with_columns(pl.col("x") * 10 + 3)
    fit = logit("y ~ x + z", table, order=LEVELS, prior=GaussianPrior(0.1, 400))
    X, y = table.select("x", "z").to_numpy(), table["k"].to_numpy()

    def minus_log_posterior(coef):
        return loss(coef, X, y) + 200 * np.sum((coef[:2] - 0.1) ** 2) - np.log(400 / (2 * np.pi))

    best = minimize(minus_log_posterior, 0.9 * fit.coef)
    assert_allclose(fit.coef, best.x, atol=1e-5)
    volume = np.linalg.slogdet(2 * np.pi * fit.covariance)[1] / 2
    assert fit.log_evidence == pytest.approx(volume - best.fun)


@pytest.mark.parametrize("robust", [False, True])
def test_unequal_slopes_are_found_in_the_right_term(robust):
    fit = logit("y ~ z + g", grades(rows=1500, scale=0.8), order=LEVELS, robust=robust)
    test = fit.proportional_odds_test()
    assert (test["term"].tolist(), test["df"].tolist()) == (["(all)", "z", "g"], [4, 2, 2])
    assert (test["p"] < 0.01).tolist() == [True, False, True]
    assert "do not look proportional" in str(fit)


def test_the_robust_test_agrees_with_the_plain_one_when_the_model_is_right():
    table = grades(rows=20_000)
    plain, robust = (logit("k ~ x + g", table, order=True, robust=each) for each in (False, True))
    assert_allclose(
        robust.proportional_odds_test()["chi2"], plain.proportional_odds_test()["chi2"], 0.05
    )


def test_aliased_and_wild_columns():
    table = grades().with_columns(twice=2 * pl.col("x") + 1)
    with pytest.warns(DataWarning, match="aliased.*twice"):
        fit = logit("y ~ x + twice + z", table, order=LEVELS)
    assert_allclose(fit.coef, logit("y ~ x + z", table, order=LEVELS).coef)
    assert fit.proportional_odds_test()["df"].tolist() == [4, 2, 0, 2]
    wild = pl.concat([table, table[:1].with_columns(x=1e30, y=pl.lit("worst"))])
    assert_allclose(logit("y ~ x + z", wild, order=LEVELS, missing="none").coef, fit.coef)


@pytest.mark.parametrize("size", [1e14, 1e20, 1e30])
def test_a_wild_row_of_an_inner_level_holds_its_slope_at_zero(size):
    """So the other intervals are those of the model without that column."""
    table = pl.concat([grades(), grades()[:1].with_columns(x=size, y=pl.lit("mild"))])
    fit = logit("y ~ x + z", table, order=LEVELS, missing="none")
    rest = logit("y ~ z", table, order=LEVELS)
    assert np.isfinite(fit.confint()).all()
    assert_allclose(fit.confint()[1:], rest.confint(), atol=0.05)


def test_what_implies_an_order():
    table = pd.DataFrame(grades().to_dict(as_series=False))
    table["y"] = pd.Categorical(table["y"], [*LEVELS, "unused"], ordered=True)
    expected = logit("y ~ x", grades(), order=LEVELS).coef
    assert_allclose(logit("y ~ x", table).coef, expected)
    assert_allclose(logit("y ~ x", {"y": table["y"].array, "x": table["x"]}).coef, expected)
    assert logit("y ~ x", table, order=False).coef.shape == (3, 2)
    assert logit("y ~ x", table, reference="bad").classes[0] == "bad"
    enum = grades().cast({"y": pl.Enum(LEVELS)})
    assert "taken as unordered" in str(logit("y ~ x", table, reference="bad"))
    for formula, rows in ("y ~ x", enum), ("factor(y) ~ x", table):
        with pytest.warns(DataWarning, match="taken as unordered"):
            assert "taken as unordered" in str(logit(formula, rows))
    with pytest.warns(DataWarning, match="alphabetically: bad < mild"):
        logit("y ~ x", grades(), order=True)
    assert "taken as unordered" not in str(logit("y ~ x", enum, order=False))
    assert_allclose(logit("y ~ x", enum, order=True).coef, expected)


def test_absent_levels_two_levels_and_many():
    table = grades()
    with pytest.warns(DataWarning, match="No row that is used has y = 'mild', 'bad'"):
        fit = logit("y ~ x", ends := table.filter(pl.col("k") % 3 == 0), order=LEVELS)
    assert_allclose(fit.coef, logit("y ~ x", ends, event="worst").coef)
    many = logit(
        "round(z + x, 1) ~ x", table.filter((pl.col("z") + pl.col("x")).abs() < 2), order=True
    )
    assert len(many.classes) > 35
    assert np.all(np.diff(many.coef[1:]) > 0)


def test_json_and_saving(tmp_path):
    fit = logit("y ~ x + g", table := grades(), order=LEVELS)
    document = json.loads(fit.summary().to_json())
    assert (document["model"], document["classes"]) == ("ordered", LEVELS)
    assert document["coefficients"][-1]["odds_ratio"] is None
    assert len(document["proportional_odds_test"]) == 3
    save(fit, tmp_path / "fit.rbm")
    loaded = load(tmp_path / "fit.rbm")
    assert str(loaded) == str(fit)
    assert loaded.predict_interval(table).to_json() == fit.predict_interval(table).to_json()


@pytest.mark.parametrize(
    ("formula", "how", "message"),
    [
        ("y ~ x", {"order": ["none", "mlid", "bad", "worst"]}, "lacks 'mild'.*'mlid'"),
        ("y ~ x", {"order": LEVELS[1:]}, "lacks 'none'"),
        ("y ~ x", {"order": [*LEVELS, "Bad"]}, "'bad' more than once"),
        ("y ~ x", {"order": "none"}, "must list the levels"),
        ("y ~ x", {"order": set(LEVELS)}, "must list the levels"),
        ("y ~ x", {"order": LEVELS, "reference": "bad"}, "no reference"),
        ("y ~ x", {"order": LEVELS, "method": "firth"}, "not available for ordered"),
        ("y ~ x", {"order": LEVELS, "prior": LaplacePrior()}, "smooth prior"),
        ("y ~ x - 1", {"order": LEVELS}, "cut-points"),
        ("z ~ x", {"order": True}, "the limit is 50"),
    ],
)
def test_refusals(formula, how, message):
    with pytest.raises(InputError, match=message):
        logit(formula, grades(), **how)
