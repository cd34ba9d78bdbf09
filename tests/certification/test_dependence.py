"""Copies, groups and an order in time are found, and the split and the sentence allow for them.

`test_coverage.py` shows that the bounds then hold.
"""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.stats import chisquare
from sklearn.dummy import DummyClassifier
from sklearn.pipeline import make_pipeline

from riskbound import CertifiedClassifier, LogisticRegression, TableEncoder, certify, load, save
from riskbound.certification.data.copies import split_copies
from riskbound.certification.data.dependence import Dependence
from riskbound.runtime.errors import DataWarning, InputError

pytestmark = pytest.mark.filterwarnings("ignore::riskbound.runtime.errors.DataWarning")

DAYS = np.datetime64("2020-01-01") + np.arange(600)


def draw(n_rows, width=4, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, width)).round(4)
    y = (X[:, 0] + rng.normal(size=n_rows) > 0).astype(int)
    return pl.DataFrame(X, [f"x{j}" for j in range(width)], orient="row"), y


def found(X, y, **roles):
    return Dependence.of(X, y, TableEncoder(**roles), 0)


def fitted(X, y, time=None, **settings):
    model = make_pipeline(TableEncoder(), LogisticRegression())
    return CertifiedClassifier(model, **settings).fit(X, y, time=time)


def held_out(X, y):
    return found(X, y).split(0.2).tests[0]


# The split


@given(st.integers(0, 2**32 - 1))
def test_one_table_has_one_split_however_it_is_saved(seed):
    rng, (X, y) = np.random.default_rng(seed), draw(60, seed=seed)
    X = X.with_columns(owner=rng.random(60) < 0.5, day=DAYS[rng.permutation(60)])
    order = rng.permutation(60)
    again = X[order].select(
        pl.col("day").dt.strftime("%d %b %Y"),
        pl.when("owner").then(pl.lit("Yes")).otherwise(pl.lit("No")).alias("Owner"),
        pl.col("x3", "x2").cast(pl.Float32),
        pl.col("x1", "x0").cast(pl.String),
        row_id=pl.int_range(60),
    )
    assert sorted(order[held_out(again.to_pandas(), y[order])]) == list(held_out(X, y))


def test_no_place_of_a_sorted_file_is_favoured():
    tables = (draw(20, 1, seed)[0].to_numpy() for seed in range(300))
    labels = np.arange(20) // 10
    places = [Dependence.of(np.sort(X, axis=0), labels, None, 0).split(0.2).judged for X in tables]
    assert chisquare(np.bincount(np.concatenate(places))).pvalue > 0.001


# Copies


@pytest.mark.parametrize("form", [pl.DataFrame.to_numpy, lambda X: sparse.csr_array(X.to_numpy())])
@pytest.mark.parametrize("width", [3, 12])
def test_copies_are_found_in_measurements_and_in_flags(form, width):
    X, y = draw(400, width)
    X = X.select((pl.all() > 0).cast(pl.Float64)) if width == 12 else X
    rows = np.random.default_rng(0).integers(400, size=2000)
    assert Dependence.of(form(X), y, None, 0).originals is None
    assert Dependence.of(form(X[rows]), y[rows], None, 0).n_copies >= 1600


def test_new_row_numbers_do_not_hide_copies():
    X, y = draw(200)
    assert found(pl.concat([X] * 3).with_row_index("row"), np.tile(y, 3)).n_copies == 400


@pytest.mark.parametrize("noise", [0, 1])
def test_coarse_rows_repeat_by_chance(noise):
    rng = np.random.default_rng(0)
    codes = rng.choice(4, (3000, 3), p=[0.6, 0.2, 0.15, 0.05])
    y = (codes.sum(axis=1) + noise * rng.normal(size=3000) > 2) * 1
    X = pl.DataFrame(codes.astype(str))
    assert found(X, y).originals is None
    assert "repeat others do so by chance" in fitted(X, y).certificate_.assumptions[-1]


@pytest.mark.parametrize("holdout", [0.2, 0.7])
def test_an_original_is_counted_equally_often_however_many_copies_it_has(holdout):
    counts = np.tile([1, 2, 3, 10], 5000)
    originals = np.repeat(np.arange(len(counts)), counts)
    training, _, counted = split_copies(originals, holdout, np.random.default_rng(0))
    assert not np.isin(originals[counted], originals[training]).any()
    assert chisquare(np.unique(counts[originals[counted]], return_counts=True)[1]).pvalue > 0.001


def test_a_table_of_copies_knows_its_originals():
    X, y = draw(400)
    with pytest.warns(DataWarning, match="1,600 of the 2,000 rows repeat others"):
        model = fitted(pl.concat([X] * 5), np.tile(y, 5))
    assert model.certificate_.details["copies"] == 1600
    with pytest.raises(InputError, match="bounds nothing"):
        certify(model, X[:100], y[:100])
    with pytest.raises(InputError, match="Over half of the rows repeat"):
        CertifiedClassifier(method="vc").fit(pl.concat([X] * 5), np.tile(y, 5))


@pytest.mark.parametrize("method", ["vc", "occam", "compression", "pac-bayes"])
@pytest.mark.usefixtures("fixed_places")
def test_a_theorem_counts_the_errors_of_repeats_but_not_their_number(method):
    (X, y), rows = draw(600, 2), np.r_[0:600, 0:150]
    y = (X["x0"] > 0).to_numpy() ^ (np.arange(600) % 30 == 0)
    careful, trusting = (
        CertifiedClassifier(method=method, independent=each).fit(X[rows], y[rows]).certificate_
        for each in (False, True)
    )
    assert careful.rows == trusting.rows > careful.details["distinct_rows"]
    assert careful.bound > trusting.bound


def test_a_common_default_row_hides_no_copies_and_is_none():
    (X, y), rng = draw(200), np.random.default_rng(0)
    rows, blanks = rng.integers(200, size=1400), np.zeros((600, 4))
    labels = np.r_[y[rows], rng.integers(2, size=600)]
    assert found(np.r_[X.to_numpy()[rows], blanks], labels).n_copies == 1400 - len(set(rows))


@pytest.mark.parametrize("encoder", [TableEncoder(), None])
def test_row_labels_do_not_hide_copies_from_any_model(encoder):
    X, y = draw(200)
    table = pd.concat([X.to_pandas()] * 2, ignore_index=True).reset_index()
    assert Dependence.of(table, np.tile(y, 2), encoder, 0).n_copies == 200


def test_columns_computed_from_each_other_are_not_taken_for_smote():
    rng = np.random.default_rng(0)
    price, count = rng.lognormal(3, 1, 2000).round(2), rng.integers(1, 5, 2000)
    paid = price * count * rng.choice([1, 0.9, 0.8, 0.5], 2000)
    assert found(np.c_[price, count, price * count, paid], np.arange(2000) % 2).alteration is None


def test_certify_counts_a_copy_once():
    model, (X, y) = fitted(*draw(300)), draw(100, seed=1)
    copied = pl.concat([X] * 9), np.tile(y, 9)
    assert certify(model, *copied).bound == certify(model, X, y).bound
    assert certify(model, *copied, independent=True).rows == 900


@pytest.mark.parametrize(("kind", "cause"), [("jitter", "nearly equal"), ("smote", "SMOTE")])
def test_rows_made_from_others_are_refused(kind, cause):
    rng, (X, y) = np.random.default_rng(0), draw(400, 6)
    X, rare = X.to_numpy(), X.to_numpy()[y == 1]
    starts = rng.integers(len(rare), size=600)
    near = np.linalg.norm(rare[starts, None] - rare, axis=2).argsort(axis=1)
    ends = rare[near[np.arange(600), rng.integers(1, 6, 600)]]
    made = rare[starts] + rng.random((600, 1)) * (ends - rare[starts])
    made = made if kind == "smote" else rare[starts] + 0.02 * rng.normal(size=made.shape)
    X, y = np.r_[X, made.round(4)], np.r_[y, np.ones(600, int)]
    with pytest.raises(InputError, match=cause):
        fitted(X, y)
    with pytest.raises(InputError, match=cause):
        certify(DummyClassifier().fit(X, y), X, y)
    assert fitted(X, y, independent=True).certificate_.rows == 200


# Groups


def visits(name, spell=int, first=0, count=100):
    """Customers whose columns are their own, but for an amount."""
    (X, y), rows = draw(count, seed=first), np.repeat(np.arange(count), 6)
    amounts = np.random.default_rng(0).normal(size=len(rows))
    names = pl.Series(name, [spell(first + row) for row in rows])
    return X[rows].with_columns(names, amount=amounts), y[rows]


@pytest.mark.parametrize("spell", [int, float, "C{:05d}".format])
@pytest.mark.parametrize("name", ["customer_id", "PatientID", "subject", "Account No", "id"])
def test_an_identifier_that_repeats_is_the_group_and_no_feature(name, spell):
    X, y = visits(name, spell)
    with pytest.warns(DataWarning, match=f"'{name}' repeats, so the rows form 100 groups"):
        model = fitted(X.select(name, "x0", "amount"), y)
    assert model.best_estimator_[0].dropped_ == {name: "identifier"}
    assert model.certificate_.rows == 20
    assert "on one random row of each new group" in str(model.certificate_)


def test_groups_show_without_a_name():
    X, y = visits("who", "C{}".format)
    assert found(X, y).groups.column == "who"
    assert len(found(X.drop("who").to_numpy(), y).groups.names) == 100


def test_a_dropped_identifier_still_marks_groups_and_a_named_category_does_not():
    X, y = visits("store_id")
    X = X.select("store_id", "amount")
    assert found(X, y, drop=["store_id"]).groups.column == "store_id"
    assert found(X, y, categorical=["store_id"]).groups is None
    assert fitted(X, y, independent=True).certificate_.rows == 120


@pytest.mark.parametrize("name", ["age", "city", "days_as_customer", "product_type_id", "valid"])
def test_a_feature_that_repeats_is_no_group(name):
    X, y = draw(600)
    X, order = X.with_columns(pl.Series(name, np.arange(600) % 60)), np.argsort(y)
    assert found(X[order], y[order]).groups is None
    assert found(X, (X[name] > 30).to_numpy() * 1).groups is None


@pytest.mark.parametrize(("name", "levels"), [("device", 12), ("product_id", 25), ("subject", 8)])
def test_a_few_large_levels_are_a_category(name, levels):
    X, y = draw(2000)
    words = pl.Series(name, [chr(65 + row % levels) for row in range(2000)])
    assert found(X.with_columns(words), y).groups is None


@pytest.mark.parametrize("spell", [int, "K{}".format])
def test_a_column_of_many_values_that_fix_the_label_marks_groups(spell):
    (X, _), rows = draw(800), np.arange(800) % 100
    labels = np.random.default_rng(0).integers(2, size=100)[rows]
    table = X.with_columns(company=pl.Series([spell(row) for row in rows]))
    assert found(table, labels).groups.column == "company"


def test_found_groups_are_looked_for_in_new_rows(tmp_path):
    save(fitted(*visits("customer")), tmp_path / "m.rbm")
    model, (X, y) = load(tmp_path / "m.rbm"), visits("customer", first=90, count=40)
    assert certify(model, X, y).rows == 30
    with pytest.raises(InputError, match="Give their groups"):
        certify(model, X.drop("customer"), y)


def test_a_theorem_gets_one_row_of_each_found_group():
    model = CertifiedClassifier(method="vc", family="logistic").fit(*visits("customer"))
    assert (model.certificate_.rows, model.certificate_.details["rows_set_aside"]) == (85, 15)


# Time


@pytest.mark.parametrize(
    "times",
    [
        pl.Series("when", DAYS),
        pl.Series("when", DAYS[::-1]),
        pl.Series("when", DAYS).dt.strftime("%d/%m/%Y"),
        pl.Series("when", np.tile(DAYS[:100], 6)),
        pl.Series("when", np.tile(DAYS[:5], 120)),
        pl.Series("quarter", [f"{2010 + row // 120}Q{1 + row // 30 % 4}" for row in range(600)]),
        pl.Series("sale_year", 2010 + np.arange(600) // 60),
        pl.Series("timestamp", 1.7e9 + 60 * np.arange(600)),
    ],
)
def test_the_latest_rows_are_held_out(times):
    X, y = draw(600)
    dependence = found(X.with_columns(times), y)
    training, (test,), _ = dependence.split(0.2)
    assert (len(training), len(test)) == (480, 120)
    assert dependence.times.values[training].max() < dependence.times.values[test].min()


def test_errors_that_come_in_runs_count_for_less():
    y = np.random.default_rng(0).integers(2, size=300).repeat(10)
    X = draw(3000)[0].with_columns(day=np.datetime64("2020-01-01") + np.arange(3000))
    certificate = certify(DummyClassifier().fit(X, y), X, y)
    assert certificate.details["run_length"] == pytest.approx(10, rel=0.4)
    assert "rows count as one" in certificate.assumptions[0]
    assert "run_length" not in certify(DummyClassifier().fit(X, y), X, draw(3000)[1]).details


def test_a_shuffled_series_is_still_a_series():
    rng = np.random.default_rng(0)
    X = pl.DataFrame(rng.normal(size=(600, 5)).cumsum(axis=0)).with_columns(date=DAYS)
    order = rng.permutation(600)
    assert order[held_out(X[order], np.arange(600) % 2)].min() == 480


def test_dates_that_order_nothing_are_a_feature_like_any_other():
    X, y = draw(600)
    assert found(X.with_columns(joined=np.random.default_rng(0).permutation(DAYS)), y).times is None
    assert found(X.with_columns(birth_date=DAYS, age=np.arange(600) // 10), y).times is None


@pytest.mark.parametrize("form", [list, np.array, pd.Series, pl.Series, None])
def test_the_time_can_be_given(form):
    (X, y), days = draw(600), np.random.default_rng(0).permutation(DAYS)
    time = form(days.astype(str).tolist()) if form else "day"
    certificate = fitted(X.with_columns(day=days), y, time).certificate_
    assert certificate.details["period"] == ["2021-04-25", "2021-08-22"]
    assert "in the period from 2021-04-25 to 2021-08-22" in str(certificate)
    assert "Nothing is promised for later times" in str(certificate)


def test_a_panel_is_tested_on_later_rows_of_other_customers():
    X, y = visits("customer")
    dependence = found(X.with_columns(date=np.tile(DAYS[:6], 100)).sort("date"), y)
    training, (test,), _ = dependence.split(0.2)
    assert not np.isin(dependence.groups.codes[test], dependence.groups.codes[training]).any()
    assert dependence.times.values[training].max() < dependence.times.values[test].min()


@pytest.mark.parametrize(
    ("time", "method", "cause"),
    [
        (None, "occam", "follow each other in time, by column 'date'"),
        ("date", "vc", "needs independent rows"),
        ("data", "holdout", "Did you mean 'date'"),
        (np.zeros(600), "holdout", "same time"),
        (np.zeros(6), "holdout", "600 rows"),
        (["soon"] * 600, "holdout", "date or a number"),
        ([None, *range(599)], "holdout", "missing in 1 row"),
    ],
)
def test_a_time_that_cannot_be_used_is_refused(time, method, cause):
    X, y = draw(600)
    with pytest.raises(InputError, match=cause):
        fitted(X.with_columns(date=DAYS), y, time, method=method)


def test_certify_takes_a_table_that_only_the_model_understands():
    X = pl.DataFrame({"tokens": [[row, 1] for row in range(50)]})
    assert certify(SimpleNamespace(predict=lambda X: np.zeros(50, int)), X, [0] * 50).errors == 0
