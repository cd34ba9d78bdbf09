"""What simulation misses: who may learn from which rows, and whose the counts are."""

import pickle

import numpy as np
import pytest
from fixed_split import split_rows
from known_risk import PLANE, RING
from scipy.special import ndtr
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from riskbound import SVC, CertifiedClassifier, LogisticRegression, TableEncoder, load, save
from riskbound.basis import GaussianBasis, PolynomialBasis
from riskbound.certification.bounds.theorems import pac_bayes
from riskbound.certification.catalogue import THEOREMS
from riskbound.certification.search import splits
from riskbound.certification.search.evaluator import CandidateEvaluator
from riskbound.theory.binomial import binomial_upper_limit, disagreement_bound, occam_bound
from riskbound.theory.compression import compression_bound
from riskbound.theory.pac_bayes import inverse_kl
from riskbound.theory.vc import vc_bound

pytestmark = pytest.mark.usefixtures("fixed_places")

X, y = RING.X[:300], RING.y[:300]
PROBES = RING.X[-200:]


def spoilt(X, y, rows):
    """The same table, with other features and labels in `rows`."""
    rng, X, y = np.random.default_rng(1), X.copy(), y.copy()
    X[rows] = 1.5 * rng.normal(size=X[rows].shape) + 0.3
    y[rows] = np.where(X[rows].sum(axis=1) + rng.normal(size=len(rows)) > 0, 1, -1)
    return X, y


def scores_of_every_candidate(monkeypatch, search, X, y, **arguments):
    found, trial = {}, CandidateEvaluator.trial

    def watched(self, index):
        outcome = trial(self, index)
        found.setdefault(index, outcome.model.decision_function(PROBES))
        return outcome

    with monkeypatch.context() as patch:
        patch.setattr(CandidateEvaluator, "trial", watched)
        search.fit(X, y, **arguments)
    return found


@pytest.mark.parametrize("shortcuts", [False, True], ids=["plain", "warm starts and pilots"])
@pytest.mark.parametrize(
    "settings",
    [
        {"selection": "bound"},
        {"selection": "bound", "family": "svm", "cost": {"fn": 4, "fp": 1}},
        {"method": "disagreement", "family": "svm"},
        {
            "estimator": make_pipeline(StandardScaler(), SVC(class_weight="balanced")),
            "param_grid": {"svc__C": [0.1, 1, 10, 100], "svc__gamma": ["scale", 0.01, 1.0]},
        },
    ],
    ids=["bases", "cost", "disagreement", "grid"],
)
def test_held_out_rows_decide_whether_a_candidate_is_fitted_and_never_how(
    monkeypatch, settings, shortcuts
):
    monkeypatch.setattr(splits, "COSTLY_ROWS", 0 if shortcuts else 10**9)
    X, y = RING.X[:400], RING.y[:400]  # Enough that SMO does not polish its start away.
    extra = {"X_unlabelled": PROBES} if "method" in settings else {}
    first, second = (
        scores_of_every_candidate(monkeypatch, CertifiedClassifier(**settings), *table, **extra)
        for table in ((X, y), spoilt(X, y, split_rows(len(y), 0.2, 0)[1]))
    )
    common = first.keys() & second.keys()
    assert len(common) >= 3
    for index in common:
        np.testing.assert_array_equal(first[index], second[index])


@pytest.mark.parametrize("method", THEOREMS)
def test_counted_rows_change_nothing_that_must_be_fixed(monkeypatch, method):
    priors, fit_prior = [], pac_bayes.fit_prior
    monkeypatch.setattr(
        pac_bayes, "fit_prior", lambda *a: priors.append(fit_prior(*a)) or priors[-1]
    )
    machine = SVC(kernel="linear" if method in ("vc", "occam") else "rbf", class_weight="balanced")
    search = CertifiedClassifier(
        make_pipeline(TableEncoder(), GaussianBasis(8), machine), method=method, set_aside=0.2
    )
    tables = (X, y), spoilt(X, y, split_rows(len(y), 0.2, 0)[0])
    first, second = (search.fit(*table).best_estimator_ for table in tables)
    np.testing.assert_array_equal(first[:-1].transform(PROBES), second[:-1].transform(PROBES))
    assert first[-1].get_params() == second[-1].get_params()
    assert not np.array_equal(first.predict(PROBES), second.predict(PROBES))
    if method == "compression":
        np.testing.assert_array_equal(first[-1].class_weight_, second[-1].class_weight_)
        assert first[-1]._gamma == second[-1]._gamma
    if method == "pac-bayes":
        assert priors[0] is not None
        assert pickle.dumps(priors[0]) == pickle.dumps(priors[1])


@pytest.mark.parametrize("method", THEOREMS)
def test_built_in_candidates_owe_nothing_to_the_counted_rows(method):
    tables = (X, y), spoilt(X, y, split_rows(len(y), 0.15, 0)[0])
    first, second = (CertifiedClassifier(method=method).fit(*t).results_ for t in tables)
    assert repr([(r["params"], r["weight"]) for r in first]) == repr(
        [(r["params"], r["weight"]) for r in second]
    )
    assert sum(result["weight"] for result in first) == pytest.approx(1)


def recomputed(issued):
    """The bound from the certificate's own numbers, as a validator would check it."""
    counts, details = (issued.errors, issued.rows), issued.details
    assert details["risk"] == pytest.approx(0.08 if issued.method == "holdout" else 0.09)
    delta = details["risk"] * issued.weight
    match issued.method:
        case "holdout":
            return binomial_upper_limit(*counts, delta)
        case "disagreement":
            unlabelled = details["disagreements"], details["unlabelled_rows"]
            return disagreement_bound(*counts, *unlabelled, details["risk"], weight=issued.weight)
        case "vc":
            return vc_bound(*counts, details["features"], delta, degree=details["degree"])
        case "occam":
            return occam_bound(*counts, details["code_bits"], delta)
        case "compression":
            return compression_bound(details["kept_rows"], issued.rows, delta)
    loss, theta = details["margin_loss"], details["theta"]
    budget = details["kl"] + np.log(2 * issued.rows**0.5 * details["choices"] / delta)
    return inverse_kl(loss, budget / issued.rows) / ndtr(theta)


@pytest.mark.parametrize("method", ["holdout", "disagreement", *THEOREMS])
def test_a_saved_model_repeats_its_certificate(method, tmp_path):
    X, y = PLANE.X[:400], PLANE.y[:400]
    extra = {"X_unlabelled": PLANE.X[400:]} if method == "disagreement" else {}
    fitted = CertifiedClassifier(method=method, confidence=0.9).fit(X, y, **extra)
    save(fitted, tmp_path / "model.rbm")
    model = load(tmp_path / "model.rbm")
    issued = model.certificate_
    assert issued.bound == pytest.approx(recomputed(issued), rel=1e-9)
    assert issued.bound < 0.5
    if method == "disagreement":  # Its counts are of the model that the same search holds out.
        before = CertifiedClassifier(confidence=0.95, selection="bound").fit(X, y)
        changed = before.predict(PLANE.X[400:]) != model.predict(PLANE.X[400:])
        assert issued.details["disagreements"] == changed.sum()
        model = before
    rows = split_rows(400, 0.15, 0)[0] if method in THEOREMS else split_rows(400, 0.2, 0)[1]
    assert (issued.errors, issued.rows) == (np.sum(model.predict(X[rows]) != y[rows]), len(rows))


def test_a_spent_budget_keeps_each_candidates_share():
    grid = {"C": [0.01, 0.1, 1, 10]}
    issued = CertifiedClassifier(SVC(), grid, budget=1e-9).fit(X, y).certificate_
    assert issued.bound == pytest.approx(binomial_upper_limit(issued.errors, issued.rows, 0.04 / 4))


def test_vc_chooses_the_degree_of_a_ring():
    pipeline = make_pipeline(StandardScaler(), PolynomialBasis(), LogisticRegression())
    search = CertifiedClassifier(pipeline, {"polynomialbasis__degree": [1, 2, 3, 4]}, method="vc")
    issued = search.fit(RING.X, RING.y).certificate_
    assert search.best_params_ == {"polynomialbasis__degree": 2}
    assert issued.bound == vc_bound(issued.errors, len(RING.y), 2, 0.045 / 4, degree=2)
    terms = [result["confidence_term"] for result in search.results_]
    assert terms[1] < terms[2] < terms[3]


@pytest.mark.parametrize(
    "machine",
    [SVC(gamma=0.5, C=10), SVC(kernel="poly", degree=2, gamma=1.0, coef0=1.0)],
    ids=["rbf", "poly"],
)
def test_compression_is_a_compression(machine):
    def fitted(X, y):
        model = CertifiedClassifier(machine, method="compression").fit(X, y)
        return model, model.certificate_.details["kept_rows"]

    model, count = fitted(X, y)
    kept = np.flatnonzero(y * model.decision_function(X) <= 1 + 1e-3)
    assert len(kept) <= count + 1 <= len(kept) + 3 < len(y) / 2
    shuffled = np.random.default_rng(0).permutation(kept)
    again = fitted(X[shuffled], y[shuffled])[0]
    np.testing.assert_allclose(again.decision_function(X), model.decision_function(X), atol=1e-3)

    stray, label = PROBES[:1], -model.predict(PROBES[:1])
    changed = fitted(np.r_[X[kept], stray], np.r_[y[kept], label])[0]
    assert len(kept) in changed.best_estimator_.support_
