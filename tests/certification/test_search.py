"""The search may skip and share work, but no candidate may depend on the held-out rows."""

import itertools

import numpy as np
import pytest
from fixed_split import split_rows
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.stats import beta
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, StandardScaler

from riskbound import SVC, CertifiedClassifier, LogisticRegression, load, save
from riskbound.basis import PolynomialBasis
from riskbound.certification.catalogue import FAMILIES
from riskbound.certification.describe import identify
from riskbound.certification.search import defaults, search
from riskbound.certification.search.evaluator import CandidateEvaluator
from riskbound.certification.search.plan import Plan
from riskbound.kernels.distances import Distances
from riskbound.models import warm_starts
from riskbound.runtime import threads
from riskbound.runtime.errors import InputError

pytestmark = pytest.mark.usefixtures("fixed_places")

GRID = {"C": [0.01, 0.1, 1, 10, 100], "gamma": [0.001, 0.03, 1, 30, 1000]}


def rings(n_rows, seed=0, noise=0.1):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 2))
    return X, (np.hypot(*X.T) + noise * rng.normal(size=n_rows) > 1.2).astype(int)


@pytest.fixture
def fitted(monkeypatch):
    """Every candidate that a search fits, by its index."""
    models, trial = {}, CandidateEvaluator.trial

    def record(evaluator, index):
        outcome = trial(evaluator, index)
        models[index] = outcome.model
        return outcome

    monkeypatch.setattr(CandidateEvaluator, "trial", record)
    return models


def test_dropping_candidates_keeps_the_choice_of_a_full_sweep(monkeypatch):
    X, y = rings(2600)
    quick = CertifiedClassifier(SVC(), GRID).fit(X, y)
    monkeypatch.setattr(search.Search, "_is_hopeless", lambda self, index: False)
    full = CertifiedClassifier(SVC(), GRID).fit(X, y)
    assert sum(result["status"] == "hopeless" for result in quick.results_) >= 5
    assert quick.certificate_ == full.certificate_
    assert quick.certificate_.candidates == len(quick.results_) == 25


@pytest.mark.parametrize(
    "settings",
    [{"estimator": SVC(), "param_grid": GRID}, {"family": "svm", "selection": "bound"}],
    ids=["grid", "lattice"],
)
def test_held_out_rows_decide_whether_a_candidate_is_fitted_but_not_how(settings, fitted):
    X, y = rings(2600)
    CertifiedClassifier(**settings).fit(X, y)
    first, held_out = dict(fitted), split_rows(len(y), 0.2, 0)[1]
    fitted.clear()
    X[held_out], y[held_out] = X[held_out] * 0.8, X[held_out, 0] > 0
    CertifiedClassifier(**settings).fit(X, y)
    assert first.keys() != fitted.keys()
    for index in first.keys() & fitted.keys():
        assert_array_equal(*(each[index].decision_function(X[:50]) for each in (first, fitted)))


@pytest.mark.parametrize(
    "model", [SVC(), SVC(kernel="poly", coef0=1), LogisticRegression(solver="irls")], ids=repr
)
def test_a_warm_start_reaches_the_same_model(model, fitted):
    X, y = rings(2600)
    y[X[:, 0] > 1] = 2
    model = clone(model).set_params(tol=1e-6)
    CertifiedClassifier(model, {"C": [0.5, 1, 2]}).fit(X, y)
    training = split_rows(len(y), 0.2, 0)[0]
    steps = []
    for index in (0, 2):
        cold = clone(fitted[index]).fit(X[training], y[training])
        assert_allclose(fitted[index].decision_function(X), cold.decision_function(X), atol=1e-3)
        steps.append(fitted[index].n_iter_.sum() - cold.n_iter_.sum())
    assert any(steps)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_kernels_of_any_width_read_one_table_of_distances(form, monkeypatch):
    rng, made = np.random.default_rng(0), []
    X, y = form(rng.normal(5, 1, size=(300, 120))), rng.integers(3, size=300)
    monkeypatch.setattr(warm_starts, "Distances", lambda X: made.append(1) or Distances(X))
    models = [SVC(gamma=gamma, tol=1e-8) for gamma in (1e-4, 1e-3, 1e-2, 1e6)]
    shared = warm_starts.WarmStartPath(X, y, models)
    for model in models:
        shared.fit(model, None, {})
        alone = clone(model).fit(X, y)
        assert_allclose(model.decision_function(X), alone.decision_function(X), atol=1e-6)
    assert made == [1]


def test_a_lattice_is_climbed_far_from_its_middle():
    X = np.random.default_rng(0).uniform(size=(1500, 2))
    y = np.floor(5 * X).sum(axis=1) % 2
    model = CertifiedClassifier(family="svm", selection="bound").fit(X, y)
    assert model.best_params_["model"].C >= 100  # The climb starts from C=1, gamma=0.5.
    assert model.best_params_["model"].gamma > 1
    assert model.certificate_.bound < 0.17
    assert len(model.results_) < model.certificate_.candidates / 2
    assert sum(result["weight"] for result in model.results_) < 1


def test_the_default_search_does_not_depend_on_the_columns_units():
    X, y = rings(400)
    plain, stretched = (CertifiedClassifier().fit(rows, y) for rows in (X, X * [1e6, 1e-3] + 7))
    assert plain.certificate_.bound == stretched.certificate_.bound


@pytest.mark.parametrize("family", FAMILIES[2:])
def test_every_family_can_be_chosen_certified_and_saved(family, tmp_path):
    X = rings(300)[0]
    y = np.digitize(X[:, 0] + X[:, 1], [0])
    model = CertifiedClassifier(family=family).fit(X, y)
    assert identify(model.best_estimator_)["model"] == family
    assert model.certificate_.bound < 0.25
    save(model, tmp_path / "model.rbm")
    again = load(tmp_path / "model.rbm")
    assert again.certificate_ == model.certificate_
    assert_array_equal(again.decision_function(X), model.decision_function(X))


def test_nested_classes_and_families_meet_in_one_search():
    pipeline = make_pipeline(StandardScaler(), PolynomialBasis(), LogisticRegression())
    grid = [
        {"polynomialbasis__degree": [1, 2, 3, 6]},
        {"polynomialbasis": ["passthrough"], "logisticregression": [SVC()]},
    ]
    model = CertifiedClassifier(pipeline, grid, prior="simplest-first").fit(*rings(500, noise=0))
    line, circle = model.results_[:2]
    assert model.certificate_.bound <= circle["bound"] < 0.15 < line["bound"]
    shares = np.array([1, 1 / 2, 1 / 3, 1 / 4, 1 / 2])
    for result, weight in zip(model.results_, shares / shares.sum(), strict=True):
        k = result["errors"]
        assert result["bound"] == pytest.approx(beta.isf(0.04 * weight, k + 1, 100 - k))
        assert result["empirical_risk"] + result["confidence_term"] == pytest.approx(
            result["bound"]
        )


def test_a_prior_decides_between_candidates_that_err_alike():
    X, y = rings(300)
    model = CertifiedClassifier(SVC(), {"C": [1, 1.001]}, prior=[1, 3]).fit(X, y)
    assert (model.best_params_, model.certificate_.weight) == ({"C": 1.001}, 0.75)


@given(st.lists(st.floats(0.01, 100), min_size=6, max_size=6))
def test_every_warm_start_leads_back_to_a_cold_one(prior):
    plan = Plan(SVC(), {"C": [10, 1, 100], "gamma": [1, 2]}, prior)
    assert plan.weights.sum() == pytest.approx(1)
    for index in range(len(plan)):
        chain = [index]
        while (parent := plan.parent(chain[-1])) is not None:
            assert parent not in chain
            assert plan.params[parent]["gamma"] == plan.params[index]["gamma"]
            chain.append(parent)


def test_a_budget_returns_the_best_so_far_and_pays_for_every_candidate():
    X, y = rings(300)
    model = CertifiedClassifier(SVC(), GRID, budget=1e-9).fit(X, y)
    statuses = [result["status"] for result in model.results_]
    assert (statuses.count("fitted"), statuses.count("out of time")) == (1, 24)
    k = model.certificate_.errors
    assert model.certificate_.bound == pytest.approx(beta.isf(0.04 / 25, k + 1, 60 - k))


def test_a_budget_abandons_a_fit_under_way(monkeypatch):
    ticks = itertools.count()
    clock = type("Clock", (), {"monotonic": staticmethod(lambda: 1e12 + next(ticks))})
    monkeypatch.setattr(threads, "time", clock)  # Only the fits see that the time is up.
    model = CertifiedClassifier(SVC(), {"C": [1, 10]}, budget="1h").fit(*rings(300))
    assert [result["status"] for result in model.results_] == ["fitted", "out of time"]


@pytest.mark.parametrize(("text", "seconds"), [("30s", 30), ("1.5m", 90), ("2h", 7200), ("7", 7)])
def test_budgets_in_words(text, seconds):
    assert search.as_seconds(text) == seconds


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"budget": "soon"}, "budget must be a time"),
        ({"budget": 0}, "budget must be a time"),
        ({"prior": [1]}, "each of the 2 candidates"),
        ({"prior": [1, 0]}, "positive weight"),
        ({"prior": "simple"}, "simplest-first"),
        ({"family": "svm"}, "built-in candidates"),
        ({"family": "forest"}, "family must be one of"),
        ({"set_aside": 0.1}, "has no need of it"),
    ],
)
def test_bad_settings_are_named(options, cause):
    with pytest.raises(InputError, match=cause):
        CertifiedClassifier(SVC(), {"C": [1, 2]}, **options).fit(*rings(50))


@pytest.mark.parametrize(("width", "unshrunk"), [(300, False), (20, True)])
def test_lda_is_always_shrunk_on_wide_sparse_rows(width, unshrunk):
    X = sparse.random_array(
        (100, width), density=0.2, format="csr", random_state=np.random.default_rng(0)
    )
    model = CertifiedClassifier(MaxAbsScaler(), family="lda").fit(X, np.arange(100) % 2)
    tried = [result["params"]["model"].shrinkage for result in model.results_]
    assert tried == [0.5, 0.1, 0.01] + [None] * unshrunk


def test_the_fits_for_a_threshold_count_against_the_allowance(monkeypatch):
    monkeypatch.setattr(search, "_kernel_work", lambda model: 0.4 * defaults._RBF_ALLOWANCE)
    plain, priced = (
        CertifiedClassifier(family="svm", cost=cost).fit(*rings(100))
        for cost in (None, {"fn": 2, "fp": 1})
    )
    assert (len(plain.results_), len(priced.results_)) == (3, 1)
