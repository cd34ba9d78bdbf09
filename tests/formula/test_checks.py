"""Comparisons of nested fits, and the checks of one."""

import json

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.stats import kstest

from riskbound import GaussianPrior, load, logit, save
from riskbound.cli import main
from riskbound.runtime.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore:Dropped")


def table(seed=0, rows=300):
    rng = np.random.default_rng(seed)
    x, z, u = rng.normal(size=(3, rows))
    score, at = x + rng.logistic(size=rows), np.arange(rows)
    columns = {"y": score > 0, "kind": np.digitize(score, [-1, 1]), "x": x, "z": z, "u": u}
    columns |= {"g": rng.choice(list("abc"), rows), "w": rng.integers(1, 4, rows), "set": at // 6}
    return pl.DataFrame(
        columns | {"a": np.where(at == 3, np.nan, z), "b": np.where(at == 9, np.nan, z)}
    )


@pytest.mark.parametrize(
    ("smaller", "larger", "freedom"),
    [
        ("x", "ns(x, 3)", 2),
        ("0 + g", "g * x", 3),
        ("I(x + z) + I(g == 'a')", "x + z + g", 2),
        ("scale(x) + offset(2 * z)", "x + z + I(2 * x)", 1),
        ("poly(x + 2000, 2, raw = TRUE)", "bs(x, 5)", 3),
        ("0 + x", "x", 1),
    ],
)
def test_nesting_is_judged_by_spans(smaller, larger, freedom):
    small, large = (logit(f"y ~ {terms}", table(), weights="w") for terms in (smaller, larger))
    for found in small.compare(large), large.compare(small), large.compare(f". ~ {smaller}"):
        assert found["df"][1] == freedom
        assert_allclose(found["chi2"][1], small.deviance - large.deviance)


@pytest.mark.parametrize("outcome", ["y", "kind"])
def test_firth_comparisons_are_its_tests_of_terms_and_its_profiles(outcome):
    fit = logit(f"{outcome} ~ x + g", table(rows=60), "firth")
    assert_allclose(fit.compare(". ~ x")["chi2"][1], fit.lr_tests()["chi2"][1], rtol=1e-6)
    if outcome == "y":
        at_end = fit.compare(f"y ~ g + offset({fit.confint()[1, 1]:.12f} * x)")
        assert_allclose(at_end["p"][1], 0.05, rtol=1e-5)


def test_the_rows_of_a_filtered_table_and_another_event_are_the_same():
    small = logit("y ~ x", table().drop_nans("a"), event=False)
    large = logit("y ~ x + a", table())
    assert_allclose(large.compare(small)["chi2"], large.compare("y ~ x")["chi2"])


@pytest.mark.filterwarnings("ignore:Left out")
@pytest.mark.parametrize("outcome", ["y", "cbind(y * w, kind)"])
@pytest.mark.parametrize("terms", ["z", "g", "x + offset(z)"])
def test_fits_to_matched_sets_are_nested_too(outcome, terms):
    small, large = (
        logit(f"{outcome} ~ {each} + strata(set)", table()) for each in (terms, "ns(x, 2) + z + g")
    )
    assert_allclose(large.compare(small)["chi2"][1], small.deviance - large.deviance)


def test_a_dot_stands_for_the_terms_of_the_fit_and_not_for_its_columns():
    fit = logit("y ~ ns(x, 3) + z + offset(u)", table())
    found = fit.compare(". ~ . - z")
    assert found["formula"][0] == "y ~ ns(x, 3) + z + offset(u) - z"
    assert_allclose(found["chi2"][1], fit.lr_tests()["chi2"][1], rtol=1e-6)
    assert logit("y ~ .", table()["y", "x", "z"]).compare("y ~ . - z")["df"][1] == 1
    for formula in "y ~ z + .", "y ~ .:z":
        with pytest.raises(InputError, match="comes first"):
            fit.compare(formula)


def test_a_comparison_with_a_formula_is_saved(tmp_path):
    fit = logit("y ~ x + z", table())
    found = fit.compare(". ~ x")
    save(fit, tmp_path / "fit.rbm")
    assert load(tmp_path / "fit.rbm").compare("y ~  x").to_json() == found.to_json()


BY_OUTCOME = table().sort("y", maintain_order=True)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ a", {}, r"299 and 300 rows.*y ~ a dropped 1 row for gaps in 'a'.*compare\(.*is.na"),
        ("y ~ x", {"data": BY_OUTCOME.reverse()}, "different orders"),
        ("y ~ x", {"data": BY_OUTCOME.sort("y", "x")}, "different orders"),
        ("y ~ x", {"data": BY_OUTCOME.with_columns(x="u")}, "rows differ, in 'x'"),
        ("y ~ x", {"weights": "w"}, "weights or counts differ"),
        ("I(u > 0) ~ x", {}, "outcomes.* differ"),
        ("y ~ x", {"offset": "u"}, "not nested.*offsets"),
        ("y ~ u", {}, "not nested.*cannot make 'u'"),
        ("y ~ ns(x, 2)", {}, "not nested"),
        ("y ~ I(x - z) + z", {}, "same model"),
        ("y ~ x", {"method": "firth"}, "one method"),
        ("y ~ x", {"prior": GaussianPrior()}, "log_evidence"),
        ("y ~ x", {"cluster": "set"}, "cluster-robust errors"),
    ],
)
def test_refusals(formula, options, message):
    with pytest.raises(InputError, match=message):
        logit("y ~ x + z", BY_OUTCOME).compare(logit(formula, **{"data": BY_OUTCOME} | options))


@pytest.mark.filterwarnings("ignore:Left out")
def test_other_rows_sets_and_likelihoods_are_refused():
    rows = table().with_columns(other=pl.int_range(300) % 10, own=pl.int_range(300) // 30)
    for one, other, message in [
        (logit("y ~ a", rows), logit("y ~ b + x", rows), "different rows"),
        (logit("kind ~ x", rows), logit("kind ~ 1", rows, order=[0, 1, 2]), "ordered outcome"),
        (
            logit("y ~ x + strata(own)", rows),
            logit("y ~ x + z + strata(other)", rows),
            "sets differ",
        ),
        (logit("y ~ x", rows), "y ~ x + z", "no column 'z'"),
        (logit("y ~ x", rows), "kind ~ 1", "outcome must be"),
    ]:
        with pytest.raises(InputError, match=message):
            one.compare(other)


@given(
    st.integers(0, 99),
    st.sampled_from(["y", "kind", "cbind(w, 3 - w)", "cbind(w, kind, y)"]),
    st.booleans(),
)
def test_rows_add_up_to_the_fit(seed, outcome, ordered):
    order = (ordered and "kind" in outcome) or None
    fit = logit(f"{outcome} ~ a + g + offset(u)", table(seed), order=order)
    rows = fit.influence()
    assert rows["row"].tolist() == [k for k in range(300) if k != 3]
    assert_allclose(np.sum(rows["deviance_residual"] ** 2), fit.deviance)
    assert_allclose(rows["leverage"].sum(), fit.coef.size)


@pytest.mark.parametrize("order", [None, [0, 1, 2]])
def test_cooks_distance_is_near_that_of_a_refit(order):
    fit = logit("kind ~ x + z", table(), order=order)
    distances = fit.influence()["cooks_distance"]
    others = table().filter(pl.int_range(300) != distances.argmax())
    move = (fit.coef - logit("kind ~ x + z", others, order=order).coef).ravel()
    assert_allclose(move @ np.linalg.solve(fit.covariance, move) / len(move), distances.max(), 0.15)


def test_inflation_survives_saving_and_does_not_depend_on_the_coding(tmp_path):
    fit = logit("kind ~ poly(x, 3) + g + z", table(), robust=True)
    other = logit(
        "kind ~ poly(x + 500, 3, raw = TRUE) + g + z", table(), reference={"kind": 2, "g": "c"}
    )
    assert_allclose(fit.vif()["gvif"], other.vif()["gvif"], rtol=1e-5)
    before = fit.goodness_of_fit()
    assert_allclose(before["chi2"], other.goodness_of_fit()["chi2"], rtol=1e-4)
    save(fit, tmp_path / "fit.rbm")
    loaded = load(tmp_path / "fit.rbm")
    assert loaded.vif().to_text() == fit.vif().to_text()
    assert loaded.goodness_of_fit().to_text() == before.to_text()
    for needs_rows in loaded.influence, lambda: loaded.compare("kind ~ g"):
        with pytest.raises(InputError, match="no training rows"):
            needs_rows()


def test_an_aliased_term_has_infinite_inflation():
    assert logit("y ~ x + I(2 * x)", table()).vif()["gvif"].tolist() == [pytest.approx(1), np.inf]


@pytest.mark.parametrize("terms", ["x + z", "g + I(x > 0)"])
def test_the_test_of_fit_is_that_of_the_repeated_rows(terms):
    repeated = table()[np.repeat(np.arange(300), table()["w"])]
    found = logit(f"y ~ {terms}", table(), weights="w").goodness_of_fit()
    assert found.to_text() == logit(f"y ~ {terms}", repeated).goodness_of_fit().to_text()


@pytest.mark.parametrize(
    ("outcome", "options"),
    [("y", {"method": "flic"}), ("kind", {"order": [0, 1, 2]}), ("y", {"cluster": "set"})],
)
def test_p_values_are_uniform_if_the_model_is_right(outcome, options):
    fits = (logit(f"{outcome} ~ x + z", table(seed), **options) for seed in range(60))
    assert kstest([fit.goodness_of_fit()["p"][0] for fit in fits], "uniform").pvalue > 0.01


def test_a_wrong_model_is_rejected_and_a_saturated_one_is_not_tested():
    assert logit("y ~ exp(2 * x)", table(rows=2000)).goodness_of_fit()["p"] < 1e-6
    saturated = logit("y ~ g", table()).goodness_of_fit()
    assert (saturated.to_json(), "nothing to test" in saturated.to_text()) == ("[]", True)


def test_the_command(tmp_path, capsys):
    table().write_csv(path := tmp_path / "rows.csv")
    flags = ["--contrast", "g=c vs b", "--compare", "y ~ ns(a, 2) + g + x", "--checks", "--json"]
    with pytest.raises(SystemExit, match="0"):
        main(["logit", str(path), "y ~ a + g", *flags])
    found, fit = json.loads(capsys.readouterr().out), logit("y ~ a + g", table())
    assert found["contrasts"][0]["coef"] == pytest.approx(fit.coef[3] - fit.coef[2])
    assert [row["df"] for row in found["comparison"]] == [None, 2]
    assert [row["row"] for row in found["influence"][:4]] == [1, 2, 3, 5]
    assert found["goodness_of_fit"][0]["p"] == pytest.approx(fit.goodness_of_fit()["p"][0])
    assert [row["gvif"] for row in found["vif"]] == pytest.approx(fit.vif()["gvif"])
