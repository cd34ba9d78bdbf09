import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from riskbound import LogisticRegression, logit, read_table
from riskbound.runtime.errors import DataWarning

rng = np.random.default_rng(0)
x, z = rng.normal(size=(2, 500))
y = rng.random(500) < expit(x + z)


def test_both_dummies():
    table = {"a": [1, 1, 0, 0], "b": [0, 0, 1, 1], "y": [1, 0, 1, 0], "n": [30, 10, 28, 12]}
    with pytest.warns(DataWarning, match="aliased.*: b"):
        fit = logit("y ~ a + b", table, weights="n")
    assert (fit.terms, fit.aliased) == (["(Intercept)", "a"], ["b"])
    assert_allclose([fit.coef[1], fit.se[1]], [0.251314, 0.502375], atol=1e-6)
    assert fit.lr_tests()["df"].tolist() == [0, 0]  # Either stands in for the other.
    assert_allclose(fit.predict(table), [0.75, 0.75, 0.7, 0.7])
    with pytest.warns(DataWarning, match="arbitrary"):
        fit.predict({"a": [1], "b": [1]})
    with pytest.warns(DataWarning, match="Aliased.*: x1"):
        LogisticRegression(C=np.inf).fit(np.c_[table["a"], table["b"]], table["y"], table["n"])


def test_later_columns_go_whatever_their_units():
    start, wait = 1.7e9 + 1e7 * x, 60 * z
    table = {"start": start, "end": start + wait, "wait": wait, "y": y}
    table |= {"one": np.where(y, 0.1 + 0.2, 0.3), "tiny": 1e-12 * x**2, "again": 1e9 * x**2}
    with pytest.warns(DataWarning):
        fit = logit("y ~ .", table)
    assert fit.aliased == ["wait", "one", "again"]
    plain = logit("y ~ start + wait + tiny", table)
    assert_allclose([fit.coef[2], fit.se[2]], [plain.coef[2], plain.se[2]], rtol=1e-6)
    assert_allclose(fit.predict(table), plain.predict(table), atol=1e-6)


def test_raw_powers_of_a_year_are_not_aliased():
    table = {"year": 2000 + np.round(5 * x), "y": y}
    raw = logit("y ~ year + I(year^2) + I(year^3)", table)
    centred = logit("y ~ poly(I(year - 2000), 3, raw = TRUE)", table)
    assert_allclose([raw.coef[3], raw.se[3]], [centred.coef[3], centred.se[3]], rtol=1e-6)
    assert_allclose(raw.confint()[3], centred.confint()[3], rtol=1e-6)


def test_an_empty_cell_of_an_interaction():
    table = {"a": np.where(x > 0, "p", "q"), "b": np.where(x > 0.5, "v", "u"), "y": z > 0}
    with pytest.warns(DataWarning):
        assert logit("y ~ a * b", table, "firth").aliased == ["aq:bv"]


@pytest.mark.parametrize("code", [1_234_567, 1e12, 1e30])
def test_a_huge_value_that_suits_its_row_changes_nothing(code):
    table, plain = {"x": np.r_[code, x], "y": np.r_[True, y]}, logit("y ~ x", {"x": x, "y": y})
    fit = logit("y ~ x", table)
    assert_allclose(fit.se, plain.se, 1e-6)
    assert_allclose(fit.confint(), plain.confint(), 1e-5)
    model = LogisticRegression(C=np.inf).fit(table["x"][:, None], table["y"])
    assert_allclose(np.r_[model.intercept_, model.coef_[0]], plain.coef, 1e-6)


def test_a_timestamp(cases):
    table = read_table(cases / "timestamp.csv")
    stamp, signal, outcome = table.columns
    raw = logit(f"{outcome} ~ {stamp} + {signal}", table)
    scaled = logit(f"{outcome} ~ scale({stamp}) + {signal}", table)
    assert_allclose(raw.summary()["p"][1:], scaled.summary()["p"][1:], rtol=1e-7)
    assert_allclose(raw.confint()[2], scaled.confint()[2], rtol=1e-8)
