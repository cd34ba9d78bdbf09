"""`LinearSVR`, against CVXPY and liblinear."""

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import svm
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks

from riskbound import LinearSVR
from riskbound.solvers.linear_svm import routes
from riskbound.solvers.solution import Stage

PLAIN, SQUARED = "epsilon_insensitive", "squared_epsilon_insensitive"
FOR_BOTH = [routes.DUAL_CD_CG, routes.GRAM_SMO, routes.AUGMENTED_LAGRANGIAN]
FOR_BOTH += [routes.INTERIOR_POINT, routes.PURIFIED]


def problem(n_rows, n_columns, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns)) * (rng.random((n_rows, n_columns)) < 0.5)
    y = X @ rng.normal(size=n_columns) + 5 + rng.standard_t(3, n_rows)
    return X / n_columns**0.5, y, rng.uniform(0.2, 3, n_rows)


def excess(model, X, y, weights):
    """Of the model's objective over the least that CVXPY finds, relatively."""
    slopes, bias = cp.Variable(X.shape[1]), cp.Variable()
    errors = cp.pos(cp.abs(y - X @ slopes - model.fit_intercept * bias) - model.epsilon)
    loss = weights @ (cp.square(errors) if model.loss == SQUARED else errors)
    objective = cp.sum_squares(slopes) / 2 + model.C * loss
    least = cp.Problem(cp.Minimize(objective)).solve("CLARABEL")
    slopes.value, bias.value = model.coef_, np.sum(model.intercept_)
    return objective.value / least - 1


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")
@parametrize_with_checks([LinearSVR()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@given(
    shape=st.sampled_from([(50, 3), (30, 25), (20, 60)]),
    form=st.sampled_from([np.asarray, sparse.csr_array]),
    model=st.builds(
        LinearSVR,
        C=st.sampled_from([0.01, 1, 100]),
        epsilon=st.sampled_from([0, 0.5]),
        loss=st.sampled_from([PLAIN, SQUARED]),
        fit_intercept=st.booleans(),
    ),
)
def test_a_small_fit_is_exact(shape, form, model):
    X, y, weights = problem(*shape)
    assert excess(model.fit(form(X), y, weights), X, y, weights) < 1e-7


@pytest.mark.parametrize(
    ("stage", "loss"),
    [(routes.FINITE_NEWTON, SQUARED), (routes.NEWTON, SQUARED)]
    + [(stage, loss) for stage in FOR_BOTH for loss in (PLAIN, SQUARED)],
)
def test_each_stage_reaches_the_optimum_alone(monkeypatch, stage, loss):
    monkeypatch.setattr(routes, "plan", lambda shape: [Stage(stage, 1000)])
    X, y, weights = problem(300, 40)
    model = LinearSVR(epsilon=0.3, loss=loss).fit(X, y, weights)
    assert model.solver_ == stage
    assert excess(model, X, y, weights) <= model.optimality_ + 1e-7 <= 1.01e-4


@pytest.mark.parametrize("loss", [PLAIN, SQUARED])
def test_with_no_intercept_the_optimum_is_liblinears(loss):
    X, y, _ = problem(80, 5)
    options = {"epsilon": 0.2, "loss": loss, "fit_intercept": False}
    theirs = svm.LinearSVR(**options, tol=1e-10, max_iter=10**6, random_state=0).fit(X, y)
    assert_allclose(LinearSVR(**options).fit(X, y).coef_, theirs.coef_, atol=1e-6)


def test_a_wild_target_counts_only_by_its_side():
    X, y, _ = problem(3000, 10)
    y[:3] = 1e3
    tame = LinearSVR(tol=1e-9).fit(X, y)
    y[:3] = 1e15
    assert_allclose(LinearSVR().fit(X, y).coef_, tame.coef_, atol=0.02)


def test_a_far_target_that_the_model_reaches_is_not_clipped():
    X, y, weights = problem(40, 2)
    X[0], y[0] = [1e4, 0], 3e4
    assert excess(LinearSVR().fit(X, y, weights), X, y, weights) < 1e-7


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_the_units_of_y_do_not_matter(unit):
    X, y, _ = problem(60, 4)
    scaled = LinearSVR(C=unit, epsilon=0.3 * unit).fit(X, unit * (y + 1e5))
    assert_allclose(scaled.coef_ / unit, LinearSVR(epsilon=0.3).fit(X, y).coef_, atol=1e-7)


def test_targets_inside_the_tube_need_no_slope():
    X, y, _ = problem(20, 3)
    model = LinearSVR(epsilon=np.ptp(y)).fit(X, y)
    assert not model.coef_.any()
    assert np.abs(model.predict(X) - y).max() <= model.epsilon


def test_stopping_short_is_reported():
    with pytest.warns(ConvergenceWarning, match="stopped short.*Raise max_iter"):
        assert not LinearSVR(max_iter=1).fit(*problem(300, 5)).converged_
