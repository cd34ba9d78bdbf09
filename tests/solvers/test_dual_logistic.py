import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import linear_model
from sklearn.preprocessing import normalize

from riskbound import LogisticRegression
from riskbound.design.design import Design
from riskbound.objectives.linear import LinearObjective
from riskbound.objectives.losses import LogisticLoss
from riskbound.objectives.priors import GaussianPrior, penalty_of
from riskbound.solvers.newton.dual_logistic import ascend_dual

WIDTH = 4500  # Too wide to factorise.


def documents(positives=0.5):
    """Rows of unit length with a few common columns, some copies, and an empty row."""
    rng = np.random.default_rng(0)
    X = (rng.random((400, WIDTH)) < 3 / np.arange(3, WIDTH + 3) ** 0.8) * rng.random((400, WIDTH))
    X[:10], X[20] = X[10:20], 0
    scores = X @ rng.normal(size=WIDTH) + rng.logistic(size=400)
    return sparse.csr_array(normalize(X)), (scores > np.quantile(scores, 1 - positives)).astype(int)


def value(model, X, y, weights):
    margins = (2 * y - 1) * model.decision_function(X)
    return weights @ np.logaddexp(0, -margins) + np.sum(model.coef_**2) / (2 * model.C)


def peer(X, y, weights, **options):
    return linear_model.LogisticRegression(solver="newton-cg", tol=1e-10, **options).fit(
        X, y, weights
    )


@pytest.mark.parametrize("C", [1e-3, 3, 1e4])
@pytest.mark.parametrize("positives", [0.5, 0.02])
@pytest.mark.parametrize("intercept", [True, False])
def test_the_gap_bounds_the_distance_from_the_optimum_at_every_pass(C, positives, intercept):
    (X, y), weights = documents(positives), np.random.default_rng(1).uniform(0.2, 2, 400)
    best = value(peer(X, y, weights, C=C, fit_intercept=intercept), X, y, weights)
    penalty = penalty_of(GaussianPrior(precision=1 / C), WIDTH)
    objective = LinearObjective(Design(X, intercept=intercept), LogisticLoss(y, weights), penalty)
    for passes in 1, 2, 4, 8, 100:
        solution = ascend_dual(objective, 1e-4, passes)
        assert 1 - best / solution.state.value <= solution.optimality**2 / 2 + 1e-13
    assert solution.converged


@pytest.mark.parametrize(("C", "tol"), [(3, 1e-4), (3, 1e-10), (150, 1e-4), (1e4, 1e-4)])
def test_newton_finishes_what_dual_ascent_cannot(C, tol):
    (X, y), weights = documents(), np.ones(400)
    model = LogisticRegression(C=C, tol=tol).fit(X, y)
    assert "dual-ascent" in model.solver_
    assert model.converged_
    best = value(peer(X, y, weights, C=C), X, y, weights)
    assert value(model, X, y, weights) == pytest.approx(best, rel=max(tol**2, 1e-12))


@pytest.mark.parametrize("C", [1e3, 1e6])
def test_copies_with_opposite_labels_take_few_passes(C):
    (X, y), weights = documents(), np.ones(400)
    y[:10] = 1 - y[10:20]
    penalty = penalty_of(GaussianPrior(precision=1 / C), WIDTH)
    solution = ascend_dual(LinearObjective(Design(X), LogisticLoss(y, weights), penalty), 1e-4, 40)
    assert solution.converged
    assert solution.state.value <= (1 + 1e-8) * value(peer(X, y, weights, C=C), X, y, weights)


def test_a_warm_start_near_the_optimum_is_kept():
    X, y = documents()
    model = LogisticRegression(warm_start=True).fit(X, y)
    assert model.n_iter_[0] > 2 >= model.fit(X, y).n_iter_[0]


def test_float32_values_and_long_indices_are_used_as_they_are():
    X, y = documents()
    X = X.astype(np.float32)
    expected = LogisticRegression().fit(X.astype(np.float64), y).coef_
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    assert_allclose(LogisticRegression().fit(X, y).coef_, expected, atol=1e-9)
