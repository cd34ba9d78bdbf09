"""The certificate's bounds on the AUC and the Brier score."""

from dataclasses import replace

import numpy as np
import pytest
from known_risk import allowed_violations
from known_scores import CERTIFICATES, FUNCTIONS, Column, draw, series, slacks
from sklearn import metrics
from sklearn.datasets import make_blobs
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifier

from riskbound import CertifiedClassifier, certify
from riskbound.theory import auc_lower_limit, betting_lower_limit


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_seldom_fails(name):
    assert (slacks(FUNCTIONS[name], 40) < 0).sum() <= allowed_violations(40)


@pytest.mark.parametrize("name", CERTIFICATES)
def test_a_certificate_seldom_fails(name):
    found = slacks(CERTIFICATES[name], 20)
    assert (found[:, :2] < 0).sum() <= 1
    assert (found[:, :2].mean(axis=0) < [0.1, 0.25]).all()


def test_the_bounds_follow_from_the_details_and_the_risks_add_up():
    X, y = draw(np.random.default_rng(0))
    found = certify(model := Column().fit(), X, y, confidence=0.9)
    chances, details = model.predict_proba(X)[:, 1], found.details
    assert found.rates == pytest.approx(
        {
            "auc": auc_lower_limit(y, chances, details["auc_risk"]),
            "brier": 1 - betting_lower_limit(1 - (chances - y) ** 2, details["brier_risk"]),
        }
    )
    assert found.rates["auc"] < metrics.roc_auc_score(y, chances)
    assert found.rates["brier"] > metrics.brier_score_loss(y, chances)
    assert details["risk"] == pytest.approx(0.08)
    classes = 0.01
    assert classes + sum(details[key] for key in details if "risk" in key) == pytest.approx(0.1)
    assert certify(model, X[::-1], y[::-1], confidence=0.9).rates == found.rates


def test_a_certificate_without_them_keeps_its_whole_test_against_guessing():
    found = certify(Column().fit(), *draw(np.random.default_rng(0), 3000))
    close = replace(found, details=found.details | {"guessing_p_value": 0.004})
    older = replace(close, rates={}, details={"risk": 0.04, "guessing_p_value": 0.004})
    assert (found.beats_guessing, close.beats_guessing, older.beats_guessing) == (True, False, True)


class OnlyLabels:
    classes_ = np.arange(2)

    def fit(self, X, y):
        return self

    def predict(self, X):
        return (X[:, 0] > 0).astype(int)


@pytest.mark.parametrize(
    ("model", "classes", "names"),
    [
        (RandomForestClassifier(5, random_state=0), 2, {"auc", "brier"}),
        (RidgeClassifier(), 2, {"auc"}),
        (LogisticRegression(), 3, {"brier"}),
        (RidgeClassifier(), 3, set()),
        (OnlyLabels(), 2, set()),
    ],
)
def test_each_model_gets_what_it_offers(model, classes, names):
    X, y = make_blobs(600, centers=classes, cluster_std=3, random_state=0)
    found = certify(model.fit(X[:300], y[:300]), X[300:], y[300:])
    assert found.rates.keys() == names
    spent = sum(found.details.get(f"{name}_risk", 0) for name in ("auc", "brier"))
    assert spent == pytest.approx(0.002 * bool(names))
    if "brier" in names:
        seen = np.square(model.predict_proba(X[300:]) - np.eye(classes)[y[300:]]).sum(1).mean() / 2
        assert seen < found.rates["brier"] < seen + 0.1


def test_rows_of_one_class_or_of_an_unknown_one_bound_no_auc():
    X, y = draw(np.random.default_rng(0))
    assert certify(Column().fit(), X[y == 0], y[y == 0]).rates.keys() == {"brier"}
    with pytest.warns(UserWarning, match="never predicts"):
        found = certify(Column().fit(), X, np.where(np.arange(len(y)) < 300, 2, y))
    assert found.rates.keys() == {"brier"}
    assert found.rates["brier"] > 0.375


def test_a_choice_by_the_bound_pays_with_its_weight():
    X, y = draw(np.random.default_rng(0))
    alone, among = (
        CertifiedClassifier(Column(), {"column": [0] * count}).fit(X, y).certificate_.rates
        for count in (1, 16)
    )
    assert among["auc"] < alone["auc"]
    assert among["brier"] > alone["brier"]


def test_runs_in_the_scores_count_though_there_is_no_error():
    rng = np.random.default_rng(0)
    y = draw(rng, 100)[1].repeat(10)
    x = 6 * y - rng.random(100).repeat(10) + rng.normal(size=1000) / 100
    order = rng.permutation(1000)
    in_runs, mixed = series(x, y), series(x[order], y[order])
    assert in_runs.errors == 0
    assert in_runs.rates["brier"] > 3 * mixed.rates["brier"]


@pytest.mark.parametrize("method", ["vc", "disagreement"])
def test_a_model_that_saw_the_rows_has_neither(method):
    X, y = draw(np.random.default_rng(0))
    further = {"X_unlabelled": X + 1e-3} if method == "disagreement" else {}
    model = CertifiedClassifier(family="logistic", method=method).fit(X, y, **further)
    assert model.certificate_.rates == {}
