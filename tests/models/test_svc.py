from dataclasses import replace
from unittest import mock

import cvxpy as cp
import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from problems import blobs, dense, gram, kkt_violation
from scipy import sparse
from sklearn import svm
from sklearn.datasets import load_breast_cancer, load_svmlight_file, make_blobs
from sklearn.exceptions import NotFittedError
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import MinMaxScaler, scale

from riskbound import SVC, LogisticRegression
from riskbound.models.binary_problems import BinaryProblem

BATCH_LIMIT = "riskbound.solvers.smo.routes.BATCH_CLASS_ROWS"
KERNELS = [
    {"kernel": "linear"},
    {"kernel": "rbf"},
    {"kernel": "rbf", "gamma": "auto", "C": 30},
    {"kernel": "poly", "degree": 3, "coef0": 1},
    {"kernel": "sigmoid", "gamma": 0.005, "coef0": -0.2},
]


@pytest.fixture(params=["batched", "pair by pair"])
def either_route(request, monkeypatch):
    monkeypatch.setattr(BATCH_LIMIT, 1000 * (request.param == "batched"))


@pytest.mark.parametrize("arguments", KERNELS, ids=repr)
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("form", [np.array, sparse.csr_matrix])
@pytest.mark.usefixtures("either_route")
def test_every_attribute_matches_scikit_learn(arguments, n_classes, form):
    X, y = blobs(600, 20, n_classes, spread=4, density=1 if form is np.array else 0.25)
    X, new = form(X[:500]), form(X[500:])
    shared = {"tol": 1e-8, "class_weight": {1: 2.0}, **arguments}
    ours, theirs = SVC(**shared).fit(X, y[:500]), svm.SVC(**shared, break_ties=True).fit(X, y[:500])
    names = ["support_", "n_support_", "support_vectors_", "dual_coef_", "intercept_"]
    for name in [*names, "class_weight_", "shape_fit_"] + ["coef_"] * (ours.kernel == "linear"):
        mine, expected = getattr(ours, name), getattr(theirs, name)
        assert sparse.issparse(mine) == sparse.issparse(expected)
        assert_allclose(dense(mine), dense(expected), atol=2e-3 * ours.C, strict=True, err_msg=name)
    assert ours.n_iter_.shape == theirs.n_iter_.shape
    assert_array_equal(ours.predict(new), theirs.predict(new))
    for shape in ("ovr", "ovo"):
        ours.decision_function_shape = theirs.decision_function_shape = shape
        assert_allclose(ours.decision_function(new), theirs.decision_function(new), atol=1e-4)


@pytest.mark.parametrize("arguments", KERNELS[:4], ids=repr)
@pytest.mark.usefixtures("either_route")
def test_the_dual_optimum_is_cvxpys(arguments):
    X, y = blobs(120, 4, spread=2)
    weights, signs = np.random.default_rng(1).uniform(0.2, 2, len(y)), 2 * y - 1
    model = SVC(**arguments).fit(X, y, sample_weight=weights)
    K, alpha = gram(model, X), cp.Variable(len(y))
    square = cp.quad_form(cp.multiply(alpha, signs), cp.psd_wrap(K))
    limits = [alpha >= 0, alpha <= model.C * weights, alpha @ signs == 0]
    best = cp.Problem(cp.Maximize(cp.sum(alpha) - square / 2), limits).solve(solver="CLARABEL")

    beta = model.dual_coef_[0]
    norm = np.sqrt(beta @ K[np.ix_(model.support_, model.support_)] @ beta)
    assert np.abs(beta).sum() - norm**2 / 2 == pytest.approx(best, rel=1e-7)
    assert model.margin_ == pytest.approx(1 / norm)
    assert model.duality_gap_ == pytest.approx(0, abs=1e-7)


def test_the_duality_gap_is_primal_less_dual():
    X, y = blobs(1500, 5, spread=2)
    model = SVC(C=3, tol=0.1).fit(X, y)
    beta = model.dual_coef_[0]
    square = beta @ gram(model, model.support_vectors_) @ beta
    hinge = np.maximum(0, 1 - (2 * y - 1) * model.decision_function(X)).sum()
    assert model.duality_gap_ == pytest.approx(square + 3 * hinge - np.abs(beta).sum(), rel=1e-3)


@given(
    seed=st.integers(0, 10**6),
    shape=st.tuples(st.integers(8, 900), st.sampled_from([1, 3, 17, 110]), st.integers(2, 3)),
    kernel=st.sampled_from(["linear", "poly", "rbf", "sigmoid"]),
    C=st.sampled_from([0.01, 1, 100]),
    tol=st.sampled_from([1e-3, 1e-7]),
    density=st.sampled_from([0.1, 1]),
)
@pytest.mark.parametrize("batched_rows", [0, 1000])
def test_every_row_meets_the_tolerance_in_float64(
    batched_rows, seed, shape, kernel, C, tol, density
):
    X, y = blobs(*shape, seed=seed, spread=2, density=density)
    weights = np.random.default_rng(seed).uniform(0.5, 2, len(y))
    with mock.patch(BATCH_LIMIT, batched_rows):
        model = SVC(kernel=kernel, C=C, tol=tol).fit(X, y, sample_weight=weights)
    violation = kkt_violation(model, X, y, weights)
    assert model.converged_
    assert violation <= tol * 1.01
    assert model.optimality_ == pytest.approx(violation, abs=1e-8)


@pytest.mark.parametrize(
    ("arguments", "stretch", "shift"),
    [
        ({"C": 1e6}, 1, 0),
        ({"C": 1e4, "kernel": "linear"}, 1, 0),
        ({"tol": 1e-10}, 1, 0),
        ({"kernel": "poly", "gamma": 1, "coef0": 1}, 10, 0),
        ({"gamma": 0.5}, 300, 0),
        ({"gamma": 0.3}, 1, 100),
        ({}, 1e-30, 0),
        ({}, 1e30, 0),
    ],
    ids=repr,
)
@pytest.mark.usefixtures("either_route")
def test_converges_where_float32_is_not_enough(arguments, stretch, shift):
    X, y = blobs(700, 3, spread=2)
    X = X * stretch + shift
    model = SVC(**arguments).fit(X, y)
    assert model.converged_
    assert kkt_violation(model, X, y) <= model.tol * 1.01


@pytest.mark.parametrize("density", [0.1, 1])
@pytest.mark.usefixtures("either_route")
def test_a_huge_offset_does_not_change_an_rbf_model(density):
    X, y = blobs(400, 20, density=density)
    X[:, 0] = np.round(np.random.default_rng(0).normal(size=400) * 1024) / 1024
    far = X + 1.7e9 * np.eye(20)[0]
    expected = SVC(gamma=0.1, tol=1e-7).fit(X, y).decision_function(X)
    assert_allclose(
        SVC(gamma=0.1, tol=1e-7).fit(far, y).decision_function(far), expected, atol=1e-5
    )


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.usefixtures("either_route")
def test_far_apart_clusters_keep_their_detail(form):
    X, y = blobs(600, 2, spread=3)
    X[:, 0] = np.round(X[:, 0] * 1024) / 1024
    near, far = (form(X + np.outer(np.arange(600) % 3, [apart, 0])) for apart in (64, 2.0**32))
    fits = [SVC(gamma=0.5, tol=1e-8).fit(Z, y).decision_function(Z) for Z in (near, far)]
    assert_allclose(*fits, atol=1e-6)


def test_scikit_learns_own_parameters_are_accepted():
    model = SVC(**svm.SVC().get_params()).fit(*blobs(30, 2))
    assert model.converged_
    assert not hasattr(model, "predict_proba")


@pytest.mark.parametrize("megabytes", [0.001, 0.3, 2, 1000])
def test_any_size_of_cache_reaches_the_optimum(megabytes):
    X, y = blobs(1500, 120, spread=3)
    assert kkt_violation(SVC(cache_size=megabytes).fit(X, y), X, y) <= 1e-3


@pytest.mark.usefixtures("either_route")
def test_precomputed_and_callable_kernels_give_the_built_in_model():
    X, y = blobs(700, 5, 3, spread=3)
    weights, new = np.arange(700) % 3, X[:50] + 0.1
    expected = SVC(gamma=0.2, tol=1e-8).fit(X, y, weights)
    given_matrix = SVC(kernel="precomputed", tol=1e-8).fit(rbf_kernel(X, gamma=0.2), y, weights)
    function = SVC(kernel=rbf_kernel, tol=1e-8).fit(X, y, weights)
    assert_array_equal(given_matrix.support_, expected.support_)
    decisions = expected.decision_function(new)
    assert_allclose(given_matrix.decision_function(rbf_kernel(new, X)), decisions, atol=1e-6)
    assert_allclose(function.decision_function(new), decisions, atol=1e-6)


def test_a_callable_kernel_may_take_strings():
    def shared_letters(left, right):
        return [[len(set(a) & set(b)) for b in right] for a in left]

    model = SVC(kernel=shared_letters).fit(["abc", "abd", "xyz", "xyw"], [0, 0, 1, 1])
    assert list(model.predict(["cab", "zx"])) == [0, 1]


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        ("precomputed", "not symmetric"),
        (lambda a, b: a[:, :2], "returned shape"),
        (lambda a, b: np.nan * a @ b.T, "NaN"),
    ],
)
def test_what_is_no_kernel_is_refused(kernel, message):
    with pytest.raises(ValueError, match=message):
        SVC(kernel=kernel).fit(*blobs(10, 10))


def test_the_hard_margin_in_closed_form():
    X = [[0, 0], [0, 1], [-3, 0], [4, 0], [4, 1], [9, 5]]
    model = SVC(kernel="linear", C=np.inf).fit(X, [0, 0, 0, 1, 1, 1])
    assert_allclose(model.coef_, [[0.5, 0]], atol=1e-10)
    assert_allclose([model.intercept_[0], model.margin_, model.duality_gap_], [-1, 2, 0], atol=1e-9)


def test_a_thin_hard_margin_is_cvxpys():
    X, y = load_breast_cancer(return_X_y=True)
    X, w, b = scale(X), cp.Variable(30), cp.Variable()
    problem = cp.Problem(cp.Minimize(cp.norm(w)), [cp.multiply(2 * y - 1, X @ w + b) >= 1])
    model = SVC(kernel="linear", C=np.inf).fit(X, y)
    assert model.margin_ == pytest.approx(1 / problem.solve(solver="CLARABEL"), rel=1e-3)
    assert model.score(X, y) == 1


@pytest.mark.parametrize("n_rows", [10, 3000])
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
def test_a_hard_margin_that_does_not_exist_is_an_error(n_rows, kernel):
    X, y = blobs(n_rows, 2, spread=3)
    X, y = np.r_[X, X[:1]], np.array(["cat", "dog"])[np.r_[y, 1 - y[0]]]
    with pytest.raises(ValueError, match=r"'cat' and 'dog' cannot be separated.*finite C"):
        SVC(kernel=kernel, C=np.inf).fit(X, y)


def test_an_outlier_of_weight_zero_does_not_spoil_gamma():
    X, y = blobs(60, 3)
    spoilt = SVC().fit(np.r_[X, [[1e6] * 3]], np.r_[y, 0], sample_weight=np.r_[np.ones(60), 0])
    assert_array_equal(spoilt.decision_function(X), SVC().fit(X, y).decision_function(X))


def test_tied_votes_go_to_the_higher_score():
    X, y = blobs(200, 2, 5, spread=0.5)
    new = blobs(3000, 2, seed=1)[0]
    model = SVC().fit(X, y)
    decisions = model.decision_function(new)
    wins = np.sort(np.round(decisions), axis=1)
    assert np.any(wins[:, -1] == wins[:, -2])
    assert_array_equal(model.predict(new), decisions.argmax(axis=1))


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("n_classes", [2, 4])
def test_probabilities_are_near_libsvms(n_classes):
    if "probability" not in svm.SVC().get_params():
        pytest.skip("This scikit-learn has no Platt scaling")
    X, y = blobs(1600, 4, n_classes, spread=2.5)
    ours, theirs = (kind(probability=True, random_state=0).fit(X, y) for kind in (SVC, svm.SVC))
    assert np.abs(ours.predict_proba(X) - theirs.predict_proba(X)).mean() < 0.01
    assert_allclose(ours.probA_, theirs.probA_, rtol=0.15)
    assert_allclose(ours.probB_, theirs.probB_, atol=0.15)


def test_probabilities_must_be_asked_for_before_fitting():
    model = SVC().fit(*blobs(20, 2))
    assert not hasattr(model, "predict_proba")
    assert not hasattr(model.set_params(probability=True), "predict_proba")


def test_labels_are_the_likeliest_class_on_vehicle(data):
    table = pl.read_csv(data / "tables/vehicle.csv")
    X, y = scale(table.drop("Class").to_numpy()), table["Class"].to_numpy()
    model = SVC(probability=True).fit(X, y)
    assert_array_equal(model.predict(X), model.classes_[model.predict_proba(X).argmax(axis=1)])


@pytest.mark.parametrize(
    ("scaled", "C", "gamma", "correct"),
    [(False, 1, 0.25, 2677), (True, 1, 0.25, 3846), (True, 2, 2, 3875)],
)
def test_the_published_svmguide1_counts(data, scaled, C, gamma, correct):
    (X, y), (new, truth) = (
        load_svmlight_file(data / "svmlight" / name) for name in ("svmguide1", "svmguide1.t")
    )
    if scaled:
        scaler = MinMaxScaler((-1, 1)).fit(X.toarray())
        X, new = scaler.transform(X.toarray()), scaler.transform(new.toarray())
    assert abs(np.sum(SVC(C=C, gamma=gamma).fit(X, y).predict(new) == truth) - correct) <= 2


def test_a_start_that_is_already_optimal_ends_at_once(monkeypatch):
    """Some of Platt's folds hold out no support vector, and these kernel values are in millions."""
    X, y = make_blobs(100, centers=10, random_state=0)
    steps, solve = [], BinaryProblem.solve

    def counted(problem, start):
        solution = solve(replace(problem, limits=problem.limits._replace(max_steps=20_000)), start)
        steps.append(solution.iterations)
        return solution

    monkeypatch.setattr(BinaryProblem, "solve", counted)
    monkeypatch.setattr(BATCH_LIMIT, 0)
    SVC(kernel="poly", gamma=1, probability=True, random_state=0).fit(X[:80], y[:80])
    assert max(steps) < 20_000


def test_the_linear_weights_cannot_be_edited_apart_from_the_multipliers():
    model = SVC(kernel="linear").fit(*blobs(30, 2))
    with pytest.raises(ValueError, match="read-only"):
        model.coef_[0, 0] = 0


@pytest.mark.parametrize("C", [1e-4, 1, 100])
def test_with_nothing_to_go_by_the_larger_class_sits_on_its_margin(C):
    X, y = np.ones((63, 2)), np.arange(63) % 2
    assert_allclose(SVC(kernel="linear", C=C).fit(X, y).decision_function(X), -1)


def test_a_refit_that_fails_leaves_no_model():
    X, y = blobs(200, 2)
    model = SVC().fit(X, y)
    with pytest.raises(ValueError, match="two classes"):
        model.fit(np.c_[X, X], 0 * y)
    with pytest.raises(NotFittedError):
        model.predict(np.c_[X, X])


def test_a_problem_that_is_mostly_free_meets_the_tolerance():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(6500, 14)), rng.integers(2, size=6500)
    model = SVC(C=1000, gamma=0.15).fit(X, y)
    assert np.count_nonzero(np.abs(model.dual_coef_) < 1000) > 5000
    assert kkt_violation(model, X, y) <= model.tol


@pytest.mark.parametrize(
    "model", [SVC(max_iter=0, probability=True), LogisticRegression()], ids=repr
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_labels_follow_probabilities_that_rounding_would_tie(model):
    for seed in range(6):
        X, y = np.random.default_rng(seed).normal(size=(150, 3)).repeat(2, 0), np.arange(300) % 2
        assert_array_equal(model.fit(X, y).predict_proba(X).argmax(axis=1), model.predict(X))
