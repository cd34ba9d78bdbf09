import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from problems import blobs, dense
from scipy import sparse
from sklearn import svm
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer

from riskbound import SVC, LinearSVC, certify, load, save
from riskbound.design.design import Design
from riskbound.objectives.hinges import Hinge
from riskbound.solvers.linear_svm.interior import interior_point

HINGE, SQUARED, LASSO = LinearSVC(loss="hinge"), LinearSVC(), LinearSVC("l1")
each_objective = pytest.mark.parametrize("model", [HINGE, SQUARED, LASSO], ids=repr)
both_routes = pytest.mark.parametrize("model", [HINGE, SVC(kernel="linear")], ids=repr)


def fitted(model, X, y, weights=None, **arguments):
    return clone(model).set_params(**arguments).fit(X, y, weights)


def power_of(model):
    return 1 if getattr(model, "loss", "hinge") == "hinge" else 2


def objective(model, X, y, weights=1.0):
    w = dense(model.coef_)[0]
    shortfalls = np.maximum(0, 1 - (2 * y - 1) * (X @ w + model.intercept_[0]))
    penalty = np.abs(w).sum() if getattr(model, "penalty", "l2") == "l1" else w @ w / 2
    return penalty + model.C * np.sum(weights * shortfalls ** power_of(model))


def cvxpy_optimum(model, X, y, weights=1.0):
    """Found on standardised columns, since CVXPY fails on raw ones too."""
    free = getattr(model, "fit_intercept", True)
    centre = free * X.mean(axis=0) * (not sparse.issparse(X))
    X = dense(X)
    scale = np.where(X.std(axis=0) > 0, X.std(axis=0), 1)
    theta, bias = cp.Variable(X.shape[1]), cp.Variable() if free else 0
    scores = sparse.csr_array((X - centre) / scale) @ theta + bias
    shortfalls = cp.pos(1 - cp.multiply(2 * y - 1, scores))
    loss = cp.sum(cp.multiply(weights, shortfalls ** power_of(model)))
    lasso = getattr(model, "penalty", "l2") == "l1"
    penalty = cp.norm1(theta / scale) if lasso else cp.sum_squares(theta / scale) / 2
    return cp.Problem(cp.Minimize(penalty + model.C * loss)).solve(solver="CLARABEL")


def dual_objective(model):
    """A floor under the hinge's objective, once the multipliers are seen to be feasible."""
    beta = dense(model.dual_coef_)[0]
    assert np.abs(beta).max() <= model.C
    assert abs(beta.sum()) <= 1e-9 * np.abs(beta).sum()
    centred = dense(model.support_vectors_) - dense(model.support_vectors_[:1])
    return np.abs(beta).sum() - np.sum((beta @ centred) ** 2) / 2


def raw(X, seed=0):
    """Columns in very different units, far from 0."""
    rng = np.random.default_rng(seed)
    return (X + rng.uniform(0, 100, X.shape[1])) * 10 ** rng.uniform(-2, 4, X.shape[1])


@each_objective
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(("shape", "density"), [((90, 5), 1), ((40, 70), 0.3)], ids=repr)
def test_a_small_problem_has_cvxpys_optimum(model, intercept, shape, density):
    X, y = blobs(*shape, spread=2, density=density)
    X, weights = sparse.csr_array(X) if density < 1 else X, np.linspace(0.2, 3, len(y))
    model = fitted(model, X, y, weights, C=0.7, fit_intercept=intercept)
    best = cvxpy_optimum(model, X, y, weights)
    assert objective(model, X, y, weights) == pytest.approx(best, rel=1e-7)
    assert model.duality_gap_ == pytest.approx(0, abs=1e-7)
    assert intercept or model.intercept_ == [0]


@each_objective
@pytest.mark.parametrize("kind", ["tall", "raw", "wide"])
def test_the_gap_bounds_the_distance_from_cvxpys_optimum(model, kind):
    X, y = blobs(400, 900, spread=8, density=0.02) if kind == "wide" else blobs(1500, 14, spread=2)
    X = sparse.csr_array(X) if kind == "wide" else raw(X) if kind == "raw" else X
    model = fitted(model, X, y)
    value, best = objective(model, X, y), cvxpy_optimum(model, X, y)
    assert -1e-7 * best <= value - best <= model.duality_gap_ + 1e-7 * best
    assert model.optimality_ == pytest.approx(model.duality_gap_ / value)
    assert model.optimality_ <= 1e-4


@both_routes
def test_unscaled_age_and_income_reach_the_optimum_at_once(model, cases):
    table = np.loadtxt(cases / "age_income.csv", delimiter=",", skiprows=1)
    X, y = table[:, :2], table[:, 2]
    model = fitted(model, X, y)
    assert objective(model, X, y) == pytest.approx(27.10603, abs=5e-6)
    assert model.converged_
    assert model.n_iter_ < 60


@pytest.mark.parametrize("model", [HINGE, SQUARED, LASSO, SVC(kernel="linear")], ids=repr)
def test_a_column_of_timestamps_does_no_harm(model, cases):
    table = np.genfromtxt(cases / "timestamp.csv", delimiter=",", skip_header=1)
    X, y = table[:, :-1], table[:, -1]
    model = fitted(model, X, y)
    assert objective(model, X, y) == pytest.approx(cvxpy_optimum(model, X, y), rel=1e-6)


@each_objective
@given(seed=st.integers(0, 10**6), shift=st.sampled_from([1e2, 1e5, 1e8]))
def test_a_shift_of_the_columns_moves_only_the_intercept(model, seed, shift):
    X, y = blobs(60, 3, seed=seed, spread=2)
    X = np.round(X * 1024) / 1024
    assert_allclose(fitted(model, X + shift, y).coef_, fitted(model, X, y).coef_, atol=1e-6)


@both_routes
@given(
    seed=st.integers(0, 10**6),
    shape=st.tuples(st.integers(6, 900), st.sampled_from([1, 4, 30, 300])),
    C=st.sampled_from([0.01, 1, 100]),
)
def test_w_is_a_balanced_sum_of_the_support_vectors(model, seed, shape, C):
    X, y = blobs(*shape, seed=seed, spread=3)
    model = fitted(model, X, y, C=C, tol=1e-8)
    beta, value = model.dual_coef_[0], objective(model, X, y)
    assert_array_equal(np.sign(beta), 2 * y[model.support_] - 1)
    assert_allclose(beta @ X[model.support_], model.coef_[0], atol=2e-4 * np.sqrt(value))
    assert value - dual_objective(model) == pytest.approx(model.duality_gap_, abs=1e-8 * value)
    assert model.margin_ * np.linalg.norm(model.coef_) == pytest.approx(1) or not model.coef_.any()


@both_routes
@given(seed=st.integers(0, 10**6), C=st.sampled_from([1, 30]))
def test_deleting_rows_that_are_not_support_vectors_changes_nothing(model, seed, C):
    X, y = blobs(120, 4, seed=seed)
    X[:, 0] += 3 * y
    whole = fitted(model, X, y, C=C)
    part = fitted(model, X[whole.support_], y[whole.support_], C=C)
    assert len(whole.support_) < len(y)
    assert_allclose(part.coef_, whole.coef_, atol=1e-7)
    assert_allclose(part.dual_coef_, whole.dual_coef_, atol=1e-6)
    if np.any(np.abs(whole.dual_coef_) < C * (1 - 1e-9)):  # Else a range of intercepts is optimal.
        assert_allclose(part.intercept_, whole.intercept_, atol=1e-7)


def test_the_hinge_has_libsvms_multipliers():
    X, y = blobs(200, 5, spread=3)
    ours, theirs = fitted(HINGE, X, y), svm.SVC(kernel="linear", tol=1e-9).fit(X, y)
    for name in ("support_", "n_support_", "support_vectors_", "dual_coef_", "coef_", "intercept_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-3, strict=True)


@each_objective
@pytest.mark.parametrize("n_classes", [2, 4])
def test_with_no_intercept_it_is_liblinears_model(model, n_classes):
    X, y = blobs(150, 6, n_classes, spread=3)
    arguments = model.get_params() | {"fit_intercept": False, "C": 0.1}
    del arguments["n_jobs"]
    ours = LinearSVC(**arguments).fit(X, y)
    theirs = svm.LinearSVC(**arguments | {"tol": 1e-8, "max_iter": 10**5, "random_state": 0})
    assert_allclose(ours.coef_, theirs.fit(X, y).coef_, atol=1e-5, strict=True)
    assert_array_equal(ours.coef_ == 0, theirs.coef_ == 0)
    assert_array_equal(ours.predict(X), theirs.predict(X))


def test_many_classes_are_each_against_the_rest():
    X, y = blobs(120, 4, 3, spread=4)
    model = fitted(HINGE, X, y)
    assert_allclose(model.dual_coef_ @ model.support_vectors_, model.coef_, atol=1e-8)
    assert_array_equal(y[model.support_], np.repeat(range(3), model.n_support_))
    for label in range(3):
        alone = fitted(HINGE, X, y == label)
        assert_allclose(model.decision_function(X)[:, label], alone.decision_function(X))
        assert model.margin_[label] == pytest.approx(alone.margin_)


def test_a_refit_with_the_squared_hinge_forgets_the_support_vectors():
    X, y = blobs(30, 2)
    assert not hasattr(fitted(HINGE, X, y).set_params(loss="squared_hinge").fit(X, y), "support_")


@pytest.mark.parametrize("model", [HINGE, SQUARED], ids=repr)
def test_the_hard_margin_in_closed_form(model):
    X = [[0, 0], [0, 1], [-3, 0], [4, 0], [4, 1], [9, 5]]
    model = fitted(model, X, [0, 0, 0, 1, 1, 1], C=np.inf)
    assert_allclose(model.coef_, [[0.5, 0]], atol=1e-10)
    assert_allclose([model.intercept_[0], model.margin_, model.duality_gap_], [-1, 2, 0], atol=1e-9)


def test_a_thin_hard_margin_on_raw_columns():
    X, y = load_breast_cancer(return_X_y=True)
    model = fitted(HINGE, X, y, C=np.inf)
    assert np.min((2 * y - 1) * model.decision_function(X)) >= 1 - 1e-9
    assert dual_objective(model) == pytest.approx(np.sum(model.coef_**2) / 2, rel=1e-4)


@pytest.mark.parametrize(
    ("X", "y", "arguments", "message"),
    [
        ([[0], [1], [2]], list("aba"), {}, "'a' and 'b' cannot be separated.*finite C"),
        ([[0], [1], [2]], list("abc"), {}, "'b' and the rest cannot be separated"),
        ([[1], [2]], list("ab"), {"fit_intercept": False}, "through the origin"),
        ([[1], [1]], list("ab"), {}, "cannot be separated"),
        (
            sparse.eye_array(3000, format="csr")[[*range(3000), 0]],
            np.arange(3001) > 9,
            {},
            "cannot",
        ),
        (*blobs(3000, 8, spread=2), {}, "0 and 1 cannot be separated"),
    ],
)
def test_a_hard_margin_that_does_not_exist_is_an_error(X, y, arguments, message):
    with pytest.raises(ValueError, match=message):
        LinearSVC(C=np.inf, **arguments).fit(X, y)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"multi_class": "crammer_singer"}, "lacks. Use 'ovr'"),
        ({"penalty": "l1", "loss": "hinge"}, "needs loss='squared_hinge'"),
        ({"penalty": "l1", "C": np.inf}, "needs penalty='l2'"),
    ],
)
def test_an_objective_that_we_lack_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        LinearSVC(**arguments).fit(*blobs(20, 2))


def nearly_separable(n_rows, n_features):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_features))
    signal = X @ rng.normal(size=n_features) / np.sqrt(n_features)
    return X, (signal + 0.3 * rng.normal(size=n_rows) > 0).astype(int)


@both_routes
def test_a_problem_that_is_nearly_a_linear_programme(model):
    X, y = nearly_separable(1000, 150)
    model = fitted(model, 255 * X, y, C=10)
    assert objective(model, 255 * X, y) == pytest.approx(dual_objective(model), rel=1e-3)
    assert model.n_iter_ < 400


@pytest.mark.parametrize("n_features", [60, 600])
def test_a_lasso_near_the_hard_margin_is_still_sparse(n_features):
    X, y = nearly_separable(80, n_features)
    model = fitted(LASSO, X, y, C=1e4)
    assert objective(model, X, y) == pytest.approx(cvxpy_optimum(model, X, y), rel=1e-4)
    assert np.count_nonzero(model.coef_) < min(n_features, 80)


@each_objective
@pytest.mark.parametrize("intercept", [True, False])
def test_the_interior_point_method_alone_reaches_cvxpys_optimum(model, intercept):
    X, y = blobs(150, 6, spread=2)
    weights, design = np.geomspace(0.01, 100, len(y)), Design(X, intercept=intercept)
    model = clone(model).set_params(C=3, fit_intercept=intercept)
    hinge = Hinge(2.0 * y - 1, weights, 3.0, power_of(model) == 2)
    coef = design.to_coef(interior_point(design, hinge, 50, model.penalty == "l1").theta[None])
    model.coef_, model.intercept_ = coef[:, design.slopes], coef[:, 0] * intercept
    best = cvxpy_optimum(model, X, y, weights)
    assert objective(model, X, y, weights) == pytest.approx(best, rel=1e-7)


def test_wide_data_on_which_coordinate_ascent_stalls():
    X, y = blobs(1500, 3000, spread=10, density=0.005)
    X[:, :3] = raw(blobs(1500, 3)[0] + y[:, None])
    X = sparse.csr_array(X)
    model = fitted(HINGE, X, y)
    assert objective(model, X, y) == pytest.approx(dual_objective(model), rel=1e-4)


def test_word_counts_of_documents_of_very_different_lengths():
    rng, n_rows, width = np.random.default_rng(0), 1500, 6000
    rows = np.repeat(np.arange(n_rows), rng.lognormal(4, 1.2, n_rows).astype(int) + 1)
    words = (width ** rng.random(len(rows))).astype(int)  # Zipf's law.
    X = sparse.csr_array((np.ones(len(rows)), (rows, words)), shape=(n_rows, width))
    y = rng.integers(2, size=n_rows)
    model = fitted(HINGE, X, y)
    assert objective(model, X, y) == pytest.approx(dual_objective(model), rel=1e-4)


@pytest.mark.parametrize("model", [HINGE, SQUARED], ids=repr)
def test_a_million_empty_columns_change_nothing(model):
    X, y = blobs(300, 40, spread=3, density=0.2)
    X = sparse.csr_array(X)
    wide = sparse.csr_array((X.data, X.indices * 25_000, X.indptr), shape=(300, 10**6))
    value = objective(fitted(model, wide, y), wide, y)
    assert value == pytest.approx(objective(fitted(model, X, y), X, y), rel=1e-4)


@each_objective
@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_it_is_saved_and_certified(model, form, tmp_path):
    X, y = blobs(400, 5, 3, spread=6)
    model, new = fitted(model, form(X[:200]), y[:200]), form(X[200:])
    save(model, tmp_path / "model.rbm")
    loaded = load(tmp_path / "model.rbm")
    assert vars(loaded).keys() == vars(model).keys()
    assert_array_equal(loaded.decision_function(new), model.decision_function(new))
    certificate = certify(loaded, new, y[200:])
    assert certificate.errors == np.sum(model.predict(new) != y[200:])
    assert certificate.errors / 200 < certificate.bound < 0.3


@both_routes
@pytest.mark.parametrize("C", [1e4, 1e6])
@pytest.mark.parametrize("shape", [(400, 10), (100, 300)])
def test_the_gap_holds_for_the_coefficients_when_scores_cancel(model, C, shape):
    rng, y = np.random.default_rng(0), np.arange(shape[0]) % 2
    X = rng.normal(size=shape) + 4 * y[:, None] + 1e5 * rng.uniform(0.5, 1.5, shape[1])
    model = fitted(model, X, y, C=C)
    w, beta = model.coef_[0], model.dual_coef_[0]
    primal = w @ w / 2 + C * np.maximum(1 - (2 * y - 1) * (X @ w + model.intercept_), 0).sum()
    dual = np.abs(beta).sum() - np.sum((beta @ (X - X.mean(axis=0))[model.support_]) ** 2) / 2
    assert model.converged_
    assert (1 - 1e-12) * primal - dual <= model.duality_gap_ <= 1e-7 * primal


@pytest.mark.parametrize("C", [1e2, 1e6])
def test_separable_classes_take_few_newton_steps(C):
    X, y = blobs(2000, 30, spread=12)
    model = LinearSVC(C=C).fit(X, y)
    assert model.score(X, y) == 1
    assert (model.solver_, model.converged_) == ("finite-newton", True)
    assert model.n_iter_ < 25
