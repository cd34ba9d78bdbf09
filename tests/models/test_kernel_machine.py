"""SMO and `KernelMachine` assume no classifier: they also give scikit-learn's other machines."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import svm

from riskbound.models.kernel_machine import KernelMachine
from riskbound.solvers.smo.solver import BoxQP, smo


class Machine(KernelMachine):
    """Solves a problem whose variables are one or more copies of the rows."""

    def __init__(self, kernel):
        self.kernel, self.degree, self.gamma, self.coef0 = kernel, 2, "scale", 1.0
        self.cache_size, self.n_jobs = 100, None

    def fit(self, X, linear_term, lower, upper, start, tol):
        X, _ = self._training_data(X, np.zeros(len(X)))
        rows = np.arange(len(linear_term)) % len(X)
        gram = self._gram(X, slice(None), np.ones(len(X))).take(rows)
        problem = BoxQP(gram, linear_term, lower, upper)
        self.solution_ = smo(problem, start, tol=tol, max_steps=10**7, cache_megabytes=100)
        beta = np.bincount(rows, self.solution_.coef)
        support = np.flatnonzero(beta)
        intercept = np.array([self.solution_.state.intercept])
        self._keep_support(X, support, beta[None, support], intercept)
        return self


def curve(n_rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 3))
    return X, 5 + np.sin(2 * X[:, 0]) + X[:, 1] + 0.2 * rng.normal(size=n_rows)


@pytest.mark.parametrize("scale", [1e-30, 1e-4, 1, 1e5, 1e30])
@pytest.mark.parametrize(("kernel", "n_rows"), [("rbf", 60), ("linear", 300), ("rbf", 1500)])
def test_regression_with_targets_of_any_size(kernel, n_rows, scale):
    X, y = curve(n_rows)
    expected = svm.SVR(kernel=kernel, tol=1e-6).fit(X, y).predict(X)
    zeros, ones = np.zeros(n_rows), np.ones(n_rows)
    problem = scale * np.array([np.r_[y - 0.1, y + 0.1], np.r_[zeros, -ones], np.r_[ones, zeros]])
    model = Machine(kernel).fit(X, *problem, None, 1e-5 * scale)
    assert model.solution_.converged
    assert model.solution_.iterations < 100 * n_rows
    assert_allclose(model._scores(X)[:, 0] / scale, expected, atol=1e-3)


@pytest.mark.parametrize("scale", [1e-30, 1, 1e30])
@pytest.mark.parametrize("n_rows", [100, 3000])
def test_one_class_with_bounds_of_any_size(n_rows, scale):
    X, _ = curve(n_rows)
    expected = svm.OneClassSVM(nu=0.25, tol=1e-6).fit(X).decision_function(X)
    zeros, start = np.zeros(n_rows), scale * (np.arange(n_rows) < n_rows / 4)
    model = Machine("rbf").fit(X, zeros, zeros, zeros + scale, start, 1e-5 * scale)
    assert model.solution_.converged
    assert_allclose(model._scores(X)[:, 0] / scale, expected, atol=1e-3)
