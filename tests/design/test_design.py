import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from problems import blobs
from scipy import sparse
from scipy.special import softmax

from riskbound.design.design import Design
from riskbound.design.sparse import SparseStorage
from riskbound.objectives.linear import Float32Objective, LinearObjective
from riskbound.objectives.losses import LogisticLoss, SoftmaxLoss
from riskbound.objectives.priors import GaussianPrior, StudentTPrior, penalty_of

forms = pytest.mark.parametrize("form", [np.array, np.asfortranarray, sparse.csr_array])


@forms
@given(seed=st.integers(0, 10**6), intercept=st.booleans(), n_scores=st.sampled_from([1, 2, 5]))
def test_products_are_those_of_the_standardised_matrix(form, seed, intercept, n_scores):
    X, rng = blobs(5000, 5, seed=seed, density=0.5)[0], np.random.default_rng(seed)
    X[:, 0] += 1e6
    Z = np.c_[np.ones(5000), (X - X.mean(0)) / X.std(0)] if intercept else X / (X**2).mean(0) ** 0.5
    design = Design(form(X), intercept=intercept)
    theta, weights = rng.normal(size=(n_scores, Z.shape[1])), rng.random((n_scores, 5000))

    def close(actual, expected):
        assert_allclose(actual, expected, atol=1e-6 * np.abs(expected).max())

    close(design.scores(theta), theta @ Z.T)
    close(design.sweep(theta, lambda rows, scores: 0.0)[1], theta @ Z.T @ Z)
    close(design.grams(lambda rows: weights[:, rows]), np.einsum("ki,ia,ib->kab", weights, Z, Z))
    close(design.gram_diagonals(weights), weights @ Z**2)
    close(design.squared_norms(np.ones(5)), (Z[:, design.slopes] ** 2).sum(axis=1))
    close(design.to_theta(design.to_coef(theta)), theta)


@forms
@pytest.mark.parametrize("prior", [GaussianPrior(0.3, np.eye(3) + 0.5), StudentTPrior(3, 9.0)])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_derivatives_match_differences(form, prior, n_classes):
    (X, y), rng = blobs(60, 3, n_classes, density=0.7), np.random.default_rng(0)
    weights = rng.random(60)
    many = n_classes > 2
    loss = SoftmaxLoss(y, n_classes, weights, reference=True) if many else LogisticLoss(y, weights)
    objective = LinearObjective(Design(form(X)), loss, penalty_of(prior, 3))
    theta, direction = rng.normal(size=(2, objective.n_parameters))
    here, ahead, behind = (objective.at(theta + h * direction) for h in (0, 1e-6, -1e-6))
    bend = (ahead.gradient - behind.gradient) / 2e-6
    assert here.gradient @ direction == pytest.approx((ahead.value - behind.value) / 2e-6, rel=1e-6)
    assert_allclose(objective.hessian(here) @ direction, bend, atol=1e-6)
    assert_allclose(objective.hessian_product(here)(direction), bend, atol=1e-5)


@given(st.floats(-400, 400))
def test_the_logistic_loss_keeps_its_digits_at_any_score(score):
    loss, scores = LogisticLoss(np.array([1]), np.ones(1)), np.array([[score]])
    curvature = loss.new_curvature()
    value = loss.evaluate(curvature, slice(0, 1), scores)
    with mpmath.workdps(40):
        odds = mpmath.exp(-score)
        expected = [mpmath.log1p(odds), -odds / (1 + odds), odds / (1 + odds) ** 2]
    assert_allclose([value, scores[0, 0], curvature[0, 0]], np.array(expected, float), rtol=1e-13)


@pytest.mark.parametrize("lead", [-30.0, -1e-3, 0.0, 0.7, 30.0, 300.0])
def test_the_softmax_loss_keeps_its_digits(lead):
    loss, scores = SoftmaxLoss(np.zeros(64, int), 3, np.ones(64)), np.zeros((3, 64))
    scores[0] = lead
    value = loss.evaluate(loss.new_curvature(), slice(0, 64), scores)
    assert value / 64 == pytest.approx(float(mpmath.log1p(2 * mpmath.exp(-lead))), 1e-13, abs=0)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@given(
    seed=st.integers(0, 10**6),
    n_rows=st.sampled_from([5, 31, 32, 33, 70, 1030, 9001]),
    n_classes=st.sampled_from([2, 3, 5]),
    intercept=st.booleans(),
    width=st.sampled_from([1, 7, 8, 19]),
    form=st.sampled_from([np.ascontiguousarray, np.asfortranarray, sparse.csr_array]),
)
def test_passes_match_the_formulas(dtype, seed, n_rows, n_classes, intercept, width, form):
    (X, y), rng = blobs(n_rows, width, n_classes, seed=seed), np.random.default_rng(seed)
    design = Design(form((3 * X + 2).astype(dtype)), intercept=intercept)
    weights = rng.random(n_rows) * (np.arange(n_rows) != 3)
    loss = SoftmaxLoss(y, n_classes, weights) if n_classes > 2 else LogisticLoss(y, weights)
    objective, Z = LinearObjective(design, loss), design.block(slice(None))
    theta, vector = rng.normal(size=(2, *objective.shape))
    scores, moves = (np.pad(Z @ v.T, ((0, 0), (n_classes - len(v), 0))) for v in (theta, vector))
    p, scored = softmax(scores, axis=1), slice(-len(theta), None)
    gradient = ((p - np.eye(n_classes)[y]).T * weights)[scored] @ Z
    product = ((p * (moves - (p * moves).sum(axis=1, keepdims=True))).T * weights)[scored] @ Z

    point = objective.at(theta.ravel())
    assert point.value == pytest.approx(-weights @ np.log(p[np.arange(n_rows), y]), rel=1e-11)
    assert_allclose(point.gradient, gradient.ravel(), atol=1e-12 * n_rows)
    tiny = objective.hessian_product(point)(1e-60 * vector.ravel())
    assert_allclose(1e60 * tiny, product.ravel(), atol=1e-12 * n_rows)
    if design.is_sparse:
        return
    rounded = Float32Objective(design, loss).at(theta.ravel())
    assert rounded.value == pytest.approx(point.value, rel=rounded.rounding)
    assert_allclose(rounded.gradient, point.gradient, atol=1e-5 * n_rows)
    assert_allclose(rounded.curvature, point.curvature, atol=1e-5)


@given(seed=st.integers(0, 10**6), density=st.sampled_from([0.1, 0.95]))
def test_sparse_moments_are_numpys(seed, density):
    X = blobs(20, 8, seed=seed, density=density)[0]
    X[:, 2], X[:, 5], X[:, 6] = 1e9 + np.arange(20), 0.1, 0.0
    mean, variance, reach = SparseStorage(sparse.csr_array(X)).moments()
    assert_allclose(mean, X.mean(axis=0), atol=1e-14)
    assert_allclose(variance, X.var(axis=0), atol=1e-14)
    assert_allclose(reach, np.abs(X - X.mean(axis=0)).max(axis=0), atol=1e-14)
    assert variance[5] == variance[6] == 0


def test_a_column_too_small_to_square_is_reported():
    with pytest.warns(RuntimeWarning, match="Column 1 of X is too small"):
        Design(np.arange(8.0).reshape(4, 2) * [1, 1e-170])
