"""Contrasts, comparisons and checks against R. golden_checks.R makes the values."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from riskbound import logit, read_table

pytestmark = pytest.mark.filterwarnings("ignore:Dropped")

GOLDEN = json.loads(Path(__file__).with_name("golden_checks.json").read_text())
SPLINE = "low ~ ns(lwt, 3) + age + factor(race) * smoke"
ORDER = {"weights": "Freq", "order": ["Low", "Medium", "High"]}
MODELS = {
    "spline": ("birthwt", SPLINE, {}),
    "robust": ("birthwt", SPLINE, {"robust": True}),
    "clusters": ("birthwt", SPLINE, {"cluster": "age"}),
    "firth": ("birthwt", "low ~ lwt + smoke + factor(race)", {"method": "firth"}),
    "gappy": ("titanic_train", "Survived ~ Age + Sex + factor(Pclass) + Fare", {}),
    "counts": ("menarche", "cbind(Menarche, Total - Menarche) ~ Age", {}),
    "cubic": ("menarche", "cbind(Menarche, Total - Menarche) ~ poly(Age, 3)", {}),
    "weighted": ("housing", "I(Sat == 'High') ~ Infl + Type", {"weights": "Freq"}),
    "many": ("alligators", "foodchoice ~ lake + size", {"weights": "freq", "reference": "Fish"}),
    "ordered": ("housing", "Sat ~ Infl * Cont + Type", ORDER),
    "additive": ("housing", "Sat ~ Infl + Type + Cont", ORDER),
    "matched": ("infert", "case ~ spontaneous * induced + strata(stratum)", {}),
}


@pytest.fixture(scope="module")
def fitted(data):
    @cache
    def fit(name, formula=None):
        table, own, options = MODELS[name]
        return logit(formula or own, read_table(data / f"tables/{table}.csv"), **options)

    return fit


def close(ours, key, tolerance=1e-7):
    assert_allclose(np.squeeze(ours), GOLDEN[key]["value"], rtol=tolerance, atol=tolerance)


WEIGHT = {"lwt": 170}, {"lwt": 110}, None
SMOKING = {"smoke": 1}, {"smoke": 0}, {"race": 3}


@pytest.mark.parametrize(
    ("key", "model", "settings"),
    [
        ("spline", "spline", WEIGHT),
        ("spline_robust", "robust", WEIGHT),
        ("spline_clusters", "clusters", WEIGHT),
        ("within", "spline", SMOKING),
        ("many", "many", ({"lake": "Hancock"}, {"lake": "Oklawaha"}, None)),
        ("ordered", "ordered", ({"Cont": "Low"}, {"Cont": "High"}, {"Infl": "Medium"})),
        ("matched", "matched", ({"spontaneous": 2}, {"spontaneous": 0}, {"induced": 1})),
    ],
)
def test_contrasts(fitted, key, model, settings):
    found = fitted(model).contrast(*settings[:2], at=settings[2], method="wald")
    close([found["coef"], found["se"]], key, 1e-6)


@pytest.mark.parametrize(("key", "settings"), [("spline", WEIGHT), ("within", SMOKING)])
def test_profile_intervals_of_contrasts(fitted, key, settings):
    found = fitted("spline").contrast(*settings[:2], at=settings[2])
    close([np.log(found["lower"]), np.log(found["upper"]), found["p"]], f"{key}_profile")


@pytest.mark.parametrize(
    ("key", "model", "smaller"),
    [
        ("spline", "spline", "low ~ lwt + smoke"),
        ("offset", "spline", "low ~ smoke + offset(age / 10)"),
        ("counts", "cubic", MODELS["counts"][1]),
        ("many", "many", "foodchoice ~ size"),
        ("ordered", "ordered", "Sat ~ Infl"),
        ("matched", "matched", "case ~ I(spontaneous + induced) + strata(stratum)"),
        ("firth", "firth", "low ~ lwt + smoke"),
    ],
)
def test_comparisons(fitted, key, model, smaller):
    for found in fitted(model).compare(smaller), fitted(model, smaller).compare(fitted(model)):
        close([found["df"][1], found["chi2"][1]], f"compare_{key}")
        assert_allclose(found["aic"], [fitted(model, smaller).aic, fitted(model).aic])


@pytest.mark.parametrize("model", ["gappy", "counts", "weighted", "matched"])
def test_residuals_and_influence(fitted, model):
    found = fitted(model).influence()
    for name, values in GOLDEN[f"rows_{model}"]["value"].items():
        assert_allclose(found[name][[0, 1, 2, 3, 4, 5, 19]], values, atol=1e-7)


def test_ordered_leverage(fitted):
    close(fitted("additive").influence()["leverage"].reshape(-1, 3).sum(axis=1), "leverage_ordered")


@pytest.mark.parametrize("model", ["spline", "gappy", "ordered", "matched"])
def test_variance_inflation(fitted, model):
    found = fitted(model).vif()
    columns = ["gvif"] if model == "matched" else ["gvif", "df", "se_factor"]
    close(np.transpose([found[name] for name in columns]), f"vif_{model}", 1e-6)


@pytest.mark.parametrize(
    ("key", "model", "tests"),
    [
        ("counts", "counts", ["Pearson"]),
        ("ordered", "additive", ["Pearson", "Deviance"]),
        ("gappy", "gappy", ["Generalised Hosmer-Lemeshow"]),
    ],
)
def test_goodness_of_fit(fitted, key, model, tests):
    found = fitted(model).goodness_of_fit()
    assert found["test"].tolist() == tests
    close([found["df"][0], *found["chi2"]], f"fit_{key}", 1e-6)
