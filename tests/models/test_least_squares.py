"""LinearRegression and LeastSquaresClassifier, against NIST, mpmath and scikit-learn."""

import re

import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from problems import blobs
from scipy import sparse
from sklearn import linear_model
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from riskbound import LeastSquaresClassifier, LinearRegression, load, save
from riskbound.design import moments
from riskbound.design.design import Design
from riskbound.solvers.linalg import least_squares, routes, row_equations
from riskbound.solvers.linalg.factors import factorise

seeds = st.integers(0, 10**6)
each_storage = pytest.mark.parametrize("stored", [np.asarray, sparse.csr_array])


def whole(model):
    return np.r_[model.intercept_, model.coef_]


def digits(found, right):
    return -np.log10(max(np.abs(found / right - 1).max(), 1e-16))


def exact(X, y, weights=None, alpha=0):
    """The normal equations in 100 digits, the intercept first."""
    weights = np.ones(len(y)) if weights is None else weights
    with mpmath.workdps(100):
        Z = np.vectorize(mpmath.mpf)(np.c_[np.ones(len(y)), X])
        gram = (Z.T * weights) @ Z + np.diag(np.r_[0, np.full(X.shape[1], alpha)])
        solution = mpmath.lu_solve(gram.tolist(), ((Z.T * weights) @ y).tolist())
        return np.array([float(value) for value in solution])


def powers(x, degree):
    return x[:, None] ** np.arange(1, degree + 1)


def hard_polynomial(n_rows, degree=10):
    """As ill conditioned as NIST's Filip."""
    rng = np.random.default_rng(0)
    x = rng.uniform(-9, -3, n_rows)
    return powers(x, degree), np.tanh(x + 6) + 0.01 * rng.normal(size=n_rows)


@each_storage
@pytest.mark.parametrize("name", ["Filip", "Longley", "Norris", "Pontius", "Wampler1", "Wampler4"])
def test_seven_digits_of_nists_certified_coefficients(data, name, stored):
    path = data / "nist" / f"{name}.dat"
    certified = np.array(re.findall(r"^\s+B\d+\s+(\S+)", path.read_text(), re.M), dtype=float)
    y, *columns = np.loadtxt(path, skiprows=60).T
    X = np.transpose(columns) if len(columns) > 1 else powers(columns[0], len(certified) - 1)
    model = LinearRegression().fit(stored(X), y)
    assert digits(whole(model), certified) >= 7
    assert model.rank_ == X.shape[1]


@each_storage
@pytest.mark.parametrize("alpha", [0, 1e-8])
def test_ill_conditioned_columns_get_the_exact_solution(stored, alpha):
    X, y = hard_polynomial(80)
    weights = np.random.default_rng(1).uniform(0.1, 3, len(y))
    model = LinearRegression(alpha=alpha).fit(stored(X), y, weights)
    assert digits(whole(model), exact(X, y, weights, alpha)) >= 10


def test_many_blocks_keep_eight_digits_and_threads_change_no_bit():
    X, y = hard_polynomial(80)
    many = X.repeat(1500, axis=0), y.repeat(1500)  # Each block is a poor sample of the rows.
    alone, shared = (whole(LinearRegression(n_jobs=n).fit(*many)) for n in (1, 2))
    assert digits(alone, exact(X, y)) >= 8
    assert_array_equal(alone, shared)


def test_reflections_are_used_only_where_the_normal_equations_would_fail():
    def takes_reflections(X):
        return factorise(moments.WeightedRows(X, Design(X), np.ones(len(X)))).orthogonal

    X, y = blobs(200, 4, 3)
    assert not takes_reflections(X * [1e-9, 1, 1e9, 1] + [0, 1e6, 0, 0])
    assert not takes_reflections(np.c_[X, np.eye(3)[y]])
    assert takes_reflections(np.c_[X, X[:, 0] + 1e-7 * X[:, 1] ** 2])
    assert takes_reflections(hard_polynomial(200)[0])


@pytest.mark.parametrize("name", ["timestamp", "age_income"])
def test_unscaled_columns(cases, name):
    table = np.loadtxt(cases / f"{name}.csv", delimiter=",", skiprows=1)
    X, y = table[:, :-1], table[:, -1]
    model = LeastSquaresClassifier().fit(X, y)
    right = exact(X, np.where(y == y.max(), 1.0, -1.0))
    assert_allclose(np.r_[model.intercept_, model.coef_[0]], right, rtol=1e-11)


@each_storage
@given(
    seed=seeds,
    shape=st.sampled_from([(30, 5), (6, 5), (5, 5), (8, 20), (1, 3)]),
    intercept=st.booleans(),
    outputs=st.sampled_from([(), (1,), (3,)]),
    repeats=st.booleans(),
)
def test_the_shortest_solution_and_its_attributes(stored, seed, shape, intercept, outputs, repeats):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=shape) + 1, rng.normal(size=(shape[0], *outputs))
    weights = rng.uniform(0.5, 2, shape[0])
    if repeats:
        X[:, 0] = 3 * X[:, 1] - X[:, 2]
        X[-1] = X[0]
    ours = LinearRegression(fit_intercept=intercept).fit(stored(X), y, weights)

    centred = X - intercept * np.average(X, axis=0, weights=weights)
    centred *= np.sqrt(weights)[:, None] * (shape[0] > intercept)
    level = intercept * np.average(y, axis=0, weights=weights)
    slopes, _, rank, values = np.linalg.lstsq(centred, ((y - level).T * weights**0.5).T, 1e-10)
    assert_allclose(ours.coef_, slopes.T, atol=1e-8, strict=True)
    assert_allclose(ours.predict(X), X @ slopes + ours.intercept_, atol=1e-8)
    assert_allclose(intercept * np.average(ours.predict(X), 0, weights), level, atol=1e-8)
    assert ours.rank_ == rank
    if sparse.issparse(stored(X)):
        assert ours.singular_ is None
    else:
        assert_allclose(ours.singular_, values, atol=1e-7)


@pytest.mark.parametrize("outputs", [(), (1,), (2,)])
@pytest.mark.parametrize("intercept", [True, False])
def test_the_attributes_are_scikit_learns(outputs, intercept):
    X, _ = blobs(30, 4)
    y = np.random.default_rng(1).normal(size=(30, *outputs))
    ours = LinearRegression(fit_intercept=intercept).fit(X, y)
    theirs = linear_model.LinearRegression(fit_intercept=intercept).fit(X, y)
    for name in ("coef_", "intercept_", "rank_", "singular_"):
        assert np.shape(getattr(ours, name)) == np.shape(getattr(theirs, name))
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-12)
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-12, strict=True)


@each_storage
@given(seed=seeds, width=st.sampled_from([4, 40]), intercept=st.booleans(), k=st.integers(2, 4))
def test_a_ridge_is_scikit_learns(stored, seed, width, intercept, k):
    X, y = blobs(24, width, k, seed=seed, density=0.6)
    weights = np.random.default_rng(seed).uniform(0.5, 2, len(y))
    options = {"alpha": 10.0 ** (seed % 5 - 2), "fit_intercept": intercept}
    for ours, theirs in [
        (LinearRegression, linear_model.Ridge),
        (LeastSquaresClassifier, linear_model.RidgeClassifier),
    ]:
        ours, theirs = (
            ours(**options).fit(stored(X), y, weights),
            theirs(**options).fit(X, y, weights),
        )
        assert_allclose(ours.coef_.ravel(), theirs.coef_.ravel(), atol=1e-9)
        assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-9)


@given(seed=seeds, width=st.sampled_from([5, 30]), alpha=st.sampled_from([0, 0.5]))
def test_positive_slopes_meet_the_optimality_conditions(seed, width, alpha):
    rng = np.random.default_rng(seed)
    X, y, weights = rng.normal(size=(20, width)) + 2, rng.normal(size=20), rng.uniform(1, 2, 20)
    model = LinearRegression(positive=True, alpha=alpha).fit(X, y, weights)
    residuals = weights * (model.predict(X) - y)
    gradient = residuals @ X + alpha * model.coef_
    assert model.coef_.min() >= 0
    assert gradient.min() > -1e-8
    assert_allclose(np.r_[residuals.sum(), gradient * model.coef_], 0, atol=1e-8)


@each_storage
def test_both_dummies_and_an_intercept_give_the_contrast(stored):
    group = np.repeat([0, 1], 40)
    y = np.r_[np.arange(40) < 30, np.arange(40) < 28]
    model = LinearRegression().fit(stored(np.c_[group == 0, group == 1, np.full(80, 7.0)]), y)
    assert model.rank_ == 1
    assert_allclose(whole(model), [0.725, 0.025, -0.025, 0], atol=1e-14)


@given(seed=seeds, dependent=st.booleans())
def test_the_units_of_the_columns_change_neither_predictions_nor_rank(seed, dependent):
    rng = np.random.default_rng(seed)
    X, y = rng.integers(-99, 99, size=(30, 5)).astype(float), rng.normal(size=30)
    if dependent:
        X[:, 0] = X[:, 1] - X[:, 2]
    moved = (X + rng.integers(10**5, size=5)) * 2.0 ** rng.integers(-40, 40, 5)
    model = LinearRegression().fit(moved, y)
    assert model.rank_ == 5 - dependent
    assert_allclose(model.predict(moved), LinearRegression().fit(X, y).predict(X), atol=1e-8)


def wide_with_a_copy(rng, n_rows=15, width=20):
    """Small whole numbers, which float32 holds exactly even when they are moved and scaled."""
    X = rng.integers(-3, 4, (n_rows, width)).astype(float)
    X[:, 1] = X[:, 0] + X[:, 2]
    X[-1] = X[0]
    return X, rng.normal(size=n_rows)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@given(seed=seeds, spread=st.sampled_from([0, 4]), scaled=st.booleans())
def test_wide_data_is_fitted_whatever_the_weights_offsets_and_units(dtype, seed, spread, scaled):
    rng = np.random.default_rng(seed)
    X, y = wide_with_a_copy(rng)
    moved = (X + 2.0 ** rng.integers(0, 15, 20)) * 2.0 ** (scaled * rng.integers(-20, 20, 20))
    weights = 10 ** rng.uniform(-spread, spread, len(y))
    model = LinearRegression().fit(dtype(moved), y, weights)
    y[[0, -1]] = np.average(y[[0, -1]], weights=weights[[0, -1]])
    assert model.rank_ == len(y) - 2
    assert_allclose(model.predict(moved), y, atol=1e-6)
    if not scaled:
        shortest = np.linalg.lstsq(X - X.mean(axis=0), y - y.mean(), 1e-10)[0]
        assert_allclose(model.coef_, shortest, atol=1e-6)


def test_float32_keeps_a_column_that_only_light_rows_tell_apart():
    X, y = blobs(40, 2)
    light = np.arange(40) < 5
    X = np.float32(np.c_[X, np.float32(X[:, 0]) + light] + 1000)
    model = LinearRegression().fit(X, y, weights := np.where(light, 1e-9, 1.0))
    assert model.rank_ == 3
    assert digits(whole(model), exact(np.float64(X), y, weights)) >= 8


@pytest.mark.parametrize("shape", [(40, 3), (10, 30)])
def test_a_dependence_that_float32_has_rounded_holds_under_any_weights(shape):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(shape[0], 2)) @ rng.normal(size=(2, shape[1]))
    weights = 10 ** rng.uniform(-4, 4, len(X))
    assert LinearRegression().fit(np.float32(X), rng.normal(size=len(X)), weights).rank_ == 2


def test_wide_data_whose_small_columns_are_lost_in_rounding_is_refused():
    X, y = wide_with_a_copy(np.random.default_rng(0))
    X[:, :3] *= 2.0**60
    with pytest.raises(ValueError, match="rounding hides the rest"):
        LinearRegression().fit(X, y)


@pytest.fixture
def no_small_side(monkeypatch):
    """Treat all sparse data as too large to factorise."""
    monkeypatch.setattr(routes, "MAX_SPARSE_SIDE", 0)


@pytest.mark.usefixtures("no_small_side")
@pytest.mark.parametrize("shape", [(200, 30), (30, 200)])
@pytest.mark.parametrize("alpha", [0, 1])
def test_large_sparse_data_gets_the_same_fit_by_iteration(shape, alpha):
    X, y = blobs(*shape, 3, density=0.2)
    model = LeastSquaresClassifier(alpha, tol=1e-10).fit(sparse.csr_array(X), y)
    assert model.converged_
    assert 0 < model.optimality_ <= 1e-10
    assert_allclose(model.coef_, LeastSquaresClassifier(alpha).fit(X, y).coef_, atol=1e-8)


@pytest.mark.usefixtures("no_small_side")
@pytest.mark.filterwarnings("ignore:.*after 1 steps")  # One step cannot confirm convergence.
@given(seed=seeds, alpha=st.sampled_from([0, 1e-2, 10]), intercept=st.booleans())
def test_the_rows_equations_alone_fit_word_counts(seed, alpha, intercept):
    rng = np.random.default_rng(seed)
    X = rng.poisson(np.outer(10 ** rng.uniform(1, 2.5, 40), 1 / np.arange(1, 301))).astype(float)
    X[-3:], X[5] = X[:3], 0  # Copies that disagree, and an empty row.
    y, weights = np.arange(40) % 4, rng.uniform(0.5, 2, 40)
    model = LeastSquaresClassifier(alpha, fit_intercept=intercept, tol=1e-4)
    right = clone(model).fit(X, y, weights)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(row_equations, "HEAD_COLUMNS", 10)
        patch.setattr(least_squares, "PLAIN_STEPS", 0)
        patch.setattr(least_squares, "SCALED_STEPS", 1)  # To measure the optimality.
        alone, shared = (
            clone(model).set_params(n_jobs=n).fit(sparse.csr_array(X), y, weights) for n in (1, 2)
        )
    assert alone.optimality_ <= 2 * model.tol
    assert_allclose(alone.coef_, right.coef_, atol=1e-4)
    assert_array_equal(alone.coef_, shared.coef_)


@pytest.mark.usefixtures("no_small_side")
@pytest.mark.parametrize("steps", [2, row_equations.MAX_STEPS])
def test_wide_rows_that_no_slopes_can_fit_are_left_to_the_columns(monkeypatch, steps):
    monkeypatch.setattr(row_equations, "MAX_STEPS", steps)
    X, y = blobs(30, 200, 3, density=0.2)
    X[-5:] = X[:5] + X[5:10] - X[10:15]
    model = LeastSquaresClassifier(tol=1e-10).fit(sparse.csr_array(X), y)
    assert_allclose(model.coef_, LeastSquaresClassifier().fit(X, y).coef_, atol=1e-6)


@pytest.mark.usefixtures("no_small_side")
def test_a_constant_target_on_wide_sparse_data_has_no_slopes():
    X = sparse.csr_array(blobs(10, 50, density=0.3)[0])
    assert_array_equal(whole(LinearRegression().fit(X, np.full(10, 3.0))), np.r_[3, np.zeros(50)])


@pytest.mark.usefixtures("no_small_side")
def test_iteration_that_stops_short_says_so(monkeypatch):
    monkeypatch.setattr(least_squares, "PLAIN_STEPS", 1)
    monkeypatch.setattr(least_squares, "SCALED_STEPS", 1)
    X, y = blobs(60, 20, density=0.3)
    with pytest.warns(ConvergenceWarning, match="stopped short.*Raise alpha"):
        model = LinearRegression().fit(sparse.csr_array(X), y)
    assert not model.converged_
    assert model.optimality_ > model.tol


def test_a_row_of_weight_zero_is_as_if_deleted():
    X, y = blobs(30, 3)
    spoilt = LinearRegression().fit(np.r_[X, [[1e150] * 3]], np.r_[y, 1e150], np.arange(31) < 30)
    assert_array_equal(whole(spoilt), whole(LinearRegression().fit(X, y)))


@pytest.mark.parametrize(
    ("y", "weights", "message"),
    [
        (["a", "b", "c"], None, "use a classifier"),
        ([1, np.nan, 2], None, "NaN"),
        (np.array([1, None, 2]), None, "NaN"),
        ([1, 2, 3], [0, 0, 0], "weight"),
        ([1, 2, 3], [1, -1, 1], "Negative"),
    ],
)
def test_bad_targets_are_refused_by_name(y, weights, message):
    with pytest.raises(ValueError, match=message):
        LinearRegression().fit([[0], [1], [3]], y, weights)


@pytest.mark.parametrize("model", [LinearRegression(), LeastSquaresClassifier(0.5)], ids=repr)
def test_a_saved_model_is_the_same(model, tmp_path):
    X, y = blobs(40, 3, 3)
    save(model.fit(X, y), tmp_path / "model.rbm")
    loaded = load(tmp_path / "model.rbm")
    assert loaded.get_params() == model.get_params()
    assert_array_equal(loaded.predict(X), model.predict(X))
