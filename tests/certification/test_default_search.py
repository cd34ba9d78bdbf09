"""The default chooses among nested bases inside the training part, and tests one model."""

from functools import cache

import numpy as np
import polars as pl
import pytest
from fixed_split import split_rows
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from scipy.stats import beta
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import cross_val_predict

from riskbound import (
    SVC,
    CertifiedClassifier,
    InputError,
    LogisticRegression,
    TableEncoder,
    export,
    load,
    save,
)
from riskbound.certification.data.dependence import Dependence
from riskbound.certification.data.folds import folds_of
from riskbound.certification.data.groups import Groups
from riskbound.certification.describe import chosen_result, identify
from riskbound.certification.fitting import choosing
from riskbound.formats.privacy import rows_held
from riskbound.tables.checks.chronology import read_times

TRUTHS = {
    None: lambda a, b, c, d: 2 * a - b,
    "additive": lambda a, b, c, d: 3 * np.sin(2 * a) + b**2 - 1,
    "interactions": lambda a, b, c, d: 2 * np.tanh(a) + 3 * np.tanh(b) * np.tanh(2 * c),
    "kernel": lambda a, b, c, d: 6 * np.sin(a + b + c + d),
}


def drawn(basis, rows=1000, seed=0):
    rng = np.random.default_rng(seed)
    chances = expit(TRUTHS[basis](*(X := rng.normal(size=(rows, 4))).T))
    return X, (rng.random(rows) < chances).astype(int), chances


@cache
def fitted(basis):
    return CertifiedClassifier().fit(*drawn(basis)[:2])


@pytest.mark.parametrize("basis", TRUTHS)
def test_the_simplest_basis_that_fits_the_truth_is_chosen_and_is_calibrated(basis):
    model, (X, _, truth) = fitted(basis), drawn(basis, 5000, seed=1)
    assert identify(model.best_estimator_).get("basis") == basis
    chances = model.predict_proba(X)[:, 1]
    assert np.abs(chances - truth).mean() < 0.08
    for fifth in np.split(np.argsort(chances), 5):
        assert chances[fifth].mean() == pytest.approx(truth[fifth].mean(), abs=0.07)


@pytest.mark.parametrize("basis", TRUTHS)
def test_it_has_the_whole_risk_holds_no_row_and_goes_anywhere(basis, tmp_path):
    model, rows = fitted(basis), drawn(basis, 30, seed=1)[0]
    certificate, k = model.certificate_, model.certificate_.errors
    assert (certificate.candidates, certificate.weight, model.selection_) == (1, 1, "validation")
    assert certificate.bound == pytest.approx(beta.isf(0.04, k + 1, 200 - k))
    save(model, tmp_path / "model.rbm")
    assert_array_equal(load(tmp_path / "model.rbm").predict_proba(rows), model.predict_proba(rows))
    assert rows_held(model) == []
    for to in ("sql", "onnx"):
        assert export(model, tmp_path / to, to, verify=rows).verification.rows == 30


@pytest.mark.usefixtures("fixed_places")
def test_the_test_rows_shape_nothing():
    X, y, _ = drawn("additive", 300)
    words = np.random.default_rng(0).choice(["it", "was", "very", "late", "good", "so"], (300, 5))
    table = pl.DataFrame(X).with_columns(note=pl.Series([" ".join(each) for each in words]))
    first = CertifiedClassifier(independent=True).fit(table, y)
    is_tested = pl.Series(np.isin(np.arange(300), split_rows(300, 0.2, 0)[1]))
    changed = table.with_columns(
        column_0=pl.when(is_tested).then(50 + pl.col("column_0")).otherwise("column_0"),
        note=pl.when(is_tested).then(pl.col("note") + " secret").otherwise("note"),
    )
    second = CertifiedClassifier(independent=True).fit(changed, np.where(is_tested, 1 - y, y))
    assert "note has ' late '" in first.best_estimator_[0].get_feature_names_out()
    assert repr(first.results_) == repr(second.results_)
    assert_array_equal(first.predict_proba(table), second.predict_proba(table))
    assert_array_equal(first.reasons(table), second.reasons(table))


def test_the_order_of_the_rows_changes_nothing():
    X, y, _ = drawn("kernel")
    again = CertifiedClassifier().fit(X[::-1], y[::-1])
    assert_allclose(again.predict_proba(X), fitted("kernel").predict_proba(X), atol=1e-4)


@given(seed=st.integers(0, 10**6), tie=st.sampled_from(["none", "groups", "copies", "time"]))
def test_folds_keep_tied_rows_together_and_time_in_order(seed, tie):
    rng = np.random.default_rng(seed)
    truth, codes = rng.integers(2, size=120), rng.integers(30, size=120)
    ties = {
        "none": {},
        "groups": {"groups": Groups.of(codes, 120)},
        "copies": {"originals": codes},
        "time": {"times": read_times(pl.Series(codes), None)},
    }[tie]
    rows = np.flatnonzero(rng.random(120) < 0.8)
    folds = folds_of(truth[rows], Dependence(rng.permutation(120), seed, **ties).among(rows))
    for fold in folds:
        before, after = (rows[side] for side in (fold.training, fold.judged))
        assert sorted([*before, *after]) == rows.tolist()
        assert tie == "none" or not np.isin(codes[after], codes[before]).any()
        assert tie != "time" or codes[before].max() < codes[after].min()
    judged = np.concatenate([fold.judged for fold in folds])
    assert tie == "time" or sorted(judged) == list(range(len(rows)))


def test_groups_cannot_flatter_a_candidate_that_remembers_them():
    rng = np.random.default_rng(0)
    people = np.repeat(np.arange(120), 6)
    X = rng.normal(size=(120, 4))[people] + rng.normal(size=(720, 4)) / 100
    model = CertifiedClassifier().fit(X, rng.integers(2, size=120)[people], groups=people)
    assert min(result["log_loss"] for result in model.results_) > 0.6
    assert {getattr(each["params"]["basis"], "min_rows", 30) for each in model.results_} == {30}


def test_a_grid_of_ones_own_may_be_chosen_by_validation(monkeypatch):
    (X, y, _), seen = drawn(None, 200), []
    monkeypatch.setattr(choosing, "Fold", lambda *a, kind=choosing.Fold: seen.append(a) or kind(*a))
    grid = {"C": [1e-4, 1.0]}
    model = CertifiedClassifier(LogisticRegression(), grid, selection="validation").fit(X, y)
    rows, folds = seen[0][0], [(fold.training, fold.judged) for _, fold, *_ in seen]
    chances = cross_val_predict(
        LogisticRegression(), rows.X, rows.y, cv=folds, method="predict_proba"
    )
    assert (len(rows.y), model.best_params_, model.certificate_.weight) == (160, {"C": 1.0}, 1)
    assert chosen_result(model)["log_loss"] == pytest.approx(log_loss(rows.y, chances), rel=1e-4)
    assert CertifiedClassifier(LogisticRegression(), grid).fit(X, y).certificate_.weight == 0.5


def test_validation_takes_a_precomputed_kernel():
    X, y, _ = drawn(None, 150)
    plain, given = (
        CertifiedClassifier(SVC(kernel=kernel), {"C": [0.01, 1]}, selection="validation")
        for kernel in ("linear", "precomputed")
    )
    assert given.fit(X @ X.T, y).score(X @ X.T, y) == pytest.approx(
        plain.fit(X, y).score(X, y), 0.05
    )


def test_by_the_bound_every_basis_is_paid_for():
    model = CertifiedClassifier(selection="bound").fit(*drawn("additive", 500)[:2])
    assert model.certificate_.candidates == 45
    assert model.certificate_.bound == min(result["bound"] for result in model.results_)
    assert "basis" in identify(model.best_estimator_)


def test_costs_choose_by_cost():
    model = CertifiedClassifier(family="additive", cost={"fn": 5, "fp": 1})
    model.fit(*drawn("additive", 400)[:2])
    assert chosen_result(model)["cost"] == min(result["cost"] for result in model.results_)


def test_a_budget_ends_the_ladder():
    model = CertifiedClassifier(budget=1e-9).fit(*drawn("kernel", 300)[:2])
    assert [result["params"]["basis"] for result in model.results_] == ["passthrough"]


def test_a_good_ranker_of_a_rare_class_is_not_left_at_guessing():
    rng = np.random.default_rng(0)
    y = rng.random(4000) < expit((X := rng.normal(size=(4000, 1)))[:, 0] - 3.3)
    model = CertifiedClassifier(family="logistic").fit(X, y)
    observed = model.certificate_.details["observed"]
    assert not model.certificate_.beats_guessing
    assert "ranks the rows well" in str(model.certificate_)
    assert observed["auc"] == pytest.approx(roc_auc_score(y, X), abs=0.08)
    assert observed["top_tenth"] == pytest.approx(np.mean(X[y] > 1.28), abs=0.15)


@pytest.mark.parametrize("rows", [6, 12, 70])
def test_tiny_tables_and_lone_rows_of_a_class(rows):
    X, y, _ = drawn(None, rows)
    y[:3] = [0, 1, 2]
    assert CertifiedClassifier(holdout=0.1).fit(X, y).certificate_.bound <= 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"selection": "best"}, "selection must be one of"),
        ({"selection": "validation", "method": "vc"}, "chooses by the bound"),
        ({"selection": "bound", "method": "none"}, "no bound to choose by"),
        ({"points": {"base": 500}}, "for a scorecard"),
        ({"family": "scorecard", "points": {"double": 0}}, "must be positive"),
        ({"family": "scorecard", "positive": "yes?"}, "not among the labels"),
    ],
)
def test_bad_settings_are_named(options, cause):
    with pytest.raises(InputError, match=cause):
        CertifiedClassifier(**options).fit(*drawn(None, 60)[:2])


def test_a_word_of_one_group_alone_stays_out_of_the_model():
    rng, people = np.random.default_rng(0), np.repeat(np.arange(30), 8)
    words = rng.choice(["it", "was", "very", "late", "good", "so"], (240, 6))
    notes = [f"{' '.join(each)} from q{k}x{k}" for each, k in zip(words, people, strict=True)]
    model = CertifiedClassifier(family="logistic")
    model.fit(pl.DataFrame({"note": notes}), (words == "late").any(axis=1), groups=people)
    kept = model.best_estimator_[0].get_feature_names_out().tolist()
    assert "note has ' late '" in kept
    assert not [k for k in range(30) if f"note has ' q{k}x{k} '" in kept]


def test_a_wide_table_is_not_encoded_again_for_each_fold(monkeypatch):
    fits, fit = [], TableEncoder.fit
    monkeypatch.setattr(TableEncoder, "fit", lambda *a, **k: fits.append(1) or fit(*a, **k))
    y = np.arange(60) % 2
    X = np.random.default_rng(0).normal(size=(60, 1001)) + y[:, None]
    assert CertifiedClassifier(family="logistic").fit(X, y).certificate_.errors == 0
    assert len(fits) == 3  # To find related rows, for the folds, and for the winner.


def test_three_events_get_no_richer_basis():
    X = drawn(None, 300)[0]
    model = CertifiedClassifier().fit(X, np.arange(300) < 3)
    assert {each["params"]["basis"] for each in model.results_} == {"passthrough"}


@pytest.mark.filterwarnings("ignore::riskbound.DataWarning")
@pytest.mark.parametrize("family", ["additive", "scorecard"])
def test_names_that_recur_a_few_times_stay_out_of_the_model(family, tmp_path):
    X, y, _ = drawn(None, 300)
    table = pl.DataFrame({"a": X[:, 0], "employer": [f"Firm{k % 100}" for k in range(300)]})
    model = CertifiedClassifier(family=family).fit(table, y)
    export(model, tmp_path / "m.sql", "sql", verify=table)
    assert "firm" not in (tmp_path / "m.sql").read_text().lower()
    encoding = model.best_estimator_[0]._columns[1]
    assert encoding.levels == ()
    assert max(encoding.rare) < 2**16
