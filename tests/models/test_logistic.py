import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from problems import blobs
from scipy import sparse
from scipy.special import logsumexp
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning
from versions import peer_from, peer_strength

from riskbound import LogisticRegression


def objective(model, X, y, weights=1.0):
    scores = X @ model.coef_.T + model.intercept_
    if scores.shape[1] == 1:
        scores = np.c_[np.zeros(len(y)), scores]
    loss = np.sum(weights * (logsumexp(scores, axis=1) - scores[np.arange(len(y)), y]))
    ridge, lasso = np.sum(model.coef_**2) / 2, np.abs(model.coef_).sum()
    return loss + (model.l1_ratio * lasso + (1 - model.l1_ratio) * ridge) / model.C


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("C", [0.05, 1, np.inf])
@pytest.mark.parametrize("fit_intercept", [True, False])
@peer_from("1.7")
def test_coefficients_match_scikit_learn(n_classes, C, fit_intercept):
    X, y = blobs(300, 5, n_classes)
    X, weights = X + 1, np.random.default_rng(0).uniform(0.1, 3, len(y))
    shared = {"fit_intercept": fit_intercept, "class_weight": "balanced"}
    ours = LogisticRegression(C=C, **shared).fit(X, y, weights)
    theirs = linear_model.LogisticRegression(
        **peer_strength(C), **shared, solver="newton-cg", tol=1e-11
    )
    theirs.fit(X, y, weights)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-7, strict=True)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-7, strict=True)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-7)
    assert ours.n_iter_.shape == theirs.n_iter_.shape


@pytest.mark.parametrize("l1_ratio", [0, 0.4, 1])
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(("n_features", "density"), [(8, 1), (1600, 0.02)])
def test_the_optimum_is_cvxpys(l1_ratio, n_classes, n_features, density):
    X, y = blobs(80, n_features, n_classes, density=density)
    X = sparse.csr_array(X) if density < 1 else X
    n_scores = 1 if n_classes == 2 else n_classes
    w, b = cp.Variable((n_features, n_scores)), cp.Variable((1, n_scores))
    scores = X @ w + np.ones((80, 1)) @ b
    scores = cp.hstack([np.zeros((80, 1)), scores]) if n_classes == 2 else scores
    loss = cp.sum(cp.log_sum_exp(scores, axis=1)) - cp.sum(
        cp.multiply(scores, np.eye(n_classes)[y])
    )
    penalty = l1_ratio * cp.sum(cp.abs(w)) + (1 - l1_ratio) * cp.sum_squares(w) / 2
    best = cp.Problem(cp.Minimize(loss + penalty / 0.7)).solve("CLARABEL", canon_backend="SCIPY")

    model = LogisticRegression(C=0.7, l1_ratio=l1_ratio).fit(X, y)
    assert objective(model, X, y) == pytest.approx(best, rel=1e-7)
    if l1_ratio:
        assert np.all(model.coef_[np.abs(w.value.T) < 1e-9] == 0)
        assert np.all(model.coef_[np.abs(w.value.T) > 1e-3] != 0)


SHAPES = {
    "sampled Hessian": (20_000, 30, 2, 1.0),
    "sampled Hessian, sparse": (20_000, 120, 2, 0.1),
    "sampled Hessian, three classes": (4000, 60, 3, 0.2),
    "pilot": (400_000, 6, 2, 1.0),
    "narrow blocks": (4000, 8, 9, 1.0),
    "wide blocks": (1500, 100, 5, 1.0),
    "wide blocks, sparse": (1500, 100, 5, 0.2),
    "diagonal, sparse": (1000, 1600, 2, 0.02),
    "diagonal, dense": (150, 1600, 2, 1.0),
}


@pytest.mark.parametrize("route", SHAPES)
@pytest.mark.parametrize("awkward", [False, True])
def test_every_route_reaches_the_optimum_of_irls(route, awkward):
    *shape, density = SHAPES[route]
    X, y = blobs(*shape, density=density, spread=3)
    if awkward:
        X[:, 0] = 1.7e9 + 1e3 * X[:, 0]  # Far from zero,
        X[:, 1] *= 1e6  # huge,
        X[:, 2] = X[:, 1] + 1e3 * X[:, 2]  # nearly a copy,
        X[:, 3] = 100 * (np.cumsum(y == 0) <= 2) * (y == 0)  # rare and telling,
        X[:, 4] = 0.1  # and constant.
    X = sparse.csr_array(X) if density < 1 else X
    fast, exact = (LogisticRegression(solver=solver).fit(X, y) for solver in ("auto", "irls"))
    assert fast.converged_
    assert objective(fast, X, y) == pytest.approx(objective(exact, X, y), rel=1e-7)
    assert_allclose(fast.predict_proba(X), exact.predict_proba(X), atol=2e-3)


@pytest.mark.parametrize("route", SHAPES)
@pytest.mark.parametrize("l1_ratio", [0, 0.5])
def test_every_route_can_be_asked_for_full_precision(route, l1_ratio):
    *shape, density = SHAPES[route]
    X, y = blobs(*shape, density=density, spread=3)
    X = sparse.csr_array(X) if density < 1 else X
    model = LogisticRegression(tol=1e-14, l1_ratio=l1_ratio).fit(X, y)
    residuals = (model.predict_proba(X) - np.eye(shape[2])[y])[:, -len(model.coef_) :]
    slopes = (X.T @ residuals).T + (1 - l1_ratio) * model.coef_
    assert_allclose(residuals.sum(axis=0), 0, atol=1e-6)
    assert_allclose((slopes + l1_ratio * np.sign(model.coef_))[model.coef_ != 0], 0, atol=1e-6)
    assert np.all(np.abs(slopes[model.coef_ == 0]) <= l1_ratio + 1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_rare_levels_under_a_faint_penalty_reach_the_optimum(seed):
    rng = np.random.default_rng(seed)
    X, y = blobs(20_000, 5, seed=seed, spread=4)
    X = np.c_[X, np.eye(60)[np.minimum(rng.geometric(0.2, len(y)), 59)]]
    fast, exact = (LogisticRegression(C=1e8, solver=name).fit(X, y) for name in ("auto", "irls"))
    assert objective(fast, X, y) == pytest.approx(objective(exact, X, y), rel=1e-7)


@given(seed=st.integers(0, 10**6), n_classes=st.integers(2, 4))
def test_an_unpenalised_fit_does_not_depend_on_units(seed, n_classes):
    X, y = blobs(200, 3, n_classes, seed=seed, spread=0.5)
    rng = np.random.default_rng(seed)
    other = (X + rng.normal(size=3) * 1e5) * 10.0 ** rng.integers(-9, 9, 3)
    fits = [LogisticRegression(C=np.inf).fit(Z, y).predict_proba(Z) for Z in (X, other)]
    assert_allclose(*fits, atol=1e-8)


@pytest.mark.parametrize("solver", ["auto", "irls", "lbfgs", "liblinear", "saga"])
def test_a_raw_timestamp_does_not_hide_the_signal(cases, solver):
    table = np.loadtxt(cases / "timestamp.csv", delimiter=",", skiprows=1)
    model = LogisticRegression(solver=solver).fit(table[:, :2], table[:, 2])
    assert model.coef_[0, 0] == pytest.approx(2.201055, abs=1e-6)
    assert model.score(table[:, :2], table[:, 2]) == 0.81


def test_log_probabilities_survive_extreme_scores():
    model = LogisticRegression(fit_intercept=False).fit([[-1], [1]], [0, 1])
    assert model.predict_log_proba(48.9 / model.coef_)[0, 0] == pytest.approx(-48.9)
    many = LogisticRegression().fit([[-1], [0], [1]], [0, 1, 2])
    assert np.isfinite(many.predict_log_proba([[1e4]])).all()


def test_an_unpenalised_fit_on_separated_data_warns():
    X, y = np.repeat([[0], [1]], [8, 4], axis=0), np.repeat([1, 0, 1], [3, 5, 4])
    with pytest.warns(ConvergenceWarning, match="separat"):
        assert not LogisticRegression(C=np.inf).fit(X, y).converged_


def test_irls_recovers_from_a_start_where_undamped_steps_diverge():
    X, y = blobs(100, 2)
    model = LogisticRegression(solver="irls", C=1e6, warm_start=True).fit(X, y)
    expected = model.coef_.copy()
    model.coef_ = -30 * expected
    assert_allclose(model.fit(X, y).coef_, expected, atol=1e-9)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_a_warm_start_at_the_optimum_stays_there(l1_ratio):
    X, y = blobs(200, 5, 3)
    model = LogisticRegression(warm_start=True, l1_ratio=l1_ratio).fit(X, y)
    first = model.coef_.copy()
    assert model.fit(X, y).n_iter_[0] == 1
    assert_allclose(model.coef_, first, atol=1e-9)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ({"penalty": None}, {"C": np.inf}),
        ({"penalty": "l1"}, {"l1_ratio": 1}),
        ({"penalty": "l2", "dual": True}, {}),
        ({"penalty": "elasticnet", "l1_ratio": 0.3}, {"l1_ratio": 0.3}),
    ],
)
def test_the_older_penalty_argument_is_accepted(old, new):
    X, y = blobs(100, 4)
    assert_array_equal(*(LogisticRegression(**each).fit(X, y).coef_ for each in (old, new)))


def test_a_price_that_no_penalty_leaves_unused_is_reported():
    with pytest.warns(UserWarning, match="Setting penalty=None will ignore the C of 4"):
        LogisticRegression(penalty=None, C=4).fit(*blobs(60, 2))
