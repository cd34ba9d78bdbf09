"""`logit` and `TableEncoder` on Dask data frames."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import riskbound as rb
from riskbound.design import partitioned
from riskbound.runtime.errors import DataWarning, InputError
from riskbound.tables import schema_sample as schema_sample


@pytest.fixture(scope="module")
def table():
    """Sorted by `town`, whose rarest level is all in the last partition."""
    rng, n = np.random.default_rng(0), 1200
    town = np.repeat(["Ayr", "Bath", "Cork", "Derry"], [500, 400, 290, 10])
    x, k = rng.normal(size=n), rng.integers(1, 4, n)
    score = x + (town == "Bath") - 0.3 * k + rng.logistic(size=n)
    score[-2:] = -3, 3
    columns = {"y": 1 * (score > 0), "grade": np.array(list("cab"))[np.digitize(score, [-1, 1])]}
    columns |= {"town": town, "x": x, "k": k, "w": rng.integers(1, 4, n), "o": rng.random(n)}
    return pd.DataFrame(columns | {"year": rng.integers(2000, 2020, n)})


@pytest.fixture
def small_samples(monkeypatch):
    monkeypatch.setattr(partitioned, "SAMPLE_VALUES", 1500)
    monkeypatch.setattr(schema_sample, "MOST_SAMPLED_ROWS", 200)


def both(formula, table, **options):
    return (rb.logit(formula, each, **options) for each in (dd.from_pandas(table, 5), table))


def assert_same_fit(found, wanted):
    assert (found.terms, found.classes, found.converged) == (wanted.terms, wanted.classes, True)
    for name in "coef", "se", "deviance", "null_deviance", "aic", "bic":
        assert_allclose(getattr(found, name), getattr(wanted, name), rtol=1e-6, atol=1e-8)


@pytest.mark.usefixtures("small_samples")
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x * factor(k) + town", {"reference": {"town": "Derry"}}),
        ("grade ~ x + k", {"weights": "w", "robust": True}),
        ("y ~ . - grade - year", {"offset": "o", "event": 0}),
        ("y ~ 0 + cut(x, c(-Inf, 0, 0.02, Inf)) + offset(o)", {}),
        ("y ~ x + year + I(year^2) + I(year^3)", {}),
        ("y ~ x + town", {"prior": rb.GaussianPrior()}),
    ],
)
def test_estimates_and_errors_are_those_in_memory(table, formula, options):
    found, wanted = both(formula, table, **options)
    assert_same_fit(found, wanted)
    assert found.summary(method="wald").to_text() == wanted.summary(method="wald").to_text()
    lazy = found.predict(dd.from_pandas(table, 3))
    assert_allclose(lazy.compute(), wanted.predict(table), atol=1e-7)


@pytest.mark.usefixtures("small_samples")
@pytest.mark.filterwarnings("ignore:Dropped", "ignore:The prediction is NaN")
@pytest.mark.parametrize(
    "formula",
    ["y ~ x + is.na(x) + town + is.na(town)", "y ~ ifelse(is.na(x), o, x) + is.na(town)"],
)
def test_gaps_are_kept_though_a_partition_has_nothing_else(table, formula):
    gaps = {"x": table.index < 250, "town": table.index % 7 == 0, "o": table.index % 5 == 0}
    table = table.assign(**{name: table[name].mask(rows) for name, rows in gaps.items()})
    found, wanted = both(formula, table)
    assert_same_fit(found, wanted)
    assert found.summary(method="wald").to_text() == wanted.summary(method="wald").to_text()
    assert_allclose(found.predict(dd.from_pandas(table, 5)).compute(), wanted.predict(table), 1e-6)


@pytest.mark.usefixtures("small_samples")
def test_contrasts_and_inflation(table):
    found, wanted = both("y ~ (x + I(x^2)) * town", table.query("town != 'Derry'"))
    settings = {"x": 1, "town": "Cork"}, {"x": 0, "town": "Bath"}
    assert found.contrast(*settings).to_text() == wanted.contrast(*settings).to_text()
    assert_allclose(found.vif()["gvif"], wanted.vif()["gvif"], rtol=1e-5)
    for needs_rows in found.goodness_of_fit, lambda: found.compare(wanted):
        with pytest.raises(InputError, match="in partitions"):
            needs_rows()


def test_profiles_tests_and_saving(table, tmp_path):
    found, wanted = both("y ~ scale(x)", table)
    assert_allclose(found.confint(), wanted.confint(), rtol=1e-6)
    assert found.lr_tests().to_text() == wanted.lr_tests().to_text()
    rb.save(found, tmp_path / "fit.rbm")
    assert_array_equal(rb.load(tmp_path / "fit.rbm").predict(table), found.predict(table))
    for needs_rows in found.influence, found.validate, found.marginal_effects:
        with pytest.raises(InputError, match="in partitions"):
            needs_rows()


@pytest.mark.usefixtures("small_samples")
def test_gaps_and_aliases_are_reported_alike(table):
    gappy = table.assign(x=table.x.mask(table.index < 250), twice=2 * table.k)
    with pytest.warns(DataWarning) as caught:
        found, wanted = both("y ~ x + k + twice", gappy)
    messages = [str(each.message) for each in caught]
    assert messages[:2] == messages[2:]
    assert "Dropped 250 rows" in messages[0]
    assert found.aliased == ["twice"]
    assert_same_fit(found, wanted)


@pytest.mark.usefixtures("small_samples")
def test_what_is_learnt_from_a_sample_is_said_to_be(table):
    with pytest.warns(DataWarning, match=r"poly\(x, 2\) were learnt from a sample"):
        found, wanted = both("y ~ poly(x, 2)", table)
    assert_allclose(found.predict(table), wanted.predict(table), atol=1e-8)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("I(y == 1 | town == 'Derry') ~ x + town", {}, r"separated.*townDerry \(\+∞\)"),
        ("y ~ x", {"method": "firth"}, "in memory"),
        ("y ~ x", {"cluster": "town"}, "in memory"),
        ("y ~ x", {"weights": np.ones(1200)}, "column's name"),
        ("y ~ log(x)", {}, "Partition .*not a finite number"),
        ("y ~ z", {}, "no column 'z'"),
    ],
)
def test_refusals(table, formula, options, message):
    with pytest.raises(InputError, match=message):
        rb.logit(formula, dd.from_pandas(table, 5), **options)


def test_a_small_table_is_encoded_as_in_memory(table):
    lazy = rb.TableEncoder().fit_transform(dd.from_pandas(table, 5))
    assert_allclose(lazy.compute(), rb.TableEncoder().fit_transform(table), atol=1e-12)


@pytest.mark.usefixtures("small_samples")
def test_the_encoder_sees_what_a_sample_would_miss(table):
    rare = table.assign(x=table.x.mask(table.index == 7), flag=1 * (table.index == 900))
    rare = rare.assign(line=np.arange(len(table)))
    with pytest.warns(DataWarning, match="identifier column: 'line'"):
        found, wanted = (rb.TableEncoder().fit(each) for each in (dd.from_pandas(rare, 5), rare))
    assert_array_equal(found.get_feature_names_out(), wanted.get_feature_names_out())
    assert {"town=Derry", "x is missing", "flag"} < set(found.get_feature_names_out())
    assert_array_equal(found.transform(dd.from_pandas(rare, 4)).compute(), found.transform(rare))


def test_a_huge_value_is_fitted_as_in_memory_and_hides_no_separation(table):
    wild = table.copy()
    wild.loc[0, ["x", "y"]] = 1.234e12, 1
    fit, whole = (rb.logit("y ~ x + k", each) for each in (dd.from_pandas(wild, 3), wild))
    assert_allclose(fit.coef, whole.coef, 1e-6)
    assert_allclose(fit.se, whole.se, 1e-6)
    wild["leak"] = wild.y * (wild.k == 1)
    with pytest.raises(InputError, match="separated"):
        rb.logit("y ~ x + k + leak", dd.from_pandas(wild, 3))


def test_a_report_does_not_pass_off_a_sample_as_the_table(table, tmp_path):
    rb.write_report(rb.logit("y ~ x", dd.from_pandas(table, 5)), tmp_path / "fit.html")
    assert "since the rows are in partitions" in (tmp_path / "fit.html").read_text()


def test_counts_an_order_and_matched_sets_need_memory(table):
    table = table.assign(level=pd.Categorical(table["grade"], list("cab"), ordered=True))
    parts = dd.from_pandas(table, 3)
    for formula, options in [
        ("cbind(k, 3 - k) ~ x", {}),
        ("k / 3 ~ x", {"weights": "three"}),
        ("y ~ x + strata(town)", {}),
        ("k ~ x", {"order": True}),
        ("level ~ x + town", {"reference": {"town": "Bath"}}),
    ]:
        with pytest.raises(InputError, match="in memory"):
            rb.logit(formula, parts.assign(three=3), **options)
    assert_same_fit(*both("level ~ x", table, order=False))
