"""The conditional likelihood. R's figures are in tests/formula/test_golden_models.py."""

import json
from itertools import combinations

import numpy as np
import polars as pl
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp, softmax
from scipy.stats import nchypergeom_fisher
from scipy.stats.contingency import odds_ratio

from riskbound import GaussianPrior, export, load, logit, save
from riskbound.inference.separation import SeparationWarning
from riskbound.objectives.conditional import ConditionalObjective
from riskbound.runtime.catching import catching
from riskbound.runtime.errors import DataWarning, InputError
from tests.inference.recession import limits

MODEL = "y ~ x + g + strata(id)"
seeds = given(st.integers(0, 10**6))
quick = settings(max_examples=25, deadline=None, derandomize=True)


def study(seed=0, sets=40, size=4, cases=2):
    rng = np.random.default_rng(seed)
    x, ids = rng.normal(size=(sets, size)), np.arange(sets).repeat(size)
    y = np.argsort(np.argsort(-x - rng.logistic(size=x.shape))) < cases
    g, age = rng.choice(["a", "b", "c"], x.size), rng.normal(50, 9, sets)[ids]
    columns = {"y": y.ravel() * 1, "x": x.ravel(), "g": g, "age": age, "id": ids}
    return pl.DataFrame(columns).sample(fraction=1, shuffle=True, seed=seed)


def assert_same(one, other):
    for field in ("coef", "se", "deviance", "null_deviance"):
        assert_allclose(getattr(one, field), getattr(other, field), rtol=1e-7)


@quick
@seeds
def test_the_objective_sums_over_every_choice_of_cases(seed):
    rng = np.random.default_rng(seed)
    n = rng.integers(2, 12)
    Z, is_case = rng.normal(size=(n, 2)), np.arange(n) < rng.integers(1, n)
    theta = rng.normal(size=2) * 10 ** rng.uniform(-1, 3)
    sums = np.array([Z[list(each)].sum(axis=0) for each in combinations(range(n), is_case.sum())])
    sums -= sums[0]
    objective = ConditionalObjective(
        Z, np.zeros(n), is_case, np.ones(n), np.zeros(n, int), np.ones(1)
    )
    point, p = objective.at(theta), softmax(sums @ theta)
    assert_allclose(point.value, logsumexp(sums @ theta), rtol=1e-12, atol=1e-13)
    assert_allclose(point.gradient, p @ sums, atol=1e-11)
    assert_allclose(objective.hessian(point), np.cov(sums.T, aweights=p, ddof=0), atol=1e-11)


@pytest.mark.parametrize(
    "table", [[[3, 9], [7, 2]], [[900, 2100], [1500, 5500]], [[2, 8000], [30, 9000]]]
)
def test_one_large_set_is_fishers_noncentral_distribution(table):
    (a, b), (c, d) = table
    counts = {"cases": [a, c], "controls": [b, d], "x": [1, 0], "id": [1, 1]}
    fit = logit("cbind(cases, controls) ~ x + strata(id)", counts, missing="none")
    assert np.exp(fit.coef[0]) == pytest.approx(odds_ratio(table).statistic, rel=1e-6)
    law = nchypergeom_fisher(a + b + c + d, a + b, a + c, np.exp(fit.coef[0]))
    p = law.pmf(values := np.arange(a + c + 1))
    assert fit.se[0] ** -2 == pytest.approx(p @ (values - a) ** 2, rel=1e-6)
    members = {"y": [1, 0, 1, 0], "x": [1, 1, 0, 0], "id": [1] * 4}
    members = {name: np.repeat(column, [a, b, c, d]) for name, column in members.items()}
    assert_same(logit("y ~ x + strata(id)", members), fit)


@quick
@seeds
def test_infinite_estimates_are_those_of_a_plain_linear_programme(seed):
    rng = np.random.default_rng(seed)
    X, ids = rng.integers(0, 3, (16, 3)).astype(float), np.arange(16) // 8
    latent = (X @ rng.normal(0, 3, 3) + rng.logistic(size=16)).reshape(2, 8)
    y = (latent > np.median(latent, axis=1, keepdims=True)).ravel()
    A = (X[:, None] - X)[(ids[:, None] == ids) & (y[:, None] > y)]
    assume(np.linalg.matrix_rank(A) == 3)
    with catching(SeparationWarning):
        fit = logit("y ~ . + strata(id)", dict(zip("abc", X.T, strict=True)) | {"y": y, "id": ids})
    assert_array_equal(np.where(np.isfinite(fit.coef), 0, fit.coef), limits(A))
    assert fit.converged


def test_the_finite_estimates_under_separation_are_those_of_the_other_rows():
    table = study(sets=3, size=60, cases=20).with_columns(
        rare=(pl.col("y") == 0) & (pl.col("g") == "a")
    )
    with pytest.warns(SeparationWarning, match=r"rareTRUE \(-∞\)"):
        fit = logit("y ~ x + rare + strata(id)", table)
    rest = logit("y ~ x + strata(id)", table.filter(~pl.col("rare")))
    assert_allclose([fit.coef[0], fit.se[0], fit.deviance], [*rest.coef, *rest.se, rest.deviance])
    assert np.isfinite(fit.confint()).tolist() == [[True, True], [False, True]]
    assert not fit.predict(table)[table["rare"]].any()


def test_matching_columns_are_aliased_but_their_interactions_are_not():
    table = study()
    with pytest.warns(DataWarning, match="aliased"):
        fit = logit("y ~ x * age + poly(age, 2) + I(x + age) + strata(id)", table)
    assert fit.terms == ["x", "x:age"]
    product = table.with_columns(both=pl.col("x") * pl.col("age"))
    assert_same(fit, logit("y ~ x + both + strata(id)", product))
    assert_same(logit(MODEL + " - 1", table), logit(MODEL, table))


def test_a_wild_value_costs_its_set_no_digits():
    table = study()
    wild = pl.concat([table[:1].with_columns(x=1e30, y=pl.lit(1, pl.Int64)), table])
    assert_allclose(logit(MODEL, wild, missing="none").coef, logit(MODEL, table).coef)


def test_ways_to_name_the_sets():
    table = study().with_columns(
        site=pl.col("id") // 7,
        pair=pl.format("p{}", pl.col("id") % 7),
        long=pl.col("id") + 2**60,
    )
    for strata in "strata(site, pair)", "strata(site) + strata(pair)", "strata(long)":
        assert_same(logit(f"y ~ x + g + {strata}", table), logit(MODEL, table))


def test_sets_that_say_nothing_are_counted():
    table = study(cases=1)
    gappy = table.with_columns(x=pl.when((pl.col("id") > 1) | (pl.col("y") == 0)).then("x"))
    with (
        pytest.warns(DataWarning, match="Dropped 2"),
        pytest.warns(DataWarning, match="2 sets .6 rows"),
    ):
        fit = logit(MODEL, gappy)
    assert_same(fit, logit(MODEL, table.filter(pl.col("id") > 1)))
    document = json.loads(fit.summary().to_json())
    assert [document[key] for key in ("model", "sets", "dropped_sets")] == ["matched", 38, 2]


@pytest.mark.parametrize("how", [{}, {"robust": True}, {"cluster": "age"}])
def test_a_weight_counts_copies_of_a_set(how):
    table = study()
    again = table.filter(pl.col("id") < 15).with_columns(pl.col("id") + 100)
    weighted = logit(MODEL, table, weights=1 + (table["id"] < 15).to_numpy(), **how)
    assert_same(weighted, logit(MODEL, pl.concat([table, again]), **how))


def test_pairs_are_a_logistic_regression_on_differences():
    table = study(size=2, cases=1).sort("id", "y")
    signs = np.resize([1, -1], 40)
    pairs = {"y": signs > 0, "x": signs * np.diff(table["x"].to_numpy())[::2]}
    for how in {}, {"robust": True}, {"prior": GaussianPrior(0.2, 3)}:
        fit, plain = logit("y ~ x + strata(id)", table, **how), logit("y ~ x - 1", pairs, **how)
        assert_same(fit, plain)
        assert fit.log_evidence == pytest.approx(plain.log_evidence)


def test_prediction_is_within_sets_and_survives_saving(tmp_path):
    fit = logit(MODEL, table := study(cases=1))
    p = fit.predict(table)
    assert_allclose(np.bincount(table["id"], p), 1)
    assert -2 * np.log(p[table["y"] == 1]).sum() == pytest.approx(fit.deviance)
    save(fit, tmp_path / "fit.rbm")
    loaded = load(tmp_path / "fit.rbm")
    assert str(loaded) == str(fit)
    gappy = table.with_columns(table["x"].clone().scatter(0, None))
    with pytest.warns(DataWarning, match="NaN for"):
        assert_allclose(loaded.predict(gappy), np.where(table["id"] == table["id"][0], np.nan, p))


def test_what_needs_a_rows_own_risk_is_refused(tmp_path):
    fit = logit(MODEL, table := study())
    calls = fit.marginal_effects, fit.validate, lambda: fit.predict_interval(table)
    for call in (*calls, lambda: export(fit, tmp_path / "fit.onnx", to="onnx")):
        with pytest.raises(InputError, match="risk of its own"):
            call()


@pytest.mark.parametrize(
    ("formula", "how", "message"),
    [
        ("y ~ x + strata(x)", {}, "No matched set has both"),
        ("y ~ age + strata(id)", {}, "No column varies"),
        ("g ~ x + strata(id)", {}, "two values"),
        ("y ~ x * strata(id)", {}, "on its own"),
        ("y ~ x + strata(id + 1)", {}, "names of columns"),
        ("y ~ x + strata(idd)", {}, "Did you mean 'id'"),
        (MODEL, {"weights": np.arange(1, 161)}, "copies of a whole set"),
        (MODEL, {"cluster": "g"}, "several clusters"),
        (MODEL, {"method": "firth"}, "not available for matched"),
    ],
)
def test_refusals(formula, how, message):
    with pytest.raises(InputError, match=message):
        logit(formula, study(), **how)
