"""What the textbooks prove about least squares, checked across solvers that share no steps."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from problems import blobs

from riskbound import LeastSquaresClassifier, LinearDiscriminantAnalysis, LinearRegression
from riskbound.design.design import Design
from riskbound.objectives.linear import LinearObjective
from riskbound.objectives.losses import LogisticLoss, SquaredHingeLoss
from riskbound.solvers.newton.exact import exact_direction

seeds = st.integers(0, 10**6)


def problem(seed, n_classes=2):
    """Correlated, shifted columns, and classes of unequal weight."""
    rng = np.random.default_rng(seed)
    X, y = blobs(60, 4, n_classes, seed=seed, spread=2)
    mixed = X @ (np.eye(4) + 0.2 * rng.random((4, 4))) + 5 * rng.normal(size=4)
    return mixed, y, rng.integers(1, 4, len(y)) * (1.0 + y)


def whole(model):
    return np.r_[model.intercept_, model.coef_.ravel()]


def newton_step_from_zero(X, loss):
    objective = LinearObjective(Design(X), loss)
    step = exact_direction(objective)(objective.at(np.zeros(objective.n_parameters)))
    return objective.to_coef(step.direction)[0]


@given(seed=seeds)
def test_one_newton_step_from_anywhere_solves_least_squares(seed):
    X, _, _ = problem(seed)
    rng = np.random.default_rng(seed)
    targets, start, phi = rng.normal(size=len(X)), 10 * rng.normal(size=5), np.c_[np.ones(60), X]
    stepped = start - np.linalg.solve(phi.T @ phi, phi.T @ (phi @ start - targets))
    assert_allclose(whole(LinearRegression().fit(X, targets)), stepped, atol=1e-9)


@given(seed=seeds)
def test_the_first_step_of_our_newton_solver_is_least_squares(seed):
    """At 0 the squared hinge is the squared error, and the logistic loss has the same curvature."""
    X, y, weights = problem(seed)
    closed = whole(LeastSquaresClassifier().fit(X, y, weights))
    hinge, logistic = SquaredHingeLoss(2.0 * y - 1, weights), LogisticLoss(y, weights)
    assert_allclose(newton_step_from_zero(X, hinge), closed, atol=1e-10)
    assert_allclose(newton_step_from_zero(X, logistic), 2 * closed, atol=1e-10)


@given(seed=seeds)
def test_two_class_least_squares_gives_fishers_direction(seed):
    X, y, weights = problem(seed)
    squares = LeastSquaresClassifier().fit(X, y, weights).coef_
    fisher = LinearDiscriminantAnalysis().fit(X, y, weights).coef_
    assert_allclose(squares / np.linalg.norm(squares), fisher / np.linalg.norm(fisher), atol=1e-11)


@given(seed=seeds)
def test_targets_of_one_over_the_class_share_give_fishers_threshold_too(seed):
    X, y, weights = problem(seed)
    shares = np.bincount(y, weights) / weights.sum()
    squares = whole(LinearRegression().fit(X, (np.array([-1, 1]) / shares)[y], weights))
    fisher = whole(LinearDiscriminantAnalysis(threshold="mean").fit(X, y, weights))
    assert_allclose(squares / np.linalg.norm(squares), fisher / np.linalg.norm(fisher), atol=1e-11)


@given(seed=seeds)
def test_many_class_least_squares_spans_fishers_axes(seed):
    X, y, weights = problem(seed, 3)
    slopes = LeastSquaresClassifier().fit(X, y, weights).coef_.T
    axes = LinearDiscriminantAnalysis().fit(X, y, weights).scalings_
    assert_allclose(axes @ np.linalg.lstsq(axes, slopes)[0], slopes, atol=1e-11)


@given(seed=seeds)
def test_least_squares_scores_have_the_sum_that_their_targets_have(seed):
    X, y, weights = problem(seed, 4)
    scores = LeastSquaresClassifier().fit(X, y, weights).decision_function(3 * X)
    assert_allclose(scores.sum(axis=1), 1 - 3)
