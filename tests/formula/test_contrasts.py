"""Odds ratios between settings of the columns, and their place in summaries."""

import json
from datetime import date, datetime, time, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from riskbound import GaussianPrior, LaplacePrior, load, logit, save
from riskbound.cli.logit_contrasts import parse_contrast
from riskbound.runtime.errors import DataWarning, InputError


def table(seed=0, rows=400):
    rng = np.random.default_rng(seed)
    x, g = rng.uniform(20, 80, rows).round(), rng.choice(["Ayr", "Bath", "Cork"], rows)
    score = (x - 50) / 20 + (g == "Bath") + rng.logistic(size=rows)
    columns = {"y": score > 0, "kind": np.digitize(score, [-1, 1]), "x": x, "g": g}
    days = [date(2020, 1, 1) + timedelta(int(k)) for k in rng.integers(900, size=rows)]
    others = {"z": rng.uniform(1, 3, rows), "k": rng.integers(1, 4, rows), "day": days}
    return pl.DataFrame(columns | others | {"flag": rng.random(rows) < 0.5})


def saved(fit, folder):
    save(fit, folder / "fit.rbm")
    return load(folder / "fit.rbm")


def numbers(found):
    return np.array([found[name] for name in ("odds_ratio", "lower", "upper", "p")])


@pytest.mark.filterwarnings("ignore:A contrast extrapolates")
@given(
    st.sampled_from(["y", "kind"]),
    st.sampled_from(
        ["ns(x, 3) * g + z", "0 + g:x + offset(log(x) * z)", "poly(x, 2) + I(x * z) + g * flag"]
    ),
    st.lists(st.tuples(st.integers(20, 80), st.sampled_from(["Ayr", "Cork"])), min_size=2),
)
def test_a_contrast_is_a_ratio_of_predicted_odds(outcome, terms, settings):
    fit = logit(f"{outcome} ~ {terms}", table())
    new, old = ({"x": x, "g": g} for x, g in settings[:2])
    at = {name: value for name, value in {"z": 1.5, "flag": True}.items() if name in terms}
    p = np.array([fit.predict(each | at)[0] for each in (new, old)])
    odds = p / (1 - p) if outcome == "y" else p[:, 1:] / p[:, :1]
    assert_allclose(fit.contrast(new, old, at=at, method="wald")["odds_ratio"], odds[0] / odds[1])


@pytest.mark.parametrize(
    ("outcome", "options"),
    [
        ("y", {}),
        ("y", {"method": "firth"}),
        ("y", {"method": "flic"}),
        ("y", {"cluster": "x"}),
        ("kind", {}),
        ("kind", {"order": [0, 1, 2]}),
    ],
)
def test_a_contrast_is_a_coefficient_under_other_references(outcome, options):
    formula, rows = f"{outcome} ~ g * factor(k) + z", table()
    found = logit(formula, rows, **options).contrast({"g": "cork"}, {"g": "Bath"}, at={"k": 3})
    other = logit(formula, rows, reference={"g": "Bath", "k": 3}, **options)
    assert_allclose(numbers(found), numbers(other.odds_ratios(terms="gCork")), rtol=1e-5)


def test_an_offset_moves_the_profile_and_its_null():
    found = logit("y ~ x + offset(x / 10)", table()).contrast({"x": 51}, {"x": 50})
    assert_allclose(numbers(found), numbers(logit("y ~ x", table()).odds_ratios(terms="x")), 1e-5)


def test_priors():
    fit = logit("y ~ x + g", table(), prior=GaussianPrior())
    found = fit.contrast({"g": "Bath"})
    assert "p" not in found.columns
    assert_allclose([found["coef"][0], found["se"][0]], [fit.coef[2], fit.se[2]])
    assert np.isnan(logit("y ~ x", table(), prior=LaplacePrior()).contrast({"x": 30})["lower"])


def test_what_does_not_cancel_is_held_and_named():
    fit = logit("y ~ x * g + z:x + flag", table())
    found, median = fit.contrast({"x": [60, 70]}, {"x": 40}), round(table()["z"].median(), 1)
    assert found["term"][1] == f"x: 70 against 40 at g = Ayr, z = {median:g}"
    assert "g does not cancel, so it is held at its reference level, Ayr" in found.to_text()
    assert "cancel" not in fit.contrast({"flag": "true"}).to_text()


def test_labels_gaps_dates_and_times():
    rows = table().with_columns(
        z=pl.when(pl.col("x") % 5 > 0).then("z"),
        stamp=pl.col("day").cast(pl.Datetime) + pl.duration(hours="x"),
        stay=pl.duration(hours="k"),
    )
    fit = logit("y ~ factor(k, labels = c('a', 'b', 'c')) + z + is.na(z) + day", rows)
    assert fit.contrast({"k": ["c", 2]})["term"].tolist() == ["k: c against a", "k: b against a"]
    assert_allclose(fit.contrast({"z": None}, {"z": 2})["coef"], fit.coef[4] - 2 * fit.coef[3])
    found = fit.contrast({"day": "2021-03-01"}, {"day": date(2021, 2, 1)})
    assert found["term"] == "day: 2021-03-01 against 2021-02-01"
    assert_allclose(found["coef"], 28 * fit.coef[5])
    fit = logit("y ~ stamp + stay", rows)
    found = fit.contrast({"stamp": datetime(2021, 1, 1, 6)}, {"stamp": date(2021, 1, 1)})
    assert found["term"] == "stamp: 2021-01-01 06:00:00 against 2021-01-01"
    assert_allclose(found["coef"], 6 * 3600 * fit.coef[1])
    assert fit.contrast({"stay": timedelta(hours=3)})["term"] == "stay: 10800 against 7200"
    clock = table().with_columns(at=pl.time(pl.col("x") % 24, pl.int_range(400) % 59))
    found = logit("y ~ at", clock).contrast({"at": time(9, 30)}, {"at": "08:00"})
    assert found["term"] == "at: 9:30:00 against 8:00:00"


def test_extrapolation_is_told():
    with pytest.warns(DataWarning, match="x from 20 to 80"):
        assert "extrapolates" in logit("y ~ x", table()).contrast({"x": 95}).to_text()


def test_aliasing():
    with pytest.warns(DataWarning, match="Dropped as aliased"):
        fit = logit("y ~ x + twice", table().with_columns(twice=2 * pl.col("x")))
    together = fit.contrast({"x": 31, "twice": 62}, {"x": 30, "twice": 60})
    assert_allclose(numbers(together), numbers(fit.odds_ratios(terms="x")), rtol=1e-5)
    with pytest.warns(DataWarning, match="aliased"):
        assert np.isnan(numbers(fit.contrast({"x": 31}, {"x": 30}))).all()


@pytest.mark.filterwarnings("ignore:Quasi-complete")
def test_separation(tmp_path):
    rows = table().with_columns(y=pl.col("y") & (pl.col("g") != "Ayr"))
    fit = logit("y ~ g + x", rows)
    assert np.isinf(fit.coef[:3]).all()
    rest = logit("y ~ g + x", rows.filter(pl.col("g") != "Ayr"))
    loaded = saved(fit, tmp_path)
    for each, method in (fit, "profile"), (loaded, "wald"):
        found = each.contrast({"g": "Cork"}, {"g": "Bath"})
        assert_allclose(
            numbers(found), numbers(rest.odds_ratios(0.95, method, terms="gCork")), 1e-5
        )
        wanted = fit.odds_ratios(0.95, method, terms="gBath")
        assert_allclose(numbers(each.contrast({"g": "Bath"})), numbers(wanted), 1e-5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"setting": {"g": "Crok"}}, "'Crok' is not a value of 'g'. Its levels are 'Ayr'"),
        ({"setting": {"k": 7}}, r"no value of factor\(k\) at k = 7. Its levels are '1'"),
        ({"setting": {"zz": 1}}, "no column 'zz'. Did you mean 'z'"),
        ({"setting": {"z": "tall"}}, "not a value"),
        ({"setting": {"z": np.inf}}, "not a value"),
        ({"setting": {"z": None}}, "drops the rows"),
        ({"setting": {"z": -1}}, r"no value of log\(z\) at z = -1"),
        ({"setting": {"z": []}}, "no value"),
        ({"setting": {"z": 2, "k": 1}, "against": {"z": 1}}, "Only one side .* 'k'"),
        ({"setting": {"z": 2}, "at": {"z": 1}}, "both change and hold"),
        ({"setting": "z"}, "must be a dict"),
        ({"setting": {}}, "Name a column"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(InputError, match=message):
        logit("y ~ g + factor(k) + log(z)", table()).contrast(**arguments)


@pytest.mark.parametrize("curve", ["poly(x, 2)", "x + I(x^2)", "bs(x, degree = 2)"])
def test_summaries_show_contrasts_that_do_not_depend_on_the_basis(curve, tmp_path):
    fit = logit(f"y ~ {curve} + z", table())
    odds, summary = fit.odds_ratios(), json.loads(fit.summary().to_json())
    names = [row["term"] for row in summary["contrasts"]]
    assert odds["term"].tolist() == ["(Intercept)", *names, "z"]
    assert [row["odds_ratio"] is None for row in summary["coefficients"]] == [0, 1, 1, 0]
    plain = logit("y ~ poly(x, 2, raw = TRUE) + z", table()).odds_ratios()
    assert_allclose(numbers(odds)[:, 1:], numbers(plain)[:, 1:], rtol=1e-5)
    renamed = fit.odds_ratios(terms={"x": "Age"})["term"]
    assert renamed.tolist() == [name.replace("x", "Age") for name in names]
    assert_allclose(fit.odds_ratios(terms=fit.terms[2])["odds_ratio"], np.exp(fit.coef[2]))
    assert saved(fit, tmp_path).summary().to_text() == fit.summary().to_text()


def test_a_loaded_fit_keeps_its_profiles_and_gives_wald_intervals_otherwise(tmp_path):
    fit = logit("y ~ ns(x, 3) * flag", table())
    before = fit.contrast({"x": 33})
    loaded = saved(fit, tmp_path)
    assert loaded.contrast({"x": 33}).to_text() == before.to_text()
    assert loaded.contrast({"x": 34}).to_text() == fit.contrast({"x": 34}, method="wald").to_text()
    with pytest.raises(InputError, match="no training rows"):
        loaded.contrast({"x": 34}, method="profile")


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("age=60 vs 40", ({"age": ["60"]}, {"age": ["40"]}, {})),
        ("age = 60, age=70", ({"age": ["60", "70"]}, None, {})),
        ("size=<=2.3 against >2.3", ({"size": ["<=2.3"]}, {"size": [">2.3"]}, {})),
        (
            "body mass=2,size=a, b vs body mass=1,size=at home at age=3",
            (
                {"body mass": ["2"], "size": ["a, b"]},
                {"body mass": ["1"], "size": ["at home"]},
                {"age": ["3"]},
            ),
        ),
    ],
)
def test_the_command_line_form(text, parts):
    assert parse_contrast(text, ["age", "size", "body mass"]) == parts
