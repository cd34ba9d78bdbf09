"""The ways round a Hessian that is too large, or needlessly so: more columns than rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from optimality import shortfall
from problems import blobs
from scipy import sparse
from scipy.linalg import eigvalsh
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning

from riskbound import LogisticRegression
from riskbound.design.design import Design
from riskbound.objectives.linear import LinearObjective
from riskbound.objectives.losses import LogisticLoss, SoftmaxLoss
from riskbound.objectives.priors import GaussianPrior, penalty_of
from riskbound.solvers.newton.conjugate import conjugate_gradients
from riskbound.solvers.newton.heavy_rows import HeavyRows, curved_rows
from riskbound.solvers.newton.minimise import minimise
from riskbound.solvers.newton.preconditioners import diagonal_preconditioner, options


def genes(n_columns, n_classes=2):
    """Forty rows of uneven columns away from zero, with a copy and a constant column."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 5)) @ rng.normal(size=(5, n_columns))
    X = (X + rng.normal(size=X.shape) + 3) * rng.uniform(0.1, 2, n_columns)
    X[0], X[:, 1] = X[1], 7.0
    return X, np.arange(40) % n_classes


def counts(n_classes=2):
    """Word counts of documents whose lengths differ a hundredfold."""
    rng = np.random.default_rng(0)
    lengths = rng.lognormal(0, 1.5, (200, 1))
    X = rng.poisson(lengths * 3 / np.arange(1, 1601) ** 0.7).astype(float)
    return sparse.csr_array(X), rng.integers(n_classes, size=200)


def ridge_objective(X, y, intercept):
    penalty = penalty_of(GaussianPrior(precision=2.0), X.shape[1])
    loss = LogisticLoss(y, np.ones(len(y)))
    return LinearObjective(Design(X, intercept=intercept), loss, penalty)


@pytest.mark.parametrize("n_columns", [100, 400])
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("stretch", [1.0, 1e6])
def test_few_dense_rows_reach_the_optimum(n_columns, n_classes, stretch):
    X, y = genes(n_columns, n_classes)
    X[:, 5] *= stretch
    weights = np.random.default_rng(1).integers(4, size=40).astype(float)
    model = LogisticRegression().fit(X, y, weights)
    assert model.converged_
    assert shortfall(model, X, y, weights) <= 1


@pytest.mark.parametrize("n_classes", [2, 5])
def test_empty_columns_change_nothing(n_classes):
    X, y = counts(n_classes)
    hashed = sparse.hstack([sparse.csr_array((200, 50_000)), X], format="csr")
    plain, padded = (LogisticRegression(warm_start=True).fit(each, y) for each in (X, hashed))
    assert padded.solver_.startswith("occupied-columns")
    assert not padded.coef_[:, :50_000].any()
    assert_allclose(padded.coef_[:, 50_000:], plain.coef_, atol=1e-4)
    assert padded.fit(hashed, y).n_iter_[0] == 1


def test_every_stage_counts_towards_the_iteration_limit():
    with pytest.warns(ConvergenceWarning):
        model = LogisticRegression(max_iter=2).fit(*genes(600))
    assert model.n_iter_[0] == 2


def test_rows_that_are_all_alike_give_no_slopes():
    model = LogisticRegression().fit(np.ones((8, 600)), np.arange(8) < 2)
    assert not model.coef_.any()
    assert model.intercept_[0] == pytest.approx(np.log(2 / 6))


@pytest.mark.parametrize("intercept", [True, False])
def test_heavy_rows_save_products_and_change_no_answer(intercept):
    objective = ridge_objective(*counts(), intercept)
    point = objective.at(objective.start())
    exact = np.linalg.solve(objective.hessian(point), point.gradient)

    def products(precondition):
        shares = []

        def enough(energy, share, residual):
            shares.append(share)
            return share < 1e-9

        multiply = objective.hessian_product(point)
        step = conjugate_gradients(multiply, precondition, point.gradient, enough)[0]
        assert_allclose(step, exact, atol=1e-5)
        return len(shares)

    heavy = HeavyRows(objective)
    plain = diagonal_preconditioner(objective, point)
    assert products(heavy(objective, point)) < products(plain)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("C", [1, 1e4])
def test_raw_counts_reach_the_optimum(n_classes, C):
    X, y = counts(n_classes)
    model = LogisticRegression(C=C).fit(X, y)
    assert model.converged_
    peer = linear_model.LogisticRegression(C=C, solver="newton-cg", tol=1e-10, max_iter=999)
    assert_allclose(model.predict_proba(X), peer.fit(X, y).predict_proba(X), atol=1e-4)


def condition_at_optimum(objective, build):
    """Of the Hessian under a preconditioner, over the directions that are identified."""
    point = minimise(objective, tol=1e-6, max_iter=100).state
    solve, identity = build(objective, point)[0], np.eye(objective.n_parameters)
    inverse = np.array([objective.identified(solve(objective.identified(e))) for e in identity])
    assert_allclose(inverse, inverse.T, atol=1e-4 * inverse.max())
    values = eigvalsh(inverse, objective.hessian(point), type=2)
    values = values[objective.shape[1] * objective.is_shift_invariant :]
    return values[-1] / values[0]


@pytest.mark.parametrize("intercept", [True, False])
def test_the_curved_rows_are_nearly_the_hessian_of_separable_classes(intercept):
    X, y = blobs(600, 150, spread=8)
    objective = ridge_objective(X - X.mean(axis=0), y, intercept)
    diagonal = condition_at_optimum(objective, options(objective, 1.0)[0].build)
    assert condition_at_optimum(objective, curved_rows) < min(10, diagonal / 3)


def test_centring_each_class_conditions_many_small_classes():
    X, y = blobs(100, 40, 20, spread=8)
    penalty = penalty_of(GaussianPrior(precision=1.0), 40)
    objective = LinearObjective(Design(X), SoftmaxLoss(y, 20, np.ones(100)), penalty)
    plain, centred = [each.build for each in options(objective, 1.0) if not each.is_hessian][-2:]
    assert condition_at_optimum(objective, centred) < condition_at_optimum(objective, plain) / 2
