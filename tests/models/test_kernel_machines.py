"""SVR, NuSVR, OneClassSVM and NuSVC, against LIBSVM, CVXPY and their definitions."""

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import svm
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.utils.estimator_checks import parametrize_with_checks

import riskbound
from riskbound import SVC, SVR, InputError, NuSVC, NuSVR, OneClassSVM

KINDS = [SVR, NuSVR, OneClassSVM, NuSVC]
each_kind = pytest.mark.parametrize("kind", KINDS)


def problem(kind, n_rows, n_classes=2, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 3))
    y = 5 + np.sin(2 * X[:, 0]) + X[:, 1] + 0.2 * rng.normal(size=n_rows)
    if kind is NuSVC:
        y = y.argsort().argsort() * n_classes // n_rows
    return X, y, rng.uniform(0.5, 2, n_rows)


def scores(model, X):
    return getattr(model, "decision_function", model.predict)(X)


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")
@parametrize_with_checks([*(kind() for kind in KINDS), SVR(kernel="precomputed")])
def test_scikit_learns_checks(estimator, check):
    if isinstance(estimator, NuSVC) and "weight_equivalence" in repr(check):
        estimator = NuSVC(nu=0.3)  # The default is infeasible on that check's data.
    check(estimator)


@each_kind
@pytest.mark.parametrize(
    ("kernel", "n_rows"), [("rbf", 60), ("linear", 300), ("poly", 700), ("rbf", 3000)]
)
def test_the_model_is_libsvms(kind, kernel, n_rows):
    X, y, weights = problem(kind, n_rows)
    X += kind is OneClassSVM  # Around the origin, the linear kernel has no region to find.
    settings = {"kernel": kernel, "gamma": 0.3, "degree": 2, "coef0": 1.0, "tol": 1e-6}
    ours = kind(**settings).fit(X, y, weights)
    theirs = getattr(svm, kind.__name__)(**settings).fit(X, y, weights)
    assert ours.converged_
    assert_allclose(scores(ours, X), scores(theirs, X), atol=1e-3, rtol=1e-4)
    for name in ("intercept_", "n_support_", "n_iter_", "shape_fit_"):
        assert np.shape(getattr(ours, name)) == np.shape(getattr(theirs, name))
    assert_array_equal(ours.support_vectors_, X[ours.support_])
    if kernel == "linear":
        assert_allclose(ours.coef_, theirs.coef_, atol=1e-3)


@pytest.mark.parametrize("n_rows", [150, 1500])
def test_nu_svc_of_many_classes(n_rows):
    X, y, weights = problem(NuSVC, n_rows, 3)
    settings = {"nu": 0.4, "gamma": 0.3, "tol": 1e-6, "decision_function_shape": "ovo"}
    ours, theirs = (kind(**settings).fit(X, y, weights) for kind in (NuSVC, svm.NuSVC))
    assert_allclose(scores(ours, X), scores(theirs, X), atol=1e-3)


@pytest.mark.parametrize("n_rows", [100, 1600])
def test_nu_svc_is_svc_at_some_c_with_its_probabilities(n_rows):
    X, y, _ = problem(NuSVC, n_rows)
    by_nu = NuSVC(nu=0.3, probability=True, tol=1e-7).fit(X, y)
    C = np.abs(by_nu.dual_coef_).max()
    by_c = SVC(C=C, probability=True, tol=1e-7).fit(X, y)
    assert np.abs(by_nu.dual_coef_).sum() == pytest.approx(0.3 * n_rows * C)
    assert_allclose(by_nu.predict_proba(X), by_c.predict_proba(X), atol=1e-5)
    assert by_nu.margin_ == pytest.approx(by_c.margin_, rel=1e-5)
    for model in (by_nu, by_c):
        model.set_params(class_weight={0: 0.2, 1: 3}, probability=False).fit(X, y)
    assert_allclose(scores(by_nu, X), scores(by_c, X), atol=1e-5)


@given(
    seed=st.integers(0, 10**6),
    n_rows=st.integers(2, 25),
    nu=st.sampled_from([0.05, 0.5, 0.8, 0.95, 1.0]),
    C=st.sampled_from([0.05, 1.0, 30.0]),
)
def test_nu_svr_reaches_cvxpys_optimum(seed, n_rows, nu, C):
    X, y, weights = problem(NuSVR, n_rows, seed=seed)
    model = NuSVR(nu=nu, C=C, gamma=0.3).fit(X, y, weights)
    K, beta = rbf_kernel(X, gamma=0.3), cp.Variable(n_rows)
    limits = [
        cp.sum(beta) == 0,
        cp.abs(beta) <= C * weights,
        cp.norm1(beta) <= nu * C * weights.sum(),
    ]
    dual = cp.Problem(cp.Maximize(y @ beta - cp.quad_form(beta, cp.psd_wrap(K)) / 2), limits)
    best = dual.solve(solver="CLARABEL")
    beta.value = np.bincount(model.support_, model.dual_coef_[0], n_rows)
    losses = np.maximum(np.abs(y - model.predict(X)) - model.epsilon_, 0) + nu * model.epsilon_
    assert max(np.max(limit.violation()) for limit in limits) < 1e-9
    assert dual.objective.value == pytest.approx(best, rel=1e-6, abs=1e-7)
    primal = beta.value @ K @ beta.value / 2 + C * weights @ losses
    assert primal == pytest.approx(best, rel=1e-6, abs=1e-7)


@pytest.mark.parametrize("epsilon", [0.0, 0.2])
def test_a_large_svr_meets_its_optimality_conditions(epsilon):
    X, y, _ = problem(SVR, 9000)
    model = SVR(C=3, epsilon=epsilon).fit(X, y)
    beta, residuals = np.bincount(model.support_, model.dual_coef_[0], 9000), y - model.predict(X)
    rising = (residuals - np.where(beta >= 0, epsilon, -epsilon))[beta < 3]
    falling = (residuals - np.where(beta > 0, epsilon, -epsilon))[beta > -3]
    assert rising.max() - falling.min() <= 1e-3
    assert abs(beta.sum()) < 1e-9


@pytest.mark.parametrize("scale", [1e-30, 1e-4, 1e5, 1e30])
@pytest.mark.parametrize("n_rows", [60, 1500])
def test_targets_and_weights_of_any_size(n_rows, scale):
    X, y, weights = problem(SVR, n_rows)
    model = SVR(C=scale, epsilon=0.1 * scale).fit(X, scale * (y + 1e6))
    assert_allclose(model.predict(X) / scale - 1e6, SVR().fit(X, y).predict(X), atol=5e-3)
    plain, scaled = (OneClassSVM().fit(X, None, each * weights) for each in (1, scale))
    assert_allclose(scores(scaled, X) / scale, scores(plain, X), atol=1e-3 * n_rows)


@given(seed=st.integers(0, 10**6), n_rows=st.integers(1, 80), nu=st.floats(0.01, 1))
def test_nu_lies_between_the_outliers_and_the_support_vectors(seed, n_rows, nu):
    X, _, weights = problem(OneClassSVM, n_rows, seed=seed)
    model = OneClassSVM(nu=nu).fit(X, sample_weight=weights)
    shares = weights / weights.sum()
    assert shares[model.predict(X) < 0].sum() <= nu + 1e-12
    assert shares[model.support_].sum() >= nu - 1e-12
    assert_allclose(model.score_samples(X) - model.offset_, model.decision_function(X), atol=1e-12)


@each_kind
def test_every_way_to_give_the_kernel_and_the_rows(kind):
    X, y, weights = problem(kind, 120)
    weights[::7], K = 0, rbf_kernel(X, gamma=0.3)
    expected = scores(kind(gamma=0.3).fit(*(each[weights > 0] for each in (X, y, weights))), X)
    for model, rows in [
        (kind(gamma=0.3), sparse.csr_matrix(X)),
        (kind(kernel="precomputed"), K),
        (kind(kernel=lambda a, b: rbf_kernel(a, b, gamma=0.3)), X),
    ]:
        assert_allclose(scores(model.fit(rows, y, weights), rows), expected, atol=1e-7)
        assert weights[model.support_].all()


@each_kind
def test_a_fit_that_is_cut_short_says_so_and_threads_change_nothing(kind):
    X, y, _ = problem(kind, 2600)
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        assert kind(max_iter=3).fit(X, y).fit_status_ == 1
    assert_array_equal(*(kind(n_jobs=count).fit(X, y).dual_coef_ for count in (1, 2)))


@each_kind
def test_a_model_file_gives_the_same_scores(kind, tmp_path):
    X, y, _ = problem(kind, 80)
    model = kind().fit(X, y)
    riskbound.save(model, tmp_path / "model.rbm")
    assert_array_equal(scores(riskbound.load(tmp_path / "model.rbm"), X), scores(model, X))


@pytest.mark.parametrize("kind", [SVC, SVR, NuSVC])
def test_a_loose_tolerance_saves_steps_on_a_small_problem(kind):
    X, y, _ = problem(SVR if kind is SVR else NuSVC, 200)
    rough, exact = (kind(tol=tol).fit(X, y) for tol in (0.3, 1e-3))
    assert exact.optimality_ < 1e-9 < rough.optimality_ <= 0.3
    assert rough.n_iter_ < exact.n_iter_


@pytest.mark.parametrize("kind", [SVR, NuSVR])
def test_linear_regression_on_columns_far_from_zero(kind, tmp_path):
    X, y, _ = problem(kind, 100)
    riskbound.save(kind(kernel="linear").fit(X + 1e9, y), tmp_path / "model.rbm")
    expected = kind(kernel="linear").fit(X, y).predict(X)
    model = riskbound.load(tmp_path / "model.rbm")
    for each in (model, riskbound.to_sklearn(model)):
        assert_allclose(each.predict(X + 1e9), expected, atol=1e-4)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_linear_nu_classifier_on_columns_far_from_zero(n_classes):
    X = problem(SVR, 121)[0]
    y = np.digitize(X[:, 0], np.quantile(X[:, 0], np.arange(1, n_classes) / n_classes))
    model = NuSVC(kernel="linear", nu=0.43, decision_function_shape="ovo")
    expected = model.fit(X, y).decision_function(X)
    assert_allclose(model.fit(X + 1e9, y).decision_function(X + 1e9), expected, atol=1e-4)


def test_an_infeasible_nu_is_refused_with_the_largest_that_would_do():
    X, y = problem(SVR, 100)[0], np.repeat(["a", "b", "c"], [45, 45, 10])
    with pytest.raises(InputError, match=r"infeasible.*'a' and 'c' allow at most 0\.363636"):
        NuSVC(nu=0.4).fit(X, y)
    assert NuSVC(nu=20 / 55, gamma=5.0).fit(X, y).converged_
    assert NuSVC(nu=0.9).fit(X, y, np.where(y == "c", 4.5, 1)).converged_


@pytest.mark.parametrize("n_rows", [100, 2000])
def test_a_nu_that_leaves_no_margin_is_no_silent_answer(n_rows):
    X = problem(SVR, n_rows)[0]
    with pytest.warns(ConvergenceWarning, match="Raise nu"):
        model = NuSVC(nu=0.1, kernel="linear").fit(X, np.arange(n_rows) % 2)
    assert not model.converged_
    assert np.abs(scores(model, X)).max() < 1e-6


def test_an_infinite_c_interpolates_or_is_refused():
    X, y, _ = problem(SVR, 40)
    assert np.abs(SVR(C=np.inf).fit(X, y).predict(X) - y).max() == pytest.approx(0.1)
    assert_allclose(NuSVR(C=np.inf).fit(X, y).predict(X), y, atol=1e-6)
    with pytest.raises(InputError, match="finite C"):
        SVR(C=np.inf, kernel="linear").fit(X, y)


@pytest.mark.parametrize("model", [SVR(), NuSVR(), SVR(epsilon=0, kernel="linear")], ids=repr)
def test_constant_targets(model):
    X = problem(SVR, 30)[0]
    assert_allclose(model.fit(X, np.full(30, 7.0)).predict(X), 7, atol=1e-9)


@pytest.mark.parametrize("kind", [SVR, NuSVR, NuSVC])
@pytest.mark.parametrize("offset", [1e6, 1e8])
def test_a_linear_machine_ignores_the_offset_of_a_sparse_column(kind, offset):
    X, y, _ = problem(kind, 150)
    X[:, 1:][np.abs(X[:, 1:]) < 0.5] = 0
    far = sparse.csr_array(X + offset * (np.arange(X.shape[1]) == 0))
    expected = scores(kind(kernel="linear", tol=1e-6).fit(X, y), X)
    assert_allclose(scores(kind(kernel="linear", tol=1e-6).fit(far, y), far), expected, atol=1e-4)
